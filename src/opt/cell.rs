//! Bytes of memory that a [`Variable`] stands in for.

use super::Editor;
use super::variable::Variable;
use crate::ir::{Access, Endianness, Extension, Inst, Node, Opcode, Type, Value};

/// The access, if the instruction is a load or store that does no more than move its bytes.
pub(super) fn plain_access(ed: &Editor, inst: Inst) -> Option<Access> {
    match ed.node(inst) {
        Node::Load { order, access, .. } | Node::Store { order, access, .. } => {
            (order == Endianness::Little && !access.flags.volatile()).then_some(access)
        }
        _ => None,
    }
}

/// What the bytes of a plain access are once it has run, as a value of the type.
pub(super) fn contents(ed: &mut Editor, inst: Inst, ty: Type) -> Value {
    let (at, value, access) = match ed.node(inst) {
        Node::Store { x, access, .. } => (inst, x, access),
        Node::Load { access, .. } => (ed.next_inst(inst).expect("it ends no block"), inst, access),
        _ => unreachable!("it is a plain access"),
    };
    let value = ed.resize(at, Extension::None, access.ty, value);
    cast(ed, at, ty, value)
}

/// What the load gives if it finds these bytes, computed before `at`.
pub(super) fn as_loaded(ed: &mut Editor, at: Inst, load: Inst, bytes: Value) -> Value {
    let Node::Load { ext, access, .. } = ed.node(load) else { unreachable!("it is a load") };
    let value = cast(ed, at, access.ty, bytes);
    ed.resize(at, ext, ed.ty(load), value)
}

fn cast(ed: &mut Editor, at: Inst, ty: Type, x: Value) -> Value {
    if ed.ty(x) == ty { x } else { ed.unary(at, Opcode::Bitcast, ty, x) }
}

/// Sets the variable by the stores among the accesses, and replaces the loads by it. They are plain,
/// touch the same bytes and come in the order of the code. The stores stay.
pub(super) fn forward(ed: &mut Editor, variable: &mut Variable, ty: Type, accesses: &[Inst]) {
    let mut loads = Vec::new();
    let mut latest = None;
    for &inst in accesses {
        let block = ed.block_of(inst);
        if ed.opcode(inst) == Opcode::Store && ed.is_live(inst) {
            let value = contents(ed, inst, ty);
            variable.set(ed, block, value);
            latest = Some((block, value));
        } else if ed.is_live(inst) {
            let stored = latest.filter(|&(home, _)| home == block).map(|(_, value)| value);
            stored.into_iter().for_each(|value| ed.hold(value));
            loads.push((inst, stored));
        }
    }
    for (load, stored) in loads {
        if ed.is_live(load) {
            let block = ed.block_of(load);
            let value = stored.unwrap_or_else(|| variable.at_start(ed, block));
            let value = as_loaded(ed, load, load, value);
            ed.replace(load, value);
        }
        stored.into_iter().for_each(|value| ed.let_go(value));
    }
}
