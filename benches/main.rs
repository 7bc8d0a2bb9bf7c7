//! Measures extfold and LLVM as ratios to stock Cranelift, on the kernels in `benches/kernels` and
//! `benches/held-out`. `docs/testing.md` describes the arguments.

mod chart;
mod large;
mod llvm;
mod measure;
mod table;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use cranelift_codegen::CompiledCode;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_reader::{IsaSpec, ParseOptions, parse_test};
use extfold::{Options, Pass};
use extfold_harness::{Arch, configure};

use llvm::Clang;
use measure::Figures;
use table::{Group, Row, Table};

/// Each set of kernels has a folder and a mean of its own.
const FOLDERS: [&str; 2] = ["kernels", "held-out"];

/// A function, and the target to compile it for.
struct Subject {
    name: String,
    func: Function,
    isa: OwnedTargetIsa,
    options: Options,
    llvm: Option<CompiledCode>,
}

struct Part {
    name: &'static str,
    unit: &'static str,
    measure: fn(&Subject) -> Result<Figures>,
}

impl Part {
    fn row(&self, subject: &Subject) -> Result<Row> {
        let figures = (self.measure)(subject).context(subject.name.clone())?;
        let row = Row { name: subject.name.clone(), figures };
        println!("{row}");
        Ok(row)
    }

    /// Whether it runs the code. Such parts are charted, and only kernels can be run.
    fn runs(&self) -> bool {
        matches!(self.name, "executed" | "time")
    }
}

const PARTS: [Part; 4] = [
    Part { name: "bytes", unit: "code bytes", measure: measure::bytes },
    Part { name: "executed", unit: "executed instructions", measure: measure::executed },
    Part { name: "time", unit: "run time in microseconds", measure: measure::run_time },
    Part { name: "compile", unit: "compile time in microseconds", measure: measure::compile_time },
];

#[derive(Default)]
struct Args {
    words: Vec<String>,
    spectre: Option<bool>,
    chart: Option<PathBuf>,
    disabled: Vec<Pass>,
}

impl Args {
    fn parse() -> Result<Self> {
        let mut args = Self::default();
        // Cargo adds `--bench`.
        for arg in std::env::args().skip(1).filter(|arg| arg != "--bench") {
            match arg.split_once('=') {
                Some(("--spectre", "on")) => args.spectre = Some(true),
                Some(("--spectre", "off")) => args.spectre = Some(false),
                Some(("--chart", path)) if !path.is_empty() => args.chart = Some(path.into()),
                Some(("--disable", passes)) => {
                    for pass in passes.split(',') {
                        args.disabled.push(pass.parse().map_err(anyhow::Error::msg)?);
                    }
                }
                _ if arg.starts_with('-') => bail!(
                    "bad option `{arg}`: expected --spectre=on|off, --disable=PASSES or --chart=PATH"
                ),
                _ => args.words.push(arg),
            }
        }
        Ok(args)
    }
}

fn main() -> Result<()> {
    let Args { mut words, spectre, chart, disabled } = Args::parse()?;
    let options = disabled.into_iter().fold(Options::new().strict(true), Options::disable);
    let parts = select(&mut words, PARTS.iter(), |part| part.name);
    let arches = select(&mut words, Arch::ALL.into_iter(), |arch| arch.name());
    let named = |name: &str| words.is_empty() || words.iter().any(|word| name.contains(word));

    let forced = spectre.map(|on| format!("enable_heap_access_spectre_mitigation={on}"));
    let flags = Vec::from_iter(["enable_verifier=false"].into_iter().chain(forced.as_deref()));
    let clang = Clang::find();
    let conditions = conditions(clang.as_ref(), spectre);
    println!("{conditions}\n");
    // Starting clang's process would swamp its compile time, so that part leaves LLVM out.
    let clang = clang.filter(|_| parts.iter().any(|part| part.name != "compile"));

    let mut charted = Vec::new();
    for arch in arches {
        let mut sets = Vec::new();
        for folder in FOLDERS {
            sets.push((folder, kernels(folder, arch, &flags, &options)?));
        }
        let isa = sets[0].1.first().context("there are no kernels")?.isa.clone();
        let name = format!("large_{}", large::INSTRUCTIONS);
        let large = named(&name).then(|| Subject {
            name,
            func: large::function(&*isa),
            isa,
            options: options.clone(),
            llvm: None,
        });
        for (folder, kernels) in &mut sets {
            kernels.retain(|kernel| named(folder) || named(&kernel.name));
            for kernel in kernels {
                let code = clang.as_ref().map(|clang| clang.compile(&kernel.func, arch));
                kernel.llvm = code.transpose().context(kernel.name.clone())?;
            }
        }
        sets.retain(|(_, kernels)| !kernels.is_empty());
        ensure!(!sets.is_empty() || large.is_some(), "nothing is named {words:?}");

        for part in &parts {
            if part.name == "time" && !arch.is_host() {
                println!("{arch}: run time is not measured under emulation\n");
                continue;
            }
            println!("{}", table::heading(&format!("{arch}: {}", part.unit)));
            let mut groups = Vec::new();
            for (name, kernels) in &sets {
                let rows = kernels.iter().map(|kernel| part.row(kernel)).collect::<Result<_>>()?;
                let group = Group { name, rows };
                println!("{}\n", group.summary());
                groups.push(group);
            }
            if part.runs() && !groups.is_empty() {
                let what = part.unit.trim_end_matches(" in microseconds");
                charted.push(Table { title: format!("{arch}: {what}"), groups });
            } else if let (false, Some(large)) = (part.runs(), &large) {
                part.row(large)?;
                println!();
            }
        }
    }
    if let Some(path) = chart {
        ensure!(!charted.is_empty(), "the chart needs a kernel's `executed` or `time` figures");
        let svg = chart::draw(&charted, &conditions)?;
        fs::write(&path, svg).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

/// What a reader of the figures must know about this run.
fn conditions(clang: Option<&Clang>, spectre: Option<bool>) -> String {
    let llvm = match clang {
        Some(clang) => format!("LLVM {} at -O2, without vectorizing or unrolling.", clang.version),
        None => format!("LLVM is not measured: no clang {} or later is on PATH.", llvm::OLDEST),
    };
    let spectre = match spectre {
        Some(true) => "on in every kernel",
        Some(false) => "off in every kernel",
        None => "as each kernel sets it",
    };
    format!("{llvm} Spectre heap flag {spectre}.")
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

/// The kernels in `benches/FOLDER`.
fn kernels(folder: &str, arch: Arch, flags: &[&str], options: &Options) -> Result<Vec<Subject>> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches").join(folder);
    let mut paths =
        fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "clif"));
    paths.sort();
    paths
        .iter()
        .map(|path| kernel(path, arch, flags, options).context(path.display().to_string()))
        .collect()
}

fn kernel(path: &Path, arch: Arch, flags: &[&str], options: &Options) -> Result<Subject> {
    let text = fs::read_to_string(path)?;
    let mut file =
        parse_test(&text, ParseOptions { unwind_info: true, ..ParseOptions::default() })?;
    let isas = if let IsaSpec::Some(isas) = &file.isa_spec { &isas[..] } else { &[] };
    let isa =
        isas.iter().find(|isa| Arch::of(isa.triple()) == Some(arch)).context("no target line")?;
    Ok(Subject {
        name: path.file_stem().unwrap_or_default().display().to_string(),
        func: file.functions.pop().context("no function")?.0,
        isa: configure(&**isa, flags)?,
        options: options.clone(),
        llvm: None,
    })
}
