//! What a function reads of its surroundings: symbols, thread-local storage, stack slots, and the
//! registers that are never allocated.

use regalloc2::RegClass;

use super::arguments::Start;
use super::{Lowering, Select};
use crate::ir::{Entity, Function, Inst, Node, Opcode, StackSlot, Symbol};
use crate::mir::{Area, Base, Call, Callee, Op, Reg, Special, excess_alignment};

impl<T: Select> Lowering<'_, T> {
    /// `func_addr`, `symbol_value` and `tls_value`.
    pub(super) fn lower_symbol(&mut self) -> Option<Reg> {
        let Node::Symbol { op, symbol } = self.func.node(self.root) else { return None };
        let symbol = self.func.symbols[symbol as usize];
        if op == Opcode::TlsValue { self.thread_local(symbol) } else { Some(self.symbol(symbol)) }
    }

    pub(super) fn symbol(&mut self, symbol: Symbol) -> Reg {
        self.emit_op_to(RegClass::Int, |dst| Op::Symbol { dst, symbol: Box::new(symbol) })
    }

    /// Stock Cranelift takes no notice of the symbol's offset, and both must find the same address.
    fn thread_local(&mut self, symbol: Symbol) -> Option<Reg> {
        let model = self.settings.tls_model;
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
        if excess_alignment(self.func.slots[slot.index()].align_shift).is_none() {
            return Base::Frame(Area::Slot(slot));
        }
        Base::Reg(*self.aligned_slots.entry(slot).or_insert_with(|| self.code.temp(RegClass::Int)))
    }

    /// Defines the registers that [`slot_base`](Self::slot_base) gave out. On entry, the flags are
    /// free.
    pub(super) fn align_slots(&mut self) {
        for (slot, dst) in std::mem::take(&mut self.aligned_slots) {
            let highest = self.address_of(Start(Base::Frame(Area::Slot(slot)), 0));
            let log2 =
                excess_alignment(self.func.slots[slot.index()].align_shift).expect("it slides");
            self.emit(T::round_down(dst, highest, log2));
        }
    }

    pub(super) fn lower_set_pinned(&mut self) {
        let src = self.reg(self.func.args(self.root)[0]);
        self.emit_op(Op::SetPinned { src });
    }
}

/// What the instruction, which has this opcode, reads, if it is one of those.
pub(super) fn special(func: &Function, inst: Inst, op: Opcode) -> Option<Special> {
    Some(match op {
        Opcode::GetFramePointer => Special::FramePointer,
        Opcode::GetStackPointer => Special::StackPointer,
        Opcode::GetReturnAddress => Special::ReturnAddress,
        Opcode::GetPinnedReg => Special::Pinned,
        Opcode::GetExceptionHandlerAddress
            if let Node::HandlerAddress { call, handler } = func.node(inst) =>
        {
            Special::Handler(call, handler)
        }
        _ => return None,
    })
}
