//! What falls back meets none of the known faults of stock's optimizer.

use super::carry::{TARGETS, isa, parse, stock};
use super::jit::JITModule;
use super::modules::{call, declare, host};
use super::records::{located, locations};
use super::this;
use super::this::cranelift_codegen::Context;
use super::this::cranelift_codegen::isa::CallConv;
use super::this::cranelift_module::FuncId;

#[test]
fn a_fallback_is_stocks_code_without_its_optimizer() {
    let mut func = located();
    func.signature.call_conv = CallConv::Winch;
    let dead = parse(
        "function %f(i64) -> i64 winch {
        block0(v0: i64):
            v1 = isub v0, v0
            v2 = imul v1, v0
            return v2
        }",
    );
    for triple in TARGETS {
        let compile = |func: &_| {
            let mut ctx = Context::for_function(Clone::clone(func));
            let compiled = this::compile(&mut ctx, &*isa(triple, &[])).unwrap();
            assert!(compiled.report.fallback().unwrap().reason.contains("`winch`"));
            compiled.code
        };
        assert_eq!(locations(&compile(&func)), [500, 7]);
        let at = |level| stock(&dead, &isa(triple, &[level])).code_buffer().to_vec();
        assert_eq!(compile(&dead).code_buffer(), at("opt_level=none"));
        assert_ne!(at("opt_level=none"), at("opt_level=speed"));
    }
}

/// Defines a function whose body follows a `try_call`, so that the module compiles it.
fn define(body: &str) -> Result<(JITModule, FuncId, Vec<u8>), String> {
    let mut module = host();
    let (id, mut ctx) = declare(&mut module, "function %f() system_v {\n block0:\n return\n }");
    this::define_function(&mut module, id, &mut ctx).unwrap();
    let text = format!(
        "function %f(i64) -> i64 system_v {{
            region0 = 0 \"cells\"
            sig0 = () system_v
            fn0 = colocated u0:0 sig0
        block0(v0: i64):
            try_call fn0(), sig0, block1, [ default: block9 ]
        block9:
            trap user1
        block1:
            {body}
        }}"
    );
    let (id, mut ctx) = declare(&mut module, &text);
    let compiled = this::define_function(&mut module, id, &mut ctx).map_err(|it| it.to_string())?;
    assert!(compiled.report.fallback().unwrap().reason.contains("exception table"));
    assert_eq!(ctx.func, parse(&text));
    Ok((module, id, compiled.code.code_buffer().to_vec()))
}

fn in_module(body: &str, arg: i64) -> Result<i64, String> {
    define(body).map(|(mut module, id, _)| call(&mut module, id, arg))
}

#[test]
fn a_load_without_a_region_sees_a_store_with_one() {
    let body = "v1 = load.i64 notrap v0
        v2 = iconst.i64 77
        store notrap region0 v2, v0
        v3 = load.i64 notrap v0
        v4 = iadd v1, v3
        return v4";
    let mut cell = 100_i64;
    assert_eq!(in_module(body, &raw mut cell as i64), Ok(177));
}

#[test]
fn a_pair_of_shifts_takes_its_count_modulo_the_width() {
    let body = "v1 = iconst.i64 -8
        v2 = ireduce.i8 v0
        v3 = ishl v2, v1
        v4 = sshr v3, v1
        v5 = sextend.i64 v4
        return v5";
    assert_eq!(in_module(body, -77), Ok(-77));
}

/// It cannot be run to an end, so the store is found by its constant.
#[test]
fn a_store_before_an_endless_loop_is_made() {
    let body = "v1 = iconst.i64 0x7777
        store notrap region0 v1, v0
        brif v0, block2, block3
    block2:
        jump block2
    block3:
        store notrap region0 v0, v0
        return v0";
    let (_, _, code) = define(body).unwrap();
    let is_movz =
        |word: &[u8]| u32::from_le_bytes(word.try_into().unwrap()) >> 5 & 0xffff == 0x7777;
    assert!(code.windows(2).any(|bytes| bytes == [0x77; 2]) || code.chunks_exact(4).any(is_movz));
}

#[test]
fn what_cannot_be_mended_is_refused_by_name() {
    let body = "v1 = bitcast.i16x4 little v0
        v2 = isub v1, v1
        v3 = bitcast.i64 little v2
        return v3";
    let error = in_module(body, 1).unwrap_err();
    assert!(error.contains("under 128 bits") && error.contains("isub"), "{error}");
}
