//! What a function reads of its surroundings: symbols, thread-local storage, stack slots, and the
//! registers that are never allocated.

use cranelift_codegen::ir::{GlobalValueData, InstructionData, Opcode, StackSlot};
use regalloc2::RegClass;

use super::Lowering;
use super::arguments::Start;
use crate::clif::Prelude;
use crate::machine::{
    Area, Base, Call, Callee, Op, Reg, Special, Symbol, Target, excess_alignment,
};

impl<T: Target> Lowering<'_, T> {
    /// `func_addr`, `symbol_value` and `tls_value`.
    pub(super) fn lower_symbol(&mut self) -> Option<Reg> {
        let data = self.dfg().insts[self.root];
        let symbol = match data {
            InstructionData::FuncAddr { func_ref, .. } => {
                let callee = &self.dfg().ext_funcs[func_ref];
                Symbol { name: callee.name.clone(), offset: 0, near: callee.colocated }
            }
            InstructionData::UnaryGlobalValue { global_value, .. } => {
                match &self.func.global_values[global_value] {
                    GlobalValueData::Symbol { name, offset, colocated, .. } => {
                        Symbol { name: name.clone(), offset: offset.bits(), near: *colocated }
                    }
                    _ => return None,
                }
            }
            _ => return None,
        };
        match data.opcode() {
            Opcode::TlsValue => self.thread_local(symbol),
            _ => Some(self.symbol(symbol)),
        }
    }

    pub(super) fn symbol(&mut self, symbol: Symbol) -> Reg {
        self.emit_op_to(RegClass::Int, |dst| Op::Symbol { dst, symbol: Box::new(symbol) })
    }

    /// Stock Cranelift takes no notice of the symbol's offset, and both must find the same address.
    fn thread_local(&mut self, symbol: Symbol) -> Option<Reg> {
        let model = self.isa.flags().tls_model();
        let (result, mut clobbers) = self.target.thread_local(model)?;
        clobbers.remove(result);
        Some(self.emit_op_to(RegClass::Int, |dst| {
            let mut call = Call::new(Callee::ThreadLocal(model, symbol.name));
            call.results.push((dst, result));
            Op::Call(Box::new(Call { clobbers, ..call }))
        }))
    }

    /// Where the slot starts.
    pub(super) fn slot_base(&mut self, slot: StackSlot) -> Base {
        if excess_alignment(&self.func.sized_stack_slots[slot]).is_none() {
            return Base::Frame(Area::Slot(slot));
        }
        Base::Reg(*self.aligned_slots.entry(slot).or_insert_with(|| self.code.temp(RegClass::Int)))
    }

    /// Defines the registers that [`slot_base`](Self::slot_base) gave out. On entry, the flags are
    /// free.
    pub(super) fn align_slots(&mut self) {
        for (slot, dst) in std::mem::take(&mut self.aligned_slots) {
            let highest = self.address_of(Start(Base::Frame(Area::Slot(slot)), 0));
            let log2 = excess_alignment(&self.func.sized_stack_slots[slot]).expect("it slides");
            self.emit(T::round_down(dst, highest, log2));
        }
    }

    pub(super) fn lower_set_pinned(&mut self) {
        let src = self.reg(self.dfg().inst_args(self.root)[0]);
        self.emit_op(Op::SetPinned { src });
    }
}

/// What the opcode reads, if it is one of those.
pub(super) fn special(op: Opcode) -> Option<Special> {
    Some(match op {
        Opcode::GetFramePointer => Special::FramePointer,
        Opcode::GetStackPointer => Special::StackPointer,
        Opcode::GetReturnAddress => Special::ReturnAddress,
        Opcode::GetPinnedReg => Special::Pinned,
        _ => return None,
    })
}
