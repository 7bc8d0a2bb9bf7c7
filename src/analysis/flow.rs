//! All that is known of a function's control flow. Any change of an edge voids it.

use super::{Dominators, LOG2_TRIPS, Order};
use crate::ir::{Block, Edge, Entity, Function, Inst, Table};

pub(crate) struct Flow {
    pub order: Order,
    pub dominators: Dominators,
    /// How many of each block's incoming edges close a loop. They come last.
    back_edges: Table<Block, u32>,
}

impl Flow {
    /// Empties the blocks that cannot be reached, and sorts the edges into loop headers.
    pub fn new(func: &mut Function) -> Self {
        let dominators = Dominators::new(func);
        if dominators.postorder().len() < func.num_blocks() {
            let blocks = (0..func.num_blocks()).map(Block::new);
            blocks.filter(|&it| !dominators.is_reachable(it)).for_each(|it| func.abandon(it));
        }
        let order = Order::new(func, &dominators);
        let mut back_edges =
            Table::new(if order.loops().is_empty() { 0 } else { func.num_blocks() });
        for header in order.loops().iter().map(|lp| lp.header) {
            let entries = func.sort_incoming(header, |from| dominators.dominates(header, from));
            back_edges[header] = (func.incoming(header).len() - entries) as u32;
        }
        Self { order, dominators, back_edges }
    }

    /// Those that can be reached, definitions before their uses.
    #[inline]
    pub fn blocks(&self) -> &[Block] {
        self.order.blocks()
    }

    /// Every instruction, definitions before their uses.
    pub fn insts<'f>(&'f self, func: &'f Function) -> impl Iterator<Item = Inst> + 'f {
        self.blocks().iter().flat_map(|&block| func.insts(block))
    }

    #[inline]
    pub fn dominates(&self, a: Block, b: Block) -> bool {
        self.dominators.dominates(a, b)
    }

    /// Whether every path to the second instruction has run the first before.
    #[inline]
    pub fn precedes(&self, func: &Function, a: Inst, b: Inst) -> bool {
        match (func.block_of(a), func.block_of(b)) {
            (first, second) if first == second => func.precedes(a, b),
            (first, second) => self.dominates(first, second),
        }
    }

    /// The incoming edges from outside, and those that close a loop.
    pub fn entries_and_back_edges<'f>(
        &self,
        func: &'f Function,
        block: Block,
    ) -> (&'f [Edge], &'f [Edge]) {
        let edges = func.incoming(block);
        edges.split_at(edges.len() - self.back_edges[block] as usize)
    }

    pub fn entries<'f>(&self, func: &'f Function, block: Block) -> &'f [Edge] {
        self.entries_and_back_edges(func, block).0
    }

    /// How often the block is taken to run, against 1 outside any loop.
    pub fn weight(&self, block: Block) -> i64 {
        Self::weight_at(self.order.depth(block))
    }

    pub fn weight_at(depth: u8) -> i64 {
        1 << (LOG2_TRIPS * depth.min(8))
    }
}
