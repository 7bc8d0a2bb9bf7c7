//! Runs the [`claims`] that the solver proves, on the compiled code.

use fastrand::Rng;

use super::claims::{self, Claim};
use super::{Fact, Trust, transfer};
use crate::ir::Extension::{Sign, Zero};
use crate::ir::IntCC;
use crate::ir::Opcode::{self, *};

const OPERATIONS: [Opcode; 32] = [
    Iadd, Isub, Imul, Band, Bor, Bxor, Ishl, Ushr, Sshr, Rotl, Rotr, Udiv, Urem, Sdiv, Srem,
    Umulhi, Umin, Umax, Smin, Smax, Ineg, Bnot, Iabs, Clz, Ctz, Cls, Popcnt, Bmask, Uextend,
    Sextend, Ireduce, Bswap,
];

/// Near a power of two or its negation, or anything.
fn number(rng: &mut Rng) -> i128 {
    let near = (1i64 << rng.u32(..64)).wrapping_add(rng.i64(-2..3));
    [near, near.wrapping_neg(), rng.i64(-9..10), rng.i64(..)][rng.usize(..4)].into()
}

/// A value, and a fact that holds of it.
fn sample(rng: &mut Rng, bits: u32) -> (Fact, i128) {
    let value = number(rng);
    let others = (0..rng.u32(..3)).map(|_| Fact::constant(bits, number(rng) as i64));
    (others.fold(Fact::constant(bits, value as i64), Fact::join), value)
}

#[test]
fn the_claims_hold_and_none_is_idle() {
    let mut tried = [0; 13];
    for seed in 0..40_000 {
        let rng = &mut Rng::with_seed(seed);
        let [bits, to] = [(); 2].map(|()| 8 << rng.u32(..4));
        let ((x, a), (y, b), c) = (sample(rng, bits), sample(rng, bits), number(rng));
        let (op, cc) = (OPERATIONS[rng.usize(..32)], IntCC::ALL[rng.usize(..10)]);
        let ext = [Zero, Sign][rng.usize(..2)];
        let trust = [Trust::Always, Trust::Branches][rng.usize(..2)];
        let (wanted, twins) = (c as u64, (a, a ^ 1 << rng.u32(..bits)));
        let verdicts: [Claim; _] = [
            claims::sharpened_keeps(x, a),
            claims::within_keeps(x, (b, c), a),
            claims::sets_are_made_with_their_members(bits, a),
            claims::a_join_has_the_members_of_either(x, y, a),
            claims::a_meet_has_the_members_of_both(x, x.join(y), a),
            claims::answers_are_true(x, ext, rng.u32(1..=64), a),
            claims::guards_keep_what_passes(cc, x, y, a, b),
            claims::a_sum_without_carry_is_allowed(x, y, a, b),
            claims::binary_results_are_allowed((op, trust), (x, y), (a, b), c),
            claims::unary_results_are_allowed(op, to, x, a, c),
            claims::what_cannot_wrap_does_not((op, ext), (x, y), (a, b), c),
            claims::a_unary_result_needs_only_what_is_demanded((op, bits), wanted, twins, (b, c)),
            claims::a_binary_result_needs_only_what_is_demanded(
                (op, bits),
                (wanted, rng.bool()),
                (twins, (b, b)),
                (a, c),
            ),
        ];
        assert!(!verdicts.contains(&Some(false)), "seed {seed}, {op}: {verdicts:?}");
        tried.iter_mut().zip(verdicts).for_each(|(count, it)| *count += u32::from(it.is_some()));
    }
    assert!(tried.iter().all(|&count| count > 500), "{tried:?}");
}

#[test]
fn facts_are_sharp_at_the_edges() {
    let one = Fact::constant(8, 1);
    let up_to = |high| Fact::constant(8, 0).join(one).join(Fact::constant(8, high));
    assert!(transfer::cannot_wrap(Iadd, Sign, up_to(126), one));
    assert!(!transfer::cannot_wrap(Iadd, Sign, up_to(127), one));
    assert!(transfer::cannot_wrap(Ishl, Zero, up_to(127), one));
    assert_eq!(Fact::any(8).given(IntCC::SignedLessThan, Fact::any(8)).range(Sign), (-128, 126));
}
