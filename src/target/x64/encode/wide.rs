//! The instructions that only i128 needs.

use super::Encoder;
use crate::mir::Size;
use crate::target::x64::inst::{AluOp, Operand};
use crate::target::x64::wide::{Wide, Word};

impl Encoder<'_> {
    pub(super) fn wide(&mut self, inst: Wide) {
        match inst {
            Wide::DoubleShift { left, dst, b, count, .. } => {
                self.double_shift(left, dst.encoding(), b.encoding(), count);
            }
            Wide::Compare { difference, a: [low, _], b } => {
                self.cmp(Size::S64, Operand::Reg(low), b[0].operand());
                self.alu(AluOp::Sbb, Size::S64, Operand::Reg(difference), b[1].operand());
            }
        }
    }

    /// The assembler lacks `shrd`, so both are made here. They differ in one bit.
    fn double_shift(&mut self, left: bool, dst: u8, src: u8, count: Word) {
        let rex = 0x48 | src >> 3 << 2 | dst >> 3;
        let opcode = if left { 0xa4 } else { 0xac };
        let modrm = 0xc0 | (src & 7) << 3 | dst & 7;
        match count {
            Word::Imm(count) => self.asm.put(&[rex, 0x0f, opcode, modrm, count as u8]),
            Word::Reg(_) => self.asm.put(&[rex, 0x0f, opcode | 1, modrm]),
        }
    }
}
