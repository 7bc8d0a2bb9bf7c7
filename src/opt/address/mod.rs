//! Takes addresses apart with the help of facts, and builds them again in a cheaper form.

mod cost;
mod form;
mod promote;

pub(super) use cost::{Scaling, extends_for_free, stride_cost};
pub(super) use form::{Form, Term, form_within};
pub(super) use promote::build;
pub(crate) use promote::promote;
