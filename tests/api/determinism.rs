//! The bytes depend on the function and the flags alone.

use std::{fs, thread};

use extfold::{Backend, Options};

use crate::{compile, context, isas, strict};

fn kernels() -> Vec<String> {
    let files = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/kernels")).unwrap();
    let texts: Vec<_> =
        files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect();
    assert!(!texts.is_empty());
    texts
}

#[test]
fn threads_that_reuse_their_backends_agree_with_a_fresh_one() {
    const THREADS: usize = 4;
    let mut jobs = Vec::new();
    for text in kernels() {
        for (_, isa) in isas() {
            let expected = compile(&text, &*isa).1.code;
            jobs.push((text.clone(), isa, expected));
        }
    }
    thread::scope(|scope| {
        for n in 0..THREADS {
            // Each backend moves to its thread, and meets the functions in another order.
            let mut backend = strict();
            let jobs = jobs.iter().cycle().skip(n * 13).step_by(2 * n + 1).take(jobs.len() / 2);
            scope.spawn(move || {
                for (text, isa, expected) in jobs {
                    let code = backend.compile(&mut context(text), &**isa).unwrap().code;
                    assert!(code.buffer == expected.buffer, "{isa}\n{text}");
                }
            });
        }
    });
}

#[test]
fn explaining_reports_folds_and_changes_no_code() {
    let text = "
        function %f(i64, i32) -> i64 {
        block0(v0: i64, v1: i32):
            v2 = sextend.i64 v1
            v3 = iadd v0, v2
            v4 = load.i16 v3+2
            v5 = sextend.i64 v4
            return v5
        }";
    for (_, isa) in isas() {
        let quiet = compile(text, &*isa).1;
        let mut backend = Backend::new(Options::new().strict(true).explain(true));
        let explained = backend.compile(&mut context(text), &*isa).unwrap();
        assert_eq!(quiet.code.code_buffer(), explained.code.code_buffer());
        assert!(quiet.report.folds().is_empty());
        assert!(!explained.report.folds().is_empty(), "{isa}");
    }
}
