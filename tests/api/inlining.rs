//! `define_functions`: what it inlines, what it leaves, and what goes along with a body.

use cranelift_codegen::ir::{Function, Opcode};
use cranelift_module::{FuncId, Linkage, Module, default_libcall_names};
use cranelift_object::{ObjectBuilder, ObjectModule};
use extfold::{Backend, Compiled, Error, Options};
use extfold_harness::Arch;

use crate::modules::jit;

/// Declares the functions of the text, which are `u0:0` and so on, and defines them as one batch.
fn define(module: &mut dyn Module, text: &str, linkage: Linkage) -> Result<Vec<Compiled>, Error> {
    let functions = cranelift_reader::parse_functions(text).unwrap();
    let declare = |(n, func): (usize, &Function)| {
        module.declare_function(&format!("f{n}"), linkage, &func.signature).unwrap()
    };
    let ids = Vec::from_iter(functions.iter().enumerate().map(declare));
    module.declare_function("outside", Linkage::Import, &module.make_signature()).unwrap();
    let batch = Vec::from_iter(ids.into_iter().zip(&functions));
    Backend::new(Options::new().explain(true)).define_functions(module, &batch)
}

fn object(arch: Arch, level: &str) -> ObjectModule {
    let isa = arch.isa(&[format!("opt_level={level}")]).unwrap();
    ObjectModule::new(ObjectBuilder::new(isa, "batch", default_libcall_names()).unwrap())
}

/// The first function, as compiled in an object.
fn caller(text: &str, linkage: Linkage) -> Compiled {
    define(&mut object(Arch::X86_64, "speed"), text, linkage).unwrap().remove(0)
}

fn reason(text: &str, linkage: Linkage) -> Option<&'static str> {
    let Compiled { report, .. } = caller(text, linkage);
    assert_eq!(report.inlined().is_none(), report.calls()[0].stays_because.is_some());
    report.calls()[0].stays_because
}

/// A caller and its callee, each with more declarations, and the callee with more instructions.
fn pair([of_caller, of_callee]: [&str; 2], body: &str) -> String {
    format!(
        "function u0:0(i64 vmctx, i64) -> i64 system_v {{
            fn0 = u0:1(i64 vmctx, i64) -> i64 system_v
            {of_caller}
        block0(v0: i64, v1: i64):
            @0010 v2 = call fn0(v0, v1)
            @0011 return v2
        }}
        function u0:1(i64 vmctx, i64) -> i64 system_v {{
            {of_callee}
        block0(v0: i64, v1: i64):
            {body}
            v2 = imul v1, v1
            return v2
        }}"
    )
}

#[test]
fn both_functions_run_in_a_jit() {
    let mut module = jit("speed");
    let compiled = define(&mut module, &pair(["", ""], ""), Linkage::Local).unwrap();
    assert!(compiled[0].code.buffer.relocs().is_empty());
    module.finalize_definitions().unwrap();
    for id in [0, 1].map(FuncId::from_u32) {
        let code = module.get_finalized_function(id);
        // SAFETY: that is the signature of both, and the module outlives the call.
        let square =
            unsafe { std::mem::transmute::<*const u8, extern "C" fn(i64, i64) -> i64>(code) };
        assert_eq!(square(0, 7), 49);
    }
}

#[test]
fn only_a_final_definition_is_inlined() {
    let text = pair(["", ""], "");
    for linkage in [Linkage::Local, Linkage::Hidden, Linkage::Export] {
        assert_eq!(reason(&text, linkage), None);
    }
    assert!(reason(&text, Linkage::Preemptible).unwrap().contains("preempted"));
    let quick = define(&mut object(Arch::Aarch64, "none"), &text, Linkage::Local).unwrap();
    assert_eq!(quick[0].code.buffer.relocs().len(), 1);
}

#[test]
fn the_report_says_why_a_call_stays() {
    let plain = pair(["", ""], "");
    for (text, word) in [
        (pair(["", ""], "v9 = get_stack_pointer.i64"), "own frame"),
        (pair(["", "ss0 = explicit_slot 1000"], ""), "frame too large"),
        (pair(["", "ss0 = explicit_slot 8, key = 1"], ""), "keys"),
        (pair(["", "fn0 = u0:2() winch"], "call fn0()"), "callee needs stock"),
        (
            plain.replace("u0:1(i64 vmctx, i64) -> i64 system_v\n", "u0:1(i64, i64) -> i64 fast\n"),
            "signature",
        ),
        (plain.replace("= u0:1", "= u0:0"), "recursive"),
        (
            pair(["fn1 = u0:2() winch", ""], "").replace("@0011", "call fn1()\n"),
            "caller needs stock",
        ),
    ] {
        let why = reason(&text, Linkage::Local);
        assert!(why.is_some_and(|why| why.contains(word)), "{why:?} for {text}");
    }
}

#[test]
fn a_stack_limit_keeps_its_check() {
    let limit = "gv0 = vmctx\ngv1 = load.i64 notrap aligned gv0+8\nstack_limit = gv1";
    assert_eq!(
        reason(&pair(["", limit], ""), Linkage::Local),
        Some("the callee has a stack limit")
    );
    assert_eq!(
        reason(&pair([limit, ""], ""), Linkage::Local),
        Some("the caller has a stack limit")
    );
}

#[test]
fn a_trap_keeps_its_code_and_its_location() {
    // The first location is just below the caller's first. The second trap has the call's.
    let text = pair(["", ""], "@000f trapz v1, user3\n trapz v0, user4");
    let Compiled { code, report, .. } = caller(&text, Linkage::Local);
    assert!(report.inlined().is_some());
    let location = |offset| {
        let mut ranges = code.buffer.get_srclocs_sorted().iter();
        ranges.find(|it| (it.start..it.end).contains(&offset)).unwrap().loc.bits()
    };
    let traps = code.buffer.traps().iter().map(|it| (it.code.to_string(), location(it.offset)));
    let mut traps = Vec::from_iter(traps);
    traps.sort();
    assert_eq!(traps, [("user3".to_owned(), 0xf), ("user4".to_owned(), 0x10)]);
}

#[test]
fn a_body_keeps_its_symbols_and_loses_its_regions() {
    let declarations = "region0 = 1 \"heap\"\n gv0 = symbol u0:2\n fn0 = u0:2() system_v";
    let body = "v5 = symbol_value.i64 gv0\n store region0 v5, v1\n call fn0()";
    let Compiled { report, .. } = caller(&pair(["", declarations], body), Linkage::Local);
    let text = report.inlined().unwrap().to_string();
    assert!(text.contains("store") && !text.contains("region"), "{text}");
    let merged = report.inlined().unwrap();
    let names = merged.params.user_named_funcs().values().map(|name| name.index);
    assert_eq!(Vec::from_iter(names), [1, 2]);
    assert!(text.contains("symbol userextname1") && text.contains("fn1 = u0:2"), "{text}");
}

#[test]
fn growth_is_bounded() {
    // Inlined whole, the first of these would have 2^40 products.
    let function = |n| {
        let body = match n {
            40 => "v2 = imul v0, v0",
            _ => "v1 = call fn0(v0)\n v2 = call fn0(v1)",
        };
        let callee = format!("fn0 = u0:{}(i64) -> i64", n + 1);
        format!(
            "function u0:{n}(i64) -> i64 {{\n{callee}\nblock0(v0: i64):\n{body}\nreturn v2\n}}\n"
        )
    };
    let text = String::from_iter((0..=40).map(function));
    let compiled = define(&mut object(Arch::Aarch64, "speed"), &text, Linkage::Local).unwrap();
    let products = |func: &Function| {
        let insts = func.layout.blocks().flat_map(|block| func.layout.block_insts(block));
        insts.filter(|&inst| func.dfg.insts[inst].opcode() == Opcode::Imul).count()
    };
    assert_eq!(compiled[38].report.inlined().map(products), Some(4));
    assert!(compiled.iter().all(|it| it.code.code_buffer().len() < 400));
}

#[test]
fn an_error_names_its_function() {
    let text = pair(["", ""], "v9 = iconst.i32 0\n v8 = iadd v1, v9");
    let error = define(&mut object(Arch::X86_64, "speed"), &text, Linkage::Local).unwrap_err();
    assert!(matches!(error, Error::InFunction(id, _) if id.as_u32() == 1), "{error}");
}
