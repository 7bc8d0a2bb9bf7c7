//! Where a fact that rests on a branch may be used.
//!
//! A processor runs on past a mispredicted branch, a conditional trap or a loop exit, so what they
//! tell is false for a while. A rewrite that leans on them must not undo a Spectre defence:
//!
//! - It never changes what feeds a `select_spectre_guard` or the index of a `br_table`.
//! - Under `enable_heap_access_spectre_mitigation`, it never loosens what a `uextend` or a mask
//!   confined. The value may reach its access through memory or a call, so it is not asked whether
//!   it is an address. Only a `sextend`, which confines nothing, may then be rewritten.
//!
//! Cranelift's optimizer lifts a `can_move` load above such a branch for real. So until that has
//! run, the address of one is protected in the same way.

use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::{Function, Opcode, Value, ValueDef};

use crate::clif::{Extension, Flow, Graph, Node};

/// What a fact may rest on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Trust {
    /// Data flow alone, so it holds under misprediction too.
    Always,
    /// Also branches, conditional traps and loop exits.
    Branches,
}

pub(crate) struct Speculation {
    confines_heap: bool,
    /// The values that must be right on a path that the program does not take.
    protected: EntitySet<Value>,
}

impl Speculation {
    /// To be run before any rewrite, which might dissolve a defence into its operands.
    pub fn new(func: &Function, graph: &Graph, flow: &Flow, confines_heap: bool) -> Self {
        let dfg = &func.dfg;
        let mut pending = Vec::new();
        for inst in graph.insts() {
            match graph.opcode(inst) {
                Opcode::SelectSpectreGuard | Opcode::BrTable => pending.extend(dfg.inst_args(inst)),
                Opcode::Uextend | Opcode::Band if confines_heap => {
                    pending.extend(dfg.inst_args(inst))
                }
                _ => {}
            }
        }
        let mut this =
            Self { confines_heap, protected: EntitySet::with_capacity(dfg.num_values()) };
        this.protect(func, graph, flow, pending);
        this
    }

    /// For the rewrites before Cranelift's optimizer.
    pub fn protect_movable_loads(&mut self, func: &Function, graph: &Graph, flow: &Flow) {
        let addresses = graph.insts().filter_map(|inst| match graph.node_at(inst) {
            Node::Load { access, .. } | Node::LoadLanes { access, .. } => {
                func.dfg.mem_flags[access.flags].can_move().then_some(access.addr)
            }
            _ => None,
        });
        self.protect(func, graph, flow, addresses.collect());
    }

    /// Protects the values, and all that they are computed from.
    fn protect(&mut self, func: &Function, graph: &Graph, flow: &Flow, mut pending: Vec<Value>) {
        let dfg = &func.dfg;
        while let Some(value) = pending.pop() {
            if graph.constant(value).is_some() || !self.protected.insert(value) {
                continue;
            }
            match dfg.value_def(value) {
                ValueDef::Param(block, position) => {
                    let edges = flow.incoming(block).iter();
                    pending.extend(edges.filter_map(|edge| edge.argument(dfg, position)));
                }
                ValueDef::Result(inst, _) => {
                    let op = graph.opcode(inst);
                    if !op.can_load() && !op.is_call() {
                        pending.extend(dfg.inst_args(inst));
                    }
                }
                ValueDef::Union(..) => {}
            }
        }
    }

    /// What a rewrite of the value may rest on. `ext` is the extend that defines it, if one does.
    pub fn trust(&self, value: Value, ext: Extension) -> Trust {
        let confines = self.confines_heap && ext != Extension::Sign;
        if confines || self.protects(value) { Trust::Always } else { Trust::Branches }
    }

    pub fn protects(&self, value: Value) -> bool {
        self.protected.contains(value)
    }

    /// `new` takes over some of the uses of `old`.
    pub fn inherit(&mut self, old: Value, new: Value) {
        if self.protects(old) {
            self.protected.insert(new);
        }
    }
}
