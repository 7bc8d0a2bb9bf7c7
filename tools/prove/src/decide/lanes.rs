//! Takes a goal apart, so that the solver sees one lane at a time.
//!
//! Each part is tried with only the facts that bear on it, and with its bytes as variables of their
//! own. The lanes of a vector then come to one query, which is asked once.

use std::ops::Range;

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Decision, Problem};
use crate::solver::Solver;
use crate::term::{Op, Term, Terms};

/// Some whole bytes of a variable.
type Field = (Term, Range<u32>);

impl Problem {
    pub(super) fn decide_apart(
        &self,
        goals: &[Term],
        terms: &mut Terms,
        solver: &mut Solver,
    ) -> Result<Decision> {
        let facts: Vec<_> = self.facts.iter().map(|&fact| (fact, fields(terms, fact))).collect();
        let (mut decision, mut known) = (Decision::Proved, FxHashSet::default());
        for &goal in goals {
            let alone = isolate(terms, goal, &facts);
            if !known.insert((alone.goal, alone.facts.clone())) {
                continue;
            }
            // The facts that were left out may be what rules a counterexample out.
            let verdict = match alone.decide_whole(terms, solver)? {
                Decision::Refuted(_) => {
                    Self { goal, ..self.clone() }.decide_whole(terms, solver)?
                }
                verdict => verdict,
            };
            match verdict {
                Decision::Proved => {}
                Decision::Bounded => decision = Decision::Bounded,
                failure => return Ok(failure),
            }
        }
        Ok(decision)
    }
}

/// The goal and the facts that share bytes with it, however indirectly, over new variables.
fn isolate(terms: &mut Terms, goal: Term, facts: &[(Term, Vec<Field>)]) -> Problem {
    let mut reached = Vec::new();
    fields(terms, goal).into_iter().for_each(|field| absorb(&mut reached, field));
    let (mut kept, mut rest) = (Vec::new(), Vec::from_iter(facts));
    let touches = |reached: &[Field], read: &[Field]| {
        read.iter().any(|field| reached.iter().any(|other| overlap(field, other)))
    };
    while let Some(at) = rest.iter().position(|(_, read)| touches(&reached, read)) {
        let (fact, read) = rest.remove(at);
        kept.push(*fact);
        read.iter().for_each(|field| absorb(&mut reached, field.clone()));
    }

    let mut map = FxHashMap::default();
    for (number, (var, bits)) in (0..).zip(reached) {
        let (old, width) = (*map.get(&var).unwrap_or(&var), terms.width(var));
        let mut parts = vec![terms.var(bits.end - bits.start, FIRST_FIELD + number)];
        if bits.start > 0 {
            parts.insert(0, terms.slice(old, 0, bits.start));
        }
        if bits.end < width {
            parts.push(terms.slice(old, bits.end, width - bits.end));
        }
        map.insert(var, terms.join(&parts));
    }
    let mut alone = Problem { facts: kept, goal, shown: Vec::new() };
    alone.substitute(terms, &mut map);
    alone
}

/// Variables are numbered from here on that stand for fields. No case makes so many of its own.
const FIRST_FIELD: u32 = 1 << 30;

fn overlap((a, ours): &Field, (b, theirs): &Field) -> bool {
    a == b && ours.start < theirs.end && theirs.start < ours.end
}

/// Adds the field to the list, as one with those that it overlaps.
fn absorb(all: &mut Vec<Field>, mut field: Field) {
    let place = all.iter().position(|other| overlap(&field, other)).unwrap_or(all.len());
    while let Some(at) = all.iter().position(|other| overlap(&field, other)) {
        let (_, bits) = all.remove(at);
        field.1 = field.1.start.min(bits.start)..field.1.end.max(bits.end);
    }
    all.insert(place.min(all.len()), field);
}

/// What the term reads of each variable.
fn fields(terms: &Terms, term: Term) -> Vec<Field> {
    let is_var = |term| matches!(terms.node(term).op, Op::Var(_));
    let mut found = Vec::from_iter(is_var(term).then(|| (term, 0..terms.width(term))));
    for part in terms.parts(&[term]) {
        let node = terms.node(part);
        for &var in node.args().iter().filter(|&&arg| is_var(arg)) {
            let whole = terms.width(var);
            found.push(match node.op {
                Op::Slice(from) => {
                    (var, from & !7..(from + node.width).next_multiple_of(8).min(whole))
                }
                _ => (var, 0..whole),
            });
        }
    }
    found
}
