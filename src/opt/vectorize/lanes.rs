//! Computes the values of a graph in vectors.
//!
//! A value is asked for in lanes of some width, one vector at a time. Those lanes hold its low bits.
//! It is computed at the width that suits it, and then widened or narrowed to the one asked for.

use rustc_hash::FxHashMap;

use super::Plan;
use super::first_trip::FirstTrip;
use super::graph::{Count, Expr, Graph, Id, in_order};
use super::pace::{Pace, SHORT_BYTES};
use crate::ir::Extension::{self, Sign, Zero};
use crate::ir::types::{F32, F32X4, F64X2, I8, I32, I64, INVALID};
use crate::ir::{Access, Endianness, Inst, IntCC, Node, Opcode, Type, Value};
use crate::opt::Editor;

pub(super) struct Lanes<'a, 'b, 'c> {
    pub ed: &'a mut Editor<'b>,
    pub graph: &'a Graph,
    pub pace: Pace,
    plan: &'a Plan,
    first: &'a mut FirstTrip<'c>,
    /// The ends of the block before the loop, and of the loop.
    before: Inst,
    pub at: Inst,
    /// How many trips have run.
    done: Value,
    /// For each stream, its address on the first of these trips, and the first store after it so far.
    places: Vec<(Value, Option<Inst>)>,
    known: FxHashMap<(Id, u32, u32), Value>,
    constants: FxHashMap<(Type, i64), Value>,
}

pub(super) fn int(bits: u32) -> Type {
    Type::int(bits as u16).expect("it is the width of a lane")
}

/// The vector that has these bits in every lane.
pub(super) fn repeated(ed: &mut Editor, at: Inst, ty: Type, bits: i64) -> Value {
    let lane = Zero.apply(ty.lane_bits(), bits) as u64;
    let constant = ed.pool(u128::MAX / (u128::MAX >> (128 - ty.lane_bits())) * u128::from(lane));
    ed.func.insert(at, ty, Node::Vconst { constant })
}

impl<'a, 'b, 'c> Lanes<'a, 'b, 'c> {
    /// Addresses follow from `index`, which equals `done` on every path that the program takes.
    pub fn new(
        ed: &'a mut Editor<'b>,
        plan: &'a Plan,
        first: &'a mut FirstTrip<'c>,
        pace: Pace,
        [before, at]: [Inst; 2],
        [done, index]: [Value; 2],
    ) -> Self {
        let op = if plan.body.direction > 0 { Opcode::Iadd } else { Opcode::Isub };
        let places = Vec::from_iter(plan.body.streams.iter().map(|stream| {
            if stream.is_fixed {
                return (index, None);
            }
            let start = first.value(ed, stream.access.addr);
            let log2 = stream.access.ty.bytes().ilog2();
            let distance = ed.with_constant(at, Opcode::Ishl, index, log2.into());
            (ed.binary(at, op, start, distance), None)
        }));
        let (graph, known, constants) = (&plan.graph, <_>::default(), <_>::default());
        Self { ed, graph, pace, plan, first, before, at, done, places, known, constants }
    }

    /// How many vectors hold a value of every trip, in lanes of this width.
    pub fn parts(&self, bits: u32) -> u32 {
        self.pace.trips as u32 * bits / (8 * self.pace.bytes)
    }

    pub fn vector(&self, lane: Type) -> Type {
        lane.filling(self.pace.bytes)
    }

    pub fn unary(&mut self, op: Opcode, lane: Type, x: Value) -> Value {
        self.ed.func.insert(self.at, self.vector(lane), Node::Unary { op, x })
    }

    pub fn binary(&mut self, op: Opcode, lane: Type, x: Value, y: Value) -> Value {
        self.ed.func.insert(self.at, self.vector(lane), Node::Binary { op, x, y })
    }

    pub fn cast(&mut self, lane: Type, x: Value) -> Value {
        if self.ed.ty(x).lane_type() == lane { x } else { self.unary(Opcode::Bitcast, lane, x) }
    }

    pub fn constant(&mut self, lane: Type, bits: i64) -> Value {
        let ty = self.vector(lane);
        *self
            .constants
            .entry((ty, bits))
            .or_insert_with(|| repeated(self.ed, self.before, ty, bits))
    }

    /// The lanes of one half of the vector, each extended to twice its width.
    pub fn widen(&mut self, ext: Extension, x: Value, half: u32) -> Value {
        use Opcode::{SwidenHigh, SwidenLow, UwidenHigh, UwidenLow};
        let ops = if ext == Sign { [SwidenLow, SwidenHigh] } else { [UwidenLow, UwidenHigh] };
        self.unary(ops[half as usize], int(2 * self.ed.ty(x).lane_bits()), x)
    }

    /// Makes the store of this stream for every trip. The loads before it stay before it.
    pub fn store(&mut self, stream: usize, value: Id) {
        let ty = self.graph[value].ty;
        let parts =
            Vec::from_iter((0..self.parts(ty.bits())).map(|it| self.get(value, ty.bits(), it)));
        for (part, x) in (0..).zip(parts) {
            let access = self.access(stream, self.ed.ty(x), part);
            let store = self.ed.func.insert(
                self.at,
                INVALID,
                Node::Store { order: Endianness::Little, x, access },
            );
            self.places[..stream].iter_mut().for_each(|(_, next)| _ = next.get_or_insert(store));
        }
    }

    /// Lanes are in the order of memory, so going down the first trip has the last.
    fn access(&self, stream: usize, ty: Type, part: u32) -> Access {
        let Access { offset, ty: lane, flags, .. } = self.plan.body.streams[stream].access;
        let below = if self.plan.body.direction < 0 { self.pace.trips as u32 - 1 } else { 0 };
        let offset = offset + (part * ty.bytes()) as i32 - (below * lane.bytes()) as i32;
        let flags = flags.with_readonly(false).with_can_move(false);
        Access { addr: self.places[stream].0, offset, ty, flags }
    }

    fn load(&mut self, stream: usize, ext: Extension, lane: Type, part: u32) -> Value {
        let (ty, order) = (self.vector(lane), Endianness::Little);
        let narrow = self.plan.body.streams[stream].access.ty;
        let access = self.access(stream, narrow.filling(ty.lane_count() * narrow.bytes()), part);
        let node = match ext {
            Extension::None => Node::Load { order, ext, access },
            _ => Node::LoadLanes { order, ext, access },
        };
        self.ed.func.insert(self.places[stream].1.unwrap_or(self.at), ty, node)
    }

    /// Vector number `part` of the value's low `bits`, which are no more than it has.
    pub fn get(&mut self, id: Id, bits: u32, part: u32) -> Value {
        let lane = self.graph[id];
        let part = if lane.expr.is_uniform() { 0 } else { part };
        assert!(
            lane.expr.is_uniform() || part < self.parts(bits),
            "these lanes pass the last trip"
        );
        if let Some(&known) = self.known.get(&(id, bits, part)) {
            return known;
        }
        let value = match self.width(id, bits) {
            width if width < bits => {
                let narrow = self.get(id, bits / 2, part / 2);
                self.widen(lane.extension(bits / 2), narrow, part % 2)
            }
            width if width > bits => {
                let [low, high] = [0, 1].map(|half| self.get(id, 2 * bits, 2 * part + half));
                // Where truncating takes several instructions, saturating does it for what fits.
                let packs = self.graph.unit.has_even_products && bits <= 16;
                let op = match (lane.fit(Sign) <= bits, lane.fit(Zero) <= bits) {
                    (true, _) if packs => Opcode::Snarrow,
                    (_, true) if packs => Opcode::Unarrow,
                    _ => Opcode::Truncate,
                };
                self.binary(op, int(bits), low, high)
            }
            _ => self.compute(id, bits, part),
        };
        self.known.insert((id, bits, part), value);
        value
    }

    /// The lanes in which the value is computed, if it is wanted in these.
    fn width(&self, id: Id, wanted: u32) -> u32 {
        let lane = &self.graph[id];
        match lane.expr {
            Expr::Counter(..) | Expr::Truncate(_) | Expr::Bit(_) => wanted,
            expr if expr.is_uniform() => wanted,
            Expr::Extend(_, x) => match self.graph[x].expr {
                Expr::Load(_) if self.graph.unit.widens_loads => {
                    wanted.min(4 * self.graph[x].ty.bits())
                }
                _ => wanted.min(self.graph[x].ty.bits()),
            },
            _ if lane.reading.is_some() => lane.floor,
            // The low bits of its result follow from those of its operands.
            _ => lane.floor.max(wanted.min(lane.narrowest())),
        }
    }

    fn compute(&mut self, id: Id, bits: u32, part: u32) -> Value {
        let graph = self.graph;
        let lane = if graph[id].ty.is_int() { int(bits) } else { graph[id].ty };
        let reading = graph[id].reading.filter(|&ext| ext != Extension::None);
        let ordered = |op| reading.map_or(op, |ext| in_order(op, ext));
        let get = |this: &mut Self, x| this.get(x, bits, part);
        match graph[id].expr {
            Expr::Constant(value) => self.constant(lane, value),
            Expr::Invariant(value) | Expr::Flag(value) => {
                let (value, at) = (self.first.value(self.ed, value), self.before);
                let x = match graph[id].expr {
                    Expr::Flag(_) => self.ed.unary(at, Opcode::Bmask, lane, value),
                    _ => self.ed.resize(at, Extension::None, lane, value),
                };
                self.ed.func.insert(at, self.vector(lane), Node::Unary { op: Opcode::Splat, x })
            }
            Expr::Counter(value, step) => self.counter(id, value, step, lane, part),
            Expr::Load(stream) => self.load(stream, Extension::None, lane, part),
            Expr::Carried(_) => unreachable!("only a reduction reads what is carried"),
            Expr::Extend(ext, x)
                if let (Expr::Load(stream), true) = (graph[x].expr, bits > graph[x].ty.bits()) =>
            {
                self.load(stream, ext, lane, part)
            }
            Expr::Extend(_, x) | Expr::Truncate(x) => get(self, x),
            Expr::Saturate(ext, x) => self.saturate(ext, x, bits, part),
            Expr::Convert(Opcode::Fpromote, x) => {
                let narrow = self.get(x, 32, part / 2);
                self.unary(
                    [Opcode::PromoteLow, Opcode::PromoteHigh][part as usize % 2],
                    lane,
                    narrow,
                )
            }
            Expr::Convert(Opcode::Fdemote, x) => {
                let [low, high] = [0, 1].map(|half| self.get(x, 64, 2 * part + half));
                self.demote(low, high)
            }
            Expr::Convert(op, x) => {
                let x = match graph[x].ty.bits() {
                    narrow if narrow < bits => {
                        let ints = self.get(x, narrow, part / 2);
                        self.widen(Sign, ints, part % 2)
                    }
                    _ => get(self, x),
                };
                self.unary(op, lane, x)
            }
            Expr::Unary(Opcode::Popcnt, x) => {
                let x = get(self, x);
                let bytes = self.cast(I8, x);
                let counts = self.unary(Opcode::Popcnt, I8, bytes);
                let widths = [16, 32, 64].into_iter().filter(|&it| it <= bits);
                widths.fold(counts, |sums, it| self.unary(Opcode::UaddPairs, int(it), sums))
            }
            Expr::Unary(Opcode::Bswap, x) => {
                let x = get(self, x);
                self.swap_bytes(lane, x)
            }
            Expr::Unary(op, x) => {
                let x = get(self, x);
                self.unary(op, lane, x)
            }
            Expr::Binary(Opcode::Imul, x, y)
                if let Some(product) = self.long_product([x, y], bits, part) =>
            {
                product
            }
            Expr::Binary(op, x, y) => {
                let (x, y) = (get(self, x), get(self, y));
                self.binary(ordered(op), lane, x, y)
            }
            Expr::Fma(x, y, z) => {
                let [x, y, z] = [x, y, z].map(|it| get(self, it));
                self.ed.func.insert(
                    self.at,
                    self.vector(lane),
                    Node::Ternary { op: Opcode::Fma, x, y, z },
                )
            }
            Expr::Shift(op, x, count) => {
                let count = match count {
                    Count::Constant(count) => self.ed.int(I32, count.into()),
                    Count::Invariant(count) => self.first.value(self.ed, count),
                };
                let x = get(self, x);
                self.binary(ordered(op), lane, x, count)
            }
            Expr::Distance(x, y) => {
                let (x, y) = (get(self, x), get(self, y));
                let [high, low] =
                    [Opcode::Smax, Opcode::Smin].map(|op| self.binary(ordered(op), lane, x, y));
                self.binary(Opcode::Isub, lane, high, low)
            }
            Expr::Compare(cc, x, y) => {
                let cc = if reading == Some(Zero) { cc.unsigned() } else { cc.signed() };
                self.compare(cc, x, y, bits, part)
            }
            Expr::CompareFloats(cc, x, y) => {
                let node = Node::Fcmp { cc, x: get(self, x), y: get(self, y) };
                self.ed.func.insert(self.at, self.vector(lane), node)
            }
            Expr::Bit(mask) => {
                let mask = get(self, mask);
                self.unary(Opcode::Ineg, lane, mask)
            }
            Expr::Select(mask, yes, no) => {
                let (mask, y) = (get(self, mask), get(self, yes));
                let x = self.cast(lane, mask);
                if graph.as_constant(no) == Some(0) {
                    return self.binary(Opcode::Band, lane, x, y);
                }
                let node = Node::Ternary { op: Opcode::Bitselect, x, y, z: get(self, no) };
                self.ed.func.insert(self.at, self.vector(lane), node)
            }
        }
    }

    /// A strict comparison is the cheaper, so a constant bound moves by one where it can.
    fn compare(&mut self, cc: IntCC, x: Id, y: Id, bits: u32, part: u32) -> Value {
        let (lane, x) = (int(bits), self.get(x, bits, part));
        let bound = self.graph.as_constant(y).map(|it| Sign.apply(bits, it));
        let moved = |by| bound?.checked_add(by).filter(|&it| it == Sign.apply(bits, it));
        let (cc, y) = match cc {
            IntCC::SignedGreaterThanOrEqual if let Some(less) = moved(-1) => {
                (IntCC::SignedGreaterThan, self.constant(lane, less))
            }
            IntCC::SignedLessThanOrEqual if let Some(more) = moved(1) => {
                (IntCC::SignedLessThan, self.constant(lane, more))
            }
            _ => (cc, self.get(y, bits, part)),
        };
        self.ed.func.insert(self.at, self.vector(lane), Node::Icmp { cc, x, y })
    }

    /// The product of two values that have half the width, if the target makes that cheaply.
    fn long_product(&mut self, factors: [Id; 2], bits: u32, part: u32) -> Option<Value> {
        let (graph, half) = (self.graph, bits / 2);
        let fits = |&ext: &Extension| factors.iter().all(|&x| graph[x].fit(ext) <= half);
        let ext = [Zero, Sign].into_iter().find(fits)?;
        if graph.unit.has_even_products {
            let op = if ext == Zero { Opcode::UmulHalves } else { Opcode::SmulHalves };
            (bits == 64 && (ext == Zero || graph.unit.has_signed_halves)).then_some(())?;
            let [x, y] = factors.map(|x| self.get(x, bits, part));
            return Some(self.binary(op, I64, x, y));
        }
        let is_narrow = bits == 64 || factors.iter().all(|&x| graph[x].floor <= half);
        (is_narrow && self.parts(half) > 0).then_some(())?;
        let [x, y] = factors.map(|x| {
            let narrow = self.get(x, half, part / 2);
            self.widen(ext, narrow, part % 2)
        });
        Some(self.binary(Opcode::Imul, int(bits), x, y))
    }

    fn swap_bytes(&mut self, lane: Type, x: Value) -> Value {
        let indices = std::array::from_fn(|index| index as u8 ^ (lane.bytes() as u8 - 1));
        let node = Node::Vconst { constant: self.ed.pool(u128::from_le_bytes(indices)) };
        let (indices, x) =
            (self.ed.func.insert(self.before, self.vector(I8), node), self.cast(I8, x));
        let swapped = self.binary(Opcode::Swizzle, I8, x, indices);
        self.cast(lane, swapped)
    }

    /// `Demote` takes short vectors, so a long one is taken apart for it.
    fn demote(&mut self, low: Value, high: Value) -> Value {
        let at = self.at;
        if self.pace.bytes == SHORT_BYTES {
            return self.binary(Opcode::Demote, F32, low, high);
        }
        let [low, high] = [low, high].map(|x| {
            let half = |op| self.ed.func.insert(at, F64X2, Node::Unary { op, x });
            let [x, y] = [Opcode::LowHalf, Opcode::HighHalf].map(half);
            self.ed.func.insert(at, F32X4, Node::Binary { op: Opcode::Demote, x, y })
        });
        self.binary(Opcode::Concat, F32, low, high)
    }

    /// All steps but the last keep the sign.
    fn saturate(&mut self, ext: Extension, x: Id, bits: u32, part: u32) -> Value {
        let is_whole =
            self.graph[x].fit(Sign).max(self.graph[x].floor).min(self.graph[x].ty.bits())
                <= 2 * bits;
        let [low, high] = [2 * part, 2 * part + 1].map(|part| match is_whole {
            true => self.get(x, 2 * bits, part),
            false => self.saturate(Sign, x, 2 * bits, part),
        });
        self.binary(
            if ext == Sign { Opcode::Snarrow } else { Opcode::Unarrow },
            int(bits),
            low,
            high,
        )
    }

    fn counter(&mut self, id: Id, value: Value, step: i64, lane: Type, part: u32) -> Value {
        let (ty, direction) = (self.vector(lane), self.plan.body.direction);
        let apart = step.wrapping_mul(direction);
        if part > 0 {
            let previous = self.get(id, lane.bits(), part - 1);
            let further = self.constant(lane, apart.wrapping_mul(ty.lane_count().into()));
            return self.binary(Opcode::Iadd, lane, previous, further);
        }
        let first = self.first.value(self.ed, value);
        let [first, done] =
            [first, self.done].map(|x| self.ed.resize(self.at, Extension::None, lane, x));
        let moved = self.ed.with_constant(self.at, Opcode::Imul, done, step);
        let current = self.ed.binary(self.at, Opcode::Iadd, first, moved);
        let current = self.unary(Opcode::Splat, lane, current);

        let lowest = if direction < 0 { step.wrapping_mul(self.pace.trips - 1) } else { 0 };
        let (short, at) = (lane.filling(SHORT_BYTES), self.before);
        let half = |ed: &mut Editor, half: u32| {
            let numbers = (0..short.lane_count()).rev().map(|it| it + half * short.lane_count());
            let bytes = numbers.fold(0, |bytes: u128, number| {
                let offset = lowest.wrapping_add(apart.wrapping_mul(number.into()));
                bytes << lane.bits() | u128::from(Zero.apply(lane.bits(), offset) as u64)
            });
            let constant = ed.pool(bytes);
            ed.func.insert(at, short, Node::Vconst { constant })
        };
        let mut offsets = half(self.ed, 0);
        if ty != short {
            let node = Node::Binary { op: Opcode::Concat, x: offsets, y: half(self.ed, 1) };
            offsets = self.ed.func.insert(at, ty, node);
        }
        self.binary(Opcode::Iadd, lane, current, offsets)
    }
}
