//! The extern terms of `isle/vector.isle`, where each is described.

use super::{Constant, Extension, Prelude, Type};

/// Up to 16 bytes, as a little-endian number.
pub(crate) type Bytes = u128;

pub(crate) trait Vectors: Prelude {
    fn vector_type(&self, ty: Type) -> Option<Type> {
        ty.is_vector().then_some(ty)
    }

    fn full_vector_type(&self, ty: Type) -> Option<Type> {
        (ty.is_vector() && ty.bits() == 128).then_some(ty)
    }

    fn float_class(&self, ty: Type) -> Option<()> {
        (!ty.is_int()).then_some(())
    }

    fn double_vector_type(&self, ty: Type) -> Option<Type> {
        ty.is_double().then_some(ty)
    }

    fn lanes_of(&self, ty: Type) -> Option<Type> {
        ty.is_vector().then(|| ty.lane_type())
    }

    fn lane_type(&self, ty: Type) -> Type {
        ty.lane_type()
    }

    fn lane_count(&self, ty: Type) -> i64 {
        ty.lane_count().into()
    }

    fn constant_bytes(&self, constant: Constant) -> Bytes {
        self.func().bytes(constant)
    }

    fn join_bytes(&self, low: i64, high: i64) -> Bytes {
        Bytes::from(high as u64) << 64 | Bytes::from(low as u64)
    }

    fn split_bytes(&self, bytes: Bytes) -> (i64, i64) {
        (bytes as i64, (bytes >> 64) as i64)
    }

    fn repeat(&self, ty: Type, value: i64) -> Bytes {
        let ones = Bytes::MAX >> (128 - ty.lane_bits());
        Bytes::MAX / ones * (value as Bytes & ones)
    }

    fn repeated(&self, ty: Type, bytes: Bytes) -> Option<i64> {
        let first = self.lane_of(ty, bytes, 0);
        let count = if ty.is_vector() { ty.bits().min(128) } else { 128 } / ty.lane_bits();
        (1..count).all(|lane| self.lane_of(ty, bytes, lane.into()) == first).then_some(first)
    }

    fn lane_of(&self, ty: Type, bytes: Bytes, lane: i64) -> i64 {
        Extension::Sign.apply(ty.lane_bits(), (bytes >> (ty.lane_bits() * lane as u32)) as i64)
    }

    fn lane_mask(&self, ty: Type, mask: Bytes) -> Option<Bytes> {
        let size = ty.lane_type().bytes() as u8;
        mask.to_le_bytes().chunks(size.into()).rev().try_fold(0, |lanes, lane| {
            let whole = lane[0] % size == 0 && lane.iter().zip(0..).all(|(&b, k)| b == lane[0] + k);
            whole.then(|| lanes << 8 | Bytes::from(lane[0] / size))
        })
    }
}

impl<C: Prelude + ?Sized> Vectors for C {}
