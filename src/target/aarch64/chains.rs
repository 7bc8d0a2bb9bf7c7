//! Keeps the answers of comparisons in the flags: `ccmp` for their `and` or `or`, and `cinc` for
//! adding one to a number.
//!
//! Registers are in SSA form, and each comparison still has one reader.

use super::AArch64;
use super::abi::ZR;
use super::flags::as_cset;
use super::inst::{Inst, Operand};
use super::opcode::{AluOp, Cc, SelectOp};
use crate::mir::{Code, Op, Reg};

/// A register that is 1 if the flags meet the condition, and otherwise 0.
#[derive(Clone, Copy)]
struct Answer {
    reg: Reg,
    holds: Cc,
    /// Where its `cset` is.
    at: usize,
}

pub(super) fn chain_comparisons(code: &mut Code<AArch64>) {
    let mut reads = None;
    for index in 0..code.blocks.len() {
        if !code.blocks[index].insts.iter().any(|inst| as_cset(&inst.op).is_some()) {
            continue;
        }
        let reads = reads.get_or_insert_with(|| code.count_reads());
        let read_once = |answer: &Answer| answer.reg.index().is_some_and(|index| reads[index] == 1);
        let insts = &mut code.blocks[index].insts;
        // The answer that the flags hold, the one that they held before, and the comparison between.
        let (mut current, mut previous, mut compare) = (None::<Answer>, None::<Answer>, 0);
        let mut gone = Vec::new();
        for at in 0..insts.len() {
            if insts[at].op.effects().writes_flags {
                (previous, current, compare) = (current, None, at);
            } else if let Some((reg, zero)) = as_cset(&insts[at].op) {
                // A comparison that is changed must have no other reader.
                let is_sole_reader = at == compare + 1;
                current = Some(Answer { reg, holds: zero.invert(), at });
                previous = previous.filter(|_| is_sole_reader);
            } else if let Op::Target(Inst::Alu { op, size, dst, a, b, .. }) = insts[at].op
                && let Some(second) = current.filter(read_once)
                && let Some(other) = other_operand(second.reg, op, a, b)
            {
                let cset = |a| Inst::Select {
                    op: SelectOp::Csinc,
                    size,
                    cc: second.holds.invert(),
                    dst,
                    a,
                    b: a,
                };
                if op == AluOp::Add {
                    insts[at].op = Op::Target(cset(other));
                    gone.push(second.at);
                    (previous, current) = (None, None);
                } else if let Some(first) =
                    previous.filter(|first| first.reg == other && read_once(first))
                    && let Op::Target(second_compare) = insts[compare].op
                    && let Some(chained) = chain(op, first.holds, second_compare, second.holds)
                {
                    (insts[compare].op, insts[at].op) = (Op::Target(chained), Op::Target(cset(ZR)));
                    gone.extend([first.at, second.at]);
                    (previous, current) = (None, Some(Answer { reg: dst, at, ..second }));
                }
            }
        }
        gone.sort_unstable();
        let mut positions = 0..;
        insts.retain(|_| positions.next().is_some_and(|at| gone.binary_search(&at).is_err()));
    }
}

/// The operand beside an answer. Extending 0 or 1 leaves it as it is.
fn other_operand(answer: Reg, op: AluOp, a: Reg, b: Operand) -> Option<Reg> {
    match b {
        _ if !matches!(op, AluOp::Add | AluOp::And | AluOp::Orr) => None,
        Operand::Shifted { reg, amount: 0, .. } if a == answer => Some(reg),
        Operand::Shifted { reg, amount: 0, .. } | Operand::Extended { reg, amount: 0, .. } => {
            (reg == answer && a.index().is_some()).then_some(a)
        }
        _ => None,
    }
}

/// The `ccmp` after which `second` holds exactly if `first op second` did. Where the first answer
/// settles the matter, it sets the flags to say so.
fn chain(op: AluOp, first: Cc, compare: Inst, second: Cc) -> Option<Inst> {
    let Inst::Alu { op: AluOp::Sub, size, dst: ZR, a, b, .. } = compare else { return None };
    let fits = matches!(b, Operand::Immediate(0..32) | Operand::Shifted { amount: 0, .. });
    let (cc, settled) =
        if op == AluOp::And { (first, second.invert()) } else { (first.invert(), second) };
    fits.then_some(Inst::CompareIf { cc, size, a, b, nzcv: settled.flags_that_meet() })
}
