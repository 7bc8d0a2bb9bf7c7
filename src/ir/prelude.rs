//! The extern terms of `isle/prelude.isle` and `isle/clif.isle`, where each is described.

use super::types::{F32, F64, I8, I16, I32, I64};
use super::{Access, Extension, Function, Inst, IntCC, Node, Type, Value, is_word};

/// What every context that runs ISLE rules provides.
pub(crate) trait Prelude {
    fn func(&self) -> &Function;

    /// Called with the name of each rule that applies.
    fn fired(&mut self, rule: &'static str);

    fn single_use(&self, value: Value) -> Option<Value>;

    fn used_once(&self, value: Value) -> Option<()> {
        self.single_use(value).map(drop)
    }

    #[inline(always)]
    fn def(&self, value: Value) -> (Type, Node) {
        (self.value_type(value), self.func().node(value))
    }

    #[inline]
    fn inst(&self, inst: Inst) -> (Type, Node) {
        (self.value_type(inst), self.func().node(inst))
    }

    #[inline]
    fn value_type(&self, value: Value) -> Type {
        self.func().ty(value)
    }

    fn access_type(&self, access: Access) -> Type {
        access.ty
    }

    fn int_add(&self, a: i64, b: i64) -> i64 {
        a.wrapping_add(b)
    }

    fn int_sub(&self, a: i64, b: i64) -> i64 {
        a.wrapping_sub(b)
    }

    fn int_mul(&self, a: i64, b: i64) -> i64 {
        a.wrapping_mul(b)
    }

    fn int_and(&self, a: i64, b: i64) -> i64 {
        a & b
    }

    fn int_or(&self, a: i64, b: i64) -> i64 {
        a | b
    }

    fn int_xor(&self, a: i64, b: i64) -> i64 {
        a ^ b
    }

    fn int_shl(&self, a: i64, count: i64) -> i64 {
        a << (count & 63)
    }

    fn int_ushr(&self, a: i64, count: i64) -> i64 {
        (a as u64 >> (count & 63)) as i64
    }

    fn int_sshr(&self, a: i64, count: i64) -> i64 {
        a >> (count & 63)
    }

    fn int_min(&self, a: i64, b: i64) -> i64 {
        a.min(b)
    }

    fn int_ctz(&self, a: i64) -> i64 {
        a.trailing_zeros().into()
    }

    fn int_eq(&self, a: i64, b: i64) -> Option<()> {
        (a == b).then_some(())
    }

    fn int_ne(&self, a: i64, b: i64) -> Option<()> {
        (a != b).then_some(())
    }

    fn int_lt(&self, a: i64, b: i64) -> Option<()> {
        (a < b).then_some(())
    }

    fn int_le(&self, a: i64, b: i64) -> Option<()> {
        (a <= b).then_some(())
    }

    fn power_of_two(&self, a: i64) -> Option<i64> {
        (a.count_ones() == 1).then(|| a.trailing_zeros().into())
    }

    fn low_ones(&self, a: i64) -> Option<i64> {
        (a != 0 && a & a.wrapping_add(1) == 0).then(|| a.count_ones().into())
    }

    fn type_bits(&self, ty: Type) -> i64 {
        ty.bits().into()
    }

    fn int_type(&self, ty: Type) -> Option<Type> {
        is_word(ty).then_some(ty)
    }

    fn narrow_type(&self, ty: Type) -> Option<Type> {
        matches!(ty, I8 | I16).then_some(ty)
    }

    fn wide_type(&self, ty: Type) -> Option<Type> {
        matches!(ty, I32 | I64).then_some(ty)
    }

    fn float_type(&self, ty: Type) -> Option<Type> {
        matches!(ty, F32 | F64).then_some(ty)
    }

    fn int_of_bits(&self, bits: i64) -> Option<Type> {
        Type::int(bits.try_into().ok()?).filter(|&ty| is_word(ty))
    }

    fn as_unsigned(&self, ty: Type, a: i64) -> i64 {
        Extension::Zero.apply(ty.bits(), a)
    }

    fn as_signed(&self, ty: Type, a: i64) -> i64 {
        Extension::Sign.apply(ty.bits(), a)
    }

    fn extend_constant(&self, ext: &Extension, ty: Type, a: i64) -> i64 {
        ext.apply(ty.bits(), a)
    }

    fn shift_count(&self, ty: Type, count: i64) -> i64 {
        count & i64::from(ty.lane_bits() - 1)
    }

    fn swap_cc(&self, cc: &IntCC) -> IntCC {
        cc.swap_args()
    }

    fn cc_extension(&self, cc: &IntCC) -> Extension {
        cc.order()
    }
}
