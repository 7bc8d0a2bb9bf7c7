//! A guess at how often each block runs, from its loops, its tests and which blocks are cold.

use super::code::{Block, Exit, Op};
use super::{Condition, Target};
use crate::analysis::{LOG2_TRIPS, TRIPS};

/// The chance of an edge to a cold block, against 1 for an ordinary edge.
const COLD_ODDS: f32 = 1.0 / 1024.0;
/// The same for one that returns at once. Such returns mostly turn away errors and trivial cases.
const EARLY_RETURN_ODDS: f32 = 0.3;
/// The same for the edge on which two values are equal, as they seldom are. Zero is often a truth
/// value, and so tells nothing.
const EQUAL_ODDS: f32 = 0.6;
/// The most instructions in each block on the way to such a return.
const MAX_AT_ONCE: usize = 4;

/// Marks the blocks that return at once, and the cold ones: a block that ends in a trap is cold, and
/// so is one that leads only to cold blocks.
pub(crate) fn mark_unlikely<T: Target>(blocks: &mut [Block<T>]) {
    for index in (1..blocks.len()).rev() {
        let block = &blocks[index];
        let doomed = match block.exit {
            Exit::Return(_) | Exit::TailCall(_) => false,
            _ => block.succs.iter().all(|&succ| blocks[succ as usize].cold),
        };
        blocks[index].returns_at_once = block.insts.len() <= MAX_AT_ONCE
            && !block.calls()
            && match block.exit {
                Exit::Return(_) => true,
                Exit::Jump(_) => blocks[block.succs[0] as usize].returns_at_once,
                _ => false,
            };
        blocks[index].cold |= doomed;
    }
    blocks[0].cold = false;
}

/// The share of a block's executions that leaves by each of its edges.
#[inline]
pub(crate) fn shares<T: Target>(
    blocks: &[Block<T>],
    block: &Block<T>,
) -> impl Iterator<Item = f32> {
    let equal = equal_edge(block);
    let odds =
        block.succs.iter().enumerate().map(move |(at, &succ)| match &blocks[succ as usize] {
            succ if succ.cold => COLD_ODDS,
            succ if succ.depth < block.depth => 1.0 / (TRIPS - 1.0),
            succ if succ.returns_at_once => EARLY_RETURN_ODDS,
            _ if equal == Some(at) => EQUAL_ODDS,
            _ => 1.0,
        });
    let total: f32 = odds.clone().sum();
    odds.map(move |odds| odds / total)
}

/// The position of the edge that a block in a loop takes if its last comparison finds equality.
fn equal_edge<T: Target>(block: &Block<T>) -> Option<usize> {
    match (&block.exit, &block.insts.last()?.op) {
        (&Exit::Branch(cond), Op::Target(last)) if block.depth > 0 => {
            [cond, cond.invert()].into_iter().position(|cond| T::tests_equality(last, cond))
        }
        _ => None,
    }
}

/// For each block, whether an edge leads back to it.
pub(crate) fn loop_headers<T: Target>(blocks: &[Block<T>]) -> Vec<bool> {
    let mut is_header = vec![false; blocks.len()];
    for (from, block) in blocks.iter().enumerate() {
        for &to in block.succs.iter().filter(|&&to| to as usize <= from) {
            is_header[to as usize] = true;
        }
    }
    is_header
}

/// Against 1 for the entry.
pub(crate) fn estimate_frequencies<T: Target>(blocks: &[Block<T>]) -> Vec<f32> {
    let is_header = loop_headers(blocks);
    let mut frequencies = vec![0.0f32; blocks.len()];
    frequencies[0] = 1.0;
    for (from, block) in blocks.iter().enumerate() {
        let trips = if is_header[from] { TRIPS } else { 1.0 };
        // A loop with many exits would otherwise be left more often than it is entered.
        let most = (1i64 << (LOG2_TRIPS * block.depth.min(20))) as f32;
        frequencies[from] = (frequencies[from] * trips).clamp(1e-20, most);
        for (&to, share) in block.succs.iter().zip(shares(blocks, block)) {
            if to as usize > from {
                frequencies[to as usize] += frequencies[from] * share;
            }
        }
    }
    frequencies
}
