//! Whether a vector loop would let two accesses to the same bytes change places.
//!
//! It makes each access for several trips before it makes the next. So an access that comes later in
//! the loop must not touch what an earlier one touches on one of the next few trips.

use super::affine::Start;
use super::body::{Body, Stream};
use super::first_trip::FirstTrip;
use super::{Decline, Verdict};
use crate::ir::types::{I8, I64};
use crate::ir::{IntCC, Node, Opcode, Value};
use crate::opt::Editor;

const MAX_CHECKS: usize = 12;
/// Checks of distances that differ by no more bytes than this are made as one.
const MAX_SPREAD: i64 = 64;

pub(super) struct Overlaps {
    pub checks: Vec<Check>,
    /// How many trips may run at a time, by the distances that are constant.
    pub most_trips: i64,
}

/// Of two streams, by their indices in order.
pub(super) struct Check {
    earlier: usize,
    later: usize,
    /// If they move alike: the least and the most that is to be added to their distance. Otherwise
    /// they must not meet at all.
    spread: Option<(i64, i64)>,
}

impl Stream {
    fn size(&self) -> i64 {
        self.access.ty.bytes().into()
    }
}

impl Overlaps {
    pub fn of(ed: &Editor, body: &Body) -> Verdict<Self> {
        let mut this = Self { checks: Vec::new(), most_trips: i64::MAX };
        if body.stores().next().is_none() {
            return Ok(this);
        }
        let start = |it: &Stream| body.affines.start_of(ed, it.access.addr, it.access.offset);
        let starts = Vec::from_iter(body.streams.iter().map(start));
        for (later, b) in body.streams.iter().enumerate() {
            for (earlier, a) in body.streams[..later].iter().enumerate() {
                let may_meet = a.access.flags.may_share_region(b.access.flags);
                let is_constant = ed.is_pure(a.inst) || ed.is_pure(b.inst);
                if (a.is_store || b.is_store) && !is_constant && may_meet {
                    this.add(body, &starts, earlier, later);
                }
            }
            if this.checks.len() > MAX_CHECKS {
                return Err(Decline(
                    b.inst,
                    "too many arrays may overlap; give them alias regions",
                ));
            }
        }
        Ok(this)
    }

    fn add(&mut self, body: &Body, starts: &[Start], earlier: usize, later: usize) {
        let (a, b) = (&body.streams[earlier], &body.streams[later]);
        if a.is_fixed || b.is_fixed || a.size() != b.size() {
            return self.checks.push(Check { earlier, later, spread: None });
        }
        let distance = |from: usize, to: usize| {
            let bytes = starts[to].constant.wrapping_sub(starts[from].constant);
            (starts[from].terms == starts[to].terms).then(|| bytes.wrapping_mul(body.direction))
        };
        if let Some(ahead) = distance(earlier, later) {
            if ahead > 0 {
                self.most_trips = self.most_trips.min(ahead / a.size());
            }
            return;
        }
        for check in &mut self.checks {
            if let Some((least, most)) = &mut check.spread
                && body.streams[check.earlier].size() == a.size()
                && let (Some(from), Some(to)) =
                    (distance(check.earlier, earlier), distance(check.later, later))
                && let more = to.wrapping_sub(from)
                && (-MAX_SPREAD..=MAX_SPREAD).contains(&more)
            {
                return (*least, *most) = (more.min(*least), more.max(*most));
            }
        }
        self.checks.push(Check { earlier, later, spread: Some((0, 0)) });
    }
}

impl Check {
    /// A condition under which `trips` trips may run, `span` at a time.
    pub fn passes(
        &self,
        ed: &mut Editor,
        body: &Body,
        first: &mut FirstTrip,
        trips: Value,
        span: i64,
    ) -> Value {
        use Opcode::{Band, Iadd, Imul, Isub};
        let (at, [a, b]) = (first.at, [self.earlier, self.later].map(|it| &body.streams[it]));
        let [from, to] = [a, b].map(|stream| {
            let addr = first.value(ed, stream.access.addr);
            ed.with_constant(at, Iadd, addr, stream.access.offset.into())
        });
        let leaves = |ed: &mut Editor, from, to, y| {
            let x = ed.binary(at, Isub, to, from);
            ed.make(at, I8, Node::Icmp { cc: IntCC::UnsignedGreaterThanOrEqual, x, y })
        };
        if let Some((least, most)) = self.spread {
            // No distance is to be from 1 byte to 1 short of the span.
            let (from, to) = if body.direction > 0 { (from, to) } else { (to, from) };
            let from = ed.with_constant(at, Iadd, from, 1 - most);
            let forbidden = ed.int(I64, span * a.size() - 1 + most - least);
            return leaves(ed, from, to, forbidden);
        }
        let [(from, from_len), (to, to_len)] = [(a, from), (b, to)].map(|(stream, addr)| {
            if stream.is_fixed {
                return (addr, ed.int(I64, stream.size()));
            }
            let len = ed.with_constant(at, Imul, trips, stream.size());
            if body.direction > 0 {
                return (addr, len);
            }
            let end = ed.with_constant(at, Iadd, addr, stream.size());
            (ed.binary(at, Isub, end, len), len)
        });
        let (above, below) = (leaves(ed, from, to, from_len), leaves(ed, to, from, to_len));
        ed.binary(at, Band, above, below)
    }
}
