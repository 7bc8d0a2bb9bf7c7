//! Runs most trips of an innermost counted loop several at a time, in vectors.
//!
//! The scalar loop stays as it is. Before it come tests that work out how many trips are certain to
//! pass every exit and check, and that no two accesses would change places. The vector loops run only
//! such trips, and the scalar loop goes on where they stop. So it alone traps and exits, and no byte
//! is touched that it would not have touched.
//!
//! ```text
//! gates ─▶ long vector loop ─▶ short vector loop ─▶ totals ─▶ scalar loop
//!   └──────────────────────────────────────────────────────────▲
//! ```

mod affine;
mod body;
mod build;
mod first_trip;
mod graph;
mod idioms;
mod lanes;
mod limits;
mod overlap;
mod pace;
mod read;
mod reduction;
mod sums;

use smallvec::SmallVec;

use super::Editor;
use super::loops::SimpleLoop;
use super::paths::{MAX_LOOPS, may_copy_loops};
use crate::analysis::Loop;
use crate::ir::{Inst, Value};
use body::Body;
use graph::{Expr, Graph, Id};
use overlap::Overlaps;
use pace::Pace;
use read::Reader;
use reduction::Reduction;

/// Why a loop stays scalar and what would change that, with the instruction that is at fault.
struct Decline(Inst, &'static str);

type Verdict<T> = Result<T, Decline>;

/// All that is needed to build the vector loops. Making it changes nothing.
struct Plan {
    body: Body,
    graph: Graph,
    /// The stream of each store and what it writes, in order.
    stores: Vec<(usize, Id)>,
    reductions: Vec<Reduction>,
    overlaps: Overlaps,
    /// One for each vector loop, the longest first.
    paces: Vec<Pace>,
}

pub(crate) fn vectorize(ed: &mut Editor) {
    if !may_copy_loops(ed) {
        return;
    }
    let (flow, mut plans) = (ed.flow.clone(), Vec::<Plan>::new());
    let innermost = flow.order.loops().iter().filter(|lp| lp.height == 0);
    let (nested, lone): (SmallVec<[_; 4]>, SmallVec<[_; 4]>) =
        innermost.partition(|lp| lp.outer.is_some());
    let (has_nests, mut are_negligible) = (!nested.is_empty(), None);
    for &lp in nested.iter().chain(&lone) {
        let (at, is_minor) = (ed.terminator(lp.header), has_nests && lp.outer.is_none());
        let is_planned = |lp: &Loop| plans.iter().any(|it| it.body.simple.header == lp.header);
        let plan = if plans.len() == MAX_LOOPS {
            Err(Decline(at, "the function has too many loops; split it"))
        } else if is_minor
            && *are_negligible.get_or_insert_with(|| pace::are_negligible(ed, &lone, is_planned))
        {
            Err(Decline(
                at,
                "a nest of loops likely takes the time; give this one a function of its own",
            ))
        } else {
            plan(ed, lp, is_minor)
        };
        match plan {
            Ok(plan) => {
                let Pace { trips, bytes } = plan.paces[0];
                ed.fired("fold_vector_loop", at);
                ed.remark(at, format_args!("{trips} trips at a time, in {} bits", 8 * bytes));
                plans.push(plan);
            }
            Err(Decline(inst, why)) => {
                ed.remark(inst, format_args!("the loop stays scalar: {why}"))
            }
        }
    }
    if !plans.is_empty() {
        build::build(ed, &plans);
    }
}

/// A loop `is_minor` if it runs once, in a function that has a nest of loops.
fn plan(ed: &mut Editor, lp: &Loop, is_minor: bool) -> Verdict<Plan> {
    let at = ed.terminator(lp.header);
    let simple = SimpleLoop::of(ed, lp).filter(|simple| simple.has_one_cycle(ed, lp));
    let simple = simple.ok_or(Decline(at, "it has several ways in or round; join them"))?;
    if ed.is_cold(lp.header) && !ed.settings.stress {
        return Err(Decline(at, "it is cold"));
    }
    let body = Body::of(ed, lp, simple)?;
    let mut reader = Reader::new(ed, &body);
    let stores = body.stores().map(|stream| Ok((stream, reader.stored(stream)?)));
    let stores = stores.collect::<Verdict<Vec<_>>>()?;
    let carried: Vec<(usize, Value)> = body.carried(reader.ed).collect();
    let reductions = carried.into_iter().map(|(at, param)| Reduction::of(&mut reader, at, param));
    let reductions = reductions.collect::<Verdict<Vec<_>>>()?;
    let graph = reader.graph;
    if let Some(&(stream, _)) = stores.iter().find(|&&(_, value)| graph[value].is_carried) {
        let why = "a store needs what the last trip left; store it after the loop";
        return Err(Decline(body.streams[stream].inst, why));
    } else if stores.is_empty()
        && !graph.lanes().iter().any(|it| matches!(it.expr, Expr::Load(_) | Expr::Counter(..)))
    {
        return Err(Decline(at, "it only counts"));
    }
    let overlaps = Overlaps::of(ed, &body)?;
    let paces = pace::choose(ed, &body, &graph, &overlaps, reductions.len(), is_minor)?;
    Ok(Plan { body, graph, stores, reductions, overlaps, paces })
}
