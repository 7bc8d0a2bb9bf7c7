//! Decides the comparisons that lead to a trap or to a cold block, and the checks inside divisions,
//! where the facts can.
//!
//! A check is a branch, and so no Spectre defence. One that an earlier branch decides may go: no value
//! learns of that, and a misprediction of the first is as one of both.
//!
//! The facts need the control flow to stand still, so a check is only given a constant condition.
//! [`branches`](super::branches) changes the edges afterwards.

use super::Editor;
use crate::analysis::facts::{Place, Trust};
use crate::ir::types::I8;
use crate::ir::{Extension, Inst, IntCC, Marks, Node, Opcode, Value, is_word};

pub(crate) fn prove_checks(ed: &mut Editor) {
    use Opcode::{Sdiv, Srem, Trapnz, Trapz, Udiv, Urem};
    for inst in ed.find(&[Trapz, Trapnz, Udiv, Urem, Sdiv, Srem]) {
        match ed.node(inst) {
            Node::CondTrap { x, .. } => decide(ed, inst, x),
            Node::Binary { x, y, .. } if is_word(ed.ty(x)) => mark_division(ed, inst, x, y),
            _ => {}
        }
    }
    for &block in ed.flow.clone().blocks() {
        let fails = |to| ed.is_cold(to) || ed.opcode(ed.terminator(to)) == Opcode::Trap;
        if let Node::Brif { x } = ed.node(ed.terminator(block))
            && ed.edges(block).iter().any(|&edge| fails(ed.target(edge)))
        {
            decide(ed, ed.terminator(block), x);
        }
    }
}

fn decide(ed: &mut Editor, check: Inst, condition: Value) {
    let (cc, x, y) = match ed.node(condition) {
        Node::Icmp { cc, x, y } => (cc, x, y),
        // The test of a tag.
        Node::Binary { op: Opcode::Band, y, .. } if is_word(ed.ty(y)) && ed.is_constant(y) => {
            (IntCC::UnsignedGreaterThan, condition, ed.func.int(ed.ty(condition), 0))
        }
        _ => return,
    };
    if is_word(ed.ty(x))
        && let Some(truth) =
            ed.query(Place::Before(check), condition, Trust::Branches).decide(cc, x, y)
    {
        ed.fired("fold_proved_check", check);
        // A trap is left for now too, as it marks the place from which its own fact holds.
        let constant = ed.int(I8, truth.into());
        ed.set_operand(check, 0, constant);
    }
}

/// A division reads every bit of its operands and keeps its place among the traps, so what is found
/// stays true through the passes that follow.
fn mark_division(ed: &mut Editor, division: Inst, x: Value, y: Value) {
    let (trust, half) = (ed.trust(division), 1 << (ed.ty(x).bits() - 1));
    let mut query = ed.query(Place::Before(division), division, trust);
    let (dividend, (lowest, highest)) = (query.fact(x), query.fact(y).range(Extension::Zero));
    if lowest > 0 {
        ed.mark(division, Marks::NONZERO_DIVISOR);
    }
    if highest < 2 * half - 1 || dividend.range(Extension::Sign).0 > -half {
        ed.mark(division, Marks::QUOTIENT_FITS);
    }
}
