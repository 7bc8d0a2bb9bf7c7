//! The passes on loops: what they compute on every trip, and how they count.

mod counter;
mod finish;
mod hoist;
mod reduce;

pub(super) use counter::{SimpleLoop, is_finite};
pub(crate) use finish::finish;
pub(crate) use hoist::hoist;
pub(crate) use reduce::reduce;
