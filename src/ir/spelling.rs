//! What the vectorizer's own instructions compute, spelt in CLIF. The printer writes these steps in
//! their place, so a listing reads back.

use super::types::{I8X16, I128};
use super::{Access, Extension, Opcode, Type};

/// The most steps that any instruction takes.
pub(super) const MAX_STEPS: usize = 16;

/// The steps, separated by `;`. `$x` and `$y` are the operands, of which the first has the type
/// `from`, and `$a` to `$o` the results of the steps in turn. The last gives the instruction's result.
pub(super) fn of_operation(op: Opcode, ty: Type, from: Type) -> Option<String> {
    use Opcode::*;
    let (half, lane) = (ty.lane_bits() / 2, from.lane_type());
    let right = if matches!(op, SaddPairs | SmulHalves) { "sshr" } else { "ushr" };
    Some(match op {
        SaddPairs | UaddPairs => format!(
            "bitcast.{ty} little $x; iconst.i32 {half}; ishl $a, $b; {right} $c, $b; \
             {right} $a, $b; iadd $d, $e"
        ),
        SmulHalves | UmulHalves => format!(
            "iconst.i32 32; ishl $x, $a; {right} $b, $a; ishl $y, $a; {right} $d, $a; imul $c, $e"
        ),
        DotPairs => "swiden_low $x; swiden_low $y; imul $a, $b; swiden_high $x; swiden_high $y; \
                     imul $d, $e; iadd_pairwise $c, $f"
            .to_owned(),
        // The product adds the four sums of two in its top 16 bits.
        SumDistances => format!(
            "umax $x, $y; umin $x, $y; isub $a, $b; bitcast.{ty} little $c; \
             iconst.i64 0xff00ff00ff00ff; splat.{ty} $e; iconst.i32 8; ushr $d, $g; band $d, $f; \
             band $h, $f; iadd $i, $j; iconst.i64 0x1000100010001; splat.{ty} $l; imul $k, $m; \
             iconst.i32 48; ushr $n, $o"
        ),
        Truncate if ty.is_double() => format!(
            "iconst.{lane} {:#x}; splat.{from} $a; band $x, $b; band $y, $b; uunarrow $c, $d",
            u64::MAX >> (64 - ty.lane_bits())
        ),
        Truncate => {
            let size = ty.lane_type().bytes() as u8;
            let mask =
                u128::from_le_bytes(std::array::from_fn(|at| at as u8 * 2 - at as u8 % size));
            format!(
                "bitcast.{I8X16} little $x; bitcast.{I8X16} little $y; shuffle $a, $b, {mask:#034x}; \
                 bitcast.{ty} little $c"
            )
        }
        // CLIF converts floats two at a time.
        PromoteLow | PromoteHigh if ty.is_double() => {
            let first = if op == PromoteHigh { 2 } else { 0 };
            format!(
                "bitcast.i64x4 little $x; extractlane $a, {first}; scalar_to_vector.i64x2 $b; \
                 bitcast.f32x4 little $c; fvpromote_low $d; bitcast.i128 little $e; \
                 extractlane $a, {}; scalar_to_vector.i64x2 $g; bitcast.f32x4 little $h; \
                 fvpromote_low $i; bitcast.i128 little $j; splat.i128x2 $f; insertlane $l, $k, 1; \
                 bitcast.{ty} little $m",
                first + 1
            )
        }
        PromoteLow | PromoteHigh => format!(
            "bitcast.i64x2 little $x; extractlane $a, {}; scalar_to_vector.i64x2 $b; \
             bitcast.f32x4 little $c; fvpromote_low $d",
            u8::from(op == PromoteHigh)
        ),
        Demote => "fvdemote $x; fvdemote $y; bitcast.i64x2 little $a; bitcast.i64x2 little $b; \
                   extractlane $d, 0; insertlane $c, $e, 1; bitcast.f32x4 little $f"
            .to_owned(),
        Concat => format!(
            "bitcast.{I128} little $x; bitcast.{I128} little $y; splat.{I128}x2 $a; \
             insertlane $c, $b, 1; bitcast.{ty} little $d"
        ),
        LowHalf | HighHalf => format!(
            "bitcast.{I128}x2 little $x; extractlane $a, {}; bitcast.{ty} little $b",
            u8::from(op == HighHalf)
        ),
        _ => return None,
    })
}

/// The same for a constant of 256 bits, which has these bytes twice.
pub(super) fn of_constant(ty: Type, bytes: u128) -> Option<String> {
    ty.is_double().then(|| {
        format!(
            "vconst.{I8X16} {bytes:#034x}; bitcast.{I128} little $a; splat.{I128}x2 $b; \
             bitcast.{ty} little $c"
        )
    })
}

/// The same for a widening load that CLIF lacks. `operand` is the text of its flags and address.
pub(super) fn of_load(ty: Type, ext: Extension, access: Access, operand: &str) -> Option<String> {
    if !access.ty.is_vector()
        || ext == Extension::None
        || (access.ty.bytes(), ty.bytes()) == (8, 16)
    {
        return None;
    }
    let (bits, count) = (access.ty.bits(), ty.bytes() / access.ty.bytes());
    let lanes = access.ty.lane_type().filling(ty.bytes());
    let widen = if ext == Extension::Sign { "swiden_low" } else { "uwiden_low" };
    let again = if count == 4 { format!("; {widen} $d") } else { String::new() };
    Some(format!(
        "load.i{bits}{operand}; scalar_to_vector.i{bits}x{count} $a; bitcast.{lanes} little $b; \
         {widen} $c{again}"
    ))
}
