//! Stock-compiled code that calls a function of any signature with values from memory.

use anyhow::{Result, anyhow};
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{AbiParam, InstBuilder, MemFlagsData, Signature};
use cranelift_codegen::isa::{CallConv, OwnedTargetIsa, TargetIsa};
use cranelift_codegen::{CompiledCode, Context};

use crate::{catch_panic, configure};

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

/// Compiles `void trampoline(callee, values)`. The results overwrite the arguments.
pub(crate) fn compile(callee: &Signature, isa: &dyn TargetIsa) -> Result<CompiledCode> {
    let mut ctx = Context::new();
    ctx.func.signature = Signature::new(CallConv::SystemV);
    ctx.func.signature.params = vec![AbiParam::new(I64); 2];
    let signature = ctx.func.import_signature(callee.clone());
    let block = ctx.func.dfg.make_block();
    let address = ctx.func.dfg.append_block_param(block, I64);
    let values = ctx.func.dfg.append_block_param(block, I64);
    let mut cursor = FuncCursor::new(&mut ctx.func);
    cursor.insert_block(block);

    let flags = MemFlagsData::trusted();
    let offsets = || (0..).step_by(SLOT);
    let mut args = Vec::new();
    for (param, offset) in callee.params.iter().zip(offsets()) {
        let ty = param.value_type;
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
    for (result, offset) in cursor.func.dfg.inst_results(call).to_vec().into_iter().zip(offsets()) {
        cursor.ins().store(flags, result, values, offset);
    }
    cursor.ins().return_(&[]);

    catch_panic(|| {
        let code = ctx.compile(isa, &mut ControlPlane::default());
        code.cloned().map_err(|error| error.inner.to_string())
    })
    .flatten()
    .map_err(|cause| anyhow!("stock Cranelift cannot call a function of type {callee}: {cause}"))
}
