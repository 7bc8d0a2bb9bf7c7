//! The instructions for sums and comparisons of several limbs, and the extern terms of `isle/aarch64/wide`.

use regalloc2::RegClass::Int;

use super::AArch64;
use super::abi::ZR;
use super::emit::Emitter;
use super::encode::{self, rrr};
use super::inst::{Cond, Inst, Operand};
use super::opcode::{AluOp, Cc};
use crate::isel::{self, Lowering, Pair};
use crate::mir::{Effects, Memory, Reg, Size, Visitor};

type Test = isel::Test<Inst, Cond>;

#[derive(Clone, Copy, Debug, PartialEq)]
#[rustfmt::skip]
pub(crate) enum Wide {
    /// `adcs` or `sbcs`.
    WithCarry { op: AluOp, dst: Reg, a: Reg, b: Reg },
    /// `cmp` of the low limbs. Then, of the high ones, `ccmp` for equality or `sbcs` for order.
    Compare { for_equality: bool, a: [Reg; 2], b: [Reg; 2] },
}

impl Wide {
    pub(super) fn operands(&mut self, visitor: &mut impl Visitor) {
        match self {
            Self::WithCarry { dst, a, b, .. } => {
                visitor.read(a);
                visitor.read(b);
                visitor.write(dst);
            }
            Self::Compare { a, b, .. } => a.iter_mut().chain(b).for_each(|reg| visitor.read(reg)),
        }
    }

    pub(super) fn effects(self) -> Effects {
        let only_compares = matches!(self, Self::Compare { .. });
        Effects { writes_flags: true, only_compares, ..Effects::default() }
    }
}

impl Emitter<'_> {
    pub(super) fn wide(&mut self, inst: Wide) {
        const ADCS: u32 = 0xba00_0000;
        const SBCS: u32 = 0xfa00_0000;
        /// Compares if the flags say "equal", and otherwise clears them all.
        const CCMP_IF_EQUAL: u32 = 0xfa40_0000;
        match inst {
            Wide::WithCarry { op, dst, a, b } => {
                self.word(if op == AluOp::Add { ADCS } else { SBCS } | rrr(dst, a, b));
            }
            Wide::Compare { for_equality, a, b } => {
                let low = Inst::compare(AluOp::Sub, Size::S64, a[0], Operand::plain(b[0]));
                self.word(encode::inst(low));
                self.word(match for_equality {
                    true => CCMP_IF_EQUAL | encode::rm(b[1]) | encode::rn(a[1]),
                    false => SBCS | rrr(ZR, a[1], b[1]),
                });
            }
        }
    }
}

/// Sets the flag so that `adcs` adds one more, or `sbcs` takes one more, if the register is not zero.
pub(super) fn set_carry(op: AluOp, carry: Reg) -> Inst {
    match op {
        AluOp::Add => Inst::compare(AluOp::Sub, Size::S32, carry, Operand::Immediate(1)),
        _ => Inst::compare(AluOp::Sub, Size::S32, ZR, Operand::plain(carry)),
    }
}

impl Lowering<'_, AArch64> {
    pub(super) fn with_carry(&mut self, &op: &AluOp, carry: Test, a: Reg, b: Reg) -> Reg {
        self.commit(carry);
        self.emit_to(Int, |dst| Inst::Wide(Wide::WithCarry { op, dst, a, b }))
    }

    pub(super) fn flags_with_carry(&mut self, &op: &AluOp, a: Reg, b: Reg, carry: Reg) -> Test {
        self.emit(set_carry(op, carry));
        let dst = self.temp(Int);
        let carries = if op == AluOp::Add { Cc::Hs } else { Cc::Lo };
        Test::after(Inst::Wide(Wide::WithCarry { op, dst, a, b }), Cond::Flags(carries))
    }

    pub(super) fn same_flags(&self, &cc: &Cc) -> Test {
        Test { setup: None, cond: Cond::Flags(cc) }
    }

    pub(super) fn flags_of_pairs(&self, a: Pair, b: Pair, &cc: &Cc) -> Test {
        let for_equality = matches!(cc, Cc::Eq | Cc::Ne);
        let compare = Wide::Compare { for_equality, a: [a.0, a.1], b: [b.0, b.1] };
        Test::after(Inst::Wide(compare), Cond::Flags(cc))
    }

    pub(super) fn ldp(&mut self, mem: Memory) -> Pair {
        let dsts = [self.temp(Int), self.temp(Int)];
        self.emit(Inst::LoadPair { dsts, mem, signed: false });
        Pair(dsts[0], dsts[1])
    }

    pub(super) fn stp(&mut self, low: Reg, high: Reg, mem: Memory) {
        self.emit(Inst::StorePair { srcs: [low, high], mem });
    }
}
