//! The measurements. extfold runs in strict mode, so no figure is stock's under another name, and
//! a kernel's figures count only if both backends' code computes the same thing.

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::{CompiledCode, Context};
use extfold::{Backend, Options};
use extfold_harness::{Arch, Call, DATA_ADDRESS, Exit, Outcome, Program};

use crate::Subject;

/// A kernel is `kernel(memory, n)`: it does `n` units of work in this much random memory.
const MEMORY_BYTES: u64 = 256 << 10;
const COUNTED_N: i32 = 4096;
const TIMED_N: i32 = 1 << 16;
const RUN_PAIRS: usize = 301;
const COMPILE_BUDGET: Duration = Duration::from_millis(400);
const MIN_COMPILE_PAIRS: usize = 21;

pub struct Figures {
    pub stock: f64,
    pub ours: f64,
    pub ratio: f64,
}

impl Figures {
    fn exact([stock, ours]: [f64; 2]) -> Self {
        Self { stock, ours, ratio: ours / stock }
    }

    /// Medians. The ratio is taken within each pair, where both sides met the same machine.
    fn of_pairs(pairs: &[[Duration; 2]]) -> Self {
        let median = |figure: fn(f64, f64) -> f64| {
            let pairs = pairs.iter().map(|pair| pair.map(|time| time.as_secs_f64() * 1e6));
            let mut figures: Vec<_> = pairs.map(|[stock, ours]| figure(stock, ours)).collect();
            figures.sort_by(f64::total_cmp);
            figures[figures.len() / 2]
        };
        Self { stock: median(|s, _| s), ours: median(|_, o| o), ratio: median(|s, o| o / s) }
    }
}

pub fn bytes(subject: &Subject) -> Result<Figures> {
    Ok(Figures::exact(compile_both(subject)?.map(|code| code.code_buffer().len() as f64)))
}

pub fn executed(subject: &Subject) -> Result<Figures> {
    let (program, [stock, ours]) = load(subject, COUNTED_N)?;
    let (stock, ours) = (program.count_instructions(&stock)?, program.count_instructions(&ours)?);
    agree(&stock.0, &ours.0)?;
    Ok(Figures::exact([stock.1 as f64, ours.1 as f64]))
}

pub fn run_time(subject: &Subject) -> Result<Figures> {
    let missing =
        Arch::of(subject.isa.triple()).and_then(|arch| arch.missing_feature(&*subject.isa));
    if let Some(feature) = missing {
        bail!("the CPU lacks {feature}");
    }
    let (program, pair) = load(subject, TIMED_N)?;
    let outcomes =
        program.run(&Vec::from_iter(pair.iter().cycle().take(2 * RUN_PAIRS).cloned()))?;
    let pairs = outcomes.as_chunks().0.iter();
    let pairs = pairs.map(|[stock, ours]| agree(stock, ours).map(|()| [stock.time, ours.time]));
    Ok(Figures::of_pairs(&pairs.collect::<Result<Vec<_>>>()?))
}

/// From unoptimized IR to finished code, with each side reusing its buffers.
pub fn compile_time(Subject { func, isa, .. }: &Subject) -> Result<Figures> {
    let mut backend = Backend::new(Options::new().strict(true));
    let mut contexts = [Context::new(), Context::new()];
    let mut pairs = Vec::new();
    let began = Instant::now();
    while pairs.len() < MIN_COMPILE_PAIRS || began.elapsed() < COMPILE_BUDGET {
        let mut pair = [Duration::ZERO; 2];
        // Whichever goes second finds the optimizer's code in the cache, so they take turns.
        for side in [pairs.len() % 2, 1 - pairs.len() % 2] {
            let ctx = &mut contexts[side];
            ctx.clear();
            ctx.func = func.clone();
            let start = Instant::now();
            let _code = if side == 0 {
                ctx.compile(&**isa, &mut ControlPlane::default()).map_err(|error| error.inner)?;
                None
            } else {
                Some(backend.compile(ctx, &**isa)?)
            };
            pair[side] = start.elapsed();
        }
        pairs.push(pair);
    }
    Ok(Figures::of_pairs(&pairs))
}

fn compile_both(Subject { func, isa, .. }: &Subject) -> Result<[CompiledCode; 2]> {
    let mut ctx = Context::for_function(func.clone());
    let stock = ctx.compile(&**isa, &mut ControlPlane::default()).map_err(|error| error.inner)?;
    let mut backend = Backend::new(Options::new().strict(true));
    let ours = backend.compile(&mut Context::for_function(func.clone()), &**isa)?;
    Ok([stock.clone(), ours.code])
}

/// A program with both backends' code, and a call of each.
fn load(subject: &Subject, n: i32) -> Result<(Program, [Call; 2])> {
    let mut program = Program::new(&*subject.isa)?;
    program.set_data((0..MEMORY_BYTES / 8).flat_map(|word| mix(word).to_le_bytes()).collect());
    // Tracing every instruction is slow.
    program.set_timeout(Duration::from_secs(120));
    let args = [DataValue::I64(DATA_ADDRESS as i64), DataValue::I32(n)];
    let calls = compile_both(subject)?
        .map(|code| Call::new(program.add(&subject.func, code), args.to_vec()));
    Ok((program, calls))
}

fn agree(stock: &Outcome, ours: &Outcome) -> Result<()> {
    let same =
        matches!((&stock.exit, &ours.exit), (Exit::Returned(a), Exit::Returned(b)) if a == b);
    ensure!(same, "stock's code {}, and extfold's {}", stock.exit, ours.exit);
    ensure!(stock.writes == ours.writes, "the backends' code leaves different memory");
    Ok(())
}

/// A hash in the manner of SplitMix64, as a source of repeatable random numbers.
pub fn mix(x: u64) -> u64 {
    let x = (x ^ x >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9).wrapping_add(0x9e37_79b9_7f4a_7c15);
    let x = (x ^ x >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ x >> 31
}
