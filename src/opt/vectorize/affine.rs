//! The values of a loop that move by a constant on every trip.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::ir::types::I64;
use crate::ir::{Extension, Inst, Node, Opcode, Value, is_word};
use crate::opt::Editor;
use crate::opt::loops::SimpleLoop;

/// How deep an address is taken apart to compare it with another.
const MAX_DEPTH: u8 = 6;

#[derive(Clone, Copy)]
pub(super) struct Affine {
    /// What each trip adds, modulo the width.
    pub step: i64,
    /// What it is on the first trip, if that is a constant.
    pub first: Option<i64>,
    /// Whether that holds only while some extended value under it does not wrap.
    pub is_extended: bool,
}

/// An address on the first trip: a sum of multiples of values, and a constant.
#[derive(Default)]
pub(super) struct Start {
    pub terms: SmallVec<[(Value, i64); 4]>,
    pub constant: i64,
}

pub(super) struct Affines {
    pub simple: SimpleLoop,
    known: FxHashMap<Value, Affine>,
}

impl Affine {
    pub const FIXED: Self = Self { step: 0, first: None, is_extended: false };
}

impl Affines {
    /// Knows the counters.
    pub fn new(ed: &Editor, simple: SimpleLoop) -> Self {
        let counters = (0..ed.params(simple.header).len()).filter_map(|at| simple.counter(ed, at));
        let known = counters.map(|it| {
            let step = Extension::Sign.apply(ed.ty(it.param).bits(), it.step);
            (it.param, Affine { step, first: ed.constant(it.start), is_extended: false })
        });
        Self { simple, known: known.collect() }
    }

    pub fn get(&self, ed: &Editor, value: Value) -> Option<Affine> {
        match self.simple.is_invariant(ed, value) {
            true => Some(Affine { first: ed.constant(value), ..Affine::FIXED }),
            false => self.known.get(&ed.resolve(value)).copied(),
        }
    }

    /// Takes the word of the caller that the load gives the same on every trip.
    pub fn fix(&mut self, load: Inst) {
        self.known.insert(load, Affine::FIXED);
    }

    /// To be called with each pure instruction, in order.
    pub fn learn(&mut self, ed: &Editor, inst: Inst) {
        if let Some(Affine { step, first, is_extended }) = self.of_operation(ed, inst) {
            let wrap = |value| Extension::Sign.apply(ed.ty(inst).bits(), value);
            self.known
                .insert(inst, Affine { step: wrap(step), first: first.map(wrap), is_extended });
        }
    }

    fn of_operation(&self, ed: &Editor, inst: Inst) -> Option<Affine> {
        use Opcode::{Iadd, Imul, Ineg, Ireduce, Ishl, Isub, Sextend, Uextend};
        let scaled = |x: Affine, by: i64| Affine {
            step: x.step.wrapping_mul(by),
            first: x.first.map(|first| first.wrapping_mul(by)),
            ..x
        };
        match ed.node(inst) {
            Node::Binary { op: op @ (Iadd | Isub), x, y } if is_word(ed.ty(inst)) => {
                let (x, y) = (self.get(ed, x)?, self.get(ed, y)?);
                let y = if op == Isub { scaled(y, -1) } else { y };
                Some(Affine {
                    step: x.step.wrapping_add(y.step),
                    first: x.first.zip(y.first).map(|(x, y)| x.wrapping_add(y)),
                    is_extended: x.is_extended || y.is_extended,
                })
            }
            Node::Binary { op: Imul | Ishl, x, .. } if let Some(by) = factor(ed, inst) => {
                Some(scaled(self.get(ed, x)?, by))
            }
            Node::Unary { op: Ineg, x } if is_word(ed.ty(x)) => Some(scaled(self.get(ed, x)?, -1)),
            Node::Unary { op: Ireduce, x } if is_word(ed.ty(x)) => self.get(ed, x),
            Node::Unary { op: op @ (Uextend | Sextend), x } if is_word(ed.ty(inst)) => {
                let Affine { step, first, is_extended } = self.get(ed, x)?;
                let first = first.map(|first| Extension::of(op).apply(ed.ty(x).bits(), first));
                Some(Affine { step, first, is_extended: is_extended || step != 0 })
            }
            _ => {
                let is_fixed = |it: Affine| it.step == 0 && !it.is_extended;
                let operands = ed.args(inst);
                operands
                    .iter()
                    .all(|&x| self.get(ed, x).is_some_and(is_fixed))
                    .then_some(Affine::FIXED)
            }
        }
    }

    /// Adds to `found` the values from this one down that rest on an extend, unless it has them.
    pub fn find_extended(&self, ed: &Editor, value: Value, found: &mut Vec<Value>) {
        let mut pending = vec![ed.resolve(value)];
        while let Some(value) = pending.pop() {
            if self.get(ed, value).is_some_and(|it| it.is_extended) && !found.contains(&value) {
                found.push(value);
                pending.extend(ed.args(value));
            }
        }
    }

    pub fn start_of(&self, ed: &Editor, addr: Value, offset: i32) -> Start {
        let mut start = Start { constant: offset.into(), ..Start::default() };
        self.add_to(ed, &mut start, addr, 1, MAX_DEPTH);
        start.terms.sort_unstable();
        start
    }

    fn add_to(&self, ed: &Editor, start: &mut Start, value: Value, by: i64, depth: u8) {
        debug_assert_eq!(ed.ty(value), I64);
        if let Some(first) = self.get(ed, value).and_then(|it| it.first) {
            return start.constant = start.constant.wrapping_add(first.wrapping_mul(by));
        }
        let mut add = |x, times: i64| self.add_to(ed, start, x, by.wrapping_mul(times), depth - 1);
        match ed.node(value) {
            _ if depth == 0 => start.terms.push((ed.resolve(value), by)),
            Node::Binary { op: op @ (Opcode::Iadd | Opcode::Isub), x, y } => {
                add(x, 1);
                add(y, if op == Opcode::Isub { -1 } else { 1 });
            }
            Node::Binary { x, .. } if let Some(times) = factor(ed, value) => add(x, times),
            Node::Param { position } if ed.block_of(value) == self.simple.header => {
                add(ed.argument(self.simple.entry, position as usize), 1);
            }
            _ => start.terms.push((ed.resolve(value), by)),
        }
    }
}

/// What a product or a left shift multiplies by, if that is a constant.
fn factor(ed: &Editor, value: Value) -> Option<i64> {
    match ed.node(value) {
        _ if !is_word(ed.ty(value)) => None,
        Node::Binary { op: Opcode::Imul, y, .. } => ed.constant(y),
        Node::Binary { op: Opcode::Ishl, y, .. } => {
            Some(1 << (ed.constant(y)? as u32 % ed.ty(value).bits()))
        }
        _ => None,
    }
}
