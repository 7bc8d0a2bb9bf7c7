//! Runs every file under `filetests/`. Only those in `filetests/fallback/` may fall back.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

const FILETESTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../filetests");

fn run(fallback: bool, flags: &[&str]) {
    let entries =
        fs::read_dir(FILETESTS).unwrap().map(|entry| PathBuf::from(entry.unwrap().file_name()));
    let paths = entries.filter(|path| path.extension().is_none_or(|extension| extension == "clif"));
    let mut paths: Vec<_> = paths.filter(|path| path.ends_with("fallback") == fallback).collect();
    paths.sort();
    // The output is inherited, so that the counts of skips and fallbacks always show.
    let mut command = Command::new(env!("CARGO_BIN_EXE_extfold"));
    let status = command.current_dir(FILETESTS).arg("test").args(flags).args(paths).status();
    assert!(status.unwrap().success());
}

#[test]
fn strict() {
    run(false, &["--strict"]);
}

#[test]
fn fallback() {
    run(true, &[]);
}

/// `simplify` hides some of the shapes that later passes got wrong.
#[test]
fn regressions_without_simplify() {
    let mut command = Command::new(env!("CARGO_BIN_EXE_extfold"));
    command.current_dir(FILETESTS).args([
        "test",
        "--strict",
        "--disable",
        "simplify",
        "regressions",
    ]);
    assert!(command.status().unwrap().success());
}

/// What the folds compute must not depend on which of them apply.
fn run_folds(flags: &[&str]) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_extfold"));
    command.current_dir(FILETESTS).args(["test", "--strict", "--runs-only"]).args(flags);
    let output = command.args(["folds", "pitfalls"]).output().unwrap();
    assert!(output.status.success(), "{flags:?}\n{}", String::from_utf8_lossy(&output.stdout));
}

#[test]
fn folds_under_stress() {
    run_folds(&["--stress"]);
    run_folds(&["--stress", "--disable", "simplify"]);
}

#[test]
fn folds_without_each_pass() {
    for pass in extfold::Pass::ALL {
        run_folds(&["--disable", pass.name()]);
    }
    run_folds(&["--opt-level", "none"]);
}
