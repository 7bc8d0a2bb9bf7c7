//! Jumps, calls, and the frame.

use cranelift_assembler_x64 as asm;
use cranelift_assembler_x64::gpr::enc::{RBP, RSP};
use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::isa::unwind::UnwindInst;

use super::{Encoder, at, indexed};
use crate::machine::{Callee, Frame, Label, Reg, Span};
use crate::x64::Cond;

pub(in crate::x64) const UD2: [u8; 2] = [0x0f, 0x0b];
const LEAVE: u8 = 0xc9;
/// The return address and the caller's `rbp`.
const RECORD_BYTES: u32 = 16;

/// `jmp`, or `jcc` on a simple condition.
#[derive(Clone, Copy)]
pub(crate) struct Jump(Option<Cond>);

impl Jump {
    pub(in crate::x64) const ALWAYS: Self = Self(None);
}

impl Span for Jump {
    const MAX_CODE_BYTES: u32 = 1 << 30;

    fn len(self, long: bool) -> u32 {
        match (long, self.0) {
            (false, _) => 2,
            (true, None) => 5,
            (true, Some(_)) => 6,
        }
    }

    fn short_reaches(self, distance: i64) -> bool {
        i8::try_from(distance - 2).is_ok()
    }

    fn write(self, long: bool, distance: i64, out: &mut Vec<u8>) {
        match (long, self.0) {
            (false, None) => out.push(0xeb),
            (false, Some(cond)) => out.push(0x70 | cond as u8),
            (true, None) => out.push(0xe9),
            (true, Some(cond)) => out.extend([0x0f, 0x80 | cond as u8]),
        }
        let from_end = (distance - i64::from(self.len(long))) as i32;
        out.extend(&from_end.to_le_bytes()[..if long { 4 } else { 1 }]);
    }

    fn pad(mut len: u32, out: &mut Vec<u8>) {
        use asm::inst::*;
        while len > 0 {
            match len {
                1 => nop_1b::new().encode(out),
                2 => nop_2b::new().encode(out),
                3 => nop_3b::new().encode(out),
                4 => nop_4b::new().encode(out),
                5 => nop_5b::new().encode(out),
                6 => nop_6b::new().encode(out),
                7 => nop_7b::new().encode(out),
                8 => nop_8b::new().encode(out),
                _ => nop_9b::new().encode(out),
            }
            len -= len.min(9);
        }
    }
}

impl Encoder<'_> {
    pub fn branch(&mut self, cond: Cond, to: Label) {
        match cond {
            Cond::UnorderedNe => {
                self.branch(Cond::Ne, to);
                self.branch(Cond::P, to);
            }
            Cond::OrderedE => self.unless(Cond::Ne, |encoder| encoder.branch(Cond::Np, to)),
            simple => self.asm.span(Jump(Some(simple)), to),
        }
    }

    /// Jumps over what `body` encodes if the condition holds.
    pub(super) fn unless(&mut self, cond: Cond, body: impl FnOnce(&mut Self)) {
        let after = self.asm.label();
        self.branch(cond, after);
        body(self);
        self.asm.bind(after);
    }

    pub fn jump_through(&mut self, table: Label, index: Reg, temps: [Reg; 2]) {
        let [start, to] = temps.map(Reg::encoding);
        put!(self, leaq_rm(start, at(table)));
        put!(self, movslq_rm(to, indexed(start, index.encoding(), 2, 0)));
        put!(self, addq_rm(to, start));
        put!(self, jmpq_m(to));
    }

    pub(super) fn call(&mut self, callee: &Callee) {
        match callee {
            Callee::Near(name) => {
                asm::inst::callq_d::new(0).encode(self);
                self.asm.reloc_last(4, Reloc::X86CallPCRel4, name, -4);
            }
            Callee::Reg(reg) => put!(self, callq_m(reg.encoding())),
        }
        self.asm.call_site();
    }

    pub fn prologue(&mut self, frame: &Frame) {
        if !frame.has_record {
            return;
        }
        let describe = |encoder: &mut Self, step| {
            if frame.unwind_info {
                encoder.asm.unwind(step);
            }
        };
        let offset_upward_to_caller_sp = RECORD_BYTES;
        put!(self, pushq_o(RBP));
        describe(self, UnwindInst::PushFrameRegs { offset_upward_to_caller_sp });
        put!(self, movq_mr(RBP, RSP));
        let offset_downward_to_clobbers = frame.saved_bytes;
        describe(
            self,
            UnwindInst::DefineNewFrame { offset_upward_to_caller_sp, offset_downward_to_clobbers },
        );
        for (index, &reg) in frame.saved.iter().enumerate().rev() {
            put!(self, pushq_o(reg.hw_enc() as u8));
            describe(
                self,
                UnwindInst::SaveReg { clobber_offset: 8 * index as u32, reg: reg.into() },
            );
        }
        match (frame.size - frame.saved_bytes) as i32 {
            0 => {}
            bytes @ ..128 => put!(self, subq_mi_sxb(RSP, bytes as i8)),
            bytes => put!(self, subq_mi_sxl(RSP, bytes)),
        }
    }

    pub fn epilogue(&mut self, frame: &Frame) {
        if frame.size > 0 && frame.saved.is_empty() {
            self.asm.put(&[LEAVE]);
        } else if frame.has_record {
            match (frame.size - frame.saved_bytes) as i32 {
                0 => {}
                bytes @ ..128 => put!(self, addq_mi_sxb(RSP, bytes as i8)),
                bytes => put!(self, addq_mi_sxl(RSP, bytes)),
            }
            for reg in &frame.saved {
                put!(self, popq_o(reg.hw_enc() as u8));
            }
            put!(self, popq_o(RBP));
        }
        asm::inst::retq_zo::new().encode(self);
    }
}
