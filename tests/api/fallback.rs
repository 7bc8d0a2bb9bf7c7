//! What extfold cannot compile goes to stock Cranelift, whole and visibly, or is an error.

use std::error::Error as _;

use cranelift_codegen::CodegenError;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::Opcode;
use cranelift_module::{Module, default_libcall_names};
use cranelift_object::{ObjectBuilder, ObjectModule};
use extfold::Error;
use extfold_harness::Arch::{self, Aarch64, X86_64};

use crate::{compile, context, isas, strict};

const CALLS_WINCH: &str = "
function %f(i32) -> i32 system_v {
    ss0 = explicit_slot 4, align = 4
    fn0 = u0:1() winch
block0(v0: i32):
    v1 = stack_addr.i64 ss0
    store notrap v0, v1
    call fn0()
    v2 = load.i32 notrap v1
    return v2
}";

/// Only lowering finds that it has no rule for the vector `umulhi`, once the passes have run.
const DECLINED_LATE: &str = "
function %f(i32x4, i32) -> i32x4, i32 system_v {
block0(v0: i32x4, v1: i32):
    v2 = iconst.i32 8
    v3 = imul v1, v2
    v4 = umulhi v0, v0
    return v4, v3
}";

/// What stock Cranelift gets wrong on a target: an operation, its operand's type and its result's,
/// and whether extfold has code of its own for it.
const STOCK_FAULTS: [(Arch, &str, &str, &str, bool); 11] = [
    (X86_64, "bitcast.i32x4 big v0", "i8x16", "i32x4", true),
    (Aarch64, "bitcast.i64 big v0", "i16x4", "i64", true),
    (X86_64, "atomic_cas.i128 big v1, v0, v0", "i128", "i128", true),
    (X86_64, "fcvt_from_sint.f32x2 v0", "i64x2", "f32x2", true),
    (X86_64, "fcvt_from_uint.f32x4 v0", "i16x4", "f32x4", true),
    (X86_64, "fcvt_from_sint.f32x4 v0", "i64x2", "f32x4", false),
    (X86_64, "fcvt_from_sint.f16x4 v0", "i32x4", "f16x4", false),
    (X86_64, "vany_true v0", "i8x8", "i8", true),
    (Aarch64, "uwiden_high v0", "i8x4", "i16x2", true),
    (Aarch64, "fpromote.f64 v0", "f16", "f64", true),
    (Aarch64, "fdemote.f32 v0", "f128", "f32", false),
];

const DOUBLE: &str = "function %f(i32) -> i32 {
block0(v0: i32):
    v1 = iadd v0, v0
    return v1
}";

#[test]
fn a_fallback_is_exactly_stocks_code_and_says_why() {
    let dynamic = DOUBLE.replace("block0", &format!("{}\nblock0", crate::DYNAMIC_SLOT));
    for (text, word) in [(CALLS_WINCH, "winch"), (&dynamic, "dynamic")] {
        for (_, isa) in isas() {
            let ours = extfold::compile(&mut context(text), &*isa).unwrap();
            let mut ctx = context(text);
            let stock = ctx.compile(&*isa, &mut ControlPlane::default()).unwrap();
            assert_eq!(ours.code.buffer, stock.buffer);
            let reason = &ours.report.fallback().unwrap().reason;
            assert!(reason.contains(word), "{reason}");
        }
    }
}

#[test]
fn strict_mode_names_the_instruction_and_leaves_the_function_alone() {
    let cases = [(CALLS_WINCH, Opcode::Call), (DECLINED_LATE, Opcode::Umulhi)];
    for (text, opcode) in cases {
        for (_, isa) in isas() {
            let mut ctx = context(text);
            let error = strict().compile(&mut ctx, &*isa).unwrap_err();
            let Error::Unsupported(fallback) = &error else { panic!("{error}") };
            assert_eq!(ctx.func.dfg.insts[fallback.inst.unwrap()].opcode(), opcode);
            assert_eq!(ctx.func, context(text).func);
            assert!(matches!(error.into(), CodegenError::Unsupported(_)));
        }
    }
}

/// Stock would fold the sum of zero, and on AArch64 the exchange is mended before stock gets it.
#[test]
fn the_function_is_left_as_it_was_given() {
    let work = "v5 = iconst.i32 0\n v6 = iadd v0, v5\n v7 = atomic_cas v1, v6, v0\n v2 = load";
    let falling_back = CALLS_WINCH.replace("v2 = load", work);
    let our_own = falling_back.replace("winch", "system_v");
    for (text, falls_back) in [(our_own, false), (falling_back, true)] {
        for (_, isa) in isas() {
            let mut ctx = context(&text);
            let compiled = extfold::compile(&mut ctx, &*isa).unwrap();
            assert_eq!(compiled.report.fallback().is_some(), falls_back);
            assert_eq!(ctx.func, context(&text).func);

            let builder = ObjectBuilder::new(isa, "f", default_libcall_names()).unwrap();
            let mut module = ObjectModule::new(builder);
            let mut ctx = context(&text);
            let id = module.declare_anonymous_function(&ctx.func.signature).unwrap();
            module.declare_anonymous_function(&ctx.func.signature).unwrap();
            let compiled = extfold::define_function(&mut module, id, &mut ctx).unwrap();
            assert_eq!(compiled.report.fallback().is_some(), falls_back);
            assert_eq!(ctx.func, context(&text).func);
        }
    }
}

#[test]
fn what_stock_gets_wrong_is_our_code_or_an_error_that_names_it() {
    for (arch, operation, from, to, has_own_code) in STOCK_FAULTS {
        let mut flags = vec!["enable_llvm_abi_extensions"];
        flags.extend((arch == X86_64).then_some("has_cmpxchg16b"));
        let isa = arch.isa(&flags).unwrap();
        let opcode = operation.split(['.', ' ']).next().unwrap();
        for (call_conv, falls_back) in [("system_v", false), ("winch", true)] {
            let text = format!(
                "function %f({from}, i64) -> {to} system_v {{
                    fn0 = u0:1() {call_conv}
                block0(v0: {from}, v1: i64):
                    call fn0()
                    v2 = {operation}
                    return v2
                }}"
            );
            match (extfold::compile(&mut context(&text), &*isa), has_own_code && !falls_back) {
                (Ok(compiled), true) => assert_eq!(compiled.report.fallback(), None),
                (Err(Error::Codegen(CodegenError::Unsupported(message))), false) => {
                    let (why, fault) = message.split_once("code is wrong for").expect(&message);
                    assert!(fault.contains(opcode), "{message}");
                    assert_eq!(why.contains("winch"), falls_back, "{message}");
                }
                (other, _) => panic!("{arch}: {text}\n{:?}", other.map(|code| code.report)),
            }
        }
    }
}

#[test]
fn another_architecture_or_pointer_width_falls_back() {
    for triple in ["riscv64", "aarch64-unknown-linux-gnu_ilp32"] {
        let flags = isas().next().unwrap().1.flags().clone();
        let isa = cranelift_codegen::isa::lookup_by_name(triple).unwrap().finish(flags).unwrap();
        let compiled = extfold::compile(&mut context(DOUBLE), &*isa).unwrap();
        assert!(compiled.report.fallback().is_some(), "{triple}");
        assert!(matches!(
            strict().compile(&mut context(DOUBLE), &*isa),
            Err(Error::Unsupported(_))
        ));
    }
}

#[test]
fn invalid_ir_is_a_verifier_error_and_the_backend_goes_on() {
    for (_, isa) in isas() {
        let mut backend = strict();
        let error = backend.compile(&mut context(&DOUBLE.replace("-> i32", "-> i64")), &*isa);
        assert!(matches!(error, Err(Error::Codegen(CodegenError::Verifier(_)))), "{error:?}");
        let error = error.unwrap_err();
        assert!(matches!(error.source().unwrap().downcast_ref(), Some(CodegenError::Verifier(_))));
        let after = backend.compile(&mut context(DOUBLE), &*isa).unwrap();
        assert_eq!(after.code.buffer, compile(DOUBLE, &*isa).1.code.buffer);
    }
}
