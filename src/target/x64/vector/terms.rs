//! The extern terms of `isle/x64/vector/inst.isle` and `floats.isle`, where each is described.

use regalloc2::RegClass::{Float, Int};

use super::Vector;
use crate::ir::{Bytes, FloatCC, Type};
use crate::isel::{Lowering, Test};
use crate::mir::{Memory, Reg};
use crate::target::x64::encode::Simd;
use crate::target::x64::inst::{Inst, Operand};
use crate::target::x64::{Cond, Feature, X64};

impl Lowering<'_, X64> {
    pub(in crate::target::x64) fn lane_as_int(&self, ty: Type) -> Type {
        ty.lane_type().as_int()
    }

    fn emit_vector(&mut self, inst: impl FnOnce(Reg) -> Vector) -> Reg {
        let sized = if self.makes_double() { Inst::Double } else { Inst::Vector };
        self.emit_to(Float, |dst| sized(inst(dst)))
    }

    pub(in crate::target::x64) fn makes_single(&self) -> Option<()> {
        (!self.makes_double()).then_some(())
    }

    pub(in crate::target::x64) fn vop_imm(
        &mut self,
        &op: &Simd,
        a: Reg,
        b: Operand,
        imm: i64,
    ) -> Reg {
        let vex = self.target.has(Feature::Avx);
        self.emit_vector(|dst| Vector::Binary { op, vex, dst, a, b, imm: imm as u8 })
    }

    pub(in crate::target::x64) fn vmap_imm(&mut self, &op: &Simd, src: Operand, imm: i64) -> Reg {
        self.emit_vector(|dst| Vector::Unary { op, dst, src, imm: imm as u8 })
    }

    pub(in crate::target::x64) fn vread(&mut self, &op: &Simd, src: Reg, imm: i64) -> Reg {
        let (src, imm) = (Operand::Reg(src), imm as u8);
        self.emit_to(Int, |dst| Inst::Vector(Vector::Unary { op, dst, src, imm }))
    }

    pub(in crate::target::x64) fn vop3(&mut self, &op: &Simd, a: Reg, b: Reg, c: Operand) -> Reg {
        self.emit_vector(|dst| Vector::Ternary { op, exchanged: false, dst, a, b, c })
    }

    pub(in crate::target::x64) fn vblend(&mut self, &op: &Simd, mask: Reg, b: Reg, a: Reg) -> Reg {
        let vex = self.target.has(Feature::Avx);
        self.emit_vector(|dst| Vector::Blend { op, vex, dst, a, b, mask })
    }

    pub(in crate::target::x64) fn ptest(&self, src: Reg) -> Test<Inst, Cond> {
        Test::after(Inst::Vector(Vector::Test { src }), Cond::Ne)
    }

    pub(in crate::target::x64) fn store_lane(&mut self, src: Reg, lane: i64, mem: Memory) {
        self.emit(Inst::Vector(Vector::StoreLane { mem, src, lane: lane as u8 }));
    }

    pub(in crate::target::x64) fn vector_constant(&mut self, bytes: Bytes) -> Reg {
        self.emit_vector(|dst| Vector::Constant { dst, bytes: bytes.to_le_bytes() })
    }

    pub(in crate::target::x64) fn vector_literal(&self, bytes: Bytes) -> Operand {
        Operand::Vector(bytes.to_le_bytes())
    }

    pub(in crate::target::x64) fn predicate(&self, cc: &FloatCC) -> Option<i64> {
        let number = match cc {
            FloatCC::Equal => 0,
            FloatCC::LessThan => 1,
            FloatCC::LessThanOrEqual => 2,
            FloatCC::Unordered => 3,
            FloatCC::NotEqual => 4,
            FloatCC::UnorderedOrGreaterThanOrEqual => 5,
            FloatCC::UnorderedOrGreaterThan => 6,
            FloatCC::Ordered => 7,
            FloatCC::UnorderedOrEqual => 8,
            FloatCC::UnorderedOrLessThan => 9,
            FloatCC::UnorderedOrLessThanOrEqual => 10,
            FloatCC::OrderedNotEqual => 12,
            FloatCC::GreaterThanOrEqual => 13,
            FloatCC::GreaterThan => 14,
        };
        (number < 8 || self.target.has(Feature::Avx)).then_some(number)
    }

    pub(in crate::target::x64) fn mirror(&self, cc: &FloatCC) -> FloatCC {
        cc.swap_args()
    }
}
