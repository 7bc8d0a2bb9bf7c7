//! Which physical registers hold something that may yet be read, in allocated code.

use regalloc2::PRegSet;

use super::code::{Block, Exit, Inst};
use super::{Op, Reg, Role, Target, Visitor, place};

/// How often liveness may be passed around loops before every register is taken to be alive.
const MAX_ROUNDS: usize = 8;

/// A set of physical registers, with a bit for the [place](Reg::place) of each.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Regs(pub u64);

impl Regs {
    const ALL: Self = Self(!0);

    fn bit(reg: Reg) -> u64 {
        1 << reg.place()
    }

    pub fn contains(self, reg: Reg) -> bool {
        self.0 & Self::bit(reg) != 0
    }

    pub fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    fn add(&mut self, reg: Reg) {
        self.0 |= Self::bit(reg);
    }

    /// What is alive before something, if these are alive after it.
    pub fn before(self, touched: Touched) -> Self {
        Self(self.0 & !touched.written.0 | touched.read.0)
    }
}

impl From<PRegSet> for Regs {
    fn from(set: PRegSet) -> Self {
        Self(set.into_iter().fold(0, |bits, preg| bits | 1 << place(preg)))
    }
}

/// What an instruction or a block reads before it writes it, and what it writes. A call's clobbers
/// are left out: nothing reads them afterwards.
#[derive(Clone, Copy, Default)]
pub(crate) struct Touched {
    pub read: Regs,
    pub written: Regs,
}

impl Touched {
    pub fn by<T: Target>(op: &mut Op<T>) -> Self {
        let mut touched = Self::default();
        op.operands(&mut touched);
        touched
    }

    pub fn by_exit<T: Target>(exit: &mut Exit<T>) -> Self {
        let mut touched = Self::default();
        exit.operands(&mut touched);
        touched
    }

    pub fn then(self, later: Self) -> Self {
        Self { read: later.read.before(self), written: Regs(self.written.0 | later.written.0) }
    }
}

impl Visitor for Touched {
    #[inline]
    fn visit(&mut self, reg: &mut Reg, role: Role) {
        if role.is_read() { self.read.add(*reg) } else { self.written.add(*reg) }
    }
}

/// Goes backwards through each block that has an operation `of_interest`. `keep` is given an
/// operation, the instructions before it, and the registers that are alive after it.
pub(crate) fn retain_backwards<T: Target>(
    blocks: &mut [Block<T>],
    of_interest: impl Fn(&Op<T>) -> bool,
    mut keep: impl FnMut(&mut Op<T>, &mut [Inst<T>], Regs) -> bool,
) {
    let mut at_exits = None;
    for index in 0..blocks.len() {
        if !blocks[index].insts.iter().any(|inst| of_interest(&inst.op)) {
            continue;
        }
        let mut live = at_exits.get_or_insert_with(|| live_at_exits(blocks))[index];
        let insts = &mut blocks[index].insts;
        let mut dropped = 0;
        for at in (0..insts.len()).rev() {
            let (earlier, rest) = insts.split_at_mut(at);
            if keep(&mut rest[0].op, earlier, live) {
                live = live.before(Touched::by(&mut rest[0].op));
                if dropped > 0 {
                    rest.swap(0, dropped);
                }
            } else {
                dropped += 1;
            }
        }
        if dropped > 0 {
            insts.drain(..dropped);
        }
    }
}

/// For each block, the registers that are alive between its last instruction and its exit.
fn live_at_exits<T: Target>(blocks: &mut [Block<T>]) -> Vec<Regs> {
    let summarize = |block: &mut Block<T>| {
        let insts = block.insts.iter_mut().map(|inst| Touched::by(&mut inst.op));
        (insts.fold(Touched::default(), Touched::then), Touched::by_exit(&mut block.exit))
    };
    let summaries: Vec<_> = blocks.iter_mut().map(summarize).collect();
    let mut at_exit = vec![Regs::default(); blocks.len()];
    for _ in 0..MAX_ROUNDS {
        let mut is_stable = true;
        for (index, block) in blocks.iter().enumerate().rev() {
            let on_entry = |&succ: &u32| at_exit[succ as usize].before(summaries[succ as usize].0);
            let after = block.succs.iter().map(on_entry).fold(0, |all, regs| all | regs.0);
            let live = Regs(after).before(summaries[index].1);
            is_stable &= std::mem::replace(&mut at_exit[index], live) == live;
        }
        if is_stable {
            return at_exit;
        }
    }
    vec![Regs::ALL; blocks.len()]
}
