//! Bad input gets a message with file, line and cause, and no output file.

use crate::{DIVIDE, Folder, Output, STACK_MAP};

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
    refused(DIVIDE.repeat(2), "", 1, "f.clif:6: %divide: already defined on line 1");
    refused(format!("target z80\n{DIVIDE}"), "", 1, "f.clif:1: ");
    refused(format!("set fast=yes\n{DIVIDE}"), "", 1, "f.clif:1: unknown setting 'fast=yes'");
    refused(b"; caf\xe9\n", "", 1, "cannot read f.clif: stream did not contain valid UTF-8");
    refused("", "", 1, "f.clif: the file has no function");
    refused("function %f() {}", "", 1, "f.clif:1: %f: the function has no block");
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
    refused(DIVIDE, "--target aarch64 --set has_avx", 1, "unknown flag `has_avx` for aarch64");
    refused(DIVIDE, "--set is_pic=maybe", 1, "bad setting `is_pic=maybe`: expected bool");
    Folder::with(DIVIDE).extfold("test f.clif --set nonsense").exits(1).says("unknown flag");
}

#[test]
fn strict_mode_names_the_line() {
    refused(STACK_MAP, "--strict", 1, "f.clif:5: %mapped: strict mode");
    Folder::with(STACK_MAP).extfold("compile f.clif").exits(0).says("%mapped fell back");
}

#[test]
fn missing_paths() {
    let folder = Folder::with(DIVIDE);
    for command in ["compile", "compare", "test"] {
        folder.extfold(&format!("{command} gone.clif")).exits(1).says("cannot read gone.clif");
    }
    folder.extfold("compile f.clif -o gone/f.o").exits(1).says("cannot write gone/f.o");
}

#[test]
fn panics_in_cranelift() {
    let subtract =
        "function %f(i16x4) -> i16x4 {\nblock0(v0: i16x4):\nv1 = isub v0, v0\nreturn v1\n}";
    refused(subtract, "--target aarch64", 1, "f.clif:1: %f: Cranelift's optimizer panicked");
    Folder::with(format!("test compile\nset opt_level=speed\ntarget aarch64\n{subtract}"))
        .extfold("test f.clif")
        .says("1 skipped: Cranelift's optimizer panics")
        .counts(0, 0, 1);

    // Stock x86-64 asserts that a flag is set before it passes an i128.
    let wide = "function %f(i128) -> i128 {\nblock0(v0: i128):\nreturn v0\n}";
    let output = Folder::with(wide).extfold("compile f.clif --target x86_64 --backend cranelift");
    output.exits(1).says("f.clif:1: %f: the compiler panicked").lacks("thread '");
}

#[test]
fn closed_standard_output() {
    let folder = Folder::with(format!("test compile\n{DIVIDE}"));
    for arguments in ["compile f.clif", "compare f.clif", "test f.clif"] {
        let (_, writer) = std::io::pipe().unwrap();
        let mut command = folder.command(env!("CARGO_BIN_EXE_extfold"), arguments);
        Output::of(command.stdout(writer)).exits(1).says("cannot write to standard output");
    }
}
