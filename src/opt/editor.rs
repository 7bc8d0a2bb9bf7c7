//! A function together with what is known of it, which stays true as the function is edited.
//!
//! What is [made](Editor::make) here is folded and numbered on the way in, so a pass can build what
//! it means and need not tidy up. New instructions take the origin of the one that they precede.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::numbering::Key;
use super::{Abilities, Costs, Numbering, combine, explain};
use crate::analysis::Flow;
use crate::analysis::facts::{Demand, Facts, Place, Query, Speculation, Trust};
use crate::ir::{Block, Entity, Extension, Function, Inst, Marks, Node, Opcode, Type, Value};
use crate::settings::{OptLevel, Settings};

/// How many loops an invariant is lifted out of at most.
const MAX_HOIST: usize = 4;

/// How many blocks away an equal instruction may stand and still serve. Its result stays alive all
/// the way, and thousands of such results would make register allocation quadratic.
const MAX_REUSE_DISTANCE: u32 = 256;

/// How deep the folding of what folds make may go. It bounds the stack, and would end a cycle.
const MAX_FOLD_DEPTH: u8 = 6;

pub(crate) struct Editor<'a> {
    pub func: &'a mut Function,
    pub settings: &'a Settings,
    pub costs: &'a dyn Costs,
    pub can: Abilities,
    /// Shared, so that a pass can walk it while it edits instructions.
    pub flow: Rc<Flow>,
    pub speculation: Speculation,
    /// What is read of each value. Once this is known, facts are not: acting on it makes them false.
    pub(super) demand: Option<Demand>,
    /// The value being rewritten. What is built meanwhile feeds the same Spectre defences.
    pub(super) subject: Option<Value>,
    /// Whether any instruction has been given a hint.
    pub(super) has_hints: bool,
    /// Until they are hoisted, the loads that may move up to the end of a block and no further.
    pub anchors: FxHashMap<Inst, Block>,
    /// Whether divisions by constants are left whole, for a pass that has facts and use counts.
    pub(super) delays_division: bool,
    facts: Facts,
    numbering: &'a mut Numbering,
    fold_depth: u8,
}

impl Deref for Editor<'_> {
    type Target = Function;

    #[inline]
    fn deref(&self) -> &Function {
        self.func
    }
}

impl DerefMut for Editor<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Function {
        self.func
    }
}

impl<'a> Editor<'a> {
    /// The function has its blocks and edges, and is to get about `expected` instructions.
    pub fn new(
        func: &'a mut Function,
        settings: &'a Settings,
        costs: &'a dyn Costs,
        numbering: &'a mut Numbering,
        expected: usize,
    ) -> Self {
        func.reserve(expected);
        numbering.reset(expected / 2);
        Self {
            flow: Rc::new(Flow::new(func)),
            func,
            settings,
            costs,
            can: costs.abilities(),
            speculation: Speculation::default(),
            demand: None,
            subject: None,
            has_hints: false,
            anchors: FxHashMap::default(),
            delays_division: settings.opt_level != OptLevel::None,
            facts: Facts::default(),
            numbering,
            fold_depth: 0,
        }
    }

    /// To be called once edges have changed. It removes the blocks that nothing reaches.
    pub(super) fn reanalyze(&mut self) {
        (self.flow, self.facts) = (Rc::new(Flow::new(self.func)), Facts::default());
    }

    /// Finds what the Spectre defences rest on. No fact may be asked for before this.
    pub fn find_defences(&mut self) {
        self.speculation = Speculation::new(self.func, &self.flow, self.settings.confines_heap);
    }

    pub fn verify(&self) -> Result<(), String> {
        self.func.verify(self.flow.blocks(), |a, b| self.flow.dominates(a, b))
    }

    /// Leaves the function without aliases.
    pub fn finish(self) -> (&'a mut Function, Rc<Flow>) {
        self.func.resolve_all(self.flow.blocks());
        (self.func, self.flow)
    }

    /// The instructions with one of these opcodes, definitions before their uses.
    pub(super) fn find(&self, opcodes: &[Opcode]) -> Vec<Inst> {
        self.func.find_in(self.flow.blocks(), opcodes)
    }

    /// Asks what holds at `place`, for a rewrite of `subject`.
    pub(super) fn query(&mut self, place: Place, subject: Value, trust: Trust) -> Query<'_> {
        debug_assert!(self.demand.is_none());
        let takes_hints = self.has_hints && !self.speculation.protects(self.resolve(subject));
        self.facts.query(self.func, &self.flow, takes_hints, place, trust)
    }

    /// What a rewrite of the value may rest on.
    pub(super) fn trust(&self, value: Value) -> Trust {
        self.speculation.trust(self.resolve(value), Extension::of(self.opcode(value)))
    }

    /// Records that a rewrite is about to be made.
    pub(super) fn fired(&mut self, rule: &'static str, inst: Inst) {
        self.log.begin_rewrite();
        self.log_rule(rule, inst);
    }

    /// Tells the author of the front end what the pass did at the instruction, or why it did not.
    #[inline]
    pub(super) fn remark(&mut self, inst: Inst, text: impl fmt::Display) {
        if self.log.explains() {
            self.func.log.remark(self.origin(inst).index(), text.to_string());
        }
    }

    /// An instruction that computes the expression, or did until it was removed.
    pub(super) fn lookup(&self, ty: Type, node: Node) -> Option<Inst> {
        let node = self.canonical(node);
        self.numbering.get(self.func, Key::of(ty, &node)?, ty, &node)
    }

    /// A value that is what the node gives, and is available before `at`. For a node that has no
    /// result, it is the instruction that does its work.
    #[inline]
    pub fn make(&mut self, at: Inst, ty: Type, node: Node) -> Value {
        let value = match node {
            Node::Int { value } => return self.int(ty, value),
            Node::Float { .. } => return self.intern(ty, node),
            // What is known of demand covers just the uses that there were.
            _ if self.demand.is_some() => self.insert(at, ty, node),
            _ => self.fold_and_number(at, ty, node),
        };
        self.inheriting(value)
    }

    fn inheriting(&mut self, value: Value) -> Value {
        if let Some(subject) = self.subject {
            self.speculation.inherit(subject, value);
        }
        value
    }

    fn fold_and_number(&mut self, at: Inst, ty: Type, node: Node) -> Value {
        let node = self.with_folded_condition(at, self.canonical(node));
        let Some(key) = Key::of(ty, &node) else {
            let inst = self.func.draft(ty, node, self.origin(at));
            self.adopt(inst, at);
            return inst;
        };
        let twin = self.numbering.get(self.func, key, ty, &node);
        if let Some(twin) = twin.filter(|&twin| self.serves(twin, at)) {
            return self.reuse(twin, at);
        }
        let inst = self.func.draft(ty, node, self.origin(at));
        if let Some(value) = self.fold(at, inst) {
            self.discard(inst);
            return value;
        }
        self.adopt(inst, at);
        self.numbering.insert(self.func, key, inst, twin.is_some());
        // A twin further on gives way. It is not moved up, as its facts belong to its own place.
        if let Some(twin) = twin.filter(|&twin| twin != at && self.is_live(twin))
            && self.block_of(twin) == self.block_of(at)
            && self.is_pure(twin)
            && self.subject.is_none_or(|subject| self.resolve(subject) != twin)
        {
            self.replace(twin, inst);
        }
        inst
    }

    /// Whether an instruction can stand in for an equal one at `at`. A cheap one is not worth a
    /// register all through a loop, unless `hoist` finds one to spare.
    #[inline]
    fn serves(&self, twin: Inst, at: Inst) -> bool {
        let (home, block, order) = (self.block_of(twin), self.block_of(at), &self.flow.order);
        self.is_within_reach(twin, at) && (order.same_loop(home, block) || !self.is_cheap(twin))
    }

    /// Whether the instruction has run on every path to `at`, and not too long before.
    #[inline]
    pub(super) fn is_within_reach(&self, inst: Inst, at: Inst) -> bool {
        self.is_live(inst)
            && self.flow.precedes(self.func, inst, at)
            && self.flow.order.distance(self.block_of(inst), self.block_of(at))
                <= MAX_REUSE_DISTANCE
    }

    fn reuse(&mut self, twin: Inst, at: Inst) -> Value {
        if self.block_of(twin) != self.block_of(at) {
            self.mark(twin, Marks::SHARED);
        }
        twin
    }

    /// Whether doing the instruction again costs less than keeping its result in a register.
    pub(super) fn is_cheap(&self, inst: Inst) -> bool {
        use Opcode::{Band, Bnot, Bor, Bxor, Iadd, Isub};
        match self.node(inst) {
            Node::Binary { op: Iadd | Isub | Band | Bor | Bxor, y, .. } => self.is_constant(y),
            Node::Unary { op: Bnot, .. } => self.ty(inst).is_int(),
            _ => false,
        }
    }

    #[inline]
    fn fold(&mut self, at: Inst, value: Value) -> Option<Value> {
        self.deeper(value, |ed| combine::fold(ed, at, value))
    }

    #[inline]
    fn deeper(
        &mut self,
        value: Value,
        fold: impl FnOnce(&mut Self) -> Option<Value>,
    ) -> Option<Value> {
        if self.fold_depth == MAX_FOLD_DEPTH {
            return None;
        }
        self.fold_depth += 1;
        let folded = fold(self);
        self.fold_depth -= 1;
        if folded.is_some() && self.log.explains() {
            explain::note_fold(self.func, value);
        }
        folded
    }

    /// The node with the plainest condition that decides alike, if it has one.
    #[inline(always)]
    pub fn with_folded_condition(&mut self, at: Inst, mut node: Node) -> Node {
        if let Node::Brif { x }
        | Node::CondTrap { x, .. }
        | Node::Ternary { op: Opcode::Select | Opcode::SelectSpectreGuard, x, .. } = &mut node
        {
            *x = self.plainest_condition(at, *x);
        }
        node
    }

    fn plainest_condition(&mut self, at: Inst, mut x: Value) -> Value {
        for _ in 0..MAX_FOLD_DEPTH {
            let Some(plainer) = self.deeper(x, |ed| combine::fold_condition(ed, at, x)) else {
                break;
            };
            x = self.resolve(plainer);
        }
        x
    }

    /// Folds and numbers an instruction again, now that its operands or its place have changed. It
    /// may be gone afterwards. One with a hint is left as it is, or the hint would be lost.
    pub(super) fn revisit(&mut self, inst: Inst) {
        if self.marks(inst).has_any(Marks::HINTS) {
            return;
        }
        self.log.begin_rewrite();
        self.subject = Some(inst);
        let node = self.with_folded_condition(inst, self.node(inst));
        if node != self.node(inst) {
            self.set_node(inst, node);
        }
        let (ty, node) = (self.ty(inst), self.node(inst));
        let Some(key) = Key::of(ty, &node) else { return };
        let twin = self.numbering.get(self.func, key, ty, &node);
        let serving = twin.filter(|&twin| self.serves(twin, inst));
        match serving.map(|twin| self.reuse(twin, inst)).or_else(|| self.fold(inst, inst)) {
            Some(_) if self.result(inst).is_none() => self.remove(inst),
            Some(value) => self.replace(inst, value),
            None => self.numbering.insert(self.func, key, inst, twin.is_some()),
        }
    }

    /// The instruction as it is, with the front end's promises, which no fold or twin could keep.
    pub fn make_hinted(&mut self, at: Inst, ty: Type, node: Node, hints: Marks) -> Value {
        let value = self.insert(at, ty, node);
        self.mark(value, hints);
        self.has_hints = true;
        value
    }

    /// Inserts the instruction as it is, even if there is an equal one.
    pub(super) fn insert_value(&mut self, at: Inst, ty: Type, node: Node) -> Value {
        let value = self.insert(at, ty, node);
        self.inheriting(value)
    }

    pub(super) fn unary(&mut self, at: Inst, op: Opcode, ty: Type, x: Value) -> Value {
        self.make(at, ty, Node::Unary { op, x })
    }

    /// An operation whose result has the type of its first operand.
    pub(super) fn binary(&mut self, at: Inst, op: Opcode, x: Value, y: Value) -> Value {
        self.make(at, self.ty(x), Node::Binary { op, x, y })
    }

    pub(super) fn with_constant(&mut self, at: Inst, op: Opcode, x: Value, y: i64) -> Value {
        let y = self.func.int(self.ty(x), y);
        self.binary(at, op, x, y)
    }

    /// `x` at another width: itself, extended or truncated.
    pub(super) fn resize(&mut self, at: Inst, ext: Extension, ty: Type, x: Value) -> Value {
        let from = self.ty(x);
        match self.constant(x) {
            _ if from == ty => x,
            Some(value) if ty.bits() <= 64 => self.int(ty, ext.apply(from.bits(), value)),
            _ if from.bits() > ty.bits() => self.unary(at, Opcode::Ireduce, ty, x),
            _ => self.unary(at, ext.opcode(), ty, x),
        }
    }

    /// `at`, or the end of a block before the loops around it in which `operands` do not change.
    pub(super) fn hoisted(&self, mut at: Inst, operands: &[Value]) -> Inst {
        for _ in 0..if self.settings.hoists { MAX_HOIST } else { 0 } {
            let Some(before) = self.flow.order.before_loop(self.block_of(at)) else { break };
            if !operands.iter().all(|&x| self.flow.dominates(self.block_of(x), before)) {
                break;
            }
            at = self.terminator(before);
        }
        at
    }

    /// Gives the uses of `old` to `new`, and removes the instruction that defined it, even one that
    /// has an effect.
    pub(super) fn replace(&mut self, old: Value, new: Value) {
        let (old, new) = (self.resolve(old), self.resolve(new));
        if old != new {
            self.hand_over(old, new);
            self.func.replace(old, new);
        }
    }

    /// Gives the uses of a value that has lost its definition to `new`.
    pub(super) fn alias(&mut self, old: Value, new: Value) {
        self.hand_over(old, self.resolve(new));
        self.func.alias(old, new);
    }

    fn hand_over(&mut self, old: Value, new: Value) {
        if !self.is_constant(new) {
            self.facts.replaced(old, new);
            self.speculation.inherit(old, new);
        }
        if let Some(demand) = &mut self.demand {
            demand.inherit(old, new);
        }
    }

    /// Calls `visit` with each instruction that the block has now, unless it is gone by its turn.
    #[inline]
    pub(super) fn for_insts(&mut self, block: Block, mut visit: impl FnMut(&mut Self, Inst)) {
        let mut next = Some(self.first_inst(block));
        while let Some(inst) = next {
            // One that has been removed still says what followed it.
            next = self.next_inst(inst);
            if self.is_live(inst) {
                visit(self, inst);
            }
        }
    }
}
