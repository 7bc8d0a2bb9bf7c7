//! What may not be inlined, because the program could tell.

use cranelift_codegen::ir::{
    ArgumentPurpose, Function, GlobalValueData, Inst, InstructionData, Opcode,
};

use super::{Body, Verdict, cranelift_codegen, differences, instructions};
use crate::mir::excess_alignment;

fn refuse_if(condition: bool, why: &'static str) -> Verdict {
    if condition { Err(why) } else { Ok(()) }
}

/// Whether the function may stand in for any call of it.
pub(super) fn check_callee(func: &Function, is_ours: bool) -> Verdict {
    use Opcode::*;
    refuse_if(!is_ours, "the callee needs stock Cranelift")?;
    refuse_if(differences::stack_limit(func).is_some(), "the callee has a stack limit")?;
    let is_copied = |purpose| matches!(purpose, ArgumentPurpose::StructArgument(_));
    let copies = func.signature.params.iter().any(|param| is_copied(param.purpose));
    refuse_if(copies, "the callee takes a struct by value")?;
    let has_labels = func.dfg.values_labels.as_ref().is_some_and(|labels| !labels.is_empty());
    let has_keys = func.sized_stack_slots.values().any(|slot| slot.key.is_some());
    let is_debugged = has_labels || has_keys || !func.debug_tags.is_empty();
    refuse_if(is_debugged, "the callee has value labels, debug tags or keys of stack slots")?;
    // Such a slot would cost the caller its frame layout.
    let realigns =
        func.sized_stack_slots.values().any(|slot| excess_alignment(slot.align_shift).is_some());
    refuse_if(realigns, "the callee has a stack slot that is aligned to more than 16")?;

    instructions(func).try_for_each(|inst| match func.dfg.insts[inst] {
        InstructionData::UnaryGlobalValue { global_value, .. } => {
            let global = &func.global_values[global_value];
            let is_symbol = matches!(global, GlobalValueData::Symbol { .. });
            refuse_if(!is_symbol, "the callee has a global value that is no symbol")
        }
        data => match data.opcode() {
            GetFramePointer | GetStackPointer | GetReturnAddress | StackSwitch => {
                Err("the callee looks at its own frame")
            }
            TryCall | TryCallIndirect | GetExceptionHandlerAddress => {
                Err("the callee has exception handlers")
            }
            Call | CallIndirect | ReturnCall | ReturnCallIndirect => Ok(()),
            op => refuse_if(op.is_call() || op.is_safepoint(), "the callee can be interrupted"),
        },
    })
}

/// Whether the function names a handler by the `try_call` that has it.
pub(super) fn reads_handlers(func: &Function) -> bool {
    instructions(func).any(|it| func.dfg.insts[it].opcode() == Opcode::GetExceptionHandlerAddress)
}

/// Whether the body may stand in for this call.
pub(super) fn check_call(
    caller: &Function,
    call: Inst,
    body: &Body,
    reads_handlers: bool,
) -> Verdict {
    let dfg = &caller.dfg;
    let signature = dfg.call_signature(call).map(|it| &dfg.signatures[it]);
    refuse_if(signature != Some(&body.func.signature), "the callee has another signature")?;
    refuse_if(caller.debug_tags.has(call), "the call has debug tags")?;
    if let InstructionData::Call { func_ref, .. } | InstructionData::TryCall { func_ref, .. } =
        dfg.insts[call]
    {
        refuse_if(dfg.ext_funcs[func_ref].patchable, "the call is patchable")?;
    }
    if dfg.insts[call].exception_table().is_some() {
        refuse_if(body.summary.calls, "the call has handlers, and the callee makes calls")?;
        refuse_if(reads_handlers, "the caller takes the address of a handler")?;
    }
    // A function that makes no call need not check its limit, so the trap could be lost.
    refuse_if(differences::stack_limit(caller).is_some(), "the caller has a stack limit")
}
