//! Finds what stock Cranelift is known to compile to wrong code.
//!
//! A function that holds any of it never falls back. `docs/support.md` names the cases.

use cranelift_codegen::ir::types::{F16, F128, I128};
use cranelift_codegen::ir::{DataFlowGraph, Endianness, Function, Inst, Opcode};
use cranelift_codegen::isa::TargetIsa;
use target_lexicon::Architecture::{Aarch64, X86_64, X86_64h};

use super::{cranelift_codegen, instructions};

/// Names the first such construct in the function.
pub(crate) fn stock_fault(isa: &dyn TargetIsa, func: &Function) -> Option<String> {
    let mut insts = instructions(func);
    let in_operation = insts.find_map(|inst| {
        let what = operation(isa, &func.dfg, inst)?;
        Some(format!("{what}, in `{}`", func.dfg.display_inst(inst)))
    });
    in_operation.or_else(|| super::frames::stock_frame_fault(isa, func))
}

/// The faults that lie in one operation on values.
fn operation(isa: &dyn TargetIsa, dfg: &DataFlowGraph, inst: Inst) -> Option<&'static str> {
    use Opcode::*;
    let from = dfg.value_type(*dfg.inst_args(inst).last()?);
    let to = dfg.value_type(*dfg.inst_results(inst).first()?);
    let order = dfg.insts[inst].memflags_data(dfg).and_then(|flags| flags.explicit_endianness());
    let is_big = order == Some(Endianness::Big);
    let regroups = from.lane_count() != to.lane_count();
    let resizes_lanes = to.is_vector() && from.lane_bits() != to.lane_bits();

    Some(match (isa.triple().architecture, dfg.insts[inst].opcode()) {
        // Stock ignores the byte order of these two.
        (X86_64 | X86_64h, AtomicCas) if is_big && to == I128 => "a big-endian `atomic_cas.i128`",
        (X86_64 | X86_64h | Aarch64(_), Bitcast) if is_big && regroups => {
            "a big-endian `bitcast` to another number of lanes"
        }
        // It converts as if the number and the width were the same.
        (X86_64 | X86_64h | Aarch64(_), FcvtFromSint | FcvtFromUint) if regroups => {
            "a conversion to another number of lanes"
        }
        (X86_64 | X86_64h, FcvtFromSint | FcvtFromUint) if resizes_lanes => {
            "a conversion to lanes of another width"
        }
        // It reads the garbage above the vector.
        (X86_64 | X86_64h, VanyTrue) if from.min_bits() < 128 => {
            "`vany_true` of a vector under 128 bits"
        }
        (Aarch64(_), SwidenHigh | UwidenHigh) if from.min_bits() < 64 => {
            "widening the high half of a vector under 64 bits"
        }
        // It takes the operand for an `f32` or an `f64`.
        (Aarch64(_), Fpromote) if from == F16 => "`fpromote` of an `f16`",
        (Aarch64(_), Fdemote) if from == F128 => "`fdemote` of an `f128`",
        _ => return None,
    })
}
