//! Wasmtime with extfold as its backend. Start it through the script `run`, which applies the hook.

mod bench;
mod compile;
mod debug;
mod exec;
mod fuzz;
mod hook;
mod mode;
mod profile;
mod spec;
mod traps;
mod usage;
mod workers;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;
use wasmtime_wasi::WasiCtxBuilder;

use crate::compile::{Choices, Target, precompile_as};
use crate::hook::Backend;
use crate::mode::Mode;

/// Wasmtime with extfold as its backend.
#[derive(Parser)]
#[command(bin_name = "run")]
enum Command {
    /// Runs the WebAssembly spec tests, and compares traps and backtraces with stock Cranelift's.
    Test(spec::Args),
    #[command(hide = true)]
    TestOne { name: String, mode: Mode, backend: Backend },
    /// Compares the backends on generated programs.
    Fuzz(fuzz::Args),
    /// Compares the backends on these modules.
    Compare(fuzz::Comparison),
    /// Runs a WASI preview 1 program, with the current folder open to it.
    Exec {
        #[arg(long, default_value = "extfold")]
        backend: Backend,
        /// Describes the code to a native debugger.
        #[arg(long)]
        debug_info: bool,
        #[command(flatten)]
        choices: Choices,
        #[arg(long, hide = true)]
        print_text_address: bool,
        /// A `.wasm`, `.wat` or `.cwasm` file, and its arguments.
        #[arg(required = true, trailing_var_arg = true, value_name = "FILE")]
        command: Vec<String>,
    },
    /// Checks that gdb stops at a source line of a C program, and prints a local variable.
    Debug,
    /// Compares the backends and other engines on real programs.
    Bench(bench::Args),
    /// Prints the hot code of one of those programs, with how often each instruction ran.
    Profile {
        #[arg(long, default_value = "extfold")]
        backend: Backend,
        program: String,
    },
    /// Compiles a module, and prints what that took.
    Compile {
        #[arg(long, default_value = "extfold")]
        backend: Backend,
        #[arg(long, default_value = "x86_64")]
        target: Target,
        /// Where to write the `.cwasm` image, an ELF file.
        #[arg(short, long)]
        output: Option<PathBuf>,
        #[command(flatten)]
        choices: Choices,
        file: PathBuf,
    },
    /// Prints a module's functions as the backend gets them, as one CLIF file.
    Clif {
        #[arg(long, default_value = "x86_64")]
        target: Target,
        #[arg(long, default_value = "guards")]
        mode: Mode,
        file: PathBuf,
    },
}

fn main() -> Result<ExitCode> {
    match Command::parse() {
        Command::Test(args) => return spec::run(&args),
        Command::TestOne { name, mode, backend } => spec::run_one(&name, mode, backend)?,
        Command::Fuzz(args) => return fuzz::run(&args),
        Command::Compare(args) => fuzz::compare(&args)?,
        Command::Exec { backend, debug_info, choices, print_text_address, command } => {
            let mut config = choices.config();
            config.debug_info(debug_info);
            let load = || exec::load(Path::new(&command[0]), &config);
            let module = hook::with_options(backend, choices.options(), load).0?;
            if print_text_address {
                eprintln!("{}{:x}", profile::TEXT_ADDRESS, module.text().as_ptr().addr());
            }
            let mut wasi = WasiCtxBuilder::new();
            wasi.args(&command).inherit_stdio();
            let (status, _) = exec::run(&module, &mut wasi, Path::new("."))?;
            std::process::exit(status);
        }
        Command::Debug => debug::run()?,
        Command::Bench(args) => bench::run(&args)?,
        Command::Profile { backend, program } => bench::profile(&program, backend)?,
        Command::Compile { backend, target, output, choices, file } => {
            let start = usage::cpu_time();
            let (image, tally) = hook::with_options(backend, choices.options(), || {
                choices.precompile(&file, target)
            });
            let whole = usage::cpu_time() - start;
            let image = image?;
            if let Some(output) = output {
                let written = std::fs::write(&output, image);
                written.with_context(|| format!("cannot write {}", output.display()))?;
            }
            println!(
                "functions={} fallbacks={} bytes={} backend-ms={:.1} whole-ms={:.1} peak-kib={}",
                tally.functions,
                tally.fallbacks.values().sum::<usize>(),
                tally.bytes,
                tally.time.as_secs_f64() * 1e3,
                whole.as_secs_f64() * 1e3,
                usage::peak_memory()?,
            );
        }
        Command::Clif { target, mode, file } => {
            let (image, clif) = hook::record_clif(|| precompile_as(mode.config()?, &file, target));
            image?;
            std::io::stdout().write_all(clif.as_bytes())?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
