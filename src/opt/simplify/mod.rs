//! What needs more than one instruction in view, but no facts: parameters that always get one value,
//! branches on constants, loads and stores that change nothing, and work that a loop repeats.
//!
//! One walk in order does it all. Whatever it replaces, the users of that come later, and are folded
//! and numbered again when the walk finds an alias among their operands.

mod hoist;
mod memory;
mod params;
mod steady;

use super::Editor;
use crate::ir::types::I8;
use crate::ir::{Block, Inst, Marks, Node, Opcode, Set};
pub(crate) use hoist::hoist_anchored;
use hoist::{hoist, may_hoist_from};
use memory::Accesses;
pub(super) use params::forward_at_join;

/// How often the walk is repeated because branches went, which may decide parameters and so more
/// branches.
const MAX_ROUNDS: usize = 3;
/// How many dominators of a test are searched for an equal one.
const MAX_LOOKED_BACK: usize = 12;

pub(crate) fn simplify(ed: &mut Editor) {
    for _ in 0..MAX_ROUNDS {
        params::forward(ed);
        let accesses = Accesses::new(ed);
        let mut walk = Walk { accesses, unreached: Set::default(), has_cut: false };
        for &block in ed.flow.clone().blocks() {
            walk.block(ed, block);
        }
        if !walk.has_cut {
            return;
        }
        ed.reanalyze();
    }
}

/// Forgets the hints, and does the folding that they held back.
pub(crate) fn expire_hints(ed: &mut Editor) {
    if !std::mem::take(&mut ed.has_hints) {
        return;
    }
    for &block in ed.flow.clone().blocks() {
        ed.for_insts(block, |ed, inst| {
            let marks = ed.marks(inst);
            ed.set_marks(inst, marks.without(Marks::HINTS));
            if ed.resolve_operands(inst) || marks.has_any(Marks::HINTS) {
                ed.revisit(inst);
            }
        });
    }
}

struct Walk {
    accesses: Accesses,
    unreached: Set<Block>,
    /// Whether an edge has been removed. That leaves what the flow says of dominance true.
    has_cut: bool,
}

impl Walk {
    fn block(&mut self, ed: &mut Editor, block: Block) {
        if self.has_cut && self.is_cut_off(ed, block) {
            self.unreached.insert(block);
            return ed.take_edges(block).into_iter().for_each(|edge| ed.drop_edge(edge));
        }
        forward_at_join(ed, block);
        self.accesses.enter(ed, block);
        let may_hoist = may_hoist_from(ed, block);
        ed.for_insts(block, |ed, inst| self.inst(ed, inst, may_hoist));
        self.accesses.leave(block);
    }

    fn is_cut_off(&self, ed: &Editor, block: Block) -> bool {
        let Some(parent) = ed.flow.dominators.parent(block) else { return false };
        let mut sources = ed.incoming(block).iter().map(|&edge| ed.source(edge));
        self.unreached.contains(parent) || sources.all(|from| ed.flow.dominates(block, from))
    }

    fn inst(&mut self, ed: &mut Editor, inst: Inst, may_hoist: bool) {
        if ed.is_dead(inst) {
            ed.log.because(crate::report::UNUSED);
            return ed.remove(inst);
        }
        let is_stale = ed.resolve_operands(inst);
        if ed.is_pure(inst) {
            // A load is worth another look, as a twin may have been hoisted in the meantime.
            if may_hoist && hoist(ed, inst, None) || is_stale || ed.opcode(inst) == Opcode::Load {
                ed.revisit(inst);
            }
            return;
        }
        if is_stale {
            ed.revisit(inst);
        }
        if ed.is_live(inst) {
            repeat_answer(ed, inst);
            self.has_cut |= super::branches::follow_constant(ed, inst);
        }
        if ed.is_live(inst) && ed.settings.follows_memory {
            self.accesses.pass(ed, inst);
        }
    }
}

/// Gives a test the answer of a branch on the same condition, if that decides the only way to it. No
/// value learns of this, so a misprediction of the first is as one of both.
fn repeat_answer(ed: &mut Editor, test: Inst) {
    let (Node::Brif { x } | Node::CondTrap { x, .. }) = ed.node(test) else { return };
    if ed.uses(x) == 1 || ed.is_constant(x) {
        return;
    }
    let above = std::iter::successors(Some(ed.block_of(test)), |&it| ed.flow.dominators.parent(it));
    let answer = above.take(MAX_LOOKED_BACK).take_while(|&it| it != ed.block_of(x)).find_map(|block| {
        let &[edge] = ed.incoming(block) else { return None };
        let is_same = matches!(ed.node(ed.branch(edge)), Node::Brif { x: its } if ed.resolve(its) == ed.resolve(x));
        is_same.then(|| ed.edges(ed.source(edge))[0] == edge)
    });
    if let Some(truth) = answer {
        ed.fired("fold_repeated_test", test);
        let constant = ed.int(I8, truth.into());
        ed.set_operand(test, 0, constant);
    }
}
