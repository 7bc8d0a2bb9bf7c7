//! The address matcher: one for both targets, which only say what they can encode.

mod mode;
mod split;

pub(crate) use mode::{Base, Index, Mode, Reach, Shape, match_mode};
