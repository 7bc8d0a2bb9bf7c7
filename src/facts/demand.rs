//! Which values are used, and which of their bits can affect what the function does.
//!
//! A bit that is not demanded may be changed at will. Doing so voids the [`Facts`](super::Facts) of
//! the value and of its users, so a pass that acts on demand asks for none.

use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::{Function, Inst, Opcode, Value, ValueDef};

use super::fact::mask;
use crate::clif::{Flow, Node, has_effect, is_word};

const ALL: u64 = u64::MAX;

#[derive(Default)]
pub(crate) struct Demand {
    bits: SecondaryMap<Value, u64>,
    used: EntitySet<Value>,
}

impl Demand {
    pub fn new(func: &Function, flow: &Flow) -> Self {
        let values = func.dfg.num_values();
        let mut demand = Self { bits: SecondaryMap::new(), used: EntitySet::with_capacity(values) };
        demand.bits.resize(values);
        // A debugger reads every bit of a labelled value, as long as the value exists.
        for &value in func.dfg.values_labels.iter().flat_map(|labels| labels.keys()) {
            demand.bits[value] = mask(func.dfg.value_type(value).bits().min(64));
        }
        let mut solver = Solver {
            func,
            flow,
            demand,
            passed: EntitySet::with_capacity(values),
            pending: Vec::new(),
        };
        solver.solve();
        solver.demand
    }

    /// Within the value's width.
    pub fn bits(&self, value: Value) -> u64 {
        self.bits[value]
    }

    /// Whether anything that has an effect depends on the value.
    pub fn is_used(&self, value: Value) -> bool {
        self.used.contains(value)
    }

    /// `new` takes over the uses of `old`.
    pub fn inherit(&mut self, old: Value, new: Value) {
        self.bits[new] |= self.bits[old];
        self.used.insert(new);
    }
}

/// One sweep from last to first settles all but what flows around loops. A value whose demand grows
/// after the sweep has passed it is visited again, which can happen once for each of its bits.
struct Solver<'a> {
    func: &'a Function,
    flow: &'a Flow<'a>,
    demand: Demand,
    passed: EntitySet<Value>,
    pending: Vec<Value>,
}

impl Solver<'_> {
    fn solve(&mut self) {
        let Self { func, flow, .. } = *self;
        let dfg = &func.dfg;
        for &block in flow.order.blocks().iter().rev() {
            for inst in func.layout.block_insts(block).rev() {
                let mut needed = has_effect(dfg, inst);
                for &result in dfg.inst_results(inst) {
                    needed |= self.demand.is_used(result);
                    self.passed.insert(result);
                }
                if needed {
                    self.visit_inst(inst);
                }
            }
            for &param in dfg.block_params(block) {
                self.passed.insert(param);
                if self.demand.is_used(param) {
                    self.visit(param);
                }
            }
        }
        while let Some(value) = self.pending.pop() {
            self.visit(value);
        }
    }

    fn visit(&mut self, value: Value) {
        match self.func.dfg.value_def(value) {
            ValueDef::Result(inst, _) => self.visit_inst(inst),
            ValueDef::Param(block, position) => {
                for edge in self.flow.incoming(block) {
                    if let Some(arg) = edge.argument(&self.func.dfg, position) {
                        self.need(arg, self.demand.bits[value]);
                    }
                }
            }
            ValueDef::Union(..) => {}
        }
    }

    fn visit_inst(&mut self, inst: Inst) {
        let dfg = &self.func.dfg;
        let result = match *dfg.inst_results(inst) {
            [result] if is_word(dfg.value_type(result)) => Some(result),
            _ => None,
        };
        let wanted = result.map_or(ALL, |result| self.demand.bits[result]);
        let width = |value| dfg.value_type(value).bits();
        match (Node::of_inst(dfg, inst), result) {
            (Node::Unary { op, x }, Some(_)) if is_word(dfg.value_type(x)) => {
                self.need(x, of_unary(op, width(x), wanted));
            }
            (Node::Binary { op, x, y }, Some(_)) if is_word(dfg.value_type(y)) => {
                let constant = match Node::of_value(dfg, y) {
                    Node::Int { value } => Some(value as u64),
                    _ => None,
                };
                let (of_x, of_y) = of_binary(op, width(x), wanted, constant);
                self.need(x, of_x);
                self.need(y, of_y);
            }
            (Node::Ternary { op: Opcode::Select, x, y, z }, Some(_)) => {
                self.need(x, ALL);
                self.need(y, wanted);
                self.need(z, wanted);
            }
            (Node::Store { x, access, .. }, _) => {
                self.need(x, mask(access.ty.bits().min(64)));
                self.need(access.addr, ALL);
            }
            _ => dfg.inst_args(inst).iter().for_each(|&arg| self.need(arg, ALL)),
        }
    }

    fn need(&mut self, value: Value, bits: u64) {
        let value = self.func.dfg.resolve_aliases(value);
        let ty = self.func.dfg.value_type(value);
        let bits = if is_word(ty) { bits & mask(ty.bits()) } else { ALL };
        let grew = self.demand.used.insert(value) | (bits & !self.demand.bits[value] != 0);
        self.demand.bits[value] |= bits;
        if grew && self.passed.contains(value) {
            self.pending.push(value);
        }
    }
}

/// The wanted bits and all below them: carries run upwards.
fn and_below(wanted: u64) -> u64 {
    mask(64 - wanted.leading_zeros())
}

/// The bits of an operand of this width that the `wanted` bits of the result depend on.
pub(super) fn of_unary(op: Opcode, bits: u32, wanted: u64) -> u64 {
    match op {
        Opcode::Uextend | Opcode::Ireduce | Opcode::Bnot => wanted,
        Opcode::Sextend => wanted | u64::from(wanted & !mask(bits) != 0) << (bits - 1),
        Opcode::Ineg => and_below(wanted),
        _ => ALL,
    }
}

/// The same for both operands. `constant` is the second, if it is one.
pub(super) fn of_binary(op: Opcode, bits: u32, wanted: u64, constant: Option<u64>) -> (u64, u64) {
    use Opcode::*;
    let modulo = u64::from(bits - 1);
    let count = constant.map(|count| (count & modulo) as u32);
    match (op, count) {
        (Iadd | Isub | Imul, _) => (and_below(wanted), and_below(wanted)),
        (Band, _) => (wanted & constant.unwrap_or(ALL), wanted),
        (Bor, _) => (wanted & !constant.unwrap_or(0), wanted),
        (Bxor, _) => (wanted, wanted),
        (Ishl, Some(k)) => (wanted >> k, modulo),
        (Ishl, None) => (and_below(wanted), modulo),
        (Ushr, Some(k)) => (wanted << k, modulo),
        (Sshr, Some(k)) => {
            (wanted << k | u64::from(wanted & !mask(bits - k) != 0) << modulo, modulo)
        }
        (Ushr | Sshr | Rotl | Rotr, _) => (ALL, modulo),
        _ => (ALL, ALL),
    }
}
