//! Chooses which operand a two-address instruction overwrites, where the two may change places.
//!
//! The allocator must copy an overwritten operand that is still needed, and a result that is not
//! where its user wants it. All of this is guesswork about cost: either order is right.

use regalloc2::PReg;

use super::X64;
use super::inst::{AluOp, Inst, Operand};
use crate::mir::{Code, Condition, Exit, Op, Reg, Role};

/// Somewhere that a value has to be.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Fixed(PReg),
    /// The register of this block parameter.
    Param(Reg),
}

#[derive(Clone, Copy, Default)]
struct Life {
    /// The loop depth of the definition.
    depth: u8,
    /// The position of the last use, counted from 1 at the end of the function.
    last_use: u32,
    starts: Option<Place>,
    /// Where the value, or what is written over it, is wanted.
    ends: Option<Place>,
}

struct Lives(Vec<Life>);

pub(super) fn choose_operands(code: &mut Code<X64>) {
    let mut insts = code.blocks.iter().flat_map(|block| &block.insts);
    if !insts.any(|inst| matches!(&inst.op, Op::Target(inst) if alternative(inst).is_some())) {
        return;
    }
    let (mut lives, mut position) = Lives::from_uses(code);
    for block in &mut code.blocks {
        let depth = block.depth;
        for &param in &block.params {
            lives.define(param, depth, Some(Place::Param(param)));
        }
        for inst in &mut block.insts {
            if let Op::Target(inst) = &mut inst.op
                && let Some((dst, a, b, swapped)) = alternative(inst)
                && lives.merit(b, dst, depth, position) > lives.merit(a, dst, depth, position)
            {
                *inst = swapped;
            }
            let mut previous = None;
            inst.op.operands(&mut |&mut reg: &mut Reg, role| match role {
                Role::WriteTo(preg) | Role::WriteEarlyTo(preg) => {
                    lives.define(reg, depth, Some(Place::Fixed(preg)));
                }
                Role::Overwrite => lives.define(reg, depth, previous),
                Role::Write | Role::WriteEarly => lives.define(reg, depth, None),
                _ => previous = lives.of(reg).starts.filter(|_| lives.dies(reg, depth, position)),
            });
            position -= 1;
        }
        position -= 1;
    }
}

/// The result, the operand that is overwritten, another that could be, and the instruction then.
#[inline]
fn alternative(inst: &Inst) -> Option<(Reg, Reg, Reg, Inst)> {
    use AluOp::*;
    use Operand::Reg as R;
    Some(match *inst {
        Inst::Alu { op: op @ (Add | Adc | And | Or | Xor), size, dst, a, b: R(b) } => {
            (dst, a, b, Inst::Alu { op, size, dst, a: b, b: R(a) })
        }
        Inst::Mul { size, dst, a, b: R(b) } => (dst, a, b, Inst::Mul { size, dst, a: b, b: R(a) }),
        Inst::Choose { cond, size, dst, a, b: R(b) } if cond.is_simple() => {
            (dst, a, b, Inst::Choose { cond: cond.invert(), size, dst, a: b, b: R(a) })
        }
        Inst::Fma { onto_addend, size, dst, a, b, c: R(c) } => {
            (dst, a, c, Inst::Fma { onto_addend: !onto_addend, size, dst, a: c, b, c: R(a) })
        }
        Inst::Vector(inst) => {
            let (dst, a, b, swapped) = inst.alternative()?;
            (dst, a, b, Inst::Vector(swapped))
        }
        Inst::Double(inst) => {
            let (dst, a, b, swapped) = inst.alternative()?;
            (dst, a, b, Inst::Double(swapped))
        }
        _ => return None,
    })
}

impl Lives {
    /// Finds last uses and wanted places. Also returns the position of the first instruction.
    fn from_uses(code: &mut Code<X64>) -> (Self, u32) {
        let mut lives = Self(vec![Life::default(); code.num_regs]);
        let mut position = 0;
        for index in (0..code.blocks.len()).rev() {
            position += 1;
            let block = &code.blocks[index];
            if let Exit::Jump(args) = &block.exit {
                for (&arg, &param) in args.iter().zip(&code.blocks[block.succs[0] as usize].params)
                {
                    let place = lives.of(param).ends.filter(|_| block.succs[0] as usize > index);
                    lives.note_use(arg, position, place.or(Some(Place::Param(param))));
                }
            }
            let block = &mut code.blocks[index];
            block.exit.operands(&mut |reg: &mut Reg, role| lives.note(*reg, role, position));
            for inst in block.insts.iter_mut().rev() {
                position += 1;
                lives.note_inst(&mut inst.op, position);
            }
        }
        (lives, position)
    }

    /// Whatever the instruction might overwrite is wanted where its result is.
    fn note_inst(&mut self, op: &mut Op<X64>, position: u32) {
        let (mut previous, mut overwritten) = (None, None);
        op.operands(&mut |&mut reg: &mut Reg, role| {
            self.note(reg, role, position);
            if role == Role::Overwrite {
                overwritten = previous.map(|source| (source, reg));
            }
            previous = Some(reg);
        });
        if let Op::Target(inst) = op
            && let Some((dst, _, other, _)) = alternative(inst)
        {
            self.note_use(other, position, self.of(dst).ends);
        }
        if let Some((source, dst)) = overwritten {
            self.note_use(source, position, self.of(dst).ends);
        }
    }

    #[inline]
    fn note(&mut self, reg: Reg, role: Role, position: u32) {
        match role {
            Role::ReadFrom(preg) => self.note_use(reg, position, Some(Place::Fixed(preg))),
            Role::Read => self.note_use(reg, position, None),
            _ => {}
        }
    }

    #[inline]
    fn note_use(&mut self, reg: Reg, position: u32, wanted: Option<Place>) {
        let Some(life) = reg.index().map(|index| &mut self.0[index]) else { return };
        if life.last_use == 0 {
            life.last_use = position;
        }
        life.ends = life.ends.or(wanted);
    }

    fn define(&mut self, reg: Reg, depth: u8, starts: Option<Place>) {
        if let Some(index) = reg.index() {
            self.0[index] = Life { depth, starts, ..self.0[index] };
        }
    }

    fn of(&self, reg: Reg) -> Life {
        reg.index().map_or_else(Life::default, |index| self.0[index])
    }

    /// A value from outside a loop is needed again on the next trip.
    fn dies(&self, reg: Reg, depth: u8, position: u32) -> bool {
        self.of(reg).last_use == position && self.of(reg).depth >= depth
    }

    /// How good it is to write `dst` over `reg`.
    fn merit(&self, reg: Reg, dst: Reg, depth: u8, position: u32) -> (bool, bool, bool) {
        let starts = self.of(reg).starts;
        let in_place = starts.is_some() && starts == self.of(dst).ends;
        (self.dies(reg, depth, position), in_place, starts.is_none())
    }
}
