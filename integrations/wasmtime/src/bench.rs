//! Compares the two backends on five C programs. Every run's output is checked against that of a
//! native build, and every figure is a ratio of extfold's to stock Cranelift's.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::process::{Command, Output};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use wasmtime::{Config, Module};
use wasmtime_wasi::WasiCtxBuilder;
use wasmtime_wasi::p2::pipe::MemoryOutputPipe;

use crate::compile::{Target, precompile, read};
use crate::exec;
use crate::hook::{self, Backend, Passes, Tally};
use crate::profile::Profile;

pub const PROGRAMS: [&str; 5] = ["bzip2", "lz4", "zstd", "lua", "sqlite"];
const PARTS: [&str; 6] = ["time", "executed", "bytes", "aarch64", "compile", "memory"];

/// The rounds of a program's work in one timed run.
const TIMED_ROUNDS: usize = 5;

#[derive(clap::Args)]
pub struct Args {
    /// Programs (bzip2, lz4, zstd, lua, sqlite) and parts (time, executed, bytes, aarch64, compile,
    /// memory). By default, all.
    filters: Vec<String>,
    /// Pairs of runs for `time`.
    #[arg(long, default_value_t = 11, value_parser = clap::value_parser!(u16).range(1..))]
    pairs: u16,
    /// Pairs of compilations for `compile`.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    compile_pairs: u16,
    #[command(flatten)]
    passes: Passes,
}

/// One measure under both backends.
struct Figure {
    ours: f64,
    stock: f64,
    /// The least and the greatest ratio in the middle half of the pairs, if it varies.
    quartiles: Option<(f64, f64)>,
}

impl Figure {
    fn once(mut measure: impl FnMut(Backend) -> Result<f64>) -> Result<Self> {
        let (ours, stock) = (measure(Backend::Extfold)?, measure(Backend::Cranelift)?);
        Ok(Self { ours, stock, quartiles: None })
    }

    /// The pair with the median ratio. The backends take turns to go first.
    fn paired(pairs: u16, mut measure: impl FnMut(Backend) -> Result<f64>) -> Result<Self> {
        let mut all = Vec::new();
        for pair in 0..pairs {
            let early = (pair % 2 == 0).then(|| measure(Backend::Cranelift)).transpose()?;
            let ours = measure(Backend::Extfold)?;
            let stock = early.map_or_else(|| measure(Backend::Cranelift), Ok)?;
            all.push(Self { ours, stock, quartiles: None });
        }
        all.sort_by(|a, b| a.ratio().total_cmp(&b.ratio()));
        let (quarter, last) = (all.len() / 4, all.len() - 1);
        let quartiles = Some((all[quarter].ratio(), all[last - quarter].ratio()));
        Ok(Self { quartiles, ..all[all.len() / 2] })
    }

    fn ratio(&self) -> f64 {
        self.ours / self.stock
    }
}

/// A program, and its images under each backend.
struct Program {
    name: String,
    folder: PathBuf,
    passes: Passes,
    scratch: tempfile::TempDir,
    /// What extfold made of it for x86-64, once it has.
    tally: Option<Tally>,
}

impl Program {
    fn new(name: &str, passes: Passes) -> Result<Self> {
        let folder = std::env::var_os("EXTFOLD_WASMTIME_PROGRAMS");
        let folder = folder.context("start this through `run`, which builds the programs")?.into();
        Ok(Self { name: name.into(), folder, passes, scratch: tempfile::tempdir()?, tally: None })
    }

    fn file(&self, extension: &str) -> PathBuf {
        self.folder.join(&self.name).with_extension(extension)
    }

    /// Where to keep something that stock Cranelift makes of this very module, and always the same.
    fn cached(&self, what: &str) -> Result<PathBuf> {
        let mut hasher = DefaultHasher::new();
        let recipe = [include_str!("../Cargo.lock"), include_str!("compile.rs")];
        (read(&self.file("wasm"))?, recipe).hash(&mut hasher);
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

    fn cached_figure(&self, what: &str, measure: impl FnOnce() -> Result<f64>) -> Result<f64> {
        let path = self.cache(what, || Ok(measure()?.to_string().into()))?;
        Ok(std::fs::read_to_string(path)?.parse()?)
    }

    fn compile(&self, backend: Backend, target: Target) -> Result<(Vec<u8>, Tally)> {
        let (image, tally) = hook::with_options(backend, self.passes.options(), || {
            precompile(&self.file("wasm"), target)
        });
        Ok((image?, tally))
    }

    /// The file of the x86-64 image.
    fn image(&mut self, backend: Backend) -> Result<PathBuf> {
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
        let (name, functions) = (&self.name, tally.functions);
        let count: usize = tally.fallbacks.values().sum();
        println!("{name:<7} {target}: {count} of {functions} Wasm functions fell back");
        for (reason, count) in &tally.fallbacks {
            println!("{count:>14} for {reason}");
        }
    }

    fn check(&self, backend: Backend, rounds: usize, output: &[u8]) -> Result<()> {
        let expected = read(&self.file("expected"))?.repeat(rounds);
        let (name, text) = (&self.name, String::from_utf8_lossy(output));
        ensure!(output == expected, "wrong output from {name} under {backend}:\n{text}");
        Ok(())
    }

    fn milliseconds(&self, backend: Backend, module: &Module) -> Result<f64> {
        let output = MemoryOutputPipe::new(1 << 20);
        let mut wasi = WasiCtxBuilder::new();
        wasi.arg(&self.name).arg(TIMED_ROUNDS.to_string()).stdout(output.clone()).inherit_stderr();
        let (status, time) = exec::run(module, &mut wasi, &self.folder)?;
        ensure!(status == 0, "{} exited with status {status} under {backend}", self.name);
        self.check(backend, TIMED_ROUNDS, &output.contents())?;
        Ok(time.as_secs_f64() * 1e3)
    }

    fn profile(&self, backend: Backend, image: &std::path::Path) -> Result<(Module, Profile)> {
        let module = exec::load(image, &Config::new())?;
        let profile = Profile::record(&module, image, &self.folder)?;
        self.check(backend, 1, &profile.output)?;
        Ok((module, profile))
    }

    fn executed(&mut self, backend: Backend) -> Result<f64> {
        let image = self.image(backend)?;
        let count = || Ok(self.profile(backend, &image)?.1.total() as f64);
        match backend {
            Backend::Extfold => count(),
            Backend::Cranelift => self.cached_figure("executed", count),
        }
    }

    fn bytes(&mut self, backend: Backend, target: Target) -> Result<f64> {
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
    fn compiling(&self, backend: Backend, key: &str) -> Result<f64> {
        let run = output_of(
            Command::new(std::env::current_exe()?)
                .args(["compile", "--backend", &backend.to_string()])
                .args(self.passes.disable.iter().map(|pass| format!("--disable={pass}")))
                .arg(self.file("wasm")),
        )?;
        let text = String::from_utf8(run.stdout)?;
        let figure = text.split_whitespace().find_map(|field| field.strip_prefix(key));
        Ok(figure.with_context(|| format!("no `{key}` in: {text}"))?.parse()?)
    }

    /// Prints where extfold's compile time goes, dearest stage first.
    fn report_stages(&self) -> Result<()> {
        let (options, file) = (self.passes.options().timed(true), self.file("wasm"));
        let (image, tally) =
            hook::with_options(Backend::Extfold, options, || precompile(&file, Target::X86_64));
        image?;
        let total: Duration = tally.stages.values().sum();
        let mut stages = Vec::from_iter(tally.stages);
        stages.sort_by_key(|&(_, time)| std::cmp::Reverse(time));
        for (stage, time) in stages {
            let share = 100.0 * time.div_duration_f64(total);
            println!("{:<7} {share:>15.1}% of compile time: {stage}", self.name);
        }
        Ok(())
    }

    /// A part's figure, and its unit.
    fn measure(&mut self, part: &str, args: &Args) -> Result<(Figure, &'static str)> {
        Ok(match part {
            "time" => {
                let ours = exec::load(&self.image(Backend::Extfold)?, &Config::new())?;
                let stock = exec::load(&self.image(Backend::Cranelift)?, &Config::new())?;
                let run = |backend| match backend {
                    Backend::Extfold => self.milliseconds(backend, &ours),
                    Backend::Cranelift => self.milliseconds(backend, &stock),
                };
                (Figure::paired(args.pairs, run)?, "ms")
            }
            "executed" => (Figure::once(|backend| self.executed(backend))?, "instructions"),
            "bytes" => (Figure::once(|backend| self.bytes(backend, Target::X86_64))?, "bytes"),
            "aarch64" => (Figure::once(|backend| self.bytes(backend, Target::Aarch64))?, "bytes"),
            "compile" => {
                let compile = |backend| self.compiling(backend, "backend-ms=");
                (Figure::paired(args.compile_pairs, compile)?, "ms")
            }
            "memory" => (Figure::once(|backend| self.compiling(backend, "peak-kib="))?, "KiB"),
            _ => bail!("unknown part `{part}`"),
        })
    }
}

pub fn run(args: &Args) -> Result<()> {
    for filter in args.filters.iter().map(String::as_str) {
        let known = [PROGRAMS.as_slice(), &PARTS].concat();
        ensure!(known.contains(&filter), "`{filter}` is none of: {}", known.join(", "));
    }
    let chosen = |all: &[&'static str]| {
        let mut named = all.to_vec();
        named.retain(|name| args.filters.iter().any(|filter| filter == name));
        if named.is_empty() { all.to_vec() } else { named }
    };
    let (programs, parts) = (chosen(&PROGRAMS), chosen(&PARTS));

    println!("{:<17} {:>6} {:>11} {:>11}", "", "ratio", "extfold", "cranelift");
    let mut products = vec![1.0; parts.len()];
    for name in &programs {
        let mut program = Program::new(name, args.passes.clone())?;
        for (part, product) in parts.iter().zip(&mut products) {
            let (figure, unit) = program.measure(part, args)?;
            let Figure { ours, stock, quartiles } = figure;
            let spread = quartiles.map(|(low, high)| format!(" (quartiles {low:.3}, {high:.3})"));
            let (ratio, spread) = (figure.ratio(), spread.unwrap_or_default());
            println!("{name:<7} {part:<9} {ratio:>6.3} {ours:>11.0} {stock:>11.0} {unit}{spread}");
            *product *= ratio;
        }
        if parts.contains(&"compile") && programs.last() == Some(name) {
            program.report_stages()?;
        }
    }

    println!("Geometric means of extfold over stock Cranelift:");
    for line in [["aarch64", "memory"].as_slice(), &["time", "executed", "bytes", "compile"]] {
        let means = parts.iter().zip(&products).filter(|(part, _)| line.contains(part));
        let means: Vec<_> = means
            .map(|(part, product)| {
                format!("{part}={:.3}", product.powf(1.0 / programs.len() as f64))
            })
            .collect();
        if !means.is_empty() {
            println!("{}", means.join(" "));
        }
    }
    Ok(())
}

/// Prints the hot code of one program, with how often each instruction ran.
pub fn profile(name: &str, backend: Backend) -> Result<()> {
    let mut program = Program::new(name, Passes { disable: Vec::new() })?;
    let image = program.image(backend)?;
    let (module, profile) = program.profile(backend, &image)?;
    profile.write_listing(&module, &image, &mut std::io::stdout().lock())
}

/// Runs a command that must succeed.
pub fn output_of(command: &mut Command) -> Result<Output> {
    let output = command.output().with_context(|| format!("cannot start {command:?}"))?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} ended with {}:\n{errors}", output.status);
    Ok(output)
}
