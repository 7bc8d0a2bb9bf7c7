//! Proves the ISLE rules that the build compiles, against the specifications beside their terms.
//!
//! `docs/correctness.md` says what a proof covers, and `docs/specifications.md` how to write for it.

mod case;
mod code;
mod decide;
mod eval;
mod lanes;
mod probe;
mod proof;
mod report;
mod rule;
mod solver;
mod spec;
mod term;
mod unit;

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use cranelift_isle::sema::Rule;

pub use code::prove_claims;
pub use probe::Probe;
use proof::Proof;
pub use report::{Finding, Report, Verdict};
use solver::Solver;
pub use unit::Unit;

/// Proves the rules that `wanted` picks by file and name, on all processors.
///
/// A rule of a term with no contract has no claim of its own. It is judged by the best of the rules
/// that it is unfolded in, and is left out if some of those may not have been picked.
pub fn prove(units: &[Unit], wanted: impl Fn(&str, &str) -> bool) -> Result<Report> {
    let rules =
        || units.iter().flat_map(|unit| unit.env.rules.iter().map(move |rule| (unit, rule)));
    let is_wanted =
        |&(unit, rule): &(&Unit, &Rule)| wanted(&unit.place(rule).0, unit.rule_name(rule));
    let is_whole = rules().all(|rule| is_wanted(&rule));
    let is_root = |unit: &Unit, rule: &Rule| unit.contract(rule.root_term).is_some();

    let picked = || rules().filter(is_wanted);
    let roots = picked().filter(|&(unit, rule)| unit.is_in_scope(rule) && is_root(unit, rule));
    let proofs = prove_each(roots.collect())?;

    let mut findings = BTreeMap::new();
    let mut applied: BTreeMap<_, Verdict> = BTreeMap::new();
    for (unit, rule) in picked().filter(|&(unit, rule)| is_whole || is_root(unit, rule)) {
        let (place, name) = (unit.place(rule), unit.rule_name(rule).to_owned());
        let verdict = if unit.is_in_scope(rule) { Verdict::Proved } else { Verdict::OutOfScope };
        let finding =
            Finding { rule: name.clone(), place, verdict, cases: 0, time: Duration::ZERO };
        findings.insert((finding.place.clone(), name), finding);
    }
    let key = |unit: &Unit, rule: &Rule| (unit.place(rule), unit.rule_name(rule).to_owned());
    for (unit, rule, proof, time) in proofs {
        for id in proof.applied.iter().filter(|_| proof.verdict <= Verdict::Bounded) {
            let best = applied.entry(key(unit, &unit.env.rules[id.index()]));
            let best = best.or_insert(Verdict::Bounded);
            *best = proof.verdict.clone().min(best.clone());
        }
        let finding = findings.get_mut(&key(unit, rule)).expect("it was picked");
        finding.verdict = proof.verdict.max(finding.verdict.clone());
        finding.cases += proof.cases;
        finding.time += time;
    }
    for (key, finding) in findings.iter_mut().filter(|(_, it)| it.verdict == Verdict::Proved) {
        finding.verdict = applied.remove(key).unwrap_or_else(|| {
            let why = "it never applies: its conditions cannot hold, or its term has no \
                       specification and no proved rule reaches it";
            Verdict::Unproved(why.to_owned())
        });
    }
    Ok(Report(findings.into_values().collect()))
}

type Proved<'u> = (&'u Unit, &'u Rule, Proof, Duration);

fn prove_each<'u>(rules: Vec<(&'u Unit, &'u Rule)>) -> Result<Vec<Proved<'u>>> {
    let workers = thread::available_parallelism()?.get().min(rules.len());
    let pending = Mutex::new(rules);
    let next = || pending.lock().expect("popping does not panic").pop();
    let work = || {
        let mut done = Vec::new();
        while let Some((unit, rule)) = next() {
            let contract = unit.contract(rule.root_term).expect("a root has a contract");
            let start = Instant::now();
            // The steps that Z3 needs depend on what it was asked before. With a process for each
            // rule, a verdict does not depend on how the rules fell to the threads.
            let proof = proof::prove(unit, rule, contract, &mut Solver::start()?)?;
            done.push((unit, rule, proof, start.elapsed()));
        }
        Ok(done)
    };
    thread::scope(|scope| {
        let workers: Vec<_> = (0..workers).map(|_| scope.spawn(work)).collect();
        let done = workers.into_iter().map(|worker| worker.join().expect("a worker panicked"));
        Ok(done.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    })
}
