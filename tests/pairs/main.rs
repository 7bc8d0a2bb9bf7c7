//! Every pair of opcode and type that stock Cranelift compiles, compiled by extfold without falling
//! back, and run against stock's code on edge values. `--nocapture` shows the counts and sizes.
//!
//! Most get their last operand in a register, as a constant, and from memory that is unaligned or
//! ends a page, at each level of CPU features. In total, the code for vectors and for `i128` may
//! not be larger than stock's. These are counted, and not compared:
//!
//! - Cases for which stock's own code is wrong. `tests/pairs/stock.rs` lists them.
//! - Cases that stock compiles only when its optimizer folds the instruction away, such as `fmin`
//!   of two `f16` constants.
//! - Levels that the processor lacks, which are only compiled.
//! - Which quiet NaN comes out of arithmetic, unless NaNs are canonical, and whether half an `i128`
//!   is stored before a trap.

mod batch;
mod cases;
mod stock;
mod values;

use std::collections::{BTreeMap, HashSet};
use std::fmt::Write;
use std::sync::LazyLock;

use cranelift_codegen::Context;
use cranelift_codegen::ir::types::I128;
use cranelift_codegen::ir::{Function, Opcode, Type};
use cranelift_codegen::isa::TargetIsa;
use extfold::{Backend, Error, Options};
use extfold_harness::{Arch, catch_panic, configure};

use batch::Batch;
use cases::{Case, Form};
use values::Operand;

static CASES: LazyLock<Vec<Case>> = LazyLock::new(cases::all);

/// Both backends build a frame, so that leaving it out wins nothing in size.
const FLAGS: &str = "preserve_frame_pointers enable_llvm_abi_extensions tls_model=elf_gd \
    enable_multi_ret_implicit_sret enable_verifier=false unwind_info=false";

/// Each level adds its flags to those before it.
#[test]
fn x86_64() {
    let avx512 = "has_avx512f has_avx512vl has_avx512dq has_avx512bitalg has_avx512vbmi \
        has_avx512vnni has_avx_vnni";
    let levels = [
        ("baseline", ""),
        ("SSE4.2", "x86-64-v2"),
        ("AVX2", "x86-64-v3 has_avx"),
        ("AVX-512", avx512),
        OPTIMIZED,
    ];
    check(Arch::X86_64, &levels);
}

#[test]
fn aarch64() {
    let features = "has_lse has_fp16 has_dotprod has_i8mm";
    check(Arch::Aarch64, &[("baseline", ""), ("all features", features), OPTIMIZED]);
}

const OPTIMIZED: (&str, &str) =
    ("optimized, NaNs canonical", "opt_level=speed enable_nan_canonicalization");

fn check(arch: Arch, levels: &[(&str, &str)]) {
    let mut flags = Vec::from_iter(FLAGS.split_whitespace());
    let mut seen = HashSet::new();
    let mut faults = Vec::new();
    for (name, added) in levels {
        let kept = flags.len();
        flags.extend(added.split_whitespace());
        let isa = arch.isa(&flags).unwrap();
        let mut level = Level::new(arch, &*isa);
        CASES.iter().for_each(|case| level.add(case, &mut seen));
        level.run();
        println!("{arch}, {name}:\n{}", level.summary());
        faults.extend(level.faults.iter().map(|fault| format!("{arch}, {name}: {fault}")));
        if !level.runs {
            flags.truncate(kept);
        }
    }
    assert!(faults.is_empty(), "{} faults:\n{}", faults.len(), faults.join("\n"));
}

/// The cases under one choice of flags.
struct Level<'a> {
    arch: Arch,
    isa: &'a dyn TargetIsa,
    /// Whether the processor, real or emulated, has all the features.
    runs: bool,
    backend: Backend,
    /// The cases that need no data, and those that do.
    batches: [Batch; 2],
    counts: BTreeMap<&'static str, usize>,
    /// For each kind of type, the bytes of our code and of stock's, with operands in registers.
    bytes: BTreeMap<&'static str, [usize; 2]>,
    faults: Vec<String>,
}

impl<'a> Level<'a> {
    fn new(arch: Arch, isa: &'a dyn TargetIsa) -> Self {
        Self {
            arch,
            isa,
            runs: arch.missing_feature(isa).is_none(),
            backend: strict(),
            batches: [false, true].map(|has_data| Batch::new(isa, has_data)),
            counts: BTreeMap::new(),
            bytes: BTreeMap::new(),
            faults: Vec::new(),
        }
    }

    fn count(&mut self, what: &'static str) {
        *self.counts.entry(what).or_default() += 1;
    }

    fn fault(&mut self, case: &Case, what: String) {
        let text = case.functions[0].to_string();
        self.faults.push(format!("{}: {what}", Vec::from_iter(text.split_whitespace()).join(" ")));
    }

    /// `seen` holds the pairs of code that have been run.
    fn add(&mut self, case: &'static Case, seen: &mut HashSet<(*const Case, [Vec<u8>; 2])>) {
        use Opcode::*;
        let pins = matches!(case.op, GetPinnedReg | SetPinnedReg);
        let pinned = pins.then(|| configure(self.isa, &["enable_pinned_reg"]).unwrap());
        let (isa, func) = (pinned.as_deref().unwrap_or(self.isa), &case.functions[0]);

        let stock: Result<Vec<_>, _> =
            case.functions.iter().map(|f| stock::compile(f, isa)).collect();
        let ours =
            catch_panic(|| self.backend.compile(&mut Context::for_function(func.clone()), isa));
        if ours.is_err() {
            self.backend = strict();
        }
        let (ours, stock) = match (ours, stock) {
            (Err(panic), _) => return self.fault(case, panic),
            (Ok(_), Err(_)) => return self.count("cases that stock does not compile"),
            (Ok(ours), Ok(stock)) => (ours, stock),
        };
        if let Some(fault) = stock::fault(case, self.arch, isa) {
            let by_default = || extfold::compile(&mut Context::for_function(func.clone()), isa);
            if ours.is_err() && by_default().is_ok() {
                return self.fault(case, format!("it falls back, and is among the {fault}"));
            }
            return self.count(fault);
        }
        let unoptimized = || stock::compile(func, &*configure(isa, &["opt_level=none"]).unwrap());
        let ours = match ours {
            Ok(ours) => ours.code,
            Err(Error::Unsupported(_)) if unoptimized().is_err() => {
                return self.count("cases that fall back, and that stock can only constant-fold");
            }
            Err(error) => return self.fault(case, error.to_string()),
        };

        let code = [&ours, &stock[0]].map(|code| code.code_buffer().to_vec());
        if case.form == Form::Register {
            let bytes = self.bytes.entry(kind(func)).or_default();
            *bytes = [0, 1].map(|side| bytes[side] + code[side].len());
        }
        if matches!(case.op, TlsValue | GetFramePointer | GetStackPointer | GetReturnAddress) {
            return self.count("cases only compiled, as their result is a place in the process");
        }
        if !self.runs {
            return self.count("cases only compiled, as this processor lacks a feature");
        }
        if !seen.insert((case, code)) {
            return self.count("cases whose code is that of an earlier level");
        }
        self.count("cases run");

        let needs_data = case.operands.iter().any(|operand| !matches!(operand, Operand::Edges(_)));
        self.batches[usize::from(needs_data)].add(case, ours, stock);
    }

    fn run(&mut self) {
        let verdicts = self.batches.each_ref().map(Batch::run);
        let mut failed = HashSet::new();
        for (case, verdict) in verdicts.into_iter().flatten() {
            match verdict {
                Ok(how) => self.count(how),
                Err(how) if failed.insert(std::ptr::from_ref(case)) => self.fault(case, how),
                Err(_) => {}
            }
        }
        for kind in ["vectors", "i128"] {
            let [ours, stock] = self.bytes[kind];
            if ours > stock {
                self.faults.push(format!("{kind} take {ours} bytes, and {stock} under stock"));
            }
        }
    }

    fn summary(&self) -> String {
        let mut text = String::new();
        for (what, count) in &self.counts {
            writeln!(text, "{count:9} {what}").unwrap();
        }
        for (kind, &[ours, stock]) in &self.bytes {
            let ratio = ours as f64 / stock as f64;
            writeln!(text, "{ours:9} bytes for {kind}, {ratio:.3} of stock's {stock}").unwrap();
        }
        text
    }
}

fn strict() -> Backend {
    Backend::new(Options::new().strict(true).verify(true))
}

fn kind(func: &Function) -> &'static str {
    let has = |test: fn(Type) -> bool| func.dfg.values().any(|v| test(func.dfg.value_type(v)));
    if has(Type::is_vector) {
        "vectors"
    } else if has(|ty| ty == I128) {
        "i128"
    } else {
        "other scalars"
    }
}
