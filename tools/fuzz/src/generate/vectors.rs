//! Trees of the 128-bit vector operations that both targets have.
//!
//! The payload of a computed NaN is not defined, so such lanes are replaced before anything but
//! arithmetic, a comparison or a conversion reads them, unless NaNs are canonical.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{BlockArg, Endianness, InstBuilder, MemFlagsData, Opcode, Value};

use super::Generator;
use super::expression::FLOAT_CONDITIONS;
use crate::interpret::Nans;
use Opcode::*;

const INT_VECTORS: &[Type] = &[I8X16, I16X8, I32X4, I64X2];
const VECTORS: &[Type] = &[I8X16, I16X8, I32X4, I64X2, F32X4, F64X2];
const WIDENINGS: [Opcode; 4] = [SwidenLow, SwidenHigh, UwidenLow, UwidenHigh];

/// The greatest height of a tree.
const HEIGHT: u32 = 3;

impl Generator<'_> {
    /// Computes vectors, and shows them or something that is read from them.
    pub(super) fn vector_statement(&mut self) {
        for _ in 0..self.pick(&[1, 1, 1, 2, 3, 20]) {
            let (ty, height) = (self.pick(VECTORS), self.rng.u32(1..=HEIGHT));
            let vector = self.vector(ty, height);
            match self.rng.u32(..12) {
                0..=3 => {
                    let scalar = self.read_vector(vector);
                    self.keep(scalar);
                }
                4 => {
                    let (lane, place) = (self.lane(ty), self.place(ty.lane_type()));
                    let scalar = self.b.ins().extractlane(vector, lane);
                    self.store(place, scalar);
                }
                5 => {
                    let place = self.place(ty);
                    self.store(place, vector);
                }
                6 => self.vector_through_join(vector),
                _ => self.keep_vector(vector),
            }
        }
    }

    pub(super) fn keep_vector(&mut self, vector: Value) {
        self.scope.vectors.push(vector);
        self.scope.pending.push(vector);
    }

    fn vector_through_join(&mut self, vector: Value) {
        let ty = self.type_of(vector);
        let (other, tested) = (self.vector(ty, 1), self.pick(INT_VECTORS));
        let tested = self.vector(tested, 1);
        let op = self.pick(&[VanyTrue, VallTrue]);
        let (ty_tested, join) = (self.type_of(tested), self.b.create_block());
        let (condition, param) =
            (self.unary(op, ty_tested, tested), self.b.append_block_param(join, ty));
        self.b.ins().brif(condition, join, &[BlockArg::Value(vector)], join, &[other.into()]);
        self.b.switch_to_block(join);
        self.keep_vector(param);
    }

    fn read_vector(&mut self, vector: Value) -> Value {
        let ty = self.type_of(vector);
        match self.rng.u32(..5) {
            0 if ty.lane_type().is_int() => self.b.ins().vany_true(vector),
            1 if ty.lane_type().is_int() => self.b.ins().vall_true(vector),
            2 if ty.lane_type().is_int() => self.b.ins().vhigh_bits(I32, vector),
            _ => {
                let (lane, to) = (self.lane(ty), self.int_type());
                let scalar = self.b.ins().extractlane(vector, lane);
                if ty.lane_type().is_int() { self.convert(scalar, to) } else { scalar }
            }
        }
    }

    pub(super) fn lane(&mut self, ty: Type) -> u8 {
        self.rng.u8(..ty.lane_count() as u8)
    }

    fn with_lanes(&mut self, vector: Value, ty: Type) -> Value {
        if self.type_of(vector) == ty {
            return vector;
        }
        self.b.ins().bitcast(ty, MemFlagsData::new().with_endianness(Endianness::Little), vector)
    }

    pub(super) fn vector(&mut self, ty: Type, height: u32) -> Value {
        let vector = match height.checked_sub(1) {
            None => self.leaf_vector(ty),
            Some(below) if self.one_in(3) => self.moved_lanes(ty, below),
            Some(below) if ty.lane_type().is_int() => self.int_lanes(ty, below),
            Some(_) => {
                let computed = self.float_lanes(ty, height);
                if self.nans == Nans::Open { self.without_nans(computed) } else { computed }
            }
        };
        if self.one_in(16) {
            self.keep_vector(vector);
        }
        vector
    }

    fn two_vectors(&mut self, ty: Type, height: u32) -> (Value, Value) {
        let (x, lower) = (self.vector(ty, height), self.rng.u32(..=height));
        (x, if self.one_in(8) { x } else { self.vector(ty, lower) })
    }

    fn leaf_vector(&mut self, ty: Type) -> Value {
        let known = self.rng.choice(&self.scope.vectors).copied();
        match (self.rng.u32(..16), known) {
            (..=10 | 12.., _) if self.wants_constant() => self.edge_constant(ty),
            (0..=3, Some(known)) => self.with_lanes(known, ty),
            (4..=6, _) => self.edge_constant(ty),
            (7, _) => {
                let bits = self.pick(&[0, -1]);
                self.constant(ty, bits)
            }
            (8..=10, _) => {
                let loaded = if self.one_in(3) { I8X16 } else { ty };
                let place = self.place(loaded);
                let vector = self.load(place, loaded);
                self.obstacle(place, 8);
                self.with_lanes(vector, ty)
            }
            (11, _) => {
                let op = self.pick(&[Splat, Splat, ScalarToVector]);
                let scalar = self.lane_value(ty);
                self.unary(op, ty, scalar)
            }
            (12, _) if ty.lane_type().is_int() && ty != I8X16 => {
                let index = ty.lane_bits().ilog2() as usize - 4;
                let loads = [[Uload8x8, Uload16x4, Uload32x2], [Sload8x8, Sload16x4, Sload32x2]];
                let (op, place, flags) = (self.pick(&loads)[index], self.place(I64), self.flags());
                let (inst, dfg) =
                    self.b.ins().Load(op, I64, flags, place.offset.into(), place.address);
                let vector = dfg.first_result(inst);
                self.note_access(inst, place);
                vector
            }
            _ => match self.parameter(ty, super::Input::Likely(Vec::new())) {
                Some(param) => {
                    self.scope.vectors.push(param);
                    param
                }
                None => self.edge_constant(ty),
            },
        }
    }

    fn lane_value(&mut self, ty: Type) -> Value {
        let lane = ty.lane_type();
        match self.rng.u32(..5) {
            0 | 1 => self.loaded(lane),
            2 => {
                let (vector, index) = (self.leaf_vector(ty), self.lane(ty));
                self.b.ins().extractlane(vector, index)
            }
            _ => self.known(lane),
        }
    }

    /// The operations that do not care what the lanes mean.
    fn moved_lanes(&mut self, ty: Type, height: u32) -> Value {
        match self.rng.u32(..12) {
            0..=3 => {
                let (x, y) = self.two_vectors(I8X16, height);
                let mask = self.shuffle_mask();
                let mask = self.b.func.dfg.immediates.push(mask.as_slice().into());
                let shuffled = self.b.ins().shuffle(x, y, mask);
                self.with_lanes(shuffled, ty)
            }
            4 => {
                let (x, y) = self.two_vectors(I8X16, height);
                let swizzled = self.b.ins().swizzle(x, y);
                self.with_lanes(swizzled, ty)
            }
            5 | 6 => {
                let (x, y, lane) = (self.vector(ty, height), self.lane_value(ty), self.lane(ty));
                self.b.ins().insertlane(x, y, lane)
            }
            7 => {
                let ((x, y), condition) = (self.two_vectors(ty, height), self.condition());
                self.b.ins().select(condition, x, y)
            }
            8 | 9 => {
                let (x, y) = self.two_vectors(ty, height);
                let mask = match self.rng.u32(..3) {
                    0 => self.vector(ty, height),
                    1 => self.comparison(x, y),
                    _ => self.comparison(y, x),
                };
                let mask = self.with_lanes(mask, ty);
                self.b.ins().bitselect(mask, x, y)
            }
            _ => {
                let ((x, mut y), op) =
                    (self.two_vectors(ty, height), self.pick(&[Band, Bor, Bxor]));
                if self.one_in(3) {
                    y = self.b.ins().bnot(y);
                }
                self.binary(op, x, y)
            }
        }
    }

    /// Mostly a mask that some instruction has, now and then with one byte changed.
    fn shuffle_mask(&mut self) -> [u8; 16] {
        let size = self.pick(&[1, 2, 4, 4, 8]);
        let (count, kind) = (16 / size, self.rng.u32(..9));
        let (start, half) = (self.rng.u8(..count), self.rng.u8(..2));
        let lanes = Vec::from_iter((0..count).map(|k| match kind {
            0 => k / 2 + half * count / 2 + k % 2 * count,
            1 => 2 * k + half,
            2 => (k & !1) + half + k % 2 * count,
            3 => start + k,
            4 => start,
            5 => k + self.rng.u8(..2) * count,
            6 if 2 * k / count == half => k,
            6 => (1 - half) * count / 2 + self.rng.u8(..count / 2),
            7 => k ^ start,
            _ => self.rng.u8(..count) + 2 * k / count * count,
        }));
        let (kept, flipped) = (self.pick(&[15, 31, 31]), self.pick(&[0, 0, 16]));
        let byte = |at: usize| lanes[at / usize::from(size)] * size + at as u8 % size;
        let mut mask = std::array::from_fn(|at| byte(at) & kept ^ flipped);
        if self.one_in(6) {
            mask[self.rng.usize(..16)] = self.rng.u8(..32);
        }
        mask
    }

    fn comparison(&mut self, x: Value, y: Value) -> Value {
        if self.type_of(x).lane_type().is_int() {
            let cc = self.pick(IntCC::all());
            self.b.ins().icmp(cc, x, y)
        } else {
            let cc = self.pick(FLOAT_CONDITIONS);
            self.b.ins().fcmp(cc, x, y)
        }
    }

    fn int_lanes(&mut self, ty: Type, height: u32) -> Value {
        let bits = ty.lane_bits();
        let float = if bits == 32 { F32X4 } else { F64X2 };
        match self.rng.u32(..16) {
            0 | 1 => {
                let (x, y) = self.two_vectors(ty, height);
                self.comparison(x, y)
            }
            2 if bits >= 32 => {
                let (x, y) = (self.float_lanes(float, height), self.float_lanes(float, height));
                self.comparison(x, y)
            }
            3 if bits == 32 => {
                let (op, x) =
                    (self.pick(&[FcvtToSintSat, FcvtToUintSat]), self.float_lanes(float, height));
                self.unary(op, ty, x)
            }
            11 if bits == 32 && self.one_in(2) => {
                let (convert, narrow) =
                    self.pick(&[(FcvtToSintSat, Snarrow), (FcvtToUintSat, Uunarrow)]);
                let x = self.float_lanes(F64X2, height);
                let (wide, zeros) = (self.unary(convert, I64X2, x), self.constant(I64X2, 0));
                self.binary(narrow, wide, zeros)
            }
            4 | 5 => {
                let (op, x) = (self.pick(&[Ishl, Ushr, Sshr]), self.vector(ty, height));
                let count = match (self.int_type(), self.rng.bool()) {
                    (count, true) => self.known(count),
                    (count, _) => {
                        let any = self.rng.i128(0..70);
                        let amount = self.pick(&[1, i128::from(bits) - 1, any, any]);
                        self.constant(count, amount)
                    }
                };
                self.binary(op, x, count)
            }
            6..=8 if bits > 8 => self.widened(ty, height),
            9 if bits <= 16 => {
                let (x, y) = self.two_vectors(ty.merge_lanes().expect("lanes pair up"), height);
                let op = self.pick(&[Snarrow, Unarrow]);
                self.binary(op, x, y)
            }
            10 => {
                let op = self.pick(&[Ineg, Iabs, if bits == 8 { Popcnt } else { Bnot }]);
                let x = self.vector(ty, height);
                self.unary(op, ty, x)
            }
            _ => {
                let mut ops = vec![Iadd, Isub, Imul, Smin, Umin, Smax, Umax];
                ops.extend((bits <= 32).then_some(IaddPairwise));
                ops.extend((bits == 16).then_some(SqmulRoundSat));
                if bits <= 16 {
                    ops.extend([SaddSat, UaddSat, SsubSat, UsubSat, AvgRound]);
                }
                let (op, (x, y)) = (self.pick(&ops), self.two_vectors(ty, height));
                self.binary(op, x, y)
            }
        }
    }

    /// Widened lanes, alone or in the arithmetic that some instruction does on the narrow ones.
    fn widened(&mut self, ty: Type, height: u32) -> Value {
        let narrow = ty.split_lanes().expect("the lanes are wider than bytes");
        let (mut x, y) = self.two_vectors(narrow, height);
        match self.rng.u32(..8) {
            0 => {
                let half = self.loaded(I64);
                let half = self.b.ins().scalar_to_vector(I64X2, half);
                x = self.with_lanes(half, narrow);
            }
            1 if narrow != I8X16 => x = self.widened(narrow, 0),
            _ => {}
        }
        let (first, flaw) = (self.rng.usize(..4), self.pick(&[0, 0, 0, 0, 0, 1, 2]));
        let widen = |g: &mut Self, kind: usize, x| g.unary(WIDENINGS[kind], narrow, x);
        let product = |g: &mut Self, kind: usize| {
            let (x, y) = (widen(g, kind, x), widen(g, kind ^ flaw, y));
            g.binary(Imul, x, y)
        };
        let (op, a, b) = match self.rng.u32(..6) {
            0 => return product(self, first),
            1 => (self.pick(&[Iadd, Isub]), widen(self, first, x), widen(self, first ^ flaw, y)),
            2 if ty != I64X2 => {
                (IaddPairwise, widen(self, first & 2, x), widen(self, (first | 1) ^ flaw, x))
            }
            3 if ty != I64X2 => (IaddPairwise, product(self, first & 2), product(self, first | 1)),
            _ => return widen(self, first, x),
        };
        self.binary(op, a, b)
    }

    /// A result whose NaNs may have any payload.
    fn float_lanes(&mut self, ty: Type, height: u32) -> Value {
        let Some(below) = height.checked_sub(1) else { return self.leaf_vector(ty) };
        match self.rng.u32(..10) {
            0 => {
                let x = match self.rng.bool() {
                    true => self.widened(ty.as_int(), below),
                    false => self.vector(ty.as_int(), below),
                };
                let op = self.pick(&[FcvtFromSint, FcvtFromUint]);
                self.unary(op, ty, x)
            }
            1 if ty == F32X4 => {
                let x = self.float_lanes(F64X2, below);
                self.b.ins().fvdemote(x)
            }
            1 => {
                let x = self.float_lanes(F32X4, below);
                self.b.ins().fvpromote_low(x)
            }
            2 => {
                let [x, y, z] = [below, 0, below].map(|height| {
                    let term = self.float_lanes(ty, height);
                    if self.one_in(3) { self.b.ins().fneg(term) } else { term }
                });
                self.b.ins().fma(x, y, z)
            }
            3..=5 => {
                let op = self.pick(&[Sqrt, Fneg, Fabs, Ceil, Floor, Trunc, Nearest]);
                let x = self.float_lanes(ty, below);
                self.unary(op, ty, x)
            }
            _ => {
                let op = self.pick(&[Fadd, Fsub, Fmul, Fdiv, Fmin, Fmax, Fcopysign]);
                let (x, y) = (self.float_lanes(ty, below), self.vector(ty, below));
                self.binary(op, x, y)
            }
        }
    }

    fn without_nans(&mut self, vector: Value) -> Value {
        let ty = self.type_of(vector);
        let is_nan = self.b.ins().fcmp(FloatCC::Unordered, vector, vector);
        let (mask, stand_in) = (self.with_lanes(is_nan, ty), self.constant(ty, 1 << 64 | 1));
        self.b.ins().bitselect(mask, stand_in, vector)
    }
}
