//! Which values are used, and which of their bits can affect what the function does.
//!
//! A bit that is not demanded may be changed at will. Doing so voids the [`Facts`](super::Facts) of
//! the value and of its users, so a pass that acts on demand asks for none.

use super::fact::mask;
use crate::analysis::Flow;
use crate::ir::{Function, Inst, Node, Opcode, Table, Value, is_word};

const ALL: u64 = u64::MAX;

pub(crate) struct Demand {
    values: Table<Value, Entry>,
    unread: Vec<Inst>,
}

#[derive(Clone, Copy, Default)]
struct Entry {
    bits: u64,
    is_used: bool,
    /// Whether the solver's sweep has come by its definition.
    is_passed: bool,
}

impl Demand {
    /// `tidies` says that the unused parameters will be removed.
    pub fn new(func: &Function, flow: &Flow, tidies: bool) -> Self {
        let mut demand = Self { values: Table::new(func.num_values()), unread: Vec::new() };
        // A debugger reads every bit of a labelled value, as long as the value exists.
        for &value in func.labels.iter().flat_map(|labels| labels.keys()) {
            demand.values[value].bits = mask(func.ty(value).bits().min(64));
        }
        let mut solver = Solver { func, demand, pending: Vec::new() };
        solver.solve(flow, tidies);
        solver.demand
    }

    /// Within the value's width.
    pub fn bits(&self, value: Value) -> u64 {
        self.values[value].bits
    }

    /// Whether anything that has an effect depends on the value.
    pub fn is_used(&self, value: Value) -> bool {
        self.values[value].is_used
    }

    /// The instructions that had no effect and no use at all.
    pub fn unused(&self) -> &[Inst] {
        &self.unread
    }

    /// `new` takes over the uses of `old`.
    pub fn inherit(&mut self, old: Value, new: Value) {
        self.values[new].bits |= self.values[old].bits;
        self.values[new].is_used = true;
    }
}

/// One sweep from last to first settles all but what flows around loops. A value whose demand grows
/// after the sweep has passed it is visited again, which can happen once for each of its bits.
struct Solver<'a> {
    func: &'a Function,
    demand: Demand,
    pending: Vec<Value>,
}

impl Solver<'_> {
    fn solve(&mut self, flow: &Flow, tidies: bool) {
        let func = self.func;
        for &block in flow.blocks().iter().rev() {
            for inst in func.insts_backwards(block) {
                let mut is_used = func.has_effect(inst);
                func.results(inst).for_each(|result| is_used |= self.pass(result));
                if is_used {
                    self.visit_inst(inst);
                } else if func.is_dead(inst) {
                    self.demand.unread.push(inst);
                }
            }
            // The arguments of a parameter that stays are computed, though nobody reads them. A load
            // among them still needs its whole address.
            for &param in func.params(block) {
                self.demand.values[param].is_used |= !tidies || block == func.entry_block();
                if self.pass(param) {
                    self.visit(param);
                }
            }
        }
        while let Some(value) = self.pending.pop() {
            self.visit(value);
        }
    }

    /// The sweep comes by a definition. Returns whether the value is used, as far as is known.
    fn pass(&mut self, value: Value) -> bool {
        self.demand.values[value].is_passed = true;
        self.demand.is_used(value)
    }

    fn visit(&mut self, value: Value) {
        let func = self.func;
        if let Some(inst) = func.inst_of(value) {
            self.visit_inst(inst);
        } else if let Some((block, position)) = func.as_param(value) {
            for &edge in func.incoming(block) {
                self.need(func.argument(edge, position), self.demand.bits(value));
            }
        }
    }

    fn visit_inst(&mut self, inst: Inst) {
        let func = self.func;
        let result = func.result(inst).filter(|&result| is_word(func.ty(result)));
        let wanted = result.map_or(ALL, |result| self.demand.bits(result));
        match (func.node(inst), result) {
            (Node::Unary { op, x }, Some(_)) if is_word(func.ty(x)) => {
                self.need(x, of_unary(op, func.ty(x).bits(), wanted));
            }
            (Node::Binary { op, x, y }, Some(_)) if is_word(func.ty(y)) => {
                let constant = func.constant(y).map(|value| value as u64);
                let (of_x, of_y) = of_binary(op, func.ty(x).bits(), wanted, constant);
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
            _ => func.for_args(inst, |arg| self.need(arg, ALL)),
        }
    }

    #[inline(always)]
    fn need(&mut self, value: Value, bits: u64) {
        let (value, ty) = (self.func.resolve(value), self.func.ty(value));
        let bits = if is_word(ty) { bits & mask(ty.bits()) } else { ALL };
        let entry = &mut self.demand.values[value];
        if entry.is_passed && (!entry.is_used || bits & !entry.bits != 0) {
            self.pending.push(value);
        }
        (entry.bits, entry.is_used) = (entry.bits | bits, true);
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
