//! Lets the next limb of a sum read the carry from the flags, where they still hold it.

use super::AArch64;
use super::flags::as_cset;
use super::inst::Inst;
use super::opcode::{AluOp, Cc};
use super::wide::{Wide, set_carry};
use crate::mir::{self, Code, Op, Reg};

pub(super) fn keep_carries(code: &mut Code<AArch64>) {
    let carrying = |inst: &mir::Inst<AArch64>| match inst.op {
        Op::Target(Inst::Wide(Wide::WithCarry { op, .. })) => Some(op),
        _ => None,
    };
    let mut has_limbs = false;
    for block in &mut code.blocks {
        if !block.insts.iter().any(|inst| carrying(inst).is_some()) {
            continue;
        }
        has_limbs = true;
        let mut flag: Option<(Reg, Cc)> = None;
        let mut insts = std::mem::take(&mut block.insts).into_iter().peekable();
        while let Some(inst) = insts.next() {
            if let (Some((reg, zero)), Some(op)) = (flag, insts.peek().and_then(carrying))
                && zero == if op == AluOp::Add { Cc::Lo } else { Cc::Hs }
                && matches!(inst.op, Op::Target(setter) if setter == set_carry(op, reg))
            {
                continue;
            }
            flag = if inst.op.effects().writes_flags { None } else { as_cset(&inst.op).or(flag) };
            block.insts.push(inst);
        }
    }
    if has_limbs {
        code.drop_unread(|op| Some(as_cset(op)?.0));
    }
}
