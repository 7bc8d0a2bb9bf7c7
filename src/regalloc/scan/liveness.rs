//! Which variables are alive at the start of each block, and how far away their next use is.
//!
//! Distance is counted in instructions, and grows by a leap across a call, out of a loop or into
//! rarely run code. Which variables are alive is exact. The distances only steer.
//!
//! Many variables alive across many blocks would take quadratic time. Past a bound, a variable is
//! *exiled* instead: it is stored where it is defined, keeps its slot throughout the function, and
//! so may be left out of any live set.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use regalloc2::{Block, Function, RegClass, VReg};

use super::state::{CLASSES, Registers};
use super::{Mention, Problem, Var};
use crate::ir::{Pool, Pooled};
use crate::mir::{Role, place};

pub(super) const NEVER: u32 = u32::MAX;
pub(super) const ACROSS_CALL: u32 = 1 << 8;
/// The use is after the current loop, or on a path that is seldom taken.
pub(super) const ELSEWHERE: u32 = 1 << 16;
const FURTHEST: u32 = 1 << 30;
/// An edge that takes less than this share of its block's executions is seldom taken.
const RARE: f32 = 1.0 / 256.0;
/// What the bytes of an instruction count for, against 1 for running it once in each call.
const SIZE_WEIGHT: f32 = 0.1;

/// The most instructions and variables that are looked at, for one unit of the problem's size.
const MAX_WORK: usize = 512;

/// When variables are exiled.
#[derive(Clone, Copy)]
pub(in crate::regalloc) struct Room {
    /// How large all live sets together may grow, for one unit of the problem's size.
    in_all: usize,
    /// How many variables a block keeps from then on, besides its parameters.
    in_block: usize,
}

impl Room {
    pub const AMPLE: Self = Self { in_all: 48, in_block: 32 };
    /// Makes small functions exile variables too, for testing.
    pub const TIGHT: Self = Self { in_all: 1, in_block: 2 };
}

/// A variable, and the distance to its next use.
pub(super) type Alive = (Var, u32);

#[derive(Default)]
pub(super) struct BlockFacts {
    /// All the parameters come first, and one that nothing uses is `NEVER` away.
    live_in: Pooled,
    num_params: u32,
    /// What predecessors must hear of when it changes: how many are alive, and how many are near.
    summary: (u32, u32),
    /// The most variables of each class that are alive at once.
    pub pressure: [u32; 2],
    at_end: [u32; 2],
    /// If edges lead back to the block, the last block that has one.
    pub loop_end: Option<u32>,
    /// How many loops are around it, and the last block of the innermost.
    pub depth: u32,
    pub innermost_end: u32,
}

#[derive(Clone, Copy)]
pub(super) struct VarFacts {
    /// The register that some instruction wants it in before any call.
    pub wanted_in: Option<u8>,
    /// The variable that is written over it, or that it is passed to, in the end.
    pub becomes: Var,
    /// How often it is alive across a call.
    pub crossings: f32,
    /// The block of the instruction that defines it, once that has been seen, or whose parameter
    /// it is.
    defined_in: Block,
    is_param: bool,
    pub is_exiled: bool,
}

impl VarFacts {
    fn anticipate(&mut self, next: Self) {
        self.wanted_in = self.wanted_in.or(next.wanted_in);
        self.crossings = self.crossings.max(next.crossings);
    }
}

pub(super) struct Liveness {
    pub blocks: Vec<BlockFacts>,
    pub vars: Vec<VarFacts>,
    sets: Pool<Alive>,
    /// How many there are of each class.
    registers: [u32; 2],
    /// For each class and count, how often a call is made with exactly so many variables alive.
    pub crowds: [[f32; 32]; 2],
    /// The most variables that a block keeps, once there is no room for all.
    pub most_kept: Option<usize>,
}

/// The variables alive at one point of a walk backwards.
struct Live {
    /// Where each is next used, as a position in the block that may lie beyond its end.
    next: Box<[u32]>,
    /// The first `len` have been alive in this block. There is room for every variable, and one more.
    listed: Box<[Alive]>,
    len: usize,
    count: [u32; 2],
    has_floats: bool,
    work: usize,
    /// The blocks that must be looked at again.
    affected: Vec<Block>,
}

#[inline]
pub(super) fn var(vreg: VReg) -> Var {
    vreg.vreg() as Var
}

/// The distance from the start of the block to its end.
#[inline]
pub(super) fn length(func: &Problem, block: Block) -> u32 {
    func.block_insns(block).len() as u32 + func.calls(block).min(1 << 16) * ACROSS_CALL
}

impl Liveness {
    pub fn new(
        func: &Problem,
        frequencies: &[f32],
        registers: &Registers,
        room: Room,
    ) -> Option<Self> {
        let fresh = |becomes| VarFacts {
            wanted_in: None,
            becomes,
            crossings: 0.0,
            defined_in: Block::invalid(),
            is_param: false,
            is_exiled: false,
        };
        let mut this = Self {
            blocks: find_loops(func),
            sets: Pool::with_capacity(24 * func.num_blocks()),
            vars: (0..func.num_vregs() as Var).map(fresh).collect(),
            registers: CLASSES.map(|class| (registers.all & class).count_ones()),
            crowds: [[0.0; 32]; 2],
            most_kept: None,
        };
        for block in (0..func.num_blocks()).map(Block::new) {
            for param in func.block_params(block) {
                let facts = &mut this.vars[param.vreg()];
                (facts.defined_in, facts.is_param) = (block, true);
                this.sets.push(&mut this.blocks[block.index()].live_in, (var(*param), NEVER));
            }
        }
        let mut live = Live {
            next: vec![NEVER; func.num_vregs()].into(),
            listed: vec![(0, 0); func.num_vregs() + 1].into(),
            len: 0,
            count: [0; 2],
            has_floats: func.classes.contains(&RegClass::Float),
            work: 0,
            affected: Vec::new(),
        };
        // Each round goes backwards. The first takes every block, and the others the stale ones.
        let mut first_round = (0..func.num_blocks()).rev().map(|index| (Reverse(0), index));
        let (mut is_stale, mut stale) = (vec![true; func.num_blocks()], BinaryHeap::new());
        let (mut total, mut has_cycled) = (0, false);
        while let Some((Reverse(round), index)) = first_round.next().or_else(|| stale.pop()) {
            let (block, before) = (Block::new(index), this.blocks[index].summary);
            (is_stale[index], has_cycled) = (false, round > 0);
            // Once variables leave, a set may change and yet keep its size.
            let old = this.most_kept.map(|_| this.sorted(block));
            this.start_at_end(func, frequencies, block, &mut live);
            if round == 0 || !this.revisit(block, &mut live) {
                this.visit(func, frequencies, block, &mut live);
            }
            let after = this.blocks[index].summary;
            if after != before || old.is_some_and(|old| old != this.sorted(block)) {
                live.affected.extend_from_slice(func.block_preds(block));
            }
            live.work += live.affected.len();
            for other in live.affected.drain(..).map(|block| block.index()) {
                if !std::mem::replace(&mut is_stale[other], true) {
                    stale.push((Reverse(round + u32::from(other >= index)), other));
                }
            }
            total = total + after.0 as usize - before.0 as usize;
            if total > room.in_all * func.size() {
                this.most_kept = Some(room.in_block);
            }
            if live.work > MAX_WORK * func.size() {
                return None;
            }
        }
        // That reads blocks again, and no variable may be exiled once its definition is settled.
        if has_cycled && this.most_kept.is_none() {
            this.recount_crossings(func, frequencies, &mut live);
        }
        this.pass_wishes_back(func);
        Some(this)
    }

    /// Every parameter of the block, and the other variables that are alive at its start.
    #[inline]
    pub fn params_and_others(&self, block: Block) -> (&[Alive], &[Alive]) {
        let facts = &self.blocks[block.index()];
        self.sets[facts.live_in].split_at(facts.num_params as usize)
    }

    #[inline]
    pub fn live_in(&self, block: Block) -> impl Iterator<Item = Alive> {
        let listed = &self.sets[self.blocks[block.index()].live_in];
        listed.iter().copied().filter(|&(_, distance)| distance != NEVER)
    }

    fn sorted(&self, block: Block) -> Vec<Var> {
        let mut vars = Vec::from_iter(self.live_in(block).map(|(var, _)| var));
        vars.sort_unstable();
        vars
    }

    /// What crosses a call is known only once liveness has gone around the loops.
    fn recount_crossings(&mut self, func: &Problem, frequencies: &[f32], live: &mut Live) {
        self.crowds = [[0.0; 32]; 2];
        self.vars.iter_mut().for_each(|facts| facts.crossings = 0.0);
        for block in (0..func.num_blocks()).rev().map(Block::new) {
            if func.calls(block) > 0 {
                self.start_at_end(func, frequencies, block, live);
                self.visit(func, frequencies, block, live);
            }
        }
    }

    /// A variable is best put where its next form will be wanted: the parameter that it is passed
    /// to, or the result that is written over it.
    fn pass_wishes_back(&mut self, func: &Problem) {
        for block in (0..func.num_blocks()).rev().map(Block::new) {
            let &[succ] = func.block_succs(block) else { continue };
            for (param, arg) in func.block_params(succ).iter().zip(func.args(block)) {
                let next = self.vars[param.vreg()];
                let facts = &mut self.vars[arg.vreg()];
                facts.anticipate(next);
                if facts.becomes == var(*arg) {
                    facts.becomes = if succ > block { next.becomes } else { var(*param) };
                }
            }
        }
        for index in 0..self.vars.len() {
            let next = self.vars[self.vars[index].becomes as usize];
            self.vars[index].anticipate(next);
        }
    }

    /// Calls `found` with each variable that is alive after the block, and its distance from there.
    #[inline(always)]
    pub fn live_out(
        &self,
        func: &Problem,
        frequencies: &[f32],
        block: Block,
        mut found: impl FnMut(Var, u32),
    ) {
        for &succ in func.block_succs(block) {
            let leaves = succ.raw_u32() > self.blocks[block.index()].innermost_end
                || frequencies[succ.index()] < frequencies[block.index()] * RARE;
            let leap = if leaves { ELSEWHERE } else { 0 };
            let (params, others) = self.params_and_others(succ);
            for (&(_, distance), &arg) in params.iter().zip(func.args(block)) {
                if distance != NEVER {
                    found(var(arg), (distance + leap).min(FURTHEST));
                }
            }
            others.iter().for_each(|&(var, distance)| found(var, (distance + leap).min(FURTHEST)));
        }
    }

    /// Fills `live` with what is alive at the end of the block.
    fn start_at_end(&self, func: &Problem, frequencies: &[f32], block: Block, live: &mut Live) {
        let end = length(func, block);
        self.live_out(func, frequencies, block, |var, distance| {
            live.work += 1;
            live.list(var, end + distance);
        });
        let listed = if live.has_floats { &live.listed[..live.len] } else { &[] };
        let floats: usize = listed.iter().map(|&(var, _)| func.class(var)).sum();
        live.count = [(live.len - floats) as u32, floats as u32];
        live.work += func.block_insns(block).len() + func.block_succs(block).len();
    }

    /// Takes `live` from the end of the block to its start, and then empties it.
    fn visit(&mut self, func: &Problem, frequencies: &[f32], block: Block, live: &mut Live) {
        let (at_end, mut pressure, mut position) = (live.count, live.count, length(func, block));
        // How many of the listed variables a later call of this block has seen already.
        let mut noted = 0;
        for &inst in func.insts_of(block).iter().rev() {
            let mentions = func.mentions_of(inst);
            let mut crowd = live.count;
            for (at, &Mention { var, role }) in mentions.iter().enumerate() {
                if role.is_read() {
                    continue;
                }
                self.vars[var as usize].defined_in = block;
                let was_alive = std::mem::replace(&mut live.next[var as usize], NEVER) != NEVER;
                live.count[func.class(var)] -= u32::from(was_alive);
                crowd[func.class(var)] += u32::from(!was_alive);
                if role == Role::Overwrite
                    && let source = mentions[at - 1].var as usize
                    && live.next[source] == NEVER
                {
                    let VarFacts { wanted_in, becomes, .. } = self.vars[var as usize];
                    self.vars[source] = VarFacts { wanted_in, becomes, ..self.vars[source] };
                }
            }
            if inst.is_call() {
                position = position.saturating_sub(ACROSS_CALL);
                let weight = frequencies[block.index()] + SIZE_WEIGHT;
                let fresh = &live.listed[std::mem::replace(&mut noted, live.len)..live.len];
                for &(var, _) in fresh.iter().filter(|&&(var, _)| live.next[var as usize] != NEVER)
                {
                    let facts = &mut self.vars[var as usize];
                    facts.crossings = facts.crossings.max(weight);
                }
                for class in [0, 1] {
                    self.crowds[class][live.count[class].min(31) as usize] += weight;
                }
            }
            position = position.saturating_sub(1);
            for &Mention { var, role } in mentions.iter().filter(|it| it.role.is_read()) {
                if let Role::ReadFrom(preg) = role {
                    self.vars[var as usize].wanted_in = Some(place(preg) as u8);
                }
                let is_new = live.list(var, position);
                live.count[func.class(var)] += u32::from(is_new);
            }
            for class in [0, 1] {
                pressure[class] = pressure[class].max(live.count[class]).max(crowd[class]);
            }
        }
        let facts = &mut self.blocks[block.index()];
        (facts.pressure, facts.at_end) = (pressure, at_end);
        self.take_live_in(block, live);
    }

    /// Adds what has since been found to live through the block, without reading its instructions.
    /// Returns false, with `live` as it was, if they must be read after all.
    fn revisit(&mut self, block: Block, live: &mut Live) -> bool {
        // Each of them adds one at most to the pressure. That must be exact only where it is high.
        let facts = &mut self.blocks[block.index()];
        let most =
            [0, 1].map(|class| facts.pressure[class] + live.count[class] - facts.at_end[class]);
        if most[0] > self.registers[0] || most[1] > self.registers[1] {
            return false;
        }
        (facts.pressure, facts.at_end) = (most, live.count);
        for &(var, _) in &live.listed[..live.len] {
            let facts = &self.vars[var as usize];
            if facts.defined_in == block && !facts.is_param {
                live.next[var as usize] = NEVER;
            }
        }
        self.live_in(block).for_each(|(var, distance)| _ = live.list(var, distance));
        self.take_live_in(block, live);
        true
    }

    /// Empties `live`, which is as at the start of the block.
    fn take_live_in(&mut self, block: Block, live: &mut Live) {
        let facts = &mut self.blocks[block.index()];
        let (mut params, mut others, mut near) = (0, 0, 0);
        facts.live_in.truncate(facts.num_params as usize);
        for (var, distance) in &mut self.sets[facts.live_in] {
            *distance = std::mem::replace(&mut live.next[*var as usize], NEVER);
            if self.vars[*var as usize].is_exiled {
                *distance = FURTHEST.min(*distance);
            }
            params += u32::from(*distance != NEVER);
            near += u32::from(*distance < ELSEWHERE);
        }
        let listed = &mut live.listed[..std::mem::take(&mut live.len)];
        for at in 0..listed.len() {
            let var = listed[at].0;
            let distance = std::mem::replace(&mut live.next[var as usize], NEVER);
            listed[others] = (var, distance);
            others += usize::from(distance != NEVER);
        }
        if let Some(most) = self.most_kept {
            others = exile(&mut listed[..others], most, &mut self.vars, &mut live.affected);
        }
        let others = &listed[..others];
        self.sets.extend(&mut facts.live_in, others);
        near += others.iter().filter(|&&(_, distance)| distance < ELSEWHERE).count() as u32;
        facts.summary = (params + others.len() as u32, near);
    }
}

/// Exiles all but the `most` nearest. Returns how many remain, which then come first.
#[cold]
fn exile(
    alive: &mut [Alive],
    most: usize,
    vars: &mut [VarFacts],
    affected: &mut Vec<Block>,
) -> usize {
    alive.sort_by_key(|&(var, distance)| (vars[var as usize].is_exiled, distance));
    let kept = alive.partition_point(|&(var, _)| !vars[var as usize].is_exiled).min(most);
    for &(var, _) in &alive[kept..] {
        let facts = &mut vars[var as usize];
        // The block of a parameter may not have heard yet that it is used.
        if !std::mem::replace(&mut facts.is_exiled, true) && facts.is_param {
            affected.push(facts.defined_in);
        }
    }
    kept
}

/// The facts of each block, with nothing alive.
fn find_loops(func: &Problem) -> Vec<BlockFacts> {
    let mut open = Vec::new();
    let facts = |index| {
        let block = Block::new(index as usize);
        let last_pred = func.block_preds(block).last();
        let loop_end = last_pred.map(|pred| pred.raw_u32()).filter(|&end| end >= index);
        while open.pop_if(|end| *end < index).is_some() {}
        open.extend(loop_end);
        BlockFacts {
            num_params: func.block_params(block).len() as u32,
            loop_end,
            depth: open.len() as u32,
            innermost_end: open.last().copied().unwrap_or(u32::MAX),
            ..BlockFacts::default()
        }
    };
    (0..func.num_blocks() as u32).map(facts).collect()
}

impl Live {
    /// Notes a use. Returns whether the variable was dead, and leaves the count to the caller.
    #[inline(always)]
    fn list(&mut self, var: Var, position: u32) -> bool {
        let next = &mut self.next[var as usize];
        let is_new = *next == NEVER;
        *next = position.min(*next);
        // Writing it down in any case spares a branch that is hard to predict.
        self.listed[self.len].0 = var;
        self.len += usize::from(is_new);
        is_new
    }
}
