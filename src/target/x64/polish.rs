//! What can be improved only once registers are physical.

use regalloc2::RegClass;

use super::X64;
use super::abi::XMMS;
use super::inst::{FloatOp, Inst, Operand, ScanOp};
use crate::analysis::address::Index;
use crate::ir::Extension;
use crate::mir::{self, Base, Code, Memory, Op, Reg, Size, Touched, retain_backwards};

/// Lets conversions take their upper lanes from a register that the function never writes. Only AVX
/// can name one.
pub(super) fn lend_idle_register(code: &mut Code<X64>) {
    let unwritten = XMMS.into_iter().filter(|&reg| !code.written.contains(reg)).last();
    for inst in code.blocks.iter_mut().flat_map(|block| &mut block.insts) {
        if let Op::Target(Inst::FromInt { idle, .. }) = &mut inst.op {
            *idle = unwritten.map(Reg::physical);
        }
    }
}

/// Intel's processors up to Skylake wait for the old value of `popcnt`'s result, which in a loop chains
/// each trip to the last. They know that a cleared register waits for nothing. Clearing changes the
/// flags, as the count will anyway. For `lzcnt` and `tzcnt` only Haswell and Broadwell wait, and they
/// are not worth an instruction on all others.
pub(super) fn clear_before_counts(code: &mut Code<X64>) {
    let waiting = |op: &mut Op<X64>| match *op {
        Op::Target(Inst::Scan { op: ScanOp::Popcnt, dst, .. }) => {
            Some(dst).filter(|&dst| !Touched::by(op).read.contains(dst))
        }
        _ => None,
    };
    for block in code.blocks.iter_mut().filter(|block| block.depth > 0 && !block.cold) {
        if block.insts.iter_mut().any(|inst| waiting(&mut inst.op).is_some()) {
            for mut inst in std::mem::take(&mut block.insts) {
                let clear = waiting(&mut inst.op).map(|dst| Op::Constant { dst, value: 0 });
                block.insts.extend(clear.map(|op| mir::Inst { op, origin: inst.origin }));
                block.insts.push(inst);
            }
        }
    }
}

/// Drops the reloads that nothing reads, and lets an instruction read a spill slot itself where it
/// is the only reader of the reload before it.
pub(super) fn fold_reloads(code: &mut Code<X64>) {
    let is_reload = |op: &Op<X64>| op.as_reload().is_some();
    retain_backwards(&mut code.blocks, is_reload, |op, earlier, live| {
        if let Some((reg, slot)) = earlier.last().and_then(|inst| inst.op.as_reload())
            && let Op::Target(user) = *op
            && let Some(mut folded) = reading_slot(user, reg, slot).map(Op::Target)
            && !live.before(Touched::by(&mut folded)).contains(reg)
        {
            *op = folded;
        }
        op.as_reload().is_none_or(|(dst, _)| live.contains(dst))
    });
}

/// The instruction with the low bytes of the slot in place of an operand `reg`.
fn reading_slot(mut inst: Inst, reg: Reg, slot: Memory) -> Option<Inst> {
    if let Inst::Lea { size, dst, mem } = inst {
        let is_base = [true, false].into_iter().find(|&is_base| mem == sum(dst, reg, is_base))?;
        let slot = Memory { size, ..slot };
        return Some(Inst::AddSlot { size, dst, a: dst, slot, is_base });
    }
    let (operand, size, _) =
        memory_place(&mut inst, |it| it == Operand::Reg(reg)).filter(|it| it.1 <= slot.size)?;
    let was = std::mem::replace(operand, Operand::Mem(Memory { size, ..slot }));
    (was == Operand::Reg(reg)).then_some(inst)
}

fn sum(a: Reg, reloaded: Reg, is_base: bool) -> Memory {
    let (base, source) = if is_base { (reloaded, a) } else { (a, reloaded) };
    let index = Some(Index { source, ext: Extension::None, shift: 0 });
    Memory { index, ..Memory::at(Base::Reg(base), 0, Size::S8) }
}

/// The operand that may be in memory, with its size and its class. A comparison has two, and gives the
/// first if that is `sought`.
fn memory_place(
    inst: &mut Inst,
    sought: impl Fn(Operand) -> bool,
) -> Option<(&mut Operand, Size, RegClass)> {
    use FloatOp::{Add, Div, Max, Min, Mul, Sub};
    Some(match inst {
        Inst::Cmp { size, a, b } => match (*a, *b) {
            (first, Operand::Reg(_) | Operand::Imm(_)) if sought(first) => {
                (a, *size, RegClass::Int)
            }
            (Operand::Reg(_), _) => (b, *size, RegClass::Int),
            _ => return None,
        },
        Inst::Alu { size, b: src, .. }
        | Inst::Mul { size, b: src, .. }
        | Inst::MulImm { size, src, .. }
        | Inst::AndNot { size, src, .. }
        | Inst::ShiftX { size, src, .. } => (src, *size, RegClass::Int),
        Inst::Choose { size, dst, b, .. } if dst.class() == RegClass::Int => {
            (b, *size, RegClass::Int)
        }
        Inst::Float { op: Add | Sub | Mul | Div | Min | Max, size, b: src, .. }
        | Inst::Fma { size, c: src, .. }
        | Inst::FloatCmp { size, b: src, .. } => (src, *size, RegClass::Float),
        Inst::Vector(inst) => (inst.memory_place()?, Size::S128, RegClass::Float),
        Inst::Double(inst) => (inst.memory_place()?, Size::S256, RegClass::Float),
        _ => return None,
    })
}

/// As [`Target::unpolish`](mir::Target::unpolish).
pub(super) fn undo(op: &Op<X64>) -> Vec<Op<X64>> {
    let Op::Target(mut inst) = *op else { return vec![op.clone()] };
    if let Inst::FromInt { idle, .. } = &mut inst {
        *idle = None;
    }
    if let Inst::AddSlot { size, dst, a, slot, is_base } = inst {
        let reloaded = Reg::virtual_at(RegClass::Int, 0);
        let load = Op::Load { dst: reloaded, mem: slot, signed: false };
        return vec![load, Op::Target(Inst::Lea { size, dst, mem: sum(a, reloaded, is_base) })];
    }
    let is_slot = |operand| matches!(operand, Operand::Mem(mem) if mem.is_spill());
    if let Some((operand, size, class)) = memory_place(&mut inst, is_slot)
        && let Operand::Mem(mem) = *operand
        && mem.is_spill()
        && mem.size == size
    {
        let dst = Reg::virtual_at(class, 0);
        *operand = Operand::Reg(dst);
        return vec![Op::Load { dst, mem, signed: false }, Op::Target(inst)];
    }
    vec![Op::Target(inst)]
}
