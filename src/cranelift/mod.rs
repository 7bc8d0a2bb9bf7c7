//! All that knows Cranelift: the entry points, the way in from CLIF and the way out to a
//! `CompiledCode`, and falling back to stock.
//!
//! This folder is compiled once for each version in the build. So a file takes Cranelift's crates
//! from `super`, and its neighbours too, never from `crate`.

mod backend;
mod batch;
mod differences;
mod error;
mod export;
mod fallback;
mod hints;
mod import;
mod inline;
mod report;
mod settings;
mod stack_maps;
mod unwind;

use cranelift_codegen::ir;

use super::{MINOR, cranelift_codegen, cranelift_module};
pub use backend::{Backend, Compiled, compile, define_function};
pub use batch::define_functions;
pub use error::Error;
pub use hints::Hints;
pub use report::{Call, Extend, Fallback, Fold, Remark, Report};

since! { 136: { mod sites; } else { mod mirror; } }

since! { 137: {
    mod wrapper;
    pub use wrapper::{wrap_isa, wrap_isa_with};
}}

fn instructions(func: &ir::Function) -> impl Iterator<Item = ir::Inst> {
    func.layout.blocks().flat_map(|block| func.layout.block_insts(block))
}
