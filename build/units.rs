//! Which ISLE files are compiled together.

use std::path::{Path, PathBuf};
use std::{fs, io};

/// Each unit's name, and its files and folders under `isle/`.
pub const UNITS: &[(&str, &[&str])] = &[
    ("aarch64", &["prelude.isle", "clif.isle", "vector.isle", "lower", "aarch64"]),
    ("address", &["prelude.isle", "clif.isle", "facts.isle", "address.isle"]),
    ("combine", &["prelude.isle", "clif.isle", "vector.isle", "facts.isle", "combine"]),
    ("x64", &["prelude.isle", "clif.isle", "vector.isle", "lower", "x64"]),
];

/// The files of a unit, in a fixed order.
pub fn files(root: &Path, parts: &[&str]) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for part in parts.iter().map(|part| root.join(part)) {
        if part.is_dir() {
            let mut inside = Vec::new();
            for entry in fs::read_dir(part)? {
                inside.push(entry?.path());
            }
            inside.retain(|path| path.extension().is_some_and(|suffix| suffix == "isle"));
            inside.sort();
            files.extend(inside);
        } else {
            files.push(part);
        }
    }
    Ok(files)
}
