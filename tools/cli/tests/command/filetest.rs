//! `test`: each kind of expectation can pass and can fail, and failures stay apart.

use crate::{CALLS_WINCH, DIVIDE, Folder, Output, TARGETS};

fn test(kind: &str, body: &str, flags: &str) -> Output {
    Folder::with(format!("test {kind}\n{TARGETS}{body}")).extfold(&format!("test f.clif {flags}"))
}

fn divide(kind: &str, comments: &str) -> Output {
    test(kind, &format!("{DIVIDE}{comments}\n"), "")
}

#[test]
fn run_lines() {
    divide("run", "; run: %divide(7, 2) == 3\n;\trun: %divide(7, 2) != 4").counts(4, 0, 0);
    divide("run", "; print: %divide(8, 2)").says("returned 4").counts(2, 0, 0);
    divide("run", "; run: %divide(7, 2) == 4")
        .says("[aarch64] f.clif:9: run: %divide(7, 2) == 4: returned 3")
        .counts(0, 2, 0);
    divide("run", "; run: %divide(7) == 4").says("f.clif:9: expected a comma").counts(0, 1, 0);
}

#[test]
fn trap_lines() {
    divide("run", "; trap: %divide(7, 0) == int_divz").counts(2, 0, 0);
    divide("run", "; trap: %divide(7, 0) == int_ovf").says("trapped with int_divz").counts(0, 2, 0);
    divide("run", "; trap: %divide(7, 1) == int_divz").says("returned 7").counts(0, 2, 0);
    divide("run", "; run: %divide(7, 0) != 1").counts(0, 2, 0);
    divide("run", "; trap: %divide(7, 0) == oops").says("unknown trap code `oops`").counts(0, 1, 0);
}

#[test]
fn filecheck_lines() {
    divide("compile", "; check: int_divz\n; x86_64 not: udiv").counts(2, 0, 0);
    divide("compile", "; x86_64 check: divl\n; aarch64 check: udiv").counts(2, 0, 0);
    divide("compile", "; check: udiv")
        .says("[x86_64] f.clif:4: %divide: filecheck")
        .counts(1, 1, 0);
    divide("compile", "; x86_64 !has_avx not: divl").counts(1, 1, 0);
    divide("compile", "; x86_64 has_avx check: divl").says("no target line").counts(0, 1, 0);
    divide("compile", "; arm64 check: udiv").says("unknown target `arm64`").counts(0, 1, 0);
    divide("compile", "; This is prose, so it is not: a directive").counts(2, 0, 0);
}

#[test]
fn expectations_that_nothing_tests_are_not_passes() {
    divide("compile", "; run: %divide(1, 1) == 5").says("without `test run`").counts(2, 0, 1);
    divide("run", "; check: nonsense").says("without `test compile`").counts(0, 0, 1);
    test("run", &format!("; run: %divide(1, 1) == 1\n{DIVIDE}"), "")
        .says("f.clif:4: `run:` must follow")
        .counts(0, 1, 0);
}

#[test]
fn fold_lines() {
    divide("compile", "; no-fold: imaginary").counts(2, 0, 0);
    divide("compile", "; aarch64 fold: imaginary").says("the folds are [").counts(1, 1, 0);
}

#[test]
fn a_crash_or_a_hang_fails_only_its_line() {
    let body = "function %f(i32) -> i32 {
        fn0 = %f(i32) -> i32
        fn1 = %missing()
    block0(v0: i32):
        br_table v0, block5, [block1, block2, block3, block4]
    block1:
        v1 = iconst.i64 16
        v2 = load.i32 notrap v1
        return v2
    block2:
        jump block2
    block3:
        v3 = call fn0(v0)
        return v3
    block4:
        call fn1()
        return v0
    block5:
        return v0
    }\n";
    let runs = [0, 7, 1, 8, 2, 3, 9].map(|n| format!("; run: %f({n}) == {n}\n")).concat();
    test("run", &format!("{body}{runs}"), "--timeout 0.5")
        .says("%f(0) == 0: crashed: SIGSEGV on address 0x10 at %f+")
        .says("%f(1) == 1: timed out")
        .says("%f(2) == 2: crashed: SIGSEGV")
        .says("%f(3) == 3: crashed: called %missing, which is not defined")
        .counts(6, 8, 0);
}

#[test]
fn symbols_and_libcalls_link_in_every_mode() {
    let body = "function %f(i32, f32) -> i32, f32 {
        gv0 = symbol %far+8
        gv1 = symbol colocated %far
        fn0 = %divide(i32, i32) -> i32
        fn1 = colocated %FloorF32(f32) -> f32
    block0(v0: i32, v1: f32):
        v2 = symbol_value.i64 gv0
        v3 = symbol_value.i64 gv1
        v4 = load.i32 v2
        v5 = iadd v0, v4
        store v5, v2
        v6 = load.i32 v3+8
        v7 = iconst.i32 2
        v8 = call fn0(v6, v7)
        v9 = call fn1(v1)
        return v8, v9
    }
    ; run: %f(10, 0x1.8) == [5, 0x1.0]
    ; run: %f(12, -0x1.8) == [6, -0x2.0]\n";
    for flags in ["", "--set is_pic=true"] {
        test("run", &format!("{body}{DIVIDE}"), flags).counts(4, 0, 0);
    }
}

#[test]
fn skips_and_fallbacks_are_counted_with_their_reasons() {
    let clif = format!(
        "test interpret\ntest run\ntarget s390x\n{TARGETS}{DIVIDE}; run: %divide(1, 1) == 1"
    );
    Folder::with(clif)
        .extfold("test . --target aarch64")
        .says("1 skipped: `test interpret` is another kind of test")
        .says("1 skipped: s390x is another target")
        .says("1 skipped: --target leaves out x86_64")
        .counts(1, 0, 3);
    test("compile", CALLS_WINCH, "").says("\n2 of 2 functions fell back").counts(2, 0, 0);
    test("compile", CALLS_WINCH, "--strict").says("strict mode").counts(0, 2, 0);
}

#[test]
fn a_bad_file_does_not_stop_the_others() {
    let folder = Folder::with(format!("test compile\n{TARGETS}{DIVIDE}"));
    folder.write("a.clif", "test compile\nfunction");
    folder.write("b.clif", DIVIDE);
    folder.extfold("test .").says("a.clif:2: ").says("no `test` line").counts(2, 2, 0);
}

#[test]
fn bless_rewrites_only_the_expectations() {
    for newline in ["\n", "\r\n"] {
        let header = format!("test compile precise-output\ntest run\n{TARGETS}target x86_64\n");
        let run = "; run: %divide(6, 3) == 2\n";
        let clif =
            format!("{header}{DIVIDE}{run}\n; Next.\n{}", DIVIDE.replace("%divide", "%next"));
        let folder = Folder::with(clif.replace('\n', newline));
        let text = || String::from_utf8(folder.read("f.clif").unwrap()).unwrap();
        folder.extfold("test f.clif").says("--bless").counts(3, 6, 0);
        folder.extfold("test f.clif --bless").says("blessed f.clif").counts(9, 0, 0);
        folder.extfold("test f.clif").counts(9, 0, 0);

        let blessed = text();
        assert_eq!(blessed.matches('\n').count(), blessed.matches(newline).count());
        let plain = blessed.replace(newline, "\n");
        assert!(plain.starts_with(&format!("{header}{DIVIDE}{run}; x86_64:\n;   ")), "{plain}");
        assert!(plain.contains("\n; x86_64 #2:\n") && plain.contains("\n\n; Next.\n"), "{plain}");

        folder.write("f.clif", blessed.replacen(";   udiv", ";   sdiv", 1));
        folder.extfold("test f.clif").counts(8, 1, 0);
        folder.extfold("test f.clif --bless").counts(9, 0, 0);
        assert_eq!(text(), blessed);
    }
}

#[test]
fn stocks_precise_output_is_skipped_until_blessed() {
    let listing =
        "\n; VCode:\n; block0:\n;   ret\n;\n; Disassembled:\n; block0: ; offset 0x0\n;   ret\n";
    let folder =
        Folder::with(format!("test compile precise-output\ntarget aarch64\n{DIVIDE}{listing}"));
    folder.extfold("test f.clif").counts(0, 0, 1);
    folder.extfold("test f.clif --bless").counts(1, 0, 0);
    folder.extfold("test f.clif").counts(1, 0, 0);
    assert!(!String::from_utf8(folder.read("f.clif").unwrap()).unwrap().contains("block0: ;"));
}
