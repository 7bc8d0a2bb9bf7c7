//! The instructions that only i128 needs, and the extern terms of `isle/x64/wide`.

use regalloc2::RegClass::Int;

use super::abi::RCX;
use super::inst::{Inst, Operand};
use super::{Cond, X64};
use crate::isel::{Lowering, Pair, Test};
use crate::mir::{Reg, Role, Size, Visitor};

#[derive(Clone, Copy, Debug, PartialEq)]
#[rustfmt::skip]
pub(crate) enum Wide {
    /// `shld` or `shrd`: shifts `a` and fills it from `b`, by an immediate or by `cl`.
    DoubleShift { left: bool, dst: Reg, a: Reg, b: Reg, count: Word },
    /// `cmp` of the low limbs and `sbb` of the high ones. Nothing reads `difference`.
    Compare { difference: Reg, a: [Reg; 2], b: [Word; 2] },
}

/// An [`Operand`] that is not in memory, and so takes less room.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Word {
    Reg(Reg),
    Imm(i32),
}

impl Word {
    pub(super) fn of(operand: Operand) -> Self {
        match operand {
            Operand::Reg(reg) => Self::Reg(reg),
            Operand::Imm(imm) => Self::Imm(imm),
            _ => unreachable!("{operand:?} is no limb"),
        }
    }

    pub(super) fn operand(self) -> Operand {
        match self {
            Self::Reg(reg) => Operand::Reg(reg),
            Self::Imm(imm) => Operand::Imm(imm),
        }
    }

    pub(super) fn visit(&mut self, visitor: &mut impl Visitor, role: Role) {
        if let Self::Reg(reg) = self {
            visitor.visit(reg, role);
        }
    }
}

impl Wide {
    pub(super) fn operands(&mut self, visitor: &mut impl Visitor) {
        match self {
            Self::DoubleShift { dst, a, b, count, .. } => {
                visitor.modify(dst, a);
                visitor.read(b);
                count.visit(visitor, Role::ReadFrom(RCX));
            }
            Self::Compare { difference, a: [low, high], b } => {
                visitor.modify(difference, high);
                visitor.read(low);
                b.iter_mut().for_each(|limb| limb.visit(visitor, Role::Read));
            }
        }
    }
}

impl Lowering<'_, X64> {
    pub(super) fn double_shift(&mut self, left: bool, a: Reg, b: Reg, count: Operand) -> Reg {
        let count = Word::of(count);
        self.emit_to(Int, |dst| Inst::Wide(Wide::DoubleShift { left, dst, a, b, count }))
    }

    pub(super) fn cmp_sbb(
        &mut self,
        &cond: &Cond,
        a: Pair,
        low: Operand,
        high: Operand,
    ) -> Test<Inst, Cond> {
        let (a, b) = ([a.0, a.1], [low, high].map(Word::of));
        Test::after(Inst::Wide(Wide::Compare { difference: self.temp(Int), a, b }), cond)
    }

    pub(super) fn mul_both(&mut self, signed: bool, a: Reg, b: Operand) -> Pair {
        let (low, high) = (self.temp(Int), self.temp(Int));
        self.emit(Inst::MulWide { signed, size: Size::S64, low, high, a, b });
        Pair(low, high)
    }
}
