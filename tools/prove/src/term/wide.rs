//! Terms of more than 128 bits, which are only ever cut up, chosen between and combined bit by bit.
//! Each is its low 128 bits joined to the rest, so the solver and the simplifier see no other.

use super::{Node, Op, Term, Terms};

pub const MAX_NARROW: u32 = 128;

impl Terms {
    /// `None` unless the node or its first operand is wide, or if it is a slice.
    pub(super) fn by_halves(&mut self, node: Node) -> Option<Term> {
        let Node { op, width, args: [a, b, c], .. } = node;
        if width.max(self.width(*node.args().first()?)) <= MAX_NARROW {
            return None;
        }
        let [high, low] = match op {
            Op::Slice(_) => return None,
            Op::Concat => match self.width(b).checked_sub(MAX_NARROW) {
                Some(0) => [a, b],
                Some(_) => {
                    let [middle, low] = self.halves(b);
                    [self.binary(Op::Concat, a, middle), low]
                }
                None => {
                    let lacking = MAX_NARROW - self.width(b);
                    let middle = self.slice(a, 0, lacking);
                    [self.slice(a, lacking, width - MAX_NARROW), self.binary(Op::Concat, middle, b)]
                }
            },
            Op::Not => self.halves(a).map(|half| self.not(half)),
            Op::And | Op::Or | Op::Xor | Op::Eq => {
                let (a, b) = (self.halves(a), self.halves(b));
                [0, 1].map(|half| self.binary(op, a[half], b[half]))
            }
            Op::Ite => {
                let (b, c) = (self.halves(b), self.halves(c));
                [0, 1].map(|half| self.ite(a, b[half], c[half]))
            }
            _ => unreachable!("a specification cannot ask for {op:?} of {width} bits"),
        };
        Some(match op {
            Op::Eq => self.all(&[low, high]),
            _ => self.raw(Op::Concat, width, &[high, low]),
        })
    }

    fn halves(&self, wide: Term) -> [Term; 2] {
        let [high, low, _] = self.operands(Op::Concat, wide).expect("every wide term is joined");
        [high, low]
    }

    /// The number, sign-extended or cut to any width.
    pub fn number(&mut self, width: u32, number: i128) -> Term {
        let low = self.constant(width.min(MAX_NARROW), number as u128);
        if width <= MAX_NARROW {
            return low;
        }
        let high = self.number(width - MAX_NARROW, number >> 127);
        self.binary(Op::Concat, high, low)
    }

    /// The parts side by side, the first in the low bits.
    pub fn join(&mut self, parts: &[Term]) -> Term {
        if let [only] = *parts {
            return only;
        }
        let (low, high) = parts.split_at(parts.len().next_power_of_two() / 2);
        let (low, high) = (self.join(low), self.join(high));
        self.binary(Op::Concat, high, low)
    }
}
