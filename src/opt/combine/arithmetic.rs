//! The extern terms of `isle/fold`, where each is described.

use std::cmp::Ordering::{Equal, Greater, Less};

use super::Combiner;
use crate::ir::types::{F32, F64};
use crate::ir::{Extension, FloatCC, IntCC, Opcode, Type};

/// A pair for each way in which two integers can lie, in the order of the bits of `outcomes`.
const CASES: [(i64, i64); 5] = [(0, 0), (0, 1), (1, 0), (0, -1), (-1, 0)];

impl Combiner<'_, '_> {
    pub fn is_bitwise(&self, op: &Opcode) -> Option<()> {
        matches!(op, Opcode::Band | Opcode::Bor | Opcode::Bxor).then_some(())
    }

    pub fn is_shift(&self, op: &Opcode) -> Option<()> {
        use Opcode::{Ishl, Rotl, Rotr, Sshr, Ushr};
        matches!(op, Ishl | Ushr | Sshr | Rotl | Rotr).then_some(())
    }

    pub fn associates(&self, op: &Opcode) -> Option<()> {
        use Opcode::{Band, Bor, Bxor, Iadd, Imul, Smax, Smin, Umax, Umin};
        matches!(op, Iadd | Imul | Band | Bor | Bxor | Smin | Smax | Umin | Umax).then_some(())
    }

    pub fn undoes_itself(&self, op: &Opcode) -> Option<()> {
        use Opcode::{Bitrev, Bnot, Bswap, Fneg, Ineg};
        matches!(op, Ineg | Bnot | Bswap | Bitrev | Fneg).then_some(())
    }

    pub fn joins_bits(&self, op: &Opcode) -> Option<()> {
        matches!(op, Opcode::Bor | Opcode::Bxor | Opcode::Iadd).then_some(())
    }

    pub fn keeps_low_bits(&self, op: &Opcode) -> Option<()> {
        use Opcode::{Band, Bor, Bxor, Iadd, Imul, Isub};
        matches!(op, Iadd | Isub | Imul | Band | Bor | Bxor).then_some(())
    }

    pub fn distributes(&self, inner: &Opcode, outer: &Opcode) -> Option<()> {
        use Opcode::{Band, Bor, Bxor, Iadd, Ishl, Isub, Sshr, Ushr};
        let holds = matches!(
            (inner, outer),
            (Band | Ishl | Ushr | Sshr, Band | Bor | Bxor)
                | (Bor, Band | Bor)
                | (Ishl, Iadd | Isub)
        );
        holds.then_some(())
    }

    pub fn dual(&self, op: &Opcode) -> Option<Opcode> {
        use Opcode::{Band, Bor, Smax, Smin, Umax, Umin};
        Some(match op {
            Band => Bor,
            Bor => Band,
            Smin => Smax,
            Smax => Smin,
            Umin => Umax,
            Umax => Umin,
            _ => return None,
        })
    }

    pub fn extreme(&self, cc: &IntCC) -> Option<Opcode> {
        cc.extreme()
    }

    pub fn complement_cc(&self, cc: &IntCC) -> IntCC {
        cc.complement()
    }

    pub fn complement_float_cc(&self, cc: &FloatCC) -> FloatCC {
        cc.complement()
    }

    pub fn outcomes(&self, cc: &IntCC) -> i64 {
        CASES.iter().rev().fold(0, |bits, &(a, b)| bits << 1 | self.compare_ints(cc, a, b))
    }

    pub fn with_outcomes(&self, outcomes: i64) -> Option<IntCC> {
        let one_of_each_pair = [
            IntCC::Equal,
            IntCC::SignedLessThan,
            IntCC::SignedGreaterThan,
            IntCC::UnsignedLessThan,
            IntCC::UnsignedGreaterThan,
        ];
        let mut all = one_of_each_pair.into_iter().flat_map(|cc| [cc, cc.complement()]);
        all.find(|cc| self.outcomes(cc) == outcomes)
    }

    pub fn compare_ints(&self, cc: &IntCC, a: i64, b: i64) -> i64 {
        cc.holds(a, b).into()
    }

    pub fn compare_floats(&self, cc: &FloatCC, ty: Type, a: i64, b: i64) -> i64 {
        cc.holds(float(ty, a), float(ty, b)).into()
    }

    pub fn evaluate_unary(&self, &op: &Opcode, ty: Type, from: Type, a: i64) -> Option<i64> {
        let (a, ua) = readings(from, a);
        let spare = 64 - from.bits();
        let result = match op {
            Opcode::Ireduce | Opcode::Bitcast => a,
            Opcode::Ineg => a.wrapping_neg(),
            Opcode::Iabs => a.wrapping_abs(),
            Opcode::Bnot => !a,
            Opcode::Bmask => -i64::from(a != 0),
            Opcode::Bitrev => a.reverse_bits() >> spare,
            Opcode::Bswap => a.swap_bytes() >> spare,
            Opcode::Clz => (ua.leading_zeros() - spare).into(),
            Opcode::Cls => ((a ^ a >> 63).leading_zeros() - spare - 1).into(),
            Opcode::Ctz => a.trailing_zeros().min(from.bits()).into(),
            Opcode::Popcnt => ua.count_ones().into(),
            Opcode::Fneg => a ^ sign_bit(ty),
            Opcode::Fabs => a & !sign_bit(ty),
            // By way of an f64 these would round twice.
            Opcode::FcvtFromSint if ty == F32 => (a as f32).to_bits().into(),
            Opcode::FcvtFromUint if ty == F32 => (ua as f32).to_bits().into(),
            Opcode::FcvtFromSint => rounded(ty, a as f64)?,
            Opcode::FcvtFromUint => rounded(ty, ua as f64)?,
            _ if from == F32 || from == F64 => float_unary(op, ty, float(from, a))?,
            _ => return None,
        };
        Some(Extension::Sign.apply(ty.bits(), result))
    }

    pub fn evaluate_binary(&self, &op: &Opcode, ty: Type, a: i64, b: i64) -> Option<i64> {
        let ((a, ua), (b, ub)) = (readings(ty, a), readings(ty, b));
        let bits = ty.bits();
        let (count, rest) = (b as u32 % bits, (b as u32).wrapping_neg() % bits);
        let result = match op {
            Opcode::Iadd => a.wrapping_add(b),
            Opcode::Isub => a.wrapping_sub(b),
            Opcode::Imul => a.wrapping_mul(b),
            Opcode::Umulhi => ((u128::from(ua) * u128::from(ub)) >> bits) as i64,
            Opcode::Smulhi => ((i128::from(a) * i128::from(b)) >> bits) as i64,
            Opcode::Udiv => ua.checked_div(ub)? as i64,
            Opcode::Urem => ua.checked_rem(ub)? as i64,
            Opcode::Sdiv => a.checked_div(b).filter(|&q| readings(ty, q).0 == q)?,
            Opcode::Srem => i128::from(a).checked_rem(b.into())? as i64,
            Opcode::Smin => a.min(b),
            Opcode::Smax => a.max(b),
            Opcode::Umin => ua.min(ub) as i64,
            Opcode::Umax => ua.max(ub) as i64,
            Opcode::Band => a & b,
            Opcode::Bor => a | b,
            Opcode::Bxor => a ^ b,
            Opcode::Ishl => a << count,
            Opcode::Ushr => (ua >> count) as i64,
            Opcode::Sshr => a >> count,
            Opcode::Rotl => (ua << count | ua >> rest) as i64,
            Opcode::Rotr => (ua >> count | ua << rest) as i64,
            // An f64 has so many more bits than an f32 that rounding twice does no harm.
            Opcode::Fadd => rounded(ty, float(ty, a) + float(ty, b))?,
            Opcode::Fsub => rounded(ty, float(ty, a) - float(ty, b))?,
            Opcode::Fmul => rounded(ty, float(ty, a) * float(ty, b))?,
            Opcode::Fdiv => rounded(ty, float(ty, a) / float(ty, b))?,
            Opcode::Fcopysign => a & !sign_bit(ty) | b & sign_bit(ty),
            // Equal floats differ at most in the sign of a zero.
            Opcode::Fmin | Opcode::Fmax => match (op, float(ty, a).partial_cmp(&float(ty, b))?) {
                (Opcode::Fmin, Equal) => a | b,
                (_, Equal) => a & b,
                (Opcode::Fmin, Less) | (Opcode::Fmax, Greater) => a,
                _ => b,
            },
            _ => return None,
        };
        Some(Extension::Sign.apply(bits, result))
    }
}

/// The low bits of a number, as signed and as unsigned.
fn readings(ty: Type, a: i64) -> (i64, u64) {
    (Extension::Sign.apply(ty.bits(), a), Extension::Zero.apply(ty.bits(), a) as u64)
}

fn sign_bit(ty: Type) -> i64 {
    1 << (ty.bits() - 1)
}

/// The value of the f32 or f64 with these bits.
fn float(ty: Type, bits: i64) -> f64 {
    if ty == F32 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits as u64) }
}

/// The bits of the nearest f32 or f64. Which NaN an operation gives is for the target to say.
fn rounded(ty: Type, value: f64) -> Option<i64> {
    let bits = if ty == F32 { (value as f32).to_bits().into() } else { value.to_bits() };
    (!value.is_nan()).then_some(bits as i64)
}

fn float_unary(op: Opcode, ty: Type, x: f64) -> Option<i64> {
    let half = 1i128 << (ty.bits() - 1);
    let (unsigned, signed) = ((0, 2 * half - 1), (-half, half - 1));
    let saturated = |(lowest, highest)| (x as i128).clamp(lowest, highest);
    let checked =
        |range| (!x.is_nan() && saturated(range) == x as i128).then_some(x as i128 as i64);
    match op {
        Opcode::Sqrt => rounded(ty, x.sqrt()),
        Opcode::Ceil => rounded(ty, x.ceil()),
        Opcode::Floor => rounded(ty, x.floor()),
        Opcode::Trunc => rounded(ty, x.trunc()),
        Opcode::Nearest => rounded(ty, x.round_ties_even()),
        Opcode::Fpromote | Opcode::Fdemote => rounded(ty, x),
        Opcode::FcvtToUint => checked(unsigned),
        Opcode::FcvtToSint => checked(signed),
        Opcode::FcvtToUintSat => Some(saturated(unsigned) as i64),
        Opcode::FcvtToSintSat => Some(saturated(signed) as i64),
        _ => None,
    }
}
