//! The shape of `src/`: which folder may import which, and where Cranelift may be named.

use std::fs;
use std::path::{Path, PathBuf};

const SRC: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src");

/// Each imports only from those after it.
#[rustfmt::skip]
const LAYERS: [&str; 16] = [
    "lib", "versions", "cranelift", "pipeline", "target", "emit", "frame", "regalloc", "isel", "mir", "opt",
    "analysis", "settings", "ir", "report", "options",
];

/// A file of the library, without its comments and its tests.
struct Source {
    path: PathBuf,
    layer: String,
    /// How many `super`s lead from its module to the root.
    depth: usize,
    code: String,
}

fn files_below(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_below(&path) } else { vec![path] }).collect()
}

fn sources() -> Vec<Source> {
    let files = files_below(Path::new(SRC)).into_iter().filter(|path| !path.ends_with("tests.rs"));
    let read = |file: PathBuf| {
        let text = fs::read_to_string(&file).unwrap();
        let before_tests = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let lines = before_tests.lines().filter(|line| !line.trim_start().starts_with("//"));
        let path = file.strip_prefix(SRC).unwrap().to_owned();
        let layer = path.with_extension("").iter().next().unwrap().to_str().unwrap().to_owned();
        let depth = path.iter().count() - usize::from(path.ends_with("mod.rs"));
        // Two modules of `versions.rs` stand above that folder.
        let depth = depth + if ["cranelift", "versions"].contains(&&*layer) { 2 } else { 0 };
        Source { path, layer, depth, code: Vec::from_iter(lines).join("\n") }
    };
    files.map(read).collect()
}

fn first_word(text: &str) -> &str {
    text.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap()
}

/// The names that follow `root` in paths, also inside the braces of a `use`.
fn names_after<'a>(code: &'a str, root: &str) -> Vec<&'a str> {
    let mut names = Vec::new();
    for rest in code.split(root).skip(1) {
        names.push(first_word(rest));
        let mut depth = 0;
        for (at, c) in rest.char_indices() {
            depth += i32::from(c == '{') - i32::from(c == '}');
            match (depth, c) {
                (0, _) => break,
                (1, '{' | ',') => names.push(first_word(&rest[at + 1..])),
                _ => {}
            }
        }
    }
    names.retain(|name| !name.is_empty());
    names
}

#[test]
fn paths_are_read_in_all_their_forms() {
    let code = "use crate::{Options, ir::{self, Node},\n opt,\n};\n crate::mir::run(a, b)";
    assert_eq!(names_after(code, "crate::"), ["Options", "ir", "opt", "mir"]);
}

#[test]
fn imports_go_one_way() {
    let sources = sources();
    let rank = |layer: &str| {
        let found = LAYERS.iter().position(|it| *it == layer);
        found.unwrap_or_else(|| panic!("`{layer}` has no place among the layers"))
    };
    // What `lib.rs` re-exports belongs to the layer that it comes from.
    let lib = &sources.iter().find(|source| source.layer == "lib").unwrap().code;
    let home = |name: &str| {
        let exports =
            |layer: &&str| names_after(lib, &format!("pub use {layer}::")).contains(&name);
        LAYERS.into_iter().find(|layer| *layer == name || exports(layer))
    };

    let (mut imports, mut upward) = (0, Vec::new());
    for Source { path, layer, depth, code } in &sources {
        let own = rank(layer);
        let roots = ["crate::".to_owned(), "super::".repeat(*depth)];
        // In a module inside the file, `super` leads to the file's own names.
        for home in roots.iter().flat_map(|root| names_after(code, root)).filter_map(home) {
            imports += 1;
            if rank(home) < own {
                upward.push(format!("{} imports {home}", path.display()));
            }
        }
    }
    assert!(imports > 300, "only {imports} imports were found");
    assert!(upward.is_empty(), "{upward:#?}");
}

#[test]
fn only_its_own_folder_names_cranelift() {
    let crates = ["cranelift_codegen", "cranelift_module", "cranelift_object"];
    let naming =
        sources().into_iter().filter(|it| crates.iter().any(|name| it.code.contains(name)));
    let (allowed, others): (Vec<_>, Vec<_>) = naming
        .partition(|source| ["lib", "versions", "cranelift"].contains(&source.layer.as_str()));
    assert!(!allowed.is_empty());
    assert_eq!(Vec::from_iter(others.iter().map(|source| &source.path)), Vec::<&Path>::new());
}

/// A file that did not would get the default version's, whichever version it is compiled for.
#[test]
fn that_folder_takes_cranelift_from_its_parent() {
    for Source { path, code, .. } in sources().iter().filter(|it| it.layer == "cranelift") {
        for name in ["cranelift_codegen", "cranelift_module", "cranelift_object"] {
            let is_taken = names_after(code, "use super::").contains(&name);
            assert!(is_taken || !code.contains(name), "{} lacks `super::{name}`", path.display());
        }
    }
}
