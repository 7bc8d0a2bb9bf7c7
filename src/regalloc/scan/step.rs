//! Gives the operands of each instruction their registers.

use regalloc2::{Allocation, Block, Function, ProgPoint};
use smallvec::SmallVec;

use super::choose::WORTH_SAVING;
use super::liveness::{ACROSS_CALL, ELSEWHERE, NEVER, length};
use super::moves::{Location, Transfer};
use super::state::CLASSES;
use super::{Mention, ProblemInst, Scan, Var};
use crate::mir::{Place, Role, place, places, preg};

/// What an instruction demands of particular registers.
struct Demands {
    /// Set before the instruction, or written before its operands are all read.
    early: u64,
    /// Changed by the time that it ends.
    late: u64,
    /// It writes over one operand, and so may not have finished with the others.
    reuses: bool,
}

impl Scan<'_> {
    /// Says for each mention in the block when its variable is next used, on the scale of the
    /// block's live-in distances.
    pub(super) fn find_next_uses(&mut self, block: Block, next_uses: &mut [u32]) {
        let (func, live, distances) = (self.func, self.live, &mut self.distances[..]);
        if func.mentions_in(block).is_empty() {
            return;
        }
        let mut position = length(func, block);
        live.live_out(func, self.frequencies, block, |var, distance| {
            let next = &mut distances[var as usize];
            *next = (position + distance).min(*next);
        });
        for &inst in func.insts_of(block).iter().rev() {
            let mentions = func.mentions_of(inst);
            for (mention, next) in mentions.iter().zip(&mut next_uses[inst.mentions.range()]) {
                *next = distances[mention.var as usize];
            }
            position = position.saturating_sub(1 + u32::from(inst.is_call()) * ACROSS_CALL);
            for &Mention { var, role } in mentions {
                distances[var as usize] = if role.is_read() { position } else { NEVER };
            }
        }
        live.live_in(block).for_each(|(var, _)| distances[var as usize] = NEVER);
        if live.most_kept.is_some() {
            live.live_out(func, self.frequencies, block, |var, _| distances[var as usize] = NEVER);
            func.mentions_in(block).iter().for_each(|it| distances[it.var as usize] = NEVER);
        }
    }

    /// The lists have an entry for each mention of the function. `None` if some instruction wants
    /// more registers than there are.
    pub(super) fn walk(
        &mut self,
        block: Block,
        next_uses: &[u32],
        allocations: &mut [Allocation],
    ) -> Option<()> {
        let func = self.func;
        self.walked = 0;
        for (&inst, number) in func.insts_of(block).iter().zip(func.block_insns(block).iter()) {
            self.point = ProgPoint::before(number);
            let range = inst.mentions.range();
            let (next, given) = (&next_uses[range.clone()], &mut allocations[range]);
            if inst.is_call() || !self.step_plainly(func.mentions_of(inst), next, given)? {
                self.step(inst, next, given)?;
            }
            self.walked += 1 + u32::from(inst.is_call()) * ACROSS_CALL;
        }
        self.exits.push(&self.state, self.state.occupied);
        Some(())
    }

    /// Does what `step` would, for the usual instruction: one that finds its operands in registers,
    /// and then writes one register at most, which is any or that of an operand that dies. Returns
    /// false if this is not such a one.
    fn step_plainly(
        &mut self,
        mentions: &[Mention],
        next: &[u32],
        given: &mut [Allocation],
    ) -> Option<bool> {
        let (mut read, mut dying, mut home) = (0u64, 0u64, 0);
        let (mut result, mut overwritten) = (None, None);
        for (at, &Mention { var, role }) in mentions.iter().enumerate() {
            match role {
                Role::Read if let Some(place) = self.state.find(var) => {
                    (home, given[at]) = (place, Allocation::reg(preg(place)));
                    self.state.next_use[place] = next[at];
                    read |= 1 << place;
                    dying |= u64::from(next[at] == NEVER) << place;
                }
                Role::Write if result.is_none() => result = Some(at),
                Role::Overwrite if result.is_none() && dying >> home & 1 != 0 => {
                    (result, overwritten) = (Some(at), Some(home));
                }
                _ => return Some(false),
            }
        }
        self.state.occupied &= !dying;
        if let Some(at) = result {
            let var = mentions[at].var;
            let place = overwritten.or_else(|| self.choose_near(var, !0, read))?;
            given[at] = Allocation::reg(preg(place));
            self.write(var, place, next[at]);
        }
        Some(true)
    }

    #[inline]
    fn write(&mut self, var: Var, place: Place, next_use: u32) {
        self.touched |= 1 << place;
        if next_use != NEVER {
            self.occupy(place, var, false, next_use);
        }
        if next_use != NEVER || self.live.vars[var as usize].is_exiled {
            self.define(var, self.point.next(), place);
        }
    }

    #[inline(never)]
    fn step(&mut self, inst: ProblemInst, next: &[u32], given: &mut [Allocation]) -> Option<()> {
        let mentions = self.func.mentions_of(inst);
        let mut demands = Demands { early: 0, late: self.func.clobbered_by(inst).0, reuses: false };
        for mention in mentions {
            match mention.role {
                Role::ReadFrom(preg) => demands.early |= 1 << place(preg),
                Role::WriteTo(preg) => demands.late |= 1 << place(preg),
                Role::WriteEarlyTo(preg) => {
                    demands.early |= 1 << place(preg);
                    demands.late |= 1 << place(preg);
                }
                Role::Overwrite => demands.reuses = true,
                Role::Read | Role::Write | Role::WriteEarly => {}
            }
        }
        if demands.early | demands.late != 0 {
            self.make_way(mentions, next, &demands);
        }

        // The operands that are read.
        let (mut read, mut read_late) = (demands.early, 0);
        for mention in mentions.iter().filter(|mention| mention.role == Role::Read) {
            read |= self.state.find(mention.var).map_or(0, |place| 1 << place);
        }
        for (at, &Mention { var, role }) in mentions.iter().enumerate() {
            let place = match role {
                Role::ReadFrom(preg) => place(preg),
                Role::Read if let Some(place) = self.state.find(var) => place,
                Role::Read => {
                    // One that is lost in the instruction is still in its slot afterwards.
                    let taken = read | if demands.reuses { demands.late } else { 0 };
                    let place = self.choose(var, !taken)?;
                    let slot = Location::slot(self.webs.leader(var));
                    self.edits.push(self.point, slot, Location::reg(place));
                    self.occupy(place, var, true, next[at]);
                    place
                }
                _ => continue,
            };
            read |= 1 << place;
            read_late |= u64::from(demands.reuses) << place;
            given[at] = Allocation::reg(preg(place));
            if let Some(home) = self.state.find(var) {
                self.state.next_use[home] = next[at];
            }
        }

        // The results that must keep clear of them, or that replace one.
        let mut written = demands.late;
        let mut results = SmallVec::<[(usize, Place); 4]>::new();
        for (at, &Mention { var, role }) in mentions.iter().enumerate() {
            let place = match role {
                Role::WriteTo(preg) | Role::WriteEarlyTo(preg) => place(preg),
                Role::Overwrite => {
                    let from = place(given[at - 1].as_reg()?);
                    let place = self.overwrite(var, from, next[at - 1], read | written, written)?;
                    given[at - 1] = Allocation::reg(preg(place));
                    place
                }
                Role::WriteEarly => self.choose(var, !(read | written))?,
                Role::Read | Role::ReadFrom(_) | Role::Write => continue,
            };
            written |= 1 << place;
            results.push((at, place));
        }
        self.state.occupied &= !written;
        for place in places(self.state.occupied & read) {
            if self.state.next_use[place] == NEVER {
                self.state.free(place);
            }
        }
        for (at, mention) in mentions.iter().enumerate().filter(|(_, it)| it.role == Role::Write) {
            let place = self.choose_near(mention.var, !(read_late | written), read)?;
            written |= 1 << place;
            results.push((at, place));
        }
        for &(at, place) in &results {
            given[at] = Allocation::reg(preg(place));
            self.write(mentions[at].var, place, next[at]);
        }
        Some(())
    }

    /// The register in which `result` replaces the operand that is in `from`.
    fn overwrite(
        &mut self,
        result: Var,
        from: Place,
        next_use: u32,
        taken: u64,
        written: u64,
    ) -> Option<Place> {
        let held = self.state.held(from);
        let is_free = written >> from & 1 == 0;
        if is_free && next_use == NEVER {
            return Some(from);
        }
        // Rather than evict another, give up the operand if its next use is the furthest.
        let others = self.registers.all & CLASSES[from / 32] & !taken;
        let is_full = others & !self.state.occupied == 0;
        if is_free && is_full && places(others).all(|place| self.state.next_use[place] <= next_use)
        {
            self.evict(from);
            return Some(from);
        }
        // If the result is wanted where the operand is, it is the operand that moves.
        let stays =
            is_free && self.wish(result) == Some(from) && self.webs.home(held.var) != Some(from);
        let copy = self.choose(if stays { held.var } else { result }, !taken)?;
        self.edits.push(self.point, Location::reg(from), Location::reg(copy));
        if stays {
            self.state.free(from);
            self.occupy(copy, held.var, held.is_clean, next_use);
            return Some(from);
        }
        Some(copy)
    }

    /// Fills the registers that the instruction reads by name, and clears those that it changes.
    fn make_way(&mut self, mentions: &[Mention], next: &[u32], demands: &Demands) {
        let mut transfers = SmallVec::<[Transfer; 8]>::new();
        // The registers of the operands that may be anywhere, and of those already in their place.
        let (mut loose, mut loose_late, mut placed) = (0u64, 0u64, 0u64);
        let reads = mentions.iter().zip(next).filter(|(mention, _)| mention.role.is_read());
        for (&Mention { var, role }, &next_use) in reads {
            let home = self.state.find(var);
            home.into_iter().for_each(|home| self.state.next_use[home] = next_use);
            let bit = home.map_or(0, |home| 1 << home);
            match role {
                Role::ReadFrom(preg) if home == Some(place(preg)) => placed |= bit,
                Role::ReadFrom(preg) => transfers.push(Transfer {
                    from: home.map_or(Location::slot(self.webs.leader(var)), Location::reg),
                    to: Location::reg(place(preg)),
                    class: self.func.class(var),
                }),
                _ if demands.reuses => (loose, loose_late) = (loose | bit, loose_late | bit),
                _ => loose |= bit,
            }
        }
        let busy = self.state.occupied | demands.early;
        let dying =
            places(self.state.occupied).filter(|&place| self.state.next_use[place] == NEVER);
        let dying = dying.fold(0u64, |dying, place| dying | 1 << place);
        self.state.occupied &= !dying | loose;

        let lost = demands.early & !placed | demands.late & (!dying | loose_late);
        let mut displaced = SmallVec::<[Place; 16]>::new();
        places(self.state.occupied & lost).for_each(|place| displaced.push(place));
        displaced.sort_unstable_by_key(|&place| self.state.next_use[place]);
        let mut arrived = 0;
        for &from in &displaced {
            let (held, next_use) = (self.state.held(from), self.state.next_use[from]);
            let is_read_in_time = (loose & !loose_late) >> from & 1 != 0;
            let mut allowed = !demands.early;
            if next_use != NEVER || !is_read_in_time {
                allowed &= !demands.late;
            }
            if self.live.vars[held.var as usize].crossings < WORTH_SAVING {
                allowed &= self.touched | !self.registers.saved;
            }
            // What a loop does not use makes room for what it does.
            let is_near = |next_use: u32| next_use.saturating_sub(self.walked) < ELSEWHERE;
            let others = self.state.occupied & CLASSES[from / 32] & allowed & !(loose | arrived);
            let idle = || {
                places(others)
                    .find(|&other| is_near(next_use) && !is_near(self.state.next_use[other]))
            };
            let is_worth_moving = !held.is_clean || is_near(next_use) || loose >> from & 1 != 0;
            match self.choose_free(held.var, allowed).or_else(idle).filter(|_| is_worth_moving) {
                Some(to) => {
                    self.evict(to);
                    transfers.push(Transfer {
                        from: Location::reg(from),
                        to: Location::reg(to),
                        class: from / 32,
                    });
                    self.state.free(from);
                    self.occupy(to, held.var, held.is_clean, next_use);
                    arrived |= 1 << to;
                }
                None => {
                    self.store(held);
                    self.state.clean |= 1 << from;
                    if !is_read_in_time || demands.early >> from & 1 != 0 {
                        self.state.free(from);
                    }
                }
            }
        }
        self.touched |= demands.early;
        self.transfer(&mut transfers, busy | self.state.occupied);
    }
}
