//! The measurements. extfold runs in strict mode, so no figure is stock's under another name, and
//! a kernel's figures count only if every compiler's code computes the same thing.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::{ExternalName, Function, UserFuncName};
use cranelift_codegen::{CompiledCode, Context};
use extfold::{Backend, Hints};
use extfold_harness::{Arch, Call, DATA_ADDRESS, Exit, Outcome, Program};

use crate::Subject;

/// A kernel is `kernel(memory, n)`: it does `n` units of work in this much random memory.
const MEMORY_BYTES: u64 = 256 << 10;
const COUNTED_N: i32 = 4096;
const TIMED_N: i32 = 1 << 16;
const RUN_ROUNDS: usize = 301;

#[derive(Clone, Copy)]
pub struct Figure {
    pub value: f64,
    /// To stock Cranelift's.
    pub ratio: f64,
}

pub struct Figures {
    pub stock: Figure,
    pub ours: Figure,
    pub llvm: Option<Figure>,
}

impl Figures {
    /// Medians over rounds, each of stock's figure, ours, and perhaps LLVM's. Ratios are taken
    /// within a round, where all sides met the same machine.
    pub fn of_rounds(rounds: &[impl AsRef<[f64]>]) -> Self {
        let median = |figure: &dyn Fn(&[f64]) -> f64| {
            let mut figures: Vec<_> = rounds.iter().map(|round| figure(round.as_ref())).collect();
            figures.sort_by(f64::total_cmp);
            figures[figures.len() / 2]
        };
        let side = |side: usize| Figure {
            value: median(&|round| round[side]),
            ratio: median(&|round| round[side] / round[0]),
        };
        let has_llvm = rounds[0].as_ref().len() > 2;
        Self { stock: side(0), ours: side(1), llvm: has_llvm.then(|| side(2)) }
    }
}

pub fn bytes(subject: &Subject) -> Result<Figures> {
    let size =
        |side: Side| side.iter().map(|(_, code)| code.code_buffer().len() as f64).sum::<f64>();
    let sizes = compile_all(subject)?.into_iter().map(size);
    Ok(Figures::of_rounds(&[Vec::from_iter(sizes)]))
}

pub fn executed(subject: &Subject) -> Result<Figures> {
    let (program, calls) = load(subject, COUNTED_N)?;
    let traces = calls.iter().map(|call| program.count_instructions(call));
    let (outcomes, counts): (Vec<_>, Vec<_>) = traces.collect::<Result<_>>()?;
    agree(&outcomes)?;
    Ok(Figures::of_rounds(&[Vec::from_iter(counts.into_iter().map(|count| count as f64))]))
}

pub fn run_time(subject: &Subject) -> Result<Figures> {
    let missing =
        Arch::of(subject.isa.triple()).and_then(|arch| arch.missing_feature(&*subject.isa));
    if let Some(feature) = missing {
        bail!("the CPU lacks {feature}");
    }
    let (program, calls) = load(subject, TIMED_N)?;
    let outcomes = program.run(&vec![&calls[..]; RUN_ROUNDS].concat())?;
    let rounds = outcomes.chunks(calls.len()).map(|round| {
        agree(round)?;
        Ok(Vec::from_iter(round.iter().map(|outcome| microseconds(outcome.time))))
    });
    Ok(Figures::of_rounds(&rounds.collect::<Result<Vec<_>>>()?))
}

pub fn microseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1e6
}

/// One compiler's code for each function, the kernel last.
type Side = Vec<(Function, CompiledCode)>;

/// Stock's code, ours, and perhaps LLVM's. We take the functions as one batch.
fn compile_all(subject: &Subject) -> Result<Vec<Side>> {
    let Subject { func, isa, options, llvm, .. } = subject;
    let by_stock = |func: &Function| {
        let mut ctx = Context::for_function(func.clone());
        let code =
            ctx.compile(&**isa, &mut ControlPlane::default()).map_err(|error| error.inner)?;
        Ok((func.clone(), code.clone()))
    };
    let stock =
        subject.functions().map(|it| by_stock(&renamed(it, "stock"))).collect::<Result<_>>()?;
    let none = Hints::new();
    let batch = Vec::from_iter(subject.functions().map(|func| (func, &none)));
    let ours = Backend::new(options.clone()).compile_functions(&batch, &**isa);
    let ours = subject.functions().zip(ours.map_err(|(_, error)| error)?);
    let ours = ours.map(|(func, it)| (it.report.inlined().unwrap_or(func).clone(), it.code));
    let llvm = llvm.as_ref().map(|it| vec![(func.clone(), it.code.clone())]);
    Ok([stock, ours.collect()].into_iter().chain(llvm).collect())
}

/// The function with a suffix on its own name and on its callees', so that it links to its own side.
fn renamed(func: &Function, suffix: &str) -> Function {
    let name = |old: String| format!("{}_{suffix}", &old[1..]);
    let mut func =
        Function { name: UserFuncName::testcase(name(func.name.to_string())), ..func.clone() };
    for callee in func.dfg.ext_funcs.values_mut() {
        callee.name = ExternalName::testcase(name(callee.name.display(None).to_string()));
    }
    func
}

/// A program with every compiler's code, and a call of each.
fn load(subject: &Subject, n: i32) -> Result<(Program, Vec<Call>)> {
    let mut program = Program::new(&*subject.isa)?;
    program.set_data((0..MEMORY_BYTES / 8).flat_map(|word| mix(word).to_le_bytes()).collect());
    // Tracing every instruction is slow.
    program.set_timeout(Duration::from_secs(120));
    let args = [DataValue::I64(DATA_ADDRESS as i64), DataValue::I32(n)];
    let mut calls = Vec::new();
    for side in compile_all(subject)? {
        let ids = Vec::from_iter(side.into_iter().map(|(func, code)| program.add(&func, code)));
        calls.extend(ids.last().map(|&kernel| Call::new(kernel, args.to_vec())));
    }
    Ok((program, calls))
}

fn agree(round: &[Outcome]) -> Result<()> {
    let stock = &round[0];
    for (other, name) in round[1..].iter().zip(["extfold", "LLVM"]) {
        let same =
            matches!((&stock.exit, &other.exit), (Exit::Returned(a), Exit::Returned(b)) if a == b);
        ensure!(same, "stock's code {}, and {name}'s {}", stock.exit, other.exit);
        ensure!(stock.writes == other.writes, "stock's code and {name}'s leave different memory");
    }
    Ok(())
}

/// A hash in the manner of SplitMix64, as a source of repeatable random numbers.
pub fn mix(x: u64) -> u64 {
    let x = (x ^ x >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9).wrapping_add(0x9e37_79b9_7f4a_7c15);
    let x = (x ^ x >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ x >> 31
}
