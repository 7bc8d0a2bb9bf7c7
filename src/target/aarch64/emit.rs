//! Expands allocated operations into words. An expansion may change the scratch registers, and
//! leaves the flags alone unless setting them is its purpose.

use super::abi::{PINNED, SCRATCH, SP, ZR};
use super::encode::{self, Offset, Transfer};
use super::inst::{Inst, Operand};
use super::opcode::{AluOp, Cc, Shift};
use super::span::Span;
use super::{AArch64, immediate};
use crate::analysis::address::Index;
use crate::emit::{Assembly, Motion, Reloc, Table};
use crate::frame::Frame;
use crate::ir::{Extension, Symbol};
use crate::mir::{Base, Memory, Op, Reg, Size};

/// A constant that takes more instructions than this is shorter as a load and its eight bytes.
const MAX_STEPS: usize = 3;

pub(super) struct Emitter<'a>(pub &'a mut Assembly<Span>);

impl Emitter<'_> {
    pub fn word(&mut self, word: u32) {
        self.0.put(&word.to_le_bytes());
    }

    /// An access whose offset is known to fit.
    pub fn fitting(&mut self, word: Option<u32>) {
        self.word(word.expect("the offset is within reach"));
    }

    pub fn inst(&mut self, inst: Inst) {
        self.word(encode::inst(inst));
    }

    pub fn op(&mut self, target: &AArch64, frame: &Frame, op: &Op<AArch64>) {
        match *op {
            Op::Target(inst) => self.expand(frame, inst),
            Op::Constant { dst, value } if immediate::steps(value).len() > MAX_STEPS => {
                let label = self.0.constant((value as u64).into(), 8);
                self.0.span(Span::Literal(Size::S64, dst), label);
            }
            Op::Constant { dst, value } => self.constant(dst, value),
            Op::Move { dst, src } => self.word(encode::copy(dst, src)),
            Op::Extend { dst, src, ext, from } => self.inst(extend(dst, src, ext, from)),
            Op::Load { dst, mem, signed } => self.access(frame, load(signed), dst, mem),
            Op::Store { src, mem } => self.access(frame, Transfer::Store, src, mem),
            Op::Address { dst, mem } => {
                let (base, offset) = resolve(frame, mem);
                self.add(dst, base, offset);
            }
            Op::Symbol { dst, ref symbol } => self.symbol(dst, symbol, target.is_pic),
            Op::Arguments(_) | Op::Marker(_) => {}
            Op::Call(ref call) => self.call(call),
            Op::Get { dst, what } => self.get(target, dst, what),
            Op::SetPinned { src } => self.word(encode::copy(Reg::physical(PINNED), src)),
            Op::TrapIf { cond, code } => {
                let label = self.0.trap_label(code);
                self.0.span(Span::Branch(cond), label);
            }
        }
    }

    fn expand(&mut self, frame: &Frame, inst: Inst) {
        match inst {
            Inst::FloatCompareLoosely { size, a, b } => {
                const EQUAL: u32 = 0b0100;
                self.inst(Inst::FloatCompare { size, a, b: Some(b) });
                self.word(encode::float_compare_if(Cc::Vc, size, a, b, EQUAL));
            }
            Inst::FloatConstant { size, dst, bits } => {
                if let Some(word) = encode::float_immediate(size, dst, bits) {
                    return self.word(word);
                }
                let label = self.0.constant((bits as u64).into(), size.bytes() as usize);
                self.0.span(Span::Literal(size, dst), label);
            }
            Inst::Vector(inst) => self.vector(frame, inst),
            Inst::LoadStep { dst, base, step, signed, size, trap, .. } => {
                trap.into_iter().for_each(|code| self.0.trap(code));
                self.fitting(encode::access(
                    load(signed),
                    size,
                    dst,
                    base,
                    Offset::After(step.into()),
                ));
            }
            Inst::StoreStep { src, base, step, size, trap, .. } => {
                trap.into_iter().for_each(|code| self.0.trap(code));
                // Storing the base itself with write-back is unpredictable.
                let offset =
                    if src == base { Offset::Fixed(0) } else { Offset::After(step.into()) };
                self.fitting(encode::access(Transfer::Store, size, src, base, offset));
                if src == base {
                    self.add(base, base, step.into());
                }
            }
            Inst::LoadPair { dsts, mem, signed } => self.pair(frame, load(signed), dsts, mem),
            Inst::StorePair { srcs, mem } => self.pair(frame, Transfer::Store, srcs, mem),
            Inst::Wide(inst) => self.wide(inst),
            Inst::Atomic(inst) => self.atomic(inst),
            _ => self.inst(inst),
        }
    }

    pub fn constant(&mut self, dst: Reg, value: i64) {
        for step in immediate::steps(value) {
            self.word(encode::step(dst, step));
        }
    }

    /// `dst = src + amount`. Either may be the stack pointer, which never overshoots.
    pub fn add(&mut self, dst: Reg, mut src: Reg, amount: i64) {
        self.0.note(Motion::Add { dst, src, amount });
        let op = if amount < 0 { AluOp::Sub } else { AluOp::Add };
        let mut add = |this: &mut Self, b| {
            this.inst(Inst::alu(op, Size::S64, dst, std::mem::replace(&mut src, dst), b));
        };
        let magnitude = amount.wrapping_abs();
        if magnitude >> 24 != 0 {
            self.constant(SCRATCH, magnitude);
            let (ext, from) = (Extension::Zero, Size::S64);
            return add(self, Operand::Extended { reg: SCRATCH, ext, from, amount: 0 });
        }
        let (high, low) = (magnitude & !0xfff, magnitude & 0xfff);
        if high != 0 {
            add(self, Operand::Immediate(high));
        }
        if low != 0 || high == 0 {
            add(self, Operand::Immediate(low));
        }
    }

    pub fn access(&mut self, frame: &Frame, how: Transfer, reg: Reg, mem: Memory) {
        let (base, offset) = resolve(frame, mem);
        let at = match mem.index {
            Some(index) => Offset::Index(index),
            None if immediate::is_offset(offset, mem.size) => Offset::Fixed(offset),
            None => {
                self.constant(SCRATCH, offset);
                Offset::Index(Index { source: SCRATCH, ext: Extension::None, shift: 0 })
            }
        };
        if let Some(code) = mem.trap {
            self.0.trap(code);
        }
        self.fitting(encode::access(how, mem.size, reg, base, at));
    }

    fn pair(&mut self, frame: &Frame, how: Transfer, regs: [Reg; 2], mem: Memory) {
        let (mut base, mut offset) = resolve(frame, mem);
        if immediate::pair_offset(offset, mem.size).is_none() {
            self.add(SCRATCH, base, offset);
            (base, offset) = (SCRATCH, 0);
        }
        if let Some(code) = mem.trap {
            self.0.trap(code);
        }
        self.fitting(encode::pair(how, mem.size, regs, base, Offset::Fixed(offset)));
    }

    fn symbol(&mut self, dst: Reg, &Symbol { ref name, offset, near }: &Symbol, is_pic: bool) {
        if is_pic {
            self.0.reloc(Reloc::Aarch64AdrGotPage21, name, 0);
            self.word(encode::adrp(dst));
            self.0.reloc(Reloc::Aarch64Ld64GotLo12Nc, name, 0);
            self.fitting(encode::access(Transfer::Load, Size::S64, dst, dst, Offset::Fixed(0)));
            if offset != 0 {
                self.add(dst, dst, offset);
            }
        } else if near {
            self.0.reloc(Reloc::Aarch64AdrPrelPgHi21, name, offset);
            self.word(encode::adrp(dst));
            self.0.reloc(Reloc::Aarch64AddAbsLo12Nc, name, offset);
            self.add(dst, dst, 0);
        } else {
            // The address lies in the code, behind a jump.
            self.word(encode::literal(Size::S64, dst, 8));
            self.word(encode::jump(12));
            self.0.reloc(Reloc::Abs8, name, offset);
            self.0.put(&[0; 8]);
        }
    }

    pub fn table(&mut self, table: Table, index: Reg, [base, entry]: [Reg; 2]) {
        let shift = table.size.log2_bytes();
        let at = Offset::Index(Index { source: index, ext: Extension::None, shift });
        self.0.span(Span::Address(base), table.start);
        self.fitting(encode::access(Transfer::LoadSigned, table.size, entry, base, at));
        let distance = Operand::Shifted { reg: entry, shift: Shift::Lsl, amount: table.shift };
        self.inst(Inst::alu(AluOp::Add, Size::S64, base, base, distance));
        self.word(encode::jump_to(base));
    }
}

fn load(signed: bool) -> Transfer {
    if signed { Transfer::LoadSigned } else { Transfer::Load }
}

/// The base register of an operand, and the displacement from it.
pub(super) fn resolve(frame: &Frame, mem: Memory) -> (Reg, i64) {
    match mem.base {
        Base::Reg(base) => (base, mem.disp.into()),
        Base::Frame(area) => (SP, i64::from(frame.offset(area)) + i64::from(mem.disp)),
        Base::None => unreachable!("every AArch64 addressing mode has a base"),
    }
}

fn extend(dst: Reg, src: Reg, ext: Extension, from: Size) -> Inst {
    let width = from.bits() as u8;
    match (ext, from) {
        (Extension::Sign, _) => Inst::Extract { ext, size: Size::S64, dst, src, lsb: 0, width },
        (_, Size::S32) => Inst::alu(AluOp::Orr, from, dst, ZR, Operand::plain(src)),
        _ => Inst::alu(AluOp::And, Size::S32, dst, src, Operand::Immediate((1 << width) - 1)),
    }
}
