//! Drops a cheap instruction that repeats one of shortly before.
//!
//! `place` repeats `x + 4` in the blocks that had their own, to spare a register. Across a
//! few instructions that spares nothing, and keeps `x` alive beside its successor. Registers are in
//! SSA form here, so an equal instruction gives the same bits.

use crate::ir::Extension;
use crate::mir::{Code, Exit, Instruction, Op, Reg, Size, Target};

/// How many instructions longer a result is kept alive to spare its repetition.
const REACH: u32 = 12;
/// A smaller constant is cheaper to make again, in the very register that wants it.
const COSTLY: u64 = 1 << 16;

/// An instruction without its result.
#[derive(Clone, Copy, PartialEq)]
enum Recipe<I> {
    Target(I),
    Extend(Reg, Extension, Size),
    Constant(i64),
}

#[derive(Clone, Copy)]
struct Made<I> {
    recipe: Recipe<I>,
    reg: Reg,
    /// How many instructions came before it, on the way from the last join.
    position: u32,
}

pub(crate) fn drop_repeats<T: Target>(code: &mut Code<T>) {
    let mut aliases = Vec::new();
    // A successor of a conditional branch has no other predecessor. `made` holds what each block
    // left, and `inherited` which part of that a block starts with, and at which position.
    let mut made = Vec::<Made<T::Inst>>::with_capacity(code.num_regs);
    let mut inherited = vec![(0..0, 0); code.blocks.len()];
    for (index, block) in code.blocks.iter_mut().enumerate() {
        let (range, mut position) = inherited[index].clone();
        let mut first = made.len();
        made.extend_from_within(range);
        block.insts.retain_mut(|inst| {
            position += 1;
            while made.get(first).is_some_and(|old| old.position + REACH < position) {
                first += 1;
            }
            if let Op::Call(_) = inst.op {
                first = made.len();
            }
            let Some((reg, recipe)) = recipe(&inst.op) else { return true };
            let twin = made[first..].iter().find(|old| old.recipe == recipe).map(|old| old.reg);
            match twin {
                Some(twin) => aliases.push((reg, twin)),
                None => made.push(Made { recipe, reg, position }),
            }
            twin.is_none()
        });
        if let Exit::Branch(_) = block.exit {
            block
                .succs
                .iter()
                .for_each(|&succ| inherited[succ as usize] = (first..made.len(), position));
        }
    }
    if !aliases.is_empty() {
        code.rename(&aliases);
    }
}

fn recipe<T: Target>(op: &Op<T>) -> Option<(Reg, Recipe<T::Inst>)> {
    let (dst, recipe) = match *op {
        Op::Target(inst) => inst.as_sum().map(|(dst, inst)| (dst, Recipe::Target(inst)))?,
        Op::Extend { dst, src, ext, from } => (dst, Recipe::Extend(src, ext, from)),
        Op::Constant { dst, value } if value.unsigned_abs() >= COSTLY => {
            (dst, Recipe::Constant(value))
        }
        _ => return None,
    };
    dst.index().map(|_| (dst, recipe))
}
