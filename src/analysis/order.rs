//! An order of the blocks in which definitions come before their uses and the blocks of each loop
//! stand together. The register allocator reads loop depth from such an order.

use smallvec::SmallVec;

use super::loops::Nest;
use super::{Dominators, Graph};
use crate::ir::{Block, Entity, Table};

pub(crate) struct Order {
    blocks: Vec<Block>,
    standings: Table<Block, Standing>,
    loops: Vec<Loop>,
}

/// A natural loop.
pub(crate) struct Loop {
    pub header: Block,
    /// The header of the loop around it.
    pub outer: Option<Block>,
    /// The blocks that are in no loop inside this one, in order.
    pub own_blocks: SmallVec<[Block; 8]>,
    /// The last of all its blocks, those of inner loops included.
    pub last: Block,
    /// How deep loops nest inside it.
    pub height: u32,
    /// The nearest block that dominates the loop, if it runs less often.
    before: Option<Block>,
}

#[derive(Clone, Copy, Default)]
struct Standing {
    /// An index into `loops`.
    innermost: Option<u32>,
    depth: u8,
    /// An index into `blocks`.
    position: u32,
}

/// A block is ready once its forward predecessors are placed. It then waits on the stack of the
/// loop around it, and a loop is left only when its stack is empty.
#[derive(Clone, Copy, Default)]
struct Wait {
    predecessors: u32,
    /// The block under it on its stack, and the top of the stack of the loop that it heads.
    under: Option<Block>,
    top: Option<Block>,
}

impl Order {
    /// Every block that has an edge must be reachable.
    pub fn new(graph: &impl Graph, dominators: &Dominators) -> Self {
        let nest = Nest::new(graph, dominators);
        let forward =
            |from| graph.successors(from).filter(move |&to| !dominators.retreats(from, to));
        let mut waits = Table::<Block, Wait>::new(graph.num_blocks());
        for to in dominators.postorder().iter().flat_map(|&from| forward(from)) {
            waits[to].predecessors += 1;
        }
        let mut order = Self {
            blocks: Vec::with_capacity(dominators.postorder().len()),
            standings: Table::new(graph.num_blocks()),
            loops: Vec::new(),
        };
        // The entry heads no loop, so its stack serves for the blocks that are in none.
        let entry = Block::new(0);
        waits[entry].top = Some(entry);
        let (mut current, mut targets) = (None, SmallVec::<[Block; 8]>::new());
        loop {
            let Some(block) = waits[current.unwrap_or(entry)].top else {
                let Some(finished) = current else { return order };
                current = nest.around(finished);
                order.finish(finished, current);
                continue;
            };
            waits[current.unwrap_or(entry)].top = waits[block].under;
            current = if nest.is_header(block) { Some(block) } else { current };
            order.place(&nest, dominators, block);
            forward(block).for_each(|to| targets.push(to));
            while let Some(to) = targets.pop() {
                waits[to].predecessors -= 1;
                if waits[to].predecessors == 0 {
                    waits[to].under = waits[nest.around(to).unwrap_or(entry)].top.replace(to);
                }
            }
        }
    }

    fn place(&mut self, nest: &Nest, dominators: &Dominators, block: Block) {
        let outer = nest.around(block);
        let Standing { mut innermost, mut depth, .. } =
            outer.map_or_else(Standing::default, |header| self.standings[header]);
        if nest.is_header(block) {
            (innermost, depth) = (Some(self.loops.len() as u32), depth.saturating_add(1));
            let before = dominators.parent(block).filter(|&before| self.depth(before) < depth);
            let own_blocks = SmallVec::new();
            self.loops.push(Loop {
                header: block,
                outer,
                own_blocks,
                last: block,
                height: 0,
                before,
            });
        }
        if let Some(index) = innermost {
            self.loops[index as usize].own_blocks.push(block);
        }
        self.standings[block] = Standing { innermost, depth, position: self.blocks.len() as u32 };
        self.blocks.push(block);
    }

    fn finish(&mut self, header: Block, outer: Option<Block>) {
        let index = |header| self.standings[header].innermost.expect("it heads a loop") as usize;
        let lp = &mut self.loops[index(header)];
        lp.last = *self.blocks.last().expect("the header was placed");
        let height = lp.height + 1;
        if let Some(outer) = outer.map(|outer| &mut self.loops[index(outer)]) {
            outer.height = outer.height.max(height);
        }
    }

    /// Each loop comes before those inside it.
    pub fn loops(&self) -> &[Loop] {
        &self.loops
    }

    #[inline]
    pub fn innermost(&self, block: Block) -> Option<&Loop> {
        Some(&self.loops[self.standings[block].innermost? as usize])
    }

    /// The header of the innermost loop around the block.
    pub fn header(&self, block: Block) -> Option<Block> {
        Some(self.innermost(block)?.header)
    }

    /// The nearest block before the innermost loop around this one, if it runs less often.
    pub fn before_loop(&self, block: Block) -> Option<Block> {
        self.innermost(block)?.before
    }

    #[inline]
    pub fn contains(&self, lp: &Loop, block: Block) -> bool {
        (self.position(lp.header)..=self.position(lp.last)).contains(&self.position(block))
    }

    pub fn blocks(&self) -> &[Block] {
        &self.blocks
    }

    /// How many loops contain the block, up to 255.
    #[inline]
    pub fn depth(&self, block: Block) -> u8 {
        self.standings[block].depth
    }

    #[inline]
    pub fn position(&self, block: Block) -> u32 {
        self.standings[block].position
    }

    /// How many blocks apart the two stand.
    pub fn distance(&self, a: Block, b: Block) -> u32 {
        self.position(a).abs_diff(self.position(b))
    }

    /// Whether the same innermost loop, or none, contains both blocks.
    #[inline]
    pub fn same_loop(&self, a: Block, b: Block) -> bool {
        self.standings[a].innermost == self.standings[b].innermost
    }
}
