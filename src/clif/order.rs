//! An order of the reachable blocks in which definitions come before their uses and the blocks of
//! each loop stand together. The register allocator reads loop depth from such an order.

use cranelift_codegen::Context;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, Function};
use cranelift_codegen::loop_analysis;
use smallvec::SmallVec;

use super::table;

pub(crate) struct Order {
    blocks: Vec<Block>,
    standings: SecondaryMap<Block, Standing>,
    loops: Vec<Loop>,
}

/// A natural loop.
pub(crate) struct Loop {
    pub header: Block,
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

impl Order {
    /// Needs the context's flow graph, dominator tree and loop analysis.
    pub fn new(ctx: &Context) -> Self {
        let Context { func, domtree, loop_analysis: loops, .. } = ctx;
        let mut rank = table::<Block, usize>(func.dfg.num_blocks());
        for (index, &block) in domtree.cfg_rpo().enumerate() {
            rank[block] = index;
        }
        let forward = |from| {
            successors(func, from).filter({
                let rank = &rank;
                move |&to| rank[to] > rank[from]
            })
        };
        let mut waiting = table::<Block, u32>(func.dfg.num_blocks());
        for to in domtree.cfg_rpo().flat_map(|&from| forward(from)) {
            waiting[to] += 1;
        }

        // A block is ready once its forward predecessors are placed. It waits in the list of the
        // loop around it, and a loop is left only when its list is empty.
        let list_of = |lp: Option<loop_analysis::Loop>| lp.map_or(0, |lp| lp.as_u32() as usize + 1);
        let mut ready = vec![SmallVec::<[Block; 8]>::new(); loops.loops().count() + 1];
        ready[0].extend(func.layout.entry_block());
        let mut order = Self {
            blocks: Vec::with_capacity(func.dfg.num_blocks()),
            standings: table(func.dfg.num_blocks()),
            loops: Vec::new(),
        };
        let mut current = None;
        loop {
            let Some(block) = ready[list_of(current)].pop() else {
                let Some(finished) = current else { return order };
                current = loops.loop_parent(finished);
                order.finish(loops.loop_header(finished), current.map(|lp| loops.loop_header(lp)));
                continue;
            };
            current = loops.innermost_loop(block);
            order.place(ctx, block);
            for to in forward(block).rev() {
                waiting[to] -= 1;
                if waiting[to] == 0 {
                    let around = match loops.is_loop_header(to) {
                        Some(entered) => loops.loop_parent(entered),
                        None => loops.innermost_loop(to),
                    };
                    ready[list_of(around)].push(to);
                }
            }
        }
    }

    fn place(&mut self, ctx: &Context, block: Block) {
        let Context { domtree, loop_analysis: loops, .. } = ctx;
        let depth = loops.loop_level(block).level() as u8;
        let of = |lp| self.standings[loops.loop_header(lp)].innermost;
        let mut innermost = loops.innermost_loop(block).and_then(of);
        if loops.is_loop_header(block).is_some() {
            let before = domtree.idom(block).filter(|&before| self.depth(before) < depth);
            innermost = Some(self.loops.len() as u32);
            self.loops.push(Loop {
                header: block,
                own_blocks: SmallVec::new(),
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

    fn innermost(&self, block: Block) -> Option<&Loop> {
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

    pub fn blocks(&self) -> &[Block] {
        &self.blocks
    }

    /// How many loops contain the block. Cranelift stops counting at 254.
    pub fn depth(&self, block: Block) -> u8 {
        self.standings[block].depth
    }

    /// How many blocks apart the two stand.
    pub fn distance(&self, a: Block, b: Block) -> u32 {
        self.standings[a].position.abs_diff(self.standings[b].position)
    }

    /// Whether the same innermost loop, or none, contains both blocks.
    pub fn same_loop(&self, a: Block, b: Block) -> bool {
        self.standings[a].innermost == self.standings[b].innermost
    }
}

/// The target of each edge that leaves the block, with repeats.
fn successors(func: &Function, block: Block) -> impl DoubleEndedIterator<Item = Block> {
    let dfg = &func.dfg;
    let calls = func.layout.last_inst(block).map_or(&[][..], |inst| {
        dfg.insts[inst].branch_destination(&dfg.jump_tables, &dfg.exception_tables)
    });
    calls.iter().map(|call| call.block(&dfg.value_lists))
}
