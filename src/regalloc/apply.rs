//! Carries out an allocator's answer.

use regalloc2::{Allocation, Edit, InstPosition, Output, PRegSet};

use super::labels::{self, Site};
use super::{SLOT_BYTES, spill_size};
use crate::mir::{Area, Base, Code, Exit, Inst, Marker, Memory, Op, Reg, Role, Target};

/// Gives every operand its register, and inserts the moves, spills and reloads.
pub(super) fn apply<T: Target>(code: &mut Code<T>, output: &Output) {
    let has_vectors = code.has_vectors;
    let mut applier =
        Applier { output, has_vectors, next_edit: 0, next_inst: 0, written: PRegSet::empty() };
    let mut old = Vec::new();
    let mut sites = Vec::new();
    let mut place = |block: usize, start: usize, end: usize| {
        if !output.debug_locations.is_empty() {
            sites.push(Site { block: block as u32, start: start as u32, end: end as u32 });
        }
    };
    for (index, block) in code.blocks.iter_mut().enumerate() {
        old.append(&mut block.insts);
        for mut inst in old.drain(..) {
            applier.edits(InstPosition::Before, &mut block.insts);
            let start = block.insts.len();
            // An argument is in its register already.
            if !matches!(inst.op, Op::Arguments(_) | Op::Marker(Marker::Assign { .. })) {
                inst.op.operands(&mut applier.assigner());
                if let Op::Call(call) = &inst.op {
                    applier.written.union_from(call.clobbers);
                }
                if !matches!(inst.op, Op::Move { dst, src } if dst == src) {
                    block.insts.push(inst);
                }
            }
            place(index, start, block.insts.len());
            applier.edits(InstPosition::After, &mut block.insts);
            applier.next_inst += 1;
        }
        let before = block.insts.len();
        applier.edits(InstPosition::Before, &mut block.insts);
        // The moves of an edge may overwrite what is live up to its jump.
        let exit = block.insts.len();
        let overwrites = exit > before && matches!(block.exit, Exit::Jump(_));
        place(index, exit, if overwrites { before } else { exit + 1 });
        block.exit.operands(&mut applier.assigner());
        applier.next_inst += 1;
        block.params.clear();
        if let Exit::Jump(args) = &mut block.exit {
            args.clear();
        }
    }
    code.written = applier.written;
    code.locations = labels::locations(output, &sites);
}

struct Applier<'a> {
    output: &'a Output,
    has_vectors: bool,
    next_edit: usize,
    next_inst: usize,
    written: PRegSet,
}

impl Applier<'_> {
    /// Visits the operands of the next instruction.
    fn assigner(&mut self) -> impl FnMut(&mut Reg, Role) {
        let mut allocations = self.output.inst_allocs(regalloc2::Inst::new(self.next_inst)).iter();
        move |reg, role| {
            if reg.index().is_some() {
                let preg = allocations.next().and_then(|allocation| allocation.as_reg());
                let preg = preg.expect("every operand asks for a register");
                *reg = Reg::physical(preg);
                if !role.is_read() {
                    self.written.add(preg);
                }
            }
        }
    }

    /// Appends the edits that stand before or after the next instruction. Each copies all that a
    /// register can hold in this function.
    fn edits<T: Target>(&mut self, position: InstPosition, insts: &mut Vec<Inst<T>>) {
        let has_vectors = self.has_vectors;
        let slot = |allocation: Allocation, reg: Reg| {
            let size = spill_size(reg.class(), has_vectors);
            let slot = allocation.as_stack().expect("an edit has a register at one end at least");
            Memory::at(Base::Frame(Area::Spills), (slot.index() * SLOT_BYTES) as i32, size)
        };
        let here = (self.next_inst, position);
        while let Some((point, Edit::Move { from, to })) = self.output.edits.get(self.next_edit)
            && (point.inst().index(), point.pos()) <= here
        {
            self.next_edit += 1;
            let op = match (from.as_reg().map(Reg::physical), to.as_reg().map(Reg::physical)) {
                (Some(src), Some(dst)) => Op::Move { dst, src },
                (Some(src), None) => Op::Store { src, mem: slot(*to, src) },
                (None, dst) => {
                    let dst = dst.expect("an edit has a register at one end at least");
                    Op::Load { dst, mem: slot(*from, dst), signed: false }
                }
            };
            if let Some(preg) = to.as_reg() {
                self.written.add(preg);
            }
            insts.push(Inst { op, origin: None });
        }
    }
}
