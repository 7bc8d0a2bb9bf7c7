//! Unwind info, in the form that Cranelift's encoders take and as a section of an object.

#[cfg(feature = "object")]
mod object;
mod steps;

#[cfg(feature = "object")]
pub use object::add_unwind_info;
pub(super) use steps::correct_unwind_info;
