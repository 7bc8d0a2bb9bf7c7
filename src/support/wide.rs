//! What can be done with i128, f16 and f128, atomically, and in big-endian order.

use cranelift_codegen::ir::types::{F16, F128, I64, I128};
use cranelift_codegen::ir::{DataFlowGraph, Endianness, Inst, Opcode, Type};

use super::{Verdict, refuse_if};
use crate::machine::Target;

pub(super) fn check(target: &impl Target, dfg: &DataFlowGraph, inst: Inst) -> Verdict {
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
    if op == AtomicCas && dfg.ctrl_typevar(inst) == I128 && target.has_wide_atomics() {
        return Ok(());
    }
    refuse_if(is_atomic && is_big(), "a big-endian atomic access")?;
    if matches!(op, Iconcat | Isplit) && dfg.value_type(dfg.first_result(inst)) != limb_result(op) {
        return Err(format!("`{op}` of anything but an i128"));
    }
    for &value in dfg.inst_args(inst).iter().chain(dfg.inst_results(inst)) {
        let ty = dfg.value_type(value);
        let is_lowered = match ty {
            I128 if is_atomic => target.has_wide_atomics(),
            I128 => carries_bits(op) || computes_with_i128(op),
            F16 => {
                carries_bits(op)
                    || sets_sign(op)
                    || op == Fpromote
                    || matches!(op, F16const | Splat | ScalarToVector | Insertlane | Extractlane)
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

pub(super) fn is_atomic(op: Opcode) -> bool {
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
