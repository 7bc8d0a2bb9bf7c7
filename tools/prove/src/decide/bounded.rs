//! Decides a problem that is too hard for the solver, for a part of its values only.

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::{COUNT_WIDTHS, Decision, Problem};
use crate::solver::Solver;
use crate::term::{Float, Op, Term, Terms, exponent_bits};

impl Problem {
    pub(super) fn decide_bounded(
        self,
        hard: &[Term],
        terms: &mut Terms,
        solver: &mut Solver,
    ) -> Result<Decision> {
        for bound in [Self::with_small_operands, Self::with_sparse_variables] {
            let bounded = bound(self.clone(), hard, terms);
            // Bounds that leave no case would prove anything.
            let absurd = Self { goal: terms.truth(false), ..bounded.clone() };
            match (absurd.decide_at_once(terms, solver)?, bounded.decide_at_once(terms, solver)?) {
                (_, refuted @ Decision::Refuted(_)) => return Ok(refuted),
                (Decision::Refuted(_), Decision::Proved | Decision::Bounded) => {
                    return Ok(Decision::Bounded);
                }
                _ => {}
            }
        }
        Ok(Decision::Unknown)
    }

    /// Makes each operand that goes into a chain of hard operations a count, and so tries them all.
    fn with_small_operands(mut self, hard: &[Term], terms: &mut Terms) -> Self {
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
        self
    }

    /// For where a rule packs its input into the operands, which are then never small. The variables
    /// of those, side by side, become any integer of 6 bits at any place, with or without bit 0.
    fn with_sparse_variables(mut self, hard: &[Term], terms: &mut Terms) -> Self {
        let mut vars = terms.parts(hard);
        vars.retain(|&part| matches!(terms.node(part).op, Op::Var(_)));
        vars.sort();
        let width = vars.iter().map(|&var| terms.width(var)).sum::<u32>().clamp(8, 128);
        let [digits, place] = COUNT_WIDTHS.map(|width| terms.unused_var(width));
        let (digits, place) =
            (terms.resize(true, width, digits), terms.resize(false, width, place));
        let lowest = terms.slice(digits, 0, 1);
        let (shifted, lowest) =
            (terms.binary(Op::Shl, digits, place), terms.resize(false, width, lowest));
        let number = terms.binary(Op::Or, shifted, lowest);
        let (mut map, mut from) = (FxHashMap::default(), 0);
        for var in vars {
            let rest = terms.slice(number, from % width, width - from % width);
            map.insert(var, terms.resize(false, terms.width(var), rest));
            from += terms.width(var);
        }
        self.substitute(terms, &mut map);
        self
    }
}

/// Any integer of 6 bits, or any float with a sign, 3 bits of exponent and 2 of fraction. The least
/// and the greatest exponent stay so, which keeps zeros, subnormals, infinities and NaNs.
fn small_operand(terms: &mut Terms, op: Op, width: u32) -> Term {
    let bits = terms.unused_var(COUNT_WIDTHS[0]);
    if !matches!(op, Op::Float(op) if !matches!(op, Float::FromSigned | Float::FromUnsigned)) {
        return terms.resize(true, width, bits);
    }
    let exponent_bits = exponent_bits(width);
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
