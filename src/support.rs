//! Decides, before anything is changed, whether a function needs stock Cranelift.
//!
//! That is so for what `docs/support.md` lists, and for what stock Cranelift cannot compile either,
//! which it is left to refuse in its own words. Nothing is ignored.

mod frames;
mod mend;
mod stock;
mod wide;

use cranelift_codegen::ir::types::{F32, F64, I8, I16, I32, I64};
use cranelift_codegen::ir::{AbiParam, ArgumentPurpose, Function, Inst, Opcode, Signature, Type};
use cranelift_codegen::isa::{CallConv, TargetIsa};

use crate::Fallback;
use crate::machine::{Convention, StackLimit, Target};
pub(crate) use frames::stock_unwind_fault;
pub(crate) use mend::mend_for_stock;
pub(crate) use stock::stock_fault;

pub(crate) fn check<T: Target>(
    target: &T,
    isa: &dyn TargetIsa,
    func: &Function,
) -> Result<(), Fallback> {
    let is_special = |value| !is_plain(func.dfg.value_type(value));
    let support = Support { target, isa, func, has_special: func.dfg.values().any(is_special) };
    support.function().map_err(Fallback::new)?;
    for block in func.layout.blocks() {
        for &param in func.dfg.block_params(block) {
            check_type(func.dfg.value_type(param)).map_err(Fallback::new)?;
        }
        for inst in func.layout.block_insts(block) {
            support.inst(inst).map_err(|reason| Fallback::at(func, inst, reason))?;
        }
    }
    Ok(())
}

struct Support<'a, T> {
    target: &'a T,
    isa: &'a dyn TargetIsa,
    func: &'a Function,
    /// Whether any value has a type that some opcode lacks.
    has_special: bool,
}

/// `Err` names what is not supported.
type Verdict = Result<(), String>;

fn refuse_if(unsupported: bool, what: &str) -> Verdict {
    if unsupported { Err(what.to_owned()) } else { Ok(()) }
}

impl<T: Target> Support<'_, T> {
    fn function(&self) -> Verdict {
        let func = self.func;
        refuse_if(self.isa.pointer_type() != I64, "32-bit pointers")?;
        refuse_if(!func.dynamic_stack_slots.is_empty(), "dynamic stack slots")?;
        refuse_if(func.layout.entry_block().is_none(), "a function with no blocks")?;
        let convention = self.signature(&func.signature)?;
        refuse_if(
            func.stack_limit.is_some() && StackLimit::of(func, &convention).is_none(),
            "a `stack_limit` that is not loaded from a `vmctx` in a register",
        )
    }

    fn signature(&self, signature: &Signature) -> Result<Convention, String> {
        let call_conv = signature.call_conv;
        let Some(convention) = self.target.convention(call_conv) else {
            return Err(format!("the `{call_conv}` calling convention"));
        };
        for param in signature.params.iter().chain(&signature.returns) {
            check_type(param.value_type)?;
            if let ArgumentPurpose::StructArgument(len) = param.purpose {
                refuse_if(len % 8 != 0, "a struct argument that is not whole words")?;
                refuse_if(!T::STRUCT_ARGUMENTS, "struct arguments on this target")?;
            }
            refuse_if(is_struct(param) && param.value_type != I64, "a struct without a pointer")?;
        }
        let has_sret = signature.uses_special_param(ArgumentPurpose::StructReturn);
        refuse_if(has_sret && !signature.returns.is_empty(), "results beside an `sret`")?;
        refuse_if(signature.returns.iter().any(is_struct), "a struct among the results")?;
        refuse_if(convention.exceeds_limit(signature), "so many arguments or results")?;
        refuse_if(
            !self.isa.flags().enable_multi_ret_implicit_sret()
                && convention.returns_on_stack(signature),
            "more results than registers without `enable_multi_ret_implicit_sret`",
        )?;
        Ok(convention)
    }

    fn inst(&self, inst: Inst) -> Verdict {
        use Opcode::*;
        let (dfg, flags) = (&self.func.dfg, self.isa.flags());
        let op = dfg.insts[inst].opcode();
        if matches!(
            op,
            TryCall
                | TryCallIndirect
                | GetExceptionHandlerAddress
                | StackSwitch
                | DynamicStackAddr
                | ExtractVector
        ) {
            return Err(format!("the opcode `{op}`"));
        }
        if self.has_special || wide::is_atomic(op) || matches!(op, Iconcat | Isplit) {
            for &result in dfg.inst_results(inst) {
                check_type(dfg.value_type(result))?;
            }
            wide::check(self.target, dfg, inst)?;
        }
        let mut copies_struct = false;
        if op.is_call() {
            let signature = &dfg.signatures[dfg.call_signature(inst).expect("it is a call")];
            self.signature(signature)?;
            copies_struct = signature.params.iter().any(is_struct);
            refuse_if(dfg.user_stack_map_entries(inst).is_some(), "stack maps")?;
        }
        refuse_if(
            op == TlsValue && self.target.thread_local(flags.tls_model()).is_none(),
            "this `tls_model`",
        )?;
        let may_call_runtime =
            matches!(op, Ceil | Floor | Trunc | Nearest | Fma | Shuffle | Swizzle | X86Pshufb);
        if copies_struct || may_call_runtime && T::CALLS_LIBM {
            self.signature(&Signature::new(CallConv::for_libcall(
                flags,
                self.isa.default_call_conv(),
            )))?;
        }
        Ok(())
    }
}

fn is_struct(param: &AbiParam) -> bool {
    matches!(param.purpose, ArgumentPurpose::StructArgument(_) | ArgumentPurpose::StructReturn)
}

fn is_plain(ty: Type) -> bool {
    matches!(ty, I8 | I16 | I32 | I64 | F32 | F64)
}

fn check_type(ty: Type) -> Verdict {
    let fits = !ty.is_dynamic_vector() && ty.bits() <= 128;
    if fits { Ok(()) } else { Err(format!("the type `{ty}`")) }
}
