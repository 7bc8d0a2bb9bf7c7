//! Rebuilds addresses so that constants become displacements and shifts become scales, moving
//! extends down through arithmetic that cannot wrap.
//!
//! The accesses that share an index are decided together, since they share its cost. Each way of
//! writing them is weighed without changing anything, and only the cheapest is built: as plain
//! arithmetic, in a form that lowering reads back with the same rules.

use super::cost::{Estimate, Scaling, arrange};
use super::form::{Analyst, Depth, Form, Needs, Scope, Term};
use crate::ir::types::I64;
use crate::ir::{Extension, Inst, Node, Opcode, Type, Value};
use crate::opt::Editor;

/// An access, and the ways to write its address.
struct Candidate<'a> {
    inst: Inst,
    ty: Type,
    loop_depth: u8,
    /// The deepest first. The last promotes nothing.
    forms: &'a [Form],
}

impl Candidate<'_> {
    fn form(&self, depth: Depth) -> &Form {
        self.forms.iter().find(|form| form.depth <= depth).expect("one form promotes nothing")
    }

    /// The narrow value that the address is indexed by.
    fn index(&self) -> Option<Value> {
        let mut terms = self.forms[0].terms.iter().rev();
        terms.find(|term| term.ext != Extension::None).map(|term| term.value)
    }
}

pub(crate) fn promote(ed: &mut Editor) {
    let (accesses, stress) = (ed.find(&[Opcode::Load, Opcode::Store]), ed.settings.stress);
    if accesses.is_empty() {
        return;
    }
    let needs = Needs::new(ed);
    let mut found = Vec::with_capacity(accesses.len());
    let mut forms = Vec::with_capacity(2 * accesses.len());
    for inst in accesses {
        let Some(access) =
            ed.node(inst).access().filter(|access| ed.inst_of(access.addr).is_some())
        else {
            continue;
        };
        let analyst = Analyst {
            scope: if stress { Scope::All } else { Scope::Paying(&needs) },
            inst,
            access,
        };
        let loop_depth = ed.flow.order.depth(ed.block_of(access.addr));
        let (first, mut depth) = (forms.len(), Some(Depth::Sums));
        while let Some(limit) = depth {
            let mut form = analyst.form(ed, limit);
            arrange(&mut form, ed, loop_depth);
            depth = form.depth.shallower();
            forms.push(form);
        }
        found.push((inst, access.ty, loop_depth, first..forms.len()));
    }

    let mut by_index = Vec::from_iter(found.into_iter().map(|(inst, ty, loop_depth, own)| {
        let candidate = Candidate { inst, ty, loop_depth, forms: &forms[own] };
        (candidate.index(), candidate)
    }));
    by_index.sort_by_key(|&(index, _)| index);
    for group in by_index.chunk_by(|a, b| a.0.is_some() && a.0 == b.0) {
        let group = || group.iter().map(|(_, candidate)| candidate);
        let deepest =
            group().map(|candidate| candidate.forms[0].depth).max().unwrap_or(Depth::None);
        let mut best = deepest;
        if !stress && deepest != Depth::None {
            let depths = std::iter::successors(Some(deepest), |depth| depth.shallower());
            let weighed = depths.map(|depth| {
                let mut estimate = Estimate::new(&needs);
                for candidate in group() {
                    estimate.add(ed, candidate.form(depth), candidate.ty, candidate.loop_depth);
                }
                // Accesses off one base may pair, so there a tie goes to the deeper form.
                let may_pair = ed.can.pairs_accesses && group().nth(1).is_some();
                (estimate.total - i64::from(may_pair && depth != Depth::None), depth)
            });
            best = weighed.min().map_or(Depth::None, |(_, depth)| depth);
        }
        // A load is gone if its one use was in an address, and cancelled there.
        for candidate in group() {
            if !ed.is_live(candidate.inst) {
                continue;
            }
            let form = candidate.form(best);
            if stress || best != Depth::None || is_better_rebuilt(ed, candidate, form) {
                rebuild(ed, candidate.inst, form);
            }
        }
    }
}

/// Whether an address gains from its form even though nothing is promoted.
fn is_better_rebuilt(ed: &Editor, candidate: &Candidate, form: &Form) -> bool {
    let invariant = |value| ed.flow.order.depth(ed.block_of(value)) < candidate.loop_depth;
    form.reshaped
        || form.terms.len() > 2 && invariant(form.terms[1].value)
        || form.terms.iter().any(|term| Scaling::of(term.factor, ed.can).is_split())
}

/// Builds the form where the old address was computed, so that it serves the same accesses, or
/// further out as far as it does not change in a loop.
fn rebuild(ed: &mut Editor, access: Inst, form: &Form) {
    let old = ed.resolve(ed.node(access).access().expect("it is a load or a store").addr);
    // The address may have been folded since, into what no instruction computes.
    let at = ed.inst_of(old).unwrap_or(access);
    for opened in &form.opened {
        ed.fired(opened.rule, access);
    }
    let cause = form.opened.iter().find(|opened| opened.promoted).or(form.opened.last());
    ed.log.because(cause.map_or("", |opened| opened.rule));
    ed.subject = Some(old);
    let new = build(ed, at, &form.terms, form.far);
    ed.set_address(access, new, form.disp);
}

/// The sum of the terms and a constant, available before `at`.
pub(crate) fn build(ed: &mut Editor, at: Inst, terms: &[Term], mut far: i64) -> Value {
    let mut builder = Builder { ed, at };
    let mut sum = None;
    for term in terms {
        let Scaling { mut multiplier, shift } = Scaling::of(term.factor, builder.ed.can);
        let subtracts = multiplier == -1 && sum.is_some();
        multiplier = if subtracts { 1 } else { multiplier };

        let mut x = term.value;
        if term.ext != Extension::None {
            x = builder.make(&[x], Node::Unary { op: term.ext.opcode(), x });
        }
        if multiplier != 1 {
            x = builder.with_constant(Opcode::Imul, x, multiplier);
        }
        if shift > 0 {
            x = builder.with_constant(Opcode::Ishl, x, shift.into());
        }
        if let Some(sum) = sum {
            let op = if subtracts { Opcode::Isub } else { Opcode::Iadd };
            x = builder.make(&[sum, x], Node::Binary { op, x: sum, y: x });
        } else if far != 0 {
            x = builder.with_constant(Opcode::Iadd, x, std::mem::take(&mut far));
        }
        sum = Some(x);
    }
    sum.unwrap_or_else(|| ed.int(I64, far))
}

struct Builder<'a, 'b> {
    ed: &'a mut Editor<'b>,
    at: Inst,
}

impl Builder<'_, '_> {
    fn make(&mut self, operands: &[Value], node: Node) -> Value {
        self.ed.make(self.ed.hoisted(self.at, operands), I64, node)
    }

    fn with_constant(&mut self, op: Opcode, x: Value, constant: i64) -> Value {
        self.ed.with_constant(self.ed.hoisted(self.at, &[x]), op, x, constant)
    }
}
