//! Rewrites a function while keeping its use counts true and its dead instructions removed.
//!
//! A replaced value becomes an alias of its replacement, so operands must be resolved before they
//! are compared or looked up. New instructions take the source location of the one they precede.
//!
//! Any change of an operand may remove what only it needed, a `notrap` load too. A pass that holds a
//! list of instructions asks [`Graph::is_live`] of each before it goes on with it.

mod encode;
mod params;

use std::ops::Deref;

use cranelift_codegen::ir::{Function, Inst, InstructionData, Opcode, Type, Value};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::labels::move_labels;
use super::numbering::{Numbering, is_numbered};
use super::{Extension, Flow, Graph, Node};
use crate::Hints;
use crate::facts::{Facts, Place, Query, Speculation, Trust};
use crate::report::Log;

/// How many loops an invariant is lifted out of at most.
const MAX_HOIST: usize = 4;

/// How many blocks away an equal instruction may stand and still serve. Its result stays alive all
/// the way, and thousands of such results would make register allocation quadratic.
const MAX_REUSE_DISTANCE: u32 = 256;

pub(crate) struct Editor<'a> {
    pub func: &'a mut Function,
    pub flow: &'a Flow<'a>,
    pub log: &'a mut Log,
    pub speculation: Speculation,
    hints: Option<&'a Hints>,
    facts: Facts,
    graph: Graph,
    numbering: Option<Numbering>,
    /// The edges whose lists of arguments are known to be their own.
    unshared: FxHashSet<(Inst, u32)>,
    /// The value being rewritten. What is built meanwhile feeds the same Spectre defences.
    pub subject: Option<Value>,
    /// Whether work may move out of a loop.
    pub may_hoist: bool,
}

/// Questions about the function go to its decoded form.
impl Deref for Editor<'_> {
    type Target = Graph;

    fn deref(&self) -> &Graph {
        &self.graph
    }
}

impl<'a> Editor<'a> {
    /// The function must have no aliases among its operands, and no unreachable blocks. There
    /// are `hints` only before Cranelift's optimizer has run.
    pub fn new(
        func: &'a mut Function,
        flow: &'a Flow<'a>,
        log: &'a mut Log,
        hints: Option<&'a Hints>,
        confines_heap: bool,
    ) -> Self {
        let graph = Graph::new(func, flow.order);
        let mut speculation = Speculation::new(func, &graph, flow, confines_heap);
        if hints.is_some() {
            speculation.protect_movable_loads(func, &graph, flow);
        }
        let facts = Facts::new(func);
        Self {
            func,
            flow,
            log,
            speculation,
            hints,
            facts,
            graph,
            numbering: None,
            unshared: FxHashSet::default(),
            subject: None,
            may_hoist: true,
        }
    }

    /// Calls `found` with each value that the instruction reads or passes on, resolved.
    #[inline]
    pub fn for_operands(&self, inst: Inst, mut found: impl FnMut(Value)) {
        self.node_at(inst).for_operands(&self.func.dfg, inst, |value| found(self.resolve(value)));
    }

    /// Replaces the aliases among the operands, so that rules can compare them.
    pub fn resolve_operands(&mut self, inst: Inst) {
        let mut is_stale = false;
        self.node_at(inst)
            .for_operands(&self.func.dfg, inst, |value| is_stale |= self.resolve(value) != value);
        if is_stale {
            for operand in self.func.dfg.inst_args_mut(inst) {
                *operand = self.graph.resolve(*operand);
            }
            self.graph.update(&self.func.dfg, inst);
        }
    }

    /// Asks what holds at `place`, for a rewrite of `subject`.
    pub fn query(&mut self, place: Place, subject: Value, trust: Trust) -> Query<'_> {
        let hints = self.hints.filter(|_| !self.speculation.protects(self.resolve(subject)));
        self.facts.query(self.func, &self.graph, self.flow, hints, place, trust)
    }

    /// What a rewrite of the value may rest on.
    pub fn trust(&self, value: Value) -> Trust {
        let op = self.inst_of(value).map(|inst| self.opcode(inst));
        self.speculation.trust(self.resolve(value), op.map_or(Extension::None, Extension::of))
    }

    /// Records that a rewrite is about to be made.
    pub fn fired(&mut self, rule: &'static str, inst: Inst) {
        self.log.begin_rewrite();
        self.log.fired(rule, inst);
    }

    /// An instruction that computes the expression, or did until it was removed.
    pub fn lookup(&mut self, ty: Type, node: Node) -> Option<Inst> {
        self.numbering.get_or_insert_with(|| Numbering::new(&self.graph)).get(&self.graph, ty, node)
    }

    /// The value of a pure expression, available before `at`.
    pub fn make(&mut self, at: Inst, ty: Type, node: Node) -> Value {
        let (Node::Unary { op, .. } | Node::Binary { op, .. }) = node else {
            return self.insert_value(at, ty, node);
        };
        if !is_numbered(op) {
            return self.insert_value(at, ty, node);
        }
        let found = self.lookup(ty, node).filter(|&inst| self.is_live(inst) && inst != at);
        let dominates = |a, b| self.flow.domtree.dominates(a, b, &self.func.layout);
        let distance = |a, b| self.flow.order.distance(self.block_at(a), self.block_at(b));
        let serves = |&inst: &Inst| dominates(inst, at) && distance(inst, at) <= MAX_REUSE_DISTANCE;
        if let Some(inst) = found.filter(serves) {
            return self.func.dfg.first_result(inst);
        }
        // A twin further on gives way. It is not moved up, as its facts belong to its own place.
        let twin = found.filter(|&inst| self.block_at(inst) == self.block_at(at));
        let value = self.insert_value(at, ty, node);
        let inst = self.inst_of(value).expect("it was just inserted");
        if let Some(numbering) = &mut self.numbering {
            numbering.insert(&self.graph, ty, node, inst);
        }
        if let Some(twin) = twin.filter(|_| self.hints.is_none()) {
            self.replace(self.func.dfg.first_result(twin), value);
        }
        value
    }

    pub fn make_constant(&mut self, at: Inst, ty: Type, value: i64) -> Value {
        self.insert_value(at, ty, Node::Int { value })
    }

    /// `x` at another width: itself, extended or truncated.
    pub fn resize(&mut self, at: Inst, ext: Extension, ty: Type, x: Value) -> Value {
        let from = self.ty(x);
        match self.constant(x) {
            _ if from == ty => x,
            Some(value) => self.make_constant(at, ty, ext.apply(from.bits(), value)),
            None if from.bits() > ty.bits() => {
                self.make(at, ty, Node::Unary { op: Opcode::Ireduce, x })
            }
            None => self.make(at, ty, Node::Unary { op: ext.opcode(), x }),
        }
    }

    /// `at`, or the end of a block before the loops around it in which `operands` do not change.
    pub fn hoisted(&self, mut at: Inst, operands: &[Value]) -> Inst {
        for _ in 0..if self.may_hoist { MAX_HOIST } else { 0 } {
            let Some(before) = self.flow.order.before_loop(self.block_at(at)) else { break };
            if !operands
                .iter()
                .all(|&x| self.flow.domtree.block_dominates(self.block_of(x), before))
            {
                break;
            }
            at = self.func.layout.last_inst(before).expect("a block has a terminator");
        }
        at
    }

    /// Inserts the instruction even if there is an equal one.
    pub fn insert_value(&mut self, at: Inst, ty: Type, node: Node) -> Value {
        let inst = self.insert(at, ty, node);
        let value = self.func.dfg.first_result(inst);
        if let Some(subject) = self.subject {
            self.speculation.inherit(subject, value);
        }
        value
    }

    /// `ty` is the type of the result, or of the value that is stored.
    pub fn insert(&mut self, at: Inst, ty: Type, node: Node) -> Inst {
        let data = self.encode(ty, node);
        let inst = self.func.dfg.make_inst(data);
        let control = if let Node::ExtractLane { x, .. } = node { self.ty(x) } else { ty };
        self.func.dfg.make_inst_results(inst, control);
        self.place(inst, at);
        inst
    }

    /// The result of a copy of a pure instruction, before `at`. The operands that `is_copied`
    /// accepts have none of their own, and are copied too.
    pub fn copy(&mut self, at: Inst, inst: Inst, is_copied: fn(&Self, Value) -> bool) -> Value {
        let new = self.func.dfg.clone_inst(inst);
        for position in 0..self.func.dfg.inst_args(new).len() {
            let operand = self.func.dfg.inst_args(new)[position];
            if let Some(def) = self.inst_of(operand).filter(|_| is_copied(self, operand)) {
                self.func.dfg.inst_args_mut(new)[position] = self.copy(at, def, is_copied);
            }
        }
        self.place(new, at);
        self.func.dfg.first_result(new)
    }

    fn place(&mut self, inst: Inst, at: Inst) {
        self.func.layout.insert_inst(inst, at);
        self.log.inserted(self.func, inst);
        if !self.func.srclocs[at].is_default() {
            self.func.srclocs[inst] = self.func.srclocs[at];
        }
        for operand in self.func.dfg.inst_args_mut(inst) {
            *operand = self.graph.resolve(*operand);
        }
        self.graph.grow(&self.func.dfg);
        self.graph.insert(&self.func.dfg, inst, self.graph.block_at(at), Some(at));
    }

    /// Moves an instruction within its block. The order of the decoded form is left as it was, and
    /// the instruction's facts may not hold at its new place, so only the last pass does this.
    pub fn move_before(&mut self, inst: Inst, at: Inst) {
        self.func.layout.remove_inst(inst);
        self.func.layout.insert_inst(inst, at);
    }

    /// Gives the uses of `old` to `new`, and removes the instruction that defined it, even one that
    /// has an effect.
    pub fn replace(&mut self, old: Value, new: Value) {
        let inst = self.inst_of(old).expect("only a result is replaced");
        let (old, new) = (self.resolve(old), self.resolve(new));
        self.func.dfg.clear_results(inst);
        self.alias(old, new);
        self.log.removed(inst);
        self.remove(inst);
    }

    /// Leaves the function without aliases, and returns its decoded form.
    pub fn finish(mut self) -> Graph {
        self.graph.resolve_all(&mut self.func.dfg);
        // Labels may name aliases too.
        if self.func.dfg.values_labels.is_some() {
            self.func.dfg.resolve_all_aliases();
        }
        self.graph
    }

    /// Gives the uses of a value that has lost its definition to `new`.
    pub fn alias(&mut self, old: Value, new: Value) {
        move_labels(&mut self.func.dfg, old, new);
        self.func.dfg.change_to_alias(old, new);
        self.graph.alias(old, self.graph.resolve(new));
        self.facts.replaced(old, new);
        self.speculation.inherit(old, new);
    }

    /// Removes an instruction whose results are not used, and what only it needed.
    pub fn remove(&mut self, inst: Inst) {
        self.unlink(inst);
        let operands = self.func.dfg.inst_args(inst).into();
        self.release(operands);
    }

    /// The labels of a truncation go to its operand, in whose low bits a debugger finds the same
    /// number. That is how a variable survives being widened.
    fn unlink(&mut self, inst: Inst) {
        if self.func.dfg.values_labels.is_some()
            && let InstructionData::Unary { opcode: Opcode::Ireduce, arg } =
                self.func.dfg.insts[inst]
            && let &[narrow] = self.func.dfg.inst_results(inst)
            && let wide = self.resolve(arg)
            && self.block_of(wide) == self.block_at(inst)
        {
            move_labels(&mut self.func.dfg, narrow, wide);
        }
        self.func.layout.remove_inst(inst);
        self.graph.remove(inst);
    }

    pub fn set_operand(&mut self, inst: Inst, position: usize, value: Value) {
        self.hold(value);
        let operand = &mut self.func.dfg.inst_args_mut(inst)[position];
        let old = std::mem::replace(operand, self.graph.resolve(value));
        self.graph.update(&self.func.dfg, inst);
        self.let_go(old);
    }

    /// Makes a load or store that has an offset access `addr + offset`.
    pub fn set_address(&mut self, access: Inst, addr: Value, new_offset: i32) {
        if let InstructionData::Load { offset, .. } | InstructionData::Store { offset, .. } =
            &mut self.func.dfg.insts[access]
        {
            *offset = new_offset.into();
        }
        self.set_operand(access, self.func.dfg.inst_args(access).len() - 1, addr);
    }

    /// Keeps a value alive until it is let go.
    pub fn hold(&mut self, value: Value) {
        *self.graph.uses_mut(value) += 1;
    }

    pub fn let_go(&mut self, value: Value) {
        self.release([value][..].into());
    }

    /// Each of the values has lost a use.
    fn release(&mut self, mut values: SmallVec<[Value; 8]>) {
        while let Some(value) = values.pop() {
            *self.graph.uses_mut(value) -= 1;
            let dfg = &self.func.dfg;
            if let Some(inst) = self.inst_of(value).filter(|_| self.uses(value) == 0)
                && !self.has_effect(inst)
                && dfg.inst_results(inst).iter().all(|&result| self.uses(result) == 0)
            {
                values.extend_from_slice(dfg.inst_args(inst));
                self.unlink(inst);
                self.log.removed(inst);
            }
        }
    }
}
