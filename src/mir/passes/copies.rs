//! Drops the copies of allocated code that nothing reads, and those that can be spared by making a
//! value where it is wanted.
//!
//! An allocator that walks forwards picks a register before it knows all that will be asked of it.
//! This walk goes backwards, and mends such picks within a block.

use crate::mir::{Code, Inst, Instruction, Op, Reg, Regs, Role, Target, Touched, retain_backwards};

/// How far above a copy its source may have been made.
const MAX_DISTANCE: usize = 16;

pub(crate) fn tidy_copies<T: Target>(code: &mut Code<T>) {
    let allocated = Regs::from(code.written);
    retain_backwards(&mut code.blocks, is_copy, |op, earlier, live| {
        let made = op.as_reload().map(|(dst, _)| dst).or_else(|| made_cheaply(op));
        if made.is_some_and(|dst| allocated.contains(dst) && !live.contains(dst)) {
            return false;
        }
        if let Op::Move { dst, src } = *op
            && allocated.contains(src)
            && (dst == src || !live.contains(src))
        {
            if dst == src || rename(earlier, src, dst).is_some() {
                return false;
            } else if let Some(remade) = remake(earlier, src, dst) {
                *op = remade;
            }
        }
        true
    });
}

fn is_copy<T: Target>(op: &Op<T>) -> bool {
    matches!(op, Op::Move { .. }) || op.as_reload().is_some()
}

/// The register that the operation fills, if it reads only registers and has no other purpose.
fn made_cheaply<T: Target>(op: &Op<T>) -> Option<Reg> {
    match *op {
        Op::Move { dst, .. } | Op::Constant { dst, .. } | Op::Extend { dst, .. } => Some(dst),
        Op::Target(inst) => inst.as_sum().map(|(dst, _)| dst),
        _ => None,
    }
}

/// The instructions that are near enough, last first. No value is followed across a call.
fn recent<T: Target>(insts: &mut [Inst<T>]) -> impl Iterator<Item = (usize, &mut Op<T>)> {
    let ops = insts.iter_mut().map(|inst| &mut inst.op).enumerate().rev();
    ops.take(MAX_DISTANCE).take_while(|(_, op)| !matches!(op, Op::Call(_)))
}

/// Has the value that the instructions leave in `from` made in `to` instead. That is sound if `to`
/// is not in use meanwhile, and no instruction insists on `from`.
fn rename<T: Target>(insts: &mut [Inst<T>], from: Reg, to: Reg) -> Option<()> {
    let mut start = None;
    for (at, op) in recent(insts) {
        let (mut made, mut pinned, mut ordered) = (false, false, false);
        op.operands(&mut |reg: &mut Reg, role| {
            made |= *reg == from && matches!(role, Role::Write | Role::WriteEarly);
            pinned |= *reg == from && role.fixed().is_some();
            ordered |= !matches!(role, Role::Read | Role::Write);
        });
        let touched = Touched::by(op);
        // The instruction that makes the value may be the last to read `to`, if it reads first.
        if pinned || touched.written.contains(to) || touched.read.contains(to) && (!made || ordered)
        {
            return None;
        } else if made {
            start = Some(at);
            break;
        }
    }
    let start = start?;
    for (at, inst) in insts.iter_mut().enumerate().skip(start) {
        inst.op.operands(&mut |reg: &mut Reg, role: Role| {
            if *reg == from && (at > start || !role.is_read()) {
                *reg = to;
            }
        });
    }
    Some(())
}

/// An instruction that makes afresh, in `to`, the value that the instructions leave in `from`. Only
/// copies may have read it since it was made, so that the first making is likely to go.
fn remake<T: Target>(insts: &mut [Inst<T>], mut from: Reg, to: Reg) -> Option<Op<T>> {
    let (mut since, mut has_flags) = (Touched::default(), false);
    for (_, op) in recent(insts) {
        let touched = Touched::by(op);
        since = touched.then(since);
        match *op {
            Op::Move { dst, src } if dst == from => from = src,
            _ if touched.written.contains(from) => {
                // Its operands must be as they were. If it changes the flags, as making a zero can,
                // none that were set since may be in use.
                if touched.read.meets(since.written) || has_flags && op.effects().writes_flags {
                    return None;
                }
                let mut op = made_cheaply(op).map(|_| op.clone())?;
                op.operands(&mut |reg: &mut Reg, role: Role| {
                    if !role.is_read() {
                        *reg = to;
                    }
                });
                return Some(op);
            }
            _ if touched.read.contains(from) => return None,
            Op::Constant { .. } => {}
            _ => has_flags |= op.effects().writes_flags,
        }
    }
    None
}
