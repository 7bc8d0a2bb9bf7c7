//! The cost model: how many trips run at a time, and in vectors of which size.

use super::body::Body;
use super::graph::{Expr, Graph, Lane};
use super::limits::Limit;
use super::overlap::Overlaps;
use super::{Decline, Verdict};
use crate::analysis::{Loop, TRIPS};
use crate::ir::{CallConv, Extension, Opcode};
use crate::opt::Editor;

/// The size of the short loop's vectors, which every target has.
pub(super) const SHORT_BYTES: u32 = 16;
/// The long loop repeats its work until it has about so many instructions, which hides those that count.
const AMPLE_WORK: u32 = 24;
const MAX_INTERLEAVING: u32 = 4;
/// No loop has more instructions.
const MAX_WORK: u32 = 256;
/// What counting and branching cost on each trip.
const LOOP_COST: u32 = 2;
/// A smaller share of a function's time is negligible.
const LEAST_SHARE: f32 = 1.0 / 12.0;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Pace {
    pub trips: i64,
    pub bytes: u32,
}

/// The longest comes first. The last has one short vector of the narrowest lanes. A loop that
/// `is_minor` gets one vector loop, which gives most of the gain for a third of the code.
pub(super) fn choose(
    ed: &Editor,
    body: &Body,
    graph: &Graph,
    overlaps: &Overlaps,
    reductions: usize,
    is_minor: bool,
) -> Verdict<Vec<Pace>> {
    let decline = |why| Err(Decline(ed.terminator(body.simple.header), why));
    let stored = || body.stores().map(|it| body.streams[it].access.ty.bits());
    let finest = stored().chain([graph.finest()]).min().unwrap_or(8);
    let lanes = |bytes: u32| i64::from(8 * bytes / finest);
    let effects = (stored().count() + reductions) as u32;
    let work =
        graph.lanes().iter().map(|it| cost(graph, it) * it.floor.max(finest) / finest).sum::<u32>()
            + stored().map(|bits| bits / finest).sum::<u32>()
            + reductions as u32;
    let scalar = graph.lanes().iter().filter(|it| cost(graph, it) > 0).count() as u32 + effects;

    let counted = body.limits().map(|limit| limit.most_trips(ed, &body.affines)).min().unwrap_or(0);
    // A confined index must have room for one trip of the long loop.
    let confined =
        body.limits().filter(|limit| matches!(limit, Limit::Wraps { confines: true, .. }));
    let confined = confined.map(|limit| limit.most_trips(ed, &body.affines) / 2).min();
    let most = counted.min(overlaps.most_trips).min(confined.unwrap_or(counted));
    // A function of this convention keeps every register whole.
    let is_kept = ed.signature.call_conv == CallConv::PreserveAll;
    let bytes =
        if is_kept || most < lanes(graph.unit.bytes) { SHORT_BYTES } else { graph.unit.bytes };

    let short = Pace { trips: lanes(SHORT_BYTES), bytes: SHORT_BYTES };
    if overlaps.most_trips < short.trips {
        return decline("a trip touches what one shortly before it has stored or loaded");
    } else if most < short.trips || counted < 2 * short.trips && !ed.settings.stress {
        return decline("it has too few trips");
    } else if work > MAX_WORK {
        return decline("it is too long; split it");
    } else if !ed.settings.stress
        && 3 * i64::from(work + LOOP_COST) > 2 * i64::from(scalar + LOOP_COST) * lanes(bytes)
    {
        return decline("vectors would not be faster; use narrower types");
    }
    if is_minor && !ed.settings.stress {
        return Ok(vec![Pace { trips: lanes(bytes), bytes }]);
    }
    let fitting =
        (AMPLE_WORK / work).min((most / lanes(bytes)).min(MAX_INTERLEAVING.into()) as u32);
    let long = Pace { trips: lanes(bytes) << fitting.max(1).ilog2(), bytes };
    Ok(if long == short { vec![short] } else { vec![long, short] })
}

/// Whether the loops that stand `lone` take so little of the function's time that their vectors would
/// not be worth compiling.
pub(super) fn are_negligible(
    ed: &Editor,
    lone: &[&Loop],
    has_vectors: impl Fn(&Loop) -> bool,
) -> bool {
    let time = |lp: &Loop| {
        let size: usize = lp.own_blocks.iter().map(|&block| ed.insts(block).count()).sum();
        // Vectors are taken to make a loop as fast as a single trip.
        let depth = ed.flow.order.depth(lp.header) - u8::from(has_vectors(lp));
        if ed.is_cold(lp.header) { 0.0 } else { size as f32 * TRIPS.powi(depth.into()) }
    };
    let all: f32 = ed.flow.order.loops().iter().map(time).sum();
    !ed.settings.stress && lone.iter().copied().map(time).sum::<f32>() < LEAST_SHARE * all
}

/// How many instructions one vector of it takes, as a guess.
fn cost(graph: &Graph, lane: &Lane) -> u32 {
    use Opcode::{FcvtFromSint, Fmax, Fmin, Imul, Smax, Smin, Sshr, Umax, Umin};
    let has_halves = |x, y| {
        let fits = |ext| graph[x].fit(ext).max(graph[y].fit(ext)) <= 32;
        fits(Extension::Zero) || fits(Extension::Sign)
    };
    match (lane.expr, lane.floor) {
        (
            Expr::Carried(_) | Expr::Extend(..) | Expr::Bit(_) | Expr::Convert(Opcode::Bitcast, _),
            _,
        ) => 0,
        (expr, _) if expr.is_uniform() || lane.is_carried => 0,
        (Expr::Binary(Imul, x, y), _) if lane.ty.bits() == 64 && !has_halves(x, y) => 6,
        (
            Expr::Binary(Smin | Smax | Umin | Umax, ..) | Expr::Shift(Sshr, ..) | Expr::Compare(..),
            64,
        ) => 2,
        (Expr::Unary(Opcode::Popcnt, _), bits) => {
            bits.ilog2() - 2 + if graph.unit.computes_on_bytes { 0 } else { 6 }
        }
        (Expr::Binary(Fmin | Fmax, ..), _) if graph.unit.has_even_products => 6,
        (Expr::Convert(op, _), _) if op != FcvtFromSint && op != Opcode::Fpromote => 3,
        _ => 1,
    }
}
