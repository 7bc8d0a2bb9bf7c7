//! `compile` and `compare`.

use extfold_harness::Arch;

use crate::{DIVIDE, Folder, Output, TARGETS};

/// Has `lzcnt` if the flags allow it, and a multiply unless the optimizer ran.
const PROBE: &str = "function %probe(i64) -> i64 {
block0(v0: i64):
    v1 = iconst.i64 0x12345
    v2 = imul v1, v1
    v3 = clz v0
    v4 = bxor v2, v3
    return v4
}
";

#[test]
fn settings_come_from_the_first_line_of_the_target_and_then_the_command_line() {
    let folder =
        Folder::with(format!("target aarch64\ntarget x86_64 has_lzcnt\ntarget x86_64\n{PROBE}"));
    let compile =
        |flags| folder.extfold(&format!("compile f.clif --backend cranelift {flags}")).exits(0);
    compile("--target x86_64").says("lzcnt").says("imul");
    compile("--target x86_64-unknown-linux-gnu").says("lzcnt");
    compile("--target x86_64 --set has_lzcnt=false").lacks("lzcnt");
    compile("--target x86_64 --opt-level speed").lacks("imul");
    compile("--target aarch64").says("clz x");
}

#[test]
fn a_file_without_settings_is_optimized() {
    let arguments = "compile f.clif --backend cranelift";
    Folder::with(PROBE).extfold(arguments).exits(0).lacks("mul");
    Folder::with(format!("set opt_level=none\n{PROBE}")).extfold(arguments).exits(0).says("mul");
}

#[test]
fn a_file_saved_on_windows_compiles_alike() {
    let clean = format!("{TARGETS}; größer\n{DIVIDE}");
    let windows = format!("\u{feff}{}", clean.replace("    ", "\t").replace('\n', "\r\n"));
    let [clean, windows] =
        [clean, windows].map(|text| Folder::with(text).extfold("compile f.clif"));
    assert_eq!(clean.exits(0).says("; trap: int_divz").text, windows.text);
}

#[test]
fn a_symbol_that_cranelift_printed_as_an_index_is_an_import() {
    let folder = Folder::with(
        "function u0:0() -> i64 system_v {
            gv0 = symbol colocated userextname2
            fn0 = colocated userextname4000000000(i64) -> i64 system_v
        block0:
            v0 = symbol_value.i64 gv0
            v1 = call fn0(v0)
            return v1
        }",
    );
    for command in ["compile f.clif", "compare f.clif"] {
        folder.extfold(command).exits(0).says("%userextname2").says("%userextname4000000000");
    }
    folder.extfold("compile f.clif -o f.o").exits(0);
}

#[test]
fn functions_that_a_front_end_left_unnamed_are_all_shown() {
    let unnamed = DIVIDE.replace("%divide", "u0:0");
    let folder =
        Folder::with(["udiv", "sdiv", "bxor"].map(|op| unnamed.replace("udiv", op)).concat());
    for command in ["compile", "compare", "explain"] {
        let output = folder.extfold(&format!("{command} f.clif --target aarch64")).exits(0);
        assert_eq!(output.text.matches("u0:0").count(), 3, "{}", output.text);
        if command != "explain" {
            output.says("udiv").says("sdiv").says("eor");
        }
    }
}

#[test]
fn a_hint_counts_among_other_remarks_on_its_line() {
    let compile = |comment: &str| {
        let clif = format!(
            "function %f(i64, i32) -> i8 {{
            block0(v0: i64, v1: i32):
                v2 = iconst.i32 7
                v3 = iadd v1, v2 {comment}
                v4 = sextend.i64 v3
                v5 = iadd v0, v4
                v6 = load.i8 v5
                return v6
            }}"
        );
        Folder::with(clif).extfold("compile f.clif --target x86_64")
    };
    let folded = "movzbl 7(";
    for hint in ["; nsw", "; v2 = 7 ; nsw", "; v2 = 7, nsw", "; nsw ; v2 = 7", "; why ; nuw nsw"] {
        compile(hint).exits(0).says(folded);
    }
    for prose in ["; v2 = 7", "; not nsw", "; v2 = 7 ; nsw is wrong", "\n; v3 = iadd v1, v1 ; nsw"]
    {
        compile(prose).exits(0).lacks(folded);
    }
    compile("\nv9 = band v1, v2 ; v2 = 7 ; nsw").exits(1).says("f.clif:5: `nsw` must end the line");
}

#[test]
fn compare_counts_both_sides() {
    let output = Folder::with(DIVIDE).extfold("compare f.clif --target aarch64").exits(0);
    let output = output.says("%divide:\ncranelift: 4 instructions, 16 bytes").says("| extfold");
    output.says("total cranelift: 4 instructions, 16 bytes\ntotal extfold: ");
}

#[test]
fn an_object_has_sized_global_symbols_and_links_with_c() {
    let caller = "function %caller(i32, f32) -> i32 system_v {
        gv0 = symbol %from_c_data
        fn0 = colocated %divide(i32, i32) -> i32 fast
        fn1 = %from_c(i32) -> i32 system_v
        fn2 = %CeilF32(f32) -> f32 system_v
    block0(v0: i32, v1: f32):
        v2 = symbol_value.i64 gv0
        v3 = load.i32 v2
        v4 = call fn0(v0, v3)
        v5 = call fn1(v4)
        v6 = call fn2(v1)
        v7 = fcvt_to_sint.i32 v6
        v8 = iadd v5, v7
        return v8
    }";
    let folder = Folder::with(format!("{TARGETS}{caller}\n{DIVIDE}"));
    folder.write(
        "main.c",
        "int caller(int, float), from_c_data = 7;
         int from_c(int x) { return 10 * x; }
         int main(void) { return caller(28, 1.5f); }",
    );
    for arch in Arch::ALL {
        let run = |program: &str, arguments| Output::of(&mut folder.command(program, arguments));
        folder
            .extfold(&format!("compile f.clif --target {arch}"))
            .says("%from_c_data")
            .says("; reloc: ");
        folder.extfold(&format!("compile f.clif --target {arch} -o f.o")).exits(0);
        let symbols = run(&format!("{arch}-linux-gnu-nm"), "-S f.o").says(" U from_c\n").text;
        for name in ["caller", "divide"] {
            let line = symbols.lines().find(|line| line.ends_with(&format!(" T {name}"))).unwrap();
            assert_eq!(line.split(' ').count(), 4, "no size in {line}");
        }
        run(&format!("{arch}-linux-gnu-gcc"), "-static main.c f.o -lm").exits(0);
        run(&format!("qemu-{arch}"), "./a.out").exits(42);
    }
}
