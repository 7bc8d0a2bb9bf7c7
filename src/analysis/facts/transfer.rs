//! What is known of a result, from what is known of the operands.

use super::Trust;
use super::fact::{Fact, mask};
use crate::ir::Extension::{self, Sign, Zero};
use crate::ir::Opcode;

type Range = (i128, i128);

/// The range of `x op y` in unbounded integers, with the operands read as `ext` says.
fn exact(op: Opcode, ext: Extension, x: Fact, y: Fact) -> Option<Range> {
    let ((a, b), (c, d)) = (x.range(ext), y.range(ext));
    let product = |c: i128, d: i128| {
        let corners = [a.checked_mul(c)?, a.checked_mul(d)?, b.checked_mul(c)?, b.checked_mul(d)?];
        Some((*corners.iter().min()?, *corners.iter().max()?))
    };
    match op {
        Opcode::Iadd => Some((a + c, b + d)),
        Opcode::Isub => Some((a - d, b - c)),
        Opcode::Imul => product(c, d),
        Opcode::Ishl => {
            let (least, most) = counts(x.bits, y);
            product(1 << least, 1 << most)
        }
        _ => None,
    }
}

/// Whether `x op y` always fits the type, read as `ext` says.
pub(super) fn cannot_wrap(op: Opcode, ext: Extension, x: Fact, y: Fact) -> bool {
    let (min, max) = Fact::any(x.bits).range(ext);
    exact(op, ext, x, y).is_some_and(|(low, high)| min <= low && high <= max)
}

/// The least and greatest count by which `y` shifts a value of this width.
pub(super) fn counts(bits: u32, y: Fact) -> (u32, u32) {
    let modulo = u64::from(bits - 1);
    if y.umax <= modulo {
        (y.umin as u32, y.umax as u32)
    } else {
        ((y.ones & modulo) as u32, (y.possible_ones() & modulo) as u32)
    }
}

/// The known bits of `x + y + carry`. A bit is known where both operands are, and the carry into it
/// is the same in the least sum and in the greatest.
fn sum_bits(x: Fact, y: Fact, carry: u64) -> Fact {
    let least = x.ones.wrapping_add(y.ones).wrapping_add(carry);
    let most = (!x.zeros).wrapping_add(!y.zeros).wrapping_add(carry);
    let carries_agree = !((least ^ x.ones ^ y.ones) ^ (most ^ x.zeros ^ y.zeros));
    let known = (x.zeros | x.ones) & (y.zeros | y.ones) & carries_agree;
    Fact::from_bits(x.bits, !least & known, least & known)
}

/// The signed range of anything made bit by bit from `x` and `y`: it has their common sign bits.
fn common_sign_bits(x: Fact, y: Fact) -> Range {
    let magnitude = |value: i64| (value ^ value >> 63) as u64;
    let widest = [x.smin, x.smax, y.smin, y.smax].into_iter().fold(0, |all, v| all | magnitude(v));
    let max = i128::from(mask(64 - widest.leading_zeros()));
    (!max, max)
}

pub(super) fn binary(op: Opcode, x: Fact, y: Fact, trust: Trust) -> Fact {
    use Opcode::*;
    let bits = x.bits;
    let any = Fact::any(bits);
    let with_ranges = |known: Fact| {
        let ranges = [Zero, Sign].into_iter().filter_map(|ext| exact(op, ext, x, y));
        ranges.fold(known, Fact::within)
    };
    let pick = |ext, choose: fn(i128, i128) -> i128| {
        let ((a, b), (c, d)) = (x.range(ext), y.range(ext));
        x.join(y).within((choose(a, c), choose(b, d)))
    };
    let ((xmin, xmax), (ymin, ymax)) = (x.range(Zero), y.range(Zero));
    // Where division by zero traps by a branch, the code after it may run on without a divisor.
    let divides = ymin > 0 || trust == Trust::Branches;

    let fact = match op {
        Iadd => with_ranges(sum_bits(x, y, 0)),
        Isub => with_ranges(sum_bits(x, Fact::from_bits(bits, y.ones, y.zeros), 1)),
        Imul => {
            let low_zeros = (x.zeros.trailing_ones() + y.zeros.trailing_ones()).min(bits);
            with_ranges(Fact::from_bits(bits, mask(low_zeros), 0))
        }
        Band => Fact::from_bits(bits, x.zeros | y.zeros, x.ones & y.ones)
            .within((0, xmax.min(ymax)))
            .within(common_sign_bits(x, y)),
        Bor => Fact::from_bits(bits, x.zeros & y.zeros, x.ones | y.ones)
            .within((xmin.max(ymin), (xmax + ymax).min(any.umax.into())))
            .within(common_sign_bits(x, y)),
        Bxor => {
            let known = (x.zeros | x.ones) & (y.zeros | y.ones);
            Fact::from_bits(bits, !(x.ones ^ y.ones) & known, (x.ones ^ y.ones) & known)
                .within(common_sign_bits(x, y))
        }
        Ishl => with_ranges(match counts(bits, y) {
            (k, most) if k == most => Fact::from_bits(bits, x.zeros << k | mask(k), x.ones << k),
            (k, _) => Fact::from_bits(bits, mask((x.zeros.trailing_ones() + k).min(bits)), 0),
        }),
        Ushr | Sshr => {
            let (least, most) = counts(bits, y);
            let ext = if op == Ushr { Zero } else { Sign };
            let (low, high) = x.range(ext);
            // The bits that come in at the top follow from the range.
            let moved = |known: u64| if least == most { known >> least } else { 0 };
            Fact::from_bits(bits, moved(x.zeros), moved(x.ones))
                .within(((low >> least).min(low >> most), (high >> least).max(high >> most)))
        }
        Udiv => any.within((0, xmax / ymin.max(1))),
        Urem if divides => any.within((0, xmax.min((ymax - 1).max(0)))),
        Urem => any.within((0, xmax)),
        Sdiv if y.smin > 0 => {
            any.within(((x.smin / y.smin).min(0).into(), (x.smax / y.smin).max(0).into()))
        }
        Srem if divides => {
            let ((low, high), (c, d)) = (x.range(Sign), y.range(Sign));
            let limit = (c.abs().max(d.abs()) - 1).max(0);
            any.within((low.min(0).max(-limit), high.max(0).min(limit)))
        }
        Umulhi => match (xmin.checked_mul(ymin), xmax.checked_mul(ymax)) {
            (Some(low), Some(high)) => any.within((low >> bits, high >> bits)),
            _ => any,
        },
        Umin => pick(Zero, i128::min),
        Umax => pick(Zero, i128::max),
        Smin => pick(Sign, i128::min),
        Smax => pick(Sign, i128::max),
        _ => any,
    };
    fact.sharpened()
}

/// The sum of a `uadd_overflow_trap` that did not trap.
pub(super) fn sum_without_carry(x: Fact, y: Fact) -> Fact {
    let max = i128::from(mask(x.bits));
    let ((a, b), (c, d)) = (x.range(Zero), y.range(Zero));
    sum_bits(x, y, 0).within(((a + c).min(max), (b + d).min(max))).sharpened()
}

/// `bits` is the width of the result.
pub(super) fn unary(op: Opcode, bits: u32, x: Fact) -> Fact {
    use Opcode::*;
    let any = Fact::any(bits);
    let fact = match op {
        Uextend => Fact::from_bits(bits, x.zeros, x.ones).within(x.range(Zero)),
        Sextend => Fact::from_bits(bits, x.zeros, x.ones).within(x.range(Sign)),
        Ireduce => {
            Fact::from_bits(bits, x.zeros, x.ones).within(x.range(Zero)).within(x.range(Sign))
        }
        Ineg => binary(Isub, Fact::constant(bits, 0), x, Trust::Always),
        Bnot => binary(Isub, Fact::constant(bits, -1), x, Trust::Always),
        Iabs => {
            let (low, high) = x.range(Sign);
            any.within((0, low.abs().max(high.abs())))
        }
        Clz | Ctz | Cls | Popcnt => any.within((0, bits.into())),
        Bmask => any.within((-1, 0)),
        _ => any,
    };
    fact.sharpened()
}
