//! The second half of the backend, as far as the targets share it: from CLIF to bytes.

mod abi;
mod allocate;
mod assembly;
mod buffer;
mod code;
mod constants;
mod emit;
mod extends;
mod flags;
mod frame;
mod guards;
mod labels;
mod layout;
mod lower;
mod memory;
mod reg;
mod spills;
mod target;
mod upper;

pub(crate) use abi::{Convention, Pairs, Placement, Slots};
pub(crate) use allocate::allocate;
pub(crate) use assembly::{Assembly, Label, Span};
pub(crate) use code::{Call, Callee, Code, Exit, Inst, Marker, Op, Special, Symbol, TailCall};
pub(crate) use constants::hoist_constants;
pub(crate) use emit::emit;
pub(crate) use extends::drop_free_extends;
pub(crate) use flags::reuse_flags;
pub(crate) use frame::{Frame, RECORD_BYTES};
pub(crate) use guards::{Guards, Probes, StackLimit};
pub(crate) use layout::lay_out;
pub(crate) use lower::{Limb, Lowering, Pair, Sinkable, Test, lower};
pub(crate) use memory::{Area, Base, Memory, Size};
pub(crate) use reg::{Reg, Role, Visitor};
pub(crate) use spills::tidy_spills;
pub(crate) use target::{Condition, Effects, Instruction, Target};
pub(crate) use upper::Upper;
