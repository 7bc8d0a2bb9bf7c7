//! Each test makes one slip in the source of a transfer function.

use extfold_prove::{Verdict, prove_claims};

#[track_caller]
fn verdict(claim: &str, right: &str, wrong: &str) -> Verdict {
    let edit = |_: &str, text: String| text.replace(right, wrong);
    let report = prove_claims(&crate::root(), &crate::unit("address"), edit, |_, it| it == claim);
    report.unwrap().0.remove(0).verdict
}

#[test]
fn slips_are_refuted() {
    for (claim, right, wrong) in [
        ("within_keeps", "span > mask(self.bits)", "span - 2 > mask(self.bits)"),
        ("sharpened_keeps", "signed(least | most & sign)", "signed(least)"),
        ("guards_keep_what_passes", "y.smax.saturating_sub(1)", "y.smax.saturating_sub(2)"),
        ("what_cannot_wrap_does_not", "(a - d, b - c)", "(a - c, b - d)"),
        ("a_unary_result_needs_only_what_is_demanded", "=> and_below(wanted),", "=> wanted,"),
        (
            "a_binary_result_needs_only_what_is_demanded",
            "(wanted >> k, modulo)",
            "(wanted, modulo)",
        ),
    ] {
        assert!(matches!(verdict(claim, right, wrong), Verdict::Refuted(_)), "{wrong}");
    }
}

#[test]
fn a_slip_that_only_64_bits_show_is_refuted() {
    let slip = verdict(
        "a_sum_without_carry_is_allowed",
        "(b + d).min(max)",
        "(b + d).min(max).min(1 << 63)",
    );
    assert!(matches!(slip, Verdict::Refuted(how) if how.contains("x.bits = 64")));
}

#[test]
fn code_that_cannot_be_read_is_not_proved() {
    let slip = verdict("within_keeps", "high.checked_sub(low)", "high.checked_rem(low)");
    assert!(matches!(slip, Verdict::Unproved(why) if why.contains("`checked_rem` is unknown")));
}

#[test]
fn a_claim_is_no_lemma_of_its_own() {
    let circle = "lemma(Some(false)); given(count < 64)?;";
    let slip = verdict("a_shift_is_a_product", "given(count < 64)?;", circle);
    assert!(matches!(slip, Verdict::Unproved(why) if why.contains("further up")));
}
