//! Chooses what the registers hold at the start of a block.
//!
//! Any choice is right, since each edge is made to agree with it afterwards. A block that a
//! conditional branch leads to has no room for that, and goes on as its predecessor left off.

use std::cmp::Reverse;

use regalloc2::{Block, Function};
use smallvec::SmallVec;

use super::liveness::{ACROSS_CALL, ELSEWHERE, NEVER, var};
use super::state::{CLASSES, Held};
use super::{Mention, Scan, Var};
use crate::mir::{Place, places};

/// How many registers a loop leaves for the values that live within one trip, if it has that many.
const MOST_RESERVED: u32 = 5;
/// The chance that what starts a block in a loop is still in its register at the end of the trip.
const GOES_ROUND: f32 = 0.6;
/// The same for reaching the instruction that wants it in a particular register.
const GOES_ON: f32 = 0.5;
/// The plan of a loop takes no notice of the loops that lie deeper inside it than this, so that a
/// block is read for only so many plans.
const MAX_NESTING: u32 = 12;

/// A variable that could start the block in a register.
#[derive(Clone, Copy)]
pub(super) struct Candidate {
    var: Var,
    distance: u32,
    /// Its place among the block's parameters.
    position: Option<u32>,
    /// Where the likeliest predecessor has it, or its argument.
    held: Option<Held>,
    /// How much the loop that it enters uses it.
    weight: f32,
}

/// How the edges into a join bring a candidate.
pub(super) struct Claim {
    candidate: Candidate,
    votes: Votes,
    /// How often it would have to be loaded.
    missing: f32,
    is_clean: bool,
}

/// What the header of a loop starts with, and each trip must therefore end with.
pub(super) struct Plan {
    header: usize,
    end: usize,
    registers: u64,
    /// The web in each of those.
    webs: [Var; 64],
}

impl Scan<'_> {
    /// The registers in the plan of the innermost loop.
    #[inline]
    pub(super) fn planned(&self) -> u64 {
        self.loops.last().map_or(0, |plan| plan.registers)
    }

    /// The register that this plan has for the variable's web.
    #[inline]
    pub(super) fn planned_home(&self, var: Var) -> Option<Place> {
        let plan = self.loops.last()?;
        self.webs.home(var).filter(|&home| plan.webs[home % 64] == self.webs.leader(var))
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

    /// The block's one predecessor, if it has no parameters and so goes on as that left off.
    pub(super) fn sole_pred(&self, block: Block) -> Option<Block> {
        match (self.func.block_preds(block), self.func.block_params(block)) {
            (&[pred], []) => Some(pred),
            _ => None,
        }
    }

    pub(super) fn enter(&mut self, block: Block) {
        let index = block.index();
        self.leave_loops(index);
        let sole_pred = self.sole_pred(block);
        match sole_pred {
            Some(pred) => self.continue_from(pred, block),
            None => self.plan(block),
        }
        self.frequency = self.frequencies[index];
        let first = self.func.block_insns(block).first();
        for &param in self.func.block_params(block) {
            if let Some(place) = self.state.find(var(param)) {
                self.define(var(param), regalloc2::ProgPoint::before(first), place);
            }
        }
        self.entries.push(&self.state, if sole_pred.is_some() { 0 } else { self.state.occupied });
    }

    /// What is still alive stays where it is.
    fn continue_from(&mut self, pred: Block, block: Block) {
        if pred.index() + 1 != block.index() {
            self.state.occupied = 0;
            for held in self.exits.get(pred.index()) {
                self.state.put(held.place.into(), held.var, held.is_clean, NEVER);
            }
        }
        let mut kept = 0;
        for &(var, distance) in self.live.params_and_others(block).1 {
            if let Some(place) = self.state.find(var) {
                kept |= 1 << place;
                self.state.next_use[place] = distance;
                self.settle(var, place);
            }
        }
        self.state.occupied = kept;
    }

    fn plan(&mut self, block: Block) {
        self.state.occupied = 0;
        let fullness =
            |pred: &Block| (self.frequencies[pred.index()], self.exits.get(pred.index()).len());
        let earlier = self.func.block_preds(block).iter().filter(|&&pred| pred < block);
        let likeliest = earlier
            .max_by(|a, b| fullness(a).partial_cmp(&fullness(b)).expect("frequencies are finite"));
        let Some(&likeliest) = likeliest else { return };
        let loop_end = self.live.blocks[block.index()].loop_end;
        let mut candidates = std::mem::take(&mut self.candidates);
        self.find_candidates(block, likeliest, loop_end.is_some(), &mut candidates);
        match loop_end {
            Some(end) => self.plan_loop(block, end as usize, &mut candidates),
            None => self.plan_join(block, &candidates),
        }
        self.candidates = candidates;
    }

    /// The parameters, and of the other live variables `all` or those that are in registers.
    fn find_candidates(
        &mut self,
        block: Block,
        pred: Block,
        all: bool,
        candidates: &mut Vec<Candidate>,
    ) {
        let (params, others) = self.live.params_and_others(block);
        let exit = self.exits.get(pred.index());
        self.finders[0].index(exit);
        let held = |var: Var| self.finders[0].find(exit, var);
        candidates.clear();
        for ((&(param, distance), &arg), at) in params.iter().zip(self.func.args(pred)).zip(0..) {
            if distance != NEVER {
                let held = held(var(arg));
                candidates.push(Candidate {
                    var: param,
                    distance,
                    position: Some(at),
                    held,
                    weight: 0.0,
                });
            }
        }
        for &(var, distance) in others {
            let held = held(var);
            if all || held.is_some() {
                candidates.push(Candidate { var, distance, position: None, held, weight: 0.0 });
            }
        }
    }

    /// Keeps what most executions bring in a register, unless it would be loaded only to be lost.
    fn plan_join(&mut self, block: Block, candidates: &[Candidate]) {
        let preds = self.func.block_preds(block);
        let total: f32 = preds.iter().map(|pred| self.frequencies[pred.index()]).sum();
        let mut claims = std::mem::take(&mut self.claims);
        // Among equal claims to a register, that of a variable which lives on comes first.
        claims.extend(candidates.iter().rev().map(|&candidate| self.claim(candidate, total)));
        preds.iter().for_each(|&pred| self.count_votes(pred, &mut claims));

        let mut ranked = SmallVec::<[(f32, Option<u8>, u32); 32]>::new();
        for (&Claim { candidate, ref votes, missing, .. }, at) in claims.iter().zip(0..) {
            let survives_calls =
                candidate.held.is_some_and(|held| self.registers.saved >> held.place & 1 != 0);
            let horizon =
                if survives_calls || missing < total / 8.0 { ELSEWHERE } else { ACROSS_CALL };
            if missing == 0.0 || missing <= total * 0.55 && candidate.distance < horizon {
                let (place, weight) = votes.winner().unzip();
                ranked.push((weight.unwrap_or(0.0), place, at));
            }
        }
        // The bits of positive floats are in the order of their values.
        ranked.sort_by_key(|&(weight, ..)| Reverse(weight.to_bits()));
        ranked.retain(|&mut (_, place, at)| {
            let Claim { candidate, is_clean, .. } = claims[at as usize];
            let place = place.filter(|place| self.state.occupied >> place & 1 == 0);
            place.map(|place| self.seat(candidate, place.into(), is_clean)).is_none()
        });
        for &(_, _, at) in &ranked {
            let Claim { candidate, is_clean, .. } = claims[at as usize];
            if let Some(place) = self.choose_free(candidate.var, !0) {
                self.seat(candidate, place, is_clean);
            }
        }
        claims.clear();
        self.claims = claims;
    }

    /// With the votes of what follows a join that runs `total` times.
    fn claim(&self, candidate: Candidate, total: f32) -> Claim {
        let mut votes = Votes::default();
        let becomes = self.live.vars[candidate.var as usize].becomes;
        if let Some(home) = self.planned_home(candidate.var).or(self.planned_home(becomes)) {
            votes.cast(home as u8, total * GOES_ROUND);
        }
        if let Some(wanted) = self.wanted(candidate.var) {
            votes.cast(wanted as u8, total * GOES_ON);
        }
        Claim { candidate, votes, missing: 0.0, is_clean: true }
    }

    fn count_votes(&mut self, pred: Block, claims: &mut [Claim]) {
        let (exit, weight) = (self.exits.get(pred.index()), self.frequencies[pred.index()]);
        let args = self.func.args(pred);
        self.finders[0].index(exit);
        for claim in claims {
            let Candidate { var: target, position, .. } = claim.candidate;
            let source = position.map_or(target, |at| var(args[at as usize]));
            let shares_slot =
                source == target || self.webs.leader(source) == self.webs.leader(target);
            let held = self.finders[0].find(exit, source);
            claim.is_clean &= shares_slot && held.is_none_or(|held| held.is_clean);
            match held {
                Some(held) => claim.votes.cast(held.place, weight),
                None if shares_slot => claim.missing += weight,
                None => {}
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
        let (mut next, deepest) =
            (header.index(), self.live.blocks[header.index()].depth + MAX_NESTING);
        while next <= end {
            let (block, facts, frequency) =
                (Block::new(next), &self.live.blocks[next], self.frequencies[next]);
            if facts.depth > deepest {
                next = facts.innermost_end as usize + 1;
                continue;
            }
            next += 1;
            // Calls in a row cost little more than one.
            calls += frequency * func.calls(block).min(1) as f32;
            if frequency >= trip / 16.0 {
                pressure = [0, 1].map(|class| pressure[class].max(facts.pressure[class]));
            }
            for &Mention { var, role } in func.mentions_in(block) {
                if role.is_read() {
                    self.weights[self.webs.leader(var) as usize] += frequency;
                }
            }
        }
        // A parameter in memory must be stored as well as loaded.
        let weight = |scan: &Self, candidate: &Candidate| {
            let uses = scan.weights[scan.webs.leader(candidate.var) as usize];
            if candidate.position.is_some() { 2.0 * uses } else { uses }
        };
        candidates.iter_mut().for_each(|candidate| candidate.weight = weight(self, candidate));
        // The bits of positive floats are in the order of their values.
        candidates.sort_by_key(|it| u64::from(!it.weight.to_bits()) << 32 | u64::from(it.distance));

        for class in [0, 1].into_iter().filter(|&class| pressure[class] > 0) {
            let of_class = |candidate: &&Candidate| func.class(candidate.var) == class;
            let (all, saved) =
                (self.registers.all & CLASSES[class], self.registers.saved & CLASSES[class]);
            let within_trip =
                pressure[class].saturating_sub(candidates.iter().filter(of_class).count() as u32);
            let mut room = all.count_ones().saturating_sub(within_trip.min(MOST_RESERVED));
            let mut room_if_unused = all.count_ones().saturating_sub(within_trip);
            let mut saved_room = if calls > trip / 64.0 { saved.count_ones() } else { 0 };

            let mut chosen = SmallVec::<[(Candidate, u64); 32]>::new();
            for &candidate in candidates.iter().filter(of_class) {
                let weight = candidate.weight;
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
struct Votes(SmallVec<[(u8, f32); 4]>);

impl Votes {
    #[inline]
    fn cast(&mut self, place: u8, weight: f32) {
        match self.0.iter_mut().find(|(other, _)| *other == place) {
            Some((_, sum)) => *sum += weight,
            None => self.0.push((place, weight)),
        }
    }

    fn winner(&self) -> Option<(u8, f32)> {
        self.0.iter().copied().max_by_key(|&(_, weight)| weight.to_bits())
    }
}
