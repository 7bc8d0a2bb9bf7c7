//! Puts the gates and the vector loops of a plan before its scalar loop.

use smallvec::SmallVec;

use super::Plan;
use super::first_trip::FirstTrip;
use super::lanes::{Lanes, repeated};
use super::limits::MOST_TRIPS;
use super::pace::{Pace, SHORT_BYTES};
use super::reduction::{Reduction, identity};
use crate::ir::types::{I8, I8X16, I64};
use crate::ir::{Block, Edge, Extension, Inst, IntCC, Node, Opcode, Value};
use crate::opt::Editor;

/// How many vectors gather at once, over all reductions. More would only wait for registers.
const MAX_ACCUMULATORS: usize = 4;
/// A mask confines a trip's number more cheaply than a minimum does.
const CONFINING_MASK: i64 = i32::MAX as i64;

/// The new blocks of one loop, in order.
struct Skeleton {
    /// Each goes on to the next, or gives up and goes to `resume`.
    gates: Vec<Block>,
    loops: Vec<VectorLoop>,
    totals: Block,
    /// Has the parameters of the scalar loop's header, and leads there.
    resume: Block,
    /// What those were given. They are held.
    starts: Vec<Value>,
}

/// `test` goes on to `before`, or skips to where `after` leads. That takes how many trips have run,
/// and one short vector for each reduction.
struct VectorLoop {
    test: Block,
    before: Block,
    body: Block,
    after: Block,
}

pub(super) fn build(ed: &mut Editor, plans: &[Plan]) {
    let skeletons = Vec::from_iter(plans.iter().map(|plan| Skeleton::new(ed, plan)));
    ed.reanalyze();
    for (plan, skeleton) in plans.iter().zip(skeletons) {
        ed.subject = None;
        ed.has_doubles |= plan.paces[0].bytes > SHORT_BYTES;
        skeleton.fill(ed, plan);
        skeleton.starts.into_iter().for_each(|start| ed.let_go(start));
    }
}

impl Skeleton {
    /// Blocks and edges alone, so that the flow is known while instructions are made.
    fn new(ed: &mut Editor, plan: &Plan) -> Self {
        let (entry, header) = (plan.body.simple.entry, plan.body.simple.header);
        let (starts, origin) =
            (Vec::from_iter(ed.arguments(entry)), ed.origin(ed.terminator(header)));
        let resume = ed.split_edge(entry);
        for (position, &start) in starts.iter().enumerate() {
            let (param, own) =
                (ed.func.append_param(resume, ed.ty(start)), ed.params(header)[position]);
            ed.speculation.inherit(own, param);
            ed.hold(start);
            ed.func.set_argument(ed.edges(resume)[0], position, param);
        }
        let is_cold = ed.is_cold(header);
        let mut block = || {
            let block = ed.add_block(is_cold);
            ed.set_terminator(block, Node::Jump, origin);
            block
        };
        let gates = plan.body.stages.len() + plan.overlaps.checks.len();
        let gates = Vec::from_iter((0..gates).map(|_| block()));
        let loops = plan.paces.iter().map(|_| VectorLoop {
            test: block(),
            before: block(),
            body: block(),
            after: block(),
        });
        let (loops, totals) = (Vec::from_iter(loops), block());

        ed.redirect(entry, gates[0]);
        let mut link =
            |from: Block, to: &[Block]| to.iter().for_each(|&to| _ = ed.add_edge(from, to));
        for (&gate, &next) in gates.iter().zip(gates[1..].iter().chain([&loops[0].test])) {
            link(gate, &[next, resume]);
        }
        for (lp, next) in loops.iter().zip(loops[1..].iter().map(|lp| lp.test).chain([totals])) {
            link(lp.test, &[lp.before, next]);
            link(lp.before, &[lp.body]);
            link(lp.body, &[lp.body, lp.after]);
            link(lp.after, &[next]);
        }
        link(totals, &[resume]);
        Self { gates, loops, totals, resume, starts }
    }

    fn fill(&self, ed: &mut Editor, plan: &Plan) {
        let (body, span) = (&plan.body, plan.paces[0].trips);
        let mut first = FirstTrip::new(body, &self.starts, span, ed.terminator(self.gates[0]));
        let (mut gates, mut trips) = (self.gates.iter(), Trips { least: MOST_TRIPS, varied: None });
        let shortest = plan.paces[plan.paces.len() - 1].trips;
        for (stage, &gate) in body.stages.iter().zip(&mut gates) {
            first.at = ed.terminator(gate);
            stage.loads.iter().for_each(|&load| _ = first.value(ed, load));
            for &limit in &stage.limits {
                let limit = first.trips(ed, limit);
                trips.limit(ed, first.at, limit);
            }
            // The constant limits are tested once, with the last.
            let enough = ed.int(I64, shortest);
            let known = trips.varied.filter(|_| trips.least >= shortest);
            let x = known.unwrap_or_else(|| ed.int(I64, trips.least));
            let passes = compare(ed, first.at, IntCC::SignedGreaterThanOrEqual, x, enough);
            self.close(ed, gate, passes);
        }
        let is_masked = first.rooms.iter().all(|&room| ed.constant(room) >= Some(CONFINING_MASK));
        if is_masked && !first.rooms.is_empty() {
            trips.least = trips.least.min(CONFINING_MASK);
        }
        let trips = trips.total(ed, first.at);
        for (check, &gate) in plan.overlaps.checks.iter().zip(gates) {
            first.at = ed.terminator(gate);
            let passes = check.passes(ed, body, &mut first, trips, span);
            self.close(ed, gate, passes);
        }

        first.at = ed.terminator(self.loops[0].test);
        let room =
            first.rooms.clone().into_iter().reduce(|a, b| ed.binary(first.at, Opcode::Smin, a, b));
        let confinement = room.map(|room| match is_masked {
            true => (Opcode::Band, ed.int(I64, CONFINING_MASK)),
            false => (Opcode::Umin, ed.with_constant(first.at, Opcode::Smax, room, 0)),
        });
        let mut state = SmallVec::<[Value; 4]>::from_iter([ed.int(I64, 0)]);
        for reduction in &plan.reductions {
            let nothing = identity(reduction.lane_op(), reduction.lane);
            state.push(repeated(ed, first.at, reduction.lane.filling(SHORT_BYTES), nothing));
        }
        for (lp, &pace) in self.loops.iter().zip(&plan.paces) {
            let next = ed.target(ed.edges(lp.after)[0]);
            let params = state.iter().map(|&it| ed.func.append_param(next, ed.ty(it))).collect();
            lp.fill(ed, plan, &mut first, pace, trips, confinement, &state);
            state = params;
        }
        self.resume(ed, plan, &state);
        ed.let_go(trips);
        first.release(ed);
    }

    fn close(&self, ed: &mut Editor, gate: Block, passes: Value) {
        branch(ed, gate, passes);
        pass(ed, ed.edges(gate)[1], &self.starts);
    }

    /// Starts the scalar loop as the trips that have run would have left it.
    fn resume(&self, ed: &mut Editor, plan: &Plan, state: &[Value]) {
        let (at, edge) = (ed.terminator(self.totals), ed.edges(self.totals)[0]);
        let mut reductions = plan.reductions.iter().zip(&state[1..]).peekable();
        for (position, &start) in self.starts.iter().enumerate() {
            let (param, ty) = (ed.params(plan.body.simple.header)[position], ed.ty(start));
            ed.subject = Some(ed.params(self.resume)[position]);
            let (op, change) = match reductions.next_if(|(it, _)| it.position == position) {
                Some((reduction, &lanes)) => {
                    let total = total(ed, at, reduction, lanes);
                    (reduction.op, ed.resize(at, reduction.ext, ty, total))
                }
                None => {
                    let step = plan.body.affines.get(ed, param).expect("it is a counter").step;
                    let done = ed.resize(at, Extension::None, ty, state[0]);
                    (Opcode::Iadd, ed.with_constant(at, Opcode::Imul, done, step))
                }
            };
            let resumed = ed.binary(at, op, start, change);
            ed.append_argument(edge, resumed);
        }
    }
}

/// The least of the limits so far.
struct Trips {
    least: i64,
    /// That of those which are no constants.
    varied: Option<Value>,
}

impl Trips {
    fn limit(&mut self, ed: &mut Editor, at: Inst, limit: Value) {
        match ed.constant(limit) {
            Some(limit) => self.least = self.least.min(limit),
            None => {
                self.varied =
                    Some(self.varied.map_or(limit, |it| ed.binary(at, Opcode::Smin, it, limit)))
            }
        }
    }

    /// It is held.
    fn total(&self, ed: &mut Editor, at: Inst) -> Value {
        let total = match self.varied {
            Some(varied) if self.least == MOST_TRIPS => varied,
            Some(varied) => ed.with_constant(at, Opcode::Smin, varied, self.least),
            None => ed.int(I64, self.least),
        };
        ed.hold(total);
        total
    }
}

impl VectorLoop {
    /// `state` is how many trips have run, and what each reduction has gathered. The loop's addresses
    /// follow from that number, after the `confinement`.
    #[allow(clippy::too_many_arguments, reason = "each is used once")]
    fn fill(
        &self,
        ed: &mut Editor,
        plan: &Plan,
        first: &mut FirstTrip,
        pace: Pace,
        trips: Value,
        confinement: Option<(Opcode, Value)>,
        state: &[Value],
    ) {
        let [test, before, at, after] =
            [self.test, self.before, self.body, self.after].map(|it| ed.terminator(it));
        let (entry, back) = (ed.edges(self.before)[0], ed.edges(self.body)[0]);
        let last = ed.with_constant(test, Opcode::Isub, trips, pace.trips);
        let has_room = compare(ed, test, IntCC::SignedLessThanOrEqual, state[0], last);
        branch(ed, self.test, has_room);
        pass(ed, ed.edges(self.test)[1], state);

        let done = ed.append_param(self.body, I64);
        let y = ed.int(I64, pace.trips);
        let next = ed.func.insert(at, I64, Node::Binary { op: Opcode::Iadd, x: done, y });
        ed.append_argument(entry, state[0]);
        ed.append_argument(back, next);
        ed.func.append_argument(ed.edges(self.after)[0], next);
        let index = confinement.map_or(done, |(op, bound)| ed.binary(at, op, done, bound));

        let mut lanes = Lanes::new(ed, plan, first, pace, [before, at], [done, index]);
        plan.stores.iter().for_each(|&(stream, value)| lanes.store(stream, value));
        let is_first = pace == plan.paces[0];
        let most =
            if is_first { (MAX_ACCUMULATORS / plan.reductions.len().max(1)).max(1) } else { 1 };
        for (reduction, &gathered) in plan.reductions.iter().zip(&state[1..]) {
            let (op, ty) = (reduction.lane_op(), lanes.vector(reduction.lane));
            let mut accumulators = SmallVec::<[Value; MAX_ACCUMULATORS]>::new();
            let mut turns = (0..most).cycle();
            for term in &reduction.terms {
                let parts = match op {
                    Opcode::Iadd => lanes.addends(term.value),
                    _ => lanes.all(term.value, reduction.lane.bits()),
                };
                for (part, turn) in parts.into_iter().zip(&mut turns) {
                    if turn == accumulators.len() {
                        let nothing = identity(op, reduction.lane);
                        let start = if is_first {
                            repeated(lanes.ed, before, ty, nothing)
                        } else {
                            gathered
                        };
                        accumulators.push(lanes.ed.append_param(self.body, ty));
                        lanes.ed.append_argument(entry, start);
                    }
                    accumulators[turn] = match op {
                        Opcode::Iadd => {
                            lanes.accumulate(accumulators[turn], part, term.is_subtracted)
                        }
                        _ => lanes.binary(op, ty, accumulators[turn], part),
                    };
                }
            }
            pass(lanes.ed, back, &accumulators);
            let folded = fold(lanes.ed, after, op, &accumulators);
            lanes.ed.func.append_argument(lanes.ed.edges(self.after)[0], folded);
        }
        let goes_on = compare(ed, at, IntCC::SignedLessThanOrEqual, next, last);
        branch(ed, self.body, goes_on);
    }
}

/// One short vector that has gathered what these have.
fn fold(ed: &mut Editor, at: Inst, op: Opcode, vectors: &[Value]) -> Value {
    let join = |ed: &mut Editor, x, y| ed.func.insert(at, ed.ty(x), Node::Binary { op, x, y });
    let x = vectors[1..].iter().fold(vectors[0], |x, &y| join(ed, x, y));
    if !ed.ty(x).is_double() {
        return x;
    }
    let short = ed.ty(x).filling(SHORT_BYTES);
    let [low, high] = [Opcode::LowHalf, Opcode::HighHalf]
        .map(|op| ed.func.insert(at, short, Node::Unary { op, x }));
    join(ed, low, high)
}

/// Gathers the lanes of a short vector into one, by rotating it onto itself by ever less.
fn total(ed: &mut Editor, at: Inst, reduction: &Reduction, mut lanes: Value) -> Value {
    let ty = ed.ty(lanes);
    let cast = |ed: &mut Editor, ty, x| match ed.ty(x) == ty {
        true => x,
        false => ed.func.insert(at, ty, Node::Unary { op: Opcode::Bitcast, x }),
    };
    for distance in [8, 4, 2, 1].into_iter().take(ty.lane_count().ilog2() as usize) {
        let mask =
            ed.pool(u128::from_le_bytes(std::array::from_fn(|it| (it as u8 + distance) % 16)));
        let x = cast(ed, I8X16, lanes);
        let rotated = ed.func.insert(at, I8X16, Node::Shuffle { x, y: x, mask });
        let y = cast(ed, ty, rotated);
        lanes = ed.func.insert(at, ty, Node::Binary { op: reduction.lane_op(), x: lanes, y });
    }
    ed.func.insert(at, reduction.lane, Node::ExtractLane { x: lanes, lane: 0 })
}

fn compare(ed: &mut Editor, at: Inst, cc: IntCC, x: Value, y: Value) -> Value {
    ed.make(at, I8, Node::Icmp { cc, x, y })
}

fn branch(ed: &mut Editor, block: Block, x: Value) {
    ed.func.set_terminator(block, Node::Brif { x }, ed.origin(ed.terminator(block)));
}

fn pass(ed: &mut Editor, edge: Edge, values: &[Value]) {
    values.iter().for_each(|&value| ed.append_argument(edge, value));
}
