//! What is known of integer values: their bits and ranges, which bits are read, and which
//! operations cannot wrap.
//!
//! A fact belongs to a value at a place: a check tells nothing above it. The analyses are sound but
//! incomplete, since each gives up at a named bound, and giving up only ever loses a fold.

#[cfg(test)]
mod claims;
mod demand;
mod fact;
mod guards;
mod query;
mod speculation;
mod terms;
#[cfg(test)]
mod tests;
mod transfer;

pub(crate) use demand::Demand;
pub(crate) use fact::Fact;
pub(crate) use query::{Facts, NoWrap, Place, Query};
pub(crate) use speculation::{Speculation, Trust};
pub(crate) use terms::Known;
