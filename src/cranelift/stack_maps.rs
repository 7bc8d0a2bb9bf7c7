//! A stack map in the serialized form of Cranelift's, which has no constructor for most types.

use cranelift_codegen::bitset::CompoundBitSet;
use cranelift_codegen::ir as clif;

use super::cranelift_codegen;
use crate::ir::Type;

/// The offsets that hold each type, and what is to be added to them.
type StackMap = (Vec<(clif::Type, CompoundBitSet)>, Option<u32>);

pub(super) fn stack_map(roots: &[(Type, u32)]) -> StackMap {
    let lowest = roots.iter().map(|&(_, offset)| offset).min().unwrap_or(0);
    let mut by_type = Vec::<(_, CompoundBitSet)>::new();
    for &(ty, offset) in roots {
        let ty = clif_type(ty);
        let position = by_type.iter().position(|&(its, _)| its == ty).unwrap_or_else(|| {
            by_type.push((ty, CompoundBitSet::new()));
            by_type.len() - 1
        });
        by_type[position].1.insert((offset - lowest) as usize);
    }
    (by_type, Some(lowest))
}

fn clif_type(ty: Type) -> clif::Type {
    use clif::types::{F16, F32, F64, F128};
    let lane = match ty.lane_bits() {
        bits if ty.lane_type().is_int() => clif::Type::int(bits as u16),
        bits => [F16, F32, F64, F128].into_iter().find(|float| float.bits() == bits),
    };
    lane.and_then(|lane| lane.by(ty.lane_count())).expect("it was imported from such a type")
}
