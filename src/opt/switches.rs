//! Replaces a `br_table` that has few cases by comparisons, and completes one that has nearly all.
//!
//! A jump through a table takes six or seven instructions, and a comparison with its branch two.
//! Where no table is read any more, there is no index to clamp against misprediction.

use smallvec::SmallVec;

use super::Editor;
use crate::ir::types::{I8, I32};
use crate::ir::{Extension, Inst, IntCC, Node, Opcode, Value};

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
    let (x, bias) = without_bias(ed, index);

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

/// Adds entries for the default to a table, where that spares an instruction and at most doubles it.
pub(super) fn complete(ed: &mut Editor, branch: Inst) {
    let Node::BrTable { x: index, .. } = ed.node(branch) else { return };
    let old = ed.table(branch);
    // An index below the first case would wrap, and so take the default too.
    let (index, before) = match without_bias(ed, index) {
        (x, first) if (1..old.len()).contains(&(first as usize)) && ed.uses(index) == 1 => {
            (x, first as usize)
        }
        _ => (index, 0),
    };
    // With an entry for each index, selection needs no clamp.
    let reach = before + old.len()..2 * old.len();
    let len = greatest(ed, index).filter(|it| reach.contains(it)).map_or(reach.start, |it| it + 1);
    if len > old.len() {
        let mut entries = vec![old[old.len() - 1]; len];
        entries[before..][..old.len()].copy_from_slice(old);
        ed.fired("fold_longer_table", branch);
        ed.set_node(branch, Node::BrTable { x: index, len: len as i64 - 1 });
        ed.set_table(branch, entries.into());
    }
}

/// Front ends subtract the first case from the index. These are the two operands.
fn without_bias(ed: &Editor, index: Value) -> (Value, u32) {
    match ed.node(index) {
        Node::Binary { op: op @ (Opcode::Iadd | Opcode::Isub), x, y }
            if let Some(value) = ed.constant(y) =>
        {
            (x, if op == Opcode::Isub { value as u32 } else { (value as u32).wrapping_neg() })
        }
        _ => (index, 0),
    }
}

/// The most that a mask or a byte allows.
fn greatest(ed: &Editor, index: Value) -> Option<usize> {
    match ed.node(index) {
        Node::Binary { op: Opcode::Band, y, .. } => Some(ed.constant(y)? as u32 as usize),
        Node::Unary { op: Opcode::Uextend, x } if ed.ty(x) == I8 => Some(u8::MAX.into()),
        Node::Load { ext: Extension::Zero, access, .. } if access.ty == I8 => Some(u8::MAX.into()),
        _ => None,
    }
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
