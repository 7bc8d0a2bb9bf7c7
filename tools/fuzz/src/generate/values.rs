//! Types, constants and parameters, and how a value is made visible.

use cranelift_codegen::ir::condcodes::FloatCC;
use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
use cranelift_codegen::ir::types::{F32, F64, I8, I16, I32, I64};
use cranelift_codegen::ir::{AbiParam, InstBuilder, MemFlagsData, Opcode, TrapCode, Type, Value};
use fastrand::Rng;

use super::{Generator, Input};
use crate::interpret::{Nans, extend};

const INTS: &[Type] = &[I8, I16, I32, I32, I64, I64];
pub const FLOATS: &[Type] = &[F32, F64];

/// A constant of any type, from its bits.
pub fn constant<'f>(mut ins: impl InstBuilder<'f>, ty: Type, bits: u128) -> Value {
    match ty {
        F32 => ins.f32const(Ieee32::with_bits(bits as u32)),
        F64 => ins.f64const(Ieee64::with_bits(bits as u64)),
        _ if ty.is_vector() => {
            let bytes = &bits.to_le_bytes()[..ty.bytes() as usize];
            let handle = ins.data_flow_graph_mut().constants.insert(bytes.into());
            ins.vconst(ty, handle)
        }
        _ => ins.iconst(ty, extend(bits, ty.bits(), false) as i64),
    }
}

/// The bits of a value that is likely to be special to a fold, an encoding or a conversion.
pub fn edge(rng: &mut Rng, ty: Type) -> i128 {
    if ty.is_vector() {
        let (bits, is_splat) = (ty.lane_bits(), rng.u32(..4) == 0);
        let mut lane = || extend(edge(rng, ty.lane_type()) as u128, bits, false);
        let first = lane();
        let next = |lanes: i128, _| lanes << bits | if is_splat { first } else { lane() };
        return (1..ty.lane_count()).fold(first, next);
    }
    let sign = if rng.u32(..3) == 0 { -1 } else { 1 };
    if ty.is_float() {
        let magnitude = match rng.u32(..32) {
            0 => f64::NAN,
            1 => f64::INFINITY,
            2..=4 => return rng.i128(..),
            5..=7 => 0.0,
            8..=14 => {
                2f64.powi([7, 8, 15, 16, 24, 31, 32, 53, 63, 64][rng.usize(..10)])
                    + f64::from(rng.i32(-2..=2)) / 2.0
            }
            15..=24 => f64::from(rng.u32(..64)) / 4.0,
            _ => rng.f64() * 1000.0,
        };
        let float = magnitude.copysign(sign as f64);
        return if ty == F32 { (float as f32).to_bits().into() } else { float.to_bits().into() };
    }
    let width = ty.bits();
    let value = match rng.u32(..16) {
        0..=3 => sign * rng.i128(0..=9),
        4..=7 => {
            sign * (1
                << [7, 8, 15, 16, 31, 32, 63, 64][rng.usize(..2 * ty.bytes().ilog2() as usize + 2)])
                + rng.i128(-2..=1)
        }
        8..=9 => sign * (1 << rng.u32(..width)) + rng.i128(-1..=1),
        10 => ((1 << rng.u32(1..width)) - 1) << rng.u32(..width),
        11 => (sign * rng.i128(0..4100)) << [0, 12, 16][rng.usize(..3)],
        12 => -1,
        _ => rng.i128(..),
    };
    extend(value as u128, width, true)
}

/// A divisor, of each kind that needs another sequence of multiplies and shifts.
pub fn divisor(rng: &mut Rng, ty: Type) -> i128 {
    const COMMON: &[i128] =
        &[3, 5, 6, 7, 7, 9, 10, 11, 14, 19, 25, 60, 100, 641, 1000, 1_000_000_007];
    let magnitude = match rng.u32(..16) {
        0..=4 => COMMON[rng.usize(..COMMON.len())],
        5..=7 => 1 << rng.u32(..ty.bits()),
        8 | 9 => (1 << rng.u32(2..=ty.bits())) + [-1, 1][rng.usize(..2)],
        10 => (1 << (ty.bits() - 1)) + rng.i128(-2..=2),
        11 => rng.i128(0..=2),
        _ => rng.i128(1..1 << ty.bits()) >> rng.u32(..ty.bits() - 2) | 2,
    };
    if rng.u32(..4) == 0 { -magnitude } else { magnitude }
}

impl Generator<'_> {
    pub(super) fn one_in(&mut self, odds: u32) -> bool {
        self.rng.u32(..odds) == 0
    }

    pub(super) fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    /// Whether the next operand should be a constant, so that whole expressions fold.
    pub(super) fn wants_constant(&mut self) -> bool {
        self.prefers_constants && !self.one_in(8)
    }

    pub(super) fn int_type(&mut self) -> Type {
        self.pick(INTS)
    }

    pub(super) fn any_type(&mut self) -> Type {
        if self.one_in(6) { self.pick(FLOATS) } else { self.int_type() }
    }

    pub(super) fn type_of(&self, value: Value) -> Type {
        self.b.func.dfg.value_type(value)
    }

    pub(super) fn trap_code(&mut self) -> TrapCode {
        TrapCode::unwrap_user(self.rng.u8(1..100))
    }

    pub(super) fn constant(&mut self, ty: Type, bits: i128) -> Value {
        self.constants.extend(ty.is_int().then(|| extend(bits as u128, ty.bits(), true)));
        constant(self.b.ins(), ty, bits as u128)
    }

    pub(super) fn edge_constant(&mut self, ty: Type) -> Value {
        let bits = edge(self.rng, ty);
        self.constant(ty, bits)
    }

    pub(super) fn unary(&mut self, op: Opcode, ty: Type, x: Value) -> Value {
        let (inst, dfg) = self.b.ins().Unary(op, ty, x);
        dfg.first_result(inst)
    }

    /// The operands of an operation that commutes come in either order.
    pub(super) fn binary(&mut self, op: Opcode, x: Value, y: Value) -> Value {
        use Opcode::*;
        let swap = matches!(op, Iadd | Imul | Band | Bor | Bxor) && self.one_in(4);
        let (ty, (x, y)) = (self.type_of(x), if swap { (y, x) } else { (x, y) });
        let (inst, dfg) = self.b.ins().Binary(op, ty, x, y);
        dfg.first_result(inst)
    }

    pub(super) fn with_constant(&mut self, op: Opcode, x: Value, constant: i128) -> Value {
        let y = self.constant(self.type_of(x), constant);
        self.binary(op, x, y)
    }

    /// An integer, extended or reduced to `ty`.
    pub(super) fn resize(&mut self, x: Value, ty: Type, signed: bool) -> Value {
        match self.type_of(x).bits().cmp(&ty.bits()) {
            std::cmp::Ordering::Less if signed => self.b.ins().sextend(ty, x),
            std::cmp::Ordering::Less => self.b.ins().uextend(ty, x),
            std::cmp::Ordering::Equal => x,
            std::cmp::Ordering::Greater => self.b.ins().ireduce(ty, x),
        }
    }

    /// Something of type `ty` that depends on `x`.
    pub(super) fn convert(&mut self, x: Value, ty: Type) -> Value {
        let (from, signed) = (self.type_of(x), self.rng.bool());
        match (from.is_float(), ty.is_float()) {
            _ if from == ty => x,
            (false, false) => self.resize(x, ty, signed),
            (false, true) => {
                self.unary(if signed { Opcode::FcvtFromSint } else { Opcode::FcvtFromUint }, ty, x)
            }
            (true, true) => {
                self.unary(if ty == F64 { Opcode::Fpromote } else { Opcode::Fdemote }, ty, x)
            }
            (true, false) => {
                let op = if signed { Opcode::FcvtToSintSat } else { Opcode::FcvtToUintSat };
                let int = self.unary(op, if ty == I64 { I64 } else { I32 }, x);
                self.resize(int, ty, signed)
            }
        }
    }

    pub(super) fn abi_param(&mut self, ty: Type) -> AbiParam {
        match self.rng.u32(..10) {
            0 if ty.is_int() => AbiParam::new(ty).sext(),
            1 if ty.is_int() => AbiParam::new(ty).uext(),
            _ => AbiParam::new(ty),
        }
    }

    /// A new parameter of the function, if it may have another.
    pub(super) fn parameter(&mut self, ty: Type, input: Input) -> Option<Value> {
        if self.inputs.len() >= self.max_params {
            return None;
        }
        let param = self.abi_param(ty);
        self.inputs.push(input);
        self.b.func.signature.params.push(param);
        let entry = self.b.func.layout.entry_block().or(self.b.current_block())?;
        Some(self.b.func.dfg.append_block_param(entry, ty))
    }

    /// An unknown value that is mostly one of `likely`, as long as parameters last.
    pub(super) fn fresh(&mut self, ty: Type, likely: Vec<i128>) -> Value {
        let fallback = self.rng.choice(&likely).copied();
        match (self.parameter(ty, Input::Likely(likely)), fallback) {
            (Some(param), _) => {
                self.scope.values.push(param);
                param
            }
            (None, Some(bits)) => self.constant(ty, bits),
            (None, None) => match self.rng.choice(&self.scope.values) {
                Some(&value) => self.convert(value, ty),
                None => self.edge_constant(ty),
            },
        }
    }

    /// A value in scope, by preference a recent one, or else a new parameter.
    pub(super) fn known(&mut self, ty: Type) -> Value {
        if self.wants_constant() {
            return self.edge_constant(ty);
        }
        let matching = self.scope.values.iter().rev().filter(|&&value| self.type_of(value) == ty);
        let matching = Vec::from_iter(matching.copied());
        let index = self.rng.usize(..=matching.len()).min(self.rng.usize(..=matching.len() + 2));
        matching.get(index).copied().unwrap_or_else(|| self.fresh(ty, Vec::new()))
    }

    /// Now and then gives an inner value of a shape another use, which many folds must notice.
    pub(super) fn leak(&mut self, value: Value) -> Value {
        if self.one_in(20) {
            self.keep(value);
        }
        value
    }

    /// Puts a value in scope, and sees that it is shown now or later.
    pub(super) fn keep(&mut self, value: Value) {
        self.scope.values.push(value);
        if self.one_in(3) { self.show(value) } else { self.scope.pending.push(value) }
    }

    /// Stores a value where nothing else is stored.
    pub(super) fn show(&mut self, mut value: Value) {
        let ty = self.type_of(value);
        if ty.is_float() && self.nans == Nans::Open && !self.one_in(4) {
            let is_nan = self.b.ins().fcmp(FloatCC::Unordered, value, value);
            let stand_in = self.constant(ty, 1);
            value = self.b.ins().select(is_nan, stand_in, value);
        } else if ty.is_int() && self.one_in(3) {
            value = self.convert(value, I64);
        }
        self.b.ins().store(MemFlagsData::new(), value, self.home, self.next_output);
        self.next_output += self.type_of(value).bytes().max(self.pick(&[4, 8])) as i32;
    }
}
