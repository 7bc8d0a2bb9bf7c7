//! The instructions, and what each does to registers and flags.
//!
//! A `size` is 32 or 64 bits. An integer instruction of 32 bits reads only the low halves of its
//! operands, and clears the upper half of its result.

use super::abi::ZR;
use super::atomic::Atomic;
use super::opcode::{
    AluOp, BinaryOp, Cc, ConvertOp, FloatBinaryOp, FloatUnaryOp, FusedOp, MultiplyOp, SelectOp,
    Shift, UnaryOp,
};
use super::vector::Vector;
use super::wide::Wide;
use crate::ir::{Extension, TrapCode};
use crate::mir::{Condition, Effects, Instruction, Memory, Reg, Size, Upper, Visitor};

/// `isle/aarch64/inst.isle` says what each computes.
#[derive(Clone, Copy, Debug, PartialEq)]
#[rustfmt::skip]
pub(crate) enum Inst {
    /// With `sets_flags` and the zero register as `dst`, it is a comparison.
    Alu { op: AluOp, size: Size, sets_flags: bool, dst: Reg, a: Reg, b: Operand },
    Unary { op: UnaryOp, size: Size, dst: Reg, src: Reg },
    Binary { op: BinaryOp, size: Size, dst: Reg, a: Reg, b: Reg },
    Multiply { op: MultiplyOp, size: Size, dst: Reg, a: Reg, b: Reg, addend: Reg },
    /// `ubfx` or `sbfx`.
    Extract { ext: Extension, size: Size, dst: Reg, src: Reg, lsb: u8, width: u8 },
    /// `ubfiz` or `sbfiz`.
    Deposit { ext: Extension, size: Size, dst: Reg, src: Reg, lsb: u8, width: u8 },
    /// `extr`.
    Funnel { size: Size, dst: Reg, high: Reg, low: Reg, lsb: u8 },
    Select { op: SelectOp, size: Size, cc: Cc, dst: Reg, a: Reg, b: Reg },
    /// `ccmp` with a plain register or a five-bit immediate. The flags become `nzcv` unless `cc` holds.
    CompareIf { cc: Cc, size: Size, a: Reg, b: Operand, nzcv: u8 },

    FloatUnary { op: FloatUnaryOp, size: Size, dst: Reg, src: Reg },
    FloatBinary { op: FloatBinaryOp, size: Size, dst: Reg, a: Reg, b: Reg },
    Fused { op: FusedOp, size: Size, dst: Reg, a: Reg, b: Reg, addend: Reg },
    /// `bsl`, which overwrites its mask.
    Blend { dst: Reg, mask: Reg, a: Reg, b: Reg },
    FloatSelect { size: Size, cc: Cc, dst: Reg, a: Reg, b: Reg },
    /// With zero if there is no `b`.
    FloatCompare { size: Size, a: Reg, b: Option<Reg> },
    /// `fcmp` and `fccmp`, which leave `Eq` true of unordered operands too.
    FloatCompareLoosely { size: Size, a: Reg, b: Reg },
    /// An immediate if there is one, and otherwise a load from after the code.
    FloatConstant { size: Size, dst: Reg, bits: i64 },
    Convert { op: ConvertOp, int: Size, float: Size, dst: Reg, src: Reg },
    Vector(Vector),

    /// `mem` is the first of the two neighbours. It has no index.
    LoadPair { dsts: [Reg; 2], mem: Memory, signed: bool },
    StorePair { srcs: [Reg; 2], mem: Memory },
    /// An access at `base`, after which `next` is `base + step`, in the same register.
    LoadStep { dst: Reg, next: Reg, base: Reg, step: i16, signed: bool, size: Size, trap: Option<TrapCode> },
    StoreStep { src: Reg, next: Reg, base: Reg, step: i16, size: Size, trap: Option<TrapCode> },
    Breakpoint,
    Csdb,
    Wide(Wide),
    Atomic(Atomic),
}

/// The second operand of an [`Inst::Alu`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Operand {
    /// One that the operation encodes. The first operand cannot be the zero register.
    Immediate(i64),
    Shifted {
        reg: Reg,
        shift: Shift,
        amount: u8,
    },
    /// Extended, then shifted left by at most 4. The first operand cannot be the zero register.
    Extended {
        reg: Reg,
        ext: Extension,
        from: Size,
        amount: u8,
    },
}

/// What a branch can test.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Cond {
    Flags(Cc),
    /// Whether any bit of the register is set, or none.
    Any {
        size: Size,
        reg: Reg,
        set: bool,
    },
    Bit {
        reg: Reg,
        bit: u8,
        set: bool,
    },
}

impl Inst {
    /// An operation that leaves the flags alone.
    pub fn alu(op: AluOp, size: Size, dst: Reg, a: Reg, b: Operand) -> Self {
        Self::Alu { op, size, sets_flags: false, dst, a, b }
    }

    /// An operation that only sets the flags.
    pub fn compare(op: AluOp, size: Size, a: Reg, b: Operand) -> Self {
        Self::Alu { op, size, sets_flags: true, dst: ZR, a, b }
    }
}

impl Operand {
    pub fn plain(reg: Reg) -> Self {
        Self::Shifted { reg, shift: Shift::Lsl, amount: 0 }
    }

    #[inline]
    fn upper(self, size: Size, known: impl Fn(Reg) -> Upper) -> Upper {
        match self {
            Self::Immediate(value) => Upper::constant(Extension::Zero.apply(size.bits(), value)),
            Self::Shifted { reg, amount: 0, .. } => known(reg),
            Self::Shifted { reg, shift: Shift::Lsr, amount } => {
                Upper::fits(known(reg).written_as(size).width().saturating_sub(amount.into()))
            }
            Self::Shifted { .. } | Self::Extended { .. } => Upper::UNKNOWN,
        }
    }
}

impl Instruction for Inst {
    #[inline]
    fn operands(&mut self, visitor: &mut impl Visitor) {
        let mut visit = |reads: &mut [&mut Reg], dst: Option<&mut Reg>| {
            reads.iter_mut().for_each(|reg| visitor.read(reg));
            dst.into_iter().for_each(|reg| visitor.write(reg));
        };
        match self {
            Self::Wide(inst) => inst.operands(visitor),
            Self::Atomic(inst) => inst.operands(visitor),
            Self::Breakpoint | Self::Csdb => {}
            Self::Vector(inst) => inst.operands(visitor),
            Self::FloatConstant { dst, .. } => visit(&mut [], Some(dst)),
            Self::Alu { dst, a: src, b: Operand::Immediate(_), .. }
            | Self::Unary { dst, src, .. }
            | Self::Extract { dst, src, .. }
            | Self::Deposit { dst, src, .. }
            | Self::FloatUnary { dst, src, .. }
            | Self::Convert { dst, src, .. } => visit(&mut [src], Some(dst)),
            Self::Alu { dst, a, b: Operand::Shifted { reg: b, .. }, .. }
            | Self::Alu { dst, a, b: Operand::Extended { reg: b, .. }, .. }
            | Self::Binary { dst, a, b, .. }
            | Self::Funnel { dst, high: a, low: b, .. }
            | Self::Select { dst, a, b, .. }
            | Self::FloatBinary { dst, a, b, .. }
            | Self::FloatSelect { dst, a, b, .. } => visit(&mut [a, b], Some(dst)),
            Self::Multiply { dst, a, b, addend, .. } | Self::Fused { dst, a, b, addend, .. } => {
                visit(&mut [a, b, addend], Some(dst));
            }
            Self::FloatCompare { a, b: None, .. } => visit(&mut [a], None),
            Self::FloatCompare { a, b: Some(b), .. } | Self::FloatCompareLoosely { a, b, .. } => {
                visit(&mut [a, b], None);
            }
            Self::CompareIf { a, b: Operand::Immediate(_), .. } => visit(&mut [a], None),
            Self::CompareIf {
                a,
                b: Operand::Shifted { reg: b, .. } | Operand::Extended { reg: b, .. },
                ..
            } => {
                visit(&mut [a, b], None);
            }
            Self::LoadStep { dst, next, base, .. } => {
                visit(&mut [], Some(dst));
                visitor.modify(next, base);
            }
            Self::StoreStep { src, next, base, .. } => {
                visit(&mut [src], None);
                visitor.modify(next, base);
            }
            Self::Blend { dst, mask, a, b } => {
                visit(&mut [a, b], None);
                visitor.modify(dst, mask);
            }
            Self::LoadPair { dsts, mem, .. } => {
                mem.operands(visitor);
                dsts.iter_mut().for_each(|dst| visitor.write(dst));
            }
            Self::StorePair { srcs: [first, second], mem } => {
                visit(&mut [first, second], None);
                mem.operands(visitor);
            }
        }
    }

    #[inline]
    fn constant(&self) -> Option<(Reg, u128)> {
        match *self {
            Self::FloatConstant { dst, bits, .. } => Some((dst, (bits as u64).into())),
            _ => None,
        }
    }

    #[inline]
    fn as_sum(&self) -> Option<(Reg, Self)> {
        match *self {
            Self::Alu {
                op: op @ (AluOp::Add | AluOp::Sub),
                size,
                sets_flags: false,
                dst,
                a,
                b,
            } => Some((dst, Self::alu(op, size, ZR, a, b))),
            _ => None,
        }
    }

    #[inline]
    fn effects(&self) -> Effects {
        let sets_flags =
            |only_compares| Effects { writes_flags: true, only_compares, ..Effects::default() };
        match *self {
            Self::Alu { sets_flags: true, dst, .. } => sets_flags(dst == ZR),
            Self::FloatCompare { .. } | Self::FloatCompareLoosely { .. } => sets_flags(true),
            Self::Wide(inst) => inst.effects(),
            Self::Atomic(inst) => inst.effects(),
            Self::Vector(mut inst) => {
                Effects { accesses_memory: inst.memory().is_some(), ..Effects::default() }
            }
            Self::CompareIf { .. } => sets_flags(false),
            Self::LoadPair { .. }
            | Self::StorePair { .. }
            | Self::LoadStep { .. }
            | Self::StoreStep { .. } => Effects { accesses_memory: true, ..Effects::default() },
            _ => Effects::default(),
        }
    }

    fn is_well_formed(self) -> bool {
        super::form::is_well_formed(self)
    }

    fn reads_flags(&self) -> bool {
        let takes_carry = matches!(
            self,
            Self::Binary { op: BinaryOp::Sbc, .. } | Self::Wide(Wide::WithCarry { .. })
        );
        takes_carry
            || matches!(
                self,
                Self::Select { .. } | Self::FloatSelect { .. } | Self::CompareIf { .. }
            )
    }

    /// A sum or a left shift is given no bound: around a loop it would grow a bit each round.
    #[inline]
    fn upper(&self, known: impl Fn(Reg) -> Upper) -> Option<(Reg, Upper)> {
        let known = |reg| if reg == ZR { Upper::constant(0) } else { known(reg) };
        let at_most = |reg| Upper::fits(known(reg).width());
        let (dst, size, upper) = match *self {
            Self::Alu { op, size, dst, a, b, .. } => {
                let upper = match op {
                    AluOp::And => known(a).and(b.upper(size, known)),
                    AluOp::Orr | AluOp::Eor => known(a).either(b.upper(size, known)),
                    AluOp::Bic => at_most(a),
                    AluOp::Add | AluOp::Sub | AluOp::Orn | AluOp::Eon => Upper::UNKNOWN,
                };
                (dst, size, upper)
            }
            Self::Unary { op: UnaryOp::Clz | UnaryOp::Cls, size, dst, .. } => {
                (dst, size, Upper::constant(size.bits().into()))
            }
            Self::Unary { op: UnaryOp::Rev16, size, dst, src } => {
                (dst, size, Upper::fits(known(src).width().next_multiple_of(16)))
            }
            Self::Binary { op: BinaryOp::Udiv | BinaryOp::Lsr, size, dst, a, .. } => {
                (dst, size, at_most(a))
            }
            Self::Extract { ext, size, dst, width, .. } => {
                (dst, size, Upper::extended(ext, width.into()))
            }
            Self::Deposit { ext, size, dst, lsb, width, .. } => {
                (dst, size, Upper::extended(ext, (lsb + width).into()))
            }
            Self::Select { op, size, dst, a, b, .. } => {
                let other = match op {
                    SelectOp::Csel => known(b),
                    SelectOp::Csinc if b == ZR => Upper::constant(1),
                    SelectOp::Csinv if b == ZR => Upper::constant(-1),
                    _ => Upper::UNKNOWN,
                };
                (dst, size, known(a).either(other))
            }
            Self::Unary { size, dst, .. }
            | Self::Binary { size, dst, .. }
            | Self::Multiply { size, dst, .. }
            | Self::Funnel { size, dst, .. }
            | Self::Convert {
                op: ConvertOp::Fcvtzs | ConvertOp::Fcvtzu | ConvertOp::FmovToInt,
                int: size,
                dst,
                ..
            } => (dst, size, Upper::UNKNOWN),
            Self::LoadStep { dst, signed, size, .. }
            | Self::LoadPair { dsts: [dst, _], mem: Memory { size, .. }, signed } => {
                return Upper::loaded(dst, size, signed);
            }
            Self::Vector(inst) => return inst.upper(),
            Self::Atomic(inst) => return inst.upper(),
            _ => return None,
        };
        Some((dst, upper.written_as(size)))
    }

    fn twin(&self) -> Option<Reg> {
        if let Self::LoadPair { dsts: [_, second], .. } = *self { Some(second) } else { None }
    }
}

impl Condition for Cond {
    fn invert(self) -> Self {
        match self {
            Self::Flags(cc) => Self::Flags(cc.invert()),
            Self::Any { size, reg, set } => Self::Any { size, reg, set: !set },
            Self::Bit { reg, bit, set } => Self::Bit { reg, bit, set: !set },
        }
    }

    #[inline]
    fn operands(&mut self, visitor: &mut impl Visitor) {
        if let Self::Any { reg, .. } | Self::Bit { reg, .. } = self {
            visitor.read(reg);
        }
    }
}
