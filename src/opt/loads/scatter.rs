//! Stores of the pieces of one value, or of constants, become one store where the last of them was.

use smallvec::SmallVec;

use super::{Piece, is_malleable, join, merge_runs};
use crate::ir::types::INVALID;
use crate::ir::{Access, Block, Endianness, Extension, Inst, Node, Opcode, Value, is_word};
use crate::opt::Editor;

/// How many casts and shifts are looked through to find the value that a piece is of.
const MAX_DEPTH: usize = 4;

#[derive(Clone, Copy)]
struct Store {
    inst: Inst,
    access: Access,
    source: Source,
}

#[derive(Clone, Copy)]
enum Source {
    Constant(i64),
    /// The bits of a value from this one on.
    Bits(Value, u32),
}

pub(super) fn merge_stores(ed: &mut Editor, blocks: &[Block]) {
    merge_runs(ed, blocks, store, &[2, 3, 4, 5, 6, 7, 8], merge);
}

fn store(ed: &Editor, inst: Inst) -> Option<Store> {
    let Node::Store { order, x, access } = ed.node(inst) else { return None };
    is_malleable(order, access).then(|| Store {
        inst,
        access,
        source: source(ed, x, access.ty.bits()),
    })
}

/// Where the low `bits` of the value come from.
fn source(ed: &Editor, mut value: Value, bits: u32) -> Source {
    let mut shift = 0;
    for _ in 0..MAX_DEPTH {
        let (x, count) = match ed.node(value) {
            Node::Int { value } if shift == 0 => return Source::Constant(value),
            Node::Unary { op: Opcode::Ireduce | Opcode::Uextend | Opcode::Sextend, x } => (x, 0),
            Node::Binary { op: Opcode::Ushr | Opcode::Sshr, x, y } => match ed.constant(y) {
                Some(count) => (x, count as u32 % ed.ty(x).bits()),
                None => break,
            },
            Node::Binary { op: Opcode::Band, x, y }
                if ed.constant(y).is_some_and(|mask| (mask >> shift).trailing_ones() >= bits) =>
            {
                (x, 0)
            }
            _ => break,
        };
        if !is_word(ed.ty(x)) || shift + count + bits > ed.ty(x).bits() {
            break;
        }
        (value, shift) = (x, shift + count);
    }
    Source::Bits(ed.resolve(value), shift)
}

fn merge(ed: &mut Editor, stores: &[Store]) -> Option<()> {
    let bytes: u32 = stores.iter().map(|store| store.access.ty.bytes()).sum();
    if !matches!(bytes, 2 | 4 | 8) {
        return None;
    }
    let lowest = stores.iter().map(|store| store.access.offset).min()?;
    let mut pieces = SmallVec::<[Piece; 8]>::new();
    let mut constant = 0;
    for &Store { access, source, .. } in stores {
        let shift = match (source, stores[0].source) {
            (Source::Bits(value, shift), Source::Bits(first, _)) if value == first => shift,
            (Source::Constant(value), Source::Constant(_)) => {
                let shift = 8 * Some(access.offset.abs_diff(lowest)).filter(|&bytes| bytes < 8)?;
                constant |= Extension::Zero.apply(access.ty.bits(), value) << shift;
                shift
            }
            _ => return None,
        };
        pieces.push(Piece { access, shift });
    }
    let whole = join(ed, &mut pieces)?;
    let (at, ty) = (stores.last()?.inst, whole.access.ty);

    let mut x = match stores[0].source {
        // A constant that needs all 64 bits costs more to make than a second store does.
        Source::Constant(_) => {
            i32::try_from(Extension::Sign.apply(ty.bits(), constant)).ok()?;
            ed.int(ty, constant)
        }
        Source::Bits(mut x, _) => {
            if whole.shift > 0 {
                x = ed.with_constant(at, Opcode::Ushr, x, whole.shift.into());
            }
            ed.resize(at, Extension::None, ty, x)
        }
    };
    if whole.order == Endianness::Big {
        x = ed.unary(at, Opcode::Bswap, ty, x);
    }
    ed.fired("fold_merge_stores", at);
    ed.insert(at, INVALID, Node::Store { order: Endianness::Little, x, access: whole.access });
    for store in stores {
        ed.remove(store.inst);
    }
    Some(())
}
