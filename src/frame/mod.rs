//! The stack frame. From high addresses to low:
//!
//! ```text
//! incoming arguments
//! room for the further arguments of tail calls
//! return address, caller's frame pointer    the record; the frame pointer points here
//! saved registers
//! stack slots
//! spills
//! outgoing arguments and results            the stack pointer points here, 16-byte aligned
//! ```
//!
//! Cranelift's unwind info cannot describe a stack pointer that moves without a record. So a
//! function has either a record or no frame at all.
//!
//! Nor can it describe a record at a varying distance from the arguments, so the frame is never
//! aligned to more than 16. A slot that asks for more gets room to slide in. Its [`Area`] is the
//! highest place where it may start, and the code rounds that address down.

mod guards;

use regalloc2::PReg;
use smallvec::SmallVec;

use crate::ir::{CallConv, Entity, Function};
use crate::mir::{Area, Code, Exit, LOG2_STACK_ALIGNMENT, Op, Special, Target, excess_alignment};
use crate::report::Failure;
use crate::settings::Settings;
pub(crate) use guards::{Guards, Probes, StackLimit};

/// The largest frame. It leaves room in 32 bits for the arguments above it.
const MAX_FRAME_BYTES: u64 = 1 << 30;
pub(crate) const RECORD_BYTES: u32 = 16;

#[derive(Clone)]
pub(crate) struct Frame {
    pub call_conv: CallConv,
    pub has_record: bool,
    /// Whether the record too waits for the place where the frame is completed.
    pub defers_record: bool,
    /// The callee-saved registers that the prologue saves, integers first, in ascending order.
    pub saved: SmallVec<[PReg; 16]>,
    /// The stack that they take, directly below the record.
    pub saved_bytes: u32,
    /// From the stack pointer up to the record. A multiple of 16, unless it is just `saved_bytes`
    /// in a function that calls nothing.
    pub size: u32,
    /// How far the prologue moves the record down, to make room for the arguments of tail calls.
    pub growth: u32,
    /// The stack above the record that a return gives up: that room, and the arguments.
    pub popped: u32,
    /// What the prologue does between making the record and making the rest.
    pub guards: Guards,
    /// Whether the prologue records its steps for unwinders.
    pub unwind_info: bool,
    /// Whether registers may hold vectors of 256 bits.
    pub has_doubles: bool,
    incoming: u32,
    spills: u32,
    slots: Vec<u32>,
}

/// What the code asks of the frame besides room.
#[derive(Default)]
struct Needs {
    calls: bool,
    /// It reads the frame pointer, the stack pointer, the return address or that of a handler.
    inspects: bool,
    /// The most stack arguments of any tail call, if there is one.
    tail_call_bytes: Option<u32>,
}

impl Needs {
    fn of<T: Target>(code: &Code<T>) -> Self {
        let mut needs = Self::default();
        for block in &code.blocks {
            for inst in &block.insts {
                match inst.op {
                    Op::Call(_) => needs.calls = true,
                    Op::Get { what, .. } => needs.inspects |= what != Special::Pinned,
                    _ => {}
                }
            }
            if let Exit::TailCall(call) = &block.exit {
                needs.tail_call_bytes = needs.tail_call_bytes.max(Some(call.stack_bytes));
            }
        }
        needs
    }
}

impl Frame {
    pub fn new<T: Target>(
        target: &T,
        settings: &Settings,
        func: &Function,
        code: &Code<T>,
    ) -> Result<Self, Failure> {
        let call_conv = func.signature.call_conv;
        let convention = code.convention(target);
        let Needs { calls, inspects, tail_call_bytes } = Needs::of(code);

        let mut changed = code.written;
        if calls && call_conv == CallConv::PreserveAll {
            changed.union_from(T::HALF_SAVED);
        }
        let (saved, saved_bytes) = target.saves(call_conv, changed & convention.callee_saved);

        let mut end = u64::from(code.outgoing_bytes) + u64::from(code.spill_bytes);
        let mut slots = Vec::with_capacity(func.slots.len());
        for data in &func.slots {
            if data.is_gone {
                slots.push(end as u32);
                continue;
            }
            end = end.next_multiple_of(1 << data.align_shift.clamp(3, LOG2_STACK_ALIGNMENT));
            end += excess_alignment(data.align_shift)
                .map_or(0, |log2| (1 << log2) - (1 << LOG2_STACK_ALIGNMENT));
            slots.push(end as u32);
            end += u64::from(data.size);
        }
        let only_saves = !calls && !inspects && end == 0 && !func.has_slots();
        let size = (end + u64::from(saved_bytes)).next_multiple_of(if only_saves { 8 } else { 16 });
        if size > MAX_FRAME_BYTES {
            return Err(Failure::FrameTooLarge);
        }
        let size = size as u32;

        let arguments = convention.popped_bytes(&func.signature);
        let popped = arguments.max(tail_call_bytes.unwrap_or(0));
        let growth = popped - arguments;
        // A callee makes its record before it looks at the stack, so its caller answers for that.
        let next_record = if calls || tail_call_bytes.is_some() { RECORD_BYTES } else { 0 };
        let guards = Guards::new(settings, func, &convention, growth + size + next_record);

        let has_record = size + growth > 0
            || calls
            || inspects
            // Even an empty slot has an address, which must be aligned.
            || func.has_slots()
            || guards.are_needed()
            || target.always_has_record()
            || settings.preserves_frame_pointers;
        let record = if has_record { RECORD_BYTES } else { T::RETURN_ADDRESS_BYTES };
        Ok(Self {
            call_conv,
            has_record,
            defers_record: code.blocks[0].is_bare
                && growth == 0
                && !guards.are_needed()
                && Self::may_defer_record(target, settings),
            saved: saved.into_iter().collect(),
            saved_bytes,
            size,
            growth,
            popped,
            guards,
            unwind_info: settings.unwind_info,
            has_doubles: func.has_doubles,
            incoming: size + record + growth,
            spills: code.outgoing_bytes,
            slots,
        })
    }

    /// Whether all but the record may wait until a path needs it. The unwind info of Windows, and
    /// Mach-O's compact one, know only prologues at the entry. Which instructions use a stack slot
    /// is not known, and labelled values are described for one frame.
    pub fn may_be_deferred(settings: &Settings, func: &Function) -> bool {
        !settings.is_windows
            && !settings.compact_unwind
            && func.signature.call_conv != CallConv::WindowsFastcall
            && !func.has_slots()
            && func.labels.is_none()
    }

    /// Whether the record may wait too, unless it guards the stack or is moved by tail calls.
    pub fn may_defer_record<T: Target>(target: &T, settings: &Settings) -> bool {
        !settings.preserves_frame_pointers && !target.always_has_record() && !target.guards_entry()
    }

    /// What there is of the frame until it is completed.
    pub fn bare<T: Target>(&self) -> Self {
        let has_record = self.has_record && !self.defers_record;
        let incoming = if has_record { self.incoming - self.size } else { T::RETURN_ADDRESS_BYTES };
        Self {
            has_record,
            saved: <_>::default(),
            saved_bytes: 0,
            size: 0,
            incoming,
            ..self.clone()
        }
    }

    /// How far above the stack pointer the canonical frame address is. That is where the record
    /// ends, also once it has moved.
    pub fn cfa(&self) -> u32 {
        self.incoming - self.growth
    }

    /// How far above the stack pointer the area starts.
    pub fn offset(&self, area: Area) -> u32 {
        match area {
            Area::Incoming => self.incoming,
            Area::Slot(slot) => self.slots[slot.index()],
            Area::Spills => self.spills,
            Area::Outgoing => 0,
        }
    }
}
