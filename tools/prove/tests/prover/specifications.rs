//! The specifications of CLIF agree with Cranelift's interpreter, and those of the machines with
//! what the compiled code does.

use cranelift_codegen::Context;
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::{Opcode, types};
use cranelift_interpreter::environment::FunctionStore;
use cranelift_interpreter::interpreter::{Interpreter, InterpreterState};
use cranelift_interpreter::step::{ControlFlow, CraneliftTrap};
use cranelift_interpreter::value::DataValueExt;
use extfold::{Backend, Compiled, Options, Pass};
use extfold_harness::{Arch, Call, Exit, Program};
use extfold_prove::Probe;

use crate::samples::{self, GARBAGE, Sample, bits_of, name, trap, value};
use crate::unit;

/// The claim that `bits` are this result. Arithmetic may give any NaN.
fn is(sample: &Sample, bits: &str, result: &DataValue) -> String {
    use Opcode::{Bitcast, Fabs, Fcopysign, Fneg, Select};
    let (ty, lane) = (result.ty().bits(), name(sample.ty.lane_type()));
    let (bits, result) =
        (format!("(low {ty} {bits})"), format!("(low {ty} {})", bits_of(result) as i128));
    if sample.ty.lane_type().is_int()
        || matches!(sample.op, Bitcast | Fabs | Fcopysign | Fneg | Select)
    {
        return format!("(= {bits} {result})");
    }
    format!("(= (each {lane} ((x {bits}) (y {result})) (if (is_nan y) (is_nan x) (= x y))) -1)")
}

/// The inputs on which the specifications knowingly differ, as `docs/correctness.md` explains.
fn is_disputed(sample: &Sample, input: &[DataValue]) -> bool {
    let signed = |it: &DataValue| it.clone().into_int_signed().unwrap();
    let least = -1i128 << (sample.ty.lane_bits() - 1);
    match (sample.op, input) {
        (Opcode::Srem, [x, y]) => (signed(x), signed(y)) == (least, -1),
        (Opcode::Srem, [x]) => {
            signed(x) == least && (sample.ty, sample.constant) == (types::I8, Some(0xff))
        }
        (Opcode::SaddOverflowCin, [x, y, c]) => {
            signed(c) != 0 && signed(x) + signed(y) + 1 == least
        }
        (Opcode::SsubOverflowBin, [x, y, b]) => signed(b) != 0 && signed(x) - signed(y) == -least,
        _ => false,
    }
}

#[test]
fn clif_means_what_the_interpreter_computes() {
    let unit = unit("combine");
    let mut probe = Probe::new(&unit).unwrap();
    let mut wrong = Vec::new();
    for sample in [samples::all(), samples::wide()].concat() {
        let func = sample.function();
        for input in sample.inputs(150).into_iter().filter(|it| !is_disputed(&sample, it)) {
            let mut store = FunctionStore::default();
            store.add("f".into(), &func);
            let mut interpreter =
                Interpreter::new(InterpreterState::default().with_function_store(store));
            let outcome = interpreter.call_by_name("f", &input);
            let claim = match &outcome {
                Ok(ControlFlow::Trap(CraneliftTrap::User(code))) => {
                    format!("(= (trap_of ty node) {})", trap(*code))
                }
                Ok(ControlFlow::Return(results)) => {
                    let first = is(&sample, "(meaning ty node)", &results[0]);
                    let second = results.get(1).map_or("true".into(), |flag| {
                        format!("(= (zext 8 (overflows ty node)) {})", bits_of(flag))
                    });
                    format!("(and (is_typed ty node) (= (trap_of ty node) 0) {first} {second})")
                }
                _ => "false".into(),
            };
            let (ty, node) = (name(sample.ty), sample.node(&input));
            if probe.allows(&format!("(let ((ty {ty}) (node {node})) (not {claim}))")).unwrap() {
                wrong.push(format!("{sample:?} of {input:?}: {outcome:?}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

/// Whether the listing computes nothing but constants and one `op`.
fn is_just(op: Opcode, listing: &str) -> bool {
    let operations = listing.lines().filter_map(|line| line.split_once(" = "));
    let names = operations.filter_map(|(_, operation)| operation.split(['.', ' ']).next());
    names.filter(|name| !name.ends_with("const")).eq([op.to_string()])
}

/// All 64 bits of an integer result must be ones that the instructions' specifications allow. Where
/// import has folded the operation into others, only the bits of its own type are compared.
fn compare_with_execution(unit_name: &str, arch: Arch, flags: &[&str]) {
    let isa = arch.isa(flags).unwrap();
    assert_eq!(arch.missing_feature(&*isa), None, "this processor cannot run the test");
    let options = Pass::ALL.iter().fold(Options::new(), |options, &pass| options.disable(pass));
    let mut backend = Backend::new(options.strict(true).print_after(Pass::ALL[0]));
    let mut folded = 0;
    let mut program = Program::new(&*isa).unwrap();
    let (samples, mut calls, mut called) = (samples::all(), Vec::new(), Vec::new());
    for sample in &samples {
        let mut ctx = Context::for_function(sample.function());
        let Compiled { code, report, .. } = backend.compile(&mut ctx, &*isa).unwrap();
        if !is_just(sample.op, &report.listings()[0].1) {
            folded += 1;
        } else if sample.ty.is_int() {
            ctx.func.signature.returns[0].value_type = types::I64;
        }
        let function = program.add(&ctx.func, code);
        for args in sample.inputs(12) {
            calls.push(Call { function, args, upper_bits: GARBAGE });
            called.push(sample);
        }
    }

    println!("{arch}: {folded} of {} samples are folded before selection", samples.len());
    assert!(folded < samples.len() / 3);

    let unit = unit(unit_name);
    let mut probe = Probe::new(&unit).unwrap();
    let mut wrong = Vec::new();
    for ((sample, call), outcome) in called.iter().zip(&calls).zip(program.run(&calls).unwrap()) {
        let claim = match &outcome.exit {
            Exit::Trapped(code) => format!("(= trap {})", trap(*code)),
            Exit::Returned(results) if let [first, flag] = &results[..] => {
                format!(
                    "(and {} {})",
                    is(sample, "result.first", first),
                    is(sample, "result.second", flag)
                )
            }
            Exit::Returned(results) => {
                format!("(and (= trap 0) {})", is(sample, "result", &results[0]))
            }
            _ => "false".into(),
        };
        let root = value(sample.ty, "(fresh 256)", &sample.node(&call.args));
        let term = if sample.has_flag() { "lower_pair" } else { "lower" };
        if !probe.allows_after(term, &[&root], &claim).unwrap() {
            wrong.push(format!("{sample:?} of {:x?}: {:x?}", call.args, outcome.exit));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn x86_64_does_what_its_specifications_say() {
    compare_with_execution("x64", Arch::X86_64, &[]);
}

#[test]
fn x86_64_with_its_extensions_does_what_its_specifications_say() {
    compare_with_execution("x64", Arch::X86_64, &["haswell"]);
}

#[test]
fn aarch64_does_what_its_specifications_say() {
    compare_with_execution("aarch64", Arch::Aarch64, &[]);
}

#[test]
fn a_probe_sees_the_upper_bits_of_a_result() {
    let unit = unit("aarch64");
    let mut probe = Probe::new(&unit).unwrap();
    let operand = value(types::I8, "(low 64 0x1000001ff)", "Opaque");
    let root = value(types::I8, "(fresh 256)", &format!("(Binary Iadd {operand} {operand})"));
    assert!(probe.allows_after("lower", &[&root], "(= result 0x3fe)").unwrap());
    assert!(!probe.allows_after("lower", &[&root], "(= result 0xfe)").unwrap());
}
