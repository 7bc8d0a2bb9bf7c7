//! Wraps finished bytes as Cranelift's `CompiledCode`.
//!
//! This is the only module that touches `MachBuffer`, whose interface changes between Cranelift's
//! releases. Labels are resolved by now, so the buffer only stores, and its instruction type
//! matters only for the no-ops that it offers.

use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{DebugTag, Function};
use cranelift_codegen::isa::{TargetIsa, aarch64, x64};
use cranelift_codegen::{
    CodegenError, CompiledCode, MachBuffer, MachBufferFrameLayout, MachInst, VCodeConstants,
};
use target_lexicon::Architecture;

use super::assembly::{Assembled, Record};
use super::{Area, Frame, correct_unwind_info, excess_alignment};

pub(super) fn package(
    isa: &dyn TargetIsa,
    func: &Function,
    frame: &Frame,
    assembled: Assembled,
) -> Result<CompiledCode, CodegenError> {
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

    if let Some(layout) = frame_layout(func, frame)? {
        buffer.set_frame_layout(layout);
    }

    let mut buffer = buffer.finish(&VCodeConstants::default(), &mut ControlPlane::default());
    if let Architecture::Aarch64(_) = isa.triple().architecture {
        buffer.nop_units = aarch64::inst::Inst::gen_nop_units();
    }
    let mut code = CompiledCode {
        buffer: buffer.apply_base_srcloc(func.params.base_srcloc()),
        vcode: None,
        value_labels_ranges: Default::default(),
        bb_starts: Vec::new(),
        bb_edges: Vec::new(),
    };
    correct_unwind_info(isa, &mut code)?;
    Ok(code)
}

/// A layout gives each slot one distance from the frame pointer, which a slot that is more aligned
/// than the stack does not have. Then there is none, and that is an error if anything refers to it.
fn frame_layout(
    func: &Function,
    frame: &Frame,
) -> Result<Option<MachBufferFrameLayout>, CodegenError> {
    let slots = &func.sized_stack_slots;
    if let Some((slot, _)) = slots.iter().find(|(_, data)| excess_alignment(data).is_some()) {
        let insts = func.layout.blocks().flat_map(|block| func.layout.block_insts(block));
        let mut tags = insts.flat_map(|inst| func.debug_tags.get(inst));
        let is_read = slots.values().any(|data| data.key.is_some())
            || tags.any(|tag| matches!(tag, DebugTag::StackSlot(_)));
        let what = "keys and debug tags of stack slots need a frame layout";
        return match is_read {
            true => Err(CodegenError::Unsupported(format!(
                "{what}, and there is none, as `{slot}` is aligned to more than 16"
            ))),
            false => Ok(None),
        };
    }
    let stackslots = SecondaryMap::new();
    let mut layout = MachBufferFrameLayout { frame_to_fp_offset: frame.size, stackslots };
    for (slot, data) in slots.iter() {
        layout.stackslots[slot].offset = frame.offset(Area::Slot(slot));
        layout.stackslots[slot].key = data.key;
    }
    Ok(Some(layout))
}
