//! Which variable each register holds. A variable is in one register at most, and one that is in
//! none is in its spill slot.

use regalloc2::{MachineEnv, PReg, PRegSet, RegClass};

use super::Var;
use crate::mir::Reg;

/// A register as a bit of a `u64`: integers in the low half, floats in the high.
pub(super) type Place = usize;

pub(super) const CLASSES: [u64; 2] = [u32::MAX as u64, !(u32::MAX as u64)];

pub(super) fn place(preg: PReg) -> Place {
    Reg::physical(preg).place()
}

pub(super) fn class_index(class: RegClass) -> usize {
    usize::from(class != RegClass::Int)
}

pub(super) fn preg(place: Place) -> PReg {
    PReg::new(place % 32, if place < 32 { RegClass::Int } else { RegClass::Float })
}

pub(super) fn mask(set: PRegSet) -> u64 {
    set.into_iter().fold(0, |mask, preg| mask | 1 << place(preg))
}

/// The registers of a mask, lowest first.
pub(super) fn places(mut mask: u64) -> impl Iterator<Item = Place> {
    std::iter::from_fn(move || {
        let next = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        next
    })
}

pub(super) struct Registers {
    pub all: u64,
    /// Those that keep their values across a call, and that the prologue must save.
    pub saved: u64,
}

impl Registers {
    pub fn new(env: &MachineEnv) -> Self {
        let union = |sets: [PRegSet; 3]| sets.into_iter().fold(0, |all, set| all | mask(set));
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
#[derive(Clone, Copy)]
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

    pub fn find(&self, var: Var) -> Option<Place> {
        let place = usize::from(self.homes[var as usize]);
        (self.occupied >> place & 1 != 0 && self.vars[place] == var).then_some(place)
    }

    pub fn held(&self, place: Place) -> Held {
        Held { var: self.vars[place], place: place as u8, is_clean: self.clean >> place & 1 != 0 }
    }

    pub fn put(&mut self, place: Place, var: Var, is_clean: bool, next_use: u32) {
        self.occupied |= 1 << place;
        self.clean = self.clean & !(1 << place) | u64::from(is_clean) << place;
        (self.vars[place], self.next_use[place]) = (var, next_use);
        self.homes[var as usize] = place as u8;
    }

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

    pub fn push(&mut self, state: &State) {
        self.held.extend(places(state.occupied).map(|place| state.held(place)));
        self.ends.push(self.held.len() as u32);
    }

    pub fn get(&self, block: usize) -> &[Held] {
        let start = block.checked_sub(1).map_or(0, |previous| self.ends[previous]);
        &self.held[start as usize..self.ends[block] as usize]
    }

    pub fn find(&self, block: usize, var: Var) -> Option<Held> {
        self.get(block).iter().copied().find(|held| held.var == var)
    }
}

/// Finds a variable in a snapshot at once. What it knew of earlier snapshots does no harm.
pub(super) struct Finder(Vec<u8>);

impl Finder {
    pub fn new(vars: usize) -> Self {
        Self(vec![0; vars])
    }

    pub fn index(&mut self, snapshot: &[Held]) {
        snapshot.iter().zip(0..).for_each(|(held, position)| self.0[held.var as usize] = position);
    }

    /// The snapshot must be the one indexed last.
    pub fn find(&self, snapshot: &[Held], var: Var) -> Option<Held> {
        snapshot.get(usize::from(self.0[var as usize])).copied().filter(|held| held.var == var)
    }
}
