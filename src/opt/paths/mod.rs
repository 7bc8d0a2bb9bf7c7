//! The passes that copy blocks, so that each copy can make use of how it is reached.

mod copies;
mod peel;
mod thread;
mod unroll;
mod unswitch;

pub(super) use copies::{MAX_LOOPS, may_copy_loops};
pub(crate) use peel::peel;
pub(crate) use thread::thread;
pub(crate) use unroll::unroll;
pub(crate) use unswitch::unswitch;
