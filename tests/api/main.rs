//! Tests of the library as an embedder uses it.

mod atomics;
mod compiled_code;
mod debugging;
mod determinism;
mod fallback;
mod frames;
mod inlining;
mod listings;
mod modules;
mod objects;
mod report;
mod settings;
mod sites;
mod support;
mod unwinding;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use cranelift_codegen::Context;
use cranelift_codegen::isa::{OwnedTargetIsa, TargetIsa};
use extfold::{Backend, Compiled, Options};
use extfold_harness::Arch;

/// Declarations that make a function fall back, and change nothing that it does.
const DYNAMIC_SLOT: &str =
    "gv0 = dyn_scale_target_const.i32x4\n dt0 = i32x4*gv0\n dss0 = explicit_dynamic_slot dt0";

fn context(text: &str) -> Context {
    Context::for_function(cranelift_reader::parse_functions(text).unwrap().remove(0))
}

/// Both architectures, in the quick tier and in full.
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

/// Builds `main.c` and `code.o` into `a.out` with a script in which `$CC` is the compiler, and runs
/// it. Returns what it prints.
fn run_with_c(arch: Arch, main: &str, object: &[u8], build: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("main.c"), main).unwrap();
    fs::write(folder.path().join("code.o"), object).unwrap();
    // The shell says which machine this is, as the test itself may be running under an emulator.
    let emulator = format!("[ $(uname -m) = {arch} ] || echo qemu-{arch} -L /usr/{arch}-linux-gnu");
    let script = format!("CC={arch}-linux-gnu-gcc; {build} && $({emulator}) ./a.out");
    let output = Command::new("sh").args(["-c", &script]).current_dir(&folder).output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{script}: {}\n{errors}", output.status);
    String::from_utf8(output.stdout).unwrap()
}

const LINK_STATICALLY: &str = "$CC -static main.c code.o";

/// The text of each of the project's filetests.
fn filetests() -> impl Iterator<Item = String> {
    fn below(folder: &Path) -> Vec<PathBuf> {
        let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
        paths.flat_map(|path| if path.is_dir() { below(&path) } else { vec![path] }).collect()
    }
    let paths = below(&Path::new(env!("CARGO_MANIFEST_DIR")).join("filetests"));
    paths.into_iter().map(|path| fs::read_to_string(path).unwrap())
}
