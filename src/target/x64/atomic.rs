//! The atomic instructions, and the extern terms of `isle/x64/atomic`.

use regalloc2::PReg;
use regalloc2::RegClass::Int;

use super::X64;
use super::abi::{RAX, RBX, RCX, RDX};
use super::inst::{AluOp, Inst, Operand};
use super::wide::Word;
use crate::ir::AtomicRmwOp;
use crate::isel::{Lowering, Pair};
use crate::mir::{Memory, Reg, Role, Visitor};

/// `old` is what the memory held. Where there are two limbs, `mem` is the low one.
#[derive(Clone, Copy, Debug, PartialEq)]
#[rustfmt::skip]
pub(crate) enum Atomic {
    Fence,
    /// `xadd` or `xchg`.
    Exchange { adds: bool, mem: Memory, old: Reg, src: Reg },
    Update { op: AluOp, mem: Memory, src: Word },
    Cas { mem: Memory, old: Reg, expected: Reg, new: Reg },
    Cas16 { mem: Memory, old: [Reg; 2], expected: [Reg; 2], new: [Reg; 2] },
    /// A loop that computes `new` and tries to put it in place of `old`.
    Retry { op: AtomicRmwOp, mem: Memory, old: Reg, new: Reg, src: Reg },
    Retry16 { op: AtomicRmwOp, mem: Memory, old: [Reg; 2], new: [Reg; 2], src: [Reg; 2] },
}

/// Where `cmpxchg16b` has the limbs that it expects and finds, and those that it stores.
const OLD: [PReg; 2] = [RAX, RDX];
const NEW: [PReg; 2] = [RBX, RCX];

impl Atomic {
    pub(super) fn operands(&mut self, visitor: &mut impl Visitor) {
        match self {
            Self::Fence => {}
            Self::Exchange { mem, old, src, .. } => {
                visitor.modify(old, src);
                mem.operands(visitor);
            }
            Self::Update { mem, src, .. } => {
                src.visit(visitor, Role::Read);
                mem.operands(visitor);
            }
            Self::Cas { mem, old, expected, new } => {
                visitor.visit(expected, Role::ReadFrom(RAX));
                visitor.read(new);
                mem.operands(visitor);
                visitor.visit(old, Role::WriteTo(RAX));
            }
            Self::Cas16 { mem, old, expected, new } => {
                visit_limbs(visitor, expected, OLD.map(Role::ReadFrom));
                visit_limbs(visitor, new, NEW.map(Role::ReadFrom));
                mem.operands(visitor);
                visit_limbs(visitor, old, OLD.map(Role::WriteTo));
            }
            Self::Retry { mem, old, new, src, .. } => {
                visitor.read(src);
                mem.operands(visitor);
                visitor.visit(old, Role::WriteEarlyTo(RAX));
                visitor.visit(new, Role::WriteEarly);
            }
            Self::Retry16 { mem, old, new, src, .. } => {
                visit_limbs(visitor, src, [Role::Read; 2]);
                mem.operands(visitor);
                visit_limbs(visitor, old, OLD.map(Role::WriteEarlyTo));
                visit_limbs(visitor, new, NEW.map(Role::WriteEarlyTo));
            }
        }
    }
}

fn visit_limbs(visitor: &mut impl Visitor, limbs: &mut [Reg; 2], roles: [Role; 2]) {
    limbs.iter_mut().zip(roles).for_each(|(limb, role)| visitor.visit(limb, role));
}

impl Lowering<'_, X64> {
    fn atomic(&mut self, inst: impl FnOnce(Reg) -> Atomic) -> Reg {
        self.emit_to(Int, |old| Inst::Atomic(inst(old)))
    }

    fn atomic16(&mut self, inst: impl FnOnce([Reg; 2]) -> Atomic) -> Pair {
        let old = [self.temp(Int), self.temp(Int)];
        self.emit(Inst::Atomic(inst(old)));
        Pair(old[0], old[1])
    }

    pub(super) fn xchg(&mut self, mem: Memory, src: Reg) -> Reg {
        self.atomic(|old| Atomic::Exchange { adds: false, mem, old, src })
    }

    pub(super) fn lock_xadd(&mut self, mem: Memory, src: Reg) -> Reg {
        self.atomic(|old| Atomic::Exchange { adds: true, mem, old, src })
    }

    pub(super) fn lock_update(&mut self, &op: &AluOp, mem: Memory, src: Operand) {
        self.emit(Inst::Atomic(Atomic::Update { op, mem, src: Word::of(src) }));
    }

    pub(super) fn lock_cmpxchg(&mut self, mem: Memory, expected: Reg, new: Reg) -> Reg {
        self.atomic(|old| Atomic::Cas { mem, old, expected, new })
    }

    pub(super) fn lock_cmpxchg16b(&mut self, mem: Memory, expected: Pair, new: Pair) -> Pair {
        let (expected, new) = ([expected.0, expected.1], [new.0, new.1]);
        self.atomic16(|old| Atomic::Cas16 { mem, old, expected, new })
    }

    pub(super) fn retry(&mut self, &op: &AtomicRmwOp, mem: Memory, src: Reg) -> Reg {
        let new = self.temp(Int);
        self.atomic(|old| Atomic::Retry { op, mem, old, new, src })
    }

    pub(super) fn retry16b(&mut self, &op: &AtomicRmwOp, mem: Memory, src: Pair) -> Pair {
        let new = [self.temp(Int), self.temp(Int)];
        self.atomic16(|old| Atomic::Retry16 { op, mem, old, new, src: [src.0, src.1] })
    }

    pub(super) fn mfence(&mut self) {
        self.emit(Inst::Atomic(Atomic::Fence));
    }

    pub(super) fn discard(&self, _: Reg) {}
}
