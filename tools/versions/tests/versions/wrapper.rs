//! The `TargetIsa` that wraps stock's, under Cranelift's own calls.

use std::sync::{Arc, Mutex};

use extfold::Options;

use super::carry::{TARGETS, isa, ours, parse, try_stock};
use super::jit::{JITBuilder, JITModule};
use super::modules::{fibonacci, host};
use super::records::{located, locations};
use super::this::cranelift_codegen::CompiledCode;
use super::this::cranelift_codegen::ir::Function;
use super::this::cranelift_codegen::isa::{self, CallConv, OwnedTargetIsa};
use super::this::cranelift_module::{Module, default_libcall_names};
use super::this::{wrap_isa, wrap_isa_with};

fn strict(stock: OwnedTargetIsa) -> OwnedTargetIsa {
    wrap_isa_with(stock, Options::new().strict(true).verify(true), |_, _| {})
}

pub fn try_wrapped(func: &Function, isa: &OwnedTargetIsa) -> Result<CompiledCode, String> {
    try_stock(func, &strict(isa.clone()))
}

pub fn wrapped_host() -> JITModule {
    let host = host();
    let stock = isa::Builder::from_target_isa(host.isa()).finish(host.isa().flags().clone());
    JITModule::new(JITBuilder::with_isa(strict(stock.unwrap()), default_libcall_names()))
}

#[test]
fn a_jit_program_runs_with_no_call_changed() {
    fibonacci(&mut wrapped_host(), |module, id, ctx| {
        module.define_function(id, ctx).unwrap();
        let code = ctx.compiled_code().unwrap();
        assert!(code.create_unwind_info(module.isa()).unwrap().is_some());
    });
}

#[test]
fn the_code_is_ours_with_all_its_records() {
    for triple in TARGETS.into_iter().chain(["x86_64-pc-windows-msvc"]) {
        let isa = isa(triple, &[]);
        assert_eq!(try_wrapped(&located(), &isa), Ok(ours(&located(), &isa)));
    }
}

/// The e-graph would remove the subtraction, and stock's canonicalization add a select.
#[test]
fn cranelift_does_no_work_first() {
    let text = "function %f(i64, f64) -> i64, f64 system_v {
        block0(v0: i64, v1: f64):
            v2 = isub v0, v0
            v3 = fadd v1, v1
            return v2, v3
        }";
    let (func, seen) = (parse(text), Arc::new(Mutex::new(String::new())));
    let (stock, note) = (isa("x86_64", &["enable_nan_canonicalization=true"]), seen.clone());
    let wrapped = wrap_isa_with(stock.clone(), Options::new(), move |func, _| {
        *note.lock().unwrap() = func.to_string();
    });
    assert_eq!(try_stock(&func, &wrapped), Ok(ours(&func, &stock)));
    assert_eq!(*seen.lock().unwrap(), func.to_string());
}

#[test]
fn a_fallback_is_reported_or_refused() {
    let mut func = located();
    func.signature.call_conv = CallConv::Winch;
    for stock in TARGETS.map(|triple| isa(triple, &[])) {
        assert!(try_wrapped(&func, &stock).unwrap_err().contains("`winch`"));
        assert_eq!(locations(&try_stock(&func, &wrap_isa(stock.clone())).unwrap()), [500, 7]);
        let (sender, reports) = std::sync::mpsc::channel();
        let wrapped = wrap_isa_with(stock, Options::new(), move |_, it| sender.send(it).unwrap());
        try_stock(&func, &wrapped).unwrap();
        assert!(reports.try_recv().unwrap().fallback().unwrap().reason.contains("`winch`"));
    }
}
