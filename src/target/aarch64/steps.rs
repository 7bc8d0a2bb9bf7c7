//! Lets an access step its own base register, where the base is next used to add a constant to.
//!
//! Registers are in SSA form, so the sum may be defined at the access instead. An access that
//! faults leaves its base as it was.

use super::inst::{Inst, Operand};
use super::opcode::AluOp;
use super::{AArch64, immediate};
use crate::mir::{Base, Code, Memory, Op, Reg, Size};

/// How many instructions before the sum the access is looked for.
const MAX_DISTANCE: usize = 32;

pub(super) fn step_after_accesses(code: &mut Code<AArch64>) {
    // Outside a loop the base is seldom finished with, and the allocator would have to copy it.
    for block in code.blocks.iter_mut().filter(|block| block.depth > 0) {
        if !block.insts.iter().any(|inst| as_step(&inst.op).is_some()) {
            continue;
        }
        let mut kept: Vec<crate::mir::Inst<AArch64>> = Vec::with_capacity(block.insts.len());
        for inst in block.insts.drain(..) {
            let stepped = as_step(&inst.op).and_then(|(next, base, step)| {
                let mut recent = kept.iter_mut().rev().take(MAX_DISTANCE);
                let last_use =
                    recent.find_map(|earlier| earlier.op.mentions(base).then_some(earlier))?;
                last_use.op = Op::Target(stepping(&last_use.op, next, base, step)?);
                Some(())
            });
            if stepped.is_none() {
                kept.push(inst);
            }
        }
        block.insts = kept;
    }
}

fn as_step(op: &Op<AArch64>) -> Option<(Reg, Reg, i16)> {
    let Op::Target(Inst::Alu { op, size: Size::S64, sets_flags: false, dst, a, b }) = *op else {
        return None;
    };
    let step = match (op, b) {
        (AluOp::Add, Operand::Immediate(step)) => step,
        (AluOp::Sub, Operand::Immediate(step)) => -step,
        _ => return None,
    };
    immediate::unscaled_offset(step).and(a.index()).map(|_| (dst, a, step as i16))
}

fn stepping(op: &Op<AArch64>, next: Reg, base: Reg, step: i16) -> Option<Inst> {
    let is_at_base =
        |mem: Memory| mem.base == Base::Reg(base) && mem.index.is_none() && mem.disp == 0;
    match *op {
        Op::Load { dst, mem, signed } if is_at_base(mem) => {
            Some(Inst::LoadStep { dst, next, base, step, signed, size: mem.size, trap: mem.trap })
        }
        Op::Store { src, mem } if is_at_base(mem) => {
            Some(Inst::StoreStep { src, next, base, step, size: mem.size, trap: mem.trap })
        }
        _ => None,
    }
}
