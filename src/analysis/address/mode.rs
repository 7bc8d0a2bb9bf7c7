//! Finds the addressing mode that takes in the most of an address.
//!
//! Matching is pure. Every state of the search equals the address, modulo its width, so any state
//! that the target can encode is a right answer.

use super::split::{Step, split};
use crate::ir::types::I32;
use crate::ir::{Extension, Function, StackSlot, Value};

/// How many steps a mode may take in. Each of its two terms is a chain, so the search visits at
/// most about the cube of this many states.
const MAX_STEPS: usize = 6;

/// `base + (extend(index) << shift) + displacement`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Mode {
    pub base: Base,
    pub index: Option<Index<Value>>,
    pub disp: i32,
    rules: [&'static str; MAX_STEPS],
    steps: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Base {
    None,
    Value(Value),
    Slot(StackSlot),
}

/// The scaled part of an addressing mode, as a value or as a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Index<T> {
    pub source: T,
    /// How the low 32 bits are extended. Under `None` all 64 are read.
    pub ext: Extension,
    pub shift: u8,
}

/// What a target needs to know of a mode to say whether it can encode it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape {
    pub has_base: bool,
    /// The base is in the frame, at an offset that is not known yet and adds to the displacement.
    pub in_frame: bool,
    pub index: Option<Index<()>>,
    pub disp: i32,
}

/// What the caller of the matcher decides.
pub(crate) trait Reach {
    /// Whether it is worth taking this value apart.
    fn opens(&self, value: Value) -> bool;

    fn encodes(&self, shape: Shape) -> bool;
}

impl Mode {
    /// The rules whose steps the mode took in.
    pub fn rules(&self) -> &[&'static str] {
        &self.rules[..self.steps]
    }

    fn shape(&self) -> Shape {
        Shape {
            has_base: self.base != Base::None,
            in_frame: matches!(self.base, Base::Slot(_)),
            index: self.index.map(|Index { ext, shift, .. }| Index { source: (), ext, shift }),
            disp: self.disp,
        }
    }
}

/// The best mode for `addr + offset`, if the target encodes any.
pub(crate) fn match_mode(
    func: &Function,
    reach: &impl Reach,
    addr: Value,
    offset: i32,
) -> Option<Mode> {
    let whole = Term { value: addr, ext: Extension::None, factor: 1 };
    let start = Sum { terms: [Some(whole), None], slot: None, disp: offset.into(), steps: 0 };
    let mut search = Search { func, reach, rules: [""; MAX_STEPS], best: None };
    search.visit(start, 0);
    search.best
}

/// `extend(value) * factor`.
#[derive(Clone, Copy)]
struct Term {
    value: Value,
    ext: Extension,
    factor: i64,
}

/// An address, partly taken apart.
#[derive(Clone, Copy)]
struct Sum {
    terms: [Option<Term>; 2],
    slot: Option<StackSlot>,
    disp: i64,
    steps: usize,
}

impl Sum {
    /// The sum with term `at` replaced by its step. Wrapping is exact here, as addresses wrap too.
    fn take(mut self, at: usize, term: Term, step: Step) -> Option<Self> {
        let (rest, offset) = match step {
            Step::Constant { value } => (None, value),
            Step::Slot { slot, offset } if term.factor == 1 && self.slot.is_none() => {
                self.slot = Some(slot);
                (None, offset)
            }
            Step::Offset { x, offset } => (Some(Term { value: x, ..term }), offset),
            Step::Sum { x, y } if at == 0 && self.terms[1].is_none() => {
                self.terms[1] = Some(Term { value: y, ..term });
                (Some(Term { value: x, ..term }), 0)
            }
            Step::Scale { x, factor } => {
                (Some(Term { value: x, factor: term.factor.wrapping_mul(factor), ..term }), 0)
            }
            Step::Extend { ext, x } => (Some(Term { value: x, ext, ..term }), 0),
            Step::Slot { .. } | Step::Sum { .. } | Step::Difference { .. } => return None,
        };
        self.terms[at] = rest;
        self.disp = self.disp.wrapping_add(offset.wrapping_mul(term.factor));
        self.steps += 1;
        Some(self)
    }

    /// Which term is the base and which the index, if they have those forms.
    fn arrange(&self, func: &Function) -> Option<(Base, Option<Index<Value>>)> {
        let plain = |term: Term| term.factor == 1 && term.ext == Extension::None;
        let index = |Term { value, ext, factor }| {
            let readable = ext == Extension::None || func.ty(value) == I32;
            let shift = factor.trailing_zeros() as u8;
            (readable && factor.count_ones() == 1).then_some(Index { source: value, ext, shift })
        };
        let (first, second) = (self.terms[0].or(self.terms[1]), self.terms[0].and(self.terms[1]));
        Some(match (self.slot, first, second) {
            (Some(slot), None, _) => (Base::Slot(slot), None),
            (Some(slot), Some(a), None) => (Base::Slot(slot), Some(index(a)?)),
            (None, None, _) => (Base::None, None),
            (None, Some(a), None) if plain(a) => (Base::Value(a.value), None),
            // x * (2^k + 1) is x + (x << k).
            (None, Some(a), None)
                if a.ext == Extension::None && (a.factor == 2 || a.factor & 1 == 1) =>
            {
                (Base::Value(a.value), Some(index(Term { factor: a.factor - 1, ..a })?))
            }
            (None, Some(a), None) => (Base::None, Some(index(a)?)),
            (None, Some(a), Some(b)) if plain(a) => (Base::Value(a.value), Some(index(b)?)),
            (None, Some(a), Some(b)) if plain(b) => (Base::Value(b.value), Some(index(a)?)),
            (_, Some(_), Some(_)) => return None,
        })
    }
}

struct Search<'a, R> {
    func: &'a Function,
    reach: &'a R,
    /// The rules on the path to the state being visited.
    rules: [&'static str; MAX_STEPS],
    best: Option<Mode>,
}

impl<R: Reach> Search<'_, R> {
    /// Considers `sum`, and whatever follows from opening its terms from `first_open` on.
    fn visit(&mut self, sum: Sum, first_open: usize) {
        if self.best.as_ref().is_none_or(|best| sum.steps > best.steps)
            && let Ok(disp) = i32::try_from(sum.disp)
            && let Some((base, index)) = sum.arrange(self.func)
        {
            let mode = Mode { base, index, disp, rules: self.rules, steps: sum.steps };
            if self.reach.encodes(mode.shape()) {
                self.best = Some(mode);
            }
        }
        if sum.steps == MAX_STEPS {
            return;
        }
        for at in first_open..2 {
            if let Some(term) = sum.terms[at]
                && self.reach.opens(term.value)
                && let Some((step, rule)) = split(self.func, None, term.ext, term.value)
                && let Some(next) = sum.take(at, term, step)
            {
                self.rules[sum.steps] = rule;
                self.visit(next, at);
            }
        }
    }
}
