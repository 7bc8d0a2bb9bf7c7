//! Every ISLE rule must apply in some filetest.

#[path = "../../../build/units.rs"]
mod units;

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::Path;
use std::process::Command;

use extfold_harness::Arch;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

#[test]
fn every_rule_applies_in_some_filetest() {
    let list = tempfile::NamedTempFile::new().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_extfold"));
    command.current_dir(ROOT).args(["test", "--runs-only", "filetests", "--list-rules"]);
    let output = command.arg(list.path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    let list = fs::read_to_string(list.path()).unwrap();
    let applied: HashSet<_> = list.lines().map(|line| line.split_once(' ').unwrap()).collect();

    // The stages that run each file's rules. Names are unique only within a unit.
    let mut stages = BTreeMap::<_, Vec<_>>::new();
    for (unit, parts) in units::UNITS {
        let (x64, aarch64) = (Arch::X86_64.name(), Arch::Aarch64.name());
        let of_unit: &[_] = match *unit {
            "x64" => &[x64],
            "aarch64" => &[aarch64],
            "address" => &["clif", x64, aarch64],
            _ => &["clif"],
        };
        for file in units::files(&Path::new(ROOT).join("isle"), parts).unwrap() {
            stages.entry(file).or_default().extend(of_unit.iter().copied());
        }
    }

    let (mut rules, mut idle) = (0, String::new());
    for (file, stages) in stages {
        for (line, text) in (1..).zip(fs::read_to_string(&file).unwrap().lines()) {
            let Some(rest) = text.strip_prefix("(rule ") else { continue };
            let rule = rest.split_whitespace().next().unwrap();
            rules += 1;
            if !stages.iter().any(|&stage| applied.contains(&(stage, rule))) {
                idle += &format!("{}:{line}: {rule}\n", file.strip_prefix(ROOT).unwrap().display());
            }
        }
    }
    assert!(rules > 500, "only {rules} rules were found");
    assert!(idle.is_empty(), "of {rules} rules, these apply in no filetest:\n{idle}");
}

/// A misspelt name, or that of a rule that has gone, would always pass.
#[test]
fn every_no_fold_names_a_fold() {
    let search = |pattern: &str, folders: &[&str]| {
        let mut grep = Command::new("grep");
        let output =
            grep.current_dir(ROOT).args(["-rhoE", pattern]).args(folders).output().unwrap();
        String::from_utf8(output.stdout).unwrap()
    };
    let (folds, denied) =
        (search(r"fold_\w+", &["isle", "src"]), search(r"no-fold: \w+", &["filetests"]));
    let folds: HashSet<_> = folds.lines().collect();
    let names = Vec::from_iter(denied.lines().map(|line| &line["no-fold: ".len()..]));
    assert!(names.len() > 100, "only {} were found", names.len());
    assert_eq!(Vec::from_iter(names.into_iter().filter(|name| !folds.contains(name))), [""; 0]);
}
