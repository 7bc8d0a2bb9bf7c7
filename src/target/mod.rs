//! The targets: their instructions, costs, conventions and encoders, and the glue of their rules.

mod aarch64;
#[cfg(test)]
mod llvm_mc;
mod x64;

pub(crate) use aarch64::AArch64;
pub(crate) use x64::X64;
