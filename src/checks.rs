//! Decides the comparisons that lead to a trap or to a cold block, where the facts can.
//!
//! The facts need the control flow to stand still, so a check is only given a constant condition.
//! [`branches`](crate::branches) changes the edges afterwards.

use cranelift_codegen::ir::Opcode;
use cranelift_codegen::ir::types::I8;

use crate::clif::{Edge, Editor, Node, is_word};
use crate::facts::Place;

pub(crate) fn prove(ed: &mut Editor) {
    for inst in ed.find(|op| matches!(op, Opcode::Brif | Opcode::Trapz | Opcode::Trapnz)) {
        let (dfg, layout) = (&ed.func.dfg, &ed.func.layout);
        let (op, condition) = (dfg.insts[inst].opcode(), dfg.inst_args(inst)[0]);
        let fails = |position| {
            let block = Edge { branch: inst, position }.target(dfg);
            layout.is_cold(block)
                || layout
                    .last_inst(block)
                    .is_some_and(|last| dfg.insts[last].opcode() == Opcode::Trap)
        };
        let Node::Icmp { cc, x, y } = ed.node(condition) else { continue };
        if !is_word(ed.ty(x)) || op == Opcode::Brif && !fails(0) && !fails(1) {
            continue;
        }
        let trust = ed.trust(condition);
        let Some(truth) = ed.query(Place::Before(inst), condition, trust).decide(cc, x, y) else {
            continue;
        };
        ed.fired("fold_proved_check", inst);
        // A trap is left for now too, as it marks the place from which its own fact holds.
        let constant = ed.make_constant(inst, I8, truth.into());
        ed.set_operand(inst, 0, constant);
    }
}
