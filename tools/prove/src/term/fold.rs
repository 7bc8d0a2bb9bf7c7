//! Evaluates an operation whose operands are all constants.

use half::f16;

use super::{Float, Node, Op, Term, Terms, canonical_nan, signed};

impl Terms {
    pub(super) fn fold(&mut self, node: Node) -> Option<Term> {
        let mut values = [0; 3];
        for (value, &arg) in values.iter_mut().zip(node.args()) {
            *value = self.value(arg)?;
        }
        let [a, b, c] = values;
        let from = self.width(*node.args().first()?);
        let (signed_a, signed_b) = (signed(from, a), signed(from, b));
        let value = match node.op {
            Op::Const(_) | Op::Var(_) => return None,
            Op::Not => !a,
            Op::And => a & b,
            Op::Or => a | b,
            Op::Xor => a ^ b,
            Op::Add => a.wrapping_add(b),
            Op::Mul => a.wrapping_mul(b),
            Op::Udiv => a.checked_div(b).unwrap_or(u128::MAX),
            Op::Sdiv if b == 0 && signed_a < 0 => 1,
            Op::Sdiv if b == 0 => u128::MAX,
            Op::Sdiv => signed_a.wrapping_div(signed_b) as u128,
            Op::Shl | Op::Lshr if b >= from.into() => 0,
            Op::Shl => a << b,
            Op::Lshr => a >> b,
            Op::Ashr => (signed_a >> b.min(127)) as u128,
            Op::Concat => a << (node.width - from) | b,
            Op::Slice(low) => a >> low,
            Op::Sext => signed_a as u128,
            Op::Eq => (a == b).into(),
            Op::Ult => (a < b).into(),
            Op::Slt => (signed_a < signed_b).into(),
            Op::MulFits => signed_a
                .checked_mul(signed_b)
                .is_some_and(|it| signed(from, it as u128) == it)
                .into(),
            Op::Ite => [c, b][a as usize],
            Op::Float(op) => float(op, from, node.width, values),
        };
        Some(self.constant(node.width, value))
    }
}

fn float(op: Float, from: u32, to: u32, bits: [u128; 3]) -> u128 {
    let read = |bits: u128| match from {
        16 => f16::from_bits(bits as u16).into(),
        32 => f32::from_bits(bits as u32).into(),
        _ => f64::from_bits(bits as u64),
    };
    macro_rules! compute {
        ($ty:ty) => {{
            let [a, b, c] = bits.map(|bits| read(bits) as $ty);
            let result = match op {
                Float::Add => a + b,
                Float::Mul => a * b,
                Float::Div => a / b,
                Float::Fma => a.mul_add(b, c),
                Float::Sqrt => a.sqrt(),
                Float::Ceil => a.ceil(),
                Float::Floor => a.floor(),
                Float::Trunc => a.trunc(),
                Float::Nearest => a.round_ties_even(),
                Float::Convert => a,
                Float::FromSigned => signed(from, bits[0]) as $ty,
                Float::FromUnsigned => bits[0] as $ty,
            };
            Some(result).filter(|result| !result.is_nan())
        }};
    }
    let result = match to {
        // An f64 has so many digits more that rounding twice does no harm.
        16 => compute!(f64).map(|result| f16::from_f64(result).to_bits().into()),
        32 => compute!(f32).map(|result| result.to_bits().into()),
        _ => compute!(f64).map(|result| result.to_bits().into()),
    };
    result.unwrap_or(canonical_nan(to))
}
