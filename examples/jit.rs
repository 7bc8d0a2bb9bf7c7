//! Builds an array loop, JIT-compiles it with stock Cranelift and with extfold, runs both, and
//! prints their code and speed side by side.
//!
//! ```sh
//! cargo run --release --example jit
//! ```

use std::time::Instant;

use anyhow::{Result, ensure};
use cranelift_codegen::Context;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I16, I32, I64};
use cranelift_codegen::ir::{AbiParam, InstBuilder, MemFlagsData};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Module, default_libcall_names};
use extfold_harness::{Arch, Listing};

type Gather = unsafe extern "C" fn(values: *const i16, indices: *const i32, n: i32) -> i64;

/// Builds this, with 32-bit indices as most front ends have them:
///
/// ```c
/// long sum = 0;
/// for (int i = 0; i < n; i++) sum += values[indices[i]] - values[i];
/// return sum;
/// ```
fn build_gather(module: &JITModule) -> Context {
    let mut ctx = module.make_context();
    ctx.func.signature.params = [I64, I64, I32].map(AbiParam::new).into();
    ctx.func.signature.returns = vec![AbiParam::new(I64)];
    let mut builder_ctx = FunctionBuilderContext::new();
    let mut b = FunctionBuilder::new(&mut ctx.func, &mut builder_ctx);
    let [entry, header, body, exit] = [(); 4].map(|()| b.create_block());
    let (sum, i) = (b.declare_var(I64), b.declare_var(I32));

    b.switch_to_block(entry);
    let [values, indices, n] = [I64, I64, I32].map(|ty| b.append_block_param(entry, ty));
    for (variable, ty) in [(sum, I64), (i, I32)] {
        let zero = b.ins().iconst(ty, 0);
        b.def_var(variable, zero);
    }
    b.ins().jump(header, &[]);

    b.switch_to_block(header);
    let (old_sum, old_i) = (b.use_var(sum), b.use_var(i));
    let more = b.ins().icmp(IntCC::SignedLessThan, old_i, n);
    b.ins().brif(more, body, &[], exit, &[]);

    b.switch_to_block(body);
    let mut element = |ty: cranelift_codegen::ir::Type, array, index| {
        let index = b.ins().sextend(I64, index);
        let offset = b.ins().imul_imm_s(index, i64::from(ty.bytes()));
        let address = b.ins().iadd(array, offset);
        b.ins().load(ty, MemFlagsData::trusted(), address, 0)
    };
    let index = element(I32, indices, old_i);
    let pair = [element(I16, values, index), element(I16, values, old_i)];
    let [gathered, own] = pair.map(|value| b.ins().sextend(I64, value));
    let difference = b.ins().isub(gathered, own);
    let new_sum = b.ins().iadd(old_sum, difference);
    let new_i = b.ins().iadd_imm_s(old_i, 1);
    b.def_var(sum, new_sum);
    b.def_var(i, new_i);
    b.ins().jump(header, &[]);

    b.switch_to_block(exit);
    b.ins().return_(&[old_sum]);
    b.seal_all_blocks();
    b.finalize(module.target_config());
    ctx
}

fn main() -> Result<()> {
    // This code is trusted, so it needs no defence against speculative loads.
    let flags = [("opt_level", "speed"), ("enable_heap_access_spectre_mitigation", "false")];
    let mut module = JITModule::new(JITBuilder::with_flags(&flags, default_libcall_names())?);

    let mut stock_ctx = build_gather(&module);
    let stock_id = module.declare_anonymous_function(&stock_ctx.func.signature)?;
    module.define_function(stock_id, &mut stock_ctx)?;

    let mut ctx = build_gather(&module);
    let id = module.declare_anonymous_function(&ctx.func.signature)?;
    let compiled = extfold::define_function(&mut module, id, &mut ctx)?; // The one changed call.

    module.finalize_definitions()?;
    if let Some(fallback) = compiled.report.fallback() {
        println!("Both columns are stock Cranelift's: {fallback}.\n");
    }
    if let (Some(arch), Some(code)) = (Arch::of(module.isa().triple()), stock_ctx.compiled_code()) {
        let stock = Listing::new(arch, &stock_ctx.func, code)?;
        let ours = Listing::new(arch, &ctx.func, &compiled.code)?;
        println!("{}", Listing::side_by_side(("cranelift", &stock), ("extfold", &ours)));
    }

    // SAFETY: both functions were built with this signature and the host's C convention.
    race([stock_id, id].map(|id| unsafe {
        std::mem::transmute::<*const u8, Gather>(module.get_finalized_function(id))
    }))
}

/// Checks both functions against Rust and times them in turns, so that noise hits them alike.
fn race(functions: [Gather; 2]) -> Result<()> {
    const N: i32 = 4096;
    const ROUNDS: usize = 2001;
    let values: Vec<i16> = (0..N).map(|i| (i * 7919) as i16).collect();
    let indices: Vec<i32> = (0..N).map(|i| i * i % N).collect();
    let terms = indices.iter().zip(&values);
    let expected: i64 =
        terms.map(|(&at, &own)| i64::from(values[at as usize]) - i64::from(own)).sum();

    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..ROUNDS {
        for (gather, times) in functions.iter().zip(&mut times) {
            let start = Instant::now();
            // SAFETY: both arrays have N elements, and every index is below N.
            let sum = unsafe { gather(values.as_ptr(), indices.as_ptr(), N) };
            times.push(start.elapsed());
            ensure!(sum == expected, "the sum is {sum}, not {expected}");
        }
    }
    let [stock, ours] = times.map(|mut times| {
        times.sort();
        times[ROUNDS / 2].as_secs_f64() * 1e9 / f64::from(N)
    });
    println!("Both return {expected}. Median time for each element:");
    println!("cranelift: {stock:.3} ns | extfold: {ours:.3} ns ({:.2} of stock's)", ours / stock);
    Ok(())
}
