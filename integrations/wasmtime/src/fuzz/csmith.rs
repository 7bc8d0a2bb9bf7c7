//! C programs from Csmith. Each prints a checksum of its globals.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use super::{Counts, Subject};
use crate::workers::output_of;

/// Some programs never end. Nearly all others take a few milliseconds.
const NATIVE_SECONDS: &str = "0.3";
/// What `timeout` then exits with.
const TIMED_OUT: i32 = 124;

/// The program at `-O0` and at `-O2`, unless it does not end.
pub fn generate(seed: u64, folder: &Path, counts: &Counts) -> Result<Vec<Subject>> {
    let in_folder = |program: &str| {
        let mut command = Command::new(program);
        command.current_dir(folder);
        command
    };
    let program = output_of(in_folder("csmith").args(["--no-argc", "--seed", &seed.to_string()]))?;
    fs::write(folder.join("program.c"), without_longs(&String::from_utf8(program.stdout)?))?;
    let clang = || {
        let mut command = in_folder("clang-22");
        command.args(["-w", "-I/usr/include/csmith", "program.c"]);
        command
    };

    output_of(clang().args(["-o", "native"]))?;
    let native = in_folder("timeout").args([NATIVE_SECONDS, "./native"]).output()?;
    if native.status.code() == Some(TIMED_OUT) {
        counts.add("programs were left out, as the native build did not end in time", 1);
        return Ok(Vec::new());
    }
    ensure!(
        native.status.success(),
        "the native build of seed {seed} ended with {}",
        native.status
    );
    counts.add("programs were run", 1);
    let expected = String::from_utf8(native.stdout)?.trim().to_owned();
    let build = |level| {
        let file = folder.join(format!("csmith-{seed}{level}.wasm"));
        let flags = ["--target=wasm32-wasi", "--sysroot=/usr", "--no-wasm-opt", "-Wl,--strip-all"];
        output_of(clang().args(flags).args([level, "-Wl,-z,stack-size=1048576", "-o"]).arg(&file))?;
        Ok(Subject { file, expected: Some(expected.clone()) })
    };
    ["-O0", "-O2"].into_iter().map(build).collect()
}

/// Makes each `long` constant a `long long`, which has the same size in Wasm as on the host.
fn without_longs(source: &str) -> String {
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let mut text = String::new();
    for piece in source.split_inclusive(|c| !is_word(c)) {
        let word = piece.trim_end_matches(|c| !is_word(c));
        let is_number = word.starts_with(|c: char| c.is_ascii_digit());
        let is_long = is_number && word.ends_with('L') && !word.ends_with("LL");
        text.extend([word, if is_long { "L" } else { "" }, &piece[word.len()..]]);
    }
    text
}
