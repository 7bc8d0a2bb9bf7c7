//! Neighbouring pieces that are loaded only to be stored side by side are copied at once.
//!
//! The one load stands where the first load stood, and the one store where the last store did. So
//! nothing else may touch memory between the two, and no store may change what a later load reads.

use smallvec::SmallVec;

use super::{Piece, is_malleable, join, merge_runs};
use crate::analysis::may_overlap;
use crate::ir::types::INVALID;
use crate::ir::{Access, Block, Endianness, Extension, Inst, Node, Value};
use crate::opt::Editor;

/// From two pieces to eight, each loaded and stored.
const LENGTHS: [usize; 7] = [4, 6, 8, 10, 12, 14, 16];

#[derive(Clone, Copy)]
struct Step {
    inst: Inst,
    access: Access,
    /// What is loaded or stored. It has one use.
    value: Value,
    stores: bool,
}

pub(super) fn merge_copies(ed: &mut Editor, blocks: &[Block]) {
    merge_runs(ed, blocks, step, &LENGTHS, merge);
}

fn step(ed: &Editor, inst: Inst) -> Option<Step> {
    let (order, access, value, stores) = match ed.node(inst) {
        Node::Load { order, access, .. } => (order, access, inst, false),
        Node::Store { order, access, x } => (order, access, ed.resolve(x), true),
        _ => return None,
    };
    (is_malleable(order, access) && ed.uses(value) == 1).then_some(Step {
        inst,
        access,
        value,
        stores,
    })
}

fn merge(ed: &mut Editor, steps: &[Step]) -> Option<()> {
    let stores = || steps.iter().enumerate().filter(|(_, step)| step.stores);
    let lowest = stores().map(|(_, store)| store.access.offset).min()?;
    let (mut read, mut written) = (SmallVec::<[Piece; 8]>::new(), SmallVec::<[Piece; 8]>::new());
    for (position, store) in stores() {
        let (before, after) = steps.split_at(position);
        let load = before.iter().find(|load| !load.stores && load.value == store.value)?;
        let is_changed =
            |later: &Step| !later.stores && may_overlap(ed, store.access, later.access);
        if load.access.ty != store.access.ty || after.iter().any(is_changed) {
            return None;
        }
        let shift = 8 * Some(store.access.offset.abs_diff(lowest)).filter(|&bytes| bytes < 8)?;
        read.push(Piece { access: load.access, shift });
        written.push(Piece { access: store.access, shift });
    }
    if 2 * written.len() != steps.len() {
        return None;
    }
    let (from, to) = (join(ed, &mut read)?, join(ed, &mut written)?);
    let (first, last, order) = (steps[0].inst, steps.last()?.inst, Endianness::Little);
    if from.order != order {
        return None;
    }

    ed.fired("fold_merge_copies", last);
    ed.subject = None;
    let load = Node::Load { order, ext: Extension::None, access: from.access };
    let x = ed.insert_value(first, from.access.ty, load);
    ed.insert(last, INVALID, Node::Store { order, x, access: to.access });
    for (_, store) in stores() {
        ed.remove(store.inst);
    }
    Some(())
}
