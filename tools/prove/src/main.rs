//! The `prove` command. `scripts/prove` builds and runs it.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::thread;

use anyhow::{Result, ensure};
use clap::Parser;
use extfold_prove::{Unit, prove, prove_claims};

/// The rules that may be proved at a reduced width only.
const BOUNDED: &str = include_str!("../bounded.txt");

/// Proves the ISLE rules against their specifications, and the claims about the facts.
#[derive(Parser)]
struct Args {
    /// Prove only the rules with these names, or in files whose paths start so
    only: Vec<String>,
    /// The folder of rules
    #[arg(long, default_value = "isle")]
    rules: PathBuf,
    /// Show the time and the number of cases of each rule
    #[arg(long)]
    times: bool,
}

fn main() -> Result<ExitCode> {
    let Args { only, rules, times } = Args::parse();
    let units = Unit::read_all(&rules, |_, text| text)?;
    let wanted = |file: &str, rule: &str| {
        only.is_empty() || only.iter().any(|word| word == rule || file.starts_with(word))
    };
    let (rules, claims) = thread::scope(|scope| {
        let claims =
            scope.spawn(|| prove_claims(Path::new("."), &units[0], |_, text| text, wanted));
        (prove(&units, wanted), claims.join().expect("proving does not panic"))
    });
    let (mut report, claims) = (rules?, claims?);
    println!("{} claims about the facts are among these", claims.0.len());
    report.0.extend(claims.0);
    ensure!(!report.0.is_empty(), "no rule of a term with a specification was picked");
    for finding in report.0.iter().filter(|finding| times && finding.cases > 0) {
        let (seconds, file) = (finding.time.as_secs_f32(), &finding.place.0);
        println!("{seconds:6.2} s {:6} cases  {file}: {}", finding.cases, finding.rule);
    }
    for entry in report.limit_bounded(BOUNDED) {
        println!("note: bounded.txt no longer needs `{entry}`");
    }
    print!("{report}");
    Ok(if report.passes() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
