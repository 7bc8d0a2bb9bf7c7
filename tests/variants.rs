//! Variants of the functions in `filetests/folds`: with operands swapped, at other widths, and
//! stacked on each other. Each must do what stock Cranelift's code does, and fold as well as the
//! functions that it came from.
//!
//! The lists in `tests/variants` name those that fold worse, each with its extra instructions.
//! `EXTFOLD_BLESS=1 cargo test --test variants` rewrites them.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::time::Duration;
use std::{env, fs};

use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::{Function, Type};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::{CompiledCode, Context, settings, verify_function};
use cranelift_reader::{RunCommand, parse_functions, parse_run_command};
use extfold::{Backend, Options};
use extfold_harness::{Arch, Call, Exit, Listing, Program};
use rustc_hash::FxBuildHasher;

const FOLDS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/filetests/folds");
const LISTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/variants");

/// A function as text, and the arguments of its run lines.
#[derive(Clone)]
struct Case {
    name: String,
    text: String,
    func: Function,
    calls: Vec<Vec<DataValue>>,
}

impl Case {
    /// `None` if the text is not valid CLIF.
    fn new(name: String, text: String, calls: Vec<Vec<DataValue>>) -> Option<Self> {
        let func = parse_functions(&text).ok()?.pop()?;
        verify_function(&func, &settings::Flags::new(settings::builder())).ok()?;
        Some(Self { name, text, func, calls })
    }

    fn params(&self) -> Vec<Type> {
        self.func.signature.params.iter().map(|param| param.value_type).collect()
    }

    fn uses_memory(&self) -> bool {
        self.text.contains("load") || self.text.contains("store")
    }
}

/// The functions that stand alone, less the big-endian ones, which stock cannot compile.
fn cases() -> Vec<Case> {
    let mut paths = Vec::from_iter(fs::read_dir(FOLDS).unwrap().map(|entry| entry.unwrap().path()));
    paths.sort();
    let mut cases = Vec::new();
    for path in paths {
        let (stem, file) =
            (path.file_stem().unwrap().display(), fs::read_to_string(&path).unwrap());
        for rest in file.split("\nfunction ").skip(1) {
            let (body, comments) = rest.split_once("\n}\n").unwrap();
            if body.contains("fn0") || body.contains(" big ") {
                continue;
            }
            let name = format!("{stem}{}", body.split_once('(').unwrap().0);
            let mut case = Case::new(name, format!("function {body}\n}}"), Vec::new()).unwrap();
            for line in comments.lines().filter(|line| line.contains(": %")) {
                let (Some(start), Some(end)) = (line.find('%'), line.find(')')) else { continue };
                let command = format!("print: {}", &line[start..=end]);
                if let Ok(Some(RunCommand::Print(call))) =
                    parse_run_command(&command, &case.func.signature)
                {
                    case.calls.push(call.args);
                }
            }
            // A function without results is called through another, which takes one more argument.
            if case.calls.is_empty() {
                let small = case.params().into_iter().skip(1).map(|ty| number(3, ty));
                let pointer = DataValue::I64(extfold_harness::DATA_ADDRESS as i64 + 0x10a0);
                case.calls.push([pointer].into_iter().chain(small).collect());
            }
            cases.push(case);
        }
    }
    cases
}

/// The low bits of the number, as a value of the type.
fn number(bits: i64, ty: Type) -> DataValue {
    DataValue::read_from_slice_le(&bits.to_le_bytes(), ty)
}

fn swapped(case: &Case) -> Option<Case> {
    const COMMUTATIVE: &str = "iadd imul band bor bxor smin smax umin umax smulhi umulhi";
    let swap = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [result, "=", op, x, y, ..] if COMMUTATIVE.split(' ').any(|each| each == op) => {
            format!("    {result} = {op} {y}, {}", x.trim_end_matches(','))
        }
        [result, "=", "icmp", cc, x, y] => {
            let cc = cc.replace('l', "_").replace('g', "l").replace('_', "g");
            format!("    {result} = icmp {cc} {y}, {}", x.trim_end_matches(','))
        }
        _ => line.into(),
    };
    let text = Vec::from_iter(case.text.lines().map(swap)).join("\n");
    (text != case.text)
        .then(|| Case::new(format!("{} swapped", case.name), text, case.calls.clone()).unwrap())
}

/// With one type in place of another, if that is still valid.
fn at_width(case: &Case, from: &str, to: &str) -> Option<Case> {
    let text = Some(case.text.replace(from, to)).filter(|text| *text != case.text)?;
    let mut variant = Case::new(format!("{} with {to} for {from}", case.name), text, Vec::new())?;
    for args in &case.calls {
        let resize = |(arg, ty): (&DataValue, Type)| match *arg {
            DataValue::I8(value) => number(value.into(), ty),
            DataValue::I16(value) => number(value.into(), ty),
            DataValue::I32(value) => number(value.into(), ty),
            _ => arg.clone(),
        };
        variant.calls.push(args.iter().zip(variant.params()).map(resize).collect());
    }
    Some(variant)
}

/// `outer`, with its last parameter computed by `inner`, which has one block and one result.
fn stacked(inner: &Case, outer: &Case) -> Case {
    let renamed = inner.text.replace(" v", " v900").replace("(v", "(v900");
    let [_, inner_entry, body @ .., inner_return, _] = &Vec::from_iter(renamed.lines())[..] else {
        unreachable!("a function has a block")
    };
    let [head, entry, rest @ ..] = &Vec::from_iter(outer.text.lines())[..] else { unreachable!() };
    let params = |entry: &str| -> Vec<String> {
        entry["block0(".len()..entry.len() - 2].split(", ").map(String::from).collect()
    };
    let mut all = params(entry);
    let fed = all.pop().unwrap();
    all.extend(params(inner_entry));
    let types = Vec::from_iter(all.iter().map(|param| param.split_once(": ").unwrap().1));
    let text = format!(
        "function %stacked({}){}\nblock0({}):\n{}\n    {} -> {}\n{}",
        types.join(", "),
        head.split_once(')').unwrap().1,
        all.join(", "),
        body.join("\n"),
        fed.split_once(':').unwrap().0,
        inner_return.trim().trim_start_matches("return "),
        rest.join("\n"),
    );
    let calls = outer
        .calls
        .iter()
        .flat_map(|own| inner.calls.iter().map(|args| [&own[..own.len() - 1], args].concat()));
    let name = format!("{} of {}", outer.name, inner.name);
    Case::new(name, text.clone(), calls.collect()).unwrap_or_else(|| panic!("invalid:\n{text}"))
}

fn by_extfold(case: &Case, isa: &dyn TargetIsa) -> CompiledCode {
    let mut ctx = Context::for_function(case.func.clone());
    Backend::new(Options::new().strict(true).verify(true)).compile(&mut ctx, isa).unwrap().code
}

fn by_stock(case: &Case, isa: &dyn TargetIsa) -> CompiledCode {
    let mut ctx = Context::for_function(case.func.clone());
    ctx.compile(isa, &mut ControlPlane::default()).unwrap().clone()
}

/// The instructions that do work. Copies, which the allocator adds, and the frame are left out.
fn work(arch: Arch, case: &Case, code: &CompiledCode) -> usize {
    let is_work = |line: &&String| {
        let (mnemonic, operands) = line.trim().split_once(' ').unwrap_or_default();
        let copies = matches!(mnemonic, "mov" | "movq" | "movaps" | "vmovaps" | "movdqa");
        let overhead = ["", ".byte", "ud2", "udf", "pushq", "popq"].contains(&mnemonic);
        !(overhead || operands.contains("x29") || copies && !operands.contains(['(', '$', '#']))
    };
    Listing::new(arch, &case.func, code).unwrap().lines.iter().filter(is_work).count()
}

/// The work of one backend's code for a case.
type Measure<'a> = &'a dyn Fn(&Case) -> usize;

/// Checks each variant against stock's unoptimized code, and its work against what is `allowed` for
/// its index, given extfold's measure and stock's. Only the variants in the `list` may do more.
fn check(list: &str, variants: &[Case], allowed: impl Fn(usize, Measure, Measure) -> usize) {
    let mut worse = BTreeMap::new();
    for arch in Arch::ALL {
        let fast = ["opt_level=speed", "enable_heap_access_spectre_mitigation=false"];
        let (isa, plain) = (arch.isa(&fast).unwrap(), arch.isa(&["opt_level=none"]).unwrap());
        let [mut ours, mut stock] = [&isa, &plain].map(|isa| Program::new(&**isa).unwrap());
        let (mut calls, mut called) = (Vec::new(), Vec::new());
        for (index, variant) in variants.iter().enumerate() {
            let code = by_extfold(variant, &*isa);
            let limit =
                allowed(index, &|case| work(arch, case, &by_extfold(case, &*isa)), &|case| {
                    work(arch, case, &by_stock(case, &*isa))
                });
            let count = work(arch, variant, &code);
            if count > limit {
                worse.insert(format!("{}, {arch}: +{}", variant.name, count - limit), variant);
            }
            let id = ours.add(&variant.func, code);
            stock.add(&variant.func, by_stock(variant, &*plain));
            calls.extend(variant.calls.iter().map(|args| Call::new(id, args.clone())));
            called.extend(variant.calls.iter().map(|_| variant));
        }

        // Anything may happen once a `notrap` access has left the buffer, and a stacked variant
        // may give a loop billions of rounds.
        stock.set_timeout(Duration::from_millis(200));
        let wanted = calls.iter().cloned().zip(stock.run(&calls).unwrap().into_iter().zip(called));
        let (fair, wanted): (Vec<_>, Vec<_>) = wanted
            .filter(|(_, (want, _))| !matches!(want.exit, Exit::Crashed(_) | Exit::Hung))
            .unzip();
        let compared = fair.len();
        for ((got, call), (want, variant)) in
            ours.run(&fair).unwrap().into_iter().zip(fair).zip(wanted)
        {
            let [got, want] = [got, want].map(|each| (describe(&each.exit), each.writes));
            assert_eq!(got, want, "{arch}, with {:?}\n{}", call.args, variant.text);
        }
        println!(
            "{arch}: {} variants, {compared} of {} calls compared",
            variants.len(),
            calls.len()
        );
        assert!(2 * compared > calls.len(), "{arch}: most calls were not compared");
    }
    println!("{list}: {} do more work than allowed", worse.len());
    compare_with_list(list, &worse);
}

/// A list must be exact, so that a variant that has come to fold cannot slip back unseen.
fn compare_with_list(list: &str, worse: &BTreeMap<String, &Case>) {
    let path = format!("{LISTS}/{list}.txt");
    if env::var_os("EXTFOLD_BLESS").is_some() {
        fs::write(&path, String::from_iter(worse.keys().map(|line| format!("{line}\n")))).unwrap();
    }
    let listed = fs::read_to_string(&path).unwrap();
    let new = worse.iter().filter(|(line, _)| listed.lines().all(|other| other != *line));
    let new = new.map(|(line, variant)| format!("not listed: {line}\n{}\n", variant.text));
    let gone = listed.lines().filter(|&line| !worse.contains_key(line));
    let changes = String::from_iter(new.chain(gone.map(|line| format!("no longer so: {line}\n"))));
    assert!(changes.is_empty(), "{changes}\nEXTFOLD_BLESS=1 accepts these changes to {path}");
}

/// The payload of a NaN is left out, since arithmetic does not define it.
fn describe(exit: &Exit) -> String {
    match exit {
        Exit::Returned(values) if matches!(values[..], [DataValue::F32(x)] if x.is_nan()) => {
            "NaN".into()
        }
        Exit::Returned(values) if matches!(values[..], [DataValue::F64(x)] if x.is_nan()) => {
            "NaN".into()
        }
        _ => exit.to_string(),
    }
}

#[test]
fn operands_swapped() {
    let (originals, variants): (Vec<_>, Vec<_>) =
        cases().into_iter().filter_map(|case| Some((case.clone(), swapped(&case)?))).unzip();
    assert!(variants.len() > 300);
    check("swapped", &variants, |index, ours, _| ours(&originals[index]));
}

/// A fold may not hold at another width, so the bound is the more of the original's work and of
/// stock's on the variant. Stock has some 8-bit and 16-bit instructions that extfold does not use.
#[test]
fn other_widths() {
    let (mut originals, mut variants) = (Vec::new(), Vec::new());
    // Stock cannot convert a float to an i8 or an i16.
    for case in cases().into_iter().filter(|case| !case.text.contains("fcvt_to")) {
        for (from, to) in [("i8", "i16"), ("i16", "i8"), ("i16", "i32"), ("i32", "i16")] {
            if let Some(variant) = at_width(&case, from, to) {
                originals.push(case.clone());
                variants.push(variant);
            }
        }
    }
    assert!(variants.len() > 300);
    check("widths", &variants, |index, ours, stock| {
        ours(&originals[index]).max(stock(&variants[index]))
    });
}

/// A result that is used twice, or in two blocks, keeps some folds from applying.
#[test]
fn folds_stacked() {
    let cases = cases();
    let is_pure = |case: &&Case| {
        let one_result = case.func.signature.returns.len() == 1;
        one_result && case.func.layout.blocks().count() == 1 && !case.uses_memory()
    };
    let (mut pairs, mut variants) = (Vec::new(), Vec::new());
    for outer in &cases {
        let params = outer.params();
        let fits = |inner: &&Case| {
            params.last() == Some(&inner.func.signature.returns[0].value_type)
                && params.len() + inner.params().len() <= 7
        };
        // Chosen by name, so that a new filetest changes few pairs.
        let inners = cases.iter().filter(is_pure).filter(fits);
        let inner = inners.min_by_key(|inner| FxBuildHasher.hash_one((&outer.name, &inner.name)));
        // The first parameter of a function that uses memory is its pointer.
        if let Some(inner) = inner.filter(|_| params.len() > 1 || !outer.uses_memory()) {
            pairs.push([inner, outer]);
            variants.push(stacked(inner, outer));
        }
    }
    assert!(variants.len() > 300);
    check("stacked", &variants, |index, ours, _| pairs[index].into_iter().map(ours).sum());
}

/// A count is taken modulo the width of the index, whatever is loaded.
#[test]
fn every_shift_count_in_an_address() {
    let mut variants = Vec::new();
    for (ty, count) in
        ["i8", "i16", "i32", "i64"].iter().flat_map(|ty| (0..128).map(move |k| (ty, k)))
    {
        let text = format!(
            "function %f(i64, i64) -> {ty} {{
block0(v0: i64, v1: i64):
    v2 = iconst.i64 {count}
    v3 = ishl v1, v2
    v4 = iadd v0, v3
    v5 = load.{ty} v4
    return v5
}}"
        );
        let base = (extfold_harness::DATA_ADDRESS as i64).wrapping_sub(3i64.wrapping_shl(count));
        let calls = vec![vec![DataValue::I64(base), DataValue::I64(3)]];
        let case = Case::new(format!("{ty} by {count}"), text, calls).unwrap();
        variants.extend(swapped(&case));
        variants.push(case);
    }
    check("shift-counts", &variants, |index, _, stock| stock(&variants[index]));
}
