//! The moves, stores and loads that the scan inserts, and the making of edges to agree.

use regalloc2::{Block, Function, ProgPoint};
use smallvec::SmallVec;

use super::entry::argument;
use super::liveness::var;
use super::state::{CLASSES, Held, Place, places};
use super::{Scan, Var};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Location {
    Reg(Place),
    /// The slot of the web that has this leader.
    Slot(Var),
    /// One of two slots that hold a value of this class in the middle of a set of moves.
    Scratch {
        class: usize,
        second: bool,
    },
}

#[derive(Clone, Copy)]
pub(super) struct Transfer {
    pub from: Location,
    pub to: Location,
    pub class: usize,
}

pub(super) struct Edit {
    pub point: ProgPoint,
    pub from: Location,
    pub to: Location,
    /// The variable that this stores in its own slot, if that is all it does.
    pub spills: Option<Var>,
}

/// Where a variable is defined, and how often it is stored after that.
#[derive(Clone, Copy)]
pub(super) struct Origin {
    pub point: ProgPoint,
    pub place: u8,
    pub frequency: f32,
    pub stores: f32,
}

pub(super) struct Edits {
    pub list: Vec<Edit>,
    pub origins: Vec<Origin>,
}

impl Edits {
    pub fn new(vars: usize) -> Self {
        let point = ProgPoint::before(regalloc2::Inst::new(0));
        let unknown = Origin { point, place: 0, frequency: f32::INFINITY, stores: 0.0 };
        Self { list: Vec::with_capacity(vars / 4), origins: vec![unknown; vars] }
    }

    pub fn push(&mut self, point: ProgPoint, from: Location, to: Location) {
        self.list.push(Edit { point, from, to, spills: None });
    }
}

impl<F: Function> Scan<'_, F> {
    /// Notes where the variable could be stored once and for all. A bare block is no place for that.
    pub(super) fn define(&mut self, var: Var, point: ProgPoint, place: Place) {
        let frequency = if self.is_bare { f32::INFINITY } else { self.frequency };
        self.edits.origins[var as usize] =
            Origin { point, place: place as u8, frequency, stores: 0.0 };
    }

    /// Makes sure that the variable is in its slot.
    pub(super) fn store(&mut self, held: Held) {
        if !held.is_clean {
            let (from, to) =
                (Location::Reg(held.place.into()), Location::Slot(self.webs.leader(held.var)));
            self.edits.list.push(Edit { point: self.point, from, to, spills: Some(held.var) });
            self.edits.origins[held.var as usize].stores += self.frequency;
        }
    }

    /// Has each jump leave everything where its successor expects it.
    pub(super) fn resolve_edges(&mut self) {
        let (exits, entries) = (std::mem::take(&mut self.exits), std::mem::take(&mut self.entries));
        for block in (0..self.func.num_blocks()).map(Block::new) {
            if let &[succ] = self.func.block_succs(block) {
                self.resolve_edge(
                    (block, exits.get(block.index())),
                    (succ, entries.get(succ.index())),
                );
            }
        }
    }

    /// Each block comes with what the registers hold at its end of the edge.
    fn resolve_edge(&mut self, (block, exit): (Block, &[Held]), (succ, entry): (Block, &[Held])) {
        let (func, live) = (self.func, self.live);
        self.point = ProgPoint::before(func.block_insns(block).last());
        self.frequency = self.frequencies[block.index()];
        self.finders[0].index(exit);
        self.finders[1].index(entry);

        let mut transfers = SmallVec::<[Transfer; 8]>::new();
        let mut stored = 0u64;
        let mut params = func.block_params(succ).iter().enumerate();
        for &(target, _) in &live.blocks[succ.index()].live_in {
            let position = params.find(|&(_, &param)| var(param) == target);
            let source =
                position.map_or(target, |(position, _)| var(argument(func, block, position)));
            let held = self.finders[0].find(exit, source);
            let wanted = self.finders[1].find(entry, target);
            if held.is_none() && wanted.is_none() && source == target {
                continue;
            }
            let (own, slot) = (
                Location::Slot(self.webs.leader(source)),
                Location::Slot(self.webs.leader(target)),
            );
            let from = held.map_or(own, |held| Location::Reg(held.place.into()));
            let class = live.vars[target as usize].class.into();
            if let Some(wanted) = wanted.filter(|wanted| from != Location::Reg(wanted.place.into()))
            {
                transfers.push(Transfer { from, to: Location::Reg(wanted.place.into()), class });
            }
            match held {
                _ if wanted.is_some_and(|wanted| !wanted.is_clean) => {}
                _ if own != slot => transfers.push(Transfer { from, to: slot, class }),
                Some(held) if stored >> held.place & 1 == 0 => {
                    stored |= 1 << held.place;
                    self.store(held);
                }
                _ => {}
            }
        }
        if !transfers.is_empty() {
            let busy = exit.iter().chain(entry).fold(0, |busy, held| busy | 1 << held.place);
            self.transfer(&mut transfers, busy);
        }
    }

    /// Makes the transfers as if all at once. The registers outside `busy` may be used meanwhile.
    pub(super) fn transfer(&mut self, transfers: &mut SmallVec<[Transfer; 8]>, busy: u64) {
        transfers.retain(|transfer| transfer.from != transfer.to);
        // A register that nothing has used would have to be saved.
        let mut spare = self.registers.all & !busy & (self.touched | !self.registers.saved);
        while !transfers.is_empty() {
            let is_read = |location| transfers.iter().any(|transfer| transfer.from == location);
            if let Some(ready) = transfers.iter().position(|transfer| !is_read(transfer.to)) {
                self.copy(transfers.remove(ready), spare);
                continue;
            }
            // All that remain lie on cycles. Setting one value aside opens its cycle, which is then
            // finished before another is opened.
            let Transfer { from, class, .. } = transfers[0];
            let aside = match places(spare & CLASSES[class]).next() {
                Some(place) => Location::Reg(place),
                None => Location::Scratch { class, second: false },
            };
            if let Location::Reg(place) = aside {
                spare &= !(1 << place);
            }
            self.copy(Transfer { from, to: aside, class }, spare);
            transfers[0].from = aside;
        }
    }

    /// A copy from slot to slot goes through a register, which is borrowed if none is spare.
    fn copy(&mut self, Transfer { from, to, class }: Transfer, spare: u64) {
        let mut push = |from, to| self.edits.push(self.point, from, to);
        if matches!(from, Location::Reg(_)) || matches!(to, Location::Reg(_)) {
            push(from, to);
        } else if let Some(through) = places(spare & CLASSES[class]).next().map(Location::Reg) {
            push(from, through);
            push(through, to);
        } else {
            let through =
                Location::Reg((self.registers.all & CLASSES[class]).trailing_zeros() as usize);
            let keeper = Location::Scratch { class, second: true };
            push(through, keeper);
            push(from, through);
            push(through, to);
            push(keeper, through);
        }
    }
}
