//! The atomic instructions, and the extern terms of `isle/aarch64/atomic`.

mod emit;
#[cfg(test)]
mod tests;

use regalloc2::RegClass::Int;

use super::AArch64;
use super::inst::Inst;
use crate::ir::{AtomicRmwOp, TrapCode};
use crate::isel::Lowering;
use crate::mir::{Base, Effects, Memory, Reg, Role, Size, Upper, Visitor};

/// `old` is what the memory held, extended by zeros.
#[derive(Clone, Copy, Debug, PartialEq)]
#[rustfmt::skip]
pub(crate) enum Atomic {
    Fence,
    Load { at: Cell, old: Reg },
    Store { at: Cell, src: Reg },
    Lse { op: LseOp, at: Cell, old: Reg, src: Reg },
    Cas { at: Cell, old: Reg, expected: Reg, new: Reg },
    /// The loops change both scratch registers.
    RmwLoop { op: AtomicRmwOp, at: Cell, old: Reg, src: Reg },
    CasLoop { at: Cell, old: Reg, expected: Reg, new: Reg },
}

/// A memory operand whose address is a register alone.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Cell {
    address: Reg,
    size: Size,
    trap: Option<TrapCode>,
}

/// In the order of their encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LseOp {
    Ldadd,
    Ldclr,
    Ldeor,
    Ldset,
    Ldsmax,
    Ldsmin,
    Ldumax,
    Ldumin,
    Swp,
}

impl Cell {
    fn of(mem: Memory) -> Self {
        let Memory { base: Base::Reg(address), index: None, disp: 0, size, trap, .. } = mem else {
            unreachable!("no atomic instruction takes {mem:?}")
        };
        Self { address, size, trap }
    }
}

impl Atomic {
    pub(super) fn operands(&mut self, visitor: &mut impl Visitor) {
        match self {
            Self::Fence => {}
            Self::Load { at, old } => {
                visitor.read(&mut at.address);
                visitor.write(old);
            }
            Self::Store { at, src } => {
                visitor.read(&mut at.address);
                visitor.read(src);
            }
            Self::Lse { at, old, src, .. } => {
                visitor.read(&mut at.address);
                visitor.read(src);
                visitor.write(old);
            }
            Self::Cas { at, old, expected, new } => {
                visitor.read(&mut at.address);
                visitor.read(new);
                visitor.modify(old, expected);
            }
            Self::RmwLoop { at, old, src, .. } => {
                visitor.read(&mut at.address);
                visitor.read(src);
                visitor.visit(old, Role::WriteEarly);
            }
            Self::CasLoop { at, old, expected, new } => {
                visitor.read(&mut at.address);
                visitor.read(expected);
                visitor.read(new);
                visitor.visit(old, Role::WriteEarly);
            }
        }
    }

    /// A fence counts as an access, so that none moves past it.
    pub(super) fn effects(self) -> Effects {
        let writes_flags = matches!(self, Self::RmwLoop { .. } | Self::CasLoop { .. });
        Effects { writes_flags, accesses_memory: true, ..Effects::default() }
    }

    pub(super) fn upper(self) -> Option<(Reg, Upper)> {
        match self {
            Self::Fence | Self::Store { .. } => None,
            Self::Load { at, old }
            | Self::Lse { at, old, .. }
            | Self::Cas { at, old, .. }
            | Self::RmwLoop { at, old, .. }
            | Self::CasLoop { at, old, .. } => Some((old, Upper::fits(at.size.bits()))),
        }
    }
}

impl Lowering<'_, AArch64> {
    fn atomic(&mut self, mem: Memory, inst: impl FnOnce(Cell, Reg) -> Atomic) -> Reg {
        self.emit_to(Int, |old| Inst::Atomic(inst(Cell::of(mem), old)))
    }

    pub(super) fn has_lse(&self) -> Option<()> {
        self.target.has_lse.then_some(())
    }

    pub(super) fn ldar(&mut self, mem: Memory) -> Reg {
        self.atomic(mem, |at, old| Atomic::Load { at, old })
    }

    pub(super) fn stlr(&mut self, mem: Memory, src: Reg) {
        self.emit(Inst::Atomic(Atomic::Store { at: Cell::of(mem), src }));
    }

    pub(super) fn lse(&mut self, &op: &LseOp, mem: Memory, src: Reg) -> Reg {
        self.atomic(mem, |at, old| Atomic::Lse { op, at, old, src })
    }

    pub(super) fn casal(&mut self, mem: Memory, expected: Reg, new: Reg) -> Reg {
        self.atomic(mem, |at, old| Atomic::Cas { at, old, expected, new })
    }

    pub(super) fn exclusive_rmw(&mut self, &op: &AtomicRmwOp, mem: Memory, src: Reg) -> Reg {
        self.atomic(mem, |at, old| Atomic::RmwLoop { op, at, old, src })
    }

    pub(super) fn exclusive_cas(&mut self, mem: Memory, expected: Reg, new: Reg) -> Reg {
        self.atomic(mem, |at, old| Atomic::CasLoop { at, old, expected, new })
    }

    pub(super) fn dmb(&mut self) {
        self.emit(Inst::Atomic(Atomic::Fence));
    }
}
