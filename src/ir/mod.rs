//! The IR: a function in SSA form with block parameters, under CLIF's opcode names.
//!
//! Instructions lie in one flat array, already in the shape that rules match on. An instruction
//! and its first result are one [`Value`]; parameters, further results and constants are entries
//! of the same array. Constants are interned and stand in no block.

mod conditions;
mod edges;
mod edit;
mod entity;
mod function;
mod linkage;
mod memory;
mod node;
mod opcode;
mod pool;
mod prelude;
mod print;
mod signature;
mod sites;
mod spelling;
pub(crate) mod types;
mod vectors;
mod verify;

pub(crate) use conditions::{FloatCC, IntCC};
pub(crate) use entity::{
    Block, Constant, Edge, Entity, Inst, Origin, Set, SigRef, StackSlot, Table, Value, ValueLabel,
};
pub(crate) use function::{Function, Marks, Slot, SourceLoc, StackLimit};
pub(crate) use linkage::{Callee, LibCall, Name, Symbol};
pub(crate) use memory::{Access, AtomicRmwOp, Endianness, MemFlags, Region, TrapCode};
pub(crate) use node::{Extension, List, Node};
pub(crate) use opcode::{Opcode, with_opcodes};
pub(crate) use pool::{Pool, Pooled};
pub(crate) use prelude::Prelude;
pub(crate) use signature::{AbiParam, ArgumentPurpose, CallConv, Signature};
pub(crate) use sites::{Clause, Root, Site};
pub(crate) use types::{Type, is_word};
pub(crate) use vectors::{Bytes, Vectors};

/// The names that compiled ISLE expects to find, whichever unit it is.
#[allow(unused_imports, reason = "no unit needs all of them")]
pub(crate) mod isle {
    pub(crate) use super::types::*;
    pub(crate) use super::{
        Access, AtomicRmwOp, Bytes, Constant, Endianness, Extension, FloatCC, Inst, IntCC, LibCall,
        Node, Opcode, Prelude, StackSlot, TrapCode, Value, Vectors,
    };

    pub(crate) type Unit = ();

    pub(crate) const INTEGER_OVERFLOW: TrapCode = TrapCode::INTEGER_OVERFLOW;
    pub(crate) const INTEGER_DIVISION_BY_ZERO: TrapCode = TrapCode::INTEGER_DIVISION_BY_ZERO;
    pub(crate) const BAD_CONVERSION_TO_INTEGER: TrapCode = TrapCode::BAD_CONVERSION_TO_INTEGER;
}

/// Declares the module `rules`, which holds the compiled ISLE unit of this name. The calling module
/// supplies the context type `C` and the unit's own types.
macro_rules! include_rules {
    ($unit:literal) => {
        #[allow(warnings, clippy::all, reason = "generated code")]
        pub(super) mod rules {
            use crate::ir::isle::*;
            include!(concat!(env!("OUT_DIR"), "/", $unit, ".rs"));
        }
    };
}
pub(crate) use include_rules;
