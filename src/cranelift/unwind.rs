//! Restates the steps of a prologue, ours or stock's, so that what Cranelift makes of them is true
//! in the format of the target's platform.

use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::isa::unwind::UnwindInst::{
    DefineNewFrame, PushFrameRegs, SaveReg, StackAlloc,
};
use cranelift_codegen::{CodegenError, CompiledCode};
use regalloc2::RegClass;
use target_lexicon::Architecture::{Aarch64, X86_64, X86_64h};
use target_lexicon::OperatingSystem;

use super::differences::{Steps, edit_unwind_steps};
use super::{MINOR, cranelift_codegen};
use crate::frame::RECORD_BYTES;

/// Windows x64 has four bits for the distance from the frame register down to the base of the
/// saves, in units of 16.
const MAX_WINDOWS_DEPTH: u32 = 15 * 16;

pub(super) fn correct_unwind_info(
    isa: &dyn TargetIsa,
    code: &mut CompiledCode,
) -> Result<(), CodegenError> {
    match isa.triple().architecture {
        _ if !is_windows(isa) => Ok(()),
        X86_64 | X86_64h => edit_unwind_steps(code, for_windows_x64),
        Aarch64(_) => edit_unwind_steps(code, |steps| {
            for_windows_arm64(steps);
            Ok(())
        }),
        _ => Ok(()),
    }
}

pub(super) fn correct_stock_unwind_info(
    isa: &dyn TargetIsa,
    code: &mut CompiledCode,
) -> Result<(), CodegenError> {
    match isa.triple().architecture {
        X86_64 | X86_64h if MINOR < 139 && !is_windows(isa) => edit_unwind_steps(code, |steps| {
            for_system_v_x64(steps);
            Ok(())
        }),
        _ => correct_unwind_info(isa, code),
    }
}

fn is_windows(isa: &dyn TargetIsa) -> bool {
    isa.triple().operating_system == OperatingSystem::Windows
}

/// The frame address is where the record ends. Before 0.139, stock counts the saves from above the
/// room that it makes for a tail call.
fn for_system_v_x64(steps: &mut Steps) {
    for (_, step) in steps {
        if let DefineNewFrame { offset_upward_to_caller_sp, .. } = step {
            *offset_upward_to_caller_sp = RECORD_BYTES;
        }
    }
}

/// Windows finds the saves upward from a base below `rbp`, and then frees the stack from there up to
/// the record. Before 0.138, Cranelift's encoder frees nothing, takes the depth of that base as it
/// stands, where the format counts in 16 bytes, and divides the offset of an integer by 16, where the
/// format counts in 8.
fn for_windows_x64(steps: &mut Steps) -> Result<(), CodegenError> {
    let misreads = MINOR < 138;
    let mut restated = Steps::new();
    let (mut saves, mut base) = (0, 0);
    for (at, mut step) in steps.iter().cloned() {
        match &mut step {
            DefineNewFrame { offset_downward_to_clobbers: depth, .. } => {
                (saves, base) = (*depth, depth.next_multiple_of(16).min(MAX_WINDOWS_DEPTH));
                *depth = if misreads { base / 16 } else { base };
                restated.extend((misreads && base > 0).then_some((at, StackAlloc { size: base })));
            }
            SaveReg { clobber_offset: offset, reg } => {
                let is_int = reg.class() == RegClass::Int;
                let is_volatile =
                    matches!((is_int, reg.hw_enc()), (true, 0..3 | 8..12) | (false, 0..6));
                match (base + *offset).checked_sub(saves) {
                    Some(above) => *offset = if misreads && is_int { 2 * above } else { above },
                    None if is_volatile => continue,
                    None => {
                        let what = "Windows unwind info for more than 240 bytes of saved registers";
                        return Err(CodegenError::Unsupported(what.into()));
                    }
                }
            }
            _ => {}
        }
        restated.push((at, step));
    }
    *steps = restated;
    Ok(())
}

fn for_windows_arm64(steps: &mut Steps) {
    // The room for a tail call ends up above the record, so it must be freed last. The encoder
    // writes nothing for `DefineNewFrame` if that comes first.
    let record = steps.iter().position(|(_, step)| matches!(step, PushFrameRegs { .. }));
    if let [(_, push), (_, StackAlloc { .. }), (_, define @ DefineNewFrame { .. }), ..] =
        &mut steps[record.unwrap_or(0)..]
    {
        std::mem::swap(push, define);
    }
    // A pair can only be of neighbours. Stated from the top down, two saves stay apart.
    for at in 1..steps.len() {
        if let [(_, low), (_, high)] = &mut steps[at - 1..=at]
            && let SaveReg { clobber_offset: from, reg: first } = *low
            && let SaveReg { clobber_offset: to, reg: second } = *high
            && from < to
            && first.hw_enc() + 1 != second.hw_enc()
        {
            std::mem::swap(low, high);
        }
    }
}
