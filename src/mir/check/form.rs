//! Verifies code whose registers are virtual: its SSA form, its register classes, and its flags.

use regalloc2::RegClass;

use super::{Verdict, branches_on_flags, ensure, formula_result, reads_flags};
use crate::mir::{Block, Code, Exit, Op, Reg, Role, Target};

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
    })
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
        let args = if let Exit::Jump(args) = &block.exit { &args[..] } else { &[] };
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

/// Of the operations that both targets share.
fn has_right_classes<T: Target>(op: &Op<T>) -> bool {
    let mut ints = Vec::new();
    let mut note = |reg: &mut Reg, _| ints.push(*reg);
    match *op {
        Op::Move { dst, src } => return dst.class() == src.class(),
        Op::Load { mut mem, .. } | Op::Store { mut mem, .. } => mem.operands(&mut note),
        Op::Target(_) | Op::Call(_) | Op::Arguments(_) | Op::Marker(_) => {}
        _ => op.clone().operands(&mut note),
    }
    ints.iter().all(|reg| reg.class() == RegClass::Int)
}
