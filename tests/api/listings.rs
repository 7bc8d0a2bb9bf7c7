//! What `print_after` gives is CLIF that reads back, and does what the function did.

use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::{OwnedTargetIsa, TargetIsa};
use cranelift_codegen::{Context, verify_function};
use cranelift_reader::{
    Details, IsaSpec, ParseOptions, RunCommand, parse_functions, parse_run_command, parse_test,
};
use extfold::{Backend, Options, Pass};
use extfold_harness::{Arch, Call, Program, configure};

use crate::filetests;

/// The arguments of a function's `run:` and `trap:` lines that are for every target.
fn arguments(func: &Function, details: &Details) -> Vec<Vec<DataValue>> {
    let lines = details.comments.iter().map(|it| it.text.trim_start_matches([';', ' ']));
    let calls = lines.filter_map(|line| line.strip_prefix("run:").or(line.strip_prefix("trap:")));
    let parse = |call: &str| {
        let command = format!("print: {})", call.split_once(')').unwrap().0);
        let (RunCommand::Print(call) | RunCommand::Run(call, ..)) =
            parse_run_command(&command, &func.signature).unwrap().unwrap();
        call.args
    };
    calls.map(parse).collect()
}

#[derive(Default)]
struct Counts {
    calls: usize,
    /// The listings that could not be run.
    long: usize,
}

/// Compares each function with its listing, which is compiled in the quick tier.
fn compare(
    functions: &[(Function, Details)],
    isa: &dyn TargetIsa,
    options: Options,
    counts: &mut Counts,
) {
    let quick = configure(isa, &["opt_level=none"]).unwrap();
    let mut backend = Backend::new(options.verify(true));
    let mut programs = [(); 2].map(|()| Program::new(isa).unwrap());
    let (mut calls, mut listings) = (Vec::new(), Vec::new());
    for (func, details) in functions {
        let compiled = backend.compile(&mut Context::for_function(func.clone()), isa).unwrap();
        let (text, read) = match compiled.report.listings() {
            [(_, text)] => {
                let read = parse_functions(text).unwrap_or_else(|error| panic!("{error}\n{text}"));
                (text.clone(), read[0].clone())
            }
            _ => compiled.report.fallback().map(|_| (func.to_string(), func.clone())).unwrap(),
        };
        verify_function(&read, isa).unwrap_or_else(|errors| panic!("{errors}\n{text}"));
        // No backend compiles CLIF with 256-bit vectors, so that is only read and verified.
        let is_long = read.dfg.values().any(|value| read.dfg.value_type(value).bits() > 128);
        let read = if is_long { func.clone() } else { read };
        counts.long += usize::from(is_long);
        let again = extfold::compile(&mut Context::for_function(read.clone()), &*quick).unwrap();
        let id = programs[0].add(func, compiled.code);
        assert_eq!(programs[1].add(&read, again.code), id);
        let arguments = arguments(func, details).into_iter().filter(|_| !is_long);
        calls.extend(arguments.map(|args| Call::new(id, args)));
        listings.resize(calls.len(), text);
    }
    if calls.is_empty() || Arch::of(isa.triple()).unwrap().missing_feature(isa).is_some() {
        return;
    }
    let [expected, actual] = programs.map(|program| program.run(&calls).unwrap());
    for (((expected, actual), call), text) in expected.iter().zip(&actual).zip(&calls).zip(listings)
    {
        let [expected, actual] = [expected, actual].map(|it| (it.exit.to_string(), &it.writes));
        assert_eq!(expected, actual, "{isa}{:?}\n{text}", call.args);
    }
    counts.calls += calls.len();
}

/// Takes each filetest at `speed`, with the first of its lines for each target, and with AVX2.
fn compare_filetests(options: &Options) -> Counts {
    let mut counts = Counts::default();
    for text in filetests() {
        let file = parse_test(&text, ParseOptions::default()).unwrap();
        let IsaSpec::Some(isas) = &file.isa_spec else { continue };
        let first = |arch| isas.iter().find(|isa| Arch::of(isa.triple()) == Some(arch));
        let has_avx2 = |isa: &&OwnedTargetIsa| {
            isa.isa_flags().iter().any(|it| it.name == "has_avx2" && it.as_bool() == Some(true))
        };
        let long = isas[1..].iter().find(has_avx2).filter(|_| text.contains("fold_vector_loop"));
        for isa in Arch::ALL.into_iter().filter_map(first).chain(long) {
            // The harness restores registers by the unwind info when a function throws.
            let isa = configure(&**isa, &["opt_level=speed", "unwind_info=true"]).unwrap();
            compare(&file.functions, &*isa, options.clone(), &mut counts);
        }
    }
    println!("{} calls compared; {} listings only verified", counts.calls, counts.long);
    assert!(counts.calls > 5000);
    counts
}

#[test]
fn as_imported() {
    let first = Pass::ALL[0];
    compare_filetests(&Options::new().disable(first).print_after(first));
}

#[test]
fn after_the_last_pass_on_the_ir() {
    let last = Pass::ALL.iter().take_while(|&&pass| pass != Pass::FreeExtends).last().unwrap();
    assert!(compare_filetests(&Options::new().print_after(*last)).long > 30);
}
