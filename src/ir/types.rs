//! The types of values.

use std::fmt;

/// A lane's kind in the low four bits, and the logarithm of the number of lanes above them.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Type(u8);

/// In a kind, this bit marks a float, and the three below it are one more than the logarithm of
/// its bytes.
const FLOAT: u8 = 8;
const SIZE: u8 = 7;
const KIND: u8 = FLOAT | SIZE;

/// The type of an instruction that has no result.
pub(crate) const INVALID: Type = Type(0);
pub(crate) const I8: Type = Type(1);
pub(crate) const I16: Type = Type(2);
pub(crate) const I32: Type = Type(3);
pub(crate) const I64: Type = Type(4);
pub(crate) const I128: Type = Type(5);
pub(crate) const F16: Type = Type(FLOAT | I16.0);
pub(crate) const F32: Type = Type(FLOAT | I32.0);
pub(crate) const F64: Type = Type(FLOAT | I64.0);
pub(crate) const F128: Type = Type(FLOAT | I128.0);
pub(crate) const I8X8: Type = I8.times(8);
pub(crate) const I16X4: Type = I16.times(4);
pub(crate) const I32X2: Type = I32.times(2);
pub(crate) const F32X2: Type = F32.times(2);
pub(crate) const I8X16: Type = I8.times(16);
pub(crate) const I16X8: Type = I16.times(8);
pub(crate) const I32X4: Type = I32.times(4);
pub(crate) const I64X2: Type = I64.times(2);
pub(crate) const F32X4: Type = F32.times(4);
pub(crate) const F64X2: Type = F64.times(2);

impl Type {
    /// The integer of this many bits.
    pub fn int(bits: u16) -> Option<Self> {
        matches!(bits, 8 | 16 | 32 | 64 | 128).then(|| Self(bits.ilog2() as u8 - 2))
    }

    const fn times(self, lanes: u32) -> Self {
        Self(self.0 + ((lanes.ilog2() as u8) << 4))
    }

    /// The type with this many times the lanes, if that has at most 16 bytes.
    pub fn by(self, lanes: u32) -> Option<Self> {
        (lanes.is_power_of_two() && lanes <= 16 / self.bytes()).then(|| self.times(lanes))
    }

    /// The vector of these lanes that has so many bytes. Only the vectorizer asks for 32.
    pub fn filling(self, bytes: u32) -> Self {
        self.lane_type().times(bytes / self.lane_type().bytes())
    }

    /// Whether it is a vector of 256 bits.
    #[inline]
    pub fn is_double(self) -> bool {
        self.bits() == 256
    }

    #[inline]
    pub fn lane_type(self) -> Self {
        Self(self.0 & KIND)
    }

    #[inline]
    pub fn lane_count(self) -> u32 {
        1 << (self.0 >> 4)
    }

    #[inline]
    pub fn lane_bits(self) -> u32 {
        4 << (self.0 & SIZE) & !7
    }

    #[inline]
    pub fn bits(self) -> u32 {
        self.lane_bits() << (self.0 >> 4)
    }

    #[inline]
    pub fn bytes(self) -> u32 {
        self.bits() / 8
    }

    /// Whether it is a scalar integer.
    #[inline]
    pub fn is_int(self) -> bool {
        (I8.0..=I128.0).contains(&self.0)
    }

    #[inline]
    pub fn is_vector(self) -> bool {
        self.0 > KIND
    }

    /// A number that no other type has.
    pub fn code(self) -> u8 {
        self.0
    }

    /// The same lanes, which have 16 bits or more, as floats.
    pub fn as_float(self) -> Self {
        Self(self.0 | FLOAT)
    }

    /// The same lanes, as integers.
    pub fn as_int(self) -> Self {
        Self(self.0 & !FLOAT)
    }
}

/// Whether the type is one of i8 to i64.
#[inline]
pub(crate) fn is_word(ty: Type) -> bool {
    matches!(ty, I8 | I16 | I32 | I64)
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}", if self.0 & FLOAT == 0 { 'i' } else { 'f' }, self.lane_bits())?;
        if self.is_vector() { write!(f, "x{}", self.lane_count()) } else { Ok(()) }
    }
}

impl fmt::Debug for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
