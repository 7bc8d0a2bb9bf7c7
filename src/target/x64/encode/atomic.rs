//! Atomic instructions, and the loops around `cmpxchg` for the operations that have none.

use cranelift_assembler_x64 as asm;

use cranelift_assembler_x64::gpr::enc::{RAX, RBX, RCX, RDX};

use super::Encoder;
use crate::ir::AtomicRmwOp;
use crate::isel::Limb;
use crate::mir::{Memory, Reg, Size};
use crate::target::x64::Cond;
use crate::target::x64::atomic::Atomic;
use crate::target::x64::inst::{AluOp, Operand, UnaryOp};

const LOCK: u8 = 0xf0;

/// How a loop makes the new value from the old one and the operand.
#[derive(Clone, Copy)]
enum Step {
    /// The operation on the low limb, and on the high one.
    Alu([AluOp; 2]),
    Nand,
    Replace,
    /// Takes the operand if the old value compares so with it.
    ReplaceIf(Cond),
}

impl Step {
    fn of(op: AtomicRmwOp) -> Self {
        match op {
            AtomicRmwOp::Add => Self::Alu([AluOp::Add, AluOp::Adc]),
            AtomicRmwOp::Sub => Self::Alu([AluOp::Sub, AluOp::Sbb]),
            AtomicRmwOp::And => Self::Alu([AluOp::And; 2]),
            AtomicRmwOp::Or => Self::Alu([AluOp::Or; 2]),
            AtomicRmwOp::Xor => Self::Alu([AluOp::Xor; 2]),
            AtomicRmwOp::Nand => Self::Nand,
            AtomicRmwOp::Xchg => Self::Replace,
            AtomicRmwOp::Umin => Self::ReplaceIf(Cond::Ae),
            AtomicRmwOp::Umax => Self::ReplaceIf(Cond::B),
            AtomicRmwOp::Smin => Self::ReplaceIf(Cond::Ge),
            AtomicRmwOp::Smax => Self::ReplaceIf(Cond::L),
        }
    }
}

impl Encoder<'_> {
    pub(super) fn atomic(&mut self, inst: Atomic) {
        match inst {
            Atomic::Fence => asm::inst::mfence_zo::new().encode(self),
            Atomic::Exchange { adds, mem, old, .. } => self.exchange(adds, mem, old.encoding()),
            Atomic::Update { op, mem, src } => {
                // A fault is reported at the prefix.
                mem.trap.into_iter().for_each(|code| self.asm.trap(code));
                self.asm.put(&[LOCK]);
                self.alu(op, mem.size, Operand::Mem(Memory { trap: None, ..mem }), src.operand());
            }
            Atomic::Cas { mem, new, .. } => self.cmpxchg(mem, &[new]),
            Atomic::Cas16 { mem, new, .. } => self.cmpxchg(mem, &new),
            Atomic::Retry { op, mem, old, new, src } => self.retry(op, mem, [old], [new], [src]),
            Atomic::Retry16 { op, mem, old, new, src } => self.retry(op, mem, old, new, src),
        }
    }

    #[rustfmt::skip]
    fn exchange(&mut self, adds: bool, mem: Memory, reg: u8) {
        let at = self.amode(mem);
        if adds {
            sized!(self, mem.size,
                [lock_xaddb_mr lock_xaddw_mr lock_xaddl_mr lock_xaddq_mr](at, reg));
        } else {
            sized!(self, mem.size, [xchgb_rm xchgw_rm xchgl_rm xchgq_rm](reg, at));
        }
    }

    #[rustfmt::skip]
    fn cmpxchg(&mut self, mem: Memory, new: &[Reg]) {
        let at = self.amode(mem);
        match new {
            [new] => sized!(self, mem.size,
                [lock_cmpxchgb_mr lock_cmpxchgw_mr lock_cmpxchgl_mr lock_cmpxchgq_mr]
                (at, new.encoding(), RAX)),
            _ => put!(self, lock_cmpxchg16b_m(RAX, RDX, RBX, RCX, at)),
        }
    }

    /// The first guess may be stale or torn: `cmpxchg` then fails, and gives the true value.
    fn retry<const LIMBS: usize>(
        &mut self,
        op: AtomicRmwOp,
        mem: Memory,
        old: [Reg; LIMBS],
        new: [Reg; LIMBS],
        src: [Reg; LIMBS],
    ) {
        for (reg, limb) in old.into_iter().zip([Limb::Low, Limb::High]) {
            self.load(reg, mem.limb(limb), false);
        }
        let again = self.asm.label();
        self.asm.bind(again);
        self.step(Step::of(op), mem.size, &old, &new, &src);
        self.cmpxchg(mem, &new);
        self.branch(Cond::Ne, again);
    }

    fn step(&mut self, step: Step, size: Size, old: &[Reg], new: &[Reg], src: &[Reg]) {
        use Operand::Reg as R;
        let whole = size.max(Size::S32);
        if let Step::ReplaceIf(_) = step {
            self.cmp(size, R(old[0]), R(src[0]));
            if let (&[_, old], &[_, scratch], &[_, src]) = (old, new, src) {
                self.copy(scratch, old);
                self.alu(AluOp::Sbb, size, R(scratch), R(src));
            }
        }
        for (limb, ((&old, &new), &src)) in old.iter().zip(new).zip(src).enumerate() {
            self.copy(new, if let Step::Replace = step { src } else { old });
            match step {
                Step::Alu(ops) => self.alu(ops[limb], whole, R(new), R(src)),
                Step::Nand => {
                    self.alu(AluOp::And, whole, R(new), R(src));
                    self.unary(UnaryOp::Not, whole, new.encoding());
                }
                Step::Replace => {}
                Step::ReplaceIf(cond) => self.choose(cond, whole, new, Operand::Reg(src)),
            }
        }
    }
}
