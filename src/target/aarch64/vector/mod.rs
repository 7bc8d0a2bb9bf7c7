//! The Advanced SIMD instructions.
//!
//! A vector of fewer than sixteen bytes lies in the low bytes of its register, with garbage above
//! it. An instruction on eight bytes clears the upper eight of its result.

mod encode;
mod immediate;
mod lower;
pub(super) mod opcode;
mod shuffle;
#[cfg(test)]
mod tests;

use regalloc2::{PReg, RegClass};

use crate::ir::{Extension, Type};
use crate::mir::{Memory, Reg, Role, Size, Upper, Visitor};
pub(super) use lower::Old;
use opcode::{ByLaneOp, LongOp, VectorBinaryOp, VectorShiftOp, VectorUnaryOp};
pub(super) use shuffle::Motion;

/// A table of 32 bytes must lie in neighbouring registers, which the allocator cannot be asked for.
const TABLE: [PReg; 2] = [PReg::new(30, RegClass::Float), PReg::new(31, RegClass::Float)];

/// How an instruction divides its registers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Arrangement {
    lane: Size,
    /// Sixteen bytes, not eight.
    full: bool,
}

impl Arrangement {
    fn of(ty: Type) -> Self {
        Self { lane: Size::of(ty.lane_type()), full: ty.bytes() == 16 }
    }
}

/// One lane of a register.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Lane {
    size: Size,
    index: u8,
}

/// `isle/aarch64/vector/inst.isle` says what each computes. One that has an `old` register writes
/// its result over that.
#[derive(Clone, Copy, Debug, PartialEq)]
#[rustfmt::skip]
pub(crate) enum Vector {
    Unary { op: VectorUnaryOp, lanes: Arrangement, dst: Reg, old: Option<Reg>, src: Reg },
    Binary { op: VectorBinaryOp, lanes: Arrangement, dst: Reg, old: Option<Reg>, a: Reg, b: Reg },
    Long { op: LongOp, ext: Extension, lanes: Arrangement, dst: Reg, old: Option<Reg>, a: Reg, b: Reg },
    ByLane { op: ByLaneOp, lanes: Arrangement, dst: Reg, old: Option<Reg>, a: Reg, b: Reg, index: u8 },
    Shift { op: VectorShiftOp, lanes: Arrangement, dst: Reg, old: Option<Reg>, src: Reg, amount: u8 },
    /// `ext`.
    Window { full: bool, dst: Reg, low: Reg, high: Reg, start: u8 },
    /// `tbl` with a table of two registers.
    Lookup { dst: Reg, table: [Reg; 2], indices: Reg },

    /// `dup`, from a lane or from an integer register.
    Duplicate { lanes: Arrangement, dst: Reg, src: Reg, index: u8 },
    /// `ins`, likewise.
    Insert { to: Lane, dst: Reg, old: Reg, src: Reg, index: u8 },
    /// `umov` or `smov`, or the scalar `dup` if `dst` is a float register.
    Extract { from: Lane, ext: Extension, dst: Reg, src: Reg },
    /// An immediate if there is one, and otherwise a load from after the code.
    Constant { dst: Reg, low: u64, high: u64 },

    /// `ld1r`.
    LoadAll { full: bool, dst: Reg, mem: Memory },
    /// `ld1` and `st1` of one lane.
    LoadLane { dst: Reg, old: Reg, index: u8, mem: Memory },
    StoreLane { src: Reg, index: u8, mem: Memory },
}

impl Vector {
    pub fn operands(&mut self, visitor: &mut impl Visitor) {
        if let Some(mem) = self.memory() {
            mem.operands(visitor);
        }
        let mut visit = |reads: &mut [&mut Reg], dst: &mut Reg, old: Option<&mut Reg>| {
            reads.iter_mut().for_each(|reg| visitor.read(reg));
            match old {
                Some(old) => visitor.modify(dst, old),
                None => visitor.write(dst),
            }
        };
        match self {
            Self::Unary { dst, old, src, .. } | Self::Shift { dst, old, src, .. } => {
                visit(&mut [src], dst, old.as_mut());
            }
            Self::Binary { dst, old, a, b, .. }
            | Self::Long { dst, old, a, b, .. }
            | Self::ByLane { dst, old, a, b, .. } => visit(&mut [a, b], dst, old.as_mut()),
            Self::Window { dst, low, high, .. } => visit(&mut [low, high], dst, None),
            Self::Duplicate { dst, src, .. } | Self::Extract { dst, src, .. } => {
                visit(&mut [src], dst, None);
            }
            Self::Insert { dst, old, src, .. } => visit(&mut [src], dst, Some(old)),
            Self::Constant { dst, .. } | Self::LoadAll { dst, .. } => visit(&mut [], dst, None),
            Self::LoadLane { dst, old, .. } => visit(&mut [], dst, Some(old)),
            Self::StoreLane { src, .. } => visitor.read(src),
            Self::Lookup { dst, table, indices } => {
                visit(&mut [indices], dst, None);
                for (reg, preg) in table.iter_mut().zip(TABLE) {
                    visitor.visit(reg, Role::ReadFrom(preg));
                }
            }
        }
    }

    pub fn memory(&mut self) -> Option<&mut Memory> {
        match self {
            Self::LoadAll { mem, .. }
            | Self::LoadLane { mem, .. }
            | Self::StoreLane { mem, .. } => Some(mem),
            _ => None,
        }
    }

    /// The integer register that the instruction writes, and what its upper bits then are.
    pub fn upper(self) -> Option<(Reg, Upper)> {
        match self {
            Self::Extract { from, ext, dst, .. } if dst.class() == RegClass::Int => {
                Some((dst, Upper::extended(ext, from.size.bits())))
            }
            _ => None,
        }
    }
}
