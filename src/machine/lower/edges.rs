//! The machine blocks and the edges between them.
//!
//! The allocator needs a place for the moves of each edge, so an edge of a conditional branch gets
//! a block of its own unless it is the only way into its target and passes nothing.

use cranelift_codegen::ir::{self, BlockCall, Opcode, TrapCode, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Lowering;
use crate::clif::{Node, Prelude, table};
use crate::machine::Target;
use crate::machine::code::{Block, Exit, Loop};

/// The edges of a terminator.
struct Edges {
    /// Those that differ in target or arguments. A `brif` always has two.
    distinct: SmallVec<[BlockCall; 2]>,
    /// For a `br_table`, the edge of each entry, and last that of the default.
    entries: Vec<u32>,
}

impl<T: Target> Lowering<'_, T> {
    /// Makes the machine blocks, each followed by those of its edges, with nothing in them.
    pub(super) fn make_blocks(&mut self) {
        let (func, order) = (self.func, self.order);
        let target_of = |call: &BlockCall| call.block(&func.dfg.value_lists);
        let edges: Vec<_> =
            order.blocks().iter().map(|&block| self.edges(block).distinct).collect();
        let mut preds = table::<ir::Block, u32>(func.dfg.num_blocks());
        for call in edges.iter().flatten() {
            preds[target_of(call)] += 1;
        }
        let needs_block = |from: ir::Block, call: &BlockCall| {
            let jumps = func.layout.last_inst(from).map(|inst| func.dfg.insts[inst].opcode());
            let passes = call.len(&func.dfg.value_lists) > 0;
            jumps != Some(Opcode::Jump) && (passes || preds[target_of(call)] > 1)
        };

        let mut count = 0;
        for (&block, calls) in order.blocks().iter().zip(&edges) {
            self.block_index[block] = count;
            count += 1 + calls.iter().filter(|call| needs_block(block, call)).count() as u32;
        }

        let blocks = &mut self.code.blocks;
        blocks.reserve_exact(count as usize);
        for (&block, calls) in order.blocks().iter().zip(&edges) {
            let (from, cold) = (blocks.len(), func.layout.is_cold(block));
            blocks.push(empty_block(order.depth(block), cold));
            for call in calls {
                let target = target_of(call);
                let mut succ = self.block_index[target];
                if needs_block(block, call) {
                    let depth = order.depth(block).min(order.depth(target));
                    let mut edge = empty_block(depth, cold || func.layout.is_cold(target));
                    edge.succs.push(succ);
                    edge.exit = Exit::Jump(SmallVec::new());
                    succ = blocks.len() as u32;
                    blocks.push(edge);
                }
                blocks[from].succs.push(succ);
            }
        }
        for lp in order.loops() {
            blocks[self.block_index[lp.header] as usize].heads =
                order.before_loop(lp.header).map(|before| Loop {
                    before: self.block_index[before],
                    end: self.block_index[lp.last] + 1,
                    height: lp.height,
                });
        }
    }

    fn edges(&self, block: ir::Block) -> Edges {
        let dfg = &self.func.dfg;
        let data = &dfg.insts[self.func.layout.last_inst(block).expect("a block has a terminator")];
        let calls = data.branch_destination(&dfg.jump_tables, &dfg.exception_tables);
        if data.opcode() != Opcode::BrTable {
            return Edges { distinct: calls.into(), entries: Vec::new() };
        }
        let mut distinct = SmallVec::new();
        let mut seen = FxHashMap::default();
        let (default, table) = calls.split_at(1);
        let entries = table.iter().chain(default).map(|call| {
            let key = (call.block(&dfg.value_lists), self.arguments(call));
            *seen.entry(key).or_insert_with(|| {
                distinct.push(*call);
                distinct.len() as u32 - 1
            })
        });
        Edges { entries: entries.collect(), distinct }
    }

    fn arguments(&self, call: &BlockCall) -> SmallVec<[Value; 4]> {
        call.args(&self.func.dfg.value_lists).filter_map(|arg| arg.as_value()).collect()
    }

    /// A constant is made on the edge that passes it, where it can go straight to its parameter.
    fn pass(&mut self, call: &BlockCall) -> Exit<T> {
        let mut regs = SmallVec::new();
        for arg in self.arguments(call) {
            match self.def(arg) {
                (ty, Node::Int { value }) => regs.push(self.constant(self.as_unsigned(ty, value))),
                _ => self.regs_of(arg).into_iter().for_each(|reg| regs.push(reg)),
            }
        }
        Exit::Jump(regs)
    }

    pub(super) fn lower_jump(&mut self) {
        let exit = self.pass(&self.edges(self.block).distinct[0]);
        self.end_block(exit);
    }

    /// Ends the block with the exit that `make` builds from the table entries, and fills the
    /// blocks of its edges.
    pub(super) fn lower_fork(&mut self, make: impl FnOnce(Box<[u32]>) -> Exit<T>) {
        let Edges { distinct, entries } = self.edges(self.block);
        self.end_block(make(entries.into()));
        let from = self.block_index[self.block] as usize;
        for (position, call) in distinct.iter().enumerate() {
            if call.len(&self.func.dfg.value_lists) > 0 {
                let start = self.insts.len();
                let exit = self.pass(call);
                let edge = self.code.blocks[from].succs[position] as usize;
                let edge = &mut self.code.blocks[edge];
                (edge.insts, edge.exit) = (self.insts.split_off(start), exit);
            }
        }
    }
}

/// Its exit is a trap until lowering gives it another.
fn empty_block<T: Target>(depth: u8, cold: bool) -> Block<T> {
    Block {
        params: SmallVec::new(),
        insts: Vec::new(),
        exit: Exit::Trap(TrapCode::HEAP_OUT_OF_BOUNDS),
        exit_origin: None.into(),
        succs: SmallVec::new(),
        depth,
        cold,
        returns_at_once: false,
        is_bare: false,
        heads: None,
    }
}
