//! Decides, before anything is changed, whether a function needs stock Cranelift.
//!
//! Whatever opcode, type, convention or setting the backend does not honour is named here. Nothing
//! is ignored.

use cranelift_codegen::ir::types::{F32, F64};
use cranelift_codegen::ir::{
    ArgumentPurpose, Function, Inst, InstructionData, Opcode, Signature, Type,
};
use cranelift_codegen::isa::{CallConv, TargetIsa};
use target_lexicon::OperatingSystem;

use crate::Fallback;
use crate::clif::is_word;
use crate::machine::Target;

pub(crate) fn check<T: Target>(
    target: &T,
    isa: &dyn TargetIsa,
    func: &Function,
) -> Result<(), Fallback> {
    let support = Support { target, isa, func };
    support.function().map_err(|reason| Fallback { reason, inst: None })?;
    for block in func.layout.blocks() {
        for &param in func.dfg.block_params(block) {
            check_type::<T>(func.dfg.value_type(param))
                .map_err(|reason| Fallback { reason, inst: None })?;
        }
        for inst in func.layout.block_insts(block) {
            support.inst(inst).map_err(|reason| {
                let reason = format!("{reason}, in `{}`", func.dfg.display_inst(inst));
                Fallback { reason, inst: Some(inst) }
            })?;
        }
    }
    Ok(())
}

struct Support<'a, T> {
    target: &'a T,
    isa: &'a dyn TargetIsa,
    func: &'a Function,
}

/// `Err` names what is not supported.
type Verdict = Result<(), String>;

fn refuse_if(unsupported: bool, what: &str) -> Verdict {
    if unsupported { Err(what.to_owned()) } else { Ok(()) }
}

impl<T: Target> Support<'_, T> {
    fn function(&self) -> Verdict {
        let (func, flags) = (self.func, self.isa.flags());
        if let Some(setting) = self.target.unsupported_setting() {
            return Err(format!("the setting `{setting}`"));
        }
        refuse_if(self.isa.triple().operating_system == OperatingSystem::Windows, "Windows")?;
        refuse_if(flags.enable_probestack(), "the setting `enable_probestack`")?;
        refuse_if(flags.enable_pinned_reg(), "the setting `enable_pinned_reg`")?;
        refuse_if(flags.enable_compact_unwind_abi(), "the setting `enable_compact_unwind_abi`")?;
        refuse_if(func.stack_limit.is_some(), "`stack_limit`")?;
        refuse_if(func.dfg.values_labels.is_some(), "value labels")?;
        refuse_if(!func.debug_tags.is_empty(), "debug tags")?;
        refuse_if(!func.dynamic_stack_slots.is_empty(), "dynamic stack slots")?;
        refuse_if(func.layout.entry_block().is_none(), "a function with no blocks")?;
        self.signature(&func.signature)
    }

    fn signature(&self, signature: &Signature) -> Verdict {
        let call_conv = signature.call_conv;
        let Some(convention) = self.target.convention(call_conv) else {
            return Err(format!("the `{call_conv}` calling convention"));
        };
        for param in signature.params.iter().chain(&signature.returns) {
            check_type::<T>(param.value_type)?;
            let plain =
                matches!(param.purpose, ArgumentPurpose::Normal | ArgumentPurpose::VMContext);
            refuse_if(!plain, "struct arguments and returns")?;
        }
        refuse_if(
            !self.isa.flags().enable_multi_ret_implicit_sret()
                && convention.returns_on_stack(signature),
            "more results than registers without `enable_multi_ret_implicit_sret`",
        )
    }

    fn inst(&self, inst: Inst) -> Verdict {
        use Opcode::*;
        let (dfg, flags) = (&self.func.dfg, self.isa.flags());
        let op = dfg.insts[inst].opcode();
        if !is_lowered(op) && !is_for_vectors(op) {
            return Err(format!("the opcode `{op}`"));
        }
        for &result in dfg.inst_results(inst) {
            check_type::<T>(dfg.value_type(result))?;
        }
        if op.is_call() {
            self.signature(&dfg.signatures[dfg.call_signature(inst).expect("it is a call")])?;
            refuse_if(dfg.user_stack_map_entries(inst).is_some(), "stack maps")?;
            if let InstructionData::Call { func_ref, .. } = dfg.insts[inst] {
                refuse_if(dfg.ext_funcs[func_ref].patchable, "patchable calls")?;
            }
        }
        let may_call_libm = matches!(op, Ceil | Floor | Trunc | Nearest | Fma);
        if may_call_libm && T::CALLS_LIBM {
            self.signature(&Signature::new(CallConv::for_libcall(
                flags,
                self.isa.default_call_conv(),
            )))?;
        }
        // Canonicalization follows these with vector operations.
        let makes_nans = may_call_libm
            || matches!(op, Fadd | Fsub | Fmul | Fdiv | Fmin | Fmax | Sqrt | Fpromote | Fdemote);
        refuse_if(
            makes_nans && !T::VECTORS && flags.enable_nan_canonicalization(),
            "the setting `enable_nan_canonicalization`",
        )
    }
}

fn check_type<T: Target>(ty: Type) -> Verdict {
    if T::VECTORS && ty.is_vector() && ty.bits() <= 128 {
        return Ok(());
    }
    if is_word(ty) || matches!(ty, F32 | F64) { Ok(()) } else { Err(format!("the type `{ty}`")) }
}

#[rustfmt::skip]
fn is_lowered(op: Opcode) -> bool {
    use Opcode::*;
    matches!(
        op,
        Jump | Brif | BrTable | Return | Call | CallIndirect | FuncAddr | SymbolValue | StackAddr
        | Debugtrap | Trap | Trapz | Trapnz | Nop
        | Load | Uload8 | Sload8 | Uload16 | Sload16 | Uload32 | Sload32
        | Store | Istore8 | Istore16 | Istore32
        | Iconst | F32const | F64const
        | Select | SelectSpectreGuard | Bitselect | Icmp | Fcmp | Bmask
        | Iadd | Isub | Ineg | Iabs | Imul | Umulhi | Smulhi | Udiv | Sdiv | Urem | Srem
        | Smin | Umin | Smax | Umax
        | UaddOverflow | SaddOverflow | UsubOverflow | SsubOverflow | UmulOverflow | SmulOverflow
        | UaddOverflowTrap | UaddOverflowCin | SaddOverflowCin | UsubOverflowBin | SsubOverflowBin
        | Band | Bor | Bxor | Bnot | Rotl | Rotr | Ishl | Ushr | Sshr
        | Bitrev | Clz | Cls | Ctz | Bswap | Popcnt
        | Fadd | Fsub | Fmul | Fdiv | Sqrt | Fma | Fneg | Fabs | Fcopysign | Fmin | Fmax
        | Ceil | Floor | Trunc | Nearest
        | Bitcast | Ireduce | Uextend | Sextend | Fpromote | Fdemote
        | FcvtToUint | FcvtToSint | FcvtToUintSat | FcvtToSintSat | FcvtFromUint | FcvtFromSint
    )
}

#[rustfmt::skip]
fn is_for_vectors(op: Opcode) -> bool {
    use Opcode::*;
    matches!(
        op,
        Vconst | Splat | ScalarToVector | Insertlane | Extractlane | Shuffle | Swizzle
        | Uload8x8 | Sload8x8 | Uload16x4 | Sload16x4 | Uload32x2 | Sload32x2
        | VanyTrue | VallTrue | VhighBits
        | AvgRound | UaddSat | SaddSat | UsubSat | SsubSat | SqmulRoundSat | IaddPairwise
        | SwidenLow | SwidenHigh | UwidenLow | UwidenHigh | Snarrow | Unarrow | Uunarrow
        | Fvdemote | FvpromoteLow
        | Blendv | X86Pshufb | X86Pmulhrsw | X86Pmaddubsw | X86Cvtt2dq
    )
}
