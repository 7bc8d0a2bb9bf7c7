//! What each instruction leaves in the upper bits of its result.
//!
//! Sums and products are not followed: their width would grow on each trip around a loop.

use regalloc2::RegClass;

use super::inst::{AluOp, Inst, Operand, ScanOp, ShiftOp};
use crate::ir::Extension;
use crate::mir::{Reg, Size, Upper};

/// A count of bits is at most 64.
const COUNT_BITS: u32 = 7;

pub(super) fn of(inst: &Inst, known: impl Fn(Reg) -> Upper) -> Option<(Reg, Upper)> {
    let operand = |operand| match operand {
        Operand::Reg(reg) => known(reg),
        Operand::Imm(imm) => Upper::constant(imm.into()),
        Operand::Mem(_) | Operand::Literal(_) | Operand::Vector(_) => Upper::UNKNOWN,
    };
    let (dst, size, upper) = match *inst {
        Inst::Vector(inst) => return inst.upper(),
        Inst::Alu { op: AluOp::And, size, dst, a, b } => (dst, size, known(a).and(operand(b))),
        Inst::Alu { op: AluOp::Or | AluOp::Xor, size, dst, a, b } => {
            (dst, size, known(a).either(operand(b)))
        }
        Inst::AndNot { size, dst, src, .. }
        | Inst::Scan { op: ScanOp::Blsr | ScanOp::Blsi, size, dst, src } => {
            (dst, size, Upper::fits(operand(src).width()))
        }
        Inst::Scan { op: ScanOp::Lzcnt | ScanOp::Tzcnt | ScanOp::Popcnt, size, dst, .. } => {
            (dst, size, Upper::fits(COUNT_BITS))
        }
        // A 16-bit instruction leaves the rest of its register alone.
        Inst::Shift { size: Size::S16, dst, a, .. } if known(a).width() <= 16 => {
            (dst, Size::S64, Upper::fits(16))
        }
        Inst::Shift { op, size, dst, a, count } => (dst, size, shifted(op, size, known(a), count)),
        Inst::ShiftX { op, size, dst, src, count } => {
            (dst, size, shifted(op, size, operand(src), count))
        }
        // A 32-bit `cmov` clears the upper half even if its condition fails.
        Inst::Choose { size, dst, a, b, .. } if dst.class() == RegClass::Int => {
            (dst, size, known(a).either(operand(b)))
        }
        Inst::Set { dst, a: Some(a), .. } => {
            let width = known(a).width();
            (dst, Size::S64, Upper::fits(if width <= 8 { 1 } else { width }))
        }
        Inst::Transfer { size, dst, .. } if dst.class() == RegClass::Int => {
            (dst, size, Upper::UNKNOWN)
        }
        Inst::Alu { size, dst, .. }
        | Inst::Lea { size, dst, .. }
        | Inst::AddSlot { size, dst, .. }
        | Inst::Unary { size, dst, .. }
        | Inst::Mul { size, dst, .. }
        | Inst::MulImm { size, dst, .. }
        | Inst::ToInt { size, dst, .. } => (dst, size, Upper::UNKNOWN),
        // `bsr` and `bsf` of zero may write nothing at all.
        Inst::Scan { op: ScanOp::Bsr | ScanOp::Bsf, .. }
        | Inst::MulWide { .. }
        | Inst::Div { .. }
        | Inst::Update { .. }
        | Inst::StoreImm { .. }
        | Inst::Cmp { .. }
        | Inst::Test { .. }
        | Inst::BitTest { .. }
        | Inst::Set { a: None, .. }
        | Inst::Choose { .. }
        | Inst::Breakpoint
        | Inst::Wide(_)
        | Inst::Atomic(_)
        | Inst::Float { .. }
        | Inst::Fma { .. }
        | Inst::Extremum { .. }
        | Inst::FloatCmp { .. }
        | Inst::FloatConstant { .. }
        | Inst::Transfer { .. }
        | Inst::Double(_)
        | Inst::FromInt { .. } => return None,
    };
    Some((dst, upper.written_as(size)))
}

fn shifted(op: ShiftOp, size: Size, src: Upper, count: Operand) -> Upper {
    let at_least = if let Operand::Imm(count) = count { count as u32 % size.bits() } else { 0 };
    let width = src.width().min(size.bits());
    match op {
        ShiftOp::Shr => Upper::fits(width.saturating_sub(at_least)),
        ShiftOp::Sar if width < size.bits() => Upper::fits(width.saturating_sub(at_least)),
        ShiftOp::Sar => {
            let bits = (1..64).find(|&bits| src.is_extended(Extension::Sign, bits)).unwrap_or(64);
            Upper::extended(Extension::Sign, bits.saturating_sub(at_least).max(1))
        }
        ShiftOp::Shl | ShiftOp::Rol | ShiftOp::Ror => Upper::UNKNOWN,
    }
}
