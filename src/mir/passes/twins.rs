//! Keeps one of the allocated blocks that make the same copies and then go the same way.
//!
//! Such blocks abound on the edges into a join. None of their instructions can trap, so no source
//! location that a backtrace needs is lost.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::mir::{Code, Exit, Op, Reg, Target};

#[derive(PartialEq, Eq, Hash)]
enum Copying {
    Move(Reg, Reg),
    Constant(Reg, i64),
    Spill(Reg, i32),
    Reload(Reg, i32),
}

impl Copying {
    fn of<T: Target>(op: &Op<T>) -> Option<Self> {
        Some(match *op {
            Op::Move { dst, src } => Self::Move(dst, src),
            Op::Constant { dst, value } => Self::Constant(dst, value),
            Op::Store { src, mem } if mem.is_spill() => Self::Spill(src, mem.disp),
            Op::Load { dst, mem, .. } if mem.is_spill() => Self::Reload(dst, mem.disp),
            _ => return None,
        })
    }
}

/// Every block can still be reached by forward edges alone, which shrink-wrapping relies on: the
/// last of each kind is kept, and one that jumps back never stands in for one that jumps on.
pub(crate) fn merge_twins<T: Target>(code: &mut Code<T>) {
    let mut kept = FxHashMap::default();
    let mut stand_ins = Vec::new();
    for index in (1..code.blocks.len() as u32).rev() {
        let block = &code.blocks[index as usize];
        let edge = match block.exit {
            Exit::Jump(_) if !block.insts.is_empty() => {
                Some((block.succs[0], block.succs[0] > index))
            }
            Exit::Return(_) => None,
            _ => continue,
        };
        let copies = block.insts.iter().map(|inst| Copying::of(&inst.op));
        if copies.clone().all(|copy| copy.is_some())
            && let copies = SmallVec::<[_; 4]>::from_iter(copies.flatten())
            && let twin = *kept.entry((copies, edge, block.depth, block.cold)).or_insert(index)
            && twin != index
        {
            stand_ins.resize(code.blocks.len(), None);
            stand_ins[index as usize] = Some(twin);
        }
    }
    if !stand_ins.is_empty() {
        for succ in code.blocks.iter_mut().flat_map(|block| &mut block.succs) {
            *succ = stand_ins[*succ as usize].unwrap_or(*succ);
        }
    }
}
