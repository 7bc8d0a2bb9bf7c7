//! Chooses the register that a variable goes to, and what makes way for it.

use super::liveness::NEVER;
use super::state::CLASSES;
use super::{Scan, Var};
use crate::mir::{Place, places};

/// A register that the callee saves is first used for a variable that crosses calls this often,
/// against 1 for the function's entry. Below that, spilling around the calls is cheaper.
pub(super) const WORTH_SAVING: f32 = 0.45;

impl Scan<'_> {
    /// The register that an instruction will ask for the variable in, unless a call comes first.
    #[inline]
    pub(super) fn wanted(&self, var: Var) -> Option<Place> {
        let facts = self.live.vars[var as usize];
        facts.wanted_in.filter(|_| facts.crossings < WORTH_SAVING).map(usize::from)
    }

    /// The register that the variable would best be in. In a loop, its web comes first.
    pub(super) fn wish(&self, var: Var) -> Option<Place> {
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
            self.registers.all & CLASSES[self.func.class(var)] & allowed & !self.state.occupied;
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

    pub(super) fn choose(&mut self, var: Var, allowed: u64) -> Option<Place> {
        self.choose_near(var, allowed, 0)
    }

    /// A register among `allowed`, emptied if need be. One of `near` serves best among equals.
    pub(super) fn choose_near(&mut self, var: Var, allowed: u64, near: u64) -> Option<Place> {
        let place = self.choose_free_near(var, allowed, near).or_else(|| {
            let class = CLASSES[self.func.class(var)];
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

    #[inline]
    pub(super) fn occupy(&mut self, place: Place, var: Var, is_clean: bool, next_use: u32) {
        self.state.put(place, var, is_clean, next_use);
        self.touched |= 1 << place;
        self.settle(var, place);
    }

    /// Has the variable's web aim for the register. Inside a loop, the one that its header chose
    /// remains the one to aim for.
    #[inline]
    pub(super) fn settle(&mut self, var: Var, place: Place) {
        if self.planned_home(var).is_none() {
            self.webs.set_home(var, place);
        }
    }

    pub(super) fn evict(&mut self, place: Place) {
        if self.state.occupied >> place & 1 != 0 {
            if self.state.next_use[place] != NEVER {
                self.store(self.state.held(place));
            }
            self.state.free(place);
        }
    }
}
