//! The numbers that fit in an instruction, and the shortest way to build those that do not.

use smallvec::SmallVec;

use super::opcode::MoveOp;
use crate::mir::Size;

/// The `sh:imm12` field of an add or subtract: twelve bits, shifted left by 0 or 12.
pub(super) fn arithmetic(value: i64) -> Option<u32> {
    if value & !0xfff == 0 {
        Some(value as u32)
    } else {
        (value & !0xff_f000 == 0).then_some(1 << 12 | value as u32 >> 12)
    }
}

/// The `N:immr:imms` field of a logical operation, for the low `size` bits of the value. They must
/// repeat an element of 2 to 64 bits that is one rotated run of ones.
pub(super) fn logical(size: Size, value: i64) -> Option<u32> {
    let value = match size {
        Size::S64 => value as u64,
        _ => u64::from(value as u32) * 0x1_0000_0001,
    };
    let run_starts = value & !value.rotate_left(1);
    let period = 64u32.checked_div(run_starts.count_ones())?;
    if !period.is_power_of_two() || value.rotate_left(period) != value {
        return None;
    }
    let start = run_starts.trailing_zeros();
    let ones = value.rotate_right(start).trailing_ones();
    // The period is written in unary above the length of the run.
    let imms = ((2 * period).wrapping_neg() | (ones - 1)) & 63;
    Some((period / 64) << 12 | ((period - start) % period) << 6 | imms)
}

/// The `imm8` field of an `fmov`: a sign, an exponent from -3 to 4, and four bits of fraction.
pub(super) fn float(size: Size, bits: i64) -> Option<u32> {
    let (fraction_bits, bias) = if size == Size::S64 { (52, 1023) } else { (23, 127) };
    let sign = bits >> (size.bits() - 1) & 1;
    let exponent = (bits >> fraction_bits & (2 * bias + 1)) - bias;
    let fits = bits.trailing_zeros() >= fraction_bits - 4 && (-3..=4).contains(&exponent);
    fits.then_some(
        (sign << 7 | ((exponent - 1) & 7) << 4 | bits >> (fraction_bits - 4) & 15) as u32,
    )
}

/// The offset in units of `size`, if it is a whole number of them.
fn units(offset: i64, size: Size) -> Option<i64> {
    (offset % i64::from(size.bytes()) == 0).then_some(offset >> size.log2_bytes())
}

/// The `imm12` field of a load or store.
pub(super) fn scaled_offset(offset: i64, size: Size) -> Option<u32> {
    units(offset, size).filter(|units| (0..4096).contains(units)).map(|units| units as u32)
}

/// The `imm9` field of a load or store.
pub(super) fn unscaled_offset(offset: i64) -> Option<u32> {
    (-256..256).contains(&offset).then_some(offset as u32 & 0x1ff)
}

pub(super) fn is_offset(offset: i64, size: Size) -> bool {
    scaled_offset(offset, size).or(unscaled_offset(offset)).is_some()
}

/// The `imm7` field of a load or store of two registers, each of this size.
pub(super) fn pair_offset(offset: i64, size: Size) -> Option<u32> {
    units(offset, size).filter(|units| (-64..64).contains(units)).map(|units| units as u32 & 0x7f)
}

/// One instruction of the sequence that builds a constant.
#[derive(Clone, Copy, Debug)]
pub(super) enum Step {
    /// `chunk` counts 16 bits at a time.
    Move { op: MoveOp, size: Size, bits: u16, chunk: u32 },
    /// A logical immediate, joined to zero.
    Pattern { size: Size, value: i64 },
}

/// Starts from the value that one instruction makes and that has the most 16-bit chunks right, and
/// then corrects the others.
pub(super) fn steps(value: i64) -> SmallVec<[Step; 4]> {
    let size = if value >> 32 == 0 { Size::S32 } else { Size::S64 };
    if let Ok(bits) = u16::try_from(value) {
        return smallvec::smallvec![Step::Move { op: MoveOp::Movz, size, bits, chunk: 0 }];
    }
    let chunk_of = |of: i64, chunk: u32| (of >> (16 * chunk)) as u16;
    let wrong = |start: i64| {
        (0..size.bits() / 16).filter(move |&chunk| chunk_of(start, chunk) != chunk_of(value, chunk))
    };
    let with_chunk = |of: i64, chunk: u32, bits: u16| {
        of & !(0xffff << (16 * chunk)) | i64::from(bits) << (16 * chunk)
    };

    let (op, fill) = match wrong(-1).count() < wrong(0).count() {
        true => (MoveOp::Movn, -1),
        false => (MoveOp::Movz, 0),
    };
    let chunk = wrong(fill).next().unwrap_or(0);
    let mut first = Step::Move { op, size, bits: chunk_of(value ^ fill, chunk), chunk };
    let mut start = with_chunk(fill, chunk, chunk_of(value, chunk));

    let mut try_pattern = |size, pattern: i64| {
        if wrong(pattern).count() < wrong(start).count() && logical(size, pattern).is_some() {
            (first, start) = (Step::Pattern { size, value: pattern }, pattern);
        }
    };
    try_pattern(size, value);
    if wrong(fill).count() > 2 {
        for chunk in 0..4 {
            try_pattern(size, i64::from(chunk_of(value, chunk)).wrapping_mul(0x1_0001_0001_0001));
            for bits in [0, 0xffff, chunk_of(value, chunk ^ 2)] {
                try_pattern(size, with_chunk(value, chunk, bits));
            }
        }
    }

    let keep = |chunk| Step::Move { op: MoveOp::Movk, size, bits: chunk_of(value, chunk), chunk };
    std::iter::once(first).chain(wrong(start).map(keep)).collect()
}
