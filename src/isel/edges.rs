//! The machine blocks and the edges between them.
//!
//! The allocator needs a place for the moves of each edge, so an edge of a conditional branch gets
//! a block of its own unless it is the only way into its target and passes nothing.

use smallvec::SmallVec;

use super::{Lowering, Select};
use crate::ir::{Edge, Opcode, Prelude, TrapCode};
use crate::mir::{Block, Exit, Loop};

impl<T: Select> Lowering<'_, T> {
    /// Makes the machine blocks, each followed by those of its edges, with nothing in them.
    pub(super) fn make_blocks(&mut self) {
        let (func, order) = (self.func, self.order);
        let needs_block = |edge: Edge| {
            let to = func.target(edge);
            let op = func.opcode(func.branch(edge));
            let jumps =
                op == Opcode::Jump || op.is_call() && func.edges(func.source(edge)).len() == 1;
            !jumps && (!func.params(to).is_empty() || func.incoming(to).len() > 1)
        };
        let mut count = 0;
        for &block in order.blocks() {
            self.block_index[block] = count;
            count += 1;
            for &edge in func.edges(block) {
                count += u32::from(needs_block(edge));
                func.arguments(edge).for_each(|arg| self.state_mut(arg).is_passed = true);
            }
        }

        let blocks = &mut self.code.blocks;
        blocks.reserve_exact(count as usize);
        for &block in order.blocks() {
            let (from, cold) = (blocks.len(), func.is_cold(block));
            blocks.push(empty_block(order.depth(block), cold));
            for &edge in func.edges(block) {
                let target = func.target(edge);
                let mut succ = self.block_index[target];
                if needs_block(edge) {
                    let depth = order.depth(block).min(order.depth(target));
                    let mut edge = empty_block(depth, cold || func.is_cold(target));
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

    /// A constant is made on the edge that passes it, where it can go straight to its parameter.
    fn pass(&mut self, edge: Edge) -> Exit<T> {
        let (func, mut regs) = (self.func, SmallVec::new());
        for arg in func.arguments(edge) {
            match func.constant(arg) {
                Some(value) => regs.push(self.constant(self.as_unsigned(func.ty(arg), value))),
                None => self.push_regs(arg, &mut regs),
            }
        }
        Exit::Jump(regs)
    }

    pub(super) fn lower_jump(&mut self) {
        let exit = self.pass(self.func.edges(self.block)[0]);
        self.end_block(exit);
    }

    /// Ends the block with the exit, and fills the blocks of its edges.
    pub(super) fn lower_fork(&mut self, exit: Exit<T>) {
        self.end_block(exit);
        let (func, from) = (self.func, self.block_index[self.block] as usize);
        for (position, &edge) in func.edges(self.block).iter().enumerate() {
            if func.arguments(edge).len() > 0 {
                let start = self.insts.len();
                let exit = self.pass(edge);
                let edge = self.code.blocks[from].succs[position] as usize;
                let edge = &mut self.code.blocks[edge];
                (edge.insts, edge.exit) = (self.insts.drain(start..).collect(), exit);
            }
        }
    }
}

/// Its exit is a trap until lowering gives it another.
fn empty_block<T: Select>(depth: u8, cold: bool) -> Block<T> {
    Block { depth, cold, ..Block::new(Exit::Trap(TrapCode::HEAP_OUT_OF_BOUNDS), &[]) }
}
