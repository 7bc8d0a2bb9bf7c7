//! The extern terms of `isle/combine/vector`, where each is described.

use smallvec::SmallVec;

use super::Combiner;
use crate::ir::{
    Access, Bytes, Constant, Endianness, Extension, Node, Opcode, Type, Value, Vectors,
};

/// How many instructions after a load are searched for its uses.
const MAX_USE_DISTANCE: usize = 32;

impl Combiner<'_, '_> {
    pub fn pooled(&mut self, bytes: Bytes) -> Constant {
        self.ed.pool(bytes)
    }

    pub fn divided(&self, whole: Type, lane: Type) -> Type {
        lane.by(whole.bits() / lane.bits()).expect("the whole has at most 16 bytes")
    }

    pub fn converts_lanes(&self, op: &Opcode) -> Option<()> {
        use Opcode::{FcvtFromSint, FcvtFromUint, FcvtToSintSat, FcvtToUintSat};
        matches!(op, FcvtFromSint | FcvtFromUint | FcvtToSintSat | FcvtToUintSat).then_some(())
    }

    pub fn composed(&self, first: Bytes, second: Bytes) -> Option<Bytes> {
        let (first, second) = (first.to_le_bytes(), second.to_le_bytes());
        let reads_one = first.iter().chain(&second).all(|&index| index < 16);
        reads_one.then(|| Bytes::from_le_bytes(second.map(|index| first[usize::from(index)])))
    }

    pub fn widened_lanes(&self, ext: &Extension, ty: Type, half: i64) -> Bytes {
        let bits = ty.lane_bits();
        (0..64 / bits).rev().fold(0, |lanes, lane| {
            let wide = ext.apply(bits, self.lane_of(ty, half as Bytes, lane.into()));
            lanes << (2 * bits) | Bytes::from(Extension::Zero.apply(2 * bits, wide) as u64)
        })
    }

    pub fn half_of_load(&mut self, load: Value, offset: i64) -> Option<Access> {
        let Node::Load { access, .. } = self.ed.node(load) else { return None };
        if !access.flags.notrap() {
            return None;
        }
        let offset = access.offset.checked_add(offset as i32)?;
        let ty = access.ty.lane_type().by(access.ty.lane_count() / 2)?;
        Some(Access { offset, ty, ..access })
    }

    pub fn load_half(&mut self, load: Value, ty: Type, &ext: &Extension, access: Access) -> Value {
        let at = self.ed.resolve(load);
        self.ed.insert_value(at, ty, Node::LoadLanes { order: Endianness::Little, ext, access })
    }

    pub fn is_only_widened(&self, load: Value) -> Option<()> {
        use Opcode::*;
        let ed = &*self.ed;
        let after = std::iter::successors(ed.inst_of(load), |&inst| ed.next_inst(inst));
        let mut widened = SmallVec::<[Value; 2]>::new();
        for inst in after.take(MAX_USE_DISTANCE) {
            let mut operands = ed.args(inst).into_iter();
            match ed.opcode(inst) {
                SwidenLow | SwidenHigh | UwidenLow | UwidenHigh
                    if operands.any(|operand| operand == ed.resolve(load)) =>
                {
                    widened.push(inst);
                }
                Imul | IaddPairwise | FcvtFromSint | FcvtFromUint
                    if operands.any(|operand| widened.contains(&operand)) =>
                {
                    return None;
                }
                _ => {}
            }
        }
        (widened.len() == ed.uses(load) as usize).then_some(())
    }
}
