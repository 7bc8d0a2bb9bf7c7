//! Compiles cases with both backends, runs them, and judges the outcomes.
//!
//! A call is wrong if it differs from the interpreter. Stock Cranelift's code is a second opinion,
//! which helps to find the culprit but excuses nothing.

use std::time::Duration;

use anyhow::Result;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::Function;
use cranelift_codegen::{CompiledCode, Context};
use extfold::{Backend, Compiled, Hints};
use extfold_harness::{Call, Exit, FunctionId, Outcome, Program, catch_panic};

use crate::Tally;
use crate::case::{Case, DATA};
use crate::interpret::Expected;
use crate::settings::Settings;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// extfold panicked or refused the function.
    Compile,
    /// extfold's code differs from the interpreter, which stock's code agrees with.
    Wrong,
    /// extfold's code differs from the interpreter, and stock's is missing or differs from both.
    Unconfirmed,
    /// extfold's code and stock's differ from the interpreter alike. Unless both are wrong, the
    /// interpreter has a fault that `interpret/faults.rs` must name.
    Shared,
    /// Only stock's code differs from the interpreter. This alone is no failure.
    Dispute,
}

pub struct Finding {
    pub kind: Kind,
    /// The index of the trial that shows it.
    pub trial: usize,
    /// The offset of a word of the data that was left wrong.
    pub word: Option<u64>,
    pub description: String,
}

/// Code, and the function that names the targets of its relocations.
type Unit = (Function, CompiledCode);

/// One backend's code for a batch of cases, and the calls to make.
struct Side {
    program: Program,
    calls: Vec<Call>,
}

impl Side {
    fn new(settings: &Settings) -> Result<Self> {
        let mut program = Program::new(&*settings.isa)?;
        if let Some(compilers) = settings.compilers {
            program.set_compiler(compilers.stock);
        }
        program.set_data(DATA.clone());
        program.set_timeout(Duration::from_millis(500));
        Ok(Self { program, calls: Vec::new() })
    }

    /// Returns the index of the case's first call.
    fn add(&mut self, case: &Case, code: Vec<Unit>, call: impl Fn(Call) -> Call) -> usize {
        let ids: Vec<FunctionId> =
            code.into_iter().map(|(func, code)| self.program.add(&func, code)).collect();
        let first = self.calls.len();
        self.calls
            .extend(case.trials.iter().map(|trial| call(Call::new(ids[0], trial.args.clone()))));
        first
    }
}

/// The worst finding for each case. All must be for one architecture.
pub fn check(jobs: &[(&Case, &Settings)], tally: &mut Tally) -> Result<Vec<Option<Finding>>> {
    let (mut ours, mut stock) = (Side::new(jobs[0].1)?, Side::new(jobs[0].1)?);
    let mut context = Context::new();
    let mut starts = Vec::new();
    for &(case, settings) in jobs {
        let arch = settings.arch;
        let our_start = compile_ours(&mut context, case, settings, tally)
            .map(|code| ours.add(case, code, |call| call));
        let stock_code = match case.realigns() {
            true => Err("it aligns no stack slot to more than 16".into()),
            false => {
                case.functions.iter().map(|f| compile_stock(&mut context, f, settings)).collect()
            }
        };
        let stock_start = match stock_code {
            // Stock's code is not always right with dirty upper bits.
            Ok(code) => Some(stock.add(case, code, |call| Call { upper_bits: 0, ..call })),
            Err(cause) => {
                // The instruction that stock lacks a rule for would make a row of each case.
                let cause = cause.split(": inst = ").next().unwrap_or_default();
                tally.note(&format!(
                    "{arch}: only the interpreter is an oracle, as stock fails: {cause}"
                ));
                None
            }
        };
        starts.push((our_start, stock_start));
    }
    let (ours, stock) = (ours.program.run(&ours.calls)?, stock.program.run(&stock.calls)?);

    let judge_job =
        |(&(case, _), (our_start, stock_start)): (_, (Result<usize, String>, Option<usize>))| {
            match our_start {
                Ok(start) => {
                    judge(case, &ours[start..], stock_start.map(|start| &stock[start..]), tally)
                }
                Err(description) => {
                    Some(Finding { kind: Kind::Compile, trial: 0, word: None, description })
                }
            }
        };
    Ok(jobs.iter().zip(starts).map(judge_job).collect())
}

fn compile_ours(
    context: &mut Context,
    case: &Case,
    settings: &Settings,
    tally: &mut Tally,
) -> Result<Vec<Unit>, String> {
    if let Some(compilers) = settings.compilers {
        let compile = |func: &Function| {
            Ok((func.clone(), catch_panic(|| (compilers.ours)(func, &*settings.isa)).flatten()?))
        };
        return case.functions.iter().map(compile).collect();
    }
    let mut hints = Hints::new();
    for hint in &case.hints {
        let promise = if hint.signed { Hints::no_signed_wrap } else { Hints::no_unsigned_wrap };
        promise(&mut hints, hint.result);
    }
    let mut backend = Backend::new(settings.options());
    let none = Hints::new();
    let hints = [&hints].into_iter().chain(std::iter::repeat(&none));
    let batch = Vec::from_iter(case.functions.iter().zip(hints));
    let all = if settings.inlines {
        let compiled = catch_panic(|| backend.compile_functions(&batch, &*settings.isa))?;
        compiled.map_err(|(_, error)| error.to_string())?
    } else {
        let alone = |&(func, hints): &_| {
            with_context(context, func, |context| {
                let compiled = backend.compile_with_hints(context, &*settings.isa, hints);
                compiled.map_err(|error| error.to_string())
            })
        };
        batch.iter().map(alone).collect::<Result<_, _>>()?
    };
    let count = |(func, Compiled { code, report, .. }): (&Function, Compiled)| {
        if let Some(fallback) = report.fallback() {
            tally.fallbacks += 1;
            tally.note(&format!("{}: fell back: {fallback}", settings.arch));
        }
        for call in report.calls() {
            match call.stays_because {
                Some(why) => tally.note(&format!("call not inlined, as {why}")),
                None => tally.inlined += 1,
            }
        }
        if report.counters().contains_key("fold_vector_loop") {
            *tally.vectorized.entry(settings.arch.name()).or_default() += 1;
        }
        for remark in report.remarks().iter().filter(|_| case.has_arrays) {
            if let Some(why) = remark.text.strip_prefix("the loop stays scalar: ") {
                tally.note(&format!(
                    "loop not vectorized, as {}",
                    why.split(';').next().unwrap_or(why)
                ));
            }
        }
        tally.count_folds(report.counters());
        (report.inlined().unwrap_or(func).clone(), code)
    };
    Ok(case.functions.iter().zip(all).map(count).collect())
}

fn compile_stock(
    context: &mut Context,
    func: &Function,
    settings: &Settings,
) -> Result<Unit, String> {
    with_context(context, func, |context| {
        if let Some(compilers) = settings.compilers {
            return Ok((func.clone(), (compilers.stock)(func, &*settings.isa)?));
        }
        let compiled = context.compile(&*settings.isa, &mut ControlPlane::default());
        compiled.map_err(|error| error.inner.to_string())?;
        Ok((func.clone(), context.take_compiled_code().expect("it compiled")))
    })
}

/// Runs a compiler on a copy of `func`. A panic may leave the context in any state, so it goes.
fn with_context<T>(
    context: &mut Context,
    func: &Function,
    compile: impl FnOnce(&mut Context) -> Result<T, String>,
) -> Result<T, String> {
    context.clear();
    context.func.clone_from(func);
    catch_panic(|| compile(context)).inspect_err(|_| *context = Context::new()).flatten()
}

fn judge(
    case: &Case,
    ours: &[Outcome],
    stock: Option<&[Outcome]>,
    tally: &mut Tally,
) -> Option<Finding> {
    let mut worst: Option<Finding> = None;
    for (index, (trial, ours)) in case.trials.iter().zip(ours).enumerate() {
        let (expected, stock) = (&trial.expected, stock.map(|stock| &stock[index]));
        match expected.exit {
            Exit::Trapped(_) => tally.traps += 1,
            _ => tally.returns += 1,
        }
        let dissent = stock.filter(|stock| !expected.allows(stock));
        let (kind, odd_one) = match dissent {
            None if expected.allows(ours) => continue,
            None => (if stock.is_some() { Kind::Wrong } else { Kind::Unconfirmed }, ours),
            Some(stock) if expected.allows(ours) => {
                tally.disputes += 1;
                (Kind::Dispute, stock)
            }
            Some(stock) if Expected::from(stock).allows(ours) => (Kind::Shared, ours),
            Some(_) => (Kind::Unconfirmed, ours),
        };
        if worst.as_ref().is_none_or(|worst| worst.kind == Kind::Dispute && kind != Kind::Dispute) {
            let differs =
                |write: &&_| expected.writes.contains(write) != odd_one.writes.contains(write);
            let word =
                expected.writes.iter().chain(&odd_one.writes).find(differs).map(|write| write.0);
            let tell = |exit: &Exit, writes: &[(u64, u64)]| match word {
                None => exit.to_string(),
                Some(word) => match writes.iter().find(|write| write.0 == word) {
                    Some((_, value)) => format!("{exit} and wrote {value:#x} at {word:#x}"),
                    None => format!("{exit} and left {word:#x} alone"),
                },
            };
            let description = format!(
                "extfold {}; stock {}; the interpreter {}",
                tell(&ours.exit, &ours.writes),
                stock.map_or("did not compile".into(), |stock| tell(&stock.exit, &stock.writes)),
                tell(&expected.exit, &expected.writes),
            );
            worst = Some(Finding { kind, trial: index, word, description });
        }
    }
    worst
}
