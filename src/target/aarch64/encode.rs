//! Instructions as words. Every register is physical here, and every immediate fits its field.

use regalloc2::RegClass;

use super::abi::ZR;
use super::immediate::{self, Step};
use super::inst::{Cond, Inst, Operand};
use super::opcode::{AluOp, Cc, FloatUnaryOp, UnaryOp};
use crate::analysis::address::Index;
use crate::ir::Extension;
use crate::mir::{Reg, Size};

pub(super) const RET: u32 = 0xd65f_03c0;
pub(super) const NOP: u32 = 0xd503_201f;
/// The `udf` that stock Cranelift traps with, and that embedders' signal handlers may look for.
pub(super) const TRAP: u32 = 0x0000_c11f;
/// A call whose distance a relocation fills in.
pub(super) const BL: u32 = 0x9400_0000;

pub(super) fn rd(reg: Reg) -> u32 {
    u32::from(reg.encoding()) & 31
}

pub(super) fn rn(reg: Reg) -> u32 {
    rd(reg) << 5
}

fn ra(reg: Reg) -> u32 {
    rd(reg) << 10
}

pub(super) fn rm(reg: Reg) -> u32 {
    rd(reg) << 16
}

pub(super) fn rrr(dst: Reg, a: Reg, b: Reg) -> u32 {
    rm(b) | rn(a) | rd(dst)
}

/// Selects the 64-bit form of an integer instruction.
fn sf(size: Size) -> u32 {
    u32::from(size == Size::S64) << 31
}

/// Selects 16 bytes in a pair or a literal load.
fn quad(size: Size) -> u32 {
    u32::from(size == Size::S128) << 31
}

/// Selects double precision.
fn ftype(size: Size) -> u32 {
    match size {
        Size::S16 => 0b11 << 22,
        _ => u32::from(size == Size::S64) << 22,
    }
}

/// Adds the precision to a scalar operation. One on bytes has none.
fn with_precision(op: u32, size: Size) -> u32 {
    const SCALAR: u32 = 1 << 28;
    if op & SCALAR != 0 { op | ftype(size) } else { op }
}

fn is_float(reg: Reg) -> u32 {
    u32::from(reg.class() != RegClass::Int)
}

/// The word of an instruction that has just one, and that refers to no label and no frame.
pub(super) fn inst(inst: Inst) -> u32 {
    match inst {
        Inst::Alu { op, size, sets_flags, dst, a, b } => {
            alu(op, size, sets_flags, b) | sf(size) | rn(a) | rd(dst)
        }
        Inst::Unary { op, size, dst, src } => {
            let all_bytes = u32::from(op == UnaryOp::Rev && size == Size::S64) << 10;
            op as u32 | sf(size) | all_bytes | rn(src) | rd(dst)
        }
        Inst::Binary { op, size, dst, a, b } => op as u32 | sf(size) | rrr(dst, a, b),
        Inst::Multiply { op, size, dst, a, b, addend } => {
            op as u32 | sf(size) | ra(addend) | rrr(dst, a, b)
        }
        Inst::Extract { ext, size, dst, src, lsb, width } => {
            bitfield(ext, size, lsb, lsb + width - 1) | rn(src) | rd(dst)
        }
        Inst::Deposit { ext, size, dst, src, lsb, width } => {
            let rotation = lsb.wrapping_neg() % size.bits() as u8;
            bitfield(ext, size, rotation, width - 1) | rn(src) | rd(dst)
        }
        Inst::Funnel { size, dst, high, low, lsb } => {
            0x1380_0000 | sf(size) | sf(size) >> 9 | u32::from(lsb) << 10 | rrr(dst, high, low)
        }
        Inst::Select { op, size, cc, dst, a, b } => {
            op as u32 | sf(size) | (cc as u32) << 12 | rrr(dst, a, b)
        }
        Inst::CompareIf { cc, size, a, b, nzcv } => {
            let second = match b {
                Operand::Immediate(value) => (value as u32) << 16 | 1 << 11,
                Operand::Shifted { reg, .. } | Operand::Extended { reg, .. } => rm(reg),
            };
            0x7a40_0000 | sf(size) | second | (cc as u32) << 12 | rn(a) | u32::from(nzcv)
        }
        Inst::FloatUnary { op, size, dst, src } => {
            let to_double = u32::from(op == FloatUnaryOp::Fcvt && size == Size::S32) << 15;
            with_precision(op as u32, size) | to_double | rn(src) | rd(dst)
        }
        Inst::FloatBinary { op, size, dst, a, b } => {
            with_precision(op as u32, size) | rrr(dst, a, b)
        }
        Inst::Fused { op, size, dst, a, b, addend } => {
            op as u32 | ftype(size) | ra(addend) | rrr(dst, a, b)
        }
        Inst::Blend { dst, a, b, .. } => 0x2e60_1c00 | rrr(dst, a, b),
        Inst::FloatSelect { size, cc, dst, a, b } => {
            0x1e20_0c00 | ftype(size) | (cc as u32) << 12 | rrr(dst, a, b)
        }
        Inst::FloatCompare { size, a, b } => 0x1e20_2000 | ftype(size) | rn(a) | b.map_or(8, rm),
        Inst::Convert { op, int, float, dst, src } => {
            op as u32 | sf(int) | ftype(float) | rn(src) | rd(dst)
        }
        Inst::Csdb => super::protection::CSDB,
        Inst::Breakpoint => 0xd43e_0000,
        Inst::FloatCompareLoosely { .. }
        | Inst::FloatConstant { .. }
        | Inst::Vector(_)
        | Inst::Wide(_)
        | Inst::Atomic(_)
        | Inst::LoadStep { .. }
        | Inst::StoreStep { .. }
        | Inst::LoadPair { .. }
        | Inst::StorePair { .. } => unreachable!("the emitter expands {inst:?}"),
    }
}

fn alu(op: AluOp, size: Size, sets_flags: bool, b: Operand) -> u32 {
    /// The bits that name the operation in all of its forms.
    const OPERATION: u32 = 0x6000_0000;
    let bits = match (sets_flags, op.is_arithmetic()) {
        (false, _) => op as u32,
        (true, true) => op as u32 | 1 << 29,
        (true, false) => op as u32 | OPERATION,
    };
    match b {
        Operand::Immediate(value) => {
            let (form, field) = match op.is_arithmetic() {
                true => (0x1100_0000, immediate::arithmetic(value)),
                false => (0x1200_0000, immediate::logical(size, value)),
            };
            bits & OPERATION | form | field.expect("the immediate was found to fit") << 10
        }
        Operand::Shifted { reg, shift, amount } => {
            bits | (shift as u32) << 22 | rm(reg) | u32::from(amount) << 10
        }
        Operand::Extended { reg, ext, from, amount } => {
            bits | 1 << 21 | rm(reg) | extend_option(ext, from) | u32::from(amount) << 10
        }
    }
}

fn extend_option(ext: Extension, from: Size) -> u32 {
    (u32::from(ext == Extension::Sign) << 2 | u32::from(from.log2_bytes())) << 13
}

fn bitfield(ext: Extension, size: Size, immr: u8, imms: u8) -> u32 {
    let op = if ext == Extension::Sign { 0x1300_0000 } else { 0x5300_0000 };
    op | sf(size) | sf(size) >> 9 | u32::from(immr) << 16 | u32::from(imms) << 10
}

pub(super) fn step(dst: Reg, step: Step) -> u32 {
    match step {
        Step::Move { op, size, bits, chunk } => {
            op as u32 | sf(size) | chunk << 21 | u32::from(bits) << 5 | rd(dst)
        }
        Step::Pattern { size, value } => {
            inst(Inst::alu(AluOp::Orr, size, dst, ZR, Operand::Immediate(value)))
        }
    }
}

/// Copies a whole register of either class.
pub(super) fn copy(dst: Reg, src: Reg) -> u32 {
    match dst.class() {
        RegClass::Int => inst(Inst::alu(AluOp::Orr, Size::S64, dst, ZR, Operand::plain(src))),
        _ => 0x4ea0_1c00 | rrr(dst, src, src),
    }
}

/// The `movi` or `fmov` that makes a float, if one does.
pub(super) fn float_immediate(size: Size, dst: Reg, bits: i64) -> Option<u32> {
    match bits {
        0 => Some(0x2f00_e400 | rd(dst)),
        _ => Some(0x1e20_1000 | ftype(size) | immediate::float(size, bits)? << 13 | rd(dst)),
    }
}

/// `fccmp`: compares if the condition holds, and otherwise sets the flags to `nzcv`.
pub(super) fn float_compare_if(cc: Cc, size: Size, a: Reg, b: Reg, nzcv: u32) -> u32 {
    0x1e20_0400 | ftype(size) | rm(b) | (cc as u32) << 12 | rn(a) | nzcv
}

/// Which way an access goes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Transfer {
    Store,
    Load,
    /// Extends by the sign to 64 bits.
    LoadSigned,
}

/// What an access adds to its base register.
#[derive(Clone, Copy, Debug)]
pub(super) enum Offset {
    Fixed(i64),
    /// Added to the register itself, before the access.
    Before(i64),
    /// Added to the register itself, after the access.
    After(i64),
    Index(Index<Reg>),
}

/// A load or store of one register. `None` if the offset does not fit.
pub(super) fn access(how: Transfer, size: Size, reg: Reg, base: Reg, at: Offset) -> Option<u32> {
    let mode = match at {
        Offset::Fixed(offset) => match immediate::scaled_offset(offset, size) {
            Some(field) => 1 << 24 | field << 10,
            None => immediate::unscaled_offset(offset)? << 12,
        },
        Offset::Before(offset) => immediate::unscaled_offset(offset)? << 12 | 0xc00,
        Offset::After(offset) => immediate::unscaled_offset(offset)? << 12 | 0x400,
        Offset::Index(Index { source, ext, shift }) => {
            let from = if ext == Extension::None { Size::S64 } else { Size::S32 };
            0x0020_0800 | rm(source) | extend_option(ext, from) | u32::from(shift != 0) << 12
        }
    };
    let width = if size == Size::S128 { 1 << 23 } else { u32::from(size.log2_bytes()) << 30 };
    let kind = width | is_float(reg) << 26 | (how as u32) << 22;
    Some(0x3800_0000 | kind | mode | rn(base) | rd(reg))
}

/// A load or store of two registers, each of this size. `None` if the offset does not fit.
pub(super) fn pair(
    how: Transfer,
    size: Size,
    regs: [Reg; 2],
    base: Reg,
    at: Offset,
) -> Option<u32> {
    let (mode, offset) = match at {
        Offset::After(offset) => (1, offset),
        Offset::Fixed(offset) => (2, offset),
        Offset::Before(offset) => (3, offset),
        Offset::Index(_) => return None,
    };
    let float = is_float(regs[0]);
    let width = sf(size) >> float | quad(size) | u32::from(how == Transfer::LoadSigned) << 30;
    let kind = width | float << 26 | mode << 23 | u32::from(how != Transfer::Store) << 22;
    let offset = immediate::pair_offset(offset, size)? << 15;
    Some(0x2800_0000 | kind | offset | ra(regs[1]) | rn(base) | rd(regs[0]))
}

/// A distance in instructions, in a field of this many bits.
fn words(distance: i64, bits: u32) -> u32 {
    (distance >> 2) as u32 & ((1 << bits) - 1)
}

pub(super) fn jump(distance: i64) -> u32 {
    0x1400_0000 | words(distance, 26)
}

pub(super) fn branch(cond: Cond, distance: i64) -> u32 {
    match cond {
        Cond::Flags(cc) => 0x5400_0000 | words(distance, 19) << 5 | cc as u32,
        Cond::Any { size, reg, set } => {
            0x3400_0000 | sf(size) | u32::from(set) << 24 | words(distance, 19) << 5 | rd(reg)
        }
        Cond::Bit { reg, bit, set } => {
            let bit = u32::from(bit >> 5) << 31 | u32::from(bit & 31) << 19;
            0x3600_0000 | bit | u32::from(set) << 24 | words(distance, 14) << 5 | rd(reg)
        }
    }
}

pub(super) fn jump_to(target: Reg) -> u32 {
    0xd61f_0000 | rn(target)
}

pub(super) fn call_to(target: Reg) -> u32 {
    0xd63f_0000 | rn(target)
}

/// The address of a word at this distance.
pub(super) fn adr(dst: Reg, distance: i64) -> u32 {
    0x1000_0000 | words(distance, 19) << 5 | rd(dst)
}

/// The address of a page that a relocation fills in.
pub(super) fn adrp(dst: Reg) -> u32 {
    0x9000_0000 | rd(dst)
}

/// A load from this distance.
pub(super) fn literal(size: Size, dst: Reg, distance: i64) -> u32 {
    0x1800_0000
        | sf(size) >> 1
        | quad(size)
        | is_float(dst) << 26
        | words(distance, 19) << 5
        | rd(dst)
}
