//! A parameter whose every edge passes the same expression of the same values becomes that
//! expression, where an access can fold it.
//!
//! The values at its leaves are used in every predecessor, so they dominate the block too.

use cranelift_codegen::ir::{Inst, Value};

use crate::clif::{Editor, Node};

/// How deep the expressions are compared.
const MAX_DEPTH: u8 = 4;

pub(super) fn sink(ed: &mut Editor) {
    let flow = ed.flow;
    for &block in flow.order.blocks() {
        let ([first, others @ ..], []) = flow.entries_and_back_edges(block) else { continue };
        for position in (0..ed.func.dfg.num_block_params(block)).rev() {
            let dfg = &ed.func.dfg;
            let Some(model) = first.argument(dfg, position) else { continue };
            let alike = |arg| arg != model && ed.uses(arg) == 1 && same(ed, model, arg, MAX_DEPTH);
            if others.is_empty()
                || ed.uses(model) != 1
                || !others.iter().all(|edge| edge.argument(dfg, position).is_some_and(alike))
                || !ed.flow.may_change_params(block)
            {
                continue;
            }
            let param = dfg.block_params(block)[position];
            let at = ed.func.layout.first_inst(block).expect("a block has a terminator");
            ed.fired("fold_param_of_twins", at);
            ed.subject = Some(param);
            let rebuilt = copy(ed, at, model);
            // It may be one of the arguments, which are about to lose their only use.
            ed.hold(rebuilt);
            ed.remove_param(block, position);
            ed.alias(param, rebuilt);
            ed.let_go(rebuilt);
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
        (Node::Int { value: a }, Node::Int { value: b }) => a == b,
        (Node::Unary { op, x }, Node::Unary { op: other, x: p }) => op == other && same(x, p),
        (Node::Binary { op, x, y }, Node::Binary { op: other, x: p, y: q }) if op == other => {
            same(x, p) && same(y, q) || ed.node(a).swapped().is_some() && same(x, q) && same(y, p)
        }
        _ => false,
    }
}

fn is_pure(ed: &Editor, value: Value) -> bool {
    let dfg = &ed.func.dfg;
    let scalar = !ed.ty(value).is_vector() && ed.ty(value).bits() <= 64;
    ed.inst_of(value).is_some_and(|inst| {
        scalar
            && dfg.inst_results(inst).len() == 1
            && !ed.has_effect(inst)
            && dfg.insts[inst].memflags().is_none()
    })
}

/// The value before `at`: itself where it is available there, and otherwise a copy. What `same`
/// accepted bounds the depth.
fn copy(ed: &mut Editor, at: Inst, value: Value) -> Value {
    if ed.flow.domtree.block_dominates(ed.block_of(value), ed.block_at(at)) {
        return value;
    }
    let node = match ed.node(value) {
        Node::Unary { op, x } => Node::Unary { op, x: copy(ed, at, x) },
        Node::Binary { op, x, y } => Node::Binary { op, x: copy(ed, at, x), y: copy(ed, at, y) },
        constant => constant,
    };
    ed.make(at, ed.ty(value), node)
}
