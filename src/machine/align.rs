//! Finds the loops that are worth keeping within as few lines of the instruction cache as can be.
//!
//! A processor fetches from one line in a cycle, so a short loop that straddles a line more than it
//! must takes a cycle more on each trip.

use super::code::Block;
use super::{Op, Target};

/// A loop of more blocks is too long to gain.
const MAX_BLOCKS: usize = 12;

/// The first and last block of each innermost loop that calls nothing, in the order of the layout.
pub(super) fn tight_loops<T: Target>(blocks: &[Block<T>], layout: &[u32]) -> Vec<(u32, u32)> {
    let mut loops = Vec::new();
    // No loop starts at the entry, nor before the end of another.
    let mut earliest = 1;
    for (position, &last) in layout.iter().enumerate().skip(1) {
        let latch = &blocks[last as usize];
        if latch.depth == 0 || latch.cold {
            continue;
        }
        let is_plain = |&&index: &&u32| {
            let block = &blocks[index as usize];
            block.depth == latch.depth
                && !block.insts.iter().any(|inst| matches!(inst.op, Op::Call(_)))
        };
        let body = layout[earliest..=position].iter().rev().take(MAX_BLOCKS);
        if body.clone().any(|index| latch.succs.contains(index))
            && let Some(&first) =
                body.take_while(is_plain).find(|index| latch.succs.contains(index))
        {
            loops.push((first, last));
            earliest = position + 1;
        }
    }
    loops
}
