//! Gives every NaN that arithmetic makes the same bits, for `enable_nan_canonicalization`.

use super::Editor;
use crate::ir::types::{F16, F32, F64, I8};
use crate::ir::{FloatCC, Inst, Node, Opcode, Value};

/// What takes the place of `value`, the result of an `op`, before `at`.
pub(crate) fn canonicalize_nan(ed: &mut Editor, at: Inst, op: Opcode, value: Value) -> Value {
    use Opcode::*;
    let computes = matches!(op, Fadd | Fsub | Fmul | Fdiv | Fmin | Fmax | Fma | Sqrt);
    let rounds = matches!(op, Ceil | Floor | Trunc | Nearest);
    if !(computes || rounds || matches!(op, Fpromote | Fdemote | FvpromoteLow | Fvdemote)) {
        return value;
    }
    let (ty, lane) = (ed.ty(value), ed.ty(value).lane_type());
    let bits = match lane {
        F16 => 0x7e00,
        F32 => 0x7fc0_0000,
        F64 => 0x7ff8_0000_0000_0000,
        _ => unreachable!("import declines arithmetic on {lane}"),
    };
    let nan = ed.intern(lane, Node::Float { bits });
    let is_nan =
        |ed: &mut Editor, ty, x| ed.make(at, ty, Node::Fcmp { cc: FloatCC::Unordered, x, y: x });
    let in_lanes = |ed: &mut Editor, nans, x| {
        let ty = ed.ty(x);
        let mask = is_nan(ed, ty.as_int(), x);
        let mask = ed.unary(at, Bitcast, ty, mask);
        ed.make(at, ty, Node::Ternary { op: Bitselect, x: mask, y: nans, z: x })
    };
    if ty.is_vector() {
        let nans = ed.unary(at, Splat, ty, nan);
        in_lanes(ed, nans, value)
    } else if ed.can.selects_floats {
        let x = is_nan(ed, I8, value);
        ed.make(at, ty, Node::Ternary { op: Select, x, y: nan, z: value })
    } else {
        let vector = ty.by(16 / ty.bytes()).expect("it has 16 bytes");
        let [nans, x] = [nan, value].map(|x| ed.unary(at, ScalarToVector, vector, x));
        let x = in_lanes(ed, nans, x);
        ed.make(at, ty, Node::ExtractLane { x, lane: 0 })
    }
}
