//! How many trips are certain to pass each test of a loop, worked out before it.
//!
//! Any answer that is no more than the truth is right, as the scalar loop runs the rest. An answer is
//! a signed 64-bit number, and may be negative.

use smallvec::{SmallVec, smallvec};

use super::affine::Affines;
use crate::analysis::facts::Fact;
use crate::ir::{Extension, IntCC, Node, Opcode, Value, is_word};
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
                let wraps = Self::Wraps { x, step, ext: cc.order(), confines: false };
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
            if x == its && cc != IntCC::NotEqual && cc.order() == ext)
    }

    /// How many trips can pass at most, as far as constants and types tell.
    pub fn most_trips(self, ed: &Editor, affines: &Affines) -> i64 {
        let first = |value| affines.get(ed, value).and_then(|it| it.first);
        let (x, step, distance) = match self {
            Self::Reaches { x, step, cc, y }
                if let (Some(from), Some(to)) = (first(x), first(y)) =>
            {
                let read = |value| Fact::constant(ed.ty(x).bits(), value).range(cc.order()).0;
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
