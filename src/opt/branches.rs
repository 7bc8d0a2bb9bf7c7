//! Removes the branches and conditional traps whose condition is a constant, the short branches in
//! loops that a `select` can replace, small tables, and zeros that an edge need not pass.

use smallvec::SmallVec;

use super::{Editor, switches};
use crate::ir::{Block, Edge, Inst, IntCC, Node, Opcode, Value, is_word};

/// How many instructions the two arms of a branch may have together, and how many selects may
/// replace it.
const MAX_SPECULATED: usize = 2;
const MAX_SELECTS: usize = 2;
/// How many values of a loop a condition is traced through. If it needs more, the branch stays.
const MAX_CHAIN: usize = 48;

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
                    to_selects(ed, block, x).is_some()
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

/// One side of a branch, up to the edge that leads to where the sides meet.
struct Arm {
    insts: SmallVec<[Inst; 4]>,
    edge: Edge,
}

/// Runs both arms, which have no effects, and passes on the values of the one that was meant.
fn to_selects(ed: &mut Editor, block: Block, condition: Value) -> Option<()> {
    let [yes, no] = [0, 1].map(|position| arm(ed, ed.edges(block)[position]));
    let (yes, no, branch) = (yes?, no?, ed.terminator(block));
    let pairs = SmallVec::<[_; 8]>::from_iter(ed.arguments(yes.edge).zip(ed.arguments(no.edge)));
    let differing = || pairs.iter().filter(|(a, b)| a != b);
    if ed.target(yes.edge) != ed.target(no.edge)
        || yes.insts.len() + no.insts.len() > MAX_SPECULATED
        || differing().count() > MAX_SELECTS
        || !differing().all(|&(a, _)| is_word(ed.ty(a)))
        || waits_for_load(ed, block, condition, ed.target(yes.edge), &pairs)
    {
        return None;
    }
    ed.fired("fold_branch_to_select", branch);
    yes.insts.iter().chain(&no.insts).for_each(|&inst| ed.move_before(inst, branch));
    let edge = ed.func.add_edge(block, ed.target(yes.edge));
    for (y, z) in pairs {
        let select = Node::Ternary { op: Opcode::Select, x: condition, y, z };
        let value = if y == z { y } else { ed.func.insert(branch, ed.ty(y), select) };
        ed.append_argument(edge, value);
    }
    ed.keep_edge(edge);
    Some(())
}

/// Whether the condition needs a load whose address follows from what the branch chose on an earlier
/// trip. A select would make each trip wait for that load, where a predicted branch runs ahead.
fn waits_for_load(
    ed: &Editor,
    block: Block,
    condition: Value,
    join: Block,
    pairs: &[(Value, Value)],
) -> bool {
    let Some(lp) = ed.flow.order.innermost(block) else { return false };
    let mut chain = vec![(ed.resolve(condition), false)];
    for next in 0..MAX_CHAIN {
        let Some(&(value, is_address)) = chain.get(next) else { return false };
        let is_address = is_address || ed.opcode(value).can_load();
        let mut reach = |value| {
            let is_inside = ed.flow.order.contains(lp, ed.block_of(value));
            if is_inside && !chain.contains(&(value, is_address)) {
                chain.push((value, is_address));
            }
        };
        match (ed.as_param(value), ed.inst_of(value)) {
            (Some((home, at)), _) if home == join && is_address && pairs[at].0 != pairs[at].1 => {
                return true;
            }
            (Some((home, at)), _) => {
                ed.incoming(home)
                    .iter()
                    .take(MAX_CHAIN)
                    .for_each(|&edge| reach(ed.argument(edge, at)));
            }
            (_, Some(inst)) => ed.for_args(inst, reach),
            _ => {}
        }
    }
    true
}

fn arm(ed: &Editor, edge: Edge) -> Option<Arm> {
    use Opcode::*;
    let (block, mut insts) = (ed.target(edge), SmallVec::new());
    if ed.is_cold(block) {
        return None;
    }
    let is_private =
        ed.flow.order.same_loop(block, ed.source(edge)) && ed.incoming(block) == [edge];
    if !ed.params(block).is_empty() || !is_private {
        return Some(Arm { insts, edge });
    }
    for inst in ed.insts(block).take(MAX_SPECULATED + 1) {
        match ed.opcode(inst) {
            Jump => return Some(Arm { insts, edge: ed.edges(block)[0] }),
            Iadd | Isub | Band | Bor | Bxor | Ishl | Ushr | Sshr | Uextend | Sextend | Ireduce
                if is_word(ed.ty(inst)) =>
            {
                insts.push(inst);
            }
            _ => return None,
        }
    }
    None
}
