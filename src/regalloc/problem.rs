//! The code as both allocators read it.

use regalloc2::{
    Block, InstRange, Operand, OperandConstraint, OperandKind, OperandPos, PRegSet, RegClass, VReg,
};
use smallvec::SmallVec;

use super::labels::{self, Request};
use super::{SLOT_BYTES, spill_size};
use crate::mir::{Code, Exit, Op, Reg, Role, Target};

/// The exit of a block is its last instruction.
#[derive(Default)]
pub(super) struct Problem {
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

pub(super) fn vreg(reg: &Reg) -> VReg {
    VReg::new(reg.index().expect("blocks pass only virtual registers"), reg.class())
}

impl Problem {
    pub fn of<T: Target>(code: &mut Code<T>) -> Self {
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
