//! Checks that the accesses which are guarded in some CLIF files stay so.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use clap::Parser;
use cranelift_reader::{IsaSpec, ParseOptions, parse_test};
use extfold_fuzz::spectre;

/// Checks that the accesses which are guarded in some CLIF files stay so in their machine code.
#[derive(Parser)]
struct Args {
    #[arg(required = true)]
    files: Vec<PathBuf>,
}

fn main() -> Result<ExitCode> {
    let mut passes = true;
    for path in Args::parse().files {
        let name = path.display();
        let text = std::fs::read_to_string(&path).with_context(|| format!("cannot read {name}"))?;
        let file = parse_test(&text, ParseOptions::default()).with_context(|| name.to_string())?;
        let IsaSpec::Some(isas) = &file.isa_spec else { bail!("{name} names no target") };
        let (mut confined, mut before, mut after, mut lost) = (0, 0, 0, 0);
        for ((func, _), isa) in
            file.functions.iter().flat_map(|it| isas.iter().map(move |isa| (it, isa)))
        {
            let guarded = spectre::check(func.clone(), &**isa)?;
            guarded.lost.iter().for_each(|line| println!("{name}: {}: {line}", func.name));
            (before, after) = (before + guarded.before, after + guarded.after);
            (confined, lost) = (confined + guarded.confined, lost + guarded.lost.len());
        }
        println!(
            "{name}: {confined} confined; {before} guarded became {after}, {lost} of them unguarded"
        );
        passes &= lost == 0 && after > 0;
    }
    Ok(if passes { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
