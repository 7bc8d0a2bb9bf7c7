//! The extern terms of `isle/fold/divide.isle` and `isle/combine/divide.isle`, which say why they
//! are right.

use super::Combiner;
use super::rules::{Multiples, Multiplier};
use crate::analysis::facts::Known;
use crate::ir::{Extension, Type, Value};

impl Combiner<'_, '_> {
    pub fn expands_division(&self) -> bool {
        !self.ed.delays_division
    }

    pub fn reciprocal_shift(&self, &ext: &Extension, ty: Type, d: i64) -> Option<i64> {
        least_shift(ext, ty.bits(), d).map(i64::from)
    }

    pub fn reciprocal(&self, ty: Type, _: Value, d: i64, shift: i64) -> Option<i64> {
        let m = multiplier(Extension::Zero, ty.bits(), d, shift as u32)?;
        (m >> ty.bits() == 0).then_some(m as i64)
    }

    pub fn long_reciprocal(&self, ty: Type, _: Value, d: i64, shift: i64) -> Option<i64> {
        let m = multiplier(Extension::Zero, ty.bits(), d, shift as u32)?;
        (m >> ty.bits() == 1).then_some(m as i64)
    }

    pub fn signed_reciprocal(&self, ty: Type, _: Value, d: i64, shift: i64) -> Option<i64> {
        let m = multiplier(Extension::Sign, ty.bits(), d, shift as u32)?;
        (m >> ty.bits() == 0).then_some(m as i64)
    }

    pub fn multiples(&self, &ext: &Extension, ty: Type, _: Value, d: i64) -> Option<Multiples> {
        multiples(ext, ty.bits(), d)
    }

    pub fn at_most_once(&mut self, _: Type, x: Value, d: i64) -> Option<i64> {
        let times = self.greatest(x)?.checked_div(u64::try_from(d).ok()?)?;
        (times < 2).then_some(times as i64)
    }

    pub fn short_reciprocal(&mut self, ty: Type, x: Value, d: i64) -> Option<Multiplier> {
        short_multiplier(ty.bits(), self.greatest(x)?, u64::try_from(d).ok()?)
    }

    pub fn signs_are_clear(&mut self, ty: Type, x: Value, d: i64) -> Option<()> {
        (d > 0 && self.greatest(x)? >> (ty.bits() - 1) == 0).then_some(())
    }

    fn greatest(&mut self, x: Value) -> Option<u64> {
        self.ask(|query| Some(query.fact(x).range(Extension::Zero).1 as u64))
    }
}

/// It declines a power of two, whose multiples a mask tells.
fn multiples(ext: Extension, bits: u32, d: i64) -> Option<Multiples> {
    let all = u64::MAX >> (64 - bits);
    let d = if ext == Extension::Sign { d.unsigned_abs() } else { d as u64 & all };
    if d == 0 || d.is_power_of_two() {
        return None;
    }
    let k = d.trailing_zeros();
    let odd = d >> k;
    // An odd number is its own inverse in three bits, and each of Newton's steps doubles them.
    let inverse = (0..5).fold(odd, |y, _| y.wrapping_mul(2u64.wrapping_sub(odd.wrapping_mul(y))));
    let negative = if ext == Extension::Sign { all / 2 / d } else { 0 };
    let last = if ext == Extension::Sign { 2 * negative } else { all / d };
    let (inverse, bias, last) = (inverse as i64, (negative << k) as i64, last as i64);
    Some(Multiples::Rotated { inverse, bias, k: k.into(), last })
}

/// The least multiplier that divides everything up to `most` by `d`. It declines a dividend that
/// may have its top bit set, of which too little is known to do better than for any.
fn short_multiplier(bits: u32, most: u64, d: u64) -> Option<Multiplier> {
    if most >> (bits - 1) != 0 || d == 0 || d > most {
        return None;
    }
    let (most, d) = (u128::from(most), u128::from(d));
    let worst = most - (most + 1) % d;
    let exact = |shift: u32| {
        let m = (1u128 << shift).div_ceil(d);
        (m >> bits == 0 && worst * (m * d - (1 << shift)) < 1 << shift).then_some((m, shift))
    };
    match (0..bits).find_map(exact) {
        Some((m, s)) if (most * m) >> bits == 0 => {
            Some(Multiplier::Low { m: m as i64, s: s.into() })
        }
        _ => {
            let (m, s) = (bits..2 * bits - 1).find_map(exact)?;
            Some(Multiplier::High { m: m as i64, s: (s - bits).into() })
        }
    }
}

fn least_shift(ext: Extension, bits: u32, d: i64) -> Option<u32> {
    (0..bits).find(|&shift| multiplier(ext, bits, d, shift).is_some())
}

/// `2^(bits + shift) / |d|` rounded up, if that is near enough for every dividend. It declines a
/// power of two and a divisor beyond half of the range, which have better ways.
fn multiplier(ext: Extension, bits: u32, d: i64, shift: u32) -> Option<u128> {
    let half = 1u128 << (bits - 1);
    let d = u128::from(if ext == Extension::Sign { d.unsigned_abs() } else { d as u64 });
    if d == 0 || d >= half || d.is_power_of_two() {
        return None;
    }
    let scale = 1u128 << (bits + shift);
    let m = scale.div_ceil(d);
    // The greatest magnitude below `end` with the remainder `d - 1` comes nearest to failing.
    let error = |end: u128| (end - end % d - 1) * (m * d - scale);
    let is_exact = match ext {
        // A negative product may reach the next integer, since it is rounded down from there.
        Extension::Sign => error(half) < scale && error(half + 1) <= scale,
        _ => error(2 * half) < scale,
    };
    is_exact.then_some(m)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Checks what the specifications of the terms claim, for the divisor and these magnitudes of a
    /// dividend. Those beyond the type are left out.
    fn check(bits: u32, d: u64, magnitudes: impl Iterator<Item = u128>) {
        let find = |ext, d| {
            let shift = least_shift(ext, bits, d).expect("every such divisor has a shift");
            (multiplier(ext, bits, d, shift).expect("the shift has a multiplier"), shift)
        };
        let (m, shift) = find(Extension::Zero, d as i64);
        let (signed_m, signed_shift) = find(Extension::Sign, d as i64);
        assert_eq!(find(Extension::Sign, -(d as i64)), (signed_m, signed_shift));
        assert!(m >> bits == 0 || m >> bits == 1 && shift > 0, "{d} in {bits} bits");
        assert!(signed_m >> bits == 0, "{d} in {bits} bits");

        let half = 1i128 << (bits - 1);
        for x in magnitudes.filter(|x| x >> bits == 0) {
            let upper = ((x * (m % (1 << bits))) >> bits) + x * (m >> bits);
            assert_eq!(upper >> shift, x / u128::from(d), "{x} / {d} in {bits} bits");
            for x in [x as i128, -(x as i128)].into_iter().filter(|x| (-half..half).contains(x)) {
                let q = ((x * signed_m as i128) >> (bits + signed_shift)) + i128::from(x < 0);
                assert_eq!(q, x / i128::from(d), "{x} / {d} in {bits} signed bits");
            }
        }
    }

    fn has_reciprocal(bits: u32) -> impl Fn(&u64) -> bool {
        move |&d| d > 2 && d >> (bits - 1) == 0 && !d.is_power_of_two()
    }

    #[test]
    fn every_division_of_8_bits() {
        (0..1 << 8).filter(has_reciprocal(8)).for_each(|d| check(8, d, 0..1 << 8));
    }

    /// Both quotients grow with the dividend, so if they agree on either side of each multiple of
    /// the divisor, and at the ends, they agree everywhere.
    #[test]
    fn every_division_of_16_bits() {
        for d in (0..1 << 16).filter(has_reciprocal(16)) {
            let steps = (0..1 << 16).step_by(d as usize).flat_map(|x| [x, x + u128::from(d) - 1]);
            check(16, d, steps.chain([1, 0x7fff, 0x8000, 0xffff]));
        }
    }

    #[test]
    fn edges_of_32_and_64_bits() {
        for bits in [32, 64] {
            let near_powers = (2..bits).flat_map(|k| (1 << k) - 3..=(1 << k) + 3);
            let powers = [3u64, 7, 10].map(|base| (1..40).map_while(move |k| base.checked_pow(k)));
            let factors_of_ends = [641, 6_700_417, 715_827_883, 274_177, 77_158_673_929];
            let divisors = (0..2000).chain(near_powers).chain(powers.into_iter().flatten());
            for d in divisors.chain(factors_of_ends).filter(has_reciprocal(bits)) {
                let (ends, wide) = ([1u128 << (bits - 1), 1 << bits], u128::from(d));
                let steps = ends.into_iter().flat_map(|end| [end, end - end % wide]);
                check(bits, d, steps.chain([1, wide]).flat_map(|x| [x - 1, x, x + 1]));
            }
        }
    }

    /// Every number of 8 bits, and at other widths those at the ends and around some powers.
    fn samples(bits: u32) -> Vec<i64> {
        let near = (0..bits).flat_map(|k| (-3..=3).map(move |by| (1i64 << k).wrapping_add(by)));
        let all = (0..256).chain([400, 641, 1000, 86_400, 1_000_000_007]).chain(near);
        all.flat_map(|n| [n, n.wrapping_neg()]).map(|n| Extension::Sign.apply(bits, n)).collect()
    }

    #[test]
    fn multiples_are_told_from_their_neighbours() {
        let mut checked = 0;
        for (bits, ext) in [8, 16, 32, 64]
            .into_iter()
            .flat_map(|bits| [Extension::Zero, Extension::Sign].map(|ext| (bits, ext)))
        {
            let all = u64::MAX >> (64 - bits);
            let read = |n: i64| match ext {
                Extension::Zero => i128::from(n as u64 & all),
                _ => i128::from(ext.apply(bits, n)),
            };
            let dividends = if bits == 8 { Vec::from_iter(0..256) } else { vec![0, 1, -1, 77] };
            for d in samples(bits) {
                let Some(Multiples::Rotated { inverse, bias, k, last }) = multiples(ext, bits, d)
                else {
                    assert!(d == 0 || read(d).unsigned_abs().is_power_of_two());
                    continue;
                };
                let ends = [all, all / 2, all / 2 + 1, d as u64].map(|end| read(end as i64));
                let steps = ends.into_iter().map(|end| (end - end % read(d)) as i64);
                let near = steps.flat_map(|x| [0, 1, -1, d, d >> 1].map(|by| x.wrapping_add(by)));
                for x in near.chain(dividends.iter().copied()) {
                    let scaled = x.wrapping_mul(inverse).wrapping_add(bias) as u64 & all;
                    let rotated = (scaled >> k | scaled.unbounded_shl(bits - k as u32)) & all;
                    assert_eq!(rotated <= last as u64, read(x) % read(d) == 0, "{x} % {d}");
                    checked += 1;
                }
            }
        }
        assert!(checked > 100_000);
    }

    #[test]
    fn short_multipliers_are_exact_within_their_range() {
        for bits in [8, 16, 32, 64] {
            let positive = Vec::from_iter(samples(bits).into_iter().filter(|&n| n > 0));
            let ranges = positive.iter().step_by(if bits == 8 { 1 } else { 7 });
            for (&most, &d) in ranges.flat_map(|most| positive.iter().map(move |d| (most, d))) {
                let (most, d) = (most as u64, d as u64);
                let Some(multiplier) = short_multiplier(bits, most, d) else {
                    assert!(d > most || d == 1, "{most} / {d} in {bits} bits");
                    continue;
                };
                let last = most - most % d;
                let whole_range = 0..if bits == 8 { most } else { 0 };
                for x in whole_range.chain([0, d - 1, d, last - 1, last, most]) {
                    let q = match multiplier {
                        Multiplier::Low { m, s } => {
                            (x.wrapping_mul(m as u64) & u64::MAX >> (64 - bits)) >> s
                        }
                        Multiplier::High { m, s } => {
                            ((u128::from(x) * u128::from(m as u64)) >> bits >> s) as u64
                        }
                    };
                    assert_eq!(q, x / d, "{x} / {d} up to {most} in {bits} bits");
                }
            }
        }
    }

    #[test]
    fn declines_what_has_a_better_way() {
        for d in [0, 1, 2, 64, -128] {
            assert_eq!(least_shift(Extension::Zero, 8, d), None);
            assert_eq!(least_shift(Extension::Sign, 8, d), None);
        }
        assert_eq!(least_shift(Extension::Zero, 8, -3), None);
        assert_eq!(least_shift(Extension::Sign, 8, -1), None);
    }
}
