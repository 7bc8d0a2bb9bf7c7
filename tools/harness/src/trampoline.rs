//! Stock-compiled code that calls a function of any signature with values from memory.

use anyhow::{Result, anyhow};
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::types::{I64, I128};
use cranelift_codegen::ir::{
    AbiParam, ArgumentPurpose, Function, InstBuilder, MemFlagsData, Signature,
};
use cranelift_codegen::isa::{CallConv, OwnedTargetIsa, TargetIsa};
use cranelift_codegen::{CompiledCode, Context};

use crate::{Arch, Compile, catch_panic, configure};

/// The bytes that each argument and each result takes in the array of values.
pub(crate) const SLOT: usize = 16;

/// The ISA to compile trampolines with: the same ABI as `isa`, and no optimizer, which would narrow
/// the loads that bring in dirty upper bits.
pub(crate) fn isa_for(isa: &dyn TargetIsa) -> Result<OwnedTargetIsa> {
    let changes = [
        "opt_level=none",
        "enable_verifier=false",
        "regalloc_checker=false",
        "regalloc_algorithm=backtracking",
        "enable_probestack=false",
        "bb_padding_log2_minus_one=0",
    ];
    configure(isa, &changes)
}

/// Parameters that stock Cranelift puts where C puts the callee's, each with the index of its value.
/// The two differ on who gets the last integer register when an i128 passes it over.
fn as_in_c(callee: &Signature, isa: &dyn TargetIsa) -> Vec<(usize, AbiParam)> {
    let mut params = Vec::from_iter(callee.params.iter().copied().enumerate());
    let is_x64 = Arch::of(isa.triple()) == Some(Arch::X86_64);
    let words = |param: &AbiParam| match param.purpose {
        ArgumentPurpose::StructArgument(_) => 0,
        ArgumentPurpose::StructReturn if !is_x64 => 0,
        _ if param.value_type.is_int() => param.value_type.bytes().div_ceil(8),
        _ => 0,
    };
    let (mut used, last) = match (is_x64, callee.call_conv) {
        (true, CallConv::SystemV) => {
            // A pointer to the results that fit in no register comes first.
            let ints: u32 = callee.returns.iter().map(words).sum();
            let floats = callee.returns.iter().filter(|result| words(result) == 0).count();
            let most = 2 + u32::from(isa.flags().enable_llvm_abi_extensions());
            (u32::from(ints > most || floats > 2), 5)
        }
        (false, CallConv::SystemV | CallConv::WindowsFastcall | CallConv::AppleAarch64) => (0, 7),
        _ => return params,
    };
    let starts_even = !is_x64 && callee.call_conv != CallConv::AppleAarch64;
    for (at, param) in callee.params.iter().enumerate() {
        if param.value_type == I128 && used == last {
            if !is_x64 {
                params.insert(at, (at, AbiParam::new(I64)));
            } else if let Some(next) = callee.params[at..].iter().position(|it| words(it) == 1) {
                params[at..=at + next].rotate_right(1);
            }
            break;
        }
        used += words(param) + u32::from(starts_even && param.value_type == I128 && used % 2 == 1);
    }
    params
}

/// Compiles `void trampoline(callee, values)`. The results overwrite the arguments.
pub(crate) fn compile(
    callee: &Signature,
    isa: &dyn TargetIsa,
    with: Compile,
) -> Result<CompiledCode> {
    let mut ctx = Context::new();
    ctx.func.signature = Signature::new(CallConv::SystemV);
    ctx.func.signature.params = vec![AbiParam::new(I64); 2];
    let (slots, params): (Vec<_>, _) = as_in_c(callee, isa).into_iter().unzip();
    let signature = ctx.func.import_signature(Signature { params, ..callee.clone() });
    let block = ctx.func.dfg.make_block();
    let address = ctx.func.dfg.append_block_param(block, I64);
    let values = ctx.func.dfg.append_block_param(block, I64);
    let mut cursor = FuncCursor::new(&mut ctx.func);
    cursor.insert_block(block);

    let flags = MemFlagsData::trusted();
    let mut args = Vec::new();
    for (index, slot) in slots.into_iter().enumerate() {
        let ty = cursor.func.dfg.signatures[signature].params[index].value_type;
        let offset = (slot * SLOT) as i32;
        args.push(if ty.is_int() && ty.bits() < 64 {
            // `ireduce` emits nothing, so the rest of the slot stays in the register unless the
            // signature asks for an extension.
            let whole = cursor.ins().load(I64, flags, values, offset);
            cursor.ins().ireduce(ty, whole)
        } else {
            cursor.ins().load(ty, flags, values, offset)
        });
    }
    let call = cursor.ins().call_indirect(signature, address, &args);
    for (result, offset) in
        cursor.func.dfg.inst_results(call).to_vec().into_iter().zip((0..).step_by(SLOT))
    {
        cursor.ins().store(flags, result, values, offset);
    }
    cursor.ins().return_(&[]);

    catch_panic(|| with(&ctx.func, isa)).flatten().map_err(|cause| {
        anyhow!("stock Cranelift cannot call a function of type {callee}: {cause}")
    })
}

pub(crate) fn stock(func: &Function, isa: &dyn TargetIsa) -> Result<CompiledCode, String> {
    let mut ctx = Context::for_function(func.clone());
    let code = ctx.compile(isa, &mut ControlPlane::default());
    code.cloned().map_err(|error| error.inner.to_string())
}
