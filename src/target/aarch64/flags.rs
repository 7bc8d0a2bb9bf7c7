//! Lets a branch or a trap read the flags, where it would read the `cset` that was made of them.
//!
//! Rules cannot see this when the flag is the second result of an overflow operation.

use super::AArch64;
use super::abi::ZR;
use super::inst::{Cond, Inst};
use super::opcode::{Cc, SelectOp};
use crate::mir::{Code, Exit, Op, Reg};

pub(super) fn branch_on_flags(code: &mut Code<AArch64>) {
    let mut changed = false;
    for block in &mut code.blocks {
        // A register that is zero exactly when the flags, as they stand, meet the condition.
        let mut flag: Option<(Reg, Cc)> = None;
        let mut redirect = |cond: &mut Cond, flag: Option<(Reg, Cc)>| {
            if let (Cond::Any { reg, set, .. }, Some((made, zero))) = (*cond, flag)
                && reg == made
            {
                *cond = Cond::Flags(if set { zero.invert() } else { zero });
                changed = true;
            }
        };
        for inst in &mut block.insts {
            match &mut inst.op {
                Op::TrapIf { cond, .. } => redirect(cond, flag),
                op if op.effects().writes_flags => flag = None,
                op => flag = as_cset(op).or(flag),
            }
        }
        if let Exit::Branch(cond) = &mut block.exit {
            redirect(cond, flag);
        }
    }
    if changed {
        code.drop_unread(|op| Some(as_cset(op)?.0));
    }
}

/// The result of a `cset`, and the condition under which it is zero.
pub(super) fn as_cset(op: &Op<AArch64>) -> Option<(Reg, Cc)> {
    match *op {
        Op::Target(Inst::Select { op: SelectOp::Csinc, cc, dst, a: ZR, b: ZR, .. }) => {
            Some((dst, cc))
        }
        _ => None,
    }
}
