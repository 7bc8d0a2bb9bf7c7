//! Prologues and epilogues.
//!
//! No convention passes anything in `rax`, `r10` or `r11`, and none returns anything in `r11`. Only
//! `preserve_all` expects them to be kept.

use cranelift_assembler_x64 as asm;

use cranelift_assembler_x64::gpr::enc::{R10, R11, RAX, RBP, RSP};
use cranelift_assembler_x64::{Amode, GprMem};
use regalloc2::{PReg, RegClass};

use super::{Encoder, offset_from};
use crate::emit::{Motion, Reloc, UnwindInst};
use crate::frame::{Frame, Probes, RECORD_BYTES, StackLimit};
use crate::ir::{CallConv, LibCall, Name, TrapCode};
use crate::mir::{Base, Call, Callee, Memory, Reg, Size};
use crate::target::x64::Cond;
use crate::target::x64::abi::{FP, SP, gpr};

/// No real register: where a word is on its way from memory to memory.
const BUS: Reg = Reg::physical(gpr(16));
const LEAVE: u8 = 0xc9;
/// More probes than this are shorter as a loop.
const MAX_UNROLLED_PROBES: u32 = 2;

impl Encoder<'_> {
    pub fn prologue(&mut self, frame: &Frame) {
        if !frame.has_record {
            return;
        }
        if let Some(limit) = frame.guards.before_record() {
            self.check_limit(limit, RSP);
        }
        let offset_downward_to_clobbers = offset_of_saves(frame);
        let offset_upward_to_caller_sp = RECORD_BYTES;
        self.push(RBP);
        self.asm.unwind(frame, UnwindInst::PushFrameRegs { offset_upward_to_caller_sp });
        self.point_at_record();
        self.asm.unwind(
            frame,
            UnwindInst::DefineNewFrame { offset_upward_to_caller_sp, offset_downward_to_clobbers },
        );
        self.guards(frame);
        // `rbp` goes from one whole record to the other, so an unwinder always finds one.
        if frame.growth > 0 {
            self.move_stack(RECORD_BYTES as i32 - frame.growth as i32);
            for offset in [8, 0] {
                put!(self, pushq_m(offset_from(RBP, offset)));
                self.asm.note(Motion::Load { dst: BUS, base: FP, offset: offset.into(), bytes: 8 });
                self.note_push(BUS);
            }
            self.point_at_record();
        }
    }

    pub fn saves(&mut self, frame: &Frame, at_entry: bool) {
        let saved_at = |reg: PReg, depth: u32| UnwindInst::SaveReg {
            clobber_offset: offset_of_saves(frame) - depth,
            reg,
        };
        let ints = saved_ints(frame);
        for (&reg, count) in ints.iter().rev().zip(1..) {
            self.push(reg.hw_enc() as u8);
            self.asm.unwind(frame, saved_at(reg, 8 * count));
        }
        match 8 * ints.len() as i32 - frame.size as i32 {
            rest @ ..0 if !at_entry => {
                put!(self, leaq_rm(RSP, offset_from(RSP, rest)));
                self.note_stack(rest);
            }
            rest => self.move_stack(rest),
        }
        for (reg, depth) in saved_floats(frame) {
            let (src, offset) = (Reg::physical(reg), -i64::from(depth));
            self.store(src, below_record(depth));
            self.asm.note(Motion::Store { src, base: FP, offset, bytes: 16 });
            self.asm.unwind(frame, saved_at(reg, depth));
        }
    }

    fn guards(&mut self, frame: &Frame) {
        let guards = &frame.guards;
        let must_keep = guards.are_needed() && frame.call_conv == CallConv::PreserveAll;
        let kept: &[u8] = if must_keep { &[RAX, R10, R11] } else { &[] };
        kept.iter().for_each(|&reg| self.push(reg));
        if let Some(limit) = guards.after_record() {
            self.check_limit(limit, RBP);
        }
        match guards.probes {
            Some(Probes { outline: true, .. }) => {
                self.constant(RAX, guards.bytes.into());
                self.call(&Call::new(Callee::Near(Name::LibCall(LibCall::Probestack))));
            }
            Some(probes) => self.probe(probes),
            None => {}
        }
        kept.iter().rev().for_each(|&reg| self.pop(reg));
    }

    /// The frame is taken from the stack pointer, not added to the limit. That lets the comparison
    /// do the last load, and no limit is too high for it.
    fn check_limit(&mut self, limit: &StackLimit, top: u8) {
        if limit.may_wrap() {
            put!(self, movq_mr(RAX, top));
            put!(self, subq_i_sxl(RAX, limit.bytes as i32));
            self.overflow_if_below(limit);
        } else {
            put!(self, leaq_rm(RAX, offset_from(top, -(limit.bytes as i32))));
        }
        let mut operand = GprMem::Gpr(limit.vmctx.hw_enc() as u8);
        for &offset in &limit.loads {
            let base = match operand {
                GprMem::Gpr(reg) => reg,
                GprMem::Mem(_) => {
                    put!(self, movq_rm(R11, operand));
                    R11
                }
            };
            operand = GprMem::Mem(offset_from(base, offset));
        }
        put!(self, cmpq_rm(RAX, operand));
        self.overflow_if_below(limit);
    }

    fn overflow_if_below(&mut self, limit: &StackLimit) {
        if let Some(handler) = &limit.handler {
            asm::inst::jb_d32::new(0).encode(self);
            self.asm.reloc_last(4, Reloc::X86CallPCRel4, handler, -4);
        } else {
            let overflow = self.asm.trap_label(TrapCode::STACK_OVERFLOW);
            self.branch(Cond::B, overflow);
        }
    }

    /// The stack pointer goes along, since some systems forbid a write far below it.
    fn probe(&mut self, Probes { count, interval, .. }: Probes) {
        let total = (count * interval) as i32;
        let step = |encoder: &mut Self| {
            encoder.move_stack(-(interval as i32));
            put!(encoder, movl_mr(offset_from(RSP, 0), RAX));
        };
        if count <= MAX_UNROLLED_PROBES {
            (0..count).for_each(|_| step(self));
        } else {
            put!(self, leaq_rm(RAX, offset_from(RSP, -total)));
            let again = self.asm.label();
            self.asm.bind(again);
            step(self);
            put!(self, cmpq_rm(RAX, RSP));
            self.branch(Cond::Ne, again);
            self.note_stack(interval as i32 - total);
        }
        self.move_stack(total);
    }

    /// Leaves the return address on top of the stack.
    pub(super) fn leave(&mut self, frame: &Frame) {
        self.clear_upper_halves();
        for (reg, depth) in saved_floats(frame) {
            let (dst, offset) = (Reg::physical(reg), -i64::from(depth));
            self.load(dst, below_record(depth), false);
            self.asm.note(Motion::Load { dst, base: FP, offset, bytes: 16 });
        }
        let ints = saved_ints(frame);
        if frame.size > 0 && ints.is_empty() {
            self.asm.put(&[LEAVE]);
            self.asm.note(Motion::Add { dst: SP, src: FP, amount: 0 });
            self.note_pop(FP);
        } else if frame.has_record {
            self.move_stack(frame.size as i32 - 8 * ints.len() as i32);
            ints.iter().for_each(|reg| self.pop(reg.hw_enc() as u8));
            self.pop(RBP);
        }
    }

    pub fn epilogue(&mut self, frame: &Frame) {
        self.leave(frame);
        match u16::try_from(frame.popped) {
            Ok(popped @ 1..) => {
                asm::inst::retq_i::new(popped).encode(self);
                self.asm.note(Motion::ReturnPops(popped.into()));
            }
            _ => {
                self.move_return_address(frame.popped as i32);
                asm::inst::retq_zo::new().encode(self);
            }
        }
    }

    /// Moves the top of the stack, and the return address that lies there.
    pub(super) fn move_return_address(&mut self, bytes: i32) {
        if bytes != 0 {
            self.pop(R11);
            self.move_stack(bytes);
            self.push(R11);
        }
    }

    /// Adds to the stack pointer.
    pub(super) fn move_stack(&mut self, bytes: i32) {
        match bytes {
            0 => {}
            1..128 => put!(self, addq_mi_sxb(RSP, bytes as i8)),
            -127..0 => put!(self, subq_mi_sxb(RSP, -bytes as i8)),
            128.. => put!(self, addq_mi_sxl(RSP, bytes)),
            _ => put!(self, subq_mi_sxl(RSP, -bytes)),
        }
        self.note_stack(bytes);
    }

    fn point_at_record(&mut self) {
        put!(self, movq_mr(RBP, RSP));
        self.asm.note(Motion::Add { dst: FP, src: SP, amount: 0 });
    }

    fn push(&mut self, reg: u8) {
        put!(self, pushq_o(reg));
        self.note_push(Reg::physical(gpr(reg.into())));
    }

    fn pop(&mut self, reg: u8) {
        put!(self, popq_o(reg));
        self.note_pop(Reg::physical(gpr(reg.into())));
    }

    fn note_push(&mut self, src: Reg) {
        self.note_stack(-8);
        self.asm.note(Motion::Store { src, base: SP, offset: 0, bytes: 8 });
    }

    fn note_pop(&mut self, dst: Reg) {
        self.asm.note(Motion::Load { dst, base: SP, offset: 0, bytes: 8 });
        self.note_stack(8);
    }

    pub(super) fn note_stack(&mut self, bytes: i32) {
        self.asm.note(Motion::Add { dst: SP, src: SP, amount: bytes.into() });
    }
}

/// Where the function's own return address is, if it has a record.
pub(super) fn return_address() -> Amode<u8> {
    offset_from(RBP, 8)
}

/// How far below the record unwind info takes the saves to start. Windows counts that in units of 16.
fn offset_of_saves(frame: &Frame) -> u32 {
    frame.saved_bytes.next_multiple_of(16)
}

fn saved_ints(frame: &Frame) -> &[PReg] {
    &frame.saved[..frame.saved.partition_point(|reg| reg.class() == RegClass::Int)]
}

/// Each with its distance below the record.
fn saved_floats(frame: &Frame) -> impl Iterator<Item = (PReg, u32)> {
    let floats = frame.saved[saved_ints(frame).len()..].iter().zip(0..);
    floats.map(|(&reg, index)| (reg, frame.saved_bytes - 16 * index))
}

fn below_record(depth: u32) -> Memory {
    Memory::at(Base::Reg(FP), -(depth as i32), Size::S128)
}
