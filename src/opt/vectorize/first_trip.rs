//! Computes, before a loop, what its values are on the first trip, and from those its limits.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::body::Body;
use super::limits::{Limit, MOST_TRIPS};
use crate::analysis::facts::Fact;
use crate::ir::types::{I8, I64};
use crate::ir::{Extension, Inst, IntCC, Node, Opcode, Value};
use crate::opt::Editor;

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
                let ext = if cc == IntCC::NotEqual { Extension::None } else { cc.order() };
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
