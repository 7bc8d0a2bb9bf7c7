//! Runs only the last trip of a loop that has no effect, and carries nothing but counters.
//!
//! That trip starts with the counters as the others would have left them, so it computes the same.

use super::counter::{Counter, ExitTest, SimpleLoop};
use crate::analysis::Loop;
use crate::ir::{Edge, Extension, Opcode, Value};
use crate::opt::{Editor, simplify};

/// Each counter costs a walk over the loop.
const MAX_COUNTERS: usize = 16;

struct LastTrip {
    entry: Edge,
    exit: Edge,
    /// What it starts with. They are held.
    counters: Vec<Value>,
}

pub(crate) fn finish(ed: &mut Editor) {
    let flow = ed.flow.clone();
    // The facts need the loops as they are, so none is changed until all are worked out.
    let loops = flow.order.loops().iter().filter(|lp| lp.height == 0);
    let last_trips = Vec::from_iter(loops.filter_map(|lp| last_trip(ed, lp)));
    for LastTrip { entry, exit, counters } in &last_trips {
        for (position, &value) in counters.iter().enumerate() {
            ed.set_argument(*entry, position, value);
            ed.let_go(value);
        }
        ed.keep_edge(*exit);
    }
    if !last_trips.is_empty() {
        ed.reanalyze();
        for LastTrip { entry, .. } in last_trips {
            let header = ed.target(entry);
            simplify::forward_at_join(ed, header);
        }
    }
}

fn idle(ed: &Editor, lp: &Loop) -> Option<(SimpleLoop, Vec<Counter>)> {
    let simple = SimpleLoop::of(ed, lp).filter(|_| ed.params(lp.header).len() <= MAX_COUNTERS)?;
    let mut insts = lp.own_blocks.iter().flat_map(|&block| ed.insts(block));
    let is_idle =
        |inst| !ed.has_effect(inst) || matches!(ed.opcode(inst), Opcode::Jump | Opcode::Brif);
    if !ed.settings.hoists || !insts.all(is_idle) || !simple.has_one_cycle(ed, lp) {
        return None;
    }
    // The number of trips may rest on a branch, which a Spectre defence must not.
    let counter = |it| simple.counter(ed, it).filter(|it| !ed.speculation.protects(it.param));
    Some((simple, (0..ed.params(lp.header).len()).map(counter).collect::<Option<_>>()?))
}

fn last_trip(ed: &mut Editor, lp: &Loop) -> Option<LastTrip> {
    let (simple, counters) = idle(ed, lp)?;
    let leaves = |&&edge: &&Edge| !ed.flow.order.contains(lp, ed.target(edge));
    let mut exits = lp.own_blocks.iter().flat_map(|&block| ed.edges(block)).filter(leaves);
    let (Some(&exit), None) = (exits.next(), exits.next()) else { return None };
    let found = counters.iter().find_map(|&it| Some((ExitTest::find(ed, lp, simple, it)?, it)));
    let Some((test, tested)) = found else {
        let why = "it might never end; step its counter by one, and test it with < or !=";
        ed.remark(ed.branch(exit), format_args!("a loop that only counts stays: {why}"));
        return None;
    };
    ed.fired("fold_last_trip", ed.branch(exit));
    let (at, trips) = (ed.branch(simple.entry), test.trips(ed, simple, tested));
    let skipped = ed.with_constant(at, Opcode::Iadd, trips, -i64::from(test.tested == tested.next));
    ed.hold(skipped);
    let counters = Vec::from_iter(counters.iter().map(|counter| {
        let times = ed.resize(at, Extension::Zero, ed.ty(counter.param), skipped);
        let distance = ed.with_constant(at, Opcode::Imul, times, counter.step);
        let last = ed.binary(at, Opcode::Iadd, counter.start, distance);
        ed.hold(last);
        last
    }));
    ed.let_go(skipped);
    Some(LastTrip { entry: simple.entry, exit, counters })
}
