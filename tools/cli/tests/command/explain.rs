//! `explain`, hints in comments, and the switches on the passes.

use crate::{CALLS_WINCH, Folder, Output};

/// Loads element `v3` of an array, where `index` defines `v3` from `v1` and the constant `v2`.
fn indexed(constant: i32, index: &str, extend: &str) -> Folder {
    Folder::with(format!(
        "function %f(i64, i32) -> i32 {{
block0(v0: i64, v1: i32):
    v2 = iconst.i32 {constant}
    {index}
    v4 = {extend}.i64 v3
    v5 = iconst.i64 2
    v6 = ishl v4, v5
    v7 = iadd v0, v6
    v8 = load.i32 v7
    return v8
}}"
    ))
}

fn on_x86(folder: &Folder, arguments: &str) -> Output {
    folder.extfold(&format!("{arguments} f.clif --target x86_64"))
}

#[test]
fn says_why_an_extend_stays() {
    let folder = indexed(5, "v3 = iadd v1, v2", "sextend");
    on_x86(&folder, "explain")
        .exits(0)
        .says("f.clif:1: %f\n  line 5: v4 = sextend.i64 v3: stays: v3 = iadd may wrap: v1 can be ")
        .says("any i32; mask it, check it or mark it nsw\n  folds: fold_address_shift, ")
        .says("extends: 1 in the input, 1 left as instructions\n");
    on_x86(&folder, "explain --opt-level none").says("not examined at opt_level=none");
    folder
        .extfold("explain f.clif --target aarch64")
        .says("folded by fold_address_sextend, but v3 = iadd may wrap")
        .says("extends: 1 in the input, 0 left as instructions\n");
}

#[test]
fn follows_an_extend_that_moves() {
    on_x86(&indexed(5, "v3 = iadd v1, v2 ; nsw", "sextend"), "explain")
        .says("v4 = sextend.i64 v3: replaced by v")
        .says(", through fold_address_offset")
        .says(" = sextend.i64 v1 (new): stays: v1 is an argument");
}

#[test]
fn does_not_ask_for_a_hint_that_was_given_or_would_be_false() {
    on_x86(&indexed(7, "v3 = imul v1, v2 ; nsw", "sextend"), "explain").exits(0).lacks("may wrap");
    on_x86(&indexed(-1, "v3 = iadd v1, v2", "uextend"), "explain").says("write an isub");
}

#[test]
fn names_the_flag_that_keeps_a_check_from_counting() {
    let checked = "v10 = icmp ult v1, v2\n trapz v10, heap_oob\n v3 = iadd v1, v2";
    let folder = indexed(100, checked, "uextend");
    on_x86(&folder, "explain").says("clear enable_heap_access_spectre_mitigation");
    on_x86(&folder, "explain --set enable_heap_access_spectre_mitigation=false")
        .exits(0)
        .lacks("mispredicted");
}

#[test]
fn names_the_rule_that_absorbed_the_extend() {
    let folder = Folder::with(
        "function %f(i32, i32) -> i64 {
block0(v0: i32, v1: i32):
    v2 = sextend.i64 v0
    v3 = sextend.i64 v1
    v4 = imul v2, v3
    return v4
}",
    );
    folder
        .extfold("explain f.clif --target aarch64")
        .says("v2 = sextend.i64 v0: folded by fold_widening_multiply");
}

#[test]
fn explains_a_fallback() {
    on_x86(&Folder::with(CALLS_WINCH), "explain").exits(0).says("compiled by stock Cranelift");
}

#[test]
fn hints_are_read_from_comments() {
    for hint in ["; nsw", ";nsw", "; nuw nsw", "; nsw, nuw", "; nsw ; as C has it"] {
        let folder = indexed(5, &format!("v3 = iadd v1, v2 {hint}"), "sextend");
        on_x86(&folder, "compile").says("0x14(");
    }
    for prose in ["; nuw", "; not nsw", "; nsw would be wrong"] {
        let folder = indexed(5, &format!("v3 = iadd v1, v2 {prose}"), "sextend");
        on_x86(&folder, "compile").exits(0).lacks("0x14(");
    }
}

#[test]
fn a_misplaced_hint_is_an_error() {
    for (index, line) in [("v3 = band v1, v2 ; nsw", 4), ("v3 = iadd v1, v2\n ; nsw", 5)] {
        on_x86(&indexed(5, index, "sextend"), "compile")
            .exits(1)
            .says(&format!("f.clif:{line}: `nsw` must end the line of an iadd"));
    }
}

#[test]
fn passes_can_be_disabled_and_printed() {
    let folder = indexed(5, "v10 = ushr v1, v2\n v3 = iadd v10, v2", "sextend");
    on_x86(&folder, "compile").says("0x14(");
    on_x86(&folder, "compile --disable promote").exits(0).lacks("0x14(");
    on_x86(&folder, "compile --print-after simplify").says("; %f after simplify\n").lacks("+20");
    on_x86(&folder, "compile --print-after promote").says("; %f after promote\n").says("+20");
    on_x86(&folder, "compile --disable nothing").exits(2).says("the passes are slots, thread");
}

#[test]
fn stress_commits_a_promotion_that_does_not_pay() {
    let index = "v10 = ushr v1, v2\n v11 = iconst.i32 0x38000000\n v3 = iadd v10, v11";
    let folder = indexed(4, index, "uextend");
    on_x86(&folder, "explain").exits(0).lacks("fold_address_offset");
    on_x86(&folder, "explain --stress").says("through fold_address_offset");
}

#[test]
fn runs_only_skips_the_checks_of_code() {
    let folder = Folder::with(format!(
        "test compile\ntest run\ntarget x86_64\n{}; check: no such text\n; run: %divide(6, 3) == 2",
        crate::DIVIDE
    ));
    folder.extfold("test f.clif").counts(1, 1, 0);
    folder.extfold("test f.clif --runs-only").counts(1, 0, 1);
    folder.extfold("test f.clif --runs-only --backend cranelift").counts(1, 0, 1);
}
