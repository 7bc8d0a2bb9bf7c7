//! Joins two loads or two stores of neighbouring bytes into `ldp`, `ldpsw` or `stp`.
//!
//! Registers are in SSA form, so equal bases are equal addresses. The later load moves up and the
//! earlier store moves down, which keeps every definition before its uses. Neither access may
//! trap or be volatile, and the one that moves passes no trap and no access that it might conflict
//! with.

use super::inst::Inst;
use super::{AArch64, immediate};
use crate::mir::{Code, Marker, Memory, Op, Reg, Size};

/// How many instructions apart the two may be. It bounds the work, and how much longer a register
/// lives.
const MAX_DISTANCE: usize = 12;

pub(super) fn pair_accesses(code: &mut Code<AArch64>) {
    let mut gone = Vec::new();
    for block in &mut code.blocks {
        let insts = &mut block.insts;
        gone.clear();
        gone.resize(insts.len(), false);
        for first in 0..insts.len() {
            let Some(early) = Single::of(&insts[first].op).filter(|_| !gone[first]) else {
                continue;
            };
            let remaining = |to: usize| (first + 1..to).filter(|&at| !gone[at]);
            let found = remaining(insts.len().min(first + 1 + MAX_DISTANCE)).find_map(|second| {
                let late = Single::of(&insts[second].op)?;
                let pair = early.join(late)?;
                let moved = if early.stores { early } else { late };
                let is_clear = remaining(second).all(|at| moved.may_pass(&insts[at].op));
                is_clear.then_some((second, pair))
            });
            if let Some((second, pair)) = found {
                let (kept, dropped) = if early.stores { (second, first) } else { (first, second) };
                insts[kept].op = Op::Target(pair);
                gone[dropped] = true;
            }
        }
        let mut gone = gone.iter();
        insts.retain(|_| gone.next() == Some(&false));
    }
}

/// An access that could be half of a pair.
#[derive(Clone, Copy)]
pub(super) struct Single {
    pub reg: Reg,
    pub mem: Memory,
    stores: bool,
    signed: bool,
}

impl Single {
    pub fn of(op: &Op<AArch64>) -> Option<Self> {
        let single = match *op {
            Op::Load { dst, mem, signed } => Self { reg: dst, mem, stores: false, signed },
            Op::Store { src, mem } => Self { reg: src, mem, stores: true, signed: false },
            _ => return None,
        };
        let Memory { index, size, trap, volatile, .. } = single.mem;
        (index.is_none() && trap.is_none() && !volatile && size >= Size::S32).then_some(single)
    }

    pub fn join(self, other: Self) -> Option<Inst> {
        let kind =
            |Self { reg, mem, stores, signed }| (reg.class(), mem.base, mem.size, stores, signed);
        let (low, high) =
            if self.mem.disp < other.mem.disp { (self, other) } else { (other, self) };
        let (regs, mem) = ([low.reg, high.reg], low.mem);
        let adjacent = i64::from(high.mem.disp) - i64::from(mem.disp) == mem.size.bytes().into();
        let reaches = immediate::pair_offset(mem.disp.into(), mem.size).is_some();
        (kind(low) == kind(high) && adjacent && reaches).then_some(match self.stores {
            true => Inst::StorePair { srcs: regs, mem },
            false => Inst::LoadPair { dsts: regs, mem, signed: self.signed },
        })
    }

    fn may_pass(self, op: &Op<AArch64>) -> bool {
        let (mem, count, stores) = match *op {
            Op::Load { mem, .. } => (mem, 1, false),
            Op::Store { mem, .. } => (mem, 1, true),
            Op::Target(Inst::LoadPair { mem, .. }) => (mem, 2, false),
            Op::Target(Inst::StorePair { mem, .. }) => (mem, 2, true),
            Op::Call(_) | Op::TrapIf { .. } | Op::Marker(Marker::SequencePoint) => return false,
            Op::Target(Inst::Breakpoint | Inst::Csdb) => return false,
            _ => return !op.effects().accesses_memory,
        };
        mem.trap.is_none() && (!(stores || self.stores) || self.is_apart_from(mem, count))
    }

    /// Whether it shares no byte with `count` neighbours that start at `other`.
    fn is_apart_from(self, other: Memory, count: i64) -> bool {
        let gap = i64::from(other.disp) - i64::from(self.mem.disp);
        let apart =
            gap >= self.mem.size.bytes().into() || -gap >= count * i64::from(other.size.bytes());
        other.base == self.mem.base && other.index.is_none() && apart
    }
}
