//! Decides, before anything is changed, whether a function needs stock Cranelift.
//!
//! Whatever opcode, type, convention or setting the backend does not honour is named here. Nothing
//! is ignored.

mod wide;

use cranelift_codegen::ir::types::{I64, I128};
use cranelift_codegen::ir::{AbiParam, ArgumentPurpose, Function, Inst, Opcode, Signature, Type};
use cranelift_codegen::isa::{CallConv, TargetIsa};

use crate::Fallback;
use crate::clif::is_word;
use crate::machine::{Convention, StackLimit, Target};

pub(crate) fn check<T: Target>(
    target: &T,
    isa: &dyn TargetIsa,
    func: &Function,
) -> Result<(), Fallback> {
    let support = Support { target, isa, func };
    support.function().map_err(|reason| Fallback { reason, inst: None })?;
    for block in func.layout.blocks() {
        for &param in func.dfg.block_params(block) {
            check_type(func.dfg.value_type(param))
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
        let func = self.func;
        refuse_if(!func.dynamic_stack_slots.is_empty(), "dynamic stack slots")?;
        refuse_if(func.layout.entry_block().is_none(), "a function with no blocks")?;
        let convention = self.signature(&func.signature)?;
        refuse_if(
            func.stack_limit.is_some() && StackLimit::of(func, &convention).is_none(),
            "a `stack_limit` that is not loaded from a `vmctx` in a register",
        )
    }

    /// Apart from `winch`, stock Cranelift refuses these too, in its own words.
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
        if !is_lowered(op) && !is_for_vectors(op) {
            return Err(format!("the opcode `{op}`"));
        }
        for &result in dfg.inst_results(inst) {
            check_type(dfg.value_type(result))?;
        }
        wide::check(self.target, dfg, inst)?;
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
        let may_call_libm =
            matches!(op, Ceil | Floor | Trunc | Nearest | Fma | Shuffle | Swizzle | X86Pshufb);
        if copies_struct || may_call_libm && T::CALLS_LIBM {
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

fn check_type(ty: Type) -> Verdict {
    if ty.is_vector() && ty.bits() <= 128 {
        return Ok(());
    }
    if is_word(ty) || ty == I128 || ty.is_float() {
        Ok(())
    } else {
        Err(format!("the type `{ty}`"))
    }
}

#[rustfmt::skip]
fn is_lowered(op: Opcode) -> bool {
    use Opcode::*;
    matches!(
        op,
        Jump | Brif | BrTable | Return | Call | CallIndirect | FuncAddr | SymbolValue | StackAddr
        | ReturnCall | ReturnCallIndirect | TlsValue | GetPinnedReg | SetPinnedReg | SequencePoint
        | GetFramePointer | GetStackPointer | GetReturnAddress
        | Debugtrap | Trap | Trapz | Trapnz | Nop
        | Load | Uload8 | Sload8 | Uload16 | Sload16 | Uload32 | Sload32
        | Store | Istore8 | Istore16 | Istore32
        | AtomicLoad | AtomicStore | AtomicRmw | AtomicCas | Fence | Iconcat | Isplit
        | Iconst | F16const | F32const | F64const | F128const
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
