//! A register allocator that makes one pass, at about half the cost of regalloc2's.
//!
//! It walks the blocks once, in order. When it runs out of registers it evicts the value whose next
//! use is furthest away, and at the head of each loop it plans which values the loop keeps. So a
//! value may live in a register in one region and on the stack in the next, as often as pays.
//! regalloc2 splits a value twice at most, and then reloads it at every use.
//!
//! It solves regalloc2's problem and answers in regalloc2's terms, so the same checker checks it.
//! It relies on what [`Code`](super::Code) promises of block order and edges.

mod entry;
mod liveness;
mod moves;
mod slots;
mod state;
mod step;
mod webs;

use regalloc2::{Allocation, Block, Function, MachineEnv, Output, PRegSet, ProgPoint};

use liveness::Liveness;
use moves::Edits;
use state::{Finder, Registers, Snapshots, State};
use webs::Webs;

/// A virtual register, by its index.
type Var = u32;

/// Allocates, unless the function is too tangled for the work to stay linear. `frequencies` are
/// those of the blocks, and `is_bare` tells those that should need no frame.
pub(super) fn allocate<F: Function>(
    func: &F,
    env: &MachineEnv,
    frequencies: &[f32],
    is_bare: impl Fn(Block) -> bool,
) -> Option<Output> {
    let registers = Registers::new(env);
    let live = Liveness::new(func, frequencies, &registers)?;
    let mut output = Output::default();
    output.inst_alloc_offsets.reserve(func.num_insts());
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
        allocations: Vec::with_capacity(3 * func.num_insts()),
        weights: vec![0.0; func.num_vregs()],
        next_uses: Vec::with_capacity(64),
        distances: vec![liveness::NEVER; func.num_vregs()],
        finders: [0, 1].map(|_| Finder::new(func.num_vregs())),
        clobbered: Default::default(),
        candidates: Vec::with_capacity(32),
        loops: Vec::new(),
        point: ProgPoint::before(regalloc2::Inst::new(0)),
        frequency: 1.0,
        is_bare: false,
        walked: 0,
    };
    for block in (0..func.num_blocks()).map(Block::new) {
        scan.is_bare = is_bare(block);
        scan.enter(block);
        scan.walk(block, &mut output.inst_alloc_offsets)?;
    }
    scan.resolve_edges();
    output.allocs = scan.allocations;
    slots::finish(func, &live, &scan.webs, scan.edits, &mut output);
    Some(output)
}

struct Scan<'a, F> {
    func: &'a F,
    frequencies: &'a [f32],
    live: &'a Liveness,
    registers: Registers,
    webs: Webs,

    state: State,
    /// The state in which each block begins and ends.
    entries: Snapshots,
    exits: Snapshots,
    /// The loops around the current block, innermost last.
    loops: Vec<entry::Plan>,
    /// The registers used so far, or bound to be. One that the callee saves costs something only
    /// the first time.
    touched: u64,

    allocations: Vec<Allocation>,
    edits: Edits,
    /// Where edits go, and how often that place runs.
    point: ProgPoint,
    frequency: f32,
    /// Whether the current block is to do without saved registers and spill slots, if it can.
    is_bare: bool,

    /// The position of the current instruction in its block, in units of distance.
    walked: u32,
    /// For each operand of the current block, when its value is next used.
    next_uses: Vec<u32>,
    /// What the block being entered could start with.
    candidates: Vec<entry::Candidate>,
    /// How much the loop being planned uses each web.
    weights: Vec<f32>,
    /// For the two ends of an edge.
    finders: [Finder; 2],
    /// What the last call clobbered, which the next most likely does too, and the same as a mask.
    clobbered: (PRegSet, u64),
    /// The distance to each variable's next use, while a block is looked at. Otherwise `NEVER`.
    distances: Vec<u32>,
}
