//! Tests of the `extfold` command, as a user runs it.

mod compile;
mod errors;
mod explain;
mod filetest;

use std::fs;
use std::process::Command;

use tempfile::TempDir;

const TARGETS: &str = "target x86_64\ntarget aarch64\n";

const DIVIDE: &str = "function %divide(i32, i32) -> i32 {
block0(v0: i32, v1: i32):
    v2 = udiv v0, v1
    return v2
}
";

/// Falls back for good.
const CALLS_WINCH: &str = "function %caller() {
    fn0 = %callee() winch
block0:
    call fn0()
    return
}
";

/// A scratch folder that holds `f.clif`.
struct Folder(TempDir);

impl Folder {
    fn with(clif: impl AsRef<[u8]>) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.write("f.clif", clif);
        folder
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), contents).unwrap();
    }

    fn read(&self, name: &str) -> Option<Vec<u8>> {
        fs::read(self.0.path().join(name)).ok()
    }

    fn command(&self, program: &str, arguments: &str) -> Command {
        let mut command = Command::new(program);
        command
            .args(arguments.split_whitespace())
            .current_dir(&self.0)
            .env_remove("RUST_BACKTRACE");
        command
    }

    fn extfold(&self, arguments: &str) -> Output {
        Output::of(&mut self.command(env!("CARGO_BIN_EXE_extfold"), arguments))
    }
}

struct Output {
    code: Option<i32>,
    /// Standard error, and then standard output.
    text: String,
}

impl Output {
    fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = String::from_utf8([output.stderr, output.stdout].concat()).unwrap();
        Self { code: output.status.code(), text }
    }

    #[track_caller]
    fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}", self.text);
        self
    }

    #[track_caller]
    fn says(self, expected: &str) -> Self {
        assert!(self.text.contains(expected), "no {expected:?} in:\n{}", self.text);
        self
    }

    #[track_caller]
    fn lacks(self, unexpected: &str) -> Self {
        assert!(!self.text.contains(unexpected), "{unexpected:?} in:\n{}", self.text);
        self
    }

    #[track_caller]
    fn counts(self, passed: usize, failed: usize, skipped: usize) -> Self {
        let last = format!("\n{passed} passed, {failed} failed, {skipped} skipped\n");
        assert!(self.text.ends_with(&last), "not{last}in:\n{}", self.text);
        self.exits(i32::from(failed > 0))
    }
}
