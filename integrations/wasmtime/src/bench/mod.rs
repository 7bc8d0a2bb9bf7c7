//! Compares the two backends, and other engines, on real programs. Every figure is a ratio to stock
//! Cranelift's, but for `best`.

mod figure;
mod peers;
mod program;

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};

use crate::compile::{Choices, Target};
use crate::hook::Backend;
use figure::Figure;
use peers::Peer;
use program::Program;

const PARTS: [&str; 7] = ["time", "executed", "bytes", "aarch64", "compile", "memory", "peers"];
/// The means, line by line.
const SUMMARY: [&[&str]; 4] = [
    &["whole-compile", "llvm-compile", "v8-compile"],
    &["llvm", "v8", "best"],
    &["aarch64", "memory"],
    &["time", "executed", "bytes", "compile"],
];

#[derive(clap::Args)]
pub struct Args {
    /// Programs, the sets first, harder and held-out, and parts (time, executed, bytes, aarch64,
    /// compile, memory, peers). By default, all.
    filters: Vec<String>,
    /// Pairs of runs for `time` and `peers`.
    #[arg(long, default_value_t = 11, value_parser = clap::value_parser!(u16).range(1..))]
    pairs: u16,
    /// Pairs of compilations for `compile`.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    compile_pairs: u16,
    #[command(flatten)]
    choices: Choices,
}

/// The logarithms of the ratios of each name.
#[derive(Default)]
struct Ratios(BTreeMap<String, Vec<f64>>);

impl Ratios {
    fn add(&mut self, program: &Program, name: &str, ratio: f64, detail: &str) {
        println!("{:<9} {name:<13} {ratio:>6.3}{detail}", program.name);
        self.0.entry(name.to_owned()).or_default().push(ratio.ln());
    }

    fn mean(&self, name: &str) -> Option<f64> {
        self.0.get(name).map(|all| (all.iter().sum::<f64>() / all.len() as f64).exp())
    }
}

/// A part's figure, and its unit.
fn measure(program: &mut Program, part: &str, args: &Args) -> Result<(Figure, &'static str)> {
    Ok(match part {
        "time" => {
            let [ours, stock] = modules(program)?;
            let run = |backend| {
                program
                    .milliseconds(backend, if backend == Backend::Extfold { &ours } else { &stock })
            };
            (Figure::paired(args.pairs, run)?, "ms")
        }
        "executed" => (Figure::once(|backend| program.executed(backend))?, "instructions"),
        "bytes" => (Figure::once(|backend| program.bytes(backend, Target::X86_64))?, "bytes"),
        "aarch64" => (Figure::once(|backend| program.bytes(backend, Target::Aarch64))?, "bytes"),
        "compile" => {
            let compile = |backend| program.compiling(backend, "backend-ms=");
            (Figure::paired(args.compile_pairs, compile)?, "ms")
        }
        "memory" => (Figure::once(|backend| program.compiling(backend, "peak-kib="))?, "KiB"),
        _ => bail!("unknown part `{part}`"),
    })
}

fn modules(program: &mut Program) -> Result<[wasmtime::Module; 2]> {
    let (ours, stock) = (program.image(Backend::Extfold)?, program.image(Backend::Cranelift)?);
    Ok([program.load(&ours)?, program.load(&stock)?])
}

/// All engines take turns, and each figure is the median of the rounds. `best` is extfold's time over
/// that of the better peer.
fn compare_with(
    peers: &[Peer],
    program: &mut Program,
    args: &Args,
    ratios: &mut Ratios,
) -> Result<()> {
    let compiled = peers.iter().map(|peer| peer.compile(program)).collect::<Result<Vec<_>>>()?;
    let whole = Figure::once(|backend| program.compiling(backend, "whole-ms="))?;
    ratios.add(program, "whole-compile", whole.ratio(), "");
    let ([ours, stock], mut rounds) = (modules(program)?, Vec::new());
    for _ in 0..args.pairs {
        let stock = program.milliseconds(Backend::Cranelift, &stock)?;
        let ours = program.milliseconds(Backend::Extfold, &ours)?;
        let theirs = compiled.iter().map(|it| it.run(program)).collect::<Result<Vec<_>>>()?;
        rounds.push(Vec::from_iter(theirs.into_iter().map(|it| [it / stock, ours / it])));
    }
    let mut best = 0.0f64;
    for (at, (peer, compiled)) in peers.iter().zip(&compiled).enumerate() {
        let [to_stock, ours] = [0, 1].map(|which| {
            let mut all = Vec::from_iter(rounds.iter().map(|round| round[at][which]));
            all.sort_by(f64::total_cmp);
            all[all.len() / 2]
        });
        let name = peer.name();
        ratios.add(program, &format!("{name}-compile"), compiled.milliseconds / whole.stock, "");
        ratios.add(program, name, to_stock, "");
        best = best.max(ours);
    }
    ratios.add(program, "best", best, "");
    Ok(())
}

pub fn run(args: &Args) -> Result<()> {
    // `run` has built those that the filters name.
    let from_script = |name| std::env::var(name).context("start this through `run`, on x86-64");
    let known = from_script("EXTFOLD_WASMTIME_NAMES")?;
    let known = Vec::from_iter(known.split_whitespace().chain(PARTS));
    for filter in args.filters.iter().map(String::as_str) {
        ensure!(known.contains(&filter), "`{filter}` is none of: {}", known.join(", "));
    }
    let programs = from_script("EXTFOLD_WASMTIME_CHOSEN")?;
    let programs = Vec::from_iter(programs.split_whitespace());
    let mut parts = PARTS.to_vec();
    parts.retain(|part| args.filters.iter().any(|filter| filter == part));
    let parts = if parts.is_empty() { PARTS.to_vec() } else { parts };

    let mut peers = if parts.contains(&"peers") { Peer::ALL.to_vec() } else { Vec::new() };
    peers.retain(|peer| {
        let version = peer.version();
        let missing = || format!("skipped, as `{}` is not installed", peer.command());
        println!("{}: {}", peer.name(), version.clone().unwrap_or_else(missing));
        version.is_some()
    });

    println!("{:<23} {:>6} {:>11} {:>11}", "", "ratio", "extfold", "cranelift");
    let mut ratios = Ratios::default();
    for name in &programs {
        let mut program = Program::new(name, args.choices.clone())?;
        for part in parts.iter().filter(|&&part| part != "peers") {
            let (figure @ Figure { ours, stock, quartiles }, unit) =
                measure(&mut program, part, args)?;
            let spread = quartiles.map(|(low, high)| format!(" (quartiles {low:.3}, {high:.3})"));
            let detail =
                format!(" {ours:>11.0} {stock:>11.0} {unit}{}", spread.unwrap_or_default());
            ratios.add(&program, part, figure.ratio(), &detail);
        }
        if !peers.is_empty() {
            compare_with(&peers, &mut program, args, &mut ratios)?;
        }
        if parts.contains(&"compile") && programs.last() == Some(name) {
            program.report_stages()?;
        }
    }

    println!("Geometric means:");
    for line in SUMMARY {
        let means =
            line.iter().filter_map(|name| Some(format!("{name}={:.3}", ratios.mean(name)?)));
        if let means @ [_, ..] = &Vec::from_iter(means)[..] {
            println!("{}", means.join(" "));
        }
    }
    Ok(())
}

/// Prints the hot code of one program, with how often each instruction ran.
pub fn profile(name: &str, backend: Backend) -> Result<()> {
    let mut program = Program::new(name, Choices::default())?;
    let image = program.image(backend)?;
    let (module, profile) = program.profile(backend, &image)?;
    profile.write_listing(&module, &image, &mut std::io::stdout().lock())
}
