//! The extern terms of `isle/fold/divide.isle`, which says why they are right.

use super::Combiner;
use crate::ir::{Extension, Type, Value};

impl Combiner<'_, '_> {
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
