//! What a loop over arrays computes from the elements of one trip.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{F32, F64, I8, I16, I32, I64};
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Opcode, Type, Value};

use super::Generator;
use super::control::block_args;

/// What there is to compute with.
pub(super) struct Trip {
    pub counter: Value,
    pub invariants: Vec<Value>,
    pub elements: Vec<Value>,
}

impl Generator<'_> {
    /// What to store to an element. It is no NaN that was computed, whose bits would be open.
    pub(super) fn new_element(&mut self, trip: &Trip, ty: Type) -> Value {
        let depth = self.rng.u32(..4);
        if ty.is_float() {
            let value = self.lane_float(trip, ty, depth);
            let (is_nan, one) =
                (self.b.ins().fcmp(FloatCC::Unordered, value, value), self.constant(ty, 1));
            return self.b.ins().select(is_nan, one, value);
        }
        let wide = if ty == I64 || self.one_in(3) { ty } else { self.pick(&[I32, I32, I32, I64]) };
        let mut value = self.lane_int(trip, wide, depth);
        if wide.bits() > ty.bits() && self.one_in(3) {
            let half = 1 << (ty.bits() - 1);
            let (low, high) = self.pick(&[
                (0, 2 * half - 1),
                (-half, half - 1),
                (0, half),
                (-half, 2 * half - 1),
            ]);
            let mut bounds = [
                (Opcode::Smax, low),
                (self.pick(&[Opcode::Smin, Opcode::Smin, Opcode::Umin]), high),
            ];
            self.rng.shuffle(&mut bounds);
            for (op, bound) in bounds.into_iter().skip(self.one_in(3).into()) {
                value = self.with_constant(op, value, bound);
            }
        }
        self.resize(value, ty, true)
    }

    /// The next value of a total.
    pub(super) fn gather_into(&mut self, trip: &Trip, total: Value) -> Value {
        use Opcode::*;
        let op = self
            .pick(&[Iadd, Iadd, Iadd, Iadd, Iadd, Iadd, Smin, Smax, Umin, Umax, Band, Bor, Bxor]);
        self.gather_by(trip, op, total, 2)
    }

    fn gather_by(&mut self, trip: &Trip, op: Opcode, total: Value, depth: u32) -> Value {
        let ty = self.type_of(total);
        match self.rng.u32(..if depth == 0 { 1 } else { 8 }) {
            1 => {
                let condition = self.lane_condition(trip, 1);
                self.either(condition, |g, is_taken| match is_taken || g.one_in(4) {
                    true => g.gather_by(trip, op, total, depth - 1),
                    false => total,
                })
            }
            2 => {
                let total = self.gather_by(trip, op, total, depth - 1);
                let op = if self.one_in(12) { Opcode::Bxor } else { op };
                self.gather_by(trip, op, total, depth - 1)
            }
            _ => {
                let (inner, depth, is_signed) =
                    (self.pick(&[ty, ty, ty, I16, I32]), self.rng.u32(..3), self.rng.bool());
                let term = self.lane_int(trip, inner, depth);
                let term = self.resize(term, ty, is_signed);
                match op {
                    Opcode::Iadd if self.one_in(6) => self.b.ins().isub(total, term),
                    Opcode::Smin if self.rng.bool() => {
                        let is_less = self.b.ins().icmp(IntCC::SignedLessThan, term, total);
                        self.either(is_less, |_, is_taken| if is_taken { term } else { total })
                    }
                    _ => self.binary(op, total, term),
                }
            }
        }
    }

    /// By a select, or by a branch.
    fn either(
        &mut self,
        condition: Value,
        mut side: impl FnMut(&mut Self, bool) -> Value,
    ) -> Value {
        if self.rng.bool() {
            let (yes, no) = (side(self, true), side(self, false));
            return self.b.ins().select(condition, yes, no);
        }
        let [then, otherwise, join] = [(); 3].map(|()| self.block(&[]).0);
        self.b.ins().brif(condition, then, &[], otherwise, &[]);
        let values = [(then, true), (otherwise, false)].map(|(block, is_taken)| {
            self.b.switch_to_block(block);
            let value = side(self, is_taken);
            self.b.ins().jump(join, &block_args(&[value]));
            value
        });
        let ty = self.type_of(values[0]);
        let result = self.b.append_block_param(join, ty);
        self.b.switch_to_block(join);
        result
    }

    pub(super) fn lane_condition(&mut self, trip: &Trip, depth: u32) -> Value {
        let element = self.pick(&trip.elements);
        let ty = if self.one_in(3) { self.int_type() } else { self.type_of(element) };
        match self.rng.u32(..if depth == 0 { 4 } else { 7 }) {
            0 if ty.is_int() => {
                let bits = self.lane_int(trip, ty, depth.saturating_sub(1));
                let bit = self.with_constant(Opcode::Band, bits, 0x14);
                self.resize(bit, I8, false)
            }
            4 | 5 => {
                let [x, y] = [(); 2].map(|()| self.lane_condition(trip, depth - 1));
                let op = self.pick(&[Opcode::Band, Opcode::Bor, Opcode::Bxor]);
                self.binary(op, x, y)
            }
            _ if ty.is_float() => {
                let (cc, [x, y]) =
                    (self.pick(FloatCC::all()), [(); 2].map(|()| self.lane_float(trip, ty, 0)));
                self.b.ins().fcmp(cc, x, y)
            }
            _ => {
                let (cc, x) =
                    (self.pick(IntCC::all()), self.lane_int(trip, ty, depth.saturating_sub(1)));
                let y = self.lane_operand(trip, ty, 0);
                self.b.ins().icmp(cc, x, y)
            }
        }
    }

    /// A second operand, which is often the same on every trip.
    fn lane_operand(&mut self, trip: &Trip, ty: Type, depth: u32) -> Value {
        match self.rng.u32(..8) {
            0 | 1 => self.edge_constant(ty),
            2 => {
                let small = self.rng.i128(-3..20);
                self.constant(ty, small)
            }
            3 => {
                let (value, narrow, is_signed) =
                    (self.pick(&trip.invariants), self.int_type(), self.rng.bool());
                let value = self.resize(value, narrow, is_signed);
                self.resize(value, ty, is_signed)
            }
            _ => self.lane_int(trip, ty, depth),
        }
    }

    /// Two elements, extended alike.
    fn two_elements(&mut self, trip: &Trip, ty: Type) -> [Value; 2] {
        let is_signed = self.rng.bool();
        [(); 2].map(|()| {
            let is_signed = is_signed != self.one_in(8);
            self.int_element(trip, ty, is_signed)
        })
    }

    fn int_element(&mut self, trip: &Trip, ty: Type, is_signed: bool) -> Value {
        // An answer has a narrow type, but the lanes of what was compared.
        let mut value =
            if self.one_in(10) { self.lane_condition(trip, 0) } else { self.pick(&trip.elements) };
        match self.type_of(value) {
            F32 if self.rng.bool() && is_signed => {
                value = self.b.ins().fcvt_to_sint_sat(I32, value)
            }
            F32 if self.one_in(4) => value = self.b.ins().fcvt_to_uint_sat(I32, value),
            float @ (F32 | F64) => {
                value = self.b.ins().bitcast(float.as_int(), MemFlagsData::new(), value)
            }
            _ => {}
        }
        self.resize(value, ty, is_signed)
    }

    fn lane_int(&mut self, trip: &Trip, ty: Type, depth: u32) -> Value {
        use Opcode::*;
        let (is_signed, below) = (self.rng.bool(), depth.saturating_sub(1));
        match self.rng.u32(..if depth == 0 { 8 } else { 32 }) {
            0 => self.resize(trip.counter, ty, is_signed),
            1..=7 => self.int_element(trip, ty, is_signed),
            8..=15 => {
                let high = if is_signed { Smulhi } else { Umulhi };
                let op = self.pick(&[
                    Iadd, Iadd, Isub, Imul, Imul, high, Band, Bor, Bxor, Smin, Smax, Umin, Umax,
                ]);
                let (x, y) = (self.lane_int(trip, ty, below), self.lane_operand(trip, ty, below));
                self.binary(op, x, y)
            }
            16..=18 => {
                let (op, x) = (
                    self.pick(&[Ishl, Ushr, Ushr, Sshr, Sshr, Rotl]),
                    self.lane_int(trip, ty, below),
                );
                let count = self.rng.u32(..ty.bits()) >> self.rng.u32(..3);
                let count = if self.one_in(6) {
                    trip.invariants[0]
                } else {
                    self.constant(I32, count.into())
                };
                self.binary(op, x, count)
            }
            19 => {
                let (op, x) =
                    (self.pick(&[Ineg, Iabs, Bnot, Popcnt, Bswap]), self.lane_int(trip, ty, below));
                self.unary(if (ty, op) == (I8, Bswap) { Popcnt } else { op }, ty, x)
            }
            20 | 21 => {
                let other = self.int_type();
                let x = self.lane_int(trip, other, depth - u32::from(other == ty));
                self.resize(x, ty, is_signed)
            }
            22 | 23 => {
                let condition = self.lane_condition(trip, below);
                self.either(condition, |g, is_taken| match !is_taken && is_signed {
                    true => g.constant(ty, 0),
                    false => g.lane_operand(trip, ty, below),
                })
            }
            24 | 25 => {
                let condition = self.lane_condition(trip, below);
                if self.one_in(4) {
                    self.b.ins().bmask(ty, condition)
                } else {
                    self.resize(condition, ty, false)
                }
            }
            26 | 27 => {
                let [x, y] = self.two_elements(trip, ty);
                let difference = self.b.ins().isub(x, y);
                self.b.ins().iabs(difference)
            }
            28 => {
                let [x, y] = self.two_elements(trip, ty);
                let sum = self.b.ins().iadd(x, y);
                let rounded = self.with_constant(Iadd, sum, 1);
                self.with_constant(if is_signed { Sshr } else { Ushr }, rounded, 1)
            }
            _ => {
                let (op, [x, y]) =
                    (self.pick(&[Imul, Imul, Imul, Iadd, Isub]), self.two_elements(trip, ty));
                self.binary(op, x, y)
            }
        }
    }

    fn lane_float(&mut self, trip: &Trip, ty: Type, depth: u32) -> Value {
        use Opcode::*;
        let (element, below) = (self.pick(&trip.elements), depth.saturating_sub(1));
        match self.rng.u32(..if depth == 0 { 4 } else { 12 }) {
            0 => self.edge_constant(ty),
            1..=3 if self.type_of(element) == ty => element,
            1..=3 => {
                let (from, op) = (
                    self.pick(&[I8, I16, I32, I32, I32]),
                    self.pick(&[FcvtFromSint, FcvtFromUint]),
                );
                let x = self.lane_int(trip, from, 0);
                self.unary(op, ty, x)
            }
            4 | 5 => {
                let (op, x) = (
                    self.pick(&[Fneg, Fabs, Sqrt, Floor, Nearest]),
                    self.lane_float(trip, ty, below),
                );
                self.unary(op, ty, x)
            }
            7 => {
                let (op, from) = if ty == F64 { (Fpromote, F32) } else { (Fdemote, F64) };
                let x = self.lane_float(trip, from, below);
                self.unary(op, ty, x)
            }
            6 => {
                let [x, y, z] = [(); 3].map(|()| self.lane_float(trip, ty, below));
                self.b.ins().fma(x, y, z)
            }
            _ => {
                let op = self.pick(&[Fadd, Fadd, Fsub, Fmul, Fmul, Fdiv, Fmin, Fmax]);
                let [x, y] = [(); 2].map(|()| self.lane_float(trip, ty, below));
                self.binary(op, x, y)
            }
        }
    }
}
