//! What the assembler crate lacks: the 256-bit forms, and a few operations. Each is encoded as one
//! that differs from it only in its opcode or in a bit of its VEX prefix, and then corrected.

use super::{Encoder, Simd};
use crate::mir::Reg;
use crate::target::x64::inst::Operand;

const VZEROUPPER: [u8; 3] = [0xc5, 0xf8, 0x77];
/// The first bytes of the two VEX prefixes, and two bits of their last.
const SHORT_VEX: u8 = 0xc5;
const LONG_VEX: u8 = 0xc4;
const VEX_L: u8 = 1 << 2;
const VEX_W: u8 = 1 << 7;
/// What an SSE opcode follows.
const ESCAPE: u8 = 0x0f;

impl Encoder<'_> {
    /// Encodes the operation, for 256 bits if [`Self::is_double`].
    pub(super) fn simd(&mut self, op: Simd, dst: Reg, a: Reg, b: Operand, imm: u8) {
        use Simd::{Pbroadcastb, Pbroadcastd, Pbroadcastq, Pbroadcastw};
        let (start, is_double) = (self.asm.fixed_len(), self.is_double);
        // These read one lane, however many they fill.
        self.is_double &= !matches!(op, Pbroadcastb | Pbroadcastw | Pbroadcastd | Pbroadcastq);
        match (op, b) {
            // It names its result where its stand-in names the source.
            (Simd::Extracti128, Operand::Reg(src)) => {
                self.listed(op, src, a, Operand::Reg(dst), imm)
            }
            _ => self.listed(op, dst, a, b, imm),
        }
        self.is_double = is_double;
        let (opcode, bits) = match op {
            Simd::Psadbw => (Some(0xf6), 0),
            Simd::Permq => (Some(0x00), VEX_L | VEX_W),
            Simd::Inserti128 => (Some(0x38), VEX_L),
            Simd::Extracti128 => (Some(0x39), VEX_L),
            _ if is_double => (None, 0),
            _ => return,
        };
        correct(self.asm.bytes_since(start), opcode, bits | if is_double { VEX_L } else { 0 });
    }

    /// Encodes the 256-bit form of what `single` encodes.
    pub(super) fn doubled(&mut self, single: impl FnOnce(&mut Self)) {
        let start = self.asm.fixed_len();
        single(self);
        correct(self.asm.bytes_since(start), None, VEX_L);
    }

    /// Code without AVX runs slowly while the upper halves are in use. No value is in one at a call
    /// or a return.
    pub(super) fn clear_upper_halves(&mut self) {
        if self.has_doubles() {
            self.asm.put(&VZEROUPPER);
        }
    }

    /// Whether any register of the function may hold 256 bits.
    pub(super) fn has_doubles(&self) -> bool {
        self.frame.is_some_and(|frame| frame.has_doubles)
    }
}

/// Sets bits in the last byte of the instruction's VEX prefix, and may give it another opcode.
fn correct(inst: &mut [u8], opcode: Option<u8>, bits: u8) {
    let last = match inst[0] {
        SHORT_VEX => 1,
        LONG_VEX => 2,
        _ => {
            assert_eq!(bits, 0, "only a VEX prefix has these bits");
            inst.iter().position(|&byte| byte == ESCAPE).expect("it is an SSE instruction")
        }
    };
    inst[last] |= bits;
    inst[last + 1] = opcode.unwrap_or(inst[last + 1]);
}
