//! The prover refutes what is wrong, and the specifications say what really happens.

mod instructions;
mod samples;
mod specifications;
mod wrong_facts;
mod wrong_rules;

use std::path::{Path, PathBuf};

use extfold_prove::Unit;

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn unit(name: &str) -> Unit {
    read(|_, text| text).unwrap().into_iter().find(|unit| unit.name == name).unwrap()
}

/// The project's rules, after `edit` has seen the name and the text of each file.
fn read(edit: impl Fn(&str, String) -> String) -> anyhow::Result<Vec<Unit>> {
    Unit::read_all(&root().join("isle"), edit)
}
