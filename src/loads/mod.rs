//! Merges neighbouring accesses to the pieces of one value.
//!
//! Only accesses that cannot trap take part, since one that may trap keeps its exact bytes, and
//! only where nothing that traps or touches those bytes stands between them.

mod copy;
mod gather;
mod scatter;

use cranelift_codegen::ir::{Endianness, Inst, MemFlags, MemFlagsData, Type};

use crate::clif::{Access, Editor, is_word};

pub(crate) fn merge(ed: &mut Editor) {
    if ed.count(|op| op.can_load()) > 1 {
        gather::merge_loads(ed);
    }
    if ed.count(|op| op.can_store()) > 1 {
        scatter::merge_stores(ed);
        copy::merge_copies(ed);
    }
}

/// Whether the access may be replaced by one to other bytes.
pub(crate) fn is_malleable(ed: &Editor, access: Access) -> bool {
    let flags = ed.func.dfg.mem_flags[access.flags];
    is_word(access.ty)
        && flags.notrap()
        && flags.endianness(Endianness::Little) == Endianness::Little
}

/// The flags of an access that stands in for malleable ones: what they all have, but for `aligned`.
/// There are none for accesses of different alias regions.
pub(crate) fn common_flags(ed: &mut Editor, pieces: &[Access]) -> Option<MemFlags> {
    let table = &mut ed.func.dfg.mem_flags;
    let all =
        |test: &dyn Fn(MemFlagsData) -> bool| pieces.iter().all(|piece| test(table[piece.flags]));
    let mut flags = MemFlagsData::new().with_notrap();
    if all(&|flags| flags.readonly()) {
        flags = flags.with_readonly();
    }
    if all(&|flags| flags.can_move()) {
        flags = flags.with_can_move();
    }
    let region = table[pieces[0].flags].alias_region();
    if !all(&|flags| flags.alias_region() == region) {
        return None;
    }
    table.insert(flags.with_alias_region(region)).ok()
}

/// Finds the runs of accesses that `step` accepts, with no other access or effect between them.
/// Along each it offers `merge` stretches of these `lengths`, which ascend, the longest first.
fn merge_runs<S: Copy>(
    ed: &mut Editor,
    step: fn(&Editor, Inst) -> Option<S>,
    lengths: &[usize],
    merge: fn(&mut Editor, &[S]) -> Option<()>,
) {
    let (mut runs, mut run) = (Vec::new(), Vec::new());
    for inst in ed.insts() {
        let op = ed.opcode(inst);
        if let Some(step) = (op.can_load() || op.can_store()).then(|| step(ed, inst)).flatten() {
            run.push(step);
        } else if !run.is_empty() && (op.can_load() || ed.has_effect(inst)) {
            // A terminator is an effect, so every run ends here.
            if run.len() >= lengths[0] {
                runs.push(run.clone());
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
fn join(ed: &mut Editor, pieces: &mut [Piece]) -> Option<Whole> {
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
    let flags = common_flags(ed, &pieces.iter().map(|piece| piece.access).collect::<Vec<_>>())?;
    Some(Whole { access: Access { ty, flags, ..first.access }, shift: low.shift, order })
}
