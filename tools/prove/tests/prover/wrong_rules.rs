//! Each test adds a faulty rule to the real ones. Where it can, it adds the sound twin too.

use extfold_prove::{Finding, Report, Verdict, prove};

const ADDRESS: &str = "isle/address.isle";
const COMBINE: &str = "isle/combine/extends.isle";
const X64: &str = "isle/x64/arithmetic.isle";
const AARCH64: &str = "isle/aarch64/arithmetic.isle";

/// Judges the rule called `added`.
fn report(file: &str, rules: &str) -> anyhow::Result<Report> {
    let units = crate::read(|name, text| if name == file { text + rules } else { text })?;
    prove(&units, |_, rule| rule == "added")
}

fn verdict(file: &str, rule: &str) -> Verdict {
    report(file, &format!("(rule added 1000 {rule})")).unwrap().0.remove(0).verdict
}

#[track_caller]
fn refuted(file: &str, rule: &str) -> String {
    match verdict(file, rule) {
        Verdict::Refuted(counterexample) => counterexample,
        other => panic!("{rule}: {other:?}"),
    }
}

/// The rule is wrong with the first text in place of `??`, and right with the second.
#[track_caller]
fn twins(file: &str, rule: &str, wrong: &str, right: &str) -> String {
    assert_eq!(verdict(file, &rule.replace("??", right)), Verdict::Proved);
    refuted(file, &rule.replace("??", wrong))
}

#[test]
fn a_32_bit_add_does_not_zero_extend_a_narrower_sum() {
    let rule = "(lower (uextend $I64 (iadd ?? x y))) (alu (AluOp.Add) (Size.S32) (reg x) (reg y))";
    twins(X64, rule, "$I8", "$I32");
    let rule = rule.replace("(reg y)", "(plain (reg y))");
    twins(AARCH64, &rule, "$I16", "$I32");
}

#[test]
fn an_extend_does_not_cross_arithmetic_that_may_wrap() {
    for ext in ["Zero", "Sign"] {
        for (operation, step) in [
            ("ishl $I32 x (iconst _ 3)", "Scale x 8"),
            ("imul $I32 x (iconst _ 12)", "Scale x 12"),
            ("iadd $I32 x y", "Sum x y"),
        ] {
            let rule =
                format!("(split ext @ (Extension.{ext}) v @ ({operation})) ?? (Step.{step})");
            twins(ADDRESS, &rule, "", "(if (no_wrap ext v))");
        }
    }
}

#[test]
fn the_proof_must_be_for_the_same_extension() {
    let rule = "(split (Extension.Zero) v @ (iadd $I32 x y)) (if (no_wrap ?? v)) (Step.Sum x y)";
    twins(ADDRESS, rule, "(Extension.Sign)", "(Extension.Zero)");
}

#[test]
fn a_count_is_masked_by_the_shifted_type_not_the_loaded_one() {
    let rule = "(split (Extension.None) (ishl $I64 x (iconst _ k)))
                (Step.Scale x (shift_left 1 (shift_count ?? k)))";
    for loaded in ["$I8", "$I16", "$I32"] {
        twins(ADDRESS, rule, loaded, "$I64");
    }
}

#[test]
fn a_scale_is_not_cut_to_32_bits() {
    let rule = "(split (Extension.None) (imul $I64 x (iconst _ c))) (Step.Scale x (unsigned ?? c))";
    twins(ADDRESS, rule, "$I32", "$I64");
}

#[test]
fn a_register_has_garbage_above_its_value() {
    let rule = "(lower (ushr $I8 x (iconst _ 1))) (shift (ShiftOp.Shr) (Size.S32) ?? (imm 1))";
    twins(X64, rule, "(reg x)", "(extended (Extension.Zero) x)");
}

#[test]
fn a_load_joins_only_an_instruction_of_its_own_size() {
    let rule = "(lower (iadd $I8 x (sinkable y))) (alu (AluOp.Add) (Size.??) (reg x) (sink y))";
    assert!(twins(X64, rule, "S32", "S8").contains("has_size"));
    let rule = "(lower (band $F32 x y @ (sinkable load))) (sse (FloatOp.And) $F32 (reg x) ??)";
    twins(X64, rule, "(sink load)", "(reg y)");
}

#[test]
fn a_narrow_divisor_is_extended_as_the_division_reads_it() {
    let rule = "(lower (udiv $I8 x (iconst _ c))) (if (differ c 0))
                (binary (BinaryOp.Udiv) (Size.S32) (extended (Extension.Zero) x) (constant ??))";
    twins(AARCH64, rule, "c", "(unsigned $I8 c)");
}

#[test]
fn a_trap_is_kept_with_its_code() {
    let rule = "(lower (udiv $I32 x y)) (binary (BinaryOp.Udiv) (Size.S32) (reg x) (reg y))";
    assert!(refuted(AARCH64, rule).contains("trap"));
    let rule = "(lower (udiv $I32 x y)) (first (div false (Size.S32) (reg x) (reg y) $INTEGER_??))";
    twins(X64, rule, "OVERFLOW", "DIVISION_BY_ZERO");
}

#[test]
fn a_store_writes_the_right_bytes() {
    let rule = "(lower_effect (store (iconst $I64 ??) access)) (store_imm c (memory access))";
    twins(X64, rule, "c", "(simm32 c)");
}

#[test]
fn flags_do_not_outlive_the_next_instruction() {
    let rule = "(lower (icmp $I8 (IntCC.Equal) x @ (value_type $I64) y))
                (let ((less Reg (setcc (cmp (Cond.L) (Size.S64) (reg x) (reg y)))) ??)
                  (setcc (same_flags (Cond.E))))";
    twins(X64, rule, "(sum Reg (alu (AluOp.Add) (Size.S64) less less))", "");
}

#[test]
fn an_immediate_must_be_one_that_the_instruction_encodes() {
    let rule = "(lower (iadd $I64 x (iconst _ c))) ??
                (alu (AluOp.Add) (Size.S64) (reg x) (immediate c))";
    twins(AARCH64, rule, "", "(if (is_arithmetic_immediate c))");
}

#[test]
fn a_combine_keeps_the_value_and_its_type() {
    let rule = "(simplify (uextend (int ty) (ireduce n x @ (value_type ty)))) ?? x";
    twins(COMBINE, rule, "", "(if (fits (Extension.Zero) x (bits n)))");
    refuted(COMBINE, "(simplify (uextend _ x)) x");
    twins(
        COMBINE,
        "(simplify (fsub $F32 x (fconst _ ??))) (fadd $F32 x (fconst $F32 0))",
        "0",
        "0x80000000",
    );
}

#[test]
fn a_vector_is_right_in_every_lane() {
    let rule = "(lower_vector (uadd_sat (lanes $I16) x y)) (in_order (Simd.??) x y)";
    twins(X64, rule, "Paddsw", "Paddusw");
    let rule = "(lower_vector (ushr $I32X4 x (iconst _ k))) (if (differ ?? 0))
                (vector_shift (VectorShiftOp.Ushr) $I32X4 (fresh) (reg x) (shift_count $I32 k))";
    twins(AARCH64, rule, "k", "(shift_count $I32 k)");
}

#[test]
fn a_shuffle_of_256_bits_stays_within_its_halves() {
    let rule = "(lower_vector (snarrow ty @ (lanes $I8) x y)) (if (at_most 128 (bits ty)))
                (packed ?? (in_order (Simd.Packsswb) x y))";
    twins(X64, rule, "$I8X16", "ty");
}

#[test]
fn an_optional_instruction_needs_its_feature() {
    let rule = "(lower_vector (imul $I32X4 x y)) ?? (in_order (Simd.Pmulld) x y)";
    twins(X64, rule, "", "(if (has (Feature.Sse41)))");
}

#[test]
fn the_low_limb_carries_into_the_high_one() {
    let rule = "(lower_limb (Limb.??) (iadd _ x y))
                (word_binary (Opcode.Iadd) (limb (Limb.??) x) (word (Limb.??) y))";
    twins(AARCH64, rule, "High", "Low");
}

#[test]
fn one_wrong_input_in_2_to_the_64_is_found_and_shown() {
    let rule = "(simplify (icmp $I8 (IntCC.Equal) (value_type $I64) (iconst _ 0x123456789abcdef)))
                (iconst $I8 0)";
    let rule = rule.replace("(value_type $I64)", "x @ (value_type $I64)");
    assert!(refuted(COMBINE, &rule).contains("reg: 0x123456789abcdef"));
}

#[test]
fn a_fault_in_an_unfolded_rule_is_found_in_its_caller() {
    let rules = "(decl low_byte (Value) Reg)
                 (rule helper (low_byte x) (extend_reg (Extension.Sign) (Size.S8) (reg x)))
                 (rule added 1000 (lower (uextend _ x @ (value_type $I8))) (low_byte x))";
    let report = report(X64, rules).unwrap();
    assert!(!report.passes());
    assert!(report.to_string().contains("through helper"));
    assert!(report.to_string().ends_with("0 proved, 0 bounded, 1 refuted, 0 unproved\n"));
}

#[test]
fn a_rule_that_never_applies_is_not_proved() {
    for rule in [
        "(simplify (iadd _ x (iconst _ c))) (if (less c 0)) (if (less 0 c)) x",
        "(simplify (uextend $I8 x)) x",
    ] {
        assert!(matches!(verdict(COMBINE, rule), Verdict::Unproved(why) if why.contains("never")));
    }
}

#[test]
fn only_a_listed_rule_may_be_bounded() {
    let finding = |rule: &str, verdict| Finding {
        rule: rule.into(),
        place: ("isle/a.isle".into(), 1),
        verdict,
        cases: 1,
        time: Default::default(),
    };
    let limited = |list| {
        let mut report =
            Report(vec![finding("hard", Verdict::Bounded), finding("easy", Verdict::Proved)]);
        let needless = report.limit_bounded(list);
        (report.passes(), needless)
    };
    assert_eq!(limited("isle/a.isle: hard"), (true, vec![]));
    assert_eq!(
        limited("isle/b.isle: hard\nisle/a.isle: easy"),
        (false, vec!["isle/a.isle: easy".into()])
    );
}

#[test]
fn a_term_with_no_specification_is_not_proved() {
    let rules = "(decl mystery (Reg) Reg) (extern constructor mystery mystery)
                 (rule added 1000 (lower (bnot $I64 x)) (mystery (reg x)))";
    let verdict = report(X64, rules).unwrap().0.remove(0).verdict;
    assert!(matches!(verdict, Verdict::Unproved(why) if why.contains("`mystery` has no spec")));
}

#[test]
fn a_rule_that_no_contract_reaches_is_not_proved() {
    let rules = "(decl pure stray (i64) i64) (rule added (stray n) n)";
    let mut units =
        crate::read(|name, text| if name == ADDRESS { text + rules } else { text }).unwrap();
    units.retain(|unit| unit.name == "address");
    let report = prove(&units, |_, _| true).unwrap();
    assert!(report.to_string().contains("unproved: added"));
    assert!(report.to_string().ends_with("0 refuted, 1 unproved\n"));
}

#[test]
fn a_faulty_specification_is_refused_with_its_place() {
    for (text, cause) in [
        (";;@ (spec (splat_twice v))", "no term `splat_twice`"),
        (";;@ (def (f x) (= x Zeroe))", "`Zeroe` is neither"),
        (";;@ (spec (split ext v))", "defined twice"),
        (";;@ (def (f x) (+ x 1)", "not closed"),
    ] {
        let message = report(ADDRESS, text).unwrap_err().to_string();
        assert!(message.starts_with("isle/address.isle:") && message.contains(cause), "{message}");
    }
}
