//! Verifies that each register whose extend was dropped is still extended, whatever has been made of
//! the instruction that writes it.

use super::{Verdict, ensure};
use crate::mir::{Code, Exit, Instruction, Op, Reg, Role, Target, Upper};

pub(super) fn check_upper<T: Target>(code: &Code<T>) -> Verdict {
    if code.relied.is_empty() {
        return Ok(());
    }
    // `None` until the register is found written. From there on what is known only shrinks.
    let (mut known, mut has_changed) = (vec![None::<Upper>; code.num_regs], true);
    while std::mem::take(&mut has_changed) {
        let mut note = |known: &mut [Option<Upper>], reg: Reg, upper: Upper| {
            if let Some(old) = reg.index().map(|index| &mut known[index]) {
                let new = old.map_or(upper, |old| old.either(upper));
                has_changed |= old.replace(new) != Some(new);
            }
        };
        for block in &code.blocks {
            for inst in &block.insts {
                let told = inst.op.upper(|reg| of(&known, reg));
                let twin = if let Op::Target(inst) = inst.op { inst.twin() } else { None };
                inst.op.clone().operands(&mut |&mut reg: &mut Reg, role: Role| {
                    let told = told.filter(|&(dst, _)| dst == reg || twin == Some(reg));
                    if !role.is_read() {
                        note(&mut known, reg, told.map_or(Upper::UNKNOWN, |(_, upper)| upper));
                    }
                });
            }
            let Exit::Jump(args) = &block.exit else { continue };
            for (&param, &arg) in code.blocks[block.succs[0] as usize].params.iter().zip(args) {
                let upper = of(&known, arg);
                note(&mut known, param, upper);
            }
        }
    }
    code.relied.iter().try_for_each(|&(reg, ext, from)| {
        let upper = reg.index().and_then(|index| known[index]);
        let is_extended = upper.is_none_or(|upper| upper.is_extended(ext, from.bits()));
        ensure(is_extended, format_args!("{reg:?} is no longer extended"))
    })
}

fn of(known: &[Option<Upper>], reg: Reg) -> Upper {
    reg.index().and_then(|index| known[index]).unwrap_or(Upper::UNKNOWN)
}
