//! Checks of machine code. They share no analysis with the passes that they check, only what each
//! instruction says of itself.

mod allocated;
mod form;
mod meaning;
#[cfg(test)]
mod tests;
mod upper;

use smallvec::SmallVec;

use super::{Condition, Exit, Instruction, Op, Reg, Role, Target, Visitor};
pub(crate) use allocated::check_allocated;
pub(crate) use form::{check_form, has_classes};
pub(crate) use meaning::Meaning;

/// What is wrong, and where.
type Verdict = Result<(), String>;

/// An instruction or an exit, taken apart.
#[derive(Default)]
struct Step {
    /// Itself, with one placeholder for all registers of a class.
    shape: String,
    operands: SmallVec<[(Reg, Role); 4]>,
    reads_flags: bool,
    writes_flags: bool,
}

impl Visitor for Step {
    fn visit(&mut self, reg: &mut Reg, role: Role) {
        self.operands.push((std::mem::replace(reg, Reg::virtual_at(reg.class(), 0)), role));
    }
}

impl Step {
    fn of_op<T: Target>(op: &Op<T>) -> Self {
        let (mut step, mut blank) = (Self::default(), op.clone());
        blank.operands(&mut step);
        let writes_flags = op.effects().writes_flags;
        Self { shape: format!("{blank:?}"), reads_flags: reads_flags(op), writes_flags, ..step }
    }

    fn of_exit<T: Target>(exit: &Exit<T>) -> Self {
        let mut step = Self::default();
        let mut blank =
            if let Exit::Jump(_) = exit { Exit::Jump(<_>::default()) } else { exit.clone() };
        blank.operands(&mut step);
        Self { shape: format!("{blank:?}"), reads_flags: branches_on_flags(exit), ..step }
    }

    fn reads(&self) -> impl Iterator<Item = Reg> {
        self.operands.iter().filter(|(_, role)| role.is_read()).map(|&(reg, _)| reg)
    }
}

fn reads_flags<T: Target>(op: &Op<T>) -> bool {
    match op {
        Op::Target(inst) => inst.reads_flags(),
        Op::TrapIf { cond, .. } => cond.reads_flags(),
        _ => false,
    }
}

fn branches_on_flags<T: Target>(exit: &Exit<T>) -> bool {
    matches!(exit, Exit::Branch(cond) if cond.reads_flags())
}

/// The result of an operation that may be dropped or repeated, as it follows from registers alone.
/// What it leaves in the flags means nothing.
fn formula_result<T: Target>(op: &Op<T>) -> Option<Reg> {
    match *op {
        Op::Constant { dst, .. } | Op::Extend { dst, .. } => Some(dst),
        Op::Target(inst) => inst.as_sum().map(|(dst, _)| dst),
        _ => None,
    }
}

fn ensure(holds: bool, fault: impl ToString) -> Verdict {
    if holds { Ok(()) } else { Err(fault.to_string()) }
}
