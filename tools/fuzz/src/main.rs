//! The fuzzer's command line.

use std::collections::BTreeSet;
use std::fs;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;
use extfold::Pass;
use extfold_fuzz::{Campaign, Feature};
use extfold_harness::Arch;

/// Runs generated functions under extfold, stock Cranelift and the interpreter, and compares them.
#[derive(Parser)]
struct Args {
    /// Chooses the functions, their arguments and their settings
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// How many functions to generate; each runs on every target
    #[arg(long, value_name = "N", default_value_t = 1000)]
    functions: u32,
    /// The number of the first function, to repeat a part of a run
    #[arg(long, value_name = "N", default_value_t = 0)]
    first: u32,
    /// x86_64 or aarch64 [default: both]
    #[arg(long, value_parser = parse_target)]
    target: Option<Arch>,
    /// Turn one of extfold's passes off for every function; may be repeated
    #[arg(long, value_name = "PASS")]
    disable: Vec<Pass>,
    /// How many threads to use [default: one for each core]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZero<usize>>,
    /// Where to save failures as filetests
    #[arg(long, value_name = "FOLDER", default_value = "target/fuzz")]
    save: PathBuf,
    /// Also save the functions on which only stock's code differs from the interpreter
    #[arg(long)]
    save_disputes: bool,
    /// Stop at the first mismatch, without shrinking it
    #[arg(long)]
    fail_fast: bool,
    /// Print the share of the functions that hold each thing that an optimizer looks for
    #[arg(long)]
    census: bool,
    /// Count how often each fold applied, and list those in this folder of ISLE rules that never did
    #[arg(long, value_name = "FOLDER")]
    coverage: Option<PathBuf>,
}

fn parse_target(name: &str) -> Result<Arch, &'static str> {
    Arch::ALL.into_iter().find(|arch| arch.name() == name).ok_or("expected x86_64 or aarch64")
}

/// The names of the `fold_*` rules under `path`, as a report gives them.
fn folds(path: &Path) -> Result<BTreeSet<String>> {
    let context = || format!("cannot read {}", path.display());
    let mut names = BTreeSet::new();
    if path.is_dir() {
        for entry in fs::read_dir(path).with_context(context)? {
            names.extend(folds(&entry?.path())?);
        }
    } else {
        let text = fs::read_to_string(path).with_context(context)?;
        let rules = text.split("(rule ").filter(|rule| rule.starts_with("fold_"));
        names.extend(rules.filter_map(|rule| Some(rule.split_whitespace().next()?.to_owned())));
    }
    Ok(names)
}

fn run(args: Args) -> Result<bool> {
    let folds = args.coverage.as_deref().map(folds).transpose()?;
    let campaign = Campaign {
        seed: args.seed,
        functions: args.first..args.first.saturating_add(args.functions),
        targets: args.target.map_or(Arch::ALL.to_vec(), |arch| vec![arch]),
        disabled: args.disable,
        jobs: args.jobs.map_or_else(std::thread::available_parallelism, Ok)?,
        save: args.save,
        save_disputes: args.save_disputes,
        fails_fast: args.fail_fast,
        explain: folds.is_some(),
        compilers: None,
    };
    let tally = campaign.run()?;
    if let Some(folds) = folds {
        tally.folds.iter().for_each(|(fold, count)| println!("{count:8}  {fold}"));
        let missed =
            Vec::from_iter(folds.iter().filter(|fold| !tally.folds.contains_key(fold.as_str())));
        println!("{} of {} folds never applied", missed.len(), folds.len());
        missed.iter().for_each(|fold| println!("    {fold}"));
    }
    for &(feature, text) in Feature::ALL.iter().filter(|_| args.census) {
        println!("{:7.1}%  {text}", tally.share(feature));
    }
    println!("{tally}");
    Ok(tally.mismatches == 0)
}

fn main() -> ExitCode {
    match run(Args::parse()) {
        Ok(passed) => ExitCode::from(u8::from(!passed)),
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::from(2)
        }
    }
}
