//! Bad input gets a message with file, line and cause, and no output file.

use crate::{CALLS_WINCH, DIVIDE, Folder, Output};

#[track_caller]
fn refused(clif: impl AsRef<[u8]>, flags: &str, code: i32, message: &str) {
    let folder = Folder::with(clif);
    folder
        .extfold(&format!("compile f.clif -o f.o {flags}"))
        .exits(code)
        .says(message)
        .lacks("thread '");
    assert_eq!(folder.read("f.o"), None);
    folder.extfold(&format!("compare f.clif {flags}")).exits(code).says(message);
}

#[test]
fn bad_files() {
    refused(DIVIDE.replace("udiv", "divide"), "", 1, "f.clif:3: Unknown opcode");
    refused(DIVIDE.replace("-> i32", "-> i64"), "", 1, "f.clif:4: %divide: result 0 has type i32");
    refused(format!("target z80\n{DIVIDE}"), "", 1, "f.clif:1: ");
    refused(format!("set fast=yes\n{DIVIDE}"), "", 1, "f.clif:1: unknown setting 'fast=yes'");
    refused(b"; caf\xe9\n", "", 1, "cannot read f.clif: stream did not contain valid UTF-8");
    refused("", "", 1, "f.clif: the file has no function");
    refused("function %f() {}", "", 1, "f.clif:1: %f: the function has no block");
}

#[test]
fn an_invalid_character_is_reported_on_its_line() {
    let clif = format!("; größer\n{DIVIDE}\n{}", DIVIDE.replace("%divide", "%next"));
    for (c, code) in [('\u{a0}', "U+00A0"), ('\u{200b}', "U+200B"), ('$', "U+0024")] {
        for at in 0..clif.lines().count() {
            let mut lines = Vec::from_iter(clif.lines().map(String::from));
            lines[at].insert(0, c);
            let message = format!("f.clif:{}: invalid character {c:?} ({code})", at + 1);
            refused(lines.join("\n"), "", 1, &message);
        }
    }
    let named = DIVIDE.replace("block0(", "region0 = 0 \"größer; $\"\nblock0(");
    refused(named.replace("udiv", "divide"), "", 1, "f.clif:4: Unknown opcode");
}

#[test]
fn names_must_differ_where_they_are_linked() {
    let folder = Folder::with(format!("test run\n{}", DIVIDE.repeat(2)));
    for arguments in ["compile f.clif -o f.o", "test f.clif"] {
        folder.extfold(arguments).exits(1).says("f.clif:7: %divide: already defined on line 2");
    }
    assert_eq!(folder.read("f.o"), None);
}

#[test]
fn an_output_never_replaces_an_input() {
    let clif = format!("test compile\n{DIVIDE}");
    let folder = Folder::with(&clif);
    let path = |name| folder.0.path().join(name);
    std::fs::hard_link(path("f.clif"), path("hard.o")).unwrap();
    std::os::unix::fs::symlink("f.clif", path("soft.o")).unwrap();
    for output in ["f.clif", "./f.clif", "hard.o", "soft.o"] {
        for command in ["compile f.clif -o", "test . --list-rules"] {
            folder.extfold(&format!("{command} {output}")).exits(2).says("would replace the input");
            assert_eq!(folder.read("f.clif").unwrap(), clif.as_bytes());
        }
    }
    folder.write("copy.o", &clif);
    folder.extfold("compile f.clif -o copy.o").exits(0);
}

#[test]
fn the_verifier_cannot_be_switched_off_for_input() {
    refused(DIVIDE.replace("-> i32", "-> i64"), "--set enable_verifier=false", 1, "f.clif:4: ");
}

#[test]
fn bad_options() {
    refused(DIVIDE, "--target z80", 2, "unknown target");
    refused(DIVIDE, "--target riscv64", 2, "unknown target");
    refused(DIVIDE, "--opt-level 3", 2, "speed_and_size");
    refused(DIVIDE, "--target aarch64 --set has_avx", 2, "unknown flag `has_avx` for aarch64");
    refused(DIVIDE, "--set is_pic=maybe", 2, "bad setting `is_pic=maybe`: expected bool");
    Folder::with(DIVIDE).extfold("test f.clif --set nonsense").exits(2).says("unknown flag");
}

#[test]
fn strict_mode_names_the_line() {
    refused(CALLS_WINCH, "--strict", 1, "f.clif:4: %caller: strict mode");
    Folder::with(CALLS_WINCH).extfold("compile f.clif").exits(0).says("%caller fell back");
}

#[test]
fn missing_paths() {
    let folder = Folder::with(DIVIDE);
    for command in ["compile", "compare", "test"] {
        folder.extfold(&format!("{command} gone.clif")).exits(1).says("cannot read gone.clif");
    }
    folder.extfold("compile f.clif -o gone/f.o").exits(1).says("cannot write gone/f.o");
}

/// Stock x86-64 asserts that a flag is set before it passes an i128.
#[test]
fn a_panic_is_an_error_and_fails_a_filetest() {
    let folder = Folder::with(
        "test run\ntarget x86_64\nfunction %f(i128) -> i128 {\nblock0(v0: i128):\nreturn v0\n}
        ; run: %f(1) == 1",
    );
    let message = "f.clif:3: %f: the compiler panicked";
    folder.extfold("compile f.clif --backend cranelift").exits(1).says(message).lacks("thread '");
    folder.extfold("test f.clif --runs-only --backend cranelift").says(message).counts(0, 1, 0);
}

/// Tests that were cut off have not passed.
#[test]
fn a_closed_pipe_ends_the_command_quietly() {
    let folder = Folder::with(format!("test compile\n{DIVIDE}"));
    for (name, code) in [("compile", 0), ("compare", 0), ("explain", 0), ("test", 141)] {
        let (_, writer) = std::io::pipe().unwrap();
        let mut command = folder.command(env!("CARGO_BIN_EXE_extfold"), &format!("{name} f.clif"));
        assert_eq!(Output::of(command.stdout(writer)).exits(code).text, "");
    }
}

#[test]
fn output_that_is_lost_otherwise_is_an_error() {
    let folder = Folder::with(DIVIDE);
    let full = std::fs::File::create("/dev/full").unwrap();
    let mut command = folder.command(env!("CARGO_BIN_EXE_extfold"), "compile f.clif");
    Output::of(command.stdout(full)).exits(1).says("cannot write to standard output");
}
