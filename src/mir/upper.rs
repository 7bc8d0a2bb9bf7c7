//! What is known of the upper bits of an integer register.
//!
//! A fact describes all 64 bits, and follows from the instruction that wrote them, never from a
//! CLIF opcode. It lasts because moves, spills and reloads copy all 64.

use regalloc2::RegClass;

use super::{Reg, Size};
use crate::ir::Extension;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Upper {
    /// At least this many top bits are zero.
    zeros: u8,
    /// At least this many top bits are alike. Never less than 1, nor than `zeros`.
    signs: u8,
}

impl Upper {
    pub const UNKNOWN: Self = Self { zeros: 0, signs: 1 };

    /// No bit above the low `bits` is set.
    pub fn fits(bits: u32) -> Self {
        let zeros = 64 - bits.min(64) as u8;
        Self { zeros, signs: zeros.max(1) }
    }

    /// The low `bits`, extended.
    pub fn extended(ext: Extension, bits: u32) -> Self {
        match ext {
            Extension::None => Self::UNKNOWN,
            Extension::Zero => Self::fits(bits),
            Extension::Sign => Self { zeros: 0, signs: 65 - bits as u8 },
        }
    }

    /// Of the register that a load fills, if that is for integers.
    #[inline]
    pub fn loaded(dst: Reg, size: Size, signed: bool) -> Option<(Reg, Self)> {
        let ext = if signed { Extension::Sign } else { Extension::Zero };
        (dst.class() == RegClass::Int).then(|| (dst, Self::extended(ext, size.bits())))
    }

    pub fn constant(value: i64) -> Self {
        let (zeros, ones) = (value.leading_zeros() as u8, value.leading_ones() as u8);
        Self { zeros, signs: zeros.max(ones) }
    }

    /// How many low bits may be set.
    pub fn width(self) -> u32 {
        64 - u32::from(self.zeros)
    }

    /// Holds of either register, and of their bitwise or and exclusive or.
    pub fn either(self, other: Self) -> Self {
        Self { zeros: self.zeros.min(other.zeros), signs: self.signs.min(other.signs) }
    }

    /// Holds of the bitwise and of the registers.
    pub fn and(self, other: Self) -> Self {
        let zeros = self.zeros.max(other.zeros);
        Self { zeros, signs: self.signs.min(other.signs).max(zeros) }
    }

    /// What remains when an instruction of this size writes the result. On both targets a 32-bit
    /// write clears the upper half; nothing is assumed of a narrower one.
    pub fn written_as(self, size: Size) -> Self {
        match size {
            Size::S64 => self,
            Size::S32 => Self::fits(self.width().min(32)),
            Size::S8 | Size::S16 | Size::S128 | Size::S256 => Self::UNKNOWN,
        }
    }

    /// Only as much as some extend could use, so that a fact about a loop settles in few rounds.
    pub fn coarsened(self) -> Self {
        let round = |count: u8| [57, 56, 49, 48, 33, 32].into_iter().find(|&step| step <= count);
        Self { zeros: round(self.zeros).unwrap_or(0), signs: round(self.signs).unwrap_or(1) }
    }

    /// Whether extending the low `bits` would leave the register as it is.
    pub fn is_extended(self, ext: Extension, bits: u32) -> bool {
        let needed = Self::extended(ext, bits);
        self.zeros >= needed.zeros && self.signs >= needed.signs
    }
}
