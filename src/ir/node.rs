//! An instruction in the shape that rules match on.

use super::types::{F16, F32};
use super::{
    Access, AtomicRmwOp, Constant, Endianness, FloatCC, Inst, IntCC, Opcode, Origin, StackSlot,
    TrapCode, Type, Value,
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

/// Operands that lie in the function's pool.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct List {
    pub(super) start: u32,
    pub(super) len: u32,
}

/// What defines a value. `isle/clif.isle` describes the variants that rules match.
///
/// A constant is the second operand of whatever commutes, and of an `icmp`. The destinations of a
/// branch are the [edges](super::Function::edges) of its block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Node {
    /// What rules see where they are not to look.
    Opaque,
    /// A value whose uses have been given to another.
    Alias {
        to: Value,
    },
    Param {
        position: u32,
    },
    /// A result other than the first. Those of an instruction directly follow it in the array.
    Result {
        of: Inst,
    },

    Int {
        value: i64,
    },
    Float {
        bits: i64,
    },
    Quad {
        constant: Constant,
    },
    /// One of 256 bits has the bytes twice.
    Vconst {
        constant: Constant,
    },
    StackAddr {
        slot: StackSlot,
        offset: i64,
    },
    /// The address of one of the function's symbols.
    Symbol {
        op: Opcode,
        symbol: u32,
    },

    Nullary {
        op: Opcode,
    },
    Unary {
        op: Opcode,
        x: Value,
    },
    Binary {
        op: Opcode,
        x: Value,
        y: Value,
    },
    Ternary {
        op: Opcode,
        x: Value,
        y: Value,
        z: Value,
    },
    Icmp {
        cc: IntCC,
        x: Value,
        y: Value,
    },
    Fcmp {
        cc: FloatCC,
        x: Value,
        y: Value,
    },
    AddOrTrap {
        x: Value,
        y: Value,
        code: TrapCode,
    },
    CondTrap {
        op: Opcode,
        x: Value,
        code: TrapCode,
    },
    BigCast {
        x: Value,
    },
    Shuffle {
        x: Value,
        y: Value,
        mask: Constant,
    },
    ExtractLane {
        x: Value,
        lane: i64,
    },
    InsertLane {
        x: Value,
        y: Value,
        lane: i64,
    },

    Load {
        order: Endianness,
        ext: Extension,
        access: Access,
    },
    LoadLanes {
        order: Endianness,
        ext: Extension,
        access: Access,
    },
    Store {
        order: Endianness,
        x: Value,
        access: Access,
    },
    AtomicLoad {
        access: Access,
    },
    AtomicStore {
        x: Value,
        access: Access,
    },
    AtomicRmw {
        op: AtomicRmwOp,
        x: Value,
        access: Access,
    },
    AtomicCas {
        order: Endianness,
        expected: Value,
        x: Value,
        access: Access,
    },
    /// Of one of the function's callees.
    Call {
        op: Opcode,
        callee: u32,
        args: List,
    },
    /// A result of the `try_call` that has returned to this block, or a payload of its exception.
    Arrival {
        index: u32,
    },
    /// Where one of the handlers of a `try_call` starts, which therefore must not be copied.
    HandlerAddress {
        call: Origin,
        handler: u32,
    },

    Jump,
    Brif {
        x: Value,
    },
    BrTable {
        x: Value,
        len: i64,
    },
    Return {
        args: List,
    },
    Trap {
        code: TrapCode,
    },
}

/// Evaluates `$each` with `$operand` bound to each operand that `$node` holds itself, in CLIF's
/// order, and `$listed` with `$list` bound to the list that holds any others.
macro_rules! visit_operands {
    ($node:expr, $operand:ident => $each:expr, $list:ident => $listed:expr) => {{
        use $crate::ir::{Access, Node};
        macro_rules! visit {
            ($value:ident) => {{
                let $operand = $value;
                $each
            }};
        }
        match $node {
            Node::Unary { x, .. }
            | Node::BigCast { x }
            | Node::CondTrap { x, .. }
            | Node::ExtractLane { x, .. }
            | Node::Load { access: Access { addr: x, .. }, .. }
            | Node::LoadLanes { access: Access { addr: x, .. }, .. }
            | Node::AtomicLoad { access: Access { addr: x, .. } }
            | Node::Brif { x }
            | Node::BrTable { x, .. } => visit!(x),
            Node::Binary { x, y, .. }
            | Node::Icmp { x, y, .. }
            | Node::Fcmp { x, y, .. }
            | Node::AddOrTrap { x, y, .. }
            | Node::Shuffle { x, y, .. }
            | Node::InsertLane { x, y, .. }
            | Node::Store { x, access: Access { addr: y, .. }, .. }
            | Node::AtomicStore { x, access: Access { addr: y, .. } }
            | Node::AtomicRmw { x: y, access: Access { addr: x, .. }, .. } => {
                visit!(x);
                visit!(y);
            }
            Node::Ternary { x, y, z, .. }
            | Node::AtomicCas { expected: y, x: z, access: Access { addr: x, .. }, .. } => {
                visit!(x);
                visit!(y);
                visit!(z);
            }
            Node::Call { args: $list, .. } | Node::Return { args: $list } => $listed,
            _ => {}
        }
    }};
}
pub(super) use visit_operands;

impl Node {
    /// The opcode of this node, if its value has the type.
    #[inline]
    pub fn opcode(&self, ty: Type) -> Opcode {
        match *self {
            Self::Opaque | Self::Alias { .. } | Self::Param { .. } | Self::Result { .. } => {
                Opcode::Nop
            }
            Self::Symbol { op, .. }
            | Self::Nullary { op }
            | Self::Unary { op, .. }
            | Self::Binary { op, .. }
            | Self::Ternary { op, .. }
            | Self::CondTrap { op, .. }
            | Self::Call { op, .. } => op,
            Self::Int { .. } => Opcode::Iconst,
            Self::Float { .. } if ty == F16 => Opcode::F16const,
            Self::Float { .. } if ty == F32 => Opcode::F32const,
            Self::Float { .. } => Opcode::F64const,
            Self::Quad { .. } => Opcode::F128const,
            Self::Vconst { .. } => Opcode::Vconst,
            Self::StackAddr { .. } => Opcode::StackAddr,
            Self::Icmp { .. } => Opcode::Icmp,
            Self::Fcmp { .. } => Opcode::Fcmp,
            Self::AddOrTrap { .. } => Opcode::UaddOverflowTrap,
            Self::BigCast { .. } => Opcode::Bitcast,
            Self::Shuffle { .. } => Opcode::Shuffle,
            Self::ExtractLane { .. } => Opcode::Extractlane,
            Self::InsertLane { .. } => Opcode::Insertlane,
            Self::Load { .. } | Self::LoadLanes { .. } => Opcode::Load,
            Self::Store { .. } => Opcode::Store,
            Self::AtomicLoad { .. } => Opcode::AtomicLoad,
            Self::AtomicStore { .. } => Opcode::AtomicStore,
            Self::AtomicRmw { .. } => Opcode::AtomicRmw,
            Self::AtomicCas { .. } => Opcode::AtomicCas,
            Self::Arrival { .. } => Opcode::Arrival,
            Self::HandlerAddress { .. } => Opcode::GetExceptionHandlerAddress,
            Self::Jump => Opcode::Jump,
            Self::Brif { .. } => Opcode::Brif,
            Self::BrTable { .. } => Opcode::BrTable,
            Self::Return { .. } => Opcode::Return,
            Self::Trap { .. } => Opcode::Trap,
        }
    }

    /// The same operation with its operands exchanged, if they commute.
    #[inline]
    pub fn swapped(self) -> Option<Self> {
        match self {
            Self::Binary { op, x, y } if op.commutes() => Some(Self::Binary { op, x: y, y: x }),
            _ => None,
        }
    }

    /// The access of a load or store that is not atomic.
    #[inline]
    pub fn access(&self) -> Option<Access> {
        match *self {
            Self::Load { access, .. }
            | Self::LoadLanes { access, .. }
            | Self::Store { access, .. } => Some(access),
            _ => None,
        }
    }

    /// The same with each operand replaced, but for those in a list.
    #[inline]
    pub fn map_operands(mut self, mut map: impl FnMut(Value) -> Value) -> Self {
        let mut replace = |operand: &mut Value| *operand = map(*operand);
        visit_operands!(&mut self, operand => replace(operand), _list => ());
        self
    }
}
