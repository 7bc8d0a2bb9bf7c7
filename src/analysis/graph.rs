//! Control flow, as the analyses of it see it.

use crate::ir::{Block, Function};

/// Blocks that are numbered from 0, which is the entry. An edge may come more than once.
pub(crate) trait Graph {
    fn num_blocks(&self) -> usize;

    /// The target of the block's edge at this position, if it has so many.
    fn successor(&self, block: Block, position: usize) -> Option<Block>;

    fn predecessors(&self, block: Block) -> impl Iterator<Item = Block>;

    fn successors(&self, block: Block) -> impl Iterator<Item = Block> {
        (0..).map_while(move |position| self.successor(block, position))
    }
}

impl Graph for Function {
    fn num_blocks(&self) -> usize {
        Function::num_blocks(self)
    }

    #[inline]
    fn successor(&self, block: Block, position: usize) -> Option<Block> {
        self.edges(block).get(position).map(|&edge| self.target(edge))
    }

    #[inline]
    fn predecessors(&self, block: Block) -> impl Iterator<Item = Block> {
        self.incoming(block).iter().map(|&edge| self.source(edge))
    }
}
