//! Proves every case of one rule against the contract of its term.

use std::collections::BTreeSet;
use std::fmt::Write;

use anyhow::Result;
use cranelift_isle::sema::{Rule, RuleId};

use crate::case::{Case, Choices, Duty, Stop, Val};
use crate::decide::{Decision, Problem};
use crate::report::Verdict;
use crate::solver::Solver;
use crate::spec::Spec;
use crate::term::{MAX_NARROW, Op, Term, Terms};
use crate::unit::Unit;

pub struct Proof {
    pub verdict: Verdict,
    pub cases: usize,
    /// The rules, this one and those unfolded in it, that apply in some case that can happen.
    pub applied: BTreeSet<RuleId>,
}

pub fn prove(unit: &Unit, rule: &Rule, contract: &Spec, solver: &mut Solver) -> Result<Proof> {
    let mut proof = Proof { verdict: Verdict::Proved, cases: 0, applied: BTreeSet::new() };
    let (mut terms, mut choices) = (Terms::default(), Choices::default());
    loop {
        let mut case = Case::new(unit, &mut terms, &mut choices);
        let verdict = match case.check(rule, contract) {
            Err(Stop::Error(message)) => Verdict::Unproved(message + &helpers(&case)),
            Err(Stop::Unsure | Stop::Unmatched) => {
                unreachable!("this rule is not only asked about")
            }
            // What was demanded before the case became impossible is still due.
            Err(Stop::Impossible | Stop::Broken) => discharge(&mut case, solver)?,
            Ok(()) => {
                proof.cases += 1;
                if case.fired.iter().any(|id| !proof.applied.contains(id))
                    && case.can_happen(solver)?
                {
                    proof.applied.extend(&case.fired);
                }
                discharge(&mut case, solver)?
            }
        };
        proof.verdict = proof.verdict.max(verdict);
        if proof.verdict > Verdict::Bounded || !choices.advance() {
            return Ok(proof);
        }
    }
}

impl Case<'_, '_> {
    pub fn can_happen(&mut self, solver: &mut Solver) -> Result<bool> {
        let goal = self.terms.truth(false);
        let problem = Problem { facts: self.facts.clone(), goal, shown: Vec::new() };
        Ok(matches!(problem.decide(self.terms, solver)?, Decision::Refuted(_)))
    }
}

fn discharge(case: &mut Case, solver: &mut Solver) -> Result<Verdict> {
    let mut verdict = Verdict::Proved;
    for duty in std::mem::take(&mut case.duties) {
        let facts = case.facts[..duty.known].to_vec();
        let problem = Problem { facts, goal: duty.goal, shown: Vec::new() };
        match problem.clone().decide(case.terms, solver)? {
            Decision::Proved => {}
            Decision::Bounded => verdict = Verdict::Bounded,
            Decision::Unknown => {
                let case = describe(case, &duty, &mut |_| "?".to_owned());
                return Ok(Verdict::Unproved(format!("the solver cannot decide {case}")));
            }
            Decision::Refuted(_) => {
                let mut shown = Vec::new();
                describe(case, &duty, &mut |term| {
                    shown.push(term);
                    String::new()
                });
                let mut values = match (Problem { shown, ..problem }).decide(case.terms, solver)? {
                    Decision::Refuted(values) => values.into_iter(),
                    _ => Vec::new().into_iter(),
                };
                let mut next = |_| values.next().map_or("?".into(), |value| format!("{value:#x}"));
                return Ok(Verdict::Refuted(format!(
                    "it fails {}",
                    describe(case, &duty, &mut next)
                )));
            }
        }
    }
    Ok(verdict)
}

fn helpers(case: &Case) -> String {
    let name = |id: &RuleId| case.unit.rule_name(&case.unit.env.rules[id.index()]);
    let names: Vec<_> = case.fired.iter().skip(1).map(name).collect();
    if names.is_empty() { String::new() } else { format!("\nthrough {}", names.join(", ")) }
}

fn describe(case: &Case, duty: &Duty, number: &mut dyn FnMut(Term) -> String) -> String {
    let mut text = duty.source.clone() + &helpers(case);
    for (name, val) in case.shown.iter().filter(|(name, _)| *name != "_") {
        if let Some(val) = show(case, val, number) {
            _ = write!(text, "\n{name} = {val}");
        }
    }
    text
}

/// `None` for a variant that the case does not depend on.
fn show<'u>(
    case: &Case<'u, '_>,
    val: &Val<'u>,
    number: &mut dyn FnMut(Term) -> String,
) -> Option<String> {
    Some(match case.current(val) {
        Val::Cell(_) => return None,
        Val::Number(number) => number.to_string(),
        Val::Bits(term)
            if let Some([high, low, _]) = case
                .terms
                .operands(Op::Concat, term)
                .filter(|_| case.terms.width(term) > MAX_NARROW) =>
        {
            format!("{}:{}", number(high), number(low))
        }
        Val::Bits(term) => number(term),
        Val::Variant(name, fields) if fields.is_empty() => name.to_owned(),
        Val::Variant(name, fields) => {
            let fields = fields.iter().map(|val| show(case, val, number).unwrap_or("_".into()));
            format!("({name} {})", fields.collect::<Vec<_>>().join(" "))
        }
        Val::Record(fields) => {
            let field =
                |(name, val): &(_, _)| Some(format!("{name}: {}", show(case, val, number)?));
            format!("{{{}}}", fields.iter().filter_map(field).collect::<Vec<_>>().join(", "))
        }
    })
}
