//! Works out facts when they are asked for.
//!
//! What holds of a value where it is defined holds wherever it is used, and is remembered. What
//! more holds at a given place comes from the guards that dominate that place.

use smallvec::SmallVec;

use super::guards::{Claim, Guard, Guards, step_from};
use super::{Fact, Trust, transfer};
use crate::analysis::Flow;
use crate::ir::{
    Block, Edge, Extension, Function, Inst, IntCC, Marks, Node, Opcode, Table, Value, is_word,
};

/// How many definitions one question may visit.
const FUEL: u32 = 160;
/// How deep it may go, which bounds the stack.
const MAX_DEPTH: u32 = 20;
/// How many operations below a value the guards of the asking place are still applied.
const GUARD_REACH: u32 = 2;
/// A parameter with more incoming edges than this is not looked into.
const MAX_EDGES: usize = 16;
/// Where runtimes keep the tag of a value.
const TAG_BITS: u64 = 0b111;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    Before(Inst),
    On(Edge),
}

impl Place {
    pub(super) fn inst(self, func: &Function) -> Inst {
        match self {
            Self::Before(inst) => inst,
            Self::On(edge) => func.branch(edge),
        }
    }
}

/// Proof that extending the result of an operation gives the same as extending its operands first.
/// Only this module can make one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct NoWrap(());

impl NoWrap {
    /// Where nothing is extended, there is nothing to prove.
    pub fn without_extension(ext: Extension) -> Option<Self> {
        (ext == Extension::None).then_some(Self(()))
    }
}

/// What has been worked out so far. It stays true for as long as no value changes its bits, which
/// a rewrite into an equal value does not; that value starts with nothing remembered.
#[derive(Default)]
pub(crate) struct Facts {
    /// For each value and each [`Trust`], one more than its index in `remembered`.
    index: Table<Value, [u32; 2]>,
    remembered: Vec<Fact>,
    guards: Option<Guards>,
}

impl Facts {
    /// Asks about one place. `takes_hints` says whether the front end's promises may be used.
    pub fn query<'a>(
        &'a mut self,
        func: &'a Function,
        flow: &'a Flow,
        takes_hints: bool,
        place: Place,
        trust: Trust,
    ) -> Query<'a> {
        if self.remembered.capacity() == 0 {
            (self.index, self.remembered) = (Table::new(func.num_values()), Vec::with_capacity(64));
        }
        let assumed = SmallVec::new();
        Query {
            facts: self,
            func,
            flow,
            takes_hints,
            place,
            trust,
            assumed,
            leans_on: NOTHING,
            fuel: 0,
            depth: 0,
        }
    }

    /// `old` has been replaced by `new`.
    pub fn replaced(&mut self, old: Value, new: Value) {
        if let Some(guards) = &mut self.guards {
            guards.transfer(old, new);
        }
    }
}

/// A value of `leans_on`: no assumption was used.
const NOTHING: usize = usize::MAX;
/// A value of `leans_on`: a bound was hit, so asking again from nearer may tell more.
const BOUND: usize = 0;

pub(crate) struct Query<'a> {
    facts: &'a mut Facts,
    func: &'a Function,
    flow: &'a Flow,
    takes_hints: bool,
    place: Place,
    trust: Trust,
    /// The block parameters being worked out, outermost first, and what is supposed of each.
    assumed: SmallVec<[(Value, Fact); 2]>,
    /// The outermost assumption, counted from 1, that the answer being worked out has used. Such an
    /// answer is not remembered.
    leans_on: usize,
    fuel: u32,
    depth: u32,
}

impl<'a> Query<'a> {
    pub fn func(&self) -> &'a Function {
        self.func
    }

    /// What is known of an integer of up to 64 bits.
    pub fn fact(&mut self, value: Value) -> Fact {
        self.fuel = FUEL;
        self.at(value, self.place, GUARD_REACH)
    }

    /// Proves that the `iadd`, `isub`, `imul`, `ishl` or `uadd_overflow_trap` that defines `value`
    /// does not wrap in the sense of `ext`.
    pub fn no_wrap(&mut self, ext: Extension, value: Value) -> Option<NoWrap> {
        use Opcode::{Iadd, Imul, Ishl, Isub};
        let value = self.func.resolve(value);
        let (op, x, y, vouched) = match self.func.node(value) {
            _ if !is_word(self.func.ty(value)) => return None,
            Node::Binary { op: op @ (Iadd | Isub | Imul | Ishl), x, y } => {
                (op, x, y, self.takes_hints && self.func.marks(value).has_any(Marks::no_wrap(ext)))
            }
            Node::AddOrTrap { x, y, .. } => {
                (Iadd, x, y, ext == Extension::Zero && self.trust == Trust::Branches)
            }
            _ => return None,
        };
        let proved = vouched
            || ext == Extension::None
            || transfer::cannot_wrap(op, ext, self.fact(x), self.fact(y));
        proved.then_some(NoWrap(()))
    }

    /// Proves that the value, read as `ext` says, still fits its type once `step` is added.
    pub fn stays_in_range(&mut self, ext: Extension, value: Value, step: i64) -> Option<NoWrap> {
        NoWrap::without_extension(ext).or_else(|| {
            let fact = self.fact(value);
            let ((low, high), (min, max)) = (fact.range(ext), Fact::any(fact.bits).range(ext));
            (min <= low + i128::from(step) && high + i128::from(step) <= max).then_some(NoWrap(()))
        })
    }

    /// The answer of `x cc y`, if it is certain.
    pub fn decide(&mut self, cc: IntCC, x: Value, y: Value) -> Option<bool> {
        let (ext, _) = as_less(cc).or(as_less(cc.swap_args()))?;
        // Against a limit that may be anything, such as a length, the range of an index tells nothing.
        let (limit, any) = (self.fact(y), Fact::any(self.func.ty(y).bits()));
        let index = if limit.range(ext) == any.range(ext) { any } else { self.fact(x) };
        let (x, y) = ((x, index), (y, limit));
        [true, false].into_iter().find(|&truth| {
            let cc = if truth { cc } else { cc.complement() };
            self.proves(cc, x, y) || self.proves(cc.swap_args(), y, x)
        })
    }

    /// Proves `param < limit` by a guard on each edge into the parameter's block, as a loop that is
    /// tested at its end has. The limit is defined before that block, and so is the same on all.
    fn is_passed_below(&mut self, ext: Extension, param: Value, limit: Value) -> bool {
        let (func, here) = (self.func, self.place);
        let Some((block, position)) = func.as_param(param) else { return false };
        let edges = func.incoming(block);
        if edges.len() != 2 || self.flow.dominates(block, func.block_of(limit)) {
            return false;
        }
        let holds = edges.iter().rev().all(|&edge| {
            self.place = Place::On(edge);
            let arg = func.argument(edge, position);
            match func.is_constant(arg) {
                true => self.fact(arg).range(ext).1 < self.fact(limit).range(ext).0,
                false => self.bounds(ext, arg).contains(&(limit, 1)),
            }
        });
        self.place = here;
        holds
    }

    /// Proves `x < y` or `x <= y`: by their ranges, by a guard on the two, or by guards that put a
    /// third value between them.
    fn proves(&mut self, cc: IntCC, (x, of_x): (Value, Fact), (y, of_y): (Value, Fact)) -> bool {
        let Some((ext, gap)) = as_less(cc) else { return false };
        if of_x.range(ext).1 + gap <= of_y.range(ext).0 {
            return true;
        }
        let y = self.func.resolve(y);
        self.bounds(ext, x).into_iter().any(|(middle, first)| {
            middle == y && first >= gap
                || self
                    .bounds(ext, middle)
                    .into_iter()
                    .any(|(end, second)| end == y && first + second >= gap)
        }) || self.is_passed_below(ext, x, y)
    }

    /// Each value that the guards here put at or above `x`, and by how much at least.
    fn bounds(&mut self, ext: Extension, x: Value) -> SmallVec<[(Value, i128); 4]> {
        let mut bounds = SmallVec::new();
        if self.trust == Trust::Always {
            return bounds;
        }
        let x = self.func.resolve(x);
        for position in 0.. {
            let Some(&guard) = self.guards().of(x).get(position) else { break };
            if !guard.holds_at(self.place, self.func, self.flow) {
                continue;
            }
            match guard.claim {
                Claim::Compare(cc, y) => {
                    let Some((order, gap)) = as_less(cc) else { continue };
                    // The two orders agree between values that are not negative.
                    let lesser = if order == Extension::Sign { x } else { y };
                    if order == ext || self.fact(lesser).is_nonnegative() {
                        bounds.push((self.func.resolve(y), gap));
                    }
                }
                // A rewrite keeps the value of the sum, but may make it from other operands.
                Claim::Below(sum) => {
                    if step_from(self.func, sum) == Some(x) && self.no_wrap(ext, sum).is_some() {
                        bounds.push((self.func.resolve(sum), 1));
                    }
                }
                Claim::CompareZero(_) | Claim::NoCarry(_) => {}
            }
        }
        bounds
    }

    #[inline]
    fn guards(&mut self) -> &Guards {
        self.facts.guards.get_or_insert_with(|| Guards::new(self.func, self.flow))
    }

    /// With the guards of `place` applied to the value, and to its operands `reach` levels down.
    fn at(&mut self, value: Value, place: Place, reach: u32) -> Fact {
        let value = self.func.resolve(value);
        let mut fact = self.defined(value);
        if self.trust == Trust::Always || fact.as_constant().is_some() || self.guards().is_empty() {
            return fact;
        }
        if self.may_know_more(value, place, reach) {
            let here = self.of_operation(value, Some(place), reach - 1);
            fact = if here.covers(fact) { fact } else { fact.meet(here) };
        }
        for position in 0.. {
            let Some(&guard) = self.guards().of(value).get(position) else { break };
            if !guard.holds_at(place, self.func, self.flow) {
                continue;
            }
            let mut other = |y| match reach {
                0 => self.defined(self.func.resolve(y)),
                _ => self.at(y, place, 0),
            };
            fact = match guard.claim {
                Claim::Compare(cc, y) => fact.given(cc, other(y)),
                Claim::CompareZero(cc) => fact.given(cc, Fact::constant(fact.bits, 0)),
                Claim::NoCarry(y) => fact.given_no_carry(other(y)),
                Claim::Below(_) => fact,
            };
        }
        fact
    }

    /// Whether the value is an operation of which `place` knows more than its definition did, by a
    /// guard on an operand up to `reach` levels down.
    fn may_know_more(&self, value: Value, place: Place, reach: u32) -> bool {
        let (func, flow) = (self.func, self.flow);
        let (x, y) = match func.node(value) {
            _ if reach == 0 => return false,
            Node::Unary { x, .. } => (x, None),
            Node::Binary { x, y, .. }
            | Node::AddOrTrap { x, y, .. }
            | Node::Ternary { y: x, z: y, .. } => (x, Some(y)),
            _ => return false,
        };
        let is_new = |guard: &Guard| {
            guard.holds_at(place, func, flow)
                && !(func.is_live(value) && guard.holds_at(Place::Before(value), func, flow))
        };
        [x].into_iter().chain(y).map(|operand| func.resolve(operand)).any(|operand| {
            self.facts.guards.iter().flat_map(|guards| guards.of(operand)).any(is_new)
                || self.may_know_more(operand, place, reach - 1)
        })
    }

    /// What holds of the value from its definition on.
    fn defined(&mut self, value: Value) -> Fact {
        if let Some(index) = self.facts.index[value][self.trust as usize].checked_sub(1) {
            return self.facts.remembered[index as usize];
        }
        let bits = self.func.ty(value).bits();
        if let Node::Int { value } = self.func.node(value) {
            return Fact::constant(bits, value);
        }
        if let Some(level) = self.assumed.iter().position(|&(param, _)| param == value) {
            self.leans_on = self.leans_on.min(level + 1);
            return self.assumed[level].1;
        }
        if self.fuel == 0 || self.depth == MAX_DEPTH {
            self.leans_on = BOUND;
            return Fact::any(bits);
        }

        let outer = std::mem::replace(&mut self.leans_on, NOTHING);
        self.fuel -= 1;
        self.depth += 1;
        let fact = match self.func.as_param(value) {
            Some((block, position)) => self.of_param(value, block, position),
            // A guard may still name a value whose instruction has been removed.
            None => {
                let inst = self.func.inst_of(value).filter(|&inst| self.func.is_live(inst));
                self.of_operation(value, inst.map(Place::Before), 0)
            }
        };
        self.depth -= 1;

        if self.leans_on > self.assumed.len() || self.depth == 0 {
            self.facts.remembered.push(fact);
            self.facts.index[value][self.trust as usize] = self.facts.remembered.len() as u32;
            self.leans_on = NOTHING;
        }
        self.leans_on = self.leans_on.min(outer);
        fact
    }

    /// From what is known of the operands, at `place` if there is one.
    fn of_operation(&mut self, value: Value, place: Option<Place>, reach: u32) -> Fact {
        use Opcode::{Select, SelectSpectreGuard};
        let trust = self.trust;
        let bits = self.func.ty(value).bits();
        let func = self.func;
        let mut operand = |x| match place {
            Some(place) => self.at(x, place, reach),
            None => self.defined(func.resolve(x)),
        };
        match func.node(value) {
            Node::Unary { op, x } if is_word(func.ty(x)) => transfer::unary(op, bits, operand(x)),
            Node::Binary { op, x, y } if is_word(func.ty(y)) => {
                transfer::binary(op, operand(x), operand(y), trust)
            }
            Node::AddOrTrap { x, y, .. } => match trust {
                Trust::Always => transfer::binary(Opcode::Iadd, operand(x), operand(y), trust),
                Trust::Branches => transfer::sum_without_carry(operand(x), operand(y)),
            },
            Node::Ternary { op: Select | SelectSpectreGuard, y, z, .. } => {
                operand(y).join(operand(z))
            }
            Node::Icmp { .. } | Node::Fcmp { .. } => {
                Fact::constant(bits, 0).join(Fact::constant(bits, 1))
            }
            Node::Load { ext: ext @ (Extension::Zero | Extension::Sign), access, .. } => {
                transfer::unary(ext.opcode(), bits, Fact::any(access.ty.bits()))
            }
            _ => Fact::any(bits),
        }
    }

    /// A parameter is whatever its edges pass. Around a loop that depends on the parameter itself,
    /// so a guess is made from the entry, and kept if the back edges preserve it.
    fn of_param(&mut self, param: Value, block: Block, position: usize) -> Fact {
        let any = Fact::any(self.func.ty(param).bits());
        if self.func.incoming(block).len() > MAX_EDGES {
            return any;
        }
        let (entries, back_edges) = self.flow.entries_and_back_edges(self.func, block);
        let passed = |query: &mut Self, edges: &[Edge], supposed: Fact| {
            query.assumed.push((param, supposed));
            let mut joined = None::<Fact>;
            for &edge in edges {
                let fact = query.at(query.func.argument(edge, position), Place::On(edge), 1);
                joined = Some(joined.map_or(fact, |joined| joined.join(fact)));
            }
            query.assumed.pop();
            joined
        };
        let Some(first) = passed(self, entries, any) else { return any };
        if first == any {
            return any;
        }
        // What one trip makes of the start shows cheaply which guesses have no hope.
        let mut tag = TAG_BITS;
        let second = match back_edges {
            [] => return first,
            &[edge] if let Some(step) = self.step(param, edge, position) => {
                // Its guards may keep it from wrapping, so only the direction counts.
                tag = 0;
                if step > 0 {
                    Fact { smax: any.smax, umax: any.umax, ..first }
                } else {
                    Fact { smin: any.smin, umin: 0, ..first }
                }
            }
            _ => match first.join(passed(self, back_edges, first).unwrap_or(any)) {
                second if second == any || second == first => return second,
                second => second,
            },
        };
        let proved = first.join(passed(self, back_edges, any).unwrap_or(any));

        // That the value never falls below its start, or never rises above it, or keeps its tag.
        let guesses = [
            Fact { smin: first.smin, ..any },
            Fact { smax: first.smax, ..any },
            Fact { umin: first.umin, ..any },
            Fact { umax: first.umax, ..any },
            any.meet(Fact { zeros: second.zeros & tag, ones: second.ones & tag, ..any }),
        ];
        for guess in guesses {
            if guess.covers(proved) || !guess.covers(second) {
                continue;
            }
            let guess = proved.meet(guess);
            if let Some(later) = passed(self, back_edges, guess)
                && guess.covers(first.join(later))
            {
                return first.join(later);
            }
        }
        proved
    }

    /// The constant that the edge adds to the parameter.
    fn step(&self, param: Value, edge: Edge, position: usize) -> Option<i64> {
        match self.func.node(self.func.argument(edge, position)) {
            Node::Binary { op: Opcode::Iadd, x, y } if self.func.resolve(x) == param => {
                self.func.constant(y)
            }
            _ => None,
        }
    }
}

/// `x cc y` as `x + gap <= y`, with the order that it is read in.
fn as_less(cc: IntCC) -> Option<(Extension, i128)> {
    match cc {
        IntCC::SignedLessThan => Some((Extension::Sign, 1)),
        IntCC::SignedLessThanOrEqual => Some((Extension::Sign, 0)),
        IntCC::UnsignedLessThan => Some((Extension::Zero, 1)),
        IntCC::UnsignedLessThanOrEqual => Some((Extension::Zero, 0)),
        _ => None,
    }
}
