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
//! two calls with [`Options`]. The free functions keep one for each thread. None changes `ctx.func`.
//!
//! Each version of Cranelift from 0.135 to 0.139 has a feature, such as `cranelift-0_139`, and a
//! module, such as `v0_139`. The names at the top are those of the oldest version in the build, which
//! by default is 0.135. From 0.137 on, `wrap_isa` puts extfold behind Cranelift's own calls.
//!
//! Those calls depend on nothing that was compiled before. [`define_functions`] takes a batch instead,
//! and inlines within it.
//!
//! Set Cranelift's `opt_level` to `speed`, as most folds need it. This is a whole program:
//!
//! ```
#![doc = include_str!("../examples/minimal.rs")]
//! ```

#![forbid(unsafe_code)]

extern crate alloc;

mod analysis;
mod emit;
mod frame;
mod ir;
mod isel;
mod mir;
mod opt;
mod options;
mod pipeline;
mod regalloc;
mod report;
mod settings;
mod target;
mod versions;

pub use options::Options;
pub use pipeline::Pass;
pub use versions::oldest::*;
pub use versions::*;
