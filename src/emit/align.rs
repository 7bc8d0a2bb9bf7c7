//! Finds the loops that are worth keeping within as few lines of the instruction cache as can be.
//!
//! A processor fetches from one line in a cycle, so a short loop that straddles a line more than it
//! must takes a cycle more on each trip.

use crate::mir::{Block, Exit, Target};

/// The most blocks in such a loop, and between it and its padding.
const MAX_BLOCKS: usize = 12;

/// The most padding where it never runs, and where it runs on the way into the loop: two no-ops.
const MAX_IDLE_BYTES: u32 = 40;
const MAX_RUN_BYTES: u32 = 18;

/// An innermost loop that calls nothing, by positions in the layout.
pub(super) struct TightLoop {
    /// The block that the padding goes before, and how long the padding may be.
    pub padded: usize,
    pub most_bytes: u32,
    pub first: usize,
    pub last: usize,
}

/// In the order of the layout. Each is padded after the end of the one before.
pub(super) fn tight_loops<T: Target>(blocks: &[Block<T>], layout: &[u32]) -> Vec<TightLoop> {
    let at = |position: usize| &blocks[layout[position] as usize];
    let mut loops = Vec::new();
    // Nothing can go before the entry.
    let mut earliest = 1;
    for last in 1..layout.len() {
        let latch = at(last);
        let back_from = |position| (earliest..position + 1).rev().take(MAX_BLOCKS);
        let is_top = |&position: &usize| latch.succs.contains(&layout[position]);
        let is_plain = |&position: &usize| {
            let block = at(position);
            block.depth == latch.depth
                && !matches!(block.exit, Exit::Table { .. })
                && !block.calls()
        };
        if latch.depth == 0 || latch.cold || !back_from(last).any(|position| is_top(&position)) {
            continue;
        }
        let Some(first) = back_from(last).take_while(is_plain).find(is_top) else { continue };
        let follows_jump = |&position: &usize| !at(position - 1).succs.contains(&layout[position]);
        let (padded, most_bytes) = match back_from(first).find(follows_jump) {
            Some(padded) => (padded, MAX_IDLE_BYTES),
            None if at(first - 1).depth < latch.depth => (first, MAX_RUN_BYTES),
            None => continue,
        };
        loops.push(TightLoop { padded, most_bytes, first, last });
        earliest = last + 1;
    }
    loops
}
