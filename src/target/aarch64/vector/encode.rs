//! Vector instructions as words. Every register is physical here.

use regalloc2::RegClass;

use super::opcode::VectorShiftOp;
use super::{Arrangement, Lane, Vector, immediate};
use crate::analysis::address::Index;
use crate::frame::Frame;
use crate::ir::Extension;
use crate::mir::{Base, Memory, Reg, Size};
use crate::target::aarch64::abi::SCRATCH;
use crate::target::aarch64::emit::{Emitter, resolve};
use crate::target::aarch64::encode::{rd, rm, rn, rrr};
use crate::target::aarch64::inst::{Inst, Operand};
use crate::target::aarch64::opcode::AluOp;
use crate::target::aarch64::span::Span;

impl Emitter<'_> {
    pub fn vector(&mut self, frame: &Frame, mut inst: Vector) {
        if let Vector::Constant { dst, low, high } = inst
            && immediate::encode(low, high).is_none()
        {
            let size = if high == 0 { Size::S64 } else { Size::S128 };
            let bits = u128::from(high) << 64 | u128::from(low);
            let label = self.0.constant(bits, size.bytes() as usize);
            return self.0.span(Span::Literal(size, dst), label);
        }
        if let Some(mem) = inst.memory() {
            mem.base = Base::Reg(self.whole_address(frame, *mem));
            if let Some(code) = mem.trap {
                self.0.trap(code);
            }
        }
        self.word(word(inst));
    }

    /// The address in one register, which is all that an access to lanes takes.
    fn whole_address(&mut self, frame: &Frame, mem: Memory) -> Reg {
        let (base, offset) = resolve(frame, mem);
        match mem.index {
            None if offset == 0 => return base,
            None => self.add(SCRATCH, base, offset),
            Some(Index { source: reg, ext, shift: amount }) => {
                let from = if ext == Extension::None { Size::S64 } else { Size::S32 };
                let index = Operand::Extended { reg, ext, from, amount };
                self.inst(Inst::alu(AluOp::Add, Size::S64, SCRATCH, base, index));
            }
        }
        SCRATCH
    }
}

/// Selects sixteen bytes.
fn q(full: bool) -> u32 {
    u32::from(full) << 30
}

fn arranged(op: u32, lanes: Arrangement) -> u32 {
    op ^ u32::from(lanes.lane.log2_bytes()) << 22 | q(lanes.full)
}

impl Lane {
    fn byte(self) -> u32 {
        u32::from(self.index) << self.size.log2_bytes()
    }

    /// The `imm5` field: the index, above a one that says how wide the lane is.
    fn field(self) -> u32 {
        (self.byte() << 1 | self.size.bytes()) << 16
    }
}

/// The word of an instruction. A constant is an immediate, and an address is just its base.
pub(super) fn word(inst: Vector) -> u32 {
    let is_int = |reg: Reg| reg.class() == RegClass::Int;
    match inst {
        Vector::Unary { op, lanes, dst, src, .. } => arranged(op as u32, lanes) | rn(src) | rd(dst),
        Vector::Binary { op, lanes, dst, a, b, .. } => arranged(op as u32, lanes) | rrr(dst, a, b),
        Vector::Long { op, ext, lanes, dst, a, b, .. } => {
            arranged(op as u32, lanes) | u32::from(ext == Extension::Zero) << 29 | rrr(dst, a, b)
        }
        Vector::ByLane { op, lanes, dst, a, b, index, .. } => {
            let byte = Lane { size: lanes.lane, index }.byte();
            arranged(op as u32, lanes) | (byte >> 3) << 11 | (byte >> 2 & 1) << 21 | rrr(dst, a, b)
        }
        Vector::Shift { op, lanes, dst, src, amount, .. } => {
            use VectorShiftOp::{Shl, Sli, Sshll, Ushll};
            let (bits, amount) = (lanes.lane.bits(), u32::from(amount));
            let field = if matches!(op, Shl | Sli | Sshll | Ushll) {
                bits + amount
            } else {
                2 * bits - amount
            };
            op as u32 | q(lanes.full) | field << 16 | rn(src) | rd(dst)
        }
        Vector::Window { full, dst, low, high, start } => {
            0x2e00_0000 | q(full) | u32::from(start) << 11 | rrr(dst, low, high)
        }
        Vector::Lookup { dst, table: [first, _], indices } => {
            0x4e00_2000 | rm(indices) | rn(first) | rd(dst)
        }
        Vector::Duplicate { lanes, dst, src, index } => {
            let op = if is_int(src) { 0x0e00_0c00 } else { 0x0e00_0400 };
            op | q(lanes.full) | Lane { size: lanes.lane, index }.field() | rn(src) | rd(dst)
        }
        Vector::Insert { to, dst, src, index, .. } => {
            let from = Lane { index, ..to };
            let op = if is_int(src) { 0x4e00_1c00 } else { 0x6e00_0400 | from.byte() << 11 };
            op | to.field() | rn(src) | rd(dst)
        }
        Vector::Extract { from, ext, dst, src } => {
            let op = match (is_int(dst), ext) {
                (false, _) => 0x5e00_0400,
                (true, Extension::Sign) => 0x4e00_2c00,
                (true, _) => 0x0e00_3c00 | q(from.size == Size::S64),
            };
            op | from.field() | rn(src) | rd(dst)
        }
        Vector::Constant { dst, low, high } => {
            immediate::encode(low, high).expect("the emitter loads other constants") | rd(dst)
        }
        Vector::LoadAll { full, dst, mem } => {
            0x0d40_c000 | q(full) | u32::from(mem.size.log2_bytes()) << 10 | base(mem) | rd(dst)
        }
        Vector::LoadLane { dst, index, mem, .. } => 1 << 22 | lane_access(index, mem) | rd(dst),
        Vector::StoreLane { src, index, mem } => lane_access(index, mem) | rd(src),
    }
}

fn base(mem: Memory) -> u32 {
    match mem.base {
        Base::Reg(base) => rn(base),
        _ => unreachable!("the emitter puts the address in a register"),
    }
}

fn lane_access(index: u8, mem: Memory) -> u32 {
    let width = [0, 0x4000, 0x8000, 0x8400][usize::from(mem.size.log2_bytes())];
    let byte = Lane { size: mem.size, index }.byte();
    0x0d00_0000 | q(byte >= 8) | width | (byte & 7) << 10 | base(mem)
}
