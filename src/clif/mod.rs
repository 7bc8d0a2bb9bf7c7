//! CLIF as the passes and the rules see it.

mod editor;
mod flow;
mod graph;
mod labels;
mod node;
mod numbering;
mod order;
mod prelude;
mod uses;
mod vectors;

pub(crate) use editor::Editor;
pub(crate) use flow::{Edge, Flow};
pub(crate) use graph::{Graph, table};
pub(crate) use labels::labels_of;
pub(crate) use node::{Access, Extension, Node, has_effect, is_word};
pub(crate) use order::{Loop, Order};
pub(crate) use prelude::Prelude;
pub(crate) use uses::Uses;
pub(crate) use vectors::{Bytes, Vectors};

/// The names that compiled ISLE expects to find, whichever unit it is.
#[allow(unused_imports, reason = "no unit needs all of them")]
pub(crate) mod isle {
    pub(crate) use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
    pub(crate) use cranelift_codegen::ir::types::*;
    pub(crate) use cranelift_codegen::ir::{
        AtomicRmwOp, Constant, Endianness, Immediate, Inst, LibCall, Opcode, StackSlot, TrapCode,
        Value,
    };

    pub(crate) use super::{Access, Bytes, Extension, Node, Prelude, Vectors};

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
            use crate::clif::isle::*;
            include!(concat!(env!("OUT_DIR"), "/", $unit, ".rs"));
        }
    };
}
pub(crate) use include_rules;
