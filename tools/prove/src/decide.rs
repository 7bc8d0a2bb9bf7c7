//! Decides whether some facts imply a goal, by the cheapest means that works.
//!
//! Every step keeps the answer, except two. Hiding the hard operations can only prove a goal, never
//! refute it. Limiting their operands can only refute it, or give [`Decision::Bounded`].

use anyhow::Result;
use rustc_hash::FxHashMap;

use crate::solver::{Answer, Solver};
use crate::term::{Float, Node, Op, Term, Terms};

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
        let denial = terms.not(self.goal);
        let claims = [&self.facts[..], &[denial]].concat();
        if claims.iter().any(|&claim| terms.value(claim) == Some(0)) {
            return Ok(Decision::Proved);
        }
        let parts = terms.parts(&claims);
        let hard: Vec<Term> = parts.iter().copied().filter(|&part| is_hard(terms, part)).collect();
        let is_count = |&part: &Term| {
            let node = terms.node(part);
            matches!(node.op, Op::Var(_)) && COUNT_WIDTHS.contains(&node.width)
        };
        if let Some(count) = terms.parts(&hard).into_iter().find(is_count) {
            return self.decide_each(count, terms, solver);
        }
        let count = parts.iter().copied().find(is_count);
        if !hard.is_empty() {
            let hidden = hide(terms, &claims, &hard);
            if solver.check(terms, &hidden, &[], EFFORT)? == Answer::Unsat {
                return Ok(Decision::Proved);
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
            node.width == COUNT_WIDTHS[0]
                && (is_var(**part) || node.op == Op::Slice(0) && is_var(node.args()[0]))
        };
        let count = parts.iter().find(is_shift_count).filter(|_| hard.is_empty());
        let effort = if hard.is_empty() && count.is_none() { EFFORT } else { FIRST_EFFORT };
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

    /// Tries each value of a count, which turns a shift or a product into wiring.
    fn decide_each(&self, count: Term, terms: &mut Terms, solver: &mut Solver) -> Result<Decision> {
        let mut decision = Decision::Proved;
        for value in 0..1 << terms.width(count) {
            let mut case = self.clone();
            case.facts.insert(0, terms.equals(count, value));
            match case.decide(terms, solver)? {
                Decision::Proved => {}
                Decision::Bounded => decision = Decision::Bounded,
                failure => return Ok(failure),
            }
        }
        Ok(decision)
    }

    /// Makes each operand that goes into a chain of hard operations a count, and so tries them all.
    fn decide_bounded(
        mut self,
        hard: &[Term],
        terms: &mut Terms,
        solver: &mut Solver,
    ) -> Result<Decision> {
        let (mut map, mut bounds) = (FxHashMap::default(), Vec::new());
        for node in hard.iter().map(|&operation| terms.node(operation)).collect::<Vec<_>>() {
            for &operand in node.args() {
                let is_input = !terms.parts(&[operand]).iter().any(|part| hard.contains(part));
                if is_input && terms.value(operand).is_none() && !map.contains_key(&operand) {
                    let small = small_operand(terms, node.op, terms.width(operand));
                    bounds.push(terms.binary(Op::Eq, operand, small));
                    map.insert(operand, small);
                }
            }
        }
        self.substitute(terms, &mut map);
        self.facts.extend(bounds);
        // Bounds that leave no case would prove anything.
        let absurd = Self { goal: terms.truth(false), ..self.clone() };
        Ok(match (absurd.decide(terms, solver)?, self.decide(terms, solver)?) {
            (_, refuted @ Decision::Refuted(_)) => refuted,
            (Decision::Refuted(_), Decision::Proved | Decision::Bounded) => Decision::Bounded,
            _ => Decision::Unknown,
        })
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

fn is_hard(terms: &Terms, term: Term) -> bool {
    let node = terms.node(term);
    match node.op {
        Op::Mul => terms.value(node.args()[0]).is_none(),
        Op::Udiv | Op::Sdiv | Op::Float(_) => true,
        _ => false,
    }
}

/// The claims with each hard operation a variable, equal to another where their operands are. The
/// low bits of a product come from low bits, so products of different widths are related too.
fn hide(terms: &mut Terms, claims: &[Term], hard: &[Term]) -> Vec<Term> {
    let mut map = FxHashMap::default();
    for &term in hard {
        map.insert(term, terms.unused_var(terms.width(term)));
    }
    let mut hidden: Vec<Term> = claims.iter().map(|&c| terms.substitute(c, &mut map)).collect();
    for (index, &first) in hard.iter().enumerate() {
        for &second in &hard[..index] {
            let (a, b) = (terms.node(first), terms.node(second));
            let shape = |node: Node| (node.width, terms.width(node.args()[0]));
            if a.op != b.op || a.op != Op::Mul && shape(a) != shape(b) {
                continue;
            }
            let mut orders = vec![b.args().to_vec()];
            if matches!(a.op, Op::Mul | Op::Float(Float::Add | Float::Mul)) {
                orders.push(vec![b.args()[1], b.args()[0]]);
            }
            for order in orders {
                let mut alike = Vec::new();
                for (&x, y) in a.args().iter().zip(order) {
                    let [x, y] = [x, y].map(|operand| terms.substitute(operand, &mut map));
                    alike.push(agree(terms, x, y));
                }
                let alike = terms.all(&alike);
                let equal = agree(terms, map[&first], map[&second]);
                hidden.push(terms.implies(alike, equal));
            }
        }
    }
    hidden
}

/// Whether the terms are equal in the bits that both have.
fn agree(terms: &mut Terms, a: Term, b: Term) -> Term {
    let width = terms.width(a).min(terms.width(b));
    let [a, b] = [a, b].map(|term| terms.slice(term, 0, width));
    terms.binary(Op::Eq, a, b)
}

/// Any integer of 6 bits, or any float with a sign, 3 bits of exponent and 2 of fraction. The least
/// and the greatest exponent stay so, which keeps zeros, subnormals, infinities and NaNs.
fn small_operand(terms: &mut Terms, op: Op, width: u32) -> Term {
    let bits = terms.unused_var(COUNT_WIDTHS[0]);
    if !matches!(op, Op::Float(op) if op != Float::FromSigned) {
        return terms.resize(true, width, bits);
    }
    let exponent_bits = if width == 32 { 8 } else { 11 };
    let [fraction, exponent, sign] =
        [(0, 2), (2, 3), (5, 1)].map(|(at, n)| terms.slice(bits, at, n));
    let mut wide = terms.constant(exponent_bits, 0);
    for narrow in 1..8 {
        let value = if narrow == 7 { u128::MAX } else { (1 << (exponent_bits - 1)) + narrow - 4 };
        let (is_it, value) = (terms.equals(exponent, narrow), terms.constant(exponent_bits, value));
        wide = terms.ite(is_it, value, wide);
    }
    let zeros = terms.constant(width - exponent_bits - 3, 0);
    [wide, fraction, zeros].into_iter().fold(sign, |high, low| terms.binary(Op::Concat, high, low))
}
