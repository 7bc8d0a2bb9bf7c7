//! Turns a [`Node`] back into Cranelift's form of an instruction.

use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
use cranelift_codegen::ir::types::{F32, I8, I16};
use cranelift_codegen::ir::{Endianness, InstructionData, MemFlagsData, Opcode, Type};

use super::Editor;
use crate::clif::{Access, Extension, Node};

impl Editor<'_> {
    /// The flags of a new `bitcast`: of scalars, and of vectors. The function's table of flags
    /// must hold both, or have room for them.
    pub const CASTS: [MemFlagsData; 2] =
        [MemFlagsData::new(), MemFlagsData::new().with_endianness(Endianness::Little)];

    /// An access has the byte order of its flags.
    pub(super) fn encode(&mut self, ty: Type, node: Node) -> InstructionData {
        use InstructionData as Data;
        let by_size = |size: Type, [byte, half, word]: [Opcode; 3]| match size {
            I8 => byte,
            I16 => half,
            _ => word,
        };
        match node {
            Node::Int { value } => {
                let imm = Extension::Zero.apply(ty.bits(), value).into();
                Data::UnaryImm { opcode: Opcode::Iconst, imm }
            }
            Node::Float { bits } if ty == F32 => {
                Data::UnaryIeee32 { opcode: Opcode::F32const, imm: Ieee32::with_bits(bits as u32) }
            }
            Node::Float { bits } => {
                Data::UnaryIeee64 { opcode: Opcode::F64const, imm: Ieee64::with_bits(bits as u64) }
            }
            Node::Unary { op: opcode @ Opcode::Bitcast, x: arg } => {
                let has_lanes = ty.is_vector() || self.ty(arg).is_vector();
                let flags =
                    self.func.dfg.mem_flags.insert_unchecked(Self::CASTS[usize::from(has_lanes)]);
                Data::LoadNoOffset { opcode, arg, flags }
            }
            Node::Unary { op: opcode, x: arg } => Data::Unary { opcode, arg },
            Node::Binary { op: opcode, x, y } => Data::Binary { opcode, args: [x, y] },
            Node::Ternary { op: opcode, x, y, z } => Data::Ternary { opcode, args: [x, y, z] },
            Node::Icmp { cc: cond, x, y } => {
                Data::IntCompare { opcode: Opcode::Icmp, cond, args: [x, y] }
            }
            Node::Fcmp { cc: cond, x, y } => {
                Data::FloatCompare { opcode: Opcode::Fcmp, cond, args: [x, y] }
            }
            Node::Load { ext, access: Access { addr, offset, ty: size, flags }, .. } => {
                use Opcode::{Sload8, Sload16, Sload32, Uload8, Uload16, Uload32};
                let opcode = match ext {
                    _ if size == ty => Opcode::Load,
                    Extension::Sign => by_size(size, [Sload8, Sload16, Sload32]),
                    _ => by_size(size, [Uload8, Uload16, Uload32]),
                };
                Data::Load { opcode, arg: addr, flags, offset: offset.into() }
            }
            Node::Store { x, access: Access { addr, offset, ty: size, flags }, .. } => {
                use Opcode::{Istore8, Istore16, Istore32, Store};
                let opcode =
                    if size == ty { Store } else { by_size(size, [Istore8, Istore16, Istore32]) };
                Data::Store { opcode, args: [x, addr], flags, offset: offset.into() }
            }
            Node::Vconst { constant: constant_handle } => {
                Data::UnaryConst { opcode: Opcode::Vconst, constant_handle }
            }
            Node::Shuffle { x, y, mask: imm } => {
                Data::Shuffle { opcode: Opcode::Shuffle, args: [x, y], imm }
            }
            Node::ExtractLane { x: arg, lane } => {
                Data::BinaryImm8 { opcode: Opcode::Extractlane, arg, imm: lane as u8 }
            }
            Node::LoadLanes { ext, access: Access { addr, offset, ty: size, flags }, .. } => {
                use Opcode::{Sload8x8, Sload16x4, Sload32x2, Uload8x8, Uload16x4, Uload32x2};
                let opcode = match ext {
                    Extension::Sign => by_size(size.lane_type(), [Sload8x8, Sload16x4, Sload32x2]),
                    _ => by_size(size.lane_type(), [Uload8x8, Uload16x4, Uload32x2]),
                };
                Data::Load { opcode, arg: addr, flags, offset: offset.into() }
            }
            _ => unreachable!("no pass builds {node:?}"),
        }
    }
}
