//! What can be improved only once registers are physical.

use regalloc2::RegClass;

use super::X64;
use super::abi::XMMS;
use super::inst::{FloatOp, Inst, Operand};
use crate::machine::{Area, Base, Code, Memory, Op, Reg, Role, Size, Visitor};

/// How often liveness may be passed around loops before the search for it is given up.
const MAX_ROUNDS: usize = 8;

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

/// Drops the reloads that nothing reads, and lets an instruction read a spill slot itself where it
/// is the only reader of the reload before it.
pub(super) fn fold_reloads(code: &mut Code<X64>) {
    let Some(live_in) = live_on_entry(code) else { return };
    let mut kept = Vec::new();
    for block in &mut code.blocks {
        let mut live = Live::after(&block.succs, &live_in);
        live.step_back(|visitor| block.exit.operands(visitor));
        while let Some(mut inst) = block.insts.pop() {
            if as_reload(&inst.op).is_some_and(|(dst, _)| !live.contains(dst)) {
                continue;
            }
            if let Op::Target(user) = inst.op
                && let Some((reg, slot)) = block.insts.last().and_then(|inst| as_reload(&inst.op))
                && let Some(folded) = reading_slot(user, reg, slot)
            {
                let (mut folded, mut live_before) = (Op::Target(folded), live);
                live_before.step_back(|visitor| folded.operands(visitor));
                if !live_before.contains(reg) {
                    inst.op = folded;
                }
            }
            live.step_back(|visitor| inst.op.operands(visitor));
            kept.push(inst);
        }
        block.insts.extend(kept.drain(..).rev());
    }
}

fn as_reload(op: &Op<X64>) -> Option<(Reg, Memory)> {
    match *op {
        Op::Load { dst, mem, .. } if mem.base == Base::Frame(Area::Spills) => Some((dst, mem)),
        _ => None,
    }
}

/// The instruction with the low bytes of the slot in place of an operand `reg`.
fn reading_slot(mut inst: Inst, reg: Reg, slot: Memory) -> Option<Inst> {
    use FloatOp::{Add, Div, Max, Min, Mul, Sub};
    let (operand, size) = match &mut inst {
        Inst::Cmp { size, a, b: Operand::Reg(_) | Operand::Imm(_) } if *a == Operand::Reg(reg) => {
            (a, *size)
        }
        Inst::Cmp { size, a: Operand::Reg(_), b: src }
        | Inst::Alu { size, b: src, .. }
        | Inst::Mul { size, b: src, .. }
        | Inst::MulImm { size, src, .. }
        | Inst::AndNot { size, src, .. }
        | Inst::ShiftX { size, src, .. }
        | Inst::Float { op: Add | Sub | Mul | Div | Min | Max, size, b: src, .. }
        | Inst::Fma { size, c: src, .. }
        | Inst::FloatCmp { size, b: src, .. } => (src, *size),
        Inst::Vector(inst) if slot.size == Size::S128 => (inst.memory_place()?, slot.size),
        _ => return None,
    };
    let was = std::mem::replace(operand, Operand::Mem(Memory { size, ..slot }));
    (was == Operand::Reg(reg)).then_some(inst)
}

/// The registers whose values may yet be read.
#[derive(Clone, Copy, Default, PartialEq)]
struct Live(u64);

impl Live {
    fn bit(reg: Reg) -> u64 {
        1 << (reg.encoding() + if reg.class() == RegClass::Int { 0 } else { 32 })
    }

    fn contains(self, reg: Reg) -> bool {
        self.0 & Self::bit(reg) != 0
    }

    fn after(succs: &[u32], live_in: &[Self]) -> Self {
        Self(succs.iter().fold(0, |live, &succ| live | live_in[succ as usize].0))
    }

    /// Moves to before the instruction whose operands `visit` shows.
    fn step_back(&mut self, visit: impl FnOnce(&mut Touched)) {
        let mut touched = Touched::default();
        visit(&mut touched);
        self.0 = self.0 & !touched.written | touched.read;
    }
}

#[derive(Default)]
struct Touched {
    read: u64,
    written: u64,
}

impl Visitor for Touched {
    fn visit(&mut self, reg: &mut Reg, role: Role) {
        let set = if role.is_read() { &mut self.read } else { &mut self.written };
        *set |= Live::bit(*reg);
    }
}

fn live_on_entry(code: &mut Code<X64>) -> Option<Vec<Live>> {
    let mut live_in = vec![Live::default(); code.blocks.len()];
    for _ in 0..MAX_ROUNDS {
        let mut stable = true;
        for (index, block) in code.blocks.iter_mut().enumerate().rev() {
            let mut live = Live::after(&block.succs, &live_in);
            live.step_back(|visitor| block.exit.operands(visitor));
            for inst in block.insts.iter_mut().rev() {
                live.step_back(|visitor| inst.op.operands(visitor));
            }
            stable &= std::mem::replace(&mut live_in[index], live) == live;
        }
        if stable {
            return Some(live_in);
        }
    }
    None
}
