//! Register allocation, by [`scan`] or by regalloc2. Their edits become ordinary instructions.

use cranelift_codegen::CodegenError;
use cranelift_codegen::settings::{Flags, RegallocAlgorithm};
use regalloc2::checker::Checker;
use regalloc2::{
    Algorithm, Allocation, Block, Edit, InstPosition, InstRange, Operand, OperandConstraint,
    OperandKind, OperandPos, Output, PRegSet, RegClass, RegallocOptions, VReg,
};
use smallvec::SmallVec;

use super::code::{Exit, Inst};
use super::frequency::estimate_frequencies;
use super::labels::{self, Request, Site};
use super::{Area, Base, Code, Marker, Memory, Op, Reg, Role, Size, Target, scan};
use crate::{Options, Pass};

pub(super) const SLOT_BYTES: usize = 8;

/// In a function of no more instructions and no loop, the copies into and out of the registers of
/// the convention are much of the cost, and regalloc2 saves more of those. But it knows nothing of
/// bare blocks.
const SHORT: usize = 32;

pub(crate) fn allocate<T: Target>(
    target: &T,
    flags: &Flags,
    options: &Options,
    code: &mut Code<T>,
    scratch: &mut regalloc2::Ctx,
) -> Result<(), CodegenError> {
    if code.num_regs >= VReg::MAX {
        return Err(CodegenError::CodeTooLarge);
    }
    release_loop_results(code);
    let problem = Problem::of(code);
    let registers = target.registers(code.call_conv);
    let settings = RegallocOptions {
        verbose_log: flags.regalloc_verbose_logs(),
        validate_ssa: flags.regalloc_checker(),
        algorithm: match flags.regalloc_algorithm() {
            RegallocAlgorithm::Backtracking => Algorithm::Ion,
            RegallocAlgorithm::SinglePass => Algorithm::Fastalloc,
        },
    };
    let timer = cranelift_codegen::timing::regalloc();
    // Only regalloc2 says where labelled values are.
    let scans = options.runs(Pass::Scan)
        && matches!(settings.algorithm, Algorithm::Ion)
        && problem.labels.is_empty()
        && (options.stress
            || problem.insts.len() > SHORT
            || has_loop(code)
            || code.blocks[0].is_bare);
    let scanned = scans.then(|| {
        let is_bare = |block: Block| code.blocks[block.index()].is_bare;
        scan::allocate(&problem, &registers, &estimate_frequencies(&code.blocks), is_bare)
    });
    let output = match &scanned {
        Some(Some(output)) => output,
        _ => regalloc2::run_with_ctx(&problem, &registers, &settings, scratch)
            .map_err(|error| CodegenError::Unsupported(format!("register allocation: {error}")))?,
    };
    drop(timer);
    if flags.regalloc_checker() {
        let mut checker = Checker::new(&problem, &registers);
        checker.prepare(output);
        checker.run().map_err(CodegenError::Regalloc)?;
    }
    apply(code, output)
}

fn has_loop<T: Target>(code: &Code<T>) -> bool {
    code.blocks.iter().any(|block| block.depth > 0)
}

/// Copies each value that a loop hands to a return. The allocator joins a value with all that it is
/// passed from, so the return's register would otherwise be forced on the loop, or copied in it.
fn release_loop_results<T: Target>(code: &mut Code<T>) {
    if !has_loop(code) {
        return;
    }
    let mut is_carried = vec![false; code.num_regs];
    for index in 0..code.blocks.len() {
        let block = &code.blocks[index];
        match &block.exit {
            Exit::Jump(args) => {
                let succ = &code.blocks[block.succs[0] as usize];
                for (arg, param) in args.iter().map(vreg).zip(succ.params.iter().map(vreg)) {
                    is_carried[arg.vreg()] |= succ.depth > 0;
                    is_carried[param.vreg()] |= is_carried[arg.vreg()];
                }
            }
            Exit::Return(results) => {
                let mut results = results.clone();
                for (src, _) in results
                    .iter_mut()
                    .filter(|(reg, _)| is_carried.get(vreg(reg).vreg()) == Some(&true))
                {
                    let dst = code.temp(src.class());
                    let op = Op::Move { dst, src: std::mem::replace(src, dst) };
                    code.blocks[index].insts.push(Inst { op, origin: None.into() });
                }
                code.blocks[index].exit = Exit::Return(results);
            }
            _ => {}
        }
    }
}

/// The code as regalloc2 reads it. The exit of a block is its last instruction.
#[derive(Default)]
struct Problem {
    blocks: Vec<ProblemBlock>,
    insts: Vec<ProblemInst>,
    operands: Vec<Operand>,
    /// What each call clobbers, after a first entry that is empty.
    clobbers: Vec<PRegSet>,
    labels: Vec<Request>,
    num_regs: usize,
    has_vectors: bool,
}

#[derive(Clone, Default)]
struct ProblemBlock {
    insts: (usize, usize),
    preds: SmallVec<[Block; 4]>,
    succs: SmallVec<[Block; 4]>,
    params: SmallVec<[VReg; 4]>,
    args: SmallVec<[VReg; 4]>,
    cold: bool,
}

struct ProblemInst {
    operands: (u32, u32),
    clobbers: u32,
    kind: Kind,
}

#[derive(PartialEq)]
enum Kind {
    Plain,
    Branch,
    Return,
}

fn vreg(reg: &Reg) -> VReg {
    VReg::new(reg.index().expect("blocks pass only virtual registers"), reg.class())
}

impl Problem {
    fn of<T: Target>(code: &mut Code<T>) -> Self {
        let mut problem = Self {
            blocks: vec![ProblemBlock::default(); code.blocks.len()],
            insts: Vec::with_capacity(code.blocks.iter().map(|block| block.insts.len() + 1).sum()),
            operands: Vec::with_capacity(3 * code.num_regs),
            clobbers: vec![PRegSet::empty()],
            labels: if code.has_labels { labels::requests(code) } else { Vec::new() },
            num_regs: code.num_regs,
            has_vectors: code.has_vectors,
        };
        let halved = code.halved_by_calls();
        for (index, block) in code.blocks.iter_mut().enumerate() {
            let first = problem.insts.len();
            for inst in &mut block.insts {
                let start = problem.operands.len();
                inst.op.operands(&mut |reg: &mut Reg, role| problem.add_operand(start, *reg, role));
                let mut clobbers = 0;
                if let Op::Call(call) = &inst.op {
                    clobbers = problem.clobbers.len() as u32;
                    problem.clobbers.push(call.clobbers | halved);
                }
                problem.add_inst(start, clobbers, Kind::Plain);
            }
            let start = problem.operands.len();
            block.exit.operands(&mut |reg: &mut Reg, role| problem.add_operand(start, *reg, role));
            problem.add_inst(
                start,
                0,
                if block.succs.is_empty() { Kind::Return } else { Kind::Branch },
            );

            for &succ in &block.succs {
                problem.blocks[succ as usize].preds.push(Block::new(index));
            }
            let entry = &mut problem.blocks[index];
            entry.insts = (first, problem.insts.len());
            entry.succs = block.succs.iter().map(|&succ| Block::new(succ as usize)).collect();
            entry.params = block.params.iter().map(vreg).collect();
            entry.cold = block.cold;
            if let Exit::Jump(args) = &block.exit {
                entry.args = args.iter().map(vreg).collect();
            }
        }
        problem
    }

    /// `start` is where the operands of this instruction begin.
    fn add_operand(&mut self, start: usize, reg: Reg, role: Role) {
        use OperandConstraint::{FixedReg, Reg as AnyReg, Reuse};
        use OperandKind::{Def, Use};
        use OperandPos::{Early, Late};
        let Some(index) = reg.index() else { return };
        let (constraint, kind, position) = match role {
            Role::Read => (AnyReg, Use, Early),
            Role::ReadFrom(preg) => (FixedReg(preg), Use, Early),
            Role::Write => (AnyReg, Def, Late),
            Role::WriteEarly => (AnyReg, Def, Early),
            Role::WriteTo(preg) => (FixedReg(preg), Def, Late),
            Role::WriteEarlyTo(preg) => (FixedReg(preg), Def, Early),
            Role::Overwrite => (Reuse(self.operands.len() - start - 1), Def, Late),
        };
        self.operands.push(Operand::new(VReg::new(index, reg.class()), constraint, kind, position));
    }

    fn add_inst(&mut self, start: usize, clobbers: u32, kind: Kind) {
        let operands = (start as u32, self.operands.len() as u32);
        self.insts.push(ProblemInst { operands, clobbers, kind });
    }
}

impl regalloc2::Function for Problem {
    fn num_insts(&self) -> usize {
        self.insts.len()
    }

    fn num_blocks(&self) -> usize {
        self.blocks.len()
    }

    fn entry_block(&self) -> Block {
        Block::new(0)
    }

    fn block_insns(&self, block: Block) -> InstRange {
        let (first, end) = self.blocks[block.index()].insts;
        InstRange::new(regalloc2::Inst::new(first), regalloc2::Inst::new(end))
    }

    fn block_succs(&self, block: Block) -> &[Block] {
        &self.blocks[block.index()].succs
    }

    fn block_preds(&self, block: Block) -> &[Block] {
        &self.blocks[block.index()].preds
    }

    fn block_params(&self, block: Block) -> &[VReg] {
        &self.blocks[block.index()].params
    }

    fn is_block_cold(&self, block: Block) -> bool {
        self.blocks[block.index()].cold
    }

    fn is_ret(&self, inst: regalloc2::Inst) -> bool {
        self.insts[inst.index()].kind == Kind::Return
    }

    fn is_branch(&self, inst: regalloc2::Inst) -> bool {
        self.insts[inst.index()].kind == Kind::Branch
    }

    fn branch_blockparams(&self, block: Block, _: regalloc2::Inst, _: usize) -> &[VReg] {
        &self.blocks[block.index()].args
    }

    fn inst_operands(&self, inst: regalloc2::Inst) -> &[Operand] {
        let (start, end) = self.insts[inst.index()].operands;
        &self.operands[start as usize..end as usize]
    }

    fn inst_clobbers(&self, inst: regalloc2::Inst) -> PRegSet {
        self.clobbers[self.insts[inst.index()].clobbers as usize]
    }

    fn num_vregs(&self) -> usize {
        self.num_regs
    }

    fn debug_value_labels(&self) -> &[Request] {
        &self.labels
    }

    fn spillslot_size(&self, class: RegClass) -> usize {
        spill_size(class, self.has_vectors).bytes() as usize / SLOT_BYTES
    }
}

/// How much of a register a spill keeps. The allocator aligns a slot to its size.
fn spill_size(class: RegClass, has_vectors: bool) -> Size {
    if class == RegClass::Float && has_vectors { Size::S128 } else { Size::S64 }
}

/// Gives every operand its register, and inserts the moves, spills and reloads.
fn apply<T: Target>(code: &mut Code<T>, output: &Output) -> Result<(), CodegenError> {
    let spill_bytes = i32::try_from(output.num_spillslots * SLOT_BYTES);
    code.spill_bytes = spill_bytes.map_err(|_| CodegenError::ImplLimitExceeded)? as u32;

    let has_vectors = code.has_vectors;
    let mut applier =
        Applier { output, has_vectors, next_edit: 0, next_inst: 0, written: PRegSet::empty() };
    let mut old = Vec::new();
    let mut sites = Vec::new();
    let mut place = |block: usize, start: usize, end: usize| {
        if !output.debug_locations.is_empty() {
            sites.push(Site { block: block as u32, start: start as u32, end: end as u32 });
        }
    };
    for (index, block) in code.blocks.iter_mut().enumerate() {
        old.append(&mut block.insts);
        for mut inst in old.drain(..) {
            applier.edits(InstPosition::Before, &mut block.insts);
            let start = block.insts.len();
            // An argument is in its register already.
            if !matches!(inst.op, Op::Arguments(_) | Op::Marker(Marker::Assign { .. })) {
                inst.op.operands(&mut applier.assigner());
                if let Op::Call(call) = &inst.op {
                    applier.written.union_from(call.clobbers);
                }
                if !matches!(inst.op, Op::Move { dst, src } if dst == src) {
                    block.insts.push(inst);
                }
            }
            place(index, start, block.insts.len());
            applier.edits(InstPosition::After, &mut block.insts);
            applier.next_inst += 1;
        }
        let before = block.insts.len();
        applier.edits(InstPosition::Before, &mut block.insts);
        // The moves of an edge may overwrite what is live up to its jump.
        let exit = block.insts.len();
        let overwrites = exit > before && matches!(block.exit, Exit::Jump(_));
        place(index, exit, if overwrites { before } else { exit + 1 });
        block.exit.operands(&mut applier.assigner());
        applier.next_inst += 1;
        block.params.clear();
        if let Exit::Jump(args) = &mut block.exit {
            args.clear();
        }
    }
    code.written = applier.written;
    code.locations = labels::locations(output, &sites);
    Ok(())
}

struct Applier<'a> {
    output: &'a Output,
    has_vectors: bool,
    next_edit: usize,
    next_inst: usize,
    written: PRegSet,
}

impl Applier<'_> {
    /// Visits the operands of the next instruction.
    fn assigner(&mut self) -> impl FnMut(&mut Reg, Role) {
        let mut allocations = self.output.inst_allocs(regalloc2::Inst::new(self.next_inst)).iter();
        move |reg, role| {
            if reg.index().is_some() {
                let preg = allocations.next().and_then(|allocation| allocation.as_reg());
                let preg = preg.expect("every operand asks for a register");
                *reg = Reg::physical(preg);
                if !role.is_read() {
                    self.written.add(preg);
                }
            }
        }
    }

    /// Appends the edits that stand before or after the next instruction. Each copies all that a
    /// register can hold in this function.
    fn edits<T: Target>(&mut self, position: InstPosition, insts: &mut Vec<Inst<T>>) {
        let has_vectors = self.has_vectors;
        let slot = |allocation: Allocation, reg: Reg| {
            let size = spill_size(reg.class(), has_vectors);
            let slot = allocation.as_stack().expect("an edit has a register at one end at least");
            Memory::at(Base::Frame(Area::Spills), (slot.index() * SLOT_BYTES) as i32, size)
        };
        let here = (self.next_inst, position);
        while let Some((point, Edit::Move { from, to })) = self.output.edits.get(self.next_edit)
            && (point.inst().index(), point.pos()) <= here
        {
            self.next_edit += 1;
            let op = match (from.as_reg().map(Reg::physical), to.as_reg().map(Reg::physical)) {
                (Some(src), Some(dst)) => Op::Move { dst, src },
                (Some(src), None) => Op::Store { src, mem: slot(*to, src) },
                (None, dst) => {
                    let dst = dst.expect("an edit has a register at one end at least");
                    Op::Load { dst, mem: slot(*from, dst), signed: false }
                }
            };
            if let Some(preg) = to.as_reg() {
                self.written.add(preg);
            }
            insts.push(Inst { op, origin: None.into() });
        }
    }
}
