//! Selects of constants on one condition differ by a constant if their arms are as far apart.
//!
//! Cranelift's optimizer pushes an add into both arms, which hides that `a[s + 1]` and `a[s + 3]`
//! have one index. This gives the add back.

use std::collections::hash_map::Entry;

use cranelift_codegen::ir::Opcode;
use rustc_hash::FxHashMap;

use crate::clif::{Editor, Extension, Node};

pub(super) fn share(ed: &mut Editor) {
    let mut seen = FxHashMap::default();
    for inst in ed.find(|op| op == Opcode::Select) {
        let Node::Ternary { x: condition, y, z, .. } = ed.node_at(inst) else {
            continue;
        };
        let (Some(taken), Some(other)) = (ed.constant(y), ed.constant(z)) else { continue };
        let value = ed.func.dfg.first_result(inst);
        let ty = ed.ty(value);
        let distance = Extension::Sign.apply(ty.bits(), taken.wrapping_sub(other));
        match seen.entry((ed.block_at(inst), ed.resolve(condition), ty, distance)) {
            Entry::Vacant(entry) => drop(entry.insert((value, taken))),
            Entry::Occupied(entry) => {
                let &(first, its_taken) = entry.get();
                ed.fired("fold_select_from_select", inst);
                ed.subject = Some(value);
                let y = ed.make_constant(inst, ty, taken.wrapping_sub(its_taken));
                let new = ed.make(inst, ty, Node::Binary { op: Opcode::Iadd, x: first, y });
                ed.replace(value, new);
            }
        }
    }
}
