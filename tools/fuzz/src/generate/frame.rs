//! Stack slots, and the limit of the stack.

use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{
    AbiParam, ArgumentPurpose, GlobalValueData, InstBuilder, MemFlagsData, Opcode, StackSlot,
    StackSlotData, StackSlotKind, Type,
};

use super::memory::Place;
use super::{Generator, Input};
use crate::case::{LIMIT_POINTERS, LIMIT_WORDS, STACK_LIMITS};

impl Generator<'_> {
    /// A new slot of any alignment, which is now and then checked.
    fn slot(&mut self, size: u32) -> StackSlot {
        let shift =
            if self.one_in(3) { self.pick(&[5, 5, 6, 6, 7, 8, 12, 13]) } else { self.rng.u8(..=4) };
        let slot = StackSlotData::new(StackSlotKind::ExplicitSlot, size, shift);
        let slot = self.b.create_sized_stack_slot(slot);
        if shift > 4 || self.one_in(4) {
            let mut address = self.b.ins().stack_addr(I64, slot, 0);
            // Without this, an optimizer could know the answer from the slot's declaration.
            if !self.one_in(4) {
                let unknown = self.fresh(I64, vec![0]);
                address = self.binary(Opcode::Iadd, address, unknown);
            }
            let low_bits = self.with_constant(Opcode::Band, address, (1 << shift) - 1);
            self.keep(low_bits);
        }
        slot
    }

    /// A slot for one value.
    pub(super) fn variable(&mut self, ty: Type) -> Place {
        let slot = self.slot(ty.bytes());
        Place::at(self.b.ins().stack_addr(I64, slot, 0))
    }

    /// Fills the end of a new stack slot, and uses it as a small array.
    pub(super) fn stack_array(&mut self) {
        let start = self.pick(&[0, 0, 0, 8, 240, 4096]);
        let slot = self.slot(start as u32 + 32);
        for offset in [0, 8, 16, 24] {
            let (value, address) =
                (self.known(I64), self.b.ins().stack_addr(I64, slot, start + offset));
            self.b.ins().store(MemFlagsData::new(), value, address, 0);
        }
        for _ in 0..self.rng.u32(1..4) {
            let (ty, base) = (self.any_type(), self.b.ins().stack_addr(I64, slot, start));
            let address = if self.rng.bool() { self.within(base, 1, ty) } else { base };
            let place = Place::at(address).plus(self.rng.i32(0..=8));
            self.access(place, ty);
            let value = self.load(place, ty);
            self.keep(value);
        }
    }

    /// Takes the limit from a new `vmctx` parameter, which must come early enough to get a
    /// register. In some calls the limit is above the stack.
    pub(super) fn limit_stack(&mut self) {
        let offset = self.pick(&[0, 8, -16, 4096]);
        let ([low, high], offsets) = match self.rng.u32(..3) {
            0 => (STACK_LIMITS, vec![]),
            1 => (LIMIT_WORDS.map(|at| at.wrapping_sub(offset as u64)), vec![offset]),
            _ => (LIMIT_POINTERS.map(|at| at.wrapping_sub(offset as u64)), vec![offset, 0]),
        };
        self.inputs.push(Input::OneOf(vec![low, low, low, high]));
        let entry = self.b.current_block().expect("the entry is open");
        self.b.append_block_param(entry, I64);
        let func = &mut *self.b.func;
        func.signature.params.push(AbiParam::special(I64, ArgumentPurpose::VMContext));
        let flags = func.dfg.mem_flags.insert_unchecked(MemFlagsData::trusted());
        let vmctx = func.create_global_value(GlobalValueData::VMContext);
        func.stack_limit = Some(offsets.into_iter().fold(vmctx, |base, offset: i32| {
            let load =
                GlobalValueData::Load { base, offset: offset.into(), global_type: I64, flags };
            func.create_global_value(load)
        }));
    }
}
