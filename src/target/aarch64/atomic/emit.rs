//! Atomic instructions as words. Nothing between an exclusive load and its store touches memory.

use smallvec::{SmallVec, smallvec};

use super::{Atomic, Cell};
use crate::ir::{AtomicRmwOp, Extension};
use crate::mir::{Reg, Size};
use crate::target::aarch64::abi::{SCRATCH, SECOND_SCRATCH, ZR};
use crate::target::aarch64::emit::Emitter;
use crate::target::aarch64::encode::{self, rrr};
use crate::target::aarch64::inst::{Cond, Inst, Operand};
use crate::target::aarch64::opcode::{AluOp, Cc, SelectOp};

const DMB_ISH: u32 = 0xd503_3bbf;

// The accesses, in their forms for one byte.
const LDAR: u32 = 0x08c0_fc00;
const STLR: u32 = 0x0880_fc00;
const LDAXR: u32 = 0x0840_fc00;
const STLXR: u32 = 0x0800_fc00;
const CASAL: u32 = 0x08e0_fc00;
const LDADDAL: u32 = 0x38e0_0000;

/// The most words that stand between an exclusive load and its store.
type Body = SmallVec<[u32; 3]>;

impl Emitter<'_> {
    pub(in crate::target::aarch64) fn atomic(&mut self, inst: Atomic) {
        match inst {
            Atomic::Fence => self.word(DMB_ISH),
            Atomic::Load { at, old } => self.ordered(LDAR, at, old, ZR),
            Atomic::Store { at, src } => self.ordered(STLR, at, src, ZR),
            Atomic::Lse { op, at, old, src } => {
                self.ordered(LDADDAL | (op as u32) << 12, at, old, src);
            }
            Atomic::Cas { at, old, new, .. } => self.ordered(CASAL, at, new, old),
            Atomic::RmwLoop { op, at, old, src } => {
                let new = if op == AtomicRmwOp::Xchg { src } else { SCRATCH };
                let body = step(op, at.size, old, src).into_iter().map(encode::inst);
                self.exclusive(at, old, body.collect(), new);
            }
            Atomic::CasLoop { at, old, expected, new } => {
                let compare = encode::inst(compare(Extension::Zero, at.size, old, expected));
                // Past the store and the branch back.
                let give_up = encode::branch(Cond::Flags(Cc::Ne), 12);
                self.exclusive(at, old, smallvec![compare, give_up], new);
            }
        }
    }

    /// With the registers that the manual calls `Rt` and `Rs`.
    fn ordered(&mut self, op: u32, at: Cell, rt: Reg, rs: Reg) {
        if let Some(code) = at.trap {
            self.0.trap(code);
        }
        self.word(op | u32::from(at.size.log2_bytes()) << 30 | rrr(rt, at.address, rs));
    }

    /// Loads `old`, runs the body and stores `new`, until the store succeeds.
    fn exclusive(&mut self, at: Cell, old: Reg, body: Body, new: Reg) {
        self.ordered(LDAXR, at, old, ZR);
        body.iter().for_each(|&word| self.word(word));
        self.ordered(STLXR, at, new, SECOND_SCRATCH);
        let failed = Cond::Any { size: Size::S32, reg: SECOND_SCRATCH, set: true };
        self.word(encode::branch(failed, -4 * (body.len() as i64 + 2)));
    }
}

/// Computes the new value in the scratch register. An exchange has nothing to compute.
fn step(op: AtomicRmwOp, size: Size, old: Reg, src: Reg) -> SmallVec<[Inst; 3]> {
    let whole = size.max(Size::S32);
    let alu = |op, a, b| Inst::alu(op, whole, SCRATCH, a, Operand::plain(b));
    let keep_if =
        |cc| Inst::Select { op: SelectOp::Csel, size: whole, cc, dst: SCRATCH, a: old, b: src };
    let unsigned = |cc| smallvec![compare(Extension::Zero, size, old, src), keep_if(cc)];
    let signed = |cc| {
        let (ext, width) = (Extension::Sign, size.bits() as u8);
        if size == whole {
            return smallvec![compare(ext, size, old, src), keep_if(cc)];
        }
        let extend = Inst::Extract { ext, size: whole, dst: SCRATCH, src: old, lsb: 0, width };
        smallvec![extend, compare(ext, size, SCRATCH, src), keep_if(cc)]
    };
    match op {
        AtomicRmwOp::Add => smallvec![alu(AluOp::Add, old, src)],
        AtomicRmwOp::Sub => smallvec![alu(AluOp::Sub, old, src)],
        AtomicRmwOp::And => smallvec![alu(AluOp::And, old, src)],
        AtomicRmwOp::Or => smallvec![alu(AluOp::Orr, old, src)],
        AtomicRmwOp::Xor => smallvec![alu(AluOp::Eor, old, src)],
        AtomicRmwOp::Nand => smallvec![alu(AluOp::And, old, src), alu(AluOp::Orn, ZR, SCRATCH)],
        AtomicRmwOp::Xchg => smallvec![],
        AtomicRmwOp::Umin => unsigned(Cc::Lo),
        AtomicRmwOp::Umax => unsigned(Cc::Hi),
        AtomicRmwOp::Smin => signed(Cc::Lt),
        AtomicRmwOp::Smax => signed(Cc::Gt),
    }
}

/// Compares a register that is extended already with one that has garbage above `size`.
fn compare(ext: Extension, size: Size, clean: Reg, dirty: Reg) -> Inst {
    let operand = match size {
        Size::S8 | Size::S16 => Operand::Extended { reg: dirty, ext, from: size, amount: 0 },
        _ => Operand::plain(dirty),
    };
    Inst::compare(AluOp::Sub, size.max(Size::S32), clean, operand)
}
