//! Which ISLE files are compiled together.

use std::path::{Path, PathBuf};
use std::{fs, io};

/// Each unit's name, and its files and folders under `isle/`.
pub const UNITS: &[(&str, &[&str])] = &[
    ("aarch64", &["prelude.isle", "clif.isle", "vector.isle", "lower", "aarch64"]),
    ("address", &["prelude.isle", "clif.isle", "facts.isle", "address.isle"]),
    ("combine", &["prelude.isle", "clif.isle", "vector.isle", "facts.isle", "combine", "fold"]),
    ("x64", &["prelude.isle", "clif.isle", "vector.isle", "lower", "x64"]),
];

/// The files of a unit, in a fixed order. Those of a folder include those of its own folders.
pub fn files(root: &Path, parts: &[&str]) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for part in parts {
        collect(root.join(part), &mut files)?;
    }
    Ok(files)
}

fn collect(path: PathBuf, files: &mut Vec<PathBuf>) -> io::Result<()> {
    if path.is_dir() {
        let inside = fs::read_dir(path)?.map(|entry| Ok(entry?.path()));
        let mut inside = inside.collect::<io::Result<Vec<_>>>()?;
        inside.sort();
        inside.into_iter().try_for_each(|path| collect(path, files))?;
    } else if path.extension().is_some_and(|suffix| suffix == "isle") {
        files.push(path);
    }
    Ok(())
}
