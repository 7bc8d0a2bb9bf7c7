//! Tests extfold on generated input, against stock Cranelift and Cranelift's interpreter.
//!
//! A [`Campaign`] generates functions, runs them three ways, and shrinks those that differ.
//! [`large`] builds the functions of the size tests and of the scaling benchmark, and
//! [`spectre`] checks that guards survive.

mod campaign;
mod case;
mod census;
mod check;
mod filetest;
mod generate;
mod interpret;
pub mod large;
mod promise;
mod settings;
mod shrink;
pub mod spectre;
mod tally;

pub use campaign::{Campaign, Compilers};
pub use census::Feature;
pub use tally::Tally;
