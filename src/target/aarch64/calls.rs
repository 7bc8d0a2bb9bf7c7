//! Calls, thread-local storage, and the registers that are never allocated.

use super::AArch64;
use super::abi::{FP, LR, PINNED, POLL, SCRATCH, SP, X0};
use super::emit::Emitter;
use super::encode::{self, Offset, Transfer};
use super::inst::{Inst, Operand};
use super::opcode::AluOp;
use super::protection::XPACLRI;
use super::span::Span;
use crate::emit::{Motion, Reloc};
use crate::frame::Frame;
use crate::ir::{Name, TrapCode};
use crate::mir::{Call, Callee, Reg, Size, Special, TailCall};
use crate::settings::TlsModel;

/// `mrs x16, tpidr_el0`.
pub(super) const READ_THREAD_POINTER: u32 = 0xd53b_d050;

impl Emitter<'_> {
    pub(super) fn call(&mut self, call: &Call) {
        let start = self.0.fixed_len();
        match &call.callee {
            Callee::Near(name) => {
                self.0.reloc(Reloc::Arm64Call, name, 0);
                self.word(encode::BL);
            }
            Callee::Reg(target) => self.word(encode::call_to(*target)),
            Callee::ThreadLocal(model, name) => return self.thread_local(*model, name),
            Callee::Poll(code) => return self.poll(*code, call.site),
        }
        self.0.call_site(call.site, call.tagged);
        if call.popped > 0 {
            self.0.note(Motion::Add { dst: SP, src: SP, amount: call.popped.into() });
            self.add(SP, SP, -i64::from(call.popped));
        }
        if call.patchable {
            self.0.patchable_since(start);
        }
    }

    pub(super) fn tail_call(&mut self, target: &AArch64, frame: &Frame, call: &TailCall) {
        self.leave(target, frame, frame.popped - call.stack_bytes);
        if let Some(signing) = target.protection.signing(frame) {
            self.word(signing.authenticate());
        }
        match call.callee {
            Callee::Near(ref name) => {
                self.0.reloc(Reloc::Arm64Call, name, 0);
                self.word(encode::jump(0));
            }
            // The landing pad of a function admits a jump only through a scratch register.
            Callee::Reg(callee) if target.protection.bti => {
                self.word(encode::copy(SCRATCH, callee));
                self.word(encode::jump_to(SCRATCH));
            }
            Callee::Reg(callee) => self.word(encode::jump_to(callee)),
            Callee::ThreadLocal(..) | Callee::Poll(_) => unreachable!("it is never a tail call"),
        }
        self.0.call_site(None, None);
    }

    fn poll(&mut self, code: TrapCode, site: Option<u32>) {
        self.0.poll(code, site, &encode::NOP.to_le_bytes());
        self.load_word(Reg::physical(POLL.scratch), Reg::physical(POLL.pointer), 0);
    }

    /// Leaves the address in x0. A variable has a descriptor, whose first word is the function to
    /// call with it.
    fn thread_local(&mut self, model: TlsModel, name: &Name) {
        let x0 = Reg::physical(X0);
        if model == TlsModel::Macho {
            self.0.reloc(Reloc::MachOAarch64TlsAdrPage21, name, 0);
            self.word(encode::adrp(x0));
            self.0.reloc(Reloc::MachOAarch64TlsAdrPageOff12, name, 0);
            self.load_word(x0, x0, 0);
            self.load_word(SCRATCH, x0, 0);
            return self.word(encode::call_to(SCRATCH));
        }
        self.0.reloc(Reloc::Aarch64TlsDescAdrPage21, name, 0);
        self.word(encode::adrp(x0));
        self.0.reloc(Reloc::Aarch64TlsDescLd64Lo12, name, 0);
        self.load_word(SCRATCH, x0, 0);
        self.0.reloc(Reloc::Aarch64TlsDescAddLo12, name, 0);
        self.add(x0, x0, 0);
        self.0.reloc(Reloc::Aarch64TlsDescCall, name, 0);
        self.word(encode::call_to(SCRATCH));
        // On ELF the function gives an offset from the thread pointer.
        self.word(READ_THREAD_POINTER);
        self.inst(Inst::alu(AluOp::Add, Size::S64, x0, x0, Operand::plain(SCRATCH)));
    }

    pub(super) fn get(&mut self, target: &AArch64, dst: Reg, what: Special) {
        match what {
            Special::FramePointer => self.word(encode::copy(dst, FP)),
            Special::StackPointer => self.add(dst, SP, 0),
            // The link register is free: the epilogue loads it from the record.
            Special::ReturnAddress if target.protection.signs => {
                self.load_word(LR, FP, 8);
                self.word(XPACLRI);
                self.word(encode::copy(dst, LR));
            }
            Special::ReturnAddress => self.load_word(dst, FP, 8),
            Special::Pinned => self.word(encode::copy(dst, Reg::physical(PINNED))),
            Special::Handler(call, handler) => {
                let label = self.0.handler(call, handler);
                self.0.span(Span::Address(dst), label);
            }
        }
    }

    fn load_word(&mut self, dst: Reg, base: Reg, offset: i64) {
        self.fitting(encode::access(Transfer::Load, Size::S64, dst, base, Offset::Fixed(offset)));
    }
}
