//! A parameter whose every edge passes the same expression of the same values becomes that
//! expression, where an access can fold it.
//!
//! The values at its leaves are used in every predecessor, so they dominate the block too.

use crate::ir::{Inst, Node, Value};
use crate::opt::Editor;

/// How deep the expressions are compared.
const MAX_DEPTH: u8 = 4;

pub(super) fn sink(ed: &mut Editor) {
    let flow = ed.flow.clone();
    for &block in flow.blocks().iter().filter(|&&block| flow.order.header(block) != Some(block)) {
        let mut found = Vec::new();
        let [first, others @ ..] = ed.incoming(block) else { continue };
        for (position, &param) in ed.params(block).iter().enumerate() {
            let model = ed.argument(*first, position);
            let alike = |arg| arg != model && ed.uses(arg) == 1 && same(ed, model, arg, MAX_DEPTH);
            if !others.is_empty()
                && ed.uses(model) == 1
                && others.iter().all(|&edge| alike(ed.argument(edge, position)))
            {
                found.push((param, model));
            }
        }
        let at = ed.first_inst(block);
        for &(param, model) in &found {
            ed.fired("fold_param_of_twins", at);
            ed.subject = Some(param);
            let rebuilt = copy(ed, at, model);
            ed.retire(param);
            ed.alias(param, rebuilt);
        }
        if !found.is_empty() {
            ed.compact_params(block);
        }
    }
}

fn same(ed: &Editor, a: Value, b: Value, depth: u8) -> bool {
    if ed.resolve(a) == ed.resolve(b) {
        return true;
    }
    if depth == 0 || ed.ty(a) != ed.ty(b) || !is_pure(ed, a) {
        return false;
    }
    let same = |a, b| same(ed, a, b, depth - 1);
    match (ed.node(a), ed.node(b)) {
        (Node::Unary { op, x }, Node::Unary { op: other, x: p }) => op == other && same(x, p),
        (Node::Binary { op, x, y }, Node::Binary { op: other, x: p, y: q }) if op == other => {
            same(x, p) && same(y, q) || ed.node(a).swapped().is_some() && same(x, q) && same(y, p)
        }
        _ => false,
    }
}

fn is_pure(ed: &Editor, value: Value) -> bool {
    !ed.ty(value).is_vector() && ed.ty(value).bits() <= 64 && ed.opcode(value).is_pure()
}

/// The value before `at`: itself where it is available there, and otherwise a copy. What `same`
/// accepted bounds the depth.
fn copy(ed: &mut Editor, at: Inst, value: Value) -> Value {
    if ed.flow.dominates(ed.block_of(value), ed.block_of(at)) {
        return value;
    }
    let node = match ed.node(value) {
        Node::Unary { op, x } => Node::Unary { op, x: copy(ed, at, x) },
        Node::Binary { op, x, y } => Node::Binary { op, x: copy(ed, at, x), y: copy(ed, at, y) },
        constant => constant,
    };
    ed.make(at, ed.ty(value), node)
}
