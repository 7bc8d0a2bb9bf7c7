//! `extfold test`: finds filetests, runs them on all cores, and sums them up.

mod directive;
mod file;
mod precise;
mod tally;

use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::{Mutex, mpsc};
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use clap::Args;
use extfold_harness::Arch;

use crate::compile::Compiler;
use crate::target::Settings;
use crate::{exit, print};
use tally::Tally;

/// What the main thread has, so that `test` compiles whatever `compile` does.
const STACK_BYTES: usize = 8 << 20;

#[derive(Args)]
pub struct Arguments {
    /// Files, and folders to search for .clif files
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    settings: Settings,
    /// Rewrite precise-output expectations to match the code
    #[arg(long)]
    bless: bool,
    /// Test only what the code does, not what it looks like
    #[arg(long, conflicts_with = "bless")]
    runs_only: bool,
    /// The backend to compile with; stock Cranelift tells whether an expectation is right
    #[arg(long, value_enum, default_value = "extfold", requires = "runs_only")]
    backend: Compiler,
    /// Write the names of the rules that applied, for the test of rule coverage
    #[arg(long, hide = true, value_name = "FILE")]
    list_rules: Option<PathBuf>,
    /// The CPU time after which a run line counts as hung
    #[arg(long, value_name = "SECONDS", default_value = "5", value_parser = parse_seconds)]
    timeout: Duration,
    /// Name each function that fell back and each file with skipped tests
    #[arg(short, long)]
    verbose: bool,
}

fn parse_seconds(text: &str) -> Result<Duration> {
    let duration = Duration::try_from_secs_f64(text.parse()?)?;
    ensure!(!duration.is_zero(), "it must be more than 0");
    Ok(duration)
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    arguments.check_flags()?;
    let mut files = Vec::new();
    for path in &arguments.paths {
        let before = files.len();
        find(path, &mut files)?;
        ensure!(files.len() > before, "{} holds no .clif file", path.display());
    }
    if let Some(output) = &arguments.list_rules {
        files.iter().try_for_each(|input| exit::protect_input(input, output))?;
    }

    let queue = Mutex::new(files.iter());
    let next = || queue.lock().expect("no thread panics with the lock").next();
    let mut total = Tally::default();
    thread::scope(|scope| {
        let (sender, receiver) = mpsc::channel();
        for _ in 0..thread::available_parallelism().map_or(1, NonZero::get).min(files.len()) {
            let sender = sender.clone();
            thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, move || {
                while let Some(path) = next()
                    && sender.send((path, file::test(path, arguments))).is_ok()
                {}
            })?;
        }
        drop(sender);
        for ((path, tally), done) in receiver.into_iter().zip(1..) {
            print(&format!("[{done}/{}] {}", files.len(), tally.of_file(path, arguments.verbose)))?;
            total.add(tally);
        }
        print(&total.summary())
    })?;
    if let Some(path) = &arguments.list_rules {
        let lines = total.rules.iter().map(|(stage, rule)| format!("{stage} {rule}\n"));
        fs::write(path, String::from_iter(lines))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(if total.failed() == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

impl Arguments {
    fn selects(&self, arch: Arch) -> bool {
        self.settings.target.as_ref().is_none_or(|triple| Arch::of(triple) == Some(arch))
    }

    /// Refuses a bad `--set` once, rather than in every file.
    fn check_flags(&self) -> Result<()> {
        for arch in Arch::ALL.into_iter().filter(|&arch| self.selects(arch)) {
            self.settings.apply(&*arch.isa(&file::CHECKS)?)?;
        }
        Ok(())
    }
}

/// Adds `path`, or the .clif files below it. Links to folders are not followed: they may loop.
fn find(path: &Path, files: &mut Vec<PathBuf>) -> Result<()> {
    let unreadable = || format!("cannot read {}", path.display());
    if !fs::metadata(path).with_context(unreadable)?.is_dir() {
        files.push(path.into());
        return Ok(());
    }
    let entries = fs::read_dir(path).and_then(Iterator::collect);
    let mut entries: Vec<fs::DirEntry> = entries.with_context(unreadable)?;
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries {
        if entry.file_type()?.is_dir() {
            find(&entry.path(), files)?;
        } else if entry.path().extension().is_some_and(|extension| extension == "clif") {
            files.push(entry.path());
        }
    }
    Ok(())
}
