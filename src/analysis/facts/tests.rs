//! Each transfer function against plain arithmetic, on every value that its inputs allow.
//!
//! At 4 bits the inputs are every range and every pattern of known bits. At 8 bits there are too
//! many of those to pair, so they are every pair of constants, and every pair from a family that
//! has the ranges between the edge values, and mixed patterns.

use std::collections::HashSet;

use super::fact::mask;
use super::{Fact, Trust, demand, transfer};
use crate::ir::Extension::{Sign, Zero};
use crate::ir::IntCC;
use crate::ir::Opcode::{self, *};

const BINARY: [Opcode; 20] = [
    Iadd, Isub, Imul, Band, Bor, Bxor, Ishl, Ushr, Sshr, Rotl, Rotr, Udiv, Urem, Sdiv, Srem,
    Umulhi, Umin, Umax, Smin, Smax,
];

fn signed(bits: u32, value: u64) -> i64 {
    Sign.apply(bits, value as i64)
}

/// `None` where the operation traps.
fn evaluate(op: Opcode, bits: u32, x: u64, y: u64) -> Option<u64> {
    let (sx, sy, count) = (signed(bits, x), signed(bits, y), y % u64::from(bits));
    let result = match op {
        Iadd => x + y,
        Isub => x.wrapping_sub(y),
        Imul => x * y,
        Band => x & y,
        Bor => x | y,
        Bxor => x ^ y,
        Ishl => x << count,
        Ushr => x >> count,
        Sshr => (sx >> count) as u64,
        Rotl => x << count | x << count >> bits,
        Rotr => (x << bits | x) >> count,
        Udiv => x.checked_div(y)?,
        Urem => x.checked_rem(y)?,
        Sdiv => sx.checked_div(sy).filter(|&q| q == signed(bits, q as u64))? as u64,
        Srem => sx.checked_rem(sy)? as u64,
        Umulhi => (x * y) >> bits,
        Umin => x.min(y),
        Umax => x.max(y),
        Smin => sx.min(sy) as u64,
        Smax => sx.max(sy) as u64,
        _ => unreachable!("{op}"),
    };
    Some(result & mask(bits))
}

fn evaluate_unary(op: Opcode, from: u32, to: u32, x: u64) -> u64 {
    let (sx, top) = (signed(from, x), x << (64 - from));
    let result = match op {
        Uextend | Ireduce => x,
        Sextend => sx as u64,
        Ineg => x.wrapping_neg(),
        Bnot => !x,
        Iabs => sx.unsigned_abs(),
        Clz => top.leading_zeros().min(from).into(),
        Ctz => x.trailing_zeros().min(from).into(),
        Cls => (top.leading_zeros().max(top.leading_ones()).min(from) - 1).into(),
        Popcnt => x.count_ones().into(),
        Bmask => u64::from(x != 0).wrapping_neg(),
        _ => unreachable!("{op}"),
    };
    result & mask(to)
}

/// Each with the width of its result, for an operand of `bits`.
fn unary_operations(bits: u32) -> Vec<(Opcode, u32)> {
    let same = [Ineg, Bnot, Iabs, Clz, Ctz, Cls, Popcnt, Bmask].map(|op| (op, bits));
    let resized = [(Uextend, 2 * bits), (Sextend, 2 * bits), (Sextend, 64), (Ireduce, bits / 2)];
    same.into_iter().chain(resized).collect()
}

fn allows(fact: Fact, value: u64) -> bool {
    value & fact.zeros == 0
        && !value & fact.ones == 0
        && (fact.umin..=fact.umax).contains(&value)
        && (fact.smin..=fact.smax).contains(&signed(fact.bits, value))
}

/// The sharpest fact that holds of some values, and all the values that it allows.
struct Set {
    fact: Fact,
    values: Vec<u64>,
}

impl Set {
    fn new(bits: u32, values: impl Iterator<Item = u64>) -> Self {
        let constants = values.map(|value| Fact::constant(bits, value as i64));
        let fact = constants.reduce(Fact::join).unwrap();
        Self { fact, values: (0..=mask(bits)).filter(|&value| allows(fact, value)).collect() }
    }

    /// From `low` up to `high`, wrapping around.
    fn range(bits: u32, low: u64, high: u64) -> Self {
        Self::new(bits, (0..=high.wrapping_sub(low) & mask(bits)).map(|n| (low + n) & mask(bits)))
    }

    fn pattern(bits: u32, known: u64, ones: u64) -> Self {
        Self::new(bits, (0..=mask(bits)).filter(|value| value & known == ones))
    }
}

fn every_set(bits: u32) -> Vec<Set> {
    let pairs = || (0..=mask(bits)).flat_map(|a| (0..=mask(bits)).map(move |b| (a, b)));
    let ranges = pairs().map(|(low, high)| Set::range(bits, low, high));
    let patterns = pairs().filter(|(known, ones)| ones & !known == 0);
    let sets = ranges.chain(patterns.map(|(known, ones)| Set::pattern(bits, known, ones)));
    let mut seen = HashSet::new();
    sets.filter(|set| seen.insert(set.fact)).collect()
}

fn byte_family() -> Vec<Set> {
    let ranges = [
        (0, 0),
        (1, 1),
        (3, 3),
        (9, 9),
        (128, 128),
        (255, 255),
        (0, 1),
        (0, 7),
        (1, 8),
        (0, 127),
        (1, 126),
        (100, 128),
        (127, 129),
        (128, 160),
        (200, 255),
        (248, 7),
        (255, 1),
        (0, 255),
    ];
    let patterns =
        [(0x03, 0), (0x83, 0x81), (0xf0, 0x70), (0x5a, 0x12), (0x87, 0x02), (0xe1, 0x01)];
    let ranges = ranges.map(|(low, high)| Set::range(8, low, high));
    ranges.into_iter().chain(patterns.map(|(known, ones)| Set::pattern(8, known, ones))).collect()
}

/// Calls `check` on each pair of inputs. It returns the check of one pair of their values.
fn for_all_pairs<F: FnMut(u64, u64)>(check: impl Fn(u32, Fact, Fact) -> F) {
    let constants = (0..256).map(|value| Set::range(8, value, value)).collect();
    for (bits, sets) in [(4, every_set(4)), (8, constants), (8, byte_family())] {
        for x in &sets {
            for y in &sets {
                let mut check = check(bits, x.fact, y.fact);
                x.values.iter().for_each(|&a| y.values.iter().for_each(|&b| check(a, b)));
            }
        }
    }
}

#[test]
fn binary_results_are_allowed() {
    for_all_pairs(|bits, x, y| {
        let facts = BINARY.map(|op| transfer::binary(op, x, y, Trust::Branches));
        let checked_sum = transfer::sum_without_carry(x, y);
        move |a, b| {
            for (op, fact) in BINARY.into_iter().zip(facts) {
                if let Some(result) = evaluate(op, bits, a, b) {
                    assert!(allows(fact, result), "{op} {a}, {b} of {x:?}, {y:?}: {fact:?}");
                }
            }
            assert!(a + b > mask(bits) || allows(checked_sum, a + b), "{a} + {b}: {checked_sum:?}");
        }
    });
}

/// AArch64 divides by zero without a fault, giving 0 and leaving the dividend as the remainder.
#[test]
fn a_mispredicted_division_by_zero_is_allowed_for() {
    for_all_pairs(|bits, x, y| {
        let ops = [Udiv, Urem, Sdiv, Srem];
        let facts = ops.map(|op| transfer::binary(op, x, y, Trust::Always));
        move |a, b| {
            for ((op, fact), by_zero) in ops.into_iter().zip(facts).zip([0, a, 0, a]) {
                let result = if b == 0 { Some(by_zero) } else { evaluate(op, bits, a, b) };
                assert!(
                    result.is_none_or(|result| allows(fact, result)),
                    "{op} {a}, {b}: {fact:?}"
                );
            }
        }
    });
}

#[test]
fn what_cannot_wrap_does_not() {
    for_all_pairs(|bits, x, y| {
        let cases = [Iadd, Isub, Imul, Ishl].into_iter().flat_map(|op| [(op, Zero), (op, Sign)]);
        let proved: Vec<_> =
            cases.filter(|&(op, ext)| transfer::cannot_wrap(op, ext, x, y)).collect();
        move |a, b| {
            for &(op, ext) in &proved {
                let wide = |value: u64| ext.apply(bits, value as i64);
                let exact = match op {
                    Iadd => wide(a) + wide(b),
                    Isub => wide(a) - wide(b),
                    Imul => wide(a) * wide(b),
                    _ => wide(a) << (b % u64::from(bits)),
                };
                assert_eq!(wide(exact as u64), exact, "{op} {a}, {b} under {ext:?}");
            }
        }
    });
}

#[test]
fn guards_joins_and_meets_keep_every_value() {
    for_all_pairs(|bits, x, y| {
        let given: Vec<_> = IntCC::ALL.iter().map(|&cc| (cc, x.given(cc, y))).collect();
        let (no_carry, join, meet) = (x.given_no_carry(y), x.join(y), x.meet(y));
        move |a, b| {
            let (unsigned, signed) = (a.cmp(&b), signed(bits, a).cmp(&signed(bits, b)));
            for &(cc, fact) in &given {
                let order = if cc.unsigned() == cc { unsigned } else { signed };
                let holds = match cc.unsigned() {
                    IntCC::Equal => order.is_eq(),
                    IntCC::NotEqual => order.is_ne(),
                    IntCC::UnsignedLessThan => order.is_lt(),
                    IntCC::UnsignedLessThanOrEqual => order.is_le(),
                    IntCC::UnsignedGreaterThan => order.is_gt(),
                    _ => order.is_ge(),
                };
                assert!(!holds || allows(fact, a), "{a} {cc:?} {b}: {fact:?}");
            }
            assert!(a + b > mask(bits) || allows(no_carry, a));
            assert!(allows(join, a) && allows(join, b));
            assert!(a != b || allows(meet, a));
        }
    });
}

#[test]
fn unary_results_are_allowed_for_every_byte_range_and_pattern() {
    for Set { fact: x, values } in every_set(8) {
        for (op, to) in unary_operations(8) {
            let fact = transfer::unary(op, to, x);
            for &a in &values {
                assert!(allows(fact, evaluate_unary(op, 8, to, a)), "{op} {a} of {x:?}: {fact:?}");
            }
        }
    }
}

#[test]
fn facts_are_sharp_at_the_edges() {
    let range = |low, high| Set::range(8, low, high).fact;
    let one = Fact::constant(8, 1);
    assert!(transfer::cannot_wrap(Iadd, Sign, range(0, 126), one));
    assert!(!transfer::cannot_wrap(Iadd, Sign, range(0, 127), one));
    assert!(transfer::cannot_wrap(Ishl, Zero, range(0, 127), one));
    assert_eq!(Fact::any(8).given(IntCC::SignedLessThan, Fact::any(8)).range(Sign), (-128, 126));

    let any = Fact::any(64);
    for op in BINARY {
        let fact = transfer::binary(op, any, any, Trust::Always);
        assert!(allows(fact, 0) && allows(fact, 1 << 63), "{op} at 64 bits: {fact:?}");
    }
}

/// Flipping the bits that are not demanded, one at a time, reaches every value that they allow.
#[test]
fn bits_that_are_not_demanded_do_not_matter() {
    let flips = |demanded: u64| (0..8).map(|bit| 1 << bit).filter(move |flip| flip & demanded == 0);
    for wanted in 0..=255 {
        for (op, to) in unary_operations(8) {
            for wanted in [wanted, wanted << 4].map(|wanted| wanted & mask(to)) {
                for flip in flips(demand::of_unary(op, 8, wanted)) {
                    let differs =
                        |a| evaluate_unary(op, 8, to, a) ^ evaluate_unary(op, 8, to, a ^ flip);
                    assert!((0..256).all(|a| differs(a) & wanted == 0), "{op} {wanted:#x}");
                }
            }
        }
    }
    // The demand of several bits is the union of theirs, so single bits cover the binary forms.
    for op in BINARY {
        for (wanted, b) in (0..8).flat_map(|bit| (0..256).map(move |b| (1 << bit, b))) {
            let result = |a, b| evaluate(op, 8, a, b).map(|result| result & wanted);
            let (of_x, of_y) = demand::of_binary(op, 8, wanted, None);
            let (of_x_beside_constant, _) = demand::of_binary(op, 8, wanted, Some(b));
            for a in 0..256 {
                let same = result(a, b);
                assert!(
                    flips(of_x & of_x_beside_constant).all(|flip| result(a ^ flip, b) == same),
                    "{op}"
                );
                assert!(flips(of_y).all(|flip| result(a, b ^ flip) == same), "{op}");
            }
        }
    }
    for (op, wanted, constant) in BINARY.into_iter().flat_map(|op| {
        (1..256).flat_map(move |wanted| [None, Some(3), Some(0x5a)].map(|c| (op, wanted, c)))
    }) {
        let singly = flips(!wanted).map(|bit| demand::of_binary(op, 8, bit, constant));
        let union = singly.fold((0, 0), |(x, y), (a, b)| (x | a, y | b));
        assert_eq!(demand::of_binary(op, 8, wanted, constant), union, "{op} {wanted:#x}");
    }
}
