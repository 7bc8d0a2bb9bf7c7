//! The extern terms of `isle/x64/vector/shuffles.isle`, where each is described.

use crate::ir::{Bytes, Type};
use crate::isel::Lowering;
use crate::target::x64::X64;

fn mask_of(index: impl Fn(u8) -> u8) -> Bytes {
    Bytes::from_le_bytes(std::array::from_fn(|at| index(at as u8)))
}

fn map(mask: Bytes, change: impl Fn(u8) -> u8) -> Bytes {
    Bytes::from_le_bytes(mask.to_le_bytes().map(change))
}

impl Lowering<'_, X64> {
    pub(in crate::target::x64) fn first_only(&self, mask: Bytes) -> Bytes {
        map(mask, |index| if index < 16 { index } else { 0x80 })
    }

    pub(in crate::target::x64) fn exchanged(&self, mask: Bytes) -> Bytes {
        map(mask, |index| index ^ 16)
    }

    pub(in crate::target::x64) fn folded(&self, mask: Bytes) -> Bytes {
        map(mask, |index| index % 16)
    }

    pub(in crate::target::x64) fn interleaved(&self, lane: Type, start: i64) -> Bytes {
        let size = lane.bytes() as u8;
        mask_of(|at| start as u8 + at / size % 2 * 16 + at / size / 2 * size + at % size)
    }

    pub(in crate::target::x64) fn in_a_row(&self, mask: Bytes) -> Bytes {
        mask_of(|at| mask as u8 + at)
    }

    pub(in crate::target::x64) fn selectors(&self, indices: i64, base: i64) -> Option<i64> {
        (0..4).try_fold(0, |fields, at| {
            let field = (indices >> (8 * at) & 0xff) - (base >> (8 * at) & 0xff);
            (0..4).contains(&field).then(|| fields | field << (2 * at))
        })
    }

    pub(in crate::target::x64) fn blended(&self, lanes: Bytes) -> Option<i64> {
        (0..8).zip(lanes.to_le_bytes()).try_fold(0, |bits, (at, lane)| {
            (lane % 8 == at).then(|| bits | i64::from(lane / 8) << at)
        })
    }
}
