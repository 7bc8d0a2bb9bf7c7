//! Replaces a short branch in a loop by selects.

use smallvec::SmallVec;

use super::Editor;
use crate::ir::{Block, Edge, Inst, Node, Opcode, Value, is_word};

/// How many instructions the two arms of a branch may have together, and how many selects may
/// replace it.
const MAX_SPECULATED: usize = 2;
const MAX_SELECTS: usize = 2;
/// How many values of a loop a condition is traced through. If it needs more, the branch stays.
const MAX_CHAIN: usize = 48;

/// One side of a branch, up to the edge that leads to where the sides meet.
struct Arm {
    insts: SmallVec<[Inst; 4]>,
    edge: Edge,
}

/// Runs both arms, which have no effects, and passes on the values of the one that was meant.
pub(super) fn to_selects(ed: &mut Editor, block: Block, condition: Value) -> Option<()> {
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
