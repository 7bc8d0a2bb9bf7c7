//! Machine code as both targets share it, before and after register allocation, and its passes.

mod abi;
mod check;
mod code;
mod frequency;
mod live;
mod memory;
mod passes;
mod reg;
mod rename;
mod target;
mod upper;

pub(crate) use abi::{
    Convention, Location, Locations, Pairs, Passing, Placement, Slots, Throws, class_of, returns_of,
};
pub(crate) use check::{Meaning, check_allocated, check_form, has_classes};
pub(crate) use code::{
    Block, Call, Callee, Code, Exit, Fixed, Inst, Labelled, Loop, Marker, Op, Special, TailCall,
};
pub(crate) use frequency::{estimate_frequencies, mark_unlikely, shares};
pub(crate) use live::{Regs, Touched, retain_backwards};
pub(crate) use memory::{
    Area, Base, LOG2_STACK_ALIGNMENT, Memory, SLOT_BYTES, Size, excess_alignment,
};
pub(crate) use passes::*;
pub(crate) use reg::{Place, Reg, Role, Visitor, place, places, preg};
pub(crate) use target::{Condition, Effects, Instruction, Poll, Target};
pub(crate) use upper::Upper;
