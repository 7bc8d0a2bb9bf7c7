//! Registers, and how an instruction declares what it does with them.

use std::fmt;
use std::num::NonZeroU32;

use regalloc2::{PReg, RegClass};

/// A virtual register, or a physical one. Allocation replaces the first kind with the second.
///
/// A physical register that appears before allocation, such as the stack pointer or a zero
/// register, must be one that the allocator does not hand out: it is never told of it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Reg(NonZeroU32);

/// Numbers below this are hardware encodings.
const FIRST_VIRTUAL: u32 = 64;

impl Reg {
    const fn new(class: RegClass, number: u32) -> Self {
        let bits = (number + 1) << 1 | !matches!(class, RegClass::Int) as u32;
        Self(NonZeroU32::new(bits).expect("the number is biased by one"))
    }

    #[inline]
    pub const fn physical(preg: PReg) -> Self {
        Self::new(preg.class(), preg.hw_enc() as u32)
    }

    #[inline]
    pub(crate) fn virtual_at(class: RegClass, index: usize) -> Self {
        Self::new(class, FIRST_VIRTUAL + index as u32)
    }

    const fn number(self) -> u32 {
        (self.0.get() >> 1) - 1
    }

    /// `Int`, or `Float`, which holds vectors too.
    pub const fn class(self) -> RegClass {
        if self.0.get() & 1 == 0 { RegClass::Int } else { RegClass::Float }
    }

    /// The place of a virtual register in tables.
    #[inline]
    pub fn index(self) -> Option<usize> {
        self.number().checked_sub(FIRST_VIRTUAL).map(|index| index as usize)
    }

    /// That of a physical register.
    #[inline]
    pub fn place(self) -> Place {
        usize::from(self.encoding() % 32) + if self.class() == RegClass::Int { 0 } else { 32 }
    }

    /// The hardware encoding of a physical register.
    #[inline]
    pub fn encoding(self) -> u8 {
        debug_assert!(self.index().is_none(), "{self:?} was not allocated");
        self.number() as u8
    }
}

/// A physical register in a table of 64, or as a bit of a mask: integers first, then floats.
pub(crate) type Place = usize;

#[inline]
pub(crate) fn place(preg: PReg) -> Place {
    preg.hw_enc() % 32 + if preg.index() < PReg::new(0, RegClass::Float).index() { 0 } else { 32 }
}

#[inline]
pub(crate) fn preg(place: Place) -> PReg {
    PReg::new(place % 32, if place < 32 { RegClass::Int } else { RegClass::Float })
}

/// The registers of a mask, lowest first.
#[inline]
pub(crate) fn places(mut mask: u64) -> impl Iterator<Item = Place> {
    std::iter::from_fn(move || {
        let next = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        next
    })
}

impl fmt::Debug for Reg {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.index(), self.class()) {
            (Some(index), _) => write!(f, "%{index}"),
            (None, RegClass::Int) => write!(f, "r{}", self.number()),
            (None, _) => write!(f, "f{}", self.number()),
        }
    }
}

/// What an instruction does with a register. Each virtual register is written exactly once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// Read before anything is written, so a result may take its place.
    Read,
    ReadFrom(PReg),
    Write,
    /// Written before all operands are read, so none shares its register. Temporaries are too.
    WriteEarly,
    WriteTo(PReg),
    WriteEarlyTo(PReg),
    /// Written over the operand that was visited just before.
    Overwrite,
}

impl Role {
    #[inline]
    pub fn is_read(self) -> bool {
        matches!(self, Self::Read | Self::ReadFrom(_))
    }

    /// The register, if only one will do.
    pub fn fixed(self) -> Option<PReg> {
        match self {
            Self::ReadFrom(preg) | Self::WriteTo(preg) | Self::WriteEarlyTo(preg) => Some(preg),
            _ => None,
        }
    }
}

/// Sees each register of an instruction, always in the same order, and may replace it.
pub(crate) trait Visitor {
    fn visit(&mut self, reg: &mut Reg, role: Role);

    fn read(&mut self, reg: &mut Reg) {
        self.visit(reg, Role::Read);
    }

    /// Reads a part of an address.
    fn address(&mut self, reg: &mut Reg) {
        self.read(reg);
    }

    fn write(&mut self, reg: &mut Reg) {
        self.visit(reg, Role::Write);
    }

    /// A two-address operand: `dst` gets the register of `src`, which must be virtual. No other
    /// operand is given that register, unless it is the same value as `src`.
    fn modify(&mut self, dst: &mut Reg, src: &mut Reg) {
        self.visit(src, Role::Read);
        self.visit(dst, Role::Overwrite);
    }
}

impl<F: FnMut(&mut Reg, Role)> Visitor for F {
    #[inline]
    fn visit(&mut self, reg: &mut Reg, role: Role) {
        self(reg, role);
    }
}
