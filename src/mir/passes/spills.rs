//! Drops the stores of what a spill slot still holds, and the reloads of what a register does.
//!
//! The analysis follows which slot each register is a copy of. Nothing but these stores writes a
//! spill slot, and each moves a whole register.

#[cfg(test)]
mod tests;

use regalloc2::PRegSet;

use crate::mir::{Code, Memory, Op, Reg, Regs, Role, Size, Target, places, preg};

/// How often what holds at the head of a loop may be weakened before the pass gives up.
const MAX_ROUNDS: usize = 6;

#[derive(Clone, Copy)]
struct Copies {
    /// The registers that equal some slot.
    known: Regs,
    /// For each of those, the offset of that slot in words.
    slots: [u16; 64],
}

enum Verdict {
    Keep,
    Drop,
    CopyFrom(Reg),
}

pub(crate) fn tidy_spills<T: Target>(code: &mut Code<T>) {
    if code.spill_bytes == 0 || code.spill_bytes / 8 >= i16::MAX as u32 {
        return;
    }
    let vectors = (code.halved_by_calls(), code.float_size);
    let mut on_entry: Vec<Option<Copies>> = vec![None; code.blocks.len()];
    on_entry[0] = Some(Copies::NONE);
    let mut is_stale = vec![true; code.blocks.len()];
    for round in 0.. {
        let mut is_stable = true;
        for (index, block) in code.blocks.iter_mut().enumerate() {
            let (true, Some(mut copies)) = (std::mem::take(&mut is_stale[index]), on_entry[index])
            else {
                continue;
            };
            block.insts.iter_mut().for_each(|inst| _ = copies.step(&mut inst.op, vectors));
            block.exit.operands(&mut |reg: &mut Reg, role| copies.note(*reg, role));
            for succ in block.succs.iter().map(|&succ| succ as usize) {
                let has_changed = match &mut on_entry[succ] {
                    Some(other) => other.meet(&copies),
                    unreached => unreached.replace(copies).is_none(),
                };
                if has_changed {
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

    for (block, copies) in code.blocks.iter_mut().zip(&on_entry) {
        if !block.insts.iter().any(|inst| is_spill_or_reload(&inst.op)) {
            continue;
        }
        let mut copies = copies.unwrap_or(Copies::NONE);
        block.insts.retain_mut(|inst| match (copies.step(&mut inst.op, vectors), &inst.op) {
            (Verdict::Drop, _) => false,
            (Verdict::CopyFrom(src), &Op::Load { dst, .. }) => {
                inst.op = Op::Move { dst, src };
                true
            }
            _ => true,
        });
    }
}

fn is_spill_or_reload<T: Target>(op: &Op<T>) -> bool {
    matches!(op, Op::Load { mem, .. } | Op::Store { mem, .. } if mem.is_spill())
}

fn slot(mem: Memory) -> Option<u16> {
    mem.is_spill().then_some((mem.disp / 8) as u16)
}

impl Copies {
    const NONE: Self = Self { known: Regs(0), slots: [0; 64] };

    fn get(&self, reg: Reg) -> Option<u16> {
        self.known.contains(reg).then(|| self.slots[reg.place()])
    }

    fn set(&mut self, reg: Reg, slot: Option<u16>) {
        let place = reg.place();
        self.known.0 = self.known.0 & !(1 << place) | u64::from(slot.is_some()) << place;
        self.slots[place] = slot.unwrap_or(0);
    }

    /// `is_lost` is given the place of a register, and its slot.
    fn forget(&mut self, is_lost: impl Fn(usize, u16) -> bool) {
        for place in places(self.known.0) {
            self.known.0 &= !(u64::from(is_lost(place, self.slots[place])) << place);
        }
    }

    /// Keeps what both know. Returns whether that is less.
    fn meet(&mut self, other: &Self) -> bool {
        let before = self.known;
        self.known.0 &= other.known.0;
        self.forget(|place, slot| other.slots[place] != slot);
        self.known != before
    }

    fn note(&mut self, reg: Reg, role: Role) {
        self.known.0 &= !(u64::from(!role.is_read()) << reg.place());
    }

    /// It is told which registers a call halves, and how much of a float register a slot holds.
    fn step<T: Target>(&mut self, op: &mut Op<T>, (halved, floats): (PRegSet, Size)) -> Verdict {
        match *op {
            Op::Move { dst, src } => self.set(dst, self.get(src)),
            Op::Load { dst, mem, .. } if let Some(slot) = slot(mem) => {
                if self.get(dst) == Some(slot) {
                    return Verdict::Drop;
                }
                let holds = |&at: &usize| at / 32 == dst.place() / 32 && self.slots[at] == slot;
                let holder = places(self.known.0).find(holds);
                self.set(dst, Some(slot));
                if let Some(place) = holder {
                    return Verdict::CopyFrom(Reg::physical(preg(place)));
                }
            }
            Op::Store { src, mem } if let Some(slot) = slot(mem) => {
                if self.get(src) == Some(slot) {
                    return Verdict::Drop;
                }
                // A vector covers the next slots too, whichever of the two is being written.
                let further = |size: Size| size.bytes() as u16 / 8 - 1;
                let (last, of_float) = (slot + further(mem.size), further(floats));
                self.forget(|place, held| {
                    held <= last && held + if place >= 32 { of_float } else { 0 } >= slot
                });
                self.set(src, Some(slot));
            }
            _ => {
                op.operands(&mut |reg: &mut Reg, role| self.note(*reg, role));
                if let Op::Call(call) = op {
                    let lost = call.clobbers | halved;
                    self.forget(|place, _| lost.contains(preg(place)));
                }
            }
        }
        Verdict::Keep
    }
}
