//! A JIT program, as an embedder would write it.

use super::carry::parse;
use super::jit::{JITBuilder, JITModule};
use super::this;
use super::this::cranelift_codegen::Context;
use super::this::cranelift_module::{FuncId, Module, default_libcall_names};

const FIBONACCI: &str = "function u0:0(i64) -> i64 system_v {
    fn0 = colocated u0:0(i64) -> i64 system_v
block0(v0: i64):
    v1 = iconst.i64 2
    v2 = icmp ult v0, v1
    brif v2, block1, block2
block1:
    return v0
block2:
    v3 = iconst.i64 1
    v4 = isub v0, v3
    v5 = call fn0(v4)
    v6 = isub v0, v1
    v7 = func_addr.i64 fn0
    v8 = call_indirect sig0, v7(v6)
    v9 = iadd v5, v8
    return v9
}";

pub fn host() -> JITModule {
    let flags = [("opt_level", "speed"), ("preserve_frame_pointers", "true")];
    JITModule::new(JITBuilder::with_flags(&flags, default_libcall_names()).unwrap())
}

pub fn declare(module: &mut JITModule, text: &str) -> (FuncId, Context) {
    let func = parse(text);
    (module.declare_anonymous_function(&func.signature).unwrap(), Context::for_function(func))
}

/// The function must take one integer and return one.
pub fn call(module: &mut JITModule, id: FuncId, arg: i64) -> i64 {
    module.finalize_definitions().unwrap();
    let address = module.get_finalized_function(id);
    // SAFETY: each function that the tests call has this signature.
    unsafe { std::mem::transmute::<*const u8, extern "C" fn(i64) -> i64>(address)(arg) }
}

pub fn fibonacci(module: &mut JITModule, define: impl Fn(&mut JITModule, FuncId, &mut Context)) {
    let (id, mut ctx) = declare(module, FIBONACCI);
    define(module, id, &mut ctx);
    assert_eq!(call(module, id, 20), 6765);
}

#[test]
fn a_jit_program_runs() {
    fibonacci(&mut host(), |module, id, ctx| {
        assert_eq!(this::define_function(module, id, ctx).unwrap().report.fallback(), None);
    });
}
