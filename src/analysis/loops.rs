//! Finds the natural loops, and how they nest. A cycle with several ways in is no loop.

use super::{Dominators, Graph};
use crate::ir::{Block, Table};

/// Loops are named by their headers.
#[derive(Default)]
pub(super) struct Nest(Table<Block, Membership>);

#[derive(Clone, Copy, Default)]
struct Membership {
    is_header: bool,
    /// The innermost loop around the block, other than one that it heads.
    around: Option<Block>,
    /// Some loop around it, as far out as has been found.
    shortcut: Option<Block>,
}

impl Nest {
    pub fn new(graph: &impl Graph, dominators: &Dominators) -> Self {
        let (mut nest, mut pending) = (Self(Table::new(graph.num_blocks())), Vec::new());
        // Inner loops come first, and from then on their header stands for all their blocks.
        for &header in dominators.postorder() {
            pending
                .extend(graph.predecessors(header).filter(|&it| dominators.dominates(header, it)));
            nest.0[header].is_header = !pending.is_empty();
            while let Some(block) = pending.pop() {
                let member = nest.outermost(block);
                if member != header {
                    (nest.0[member].around, nest.0[member].shortcut) = (Some(header), Some(header));
                    pending.extend(graph.predecessors(member));
                }
            }
        }
        nest
    }

    fn outermost(&mut self, mut block: Block) -> Block {
        while let Some(outer) = self.0[block].shortcut {
            self.0[block].shortcut = self.0[outer].shortcut.or(Some(outer));
            block = outer;
        }
        block
    }

    pub fn is_header(&self, block: Block) -> bool {
        self.0[block].is_header
    }

    /// The innermost loop around the block, other than one that it heads.
    pub fn around(&self, block: Block) -> Option<Block> {
        self.0[block].around
    }
}
