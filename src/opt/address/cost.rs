//! What it costs to compute a set of addresses from their forms.
//!
//! The count is of instructions added, less those that die, each weighted by its loop depth. What
//! several addresses share is counted once. It is only an estimate: a wrong one costs speed.

use std::hash::{Hash, Hasher};

use rustc_hash::{FxHashSet, FxHasher};

use super::form::{Form, Needs, Term};
use crate::analysis::Flow;
use crate::analysis::address::{Index, Shape};
use crate::ir::types::{I32, I64};
use crate::ir::{Extension, Node, Opcode, Type, Value};
use crate::opt::{Abilities, Editor};

const INSTRUCTION: i64 = 4;
/// Keeping an operand alive beside its result.
const LONGER_LIFE: i64 = 1;

/// A factor as `multiplier << shift`.
#[derive(Clone, Copy)]
pub(crate) struct Scaling {
    pub multiplier: i64,
    pub shift: u8,
}

impl Scaling {
    /// The shift is split off where the rest takes one instruction at most.
    pub fn of(factor: i64, can: Abilities) -> Self {
        let shift = factor.trailing_zeros() as u8;
        match factor >> shift {
            multiplier @ (1 | -1) => Self { multiplier, shift },
            multiplier @ (3 | 5 | 9) if can.splits_products && shift <= can.longest_scale => {
                Self { multiplier, shift }
            }
            _ => Self { multiplier: factor, shift: 0 },
        }
    }

    /// Whether it takes both a product and a shift.
    pub fn is_split(self) -> bool {
        self.multiplier > 1 && self.shift > 0
    }
}

/// Puts the terms in the order in which they are added up: what a loop does not change comes first,
/// to be added outside it, and what makes the best index comes last.
pub(super) fn arrange(form: &mut Form, ed: &Editor, depth: u8) {
    form.terms.sort_by_key(|term| {
        let varies = ed.flow.order.depth(ed.block_of(term.value)) >= depth;
        let plain = term.factor == 1 && term.ext == Extension::None;
        let Scaling { multiplier, shift } = Scaling::of(term.factor, ed.can);
        (varies, !plain, multiplier == 1 && shift <= 3, term.value)
    });
}

/// The running cost of the addresses added so far.
pub(super) struct Estimate<'a> {
    needs: &'a Needs,
    /// Hashes of what has been paid for.
    paid: FxHashSet<u64>,
    pub total: i64,
}

impl<'a> Estimate<'a> {
    pub fn new(needs: &'a Needs) -> Self {
        Self { needs, paid: FxHashSet::default(), total: 0 }
    }

    fn charge(&mut self, what: impl Hash, amount: i64, depth: u8) {
        let mut hasher = FxHasher::default();
        what.hash(&mut hasher);
        if amount != 0 && self.paid.insert(hasher.finish()) {
            self.total += amount * Flow::weight_at(depth);
        }
    }

    /// Adds the address of an access of type `ty`, in a block at loop depth `depth`.
    pub fn add(&mut self, ed: &Editor, form: &Form, ty: Type, depth: u8) {
        let depth_of = |ed: &Editor, value| ed.flow.order.depth(ed.block_of(value)).min(depth);
        for opened in form.opened.iter().filter(|opened| opened.promoted) {
            let amount = match ed.node(opened.value) {
                Node::Int { .. } | Node::Unary { op: Opcode::Ireduce, .. } => 0,
                // The check stays, but as a comparison, which needs no copy of its operand.
                Node::AddOrTrap { .. } if self.needs.only_addresses(opened.value) => -LONGER_LIFE,
                Node::AddOrTrap { .. } => 0,
                _ if !self.needs.only_addresses(opened.value) => LONGER_LIFE,
                Node::Unary { op, x } if extends_for_free(ed, Extension::of(op), x) => 0,
                _ => -INSTRUCTION,
            };
            self.charge(("opened", opened.value), amount, depth_of(ed, opened.value));
        }
        if form.far != 0 {
            self.charge(("far", form.far), 2 * INSTRUCTION, depth);
        }

        let folds_extends = ed.can.extends_operands;
        let indexed = takes_last_as_index(ed, form, ty);
        let mut sum_depth = 0;
        for (position, &term) in form.terms.iter().enumerate() {
            let term_depth = depth_of(ed, term.value);
            sum_depth = sum_depth.max(term_depth);
            if term.ext != Extension::None && !folds_extends && !self.has_extend(ed, term) {
                self.charge(("extend", term.value, term.ext), INSTRUCTION, term_depth);
            }
            let Scaling { multiplier, shift } = Scaling::of(term.factor, ed.can);
            if multiplier.unsigned_abs() != 1 {
                self.charge(("multiply", term.value, multiplier), INSTRUCTION, term_depth);
            }
            if indexed && position + 1 == form.terms.len() {
                break;
            }
            // The add that takes the term in can also shift it a little, or extend it.
            let extends = folds_extends && term.ext != Extension::None && multiplier == 1;
            if position == 0 && (shift > 0 || extends) || shift > ed.can.longest_scale {
                self.charge(("shift", term), INSTRUCTION, term_depth);
            }
            if position > 0 {
                self.charge(("sum", &form.terms[..=position]), INSTRUCTION, sum_depth);
            }
        }
        let shape = Shape { has_base: true, in_frame: false, index: None, disp: form.disp };
        if !indexed && !ed.costs.encodes(shape, ty) {
            self.charge(("disp", form.disp), INSTRUCTION, depth);
        }
    }

    /// Whether the extend of the term is free, or is needed for something else anyway.
    fn has_extend(&self, ed: &Editor, term: Term) -> bool {
        extends_for_free(ed, term.ext, term.value) || {
            let existing = ed.lookup(I64, Node::Unary { op: term.ext.opcode(), x: term.value });
            let existing = existing.filter(|&inst| ed.is_live(inst));
            existing.is_some_and(|inst| !self.needs.only_addresses(inst))
        }
    }
}

fn takes_last_as_index(ed: &Editor, form: &Form, ty: Type) -> bool {
    let Some(last) = form.terms.last() else { return false };
    let Scaling { multiplier, shift } = Scaling::of(last.factor, ed.can);
    let folded = ed.can.extends_operands && multiplier == 1;
    let ext = if folded { last.ext } else { Extension::None };
    let index = Some(Index { source: (), ext, shift });
    let has_base = form.terms.len() > 1 || form.far != 0;
    multiplier != -1
        && (ext == Extension::None || ed.ty(last.value) == I32)
        && ed.costs.encodes(Shape { has_base, in_frame: false, index, disp: form.disp }, ty)
}

/// The instructions that the last term of the form costs, when the others are added up already.
pub(crate) fn stride_cost(ed: &Editor, form: &Form, ty: Type) -> i64 {
    let Some(last) = form.terms.last() else { return 0 };
    let Scaling { multiplier, shift } = Scaling::of(last.factor, ed.can);
    let is_added_apart = !takes_last_as_index(ed, form, ty);
    if !ed.can.overwrites_operands {
        i64::from(is_added_apart)
    } else {
        // A shift or a subtraction overwrites its operand, so that is copied first.
        i64::from(multiplier != 1)
            + i64::from(is_added_apart)
            + i64::from(is_added_apart && shift > 0)
    }
}

/// Whether the instruction that defines the value can be expected to leave it extended.
pub(crate) fn extends_for_free(ed: &Editor, ext: Extension, value: Value) -> bool {
    let clears_upper_half = ext == Extension::Zero && ed.ty(value) == I32;
    match ed.node(value) {
        Node::Int { .. } => true,
        Node::Load { ext: loaded, .. } => loaded != Extension::Sign || ext == Extension::Sign,
        Node::Unary { op: Opcode::Ireduce, .. }
        | Node::Call { .. }
        | Node::Result { .. }
        | Node::Arrival { .. } => false,
        Node::Param { .. } => clears_upper_half && ed.block_of(value) != ed.entry_block(),
        _ => clears_upper_half,
    }
}
