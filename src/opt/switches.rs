//! Replaces a `br_table` that has few cases by comparisons.
//!
//! A jump through a table takes seven or eight instructions, and a comparison with its branch two.
//! No table is read any more, so there is no index to clamp against misprediction.

use smallvec::SmallVec;

use super::Editor;
use crate::ir::types::{I8, I32};
use crate::ir::{Inst, IntCC, Node, Opcode, Value};

/// The most comparisons that replace a table.
const MAX_CASES: usize = 4;

/// Neighbouring entries that lead the same way, which is not the default's.
struct Case {
    first: u32,
    last: u32,
    /// The position of their edge.
    edge: u32,
}

/// `None` if the table stays.
pub(super) fn to_comparisons(ed: &mut Editor, branch: Inst, index: Value) -> Option<()> {
    let (&default, entries) = ed.table(branch).split_last()?;
    let cases = cases(entries, default)?;
    // Front ends subtract the first case from the index, which a comparison does for nothing.
    let (x, bias) = match ed.node(index) {
        Node::Binary { op: op @ (Opcode::Iadd | Opcode::Isub), x, y }
            if let Some(value) = ed.constant(y) =>
        {
            (x, if op == Opcode::Isub { value as u32 } else { (value as u32).wrapping_neg() })
        }
        _ => (index, 0),
    };

    ed.fired("fold_table_to_comparisons", branch);
    let (origin, mut block) = (ed.origin(branch), ed.block_of(branch));
    let (edges, is_cold) = (ed.take_edges(block), ed.is_cold(block));
    ed.hold(index);
    for Case { first, last, edge } in cases {
        let (at, start) = (ed.terminator(block), ed.int(I32, first.wrapping_add(bias).into()));
        let test = if first == last {
            Node::Icmp { cc: IntCC::Equal, x, y: start }
        } else {
            let offset = Node::Binary { op: Opcode::Isub, x, y: start };
            let x = if first == 0 { index } else { ed.insert(at, I32, offset) };
            Node::Icmp {
                cc: IntCC::UnsignedLessThanOrEqual,
                x,
                y: ed.int(I32, (last - first).into()),
            }
        };
        let (is_hit, next) = (ed.insert(at, I8, test), ed.add_block(is_cold));
        ed.set_terminator(block, Node::Brif { x: is_hit }, origin);
        ed.copy_edge(block, edges[edge as usize]);
        ed.add_edge(block, next);
        ed.set_terminator(next, Node::Jump, origin);
        block = next;
    }
    ed.set_terminator(block, Node::Jump, origin);
    ed.copy_edge(block, edges[default as usize]);
    edges.into_iter().for_each(|edge| ed.drop_edge(edge));
    ed.let_go(index);
    Some(())
}

/// `None` if they are too many.
fn cases(entries: &[u32], default: u32) -> Option<SmallVec<[Case; MAX_CASES]>> {
    let mut cases = SmallVec::<[Case; MAX_CASES]>::new();
    for (&edge, at) in entries.iter().zip(0..) {
        match cases.last_mut() {
            _ if edge == default => {}
            Some(case) if case.last + 1 == at && case.edge == edge => case.last = at,
            _ => cases.push(Case { first: at, last: at, edge }),
        }
        if cases.len() > MAX_CASES {
            return None;
        }
    }
    Some(cases)
}
