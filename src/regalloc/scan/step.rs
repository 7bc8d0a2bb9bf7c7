//! Gives the operands of each instruction their registers.

use regalloc2::{
    Allocation, Block, Function, Inst, Operand, OperandConstraint, OperandKind, OperandPos,
    PRegSet, ProgPoint,
};
use smallvec::SmallVec;

use super::liveness::{ACROSS_CALL, ELSEWHERE, NEVER, var};
use super::moves::{Location, Transfer};
use super::state::{CLASSES, Place, class_index, mask, place, places, preg};
use super::{Scan, Var};

/// A register that the callee saves is first used for a variable that crosses calls this often,
/// against 1 for the function's entry. Below that, spilling around the calls is cheaper.
const WORTH_SAVING: f32 = 0.45;

/// What an instruction demands of particular registers.
#[derive(Default)]
struct Demands {
    /// Set before the instruction, or written before its operands are all read.
    early: u64,
    /// Changed by the time that it ends.
    late: u64,
    /// It writes over one operand, and so may not have finished with the others.
    reuses: bool,
}

impl Demands {
    fn reads_late(&self, operand: Operand) -> bool {
        self.reuses || operand.pos() == OperandPos::Late
    }
}

fn fixed(operand: Operand) -> Option<Place> {
    match operand.constraint() {
        OperandConstraint::FixedReg(preg) => Some(place(preg)),
        _ => None,
    }
}

impl<F: Function> Scan<'_, F> {
    /// `None` if some instruction wants more registers than there are.
    pub(super) fn walk(&mut self, block: Block, offsets: &mut Vec<u32>) -> Option<()> {
        self.find_next_uses(block);
        self.walked = 0;
        let has_calls = self.live.blocks[block.index()].calls > 0;
        for inst in self.func.block_insns(block).iter() {
            offsets.push(self.allocations.len() as u32);
            self.point = ProgPoint::before(inst);
            let is_call = has_calls && self.func.inst_clobbers(inst) != PRegSet::empty();
            if is_call || !self.step_plainly(inst)? {
                self.step(inst)?;
            }
            self.walked += 1 + u32::from(is_call) * ACROSS_CALL;
        }
        self.exits.push(&self.state);
        Some(())
    }

    /// Fills `next_uses`, last operand first, on the scale of the block's live-in distances.
    fn find_next_uses(&mut self, block: Block) {
        let (func, live, insts) = (self.func, self.live, self.func.block_insns(block));
        let calls = live.blocks[block.index()].calls;
        let mut position = insts.len() as u32 + calls.min(1 << 16) * ACROSS_CALL;
        live.live_out(func, self.frequencies, block, |var, distance| {
            let next = &mut self.distances[var as usize];
            *next = (position + distance).min(*next);
        });
        for inst in insts.iter().rev() {
            let operands = func.inst_operands(inst);
            self.next_uses
                .extend(operands.iter().rev().map(|operand| self.distances[operand.vreg().vreg()]));
            let is_call = calls > 0 && func.inst_clobbers(inst) != PRegSet::empty();
            position = position.saturating_sub(1 + u32::from(is_call) * ACROSS_CALL);
            for operand in operands {
                let is_use = operand.kind() == OperandKind::Use;
                self.distances[operand.vreg().vreg()] = if is_use { position } else { NEVER };
            }
        }
        for &(var, _) in &live.blocks[block.index()].live_in {
            self.distances[var as usize] = NEVER;
        }
    }

    /// Does what `step` would, for the usual instruction: one that finds its operands in registers,
    /// and then writes any one register at most. Returns false if this is not such a one.
    fn step_plainly(&mut self, inst: Inst) -> Option<bool> {
        let operands = self.func.inst_operands(inst);
        let (first, mut result) = (self.allocations.len(), None);
        for (at, operand) in operands.iter().enumerate() {
            let home = match (operand.constraint(), operand.kind(), operand.pos()) {
                (OperandConstraint::Reg, OperandKind::Use, OperandPos::Early) => {
                    self.state.find(var(operand.vreg()))
                }
                (OperandConstraint::Reg, OperandKind::Def, OperandPos::Late) => {
                    result.replace(at).is_none().then_some(0)
                }
                _ => None,
            };
            let Some(home) = home else {
                self.allocations.truncate(first);
                return Some(false);
            };
            self.allocations.push(Allocation::reg(preg(home)));
        }
        let (mut read, mut result_next) = (0, NEVER);
        for at in 0..operands.len() {
            let next = self.next_uses.pop()?;
            if result == Some(at) {
                result_next = next;
            } else {
                let home = place(self.allocations[first + at].as_reg()?);
                read |= 1 << home;
                self.state.next_use[home] = next;
                if next == NEVER {
                    self.state.free(home);
                }
            }
        }
        if let Some(at) = result {
            let var = var(operands[at].vreg());
            let place = self.choose_near(var, !0, read)?;
            self.allocations[first + at] = Allocation::reg(preg(place));
            self.write(inst, var, place, result_next);
        }
        Some(true)
    }

    fn write(&mut self, inst: Inst, var: Var, place: Place, next_use: u32) {
        self.touched |= 1 << place;
        if next_use != NEVER {
            self.occupy(place, var, false, next_use);
            self.define(var, ProgPoint::after(inst), place);
        }
    }

    fn step(&mut self, inst: Inst) -> Option<()> {
        let operands = self.func.inst_operands(inst);
        let first = self.allocations.len();
        self.allocations.resize(first + operands.len(), Allocation::none());
        let next: SmallVec<[u32; 8]> =
            self.next_uses.drain(self.next_uses.len() - operands.len()..).rev().collect();
        let of_kind = |kind| {
            operands.iter().copied().enumerate().filter(move |(_, operand)| operand.kind() == kind)
        };
        let assign = |scan: &mut Self, at: usize, place| {
            scan.allocations[first + at] = Allocation::reg(preg(place))
        };

        let mut demands = Demands::default();
        if let clobbers = self.func.inst_clobbers(inst)
            && clobbers != PRegSet::empty()
        {
            if self.clobbered.0 != clobbers {
                self.clobbered = (clobbers, mask(clobbers));
            }
            demands.late = self.clobbered.1;
        }
        for &operand in operands {
            demands.reuses |= matches!(operand.constraint(), OperandConstraint::Reuse(_));
            let bit = fixed(operand).map_or(0, |place| 1 << place);
            let is_def = operand.kind() == OperandKind::Def;
            demands.early |= if is_def && operand.pos() == OperandPos::Late { 0 } else { bit };
            demands.late |= if is_def { bit } else { 0 };
        }
        if demands.early | demands.late != 0 {
            self.make_way(operands, &next, &demands);
        }

        // The operands that are read.
        let (mut read, mut read_late) = (demands.early, 0);
        for (_, operand) in of_kind(OperandKind::Use) {
            read |= self
                .state
                .find(var(operand.vreg()))
                .filter(|_| fixed(operand).is_none())
                .map_or(0, |place| 1 << place);
        }
        for (at, operand) in of_kind(OperandKind::Use) {
            let var = var(operand.vreg());
            let place = match fixed(operand).or_else(|| self.state.find(var)) {
                Some(place) => place,
                None => {
                    // One that is lost in the instruction is still in its slot afterwards.
                    let taken = read | if demands.reads_late(operand) { demands.late } else { 0 };
                    let place = self.choose(var, !taken)?;
                    self.edits.push(
                        self.point,
                        Location::Slot(self.webs.leader(var)),
                        Location::Reg(place),
                    );
                    self.occupy(place, var, true, next[at]);
                    place
                }
            };
            read |= 1 << place;
            read_late |= u64::from(demands.reads_late(operand)) << place;
            assign(self, at, place);
            if let Some(home) = self.state.find(var) {
                self.state.next_use[home] = next[at];
            }
        }

        // The results that must keep clear of them, or that replace one.
        let mut written = demands.late;
        let mut results = SmallVec::<[(usize, Place); 4]>::new();
        for (at, operand) in of_kind(OperandKind::Def) {
            let place = match operand.constraint() {
                OperandConstraint::FixedReg(preg) => place(preg),
                OperandConstraint::Reuse(source) => {
                    let from = place(self.allocations[first + source].as_reg()?);
                    let place = self.overwrite(
                        var(operand.vreg()),
                        from,
                        next[source],
                        read | written,
                        written,
                    )?;
                    assign(self, source, place);
                    place
                }
                _ if operand.pos() == OperandPos::Early => {
                    self.choose(var(operand.vreg()), !(read | written))?
                }
                _ => continue,
            };
            written |= 1 << place;
            results.push((at, place));
        }
        for place in places(self.state.occupied & (read | written)) {
            if self.state.next_use[place] == NEVER || written >> place & 1 != 0 {
                self.state.free(place);
            }
        }
        for (at, operand) in of_kind(OperandKind::Def) {
            if operand.constraint() == OperandConstraint::Reg && operand.pos() == OperandPos::Late {
                let place = self.choose_near(var(operand.vreg()), !(read_late | written), read)?;
                written |= 1 << place;
                results.push((at, place));
            }
        }
        for (at, place) in results {
            assign(self, at, place);
            self.write(inst, var(operands[at].vreg()), place, next[at]);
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
        self.edits.push(self.point, Location::Reg(from), Location::Reg(copy));
        if stays {
            self.state.free(from);
            self.occupy(copy, held.var, held.is_clean, next_use);
            return Some(from);
        }
        Some(copy)
    }

    /// Fills the registers that the instruction reads by name, and clears those that it changes.
    fn make_way(&mut self, operands: &[Operand], next: &[u32], demands: &Demands) {
        let uses = || {
            operands
                .iter()
                .copied()
                .zip(next)
                .filter(|(operand, _)| operand.kind() == OperandKind::Use)
        };
        let mut transfers = SmallVec::<[Transfer; 8]>::new();
        // The registers of the operands that may be anywhere, and of those already in their place.
        let (mut loose, mut loose_late, mut placed) = (0u64, 0u64, 0u64);
        for (operand, &next_use) in uses() {
            let (var, home) = (var(operand.vreg()), self.state.find(var(operand.vreg())));
            home.into_iter().for_each(|home| self.state.next_use[home] = next_use);
            let bit = home.map_or(0, |home| 1 << home);
            match fixed(operand) {
                Some(place) if home == Some(place) => placed |= bit,
                Some(place) => {
                    let from = home.map_or(Location::Slot(self.webs.leader(var)), Location::Reg);
                    transfers.push(Transfer {
                        from,
                        to: Location::Reg(place),
                        class: class_index(operand.class()),
                    });
                }
                None if demands.reads_late(operand) => {
                    (loose, loose_late) = (loose | bit, loose_late | bit)
                }
                None => loose |= bit,
            }
        }
        let busy = self.state.occupied | demands.early;
        let dying =
            places(self.state.occupied).filter(|&place| self.state.next_use[place] == NEVER);
        let dying = dying.fold(0u64, |dying, place| dying | 1 << place);
        self.state.occupied &= !dying | loose;

        let lost = demands.early & !placed | demands.late & (!dying | loose_late);
        let mut displaced: SmallVec<[Place; 16]> = places(self.state.occupied & lost).collect();
        displaced.sort_unstable_by_key(|&place| self.state.next_use[place]);
        let mut arrived = 0;
        for from in displaced {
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
                        from: Location::Reg(from),
                        to: Location::Reg(to),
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

    /// The register that an instruction will ask for the variable in, unless a call comes first.
    pub(super) fn wanted(&self, var: Var) -> Option<Place> {
        let facts = self.live.vars[var as usize];
        facts.wanted_in.filter(|_| facts.crossings < WORTH_SAVING).map(usize::from)
    }

    /// The register that the variable would best be in. In a loop, its web comes first.
    fn wish(&self, var: Var) -> Option<Place> {
        let becomes = self.live.vars[var as usize].becomes;
        let home = self.webs.home(var).or(self.webs.home(becomes));
        if self.loops.is_empty() { self.wanted(var).or(home) } else { home.or(self.wanted(var)) }
    }

    /// A free register among `allowed`, the one that is least likely to be regretted.
    pub(super) fn choose_free(&self, var: Var, allowed: u64) -> Option<Place> {
        self.choose_free_near(var, allowed, 0)
    }

    fn choose_free_near(&self, var: Var, allowed: u64, near: u64) -> Option<Place> {
        let facts = self.live.vars[var as usize];
        let free =
            self.registers.all & CLASSES[usize::from(facts.class)] & allowed & !self.state.occupied;
        let (saved, planned) = (self.registers.saved, self.planned());
        let wished = self.wish(var).map_or(0, |place| 1 << place);
        let kind = match facts.crossings {
            _ if self.is_bare => !saved,
            WORTH_SAVING.. => saved,
            crossings if crossings > self.frequency / 4.0 => saved & self.touched,
            _ => !saved,
        };
        let is_unsafe = kind & saved != 0 && wished & (saved | planned) == 0 && free & kind != 0;
        let paid = self.touched | !saved;
        let unsaved = if self.is_bare { !saved } else { 0 };
        let preferences = [unsaved, if is_unsafe { 0 } else { wished }, !planned, kind, paid, near];
        let best = preferences
            .into_iter()
            .fold(free, |best, liked| if best & liked != 0 { best & liked } else { best });
        places(best).next()
    }

    fn choose(&mut self, var: Var, allowed: u64) -> Option<Place> {
        self.choose_near(var, allowed, 0)
    }

    /// A register among `allowed`, emptied if need be. One of `near` serves best among equals.
    fn choose_near(&mut self, var: Var, allowed: u64, near: u64) -> Option<Place> {
        let place = self.choose_free_near(var, allowed, near).or_else(|| {
            let class = CLASSES[usize::from(self.live.vars[var as usize].class)];
            // Evicting what needs no store, or what the next trip will not miss, is worth a little.
            let merit = |&place: &Place| {
                let Self { state, .. } = &*self;
                let returns = self.planned_home(state.held(place).var) == Some(place);
                let distance = u64::from(state.next_use[place]).saturating_sub(self.walked.into());
                distance * (2 + (state.clean >> place & 1) + u64::from(!returns))
            };
            places(self.registers.all & class & allowed).max_by_key(merit)
        })?;
        self.evict(place);
        self.touched |= 1 << place;
        Some(place)
    }

    pub(super) fn occupy(&mut self, place: Place, var: Var, is_clean: bool, next_use: u32) {
        self.state.put(place, var, is_clean, next_use);
        self.touched |= 1 << place;
        // Inside a loop, the register that its header chose remains the one to aim for.
        if self.planned_home(var).is_none() {
            self.webs.set_home(var, place);
        }
    }

    fn evict(&mut self, place: Place) {
        if self.state.occupied >> place & 1 != 0 {
            if self.state.next_use[place] != NEVER {
                self.store(self.state.held(place));
            }
            self.state.free(place);
        }
    }
}
