//! A machine-code backend for Cranelift IR on x86-64 and AArch64 that folds sign and zero extends
//! into loads and addressing modes.
//!
//! An embedder changes one call:
//!
//! | Stock Cranelift | extfold |
//! |---|---|
//! | `module.define_function(id, &mut ctx)` | [`define_function`]`(&mut module, id, &mut ctx)` |
//! | `ctx.compile(isa, &mut ctrl_plane)` | [`compile`]`(&mut ctx, isa)` |
//!
//! Both return the [`Compiled`] code with a [`Report`]. A function that extfold does not support
//! is compiled by stock Cranelift, whole, and the report says why. A [`Backend`] offers the same
//! two calls with [`Options`], and keeps its buffers from one function to the next.
//!
//! Set Cranelift's `opt_level` to `speed`, as most folds need it. This is a whole program:
//!
//! ```
#![doc = include_str!("../examples/minimal.rs")]
//! ```

#![forbid(unsafe_code)]

extern crate alloc;

mod aarch64;
mod address;
mod backend;
mod branches;
mod checks;
mod clif;
mod combine;
mod error;
mod facts;
mod hints;
mod loads;
mod loops;
mod machine;
mod options;
mod params;
mod passes;
mod report;
mod schedule;
mod support;
mod switches;
mod tidy;
#[cfg(feature = "object")]
mod unwind;
mod x64;

pub use cranelift_codegen;
pub use cranelift_module;

pub use backend::{Backend, Compiled, compile, define_function};
pub use error::Error;
pub use hints::Hints;
pub use options::{Options, Pass};
pub use report::{Extend, Fallback, Fold, Report};
#[cfg(feature = "object")]
pub use unwind::add_unwind_info;
