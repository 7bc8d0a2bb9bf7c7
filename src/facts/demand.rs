//! Which values are used, and which of their bits can affect what the function does.
//!
//! A bit that is not demanded may be changed at will. Doing so voids the [`Facts`](super::Facts) of
//! the value and of its users, so a pass that acts on demand asks for none.

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Inst, Opcode, Value, ValueDef};

use super::fact::mask;
use crate::clif::{Editor, Node, is_word, table};

const ALL: u64 = u64::MAX;

pub(crate) struct Demand(SecondaryMap<Value, Entry>);

#[derive(Clone, Copy, Default)]
struct Entry {
    bits: u64,
    is_used: bool,
    /// Whether the solver's sweep has come by its definition.
    is_passed: bool,
}

impl Demand {
    /// `tidies` says that the unused parameters will be removed, where they can be.
    pub fn new(ed: &Editor, tidies: bool) -> Self {
        let dfg = &ed.func.dfg;
        let mut demand = Self(table(dfg.num_values()));
        // A debugger reads every bit of a labelled value, as long as the value exists.
        for &value in dfg.values_labels.iter().flat_map(|labels| labels.keys()) {
            demand.0[value].bits = mask(dfg.value_type(value).bits().min(64));
        }
        let mut solver = Solver { ed, demand, pending: Vec::new() };
        solver.solve(tidies);
        solver.demand
    }

    /// Within the value's width.
    pub fn bits(&self, value: Value) -> u64 {
        self.0[value].bits
    }

    /// Whether anything that has an effect depends on the value.
    pub fn is_used(&self, value: Value) -> bool {
        self.0[value].is_used
    }

    /// `new` takes over the uses of `old`.
    pub fn inherit(&mut self, old: Value, new: Value) {
        self.0[new].bits |= self.0[old].bits;
        self.0[new].is_used = true;
    }
}

/// One sweep from last to first settles all but what flows around loops. A value whose demand grows
/// after the sweep has passed it is visited again, which can happen once for each of its bits.
struct Solver<'a, 'b> {
    ed: &'a Editor<'b>,
    demand: Demand,
    pending: Vec<Value>,
}

impl Solver<'_, '_> {
    fn solve(&mut self, tidies: bool) {
        let (ed, dfg) = (self.ed, &self.ed.func.dfg);
        let mut insts = ed.insts_backwards().peekable();
        for &block in ed.flow.order.blocks().iter().rev() {
            while let Some(inst) = insts.next_if(|&inst| ed.block_at(inst) == block) {
                let mut is_used = false;
                match ed.result(inst) {
                    Some(result) => is_used = self.pass(result),
                    None => {
                        dfg.inst_results(inst).iter().for_each(|&each| is_used |= self.pass(each))
                    }
                }
                if is_used || ed.has_effect(inst) {
                    self.visit_inst(inst);
                }
            }
            // The arguments of a parameter that stays are computed, though nobody reads them. A load
            // among them still needs its whole address.
            let stays = !tidies || !ed.flow.may_change_params(block);
            for &param in dfg.block_params(block) {
                self.demand.0[param].is_used |= stays;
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
        self.demand.0[value].is_passed = true;
        self.demand.is_used(value)
    }

    fn visit(&mut self, value: Value) {
        let dfg = &self.ed.func.dfg;
        if let Some(inst) = self.ed.inst_of(value) {
            self.visit_inst(inst);
        } else if let ValueDef::Param(block, position) = dfg.value_def(value) {
            for edge in self.ed.flow.incoming(block) {
                if let Some(arg) = edge.argument(dfg, position) {
                    self.need(arg, self.demand.bits(value));
                }
            }
        }
    }

    fn visit_inst(&mut self, inst: Inst) {
        let ed = self.ed;
        let result = ed.result(inst).filter(|&result| is_word(ed.ty(result)));
        let wanted = result.map_or(ALL, |result| self.demand.bits(result));
        match (ed.node_at(inst), result) {
            (Node::Int { .. }, _) => {}
            (Node::Unary { op, x }, Some(_)) if is_word(ed.ty(x)) => {
                self.need(x, of_unary(op, ed.ty(x).bits(), wanted));
            }
            (Node::Binary { op, x, y }, Some(_)) if is_word(ed.ty(y)) => {
                let constant = ed.constant(y).map(|value| value as u64);
                let (of_x, of_y) = of_binary(op, ed.ty(x).bits(), wanted, constant);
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
            _ => ed.func.dfg.inst_args(inst).iter().for_each(|&arg| self.need(arg, ALL)),
        }
    }

    fn need(&mut self, value: Value, bits: u64) {
        let (value, ty) = (self.ed.resolve(value), self.ed.ty(value));
        let bits = if is_word(ty) { bits & mask(ty.bits()) } else { ALL };
        let entry = &mut self.demand.0[value];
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
