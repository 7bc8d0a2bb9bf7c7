//! LLVM as a peer: a kernel goes through clang, and comes back as code that the harness can run.

mod flow;
mod translate;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::x64;
use cranelift_codegen::{CompiledCode, MachBuffer, VCodeConstants};
use cranelift_object::object::{self, Object, ObjectSection};
use extfold_harness::Arch;

/// The first version whose pointers are opaque by default.
pub const OLDEST: u32 = 15;

const SCALAR_O2: &[&str] = &["-O2", "-fno-vectorize", "-fno-slp-vectorize", "-fno-unroll-loops"];
/// CLIF does not allow float operations to be fused, so LLVM may not either.
const UNFUSED: &str = "-ffp-contract=off";

/// Puts the function first, and its constants and jump tables after it, as Cranelift does.
const LINKER_SCRIPT: &str = "ENTRY(kernel) SECTIONS { .text 0x10000 : { *(.text.kernel) *(.text .text.*) *(.rodata .rodata.*) } }";

/// The linked code is position-independent, but AArch64's `adrp` lets it move only by whole pages.
const LOG2_PAGE: u8 = 12;

pub struct Compiled {
    pub code: CompiledCode,
    /// In the optimizer and the code generator, without starting, parsing and linking.
    pub time: Duration,
}

pub struct Clang {
    pub version: u32,
    path: PathBuf,
}

impl Clang {
    /// The newest `clang` or `clang-N` on `PATH`, if it is new enough.
    pub fn find() -> Option<Self> {
        let folders = env::var_os("PATH")?;
        let entries = env::split_paths(&folders).flat_map(fs::read_dir).flatten().flatten();
        let found = entries.filter_map(|entry| Self::at(&entry.path()));
        found.filter(|clang| clang.version >= OLDEST).max_by_key(|clang| clang.version)
    }

    fn at(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_str()?;
        if name != "clang" {
            name.strip_prefix("clang-")?.parse::<u32>().ok()?;
        }
        let output = Command::new(path).arg("-dumpversion").output().ok()?;
        let version = str::from_utf8(&output.stdout).ok()?.split('.').next()?.parse().ok()?;
        Some(Self { version, path: path.to_owned() })
    }

    /// The code of `%kernel`, followed by that of any of the others that it still calls.
    pub fn compile<'a>(
        &self,
        functions: impl Iterator<Item = &'a Function>,
        arch: Arch,
        has_vectors: bool,
    ) -> Result<Compiled> {
        let folder = tempfile::tempdir()?;
        let [source, script, linked] =
            ["kernel.ll", "kernel.ld", "kernel"].map(|name| folder.path().join(name));
        fs::write(&source, translate::translate(functions)?)?;
        fs::write(&script, LINKER_SCRIPT)?;
        // These match the kernels' `target` lines.
        let cpu = match arch {
            Arch::X86_64 => "-march=x86-64-v3",
            Arch::Aarch64 => "-march=armv8-a",
        };
        let output = Command::new(&self.path)
            .args([&format!("--target={arch}-linux-gnu"), cpu])
            .args(if has_vectors { &["-O3"] } else { SCALAR_O2 })
            .args([UNFUSED, "-ftime-report"])
            .args(["-w", "-fPIE", "-ffunction-sections", "-nostdlib", "-static", "-T"])
            .args([&script, &source])
            .arg("-o")
            .arg(&linked)
            .output()?;
        let errors = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "{} failed: {}", self.path.display(), errors.trim());

        let linked = fs::read(linked)?;
        let elf = object::File::parse(&*linked)?;
        let code = wrap(elf.section_by_name(".text").context("clang wrote no code")?.data()?);
        Ok(Compiled { code, time: time_in_passes(&errors).context("clang reported no time")? })
    }
}

/// The sum of the tables of passes in what `-ftime-report` prints.
fn time_in_passes(report: &str) -> Option<Duration> {
    let tables = report.split("Pass execution timing report").skip(1);
    let seconds = tables.map(|table| {
        let (_, total) = table.split_once("Total Execution Time: ")?;
        total.split_once(' ')?.0.parse::<f64>().ok()
    });
    seconds.sum::<Option<f64>>().filter(|&it| it > 0.0).map(Duration::from_secs_f64)
}

fn wrap(bytes: &[u8]) -> CompiledCode {
    // A buffer that holds only data works the same for any target.
    let mut buffer = MachBuffer::<x64::Inst>::new();
    buffer.set_log2_min_function_alignment(LOG2_PAGE);
    buffer.put_data(bytes);
    let buffer = buffer.finish(&VCodeConstants::default(), &mut ControlPlane::default());
    CompiledCode {
        buffer: buffer.apply_base_srcloc(Default::default()),
        vcode: None,
        value_labels_ranges: Default::default(),
        bb_starts: Vec::new(),
        bb_edges: Vec::new(),
    }
}
