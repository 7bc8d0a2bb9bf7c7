//! Verifies code whose registers are virtual: its SSA form, its register classes, its flags, and the
//! upper bits that it relies on.

use regalloc2::RegClass;

use super::upper::check_upper;
use super::{Verdict, branches_on_flags, ensure, formula_result, reads_flags};
use crate::mir::{Block, Code, Exit, Instruction, Op, Reg, Role, Target, Visitor};

struct Form {
    /// That of each virtual register which has been written so far.
    classes: Vec<Option<RegClass>>,
    /// How many edges lead to each block, and whether the flags hold an answer on the last.
    entries: Vec<(u32, bool)>,
}

pub(crate) fn check_form<T: Target>(code: &Code<T>) -> Verdict {
    let mut form =
        Form { classes: vec![None; code.num_regs], entries: vec![(0, false); code.blocks.len()] };
    for &succ in code.blocks.iter().flat_map(|block| &block.succs) {
        form.entries[succ as usize].0 += 1;
    }
    code.blocks.iter().enumerate().try_for_each(|(index, block)| {
        form.block(code, block, form.entries[index].1)
            .map_err(|fault| format!("block{index}: {fault}"))
    })?;
    check_upper(code)
}

impl Form {
    fn block<T: Target>(
        &mut self,
        code: &Code<T>,
        block: &Block<T>,
        mut has_flags: bool,
    ) -> Verdict {
        block.params.iter().try_for_each(|&param| self.mention(param, Role::Write))?;
        for inst in &block.insts {
            let op = &inst.op;
            self.op(op, has_flags).map_err(|fault| format!("{op:?} {fault}"))?;
            if op.effects().writes_flags {
                has_flags = formula_result(op).is_none() && !matches!(op, Op::Call(_));
            }
        }

        let mut verdict =
            ensure(has_flags || !branches_on_flags(&block.exit), "it branches on lost flags");
        block.exit.clone().operands(&mut |reg: &mut Reg, role| {
            verdict = verdict.clone().and(self.mention(*reg, role));
        });
        let args = block.exit.args();
        args.iter().try_for_each(|&arg| self.mention(arg, Role::Read))?;
        for &succ in &block.succs {
            let classes = |regs: &[Reg]| Vec::from_iter(regs.iter().map(|reg| reg.class()));
            let (params, (edges, flags)) =
                (&code.blocks[succ as usize].params, &mut self.entries[succ as usize]);
            ensure(classes(args) == classes(params), "its arguments do not suit the parameters")?;
            ensure(*edges == 1 || matches!(block.exit, Exit::Jump(_)), "it forks into a join")?;
            *flags = has_flags && matches!(block.exit, Exit::Branch(_));
        }
        verdict
    }

    fn op<T: Target>(&mut self, op: &Op<T>, has_flags: bool) -> Verdict {
        ensure(has_flags || !reads_flags(op), "reads lost flags")?;
        ensure(has_right_classes(op), "has a register of the wrong class")?;
        let mut operands = Vec::new();
        op.clone().operands(&mut |reg: &mut Reg, role| operands.push((*reg, role)));
        operands.sort_by_key(|(_, role)| !role.is_read());
        operands.into_iter().try_for_each(|(reg, role)| self.mention(reg, role))
    }

    fn mention(&mut self, reg: Reg, role: Role) -> Verdict {
        let Some(class) = reg.index().map(|index| &mut self.classes[index]) else { return Ok(()) };
        let fault = match (role.fixed(), role.is_read()) {
            (Some(preg), _) if preg.class() != reg.class() => {
                "asks for a register of another class for"
            }
            (_, true) if *class != Some(reg.class()) => "reads the unwritten",
            (_, false) if class.replace(reg.class()).is_some() => "writes a second time to",
            _ => return Ok(()),
        };
        Err(format!("{fault} {reg:?}"))
    }
}

fn has_right_classes<T: Target>(op: &Op<T>) -> bool {
    match *op {
        Op::Target(inst) => inst.is_well_formed(),
        Op::Move { dst: reg, .. } | Op::Load { dst: reg, .. } | Op::Store { src: reg, .. } => {
            has_classes(op, [reg.class(); 2])
        }
        Op::Call(_) | Op::Arguments(_) | Op::Marker(_) => true,
        _ => has_classes(op, [RegClass::Int; 2]),
    }
}

/// Whether the operands are of the first class, the results of the second, and addresses integers.
/// A zero register is no address: there its number means the stack pointer.
pub(crate) fn has_classes<T: Target>(op: &Op<T>, classes: [RegClass; 2]) -> bool {
    struct Judge {
        classes: [RegClass; 2],
        zero: Option<Reg>,
        agrees: bool,
    }
    impl Visitor for Judge {
        fn visit(&mut self, reg: &mut Reg, role: Role) {
            self.agrees &= reg.class() == self.classes[usize::from(!role.is_read())];
        }

        fn address(&mut self, reg: &mut Reg) {
            self.agrees &= reg.class() == RegClass::Int && Some(*reg) != self.zero;
        }
    }
    let mut judge = Judge { classes, zero: T::ZERO, agrees: true };
    op.clone().operands(&mut judge);
    judge.agrees
}
