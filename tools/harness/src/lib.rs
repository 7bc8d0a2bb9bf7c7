//! Runs and disassembles compiled Cranelift functions, whichever backend compiled them.
//!
//! Add functions to a [`Program`], then [`run`](Program::run) a batch of [`Call`]s. The batch runs
//! in a child process, under `qemu-user` if the architecture is not the host's, so nothing that
//! the code does can harm the caller.

mod arch;
mod clock;
mod disassemble;
mod link;
mod panic;
mod program;
mod runner;
mod runtime;
mod trampoline;

pub use arch::{Arch, configure};
pub use clock::cpu_time;
pub use disassemble::Listing;
pub use panic::catch_panic;
pub use program::{Call, Compile, DATA_ADDRESS, DATA_UNIT, Exit, FunctionId, Outcome, Program};
pub use runtime::Routine;
