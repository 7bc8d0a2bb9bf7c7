//! What branches and conditional traps tell about the values that they test, and where.

use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::{Block, Function, Inst, Opcode, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Place;
use crate::clif::{Edge, Flow, Graph, Node, is_word};

/// How many guards are kept for one value. Each is looked at in every query of it.
const MAX_GUARDS: usize = 12;
/// How deep a condition is searched for comparisons.
const MAX_DEPTH: u8 = 3;

#[derive(Clone, Copy)]
pub(super) struct Guard {
    pub claim: Claim,
    scope: Scope,
}

/// Something said of a value `x`.
#[derive(Clone, Copy)]
pub(super) enum Claim {
    /// `x cc y`.
    Compare(IntCC, Value),
    /// `x cc 0`.
    CompareZero(IntCC),
    /// `x + y` does not carry.
    NoCarry(Value),
    /// A value that was compared is `x` plus a positive constant, and so above it unless it wraps.
    Below(Value),
}

#[derive(Clone, Copy)]
enum Scope {
    /// Whatever the instruction strictly dominates.
    After(Inst),
    /// The edge itself, and, if it is the only way into a block, whatever that dominates.
    Edge(Edge, Option<Block>),
}

impl Guard {
    pub fn holds_at(&self, place: Place, func: &Function, graph: &Graph, flow: &Flow) -> bool {
        let (inst, layout) = (place.inst(), &func.layout);
        match self.scope {
            Scope::After(check) => check != inst && flow.domtree.dominates(check, inst, layout),
            Scope::Edge(edge, _) if place == Place::On(edge) => true,
            Scope::Edge(_, entered) => entered
                .is_some_and(|entered| flow.domtree.block_dominates(entered, graph.block_at(inst))),
        }
    }
}

#[derive(Default)]
pub(super) struct Guards {
    of: FxHashMap<Value, SmallVec<[Guard; 2]>>,
    has_traps: bool,
}

impl Guards {
    pub fn new(func: &Function, graph: &Graph, flow: &Flow) -> Self {
        let dfg = &func.dfg;
        let mut guards = Self::default();
        for inst in graph.insts() {
            match graph.node_at(inst) {
                Node::Brif { x } => {
                    for (position, truth) in [(0, true), (1, false)] {
                        let edge = Edge { branch: inst, position };
                        let target = edge.target(dfg);
                        let entered = (flow.only_entry(target) == Some(edge)).then_some(target);
                        guards.learn(graph, x, truth, Scope::Edge(edge, entered), MAX_DEPTH);
                    }
                }
                Node::CondTrap { op, x, .. } => {
                    guards.learn(graph, x, op == Opcode::Trapz, Scope::After(inst), MAX_DEPTH);
                }
                Node::AddOrTrap { x, y, .. } => {
                    guards.add(graph, x, Claim::NoCarry(y), Scope::After(inst));
                    guards.add(graph, y, Claim::NoCarry(x), Scope::After(inst));
                }
                _ => {}
            }
        }
        guards
    }

    /// Within the scope, `condition` is not zero if `truth`, and otherwise zero.
    fn learn(&mut self, graph: &Graph, condition: Value, truth: bool, scope: Scope, depth: u8) {
        match graph.node(condition) {
            Node::Icmp { cc, x, y } => {
                let cc = if truth { cc } else { cc.complement() };
                self.add(graph, x, Claim::Compare(cc, y), scope);
                self.add(graph, y, Claim::Compare(cc.swap_args(), x), scope);
                for sum in [x, y] {
                    if let Node::Binary { op: Opcode::Iadd, x, y } = graph.node(sum)
                        && matches!(graph.node(y), Node::Int { value: 1.. })
                    {
                        self.add(graph, x, Claim::Below(sum), scope);
                    }
                }
                return;
            }
            Node::Unary { op: Opcode::Uextend | Opcode::Sextend, x } if depth > 0 => {
                self.learn(graph, x, truth, scope, depth - 1);
            }
            // An `and` that is not zero has no zero operand, and an `or` that is has no other.
            Node::Binary { op, x, y }
                if depth > 0 && op == if truth { Opcode::Band } else { Opcode::Bor } =>
            {
                self.learn(graph, x, truth, scope, depth - 1);
                self.learn(graph, y, truth, scope, depth - 1);
            }
            _ => {}
        }
        let cc = if truth { IntCC::NotEqual } else { IntCC::Equal };
        self.add(graph, condition, Claim::CompareZero(cc), scope);
    }

    fn add(&mut self, graph: &Graph, value: Value, claim: Claim, scope: Scope) {
        let constant = matches!(graph.node(value), Node::Int { .. });
        if !constant && is_word(graph.ty(value)) {
            self.has_traps |= matches!(scope, Scope::After(_));
            let guards = self.of.entry(graph.resolve(value)).or_default();
            if guards.len() < MAX_GUARDS {
                guards.push(Guard { claim, scope });
            }
        }
    }

    pub fn get(&self, value: Value, position: usize) -> Option<Guard> {
        self.of.get(&value)?.get(position).copied()
    }

    /// Whether any guard starts in the middle of a block.
    pub fn has_traps(&self) -> bool {
        self.has_traps
    }

    pub fn is_empty(&self) -> bool {
        self.of.is_empty()
    }

    /// `new` equals `old` wherever `old` is defined, which includes the scopes of its guards.
    pub fn transfer(&mut self, old: Value, new: Value) {
        if let Some(moved) = self.of.remove(&old) {
            let guards = self.of.entry(new).or_default();
            guards.extend(moved);
            guards.truncate(MAX_GUARDS);
        }
    }
}
