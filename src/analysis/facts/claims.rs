//! What the transfer functions promise. `scripts/prove` reads this file with their source, and proves
//! each function that returns a [`Claim`] for all arguments at all widths. The tests run them too.
//!
//! A value is any integer that has its bits as the low ones. A claim may rest on those above it in two
//! ways: by a [`lemma`], and by being called `f_keeps`. All that is then known of a call of `f` is
//! that claim, with each [`witness`] as its last argument.

use super::fact::mask;
use super::{Fact, Trust, demand, transfer};
use crate::ir::Extension::{self, Sign, Zero};
use crate::ir::IntCC;
use crate::ir::Opcode::{self, *};

/// `None` if it says nothing of these arguments.
pub(super) type Claim = Option<bool>;

/// No operand is so large, so no negation wraps.
const LIMIT: i128 = 1 << 64;

fn given(premise: bool) -> Option<()> {
    if premise { Some(()) } else { None }
}

fn lemma(claim: Claim) {
    assert_ne!(claim, Some(false));
}

fn witness(value: i128) -> i128 {
    value
}

fn read(ext: Extension, bits: u32, value: i128) -> i128 {
    match ext {
        Zero => (value as u64 & mask(bits)).into(),
        _ => Sign.apply(bits, value as i64).into(),
    }
}

fn allows_unsigned(fact: Fact, u: u64) -> bool {
    u & fact.zeros == 0 && !u & fact.ones == 0 && fact.umin <= u && u <= fact.umax
}

fn allows(fact: Fact, value: i128) -> bool {
    let (u, s) = (read(Zero, fact.bits, value) as u64, read(Sign, fact.bits, value) as i64);
    fact.zeros & !mask(fact.bits) == 0
        && allows_unsigned(fact, u)
        && fact.smin <= s
        && s <= fact.smax
}

fn agree(wanted: u64, (a, b): (i128, i128)) -> bool {
    (a ^ b) as u64 & wanted == 0
}

// Arithmetic. The other claims know products and quotients by these alone.

fn product_lies_between_corners(a: i128, b: i128, c: i128, d: i128, x: i128, y: i128) -> Claim {
    given(a <= x && x <= b && c <= y && y <= d)?;
    let corners = [a.checked_mul(c)?, a.checked_mul(d)?, b.checked_mul(c)?, b.checked_mul(d)?];
    let (low, high) = (*corners.iter().min()?, *corners.iter().max()?);
    Some(x.checked_mul(y).is_some_and(|product| low <= product && product <= high))
}

fn product_grows(a: i128, b: i128, x: i128, y: i128) -> Claim {
    given(0 <= x && x <= a && 0 <= y && y <= b)?;
    let most = a.checked_mul(b)?;
    Some(x.checked_mul(y).is_some_and(|product| 0 <= product && product <= most))
}

fn quotient_is_at_most(high: i128, least: i128, x: i128, y: i128) -> Claim {
    given(-LIMIT < x && x <= high && 0 < least && least <= y)?;
    Some(x / y <= (high / least).max(0))
}

fn quotient_is_at_least(low: i128, least: i128, x: i128, y: i128) -> Claim {
    given(-LIMIT < low && low <= x && 0 < least && least <= y)?;
    Some((low / least).min(0) <= x / y && (x < 0 || 0 <= x / y))
}

fn quotient_shrinks(x: i128, y: i128) -> Claim {
    given(-LIMIT < x && 0 < y)?;
    Some(x.min(0) <= x / y && x / y <= x.max(0))
}

fn remainder_is_small(x: i128, y: i128) -> Claim {
    given(-LIMIT < x && -LIMIT < y && y != 0)?;
    let rest = x % y;
    Some(x.min(0) <= rest && rest <= x.max(0) && -y.abs() < rest && rest < y.abs())
}

fn factors_of_two_add_up(x: i128, y: i128, i: u32, j: u32) -> Claim {
    given(i <= 64 && j <= 64 && agree(mask(i), (x, 0)) && agree(mask(j), (y, 0)))?;
    Some(agree(mask((i + j).min(64)), (x.wrapping_mul(y), 0)))
}

fn low_bits_make_low_bits(x: (i128, i128), y: (i128, i128), n: u32) -> Claim {
    given(n <= 64 && agree(mask(n), x) && agree(mask(n), y))?;
    Some(agree(mask(n), (x.0.wrapping_mul(y.0), x.1.wrapping_mul(y.1))))
}

fn a_shift_is_a_product(x: i128, count: u32) -> Claim {
    given(count < 64)?;
    Some(x.wrapping_mul(1 << count) == x << count)
}

fn a_shift_keeps_the_order(x: i128, y: i128, count: u32) -> Claim {
    given(count < 64 && x <= y)?;
    Some(x >> count <= y >> count)
}

fn a_longer_shift_shrinks(x: i128, short: u32, long: u32) -> Claim {
    given(short < 64 && long < 64 && short <= long)?;
    let (near, far) = (x >> short, x >> long);
    Some(if x < 0 { near <= far && far < 0 } else { 0 <= far && far <= near })
}

// Sets.

pub(super) fn sharpened_keeps(fact: Fact, value: i128) -> Claim {
    given(allows(fact, value))?;
    Some(allows(fact.sharpened(), value))
}

pub(super) fn within_keeps(fact: Fact, range: (i128, i128), value: i128) -> Claim {
    given(allows(fact, value) && range.0 <= value && value <= range.1)?;
    Some(allows(fact.within(range), value))
}

pub(super) fn sets_are_made_with_their_members(bits: u32, a: i128) -> Claim {
    Some(allows(Fact::any(bits), a) && allows(Fact::constant(bits, a as i64), a))
}

pub(super) fn a_join_has_the_members_of_either(x: Fact, y: Fact, a: i128) -> Claim {
    given(x.bits == y.bits && allows(x, a))?;
    Some(allows(x.join(y), a) && allows(y.join(x), a))
}

pub(super) fn a_meet_has_the_members_of_both(x: Fact, y: Fact, a: i128) -> Claim {
    given(x.bits == y.bits && allows(x, witness(a)) && allows(y, a))?;
    Some(allows(x.meet(y), a))
}

pub(super) fn answers_are_true(x: Fact, ext: Extension, n: u32, a: i128) -> Claim {
    given(allows(x, a) && 0 < n && n <= 64)?;
    let (value, signed, (low, high)) = (read(ext, x.bits, a), read(Sign, x.bits, a), x.range(ext));
    Some(
        (low <= value && value <= high)
            && (!x.fits(ext, n) || read(ext, n, value) == value)
            && (!x.is_nonnegative() || signed >= 0)
            && a as u64 & mask(x.bits) & !x.possible_ones() == 0
            && x.as_constant().is_none_or(|constant| constant == signed as i64),
    )
}

pub(super) fn guards_keep_what_passes(cc: IntCC, x: Fact, y: Fact, a: i128, b: i128) -> Claim {
    use IntCC::*;
    given(x.bits == y.bits && allows(x, a) && allows(y, b))?;
    let (ua, ub) = (read(Zero, x.bits, witness(a)), read(Zero, x.bits, b));
    let (sa, sb) = (read(Sign, x.bits, a), read(Sign, x.bits, b));
    given(match cc {
        Equal => ua == ub,
        NotEqual => ua != ub,
        UnsignedLessThan => ua < ub,
        UnsignedLessThanOrEqual => ua <= ub,
        UnsignedGreaterThan => ua > ub,
        UnsignedGreaterThanOrEqual => ua >= ub,
        SignedLessThan => sa < sb,
        SignedLessThanOrEqual => sa <= sb,
        SignedGreaterThan => sa > sb,
        SignedGreaterThanOrEqual => sa >= sb,
    })?;
    Some(allows(x.given(cc, y), a))
}

pub(super) fn a_sum_without_carry_is_allowed(x: Fact, y: Fact, a: i128, b: i128) -> Claim {
    given(x.bits == y.bits && allows(x, a) && allows(y, b))?;
    let sum = witness(read(Zero, x.bits, witness(a)) + read(Zero, x.bits, b));
    given(sum <= mask(x.bits).into())?;
    Some(allows(x.given_no_carry(y), a) && allows(transfer::sum_without_carry(x, y), sum))
}

// Operations. Of one that is not named here the result may be anything, and is `other`.

/// The count of a shift may have any width. Asking less of it makes all widths one case.
fn are_operands(op: Opcode, (x, y): (Fact, Fact), (a, b): (i128, i128)) -> bool {
    allows(x, a)
        && match op {
            Ishl | Ushr | Sshr | Rotl | Rotr => allows_unsigned(y, b as u64),
            _ => x.bits == y.bits && allows(y, b),
        }
}

/// The true result, of operands that are read as `ext` says where that is left open. AArch64 divides
/// by zero without a fault, giving 0 and leaving the dividend as the remainder.
fn binary(op: Opcode, ext: Extension, bits: u32, (a, b): (i128, i128), other: i128) -> i128 {
    let (x, y, count) = (read(ext, bits, a), read(ext, bits, b), b as u32 & (bits - 1));
    let (ux, uy) = (read(Zero, bits, a), read(Zero, bits, b));
    let (sx, sy) = (read(Sign, bits, a), read(Sign, bits, b));
    match op {
        Iadd => x + y,
        Isub => x - y,
        Imul => x.wrapping_mul(y),
        Band => x & y,
        Bor => x | y,
        Bxor => x ^ y,
        Ishl => x << count,
        Ushr => ux >> count,
        Sshr => sx >> count,
        Rotl => ux << count | ux >> (bits - count),
        Rotr => ux >> count | ux << (bits - count),
        Udiv | Sdiv if uy == 0 => 0,
        Urem | Srem if uy == 0 => x,
        Udiv => ux / uy,
        Urem => ux % uy,
        Sdiv => sx / sy,
        Srem => sx % sy,
        Umulhi => ux.wrapping_mul(uy) >> bits,
        Umin => ux.min(uy),
        Umax => ux.max(uy),
        Smin => sx.min(sy),
        Smax => sx.max(sy),
        _ => other,
    }
}

fn unary(op: Opcode, bits: u32, a: i128, other: i128) -> i128 {
    let (u, s) = (read(Zero, bits, a), read(Sign, bits, a));
    match op {
        Uextend | Ireduce => u,
        Sextend => s,
        Ineg => -u,
        Bnot => !u,
        Iabs => s.abs(),
        Clz | Ctz | Cls | Popcnt => other.max(0).min(bits.into()),
        Bmask => -i128::from(u != 0),
        _ => other,
    }
}

/// What a solver cannot find out about the operation by itself.
fn arithmetic(op: Opcode, ext: Extension, x: Fact, y: Fact, a: i128, b: i128) {
    let ((low, high), (least, most)) = (x.range(ext), y.range(ext));
    let ((fewest, furthest), count) = (transfer::counts(x.bits, y), b as u32 & (x.bits - 1));
    let (a, b) = (read(ext, x.bits, a), read(ext, y.bits, b));
    match op {
        Imul => {
            let (i, j) = (x.zeros.trailing_ones(), y.zeros.trailing_ones());
            lemma(product_lies_between_corners(low, high, least, most, a, b));
            lemma(factors_of_two_add_up(a, b, i, j));
        }
        Ishl => {
            lemma(product_lies_between_corners(
                low,
                high,
                1 << fewest,
                1 << furthest,
                a,
                1 << count,
            ));
            lemma(a_shift_is_a_product(a, count));
        }
        Ushr | Sshr if (op == Ushr) == (ext == Zero) => {
            lemma(a_shift_keeps_the_order(low, a, count));
            lemma(a_shift_keeps_the_order(a, high, count));
            lemma(a_longer_shift_shrinks(low, fewest, count));
            lemma(a_longer_shift_shrinks(low, count, furthest));
            lemma(a_longer_shift_shrinks(high, fewest, count));
            lemma(a_longer_shift_shrinks(high, count, furthest));
        }
        Umulhi if ext == Zero => {
            lemma(product_grows(high, most, a, b));
            lemma(product_grows(a, b, low, least));
        }
        Udiv | Sdiv if (op == Udiv) == (ext == Zero) => {
            let least = if op == Udiv { least.max(1) } else { least };
            lemma(quotient_is_at_most(high, least, a, b));
            lemma(quotient_is_at_least(low, least, a, b));
            lemma(quotient_shrinks(low, least));
            lemma(quotient_shrinks(high, least));
        }
        Urem | Srem if (op == Urem) == (ext == Zero) => lemma(remainder_is_small(a, b)),
        _ => {}
    }
}

pub(super) fn binary_results_are_allowed(
    (op, trust): (Opcode, Trust),
    (x, y): (Fact, Fact),
    (a, b): (i128, i128),
    other: i128,
) -> Claim {
    given(are_operands(op, (x, y), (a, b)))?;
    let divides = op == Udiv || op == Urem || op == Sdiv || op == Srem;
    given(!divides || trust == Trust::Always || read(Zero, y.bits, b) != 0)?;
    arithmetic(op, Zero, x, y, a, b);
    arithmetic(op, Sign, x, y, a, b);
    if op == Imul {
        let both = |value| (read(Zero, x.bits, value), read(Sign, x.bits, value));
        lemma(low_bits_make_low_bits(both(a), both(b), x.bits));
    }
    witness(binary(op, Sign, x.bits, (a, b), other));
    let result = witness(binary(op, Zero, x.bits, (a, b), other));
    Some(allows(transfer::binary(op, x, y, trust), result))
}

pub(super) fn unary_results_are_allowed(
    op: Opcode,
    bits: u32,
    x: Fact,
    a: i128,
    other: i128,
) -> Claim {
    given(match op {
        Uextend | Sextend => x.bits < bits,
        Ireduce => x.bits > bits,
        Bmask => true,
        _ => x.bits == bits,
    })?;
    given(allows(x, a))?;
    let signed = read(Sign, x.bits, a);
    witness(match op {
        Ineg => -signed,
        Bnot => !signed,
        _ => signed,
    });
    let result = witness(unary(op, x.bits, a, other));
    if op == Bnot {
        witness(result + (1 << bits));
    }
    Some(allows(transfer::unary(op, bits, x), result))
}

pub(super) fn what_cannot_wrap_does_not(
    (op, ext): (Opcode, Extension),
    (x, y): (Fact, Fact),
    (a, b): (i128, i128),
    other: i128,
) -> Claim {
    given(are_operands(op, (x, y), (a, b)))?;
    given(transfer::cannot_wrap(op, ext, x, y))?;
    arithmetic(op, ext, x, y, a, b);
    let result = binary(op, ext, x.bits, (a, b), other);
    let is_true = op != Imul || read(ext, x.bits, a).checked_mul(read(ext, x.bits, b)).is_some();
    Some(is_true && read(ext, x.bits, result) == result)
}

// Demand. Each operand comes twice, and so does the result of an operation that is not named above.

pub(super) fn a_unary_result_needs_only_what_is_demanded(
    (op, bits): (Opcode, u32),
    wanted: u64,
    a: (i128, i128),
    other: (i128, i128),
) -> Claim {
    given(wanted <= mask(bits) || op == Uextend || op == Sextend)?;
    given(!agree(mask(bits), a) && agree(demand::of_unary(op, bits, wanted) & mask(bits), a))?;
    Some(agree(wanted, (unary(op, bits, a.0, other.0), unary(op, bits, a.1, other.1))))
}

pub(super) fn a_binary_result_needs_only_what_is_demanded(
    (op, bits): (Opcode, u32),
    (wanted, is_constant): (u64, bool),
    (a, b): ((i128, i128), (i128, i128)),
    other: (i128, i128),
) -> Claim {
    let constant = if is_constant { Some(b.0 as u64) } else { None };
    let (of_a, of_b) = demand::of_binary(op, bits, wanted, constant);
    given(wanted <= mask(bits) && (!is_constant || b.0 == b.1))?;
    given(agree(of_a & mask(bits), a) && agree(of_b & mask(bits), b))?;
    given(!(agree(mask(bits), a) && agree(mask(bits), b)))?;
    if op == Imul {
        let both = |twins: (i128, i128)| (read(Zero, bits, twins.0), read(Zero, bits, twins.1));
        lemma(low_bits_make_low_bits(both(a), both(b), 64 - wanted.leading_zeros()));
    }
    let first = binary(op, Zero, bits, (a.0, b.0), other.0);
    Some(agree(wanted, (first, binary(op, Zero, bits, (a.1, b.1), other.1))))
}
