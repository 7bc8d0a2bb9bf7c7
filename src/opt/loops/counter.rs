//! Loop counters, and counting down to zero in place of comparing one with a limit.

use crate::analysis::Loop;
use crate::analysis::facts::Place;
use crate::ir::types::I8;
use crate::ir::{Block, Edge, Extension, Inst, IntCC, Node, Opcode, Value, is_word};
use crate::opt::Editor;

/// A loop with one way in and one way round.
#[derive(Clone, Copy)]
pub(crate) struct SimpleLoop {
    pub header: Block,
    pub entry: Edge,
    pub back: Edge,
}

/// A parameter of the header that each trip adds a constant to.
#[derive(Clone, Copy)]
pub(crate) struct Counter {
    pub param: Value,
    pub start: Value,
    pub next: Value,
    pub step: i64,
}

/// A branch on every trip that stays in the loop while `counter cc limit`.
#[derive(Clone, Copy)]
pub(super) struct ExitTest {
    branch: Inst,
    /// The counter's parameter, or its next value.
    pub tested: Value,
    cc: IntCC,
    /// With none, the branch tests the counter itself against zero.
    limit: Option<Value>,
    /// Whether the branch's first edge is the one that stays.
    stays_if_true: bool,
}

impl SimpleLoop {
    pub fn of(ed: &Editor, lp: &Loop) -> Option<Self> {
        let (&[entry], &[back]) = ed.flow.entries_and_back_edges(ed, lp.header) else {
            return None;
        };
        Some(Self { header: lp.header, entry, back })
    }

    /// For a value that is used in the loop.
    pub fn is_invariant(self, ed: &Editor, value: Value) -> bool {
        !ed.flow.dominates(self.header, ed.block_of(value))
    }

    /// For a loop with none inside it. A cycle with several ways in is no loop, but may be as endless.
    pub fn has_one_cycle(self, ed: &Editor, lp: &Loop) -> bool {
        let retreats = |edge| ed.flow.dominators.retreats(ed.source(edge), ed.target(edge));
        let mut edges = lp.own_blocks.iter().flat_map(|&block| ed.edges(block));
        edges.all(|&edge| edge == self.back || !retreats(edge))
    }

    pub fn runs_every_trip(self, ed: &Editor, inst: Inst) -> bool {
        ed.flow.dominates(ed.block_of(inst), ed.source(self.back))
    }

    pub fn counter(self, ed: &Editor, position: usize) -> Option<Counter> {
        let param = ed.params(self.header)[position];
        let (start, next) = (ed.argument(self.entry, position), ed.argument(self.back, position));
        let step = match ed.node(next) {
            Node::Binary { op: Opcode::Iadd, x, y } if ed.resolve(x) == param => ed.constant(y)?,
            Node::Binary { op: Opcode::Isub, x, y } if ed.resolve(x) == param => {
                ed.constant(y)?.checked_neg()?
            }
            _ => return None,
        };
        is_word(ed.ty(param)).then_some(Counter { param, start, next, step })
    }

    /// Adds a parameter that starts as `start`, and has `step` added before `at` on every trip.
    /// Returns it and its next value.
    pub fn add_counter(self, ed: &mut Editor, start: Value, step: i64, at: Inst) -> (Value, Value) {
        let ty = ed.ty(start);
        let param = ed.append_param(self.header, ty);
        let y = ed.int(ty, step);
        let next = ed.insert_value(at, ty, Node::Binary { op: Opcode::Iadd, x: param, y });
        ed.append_argument(self.entry, start);
        ed.append_argument(self.back, next);
        (param, next)
    }
}

/// Whether a counter is certain to end a loop that has none inside it.
pub(crate) fn is_finite(ed: &Editor, lp: &Loop, simple: SimpleLoop) -> bool {
    let mut counters = (0..ed.params(lp.header).len()).filter_map(|it| simple.counter(ed, it));
    simple.has_one_cycle(ed, lp) && counters.any(|it| ExitTest::find(ed, lp, simple, it).is_some())
}

impl ExitTest {
    /// A test that the counter, stepping by one, is certain to meet before it wraps.
    pub fn find(ed: &Editor, lp: &Loop, simple: SimpleLoop, counter: Counter) -> Option<Self> {
        use IntCC::*;
        lp.own_blocks.iter().find_map(|&block| {
            let branch = ed.terminator(block);
            let Node::Brif { x: condition } = ed.node(branch) else {
                return None;
            };
            let stays = |position: usize| {
                ed.flow.order.header(ed.target(ed.edges(block)[position])) == Some(lp.header)
            };
            let counts = |value| [counter.param, counter.next].contains(&ed.resolve(value));
            let (cc, tested, limit) = match ed.node(condition) {
                Node::Icmp { .. } if ed.uses(condition) > 1 => return None,
                Node::Icmp { cc, x, y } if counts(x) => (cc, x, Some(y)),
                Node::Icmp { cc, x, y } => (cc.swap_args(), y, Some(x)),
                _ => (NotEqual, condition, None),
            };
            let cc = if stays(0) { cc } else { cc.complement() };
            let is_met = matches!(
                (cc, counter.step),
                (NotEqual | SignedLessThan | UnsignedLessThan, 1)
                    | (NotEqual | SignedGreaterThan | UnsignedGreaterThan, -1)
            );
            (is_met
                && counts(tested)
                && stays(0) != stays(1)
                && limit.is_none_or(|limit| simple.is_invariant(ed, limit))
                && simple.runs_every_trip(ed, branch))
            .then(|| Self {
                branch,
                tested: ed.resolve(tested),
                cc,
                limit,
                stays_if_true: stays(0),
            })
        })
    }

    pub fn is_against_zero(self, ed: &Editor) -> bool {
        self.cc == IntCC::NotEqual && self.limit.is_none_or(|limit| ed.constant(limit) == Some(0))
    }

    /// How often the test passes, or one more if the next value is the one tested. It is computed
    /// before the loop.
    ///
    /// The tested value starts at `first` and moves by one. It passes the test until it reaches the
    /// limit, or never if it starts beyond it, and it cannot wrap on the way. So the number of times
    /// that it passes is a difference which fits the type, whatever the values are.
    pub fn trips(self, ed: &mut Editor, simple: SimpleLoop, counter: Counter) -> Value {
        let at = ed.branch(simple.entry);
        let tests_next = self.tested == counter.next;
        ed.subject = None;
        if let Some(length) = self.length(ed, simple, counter) {
            let clamp =
                if self.cc.order() == Extension::Sign { Opcode::Smax } else { Opcode::Umax };
            return ed.with_constant(at, clamp, length, tests_next.into());
        }
        let mut first = counter.start;
        if tests_next {
            first = ed.with_constant(at, Opcode::Iadd, first, counter.step);
        }
        let mut end = self.limit.unwrap_or_else(|| ed.func.int(ed.ty(counter.param), 0));
        if self.cc != IntCC::NotEqual {
            let ext = self.cc.order();
            let trust = ed.trust(counter.param);
            let mut query = ed.query(Place::On(simple.entry), counter.param, trust);
            let (from, to) = (query.fact(first).range(ext), query.fact(end).range(ext));
            let (in_order, clamp) = match (counter.step > 0, ext == Extension::Sign) {
                (true, true) => (from.1 <= to.0, Opcode::Smax),
                (true, false) => (from.1 <= to.0, Opcode::Umax),
                (false, true) => (from.0 >= to.1, Opcode::Smin),
                (false, false) => (from.0 >= to.1, Opcode::Umin),
            };
            if !in_order {
                end = ed.binary(at, clamp, end, first);
            }
        }
        let (from, to) = if counter.step > 0 { (counter.start, end) } else { (end, counter.start) };
        ed.binary(at, Opcode::Isub, to, from)
    }

    /// The `n` of a loop from `start` up to `start + n`, if neither that nor the tested value wraps.
    /// The start then drops out of the comparison.
    fn length(self, ed: &mut Editor, simple: SimpleLoop, counter: Counter) -> Option<Value> {
        let limit = self.limit.filter(|_| counter.step == 1 && self.cc != IntCC::NotEqual)?;
        let Node::Binary { op: Opcode::Iadd, x, y } = ed.node(limit) else { return None };
        let (_, length) =
            [(x, y), (y, x)].into_iter().find(|it| ed.resolve(it.0) == counter.start)?;
        let (ext, trust) = (self.cc.order(), ed.trust(counter.param));
        ed.query(Place::On(simple.entry), counter.param, trust).no_wrap(ext, limit)?;
        if self.tested == counter.next {
            (ed.opcode(counter.next) == Opcode::Iadd).then_some(())?;
            ed.query(Place::Before(self.branch), counter.param, trust)
                .no_wrap(ext, counter.next)?;
        }
        Some(length)
    }

    /// Tests a new counter against zero instead.
    pub fn count_down(self, ed: &mut Editor, simple: SimpleLoop, counter: Counter) {
        let (trips, ty) = (self.trips(ed, simple, counter), ed.ty(counter.param));
        let tests_next = self.tested == counter.next;
        let step_at = if tests_next { self.branch } else { ed.branch(simple.back) };
        let (param, next) = simple.add_counter(ed, trips, -1, step_at);
        let cc = if self.stays_if_true { IntCC::NotEqual } else { IntCC::Equal };
        let (x, y) = (if tests_next { next } else { param }, ed.int(ty, 0));
        let condition = ed.insert_value(self.branch, I8, Node::Icmp { cc, x, y });
        ed.fired("fold_count_down", self.branch);
        ed.set_operand(self.branch, 0, condition);
    }
}
