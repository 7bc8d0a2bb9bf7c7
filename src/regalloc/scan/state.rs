//! Which variable each register holds. A variable is in one register at most, and one that is in
//! none is in its spill slot.

use regalloc2::{MachineEnv, PRegSet};

use super::Var;
use crate::mir::{Place, Regs, places};

pub(super) const CLASSES: [u64; 2] = [u32::MAX as u64, !(u32::MAX as u64)];

pub(super) struct Registers {
    pub all: u64,
    /// Those that keep their values across a call, and that the prologue must save.
    pub saved: u64,
}

impl Registers {
    pub fn new(env: &MachineEnv) -> Self {
        let union = |sets: [PRegSet; 3]| Regs::from(sets[0] | sets[1]).0;
        let saved = union(env.non_preferred_regs_by_class);
        Self { all: union(env.preferred_regs_by_class) | saved, saved }
    }

    /// The saved registers that would spare a reload in each call of the function, or more.
    pub fn worth_saving(&self, crowds: &[[f32; 32]; 2]) -> u64 {
        let mut worthy = 0;
        for (class, crowds) in CLASSES.into_iter().zip(crowds) {
            let spared = |rank| crowds.iter().skip(rank).sum::<f32>();
            let ranked = places(self.saved & class).zip(1..);
            for (place, _) in ranked.take_while(|&(_, rank)| spared(rank) >= 1.0) {
                worthy |= 1 << place;
            }
        }
        worthy
    }
}

/// A variable in a register.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Held {
    pub var: Var,
    pub place: u8,
    /// Whether its spill slot holds it too.
    pub is_clean: bool,
}

pub(super) struct State {
    pub occupied: u64,
    pub clean: u64,
    vars: [Var; 64],
    /// When the variable of each register is next used.
    pub next_use: [u32; 64],
    /// The last register of each variable, which may since have been given to another.
    homes: Vec<u8>,
}

impl State {
    pub fn new(vars: usize) -> Self {
        Self { occupied: 0, clean: 0, vars: [0; 64], next_use: [0; 64], homes: vec![0; vars] }
    }

    #[inline]
    pub fn find(&self, var: Var) -> Option<Place> {
        let place = usize::from(self.homes[var as usize]) % 64;
        (self.occupied >> place & 1 != 0 && self.vars[place] == var).then_some(place)
    }

    #[inline]
    pub fn held(&self, place: Place) -> Held {
        Held { var: self.vars[place], place: place as u8, is_clean: self.clean >> place & 1 != 0 }
    }

    #[inline]
    pub fn put(&mut self, place: Place, var: Var, is_clean: bool, next_use: u32) {
        self.occupied |= 1 << place;
        self.clean = self.clean & !(1 << place) | u64::from(is_clean) << place;
        (self.vars[place], self.next_use[place]) = (var, next_use);
        self.homes[var as usize] = place as u8;
    }

    #[inline]
    pub fn free(&mut self, place: Place) {
        self.occupied &= !(1 << place);
    }
}

/// A state for each block, in the order of the blocks.
#[derive(Default)]
pub(super) struct Snapshots {
    held: Vec<Held>,
    ends: Vec<u32>,
}

impl Snapshots {
    pub fn new(blocks: usize) -> Self {
        Self { held: Vec::with_capacity(12 * blocks), ends: Vec::with_capacity(blocks) }
    }

    /// Notes what these registers hold.
    pub fn push(&mut self, state: &State, mut registers: u64) {
        // An iterator of known length is the quicker to append.
        self.held.extend((0..registers.count_ones()).map(|_| {
            let place = registers.trailing_zeros() as usize % 64;
            registers &= registers - 1;
            state.held(place)
        }));
        self.ends.push(self.held.len() as u32);
    }

    #[inline]
    pub fn get(&self, block: usize) -> &[Held] {
        let start = block.checked_sub(1).map_or(0, |previous| self.ends[previous]);
        &self.held[start as usize..self.ends[block] as usize]
    }
}

/// Finds a variable in a snapshot at once. What it knew of earlier snapshots does no harm.
pub(super) struct Finder(Vec<u8>);

impl Finder {
    pub fn new(vars: usize) -> Self {
        Self(vec![0; vars])
    }

    #[inline]
    pub fn index(&mut self, snapshot: &[Held]) {
        snapshot
            .iter()
            .zip(0..)
            .for_each(|(held, at): (_, u32)| self.0[held.var as usize] = at as u8);
    }

    /// The snapshot must be the one indexed last.
    #[inline]
    pub fn find(&self, snapshot: &[Held], var: Var) -> Option<Held> {
        snapshot.get(usize::from(self.0[var as usize])).copied().filter(|held| held.var == var)
    }
}
