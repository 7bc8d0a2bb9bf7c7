//! Drops a comparison with zero whose answer an earlier instruction left in the flags.
//!
//! This runs before flags are shared, so a comparison has one reader, directly after it.

use super::inst::{AluOp, Inst, Operand, ScanOp, ShiftOp};
use super::{Cond, X64};
use crate::mir::{self, Base, Block, Code, Condition, Exit, Memory, Op, Reg, Size};

/// How many instructions a sum may be moved past, to stand before the reader of its flags.
const MAX_DELAY: usize = 8;

/// What the flags say of a register.
#[derive(Clone, Copy)]
enum Meaning {
    /// They are those of comparing it with zero.
    Logical,
    /// The zero and sign flags are.
    Arithmetic,
    /// It is not zero exactly if the condition holds.
    Answer(Cond),
}

impl Meaning {
    /// What to read in place of a condition on the comparison with zero.
    fn translate(self, cond: Cond) -> Option<Cond> {
        match (self, cond) {
            (Self::Logical, _) | (Self::Arithmetic, Cond::E | Cond::Ne) => Some(cond),
            (Self::Arithmetic, Cond::L) => Some(Cond::S),
            (Self::Arithmetic, Cond::Ge) => Some(Cond::Ns),
            (Self::Answer(holds), Cond::Ne) => Some(holds),
            (Self::Answer(holds), Cond::E) => Some(holds.invert()),
            _ => None,
        }
    }
}

pub(super) fn drop_zero_tests(code: &mut Code<X64>) {
    let mut has_set = false;
    for Block { insts, exit, .. } in &mut code.blocks {
        // The last instruction to write the flags, and the last since then to copy them.
        let (mut writer, mut copier) = (None, None);
        // Those that have been dropped lie between the first so many and the current one.
        let mut len = 0;
        for current in 0..insts.len() {
            if len < current {
                insts.swap(len, current);
            }
            let (done, later) = insts.split_at_mut(current + 1);
            let (inst, kept) = done[..=len].split_last_mut().expect("it is the current one");
            if let Op::Target(Inst::Cmp { size, a: Operand::Reg(reg), b: Operand::Imm(0) }) =
                inst.op
                && let Some(cond) = match (later.first_mut(), &mut *exit) {
                    (Some(next), _) => condition_of(&mut next.op),
                    (None, Exit::Branch(cond)) => Some(cond),
                    (None, _) => None,
                }
            {
                let mut tells =
                    |source: &mut Op<X64>| read_instead(source, reg, size, cond).is_some();
                if [copier, writer].into_iter().flatten().any(|at: usize| tells(&mut kept[at].op)) {
                    continue;
                }
                // A sum that nothing has read yet can be made here instead.
                if let Some(at) = unread_sum(kept, reg)
                    && tells(&mut kept[at].op)
                {
                    kept[at..].rotate_left(1);
                    len -= 1;
                }
            }
            if done[len].op.effects().writes_flags {
                (writer, copier) = (Some(len), None);
            } else if let Op::Target(Inst::Set { .. }) = done[len].op {
                (copier, has_set) = (Some(len), true);
            }
            len += 1;
        }
        insts.truncate(len);
    }
    if has_set {
        code.drop_unread(as_set);
    }
}

/// The result of a `setcc`.
pub(super) fn as_set(op: &Op<X64>) -> Option<Reg> {
    if let Op::Target(Inst::Set { dst, .. }) = *op { Some(dst) } else { None }
}

/// Where a `lea` wrote `reg`, if no instruction since has read it.
fn unread_sum(insts: &mut [mir::Inst<X64>], reg: Reg) -> Option<usize> {
    let mut recent = insts.iter_mut().enumerate().rev().take(MAX_DELAY);
    let (at, inst) = recent.find_map(|(at, inst)| inst.op.mentions(reg).then_some((at, inst)))?;
    matches!(inst.op, Op::Target(Inst::Lea { dst, .. }) if dst == reg).then_some(at)
}

fn condition_of(op: &mut Op<X64>) -> Option<&mut Cond> {
    match op {
        Op::TrapIf { cond, .. }
        | Op::Target(Inst::Set { cond, .. } | Inst::Choose { cond, .. }) => Some(cond),
        _ => None,
    }
}

/// Makes a condition on the low bits of `reg` read the flags of `source`, if they can tell.
fn read_instead(source: &mut Op<X64>, reg: Reg, size: Size, cond: &mut Cond) -> Option<()> {
    let Op::Target(source) = source else { return None };
    let inst = as_add(*source).unwrap_or(*source);
    let meaning = match inst {
        Inst::Alu { op, size: written, dst, .. } if (dst, written) == (reg, size) => match op {
            AluOp::And | AluOp::Or | AluOp::Xor => Meaning::Logical,
            AluOp::Add | AluOp::Adc | AluOp::Sub | AluOp::Sbb => Meaning::Arithmetic,
        },
        Inst::Scan { op: ScanOp::Blsr | ScanOp::Blsi, size: written, dst, .. }
        | Inst::AndNot { size: written, dst, .. }
            if (dst, written) == (reg, size) =>
        {
            Meaning::Arithmetic
        }
        // A shift by nothing leaves the flags as they were.
        Inst::Shift {
            op: ShiftOp::Shl | ShiftOp::Shr | ShiftOp::Sar,
            size: written,
            dst,
            count: Operand::Imm(1..32),
            ..
        } if (dst, written) == (reg, size) => Meaning::Arithmetic,
        Inst::Set { cond, dst, .. } if (dst, Size::S8) == (reg, size) => Meaning::Answer(cond),
        _ => return None,
    };
    *cond = meaning.translate(*cond)?;
    *source = inst;
    Some(())
}

/// The `add` that does the work of a `lea`, and sets the flags.
fn as_add(inst: Inst) -> Option<Inst> {
    let Inst::Lea { size, dst, mem: Memory { base: Base::Reg(a), index, disp, .. } } = inst else {
        return None;
    };
    let b = match index {
        None => Operand::Imm(disp),
        Some(index) if index.shift == 0 && disp == 0 => Operand::Reg(index.source),
        Some(_) => return None,
    };
    Some(Inst::Alu { op: AluOp::Add, size, dst, a, b })
}
