//! Runs the first trip of a small loop apart, so that the others find in registers the *cells* that
//! it has loaded or stored: bytes at a fixed address, which every trip accesses.
//!
//! No access moves above a branch, and none is left out before the same bytes have been accessed.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::copies::{self, Copies, MAX_LOOPS};
use crate::analysis::{Loop, base_and_offset, may_overlap};
use crate::ir::types::INVALID;
use crate::ir::{Access, Block, Endianness, Inst, Node, Opcode, Type, Value};
use crate::opt::loops::{SimpleLoop, is_finite};
use crate::opt::variable::Variable;
use crate::opt::{Editor, cell, simplify};

const MAX_INSTS: usize = 64;
/// How many cells a loop keeps at most. Each takes a register.
const MAX_CELLS: usize = 6;

struct Cell {
    ty: Type,
    /// In the order of the code.
    accesses: Vec<Inst>,
    /// One that runs on every trip.
    witness: Inst,
    /// Whether it is stored only when the loop ends. The witness is then a store.
    is_stored_last: bool,
}

struct Plan<'f> {
    lp: &'f Loop,
    simple: SimpleLoop,
    cells: Vec<Cell>,
}

pub(crate) fn peel(ed: &mut Editor) {
    let flow = ed.flow.clone();
    let mut reloaded = Vec::new();
    let plans = copies::loops(ed, &flow).filter_map(|lp| plan(ed, lp, &mut reloaded));
    let plans = Vec::from_iter(plans.take(MAX_LOOPS));
    for load in reloaded {
        let why = "a store in the loop may change it; give the two different alias regions";
        ed.remark(load, format_args!("a fixed address is loaded on every trip: {why}"));
    }
    if plans.is_empty() {
        return;
    }
    // All before any is copied, as the way into a loop may be the way out of another.
    let starts = Vec::from_iter(plans.iter().map(|plan| ed.split_edge(plan.simple.entry)));
    let (mut copies, mut twins) = (Copies::default(), FxHashMap::default());
    for (Plan { lp, .. }, start) in plans.iter().zip(starts) {
        ed.fired("fold_first_trip", ed.terminator(lp.header));
        let blocks = copies.copy_loop(ed, lp, &mut twins);
        ed.func.redirect(ed.edges(start)[0], blocks[&lp.header]);
    }
    copies.repair(ed);
    ed.subject = None;
    for Plan { lp, cells, .. } in &plans {
        let mut exits = Vec::new();
        if cells.iter().any(|cell| cell.is_stored_last) {
            let edges = lp.own_blocks.iter().flat_map(|&block| ed.edges(block));
            exits.extend(edges.filter(|&&edge| !lp.own_blocks.contains(&ed.target(edge))));
        }
        let exits = Vec::from_iter(exits.into_iter().map(|edge| ed.split_edge(edge)));
        for cell in cells {
            keep(ed, cell, twins[&cell.witness], &twins, &exits);
        }
    }
    copies.release(ed);
    ed.reanalyze();
    simplify(ed);
}

fn keep(
    ed: &mut Editor,
    cell: &Cell,
    witness: Inst,
    twins: &FxHashMap<Value, Value>,
    exits: &[Block],
) {
    let mut variable = Variable::new(cell.ty);
    for inst in cell.accesses.iter().map(|inst| twins[inst]) {
        let (block, value) = (ed.block_of(inst), cell::contents(ed, inst, cell.ty));
        variable.set(ed, block, value);
    }
    cell::forward(ed, &mut variable, cell.ty, &cell.accesses);
    if cell.is_stored_last {
        // The first trip has written these bytes, so no path gains a store to others.
        ed.fired("fold_store_after_loop", cell.witness);
        let access = Access { ty: cell.ty, ..ed.node(witness).access().expect("it is a store") };
        for &exit in exits {
            let x = variable.at_start(ed, exit);
            let store = Node::Store { order: Endianness::Little, x, access };
            ed.func.insert(ed.terminator(exit), INVALID, store);
        }
        for &inst in &cell.accesses {
            if ed.is_live(inst) {
                ed.remove(inst);
            }
        }
    }
    variable.finish(ed);
}

/// Adds to `reloaded` the loads that only a store to another address keeps in the loop.
fn plan<'f>(ed: &Editor, lp: &'f Loop, reloaded: &mut Vec<Inst>) -> Option<Plan<'f>> {
    let simple = SimpleLoop::of(ed, lp)?;
    let insts = || lp.own_blocks.iter().flat_map(|&block| ed.insts(block));
    let is_fixed = |access| simple.is_invariant(ed, base_and_offset(ed, access).0);
    let mut loads = insts().take(MAX_INSTS).filter(|&inst| ed.opcode(inst) == Opcode::Load);
    if !ed.settings.follows_memory
        || !loads.any(|load| ed.node(load).access().is_some_and(is_fixed))
        || !copies::fits(ed, lp, MAX_INSTS)
    {
        return None;
    }
    let accesses = insts().filter_map(|inst| Some((inst, ed.node(inst).access()?)));
    let accesses = SmallVec::<[_; 16]>::from_iter(accesses);
    if accesses.iter().any(|(_, access)| access.flags.volatile()) {
        return None;
    }
    // Memory is seen at a trap, and in a loop that never ends.
    let is_unseen = || {
        !insts().any(|inst| ed.opcode(inst).can_trap())
            && accesses.iter().all(|(_, access)| access.flags.notrap())
            && is_finite(ed, lp, simple)
    };
    let is_store = |inst| ed.opcode(inst) == Opcode::Store;
    let bytes = |access: Access| (base_and_offset(ed, access), access.ty);
    let mut cells: Vec<Cell> = Vec::new();
    for &(inst, access) in &accesses {
        if cells.len() == MAX_CELLS
            || ed.opcode(inst) != Opcode::Load
            || ed.is_pure(inst)
            || !is_fixed(access)
            || cells.iter().any(|cell| cell.accesses.contains(&inst))
        {
            continue;
        }
        let is_own = |&(inst, other): &(Inst, Access)| {
            cell::plain_access(ed, inst).is_some()
                && !ed.is_pure(inst)
                && (bytes(other), other.flags.region) == (bytes(access), access.flags.region)
        };
        let own = Vec::from_iter(accesses.iter().filter(|it| is_own(it)).map(|&(inst, _)| inst));
        let others = || accesses.iter().filter(|it| !is_own(it) && may_overlap(ed, access, it.1));
        let every_trip = own.iter().copied().filter(|&inst| simple.runs_every_trip(ed, inst));
        if let Some(witness) = every_trip.max_by_key(|&inst| is_store(inst))
            && own.contains(&inst)
        {
            if others().any(|&(inst, _)| is_store(inst)) {
                reloaded.push(inst);
                continue;
            }
            let is_stored_last = is_store(witness) && others().next().is_none() && is_unseen();
            cells.push(Cell { ty: access.ty, accesses: own, witness, is_stored_last });
        }
    }
    (!cells.is_empty()).then_some(Plan { lp, simple, cells })
}
