//! Leaves a carry in the flag from one limb of a sum to the next.
//!
//! Selection gives each carry a register, by `setb`, and sets the flag from that again, by `neg`.

use super::inst::{AluOp, Inst, UnaryOp};
use super::{Cond, X64};
use crate::mir::{self, Code, Op, Size};

pub(super) fn keep_carries(code: &mut Code<X64>) {
    let takes_carry = |inst: &mir::Inst<X64>| {
        matches!(inst.op, Op::Target(Inst::Alu { op: AluOp::Adc | AluOp::Sbb, .. }))
    };
    if !code.blocks.iter().any(|block| block.insts.iter().any(takes_carry)) {
        return;
    }
    let reads = code.count_reads();
    for block in &mut code.blocks {
        // A register whose low byte is the carry flag, as that stands.
        let mut carry = None;
        let mut insts = std::mem::take(&mut block.insts).into_iter().peekable();
        while let Some(inst) = insts.next() {
            match inst.op {
                Op::Target(Inst::Unary { op: UnaryOp::Neg, size: Size::S8, dst, a })
                    if carry == Some(a)
                        && dst.index().is_some_and(|dst| reads[dst] == 0)
                        && insts.peek().is_some_and(takes_carry) =>
                {
                    continue;
                }
                Op::Target(Inst::Set { cond: Cond::B, dst, .. }) => carry = Some(dst),
                ref op if op.effects().writes_flags => carry = None,
                _ => {}
            }
            block.insts.push(inst);
        }
    }
    code.drop_unread(super::flags::as_set);
}
