//! Stock Cranelift as the oracle, and the cases in which it is none.

use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::types::{F16, F128, I128};
use cranelift_codegen::ir::{Endianness, Function, Opcode};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::{CompiledCode, Context};
use extfold_harness::{Arch, catch_panic};

use crate::cases::{Case, Form};

pub fn compile(func: &Function, isa: &dyn TargetIsa) -> Result<CompiledCode, String> {
    let mut ctx = Context::for_function(func.clone());
    catch_panic(|| {
        let code = ctx.compile(isa, &mut ControlPlane::default());
        code.cloned().map_err(|error| error.inner.to_string())
    })
    .flatten()
}

/// Why stock's code for the case is wrong, if it is. Ours is then not compared with it.
pub fn fault(case: &Case, arch: Arch, isa: &dyn TargetIsa) -> Option<&'static str> {
    use Arch::{Aarch64, X86_64};
    use Opcode::*;
    let (dfg, layout) = (&case.functions[0].dfg, &case.functions[0].layout);
    let mut insts = layout.block_insts(layout.entry_block()?);
    let inst = insts.rfind(|&inst| dfg.insts[inst].opcode() == case.op)?;
    let from = dfg.value_type(*dfg.inst_args(inst).last()?);
    let to = dfg.value_type(*dfg.inst_results(inst).first()?);
    let order = dfg.insts[inst].memflags_data(dfg).and_then(|flags| flags.explicit_endianness());
    let reshapes = (from.lane_count(), from.lane_bits()) != (to.lane_count(), to.lane_bits());
    let has_avx =
        || isa.isa_flags().iter().any(|f| f.name == "has_avx" && f.as_bool() == Some(true));

    Some(match (arch, case.op) {
        (X86_64, FcvtFromSint | FcvtFromUint)
            if reshapes && (from.is_vector() || to.is_vector()) =>
        {
            "cases not compared: stock converts lanes as if they had the same number and width"
        }
        (X86_64, AtomicCas) if to == I128 && order == Some(Endianness::Big) => {
            "cases not compared: stock ignores the byte order of `atomic_cas.i128`"
        }
        (_, Bitcast) if reshapes && order == Some(Endianness::Big) => {
            "cases not compared: stock ignores the byte order of a `bitcast`"
        }
        (X86_64, Fcmp) if from.is_vector() && case.form == Form::Memory && !has_avx() => {
            "cases not compared: stock's `cmpps` and `cmppd` fault on an unaligned load"
        }
        (X86_64, VanyTrue) if from.bits() == 16 => {
            "cases not compared: stock's `vany_true` reads the garbage above a short vector"
        }
        (Aarch64, SwidenHigh | UwidenHigh) if from.bits() < 64 => {
            "cases not compared: stock widens the garbage above a short vector"
        }
        (Aarch64, Fpromote | Fdemote) if matches!(from, F16 | F128) => {
            "cases not compared: stock converts an f16 as an f32, and an f128 as an f64"
        }
        _ => return None,
    })
}
