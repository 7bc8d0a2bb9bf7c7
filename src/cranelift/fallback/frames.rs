//! What stock Cranelift gets wrong about conventions and frames.

use cranelift_codegen::ir::{Function, Inst, Signature};
use cranelift_codegen::isa::{CallConv, TargetIsa};
use target_lexicon::{Architecture, OperatingSystem};

use super::super::{differences, import, settings};
use super::{MINOR, cranelift_codegen, instructions};
use crate::mir::{Convention, Target, excess_alignment};
use crate::target::{AArch64, X64};
use crate::{Options, ir};

/// Names the first thing in the function's signatures or frame that stock gets wrong.
pub(super) fn stock_frame_fault(isa: &dyn TargetIsa, func: &Function) -> Option<String> {
    let own = std::iter::once((&func.signature, false));
    for (signature, is_called) in own.chain(calls(func).map(|(_, signature)| (signature, true))) {
        let Some((convention, ours)) = convention(isa, signature) else { continue };
        // Stock puts it where C does not.
        if convention.differs_from_stock(&ours) {
            return Some(format!("an argument after an `i128` on the stack, in `{signature}`"));
        }
        // It stores 8 bytes, which reach into its own frame.
        if MINOR < 136 && is_called && convention.extends_past_arguments(&ours) {
            return Some(format!("an extended argument at the end of the stack, in `{signature}`"));
        }
    }
    // It writes the copy beyond the arguments of a C caller.
    if let Some((inst, _)) = calls(func).find(|&(inst, signature)| {
        let is_tail = func.dfg.insts[inst].opcode().is_return();
        is_tail
            && convention(isa, signature).is_some_and(|(it, ours)| it.passes_by_reference(&ours))
    }) {
        let call = func.dfg.display_inst(inst);
        return Some(format!("a tail call with an argument by reference, in `{call}`"));
    }
    // Those may change a register before it is saved.
    let has_guards = differences::stack_limit(func).is_some() || isa.flags().enable_probestack();
    if is_x64(isa) && func.signature.call_conv == CallConv::PreserveAll && has_guards {
        return Some("`preserve_all` with a `stack_limit` or `enable_probestack`".into());
    }
    // It aligns such a slot to 16.
    let mut slots = func.sized_stack_slots.iter();
    let (slot, data) = slots.find(|(_, data)| excess_alignment(data.align_shift).is_some())?;
    Some(format!("a stack slot aligned to more than 16, in `{slot} = {data}`"))
}

/// Names a tail call for which stock's System V unwind info misplaces the saved registers. That
/// matters where a module reads the info before we can correct it.
pub(crate) fn stock_unwind_fault(isa: &dyn TargetIsa, func: &Function) -> Option<String> {
    let is_affected = MINOR < 139
        && is_x64(isa)
        && isa.triple().operating_system != OperatingSystem::Windows
        && isa.flags().unwind_info();
    let bytes = |signature| convention(isa, signature).map(|(it, ours)| it.argument_bytes(&ours));
    let (inst, _) = calls(func).find(|&(inst, signature)| {
        is_affected
            && func.dfg.insts[inst].opcode().is_return()
            && bytes(signature) > bytes(&func.signature)
    })?;
    let call = func.dfg.display_inst(inst);
    Some(format!("the `unwind_info` of a tail call that grows the frame, in `{call}`"))
}

fn is_x64(isa: &dyn TargetIsa) -> bool {
    matches!(isa.triple().architecture, Architecture::X86_64 | Architecture::X86_64h)
}

fn calls(func: &Function) -> impl Iterator<Item = (Inst, &Signature)> {
    let insts = instructions(func);
    // In 0.138 a poll counts as a call, and asking for its signature panics.
    let insts = insts.filter(|&inst| !differences::is_poll(func.dfg.insts[inst].opcode()));
    insts.filter_map(|inst| Some((inst, &func.dfg.signatures[func.dfg.call_signature(inst)?])))
}

/// The convention of the signature, and the signature in our terms, if we have both.
fn convention(isa: &dyn TargetIsa, signature: &Signature) -> Option<(Convention, ir::Signature)> {
    let (settings, ours) =
        (settings::read(isa, &Options::new()), import::signature(signature).ok()?);
    let convention = match isa.triple().architecture {
        Architecture::X86_64 | Architecture::X86_64h => {
            X64::new(&settings).convention(ours.call_conv)
        }
        Architecture::Aarch64(_) => AArch64::new(&settings).convention(ours.call_conv),
        _ => None,
    };
    Some((convention?, ours))
}
