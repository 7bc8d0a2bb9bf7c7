//! What extfold cannot compile goes to stock Cranelift, whole and visibly, or is an error.

use cranelift_codegen::CodegenError;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::Opcode;
use extfold::Error;

use crate::{compile, context, isas, strict};

const TRY_CALL: &str = "
function %f(i64) -> i64 system_v {
    sig0 = () system_v
    fn0 = u0:1 sig0
block0(v0: i64):
    v1 = iadd v0, v0
    try_call fn0(), sig0, block1, [ default: block2(exn0) ]
block1:
    return v0
block2(v2: i64):
    return v2
}";

const STACK_MAP: &str = "
function %f(i32) -> i32 system_v {
    ss0 = explicit_slot 4, align = 4
    fn0 = u0:1() system_v
block0(v0: i32):
    v1 = stack_addr.i64 ss0
    store notrap v0, v1
    call fn0(), stack_map=[i32 @ ss0+0]
    v2 = load.i32 notrap v1
    return v2
}";

const BIG_BITCAST: &str = "
function %f(i8x16) -> i32x4 system_v {
block0(v0: i8x16):
    v1 = bitcast.i32x4 big v0
    return v1
}";

const DOUBLE: &str = "function %f(i32) -> i32 {
block0(v0: i32):
    v1 = iadd v0, v0
    return v1
}";

#[test]
fn a_fallback_is_exactly_stocks_code_and_says_why() {
    for (text, word) in [(TRY_CALL, "try_call"), (STACK_MAP, "stack map")] {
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
    let cases =
        [(TRY_CALL, Opcode::TryCall), (STACK_MAP, Opcode::Call), (BIG_BITCAST, Opcode::Bitcast)];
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
        let after = backend.compile(&mut context(DOUBLE), &*isa).unwrap();
        assert_eq!(after.code.buffer, compile(DOUBLE, &*isa).1.code.buffer);
    }
}
