//! Runs the rules of `isle/fold` and `isle/combine`, each of which replaces a value by a cheaper one.
//!
//! The first run as an instruction is made. The second need use counts or facts, and visit the
//! instructions with definitions before uses. What a rule builds is visited next, so folds stack
//! without any rule calling another.

mod arithmetic;
mod divide;
mod terms;
mod vectors;

use super::Editor;
use crate::analysis::facts::{Demand, Known, NoWrap, Place, Query};
use crate::ir::types::INVALID;
use crate::ir::{
    Entity, Function, Inst, Marks, Node, Opcode, Prelude, Value, include_rules, is_word,
};
use crate::settings::OptLevel;

include_rules!("combine");
type C<'a, 'b> = Combiner<'a, 'b>;

/// How many rewrites may follow from one instruction of the input. It keeps the work linear, and
/// would end a cycle among the rules.
const MAX_REWRITES: u32 = 24;

/// The context that the rules run in.
struct Combiner<'a, 'b> {
    ed: &'a mut Editor<'b>,
    /// The instruction being rewritten. New ones go before it.
    at: Inst,
    /// The value being rewritten.
    subject: Value,
    /// Whether the function is complete, so that there are use counts and facts.
    sees_all: bool,
}

type Rules = fn(&mut Combiner, Value) -> Option<Value>;

/// Something plainer than the value, which need not be in the function yet.
#[inline]
pub(super) fn fold(ed: &mut Editor, at: Inst, value: Value) -> Option<Value> {
    let has_result = ed.ty(value) != INVALID && ed.opcode(value) != Opcode::Load;
    has_result.then(|| run(ed, at, value, false, rules::constructor_fold))?
}

/// Something plainer that is zero exactly when the value is.
#[inline]
pub(super) fn fold_condition(ed: &mut Editor, at: Inst, value: Value) -> Option<Value> {
    is_word(ed.ty(value)).then(|| run(ed, at, value, false, rules::constructor_fold_condition))?
}

/// The cast, shift, float and load combines.
pub(crate) fn combine(ed: &mut Editor) {
    let mut pending = Vec::new();
    for &block in ed.flow.clone().blocks() {
        ed.for_insts(block, |ed, first| {
            let (mut next, mut rewrites) = (Some(first), 0);
            while let Some(inst) = next {
                let first_new = ed.num_values();
                if rewrites < MAX_REWRITES && ed.is_live(inst) && combine_inst(ed, inst) {
                    rewrites += 1;
                    pending.push(inst);
                    let made = (first_new..ed.num_values()).rev().map(Inst::new);
                    pending.extend(made.filter(|&it| ed.inst_of(it) == Some(it)));
                }
                next = pending.pop();
            }
        });
    }
}

fn combine_inst(ed: &mut Editor, inst: Inst) -> bool {
    use Opcode::{Brif, Select, Store, Trapnz, Trapz};
    if ed.is_dead(inst) {
        ed.remove(inst);
        return false;
    }
    if ed.resolve_operands(inst) {
        ed.revisit(inst);
        return true;
    }
    // Some instructions can tell less of an operand than its whole value.
    let of_operands: Option<(Rules, usize)> = match ed.opcode(inst) {
        Brif | Select | Trapz | Trapnz => Some((rules::constructor_simplify_condition, 1)),
        Store if !is_narrowing_store(ed, inst) => Some((rules::constructor_simplify_stored, 1)),
        op if is_arithmetic(op) || op == Opcode::Fcmp => {
            Some((rules::constructor_simplify_arithmetic, 3))
        }
        Opcode::Jump | Opcode::Return => return false,
        _ => None,
    };
    if let Some((rules, count)) = of_operands {
        for (position, operand) in ed.args(inst).into_iter().take(count).enumerate() {
            if let Some(new) = apply(ed, inst, operand, rules) {
                set_operand(ed, inst, position, new);
                return true;
            }
        }
    }
    rewrite(ed, inst, rules::constructor_simplify)
}

fn is_narrowing_store(ed: &Editor, inst: Inst) -> bool {
    matches!(ed.node(inst), Node::Store { x, access, .. } if access.ty != ed.ty(x))
}

/// A store's access has the type of what it stores.
fn set_operand(ed: &mut Editor, inst: Inst, position: usize, value: Value) {
    match ed.node(inst) {
        Node::Store { order, mut access, .. } => {
            access.ty = ed.ty(value);
            ed.set_node(inst, Node::Store { order, x: value, access });
        }
        _ => {
            ed.set_operand(inst, position, value);
            ed.revisit(inst);
        }
    }
}

/// Whether the operation on floats gives some quiet NaN for any NaN operand.
fn is_arithmetic(op: Opcode) -> bool {
    use Opcode::{Ceil, Fadd, Fdiv, Floor, Fma, Fmul, Fsub, Nearest, Sqrt, Trunc};
    matches!(op, Fadd | Fsub | Fmul | Fdiv | Fma | Sqrt | Ceil | Floor | Trunc | Nearest)
}

/// Rewrites the divisions by constants, which folding has left whole so far.
pub(crate) fn expand_divisions(ed: &mut Editor) {
    use Opcode::{Brif, Icmp, Sdiv, Select, Srem, Trapnz, Trapz, Udiv, Urem};
    let divisions = ed.find(&[Udiv, Sdiv, Urem, Srem]);
    let has_remainders = ed.count(&[Urem, Srem]) > 0;
    let tests: &[_] = if has_remainders { &[Icmp, Brif, Select, Trapz, Trapnz] } else { &[] };
    for test in ed.find(tests) {
        if ed.opcode(test) == Icmp {
            rewrite(ed, test, rules::constructor_test_of_remainder);
        } else if ed.is_live(test)
            && let condition = ed.args(test)[0]
            && let Some(new) = apply(ed, test, condition, rules::constructor_remainder_as_condition)
        {
            set_operand(ed, test, 0, new);
        }
    }
    ed.delays_division = false;
    // A whole division tells more of its result than its expansion does, so users go first.
    for &division in divisions.iter().rev() {
        rewrite(ed, division, rules::constructor_short_division);
    }
    for division in divisions {
        if ed.is_live(division) {
            ed.resolve_operands(division);
            ed.revisit(division);
        }
    }
}

/// Chooses between the two extends where they agree. It comes after promotion, which may move a
/// `sextend` on the word of a branch where it must leave a `uextend` alone. Last come the forms that
/// only take fewer cycles.
pub(crate) fn settle(ed: &mut Editor) {
    let opcodes = [Opcode::Sextend, Opcode::Imul];
    for inst in ed.find(&opcodes[..if ed.can.extends_operands { 2 } else { 1 }]) {
        rewrite(ed, inst, rules::constructor_settle);
    }
    if ed.settings.opt_level == OptLevel::Speed {
        hasten(ed);
    }
}

fn hasten(ed: &mut Editor) {
    use Opcode::{Bitcast, Iadd, Imul};
    let is_product = |ed: &Editor, x| ed.opcode(x) == Imul;
    for inst in ed.find(if ed.count(&[Imul]) > 0 { &[Bitcast, Iadd] } else { &[Bitcast] }) {
        match ed.node(inst) {
            Node::Binary { x, y, .. } if !is_product(ed, x) && !is_product(ed, y) => {}
            _ => _ = rewrite(ed, inst, rules::constructor_hasten),
        }
    }
}

/// Drops the work on bits that nobody reads, and marks the extends that add only such bits.
pub(crate) fn trim(ed: &mut Editor) {
    use Opcode::{Band, Bor, Bxor, Isub, Load, Sextend, Sshr, Uextend};
    if ed.demand.is_none() {
        ed.demand = Some(Demand::new(ed, &ed.flow, false));
    }
    let mut insts = ed.find(&[Band, Bor, Bxor, Isub, Sshr, Load, Uextend, Sextend]);
    insts.retain(|&inst| {
        let is_extend = ed.is_live(inst) && matches!(ed.opcode(inst), Uextend | Sextend);
        if !is_extend {
            rewrite(ed, inst, rules::constructor_trim);
        }
        is_extend
    });
    for extend in insts {
        if let (Node::Unary { x, .. }, Some(demand)) = (ed.node(extend), &ed.demand)
            && is_word(ed.ty(extend))
            && demand.bits(extend) >> ed.ty(x).bits() == 0
        {
            ed.mark(extend, Marks::UNREAD_UPPER_BITS);
        }
    }
}

/// Replaces the result of the instruction, if a rule has something better.
#[inline]
fn rewrite(ed: &mut Editor, inst: Inst, rules: Rules) -> bool {
    if !ed.is_live(inst) || ed.uses(inst) == 0 || ed.result(inst).is_none() {
        return false;
    }
    apply(ed, inst, inst, rules).map(|new| ed.replace(inst, new)).is_some()
}

#[inline]
fn apply(ed: &mut Editor, at: Inst, subject: Value, rules: Rules) -> Option<Value> {
    ed.subject = Some(subject);
    ed.log.begin_rewrite();
    run(ed, at, subject, true, rules)
}

/// Runs the rules on `subject`, with its operands in either order if they commute.
#[inline]
fn run(ed: &mut Editor, at: Inst, subject: Value, sees_all: bool, rules: Rules) -> Option<Value> {
    let mut combiner = Combiner { ed, at, subject, sees_all };
    rules(&mut combiner, subject).or_else(|| {
        let Node::Binary { op, y, .. } = combiner.ed.node(subject) else { return None };
        if !op.commutes() || combiner.ed.is_constant(y) {
            return None;
        }
        combiner.ed.swap_operands(subject);
        let result = rules(&mut combiner, subject);
        combiner.ed.swap_operands(subject);
        result
    })
}

impl Prelude for Combiner<'_, '_> {
    #[inline]
    fn func(&self) -> &Function {
        self.ed
    }

    #[inline]
    fn fired(&mut self, rule: &'static str) {
        self.ed.log_rule(rule, self.at);
    }

    /// What is computed outside the loop does not count: its death would save little.
    #[inline]
    fn single_use(&self, value: Value) -> Option<Value> {
        let ed = &*self.ed;
        let near = || ed.flow.order.same_loop(ed.block_of(value), ed.block_of(self.at));
        (self.sees_all && ed.uses(value) == 1 && near()).then_some(value)
    }
}

impl Known for Combiner<'_, '_> {
    fn ask<R>(&mut self, question: impl FnOnce(&mut Query) -> Option<R>) -> Option<R> {
        if !self.sees_all || self.ed.demand.is_some() {
            return None;
        }
        let trust = self.ed.trust(self.subject);
        question(&mut self.ed.query(Place::Before(self.at), self.subject, trust))
    }
}
