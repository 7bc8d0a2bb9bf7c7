//! Memory operands. One carries its exact size and its trap code wherever it goes.

use super::{Reg, Visitor};
use crate::analysis::address::Index;
use crate::ir::{MemFlags, StackSlot, TrapCode, Type};

/// The unit in which the register allocators count spill slots.
pub(crate) const SLOT_BYTES: usize = 8;
pub(crate) const LOG2_STACK_ALIGNMENT: u8 = 4;

/// The log2 of a slot's alignment, if the stack has less. No frame has room for 31 or more.
pub(crate) fn excess_alignment(log2: u8) -> Option<u8> {
    (log2 > LOG2_STACK_ALIGNMENT).then_some(log2.min(31))
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Size {
    S8,
    S16,
    S32,
    #[default]
    S64,
    S128,
    S256,
}

impl Size {
    pub fn of(ty: Type) -> Self {
        match ty.bytes() {
            1 => Self::S8,
            2 => Self::S16,
            4 => Self::S32,
            8 => Self::S64,
            32 => Self::S256,
            _ => Self::S128,
        }
    }

    pub fn log2_bytes(self) -> u8 {
        self as u8
    }

    pub fn bytes(self) -> u32 {
        1 << self.log2_bytes()
    }

    pub fn bits(self) -> u32 {
        8 * self.bytes()
    }
}

/// `size` bytes at `base + index + disp`, in a mode that the target encodes. Only an address in the
/// frame may prove too far for that, and the encoder must then reach it some other way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Memory {
    pub base: Base,
    pub index: Option<Index<Reg>>,
    pub disp: i32,
    pub size: Size,
    /// Recorded at the instruction that makes the access.
    pub trap: Option<TrapCode>,
    /// It is never joined with another.
    pub volatile: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Base {
    None,
    Reg(Reg),
    /// Symbolic until the frame is laid out.
    Frame(Area),
}

/// A part of the stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Area {
    /// This function's stack arguments.
    Incoming,
    Slot(StackSlot),
    Spills,
    /// The stack arguments of a call, and after them its stack results.
    Outgoing,
}

impl Memory {
    /// An operand that cannot trap, with no index.
    pub fn at(base: Base, disp: i32, size: Size) -> Self {
        Self { base, index: None, disp, size, trap: None, volatile: false }
    }

    /// The same operand, for an access with these flags.
    pub fn with(self, flags: MemFlags) -> Self {
        Self { trap: flags.trap, volatile: flags.volatile(), ..self }
    }

    /// Whether it is a slot of the register allocator's.
    pub fn is_spill(self) -> bool {
        self.base == Base::Frame(Area::Spills)
    }

    #[inline]
    pub fn operands(&mut self, visitor: &mut impl Visitor) {
        if let Base::Reg(base) = &mut self.base {
            visitor.address(base);
        }
        if let Some(index) = &mut self.index {
            visitor.address(&mut index.source);
        }
    }
}
