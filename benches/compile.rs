//! Compile time, from unoptimized IR to finished code, in the CPU time of the thread. Each side
//! keeps its buffers from one function to the next, as it does under an embedder.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::{OwnedTargetIsa, TargetIsa};
use cranelift_codegen::{CompiledCode, Context};
use extfold::{Backend, Options, Pass};
use extfold_harness::{configure, cpu_time};

use crate::measure::{Figures, microseconds};

/// A subject is compiled until both of these are reached.
const BUDGET: Duration = Duration::from_millis(300);
const MIN_ROUNDS: usize = 3;

/// Flags that both sides get.
#[derive(Clone, Copy)]
pub struct Mode {
    pub name: &'static str,
    flags: &'static [&'static str],
}

pub const MODES: [Mode; 3] = [
    Mode { name: "default", flags: &["enable_verifier=false"] },
    Mode { name: "verifier", flags: &["enable_verifier=true"] },
    Mode { name: "none", flags: &["enable_verifier=false", "opt_level=none"] },
];

/// Functions that are timed together: a kernel, or all those of a program.
pub struct Unit {
    pub name: String,
    pub funcs: Vec<Function>,
    pub isa: OwnedTargetIsa,
    /// What LLVM's passes took.
    pub llvm_time: Option<Duration>,
}

#[derive(Clone, Copy, Default)]
pub enum Report {
    /// extfold's time as a ratio to stock's.
    #[default]
    Ratios,
    /// The share of each of extfold's stages.
    Stages,
    /// Only compiles, so many times and with one side, for a profiler to watch.
    Repeat { times: usize, is_stock: bool },
}

pub struct Bench {
    pub modes: Vec<Mode>,
    pub disabled: Vec<Pass>,
    pub report: Report,
}

impl Bench {
    /// Prints the figures of a set of units, at least one.
    pub fn run(&self, title: &str, units: &[Unit]) -> Result<()> {
        match self.report {
            Report::Ratios => self.print_ratios(title, units),
            Report::Stages => self.print_stages(title, units),
            Report::Repeat { times, is_stock } => self.repeat(title, units, times, is_stock),
        }
    }

    fn print_ratios(&self, title: &str, units: &[Unit]) -> Result<()> {
        let names = self.modes.iter().map(|mode| format!("{:>12}{:>10}", "stock µs", mode.name));
        let llvm = if units[0].llvm_time.is_some() { "      LLVM" } else { "" };
        println!("{title:<40}{}{llvm}", String::from_iter(names));
        let (mut products, mut of_llvm) = (vec![1.0; self.modes.len()], None);
        for unit in units {
            print!("  {:<38}", unit.name);
            let mut stock = None;
            for (mode, product) in self.modes.iter().zip(&mut products) {
                let figures = self.compare(unit, mode).context(unit.name.clone())?;
                stock.get_or_insert(figures.stock.value);
                print!("{:>12.0}{:>10.3}", figures.stock.value, figures.ours.ratio);
                *product *= figures.ours.ratio;
            }
            if let Some((time, stock)) = unit.llvm_time.zip(stock) {
                print!("{:>10.1}", microseconds(time) / stock);
                *of_llvm.get_or_insert(1.0) *= microseconds(time) / stock;
            }
            println!();
        }
        let mean = |product: f64| product.powf(1.0 / units.len() as f64);
        let means = products.into_iter().map(|it| format!("{:>22.3}", mean(it)));
        let means = means.chain(of_llvm.map(|it| format!("{:>10.1}", mean(it))));
        println!("  {:<38}{}\n", "geometric mean", String::from_iter(means));
        Ok(())
    }

    fn compare(&self, unit: &Unit, mode: &Mode) -> Result<Figures> {
        let isa = configure(&*unit.isa, mode.flags)?;
        let mut sides = [Compiler::Stock, self.extfold()].map(|side| (side, Context::new()));
        let (mut rounds, began) = (Vec::new(), cpu_time());
        while rounds.len() < MIN_ROUNDS || cpu_time() - began < BUDGET {
            let mut round = [Duration::ZERO; 2];
            // Whichever goes second finds the input in the cache, so they take turns.
            for side in [rounds.len() % 2, 1 - rounds.len() % 2] {
                let (compiler, ctx) = &mut sides[side];
                for func in &unit.funcs {
                    load(ctx, func);
                    let start = cpu_time();
                    let _code = compiler.compile(ctx, &*isa)?;
                    round[side] += cpu_time() - start;
                }
            }
            rounds.push(round.map(microseconds));
        }
        Ok(Figures::of_rounds(&rounds))
    }

    /// Stages are timed by the wall clock, so each counts with its least time in any round.
    fn print_stages(&self, title: &str, units: &[Unit]) -> Result<()> {
        let (mut backend, mut ctx) = (Backend::new(self.options().timed(true)), Context::new());
        for mode in &self.modes {
            let mut stages = BTreeMap::<_, Duration>::new();
            for unit in units {
                let isa = configure(&*unit.isa, mode.flags)?;
                let mut least = vec![Vec::new(); unit.funcs.len()];
                let (mut rounds, began) = (0, cpu_time());
                while rounds < MIN_ROUNDS || cpu_time() - began < BUDGET / 10 {
                    for (func, least) in unit.funcs.iter().zip(&mut least) {
                        load(&mut ctx, func);
                        let report = backend.compile(&mut ctx, &*isa)?.report;
                        if rounds == 0 {
                            least.extend_from_slice(report.times());
                        }
                        for (least, &(_, time)) in least.iter_mut().zip(report.times()) {
                            least.1 = time.min(least.1);
                        }
                    }
                    rounds += 1;
                }
                for (stage, time) in least.into_iter().flatten() {
                    *stages.entry(stage).or_default() += time;
                }
            }
            let total = microseconds(stages.values().sum());
            println!("{:<40}{total:>12.0} µs", format!("{title}, {}", mode.name));
            let mut stages = Vec::from_iter(stages);
            stages.sort_by_key(|&(_, time)| std::cmp::Reverse(time));
            for (stage, time) in stages {
                let time = microseconds(time);
                println!("  {stage:<38}{time:>12.0} µs{:>8.1}%", 100.0 * time / total);
            }
            println!();
        }
        Ok(())
    }

    /// Prints a hash of the code too, which shows whether a change to the compiler changed that.
    fn repeat(&self, title: &str, units: &[Unit], times: usize, is_stock: bool) -> Result<()> {
        let mut compiler = if is_stock { Compiler::Stock } else { self.extfold() };
        let mut ctx = Context::new();
        for mode in &self.modes {
            let (mut bytes, mut hasher) = (0, DefaultHasher::new());
            for unit in units {
                let isa = configure(&*unit.isa, mode.flags)?;
                for round in 0..times {
                    for func in &unit.funcs {
                        load(&mut ctx, func);
                        let code = compiler.compile(&mut ctx, &*isa)?;
                        if round == 0 {
                            bytes += code.code_buffer().len();
                            code.code_buffer().hash(&mut hasher);
                        }
                    }
                }
            }
            println!("{title}, {}: {bytes} bytes, hash {:016x}", mode.name, hasher.finish());
        }
        Ok(())
    }

    pub fn options(&self) -> Options {
        self.disabled.iter().copied().fold(Options::new().strict(true), Options::disable)
    }

    fn extfold(&self) -> Compiler {
        match self.disabled[..] {
            [] => Compiler::FreeFunction,
            _ => Compiler::Backend(Box::new(Backend::new(self.options()))),
        }
    }
}

enum Compiler {
    Stock,
    FreeFunction,
    Backend(Box<Backend>),
}

impl Compiler {
    /// Not inlined, so that a profiler can be told to count only this.
    #[inline(never)]
    fn compile(&mut self, ctx: &mut Context, isa: &dyn TargetIsa) -> Result<CompiledCode> {
        let compiled = match self {
            Self::Stock => {
                ctx.compile(isa, &mut ControlPlane::default()).map_err(|error| error.inner)?;
                return ctx.take_compiled_code().context("there is no code");
            }
            Self::FreeFunction => extfold::compile(ctx, isa)?,
            Self::Backend(backend) => backend.compile(ctx, isa)?,
        };
        ensure!(compiled.report.fallback().is_none(), "{} fell back", ctx.func.name);
        Ok(compiled.code)
    }
}

fn load(ctx: &mut Context, func: &Function) {
    ctx.clear();
    ctx.func = func.clone();
}
