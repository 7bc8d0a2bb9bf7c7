//! Prologues and epilogues. The stack pointer is always a multiple of 16, so registers are pushed
//! two at a time, and an odd one takes the room of two.

use regalloc2::{PReg, PRegSet, RegClass};
use smallvec::SmallVec;

use super::AArch64;
use super::abi::{FP, LR, PINNED, SCRATCH, SECOND_SCRATCH, SP, ZR};
use super::emit::Emitter;
use super::encode::{self, Offset, Transfer};
use super::immediate::pair_offset;
use super::inst::{Cond, Inst, Operand};
use super::opcode::{AluOp, Cc};
use super::protection::Landing;
use super::span::Span;
use crate::emit::{Motion, Reloc, UnwindInst};
use crate::frame::{Frame, Probes, RECORD_BYTES, StackLimit};
use crate::ir::{CallConv, Extension, TrapCode};
use crate::mir::{Base, Memory, Reg, Size};

/// More probes than this are shorter as a loop.
const MAX_UNROLLED_PROBES: u32 = 2;

/// One register or two of the same class, and how much of each is kept.
struct Push<'a>(&'a [PReg], Size);

impl Push<'_> {
    fn bytes(&self) -> u32 {
        (self.0.len() as u32 * self.1.bytes()).max(16)
    }
}

fn pushes(call_conv: CallConv, saved: &[PReg]) -> impl DoubleEndedIterator<Item = Push<'_>> {
    let chunks = saved.chunk_by(|a, b| a.class() == b.class()).flat_map(|class| class.chunks(2));
    chunks.map(move |regs| {
        let whole = call_conv == CallConv::PreserveAll && regs[0].class() == RegClass::Float;
        Push(regs, if whole { Size::S128 } else { Size::S64 })
    })
}

impl AArch64 {
    /// Whether the frame has the shape that Mach-O's compact unwind info assumes.
    fn is_compact(&self, call_conv: CallConv) -> bool {
        self.compact_unwind && call_conv == CallConv::AppleAarch64
    }

    /// Compact unwind info knows only the pairs x19 and x20 to d14 and d15, and that of Windows
    /// only pairs of neighbours. There a register is saved with its partner.
    pub(super) fn plan_saves(&self, call_conv: CallConv, mut saved: PRegSet) -> (PRegSet, u32) {
        if self.is_compact(call_conv) || self.is_windows && call_conv != CallConv::PreserveAll {
            for reg in saved {
                let first = usize::from(reg.class() == RegClass::Int);
                saved.add(PReg::new(((reg.hw_enc() - first) ^ 1) + first, reg.class()));
            }
        }
        let regs = SmallVec::<[PReg; 16]>::from_iter(saved);
        (saved, pushes(call_conv, &regs).map(|push| push.bytes()).sum())
    }

    /// The registers of a push, from the lower address up.
    fn in_memory_order(&self, frame: &Frame, push: &Push) -> SmallVec<[PReg; 2]> {
        let mut regs = SmallVec::from(push.0);
        if self.is_compact(frame.call_conv) {
            regs.reverse();
        }
        regs
    }
}

impl Emitter<'_> {
    pub fn prologue(&mut self, target: &AArch64, frame: &Frame) {
        let signing = target.protection.signing(frame);
        if !signing.is_some_and(|signing| signing.is_landing()) {
            // Stock Cranelift's tail calls jump through a register that only jumps may land from.
            let is_tail = frame.call_conv == CallConv::Tail;
            self.landing(target, if is_tail { Landing::Both } else { Landing::Call });
        }
        // Only `tail` has a handler, and there the landing pad is apart from the signing.
        if let Some(limit) = frame.guards.before_record() {
            self.check_limit(frame, limit);
        }
        if let Some(signing) = signing {
            self.word(signing.sign());
        }
        if signing.is_some() || frame.call_conv == CallConv::AppleAarch64 {
            let return_addresses = signing.is_some();
            self.0.unwind(frame, UnwindInst::Aarch64SetPointerAuth { return_addresses });
        }
        if !frame.has_record {
            return;
        }

        self.stack(Transfer::Store, Size::S64, &[FP, LR], RECORD_BYTES);
        self.0
            .unwind(frame, UnwindInst::PushFrameRegs { offset_upward_to_caller_sp: RECORD_BYTES });
        self.add(FP, SP, 0);
        if frame.growth > 0 {
            self.0.unwind(frame, UnwindInst::StackAlloc { size: frame.growth });
        }
        let new_frame = UnwindInst::DefineNewFrame {
            offset_upward_to_caller_sp: RECORD_BYTES,
            offset_downward_to_clobbers: frame.saved_bytes,
        };
        self.0.unwind(frame, new_frame);
        if let Some(limit) = frame.guards.after_record() {
            self.check_limit(frame, limit);
        }
        if let Some(probes) = frame.guards.probes {
            self.probe(probes);
        }
        // `x29` goes from one whole record to the other, so an unwinder always finds one.
        if frame.growth > 0 {
            self.add(SP, SP, -i64::from(frame.growth));
            self.keep(Transfer::Load, Size::S64, &[SCRATCH], FP, Offset::Fixed(0));
            self.keep(Transfer::Store, Size::S64, &[SCRATCH, LR], SP, Offset::Fixed(0));
            self.add(FP, SP, 0);
        }
    }

    pub fn saves(&mut self, target: &AArch64, frame: &Frame) {
        let mut offset = frame.saved_bytes;
        for push in pushes(frame.call_conv, &frame.saved) {
            let regs = target.in_memory_order(frame, &push);
            let physical = SmallVec::<[Reg; 2]>::from_iter(regs.iter().copied().map(Reg::physical));
            self.stack(Transfer::Store, push.1, &physical, push.bytes());
            offset -= push.bytes();
            for (reg, clobber_offset) in regs.into_iter().zip([offset, offset + push.1.bytes()]) {
                self.0.unwind(frame, UnwindInst::SaveReg { clobber_offset, reg });
            }
        }
        let size = frame.size - frame.saved_bytes;
        if size > 0 {
            self.add(SP, SP, -i64::from(size));
            self.0.unwind(frame, UnwindInst::StackAlloc { size });
        }
    }

    /// The frame is taken from the stack pointer, not added to the limit, so that no limit is too
    /// high for the comparison.
    fn check_limit(&mut self, frame: &Frame, limit: &StackLimit) {
        let (bytes, top) = (limit.bytes, if limit.handler.is_some() { SP } else { FP });
        let mut value = Reg::physical(limit.vmctx);
        for &offset in &limit.loads {
            let mem = Memory::at(Base::Reg(value), offset, Size::S64);
            self.access(frame, Transfer::Load, SECOND_SCRATCH, mem);
            value = SECOND_SCRATCH;
        }
        if limit.may_wrap() {
            self.constant(SCRATCH, bytes.into());
            let (op, size) = (AluOp::Sub, Size::S64);
            // Only the extended form reads the stack pointer.
            let b = match top {
                SP => {
                    Operand::Extended { reg: SCRATCH, ext: Extension::Zero, from: size, amount: 0 }
                }
                _ => Operand::plain(SCRATCH),
            };
            self.inst(Inst::Alu { op, size, sets_flags: true, dst: SCRATCH, a: top, b });
            self.overflow_if_lower(limit);
        } else {
            self.add(SCRATCH, top, -i64::from(bytes));
        }
        self.inst(Inst::compare(AluOp::Sub, Size::S64, SCRATCH, Operand::plain(value)));
        self.overflow_if_lower(limit);
    }

    fn overflow_if_lower(&mut self, limit: &StackLimit) {
        if let Some(handler) = &limit.handler {
            let fits = self.0.label();
            self.0.span(Span::Branch(Cond::Flags(Cc::Hs)), fits);
            self.0.reloc(Reloc::Arm64Call, handler, 0);
            self.word(encode::jump(0));
            self.0.bind(fits);
        } else {
            let overflow = self.0.trap_label(TrapCode::STACK_OVERFLOW);
            self.0.span(Span::Branch(Cond::Flags(Cc::Lo)), overflow);
        }
    }

    /// The stack pointer goes along, since some systems forbid a write far below it. No runtime has
    /// a routine for this target, so probes are always inline.
    fn probe(&mut self, Probes { count, interval, .. }: Probes) {
        let step = |this: &mut Self| {
            this.add(SP, SP, -i64::from(interval));
            this.fitting(encode::access(Transfer::Store, Size::S64, ZR, SP, Offset::Fixed(0)));
        };
        if count <= MAX_UNROLLED_PROBES {
            (0..count).for_each(|_| step(self));
        } else {
            self.add(SECOND_SCRATCH, SP, -i64::from(count * interval));
            let again = self.0.label();
            self.0.bind(again);
            step(self);
            let (reg, ext, from) = (SECOND_SCRATCH, Extension::Zero, Size::S64);
            let end = Operand::Extended { reg, ext, from, amount: 0 };
            self.inst(Inst::compare(AluOp::Sub, Size::S64, SP, end));
            self.0.span(Span::Branch(Cond::Flags(Cc::Ne)), again);
        }
        self.add(SP, FP, 0);
    }

    /// Takes down the frame, and `popped` bytes above it.
    pub(super) fn leave(&mut self, target: &AArch64, frame: &Frame, mut popped: u32) {
        if frame.size > frame.saved_bytes {
            self.add(SP, SP, (frame.size - frame.saved_bytes).into());
        }
        // The pinned register may have been saved as a partner, but must keep its new value.
        let restored = |reg| match reg {
            PINNED if target.pins_register => SCRATCH,
            _ => Reg::physical(reg),
        };
        for push in pushes(frame.call_conv, &frame.saved).rev() {
            let regs = target.in_memory_order(frame, &push).into_iter().map(restored);
            self.stack(
                Transfer::Load,
                push.1,
                &SmallVec::<[Reg; 2]>::from_iter(regs),
                push.bytes(),
            );
        }
        if frame.has_record {
            let fits = pair_offset((RECORD_BYTES + popped).into(), Size::S64).is_some();
            let along = if fits { std::mem::take(&mut popped) } else { 0 };
            self.stack(Transfer::Load, Size::S64, &[FP, LR], RECORD_BYTES + along);
        }
        if popped > 0 {
            self.add(SP, SP, popped.into());
        }
    }

    pub fn epilogue(&mut self, target: &AArch64, frame: &Frame) {
        self.leave(target, frame, frame.popped);
        if let Some(signing) = target.protection.signing(frame) {
            match signing.authenticated_return().filter(|_| target.protection.has_pauth) {
                Some(word) => return self.word(word),
                None => self.word(signing.authenticate()),
            }
        }
        self.word(encode::RET);
    }

    /// Pushes or pops one register or two, which take this much stack.
    fn stack(&mut self, how: Transfer, size: Size, regs: &[Reg], bytes: u32) {
        let at = match how {
            Transfer::Store => Offset::Before(-i64::from(bytes)),
            _ => Offset::After(bytes.into()),
        };
        self.keep(how, size, regs, SP, at);
    }

    /// Stores or loads one register or two.
    fn keep(&mut self, how: Transfer, size: Size, regs: &[Reg], base: Reg, at: Offset) {
        self.fitting(match *regs {
            [first, second] => encode::pair(how, size, [first, second], base, at),
            _ => encode::access(how, size, regs[0], base, at),
        });
        let (start, amount) = match at {
            Offset::Fixed(offset) => (offset, 0),
            Offset::Before(step) => (step, step),
            Offset::After(step) => (0, step),
            Offset::Index(_) => unreachable!("no frame is indexed"),
        };
        let bytes = size.bytes();
        for (&reg, offset) in regs.iter().zip([start, start + i64::from(bytes)]) {
            self.0.note(match how {
                Transfer::Store => Motion::Store { src: reg, base, offset, bytes },
                _ => Motion::Load { dst: reg, base, offset, bytes },
            });
        }
        self.0.note(Motion::Add { dst: base, src: base, amount });
    }
}
