//! Hints, and what the report says of extends and folds.

use cranelift_codegen::Context;
use cranelift_codegen::ir::{Opcode, Value};
use cranelift_reader::{IsaSpec, ParseOptions, parse_test};
use extfold::{Backend, Compiled, Extend, Hints, Options, Pass};
use extfold_harness::{Arch, configure};

use crate::{context, filetests, isas};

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
    let isa = Arch::X86_64.isa(&["opt_level=speed", "regalloc_checker"]).unwrap();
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

/// Each extend but the first is gone by the time that the function has been read.
const GONE_AT_ONCE: &str = "function %f(i8) -> i32, i32, i64, i64, i8 {
block0(v0: i8):
    v1 = sextend.i32 v0
    v2 = sextend.i32 v0
    v3 = iconst.i8 -1
    v4 = uextend.i64 v3
    v5 = sextend.i64 v1
    v6 = uextend.i16 v0
    v7 = uextend.i32 v0
    v8 = ireduce.i8 v7
    return v1, v2, v4, v5, v8
block1:
    v9 = uextend.i64 v0
    trap user1
}";

#[test]
fn an_extend_that_goes_on_the_way_in_is_followed_too() {
    for (_, isa) in isas() {
        let isa = configure(&*isa, &["enable_multi_ret_implicit_sret"]).unwrap();
        let mut backend = Backend::new(Options::new().strict(true).explain(true));
        let report = backend.compile(&mut context(GONE_AT_ONCE), &*isa).unwrap().report;
        let [first, twin, constant, outer, unused, undone, unreached, heir] = report.extends()
        else {
            panic!("{:#?}", report.extends())
        };
        assert_eq!((first.folded_by, heir.folded_by), (None, None));
        assert_eq!(
            twin.to_string(),
            "v2 = sextend.i32 v0: replaced by v1, through value numbering"
        );
        assert_eq!(constant.to_string(), "v4 = uextend.i64 v3: folded by fold_extend_of_constant");
        assert_eq!(
            (outer.folded_by, &outer.became[..]),
            (Some("fold_sextend_of_sextend"), &[heir.value][..])
        );
        assert!(!heir.in_input && heir.text.ends_with("sextend.i64 v0"), "{heir}");
        assert_eq!(undone.to_string(), "v7 = uextend.i32 v0: folded by fold_ireduce_of_uextend");
        for extend in [unused, unreached] {
            assert!(extend.to_string().ends_with("folded by dead code removal"), "{extend}");
        }
    }
}

#[test]
fn an_extend_that_a_fold_of_its_user_rebuilds_is_followed() {
    let text = "function %f(i8) -> i32 {
    block0(v0: i8):
        v1 = sextend.i64 v0
        v2 = ireduce.i32 v1
        return v2
    }";
    for (_, isa) in isas() {
        let mut backend = Backend::new(Options::new().explain(true));
        let report = backend.compile(&mut context(text), &*isa).unwrap().report;
        let [old, new] = report.extends() else { panic!("{:#?}", report.extends()) };
        assert!(
            old.to_string().ends_with("replaced by v2, through fold_ireduce_of_sextend"),
            "{old}"
        );
        assert!(new.to_string().starts_with("v2 = sextend.i32 v0 (new): stays"), "{new}");
    }
}

/// Whether every way from the extend ends at one that is folded, or that stays for a reason.
fn comes_to_an_end(extend: &Extend, all: &[Extend], steps: usize) -> bool {
    let heir_ends = |value: &Value| {
        let heir = all.iter().find(|it| it.value == *value);
        steps > 0 && heir.is_some_and(|heir| comes_to_an_end(heir, all, steps - 1))
    };
    let is_named = extend.folded_by.map_or(extend.advice.is_some(), |rule| !rule.is_empty());
    is_named && extend.became.iter().all(heir_ends)
}

#[test]
fn every_extend_of_the_filetests_is_followed_to_its_end() {
    let mut backend = Backend::new(Options::new().explain(true));
    let mut followed = 0;
    for text in filetests() {
        let file = parse_test(&text, ParseOptions::default()).unwrap();
        let IsaSpec::Some(isas) = &file.isa_spec else { continue };
        for (func, _) in &file.functions {
            let insts = func.layout.blocks().flat_map(|block| func.layout.block_insts(block));
            let extends = insts.filter(|&inst| {
                matches!(func.dfg.insts[inst].opcode(), Opcode::Uextend | Opcode::Sextend)
            });
            let written = Vec::from_iter(extends.map(|inst| func.dfg.first_result(inst)));
            for isa in isas.iter().filter(|_| !written.is_empty()) {
                let mut ctx = Context::for_function(func.clone());
                let report = backend.compile(&mut ctx, &**isa).unwrap().report;
                if report.fallback().is_some() {
                    continue;
                }
                let all = report.extends();
                let inputs = all.iter().filter(|it| it.in_input).map(|it| it.value);
                assert_eq!(Vec::from_iter(inputs), written, "{func}");
                for extend in all {
                    let namesakes = all.iter().filter(|it| it.value == extend.value).count();
                    let is_right = namesakes == 1 && comes_to_an_end(extend, all, all.len());
                    assert!(is_right, "{extend}\nof {all:#?}\nin {func}");
                }
                followed += written.len();
            }
        }
    }
    assert!(followed > 1000, "only {followed} extends were found");
}

#[test]
fn the_quick_tier_ignores_hints() {
    let text = NEIGHBOURS.replace("iconst.i32 5", "iconst.i32 0");
    let isa = Arch::X86_64.isa(&["opt_level=none"]).unwrap();
    let [plain, promised] = [Hints::new(), hinted(Hints::no_signed_wrap, 3)].map(|hints| {
        Backend::default().compile_with_hints(&mut context(&text), &*isa, &hints).unwrap().code
    });
    assert_eq!(plain.code_buffer(), promised.code_buffer());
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
    for expected in ["import", "simplify", "promote", "lowering", "scan", "emission"] {
        assert!(stages.any(|stage| stage == expected), "{expected} in {:?}", report.times());
    }
}
