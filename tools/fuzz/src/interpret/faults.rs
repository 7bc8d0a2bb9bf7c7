//! The known faults of Cranelift's interpreter, each with the value that CLIF asks for.
//!
//! Nothing else excuses a difference from the interpreter, even if stock Cranelift's code shares it.

use cranelift_codegen::ir::{Opcode, Type};

use super::extend;

/// The bits of the result, where the interpreter would give others or none. `ty` is the result's
/// type, and `from` that of the first operand.
pub fn corrected(op: Opcode, ty: Type, from: Type, args: &[u128]) -> Option<u128> {
    use Opcode::*;
    let is_short = ty.is_vector() && ty.bits() < 64;
    Some(match (op, args) {
        // It traps on the least value modulo -1, which CLIF defines as 0.
        (Srem, &[_, y]) if extend(y, ty.bits(), true) == -1 => 0,
        // It has no average of vectors.
        (AvgRound, &[x, y]) => lanewise(ty, false, x, y, |x, y| (x + y + 1) / 2),
        // It casts a scalar to one lane of a vector, and a vector to the first lane of a scalar.
        (Bitcast, &[x]) if ty.is_vector() != from.is_vector() => x,
        // It cannot negate a vector of under 128 bits.
        (Ineg, &[x]) if ty.is_vector() && ty.bits() < 128 => lanewise(ty, true, 0, x, |x, y| x - y),
        // It has no bitwise operations on vectors of under 64 bits, and needs them for extrema.
        (Bnot, &[x]) if is_short => !x,
        (Band, &[x, y]) if is_short => x & y,
        (Bor, &[x, y]) if is_short => x | y,
        (Bxor, &[x, y]) if is_short => x ^ y,
        (Bitselect, &[mask, x, y]) if is_short => mask & x | !mask & y,
        (Smin | Umin, &[x, y]) if is_short => lanewise(ty, op == Smin, x, y, i128::min),
        (Smax | Umax, &[x, y]) if is_short => lanewise(ty, op == Smax, x, y, i128::max),
        _ => return None,
    })
}

fn lanewise(ty: Type, signed: bool, x: u128, y: u128, op: fn(i128, i128) -> i128) -> u128 {
    let width = ty.lane_bits();
    (0..ty.lane_count()).map(|lane| lane * width).fold(0, |lanes, at| {
        let lane = op(extend(x >> at, width, signed), extend(y >> at, width, signed));
        lanes | (extend(lane as u128, width, false) as u128) << at
    })
}
