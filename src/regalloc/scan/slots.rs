//! Decides where each variable is stored, and lays out the spill slots.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use regalloc2::{Allocation, Block, Edit as Move, Function, Output, SpillSlot};

use super::liveness::Liveness;
use super::moves::{Edit, Edits, Location};
use super::webs::Webs;
use super::{Problem, Var};
use crate::mir::preg;

/// A spill slot before it has an offset.
#[derive(Clone, Copy)]
struct Tenant {
    /// In the allocator's units.
    size: usize,
    accesses: u32,
    /// The first and last instruction at which it may hold something.
    life: (u32, u32),
}

pub(super) fn finish(
    func: &Problem,
    live: &Liveness,
    webs: &Webs,
    edits: Edits,
    output: &mut Output,
) {
    let edits = place_stores(webs, edits);
    let mut tenants = Vec::<Tenant>::new();
    let mut tenant_of = vec![u32::MAX; Location::count(func.num_vregs())];
    for edit in &edits {
        let (place, slot) = match (edit.from.as_reg(), edit.to.as_reg()) {
            (Some(place), None) => (place, edit.to),
            (None, Some(place)) => (place, edit.from),
            _ => continue,
        };
        let (at, tenant) = (edit.point.inst().raw_u32(), &mut tenant_of[slot.index()]);
        if *tenant == u32::MAX {
            *tenant = tenants.len() as u32;
            let size = func.spillslot_size(preg(place).class());
            tenants.push(Tenant { size, accesses: 0, life: (at, at) });
        }
        tenants[*tenant as usize].accesses += 1;
        tenants[*tenant as usize].life.1 = at;
    }
    if !tenants.is_empty() {
        let of_var = |var| tenant_of[Location::slot(webs.leader(var)).index()];
        let of_vars = Vec::from_iter((0..func.num_vregs() as Var).map(of_var));
        extend_lives(func, live, &of_vars, &mut tenants);
    }
    let (offsets, size) = lay_out(&tenants);
    output.num_spillslots = size;
    // The caller refuses so many.
    if size > SpillSlot::MAX {
        return;
    }

    let allocation = |location: Location| match location.as_reg() {
        Some(place) => Allocation::reg(preg(place)),
        None => Allocation::stack(SpillSlot::new(offsets[tenant_of[location.index()] as usize])),
    };
    let convert = |edit: &Edit| {
        (edit.point, Move::Move { from: allocation(edit.from), to: allocation(edit.to) })
    };
    output.edits = edits.iter().map(convert).collect();
}

/// A variable never changes, so one store where it is defined serves for all its evictions. That
/// replaces their stores unless those run less often. Returns the edits in the order of the code.
fn place_stores(webs: &Webs, Edits { list, origins }: Edits) -> Vec<Edit> {
    let at_origin =
        |var: Var| origins[var as usize].stores >= 0.99 * origins[var as usize].frequency;
    let mut edits = Vec::with_capacity(list.len());
    for (var, origin) in (0..).zip(&origins).filter(|&(var, _)| at_origin(var)) {
        let (from, to) = (Location::reg(origin.place.into()), Location::slot(webs.leader(var)));
        edits.push(Edit { point: origin.point, from, to, spills: None });
    }
    edits.extend(list.into_iter().filter(|edit| !edit.spills.is_some_and(at_origin)));
    edits.sort_by_key(|edit| edit.point);
    edits
}

/// A slot is in use from its first access to its last, and across each block that a variable of
/// its web is alive into, from the jumps that lead there on. An exile's is always in use.
fn extend_lives(func: &Problem, live: &Liveness, tenant_of: &[u32], tenants: &mut [Tenant]) {
    for (_, &tenant) in live.vars.iter().zip(tenant_of).filter(|(facts, _)| facts.is_exiled) {
        if let Some(tenant) = tenants.get_mut(tenant as usize) {
            tenant.life = (0, u32::MAX);
        }
    }
    for block in (0..func.num_blocks()).map(Block::new) {
        let first = func.block_insns(block).first().raw_u32();
        let jumps =
            func.block_preds(block).iter().map(|&pred| func.block_insns(pred).last().raw_u32());
        let (low, high) = jumps.fold((first, first), |(low, high), at| (low.min(at), high.max(at)));
        for (var, _) in live.live_in(block) {
            if let Some(tenant) = tenants.get_mut(tenant_of[var as usize] as usize) {
                tenant.life = (tenant.life.0.min(low), tenant.life.1.max(high));
            }
        }
    }
}

/// The offset of each tenant, and the size of the whole. Tenants whose lives do not meet share a
/// slot, and the slots with the most accesses get the offsets that encode shortest.
fn lay_out(tenants: &[Tenant]) -> (Vec<usize>, usize) {
    let mut by_start: Vec<_> = (0..tenants.len()).collect();
    by_start.sort_by_key(|&tenant| tenants[tenant].life.0);
    // The size and accesses of each slot, and those in use with the end of that use.
    let mut slots = Vec::<(usize, u32)>::new();
    let mut in_use = BinaryHeap::<Reverse<(u32, usize)>>::new();
    let mut free = [(); 3].map(|()| BinaryHeap::new());
    let mut slot_of = vec![0; tenants.len()];
    for position in by_start {
        let Tenant { size, accesses, life, .. } = tenants[position];
        while let Some(&Reverse((_, slot))) = in_use.peek().filter(|top| top.0.0 < life.0) {
            in_use.pop();
            free[slots[slot].0.ilog2() as usize].push((slots[slot].1, slot));
        }
        let slot = free[size.ilog2() as usize].pop().map_or_else(
            || {
                slots.push((size, 0));
                slots.len() - 1
            },
            |(_, slot)| slot,
        );
        slots[slot].1 += accesses;
        in_use.push(Reverse((life.1, slot)));
        slot_of[position] = slot;
    }

    let mut by_accesses: Vec<_> = (0..slots.len()).collect();
    by_accesses.sort_by_key(|&slot| Reverse(slots[slot].1));
    let (mut offsets, mut end) = (vec![0; slots.len()], 0usize);
    for slot in by_accesses {
        offsets[slot] = end.next_multiple_of(slots[slot].0);
        end = offsets[slot] + slots[slot].0;
    }
    (slot_of.into_iter().map(|slot| offsets[slot]).collect(), end)
}
