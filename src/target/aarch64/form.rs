//! Which registers each instruction takes, for the verifier.

use regalloc2::RegClass::{Float, Int};

use super::abi::ZR;
use super::inst::{Inst, Operand};
use super::opcode::ConvertOp;
use super::vector::Vector;
use crate::mir::{Op, has_classes};

pub(super) fn is_well_formed(inst: Inst) -> bool {
    let classes = match inst {
        // In these forms register 31 is the stack pointer.
        Inst::Alu { op, sets_flags, dst, a, b, .. }
            if !matches!(b, Operand::Shifted { .. })
                && (dst == ZR && !sets_flags || a == ZR && op.is_arithmetic()) =>
        {
            return false;
        }
        Inst::Convert {
            op: ConvertOp::Fcvtzs | ConvertOp::Fcvtzu | ConvertOp::FmovToInt, ..
        } => [Float, Int],
        Inst::Convert { .. } => [Int, Float],
        Inst::LoadPair { dsts: [reg, _], .. } | Inst::StorePair { srcs: [reg, _], .. } => {
            [reg.class(); 2]
        }
        Inst::LoadStep { next, base, .. } | Inst::StoreStep { next, base, .. } => {
            return base != ZR && [next.class(), base.class()] == [Int; 2];
        }
        Inst::Vector(Vector::Duplicate { src, .. }) => [src.class(), Float],
        Inst::Vector(Vector::Insert { dst, old, .. }) => {
            return [dst.class(), old.class()] == [Float; 2];
        }
        Inst::Vector(Vector::Extract { dst, .. }) => [Float, dst.class()],
        Inst::Vector(_)
        | Inst::FloatUnary { .. }
        | Inst::FloatBinary { .. }
        | Inst::Fused { .. }
        | Inst::Blend { .. }
        | Inst::FloatSelect { .. }
        | Inst::FloatCompare { .. }
        | Inst::FloatCompareLoosely { .. }
        | Inst::FloatConstant { .. } => [Float; 2],
        _ => [Int; 2],
    };
    has_classes(&Op::<super::AArch64>::Target(inst), classes)
}
