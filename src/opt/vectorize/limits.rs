//! How many trips are certain to pass each test of a loop, worked out before it.
//!
//! Any answer that is no more than the truth is right, as the scalar loop runs the rest. An answer is
//! a signed 64-bit number, and may be negative.

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::affine::Affines;
use super::body::Body;
use crate::analysis::facts::Fact;
use crate::ir::types::{I8, I64};
use crate::ir::{Extension, Inst, IntCC, Node, Opcode, Value, is_word};
use crate::opt::Editor;

/// No more trips run in vectors. Times the size of an element, it stays far from wrapping.
pub(super) const MOST_TRIPS: i64 = 1 << 48;
/// How deep a condition is taken apart.
const MAX_DEPTH: u8 = 3;
/// The largest step of a counter that has a limit.
const MAX_STEP: u64 = 1 << 16;

/// `x` moves by `step` on each trip, and nothing else that a limit names moves.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Limit {
    /// `x cc y` holds until `x` gets to `y`.
    Reaches { x: Value, step: i64, cc: IntCC, y: Value },
    /// `x cc y` holds on the first trip, and so until `x` wraps.
    Holds { x: Value, cc: IntCC, y: Value },
    /// `x` does not wrap, read as `ext` says. If its extend `confines` an address, that must hold even
    /// on a mispredicted path.
    Wraps { x: Value, step: i64, ext: Extension, confines: bool },
}

fn order(cc: IntCC) -> Extension {
    if cc.unsigned() == cc { Extension::Zero } else { Extension::Sign }
}

impl Limit {
    /// The limits under which the condition has this truth.
    pub fn of_test(
        ed: &mut Editor,
        affines: &Affines,
        condition: Value,
        truth: bool,
    ) -> Option<SmallVec<[Self; 2]>> {
        Self::of_condition(ed, affines, condition, truth, MAX_DEPTH)
    }

    fn of_condition(
        ed: &mut Editor,
        affines: &Affines,
        condition: Value,
        truth: bool,
        depth: u8,
    ) -> Option<SmallVec<[Self; 2]>> {
        let (cc, x, y) = match ed.node(condition) {
            Node::Icmp { cc, x, y } if is_word(ed.ty(x)) => (cc, x, y),
            Node::Binary { op, x, y }
                if op == if truth { Opcode::Band } else { Opcode::Bor }
                    && is_bit(ed, condition, depth) =>
            {
                let mut limits = Self::of_condition(ed, affines, x, truth, depth - 1)?;
                limits.extend(Self::of_condition(ed, affines, y, truth, depth - 1)?);
                return Some(limits);
            }
            _ if is_word(ed.ty(condition)) => {
                (IntCC::NotEqual, condition, ed.func.int(ed.ty(condition), 0))
            }
            _ => return None,
        };
        let (cc, x, y) = (if truth { cc } else { cc.complement() }, ed.resolve(x), ed.resolve(y));
        let (cc, x, step, y) = match (affines.get(ed, x)?.step, affines.get(ed, y)?.step) {
            (0, 0) => return Some(smallvec![Self::Holds { x, cc, y }]),
            (step, 0) => (cc, x, step, y),
            (0, step) => (cc.swap_args(), y, step, x),
            _ => return None,
        };
        let approaches = match cc.unsigned() {
            IntCC::Equal => return None,
            IntCC::NotEqual => true,
            IntCC::UnsignedLessThan | IntCC::UnsignedLessThanOrEqual => step > 0,
            _ => step < 0,
        };
        (step.unsigned_abs() <= MAX_STEP).then(|| match approaches {
            true => smallvec![Self::Reaches { x, step, cc, y }],
            false => {
                let wraps = Self::Wraps { x, step, ext: order(cc), confines: false };
                smallvec![Self::Holds { x, cc, y }, wraps]
            }
        })
    }

    pub fn operands(self) -> impl Iterator<Item = Value> {
        match self {
            Self::Reaches { x, y, .. } | Self::Holds { x, y, .. } => [Some(x), Some(y)],
            Self::Wraps { x, .. } => [Some(x), None],
        }
        .into_iter()
        .flatten()
    }

    /// What is on its way to a bound does not wrap before it gets there.
    pub fn implies(self, other: Self) -> bool {
        matches!((self, other), (Self::Reaches { x, cc, .. }, Self::Wraps { x: its, ext, confines: false, .. })
            if x == its && cc != IntCC::NotEqual && order(cc) == ext)
    }

    /// How many trips can pass at most, as far as constants and types tell.
    pub fn most_trips(self, ed: &Editor, affines: &Affines) -> i64 {
        let first = |value| affines.get(ed, value).and_then(|it| it.first);
        let (x, step, distance) = match self {
            Self::Reaches { x, step, cc, y }
                if let (Some(from), Some(to)) = (first(x), first(y)) =>
            {
                let read = |value| Fact::constant(ed.ty(x).bits(), value).range(order(cc)).0;
                let distance = (read(to) - read(from)) * i128::from(step.signum());
                (x, step, (distance >= 0 || cc != IntCC::NotEqual).then_some(distance + 1))
            }
            Self::Reaches { x, step, .. } | Self::Wraps { x, step, .. } => (x, step, None),
            Self::Holds { .. } => return MOST_TRIPS,
        };
        let distance = distance.unwrap_or((1 << ed.ty(x).bits()) - 1);
        (distance / i128::from(step).abs()).clamp(0, MOST_TRIPS.into()) as i64
    }
}

/// Whether the value is made of comparisons alone, and so is 0 or 1.
fn is_bit(ed: &Editor, value: Value, depth: u8) -> bool {
    match ed.node(value) {
        Node::Icmp { .. } => true,
        Node::Binary { op: Opcode::Band | Opcode::Bor, x, y } => {
            depth > 0 && is_bit(ed, x, depth - 1) && is_bit(ed, y, depth - 1)
        }
        _ => false,
    }
}

/// Computes, before a loop, what its values are on the first trip.
pub(super) struct FirstTrip<'a> {
    body: &'a Body,
    /// What the header's parameters start as.
    starts: &'a [Value],
    /// The most trips that run at a time.
    span: i64,
    /// Where instructions go. It dominates every later place.
    pub at: Inst,
    known: FxHashMap<Value, Value>,
    /// The trips after which a confined address could leave its bounds, less the span.
    pub rooms: SmallVec<[Value; 2]>,
}

impl<'a> FirstTrip<'a> {
    pub fn new(body: &'a Body, starts: &'a [Value], span: i64, at: Inst) -> Self {
        Self { body, starts, span, at, known: FxHashMap::default(), rooms: SmallVec::new() }
    }

    /// For a value that is affine. A load must be asked for at its own stage first.
    pub fn value(&mut self, ed: &mut Editor, value: Value) -> Value {
        let value = ed.resolve(value);
        if self.body.simple.is_invariant(ed, value) {
            return value;
        } else if let Some((_, position)) = ed.as_param(value) {
            return self.starts[position];
        } else if let Some(&known) = self.known.get(&value) {
            return known;
        }
        let mut node = ed.node(value).map_operands(|x| self.value(ed, x));
        if let (Node::Unary { op: Opcode::Uextend, x }, Node::Unary { x: first, .. }) =
            (ed.node(value), &mut node)
        {
            *first = self.confine(ed, ed.resolve(x), *first);
        }
        let first = ed.make(self.at, ed.ty(value), node);
        // What is made later may take its place, but nothing may remove it.
        ed.hold(first);
        self.known.insert(value, first);
        first
    }

    /// Keeps a confined index so far from wrapping that one trip of a vector loop stays within its
    /// bounds. Where this changes anything, its limit is negative and no vector loop runs.
    fn confine(&mut self, ed: &mut Editor, x: Value, first: Value) -> Value {
        let confined = self.body.limits().find_map(|limit| match limit {
            Limit::Wraps { x: its, step, confines: true, .. } if its == x => Some(step),
            _ => None,
        });
        match confined {
            Some(step @ 1..) => ed.with_constant(self.at, Opcode::Umin, first, !(self.span * step)),
            Some(step) => ed.with_constant(self.at, Opcode::Umax, first, self.span * -step),
            None => first,
        }
    }

    pub fn trips(&mut self, ed: &mut Editor, limit: Limit) -> Value {
        let at = self.at;
        match limit {
            Limit::Reaches { x, step, cc, y } => {
                let (x, y) = (self.value(ed, x), self.value(ed, y));
                let (low, high) = if step > 0 { (x, y) } else { (y, x) };
                let ext = if cc == IntCC::NotEqual { Extension::None } else { order(cc) };
                let mut distance = self.distance(ed, ext, low, high);
                if cc.holds(0, 0) && ed.ty(x) != I64 {
                    distance = ed.with_constant(at, Opcode::Iadd, distance, 1);
                }
                self.steps_in(ed, distance, step)
            }
            Limit::Holds { x, cc, y } => {
                let (x, y) = (self.value(ed, x), self.value(ed, y));
                let x = ed.make(at, I8, Node::Icmp { cc, x, y });
                let (y, z) = (ed.int(I64, MOST_TRIPS), ed.int(I64, 0));
                ed.make(at, I64, Node::Ternary { op: Opcode::Select, x, y, z })
            }
            Limit::Wraps { x, step, ext, confines } => {
                let (x, ty) = (self.value(ed, x), ed.ty(x));
                let (min, max) = Fact::any(ty.bits()).range(ext);
                let end = ed.int(ty, if step > 0 { max } else { min } as i64);
                let (low, high) = if step > 0 { (x, end) } else { (end, x) };
                let distance = self.distance(ed, ext, low, high);
                let mut trips = self.steps_in(ed, distance, step);
                if confines {
                    trips = ed.with_constant(at, Opcode::Isub, trips, self.span);
                    ed.hold(trips);
                    self.rooms.push(trips);
                }
                trips
            }
        }
    }

    /// `high - low` in this order, or without one how far it is upwards from `low` to `high`.
    fn distance(&self, ed: &mut Editor, ext: Extension, low: Value, high: Value) -> Value {
        let at = self.at;
        if ed.ty(low) != I64 && ext != Extension::None {
            let (low, high) = (ed.resize(at, ext, I64, low), ed.resize(at, ext, I64, high));
            return ed.binary(at, Opcode::Isub, high, low);
        }
        let high = match ext {
            Extension::None => high,
            Extension::Zero => ed.binary(at, Opcode::Umax, high, low),
            Extension::Sign => ed.binary(at, Opcode::Smax, high, low),
        };
        let distance = ed.binary(at, Opcode::Isub, high, low);
        match ed.ty(low) {
            I64 => ed.with_constant(at, Opcode::Umin, distance, MOST_TRIPS),
            _ => ed.resize(at, Extension::Zero, I64, distance),
        }
    }

    fn steps_in(&self, ed: &mut Editor, distance: Value, step: i64) -> Value {
        match step.unsigned_abs() {
            size if size.is_power_of_two() => {
                ed.with_constant(self.at, Opcode::Sshr, distance, size.ilog2().into())
            }
            size => ed.with_constant(self.at, Opcode::Sdiv, distance, size as i64),
        }
    }

    pub fn release(self, ed: &mut Editor) {
        let mut held = Vec::from_iter(self.known.into_values().chain(self.rooms));
        held.sort_unstable();
        held.into_iter().for_each(|value| ed.let_go(value));
    }
}
