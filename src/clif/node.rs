//! An instruction in the shape that rules match on.
//!
//! Decoding is where spellings are made one: a constant is the second operand of whatever commutes,
//! and the eleven scalar loads and stores are two nodes.

use cranelift_codegen::ir::condcodes::{CondCode, FloatCC, IntCC};
use cranelift_codegen::ir::types::{I8, I8X8, I16, I16X4, I32, I32X2, I64};
use cranelift_codegen::ir::{
    AtomicRmwOp, Constant, DataFlowGraph, Endianness, Immediate, Inst, InstructionData, MemFlags,
    Opcode, StackSlot, TrapCode, Type, Value, ValueDef,
};

/// What fills the bits above a narrow value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Extension {
    /// Anything.
    #[default]
    None,
    Zero,
    Sign,
}

impl Extension {
    /// The low `bits` of `value`, extended. Constants are held signed, so `None` is as `Sign`.
    pub fn apply(self, bits: u32, value: i64) -> i64 {
        let spare = 64 - bits.min(64);
        match self {
            Self::Zero => ((value as u64) << spare >> spare) as i64,
            Self::Sign | Self::None => value << spare >> spare,
        }
    }

    /// The instruction that extends this way. Any will do for `None`.
    pub fn opcode(self) -> Opcode {
        if self == Self::Sign { Opcode::Sextend } else { Opcode::Uextend }
    }

    /// How the opcode extends, if it is an extend.
    pub fn of(op: Opcode) -> Self {
        match op {
            Opcode::Uextend => Self::Zero,
            Opcode::Sextend => Self::Sign,
            _ => Self::None,
        }
    }
}

/// The bytes that a load or store touches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Access {
    pub addr: Value,
    pub offset: i32,
    /// The type of the bytes in memory, which the value's own type may exceed.
    pub ty: Type,
    pub flags: MemFlags,
}

/// A decoded instruction. `isle/clif.isle` describes the variants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Node {
    Opaque,
    Int { value: i64 },
    Float { bits: i64 },
    Quad { constant: Constant },
    Nullary { op: Opcode },
    Unary { op: Opcode, x: Value },
    Binary { op: Opcode, x: Value, y: Value },
    Ternary { op: Opcode, x: Value, y: Value, z: Value },
    Icmp { cc: IntCC, x: Value, y: Value },
    Fcmp { cc: FloatCC, x: Value, y: Value },
    AddOrTrap { x: Value, y: Value, code: TrapCode },
    StackAddr { slot: StackSlot, offset: i64 },
    Load { order: Endianness, ext: Extension, access: Access },
    Store { order: Endianness, x: Value, access: Access },
    AtomicLoad { access: Access },
    AtomicStore { x: Value, access: Access },
    AtomicRmw { op: AtomicRmwOp, x: Value, access: Access },
    AtomicCas { order: Endianness, expected: Value, x: Value, access: Access },
    Trap { code: TrapCode },
    CondTrap { op: Opcode, x: Value, code: TrapCode },
    Brif { x: Value },
    BrTable { x: Value, len: i64 },
    Vconst { constant: Constant },
    Shuffle { x: Value, y: Value, mask: Immediate },
    ExtractLane { x: Value, lane: i64 },
    InsertLane { x: Value, y: Value, lane: i64 },
    LoadLanes { order: Endianness, ext: Extension, access: Access },
    BigCast { x: Value },
}

impl Node {
    /// The definition of a value. That of a parameter or a second result is opaque.
    pub fn of_value(dfg: &DataFlowGraph, value: Value) -> Self {
        match dfg.value_def(value) {
            ValueDef::Result(inst, 0) => Self::of_inst(dfg, inst),
            _ => Self::Opaque,
        }
    }

    /// The same operation with its operands exchanged, if they commute.
    pub fn swapped(self) -> Option<Self> {
        match self {
            Self::Binary { op, x, y } if commutes(op) => Some(Self::Binary { op, x: y, y: x }),
            _ => None,
        }
    }

    /// Calls `found` with each value that `inst`, which this is, reads or passes on.
    #[inline]
    pub fn for_operands(self, dfg: &DataFlowGraph, inst: Inst, mut found: impl FnMut(Value)) {
        match self {
            Self::Int { .. } => {}
            Self::Unary { x, .. } | Self::Load { access: Access { addr: x, .. }, .. } => found(x),
            Self::Binary { x, y, .. }
            | Self::Icmp { x, y, .. }
            | Self::Store { x, access: Access { addr: y, .. }, .. } => {
                found(x);
                found(y);
            }
            _ => dfg.inst_values(inst).for_each(found),
        }
    }

    pub fn of_inst(dfg: &DataFlowGraph, inst: Inst) -> Self {
        Self::decode(dfg, inst, |value| is_iconst(dfg, value))
    }

    pub(super) fn decode(
        dfg: &DataFlowGraph,
        inst: Inst,
        is_iconst: impl Fn(Value) -> bool,
    ) -> Self {
        use InstructionData as Data;
        let result_type = || dfg.value_type(dfg.first_result(inst));
        let order = |flags: MemFlags| dfg.mem_flags[flags].endianness(Endianness::Little);
        let little = |flags| order(flags) == Endianness::Little;
        let cell = |addr, ty, flags| Access { addr, offset: 0, ty, flags };
        let misplaced = |x, y| is_iconst(x) && !is_iconst(y);

        match dfg.insts[inst] {
            Data::UnaryImm { imm, .. } => {
                Self::Int { value: Extension::Sign.apply(result_type().bits(), imm.bits()) }
            }
            Data::UnaryIeee16 { imm, .. } => Self::Float { bits: imm.bits().into() },
            Data::UnaryIeee32 { imm, .. } => Self::Float { bits: imm.bits().into() },
            Data::UnaryIeee64 { imm, .. } => Self::Float { bits: imm.bits() as i64 },
            Data::NullAry { opcode: op } => Self::Nullary { op },
            Data::LoadNoOffset { opcode: Opcode::Bitcast, arg: x, flags }
                if !little(flags)
                    && dfg.value_type(x).lane_count() != result_type().lane_count() =>
            {
                Self::BigCast { x }
            }
            Data::Unary { opcode: op, arg: x }
            | Data::LoadNoOffset { opcode: op @ Opcode::Bitcast, arg: x, .. } => {
                Self::Unary { op, x }
            }
            Data::Binary { opcode: op, args: [x, y] } if commutes(op) && misplaced(x, y) => {
                Self::Binary { op, x: y, y: x }
            }
            Data::Binary { opcode: op, args: [x, y] } => Self::Binary { op, x, y },
            Data::Ternary { opcode: op, args: [x, y, z] } => Self::Ternary { op, x, y, z },
            Data::IntCompare { cond, args: [x, y], .. } if misplaced(x, y) => {
                Self::Icmp { cc: cond.swap_args(), x: y, y: x }
            }
            Data::IntCompare { cond: cc, args: [x, y], .. } => Self::Icmp { cc, x, y },
            Data::FloatCompare { cond: cc, args: [x, y], .. } => Self::Fcmp { cc, x, y },
            Data::IntAddTrap { args: [x, y], code, .. } if misplaced(x, y) => {
                Self::AddOrTrap { x: y, y: x, code }
            }
            Data::IntAddTrap { args: [x, y], code, .. } => Self::AddOrTrap { x, y, code },
            Data::StackAddr { stack_slot: slot, offset, .. } => {
                Self::StackAddr { slot, offset: offset.into() }
            }
            Data::Load { opcode, arg: addr, flags, offset } => {
                let (ext, ty) = match opcode {
                    Opcode::Load => (Extension::None, result_type()),
                    Opcode::Uload8 => (Extension::Zero, I8),
                    Opcode::Sload8 => (Extension::Sign, I8),
                    Opcode::Uload16 => (Extension::Zero, I16),
                    Opcode::Sload16 => (Extension::Sign, I16),
                    Opcode::Uload32 => (Extension::Zero, I32),
                    Opcode::Sload32 => (Extension::Sign, I32),
                    Opcode::Uload8x8 => (Extension::Zero, I8X8),
                    Opcode::Sload8x8 => (Extension::Sign, I8X8),
                    Opcode::Uload16x4 => (Extension::Zero, I16X4),
                    Opcode::Sload16x4 => (Extension::Sign, I16X4),
                    Opcode::Uload32x2 => (Extension::Zero, I32X2),
                    Opcode::Sload32x2 => (Extension::Sign, I32X2),
                    _ => return Self::Opaque,
                };
                // `uload16.i16` passes the verifier, and is a plain load.
                let ext = if ty == result_type() { Extension::None } else { ext };
                let access = Access { addr, offset: offset.into(), ty, flags };
                if ty.is_vector() && ext != Extension::None {
                    Self::LoadLanes { order: order(flags), ext, access }
                } else {
                    Self::Load { order: order(flags), ext, access }
                }
            }
            Data::Store { opcode, args: [x, addr], flags, offset } => {
                let ty = match opcode {
                    Opcode::Istore8 => I8,
                    Opcode::Istore16 => I16,
                    Opcode::Istore32 => I32,
                    _ => dfg.value_type(x),
                };
                let access = Access { addr, offset: offset.into(), ty, flags };
                Self::Store { order: order(flags), x, access }
            }
            Data::UnaryConst { opcode: Opcode::Vconst, constant_handle: constant } => {
                Self::Vconst { constant }
            }
            Data::UnaryConst { constant_handle: constant, .. } => Self::Quad { constant },
            Data::Shuffle { args: [x, y], imm: mask, .. } => Self::Shuffle { x, y, mask },
            Data::BinaryImm8 { opcode: Opcode::Extractlane, arg: x, imm } => {
                Self::ExtractLane { x, lane: imm.into() }
            }
            Data::TernaryImm8 { args: [x, y], imm, .. } => {
                Self::InsertLane { x, y, lane: imm.into() }
            }
            Data::LoadNoOffset { arg: addr, flags, .. } if little(flags) => {
                Self::AtomicLoad { access: cell(addr, result_type(), flags) }
            }
            Data::StoreNoOffset { args: [x, addr], flags, .. } if little(flags) => {
                Self::AtomicStore { x, access: cell(addr, dfg.value_type(x), flags) }
            }
            Data::AtomicRmw { op, args: [addr, x], flags, .. } if little(flags) => {
                Self::AtomicRmw { op, x, access: cell(addr, result_type(), flags) }
            }
            Data::AtomicCas { args: [addr, expected, x], flags, .. } => {
                let access = cell(addr, result_type(), flags);
                Self::AtomicCas { order: order(flags), expected, x, access }
            }
            Data::Trap { code, .. } => Self::Trap { code },
            Data::CondTrap { opcode: op, arg: x, code } => Self::CondTrap { op, x, code },
            Data::Brif { arg: x, .. } => Self::Brif { x },
            Data::BranchTable { arg: x, table, .. } => {
                Self::BrTable { x, len: dfg.jump_tables[table].as_slice().len() as i64 }
            }
            _ => Self::Opaque,
        }
    }
}

/// Whether the instruction must run even if nobody reads its results.
pub(crate) fn has_effect(dfg: &DataFlowGraph, inst: Inst) -> bool {
    let data = &dfg.insts[inst];
    let op = data.opcode();
    let may_fault = || data.memflags().is_none_or(|flags| !dfg.mem_flags[flags].notrap());
    op.is_terminator()
        || op.is_call()
        || op.can_store()
        || op.can_trap()
        || op.other_side_effects()
        || op.can_load() && may_fault()
}

/// Whether the operands of an integer operation may change places.
pub(super) fn commutes(op: Opcode) -> bool {
    use Opcode::*;
    matches!(op, Iadd | Imul | Band | Bor | Bxor | Smin | Umin | Smax | Umax | Umulhi | Smulhi)
        || matches!(op, UaddOverflow | SaddOverflow | UmulOverflow | SmulOverflow)
}

fn is_iconst(dfg: &DataFlowGraph, value: Value) -> bool {
    dfg.value_def(value).inst().is_some_and(|inst| dfg.insts[inst].opcode() == Opcode::Iconst)
}

/// Whether the type is one of i8 to i64.
pub(crate) fn is_word(ty: Type) -> bool {
    matches!(ty, I8 | I16 | I32 | I64)
}
