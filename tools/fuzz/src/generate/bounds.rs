//! Values with bounds, and arithmetic on them that only just fits its type or only just wraps.

use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::types::{I8, I16, I32, I64};
use cranelift_codegen::ir::{InstBuilder, Opcode, Type, Value};

use super::Generator;
use super::values::edge;
use crate::interpret::extend;

/// The least and the greatest value of a type.
pub fn limits(ty: Type, signed: bool) -> (i128, i128) {
    let half = 1 << (ty.bits() - 1);
    if signed { (-half, half - 1) } else { (0, 2 * half - 1) }
}

/// `value * factor + offset` in the type of `value`, which is meant to be extended.
#[derive(Clone, Copy)]
pub struct Index {
    pub value: Value,
    pub factor: i128,
    pub offset: i128,
    pub signed: bool,
}

impl Generator<'_> {
    pub(super) fn bounded(&mut self, ty: Type) -> Value {
        let signed = self.rng.bool();
        if self.rng.bool() {
            return self.naturally_bounded(ty).0;
        }
        let [a, b] = [(); 2].map(|()| extend(edge(self.rng, ty) as u128, ty.bits(), signed));
        let low = if self.rng.bool() { a.min(b).min(0) } else { a.min(b) };
        self.confined(ty, low, a.max(b), signed)
    }

    /// A value that an operation bounds by a power of two, and those bounds.
    fn naturally_bounded(&mut self, ty: Type) -> (Value, i128, i128) {
        let (width, signed) = (ty.bits(), self.rng.bool());
        let narrow = self.pick(&[I8, I16, I32]);
        let dropped = if self.rng.bool() { self.rng.u32(1..4) } else { self.rng.u32(1..width) };
        let extremes = |ty| vec![-1, -1, 0, limits(ty, true).0, limits(ty, true).1, 5];
        let (low, high) = limits(ty, signed);
        match self.rng.u32(..8) {
            0..=2 if narrow.bits() < width => {
                let x = if self.one_in(3) {
                    self.operand(narrow)
                } else {
                    self.fresh(narrow, extremes(narrow))
                };
                let (low, high) = limits(narrow, signed);
                (self.resize(x, ty, signed), low, high)
            }
            3 => {
                let (op, x) = (
                    self.pick(&[Opcode::Clz, Opcode::Ctz, Opcode::Popcnt]),
                    self.fresh(ty, extremes(ty)),
                );
                (self.unary(op, ty, x), 0, width.into())
            }
            4..=5 => {
                let (x, mask) = (self.fresh(ty, extremes(ty)), limits(ty, false).1 >> dropped);
                (self.with_constant(Opcode::Band, x, mask), 0, mask)
            }
            _ => {
                let (op, x) = (
                    if signed { Opcode::Sshr } else { Opcode::Ushr },
                    self.fresh(ty, extremes(ty)),
                );
                let amount = dropped + if self.one_in(8) { width } else { 0 };
                (self.with_constant(op, x, amount.into()), low >> dropped, high >> dropped)
            }
        }
    }

    /// A value that is mostly at one of the bounds, and that something keeps between them. Now and
    /// then that is flawed.
    pub(super) fn confined(&mut self, ty: Type, low: i128, high: i128, signed: bool) -> Value {
        use Opcode::*;
        let mut likely = [low, high, high, high, high - 1, (low + high) / 2].repeat(2);
        likely.extend([low - 1, high + 1]);
        let x = self.fresh(ty, likely);
        let signed = signed != self.one_in(12);
        let (min, max) = limits(ty, signed);
        let (at_most, at_least) = match signed {
            true => (IntCC::SignedLessThanOrEqual, IntCC::SignedGreaterThanOrEqual),
            false => (IntCC::UnsignedLessThanOrEqual, IntCC::UnsignedGreaterThanOrEqual),
        };
        match self.rng.u32(..14) {
            0 | 1 if low == 0 => self.with_constant(Band, x, high),
            2 if low == 0 && high < max => {
                self.with_constant(if signed { Srem } else { Urem }, x, high + 1)
            }
            3 if low == 0 && ty.bits() >= 32 => {
                let (room, code) = (self.constant(ty, -1 - high), self.trap_code());
                let sum = self.b.ins().uadd_overflow_trap(x, room, code);
                self.leak(sum);
                x
            }
            4 | 5 => {
                let x = self.with_constant(if signed { Smin } else { Umin }, x, high);
                if low == min {
                    x
                } else {
                    self.with_constant(if signed { Smax } else { Umax }, x, low)
                }
            }
            6 => {
                let (fits, other) = (self.compare(at_most, x, high), self.constant(ty, low));
                let op = self.pick(&[Select, Select, SelectSpectreGuard]);
                let (inst, dfg) = self.b.ins().Ternary(op, ty, fits, x, other);
                dfg.first_result(inst)
            }
            7 => {
                let (fits, other) = (self.compare(at_most, x, high), self.constant(ty, high));
                let join = self.b.create_block();
                let param = self.b.append_block_param(join, ty);
                self.b.ins().brif(fits, join, &[x.into()], join, &[other.into()]);
                self.b.switch_to_block(join);
                param
            }
            8 => {
                // Below an unknown length, which shows only that it is not the greatest value.
                let length = self.fresh(ty, vec![max, max, high + 1]);
                let below = if signed { IntCC::SignedLessThan } else { IntCC::UnsignedLessThan };
                let code = self.pick(&[below, below, below, at_most]);
                let fits = self.b.ins().icmp(code, x, length);
                self.guard(fits, true);
                x
            }
            9 => {
                let moved = self.with_constant(Isub, x, low);
                let fits = self.compare(IntCC::UnsignedLessThanOrEqual, moved, high - low);
                self.guard(fits, true);
                x
            }
            10 => {
                let truth = self.rng.bool();
                let code = |code: IntCC| if truth { code } else { code.complement() };
                let (a, b) =
                    (self.compare(code(at_most), x, high), self.compare(code(at_least), x, low));
                let op = if truth != self.one_in(6) { Band } else { Bor };
                let both = self.binary(op, a, b);
                self.guard(both, truth);
                x
            }
            _ => {
                for (code, bound, limit) in [(at_most, high, max), (at_least, low, min)] {
                    if bound != limit {
                        let truth = self.rng.bool();
                        let condition =
                            self.compare(if truth { code } else { code.complement() }, x, bound);
                        self.guard(condition, truth);
                    }
                }
                x
            }
        }
    }

    /// `x code bound`, in one of the ways to write it.
    fn compare(&mut self, mut code: IntCC, mut x: Value, mut bound: i128) -> Value {
        use IntCC::*;
        if self.rng.bool() {
            (code, bound) = match code {
                SignedLessThanOrEqual | UnsignedLessThanOrEqual => {
                    (code.without_equal(), bound + 1)
                }
                SignedGreaterThanOrEqual | UnsignedGreaterThanOrEqual => {
                    (code.without_equal(), bound - 1)
                }
                _ => (code, bound),
            };
        }
        if self.one_in(6) {
            let signed = (code != code.unsigned()) != self.one_in(6);
            x = self.resize(x, I64, signed);
        }
        let bound = self.constant(self.type_of(x), bound);
        if self.one_in(4) {
            self.b.ins().icmp(code.swap_args(), bound, x)
        } else {
            self.b.ins().icmp(code, x, bound)
        }
    }

    /// An index whose extreme is within a step of where its arithmetic wraps.
    pub(super) fn index(&mut self) -> Index {
        let (ty, signed) = (self.pick(&[I8, I16, I32, I32, I32, I32, I32, I64]), self.rng.bool());
        let (min, max) = limits(ty, signed);
        let factor = self.pick(&[1, 1, 1, 1, 1, 1, 2, 4, 8, 3, 12]);
        let excess = self.pick(&[-1, 0, 0, 0, 1, 1]);
        let small = self.pick(&[0, 1, 1, 2, 3, 5, 16, 100, -1, -1, -2, -7]);
        let (value, offset) = match self.rng.u32(..8) {
            0 => (self.operand(ty), small),
            1 => (
                self.fresh(
                    ty,
                    vec![0, 7, 100, max / factor - small, max / factor - small + excess],
                ),
                small,
            ),
            2 | 3 => {
                let (value, low, high) = self.naturally_bounded(ty);
                (
                    value,
                    self.pick(&[small, max - high * factor + excess, min - low * factor - excess]),
                )
            }
            _ => {
                let high = ((max - small) / factor + excess).min(max);
                let low = ((min - small) / factor - excess).max(min);
                let low = if small >= 0 && !self.one_in(4) { 0 } else { low };
                (self.confined(ty, low, high, signed), small)
            }
        };
        Index { value, factor, offset, signed: signed != self.one_in(10) }
    }

    /// `x * factor`, as a product, a shift or a sum.
    pub(super) fn scaled(&mut self, x: Value, factor: i128) -> Value {
        match factor {
            1 => x,
            2 if self.one_in(4) => self.binary(Opcode::Iadd, x, x),
            _ if factor.count_ones() == 1 && !self.one_in(3) => {
                self.with_constant(Opcode::Ishl, x, factor.ilog2().into())
            }
            _ => self.with_constant(Opcode::Imul, x, factor),
        }
    }

    /// `x + offset`, or an operation that is sometimes the same.
    pub(super) fn displaced(&mut self, x: Value, offset: i128) -> Value {
        match self.rng.u32(..12) {
            _ if offset == 0 => x,
            0..=2 => self.with_constant(Opcode::Isub, x, -offset),
            3 if (0..8).contains(&offset) => self.with_constant(Opcode::Bor, x, offset),
            4 if offset > 0 && self.type_of(x).bits() >= 32 => {
                let (offset, code) = (self.constant(self.type_of(x), offset), self.trap_code());
                self.b.ins().uadd_overflow_trap(x, offset, code)
            }
            _ => self.with_constant(Opcode::Iadd, x, offset),
        }
    }

    /// The index, worked out in its own type and then extended to `i64`.
    pub(super) fn extended(&mut self, index: Index) -> Value {
        let scaled = self.scaled(index.value, index.factor);
        let mut narrow = self.displaced(scaled, index.offset);
        let ty = self.type_of(narrow);
        match self.rng.u32(..20) {
            0 => {
                let (op, other) = (
                    self.pick(&[Opcode::Iadd, Opcode::Isub, Opcode::Bor]),
                    self.naturally_bounded(ty).0,
                );
                narrow = self.binary(op, narrow, other);
            }
            3 => {
                let (low, mask) = (self.known(ty), self.pick(&[3, 3, 3, 7]));
                let low = self.with_constant(Opcode::Band, low, mask);
                let high = self.with_constant(Opcode::Ishl, narrow, 2);
                narrow = self.binary(Opcode::Bor, high, low);
            }
            1 | 2 => {
                let (between, signed) = (self.pick(&[I16, I32]), index.signed != self.one_in(3));
                narrow = self.resize(narrow, between, signed);
            }
            _ => {}
        }
        self.leak(narrow);
        let wide = self.resize(narrow, I64, index.signed);
        self.leak(wide)
    }
}
