//! Holds the rules of `isle/x64`, and supplies the extern terms that `inst.isle` describes.

use regalloc2::RegClass::{Float, Int};

use super::encode::Simd;
use super::inst::{AluOp, FloatOp, Inst as X64Inst, Operand, ScanOp, ShiftOp, UnaryOp};
use super::{Cond, Feature, X64};
use crate::analysis::address::Mode;
use crate::ir::types::F32;
use crate::ir::{TrapCode, Type, Value, include_rules};
use crate::isel::{self, Limb, Lowering, Pair, Sinkable};
use crate::mir::{Memory, Reg, Size};

include_rules!("x64");
type C<'a> = Lowering<'a, X64>;
type Test = isel::Test<X64Inst, Cond>;

/// A result, and a test of the flags that computing it sets. Using the test emits the instruction.
#[derive(Clone, Copy)]
pub(super) struct Flagged(Reg, Test);

/// Operands and questions.
impl C<'_> {
    fn has(&self, &feature: &Feature) -> Option<()> {
        self.target.has(feature).then_some(())
    }

    fn simm32(&self, value: i64) -> Option<i64> {
        i32::try_from(value).is_ok().then_some(value)
    }

    fn reg_operand(&self, reg: Reg) -> Operand {
        Operand::Reg(reg)
    }

    fn memory_operand(&self, mem: Memory) -> Operand {
        Operand::Mem(mem)
    }

    fn imm(&self, value: i64) -> Operand {
        Operand::Imm(value as i32)
    }

    fn literal(&self, bits: i64) -> Operand {
        Operand::Literal(bits as u64)
    }

    fn as_sum(&self, value: Value) -> Option<Mode> {
        self.match_sum(value).filter(|mode| !mode.rules().is_empty())
    }

    fn flagged(&self, Flagged(result, test): Flagged) -> (Reg, Test) {
        (result, test)
    }

    fn reads(&self, test: Test) -> Cond {
        test.cond
    }

    fn reading(&self, test: Test, &cond: &Cond) -> Test {
        Test { cond, ..test }
    }

    fn same_flags(&self, &cond: &Cond) -> Test {
        Test { setup: None, cond }
    }

    fn float_power(&self, ty: Type, exponent: i64) -> i64 {
        let power = (1u128 << exponent) as f64;
        if ty == F32 { (power as f32).to_bits().into() } else { power.to_bits() as i64 }
    }

    fn float_below(&self, ty: Type, value: i64) -> i64 {
        // Where `value - 1` is no float, it rounds back to `value`.
        if ty == F32 {
            (value as f32 - 1.0).min((value as f32).next_down()).to_bits().into()
        } else {
            (value as f64 - 1.0).min((value as f64).next_down()).to_bits() as i64
        }
    }
}

/// Integer instructions.
impl C<'_> {
    fn alu(&mut self, &op: &AluOp, &size: &Size, a: Reg, b: Operand) -> Reg {
        self.emit_to(Int, |dst| X64Inst::Alu { op, size, dst, a, b })
    }

    fn update(&mut self, &op: &AluOp, mem: Memory, b: Operand) {
        self.emit(X64Inst::Update { op, mem, b });
    }

    fn store_imm(&mut self, value: i64, mem: Memory) {
        self.emit(X64Inst::StoreImm { mem, imm: value as i32 });
    }

    fn lea(&mut self, &size: &Size, mode: Mode) -> Reg {
        let mem = self.take_sum(&mode);
        self.emit_to(Int, |dst| X64Inst::Lea { size, dst, mem })
    }

    fn unary(&mut self, &op: &UnaryOp, &size: &Size, a: Reg) -> Reg {
        self.emit_to(Int, |dst| X64Inst::Unary { op, size, dst, a })
    }

    fn scan(&mut self, &op: &ScanOp, &size: &Size, src: Operand) -> Reg {
        self.emit_to(Int, |dst| X64Inst::Scan { op, size, dst, src })
    }

    fn andn(&mut self, &size: &Size, inverted: Reg, src: Operand) -> Reg {
        self.emit_to(Int, |dst| X64Inst::AndNot { size, dst, inverted, src })
    }

    fn shift(&mut self, &op: &ShiftOp, &size: &Size, a: Reg, count: Operand) -> Reg {
        self.emit_to(Int, |dst| X64Inst::Shift { op, size, dst, a, count })
    }

    fn shiftx(&mut self, &op: &ShiftOp, &size: &Size, src: Operand, count: Operand) -> Reg {
        self.emit_to(Int, |dst| X64Inst::ShiftX { op, size, dst, src, count })
    }

    fn mul(&mut self, &size: &Size, a: Reg, b: Operand) -> Reg {
        self.emit_to(Int, |dst| X64Inst::Mul { size, dst, a, b })
    }

    fn mul_imm(&mut self, &size: &Size, src: Operand, imm: i64) -> Reg {
        self.emit_to(Int, |dst| X64Inst::MulImm { size, dst, src, imm: imm as i32 })
    }

    fn mul_high(&mut self, signed: bool, &size: &Size, a: Reg, b: Operand) -> Reg {
        let low = self.temp(Int);
        self.emit_to(Int, |high| X64Inst::MulWide { signed, size, low, high, a, b })
    }

    fn div(&mut self, signed: bool, &size: &Size, a: Reg, b: Reg, code: TrapCode) -> Pair {
        let (quotient, remainder) = (self.temp(Int), self.temp(Int));
        self.emit(X64Inst::Div { signed, size, quotient, remainder, a, b, code });
        Pair(quotient, remainder)
    }

    fn int3(&mut self) {
        self.emit(X64Inst::Breakpoint);
    }
}

/// Instructions that set or read the flags.
impl C<'_> {
    fn cmp(&self, &cond: &Cond, &size: &Size, a: Operand, b: Operand) -> Test {
        Test::after(X64Inst::Cmp { size, a, b }, cond)
    }

    fn common_bits(&self, &size: &Size, a: Operand, b: Operand) -> Test {
        Test::after(X64Inst::Test { size, a, b }, Cond::Ne)
    }

    fn bt(&self, &size: &Size, src: Reg, bit: Operand) -> Test {
        Test::after(X64Inst::BitTest { size, src, bit }, Cond::B)
    }

    fn ucomis(&self, &cond: &Cond, ty: Type, a: Reg, b: Operand) -> Test {
        Test::after(X64Inst::FloatCmp { size: Size::of(ty), a, b }, cond)
    }

    fn with_flags(&mut self, cond: Cond, inst: impl FnOnce(Reg) -> X64Inst) -> Flagged {
        let dst = self.temp(Int);
        Flagged(dst, Test::after(inst(dst), cond))
    }

    fn alu_flags(&mut self, cond: &Cond, &op: &AluOp, &size: &Size, a: Reg, b: Operand) -> Flagged {
        self.with_flags(*cond, |dst| X64Inst::Alu { op, size, dst, a, b })
    }

    fn neg_flags(&mut self, &cond: &Cond, &size: &Size, a: Reg) -> Flagged {
        self.with_flags(cond, |dst| X64Inst::Unary { op: UnaryOp::Neg, size, dst, a })
    }

    fn scan_flags(&mut self, &op: &ScanOp, &size: &Size, src: Operand) -> Flagged {
        self.with_flags(Cond::E, |dst| X64Inst::Scan { op, size, dst, src })
    }

    fn smul_flags(&mut self, &size: &Size, a: Reg, b: Operand) -> Flagged {
        self.with_flags(Cond::O, |dst| X64Inst::Mul { size, dst, a, b })
    }

    fn umul_flags(&mut self, &size: &Size, a: Reg, b: Operand) -> Flagged {
        let high = self.temp(Int);
        self.with_flags(Cond::O, |low| X64Inst::MulWide { signed: false, size, low, high, a, b })
    }

    fn alu_carry(&mut self, carry: Test, op: &AluOp, size: &Size, a: Reg, b: Operand) -> Reg {
        self.commit(carry);
        self.alu(op, size, a, b)
    }

    fn setcc(&mut self, test: Test) -> Reg {
        let cond = self.commit(test);
        self.emit_to(Int, |dst| X64Inst::Set { cond, dst, a: None })
    }

    fn setcc_into(&mut self, test: Test, a: Reg) -> Reg {
        let cond = self.commit(test);
        self.emit_to(Int, |dst| X64Inst::Set { cond, dst, a: Some(a) })
    }

    fn cmov(&mut self, &size: &Size, test: Test, b: Reg, a: Reg) -> Reg {
        let cond = self.commit(test);
        self.emit_to(a.class(), |dst| X64Inst::Choose { cond, size, dst, a, b: b.into() })
    }

    fn cmov_literal(&mut self, test: Test, value: i64, a: Reg) -> Reg {
        let (cond, b) = (self.commit(test), Operand::Literal(value as u64));
        self.emit_to(Int, |dst| X64Inst::Choose { cond, size: Size::S32, dst, a, b })
    }
}

/// Float instructions.
impl C<'_> {
    fn sse(&mut self, &op: &FloatOp, ty: Type, a: Reg, b: Operand) -> Reg {
        let (size, vex) = (Size::of(ty), self.target.has(Feature::Avx));
        self.emit_to(Float, |dst| X64Inst::Float { op, size, vex, dst, a, b })
    }

    fn fmadd(&mut self, onto_addend: bool, ty: Type, a: Reg, b: Reg, c: Operand) -> Reg {
        self.emit_to(Float, |dst| X64Inst::Fma { onto_addend, size: Size::of(ty), dst, a, b, c })
    }

    fn extremum(&mut self, &op: &FloatOp, ty: Type, a: Reg, b: Reg) -> Reg {
        self.emit_to(Float, |dst| X64Inst::Extremum { op, size: Size::of(ty), dst, a, b })
    }

    fn float_constant(&mut self, ty: Type, bits: i64) -> Reg {
        let (size, bits) = (Size::of(ty), bits as u64);
        self.emit_to(Float, |dst| X64Inst::FloatConstant { size, dst, bits })
    }

    fn movd_to_int(&mut self, ty: Type, src: Reg) -> Reg {
        self.emit_to(Int, |dst| X64Inst::Transfer { size: Size::of(ty), dst, src })
    }

    fn movd_to_float(&mut self, ty: Type, src: Reg) -> Reg {
        self.emit_to(Float, |dst| X64Inst::Transfer { size: Size::of(ty), dst, src })
    }

    fn cvtsi(&mut self, ty: Type, &from: &Size, src: Operand) -> Reg {
        let size = Size::of(ty);
        self.emit_to(Float, |dst| X64Inst::FromInt { size, from, dst, src, idle: None })
    }

    fn cvtt(&mut self, &size: &Size, from: Type, src: Reg) -> Reg {
        self.emit_to(Int, |dst| X64Inst::ToInt { size, from: Size::of(from), dst, src })
    }
}
