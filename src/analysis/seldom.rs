//! Finds the blocks of a loop that run less often than the loop is entered, because each is in one of
//! many cases of a `br_table`. The handlers of an interpreter are such.

use super::{Flow, TRIPS};
use crate::ir::{Block, Function, Opcode, Set, Table};

/// Such a block runs on less than this share of the trips.
const SHARE: f32 = 0.5 / TRIPS;

pub(crate) fn seldom_blocks(func: &Function, flow: &Flow) -> Set<Block> {
    let mut seldom = Set::default();
    if flow.order.loops().is_empty() || func.count(&[Opcode::BrTable]) == 0 {
        return seldom;
    }
    // The chance of getting to each block. Only tables count: a branch may always go one way.
    let mut chances = Table::<Block, f32>::new(func.num_blocks());
    let ways = |block| match func.opcode(func.terminator(block)) {
        Opcode::BrTable => func.edges(block).len() as f32,
        _ => 1.0,
    };
    for &block in flow.blocks() {
        let sources = func.incoming(block).iter().map(|&edge| func.source(edge));
        let sum: f32 = sources.map(|from| chances[from] / ways(from)).sum();
        chances[block] = flow.dominators.parent(block).map_or(1.0, |it| chances[it].min(sum));
        if flow.order.header(block).is_some_and(|header| chances[block] < SHARE * chances[header]) {
            seldom.insert(block);
        }
    }
    seldom
}
