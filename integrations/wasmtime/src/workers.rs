//! Spreads work over threads, and over copies of this program.

use std::process::{Command, Output};
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};

/// Does the work for each item, on all processors. Stops at an error.
pub fn for_each<T>(
    items: impl Iterator<Item = T> + Send,
    work: impl Fn(T) -> Result<()> + Sync,
) -> Result<()> {
    let queue = Mutex::new(items);
    let next = || queue.lock().unwrap().next();
    let threads = std::thread::available_parallelism()?.get();
    std::thread::scope(|scope| {
        let start = |_| scope.spawn(|| std::iter::from_fn(next).try_for_each(&work));
        let workers: Vec<_> = (0..threads).map(start).collect();
        workers.into_iter().try_for_each(|worker| worker.join().unwrap())
    })
}

/// An emulator does not follow the programs that its guest starts, so it is started anew.
pub fn this_program() -> Result<Command> {
    let program = std::env::current_exe()?;
    let emulator = std::env::var("EXTFOLD_WASMTIME_EMULATOR").unwrap_or_default();
    let mut words = emulator.split_whitespace();
    let mut command = Command::new(words.next().map_or(program.clone(), Into::into));
    if !emulator.is_empty() {
        command.args(words).arg(program);
    }
    command.env("RUST_LIB_BACKTRACE", "0");
    Ok(command)
}

/// Ends this process if it is still running after so long. A later call starts the count again.
pub fn give_up_after(seconds: u32) {
    // SAFETY: it has no preconditions.
    unsafe { libc::alarm(seconds) };
}

/// The same in CPU time, which a busy machine does not use up. The signal is `SIGPROF`.
pub fn give_up_after_working(seconds: u32) {
    let time = |tv_sec| libc::timeval { tv_sec, tv_usec: 0 };
    let timer = libc::itimerval { it_interval: time(0), it_value: time(seconds.into()) };
    // SAFETY: `timer` is valid, and the old one is not asked for.
    unsafe { libc::setitimer(libc::ITIMER_PROF, &timer, std::ptr::null_mut()) };
}

/// Runs a command that must succeed.
pub fn output_of(command: &mut Command) -> Result<Output> {
    let output = command.output().with_context(|| format!("cannot start {command:?}"))?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} ended with {}:\n{errors}", output.status);
    Ok(output)
}
