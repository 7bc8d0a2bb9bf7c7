//! The stack frame. From high addresses to low:
//!
//! ```text
//! incoming arguments
//! return address, caller's frame pointer    the record; the frame pointer points here
//! saved registers
//! stack slots
//! spills
//! outgoing arguments and results            the stack pointer points here, 16-byte aligned
//! ```
//!
//! Cranelift's unwind info cannot describe a stack pointer that moves without a record. So a
//! function has either a record or no frame at all.

use cranelift_codegen::CodegenError;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Function, StackSlot};
use cranelift_codegen::settings::Flags;
use regalloc2::PReg;
use smallvec::SmallVec;

use super::{Area, Code, Op, Target};

/// The largest frame. It leaves room in 32 bits for the arguments above it.
const MAX_FRAME_BYTES: u64 = 1 << 30;
const RECORD_BYTES: u32 = 16;

pub(crate) struct Frame {
    pub has_record: bool,
    /// The callee-saved registers that the function changes, integers first, in ascending order.
    pub saved: SmallVec<[PReg; 16]>,
    /// The stack that they take, directly below the record.
    pub saved_bytes: u32,
    /// From the stack pointer up to the record. A multiple of 16, unless it is just `saved_bytes`
    /// in a function that calls nothing.
    pub size: u32,
    /// Whether the prologue records its steps for unwinders.
    pub unwind_info: bool,
    incoming: u32,
    spills: u32,
    slots: SecondaryMap<StackSlot, u32>,
}

impl Frame {
    pub fn new<T: Target>(
        target: &T,
        flags: &Flags,
        func: &Function,
        code: &Code<T>,
    ) -> Result<Self, CodegenError> {
        let convention = target.convention(func.signature.call_conv).expect("it is supported");
        let saved: SmallVec<_> = (code.written & convention.callee_saved).into_iter().collect();
        let saved_bytes = target.saved_bytes(&saved);

        let mut end = u64::from(code.outgoing_bytes) + u64::from(code.spill_bytes);
        let mut slots = SecondaryMap::new();
        for (slot, data) in func.sized_stack_slots.iter() {
            end = end.next_multiple_of(1 << data.align_shift.clamp(3, 31));
            slots[slot] = end as u32;
            end += u64::from(data.size);
        }
        let mut insts = code.blocks.iter().flat_map(|block| &block.insts);
        let calls = insts.any(|inst| matches!(inst.op, Op::Call(_)));
        let only_saves = !calls && end == 0 && func.sized_stack_slots.is_empty();
        let size = (end + u64::from(saved_bytes)).next_multiple_of(if only_saves { 8 } else { 16 });
        if size > MAX_FRAME_BYTES {
            return Err(CodegenError::ImplLimitExceeded);
        }
        let size = size as u32;

        let has_record = size > 0 || calls || flags.preserve_frame_pointers();
        Ok(Self {
            has_record,
            saved,
            saved_bytes,
            size,
            unwind_info: flags.unwind_info(),
            incoming: size + if has_record { RECORD_BYTES } else { T::RETURN_ADDRESS_BYTES },
            spills: code.outgoing_bytes,
            slots,
        })
    }

    /// How far above the stack pointer the area starts.
    pub fn offset(&self, area: Area) -> u32 {
        match area {
            Area::Incoming => self.incoming,
            Area::Slot(slot) => self.slots[slot],
            Area::Spills => self.spills,
            Area::Outgoing => 0,
        }
    }
}
