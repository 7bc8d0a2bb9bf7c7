//! The function decoded once, into tables that are cheap to read.
//!
//! The passes ask about each value many times, and every question to Cranelift's own tables is a
//! call across crates that unpacks an entry again. The [`Editor`](super::Editor) keeps the two in
//! step. Operands may be aliases here, as they are there.

use cranelift_codegen::entity::{EntityRef, SecondaryMap};
use cranelift_codegen::ir::types::{F128, INVALID};
use cranelift_codegen::ir::{Block, DataFlowGraph, Function, Inst, Opcode, Type, Value};
use cranelift_codegen::packed_option::{PackedOption, ReservedValue};
use smallvec::SmallVec;

use super::{Node, Order, has_effect};

pub(crate) struct Graph {
    values: Vec<ValueEntry>,
    insts: Vec<InstEntry>,
    /// The ends of the list of all instructions, definitions before their uses.
    first: PackedOption<Inst>,
    last: PackedOption<Inst>,
    /// The opcodes that have been seen, and how many instructions have each now.
    opcodes: SmallVec<[Opcode; 64]>,
    counts: Box<[Option<u32>; 256]>,
    has_vectors: bool,
}

#[derive(Clone, Copy)]
struct ValueEntry {
    /// What replaced it, if anything has.
    alias: PackedOption<Value>,
    inst: PackedOption<Inst>,
    block: Block,
    uses: u32,
    ty: Type,
    is_first_result: bool,
}

#[derive(Clone, Copy)]
struct InstEntry {
    node: Node,
    op: Opcode,
    has_effect: bool,
    /// None once it is removed.
    block: PackedOption<Block>,
    /// Its result, if it has just one.
    result: PackedOption<Value>,
    previous: PackedOption<Inst>,
    next: PackedOption<Inst>,
}

/// A table with room for `len` keys from the start.
pub(crate) fn table<K: EntityRef, V: Clone + Default>(len: usize) -> SecondaryMap<K, V> {
    let mut table = SecondaryMap::new();
    table.resize(len);
    table
}

impl Graph {
    /// The function must have no aliases among its operands.
    pub fn new(func: &Function, order: &Order) -> Self {
        let dfg = &func.dfg;
        let (values, insts) = (
            Vec::with_capacity(dfg.num_values() * 5 / 4),
            Vec::with_capacity(dfg.num_insts() * 5 / 4),
        );
        let mut graph = Self {
            values,
            insts,
            first: None.into(),
            last: None.into(),
            opcodes: SmallVec::new(),
            counts: Box::new([None; 256]),
            has_vectors: false,
        };
        graph.grow(dfg);
        for &block in order.blocks() {
            for &param in dfg.block_params(block) {
                graph.define_param(param, block, dfg.value_type(param));
            }
            for inst in func.layout.block_insts(block) {
                graph.insert(dfg, inst, block, None);
            }
        }
        graph
    }

    /// Makes room for what has been added to the function.
    pub(super) fn grow(&mut self, dfg: &DataFlowGraph) {
        let (no_value, no_inst) = (None.into(), None.into());
        let block = Block::reserved_value();
        let value = ValueEntry {
            alias: no_value,
            inst: no_inst,
            block,
            uses: 0,
            ty: INVALID,
            is_first_result: false,
        };
        let inst = InstEntry {
            node: Node::Opaque,
            op: Opcode::Nop,
            has_effect: false,
            block: None.into(),
            result: no_value,
            previous: no_inst,
            next: no_inst,
        };
        self.values.resize(dfg.num_values(), value);
        self.insts.resize(dfg.num_insts(), inst);
    }

    pub(super) fn define_param(&mut self, param: Value, block: Block, ty: Type) {
        let entry = &mut self.values[param.index()];
        (entry.block, entry.ty) = (block, ty);
        self.has_vectors |= fills_vector(ty);
    }

    /// Adds an instruction before another, or at the end, and counts its uses.
    pub(super) fn insert(
        &mut self,
        dfg: &DataFlowGraph,
        inst: Inst,
        block: Block,
        before: Option<Inst>,
    ) {
        let results = dfg.inst_results(inst);
        for (position, &result) in results.iter().enumerate() {
            let entry = &mut self.values[result.index()];
            (entry.inst, entry.block, entry.ty) = (inst.into(), block, dfg.value_type(result));
            entry.is_first_result = position == 0;
            self.has_vectors |= fills_vector(entry.ty);
        }
        let link = before.map_or(&mut self.last, |next| &mut self.insts[next.index()].previous);
        let previous = std::mem::replace(link, inst.into());
        *previous
            .expand()
            .map_or(&mut self.first, |previous| &mut self.insts[previous.index()].next) =
            inst.into();
        let (op, node) = (dfg.insts[inst].opcode(), self.decode(dfg, inst));
        *self.counts[op as usize].get_or_insert_with(|| {
            self.opcodes.push(op);
            0
        }) += 1;
        self.insts[inst.index()] = InstEntry {
            node,
            op,
            has_effect: has_effect(dfg, inst),
            block: block.into(),
            result: results.first().copied().filter(|_| results.len() == 1).into(),
            previous,
            next: before.into(),
        };
        node.for_operands(dfg, inst, |value| self.values[value.index()].uses += 1);
    }

    fn decode(&self, dfg: &DataFlowGraph, inst: Inst) -> Node {
        Node::decode(dfg, inst, |value| self.constant(value).is_some())
    }

    /// The instruction's operands or immediates have changed.
    pub(super) fn update(&mut self, dfg: &DataFlowGraph, inst: Inst) {
        self.insts[inst.index()].node = self.decode(dfg, inst);
    }

    /// Replaces the aliases among all operands, here and in the function.
    pub(super) fn resolve_all(&mut self, dfg: &mut DataFlowGraph) {
        let mut next = self.first;
        while let Some(inst) = next.expand() {
            let mut is_stale = false;
            let is_alias = |value: Value| self.values[value.index()].alias.is_some();
            self.node_at(inst).for_operands(dfg, inst, |value| is_stale |= is_alias(value));
            if is_stale {
                dfg.map_inst_values(inst, |value| self.resolve(value));
                self.update(dfg, inst);
            }
            next = self.insts[inst.index()].next;
        }
    }

    /// Whether each instruction is decoded as it stands in the function, and has no alias in it.
    pub fn describes(&self, dfg: &DataFlowGraph) -> bool {
        self.insts().all(|inst| {
            let (kept, fresh) = (self.node_at(inst), self.decode(dfg, inst));
            kept == fresh
                && self.opcode(inst) == dfg.insts[inst].opcode()
                && dfg.inst_values(inst).all(|value| dfg.resolve_aliases(value) == value)
        })
    }

    pub(super) fn remove(&mut self, inst: Inst) {
        let InstEntry { previous, next, op, .. } = self.insts[inst.index()];
        self.counts[op as usize] = self.counts[op as usize].map(|count| count - 1);
        *previous
            .expand()
            .map_or(&mut self.first, |previous| &mut self.insts[previous.index()].next) = next;
        *next.expand().map_or(&mut self.last, |next| &mut self.insts[next.index()].previous) =
            previous;
        self.insts[inst.index()].block = None.into();
    }

    pub(super) fn alias(&mut self, old: Value, new: Value) {
        let entry = &mut self.values[old.index()];
        entry.alias = new.into();
        *self.uses_mut(new) += std::mem::take(&mut self.values[old.index()].uses);
    }

    pub(super) fn uses_mut(&mut self, value: Value) -> &mut u32 {
        let value = self.resolve(value);
        &mut self.values[value.index()].uses
    }

    #[inline]
    pub fn resolve(&self, mut value: Value) -> Value {
        while let Some(alias) = self.values[value.index()].alias.expand() {
            value = alias;
        }
        value
    }

    #[inline]
    fn entry(&self, value: Value) -> &ValueEntry {
        &self.values[self.resolve(value).index()]
    }

    /// The definition of a value. That of a parameter or a second result is opaque.
    #[inline]
    pub fn node(&self, value: Value) -> Node {
        *self.node_if(value, |_| true)
    }

    /// The same, but opaque unless `is_shown` accepts its instruction. Rules ask this all the time,
    /// and copying a whole node from a reference is much quicker than choosing it field by field.
    #[inline]
    pub fn node_if(&self, value: Value, is_shown: impl FnOnce(Inst) -> bool) -> &Node {
        static OPAQUE: Node = Node::Opaque;
        let entry = self.entry(value);
        let inst = entry.inst.expand().filter(|&inst| entry.is_first_result && is_shown(inst));
        inst.map_or(&OPAQUE, |inst| &self.insts[inst.index()].node)
    }

    #[inline]
    pub fn ty(&self, value: Value) -> Type {
        self.values[value.index()].ty
    }

    #[inline]
    pub fn constant(&self, value: Value) -> Option<i64> {
        match self.node_at(self.inst_of(value)?) {
            Node::Int { value } => Some(value),
            _ => None,
        }
    }

    #[inline]
    pub fn uses(&self, value: Value) -> u32 {
        self.entry(value).uses
    }

    #[inline]
    pub fn inst_of(&self, value: Value) -> Option<Inst> {
        self.entry(value).inst.expand()
    }

    /// The block that defines the value.
    #[inline]
    pub fn block_of(&self, value: Value) -> Block {
        self.entry(value).block
    }

    #[inline]
    pub fn node_at(&self, inst: Inst) -> Node {
        self.insts[inst.index()].node
    }

    #[inline]
    pub fn opcode(&self, inst: Inst) -> Opcode {
        self.insts[inst.index()].op
    }

    #[inline]
    pub fn has_effect(&self, inst: Inst) -> bool {
        self.insts[inst.index()].has_effect
    }

    /// The result of an instruction that has just one.
    #[inline]
    pub fn result(&self, inst: Inst) -> Option<Value> {
        self.insts[inst.index()].result.expand()
    }

    #[inline]
    pub fn is_live(&self, inst: Inst) -> bool {
        self.insts[inst.index()].block.is_some()
    }

    #[inline]
    pub fn block_at(&self, inst: Inst) -> Block {
        self.insts[inst.index()].block.expect("the instruction is in the function")
    }

    /// Every instruction, definitions before their uses.
    pub fn insts(&self) -> impl Iterator<Item = Inst> {
        std::iter::successors(self.first.expand(), |inst| self.insts[inst.index()].next.expand())
    }

    pub fn insts_backwards(&self) -> impl Iterator<Item = Inst> {
        std::iter::successors(self.last.expand(), |inst| self.insts[inst.index()].previous.expand())
    }

    pub fn block_insts(
        &self,
        func: &Function,
        block: Block,
    ) -> impl Iterator<Item = Inst> + use<'_> {
        let next = |inst: &Inst| self.insts[inst.index()].next.expand();
        let insts = std::iter::successors(func.layout.first_inst(block), next);
        insts.take_while(move |inst| self.insts[inst.index()].block.expand() == Some(block))
    }

    /// The instructions with one of these opcodes, definitions before their uses.
    pub fn find(&self, wanted: impl Fn(Opcode) -> bool) -> Vec<Inst> {
        let (mut is_wanted, mut count) = ([false; 256], 0);
        for &op in self.opcodes.iter().filter(|&&op| wanted(op)) {
            is_wanted[op as usize] = true;
            count += self.counts[op as usize].unwrap_or(0) as usize;
        }
        // Each is written down and then kept or not, which takes no branch that is hard to predict.
        let (mut found, mut kept) = (vec![Inst::reserved_value(); count], 0);
        for inst in self.insts() {
            let Some(next) = found.get_mut(kept) else { break };
            *next = inst;
            kept += usize::from(is_wanted[self.opcode(inst) as usize]);
        }
        found
    }

    /// How many instructions have one of these opcodes.
    pub fn count(&self, wanted: impl Fn(Opcode) -> bool) -> usize {
        let opcodes = self.opcodes.iter().filter(|&&op| wanted(op));
        opcodes.filter_map(|&op| self.counts[op as usize]).sum::<u32>() as usize
    }

    /// Whether any value has had a type that fills a vector register.
    pub fn has_vectors(&self) -> bool {
        self.has_vectors
    }
}

/// The rules for a short vector may use whole registers too.
fn fills_vector(ty: Type) -> bool {
    ty.is_vector() || ty == F128
}
