//! Merges neighbouring accesses to the pieces of one value.
//!
//! Only accesses that cannot trap take part, since one that may trap keeps its exact bytes, and
//! only where nothing that traps or touches those bytes stands between them.

mod copy;
mod gather;
mod scatter;

use smallvec::SmallVec;

use super::Editor;
use crate::ir::{Access, Block, Endianness, Inst, Node, Opcode, Type, is_word};

pub(crate) fn merge(ed: &mut Editor) {
    let (mut loads, mut stores) = (Vec::new(), Vec::new());
    for &block in ed.flow.blocks() {
        let (mut loaded, mut stored) = (0, 0);
        for inst in
            ed.insts(block).filter(|&it| matches!(ed.opcode(it), Opcode::Load | Opcode::Store))
        {
            match ed.node(inst) {
                Node::Load { order, access, .. } => loaded += u32::from(is_piece(order, access)),
                Node::Store { order, access, .. } => stored += u32::from(is_piece(order, access)),
                _ => {}
            }
        }
        loads.extend((loaded > 1).then_some(block));
        stores.extend((stored > 1).then_some(block));
    }
    gather::merge_loads(ed, &loads);
    scatter::merge_stores(ed, &stores);
    copy::merge_copies(ed, &stores);
}

fn is_piece(order: Endianness, access: Access) -> bool {
    is_malleable(order, access) && access.ty.bits() < 64
}

/// Whether the access may be replaced by one to other bytes.
pub(super) fn is_malleable(order: Endianness, access: Access) -> bool {
    is_word(access.ty) && access.flags.notrap() && order == Endianness::Little
}

/// Finds the runs of accesses that `step` accepts, with no other access or effect between them.
/// Along each it offers `merge` stretches of these `lengths`, which ascend, the longest first.
fn merge_runs<S: Copy>(
    ed: &mut Editor,
    blocks: &[Block],
    step: fn(&Editor, Inst) -> Option<S>,
    lengths: &[usize],
    merge: fn(&mut Editor, &[S]) -> Option<()>,
) {
    let (mut runs, mut run) = (Vec::new(), SmallVec::<[S; 16]>::new());
    for inst in blocks.iter().flat_map(|&block| ed.insts(block)) {
        let op = ed.opcode(inst);
        if let Some(step) = (op.can_load() || op.can_store()).then(|| step(ed, inst)).flatten() {
            run.push(step);
        } else if !run.is_empty() && (op.can_load() || ed.has_effect(inst)) {
            // A terminator is an effect, so every run ends here.
            if run.len() >= lengths[0] {
                runs.push(run.to_vec());
            }
            run.clear();
        }
    }
    for run in runs {
        let mut rest = &run[..];
        while !rest.is_empty() {
            let mut stretches = lengths.iter().rev().filter_map(|&len| rest.get(..len));
            let merged = stretches.find(|stretch| merge(ed, stretch).is_some());
            rest = &rest[merged.map_or(1, <[S]>::len)..];
        }
    }
}

/// A part of a value in memory: where it lies, and at which bit of the value it starts.
#[derive(Clone, Copy)]
struct Piece {
    access: Access,
    shift: u32,
}

/// The one access that a set of pieces amounts to.
struct Whole {
    access: Access,
    /// The bit of the value at which it starts.
    shift: u32,
    order: Endianness,
}

/// The access that has exactly the bytes of the pieces, if they are consecutive parts of the value
/// and lie in memory in one of the two byte orders.
fn join(ed: &Editor, pieces: &mut [Piece]) -> Option<Whole> {
    pieces.sort_by_key(|piece| piece.shift);
    let (low, high) = (*pieces.first()?, *pieces.last()?);
    let ty = Type::int((high.shift + high.access.ty.bits() - low.shift).try_into().ok()?)?;
    let neighbours = |distance: &dyn Fn(Piece) -> i64| {
        pieces.windows(2).all(|pair| {
            ed.resolve(pair[0].access.addr) == ed.resolve(pair[1].access.addr)
                && pair[0].shift + pair[0].access.ty.bits() == pair[1].shift
                && i64::from(pair[0].access.offset) + distance(pair[0])
                    == pair[1].access.offset.into()
        })
    };
    let (order, first) = if pieces.len() < 2 || !is_word(ty) {
        return None;
    } else if neighbours(&|piece| piece.access.ty.bytes().into()) {
        (Endianness::Little, low)
    } else if pieces.len() == ty.bytes() as usize && neighbours(&|_| -1) {
        (Endianness::Big, high)
    } else {
        return None;
    };
    let flags =
        pieces.iter().try_fold(low.access.flags, |flags, it| flags.common(it.access.flags))?;
    Some(Whole { access: Access { ty, flags, ..first.access }, shift: low.shift, order })
}
