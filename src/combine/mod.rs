//! Runs the rules of `isle/combine`, each of which replaces a value by a cheaper one.
//!
//! Instructions are visited with definitions before uses, and what a rule builds is visited next,
//! so folds stack without any rule calling another.

mod divisions;
mod selects;
mod terms;
mod vectors;

use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::{DataFlowGraph, Inst, Opcode, Type, Value};

use crate::clif::{Editor, Node, Prelude, include_rules, is_word};
use crate::facts::{Demand, Known, NoWrap, Place, Query};
use crate::passes::Costs;

pub(crate) use divisions::Divisions;

include_rules!("combine");
type C<'a, 'b> = Combiner<'a, 'b>;

/// How many rewrites may follow from one instruction of the input. It keeps the work linear, and
/// would end a cycle among the rules.
const MAX_REWRITES: u32 = 24;

/// The context that the rules run in.
struct Combiner<'a, 'b> {
    ed: &'a mut Editor<'b>,
    costs: &'a dyn Costs,
    /// While this is present, facts are not: acting on demand makes them false.
    demand: Option<&'a mut Demand>,
    /// The instruction being rewritten. New ones go before it.
    at: Inst,
    /// The value being rewritten.
    subject: Value,
    /// Whether the rules see the operands of the subject in reverse order.
    swapped: bool,
}

type Rules = fn(&mut Combiner, Value) -> Option<Value>;

/// The cast, shift, float and load combines.
pub(crate) fn simplify(ed: &mut Editor, costs: &dyn Costs) {
    let mut pending = Vec::new();
    for inst in ed.find(|op| op != Opcode::Iconst) {
        let mut rewrites = 0;
        pending.push(inst);
        while let Some(inst) = pending.pop() {
            let first_new = ed.func.dfg.num_insts() as u32;
            if rewrites < MAX_REWRITES && ed.is_live(inst) && simplify_inst(ed, costs, inst) {
                rewrites += 1;
                pending.push(inst);
                pending
                    .extend((first_new..ed.func.dfg.num_insts() as u32).rev().map(Inst::from_u32));
            }
        }
    }
    selects::share(ed);
}

fn simplify_inst(ed: &mut Editor, costs: &dyn Costs, inst: Inst) -> bool {
    use Opcode::{Brif, Select, Store, Trapnz, Trapz};
    ed.resolve_operands(inst);
    // Some instructions can tell less of an operand than its whole value.
    let of_operands: Option<(Rules, usize)> = match ed.opcode(inst) {
        Brif | Select | Trapz | Trapnz => Some((rules::constructor_simplify_condition, 1)),
        Store => Some((rules::constructor_simplify_stored, 1)),
        op if is_arithmetic(op) || op == Opcode::Fcmp => {
            Some((rules::constructor_simplify_arithmetic, ed.func.dfg.inst_args(inst).len()))
        }
        _ => None,
    };
    if let Some((rules, count)) = of_operands {
        for position in 0..count {
            let operand = ed.func.dfg.inst_args(inst)[position];
            if let Some(new) = apply(ed, costs, None, inst, operand, rules) {
                ed.set_operand(inst, position, new);
                return true;
            }
        }
    }
    rewrite(ed, costs, None, inst, rules::constructor_simplify)
}

/// Whether the operation on floats gives some quiet NaN for any NaN operand.
fn is_arithmetic(op: Opcode) -> bool {
    use Opcode::{Ceil, Fadd, Fdiv, Floor, Fma, Fmul, Fsub, Nearest, Sqrt, Trunc};
    matches!(op, Fadd | Fsub | Fmul | Fdiv | Fma | Sqrt | Ceil | Floor | Trunc | Nearest)
}

/// Chooses between the two extends where they agree. It comes after promotion, which may move a
/// `sextend` on the word of a branch where it must leave a `uextend` alone.
pub(crate) fn settle(ed: &mut Editor, costs: &dyn Costs) {
    let multiplies = costs.extends_operands();
    for inst in ed.find(|op| op == Opcode::Sextend || op == Opcode::Imul && multiplies) {
        rewrite(ed, costs, None, inst, rules::constructor_settle);
    }
}

/// Drops the work on bits that nobody reads. Returns the extends that add only such bits.
pub(crate) fn trim(ed: &mut Editor, costs: &dyn Costs, demand: &mut Demand) -> EntitySet<Value> {
    use Opcode::{Band, Bor, Bxor, Isub, Sextend, Uextend};
    let (extends, others): (Vec<_>, Vec<_>) = ed
        .find(|op| matches!(op, Band | Bor | Bxor | Isub | Uextend | Sextend) || op.can_load())
        .into_iter()
        .partition(|&inst| matches!(ed.opcode(inst), Uextend | Sextend));
    for inst in others {
        rewrite(ed, costs, Some(demand), inst, rules::constructor_trim);
    }
    let dfg = &ed.func.dfg;
    let mut unread = EntitySet::new();
    for inst in extends {
        let (value, from) = (dfg.first_result(inst), ed.ty(dfg.inst_args(inst)[0]));
        if is_word(ed.ty(value)) && demand.bits(value) >> from.bits() == 0 {
            unread.insert(value);
        }
    }
    unread
}

/// Replaces the result of the instruction, if a rule has something better.
fn rewrite(
    ed: &mut Editor,
    costs: &dyn Costs,
    mut demand: Option<&mut Demand>,
    inst: Inst,
    rules: Rules,
) -> bool {
    let Some(old) = ed.result(inst).filter(|_| ed.is_live(inst)) else { return false };
    let new = (ed.uses(old) > 0).then(|| apply(ed, costs, demand.as_deref_mut(), inst, old, rules));
    let Some(new) = new.flatten() else { return false };
    if let Some(demand) = demand {
        demand.inherit(old, ed.resolve(new));
    }
    ed.replace(old, new);
    true
}

/// Runs the rules on `subject`, with its operands in either order if they commute.
fn apply(
    ed: &mut Editor,
    costs: &dyn Costs,
    demand: Option<&mut Demand>,
    at: Inst,
    subject: Value,
    rules: Rules,
) -> Option<Value> {
    ed.subject = Some(subject);
    ed.log.begin_rewrite();
    let mut combiner = Combiner { ed, costs, demand, at, subject, swapped: false };
    rules(&mut combiner, subject).or_else(|| {
        let Node::Binary { x: second, .. } = combiner.ed.node(subject).swapped()? else {
            return None;
        };
        combiner.swapped = true;
        combiner.ed.constant(second).is_none().then(|| rules(&mut combiner, subject))?
    })
}

impl Prelude for Combiner<'_, '_> {
    fn dfg(&self) -> &DataFlowGraph {
        &self.ed.func.dfg
    }

    fn fired(&mut self, rule: &'static str) {
        self.ed.log.fired(rule, self.at);
    }

    /// What is computed outside the loop does not count: its death would save little.
    fn single_use(&self, value: Value) -> Option<Value> {
        let ed = &*self.ed;
        let near = || ed.flow.order.same_loop(ed.block_of(value), ed.block_at(self.at));
        (ed.uses(value) == 1 && near()).then_some(value)
    }

    fn value_type(&self, value: Value) -> Type {
        self.ed.ty(value)
    }

    fn def(&self, value: Value) -> (Type, Node) {
        if self.swapped
            && value == self.subject
            && let Some(swapped) = self.ed.node(value).swapped()
        {
            return (self.ed.ty(value), swapped);
        }
        (self.ed.ty(value), self.ed.node(value))
    }
}

impl Known for Combiner<'_, '_> {
    fn ask<R>(&mut self, question: impl FnOnce(&mut Query) -> Option<R>) -> Option<R> {
        if self.demand.is_some() {
            return None;
        }
        let trust = self.ed.trust(self.subject);
        question(&mut self.ed.query(Place::Before(self.at), self.subject, trust))
    }
}
