//! Compares the backends on programs from generators that others wrote.
//!
//! Modules are compared in batches, each in a process of its own, so that a crash or a hang is a
//! failure of one module. A module that fails is saved, and then shrunk.

mod compare;
mod csmith;
mod smith;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use wasm_shrink::WasmShrink;

use crate::mode::Mode;
use crate::workers::{for_each, this_program};
pub use compare::{Comparison, compare};

/// Every other batch has Wasmtime's defaults.
const MODES: [Mode; 10] = {
    use Mode::*;
    [Guards, Checks, Guards, NoSignals, Guards, Baseline, Guards, Unoptimized, Guards, Collecting]
};

/// A failure is as small as it gets once so many changes in a row have not shrunk it.
const SHRINK_ATTEMPTS: u32 = 200;

#[derive(Clone, Copy, ValueEnum)]
enum Generator {
    /// Modules from wasm-smith, with SIMD, exceptions and GC.
    Smith,
    /// C programs from Csmith, at `-O0` and `-O2`, which must also print what a native build does.
    Csmith,
}

#[derive(clap::Args)]
pub struct Args {
    generator: Generator,
    /// The first seed.
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How many seeds to try.
    #[arg(long, default_value_t = 100)]
    count: u64,
    /// Where failures are saved.
    #[arg(long, default_value = "fuzz-failures")]
    out: PathBuf,
    /// Gives extfold a `bor` for each `bxor`, to show that a wrong result is caught.
    #[arg(long)]
    sabotage: bool,
    /// The words that start a driver for AArch64. It is to run the modules.
    #[arg(long, hide = true, value_delimiter = ' ')]
    emulated: Vec<String>,
}

/// A module in a batch.
struct Subject {
    file: PathBuf,
    /// What it must print, if it is a WASI command.
    expected: Option<String>,
}

/// How the process that compared a module ended, and what it said.
struct Failure {
    why: String,
    hangs: bool,
}

/// How often each thing happened.
#[derive(Default)]
struct Counts(Mutex<BTreeMap<String, u64>>);

impl Counts {
    fn add(&self, what: &str, count: u64) {
        *self.0.lock().unwrap().entry(what.into()).or_default() += count;
    }
}

const COMPARED: &str = "modules were compared";
const FAILED: &str = "modules failed";

pub fn run(args: &Args) -> Result<ExitCode> {
    let size = match args.generator {
        Generator::Smith => 20,
        Generator::Csmith => 2,
    };
    let end = args.seed.checked_add(args.count).context("the seeds do not fit in 64 bits")?;
    let counts = Counts::default();
    counts.add(FAILED, 0);
    for_each((args.seed..end).step_by(size), |first| {
        let (folder, mut batch) = (tempfile::tempdir()?, Vec::new());
        for seed in (first..end).take(size) {
            match args.generator {
                Generator::Smith => batch.push(smith::generate(seed, folder.path())?),
                Generator::Csmith => batch.extend(csmith::generate(seed, folder.path(), &counts)?),
            }
        }
        let turn = first as usize / size % MODES.len();
        let mode = match args.generator {
            // These modules get many instances, and QEMU is slow to map the guard pages of each.
            Generator::Smith if turn > 0 && !args.emulated.is_empty() => {
                [Mode::Checks, Mode::NoSignals][turn % 2]
            }
            _ => MODES[turn],
        };
        // Nor does it give back the memory that those take, so each gets a process of its own.
        let at_once = if mode == Mode::Guards && !args.emulated.is_empty() { 1 } else { 2 * size };
        let campaign = Campaign { args, mode, counts: &counts };
        batch.chunks(at_once).try_for_each(|part| campaign.judge(part))
    })?;

    let counts = counts.0.into_inner()?;
    for (what, count) in &counts {
        println!("{count:>9} {what}");
    }
    ensure!(counts[FAILED] > 0 || counts.contains_key(COMPARED), "no module was compared");
    Ok(if counts[FAILED] == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

struct Campaign<'a> {
    args: &'a Args,
    mode: Mode,
    counts: &'a Counts,
}

impl Campaign<'_> {
    fn judge(&self, mut batch: &[Subject]) -> Result<()> {
        while !batch.is_empty() {
            let (passes, failure) = self.compare(batch.iter().map(|subject| &*subject.file))?;
            for (subject, pass) in batch.iter().zip(&passes) {
                self.counts.add(COMPARED, 1);
                for (count, what) in pass.counts() {
                    self.counts.add(what, count);
                }
                // Stock Cranelift printed the same, so the fault may well be in the C compiler.
                if let Some(expected) = subject.expected.as_ref().filter(|it| **it != pass.printed)
                {
                    let why = format!("it prints {:?}, and natively {expected:?}", pass.printed);
                    self.save(&subject.file, &why)?;
                }
            }
            batch = &batch[passes.len()..];
            if let Some(Failure { why, hangs }) = failure {
                let (subject, rest) = batch.split_first().with_context(|| why.clone())?;
                let saved = self.save(&subject.file, &why)?;
                // Each attempt to shrink a hang would take as long again.
                if !hangs {
                    self.shrink(&saved, &why)?;
                }
                batch = rest;
            }
        }
        Ok(())
    }

    /// What became of the files before the first that fails, and why that one does.
    fn compare<'f>(
        &self,
        files: impl IntoIterator<Item = &'f Path>,
    ) -> Result<(Vec<compare::Pass>, Option<Failure>)> {
        let files = Vec::from_iter(files);
        let run = |command: &mut Command, prepares: bool| {
            command.args(["compare", "--mode", &self.mode.to_string()]).args(&files);
            command.args(self.args.sabotage.then_some("--sabotage"));
            command.args(prepares.then_some("--prepare")).stdin(Stdio::null()).output()
        };
        let (prepared, run) = match self.args.emulated.split_first() {
            None => (Vec::new(), run(&mut this_program()?, false)?),
            Some((emulator, words)) => (
                run(&mut this_program()?, true)?.stdout,
                run(Command::new(emulator).args(words).env("RUST_LIB_BACKTRACE", "0"), false)?,
            ),
        };
        let mut passes: Vec<compare::Pass> =
            String::from_utf8(run.stdout)?.lines().map(str::parse).collect::<Result<_>>()?;
        for (pass, functions) in passes.iter_mut().zip(String::from_utf8(prepared)?.lines()) {
            pass.functions = functions.parse()?;
        }
        let failure = (!run.status.success()).then(|| Failure {
            why: format!("{}\n{}", run.status, String::from_utf8_lossy(&run.stderr)),
            hangs: run.status.signal() == Some(libc::SIGPROF),
        });
        Ok((passes, failure))
    }

    fn save(&self, file: &Path, why: &str) -> Result<PathBuf> {
        let saved = self.args.out.join(file.file_name().expect("a generator named it"));
        fs::create_dir_all(&self.args.out)?;
        fs::copy(file, &saved).with_context(|| format!("cannot write {}", saved.display()))?;
        println!("FAILED `run compare --mode {} {}`: {why}", self.mode, saved.display());
        self.counts.add(FAILED, 1);
        Ok(saved)
    }

    /// Writes the smallest module found that fails in the same way, beside the one that was saved.
    fn shrink(&self, saved: &Path, why: &str) -> Result<()> {
        let kind = |why: &str| why.lines().take(2).collect::<String>();
        let trial = tempfile::NamedTempFile::new()?;
        let still_fails = |wasm: &[u8]| {
            fs::write(&trial, wasm)?;
            Ok(self.compare([trial.path()])?.1.is_some_and(|now| kind(&now.why) == kind(why)))
        };
        match WasmShrink::default().attempts(SHRINK_ATTEMPTS).run(fs::read(saved)?, still_fails) {
            Ok(shrunk) => {
                let file = saved.with_extension("shrunk.wasm");
                fs::write(&file, &shrunk.output)?;
                let (from, to) = (shrunk.input_size, shrunk.output_size);
                println!("shrunk from {from} to {to} bytes: {}", file.display());
            }
            Err(error) => println!("cannot shrink {}: {error:#}", saved.display()),
        }
        Ok(())
    }
}
