//! Decides what needs stock Cranelift.
//!
//! That is so for what `docs/support.md` lists, and for what stock Cranelift cannot compile either,
//! which it is left to refuse in its own words. Nothing is ignored.

use cranelift_codegen::ir::types::{F16, F128, I64, I128};
use cranelift_codegen::ir::{DataFlowGraph, Endianness, Inst, Opcode, Type};

use super::{Verdict, cranelift_codegen};
use crate::ir::{self, ArgumentPurpose, CallConv, Signature};
use crate::mir::{Convention, Target};
use crate::opt::Costs;
use crate::settings::Settings;

/// What import asks of a target.
#[derive(Clone, Copy)]
pub(in super::super) struct Abi<'a> {
    pub costs: &'a dyn Costs,
    pub convention: &'a dyn Fn(CallConv) -> Option<Convention>,
    struct_arguments: bool,
    calls_libm: bool,
    wide_atomics: bool,
    thread_locals: bool,
}

pub(super) fn refuse_if(unsupported: bool, what: &str) -> Verdict {
    if unsupported { Err(what.to_owned()) } else { Ok(()) }
}

impl<'a> Abi<'a> {
    pub fn of<T: Target>(
        target: &'a T,
        convention: &'a dyn Fn(CallConv) -> Option<Convention>,
        settings: &Settings,
    ) -> Self {
        Self {
            costs: target,
            convention,
            struct_arguments: T::STRUCT_ARGUMENTS,
            calls_libm: T::CALLS_LIBM,
            wide_atomics: target.has_wide_atomics(),
            thread_locals: target.thread_local(settings.tls_model).is_some(),
        }
    }

    pub(super) fn check_signature(
        &self,
        convention: &Convention,
        signature: &Signature,
        settings: &Settings,
    ) -> Verdict {
        let mut has_struct = false;
        for param in signature.params.iter().chain(&signature.returns).filter(|it| it.is_struct()) {
            if let ArgumentPurpose::StructArgument(len) = param.purpose {
                refuse_if(len % 8 != 0, "a struct argument that is not whole words")?;
                refuse_if(!self.struct_arguments, "struct arguments on this target")?;
            }
            refuse_if(param.value_type != ir::types::I64, "a struct without a pointer")?;
            has_struct = true;
        }
        // Every convention has a register for one plain result.
        let is_plain =
            signature.returns.iter().map(|it| it.value_type.bytes().div_ceil(8)).sum::<u32>() < 2;
        if is_plain && !has_struct && !signature.params.spilled() {
            return Ok(());
        }
        let has_sret = signature.special_param_index(ArgumentPurpose::StructReturn).is_some();
        refuse_if(has_sret && !signature.returns.is_empty(), "results beside an `sret`")?;
        refuse_if(signature.returns.iter().any(|it| it.is_struct()), "a struct among the results")?;
        refuse_if(convention.exceeds_limit(signature), "so many arguments or results")?;
        refuse_if(
            !settings.implicit_sret && convention.returns_on_stack(signature),
            "more results than registers without `enable_multi_ret_implicit_sret`",
        )
    }

    /// The copy that an argument refers to would have to outlive our frame.
    pub(super) fn check_tail_call(&self, signature: &Signature) -> Verdict {
        let copies = |convention: Convention| convention.passes_by_reference(signature);
        let copies = (self.convention)(signature.call_conv).is_some_and(copies);
        refuse_if(copies, "a tail call with an argument by reference")
    }

    pub(super) fn check_libcalls(&self, settings: &Settings) -> Verdict {
        let convention = settings.libcall_conv.and_then(self.convention);
        refuse_if(convention.is_none(), "this `libcall_call_conv`")
    }

    /// What only some targets and settings have. `op` is that of the instruction.
    #[inline]
    pub(super) fn check_opcode(
        &self,
        op: ir::Opcode,
        dfg: &DataFlowGraph,
        inst: Inst,
        settings: &Settings,
    ) -> Verdict {
        use ir::Opcode::*;
        match op {
            TlsValue => refuse_if(!self.thread_locals, "this `tls_model`"),
            Ceil | Floor | Trunc | Nearest | Fma | Shuffle | Swizzle | X86Pshufb | Bitcast
                if self.calls_libm =>
            {
                self.check_libcalls(settings)
            }
            AtomicLoad | AtomicStore | AtomicRmw | AtomicCas | Iconcat | Isplit => {
                self.check_types(dfg, inst)
            }
            _ => Ok(()),
        }
    }

    /// What can be done with i128, f16 and f128, atomically, and in big-endian order.
    pub(super) fn check_types(&self, dfg: &DataFlowGraph, inst: Inst) -> Verdict {
        use Opcode::*;
        let op = dfg.insts[inst].opcode();
        let is_atomic = is_atomic(op);
        let is_big = || {
            let flags = dfg.insts[inst].memflags_data(dfg);
            flags.is_some_and(|flags| flags.explicit_endianness() == Some(Endianness::Big))
        };
        if op == Bitcast {
            return Ok(());
        }
        if op == AtomicCas && dfg.ctrl_typevar(inst) == I128 && self.wide_atomics {
            return Ok(());
        }
        refuse_if(is_atomic && is_big(), "a big-endian atomic access")?;
        if matches!(op, Iconcat | Isplit)
            && dfg.value_type(dfg.first_result(inst)) != limb_result(op)
        {
            return Err(format!("`{op}` of anything but an i128"));
        }
        for &value in dfg.inst_args(inst).iter().chain(dfg.inst_results(inst)) {
            let ty = dfg.value_type(value);
            let is_lowered = match ty {
                I128 if is_atomic => self.wide_atomics,
                I128 => carries_bits(op) || computes_with_i128(op),
                F16 => {
                    carries_bits(op)
                        || sets_sign(op)
                        || op == Fpromote
                        || matches!(
                            op,
                            F16const | Splat | ScalarToVector | Insertlane | Extractlane
                        )
                }
                F128 => carries_bits(op) || sets_sign(op) || op == F128const,
                _ => continue,
            };
            if !is_lowered {
                return Err(format!("`{op}` with the type `{ty}`"));
            }
            if is_big() {
                return Err(format!("a big-endian access of the type `{ty}`"));
            }
        }
        Ok(())
    }
}

fn is_atomic(op: Opcode) -> bool {
    matches!(op, Opcode::AtomicLoad | Opcode::AtomicStore | Opcode::AtomicRmw | Opcode::AtomicCas)
}

fn limb_result(op: Opcode) -> Type {
    if op == Opcode::Iconcat { I128 } else { I64 }
}

/// Whether the operation is the same whatever the bits mean.
#[rustfmt::skip]
fn carries_bits(op: Opcode) -> bool {
    use Opcode::*;
    op.is_call() || op.is_terminator() || matches!(
        op,
        Load | Store | Select | SelectSpectreGuard | Band | Bor | Bxor | Bnot | Bitselect
    )
}

fn sets_sign(op: Opcode) -> bool {
    matches!(op, Opcode::Fneg | Opcode::Fabs | Opcode::Fcopysign)
}

#[rustfmt::skip]
fn computes_with_i128(op: Opcode) -> bool {
    use Opcode::*;
    matches!(
        op,
        Trapz | Trapnz | Icmp | Bmask | Iconcat | Isplit | Ireduce | Uextend | Sextend
        | Iadd | Isub | Ineg | Iabs | Imul | Smin | Umin | Smax | Umax
        | UaddOverflow | SaddOverflow | UsubOverflow | SsubOverflow
        | Rotl | Rotr | Ishl | Ushr | Sshr | Bitrev | Clz | Cls | Ctz | Bswap | Popcnt
        | FcvtFromSint | FcvtFromUint
    )
}
