//! The extern terms of `isle/combine/vector`, where each is described.

use cranelift_codegen::ir::{Constant, Endianness, Immediate, Opcode, Type, Value};
use smallvec::SmallVec;

use super::Combiner;
use crate::clif::{Access, Bytes, Extension, Node, Prelude, Vectors};
use crate::loads::common_flags;

/// How many instructions after a load are searched for its uses.
const MAX_USE_DISTANCE: usize = 32;

impl Combiner<'_, '_> {
    pub fn is_little(&self, value: Value) -> Option<()> {
        let flags = self.dfg().insts[self.ed.inst_of(value)?].memflags()?;
        let order = self.dfg().mem_flags[flags].endianness(Endianness::Little);
        (order == Endianness::Little).then_some(())
    }

    pub fn pooled(&mut self, bytes: Bytes) -> Constant {
        self.ed.func.dfg.constants.insert(bytes.to_le_bytes().as_slice().into())
    }

    pub fn pooled_mask(&mut self, mask: Bytes) -> Immediate {
        self.ed.func.dfg.immediates.push(mask.to_le_bytes().as_slice().into())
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
        if !self.dfg().mem_flags[access.flags].notrap() {
            return None;
        }
        let offset = access.offset.checked_add(offset as i32)?;
        let ty = access.ty.lane_type().by(access.ty.lane_count() / 2)?;
        Some(Access { offset, ty, flags: common_flags(self.ed, &[access])?, ..access })
    }

    pub fn load_half(&mut self, load: Value, ty: Type, &ext: &Extension, access: Access) -> Value {
        let at = self.ed.inst_of(load).expect("a load is an instruction");
        self.ed.insert_value(at, ty, Node::LoadLanes { order: Endianness::Little, ext, access })
    }

    pub fn is_only_widened(&self, load: Value) -> Option<()> {
        use Opcode::*;
        let (ed, dfg) = (&*self.ed, self.dfg());
        let after = std::iter::successors(ed.inst_of(load), |&inst| ed.func.layout.next_inst(inst));
        let mut widened = SmallVec::<[Value; 2]>::new();
        for inst in after.take(MAX_USE_DISTANCE) {
            let mut operands = dfg.inst_args(inst).iter().map(|&operand| ed.resolve(operand));
            match ed.opcode(inst) {
                SwidenLow | SwidenHigh | UwidenLow | UwidenHigh
                    if operands.any(|operand| operand == ed.resolve(load)) =>
                {
                    widened.push(dfg.first_result(inst));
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
