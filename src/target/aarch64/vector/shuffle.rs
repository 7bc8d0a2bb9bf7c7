//! The shuffle masks that one instruction carries out.

use super::opcode::VectorBinaryOp::{self, Trn1, Trn2, Uzp1, Uzp2, Zip1, Zip2};
use super::opcode::VectorUnaryOp::{self, Rev16, Rev32, Rev64};
use crate::ir::Type;
use crate::ir::types::{I8X16, I16X8, I32X4, I64X2};

/// `isle/aarch64/vector/inst.isle` describes the variants.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Motion {
    Keep,
    Duplicate { ty: Type, index: i64 },
    Reverse { op: VectorUnaryOp, ty: Type },
    Permute { op: VectorBinaryOp, ty: Type },
    Window { start: i64 },
    Insert { ty: Type, to: i64, from: i64 },
}

/// The instruction for a mask over one or two operands. With one, an index counts modulo 16.
pub(super) fn motion(mask: [u8; 16], operands: usize) -> Option<Motion> {
    let mask = mask.map(|byte| usize::from(byte) % (16 * operands));
    [I64X2, I32X4, I16X8, I8X16].into_iter().find_map(|ty| {
        let (count, size) = (ty.lane_count() as usize, ty.lane_type().bytes() as usize);
        let source = |lane: usize| mask[lane * size] / size;
        if (0..16).any(|byte| mask[byte] != source(byte / size) * size + byte % size) {
            return None;
        }
        let moves = |from: &dyn Fn(usize) -> usize| {
            (0..count).all(|lane| source(lane) == from(lane) % (count * operands))
        };
        let first = source(0);
        let mut changed = (0..count).filter(|&lane| source(lane) != lane);
        let Some(to) = changed.next() else { return Some(Motion::Keep) };

        if first < count && moves(&|_| first) {
            return Some(Motion::Duplicate { ty, index: first as i64 });
        }
        for (op, bytes) in [(Rev16, 2), (Rev32, 4), (Rev64, 8)] {
            if bytes > size && moves(&|lane| lane ^ (bytes / size - 1)) {
                return Some(Motion::Reverse { op, ty });
            }
        }
        for (second, [zip, unzip, transpose]) in [(0, [Zip1, Uzp1, Trn1]), (1, [Zip2, Uzp2, Trn2])]
        {
            let op = if moves(&|lane| lane % 2 * count + (second * count + lane) / 2) {
                zip
            } else if moves(&|lane| 2 * lane + second) {
                unzip
            } else if moves(&|lane| lane % 2 * count + (lane & !1) + second) {
                transpose
            } else {
                continue;
            };
            return Some(Motion::Permute { op, ty });
        }
        if first < count && moves(&|lane| first + lane) {
            return Some(Motion::Window { start: (first * size) as i64 });
        }
        let from = source(to).checked_sub(count * (operands - 1))?;
        changed.next().is_none().then_some(Motion::Insert { ty, to: to as i64, from: from as i64 })
    })
}
