//! LLVM's assembler, against which the tests check encodings.

use std::io::Write;
use std::process::{Command, Stdio};

/// The bytes of each instruction.
pub(super) fn assemble(options: &[&str], source: &str) -> Vec<Vec<u8>> {
    let versioned = (14..40).rev().map(|version| format!("llvm-mc-{version}"));
    // Under an emulator, starting a missing program seems to succeed.
    let works = |program: &String| {
        Command::new(program).arg("--version").output().is_ok_and(|it| it.status.success())
    };
    let program = versioned.chain(["llvm-mc".into()]).find(works).expect(
        "this test needs `llvm-mc` or `llvm-mc-NN`, version 14 or later, on PATH (Debian: `llvm`)",
    );
    let mut command = Command::new(program);
    command.args(options).arg("-show-encoding");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    // It reads all of its input before it writes anything.
    child.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "llvm-mc refused the listing");
    let bytes = |line: &str| {
        let bytes = line.split_once("encoding: [")?.1.trim_end_matches(']').split(',');
        Some(bytes.map(|byte| u8::from_str_radix(&byte[2..], 16).unwrap()).collect())
    };
    String::from_utf8(output.stdout).unwrap().lines().filter_map(bytes).collect()
}
