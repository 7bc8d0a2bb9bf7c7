//! What can be worked out about a function without changing what it does.

pub(crate) mod address;
mod dominators;
pub(crate) mod facts;
mod flow;
mod graph;
mod loops;
mod memory;
mod order;
mod seldom;

pub(crate) use dominators::Dominators;
pub(crate) use flow::Flow;
pub(crate) use graph::Graph;
pub(crate) use memory::{Memory, Source, base_and_offset, may_overlap};
pub(crate) use order::{Loop, Order};
pub(crate) use seldom::seldom_blocks;

/// How often a loop is taken to repeat.
pub(crate) const TRIPS: f32 = (1 << LOG2_TRIPS) as f32;
pub(crate) const LOG2_TRIPS: u8 = 3;
