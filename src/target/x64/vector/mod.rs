//! The vector instructions, and what each does with registers, flags and memory.

mod masks;
mod terms;

use regalloc2::RegClass;

use super::abi::XMM0;
use super::encode::Simd;
use super::inst::Operand;
use crate::mir::{Effects, Memory, Reg, Role, Upper, Visitor};

/// `isle/x64/vector/inst.isle` says what each computes.
#[derive(Clone, Copy, Debug, PartialEq)]
#[rustfmt::skip]
pub(crate) enum Vector {
    /// Into a register of either class.
    Unary { op: Simd, dst: Reg, src: Operand, imm: u8 },
    /// Under `vex` the result may go to any register.
    Binary { op: Simd, vex: bool, dst: Reg, a: Reg, b: Operand, imm: u8 },
    /// If `exchanged`, a fused product has its addend in `c` and a factor in `a`.
    Ternary { op: Simd, exchanged: bool, dst: Reg, a: Reg, b: Reg, c: Operand },
    /// `b` where the mask is negative, otherwise `a`.
    Blend { op: Simd, vex: bool, dst: Reg, a: Reg, b: Reg, mask: Reg },
    Constant { dst: Reg, bytes: [u8; 16] },
    Test { src: Reg },
    StoreLane { mem: Memory, src: Reg, lane: u8 },
}

impl Vector {
    pub(super) fn operands(&mut self, visitor: &mut impl Visitor) {
        match self {
            Self::Unary { dst, src, .. } => {
                src.visit(visitor);
                visitor.write(dst);
            }
            Self::Binary { vex: false, dst, a, b, .. } => {
                visitor.modify(dst, a);
                b.visit(visitor);
            }
            Self::Binary { vex: true, dst, a, b, .. } => {
                visitor.read(a);
                b.visit(visitor);
                visitor.write(dst);
            }
            Self::Ternary { dst, a, b, c, .. } => {
                visitor.modify(dst, a);
                visitor.read(b);
                c.visit(visitor);
            }
            Self::Blend { vex: false, dst, a, b, mask, .. } => {
                visitor.modify(dst, a);
                visitor.read(b);
                visitor.visit(mask, Role::ReadFrom(XMM0));
            }
            Self::Blend { vex: true, dst, a, b, mask, .. } => {
                [a, b, mask].into_iter().for_each(|reg| visitor.read(reg));
                visitor.write(dst);
            }
            Self::Constant { dst, .. } => visitor.write(dst),
            Self::Test { src } => visitor.read(src),
            Self::StoreLane { mem, src, .. } => {
                mem.operands(visitor);
                visitor.read(src);
            }
        }
    }

    pub(super) fn effects(&self) -> Effects {
        let accesses_memory = match *self {
            Self::Unary { src, .. }
            | Self::Binary { b: src, .. }
            | Self::Ternary { c: src, .. } => src.is_memory(),
            Self::StoreLane { .. } => true,
            Self::Blend { .. } | Self::Constant { .. } | Self::Test { .. } => false,
        };
        let compares = matches!(self, Self::Test { .. });
        Effects { writes_flags: compares, only_compares: compares, accesses_memory }
    }

    /// Whatever reads lanes into an integer register clears the bits above them.
    pub(super) fn upper(&self) -> Option<(Reg, Upper)> {
        let Self::Unary { op, dst, .. } = *self else { return None };
        let bits = match op {
            Simd::Pextrb | Simd::Movmskps | Simd::Movmskpd => 8,
            Simd::Pextrw | Simd::Pmovmskb => 16,
            Simd::Pextrd => 32,
            _ => 64,
        };
        (dst.class() == RegClass::Int).then(|| (dst, Upper::fits(bits)))
    }

    /// As `overwrite::alternative`.
    pub(super) fn alternative(self) -> Option<(Reg, Reg, Reg, Self)> {
        use Operand::Reg as R;
        match self {
            Self::Binary { op, vex: vex @ false, dst, a, b: R(b), imm } if op.commutes() => {
                Some((dst, a, b, Self::Binary { op, vex, dst, a: b, b: R(a), imm }))
            }
            Self::Ternary { op, exchanged, dst, a, b, c: R(c) } if op.is_fused() => Some((
                dst,
                a,
                c,
                Self::Ternary { op, exchanged: !exchanged, dst, a: c, b, c: R(a) },
            )),
            _ => None,
        }
    }

    /// The operand that may as well be 16 bytes of memory, at any alignment.
    pub(super) fn memory_place(&mut self) -> Option<&mut Operand> {
        match self {
            Self::Binary { op, vex: true, b: src, .. } | Self::Ternary { op, c: src, .. }
                if op.reads_whole_operand() =>
            {
                Some(src)
            }
            _ => None,
        }
    }
}
