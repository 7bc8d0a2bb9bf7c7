//! The address matcher: one for both targets, which only say what they can encode.
//!
//! One set of rules takes a step into an address. [`promote`] uses them with facts, to rewrite CLIF;
//! [`match_mode`] uses them without, to fill an addressing mode during lowering.

mod cost;
mod form;
mod mode;
mod promote;
mod split;

pub(crate) use cost::{extends_for_free, stride_cost};
pub(crate) use form::{Form, Term, form_within};
pub(crate) use mode::{Base, Index, Mode, Reach, Shape, match_mode};
pub(crate) use promote::{build, promote};
