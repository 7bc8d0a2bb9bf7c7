//! The moves, stores and loads that the scan inserts, and the making of edges to agree.

use regalloc2::{Block, Function, ProgPoint};
use smallvec::SmallVec;

use super::liveness::{NEVER, var};
use super::state::{CLASSES, Held};
use super::{Scan, Var};
use crate::mir::{Place, places};

/// A register or a slot, numbered without gaps.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Location(u32);

impl Location {
    const FIRST_SCRATCH: u32 = 64;
    const FIRST_SLOT: u32 = Self::FIRST_SCRATCH + 4;

    /// How many there are with so many variables.
    pub fn count(vars: usize) -> usize {
        Self::FIRST_SLOT as usize + vars
    }

    pub fn reg(place: Place) -> Self {
        Self(place as u32)
    }

    /// The slot of the web that has this leader.
    pub fn slot(leader: Var) -> Self {
        Self(Self::FIRST_SLOT + leader)
    }

    /// One of two slots that hold a value of this class in the middle of a set of moves.
    fn scratch(class: usize, second: bool) -> Self {
        Self(Self::FIRST_SCRATCH + 2 * class as u32 + u32::from(second))
    }

    pub fn as_reg(self) -> Option<Place> {
        (self.0 < Self::FIRST_SCRATCH).then_some(self.index())
    }

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// The transfers that have yet to read a location, and the one that has yet to write it.
#[derive(Clone, Copy, Default)]
pub(super) struct Traffic {
    readers: u32,
    writer: Option<u32>,
}

#[derive(Clone, Copy)]
pub(super) struct Transfer {
    pub from: Location,
    pub to: Location,
    pub class: usize,
}

impl Transfer {
    fn is_pending(self) -> bool {
        self.from != self.to
    }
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
        Self { list: Vec::with_capacity(vars / 2), origins: vec![unknown; vars] }
    }

    pub fn push(&mut self, point: ProgPoint, from: Location, to: Location) {
        self.list.push(Edit { point, from, to, spills: None });
    }
}

impl Scan<'_> {
    /// Notes where the variable could be stored once and for all. A bare block is no place for that.
    /// An exile is stored there in any case.
    #[inline]
    pub(super) fn define(&mut self, var: Var, point: ProgPoint, place: Place) {
        if self.live.vars[var as usize].is_exiled {
            self.edits.push(point, Location::reg(place), Location::slot(var));
            self.state.clean |= 1 << place;
            return;
        }
        let frequency = if self.is_bare { f32::INFINITY } else { self.frequency };
        self.edits.origins[var as usize] =
            Origin { point, place: place as u8, frequency, stores: 0.0 };
    }

    /// Makes sure that the variable is in its slot.
    pub(super) fn store(&mut self, held: Held) {
        if !held.is_clean {
            let (from, to) =
                (Location::reg(held.place.into()), Location::slot(self.webs.leader(held.var)));
            self.edits.list.push(Edit { point: self.point, from, to, spills: Some(held.var) });
            self.edits.origins[held.var as usize].stores += self.frequency;
        }
    }

    /// Has each jump leave everything where its successor expects it.
    pub(super) fn resolve_edges(&mut self) {
        let (exits, entries) = (std::mem::take(&mut self.exits), std::mem::take(&mut self.entries));
        for block in (0..self.func.num_blocks()).map(Block::new) {
            if let &[succ] = self.func.block_succs(block)
                && self.sole_pred(succ).is_none()
            {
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
        let (params, others) = live.params_and_others(succ);
        let passed = params.iter().zip(func.args(block)).filter(|(param, _)| param.1 != NEVER);
        let passed = passed.map(|(&(param, _), &arg)| (param, var(arg)));
        for (target, source) in passed.chain(others.iter().map(|&(var, _)| (var, var))) {
            let held = self.finders[0].find(exit, source);
            let wanted = self.finders[1].find(entry, target);
            if held == wanted && source == target {
                continue;
            }
            let (own, slot) = (
                Location::slot(self.webs.leader(source)),
                Location::slot(self.webs.leader(target)),
            );
            let from = held.map_or(own, |held| Location::reg(held.place.into()));
            let class = func.class(target);
            if let Some(wanted) = wanted.filter(|wanted| from != Location::reg(wanted.place.into()))
            {
                transfers.push(Transfer { from, to: Location::reg(wanted.place.into()), class });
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
    pub(super) fn transfer(&mut self, transfers: &mut [Transfer], busy: u64) {
        for (transfer, at) in transfers.iter().zip(0..).filter(|(it, _)| it.is_pending()) {
            self.traffic[transfer.from.index()].readers += 1;
            self.traffic[transfer.to.index()].writer = Some(at);
        }
        // A register that nothing has used would have to be saved.
        let mut spare = self.registers.all & !busy & (self.touched | !self.registers.saved);
        for at in 0..transfers.len() {
            let to = transfers[at].to;
            self.fill(to, &mut transfers[..=at], spare);
        }
        // All that remain lie on cycles. Setting one value aside opens its cycle.
        for at in 0..transfers.len() {
            let Transfer { from, class, .. } = transfers[at];
            if transfers[at].is_pending() {
                let place = places(spare & CLASSES[class]).next();
                let aside = place.map_or(Location::scratch(class, false), Location::reg);
                spare &= !place.map_or(0, |place| 1 << place);
                self.copy(Transfer { from, to: aside, class }, spare);
                transfers[at].from = aside;
                self.traffic[from.index()].readers -= 1;
                self.traffic[aside.index()].readers += 1;
                self.fill(from, transfers, spare);
            }
        }
    }

    /// Makes the transfer to a location that no other has yet to read, if it is among these, and
    /// then those that have waited for it.
    fn fill(&mut self, mut to: Location, transfers: &mut [Transfer], spare: u64) {
        while let Traffic { readers: 0, writer: Some(at) } = self.traffic[to.index()]
            && let Some(transfer) = transfers.get_mut(at as usize)
        {
            self.copy(*transfer, spare);
            self.traffic[to.index()].writer = None;
            to = std::mem::replace(&mut transfer.from, to);
            self.traffic[to.index()].readers -= 1;
        }
    }

    /// A copy from slot to slot goes through a register, which is borrowed if none is spare.
    fn copy(&mut self, Transfer { from, to, class }: Transfer, spare: u64) {
        let mut push = |from, to| self.edits.push(self.point, from, to);
        if from.as_reg().or(to.as_reg()).is_some() {
            push(from, to);
        } else if let Some(through) = places(spare & CLASSES[class]).next().map(Location::reg) {
            push(from, through);
            push(through, to);
        } else {
            let through =
                Location::reg((self.registers.all & CLASSES[class]).trailing_zeros() as usize);
            let keeper = Location::scratch(class, true);
            push(through, keeper);
            push(from, through);
            push(through, to);
            push(keeper, through);
        }
    }
}
