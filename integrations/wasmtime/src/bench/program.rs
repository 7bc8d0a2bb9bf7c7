//! One program, and what can be measured of it. Every run's output is checked against that of a native
//! build.

use std::fmt::Display;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use wasmtime::Module;
use wasmtime_wasi::WasiCtxBuilder;
use wasmtime_wasi::p2::pipe::MemoryOutputPipe;

use crate::compile::{Choices, Target, read};
use crate::exec;
use crate::hook::{self, Backend, Tally};
use crate::profile::Profile;
use crate::workers::output_of;

/// The rounds of a program's work in one timed run.
pub const TIMED_ROUNDS: usize = 5;

/// A program, and its images under each backend.
pub struct Program {
    pub name: String,
    pub folder: PathBuf,
    choices: Choices,
    scratch: tempfile::TempDir,
    /// What extfold made of it for x86-64, once it has.
    tally: Option<Tally>,
}

impl Program {
    pub fn new(name: &str, choices: Choices) -> Result<Self> {
        let folder = std::env::var_os("EXTFOLD_WASMTIME_PROGRAMS");
        let folder = folder.context("start this through `run`, which builds the programs")?.into();
        Ok(Self { name: name.into(), folder, choices, scratch: tempfile::tempdir()?, tally: None })
    }

    pub fn file(&self, extension: &str) -> PathBuf {
        self.folder.join(&self.name).with_extension(extension)
    }

    /// Where to keep something that another compiler makes of this very module.
    pub fn cached(&self, what: &str) -> Result<PathBuf> {
        let mut hasher = DefaultHasher::new();
        let recipe = [include_str!("../../Cargo.lock"), include_str!("../compile.rs")];
        let Choices { inlining, unoptimized, .. } = self.choices;
        (read(&self.file("wasm"))?, recipe, inlining, unoptimized).hash(&mut hasher);
        let folder = self.folder.join("stock");
        std::fs::create_dir_all(&folder)?;
        Ok(folder.join(format!("{}-{:016x}.{what}", self.name, hasher.finish())))
    }

    fn cache(&self, what: &str, make: impl FnOnce() -> Result<Vec<u8>>) -> Result<PathBuf> {
        let path = self.cached(what)?;
        if !path.exists() {
            let file = tempfile::NamedTempFile::new_in(&self.folder)?;
            std::fs::write(&file, make()?)?;
            file.persist(&path)?;
        }
        Ok(path)
    }

    pub fn cached_figure(&self, what: &str, measure: impl FnOnce() -> Result<f64>) -> Result<f64> {
        let path = self.cache(what, || Ok(measure()?.to_string().into()))?;
        Ok(std::fs::read_to_string(path)?.parse()?)
    }

    fn compile(&self, backend: Backend, target: Target) -> Result<(Vec<u8>, Tally)> {
        let (image, tally) = hook::with_options(backend, self.choices.options(), || {
            self.choices.precompile(&self.file("wasm"), target)
        });
        Ok((image?, tally))
    }

    /// The file of the x86-64 image.
    pub fn image(&mut self, backend: Backend) -> Result<PathBuf> {
        if backend == Backend::Cranelift {
            return self.cache("cwasm", || Ok(self.compile(backend, Target::X86_64)?.0));
        }
        let path = self.scratch.path().join("extfold.cwasm");
        if self.tally.is_none() {
            let (image, tally) = self.compile(backend, Target::X86_64)?;
            self.report_fallbacks(Target::X86_64, &tally);
            std::fs::write(&path, image)?;
            self.tally = Some(tally);
        }
        Ok(path)
    }

    fn report_fallbacks(&self, target: Target, tally: &Tally) {
        let (name, functions) = (&self.name, tally.functions + tally.trampolines);
        let count: usize = tally.fallbacks.values().sum();
        println!("{name:<9} {target}: {count} of {functions} functions fell back");
        for (reason, count) in &tally.fallbacks {
            println!("{count:>14} for {reason}");
        }
    }

    pub fn check(&self, backend: impl Display, rounds: usize, output: &[u8]) -> Result<()> {
        let expected = read(&self.file("expected"))?.repeat(rounds);
        let (name, text) = (&self.name, String::from_utf8_lossy(output));
        ensure!(output == expected, "wrong output from {name} under {backend}:\n{text}");
        Ok(())
    }

    pub fn milliseconds(&self, backend: Backend, module: &Module) -> Result<f64> {
        let output = MemoryOutputPipe::new(1 << 20);
        let mut wasi = WasiCtxBuilder::new();
        wasi.arg(&self.name).arg(TIMED_ROUNDS.to_string()).stdout(output.clone()).inherit_stderr();
        let (status, time) = exec::run(module, &mut wasi, &self.folder)?;
        ensure!(status == 0, "{} exited with status {status} under {backend}", self.name);
        self.check(backend, TIMED_ROUNDS, &output.contents())?;
        Ok(time.as_secs_f64() * 1e3)
    }

    pub fn load(&self, image: &std::path::Path) -> Result<Module> {
        exec::load(image, &self.choices.config())
    }

    pub fn profile(&self, backend: Backend, image: &std::path::Path) -> Result<(Module, Profile)> {
        let module = self.load(image)?;
        let profile = Profile::record(&module, image, &self.choices, &self.folder)?;
        self.check(backend, 1, &profile.output)?;
        Ok((module, profile))
    }

    pub fn executed(&mut self, backend: Backend) -> Result<f64> {
        let image = self.image(backend)?;
        let count = || Ok(self.profile(backend, &image)?.1.total() as f64);
        match backend {
            Backend::Extfold => count(),
            Backend::Cranelift => self.cached_figure("executed", count),
        }
    }

    pub fn bytes(&mut self, backend: Backend, target: Target) -> Result<f64> {
        match (backend, target) {
            (Backend::Cranelift, _) => self.cached_figure(&format!("{target}-bytes"), || {
                Ok(self.compile(backend, target)?.1.bytes as f64)
            }),
            (Backend::Extfold, Target::X86_64) => {
                self.image(backend)?;
                Ok(self.tally.as_ref().expect("it has been compiled").bytes as f64)
            }
            (Backend::Extfold, Target::Aarch64) => {
                let (_, tally) = self.compile(backend, target)?;
                self.report_fallbacks(target, &tally);
                Ok(tally.bytes as f64)
            }
        }
    }

    /// A figure of the `compile` command, which gives each compilation a process of its own.
    pub fn compiling(&self, backend: Backend, key: &str) -> Result<f64> {
        let run = output_of(
            Command::new(std::env::current_exe()?)
                .args(["compile", "--backend", &backend.to_string()])
                .args(self.choices.arguments())
                .arg(self.file("wasm")),
        )?;
        let text = String::from_utf8(run.stdout)?;
        let figure = text.split_whitespace().find_map(|field| field.strip_prefix(key));
        Ok(figure.with_context(|| format!("no `{key}` in: {text}"))?.parse()?)
    }

    /// Prints where extfold's compile time goes, dearest stage first.
    pub fn report_stages(&self) -> Result<()> {
        let (options, file) = (self.choices.options().timed(true), self.file("wasm"));
        let (image, tally) = hook::with_options(Backend::Extfold, options, || {
            self.choices.precompile(&file, Target::X86_64)
        });
        image?;
        let total: Duration = tally.stages.values().sum();
        let mut stages = Vec::from_iter(tally.stages);
        stages.sort_by_key(|&(_, time)| std::cmp::Reverse(time));
        for (stage, time) in stages {
            let share = 100.0 * time.div_duration_f64(total);
            println!("{:<9} {share:>15.1}% of compile time: {stage}", self.name);
        }
        Ok(())
    }
}
