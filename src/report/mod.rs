//! What the stages say of a function as it passes: what they did, or why they gave up.
//!
//! Values and instructions are named by their indices here, as this lies below the IR.

mod log;

pub(crate) use log::{FOLDING, Fate, Input, Log, NUMBERING, UNUSED};

/// Why a stage gave up.
#[derive(Debug)]
pub(crate) enum Failure {
    /// The function needs stock Cranelift, perhaps for the instruction of the input with this index.
    Unsupported {
        reason: String,
        origin: Option<usize>,
    },
    FrameTooLarge,
    CodeTooLarge,
    /// The register allocator's checker found fault with its answer.
    Allocation(regalloc2::checker::CheckerErrors),
    /// A fault of our own.
    Internal(String),
}
