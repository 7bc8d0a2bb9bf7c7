//! Removes the branches and conditional traps whose condition is a constant, the short branches in
//! loops that a `select` can replace, small tables, and zeros that an edge need not pass.

use super::{Editor, selects, switches};
use crate::ir::{Edge, Inst, IntCC, Node, Opcode, is_word};

pub(crate) fn simplify_branches(ed: &mut Editor) {
    for trap in ed.find(&[Opcode::Trapz, Opcode::Trapnz]) {
        follow_constant(ed, trap);
    }
    let (flow, mut changed) = (ed.flow.clone(), false);
    for &block in flow.blocks() {
        let branch = ed.terminator(block);
        changed |= follow_constant(ed, branch)
            || match ed.node(branch) {
                Node::BrTable { x, .. } => switches::to_comparisons(ed, branch, x).is_some(),
                Node::Brif { x } if flow.order.depth(block) > 0 && is_word(ed.ty(x)) => {
                    selects::to_selects(ed, block, x).is_some()
                }
                _ => false,
            };
    }
    if changed {
        ed.reanalyze();
    }
    for branch in ed.find(&[Opcode::BrTable]) {
        switches::complete(ed, branch);
    }
    for branch in ed.find(&[Opcode::Brif]) {
        pass_on_zero(ed, branch);
    }
}

/// Where a parameter has just been found to be zero, it need not be given a zero. It gets itself, which
/// costs nothing. Even on a mispredicted path that is a value that it had, so its facts hold.
fn pass_on_zero(ed: &mut Editor, branch: Inst) -> Option<()> {
    let Node::Brif { x: condition } = ed.node(branch) else { return None };
    let (param, side) = match ed.node(condition) {
        Node::Icmp { cc: IntCC::Equal, x, y } if ed.constant(y)? == 0 => (x, 0),
        Node::Icmp { cc: IntCC::NotEqual, x, y } if ed.constant(y)? == 0 => (x, 1),
        _ => (condition, 1),
    };
    let (param, if_zero) = (ed.resolve(param), ed.edges(ed.block_of(branch))[side]);
    let (home, position) = ed.as_param(param)?;
    let onward = |edge: Edge| <[Edge; 1]>::try_from(ed.edges(ed.target(edge))).ok().map(|[it]| it);
    let is_private = ed.incoming(ed.target(if_zero)).len() == 1 && ed.target(if_zero) != home;
    let edge = if is_private { onward(if_zero)? } else { if_zero };
    // The zero may go by way of a join, which does nothing else with it.
    let at = if ed.target(edge) == home {
        position
    } else {
        let passed = ed.argument(onward(edge).filter(|&it| ed.target(it) == home)?, position);
        ed.as_param(passed).filter(|it| it.0 == ed.target(edge) && ed.uses(passed) == 1)?.1
    };
    (ed.constant(ed.argument(edge, at))? == 0).then(|| {
        ed.fired("fold_zero_for_zero", ed.branch(edge));
        ed.set_argument(edge, at, param);
    })
}

/// If the instruction tests a constant, leaves just the way that it goes. Returns whether an edge
/// may have gone.
pub(super) fn follow_constant(ed: &mut Editor, inst: Inst) -> bool {
    let position = match ed.node(inst) {
        Node::CondTrap { op, x, .. } => {
            if ed.constant(x).is_some_and(|value| (value == 0) == (op == Opcode::Trapnz)) {
                ed.remove(inst);
            }
            None
        }
        Node::Brif { x } => ed.constant(x).map(|value| usize::from(value == 0)),
        Node::BrTable { x, len } => ed
            .constant(x)
            .map(|index| ed.table(inst)[(index as u32).min(len as u32) as usize] as usize),
        _ => None,
    };
    position.map(|position| ed.func.keep_edge(ed.edges(ed.block_of(inst))[position])).is_some()
}
