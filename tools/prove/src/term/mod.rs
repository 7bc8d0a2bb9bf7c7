//! Bit-vector terms, shared and kept in a normal form.
//!
//! A term has 1 to 256 bits. A truth value is one bit, and a float is its bits.

mod fold;
mod simplify;
#[cfg(test)]
mod tests;
mod wide;

use rustc_hash::{FxHashMap, FxHashSet};

pub use wide::MAX_NARROW;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Term(u32);

/// Each means what SMT-LIB's operation does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Const(u128),
    Var(u32),
    Not,
    And,
    Or,
    Xor,
    Add,
    Mul,
    Udiv,
    Sdiv,
    Shl,
    Lshr,
    Ashr,
    Concat,
    /// From this bit up.
    Slice(u32),
    Sext,
    Eq,
    Ult,
    Slt,
    /// Whether the signed product has not wrapped.
    MulFits,
    Ite,
    Float(Float),
}

/// These round to nearest, ties to even, and every NaN they give is the canonical one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Float {
    Add,
    Mul,
    Div,
    Fma,
    Sqrt,
    Ceil,
    Floor,
    Trunc,
    Nearest,
    Convert,
    FromSigned,
    FromUnsigned,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Node {
    pub op: Op,
    pub width: u32,
    arity: u8,
    args: [Term; 3],
}

impl Node {
    fn new(op: Op, width: u32, operands: &[Term]) -> Self {
        let mut args = [Term(0); 3];
        args[..operands.len()].copy_from_slice(operands);
        Self { op, width, arity: operands.len() as u8, args }
    }

    pub fn args(&self) -> &[Term] {
        &self.args[..self.arity.into()]
    }
}

#[derive(Default)]
pub struct Terms {
    nodes: Vec<Node>,
    interned: FxHashMap<Node, Term>,
    simplified: FxHashMap<Node, Term>,
}

pub fn ones(width: u32) -> u128 {
    u128::MAX >> (128 - width)
}

pub fn signed(width: u32, value: u128) -> i128 {
    (value << (128 - width)) as i128 >> (128 - width)
}

pub fn canonical_nan(width: u32) -> u128 {
    ones(exponent_bits(width) + 1) << (width - exponent_bits(width) - 2)
}

pub fn exponent_bits(width: u32) -> u32 {
    match width {
        16 => 5,
        32 => 8,
        _ => 11,
    }
}

impl Terms {
    pub fn node(&self, term: Term) -> Node {
        self.nodes[term.0 as usize]
    }

    pub fn width(&self, term: Term) -> u32 {
        self.node(term).width
    }

    pub fn value(&self, term: Term) -> Option<u128> {
        if let Op::Const(value) = self.node(term).op { Some(value) } else { None }
    }

    /// The term as it is written, not simplified.
    fn raw(&mut self, op: Op, width: u32, args: &[Term]) -> Term {
        let node = Node::new(op, width, args);
        *self.interned.entry(node).or_insert_with(|| {
            self.nodes.push(node);
            Term(self.nodes.len() as u32 - 1)
        })
    }

    pub fn make(&mut self, op: Op, width: u32, args: &[Term]) -> Term {
        let node = Node::new(op, width, args);
        if let Some(&term) = self.simplified.get(&node) {
            return term;
        }
        let term = self.by_halves(node).or_else(|| self.fold(node)).or_else(|| self.simplify(node));
        let term = term.unwrap_or_else(|| self.raw(op, width, args));
        self.simplified.insert(node, term);
        term
    }

    pub fn constant(&mut self, width: u32, value: u128) -> Term {
        self.raw(Op::Const(value & ones(width)), width, &[])
    }

    pub fn truth(&mut self, holds: bool) -> Term {
        self.constant(1, holds.into())
    }

    pub fn var(&mut self, width: u32, number: u32) -> Term {
        self.raw(Op::Var(number), width, &[])
    }

    /// A variable that no term has yet.
    pub fn unused_var(&mut self, width: u32) -> Term {
        self.var(width, u32::MAX - self.nodes.len() as u32)
    }

    pub fn not(&mut self, a: Term) -> Term {
        self.make(Op::Not, self.width(a), &[a])
    }

    pub fn binary(&mut self, op: Op, a: Term, b: Term) -> Term {
        let width = match op {
            Op::Eq | Op::Ult | Op::Slt | Op::MulFits => 1,
            Op::Concat => self.width(a) + self.width(b),
            _ => self.width(a),
        };
        self.make(op, width, &[a, b])
    }

    pub fn all(&mut self, claims: &[Term]) -> Term {
        let start = self.truth(true);
        claims.iter().fold(start, |all, &claim| self.binary(Op::And, all, claim))
    }

    pub fn implies(&mut self, premise: Term, claim: Term) -> Term {
        let excused = self.not(premise);
        self.binary(Op::Or, excused, claim)
    }

    pub fn scale(&mut self, factor: u128, a: Term) -> Term {
        let factor = self.constant(self.width(a), factor);
        self.binary(Op::Mul, factor, a)
    }

    pub fn ite(&mut self, condition: Term, a: Term, b: Term) -> Term {
        self.make(Op::Ite, self.width(a), &[condition, a, b])
    }

    pub fn slice(&mut self, a: Term, from: u32, width: u32) -> Term {
        self.make(Op::Slice(from), width, &[a])
    }

    /// Extends, or cuts, to the width.
    pub fn resize(&mut self, is_signed: bool, width: u32, a: Term) -> Term {
        if width <= self.width(a) {
            self.slice(a, 0, width)
        } else if is_signed {
            self.make(Op::Sext, width, &[a])
        } else {
            let zeros = self.number(width - self.width(a), 0);
            self.binary(Op::Concat, zeros, a)
        }
    }

    /// Replaces each key of the map by its value, and remembers the rest there.
    pub fn substitute(&mut self, term: Term, map: &mut FxHashMap<Term, Term>) -> Term {
        if let Some(&new) = map.get(&term) {
            return new;
        }
        let old = self.node(term);
        let mut node = old;
        for index in 0..old.args().len() {
            node.args[index] = self.substitute(old.args[index], map);
        }
        let new = if node == old { term } else { self.make(node.op, node.width, node.args()) };
        map.insert(term, new);
        new
    }

    /// Every term that these are made of, each after its operands.
    pub fn parts(&self, roots: &[Term]) -> Vec<Term> {
        fn visit(terms: &Terms, term: Term, seen: &mut FxHashSet<Term>, order: &mut Vec<Term>) {
            if seen.insert(term) {
                terms.node(term).args().iter().for_each(|&arg| visit(terms, arg, seen, order));
                order.push(term);
            }
        }
        let (mut seen, mut order) = Default::default();
        roots.iter().for_each(|&root| visit(self, root, &mut seen, &mut order));
        order
    }
}
