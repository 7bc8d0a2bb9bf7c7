//! What code does, apart from where it keeps its values: the steps that each block must take, in
//! order, and a name for each value.
//!
//! A copy has the name of its source. A constant, an extend or a sum is named after its operands, so
//! that it is known again wherever it is made. Every other result has a name of its own.

use regalloc2::PRegSet;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Step, formula_result};
use crate::mir::{Code, Marker, Op, Reg, Size, Target};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Name(u32);

pub(super) type Names = SmallVec<[Name; 2]>;

#[derive(Default)]
pub(crate) struct Meaning {
    pub(super) blocks: Vec<Duties>,
    /// Where the function's arguments arrive.
    pub(super) arguments: Vec<(Reg, Name)>,
    /// The registers that were physical from the start, and which nothing allocates.
    pub(super) reserved: FxHashMap<Reg, Name>,
    /// By the shape, and then by the operands.
    pub(super) formulas: FxHashMap<String, FxHashMap<Names, Name>>,
    pub(super) float_size: Size,
    pub(super) halved: PRegSet,
    of_virtual: Vec<Name>,
    count: u32,
}

pub(super) struct Duties {
    pub params: Names,
    /// The exit is the last.
    pub steps: Vec<Duty>,
    pub args: Names,
    pub succs: SmallVec<[u32; 2]>,
}

pub(super) struct Duty {
    pub step: Step,
    /// One for each operand.
    pub names: SmallVec<[Name; 4]>,
    /// What the flags hold before it, and after it.
    pub flags: [Option<Name>; 2],
}

impl Meaning {
    /// Of code that [`check_form`](super::check_form) accepts.
    pub fn of<T: Target>(code: &Code<T>) -> Self {
        let mut this = Self {
            of_virtual: vec![Name(0); code.num_regs],
            float_size: code.float_size,
            halved: code.halved_by_calls(),
            ..Self::default()
        };
        let mut on_entry = vec![None; code.blocks.len()];
        for (index, block) in code.blocks.iter().enumerate() {
            let params = block.params.iter().map(|&param| this.define(param)).collect();
            let (mut steps, mut flags) = (Vec::new(), on_entry[index]);
            for inst in &block.insts {
                steps.extend(this.op(&inst.op, &mut flags));
            }
            steps.push(this.duty(Step::of_exit(&block.exit), &mut flags));
            let args = block.exit.args();
            let args = args.iter().map(|&arg| this.name(arg)).collect();
            block.succs.iter().for_each(|&succ| on_entry[succ as usize] = flags);
            this.blocks.push(Duties { params, steps, args, succs: block.succs.clone() });
        }
        this
    }

    fn op<T: Target>(&mut self, op: &Op<T>, flags: &mut Option<Name>) -> Option<Duty> {
        match *op {
            Op::Marker(Marker::Assign { .. }) => {}
            Op::Arguments(ref args) => {
                for &(reg, preg) in args {
                    let name = self.define(reg);
                    self.arguments.push((Reg::physical(preg), name));
                }
            }
            Op::Move { dst, src } if let Some(dst) = dst.index() => {
                self.of_virtual[dst] = self.name(src)
            }
            _ if let Some(dst) = formula_result(op).and_then(Reg::index) => {
                let step = Step::of_op(op);
                let (operands, new) =
                    (step.reads().map(|reg| self.name(reg)).collect(), self.fresh());
                let named = self.formulas.entry(step.shape).or_default();
                self.of_virtual[dst] = *named.entry(operands).or_insert(new);
            }
            _ => return Some(self.duty(Step::of_op(op), flags)),
        }
        None
    }

    fn duty(&mut self, step: Step, flags: &mut Option<Name>) -> Duty {
        let names = step.operands.iter().map(|&(reg, role)| match role.is_read() {
            true => self.name(reg),
            false => self.define(reg),
        });
        let (names, before) = (names.collect(), *flags);
        if step.writes_flags {
            *flags = Some(self.fresh());
        }
        Duty { step, names, flags: [before, *flags] }
    }

    fn fresh(&mut self) -> Name {
        self.count += 1;
        Name(self.count)
    }

    fn define(&mut self, reg: Reg) -> Name {
        if let Some(index) = reg.index() {
            self.of_virtual[index] = self.fresh();
        }
        self.name(reg)
    }

    fn name(&mut self, reg: Reg) -> Name {
        if let Some(index) = reg.index() {
            return self.of_virtual[index];
        }
        let new = self.fresh();
        *self.reserved.entry(reg).or_insert(new)
    }
}
