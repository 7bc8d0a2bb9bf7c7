//! Decides whether some facts imply a goal, by the cheapest means that works.
//!
//! Every step keeps the answer, except two. Hiding the hard operations can only prove a goal, never
//! refute it. Limiting their operands can only refute it, or give [`Decision::Bounded`].

mod bounded;
mod chain;
mod lanes;
mod products;

use anyhow::Result;
use rustc_hash::FxHashMap;

use crate::solver::{Answer, Solver};
use crate::term::{Float, Op, Term, Terms};
use products::{hard_parts, hide, in_halves};

/// Z3's steps for a query, and for one that can be tried another way.
const EFFORT: u64 = 25_000_000;
const FIRST_EFFORT: u64 = 2_000_000;

/// A variable of these widths names a bit, counts bits or is a bounded operand.
const COUNT_WIDTHS: [u32; 2] = [6, 7];

#[derive(Debug, PartialEq)]
pub enum Decision {
    Proved,
    Bounded,
    Unknown,
    /// With the values of [`Problem::shown`].
    Refuted(Vec<u128>),
}

#[derive(Clone)]
pub struct Problem {
    pub facts: Vec<Term>,
    pub goal: Term,
    pub shown: Vec<Term>,
}

impl Problem {
    pub fn decide(mut self, terms: &mut Terms, solver: &mut Solver) -> Result<Decision> {
        self.solve_equations(terms);
        match &conjuncts(terms, &[self.goal])[..] {
            goals @ [_, _, ..] => self.decide_apart(goals, terms, solver),
            _ => self.decide_whole(terms, solver),
        }
    }

    fn decide_whole(self, terms: &mut Terms, solver: &mut Solver) -> Result<Decision> {
        let denial = terms.not(self.goal);
        let claims = [&self.facts[..], &[denial]].concat();
        if claims.iter().any(|&claim| terms.value(claim) == Some(0)) {
            return Ok(Decision::Proved);
        }
        let parts = terms.parts(&claims);
        let converts = |&part: &Term| matches!(terms.node(part).op, Op::Float(_) | Op::Lshr);
        if let Some(bit) = selector(terms, self.goal).filter(|_| parts.iter().any(converts)) {
            return self.decide_each(bit, terms, solver);
        }
        let hard = hard_parts(terms, &claims);
        let is_count = |&part: &Term| {
            let node = terms.node(part);
            matches!(node.op, Op::Var(_)) && COUNT_WIDTHS.contains(&node.width)
        };
        if let Some(count) = terms.parts(&hard).into_iter().find(is_count) {
            return self.decide_each(count, terms, solver);
        }
        let count = parts.iter().copied().find(is_count);
        if !hard.is_empty() {
            for claims in [Some(claims.clone()), in_halves(terms, &claims)].into_iter().flatten() {
                let hidden = hide(terms, &claims);
                if solver.check(terms, &hidden, &[], EFFORT)? == Answer::Unsat {
                    return Ok(Decision::Proved);
                }
            }
            if let Some(count) = count {
                return self.decide_each(count, terms, solver);
            }
        }
        // Z3 spends minutes on floats and then gives up, unless one is merely converted to and fro.
        let ops: Vec<Op> = hard.iter().map(|&term| terms.node(term).op).collect();
        let is_var = |term: &&Term| matches!(terms.node(**term).op, Op::Var(_));
        let only_converts = ops.iter().all(|&op| op == Op::Float(Float::Convert))
            && terms.parts(&hard).iter().filter(is_var).count() == 1;
        if !only_converts && ops.iter().any(|op| matches!(op, Op::Float(_))) {
            return self.decide_bounded(&hard, terms, solver);
        }
        let is_shift_count = |part: &&Term| {
            let node = terms.node(**part);
            let is_var = |term| matches!(terms.node(term).op, Op::Var(_));
            COUNT_WIDTHS.contains(&node.width)
                && (is_var(**part) || node.op == Op::Slice(0) && is_var(node.args()[0]))
        };
        let count = parts.iter().find(is_shift_count).filter(|_| hard.is_empty());
        let is_short = |&term: &Term| terms.node(term).op == Op::Mul && terms.width(term) <= 32;
        let is_feasible = hard.len() <= 1 && hard.iter().all(is_short);
        let effort = if is_feasible && count.is_none() { EFFORT } else { FIRST_EFFORT };
        Ok(match solver.check(terms, &claims, &self.shown, effort)? {
            Answer::Unsat => Decision::Proved,
            Answer::Sat(values) => Decision::Refuted(values),
            Answer::Unknown if let Some(&count) = count => {
                self.decide_each(count, terms, solver)?
            }
            Answer::Unknown if hard.is_empty() => Decision::Unknown,
            Answer::Unknown => self.decide_bounded(&hard, terms, solver)?,
        })
    }

    fn decide_at_once(mut self, terms: &mut Terms, solver: &mut Solver) -> Result<Decision> {
        self.solve_equations(terms);
        self.decide_whole(terms, solver)
    }

    /// Tries each value of a count, which turns a shift or a product into wiring.
    fn decide_each(&self, count: Term, terms: &mut Terms, solver: &mut Solver) -> Result<Decision> {
        let mut decision = Decision::Proved;
        for value in 0..1 << terms.width(count) {
            let mut case = self.clone();
            case.facts.insert(0, terms.equals(count, value));
            match case.decide_at_once(terms, solver)? {
                Decision::Proved => {}
                Decision::Bounded => decision = Decision::Bounded,
                failure => return Ok(failure),
            }
        }
        Ok(decision)
    }

    fn substitute(&mut self, terms: &mut Terms, map: &mut FxHashMap<Term, Term>) {
        for term in self.facts.iter_mut().chain(&mut self.shown).chain([&mut self.goal]) {
            *term = terms.substitute(*term, map);
        }
    }

    /// Puts in place of a variable what a fact says it is, and `true` in place of a fact in the goal.
    fn solve_equations(&mut self, terms: &mut Terms) {
        loop {
            self.facts = conjuncts(terms, &self.facts);
            let Some(mut map) = self.facts.iter().find_map(|&fact| solution(terms, fact)) else {
                break;
            };
            self.substitute(terms, &mut map);
        }
        let mut known = FxHashMap::default();
        for &fact in &self.facts {
            known.insert(terms.not(fact), terms.truth(false));
            known.insert(fact, terms.truth(true));
        }
        self.goal = terms.substitute(self.goal, &mut known);
    }
}

/// A bit of a variable that chooses between two values for one side of an equation.
fn selector(terms: &Terms, goal: Term) -> Option<Term> {
    let [a, b, _] = terms.operands(Op::Eq, goal)?;
    let conditions = [a, b].into_iter().filter_map(|side| terms.operands(Op::Ite, side));
    conditions.map(|[condition, ..]| condition).find(|&condition| {
        let node = terms.node(condition);
        matches!(node.op, Op::Slice(_)) && matches!(terms.node(node.args()[0]).op, Op::Var(_))
    })
}

fn conjuncts(terms: &Terms, facts: &[Term]) -> Vec<Term> {
    let (mut pending, mut found): (Vec<Term>, _) = (facts.iter().rev().copied().collect(), vec![]);
    while let Some(fact) = pending.pop() {
        match terms.operands(Op::And, fact) {
            Some([a, b, _]) => pending.extend([b, a]),
            None if terms.value(fact) == Some(1) || found.contains(&fact) => {}
            None => found.push(fact),
        }
    }
    found
}

/// A replacement of one variable that makes the fact true, and changes nothing where it held.
fn solution(terms: &mut Terms, fact: Term) -> Option<FxHashMap<Term, Term>> {
    let sides = match terms.operands(Op::Eq, fact) {
        Some([a, b, _]) => [(b, a), (a, b)],
        None => [(fact, terms.truth(true)), (terms.not(fact), terms.truth(false))],
    };
    sides.into_iter().find_map(|(unknown, mut value)| {
        let node = terms.node(unknown);
        let (var, from) =
            if let Op::Slice(from) = node.op { (node.args()[0], from) } else { (unknown, 0) };
        let Op::Var(_) = terms.node(var).op else { return None };
        let end = from + node.width;
        if from > 0 {
            let below = terms.slice(var, 0, from);
            value = terms.binary(Op::Concat, value, below);
        }
        if end < terms.width(var) {
            let above = terms.slice(var, end, terms.width(var) - end);
            value = terms.binary(Op::Concat, above, value);
        }
        let mut map = FxHashMap::from_iter([(var, value)]);
        let solved = terms.substitute(fact, &mut map);
        (terms.value(solved) == Some(1)).then_some(map)
    })
}
