//! Holds the rules of `isle/aarch64`, and supplies the extern terms that `inst.isle` describes.

use regalloc2::RegClass::{Float, Int};

use super::abi::ZR;
use super::atomic::LseOp;
use super::inst::Inst as I;
use super::inst::{Cond, Operand};
use super::opcode::{
    AluOp, BinaryOp, Cc, ConvertOp, FloatBinaryOp, FloatUnaryOp, FusedOp, MultiplyOp, SelectOp,
    Shift, UnaryOp,
};
use super::vector::opcode::{ByLaneOp, LongOp, VectorBinaryOp, VectorShiftOp, VectorUnaryOp};
use super::vector::{Motion, Old};
use super::{AArch64, encode, immediate};
use crate::ir::{Extension, include_rules};
use crate::isel::{self, Limb, Lowering, Pair, Sinkable};
use crate::mir::{Memory, Reg, Size};

include_rules!("aarch64");
type C<'a> = Lowering<'a, AArch64>;
type Test = isel::Test<I, Cond>;

/// Immediates and operands.
impl C<'_> {
    fn is_arithmetic_immediate(&self, value: i64) -> Option<()> {
        immediate::arithmetic(value).map(drop)
    }

    fn is_logical_immediate(&self, &size: &Size, value: i64) -> Option<()> {
        immediate::logical(size, value).map(drop)
    }

    fn is_float_immediate(&self, &size: &Size, bits: i64) -> Option<()> {
        encode::float_immediate(size, ZR, bits).map(drop)
    }

    fn constant_cost(&self, value: i64) -> i64 {
        immediate::steps(value).len() as i64
    }

    fn zero_reg(&self) -> Reg {
        ZR
    }

    fn immediate(&self, value: i64) -> Operand {
        Operand::Immediate(value)
    }

    fn shifted_reg(&self, reg: Reg, &shift: &Shift, amount: i64) -> Operand {
        Operand::Shifted { reg, shift, amount: amount as u8 }
    }

    fn extended_reg(&self, reg: Reg, &ext: &Extension, &from: &Size, amount: i64) -> Operand {
        Operand::Extended { reg, ext, from, amount: amount as u8 }
    }
}

/// Integer instructions.
impl C<'_> {
    fn alu(&mut self, &op: &AluOp, &size: &Size, a: Reg, b: Operand) -> Reg {
        self.emit_to(Int, |dst| I::alu(op, size, dst, a, b))
    }

    fn unary(&mut self, &op: &UnaryOp, &size: &Size, src: Reg) -> Reg {
        self.emit_to(Int, |dst| I::Unary { op, size, dst, src })
    }

    fn binary(&mut self, &op: &BinaryOp, &size: &Size, a: Reg, b: Reg) -> Reg {
        self.emit_to(Int, |dst| I::Binary { op, size, dst, a, b })
    }

    fn multiply(&mut self, &op: &MultiplyOp, &size: &Size, a: Reg, b: Reg, addend: Reg) -> Reg {
        self.emit_to(Int, |dst| I::Multiply { op, size, dst, a, b, addend })
    }

    fn extract(&mut self, &ext: &Extension, &size: &Size, src: Reg, lsb: i64, width: i64) -> Reg {
        let (lsb, width) = field(size, lsb, width);
        self.emit_to(Int, |dst| I::Extract { ext, size, dst, src, lsb, width })
    }

    fn deposit(&mut self, &ext: &Extension, &size: &Size, src: Reg, lsb: i64, width: i64) -> Reg {
        let (lsb, width) = field(size, lsb, width);
        self.emit_to(Int, |dst| I::Deposit { ext, size, dst, src, lsb, width })
    }

    fn funnel(&mut self, &size: &Size, high: Reg, low: Reg, lsb: i64) -> Reg {
        self.emit_to(Int, |dst| I::Funnel { size, dst, high, low, lsb: lsb as u8 })
    }

    fn cond_select(&mut self, &op: &SelectOp, &size: &Size, test: Test, a: Reg, b: Reg) -> Reg {
        let cc = self.commit_to_flags(test);
        self.emit_to(Int, |dst| I::Select { op, size, cc, dst, a, b })
    }

    fn subtract_borrow(&mut self, size: &Size, test: Test, a: Reg, b: Reg) -> Reg {
        self.commit(test);
        self.binary(&BinaryOp::Sbc, size, a, b)
    }

    fn breakpoint(&mut self) {
        self.emit(I::Breakpoint);
    }
}

fn field(size: Size, lsb: i64, width: i64) -> (u8, u8) {
    debug_assert!(lsb >= 0 && width > 0 && lsb + width <= size.bits().into());
    (lsb as u8, width as u8)
}

/// Float instructions.
impl C<'_> {
    fn float_unary(&mut self, &op: &FloatUnaryOp, &size: &Size, src: Reg) -> Reg {
        self.emit_to(Float, |dst| I::FloatUnary { op, size, dst, src })
    }

    fn float_binary(&mut self, &op: &FloatBinaryOp, &size: &Size, a: Reg, b: Reg) -> Reg {
        self.emit_to(Float, |dst| I::FloatBinary { op, size, dst, a, b })
    }

    fn fused(&mut self, &op: &FusedOp, &size: &Size, a: Reg, b: Reg, addend: Reg) -> Reg {
        self.emit_to(Float, |dst| I::Fused { op, size, dst, a, b, addend })
    }

    fn blend(&mut self, mask: Reg, a: Reg, b: Reg) -> Reg {
        self.emit_to(Float, |dst| I::Blend { dst, mask, a, b })
    }

    fn float_select(&mut self, &size: &Size, test: Test, a: Reg, b: Reg) -> Reg {
        let cc = self.commit_to_flags(test);
        self.emit_to(Float, |dst| I::FloatSelect { size, cc, dst, a, b })
    }

    fn float_literal(&mut self, &size: &Size, bits: i64) -> Reg {
        self.emit_to(Float, |dst| I::FloatConstant { size, dst, bits })
    }

    fn convert(&mut self, &op: &ConvertOp, &int: &Size, &float: &Size, src: Reg) -> Reg {
        let class = if src.class() == Int { Float } else { Int };
        self.emit_to(class, |dst| I::Convert { op, int, float, dst, src })
    }
}

/// Tests.
impl C<'_> {
    fn flags_of(&self, &op: &AluOp, &size: &Size, a: Reg, b: Operand, &cc: &Cc) -> Test {
        after(I::compare(op, size, a, b), cc)
    }

    fn flags_and_result(
        &mut self,
        &op: &AluOp,
        &size: &Size,
        a: Reg,
        b: Operand,
        &cc: &Cc,
    ) -> Test {
        after(I::Alu { op, size, sets_flags: true, dst: self.temp(Int), a, b }, cc)
    }

    fn result_of(&self, test: Test) -> Reg {
        match test.setup {
            Some(I::Alu { dst, .. } | I::Wide(super::wide::Wide::WithCarry { dst, .. })) => dst,
            _ => unreachable!("the test comes from `flags_and_result` or `flags_with_carry`"),
        }
    }

    fn any_bit(&self, &size: &Size, reg: Reg) -> Test {
        Test { setup: None, cond: Cond::Any { size, reg, set: true } }
    }

    fn any_low_bit(&self, size: &Size, reg: Reg) -> Test {
        let mask = Operand::Immediate((1 << size.bits()) - 1);
        after(I::compare(AluOp::And, Size::S32, reg, mask), Cc::Ne)
    }

    fn as_any_low_bit(&self, test: Test) -> Option<(Size, Reg)> {
        let Some(I::Alu { a: reg, .. }) = test.setup else { return None };
        let is_of = |size: &Size| self.any_low_bit(size, reg) == test;
        Some(([Size::S8, Size::S16].into_iter().find(is_of)?, reg))
    }

    fn is_borrow(&self, test: Test) -> Option<()> {
        (test.cond == Cond::Flags(Cc::Lo)).then_some(())
    }

    fn one_bit(&self, reg: Reg, bit: i64) -> Test {
        Test { setup: None, cond: Cond::Bit { reg, bit: bit as u8, set: true } }
    }

    fn as_one_bit(&self, test: Test) -> Option<(Reg, i64)> {
        match test.cond {
            Cond::Bit { reg, bit, set: true } => Some((reg, bit.into())),
            _ => None,
        }
    }

    fn float_flags(&self, &size: &Size, a: Reg, b: Reg, &cc: &Cc) -> Test {
        after(I::FloatCompare { size, a, b: Some(b) }, cc)
    }

    fn float_flags_of_zero(&self, &size: &Size, a: Reg, &cc: &Cc) -> Test {
        after(I::FloatCompare { size, a, b: None }, cc)
    }

    fn equal_or_unordered(&self, &size: &Size, a: Reg, b: Reg) -> Test {
        after(I::FloatCompareLoosely { size, a, b }, Cc::Eq)
    }

    /// Emits the test for a reader that, unlike a branch, can only read the flags.
    fn commit_to_flags(&mut self, test: Test) -> Cc {
        let (op, size, reg, operand, set) = match self.commit(test) {
            Cond::Flags(cc) => return cc,
            Cond::Any { size, reg, set } => (AluOp::Sub, size, reg, 0, set),
            Cond::Bit { reg, bit, set } => (AluOp::And, Size::S64, reg, 1 << bit, set),
        };
        self.emit(I::compare(op, size, reg, Operand::Immediate(operand)));
        if set { Cc::Ne } else { Cc::Eq }
    }
}

fn after(setup: I, cc: Cc) -> Test {
    Test::after(setup, Cond::Flags(cc))
}
