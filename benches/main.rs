//! Measures extfold as a ratio to stock Cranelift, on the kernels in `benches/kernels`.
//!
//! `cargo bench -- WORD...` narrows the run. A word is a part (`bytes`, `executed`, `time`,
//! `compile`), a target (`x86_64`, `aarch64`), or some of a function's name.

mod large;
mod measure;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_reader::{IsaSpec, ParseOptions, parse_test};
use extfold_harness::{Arch, configure};

use measure::Figures;

/// A function, and the target to compile it for.
struct Subject {
    name: String,
    func: Function,
    isa: OwnedTargetIsa,
}

struct Part {
    name: &'static str,
    unit: &'static str,
    measure: fn(&Subject) -> Result<Figures>,
}

const PARTS: [Part; 4] = [
    Part { name: "bytes", unit: "code bytes", measure: measure::bytes },
    Part { name: "executed", unit: "executed instructions", measure: measure::executed },
    Part { name: "time", unit: "run time in microseconds", measure: measure::run_time },
    Part { name: "compile", unit: "compile time in microseconds", measure: measure::compile_time },
];

fn main() -> Result<()> {
    let mut words: Vec<_> =
        std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let parts = select(&mut words, PARTS.iter(), |part| part.name);
    let arches = select(&mut words, Arch::ALL.into_iter(), |arch| arch.name());
    let named =
        |subject: &Subject| words.is_empty() || words.iter().any(|w| subject.name.contains(w));

    for arch in arches {
        let mut kernels = kernels(arch)?;
        let isa = kernels.first().context("there are no kernels")?.isa.clone();
        let func = large::function(&*isa);
        let large = Some(Subject { name: format!("large_{}", large::INSTRUCTIONS), func, isa })
            .filter(named);
        kernels.retain(named);
        ensure!(!kernels.is_empty() || large.is_some(), "nothing is named {words:?}");

        for part in &parts {
            if part.name == "time" && !arch.is_host() {
                println!("{arch}: run time is not measured under emulation\n");
                continue;
            }
            println!(
                "{:<44}{:>12}{:>12}{:>8}",
                format!("{arch}: {}", part.unit),
                "cranelift",
                "extfold",
                "ratio"
            );
            let ratios =
                kernels.iter().map(|kernel| row(part, kernel)).collect::<Result<Vec<_>>>()?;
            if let Some(worst) = ratios.iter().copied().reduce(f64::max) {
                let mean = (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>()
                    / ratios.len() as f64)
                    .exp();
                println!("  {:<66}{mean:>8.3}  (worst {worst:.3})", "geometric mean");
            }
            if let ("bytes" | "compile", Some(large)) = (part.name, &large) {
                row(part, large)?;
            }
            println!();
        }
    }
    Ok(())
}

/// Takes the names of `choices` out of `words`, and returns those choices, or all if none is named.
fn select<T>(
    words: &mut Vec<String>,
    choices: impl Iterator<Item = T>,
    name: fn(&T) -> &str,
) -> Vec<T> {
    let (named, others): (Vec<_>, _) =
        choices.partition(|choice| words.iter().any(|w| w == name(choice)));
    words.retain(|word| named.iter().all(|choice| name(choice) != word));
    if named.is_empty() { others } else { named }
}

fn row(part: &Part, subject: &Subject) -> Result<f64> {
    let Figures { stock, ours, ratio } = (part.measure)(subject).context(subject.name.clone())?;
    println!("  {:<42}{stock:>12.0}{ours:>12.0}{ratio:>8.3}", subject.name);
    Ok(ratio)
}

fn kernels(arch: Arch) -> Result<Vec<Subject>> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/kernels");
    let mut paths =
        fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    paths.iter().map(|path| kernel(path, arch).context(path.display().to_string())).collect()
}

fn kernel(path: &Path, arch: Arch) -> Result<Subject> {
    let text = fs::read_to_string(path)?;
    let mut file =
        parse_test(&text, ParseOptions { unwind_info: true, ..ParseOptions::default() })?;
    let isas = if let IsaSpec::Some(isas) = &file.isa_spec { &isas[..] } else { &[] };
    let isa =
        isas.iter().find(|isa| Arch::of(isa.triple()) == Some(arch)).context("no target line")?;
    Ok(Subject {
        name: path.file_stem().unwrap_or_default().display().to_string(),
        func: file.functions.pop().context("no function")?.0,
        isa: configure(&**isa, &["enable_verifier=false"])?,
    })
}
