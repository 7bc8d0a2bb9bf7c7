//! Wraps finished bytes as Cranelift's `CompiledCode`.
//!
//! Branches are resolved by now, so the instruction type of the `MachBuffer` matters only for the
//! no-ops that it offers.

use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::entity::{EntityRef, SecondaryMap};
use cranelift_codegen::isa::{TargetIsa, aarch64, unwind, x64};
use cranelift_codegen::{
    CodegenError, CompiledCode, LabelValueLoc, MachBuffer, MachBufferFrameLayout, MachDebugTagPos,
    MachInst, VCodeConstants, ValueLocRange, binemit, ir as clif,
};
use target_lexicon::Architecture;

use super::unwind::correct_unwind_info;
use super::{cranelift_codegen, differences, instructions};
use crate::emit::{Emitted, Home, Record, Reloc, UnwindInst, with_relocs};
use crate::frame::Frame;
use crate::ir::{Entity, LibCall, Name, StackSlot};
use crate::mir::{Area, excess_alignment};

/// The code is yet to be [rebased](differences::rebase).
pub(super) fn export(
    isa: &dyn TargetIsa,
    source: &clif::Function,
    frame: &Frame,
    emitted: Emitted,
    vcode: Option<String>,
) -> Result<CompiledCode, CodegenError> {
    let Emitted { bytes, records, sites, alignment, labelled, block_starts, block_edges } = emitted;
    let mut buffer = MachBuffer::<x64::Inst>::new();
    let alignment = alignment.max(isa.function_alignment().minimum).ilog2() as u8;
    buffer
        .set_log2_min_function_alignment(alignment.max(isa.flags().log2_min_function_alignment()));

    let (base, mut in_source) = (source.params.base_srcloc(), false);
    let _sites =
        since!(136, &mut super::sites::Sites::new(&sites, frame.size, &mut buffer), &sites);
    for &(offset, record) in &records {
        since!(136, _sites.reach_handlers(&mut buffer, &bytes[..offset as usize]), {});
        if offset > buffer.cur_offset() {
            buffer.put_data(&bytes[buffer.cur_offset() as usize..offset as usize]);
        }
        match record {
            Record::Trap(code) => buffer.add_trap(clif::TrapCode::from_raw(code.0)),
            Record::Reloc { kind, name, addend } => {
                buffer.add_reloc(reloc(kind), &external_name(source, name), addend);
            }
            Record::CallSite(None) => buffer.add_call_site(),
            Record::CallSite(Some(_site)) => {
                since!(136, _sites.add_call(&mut buffer, _site)?, buffer.add_call_site())
            }
            Record::Poll(_site) => since!(
                136,
                _sites.add_stack_map(&mut buffer, _site)?,
                unreachable!("0.135 has no `interrupt_poll`")
            ),
            Record::Patchable(len) => buffer.add_patchable_call_site(len),
            Record::DebugTags { origin, is_after } => {
                let position =
                    if is_after { differences::AFTER_CALL } else { MachDebugTagPos::Pre };
                match source.debug_tags.get(clif::Inst::new(origin.index())) {
                    [] => {}
                    tags => buffer.push_debug_tags(position, tags),
                }
            }
            Record::Unwind(step) => buffer.add_unwind(unwind_step(step)),
            Record::Source(loc) => {
                if std::mem::replace(&mut in_source, !loc.is_default()) {
                    buffer.end_srcloc();
                }
                if in_source {
                    let loc = clif::SourceLoc::new(loc.0);
                    buffer.start_srcloc(clif::RelSourceLoc::from_base_offset(base, loc));
                }
            }
        }
    }
    since!(136, _sites.reach_handlers(&mut buffer, &bytes), {});
    buffer.put_data(&bytes[buffer.cur_offset() as usize..]);
    if let Some(layout) = frame_layout(source, frame)? {
        buffer.set_frame_layout(layout);
    }

    let mut buffer = buffer.finish(&VCodeConstants::default(), &mut ControlPlane::default());
    if let Architecture::Aarch64(_) = isa.triple().architecture {
        buffer.nop_units = aarch64::inst::Inst::gen_nop_units();
    }
    let ranges = labelled.into_iter().map(|(label, ranges)| {
        let ranges = ranges.into_iter().map(|range| {
            let loc = match range.home {
                Home::Reg(preg) => LabelValueLoc::Reg(preg.into()),
                Home::Frame(offset) => LabelValueLoc::CFAOffset(offset),
            };
            ValueLocRange { loc, start: range.start, end: range.end }
        });
        (clif::ValueLabel::new(label.index()), ranges.collect())
    });
    let value_labels_ranges = ranges.collect();
    let (bb_starts, bb_edges) = (block_starts, block_edges);
    let buffer = since!(137, buffer, buffer.apply_base_srcloc(base));
    let buffer =
        since!(136, buffer, super::mirror::with_sites(buffer, &records, &sites, frame.size));
    let mut code = since!(
        139,
        CompiledCode { buffer, constants: None, vcode, value_labels_ranges, bb_starts, bb_edges },
        CompiledCode { buffer, vcode, value_labels_ranges, bb_starts, bb_edges }
    );
    correct_unwind_info(isa, &mut code)?;
    Ok(code)
}

macro_rules! translate_relocs {
    ($($name:ident)*) => {
        fn reloc(kind: Reloc) -> binemit::Reloc {
            match kind {
                $(Reloc::$name => binemit::Reloc::$name,)*
            }
        }
    };
}
with_relocs!(translate_relocs);

fn external_name(source: &clif::Function, name: Name) -> clif::ExternalName {
    macro_rules! libcall {
        ($libcall:ident: $($name:ident)*) => {
            match $libcall {
                $(LibCall::$name => clif::LibCall::$name,)*
            }
        };
    }
    match name {
        Name::Function(number) => {
            source.dfg.ext_funcs[clif::FuncRef::from_u32(number)].name.clone()
        }
        Name::Global(number) => {
            source.global_values[clif::GlobalValue::from_u32(number)].symbol_name().clone()
        }
        Name::LibCall(libcall) => clif::ExternalName::LibCall(libcall!(libcall:
            Probestack CeilF32 CeilF64 FloorF32 FloorF64 TruncF32 TruncF64 NearestF32 NearestF64
            FmaF32 FmaF64 Memcpy ElfTlsGetAddr X86Pshufb)),
        Name::CoffTlsIndex => clif::ExternalName::KnownSymbol(clif::KnownSymbol::CoffTlsIndex),
    }
}

fn unwind_step(step: UnwindInst) -> unwind::UnwindInst {
    match step {
        UnwindInst::PushFrameRegs { offset_upward_to_caller_sp } => {
            unwind::UnwindInst::PushFrameRegs { offset_upward_to_caller_sp }
        }
        UnwindInst::DefineNewFrame { offset_upward_to_caller_sp, offset_downward_to_clobbers } => {
            unwind::UnwindInst::DefineNewFrame {
                offset_upward_to_caller_sp,
                offset_downward_to_clobbers,
            }
        }
        UnwindInst::StackAlloc { size } => unwind::UnwindInst::StackAlloc { size },
        UnwindInst::SaveReg { clobber_offset, reg } => {
            unwind::UnwindInst::SaveReg { clobber_offset, reg: reg.into() }
        }
        UnwindInst::Aarch64SetPointerAuth { return_addresses } => {
            unwind::UnwindInst::Aarch64SetPointerAuth { return_addresses }
        }
    }
}

/// A layout gives each slot one distance from the frame pointer, which a slot that is more aligned
/// than the stack does not have. Then there is none, and that is an error if anything refers to it.
fn frame_layout(
    source: &clif::Function,
    frame: &Frame,
) -> Result<Option<MachBufferFrameLayout>, CodegenError> {
    let slots = &source.sized_stack_slots;
    if let Some((slot, _)) = slots.iter().find(|(_, it)| excess_alignment(it.align_shift).is_some())
    {
        let insts = instructions(source);
        let mut tags = insts.flat_map(|inst| source.debug_tags.get(inst));
        let is_read = slots.values().any(|data| data.key.is_some())
            || tags.any(|tag| matches!(tag, clif::DebugTag::StackSlot(_)));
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
        layout.stackslots[slot].offset = frame.offset(Area::Slot(StackSlot::new(slot.index())));
        layout.stackslots[slot].key = data.key;
    }
    Ok(Some(layout))
}
