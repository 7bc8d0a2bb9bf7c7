//! The code as both allocators read it: flat lists, of which blocks and instructions name parts.

use std::cell::OnceCell;
use std::ops::Range;

use regalloc2::{
    Block, Inst, InstRange, Operand, OperandConstraint, OperandKind, OperandPos, PRegSet, RegClass,
    VReg,
};

use super::labels::{self, Request};
use super::{SLOT_BYTES, spill_size};
use crate::mir::{Code, Op, Reg, Regs, Role, Size, Target, Visitor};

/// A virtual register, by its index.
pub(super) type Var = u32;

/// The exit of a block is its last instruction.
#[derive(Default)]
pub(super) struct Problem {
    blocks: Vec<ProblemBlock>,
    pub insts: Vec<ProblemInst>,
    pub mentions: Vec<Mention>,
    /// The same in regalloc2's terms, if that asks.
    operands: OnceCell<Vec<Operand>>,
    /// The successors of all blocks, and then the predecessors.
    neighbours: Vec<Block>,
    /// Parameters and arguments.
    passed: Vec<VReg>,
    /// Each set that some call clobbers, in both forms. The first is empty.
    clobbers: Vec<(PRegSet, Regs)>,
    /// For each variable.
    pub classes: Vec<RegClass>,
    labels: Vec<Request>,
    float_size: Size,
}

#[derive(Clone, Copy, Default)]
struct ProblemBlock {
    insts: Part,
    mentions: Part,
    preds: Part,
    succs: Part,
    params: Part,
    args: Part,
    calls: u32,
    cold: bool,
}

#[derive(Clone, Copy)]
pub(super) struct ProblemInst {
    pub mentions: Part,
    clobbers: u16,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Plain,
    Branch,
    Return,
}

/// An operand or a result.
#[derive(Clone, Copy)]
pub(super) struct Mention {
    pub var: Var,
    pub role: Role,
}

/// A range of one of the lists.
#[derive(Clone, Copy, Default)]
pub(super) struct Part {
    pub start: u32,
    end: u32,
}

impl Part {
    /// From `start` to the end of the list.
    fn since<T>(start: usize, list: &[T]) -> Self {
        Self { start: start as u32, end: list.len() as u32 }
    }

    fn append<T>(list: &mut Vec<T>, items: impl Iterator<Item = T>) -> Self {
        let start = list.len();
        items.for_each(|item| list.push(item));
        Self::since(start, list)
    }

    #[inline]
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

impl ProblemInst {
    /// Whether it clobbers anything.
    #[inline]
    pub fn is_call(self) -> bool {
        self.clobbers != 0
    }
}

#[inline]
pub(super) fn vreg(reg: &Reg) -> VReg {
    VReg::new(reg.index().expect("blocks pass only virtual registers"), reg.class())
}

impl Problem {
    pub fn of<T: Target>(code: &mut Code<T>) -> Self {
        let insts = code.blocks.iter().map(|block| block.insts.len() + 1).sum();
        let mut this = Self {
            blocks: Vec::with_capacity(code.blocks.len()),
            insts: Vec::with_capacity(insts),
            mentions: Vec::with_capacity(5 * insts / 2),
            neighbours: Vec::with_capacity(3 * code.blocks.len()),
            passed: Vec::with_capacity(code.blocks.len()),
            clobbers: vec![Default::default()],
            classes: vec![RegClass::Int; code.num_regs],
            labels: if code.has_labels { labels::requests(code) } else { Vec::new() },
            float_size: code.float_size,
            ..Self::default()
        };
        let halved = code.halved_by_calls();
        for block in &mut code.blocks {
            let (first_inst, first_mention, mut calls) = (this.insts.len(), this.mentions.len(), 0);
            for inst in &mut block.insts {
                let start = this.mentions.len();
                inst.op.operands(&mut this);
                let clobbers = match &inst.op {
                    Op::Call(call) => {
                        let mut clobbers = call.clobbers | halved;
                        call.results.iter().for_each(|&(_, preg)| clobbers.remove(preg));
                        this.intern(clobbers)
                    }
                    _ => 0,
                };
                calls += u32::from(clobbers != 0);
                this.add_inst(start, clobbers, Kind::Plain);
            }
            let start = this.mentions.len();
            block.exit.operands(&mut this);
            this.add_inst(
                start,
                0,
                if block.succs.is_empty() { Kind::Return } else { Kind::Branch },
            );

            let succs = block.succs.iter().map(|&succ| Block::new(succ as usize));
            let args = block.exit.args();
            this.blocks.push(ProblemBlock {
                insts: Part::since(first_inst, &this.insts),
                mentions: Part::since(first_mention, &this.mentions),
                preds: Part::default(),
                succs: Part::append(&mut this.neighbours, succs),
                params: Part::append(&mut this.passed, block.params.iter().map(vreg)),
                args: Part::append(&mut this.passed, args.iter().map(vreg)),
                calls,
                cold: block.cold,
            });
        }
        this.passed.iter().for_each(|vreg| this.classes[vreg.vreg()] = vreg.class());
        this.find_predecessors();
        this
    }

    /// There are few: one for each convention and set of result registers.
    fn intern(&mut self, clobbers: PRegSet) -> u16 {
        let known = self.clobbers.iter().position(|&(known, _)| known == clobbers);
        known.unwrap_or_else(|| {
            self.clobbers.push((clobbers, clobbers.into()));
            self.clobbers.len() - 1
        }) as u16
    }

    /// Its mentions begin at `start`.
    #[inline]
    fn add_inst(&mut self, start: usize, clobbers: u16, kind: Kind) {
        self.insts.push(ProblemInst {
            mentions: Part::since(start, &self.mentions),
            clobbers,
            kind,
        });
    }

    fn find_predecessors(&mut self) {
        let Self { blocks, neighbours, .. } = self;
        neighbours.iter().for_each(|succ| blocks[succ.index()].preds.end += 1);
        let mut start = neighbours.len() as u32;
        for block in blocks.iter_mut() {
            start += std::mem::replace(&mut block.preds, Part { start, end: start }).end;
        }
        neighbours.resize(start as usize, Block::invalid());
        for index in 0..blocks.len() {
            for edge in blocks[index].succs.range() {
                let preds = &mut blocks[neighbours[edge].index()].preds;
                neighbours[preds.end as usize] = Block::new(index);
                preds.end += 1;
            }
        }
    }

    /// How many instructions, parameters and arguments there are.
    pub fn size(&self) -> usize {
        self.insts.len() + self.passed.len()
    }

    #[inline]
    pub fn insts_of(&self, block: Block) -> &[ProblemInst] {
        &self.insts[self.blocks[block.index()].insts.range()]
    }

    #[inline]
    pub fn mentions_of(&self, inst: ProblemInst) -> &[Mention] {
        &self.mentions[inst.mentions.range()]
    }

    /// Those of all its instructions.
    #[inline]
    pub fn mentions_in(&self, block: Block) -> &[Mention] {
        &self.mentions[self.blocks[block.index()].mentions.range()]
    }

    /// What its jump passes.
    #[inline]
    pub fn args(&self, block: Block) -> &[VReg] {
        &self.passed[self.blocks[block.index()].args.range()]
    }

    #[inline]
    pub fn calls(&self, block: Block) -> u32 {
        self.blocks[block.index()].calls
    }

    #[inline]
    pub fn clobbered_by(&self, inst: ProblemInst) -> Regs {
        self.clobbers[usize::from(inst.clobbers)].1
    }

    /// 0 for an integer, and 1 for a float.
    #[inline]
    pub fn class(&self, var: Var) -> usize {
        usize::from(self.classes[var as usize] != RegClass::Int)
    }

    fn operands(&self) -> Vec<Operand> {
        use OperandConstraint::{FixedReg, Reg as AnyReg, Reuse};
        use OperandKind::{Def, Use};
        use OperandPos::{Early, Late};
        let mut operands = Vec::with_capacity(self.mentions.len());
        for &inst in &self.insts {
            for (at, &Mention { var, role }) in self.mentions_of(inst).iter().enumerate() {
                let (constraint, kind, position) = match role {
                    Role::Read => (AnyReg, Use, Early),
                    Role::ReadFrom(preg) => (FixedReg(preg), Use, Early),
                    Role::Write => (AnyReg, Def, Late),
                    Role::WriteEarly => (AnyReg, Def, Early),
                    Role::WriteTo(preg) => (FixedReg(preg), Def, Late),
                    Role::WriteEarlyTo(preg) => (FixedReg(preg), Def, Early),
                    Role::Overwrite => (Reuse(at - 1), Def, Late),
                };
                let vreg = VReg::new(var as usize, self.classes[var as usize]);
                operands.push(Operand::new(vreg, constraint, kind, position));
            }
        }
        operands
    }
}

impl Visitor for Problem {
    #[inline]
    fn visit(&mut self, reg: &mut Reg, role: Role) {
        if let Some(index) = reg.index() {
            self.classes[index] = reg.class();
            self.mentions.push(Mention { var: index as Var, role });
        }
    }
}

impl regalloc2::Function for Problem {
    #[inline]
    fn num_insts(&self) -> usize {
        self.insts.len()
    }

    #[inline]
    fn num_blocks(&self) -> usize {
        self.blocks.len()
    }

    fn entry_block(&self) -> Block {
        Block::new(0)
    }

    #[inline]
    fn block_insns(&self, block: Block) -> InstRange {
        let Range { start, end } = self.blocks[block.index()].insts.range();
        InstRange::new(Inst::new(start), Inst::new(end))
    }

    #[inline]
    fn block_succs(&self, block: Block) -> &[Block] {
        &self.neighbours[self.blocks[block.index()].succs.range()]
    }

    #[inline]
    fn block_preds(&self, block: Block) -> &[Block] {
        &self.neighbours[self.blocks[block.index()].preds.range()]
    }

    #[inline]
    fn block_params(&self, block: Block) -> &[VReg] {
        &self.passed[self.blocks[block.index()].params.range()]
    }

    fn is_block_cold(&self, block: Block) -> bool {
        self.blocks[block.index()].cold
    }

    fn is_ret(&self, inst: Inst) -> bool {
        self.insts[inst.index()].kind == Kind::Return
    }

    fn is_branch(&self, inst: Inst) -> bool {
        self.insts[inst.index()].kind == Kind::Branch
    }

    fn branch_blockparams(&self, block: Block, _: Inst, _: usize) -> &[VReg] {
        self.args(block)
    }

    #[inline]
    fn inst_operands(&self, inst: Inst) -> &[Operand] {
        &self.operands.get_or_init(|| self.operands())[self.insts[inst.index()].mentions.range()]
    }

    fn inst_clobbers(&self, inst: Inst) -> PRegSet {
        self.clobbers[usize::from(self.insts[inst.index()].clobbers)].0
    }

    #[inline]
    fn num_vregs(&self) -> usize {
        self.classes.len()
    }

    fn debug_value_labels(&self) -> &[Request] {
        &self.labels
    }

    fn spillslot_size(&self, class: RegClass) -> usize {
        spill_size(class, self.float_size).bytes() as usize / SLOT_BYTES
    }
}
