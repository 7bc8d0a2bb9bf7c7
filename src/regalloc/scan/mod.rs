//! A register allocator that makes one pass, at about half the cost of regalloc2's.
//!
//! It walks the blocks once, in order. When it runs out of registers it evicts the value whose next
//! use is furthest away, and at the head of each loop it plans which values the loop keeps. So a
//! value may live in a register in one region and on the stack in the next, as often as pays.
//! regalloc2 splits a value twice at most, and then reloads it at every use.
//!
//! It solves the same [`Problem`] as regalloc2 and answers in its terms, so the same checker checks it.
//! It relies on what [`Code`](crate::mir::Code) promises of block order and edges.

mod choose;
mod entry;
mod liveness;
mod moves;
mod slots;
mod state;
mod step;
mod webs;

use regalloc2::{Allocation, Block, Function, MachineEnv, Output, ProgPoint};

use super::problem::{Mention, Problem, ProblemInst, Var};
use liveness::Liveness;
pub(super) use liveness::Room;
use moves::{Edits, Location};
use state::{Finder, Registers, Snapshots, State};
use webs::Webs;

/// Allocates, unless the function is too tangled for the work to stay linear. `frequencies` are
/// those of the blocks, and `is_bare` tells those that should need no frame.
pub(super) fn allocate(
    func: &Problem,
    env: &MachineEnv,
    frequencies: &[f32],
    room: Room,
    is_bare: impl Fn(Block) -> bool,
) -> Option<Output> {
    let registers = Registers::new(env);
    let live = Liveness::new(func, frequencies, &registers, room)?;
    let mut output = Output {
        allocs: vec![Allocation::none(); func.mentions.len()],
        inst_alloc_offsets: func.insts.iter().map(|inst| inst.mentions.start).collect(),
        ..Output::default()
    };
    let mut next_uses = vec![0; func.mentions.len()];
    let mut scan = Scan {
        func,
        frequencies,
        webs: Webs::new(func, frequencies, &live),
        state: State::new(func.num_vregs()),
        edits: Edits::new(func.num_vregs()),
        entries: Snapshots::new(func.num_blocks()),
        exits: Snapshots::new(func.num_blocks()),
        live: &live,
        touched: registers.worth_saving(&live.crowds),
        registers,
        traffic: vec![Default::default(); Location::count(func.num_vregs())],
        weights: vec![0.0; func.num_vregs()],
        distances: vec![liveness::NEVER; func.num_vregs()],
        finders: [0, 1].map(|_| Finder::new(func.num_vregs())),
        candidates: Vec::with_capacity(32),
        claims: Vec::new(),
        loops: Vec::new(),
        point: ProgPoint::before(regalloc2::Inst::new(0)),
        frequency: 1.0,
        is_bare: false,
        walked: 0,
    };
    for block in (0..func.num_blocks()).map(Block::new) {
        scan.is_bare = is_bare(block);
        scan.enter(block);
        scan.find_next_uses(block, &mut next_uses);
        scan.walk(block, &next_uses, &mut output.allocs)?;
    }
    scan.resolve_edges();
    slots::finish(func, &live, &scan.webs, scan.edits, &mut output);
    Some(output)
}

struct Scan<'a> {
    func: &'a Problem,
    frequencies: &'a [f32],
    live: &'a Liveness,
    registers: Registers,
    webs: Webs,

    state: State,
    /// The state in which each block begins if it has a choice, and that in which it ends.
    entries: Snapshots,
    exits: Snapshots,
    /// The loops around the current block, innermost last.
    loops: Vec<entry::Plan>,
    /// The registers used so far, or bound to be. One that the callee saves costs something only
    /// the first time.
    touched: u64,

    edits: Edits,
    /// For each location, while transfers are made.
    traffic: Vec<moves::Traffic>,
    /// Where edits go, and how often that place runs.
    point: ProgPoint,
    frequency: f32,
    /// Whether the current block is to do without saved registers and spill slots, if it can.
    is_bare: bool,

    /// The position of the current instruction in its block, in units of distance.
    walked: u32,
    /// What the block being entered could start with.
    candidates: Vec<entry::Candidate>,
    claims: Vec<entry::Claim>,
    /// How much the loop being planned uses each web.
    weights: Vec<f32>,
    /// For the two ends of an edge.
    finders: [Finder; 2],
    /// The distance to each variable's next use, while a block is looked at. Otherwise `NEVER`.
    distances: Vec<u32>,
}
