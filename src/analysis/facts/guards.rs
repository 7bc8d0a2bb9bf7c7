//! What branches and conditional traps tell about the values that they test, and where.

use smallvec::SmallVec;

use super::Place;
use crate::analysis::Flow;
use crate::ir::{Block, Edge, Function, Inst, IntCC, Node, Opcode, Table, Value, is_word};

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
    /// A value that was compared was a [`step_from`] `x`. While it is, it is above `x` unless it wraps.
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
    #[inline]
    pub fn holds_at(&self, place: Place, func: &Function, flow: &Flow) -> bool {
        let inst = place.inst(func);
        match self.scope {
            Scope::After(check) => func.is_live(check) && flow.precedes(func, check, inst),
            Scope::Edge(edge, _) if place == Place::On(edge) => true,
            Scope::Edge(_, entered) => {
                entered.is_some_and(|entered| flow.dominates(entered, func.block_of(inst)))
            }
        }
    }
}

/// If the value is another plus a positive constant, that other.
pub(super) fn step_from(func: &Function, sum: Value) -> Option<Value> {
    let Node::Binary { op: Opcode::Iadd, x, y } = func.node(sum) else { return None };
    matches!(func.node(y), Node::Int { value: 1.. }).then(|| func.resolve(x))
}

pub(super) struct Guards {
    /// For each value that has guards, one more than their index in `lists`.
    index: Table<Value, u32>,
    lists: Vec<SmallVec<[Guard; 2]>>,
}

impl Guards {
    pub fn new(func: &Function, flow: &Flow) -> Self {
        use Opcode::{Trapnz, Trapz, UaddOverflowTrap};
        let index = Table::new(func.num_values());
        let mut guards = Self { index, lists: Vec::with_capacity(16) };
        let has_traps = func.count(&[Trapz, Trapnz, UaddOverflowTrap]) > 0;
        for &block in flow.blocks() {
            let first = if has_traps { func.first_inst(block) } else { func.terminator(block) };
            for inst in std::iter::successors(Some(first), |&inst| func.next_inst(inst)) {
                match func.node(inst) {
                    Node::Brif { x } => {
                        for (&edge, truth) in func.edges(block).iter().zip([true, false]) {
                            let target = func.target(edge);
                            let entered = (flow.entries(func, target) == [edge]).then_some(target);
                            guards.learn(func, x, truth, Scope::Edge(edge, entered), MAX_DEPTH);
                        }
                    }
                    Node::CondTrap { op, x, .. } => {
                        guards.learn(func, x, op == Trapz, Scope::After(inst), MAX_DEPTH);
                    }
                    Node::AddOrTrap { x, y, .. } => {
                        guards.add(func, x, Claim::NoCarry(y), Scope::After(inst));
                        guards.add(func, y, Claim::NoCarry(x), Scope::After(inst));
                    }
                    _ => {}
                }
            }
        }
        guards
    }

    /// Within the scope, `condition` is not zero if `truth`, and otherwise zero.
    fn learn(&mut self, func: &Function, condition: Value, truth: bool, scope: Scope, depth: u8) {
        match func.node(condition) {
            Node::Icmp { cc, x, y } => {
                let cc = if truth { cc } else { cc.complement() };
                self.add(func, x, Claim::Compare(cc, y), scope);
                self.add(func, y, Claim::Compare(cc.swap_args(), x), scope);
                for sum in [x, y] {
                    if let Some(x) = step_from(func, sum) {
                        self.add(func, x, Claim::Below(sum), scope);
                    }
                }
                return;
            }
            Node::Unary { op: Opcode::Uextend | Opcode::Sextend, x } if depth > 0 => {
                self.learn(func, x, truth, scope, depth - 1);
            }
            // An `and` that is not zero has no zero operand, and an `or` that is has no other.
            Node::Binary { op, x, y }
                if depth > 0 && op == if truth { Opcode::Band } else { Opcode::Bor } =>
            {
                self.learn(func, x, truth, scope, depth - 1);
                self.learn(func, y, truth, scope, depth - 1);
            }
            _ => {}
        }
        let cc = if truth { IntCC::NotEqual } else { IntCC::Equal };
        self.add(func, condition, Claim::CompareZero(cc), scope);
    }

    fn add(&mut self, func: &Function, value: Value, claim: Claim, scope: Scope) {
        if !func.is_constant(value) && is_word(func.ty(value)) {
            self.append(func.resolve(value), Guard { claim, scope });
        }
    }

    fn append(&mut self, value: Value, guard: Guard) {
        if self.index[value] == 0 {
            self.lists.push(SmallVec::new());
            self.index[value] = self.lists.len() as u32;
        }
        let guards = &mut self.lists[self.index[value] as usize - 1];
        if guards.len() < MAX_GUARDS {
            guards.push(guard);
        }
    }

    #[inline]
    pub fn of(&self, value: Value) -> &[Guard] {
        self.index[value].checked_sub(1).map_or(&[], |index| &self.lists[index as usize])
    }

    pub fn is_empty(&self) -> bool {
        self.lists.is_empty()
    }

    /// `new` equals `old` wherever `old` is defined, which includes the scopes of its guards.
    pub fn transfer(&mut self, old: Value, new: Value) {
        if let Some(index) = self.index[old].checked_sub(1) {
            for guard in std::mem::take(&mut self.lists[index as usize]) {
                self.append(new, guard);
            }
        }
    }
}
