//! Measures extfold and LLVM as ratios to stock Cranelift, on the kernels in the folders of
//! `benches`, and compile time on five Wasm programs too. `docs/performance.md` describes the arguments.

mod chart;
mod compile;
mod large;
mod llvm;
mod measure;
mod sets;
mod table;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_reader::{IsaSpec, ParseOptions, parse_test};
use extfold::{Options, Pass};
use extfold_harness::{Arch, configure};

use compile::{Bench, MODES, Report, Unit};
use llvm::Clang;
use measure::Figures;
use sets::{SETS, Set};
use table::{Group, Row, Table};

/// The first five of the programs that `integrations/wasmtime/run dump` writes as CLIF.
const PROGRAMS: [&str; 5] = ["bzip2", "lua", "lz4", "sqlite", "zstd"];

/// A function, and the target to compile it for.
struct Subject {
    name: String,
    func: Function,
    /// The functions that it calls.
    helpers: Vec<Function>,
    isa: OwnedTargetIsa,
    options: Options,
    llvm: Option<llvm::Compiled>,
}

impl Subject {
    fn row(&self, measure: fn(&Self) -> Result<Figures>) -> Result<Row> {
        let row =
            Row { name: self.name.clone(), figures: measure(self).context(self.name.clone())? };
        println!("{row}");
        Ok(row)
    }

    /// The helpers, and then the function.
    fn functions(&self) -> impl Iterator<Item = &Function> {
        self.helpers.iter().chain([&self.func])
    }

    fn unit(&self) -> Unit {
        Unit {
            name: self.name.clone(),
            funcs: self.functions().cloned().collect(),
            isa: self.isa.clone(),
            llvm_time: self.llvm.as_ref().map(|it| it.time),
        }
    }
}

struct Part {
    name: &'static str,
    unit: &'static str,
    /// Compile time has tables of its own.
    measure: Option<fn(&Subject) -> Result<Figures>>,
}

impl Part {
    /// Whether it runs the code. Such parts are charted, and only kernels can be run.
    fn runs(&self) -> bool {
        matches!(self.name, "executed" | "time")
    }
}

const PARTS: [Part; 4] = [
    Part { name: "bytes", unit: "code bytes", measure: Some(measure::bytes) },
    Part { name: "executed", unit: "executed instructions", measure: Some(measure::executed) },
    Part { name: "time", unit: "run time in microseconds", measure: Some(measure::run_time) },
    Part { name: "compile", unit: "compile time", measure: None },
];

#[derive(Default)]
struct Args {
    words: Vec<String>,
    spectre: Option<bool>,
    chart: Option<PathBuf>,
    disabled: Vec<Pass>,
    report: Report,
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
                Some((name @ ("--repeat" | "--repeat-stock"), times)) => {
                    let times = times.parse().with_context(|| format!("bad count in `{arg}`"))?;
                    args.report = Report::Repeat { times, is_stock: name == "--repeat-stock" };
                }
                None if arg == "--stages" => args.report = Report::Stages,
                _ if arg.starts_with('-') => bail!(
                    "bad option `{arg}`: expected --spectre=on|off, --disable=PASSES, --chart=PATH, \
                     --stages, --repeat=N or --repeat-stock=N"
                ),
                _ => args.words.push(arg),
            }
        }
        Ok(args)
    }
}

fn main() -> Result<()> {
    let Args { mut words, spectre, chart, disabled, report } = Args::parse()?;
    let parts = select(&mut words, PARTS.iter(), |part| part.name);
    let arches = select(&mut words, Arch::ALL.into_iter(), |arch| arch.name());
    let modes = select(&mut words, MODES.into_iter(), |mode| mode.name);
    let bench = Bench { modes, disabled, report };
    let options = bench.options();
    let named = |name: &str| words.is_empty() || words.iter().any(|word| name.contains(word));

    let forced = spectre.map(|on| format!("enable_heap_access_spectre_mitigation={on}"));
    let flags = Vec::from_iter(["enable_verifier=false"].into_iter().chain(forced.as_deref()));
    let clang = Clang::find();
    let conditions = conditions(clang.as_ref(), spectre);
    println!("{conditions}\n");
    let clang = clang.filter(|_| matches!(bench.report, Report::Ratios));

    let mut charted = Vec::new();
    for arch in arches {
        let mut sets = Vec::new();
        for set in &SETS {
            sets.push((set, kernels(set, arch, &flags, &options)?));
        }
        let isa = sets[0].1.first().context("there are no kernels")?.isa.clone();
        let name = format!("large_{}", large::INSTRUCTIONS);
        let large = named(&name).then(|| Subject {
            name,
            func: large::function(&*isa),
            helpers: Vec::new(),
            isa,
            options: options.clone(),
            llvm: None,
        });
        for (set, kernels) in &mut sets {
            kernels.retain(|kernel| named(set.name) || named(&kernel.name));
            for kernel in kernels {
                let compile =
                    |clang: &Clang| clang.compile(kernel.functions(), arch, set.has_vectors);
                kernel.llvm =
                    clang.as_ref().map(compile).transpose().context(kernel.name.clone())?;
            }
        }
        sets.retain(|(_, kernels)| !kernels.is_empty());
        let programs =
            Vec::from_iter(PROGRAMS.into_iter().filter(|it| named("programs") || named(it)));
        let is_any = !sets.is_empty() || large.is_some() || !programs.is_empty();
        ensure!(is_any, "nothing is named {words:?}");

        for part in &parts {
            let sets = sets.iter().filter(|(set, _)| part.runs() || !set.is_variant());
            let Some(measure) = part.measure else {
                let mut sets = Vec::from_iter(sets.map(|(set, kernels)| {
                    (set.name, Vec::from_iter(kernels.iter().map(Subject::unit)))
                }));
                sets.push(("large", Vec::from_iter(large.iter().map(Subject::unit))));
                sets.push(("programs", dumps(&programs, arch)?));
                for (name, units) in sets.iter().filter(|(_, units)| !units.is_empty()) {
                    bench.run(&format!("{arch}: {}, {name}", part.unit), units)?;
                }
                continue;
            };
            if part.name == "time" && !arch.is_host() {
                println!("{arch}: run time is not measured under emulation\n");
                continue;
            }
            println!("{}", table::heading(&format!("{arch}: {}", part.unit)));
            let mut groups = Vec::new();
            for (set, kernels) in sets {
                let rows =
                    kernels.iter().map(|kernel| kernel.row(measure)).collect::<Result<_>>()?;
                let group = Group { name: set.name, rows };
                println!("{}\n", group.summary());
                groups.extend((!set.is_variant()).then_some(group));
            }
            if part.runs() && !groups.is_empty() {
                let what = part.unit.trim_end_matches(" in microseconds");
                charted.push(Table { title: format!("{arch}: {what}"), groups });
            } else if let (false, Some(large)) = (part.runs(), &large) {
                large.row(measure)?;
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
        Some(clang) => {
            format!("LLVM {}: -O3 on arrays, else -O2 without vectors or unrolling.", clang.version)
        }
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

fn kernels(set: &Set, arch: Arch, flags: &[&str], options: &Options) -> Result<Vec<Subject>> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches").join(set.folder);
    let mut paths =
        fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "clif"));
    paths.sort();
    paths
        .iter()
        .map(|path| kernel(set, path, arch, flags, options).context(path.display().to_string()))
        .collect()
}

fn kernel(
    set: &Set,
    path: &Path,
    arch: Arch,
    flags: &[&str],
    options: &Options,
) -> Result<Subject> {
    let Unit { name, mut funcs, isa, .. } =
        read(path, &set.adapt(&fs::read_to_string(path)?), arch)?;
    let (func, isa) = (funcs.pop().context("no function")?, configure(&*isa, flags)?);
    Ok(Subject { name, func, helpers: funcs, isa, options: options.clone(), llvm: None })
}

/// The functions of those of the Wasm programs that have been dumped.
fn dumps(programs: &[&str], arch: Arch) -> Result<Vec<Unit>> {
    let folder = std::env::var_os("EXTFOLD_WASM_CLIF").map_or_else(
        || Path::new(env!("CARGO_MANIFEST_DIR")).join("integrations/wasmtime/target/clif"),
        PathBuf::from,
    );
    let path = |name: &str| folder.join(format!("{name}-{arch}.clif"));
    let (found, missing): (Vec<&str>, Vec<_>) = programs.iter().partition(|it| path(it).exists());
    if !missing.is_empty() {
        println!(
            "{arch}: SKIPPED {} of {} programs ({}), which are not in {}. \
             `integrations/wasmtime/run dump` writes them.\n",
            missing.len(),
            programs.len(),
            missing.join(", "),
            folder.display(),
        );
    }
    let unit = |name: &str| {
        let unit = read(&path(name), &fs::read_to_string(path(name))?, arch)?;
        Ok(Unit { name: name.to_owned(), ..unit })
    };
    found.into_iter().map(unit).collect()
}

fn read(path: &Path, text: &str, arch: Arch) -> Result<Unit> {
    let file = parse_test(text, ParseOptions { unwind_info: true, ..ParseOptions::default() })?;
    let isas = if let IsaSpec::Some(isas) = &file.isa_spec { &isas[..] } else { &[] };
    let isa =
        isas.iter().find(|isa| Arch::of(isa.triple()) == Some(arch)).context("no target line")?;
    Ok(Unit {
        name: path.file_stem().unwrap_or_default().display().to_string(),
        isa: isa.clone(),
        llvm_time: None,
        funcs: file.functions.into_iter().map(|(func, _)| func).collect(),
    })
}
