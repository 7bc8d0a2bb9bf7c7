//! The prover refutes what is wrong, and the specifications say what really happens.

mod samples;
mod specifications;
mod wrong_rules;

use std::path::Path;

use extfold_prove::Unit;

/// The project's rules, after `edit` has seen the name and the text of each file.
fn read(edit: impl Fn(&str, String) -> String) -> anyhow::Result<Vec<Unit>> {
    Unit::read_all(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../../isle"), edit)
}
