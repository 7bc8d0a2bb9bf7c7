//! The two ways in which a load joins its users.
//!
//! A load may be *extended*: it stays where it is and fills all 64 bits as a user asks. Or it may
//! be *sunk*: its one user makes the access instead, which moves it down the block.

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{self, Endianness, Function, Value};

use super::Lowering;
use crate::clif::{Access, Extension, Graph, Node, Prelude, is_word, table};
use crate::machine::{Memory, Reg, Target};

/// How many instructions may stand in the expression between a sunk load and the root.
const MAX_SINK_DEPTH: usize = 3;

pub(super) struct Loads {
    fates: SecondaryMap<Value, Fate>,
    /// For each instruction of the current block, what comes before it there.
    before: SecondaryMap<ir::Inst, Before>,
    /// The load that the root took over. It may take only one.
    sunk: Option<ir::Inst>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Fate {
    #[default]
    Plain,
    Extended(Extension),
    /// A widening vector load whose one user does the widening.
    Unwidened,
    Sunk,
}

#[derive(Clone, Copy, Default)]
struct Before {
    /// Instructions that may change memory, or order accesses to it.
    writes: u32,
    /// Those, the ones that may trap, and loads, whose `notrap` may rest on an earlier trap.
    effects: u32,
}

/// A load that the root may take over. Only [`Lowering::sinkable`] makes one.
#[derive(Clone, Copy)]
pub(crate) struct Sinkable {
    value: Value,
    inst: ir::Inst,
    access: Access,
}

impl Loads {
    pub fn new(func: &Function) -> Self {
        Self {
            fates: table(func.dfg.num_values()),
            before: table(func.dfg.num_insts()),
            sunk: None,
        }
    }

    pub fn enter(&mut self, func: &Function, graph: &Graph, block: ir::Block) {
        let mut before = Before::default();
        for inst in func.layout.block_insts(block) {
            self.before[inst] = before;
            let op = graph.opcode(inst);
            if op.can_load() || graph.has_effect(inst) {
                before.effects += 1;
                before.writes +=
                    u32::from(op.can_store() || op.is_call() || op.other_side_effects());
            }
        }
    }

    pub fn start_root(&mut self) {
        self.sunk = None;
    }

    pub fn sunk(&self) -> Option<ir::Inst> {
        self.sunk
    }

    pub fn is_sunk(&self, value: Value) -> bool {
        self.fates[value] == Fate::Sunk
    }
}

impl<T: Target> Lowering<'_, T> {
    /// The load that defines the value, if it is little-endian and does not extend.
    fn plain_load(&self, value: Value) -> Option<(ir::Inst, Access)> {
        let inst = self.graph.inst_of(value)?;
        match self.graph.node_at(inst) {
            Node::Load { order: Endianness::Little, ext: Extension::None, access } => {
                Some((inst, access))
            }
            _ => None,
        }
    }

    pub fn can_extend_load(&self, ext: &Extension, value: Value) -> Option<()> {
        let (_, access) = self.plain_load(value)?;
        let fate = self.loads.fates[value];
        (is_word(access.ty) && (fate == Fate::Plain || fate == Fate::Extended(*ext))).then_some(())
    }

    pub fn extend_load(&mut self, ext: &Extension, value: Value) -> Reg {
        self.loads.fates[value] = Fate::Extended(*ext);
        self.reg(value)
    }

    pub fn asked_extension(&self, value: Value) -> Extension {
        match self.loads.fates[value] {
            Fate::Extended(ext) => ext,
            Fate::Plain | Fate::Unwidened | Fate::Sunk => Extension::None,
        }
    }

    pub fn unwidened(&mut self, value: Value) -> Reg {
        self.loads.fates[value] = Fate::Unwidened;
        self.reg(value)
    }

    pub fn is_unwidened(&self, value: Value) -> Option<()> {
        (self.loads.fates[value] == Fate::Unwidened).then_some(())
    }

    pub fn sinkable(&self, value: Value) -> Option<Sinkable> {
        let (inst, access) = self.plain_load(value)?;
        let unwanted = !self.is_wanted(value) && self.loads.sunk.is_none();
        if !unwanted || self.func.layout.inst_block(inst) != Some(self.block) {
            return None;
        }
        // No load passes a write. One that may trap passes no other trap or load either, and counts
        // among the effects itself.
        let (from, to) = (self.loads.before[inst], self.loads.before[self.root]);
        let may_trap = self.trap_of(access).is_some();
        let clear = from.writes == to.writes && (!may_trap || from.effects + 1 == to.effects);
        (clear && self.only_feeds_root(value)).then_some(Sinkable { value, inst, access })
    }

    /// Whether the value reaches the root through single uses alone. One use in CLIF is not enough:
    /// a comparison with two readers is lowered twice.
    fn only_feeds_root(&self, mut value: Value) -> bool {
        for _ in 0..=MAX_SINK_DEPTH {
            let Some(user) = self.uses.sole_user(value) else { return false };
            if user == self.root {
                return true;
            }
            match *self.dfg().inst_results(user) {
                [result] if !self.is_wanted(result) && !self.graph.has_effect(user) => {
                    value = result;
                }
                _ => return false,
            }
        }
        false
    }

    pub fn sink(&mut self, load: Sinkable) -> Memory {
        self.loads.fates[load.value] = Fate::Sunk;
        self.loads.sunk = Some(load.inst);
        self.memory(load.access)
    }

    pub fn writes_back(&self, load: Sinkable, store: Access) -> Option<()> {
        let key = |access: Access| (access.addr, access.offset, access.ty, self.trap_of(access));
        (key(load.access) == key(store)).then_some(())
    }
}
