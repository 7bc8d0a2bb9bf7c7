//! All that knows Cranelift: the entry points, the way in from CLIF and the way out to a
//! `CompiledCode`, and falling back to stock.

mod backend;
mod error;
mod export;
mod fallback;
mod hints;
mod import;
mod report;
mod settings;
mod unwind;

pub use backend::{Backend, Compiled, compile, define_function};
pub use error::Error;
pub use hints::Hints;
pub use report::{Extend, Fallback, Fold, Report};
#[cfg(feature = "object")]
pub use unwind::add_unwind_info;
