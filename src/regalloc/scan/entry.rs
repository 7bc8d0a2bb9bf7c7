//! Chooses what the registers hold at the start of a block.
//!
//! Any choice is right, since each edge is made to agree with it afterwards. A block that a
//! conditional branch leads to has no room for that, and goes on as its predecessor left off.

use regalloc2::{Block, Function, OperandKind, VReg};
use smallvec::SmallVec;

use super::liveness::{ACROSS_CALL, ELSEWHERE, NEVER, var};
use super::state::{CLASSES, Held, Place, places};
use super::{Scan, Var};

/// How many registers a loop leaves for the values that live within one trip, if it has that many.
const MOST_RESERVED: u32 = 5;
/// The chance that what starts a block in a loop is still in its register at the end of the trip.
const GOES_ROUND: f32 = 0.6;
/// The same for reaching the instruction that wants it in a particular register.
const GOES_ON: f32 = 0.5;

/// A variable that could start the block in a register.
#[derive(Clone, Copy)]
pub(super) struct Candidate {
    var: Var,
    distance: u32,
    /// Its place among the block's parameters.
    position: Option<u16>,
    /// Where the likeliest predecessor has it, or its argument.
    held: Option<Held>,
}

/// What the header of a loop starts with, and each trip must therefore end with.
pub(super) struct Plan {
    header: usize,
    end: usize,
    registers: u64,
    /// The web in each of those.
    webs: [Var; 64],
}

impl<F: Function> Scan<'_, F> {
    /// The registers in the plan of the innermost loop.
    pub(super) fn planned(&self) -> u64 {
        self.loops.last().map_or(0, |plan| plan.registers)
    }

    /// The register that this plan has for the variable's web.
    pub(super) fn planned_home(&self, var: Var) -> Option<Place> {
        let plan = self.loops.last()?;
        self.webs.home(var).filter(|&home| plan.webs[home] == self.webs.leader(var))
    }

    /// Goes back to the plan of the loop around those that have ended.
    fn leave_loops(&mut self, block: usize) {
        let depth = self.loops.len();
        while self.loops.pop_if(|plan| plan.end < block).is_some() {}
        if let Some(plan) = self.loops.last().filter(|_| self.loops.len() < depth) {
            for held in self.entries.get(plan.header) {
                self.webs.set_home(held.var, held.place.into());
            }
        }
    }

    pub(super) fn enter(&mut self, block: Block) {
        let index = block.index();
        self.leave_loops(index);
        self.state.occupied = 0;
        let preds = self.func.block_preds(block);
        let fullness =
            |pred: &Block| (self.frequencies[pred.index()], self.exits.get(pred.index()).len());
        let likeliest = preds
            .iter()
            .filter(|pred| pred.index() < index)
            .max_by(|a, b| fullness(a).partial_cmp(&fullness(b)).expect("frequencies are finite"));
        if let (&[pred], []) = (preds, self.func.block_params(block)) {
            self.continue_from(pred, block);
        } else if let Some(&likeliest) = likeliest {
            let loop_end = self.live.blocks[index].loop_end;
            let mut candidates = std::mem::take(&mut self.candidates);
            self.find_candidates(block, likeliest, loop_end.is_some(), &mut candidates);
            match loop_end {
                Some(end) => self.plan_loop(block, end, &mut candidates),
                None => self.plan_join(block, &candidates),
            }
            self.candidates = candidates;
        }
        self.frequency = self.frequencies[index];
        let first = self.func.block_insns(block).first();
        for &param in self.func.block_params(block) {
            if let Some(place) = self.state.find(var(param)) {
                self.define(var(param), regalloc2::ProgPoint::before(first), place);
            }
        }
        self.entries.push(&self.state);
    }

    /// With one way in and no parameters, what is still alive stays where it is.
    fn continue_from(&mut self, pred: Block, block: Block) {
        let live_in = &self.live.blocks[block.index()].live_in;
        live_in.iter().for_each(|&(var, distance)| self.distances[var as usize] = distance);
        for position in 0..self.exits.get(pred.index()).len() {
            let Held { var, place, is_clean } = self.exits.get(pred.index())[position];
            if self.distances[var as usize] != NEVER {
                self.occupy(place.into(), var, is_clean, self.distances[var as usize]);
            }
        }
        live_in.iter().for_each(|&(var, _)| self.distances[var as usize] = NEVER);
    }

    /// The parameters, and of the other live variables `all` or those that are in registers.
    fn find_candidates(
        &mut self,
        block: Block,
        pred: Block,
        all: bool,
        candidates: &mut Vec<Candidate>,
    ) {
        let (func, live_in) = (self.func, &self.live.blocks[block.index()].live_in);
        let exit = self.exits.get(pred.index());
        self.finders[0].index(exit);
        let held = |var: Var| self.finders[0].find(exit, var);
        let mut params = func.block_params(block).iter().enumerate();
        candidates.clear();
        for &(live, distance) in live_in {
            let position =
                params.find(|&(_, &param)| var(param) == live).map(|(position, _)| position as u16);
            let held =
                held(position.map_or(live, |position| var(argument(func, pred, position.into()))));
            if all || held.is_some() || position.is_some() {
                candidates.push(Candidate { var: live, distance, position, held });
            }
        }
    }

    /// Keeps what most executions bring in a register, unless it would be loaded only to be lost.
    fn plan_join(&mut self, block: Block, candidates: &[Candidate]) {
        let preds = self.func.block_preds(block);
        let total: f32 = preds.iter().map(|pred| self.frequencies[pred.index()]).sum();
        let mut claims = SmallVec::<[(f32, Option<Place>, Candidate, bool); 16]>::new();
        // Among equal claims to a register, that of a variable which lives on comes first.
        for &candidate in candidates.iter().rev() {
            let (mut missing, mut is_clean) = (0.0, true);
            let mut votes = Votes::default();
            let becomes = self.live.vars[candidate.var as usize].becomes;
            if let Some(home) = self.planned_home(candidate.var).or(self.planned_home(becomes)) {
                votes.cast(home, total * GOES_ROUND);
            }
            if let Some(wanted) = self.wanted(candidate.var) {
                votes.cast(wanted, total * GOES_ON);
            }
            for &pred in preds {
                let source = candidate
                    .position
                    .map_or(candidate.var, |at| var(argument(self.func, pred, at.into())));
                let shares_slot = self.webs.leader(source) == self.webs.leader(candidate.var);
                let held = if preds.len() == 1 {
                    candidate.held
                } else {
                    self.exits.find(pred.index(), source)
                };
                is_clean &= shares_slot && held.is_none_or(|held| held.is_clean);
                let weight = self.frequencies[pred.index()];
                match held {
                    Some(held) => votes.cast(held.place.into(), weight),
                    None if shares_slot => missing += weight,
                    None => {}
                }
            }
            let survives_calls =
                candidate.held.is_some_and(|held| self.registers.saved >> held.place & 1 != 0);
            let horizon =
                if survives_calls || missing < total / 8.0 { ELSEWHERE } else { ACROSS_CALL };
            if missing > 0.0 && (missing > total * 0.55 || candidate.distance >= horizon) {
                continue;
            }
            let (place, weight) = votes.winner().unzip();
            claims.push((weight.unwrap_or(0.0), place, candidate, is_clean));
        }
        claims.sort_by(|a, b| b.0.total_cmp(&a.0));
        claims.retain(|&mut (_, place, candidate, is_clean)| {
            let place = place.filter(|place| self.state.occupied >> place & 1 == 0);
            place.map(|place| self.seat(candidate, place, is_clean)).is_none()
        });
        for &(_, _, candidate, is_clean) in &claims {
            if let Some(place) = self.choose_free(candidate.var, !0) {
                self.seat(candidate, place, is_clean);
            }
        }
    }

    /// Gives registers to what the loop uses most, and to the rest as far as there is room.
    fn plan_loop(&mut self, header: Block, end: usize, candidates: &mut [Candidate]) {
        let (func, trip) = (self.func, self.frequencies[header.index()]);
        let (mut pressure, mut calls) = ([0; 2], 0.0);
        for candidate in &*candidates {
            self.weights[self.webs.leader(candidate.var) as usize] = 0.0;
        }
        for index in header.index()..=end {
            let (facts, frequency) = (&self.live.blocks[index], self.frequencies[index]);
            // Calls in a row cost little more than one.
            calls += frequency * facts.calls.min(1) as f32;
            if frequency >= trip / 16.0 {
                pressure = [0, 1].map(|class| pressure[class].max(facts.pressure[class]));
            }
            let insts = func.block_insns(Block::new(index));
            for operand in insts.iter().flat_map(|inst| func.inst_operands(inst)) {
                if operand.kind() == OperandKind::Use {
                    self.weights[self.webs.leader(var(operand.vreg())) as usize] += frequency;
                }
            }
        }
        // A parameter in memory must be stored as well as loaded.
        let weight = |scan: &Self, candidate: &Candidate| {
            let uses = scan.weights[scan.webs.leader(candidate.var) as usize];
            if candidate.position.is_some() { 2.0 * uses } else { uses }
        };
        candidates.sort_by(|a, b| {
            weight(self, b).total_cmp(&weight(self, a)).then(a.distance.cmp(&b.distance))
        });

        for class in [0, 1].into_iter().filter(|&class| pressure[class] > 0) {
            let of_class = |candidate: &&Candidate| {
                usize::from(self.live.vars[candidate.var as usize].class) == class
            };
            let (all, saved) =
                (self.registers.all & CLASSES[class], self.registers.saved & CLASSES[class]);
            let within_trip =
                pressure[class].saturating_sub(candidates.iter().filter(of_class).count() as u32);
            let mut room = all.count_ones().saturating_sub(within_trip.min(MOST_RESERVED));
            let mut room_if_unused = all.count_ones().saturating_sub(within_trip);
            let mut saved_room = if calls > trip / 64.0 { saved.count_ones() } else { 0 };

            let mut chosen = SmallVec::<[(Candidate, u64); 32]>::new();
            for &candidate in candidates.iter().filter(of_class) {
                let weight = weight(self, &candidate);
                let is_there = candidate.held.map_or(0, |held| 1 << held.place);
                let allowed = match () {
                    _ if room == 0 || weight == 0.0 && room_if_unused == 0 => continue,
                    _ if weight == 0.0 && saved_room > 0 => is_there & saved,
                    _ if weight == 0.0 && calls <= trip / 64.0 => is_there,
                    _ if saved_room > 0 => saved,
                    _ if weight > calls => all,
                    _ => continue,
                };
                if allowed != 0 {
                    chosen.push((candidate, allowed));
                    (room, room_if_unused) = (room - 1, room_if_unused.saturating_sub(1));
                    saved_room = saved_room.saturating_sub(1);
                }
            }
            self.seat_all(&chosen);
        }

        let mut webs = [Var::MAX; 64];
        for place in places(self.state.occupied) {
            webs[place] = self.webs.leader(self.state.held(place).var);
            self.webs.set_home(webs[place], place);
        }
        self.loops.push(Plan { header: header.index(), end, registers: self.state.occupied, webs });
    }

    /// Seats each in one of the registers that it allows: where it is, if that can be.
    fn seat_all(&mut self, chosen: &[(Candidate, u64)]) {
        let is_clean = |candidate: Candidate| {
            candidate.position.is_none() && candidate.held.is_none_or(|held| held.is_clean)
        };
        let saved = self.registers.saved;
        for needs_saved in [true, false] {
            let mut moved = SmallVec::<[_; 16]>::new();
            for is_param in [false, true] {
                for &(candidate, allowed) in chosen {
                    if (allowed & !saved == 0, candidate.position.is_some())
                        != (needs_saved, is_param)
                    {
                        continue;
                    }
                    let there = candidate.held.map_or(0, |held| 1 << held.place);
                    match places(there & allowed & !self.state.occupied).next() {
                        Some(place) => self.seat(candidate, place, is_clean(candidate)),
                        None => moved.push((candidate, allowed)),
                    }
                }
            }
            for (candidate, allowed) in moved.drain(..) {
                if let Some(place) = self.choose_free(candidate.var, allowed) {
                    self.seat(candidate, place, is_clean(candidate));
                }
            }
        }
    }

    fn seat(&mut self, candidate: Candidate, place: Place, is_clean: bool) {
        self.occupy(place, candidate.var, is_clean, candidate.distance);
    }
}

/// How many copies a variable is spared by starting a block in each register.
#[derive(Default)]
struct Votes(SmallVec<[(Place, f32); 4]>);

impl Votes {
    fn cast(&mut self, place: Place, weight: f32) {
        match self.0.iter_mut().find(|(other, _)| *other == place) {
            Some((_, sum)) => *sum += weight,
            None => self.0.push((place, weight)),
        }
    }

    fn winner(&self) -> Option<(Place, f32)> {
        self.0.iter().copied().max_by(|a, b| a.1.total_cmp(&b.1))
    }
}

pub(super) fn argument<F: Function>(func: &F, pred: Block, position: usize) -> VReg {
    func.branch_blockparams(pred, func.block_insns(pred).last(), 0)[position]
}
