//! The bits of a NaN that arithmetic gives.
//!
//! Under `enable_nan_canonicalization` they are fixed. Otherwise CLIF leaves them open, so a scalar
//! gets a marked payload, and a call that lets those bits out is not compared.

use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::types::F32;
use cranelift_codegen::ir::{Opcode, Type};

use super::{bits, extend, from_bits};

const MARKED_32: u32 = 0x7fd3_9a6b;
const MARKED_64: u64 = 0x7ffb_5c1e_94d7_3a6b;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Nans {
    #[default]
    Open,
    Canonical,
}

impl Nans {
    /// The result of an arithmetic operation, with the right bits in each NaN.
    pub(super) fn settle(self, result: &DataValue, ty: Type) -> DataValue {
        let (lane, width) = (ty.lane_type(), ty.lane_bits());
        let nan = match self {
            Self::Canonical => infinity(lane) | infinity(lane) >> 1,
            Self::Open if ty.is_vector() => return result.clone(),
            Self::Open if ty == F32 => MARKED_32.into(),
            Self::Open => MARKED_64.into(),
        };
        let settled = (0..ty.lane_count()).map(|index| index * width).map(|at| {
            let old = extend(bits(result) >> at, width, false) as u128;
            (if is_nan(&from_bits(old, lane)) { nan } else { old }) << at
        });
        from_bits(settled.sum(), ty)
    }
}

/// The bits of the exponent of an `f32` or an `f64`.
pub fn infinity(ty: Type) -> u128 {
    if ty == F32 { f32::INFINITY.to_bits().into() } else { f64::INFINITY.to_bits().into() }
}

/// Whether the operation may make a new NaN, rather than only move bits.
pub fn is_arithmetic(op: Opcode) -> bool {
    use Opcode::*;
    matches!(op, Fadd | Fsub | Fmul | Fdiv | Fma | Sqrt | Fmin | Fmax)
        || matches!(op, Ceil | Floor | Trunc | Nearest)
        || matches!(op, Fpromote | Fdemote | FvpromoteLow | Fvdemote)
}

pub fn is_nan(value: &DataValue) -> bool {
    match value {
        DataValue::F32(float) => float.is_nan(),
        DataValue::F64(float) => float.is_nan(),
        _ => false,
    }
}

/// Whether the value stands for any NaN.
pub fn is_computed_nan(value: &DataValue) -> bool {
    match value {
        DataValue::F32(float) => float.abs().bits() == MARKED_32,
        DataValue::F64(float) => float.abs().bits() == MARKED_64,
        _ => false,
    }
}
