//! The vectors that one `movi`, `mvni` or `fmov` makes from eight bits.

use crate::mir::Size::{self, S8, S16, S32, S64};
use crate::target::aarch64::immediate::float;

/// The word, less its register, that sets the two halves of a register to these bits.
pub(super) fn encode(low: u64, high: u64) -> Option<u32> {
    let full = low == high;
    if !full && high != 0 {
        return None;
    }
    let word = |op: u32, cmode: u32, imm8: u32| {
        let fields = op << 29 | (imm8 >> 5) << 16 | cmode << 12 | (imm8 & 31) << 5;
        0x0f00_0400 | u32::from(full) << 30 | fields
    };
    let double = || float(S64, low as i64).filter(|_| full);
    let single = || float(S32, repeated(S32, low)? as i64);
    (byte_mask(low).map(|imm8| word(1, 0b1110, imm8)))
        .or_else(|| repeated(S8, low).map(|imm8| word(0, 0b1110, imm8 as u32)))
        .or_else(|| shifted(low).map(|(cmode, imm8)| word(0, cmode, imm8)))
        .or_else(|| shifted(!low).map(|(cmode, imm8)| word(1, cmode, imm8)))
        .or_else(|| single().map(|imm8| word(0, 0b1111, imm8)))
        .or_else(|| double().map(|imm8| word(1, 0b1111, imm8)))
}

/// The lane of this size that the bits repeat.
fn repeated(lane: Size, bits: u64) -> Option<u64> {
    (bits.rotate_left(lane.bits()) == bits).then(|| bits >> (64 - lane.bits()))
}

/// One bit for each byte, if every byte is all zeros or all ones.
fn byte_mask(bits: u64) -> Option<u32> {
    bits.to_be_bytes().into_iter().try_fold(0, |mask, byte| {
        matches!(byte, 0 | 0xff).then_some(mask << 1 | u32::from(byte & 1))
    })
}

/// The `cmode` and the byte that give each lane, with zeros or ones shifted in below the byte.
fn shifted(bits: u64) -> Option<(u32, u32)> {
    const FORMS: [(u32, Size, u32, u64); 8] = [
        (0b0000, S32, 0, 0),
        (0b0010, S32, 8, 0),
        (0b0100, S32, 16, 0),
        (0b0110, S32, 24, 0),
        (0b1000, S16, 0, 0),
        (0b1010, S16, 8, 0),
        (0b1100, S32, 8, 0xff),
        (0b1101, S32, 16, 0xffff),
    ];
    FORMS.into_iter().find_map(|(cmode, size, shift, rest)| {
        let lane = repeated(size, bits)?;
        (lane & !(0xff << shift) == rest).then_some((cmode, (lane >> shift) as u32))
    })
}
