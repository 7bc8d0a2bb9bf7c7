//! Wraps finished bytes as Cranelift's `CompiledCode`.
//!
//! This is the only module that touches `MachBuffer`, whose interface changes between Cranelift's
//! releases. Labels are resolved by now, so the buffer only stores, and its instruction type
//! matters only for the no-ops that it offers.

use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::{TargetIsa, aarch64, x64};
use cranelift_codegen::{
    CompiledCode, MachBuffer, MachBufferFrameLayout, MachInst, VCodeConstants,
};
use target_lexicon::Architecture;

use super::assembly::{Assembled, Record};
use super::{Area, Frame};

pub(super) fn package(
    isa: &dyn TargetIsa,
    func: &Function,
    frame: &Frame,
    assembled: Assembled,
) -> CompiledCode {
    let Assembled { bytes, records, alignment, .. } = assembled;
    let mut buffer = MachBuffer::<x64::Inst>::new();
    let alignment = alignment.max(isa.function_alignment().minimum).ilog2() as u8;
    buffer
        .set_log2_min_function_alignment(alignment.max(isa.flags().log2_min_function_alignment()));

    let mut in_source = false;
    for (offset, record) in records {
        buffer.put_data(&bytes[buffer.cur_offset() as usize..offset as usize]);
        match record {
            Record::Trap(code) => buffer.add_trap(code),
            Record::Reloc { kind, name, addend } => buffer.add_reloc(kind, &name, addend),
            Record::CallSite => buffer.add_call_site(),
            Record::Patchable(len) => buffer.add_patchable_call_site(len),
            Record::DebugTags(position, inst) => match func.debug_tags.get(inst) {
                [] => {}
                tags => buffer.push_debug_tags(position, tags),
            },
            Record::Unwind(step) => buffer.add_unwind(step),
            Record::Source(loc) => {
                if std::mem::replace(&mut in_source, !loc.is_default()) {
                    buffer.end_srcloc();
                }
                if in_source {
                    buffer.start_srcloc(loc);
                }
            }
        }
    }
    buffer.put_data(&bytes[buffer.cur_offset() as usize..]);

    let mut layout =
        MachBufferFrameLayout { frame_to_fp_offset: frame.size, stackslots: SecondaryMap::new() };
    for (slot, data) in func.sized_stack_slots.iter() {
        layout.stackslots[slot].offset = frame.offset(Area::Slot(slot));
        layout.stackslots[slot].key = data.key;
    }
    buffer.set_frame_layout(layout);

    let mut buffer = buffer.finish(&VCodeConstants::default(), &mut ControlPlane::default());
    if let Architecture::Aarch64(_) = isa.triple().architecture {
        buffer.nop_units = aarch64::inst::Inst::gen_nop_units();
    }
    CompiledCode {
        buffer: buffer.apply_base_srcloc(func.params.base_srcloc()),
        vcode: None,
        value_labels_ranges: Default::default(),
        bb_starts: Vec::new(),
        bb_edges: Vec::new(),
    }
}
