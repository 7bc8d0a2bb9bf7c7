//! Hints, and what the report says of extends and folds.

use cranelift_codegen::ir::Value;
use extfold::{Backend, Compiled, Hints, Options, Pass};
use extfold_harness::Arch;

use crate::{context, isas};

const NEIGHBOURS: &str = "function %f(i64, i32) -> i32 {
block0(v0: i64, v1: i32):
    v2 = iconst.i32 5
    v3 = iadd v1, v2
    v4 = sextend.i64 v3
    v5 = iadd v0, v4
    v6 = load.i8 v5
    v7 = sextend.i64 v1
    v8 = iadd v0, v7
    v9 = load.i8 v8+1
    v10 = iadd v6, v9
    v11 = uextend.i32 v10
    return v11
}";

fn hinted(promise: fn(&mut Hints, Value), value: u32) -> Hints {
    let mut hints = Hints::new();
    promise(&mut hints, Value::from_u32(value));
    hints
}

fn compile(options: Options, hints: &Hints) -> Compiled {
    let isa = Arch::X86_64.isa(&["opt_level=speed"]).unwrap();
    let mut backend = Backend::new(options.strict(true));
    backend.compile_with_hints(&mut context(NEIGHBOURS), &*isa, hints).unwrap()
}

fn code(options: Options, hints: &Hints) -> Vec<u8> {
    compile(options, hints).code.code_buffer().into()
}

#[test]
fn an_extend_that_stays_says_why() {
    let report = compile(Options::new().explain(true), &Hints::new()).report;
    let inputs = report.extends().iter().filter(|extend| extend.in_input);
    assert_eq!(Vec::from_iter(inputs.map(|extend| extend.value.as_u32())), [4, 7, 11]);
    assert_eq!(report.extends()[0].folded_by, None);
    assert_eq!(
        report.extends()[0].to_string(),
        "v4 = sextend.i64 v3: stays: v3 = iadd may wrap: v1 can be any i32; mask it, check it or \
         mark it nsw"
    );
    assert!(!report.counters().contains_key("fold_address_offset"));
}

#[test]
fn a_hint_moves_the_extend() {
    let report = compile(Options::new().explain(true), &hinted(Hints::no_signed_wrap, 3)).report;
    let extend = &report.extends()[0];
    assert_eq!((extend.folded_by, &extend.advice), (Some("fold_address_offset"), &None));
    assert_eq!(report.counters()["fold_address_offset"], 1);
    assert_eq!(report.counters().values().sum::<usize>(), report.folds().len());
    let [heir] = extend.became[..] else { panic!("{extend}") };
    let heir = report.extends().iter().find(|extend| extend.value == heir).unwrap();
    assert!(!heir.in_input && heir.text.ends_with("sextend.i64 v1"), "{heir}");
}

#[test]
fn only_the_right_promise_counts() {
    let plain = code(Options::new(), &Hints::new());
    let mut right = hinted(Hints::no_signed_wrap, 3);
    assert!(code(Options::new(), &right).len() < plain.len());
    assert_eq!(code(Options::new().disable(Pass::Hints), &right), plain);
    right.clear();
    assert_eq!(code(Options::new(), &right), plain);

    // The other kind of wrap; then a parameter, an extend, and a value that does not exist.
    assert_eq!(code(Options::new(), &hinted(Hints::no_unsigned_wrap, 3)), plain);
    for value in [1, 4, 1000] {
        assert_eq!(code(Options::new(), &hinted(Hints::no_signed_wrap, value)), plain);
    }
}

#[test]
fn nothing_is_recorded_unless_asked_for() {
    let report = compile(Options::new(), &hinted(Hints::no_signed_wrap, 3)).report;
    assert!(report.folds().is_empty() && report.extends().is_empty());
    assert!(report.counters().is_empty() && report.listings().is_empty());
}

#[test]
fn listings_come_in_the_order_of_the_passes() {
    let options = Pass::ALL.iter().copied().fold(Options::new(), Options::print_after);
    let report = compile(options, &hinted(Hints::no_signed_wrap, 3)).report;
    assert_eq!(Vec::from_iter(report.listings().iter().map(|&(pass, _)| pass)), Pass::ALL);
    for (_, text) in report.listings().iter().take_while(|(pass, _)| *pass != Pass::FreeExtends) {
        cranelift_reader::parse_functions(text).unwrap();
    }
}

#[test]
fn explaining_does_not_change_the_code() {
    let kernels = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/kernels"));
    let texts = kernels.unwrap().map(|entry| std::fs::read_to_string(entry.unwrap().path()));
    for text in texts.map(Result::unwrap).chain([NEIGHBOURS.into()]) {
        for (_, isa) in isas() {
            let [quiet, explained] = [false, true].map(|explain| {
                let mut backend = Backend::new(Options::new().strict(true).explain(explain));
                backend.compile(&mut context(&text), &*isa).unwrap()
            });
            assert_eq!(quiet.code.code_buffer(), explained.code.code_buffer());
            assert!(!explained.report.folds().is_empty());
        }
    }
}

#[test]
fn stages_are_timed_in_order_and_only_on_request() {
    assert!(compile(Options::new(), &Hints::new()).report.times().is_empty());
    let report = compile(Options::new().timed(true), &Hints::new()).report;
    let mut stages = report.times().iter().map(|&(stage, _)| stage);
    for expected in ["egraph", "promote", "lowering", "scan", "emission"] {
        assert!(stages.any(|stage| stage == expected), "{expected} in {:?}", report.times());
    }
}
