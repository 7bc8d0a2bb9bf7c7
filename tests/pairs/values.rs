//! The values at which operations change their ways, and the arguments that are made of them.

use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::types::{F16, F32, F64, F128, I64, I128};
use extfold_harness::{DATA_ADDRESS, DATA_UNIT};

const DATA_END: u64 = DATA_ADDRESS + DATA_UNIT as u64;

/// What a parameter ranges over.
#[derive(Clone, Copy)]
pub enum Operand {
    Edges(Type),
    /// Eight bytes before places in the data, across its end and past it.
    Address,
    Aligned,
    /// Where a value of this type fits: at an odd address, and just before an unmapped page.
    Room(Type),
}

impl Operand {
    pub fn ty(self) -> Type {
        if let Self::Edges(ty) = self { ty } else { I64 }
    }

    /// The choices for one lane.
    fn choices(self) -> Vec<u128> {
        let addresses = match self {
            Self::Edges(ty) => return edges(ty.lane_type()),
            Self::Address => {
                let inside = [16, 0x79, 0xf0].map(|offset| DATA_ADDRESS + offset);
                let last = [16, 8, 4, 2, 1, 0].map(|left| DATA_END - left);
                inside.into_iter().chain(last).map(|address| address - 8).collect()
            }
            Self::Aligned => vec![DATA_ADDRESS + 16, DATA_END - 16, DATA_END],
            Self::Room(ty) => vec![DATA_ADDRESS + 1, DATA_END - u64::from(ty.bytes())],
        };
        addresses.into_iter().map(u128::from).collect()
    }
}

fn ones(bits: u32) -> u128 {
    u128::MAX >> (128 - bits)
}

/// How many bits of a float are its fraction.
fn fraction_bits(lane: Type) -> u32 {
    match lane {
        F16 => 10,
        F32 => 23,
        F64 => 52,
        _ => 112,
    }
}

fn infinity(lane: Type) -> u128 {
    ones(lane.bits() - 1) & !ones(fraction_bits(lane))
}

/// Whether each lane of two floats is the same in both, or a quiet NaN in both.
pub fn differ_in_nans(ty: Type, a: u128, b: u128) -> bool {
    let quiet = infinity(ty.lane_type()) | 1 << (fraction_bits(ty.lane_type()) - 1);
    (0..ty.lane_count()).all(|lane| {
        let [a, b] = [a, b].map(|bits| bits >> (lane * ty.lane_bits()) & ones(ty.lane_bits()));
        a == b || a & b & quiet == quiet
    })
}

fn edges(lane: Type) -> Vec<u128> {
    let (bits, sign) = (lane.bits(), 1 << (lane.bits() - 1));
    if lane.is_int() {
        let (width, half) = (u128::from(bits), 1 << (bits / 2));
        let mixed = 0x0123_4567_89ab_cdef_f0e1_d2c3_b4a5_9687;
        let small = [0, 1, 2, !0, width - 1, width + 1];
        let large = [sign, sign - 1, half, half - 1, half / 2, !(half / 2), mixed, !mixed];
        return small.into_iter().chain(large).map(|value| value & ones(bits)).collect();
    }
    let (unit, infinity) = (1 << fraction_bits(lane), infinity(lane));
    let one = infinity >> 1 & infinity;
    let power = |exponent: u128| (one + exponent * unit).min(infinity);
    let (half, nans) = (one - unit, [infinity + unit / 2, sign + infinity + 5]);
    let signed = [0, half, one, one + unit / 2, power(1) + unit / 4, infinity];
    // Each limit of a conversion, and its neighbour.
    let limits = [7, 15, 31, 63].into_iter().flat_map(|exponent| {
        let (limit, unsigned) = (power(exponent), power(exponent + 1));
        [limit, limit - 1, unsigned, unsigned - 1, sign + limit, sign + limit + 1]
    });
    let mut all = Vec::from_iter(signed.into_iter().flat_map(|value| [value, sign + value]));
    all.extend(nans.into_iter().chain([1, infinity - 1]).chain(limits));
    all
}

fn from_lanes(ty: Type, lane: impl Fn(usize) -> u128) -> u128 {
    (0..ty.lane_count()).map(|at| lane(at as usize) << (at * ty.lane_bits())).sum()
}

/// A value that is no special case: 3 or 1.5, and in later lanes other edge values.
pub fn typical(ty: Type) -> u128 {
    let edges = edges(ty.lane_type());
    let first = if ty.lane_type().is_int() { 3 } else { edges[6] };
    from_lanes(ty, |at| if at == 0 { first } else { edges[(3 * at) % edges.len()] })
}

/// Each edge value in all lanes, and a value whose lanes differ.
pub fn constants(ty: Type) -> impl Iterator<Item = u128> {
    let repeated = edges(ty.lane_type()).into_iter().take(16);
    repeated.map(move |edge| from_lanes(ty, |_| edge)).chain([typical(ty)])
}

fn data_value(ty: Type, bits: u128) -> DataValue {
    DataValue::read_from_slice_le(&bits.to_le_bytes(), ty)
}

/// The lines that give a name to a constant.
pub fn define(name: &str, ty: Type, bits: u128) -> String {
    let digits = 2 + 2 * ty.bytes() as usize;
    match ty {
        I128 => {
            let halves = define("v30", I64, bits & ones(64)) + &define("v31", I64, bits >> 64);
            format!("{halves}{name} = iconcat v30, v31\n")
        }
        F16 | F32 | F64 | F128 => format!("{name} = {ty}const {}\n", data_value(ty, bits)),
        _ if ty.is_vector() => format!("{name} = vconst.{ty} {bits:#0digits$x}\n"),
        _ => format!("{name} = iconst.{ty} {bits:#x}\n"),
    }
}

/// Shuffles of each lane size: interleaved, repeated, rotated, reversed, mixed and scattered.
pub fn masks() -> Vec<u128> {
    let sources: [fn(usize, usize) -> usize; 9] = [
        |lane, count| lane % 2 * count + lane / 2,
        |lane, count| lane % 2 * count + (lane + count) / 2,
        |lane, _| 2 * lane + 1,
        |_, _| 1,
        |lane, _| lane + 1,
        |lane, count| count + (lane ^ 1),
        |lane, count| count - 1 - lane,
        |lane, count| lane % 2 * count + lane,
        |lane, count| (lane * lane * 5 + lane * 3 + 3) % (2 * count),
    ];
    let mask = |size: usize, source: fn(usize, usize) -> usize| {
        let byte = |at| (source(at / size, 16 / size) * size + at % size) as u8;
        u128::from_le_bytes(std::array::from_fn(byte))
    };
    [1, 2, 4, 8].into_iter().flat_map(|size| sources.map(|source| mask(size, source))).collect()
}

/// Lists of arguments that meet every combination of edge values in some lane, or `limit` of them
/// evenly spread. Then come the lists in which all lanes of all operands make the same choice.
pub fn arguments(operands: &[Operand], limit: usize) -> Vec<Vec<DataValue>> {
    /// A prime above any number of choices, so that its multiples visit every combination.
    const STRIDE: usize = 7919;
    let choices = Vec::from_iter(operands.iter().map(|operand| operand.choices()));
    let total: usize = choices.iter().map(Vec::len).product();
    let lanes = operands.iter().map(|operand| operand.ty().lane_count() as usize).min();
    let count = total.min(limit).div_ceil(lanes.unwrap_or(1));

    let list = |choose: &dyn Fn(usize, usize) -> usize| {
        let value = |(n, operand): (usize, &Operand)| {
            let lane = |at| choices[n][choose(n, at) % choices[n].len()];
            data_value(operand.ty(), from_lanes(operand.ty(), lane))
        };
        operands.iter().enumerate().map(value).collect()
    };
    let place = |n: usize| choices[n + 1..].iter().map(Vec::len).product::<usize>();
    let spread = (0..count).map(|k| list(&|n, at| (k + at * count) * STRIDE % total / place(n)));
    let alike = if count < total { choices.iter().map(Vec::len).max().unwrap_or(0) } else { 0 };
    spread.chain((0..alike.min(limit / 4)).map(|k| list(&|_, _| k))).collect()
}
