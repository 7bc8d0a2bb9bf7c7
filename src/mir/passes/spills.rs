//! Drops the stores of what a spill slot still holds, and the reloads of what a register does.
//!
//! The analysis follows which slot each register is a copy of. Nothing but these stores writes a
//! spill slot, and each moves a whole register.

#[cfg(test)]
mod tests;

use regalloc2::PRegSet;

use crate::mir::{Code, Memory, Op, Reg, Role, Size, Target};

/// How often what holds at the head of a loop may be weakened before the pass gives up.
const MAX_ROUNDS: usize = 6;

/// For each register, the slot that it equals, as its offset in words from 1 on; or 0.
#[derive(Clone, Copy, PartialEq)]
struct Copies([u16; 64]);

enum Verdict {
    Keep,
    Drop,
    CopyFrom(Reg),
}

pub(crate) fn tidy_spills<T: Target>(code: &mut Code<T>) {
    if code.spill_bytes == 0 || code.spill_bytes / 8 >= i16::MAX as u32 {
        return;
    }
    let halved = code.halved_by_calls();
    let mut on_entry: Vec<Option<Copies>> = vec![None; code.blocks.len()];
    on_entry[0] = Some(Copies([0; 64]));
    let mut is_stale = vec![true; code.blocks.len()];
    for round in 0.. {
        let mut is_stable = true;
        for (index, block) in code.blocks.iter_mut().enumerate() {
            let (true, Some(mut copies)) = (std::mem::take(&mut is_stale[index]), on_entry[index])
            else {
                continue;
            };
            block.insts.iter_mut().for_each(|inst| _ = copies.step(&mut inst.op, halved));
            block.exit.operands(&mut |reg: &mut Reg, role| copies.note(*reg, role));
            for succ in block.succs.iter().map(|&succ| succ as usize) {
                let met = on_entry[succ].map_or(copies, |other| copies.meet(other));
                if on_entry[succ].replace(met) != Some(met) {
                    is_stale[succ] = true;
                    is_stable &= succ > index;
                }
            }
        }
        if is_stable {
            break;
        } else if round == MAX_ROUNDS {
            on_entry.fill(None);
            break;
        }
    }

    for (block, copies) in code.blocks.iter_mut().zip(on_entry) {
        let mut copies = copies.unwrap_or(Copies([0; 64]));
        block.insts.retain_mut(|inst| match (copies.step(&mut inst.op, halved), &inst.op) {
            (Verdict::Drop, _) => false,
            (Verdict::CopyFrom(src), &Op::Load { dst, .. }) => {
                inst.op = Op::Move { dst, src };
                true
            }
            _ => true,
        });
    }
}

fn slot(mem: Memory) -> Option<u16> {
    mem.is_spill().then(|| (mem.disp / 8) as u16 + 1)
}

impl Copies {
    fn meet(mut self, other: Self) -> Self {
        for (ours, theirs) in self.0.iter_mut().zip(other.0) {
            *ours = if *ours == theirs { theirs } else { 0 };
        }
        self
    }

    fn note(&mut self, reg: Reg, role: Role) {
        if !role.is_read() {
            self.0[reg.place()] = 0;
        }
    }

    fn forget(&mut self, regs: PRegSet) {
        regs.into_iter().for_each(|preg| self.0[Reg::physical(preg).place()] = 0);
    }

    fn step<T: Target>(&mut self, op: &mut Op<T>, halved: PRegSet) -> Verdict {
        match *op {
            Op::Move { dst, src } => self.0[dst.place()] = self.0[src.place()],
            Op::Load { dst, mem, .. } if let Some(slot) = slot(mem) => {
                let class = dst.place() / 32 * 32;
                let holder = self.0[class..class + 32].iter().position(|&held| held == slot);
                if std::mem::replace(&mut self.0[dst.place()], slot) == slot {
                    return Verdict::Drop;
                } else if let Some(encoding) = holder {
                    return Verdict::CopyFrom(Reg::physical(regalloc2::PReg::new(
                        encoding,
                        dst.class(),
                    )));
                }
            }
            Op::Store { src, mem } if let Some(slot) = slot(mem) => {
                if self.0[src.place()] == slot {
                    return Verdict::Drop;
                }
                // A 16-byte value covers the next slot too, whichever of the two is being written.
                let last = slot + u16::from(mem.size == Size::S128);
                for (position, held) in self.0.iter_mut().enumerate() {
                    let reaches = *held + u16::from(position >= 32);
                    *held = if *held <= last && reaches >= slot { 0 } else { *held };
                }
                self.0[src.place()] = slot;
            }
            _ => {
                op.operands(&mut |reg: &mut Reg, role| self.note(*reg, role));
                if let Op::Call(call) = op {
                    self.forget(call.clobbers | halved);
                }
            }
        }
        Verdict::Keep
    }
}
