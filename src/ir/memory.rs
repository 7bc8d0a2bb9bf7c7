//! What an access to memory touches, and what it promises.

use std::fmt;
use std::num::NonZeroU8;

use super::{Type, Value};

/// The bytes that a load or store touches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Access {
    pub addr: Value,
    pub offset: i32,
    /// The type of the bytes in memory, which the value's own type may exceed.
    pub ty: Type,
    pub flags: MemFlags,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct MemFlags {
    /// `None` if the access cannot fault, where it stands.
    pub trap: Option<TrapCode>,
    /// An access with no region may touch any.
    pub region: Option<Region>,
    promises: u8,
}

/// Two accesses of different regions never touch the same byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Region(NonZeroU8);

impl Region {
    /// The input's region of this index. Past the 255th, a region is forgotten, which only loses
    /// what it promised.
    pub fn new(index: usize) -> Option<Self> {
        NonZeroU8::new(u8::try_from(index + 1).ok()?).map(Self)
    }

    pub fn index(self) -> usize {
        usize::from(self.0.get() - 1)
    }
}

impl MemFlags {
    const READONLY: u8 = 1;
    const CAN_MOVE: u8 = 2;
    const VOLATILE: u8 = 4;

    pub fn with_readonly(self, readonly: bool) -> Self {
        self.with(Self::READONLY, readonly)
    }

    pub fn with_can_move(self, can_move: bool) -> Self {
        self.with(Self::CAN_MOVE, can_move)
    }

    pub fn with_volatile(self, volatile: bool) -> Self {
        self.with(Self::VOLATILE, volatile)
    }

    fn with(self, promise: u8, holds: bool) -> Self {
        Self { promises: self.promises & !promise | if holds { promise } else { 0 }, ..self }
    }

    /// Whether the access shows only in the bytes that it moves. A volatile one counts as one that may
    /// trap, and so keeps its exact bytes and its place among effects, used or not.
    pub fn notrap(self) -> bool {
        self.trap.is_none() && !self.volatile()
    }

    /// The access is made as written. No other stands in for it, nor it for another.
    pub fn volatile(self) -> bool {
        self.promises & Self::VOLATILE != 0
    }

    /// The bytes do not change from this access on.
    pub fn readonly(self) -> bool {
        self.promises & Self::READONLY != 0
    }

    /// What it promises holds wherever its address is known.
    pub fn can_move(self) -> bool {
        self.promises & Self::CAN_MOVE != 0
    }

    /// Whether a load with these flags is a function of its address alone.
    pub fn is_pure(self) -> bool {
        self.notrap() && self.readonly() && self.can_move()
    }

    /// Only two different regions are known apart.
    pub fn may_share_region(self, other: Self) -> bool {
        self.region.zip(other.region).is_none_or(|(a, b)| a == b)
    }

    /// The flags of one access that stands in for two that cannot trap, if their region is the same.
    pub fn common(self, other: Self) -> Option<Self> {
        let promises = self.promises & other.promises;
        (self.region == other.region).then_some(Self { promises, ..self })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Endianness {
    Little,
    Big,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum AtomicRmwOp {
    Add,
    Sub,
    And,
    Nand,
    Or,
    Xor,
    Xchg,
    Umin,
    Umax,
    Smin,
    Smax,
}

/// Why an instruction traps, in Cranelift's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TrapCode(pub NonZeroU8);

impl TrapCode {
    pub const STACK_OVERFLOW: Self = Self::of(251);
    pub const INTEGER_OVERFLOW: Self = Self::of(252);
    pub const HEAP_OUT_OF_BOUNDS: Self = Self::of(253);
    pub const INTEGER_DIVISION_BY_ZERO: Self = Self::of(254);
    pub const BAD_CONVERSION_TO_INTEGER: Self = Self::of(255);

    const fn of(number: u8) -> Self {
        Self(NonZeroU8::new(number).expect("zero is no trap code"))
    }
}

impl fmt::Display for TrapCode {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::STACK_OVERFLOW => f.write_str("stk_ovf"),
            Self::INTEGER_OVERFLOW => f.write_str("int_ovf"),
            Self::HEAP_OUT_OF_BOUNDS => f.write_str("heap_oob"),
            Self::INTEGER_DIVISION_BY_ZERO => f.write_str("int_divz"),
            Self::BAD_CONVERSION_TO_INTEGER => f.write_str("bad_toint"),
            Self(number) => write!(f, "user{number}"),
        }
    }
}
