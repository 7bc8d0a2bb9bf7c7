//! The conventions that changed: our code and this version's stock code call each other.

use super::MINOR;
use super::carry::{Compile, TARGETS, isa, ours, parse, run, stock};
use super::this::cranelift_codegen::Context;

/// `%main` passes 1, 2, 3 and so on. `%callee` gives multiples of a hash of them, and `%main` a hash
/// of those. `%middle`, if there is one, passes all on in a tail call.
pub fn program(convention: &str, params: &[&str], results: &[&str], middle: &str) -> (String, i64) {
    let from_i64 = |to: String, ty: &str, x: String| match ty {
        "i64" => format!("{to} = bor {x}, {x}\n"),
        "i128" => format!("{to} = iconcat {x}, {x}\n"),
        "f64" => format!("{to} = fcvt_from_sint.f64 {x}\n"),
        _ => format!("{to} = ireduce.{} {x}\n", ty.split(' ').next().unwrap()),
    };
    // Folds v100 and up into v9.
    let hash = |types: &[&str]| {
        let mut text = "v300 = iconst.i64 0\n v8 = iconst.i64 3\n".to_owned();
        for (n, &ty) in types.iter().enumerate() {
            let (x, word, sum) = (100 + n, 200 + n, 300 + n);
            text += &match ty {
                "i64" => format!("v{word} = bor v{x}, v{x}\n"),
                "i128" => format!("v{}, v{word} = isplit v{x}\n", 500 + n),
                "f64" => format!("v{word} = fcvt_to_sint.i64 v{x}\n"),
                _ => format!("v{word} = uextend.i64 v{x}\n"),
            };
            text +=
                &format!("v{0} = imul v{sum}, v8\n v{1} = iadd v{0}, v{word}\n", 400 + n, sum + 1);
        }
        text + &format!("v9 = bor v{0}, v{0}\n", 300 + types.len())
    };
    // Makes v700 and up from v9.
    let spread = |types: &[&str]| {
        let each = |(n, ty): (usize, &&str)| {
            format!("v{0} = iconst.i64 {1}\n v{2} = imul v9, v{0}\n", 600 + n, n + 1, 650 + n)
                + &from_i64(format!("v{}", 700 + n), ty, format!("v{}", 650 + n))
        };
        String::from_iter(types.iter().enumerate().map(each))
    };
    let list = |first: usize, types: &[&str], typed: bool| {
        let each = |(n, ty): (usize, &&str)| match typed {
            true => format!("v{}: {}", first + n, ty.split(' ').next().unwrap()),
            false => format!("v{}", first + n),
        };
        Vec::from_iter(types.iter().enumerate().map(each)).join(", ")
    };
    let signature = format!("({}) -> {} {convention}", params.join(", "), results.join(", "));
    let (entry, first) =
        (list(100, params, true), if middle.is_empty() { "callee" } else { "middle" });
    let mut text = format!(
        "function %main(i64) -> i64 system_v {{
            fn0 = %{first}{signature}
        block0(v7: i64):
            {} {} = call fn0({})
            {} return v9
        }}
        function %callee{signature} {{
        block0({entry}):
            {} {} return {}
        }}",
        spread(params).replace("v9,", "v7,"),
        list(100, results, false),
        list(700, params, false),
        hash(results),
        hash(params),
        spread(results),
        list(700, results, false),
    );
    if !middle.is_empty() {
        text += &format!(
            "function %middle{signature} {{
                sig0 = {signature}
                fn0 = colocated %callee sig0
            block0({entry}):
                v0 = func_addr.i64 fn0
                {middle}({})
            }}",
            list(100, params, false),
        );
    }
    let fold = |len: usize, unit: i64| (1..=len as i64).fold(0, |hash, n| 3 * hash + n * unit);
    (text, fold(results.len(), fold(params.len(), 1)))
}

/// Runs the program with every mixture of backends.
pub fn check(triple: &str, (text, expected): (String, i64)) {
    let (isa, count) = (
        isa(triple, &["enable_llvm_abi_extensions=true", "preserve_frame_pointers=true"]),
        text.matches("function").count(),
    );
    for mixture in 0..1 << count {
        let choose = |n| if mixture >> n & 1 == 1 { ours as Compile } else { stock };
        let exit = run(&text, &isa, &Vec::from_iter((0..count).map(choose)), &[1]);
        assert_eq!(
            exit.to_string(),
            format!("returned {expected}"),
            "{triple} {mixture:b}\n{text}"
        );
    }
}

#[test]
fn windows_returns_floats() {
    for results in 1..=3 {
        check("x86_64", program("windows_fastcall", &["i64", "f64"], &vec!["f64"; results], ""));
    }
}

#[test]
fn tail_finds_its_return_area() {
    for (triple, params) in TARGETS.into_iter().flat_map(|it| [1, 5, 6, 7, 8].map(|n| (it, n))) {
        for middle in ["", "return_call fn0"] {
            check(triple, program("tail", &vec!["i64"; params], &["i64"; 10], middle));
        }
    }
}

/// Before 0.138 stock departs from the platform here, so such a function may not fall back.
#[test]
fn integers_follow_an_i128_onto_the_stack() {
    for convention in ["system_v", "apple_aarch64"] {
        let params = [&["i64"; 7][..], &["i128", "i64"]].concat();
        let (text, expected) = program(convention, &params, &["i64"], "");
        let falls_back = text
            .replace("block0(v7", "dt0 = i32x4*gv0\n dss0 = explicit_dynamic_slot dt0\n block0(v7");
        let falls_back =
            falls_back.replacen("fn0 =", "gv0 = dyn_scale_target_const.i32x4\n fn0 =", 1);
        let mut ctx = Context::for_function(parse(&falls_back));
        match super::this::compile(&mut ctx, &*isa("aarch64", &[])) {
            Ok(compiled) => assert!(MINOR >= 138 && compiled.report.fallback().is_some()),
            Err(error) => {
                assert!(MINOR < 138 && error.to_string().contains("after an `i128`"), "{error}")
            }
        }
        if MINOR >= 138 {
            check("aarch64", (text, expected));
        }
    }
}

#[test]
fn apple_packs_extended_arguments() {
    let params = [&["i64"; 8][..], &["i8 sext", "i16 uext", "i8 uext", "i32 sext"]].concat();
    check("aarch64", program("apple_aarch64", &params, &["i64"], ""));
}
