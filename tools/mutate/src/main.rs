//! Makes random slips in a copy of the source, and lists those that the tests miss.
//!
//! All mutants are in one build, and a variable of the environment picks one. Building each by itself
//! would take longer than testing it.

mod sites;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use sites::Site;

const MUTATED: [&str; 10] = [
    "src/analysis/",
    "src/opt/",
    "src/regalloc/",
    "src/mir/passes/",
    "src/target/x64/carries.rs",
    "src/target/x64/flags.rs",
    "src/target/x64/overwrite.rs",
    "src/target/x64/polish.rs",
    "src/target/aarch64/flags.rs",
    "src/target/aarch64/pairs.rs",
];
/// These make no code.
const SPARED: [&str; 3] = ["tests.rs", "claims.rs", "explain.rs"];

const PICKER: &str = r#"
fn mutant() -> usize {
    static NUMBER: std::sync::OnceLock<usize> = std::sync::OnceLock::new();
    *NUMBER.get_or_init(|| std::env::var("MUTANT").map_or(0, |it| it.parse().unwrap()))
}
"#;

/// A part of what `cargo test` runs, the quickest first: a program, and its arguments.
const TESTS: [(&str, &str); 5] = [
    ("extfold-fuzz", "--seed 1 --functions 200"),
    ("extfold", "test filetests"),
    ("extfold-fuzz", "--seed 1 --first 200 --functions 800"),
    ("extfold-fuzz", "--seed 1 --first 1000 --functions 2000"),
    ("extfold-fuzz", "--seed 1 --first 3000 --functions 3000"),
];
/// Past this much CPU time or memory, a test counts as failed.
const LIMITS: [&str; 2] = ["--cpu=100", "--data=4000000000"];

/// Makes random slips in a copy of the source, and lists those that the tests miss. Run it at the top
/// of the checkout.
#[derive(Parser)]
struct Args {
    /// Chooses the mutants
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How many to make
    #[arg(long, default_value_t = 150)]
    count: usize,
    /// Test only those with these numbers
    only: Vec<usize>,
}

fn main() -> Result<()> {
    let args = Args::parse();
    let listed = Command::new("git").args(["ls-files", "-co", "--exclude-standard"]).output()?;
    let mut files = BTreeMap::new();
    for file in String::from_utf8(listed.stdout)?.lines().filter(|it| Path::new(it).exists()) {
        files.insert(file.to_owned(), fs::read_to_string(file).context(file.to_owned())?);
    }
    let mutants = choose(&files, &args)?;
    let copy = build(&files, &mutants)?;
    ensure!(failing_test(&copy, 0)?.is_none(), "the tests fail with no mutant");

    let (mut tried, mut survivors) = (0, 0);
    for (number, (file, Site { bytes, line, slip })) in (1..).zip(&mutants) {
        if args.only.is_empty() || args.only.contains(&number) {
            let killer = failing_test(&copy, number)?;
            let brief = |text: &str| Vec::from_iter(text.split_whitespace()).join(" ");
            let (right, wrong) = (brief(&files[*file][bytes.clone()]), brief(slip));
            let fate =
                killer.map_or("SURVIVED".to_owned(), |test| format!("killed by test {test}"));
            println!("{number} {fate}: {file}:{line}: `{right}` to `{wrong}`");
            (tried, survivors) = (tried + 1, survivors + usize::from(killer.is_none()));
        }
    }
    println!("{tried} mutants, {survivors} survived");
    Ok(())
}

fn choose<'f>(files: &'f BTreeMap<String, String>, args: &Args) -> Result<Vec<(&'f str, Site)>> {
    let mut all = Vec::new();
    for (file, text) in
        files.iter().filter(|it| MUTATED.iter().any(|start| it.0.starts_with(start)))
    {
        if !SPARED.iter().any(|end| file.ends_with(end)) {
            all.extend(
                sites::find(text).context(file.clone())?.into_iter().map(|it| (&**file, it)),
            );
        }
    }
    println!("{} places for a slip", all.len());
    fastrand::Rng::with_seed(args.seed).shuffle(&mut all);
    let mut chosen: Vec<(&str, Site)> = Vec::new();
    for (file, site) in all {
        let overlaps = |(other, it): &(&str, Site)| {
            *other == file && it.bytes.start < site.bytes.end && site.bytes.start < it.bytes.end
        };
        if chosen.len() < args.count && !chosen.iter().any(overlaps) {
            chosen.push((file, site));
        }
    }
    Ok(chosen)
}

/// Gives the folder of the copy.
fn build(files: &BTreeMap<String, String>, mutants: &[(&str, Site)]) -> Result<PathBuf> {
    let target = std::path::absolute("target")?;
    let copy = target.join("mutants");
    for (file, text) in files {
        let here = (1..).zip(mutants).filter(|(_, it)| it.0 == file);
        let mut text = sites::rewrite(text, here.map(|(number, it)| (number, &it.1)).collect());
        text += if file == "src/lib.rs" { PICKER } else { "" };
        let path = copy.join(file);
        if !fs::read_to_string(&path).is_ok_and(|old| old == text) {
            fs::create_dir_all(path.parent().expect("it is in the copy"))?;
            fs::write(path, text)?;
        }
    }
    let mut cargo = Command::new("cargo");
    cargo.args([
        "build",
        "--message-format=short",
        "--release",
        "--locked",
        "-p",
        "extfold-cli",
        "-p",
        "extfold-fuzz",
    ]);
    let built = cargo.env("CARGO_BUILD_BUILD_DIR", target).current_dir(&copy).output()?;
    ensure!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    Ok(copy)
}

/// The tests are those of the copy, which edits of the checkout cannot make fail.
fn failing_test(copy: &Path, mutant: usize) -> Result<Option<usize>> {
    for (number, (program, args)) in (1..).zip(TESTS) {
        let mut command = Command::new("prlimit");
        command
            .current_dir(copy)
            .args(LIMITS)
            .arg(copy.join("target/release").join(program))
            .args(args.split(' '));
        command.args((program == "extfold-fuzz").then_some("--fail-fast"));
        command.env("MUTANT", mutant.to_string()).stdout(Stdio::null()).stderr(Stdio::null());
        if !command.status().context("cannot run prlimit")?.success() {
            return Ok(Some(number));
        }
    }
    Ok(None)
}
