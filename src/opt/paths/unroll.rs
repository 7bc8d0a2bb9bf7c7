//! Writes out every trip of a loop that has a few, and a constant number of them.

use super::copies::{self, Copies, MAX_LOOPS};
use crate::analysis::Loop;
use crate::ir::{Block, Extension, IntCC, Node};
use crate::opt::loops::SimpleLoop;
use crate::opt::{Editor, simplify};

/// How often the loop may go round, and how many instructions all its trips may have.
const MAX_TRIPS: usize = 8;
const MAX_INSTS: usize = 160;
/// A loop whose inner loop has gone may be short too.
const MAX_ROUNDS: usize = 2;

struct Plan {
    simple: SimpleLoop,
    /// The block whose test ends the loop, and the position of the edge that stays.
    test: (Block, usize),
    /// How often that edge is taken.
    trips: usize,
}

pub(crate) fn unroll(ed: &mut Editor) {
    for _ in 0..MAX_ROUNDS {
        let flow = ed.flow.clone();
        let plans = copies::loops(ed, &flow).filter_map(|lp| Some((lp, plan(ed, lp)?)));
        let plans = Vec::from_iter(plans.take(MAX_LOOPS));
        if plans.is_empty() {
            return;
        }
        // All before any is copied, as the way into a loop may be the way out of another.
        let starts = Vec::from_iter(plans.iter().map(|(_, plan)| ed.split_edge(plan.simple.entry)));
        let mut copies = Copies::default();
        for ((lp, Plan { simple, test: (test, stays), trips }), start) in
            plans.into_iter().zip(starts)
        {
            ed.fired("fold_unrolled_loop", ed.terminator(test));
            let (func, mut way_in) = (&mut *ed.func, None);
            for _ in 0..trips {
                let blocks = copies.copy_loop(func, lp, &mut <_>::default());
                let back = copies::copy_of(func, simple.back, &blocks);
                func.redirect(
                    way_in.replace(back).unwrap_or(func.edges(start)[0]),
                    blocks[&lp.header],
                );
                func.keep_edge(func.edges(blocks[&test])[stays]);
            }
            func.keep_edge(func.edges(test)[1 - stays]);
        }
        copies.repair(ed);
        copies.release(ed);
        simplify(ed);
    }
}

fn plan(ed: &Editor, lp: &Loop) -> Option<Plan> {
    let simple = SimpleLoop::of(ed, lp)?;
    let plan = lp.own_blocks.iter().find_map(|&block| {
        let Node::Brif { x: condition } = ed.node(ed.terminator(block)) else { return None };
        let (cc, tested, limit) = match ed.node(condition) {
            Node::Icmp { cc, x, y } => (cc, ed.resolve(x), ed.constant(y)?),
            _ => (IntCC::NotEqual, ed.resolve(condition), 0),
        };
        let param = ed.as_param(tested).or_else(|| ed.as_param(*ed.args(tested).first()?));
        let counter = simple.counter(ed, param.filter(|&(home, _)| home == lp.header)?.1)?;
        let ahead = [counter.param, counter.next].iter().position(|&it| it == tested)?;
        let stays = |at: &usize| ed.flow.order.contains(lp, ed.target(ed.edges(block)[*at]));
        let stays = (0..2).find(stays).filter(|at| !stays(&(1 - at)))?;
        let (start, bits) = (ed.constant(counter.start)?, ed.ty(tested).bits());
        let value =
            |trip: usize| start.wrapping_add(counter.step.wrapping_mul((trip + ahead) as i64));
        let leaves = |&trip: &usize| {
            cc.holds(Extension::Sign.apply(bits, value(trip)), limit) != (stays == 0)
        };
        let trips = (0..=MAX_TRIPS).find(leaves)?;
        simple.runs_every_trip(ed, ed.terminator(block)).then_some(Plan {
            simple,
            test: (block, stays),
            trips,
        })
    })?;
    let is_short = copies::fits(ed, lp, MAX_INSTS / (plan.trips + 1));
    (is_short && simple.has_one_cycle(ed, lp)).then_some(plan)
}
