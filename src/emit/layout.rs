//! Chooses the order in which allocated blocks are emitted.
//!
//! Edges are taken in the order of what a fall-through would save, and each joins two chains of
//! blocks if it can. A loop is thereby cut at a conditional exit, so that an iteration takes one
//! branch wherever its test was written.

use std::cmp::Reverse;

use crate::frame::Frame;
use crate::mir::{Block, Code, Condition, Exit, Target, estimate_frequencies, shares};
use crate::settings::OptLevel;

/// The cost of taking a branch, against 1 for executing one more instruction.
const TAKEN_COST: f32 = 0.125;
/// The longest block that is copied to spare a jump to it, by how it ends. A copy of a loop's test
/// rotates the loop, and one of a `br_table` gives each case a branch of its own to be predicted by.
const MAX_COPIED_RETURN: usize = 1;
const MAX_COPIED_TEST: usize = 2;
/// The same in a loop, at `opt_level=speed`.
const MAX_COPIED_HOT_TEST: usize = 8;
const MAX_COPIED_DISPATCH: usize = 8;
/// A `br_table` with more entries than this is not copied.
const MAX_COPIED_ENTRIES: usize = 256;

/// The blocks to emit, in order.
pub(crate) fn lay_out<T: Target>(code: &mut Code<T>, frame: &Frame, level: OptLevel) -> Vec<u32> {
    let blocks = &mut code.blocks[..];
    if blocks.len() == 1 {
        return vec![0];
    }
    let frequencies = estimate_frequencies(blocks);
    skip_empty_blocks(blocks);
    let live = reachable(blocks);

    let mut edges = Vec::with_capacity(2 * blocks.len());
    for (from, block) in blocks.iter().enumerate().filter(|&(from, _)| live[from]) {
        let mut taken = [0.0; 2];
        for (taken, share) in taken.iter_mut().zip(shares(blocks, block)) {
            *taken = share * frequencies[from];
        }
        let jump_saved = match block.exit {
            Exit::Jump(_) | Exit::Catch => taken[0],
            // Either edge falling through spares the jump, which would be on the rarer one.
            Exit::Branch(_) => taken[0].min(taken[1]),
            _ => continue,
        };
        // Nothing falls into a handler.
        let ways = if matches!(block.exit, Exit::Catch) { 1 } else { 2 };
        for (&to, taken) in block.succs.iter().zip(taken).take(ways) {
            if region(&blocks[to as usize]) == region(block) {
                edges.push((jump_saved + TAKEN_COST * taken, from as u32, to));
            }
        }
    }
    // The bits of positive floats are in the order of their values.
    edges.sort_by_key(|&(saved, ..)| Reverse(saved.to_bits()));

    let mut chains = Chains::new(blocks.len());
    for (_, from, to) in edges {
        chains.join(from as usize, to as usize);
    }
    let heads = (0..blocks.len()).filter(|&block| live[block] && chains.prev[block].is_none());
    let mut heads: Vec<_> = heads.collect();
    heads.sort_by_key(|&head| (region(&blocks[head]), !blocks[head].completes_frame()));
    let chain = |head| std::iter::successors(Some(head), |&block| chains.next[block]);
    let mut layout = Vec::with_capacity(blocks.len());
    layout.extend(heads.into_iter().flat_map(chain).map(|block| block as u32));

    copy_tails(blocks, &layout, frame, level);
    let live = reachable(blocks);
    layout.retain(|&block| live[block as usize]);
    layout
}

/// The part of the function that the block belongs in: bare blocks come first, and cold ones last.
fn region<T: Target>(block: &Block<T>) -> (bool, bool) {
    (!block.is_bare, block.cold && !block.completes_frame())
}

/// Leads each edge past the blocks that only jump on, as most blocks made for edges do.
fn skip_empty_blocks<T: Target>(blocks: &mut [Block<T>]) {
    for from in (0..blocks.len()).rev() {
        for position in 0..blocks[from].succs.len() {
            let succ = &blocks[blocks[from].succs[position] as usize];
            if succ.insts.is_empty() && matches!(succ.exit, Exit::Jump(_)) {
                blocks[from].succs[position] = succ.succs[0];
            }
        }
    }
}

/// Replaces each jump that the layout needs by a copy of its target, if that is short.
fn copy_tails<T: Target>(blocks: &mut [Block<T>], layout: &[u32], frame: &Frame, level: OptLevel) {
    for (position, &from) in layout.iter().enumerate() {
        let block = &blocks[from as usize];
        let (Exit::Jump(_), false, &[to]) = (&block.exit, block.cold, &block.succs[..]) else {
            continue;
        };
        let succ = &blocks[to as usize];
        let longest = match &succ.exit {
            _ if layout.get(position + 1) == Some(&to) || succ.is_bare != block.is_bare => continue,
            Exit::Return(_) if frame.saved.is_empty() || succ.is_bare => MAX_COPIED_RETURN,
            Exit::Branch(_) if block.depth > 0 && level == OptLevel::Speed => MAX_COPIED_HOT_TEST,
            Exit::Branch(_) if succ.depth > 0 || level == OptLevel::Speed => MAX_COPIED_TEST,
            Exit::Table { entries, .. }
                if succ.depth > 0 && entries.len() <= MAX_COPIED_ENTRIES =>
            {
                MAX_COPIED_DISPATCH
            }
            _ => continue,
        };
        if succ.insts.len() <= longest && !succ.calls() {
            let (succ, block) = (succ.clone(), &mut blocks[from as usize]);
            block.insts.extend(succ.insts);
            (block.exit, block.exit_origin, block.succs) =
                (succ.exit, succ.exit_origin, succ.succs);
        }
    }
    // Where neither edge of a branch falls through, the jump is left to the one that leaves a loop.
    for &from in layout {
        if let (&Exit::Branch(cond), &[yes, no]) =
            (&blocks[from as usize].exit, &blocks[from as usize].succs[..])
        {
            let heat = |block: u32| (!blocks[block as usize].cold, blocks[block as usize].depth);
            if heat(no) > heat(yes) {
                blocks[from as usize].exit = Exit::Branch(cond.invert());
                blocks[from as usize].succs.swap(0, 1);
            }
        }
    }
}

fn reachable<T: Target>(blocks: &[Block<T>]) -> Vec<bool> {
    let mut seen = vec![false; blocks.len()];
    let mut pending = Vec::with_capacity(blocks.len());
    pending.push(0);
    seen[0] = true;
    while let Some(block) = pending.pop() {
        let succs = blocks[block as usize].succs.iter();
        pending.extend(succs.filter(|&&succ| !std::mem::replace(&mut seen[succ as usize], true)));
    }
    seen
}

/// Runs of blocks, each falling through to the next.
struct Chains {
    next: Vec<Option<usize>>,
    prev: Vec<Option<usize>>,
    /// For the first or last block of a chain, the block at its other end.
    other_end: Vec<usize>,
}

impl Chains {
    fn new(len: usize) -> Self {
        Self { next: vec![None; len], prev: vec![None; len], other_end: (0..len).collect() }
    }

    /// Puts `to` after `from`, if they start and end different chains.
    fn join(&mut self, from: usize, to: usize) {
        if self.next[from].is_none() && self.prev[to].is_none() && self.other_end[from] != to {
            (self.next[from], self.prev[to]) = (Some(to), Some(from));
            let (first, last) = (self.other_end[from], self.other_end[to]);
            (self.other_end[first], self.other_end[last]) = (last, first);
        }
    }
}
