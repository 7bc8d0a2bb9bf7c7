//! The extern terms that `isle/aarch64/vector/inst.isle` describes.

use regalloc2::RegClass::{self, Float, Int};

use super::opcode::{ByLaneOp, LongOp, VectorBinaryOp, VectorShiftOp, VectorUnaryOp};
use super::shuffle::{self, Motion};
use super::{Arrangement, Lane, Vector, immediate};
use crate::ir::{Bytes, Extension, Type};
use crate::isel::Lowering;
use crate::mir::{Memory, Reg, Size};
use crate::target::aarch64::AArch64;
use crate::target::aarch64::inst::Inst;

fn lane(ty: Type, index: i64) -> Lane {
    Lane { size: Size::of(ty.lane_type()), index: index as u8 }
}

/// Questions.
impl Lowering<'_, AArch64> {
    pub fn has_dotprod(&self) -> Option<()> {
        self.target.has_dotprod.then_some(())
    }

    pub fn has_i8mm(&self) -> Option<()> {
        self.target.has_i8mm.then_some(())
    }

    pub fn filled(&self, ty: Type) -> Type {
        ty.lane_type().by(128 / ty.lane_bits()).expect("a lane has at most 64 bits")
    }

    pub fn is_vector_immediate(&self, bytes: Bytes) -> Option<()> {
        immediate::encode(bytes as u64, (bytes >> 64) as u64).map(drop)
    }

    pub fn motion(&self, mask: Bytes, operands: i64) -> Option<Motion> {
        shuffle::motion(mask.to_le_bytes(), operands as usize)
    }
}

/// Instructions.
impl Lowering<'_, AArch64> {
    fn emit_vector(&mut self, class: RegClass, inst: impl FnOnce(Reg) -> Vector) -> Reg {
        self.emit_to(class, |dst| Inst::Vector(inst(dst)))
    }

    pub fn fresh(&self) -> Option<Reg> {
        None
    }

    pub fn over(&self, old: Reg) -> Option<Reg> {
        Some(old)
    }

    pub fn vector_unary(&mut self, &op: &VectorUnaryOp, ty: Type, old: Old, src: Reg) -> Reg {
        let lanes = Arrangement::of(ty);
        self.emit_vector(Float, |dst| Vector::Unary { op, lanes, dst, old, src })
    }

    pub fn vector_binary(
        &mut self,
        &op: &VectorBinaryOp,
        ty: Type,
        old: Old,
        a: Reg,
        b: Reg,
    ) -> Reg {
        let lanes = Arrangement::of(ty);
        self.emit_vector(Float, |dst| Vector::Binary { op, lanes, dst, old, a, b })
    }

    pub fn vector_long(
        &mut self,
        &op: &LongOp,
        &ext: &Extension,
        ty: Type,
        old: Old,
        a: Reg,
        b: Reg,
    ) -> Reg {
        let lanes = Arrangement::of(ty);
        self.emit_vector(Float, |dst| Vector::Long { op, ext, lanes, dst, old, a, b })
    }

    pub fn by_lane(&mut self, &op: &ByLaneOp, ty: Type, old: Old, a: Reg, b: Reg, at: i64) -> Reg {
        let (lanes, index) = (Arrangement::of(ty), at as u8);
        self.emit_vector(Float, |dst| Vector::ByLane { op, lanes, dst, old, a, b, index })
    }

    pub fn vector_shift(
        &mut self,
        &op: &VectorShiftOp,
        ty: Type,
        old: Old,
        src: Reg,
        amount: i64,
    ) -> Reg {
        let (lanes, amount) = (Arrangement::of(ty), amount as u8);
        self.emit_vector(Float, |dst| Vector::Shift { op, lanes, dst, old, src, amount })
    }

    pub fn window(&mut self, ty: Type, low: Reg, high: Reg, start: i64) -> Reg {
        let (full, start) = (Arrangement::of(ty).full, start as u8);
        self.emit_vector(Float, |dst| Vector::Window { full, dst, low, high, start })
    }

    pub fn look_up(&mut self, first: Reg, second: Reg, indices: Reg) -> Reg {
        self.emit_vector(Float, |dst| Vector::Lookup { dst, table: [first, second], indices })
    }

    pub fn duplicate(&mut self, ty: Type, src: Reg, index: i64) -> Reg {
        let (lanes, index) = (Arrangement::of(ty), index as u8);
        self.emit_vector(Float, |dst| Vector::Duplicate { lanes, dst, src, index })
    }

    pub fn insert_lane(&mut self, ty: Type, old: Reg, to: i64, src: Reg, index: i64) -> Reg {
        let (to, index) = (lane(ty, to), index as u8);
        self.emit_vector(Float, |dst| Vector::Insert { to, dst, old, src, index })
    }

    pub fn lane_to_int(&mut self, &ext: &Extension, ty: Type, src: Reg, index: i64) -> Reg {
        self.emit_vector(Int, |dst| Vector::Extract { from: lane(ty, index), ext, dst, src })
    }

    pub fn lane_to_float(&mut self, ty: Type, src: Reg, index: i64) -> Reg {
        let (from, ext) = (lane(ty, index), Extension::Zero);
        self.emit_vector(Float, |dst| Vector::Extract { from, ext, dst, src })
    }

    pub fn vector_literal(&mut self, bytes: Bytes) -> Reg {
        let (low, high) = (bytes as u64, (bytes >> 64) as u64);
        self.emit_vector(Float, |dst| Vector::Constant { dst, low, high })
    }

    pub fn load_all(&mut self, ty: Type, mem: Memory) -> Reg {
        self.emit_vector(Float, |dst| Vector::LoadAll { full: Arrangement::of(ty).full, dst, mem })
    }

    pub fn load_lane(&mut self, old: Reg, index: i64, mem: Memory) -> Reg {
        self.emit_vector(Float, |dst| Vector::LoadLane { dst, old, index: index as u8, mem })
    }

    pub fn store_lane(&mut self, src: Reg, index: i64, mem: Memory) {
        self.emit(Inst::Vector(Vector::StoreLane { src, index: index as u8, mem }));
    }
}

/// The register that a result is written over, if any.
pub(crate) type Old = Option<Reg>;
