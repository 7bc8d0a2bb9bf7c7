//! Moves invariants out of loops as the walk meets them, so that their users can follow.

use crate::ir::{Block, Inst, Marks, Node, Opcode};
use crate::opt::Editor;

pub(super) fn may_hoist_from(ed: &Editor, block: Block) -> bool {
    ed.settings.hoists && ed.flow.order.depth(block) > 0 && !ed.is_cold(block)
}

/// Moves the loads that have anchors, which mean something only while the edges are the input's.
pub(crate) fn hoist_anchored(ed: &mut Editor) {
    let anchors = std::mem::take(&mut ed.anchors);
    if anchors.is_empty() {
        return;
    }
    for &block in ed.flow.clone().blocks() {
        if !may_hoist_from(ed, block) {
            continue;
        }
        // What their addresses are made of must go first.
        ed.for_insts(block, |ed, inst| {
            let anchor = anchors.get(&inst).copied();
            if (anchor.is_some() || ed.is_pure(inst)) && hoist(ed, inst, anchor) {
                ed.revisit(inst);
            }
        });
    }
}

/// Moves an instruction out of the loops that do not change it or hold its anchor, and says whether it
/// did. A cheap one moves only with a user: by itself it might not earn its register.
pub(super) fn hoist(ed: &mut Editor, inst: Inst, anchor: Option<Block>) -> bool {
    let is_free = |ed: &Editor, inst| !ed.marks(inst).has_any(Marks::HINTS);
    if ed.is_cheap(inst) || !is_free(ed, inst) || is_beside_loops(ed, inst) {
        return false;
    }
    let goes_along = |ed: &Editor, x| ed.is_cheap(x) && is_free(ed, x);
    let Some(before) = ed.flow.order.before_loop(ed.block_of(inst)) else { return false };
    let mut may_leave = true;
    let is_known = |x| ed.flow.dominates(ed.block_of(x), before);
    // Once an edge is cut, an operand may be in a block that the flow puts neither before the loop nor
    // in it. To go along would move that one down, past its other uses.
    let may_rise = |x| goes_along(ed, x) && ed.flow.dominates(before, ed.block_of(x));
    ed.for_args(inst, |x| may_leave = may_leave && (is_known(x) || may_rise(x)));
    if !may_leave {
        return false;
    }
    let operands = ed.args(inst);
    let mut inputs = operands.clone();
    for input in inputs.iter_mut().filter(|input| goes_along(ed, **input)) {
        *input = ed.args(*input)[0];
    }
    inputs.extend(anchor.map(|block| ed.terminator(block)));
    let at = match ed.node(inst) {
        // Nothing would stop it, and it would hold a register throughout the function.
        Node::Vconst { .. } | Node::Symbol { .. } => ed.terminator(before),
        _ => ed.hoisted(inst, &inputs),
    };
    if at == inst {
        return false;
    }
    for operand in operands {
        if !ed.flow.dominates(ed.block_of(operand), ed.block_of(at)) {
            ed.move_before(operand, at);
            ed.mark(operand, Marks::SHARED);
            ed.revisit(operand);
        }
    }
    ed.move_before(inst, at);
    ed.resolve_operands(inst);
    true
}

/// Whether the instruction is a short one in a loop that has others inside it. Those would do without
/// a register for the sake of an instruction that seldom runs.
fn is_beside_loops(ed: &Editor, inst: Inst) -> bool {
    use Opcode::{Iadd, Icmp, Ishl, Isub, Sshr, Ushr};
    matches!(ed.opcode(inst), Iadd | Isub | Ishl | Ushr | Sshr | Icmp)
        && ed.flow.order.innermost(ed.block_of(inst)).is_some_and(|lp| lp.height > 0)
}
