//! Which variables are alive at the start of each block, and how far away their next use is.
//!
//! Distance is counted in instructions, and grows by a leap across a call, out of a loop or into
//! rarely run code. Which variables are alive is exact. The distances only steer.

use regalloc2::{Block, Function, OperandConstraint, OperandKind, PRegSet, VReg};
use smallvec::SmallVec;

use super::Var;
use super::state::{CLASSES, Registers, class_index, place};

pub(super) const NEVER: u32 = u32::MAX;
pub(super) const ACROSS_CALL: u32 = 1 << 8;
/// The use is after the current loop, or on a path that is seldom taken.
pub(super) const ELSEWHERE: u32 = 1 << 16;
const FURTHEST: u32 = 1 << 30;
/// An edge that takes less than this share of its block's executions is seldom taken.
const RARE: f32 = 1.0 / 256.0;
/// What the bytes of an instruction count for, against 1 for running it once in each call.
const SIZE_WEIGHT: f32 = 0.1;

/// Bounds on the passes over the code, and on the live sets and the loops, measured in instructions
/// of the function.
const MAX_ROUNDS: usize = 16;
const MAX_LIVE_PER_INST: usize = 48;
const MAX_NESTING: usize = 12;
const MAX_PARAMS: usize = 512;

#[derive(Default)]
pub(super) struct BlockFacts {
    /// Each with the distance to its next use. Parameters that are used are among them.
    pub live_in: SmallVec<[(Var, u32); 16]>,
    /// The most variables of each class that are alive at once.
    pub pressure: [u32; 2],
    at_end: [u32; 2],
    pub calls: u32,
    /// If edges lead back to the block, the last block that has one.
    pub loop_end: Option<usize>,
    /// The last block of the innermost loop around it.
    innermost_end: usize,
}

impl BlockFacts {
    /// What predecessors must hear of when it changes: how many are alive, and how many are near.
    fn summary(&self) -> (usize, usize) {
        let near = self.live_in.iter().filter(|&&(_, distance)| distance < ELSEWHERE);
        (self.live_in.len(), near.count())
    }
}

#[derive(Clone, Copy)]
pub(super) struct VarFacts {
    pub class: u8,
    /// The register that some instruction wants it in before any call.
    pub wanted_in: Option<u8>,
    /// The variable that is written over it, or that it is passed to, in the end.
    pub becomes: Var,
    /// How often it is alive across a call.
    pub crossings: f32,
    /// The block of the instruction that defines it, once that has been seen.
    defined_in: Block,
}

impl VarFacts {
    fn anticipate(&mut self, next: Self) {
        self.wanted_in = self.wanted_in.or(next.wanted_in);
        self.crossings = self.crossings.max(next.crossings);
    }
}

pub(super) struct Liveness {
    pub blocks: Vec<BlockFacts>,
    pub vars: Vec<VarFacts>,
    /// How many there are of each class.
    registers: [u32; 2],
    /// For each class and count, how often a call is made with exactly so many variables alive.
    pub crowds: [[f32; 32]; 2],
}

/// The variables alive at one point of a walk backwards.
struct Live {
    /// Where each is next used, as a position in the block that may lie beyond its end.
    next: Vec<u32>,
    /// May still list some that have died.
    listed: Vec<Var>,
    count: [u32; 2],
}

pub(super) fn var(vreg: VReg) -> Var {
    vreg.vreg() as Var
}

impl Liveness {
    pub fn new<F: Function>(func: &F, frequencies: &[f32], registers: &Registers) -> Option<Self> {
        let fresh = |becomes| VarFacts {
            class: 0,
            wanted_in: None,
            becomes,
            crossings: 0.0,
            defined_in: Block::invalid(),
        };
        let mut this = Self {
            blocks: (0..func.num_blocks()).map(|_| BlockFacts::default()).collect(),
            vars: (0..func.num_vregs() as Var).map(fresh).collect(),
            registers: CLASSES.map(|class| (registers.all & class).count_ones()),
            crowds: [[0.0; 32]; 2],
        };
        this.find_loops(func)?;
        let mut live = Live {
            next: vec![NEVER; func.num_vregs()],
            listed: Vec::with_capacity(64),
            count: [0; 2],
        };
        let mut is_stale = vec![true; func.num_blocks()];
        for round in 0..MAX_ROUNDS {
            let mut room = MAX_LIVE_PER_INST * func.num_insts();
            let mut is_stable = true;
            for index in (0..func.num_blocks()).rev() {
                if std::mem::take(&mut is_stale[index]) {
                    let before = this.blocks[index].summary();
                    if round == 0 {
                        this.visit(func, frequencies, Block::new(index), &mut live);
                    } else {
                        this.revisit(func, frequencies, Block::new(index), &mut live);
                    }
                    if this.blocks[index].summary() != before {
                        for pred in func.block_preds(Block::new(index)) {
                            is_stale[pred.index()] = true;
                            is_stable &= pred.index() < index;
                        }
                    }
                }
                room = room.checked_sub(this.blocks[index].live_in.len())?;
            }
            if is_stable {
                if round > 0 {
                    this.recount_crossings(func, frequencies, &mut live);
                }
                this.pass_wishes_back(func);
                return Some(this);
            }
        }
        None
    }

    /// What crosses a call is known only once liveness has gone around the loops.
    fn recount_crossings<F: Function>(&mut self, func: &F, frequencies: &[f32], live: &mut Live) {
        self.crowds = [[0.0; 32]; 2];
        self.vars.iter_mut().for_each(|facts| facts.crossings = 0.0);
        for block in (0..func.num_blocks()).rev().map(Block::new) {
            if self.blocks[block.index()].calls > 0 {
                self.visit(func, frequencies, block, live);
            }
        }
    }

    /// A variable is best put where its next form will be wanted: the parameter that it is passed
    /// to, or the result that is written over it.
    fn pass_wishes_back<F: Function>(&mut self, func: &F) {
        for block in (0..func.num_blocks()).rev().map(Block::new) {
            let &[succ] = func.block_succs(block) else { continue };
            let args = func.branch_blockparams(block, func.block_insns(block).last(), 0);
            for (param, arg) in func.block_params(succ).iter().zip(args) {
                let next = self.vars[param.vreg()];
                let facts = &mut self.vars[arg.vreg()];
                facts.anticipate(next);
                if facts.becomes == var(*arg) {
                    facts.becomes = if succ > block { next.becomes } else { var(*param) };
                }
            }
        }
        for index in 0..self.vars.len() {
            let next = self.vars[self.vars[index].becomes as usize];
            self.vars[index].anticipate(next);
        }
    }

    fn find_loops<F: Function>(&mut self, func: &F) -> Option<()> {
        let (mut open, mut nested) = (Vec::new(), 0);
        for (index, facts) in self.blocks.iter_mut().enumerate() {
            let block = Block::new(index);
            facts.loop_end = func
                .block_preds(block)
                .iter()
                .map(|pred| pred.index())
                .max()
                .filter(|&end| end >= index);
            while open.pop_if(|end| *end < index).is_some() {}
            open.extend(facts.loop_end);
            facts.innermost_end = open.last().copied().unwrap_or(usize::MAX);
            nested += open.len() * func.block_insns(block).len();
            if nested > MAX_NESTING * func.num_insts()
                || func.block_params(block).len() > MAX_PARAMS
            {
                return None;
            }
        }
        Some(())
    }

    /// Calls `found` with each variable that is alive after the block, and its distance from there.
    pub fn live_out<F: Function>(
        &self,
        func: &F,
        frequencies: &[f32],
        block: Block,
        mut found: impl FnMut(Var, u32),
    ) {
        let last = func.block_insns(block).last();
        for &succ in func.block_succs(block) {
            let leaves = succ.index() > self.blocks[block.index()].innermost_end
                || frequencies[succ.index()] < frequencies[block.index()] * RARE;
            let leap = if leaves { ELSEWHERE } else { 0 };
            let (params, live_in) = (func.block_params(succ), &self.blocks[succ.index()].live_in);
            // The parameters come first, in order.
            let mut rest = &live_in[..];
            for (&param, &arg) in params.iter().zip(func.branch_blockparams(block, last, 0)) {
                match rest {
                    [(first, distance), others @ ..] if *first == var(param) => {
                        found(var(arg), (distance + leap).min(FURTHEST));
                        rest = others;
                    }
                    _ => {}
                }
            }
            rest.iter().for_each(|&(var, distance)| found(var, (distance + leap).min(FURTHEST)));
        }
    }

    fn visit<F: Function>(&mut self, func: &F, frequencies: &[f32], block: Block, live: &mut Live) {
        let insts = func.block_insns(block);
        let calls =
            insts.iter().filter(|&inst| func.inst_clobbers(inst) != PRegSet::empty()).count()
                as u32;
        let mut position = insts.len() as u32 + calls.min(1 << 16) * ACROSS_CALL;
        let end = position;
        for &arg in func.branch_blockparams(block, insts.last(), 0) {
            self.vars[arg.vreg()].class = class_index(arg.class()) as u8;
        }
        self.live_out(func, frequencies, block, |var, distance| {
            live.add(var, end + distance, &self.vars)
        });

        self.blocks[block.index()].at_end = live.count;
        let mut pressure = live.count;
        // How many of the listed variables a later call of this block has seen already.
        let mut noted = 0;
        for inst in insts.iter().rev() {
            let operands = func.inst_operands(inst);
            let mut written = [0; 2];
            for def in operands.iter().filter(|operand| operand.kind() == OperandKind::Def) {
                let facts = &mut self.vars[def.vreg().vreg()];
                (facts.class, facts.defined_in) = (class_index(def.class()) as u8, block);
                live.remove(var(def.vreg()), &self.vars);
                written[class_index(def.class())] += 1;
                if let OperandConstraint::Reuse(source) = def.constraint()
                    && let source = operands[source].vreg().vreg()
                    && live.next[source] == NEVER
                {
                    let VarFacts { wanted_in, becomes, .. } = self.vars[def.vreg().vreg()];
                    self.vars[source] = VarFacts { wanted_in, becomes, ..self.vars[source] };
                }
            }
            if calls > 0 && func.inst_clobbers(inst) != PRegSet::empty() {
                position = position.saturating_sub(ACROSS_CALL);
                let weight = frequencies[block.index()] + SIZE_WEIGHT;
                let fresh = &live.listed[std::mem::replace(&mut noted, live.listed.len())..];
                for &var in fresh.iter().filter(|&&var| live.next[var as usize] != NEVER) {
                    let facts = &mut self.vars[var as usize];
                    facts.crossings = facts.crossings.max(weight);
                }
                for class in [0, 1] {
                    self.crowds[class][live.count[class].min(31) as usize] += weight;
                }
            }
            let after = live.count;
            position = position.saturating_sub(1);
            for used in operands.iter().filter(|operand| operand.kind() == OperandKind::Use) {
                let facts = &mut self.vars[used.vreg().vreg()];
                facts.class = class_index(used.class()) as u8;
                if let OperandConstraint::FixedReg(preg) = used.constraint() {
                    facts.wanted_in = Some(place(preg) as u8);
                }
                live.add(var(used.vreg()), position, &self.vars);
            }
            pressure = [0, 1].map(|class| {
                pressure[class].max(live.count[class]).max(after[class] + written[class])
            });
        }

        let facts = &mut self.blocks[block.index()];
        (facts.pressure, facts.calls) = (pressure, calls);
        self.note_live_in(func, block, live);
    }

    /// Adds what has since been found to live through the block, without reading its instructions.
    fn revisit<F: Function>(
        &mut self,
        func: &F,
        frequencies: &[f32],
        block: Block,
        live: &mut Live,
    ) {
        let calls = self.blocks[block.index()].calls.min(1 << 16);
        let length = func.block_insns(block).len() as u32 + calls * ACROSS_CALL;
        self.live_out(func, frequencies, block, |var, distance| {
            live.add(var, length + distance, &self.vars)
        });
        // Each of them adds one at most to the pressure. That must be exact only where it is high.
        let facts = &mut self.blocks[block.index()];
        let most =
            [0, 1].map(|class| facts.pressure[class] + live.count[class] - facts.at_end[class]);
        if most[0] > self.registers[0] || most[1] > self.registers[1] {
            return self.visit(func, frequencies, block, live);
        }
        (facts.pressure, facts.at_end) = (most, live.count);
        for position in 0..live.listed.len() {
            let var = live.listed[position];
            if self.vars[var as usize].defined_in == block {
                live.remove(var, &self.vars);
            }
        }
        facts.live_in.iter().for_each(|&(var, distance)| live.add(var, distance, &self.vars));
        self.note_live_in(func, block, live);
    }

    /// Empties `live` into the facts of the block.
    fn note_live_in<F: Function>(&mut self, func: &F, block: Block, live: &mut Live) {
        let facts = &mut self.blocks[block.index()];
        facts.live_in.clear();
        facts.live_in.reserve((live.count[0] + live.count[1]) as usize);
        let params = func.block_params(block).iter().map(|&param| var(param));
        for var in params.chain(live.listed.drain(..)) {
            let next = std::mem::replace(&mut live.next[var as usize], NEVER);
            if next != NEVER {
                facts.live_in.push((var, next));
            }
        }
        live.count = [0; 2];
    }
}

impl Live {
    fn add(&mut self, var: Var, position: u32, vars: &[VarFacts]) {
        let next = &mut self.next[var as usize];
        if *next == NEVER {
            self.listed.push(var);
            self.count[usize::from(vars[var as usize].class)] += 1;
        }
        *next = position.min(*next);
    }

    fn remove(&mut self, var: Var, vars: &[VarFacts]) {
        if std::mem::replace(&mut self.next[var as usize], NEVER) != NEVER {
            self.count[usize::from(vars[var as usize].class)] -= 1;
        }
    }
}
