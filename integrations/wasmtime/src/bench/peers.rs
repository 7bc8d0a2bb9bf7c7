//! Other engines with optimizing compilers. Each runs in a process of its own.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::program::{Program, TIMED_ROUNDS};
use crate::usage::children_cpu_time;
use crate::workers::output_of;

#[derive(Clone, Copy, PartialEq)]
pub enum Peer {
    /// Wasmer's LLVM backend, with its default options.
    Llvm,
    /// Node's V8, with all functions compiled by TurboFan beforehand.
    V8,
}

const V8_FLAGS: [&str; 4] =
    ["--no-warnings", "--no-liftoff", "--no-wasm-lazy-compilation", "--single-threaded"];

/// A program that a peer has compiled.
pub struct Compiled {
    peer: Peer,
    image: PathBuf,
    /// CPU time, from the module's bytes on.
    pub milliseconds: f64,
}

/// What the command prints, and the milliseconds of CPU time that it takes.
fn timed(command: &mut Command) -> Result<(Vec<u8>, f64)> {
    let start = children_cpu_time();
    let output = output_of(command)?;
    Ok((output.stdout, (children_cpu_time() - start).as_secs_f64() * 1e3))
}

/// What the program prints, and the milliseconds of its compilation and of its run.
fn under_node(program: &Program, rounds: usize) -> Result<(Vec<u8>, [f64; 2])> {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("programs/node.mjs");
    let mut command = Command::new("node");
    command.args(V8_FLAGS).arg(script).arg(program.file("wasm")).arg(rounds.to_string());
    let output = output_of(command.current_dir(&program.folder))?;
    let times: Result<Vec<f64>, _> =
        String::from_utf8(output.stderr)?.lines().map(str::parse).collect();
    Ok((output.stdout, times?.try_into().ok().context("Node gave no times")?))
}

impl Peer {
    pub const ALL: [Self; 2] = [Self::Llvm, Self::V8];

    pub fn name(self) -> &'static str {
        if self == Self::Llvm { "llvm" } else { "v8" }
    }

    pub fn command(self) -> &'static str {
        if self == Self::Llvm { "wasmer" } else { "node" }
    }

    /// `None` if it is not installed.
    pub fn version(self) -> Option<String> {
        let output = output_of(Command::new(self.command()).arg("--version")).ok()?;
        Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }

    /// LLVM takes minutes, so its image is kept, with the time that it took then.
    pub fn compile(self, program: &Program) -> Result<Compiled> {
        let version = self.version().unwrap_or_default().replace([' ', '.'], "-");
        let image = program.cached(&format!("{version}.wasmu"))?;
        let milliseconds = match self {
            Self::V8 => under_node(program, 0)?.1[0],
            Self::Llvm => program.cached_figure(&format!("{version}-ms"), || {
                let mut command = Command::new("wasmer");
                command.args(["compile", "--llvm", "--compiler-threads=1", "-o"]).arg(&image);
                Ok(timed(command.arg(program.file("wasm")))?.1)
            })?,
        };
        Ok(Compiled { peer: self, image, milliseconds })
    }
}

impl Compiled {
    /// The milliseconds of a timed run, without those of starting.
    pub fn run(&self, program: &Program) -> Result<f64> {
        let (output, milliseconds) = match self.peer {
            Peer::V8 => {
                under_node(program, TIMED_ROUNDS).map(|(output, times)| (output, times[1]))?
            }
            Peer::Llvm => {
                let [idle, busy] = [0, TIMED_ROUNDS].map(|rounds| {
                    let mut command = Command::new("wasmer");
                    command.args(["run", "--llvm", "--volume=.:/"]);
                    timed(
                        command
                            .arg(&self.image)
                            .arg(rounds.to_string())
                            .current_dir(&program.folder),
                    )
                });
                let (idle, busy) = (idle?, busy?);
                (busy.0, busy.1 - idle.1)
            }
        };
        ensure!(milliseconds > 0.0, "{} is too quick to be timed", program.name);
        program.check(self.peer.name(), TIMED_ROUNDS, &output)?;
        Ok(milliseconds)
    }
}
