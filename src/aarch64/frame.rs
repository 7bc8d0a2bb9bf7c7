//! Prologues and epilogues. The stack pointer is always a multiple of 16, so registers are pushed
//! two at a time, and an odd one takes the room of two.

use cranelift_codegen::isa::unwind::UnwindInst;
use regalloc2::PReg;
use smallvec::SmallVec;

use super::abi::{FP, LR, SP};
use super::emit::Emitter;
use super::encode::{self, Offset, Transfer};
use crate::machine::{Frame, Reg, Size};

const PUSH_BYTES: u32 = 16;
const PUSH: Offset = Offset::Before(-(PUSH_BYTES as i64));
const POP: Offset = Offset::After(PUSH_BYTES as i64);

/// The registers of each push: one, or two of the same class.
fn pushes(saved: &[PReg]) -> impl DoubleEndedIterator<Item = &[PReg]> {
    saved.chunk_by(|a, b| a.class() == b.class()).flat_map(|class| class.chunks(2))
}

pub(super) fn saved_bytes(saved: &[PReg]) -> u32 {
    PUSH_BYTES * pushes(saved).count() as u32
}

impl Emitter<'_> {
    pub fn prologue(&mut self, frame: &Frame) {
        if !frame.has_record {
            return;
        }
        let unwind = |this: &mut Self, step| {
            if frame.unwind_info {
                this.0.unwind(step);
            }
        };
        self.stack(Transfer::Store, [FP, LR], PUSH);
        unwind(self, UnwindInst::PushFrameRegs { offset_upward_to_caller_sp: PUSH_BYTES });
        self.add(FP, SP, 0);
        let new_frame = UnwindInst::DefineNewFrame {
            offset_upward_to_caller_sp: PUSH_BYTES,
            offset_downward_to_clobbers: frame.saved_bytes,
        };
        unwind(self, new_frame);

        let mut offset = frame.saved_bytes;
        for regs in pushes(&frame.saved) {
            self.stack(Transfer::Store, regs.iter().copied().map(Reg::physical), PUSH);
            offset -= PUSH_BYTES;
            for (&reg, clobber_offset) in regs.iter().zip([offset, offset + 8]) {
                unwind(self, UnwindInst::SaveReg { clobber_offset, reg: reg.into() });
            }
        }
        let size = frame.size - frame.saved_bytes;
        if size > 0 {
            self.add(SP, SP, -i64::from(size));
            unwind(self, UnwindInst::StackAlloc { size });
        }
    }

    pub fn epilogue(&mut self, frame: &Frame) {
        if frame.size > frame.saved_bytes {
            self.add(SP, SP, (frame.size - frame.saved_bytes).into());
        }
        for regs in pushes(&frame.saved).rev() {
            self.stack(Transfer::Load, regs.iter().copied().map(Reg::physical), POP);
        }
        if frame.has_record {
            self.stack(Transfer::Load, [FP, LR], POP);
        }
        self.word(encode::RET);
    }

    /// Pushes or pops one register or two.
    fn stack(&mut self, how: Transfer, regs: impl IntoIterator<Item = Reg>, at: Offset) {
        let regs = SmallVec::<[Reg; 2]>::from_iter(regs);
        self.fitting(match regs[..] {
            [first, second] => encode::pair(how, Size::S64, [first, second], SP, at),
            _ => encode::access(how, Size::S64, regs[0], SP, at),
        });
    }
}
