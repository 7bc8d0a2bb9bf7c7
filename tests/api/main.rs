//! Tests of the library as an embedder uses it.

mod atomics;
mod compiled_code;
mod determinism;
mod fallback;
mod modules;

use cranelift_codegen::Context;
use cranelift_codegen::isa::{OwnedTargetIsa, TargetIsa};
use extfold::{Backend, Compiled, Options};
use extfold_harness::Arch;

fn context(text: &str) -> Context {
    Context::for_function(cranelift_reader::parse_functions(text).unwrap().remove(0))
}

/// Both architectures, with and without the optimizer.
fn isas() -> impl Iterator<Item = (Arch, OwnedTargetIsa)> {
    Arch::ALL.into_iter().flat_map(|arch| {
        ["opt_level=none", "opt_level=speed"]
            .map(|level| (arch, arch.isa(&[level, "regalloc_checker"]).unwrap()))
    })
}

/// A backend whose code is certainly extfold's own.
fn strict() -> Backend {
    Backend::new(Options::new().strict(true))
}

fn compile(text: &str, isa: &dyn TargetIsa) -> (Context, Compiled) {
    let mut ctx = context(text);
    let compiled = strict().compile(&mut ctx, isa).unwrap();
    (ctx, compiled)
}
