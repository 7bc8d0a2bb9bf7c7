//! The instructions that refer to a label, and the longer forms that reach any label.

use super::abi::{SCRATCH, SECOND_SCRATCH};
use super::encode::{self, Offset, Transfer};
use super::immediate::Step;
use super::inst::{Cond, Inst, Operand};
use super::opcode::{AluOp, MoveOp};
use crate::emit;
use crate::ir::Extension;
use crate::mir::{Condition, Reg, Size};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Span {
    Jump,
    Branch(Cond),
    /// The address of a label, which may lie either way.
    Address(Reg),
    /// A load from a label after the code.
    Literal(Size, Reg),
}

impl emit::Span for Span {
    /// The reach of a jump.
    const MAX_CODE_BYTES: u32 = 1 << 27;
    const LOG2_ALIGNMENT: u8 = 2;

    fn len(self, long: bool) -> u32 {
        4 * match (self, long) {
            (Self::Jump, _) | (_, false) => 1,
            (Self::Branch(_), true) => 2,
            (Self::Address(_), true) => 3,
            (Self::Literal(..), true) => 4,
        }
    }

    fn short_reaches(self, distance: i64) -> bool {
        let reach = match self {
            Self::Jump => return true,
            Self::Branch(Cond::Bit { .. }) => 1 << 15,
            _ => 1 << 20,
        };
        (-reach..reach).contains(&distance)
    }

    fn write(self, long: bool, distance: i64, out: &mut Vec<u8>) {
        let mut put = |words: &[u32]| out.extend(words.iter().flat_map(|word| word.to_le_bytes()));
        match (self, long) {
            (Self::Jump, _) => put(&[encode::jump(distance)]),
            (Self::Branch(cond), false) => put(&[encode::branch(cond, distance)]),
            (Self::Branch(cond), true) => {
                put(&[encode::branch(cond.invert(), 8), encode::jump(distance - 4)]);
            }
            (Self::Address(dst), false) => put(&[encode::adr(dst, distance)]),
            (Self::Address(dst), true) => put(&far_address(dst, SCRATCH, distance)),
            (Self::Literal(size, dst), false) => put(&[encode::literal(size, dst, distance)]),
            (Self::Literal(size, dst), true) => {
                put(&far_address(SCRATCH, SECOND_SCRATCH, distance));
                let load = encode::access(Transfer::Load, size, dst, SCRATCH, Offset::Fixed(0));
                put(&[load.expect("every access has the offset zero")]);
            }
        }
    }

    fn pad(len: u32, out: &mut Vec<u8>) {
        out.extend(encode::NOP.to_le_bytes().into_iter().cycle().take(len as usize));
    }
}

/// `adr` takes the low 16 bits of the distance, and an add the rest, with its sign. `adrp` would not do: the
/// function's place within its page is not known.
fn far_address(dst: Reg, temp: Reg, distance: i64) -> [u32; 3] {
    let bits = (distance >> 16) as u16;
    let rest = Operand::Extended { reg: temp, ext: Extension::Sign, from: Size::S32, amount: 0 };
    [
        encode::adr(dst, distance & 0xffff),
        encode::step(temp, Step::Move { op: MoveOp::Movz, size: Size::S32, bits, chunk: 1 }),
        encode::inst(Inst::alu(AluOp::Add, Size::S64, dst, dst, rest)),
    ]
}
