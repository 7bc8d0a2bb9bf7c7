//! Finds the instruction that already computes an expression.

use cranelift_codegen::ir::{Inst, Opcode, Type, Value};
use rustc_hash::FxHashMap;

use super::node::commutes;
use super::{Graph, Node};

/// The latest instruction seen for each pure unary or binary expression. It may since have been
/// removed, and need not dominate the place that asks.
pub(super) struct Numbering(FxHashMap<Key, Inst>);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    ty: Type,
    op: Opcode,
    operands: [Operand; 2],
}

/// Equal constants are the same operand, whichever instruction makes them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Operand {
    Value(Value),
    Constant(i64),
}

impl Numbering {
    pub fn new(graph: &Graph) -> Self {
        let insts = graph.find(is_numbered);
        let mut numbering =
            Self(FxHashMap::with_capacity_and_hasher(2 * insts.len(), <_>::default()));
        for inst in insts.into_iter().rev() {
            let result = graph.result(inst).expect("each of them has one result");
            numbering.insert(graph, graph.ty(result), graph.node_at(inst), inst);
        }
        numbering
    }

    pub fn get(&self, graph: &Graph, ty: Type, node: Node) -> Option<Inst> {
        self.0.get(&key(graph, ty, node)?).copied()
    }

    pub fn insert(&mut self, graph: &Graph, ty: Type, node: Node, inst: Inst) {
        if let Some(key) = key(graph, ty, node) {
            self.0.insert(key, inst);
        }
    }
}

/// Whether the passes build such instructions often enough to look for them first.
pub(super) fn is_numbered(op: Opcode) -> bool {
    use Opcode::*;
    matches!(op, Uextend | Sextend | Iadd | Isub | Imul | Ishl | Smulhi | Umulhi)
}

fn key(graph: &Graph, ty: Type, node: Node) -> Option<Key> {
    let operand = |value| match graph.node(value) {
        Node::Int { value } => Operand::Constant(value),
        _ => Operand::Value(graph.resolve(value)),
    };
    let (op, mut operands) = match node {
        // An extend of a constant depends on the constant's type too.
        Node::Unary { op, x } => (op, [Operand::Value(graph.resolve(x)); 2]),
        Node::Binary { op, x, y } => (op, [operand(x), operand(y)]),
        _ => return None,
    };
    if commutes(op) {
        operands.sort();
    }
    is_numbered(op).then_some(Key { ty, op, operands })
}
