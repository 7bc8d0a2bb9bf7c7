//! The instructions, and what each does with registers, flags and memory.
//!
//! An instruction names its result apart from its operands even where the machine writes one over
//! the other. That operand is always `a`, and the allocator gives the two one register.

use super::Cond;
use super::abi::{RAX, RCX, RDX};
use super::atomic::Atomic;
use super::vector::Vector;
use super::wide::Wide;
use crate::ir::TrapCode;
use crate::mir::{Effects, Instruction, Memory, Reg, Role, Size, Upper, Visitor};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Operand {
    Reg(Reg),
    /// Of exactly the size that the instruction reads.
    Mem(Memory),
    /// Sign-extended, or cut, to the size of the instruction.
    Imm(i32),
    /// A constant after the code, padded with zeros to the size that the instruction reads.
    Literal(u64),
    /// Sixteen bytes after the code.
    Vector([u8; 16]),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AluOp {
    Add,
    Adc,
    Sub,
    Sbb,
    And,
    Or,
    Xor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum UnaryOp {
    Neg,
    Not,
    Bswap,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ScanOp {
    Lzcnt,
    Tzcnt,
    Popcnt,
    Bsr,
    Bsf,
    Blsr,
    Blsi,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ShiftOp {
    Shl,
    Shr,
    Sar,
    Rol,
    Ror,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FloatOp {
    Add,
    Sub,
    Mul,
    Div,
    Min,
    Max,
    // These read 16 bytes, so they never take a load as their operand.
    And,
    AndNot,
    Or,
    Xor,
    // These compute from `b` alone, and take only the upper lanes from `a`.
    Sqrt,
    /// To the other float type.
    Convert,
    Nearest,
    Floor,
    Ceil,
    Trunc,
}

/// `isle/x64/inst.isle` says what each computes.
#[derive(Clone, Copy, Debug, PartialEq)]
#[rustfmt::skip]
pub(crate) enum Inst {
    Alu { op: AluOp, size: Size, dst: Reg, a: Reg, b: Operand },
    Update { op: AluOp, mem: Memory, b: Operand },
    StoreImm { mem: Memory, imm: i32 },
    /// May be encoded as an `add` or a `shl`.
    Lea { size: Size, dst: Reg, mem: Memory },
    /// What `polish` makes of a `Lea` that adds a reloaded register, its base or else its index, to `dst`.
    AddSlot { size: Size, dst: Reg, a: Reg, slot: Memory, is_base: bool },
    Unary { op: UnaryOp, size: Size, dst: Reg, a: Reg },
    Scan { op: ScanOp, size: Size, dst: Reg, src: Operand },
    AndNot { size: Size, dst: Reg, inverted: Reg, src: Operand },
    /// By an immediate, or by `cl`.
    Shift { op: ShiftOp, size: Size, dst: Reg, a: Reg, count: Operand },
    /// BMI2: a shift by any register, or `Ror` by an immediate.
    ShiftX { op: ShiftOp, size: Size, dst: Reg, src: Operand, count: Operand },
    Mul { size: Size, dst: Reg, a: Reg, b: Operand },
    MulImm { size: Size, dst: Reg, src: Operand, imm: i32 },
    MulWide { signed: bool, size: Size, low: Reg, high: Reg, a: Reg, b: Operand },
    /// Extends `a` into `rdx` first. The divisor is never in memory: there is one trap code.
    Div { signed: bool, size: Size, quotient: Reg, remainder: Reg, a: Reg, b: Reg, code: TrapCode },

    Cmp { size: Size, a: Operand, b: Operand },
    Test { size: Size, a: Operand, b: Operand },
    BitTest { size: Size, src: Reg, bit: Operand },
    /// Replaces the low byte of `a`, or of whatever `dst` held.
    Set { cond: Cond, dst: Reg, a: Option<Reg> },
    /// `b` if the condition holds, otherwise `a`. Between float registers it is a branch.
    Choose { cond: Cond, size: Size, dst: Reg, a: Reg, b: Operand },
    Breakpoint,
    Wide(Wide),
    Atomic(Atomic),

    /// Under `vex` the result may go to any register.
    Float { op: FloatOp, size: Size, vex: bool, dst: Reg, a: Reg, b: Operand },
    /// `b * c + a` if `onto_addend`, otherwise `b * a + c`.
    Fma { onto_addend: bool, size: Size, dst: Reg, a: Reg, b: Reg, c: Operand },
    /// `Min` or `Max` as CLIF defines them: a sequence with branches.
    Extremum { op: FloatOp, size: Size, dst: Reg, a: Reg, b: Reg },
    FloatCmp { size: Size, a: Reg, b: Operand },
    FloatConstant { size: Size, dst: Reg, bits: u64 },
    /// Copies bits between an integer register and a float register, either way.
    Transfer { size: Size, dst: Reg, src: Reg },
    /// The upper lanes come from `idle`, which nothing writes. Without one, `dst` is cleared first.
    FromInt { size: Size, from: Size, dst: Reg, src: Operand, idle: Option<Reg> },
    ToInt { size: Size, from: Size, dst: Reg, src: Reg },

    Vector(Vector),
    /// The same for 256 bits. Its constants are repeated, and it reads twice as much memory.
    Double(Vector),
}

impl From<Reg> for Operand {
    fn from(reg: Reg) -> Self {
        Self::Reg(reg)
    }
}

impl Operand {
    #[inline]
    pub(super) fn visit(&mut self, visitor: &mut impl Visitor) {
        match self {
            Self::Reg(reg) => visitor.read(reg),
            Self::Mem(mem) => mem.operands(visitor),
            Self::Imm(_) | Self::Literal(_) | Self::Vector(_) => {}
        }
    }

    pub(super) fn is_memory(self) -> bool {
        matches!(self, Self::Mem(_))
    }
}

impl Instruction for Inst {
    #[inline]
    fn operands(&mut self, visitor: &mut impl Visitor) {
        match self {
            Self::Alu { dst, a, b, .. }
            | Self::Mul { dst, a, b, .. }
            | Self::Choose { dst, a, b, .. }
            | Self::Float { vex: false, dst, a, b, .. } => {
                visitor.modify(dst, a);
                b.visit(visitor);
            }
            Self::Extremum { dst, a, b, .. } => {
                visitor.modify(dst, a);
                visitor.read(b);
            }
            Self::Fma { dst, a, b, c, .. } => {
                visitor.modify(dst, a);
                visitor.read(b);
                c.visit(visitor);
            }
            Self::AddSlot { dst, a, .. }
            | Self::Unary { dst, a, .. }
            | Self::Set { dst, a: Some(a), .. } => visitor.modify(dst, a),
            Self::Shift { dst, a, count, .. } => {
                visitor.modify(dst, a);
                if let Operand::Reg(count) = count {
                    visitor.visit(count, Role::ReadFrom(RCX));
                }
            }
            Self::Float { vex: true, dst, a, b, .. }
            | Self::AndNot { dst, inverted: a, src: b, .. } => {
                visitor.read(a);
                b.visit(visitor);
                visitor.write(dst);
            }
            Self::ShiftX { dst, src, count, .. } => {
                src.visit(visitor);
                count.visit(visitor);
                visitor.write(dst);
            }
            Self::Scan { dst, src, .. }
            | Self::MulImm { dst, src, .. }
            | Self::FromInt { dst, src, .. } => {
                src.visit(visitor);
                visitor.write(dst);
            }
            Self::Transfer { dst, src, .. } | Self::ToInt { dst, src, .. } => {
                visitor.read(src);
                visitor.write(dst);
            }
            Self::Lea { dst, mem, .. } => {
                mem.operands(visitor);
                visitor.write(dst);
            }
            Self::Set { dst, a: None, .. } | Self::FloatConstant { dst, .. } => visitor.write(dst),
            Self::MulWide { low, high, a, b, .. } => {
                visitor.visit(a, Role::ReadFrom(RAX));
                b.visit(visitor);
                visitor.visit(low, Role::WriteTo(RAX));
                visitor.visit(high, Role::WriteTo(RDX));
            }
            Self::Div { quotient, remainder, a, b, .. } => {
                visitor.visit(a, Role::ReadFrom(RAX));
                visitor.read(b);
                visitor.visit(quotient, Role::WriteTo(RAX));
                visitor.visit(remainder, Role::WriteEarlyTo(RDX));
            }
            Self::Update { mem, b, .. } => {
                mem.operands(visitor);
                b.visit(visitor);
            }
            Self::StoreImm { mem, .. } => mem.operands(visitor),
            Self::Cmp { a, b, .. } | Self::Test { a, b, .. } => {
                a.visit(visitor);
                b.visit(visitor);
            }
            Self::BitTest { src: a, bit: b, .. } | Self::FloatCmp { a, b, .. } => {
                visitor.read(a);
                b.visit(visitor);
            }
            Self::Wide(inst) => inst.operands(visitor),
            Self::Atomic(inst) => inst.operands(visitor),
            Self::Breakpoint => {}
            Self::Vector(inst) | Self::Double(inst) => inst.operands(visitor),
        }
    }

    #[inline]
    fn constant(&self) -> Option<(Reg, u128)> {
        match *self {
            Self::FloatConstant { dst, bits, .. } => Some((dst, bits.into())),
            _ => None,
        }
    }

    #[inline]
    fn as_sum(&self) -> Option<(Reg, Self)> {
        let Self::Lea { size, dst, mem } = *self else { return None };
        Some((dst, Self::Lea { size, dst: Reg::physical(RAX), mem }))
    }

    #[inline]
    fn effects(&self) -> Effects {
        let (writes_flags, accesses_memory) = match *self {
            Self::Wide(_) => (true, false),
            Self::Update { .. } | Self::AddSlot { .. } | Self::Atomic(_) => (true, true),
            Self::Vector(inst) | Self::Double(inst) => return inst.effects(),
            Self::StoreImm { .. } => (false, true),
            Self::Cmp { a, b, .. } | Self::Test { a, b, .. } => {
                (true, a.is_memory() || b.is_memory())
            }
            Self::Alu { b: src, .. }
            | Self::Scan { src, .. }
            | Self::AndNot { src, .. }
            | Self::Mul { b: src, .. }
            | Self::MulImm { src, .. }
            | Self::MulWide { b: src, .. }
            | Self::FloatCmp { b: src, .. } => (true, src.is_memory()),
            Self::ShiftX { src, .. }
            | Self::Float { b: src, .. }
            | Self::Fma { c: src, .. }
            | Self::Choose { b: src, .. }
            | Self::FromInt { src, .. } => (false, src.is_memory()),
            Self::Unary { op, .. } => (op == UnaryOp::Neg, false),
            Self::Lea { .. }
            | Self::Shift { .. }
            | Self::Div { .. }
            | Self::BitTest { .. }
            | Self::Extremum { .. } => (true, false),
            Self::Set { .. }
            | Self::Breakpoint
            | Self::FloatConstant { .. }
            | Self::Transfer { .. }
            | Self::ToInt { .. } => (false, false),
        };
        let compares = matches!(
            self,
            Self::Cmp { .. } | Self::Test { .. } | Self::BitTest { .. } | Self::FloatCmp { .. }
        );
        Effects { writes_flags, only_compares: compares && !accesses_memory, accesses_memory }
    }

    fn is_well_formed(self) -> bool {
        super::form::is_well_formed(self)
    }

    fn reads_flags(&self) -> bool {
        let takes_carry = matches!(self, Self::Alu { op: AluOp::Adc | AluOp::Sbb, .. });
        takes_carry || matches!(self, Self::Set { .. } | Self::Choose { .. })
    }

    #[inline]
    fn upper(&self, known: impl Fn(Reg) -> Upper) -> Option<(Reg, Upper)> {
        super::upper::of(self, known)
    }
}
