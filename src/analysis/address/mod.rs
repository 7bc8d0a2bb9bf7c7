//! The address matcher: one for both targets, which only say what they can encode.
//!
//! One set of rules takes a step into an address. The optimizer uses them with facts, to rebuild
//! addresses; [`match_mode`] uses them without, to fill an addressing mode during selection.

mod mode;
mod split;

pub(crate) use mode::{Base, Index, Mode, Reach, Shape, match_mode};
pub(crate) use split::{Step, split};
