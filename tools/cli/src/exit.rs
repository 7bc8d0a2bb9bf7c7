//! How the command ends: what it says about an error, and its exit code.

use std::fmt;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Error, Result};

/// What a shell shows for a process that a closed pipe ended.
const CUT_OFF: u8 = 128 + 13;

/// A fault of the command line that shows only once its files or its target are known.
#[derive(Debug)]
pub struct Usage(pub String);

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Usage {}

/// Whoever read standard output has stopped, as `head` does.
#[derive(Debug)]
pub struct ClosedPipe;

impl fmt::Display for ClosedPipe {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("standard output is closed")
    }
}

impl std::error::Error for ClosedPipe {}

/// Reports the error. A closed pipe is worth no message, and is a success if only output was lost.
pub fn after(error: &Error, only_prints: bool) -> ExitCode {
    if error.is::<ClosedPipe>() {
        return if only_prints { ExitCode::SUCCESS } else { CUT_OFF.into() };
    }
    crate::tell(format_args!("error: {error:#}"));
    if error.is::<Usage>() { 2.into() } else { ExitCode::FAILURE }
}

/// Refuses an output that is the input, by whatever path or link.
pub fn protect_input(input: &Path, output: &Path) -> Result<()> {
    // Comparing opens both for reading, which could block on a pipe.
    if input.is_file()
        && output.is_file()
        && same_file::is_same_file(input, output).unwrap_or(false)
    {
        let (input, output) = (input.display(), output.display());
        return Err(Usage(format!("the output {output} would replace the input {input}")).into());
    }
    Ok(())
}
