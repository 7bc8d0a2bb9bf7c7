//! The passes on machine code that both targets share.

mod constants;
mod copies;
mod extends;
mod flags;
mod repeats;
mod spills;
mod twins;
mod wrap;

pub(crate) use constants::hoist_constants;
pub(crate) use copies::tidy_copies;
pub(crate) use extends::drop_free_extends;
pub(crate) use flags::reuse_flags;
pub(crate) use repeats::drop_repeats;
pub(crate) use spills::tidy_spills;
pub(crate) use twins::merge_twins;
pub(crate) use wrap::{plan_wrapping, wrap};
