//! The normal form and the text for Z3 both keep the value of a term.

use rustc_hash::FxHashMap;

use super::{Op, Term, Terms};
use crate::solver::{Answer, Solver};

/// Builds a random term twice: over variables, and over the values that they are given.
struct Twins {
    terms: Terms,
    state: u64,
    values: FxHashMap<Term, Term>,
}

impl Twins {
    fn below(&mut self, limit: u32) -> u32 {
        self.state = self.state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.state >> 33) as u32 % limit
    }

    fn number(&mut self, width: u32) -> Term {
        let (bit, any) = (1u128 << self.below(width), self.below(u32::MAX).into());
        let value = [0, 1, u128::MAX, bit, bit - 1, any][self.below(6) as usize];
        self.terms.constant(width, value)
    }

    fn leaf(&mut self, width: u32) -> [Term; 2] {
        let (value, name) = (self.number(width), self.below(3));
        if name == 0 {
            return [value; 2];
        }
        let var = self.terms.var(width, name);
        [var, *self.values.entry(var).or_insert(value)]
    }

    fn term(&mut self, width: u32, depth: u32) -> [Term; 2] {
        use Op::*;
        let Some(depth) = depth.checked_sub(1) else { return self.leaf(width) };
        let (other, kind) = (1 + self.below(12), self.below(12));
        let (op, widths) = match kind {
            0 => return self.leaf(width),
            1 => (Not, vec![width]),
            2 => (Ite, vec![1, width, width]),
            3 | 4 => (Slice(self.below(2) * self.below(other + 1)), vec![width + other]),
            5 if other < width => (Concat, vec![other, width - other]),
            6..=8 if other < width => {
                return self.term(other, depth).map(|it| self.terms.resize(kind == 6, width, it));
            }
            5..=8 if width == 1 => ([Eq, Eq, Ult, Slt][kind as usize - 5], vec![other; 2]),
            _ => {
                let ops = [And, Or, Xor, Add, Add, Mul, Mul, Udiv, Sdiv, Shl, Lshr, Ashr];
                (ops[self.below(12) as usize], vec![width; 2])
            }
        };
        let args: Vec<_> = widths.into_iter().map(|width| self.term(width, depth)).collect();
        [0, 1].map(|side| {
            self.terms.make(op, width, &args.iter().map(|arg| arg[side]).collect::<Vec<_>>())
        })
    }

    fn new(seed: u64) -> (Self, [Term; 2]) {
        let mut twins = Self { terms: Terms::default(), state: seed, values: FxHashMap::default() };
        let width = [1, 1, 4, 8, 16, 32][twins.below(6) as usize];
        let pair = twins.term(width, 2 + seed as u32 % 3);
        (twins, pair)
    }
}

#[test]
fn simplifying_keeps_the_value() {
    for seed in 0..300_000 {
        let (mut twins, [term, value]) = Twins::new(seed);
        assert_eq!(twins.terms.substitute(term, &mut twins.values), value, "seed {seed}");
    }
}

#[test]
fn z3_computes_the_same_value() {
    let mut solver = Solver::start().unwrap();
    for seed in 0..500 {
        let (Twins { mut terms, values, .. }, [term, value]) = Twins::new(seed);
        let given: Vec<_> =
            values.iter().map(|(&var, &is)| terms.binary(Op::Eq, var, is)).collect();
        let answer = solver.check(&terms, &given, &[term], 0).unwrap();
        assert_eq!(answer, Answer::Sat(vec![terms.value(value).unwrap()]), "seed {seed}");
    }
}
