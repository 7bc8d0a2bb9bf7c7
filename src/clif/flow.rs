//! The control flow of a function, for passes that leave it as it is.

use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, BlockCall, DataFlowGraph, Function, Inst, Opcode, Value};
use smallvec::SmallVec;

use super::{Order, table};

pub(crate) struct Flow<'a> {
    pub order: &'a Order,
    pub domtree: &'a DominatorTree,
    incoming: SecondaryMap<Block, Incoming>,
}

#[derive(Clone, Default)]
struct Incoming {
    /// Those from outside first, then those from blocks that this one dominates.
    edges: SmallVec<[Edge; 2]>,
    entries: usize,
    from_table: bool,
}

/// One destination of a branch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Edge {
    pub branch: Inst,
    pub position: u32,
}

impl Edge {
    pub fn call(self, dfg: &DataFlowGraph) -> BlockCall {
        let branch = &dfg.insts[self.branch];
        branch.branch_destination(&dfg.jump_tables, &dfg.exception_tables)[self.position as usize]
    }

    pub fn target(self, dfg: &DataFlowGraph) -> Block {
        self.call(dfg).block(&dfg.value_lists)
    }

    /// What the edge passes to a parameter.
    pub fn argument(self, dfg: &DataFlowGraph, position: usize) -> Option<Value> {
        let call = self.call(dfg);
        let arg = call.args(&dfg.value_lists).nth(position)?;
        Some(dfg.resolve_aliases(arg.as_value()?))
    }
}

impl<'a> Flow<'a> {
    pub fn new(func: &Function, order: &'a Order, domtree: &'a DominatorTree) -> Self {
        let dfg = &func.dfg;
        let mut incoming = table::<Block, Incoming>(dfg.num_blocks());
        for &block in order.blocks() {
            let branch = func.layout.last_inst(block).expect("a block has a terminator");
            let calls =
                dfg.insts[branch].branch_destination(&dfg.jump_tables, &dfg.exception_tables);
            for (position, call) in calls.iter().enumerate() {
                let target = call.block(&dfg.value_lists);
                let Incoming { edges, entries, from_table } = &mut incoming[target];
                *from_table |= dfg.insts[branch].opcode() == Opcode::BrTable;
                edges.push(Edge { branch, position: position as u32 });
                if !domtree.block_dominates(target, block) {
                    let last = edges.len() - 1;
                    edges.swap(*entries, last);
                    *entries += 1;
                }
            }
        }
        Self { order, domtree, incoming }
    }

    /// Every instruction, definitions before their uses.
    pub fn insts<'f>(&'f self, func: &'f Function) -> impl DoubleEndedIterator<Item = Inst> + 'f {
        self.order.blocks().iter().flat_map(|&block| func.layout.block_insts(block))
    }

    pub fn incoming(&self, block: Block) -> &[Edge] {
        &self.incoming[block].edges
    }

    /// The incoming edges from outside, and those that close a loop.
    pub fn entries_and_back_edges(&self, block: Block) -> (&[Edge], &[Edge]) {
        self.incoming(block).split_at(self.incoming[block].entries)
    }

    /// Whether the parameters of the block can be changed: not those of the entry, nor any that a
    /// `br_table` passes to, since two of those may share one table.
    pub fn may_change_params(&self, block: Block) -> bool {
        !self.incoming(block).is_empty() && !self.incoming[block].from_table
    }

    /// The edge that every path to the block takes, if there is one.
    pub fn only_entry(&self, block: Block) -> Option<Edge> {
        match *self.entries_and_back_edges(block).0 {
            [edge] => Some(edge),
            _ => None,
        }
    }

    /// How often the block is taken to run, against 1 outside any loop.
    pub fn weight(&self, block: Block) -> i64 {
        Self::weight_at(self.order.depth(block))
    }

    pub fn weight_at(depth: u8) -> i64 {
        1 << (3 * depth.min(8))
    }
}
