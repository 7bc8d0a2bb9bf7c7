//! Prologues and epilogues.
//!
//! No convention passes anything in `rax`, `r10` or `r11`, and none returns anything in `r11`. Only
//! `preserve_all` expects them to be kept.

use cranelift_assembler_x64 as asm;

use cranelift_assembler_x64::gpr::enc::{R10, R11, RAX, RBP, RSP};
use cranelift_assembler_x64::{Amode, GprMem};
use regalloc2::{PReg, RegClass};

use super::{Encoder, offset_from};
use crate::emit::{Reloc, UnwindInst};
use crate::frame::{Frame, Probes, RECORD_BYTES, StackLimit};
use crate::ir::{CallConv, LibCall, Name, TrapCode};
use crate::mir::{Base, Call, Callee, Memory, Reg, Size};
use crate::target::x64::Cond;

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
        put!(self, pushq_o(RBP));
        self.asm.unwind(frame, UnwindInst::PushFrameRegs { offset_upward_to_caller_sp });
        put!(self, movq_mr(RBP, RSP));
        self.asm.unwind(
            frame,
            UnwindInst::DefineNewFrame { offset_upward_to_caller_sp, offset_downward_to_clobbers },
        );
        self.guards(frame);
        // `rbp` goes from one whole record to the other, so an unwinder always finds one.
        if frame.growth > 0 {
            self.move_stack(RECORD_BYTES as i32 - frame.growth as i32);
            put!(self, pushq_m(return_address()));
            put!(self, pushq_m(offset_from(RBP, 0)));
            put!(self, movq_mr(RBP, RSP));
        }
    }

    pub fn saves(&mut self, frame: &Frame, at_entry: bool) {
        let saved_at = |reg: PReg, depth: u32| UnwindInst::SaveReg {
            clobber_offset: offset_of_saves(frame) - depth,
            reg,
        };
        let ints = saved_ints(frame);
        for (&reg, count) in ints.iter().rev().zip(1..) {
            put!(self, pushq_o(reg.hw_enc() as u8));
            self.asm.unwind(frame, saved_at(reg, 8 * count));
        }
        match 8 * ints.len() as i32 - frame.size as i32 {
            rest @ ..0 if !at_entry => put!(self, leaq_rm(RSP, offset_from(RSP, rest))),
            rest => self.move_stack(rest),
        }
        for (reg, depth) in saved_floats(frame) {
            self.store(Reg::physical(reg), below_record(depth));
            self.asm.unwind(frame, saved_at(reg, depth));
        }
    }

    fn guards(&mut self, frame: &Frame) {
        let guards = &frame.guards;
        let must_keep = guards.are_needed() && frame.call_conv == CallConv::PreserveAll;
        let kept: &[u8] = if must_keep { &[RAX, R10, R11] } else { &[] };
        kept.iter().for_each(|&reg| put!(self, pushq_o(reg)));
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
        kept.iter().rev().for_each(|&reg| put!(self, popq_o(reg)));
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
        }
        self.move_stack(total);
    }

    /// Leaves the return address on top of the stack.
    pub(super) fn leave(&mut self, frame: &Frame) {
        self.clear_upper_halves();
        for (reg, depth) in saved_floats(frame) {
            self.load(Reg::physical(reg), below_record(depth), false);
        }
        let ints = saved_ints(frame);
        if frame.size > 0 && ints.is_empty() {
            self.asm.put(&[LEAVE]);
        } else if frame.has_record {
            self.move_stack(frame.size as i32 - 8 * ints.len() as i32);
            ints.iter().for_each(|reg| put!(self, popq_o(reg.hw_enc() as u8)));
            put!(self, popq_o(RBP));
        }
    }

    pub fn epilogue(&mut self, frame: &Frame) {
        self.leave(frame);
        match u16::try_from(frame.popped) {
            Ok(popped @ 1..) => asm::inst::retq_i::new(popped).encode(self),
            _ => {
                self.move_return_address(frame.popped as i32);
                asm::inst::retq_zo::new().encode(self);
            }
        }
    }

    /// Moves the top of the stack, and the return address that lies there.
    pub(super) fn move_return_address(&mut self, bytes: i32) {
        if bytes != 0 {
            put!(self, popq_o(R11));
            self.move_stack(bytes);
            put!(self, pushq_o(R11));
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
    let rbp = Reg::physical(PReg::new(RBP.into(), RegClass::Int));
    Memory::at(Base::Reg(rbp), -(depth as i32), Size::S128)
}
