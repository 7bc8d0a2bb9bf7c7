//! What can be improved only once registers are physical.

use super::AArch64;
use super::inst::Inst;
use super::pairs::Single;
use crate::mir::{Code, Memory, Op};

/// Joins the spills and reloads that directly follow each other.
pub(super) fn pair_spills(code: &mut Code<AArch64>) {
    if code.spill_bytes == 0 {
        return;
    }
    for block in &mut code.blocks {
        block.insts.dedup_by(|late, early| {
            let pair = Single::of(&early.op)
                .zip(Single::of(&late.op))
                .and_then(|(a, b)| a.join(b).filter(|_| a.mem.is_spill() && a.reg != b.reg));
            pair.map(|pair| early.op = Op::Target(pair)).is_some()
        });
    }
}

/// The two spills or reloads of which the operation is a pair, or else itself.
pub(super) fn part_spills(op: &Op<AArch64>) -> Vec<Op<AArch64>> {
    let halves = |mem: Memory| [mem, Memory { disp: mem.disp + mem.size.bytes() as i32, ..mem }];
    match *op {
        Op::Target(Inst::LoadPair { dsts, mem, signed })
            if mem.is_spill() && dsts[0] != dsts[1] =>
        {
            dsts.into_iter()
                .zip(halves(mem))
                .map(|(dst, mem)| Op::Load { dst, mem, signed })
                .collect()
        }
        Op::Target(Inst::StorePair { srcs, mem }) if mem.is_spill() => {
            srcs.into_iter().zip(halves(mem)).map(|(src, mem)| Op::Store { src, mem }).collect()
        }
        _ => vec![op.clone()],
    }
}
