//! A set of integers of one width, described three ways at once: known bits, an unsigned range and
//! a signed range. A value is in the set if all three allow it.

use std::fmt;

use super::{Trust, transfer};
use crate::ir::{Extension, IntCC, Opcode};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Fact {
    pub(super) bits: u32,
    /// The bits that are known clear, within the width.
    pub(super) zeros: u64,
    /// The bits that are known set.
    pub(super) ones: u64,
    pub(super) umin: u64,
    pub(super) umax: u64,
    pub(super) smin: i64,
    pub(super) smax: i64,
}

/// The low `bits` bits, for 0 to 64.
pub(super) fn mask(bits: u32) -> u64 {
    u64::MAX.checked_shr(64 - bits).unwrap_or(0)
}

impl Fact {
    pub fn any(bits: u32) -> Self {
        let (umax, smax) = (mask(bits), mask(bits - 1) as i64);
        Self { bits, zeros: 0, ones: 0, umin: 0, umax, smin: !smax, smax }
    }

    /// The one value that has the low bits of `value`.
    pub fn constant(bits: u32, value: i64) -> Self {
        let (u, s) = (value as u64 & mask(bits), Extension::Sign.apply(bits, value));
        Self { bits, zeros: !u & mask(bits), ones: u, umin: u, umax: u, smin: s, smax: s }
    }

    pub(super) fn from_bits(bits: u32, zeros: u64, ones: u64) -> Self {
        Self { zeros: zeros & mask(bits), ones: ones & mask(bits), ..Self::any(bits) }
    }

    /// Also within `low..=high`, once those are wrapped to the width.
    pub(super) fn within(mut self, (low, high): (i128, i128)) -> Self {
        if high.checked_sub(low).is_none_or(|span| span > mask(self.bits).into()) {
            return self;
        }
        let (low, high) =
            (Self::constant(self.bits, low as i64), Self::constant(self.bits, high as i64));
        if low.umin <= high.umin {
            (self.umin, self.umax) = (self.umin.max(low.umin), self.umax.min(high.umin));
        }
        if low.smin <= high.smin {
            (self.smin, self.smax) = (self.smin.max(low.smin), self.smax.min(high.smin));
        }
        self
    }

    /// Lets each description sharpen the others. A set that proves empty belongs to code that never
    /// runs, of which anything is true; nothing is claimed of it.
    pub(super) fn sharpened(mut self) -> Self {
        let (all, sign) = (mask(self.bits), 1 << (self.bits - 1));
        let signed = |value: u64| Extension::Sign.apply(self.bits, value as i64);
        let (least, most) = (self.ones, !self.zeros & all);
        self.umin = self.umin.max(least);
        self.umax = self.umax.min(most);
        self.smin = self.smin.max(signed(least | most & sign));
        self.smax = self.smax.min(signed(most & !sign | least & sign));

        // A range on one side of the sign bit reads the same either way.
        if (self.smin < 0) == (self.smax < 0) {
            self.umin = self.umin.max(self.smin as u64 & all);
            self.umax = self.umax.min(self.smax as u64 & all);
        }
        if self.umin & sign == self.umax & sign {
            self.smin = self.smin.max(signed(self.umin));
            self.smax = self.smax.min(signed(self.umax));
        }
        // The ends of a range share its leading bits.
        let shared = all & !mask(64 - (self.umin ^ self.umax).leading_zeros());
        self.ones |= self.umin & shared;
        self.zeros |= !self.umin & shared;

        let empty = self.umin > self.umax || self.smin > self.smax || self.zeros & self.ones != 0;
        if empty { Self::any(self.bits) } else { self }
    }

    /// Holds of a value of either set.
    pub fn join(self, other: Self) -> Self {
        Self {
            bits: self.bits,
            zeros: self.zeros & other.zeros,
            ones: self.ones & other.ones,
            umin: self.umin.min(other.umin),
            umax: self.umax.max(other.umax),
            smin: self.smin.min(other.smin),
            smax: self.smax.max(other.smax),
        }
    }

    /// Holds of a value of both sets.
    pub fn meet(self, other: Self) -> Self {
        let both = Self {
            bits: self.bits,
            zeros: self.zeros | other.zeros,
            ones: self.ones | other.ones,
            umin: self.umin.max(other.umin),
            umax: self.umax.min(other.umax),
            smin: self.smin.max(other.smin),
            smax: self.smax.min(other.smax),
        };
        both.sharpened()
    }

    /// Whether this fact holds of every value that the other allows.
    pub fn covers(self, other: Self) -> bool {
        self.join(other) == self
    }

    /// What is known of `x` once `x cc y` has been found true, `self` being what was known before.
    pub(super) fn given(mut self, cc: IntCC, y: Self) -> Self {
        use IntCC::*;
        let before = self;
        match cc {
            Equal => return self.meet(y),
            NotEqual if y.umin == y.umax && y.smin == y.smax => {
                self.umin = self.umin.saturating_add((self.umin == y.umin).into());
                self.umax = self.umax.saturating_sub((self.umax == y.umin).into());
                self.smin = self.smin.saturating_add((self.smin == y.smin).into());
                self.smax = self.smax.saturating_sub((self.smax == y.smin).into());
            }
            NotEqual => {}
            UnsignedLessThan => self.umax = self.umax.min(y.umax.saturating_sub(1)),
            UnsignedLessThanOrEqual => self.umax = self.umax.min(y.umax),
            UnsignedGreaterThan => self.umin = self.umin.max(y.umin.saturating_add(1)),
            UnsignedGreaterThanOrEqual => self.umin = self.umin.max(y.umin),
            SignedLessThan => self.smax = self.smax.min(y.smax.saturating_sub(1)),
            SignedLessThanOrEqual => self.smax = self.smax.min(y.smax),
            SignedGreaterThan => self.smin = self.smin.max(y.smin.saturating_add(1)),
            SignedGreaterThanOrEqual => self.smin = self.smin.max(y.smin),
        }
        if self == before { self } else { self.sharpened() }
    }

    /// What is known of `x` once `x + y` has been found not to carry.
    pub(super) fn given_no_carry(mut self, y: Self) -> Self {
        self.umax = self.umax.min(mask(self.bits) - y.umin);
        self.sharpened()
    }

    /// The least and greatest value, read as unsigned under `Zero` and otherwise as signed.
    pub fn range(self, ext: Extension) -> (i128, i128) {
        match ext {
            Extension::Zero => (self.umin.into(), self.umax.into()),
            Extension::Sign | Extension::None => (self.smin.into(), self.smax.into()),
        }
    }

    /// Whether the value equals the extension of its low `bits`.
    pub fn fits(self, ext: Extension, bits: u32) -> bool {
        let ((low, high), (min, max)) = (self.range(ext), Self::any(bits.min(64)).range(ext));
        min <= low && high <= max
    }

    /// What data flow alone tells of an operation on such a value, whose result has this width.
    pub fn after(self, op: Opcode, bits: u32) -> Self {
        transfer::unary(op, bits, self)
    }

    /// The same with a second operand.
    pub fn with(self, op: Opcode, y: Self) -> Self {
        transfer::binary(op, self, y, Trust::Always)
    }

    pub fn is_nonnegative(self) -> bool {
        self.smin >= 0
    }

    /// The bits that may be set.
    pub fn possible_ones(self) -> u64 {
        !self.zeros & mask(self.bits)
    }

    pub fn as_constant(self) -> Option<i64> {
        (self.smin == self.smax).then_some(self.smin)
    }

    /// The range in words, for a front end's author.
    pub fn describe(self, ext: Extension) -> impl fmt::Display {
        fmt::from_fn(move |f| match self.range(ext) {
            range if range == Self::any(self.bits).range(ext) => write!(f, "any i{}", self.bits),
            (low, high) => write!(f, "anything from {low} to {high}"),
        })
    }
}
