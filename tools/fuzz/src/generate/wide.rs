//! Statements on i128, f16 and f128, and atomic accesses.
//!
//! A wide value stays within its statement, since most shapes could not take one. What comes out is
//! a store, or a narrower value.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F16, F128, I16, I64, I128};
use cranelift_codegen::ir::{AtomicRmwOp, InstBuilder, MemFlagsData, Opcode, Type, Value};

use super::Generator;

impl Generator<'_> {
    /// A few operations on i128, each of which may read the results before it.
    pub(super) fn wide(&mut self) {
        if self.one_in(4) {
            return self.limbs();
        }
        let mut pool = Vec::new();
        self.depth += 2;
        for _ in 0..self.pick(&[1, 2, 3, 5, 12]) {
            let value = self.wide_operation(&pool);
            pool.push(value);
        }
        let last = pool.len() - 1;
        for (at, &value) in pool.iter().enumerate() {
            if at == last || self.one_in(3) {
                self.consume(value, &pool);
            }
        }
        self.depth -= 2;
    }

    /// A sum or difference of several limbs, with each carry passed on in any way, right or not.
    fn limbs(&mut self) {
        use Opcode::*;
        self.depth += 3;
        let usual = self.pick(&[Iadd, Isub]);
        let mut carry = None;
        for left in (0..self.rng.u32(2..5)).rev() {
            let op = if self.one_in(8) { self.pick(&[Iadd, Isub]) } else { usual };
            let [x, y] = [(); 2].map(|()| match self.rng.bool() {
                true => self.fresh(I64, vec![0, 1, -1, -1]),
                false => self.operand(I64),
            });
            let ty = if left == 0 && self.rng.bool() { I64 } else { I128 };
            if ty == I128 && self.one_in(4) {
                let checked = if op == Iadd { UaddOverflow } else { UsubOverflow };
                let (mut sum, mut flags) = (x, None);
                for operand in [y].into_iter().chain(carry) {
                    let (inst, dfg) = self.b.ins().Binary(checked, I64, sum, operand);
                    let &[result, flag] = dfg.inst_results(inst) else { unreachable!() };
                    sum = result;
                    flags = Some(flags.map_or(flag, |first| self.b.ins().bor(first, flag)));
                }
                self.keep(sum);
                carry = flags.map(|flags| self.b.ins().uextend(I64, flags));
                continue;
            }
            let mut terms = Vec::from_iter([y].into_iter().chain(carry));
            self.rng.shuffle(&mut terms);
            let mut sum = self.resize(x, ty, false);
            for term in terms {
                let is_signed = self.one_in(12);
                let term = self.resize(term, ty, is_signed);
                sum = self.binary(op, sum, term);
            }
            if ty == I64 {
                self.keep(sum);
                carry = None;
                continue;
            }
            let (low, high) = if self.rng.bool() {
                self.b.ins().isplit(sum)
            } else {
                let (shift, count) = (self.pick(&[Ushr, Sshr]), self.constant(I64, 64));
                let high = self.binary(shift, sum, count);
                (self.b.ins().ireduce(I64, sum), self.b.ins().ireduce(I64, high))
            };
            self.keep(low);
            let (op, number) = self.pick(&[(Band, 1), (Ushr, 63), (Isub, 0), (Bor, 0)]);
            let number = self.constant(I64, number);
            carry = Some(match op {
                _ if usual == Iadd && !self.one_in(6) => high,
                Isub => self.binary(op, number, high),
                _ => self.binary(op, high, number),
            });
        }
        carry.into_iter().for_each(|carry| self.keep(carry));
        self.depth -= 3;
    }

    fn wide_operand(&mut self, pool: &[Value]) -> Value {
        let limb = |this: &mut Self, ty| match this.one_in(3) {
            true => this.edge_constant(ty),
            false => this.operand(ty),
        };
        match self.rng.u32(..12) {
            0..=5 if !pool.is_empty() => self.pick(pool),
            0 | 6 => self.load_whole(I128),
            1..=3 | 7 | 8 => {
                let (low, high) = (limb(self, I64), limb(self, I64));
                self.b.ins().iconcat(low, high)
            }
            _ => {
                let ty = if self.rng.bool() { I64 } else { self.int_type() };
                let x = limb(self, ty);
                self.convert(x, I128)
            }
        }
    }

    fn wide_operation(&mut self, pool: &[Value]) -> Value {
        use Opcode::*;
        let x = self.wide_operand(pool);
        match self.rng.u32(..24) {
            0..=3 => {
                let op = self.pick(&[Ineg, Iabs, Bnot, Bnot, Bswap, Bitrev, Clz, Cls, Ctz, Popcnt]);
                self.unary(op, I128, x)
            }
            4..=8 => {
                let (op, ty) = (self.pick(&[Ishl, Ushr, Sshr, Rotl, Rotr]), self.int_type());
                let counts = [0, 1, 63, 64, 65, 127, 128, self.rng.i128(0..256)];
                let count = match self.rng.u32(..5) {
                    0 => self.wide_operand(pool),
                    1 | 2 => self.fresh(ty, counts.to_vec()),
                    _ => {
                        let count = self.pick(&counts);
                        self.constant(ty, count)
                    }
                };
                self.binary(op, x, count)
            }
            9 => {
                let (y, mask) = (self.wide_operand(pool), self.wide_operand(pool));
                self.b.ins().bitselect(mask, x, y)
            }
            10 => {
                let condition = self.wide_condition(x, pool);
                self.b.ins().bmask(I128, condition)
            }
            11..=14 => {
                let (y, condition) = (self.wide_operand(pool), self.wide_condition(x, pool));
                let ty = self.pick(&[I128, I128, F128]);
                self.choice(ty, condition, x, y)
            }
            15 | 16 => {
                let op = self.pick(&[UaddOverflow, SaddOverflow, UsubOverflow, SsubOverflow]);
                let y = self.wide_operand(pool);
                let (inst, dfg) = self.b.ins().Binary(op, I128, x, y);
                let (sum, overflowed) = (dfg.first_result(inst), dfg.inst_results(inst)[1]);
                self.keep(overflowed);
                sum
            }
            _ => {
                let op = self.pick(&[Iadd, Isub, Imul, Imul, Band, Bor, Bxor]);
                let y = self.wide_operand(pool);
                self.binary(op, x, y)
            }
        }
    }

    fn wide_condition(&mut self, x: Value, pool: &[Value]) -> Value {
        let y = match self.rng.u32(..8) {
            0 => return x,
            1..=3 => return self.condition(),
            // Equal in one limb, so that the other decides.
            4 => {
                let ((low, high), other) = (self.b.ins().isplit(x), self.known(I64));
                let (low, high) = self.pick(&[(low, other), (other, high), (low, high)]);
                self.b.ins().iconcat(low, high)
            }
            5 => {
                let zero = self.constant(I64, 0);
                self.convert(zero, I128)
            }
            _ => self.wide_operand(pool),
        };
        let code = self.pick(IntCC::all());
        self.b.ins().icmp(code, x, y)
    }

    /// One of two integers, chosen as a `ty` of the same size by a select or by a branch.
    fn choice(&mut self, ty: Type, condition: Value, x: Value, y: Value) -> Value {
        let int = self.type_of(x);
        let (x, y) = (self.recast(x, ty), self.recast(y, ty));
        let chosen = match self.rng.u32(..4) {
            0 => {
                let join = self.b.create_block();
                let param = self.b.append_block_param(join, ty);
                self.b.ins().brif(condition, join, &[x.into()], join, &[y.into()]);
                self.b.switch_to_block(join);
                param
            }
            1 => self.b.ins().select_spectre_guard(condition, x, y),
            _ => self.b.ins().select(condition, x, y),
        };
        if self.one_in(6) {
            self.call();
        }
        self.recast(chosen, int)
    }

    fn recast(&mut self, x: Value, ty: Type) -> Value {
        if self.type_of(x) == ty { x } else { self.b.ins().bitcast(ty, MemFlagsData::new(), x) }
    }

    /// Makes all or a part of an i128 visible.
    fn consume(&mut self, x: Value, pool: &[Value]) {
        let ty = self.int_type();
        let narrow = match self.rng.u32(..12) {
            0 | 1 => self.convert(x, ty),
            2 | 3 => self.b.ins().isplit(x).1,
            4 | 5 => {
                let condition = self.wide_condition(x, pool);
                if self.rng.bool() {
                    self.b.ins().bmask(ty, condition)
                } else {
                    self.convert(condition, ty)
                }
            }
            6 => {
                let (half, other) = (self.convert(x, I16), self.load_whole(F16));
                let (other, condition) = (self.recast(other, I16), self.wide_condition(x, pool));
                self.choice(F16, condition, half, other)
            }
            7 | 8 => {
                let stored = self.pick(&[I128, I128, F128, F16]);
                let bits = self.convert(x, stored.as_int());
                let (value, place) = (self.recast(bits, stored), self.place(stored));
                return self.store_whole(place, value);
            }
            _ => {
                self.b.ins().store(MemFlagsData::new(), x, self.home, self.next_output);
                self.next_output += I128.bytes() as i32;
                return;
            }
        };
        self.keep(narrow);
    }

    /// An atomic access or a fence, among the other accesses near `home`.
    pub(super) fn atomic(&mut self) {
        let ty = self.int_type();
        let (flags, x) = (MemFlagsData::new(), self.operand_or_constant(ty));
        let address = match self.rng.u32(..32) {
            0 => self.constant(I64, 0),
            1..=12 => self.within(self.home, 3, ty),
            _ => {
                let offset = self.rng.u32(..6) * ty.bytes();
                self.with_constant(Opcode::Iadd, self.home, offset.into())
            }
        };
        let old = match self.rng.u32(..10) {
            0 => {
                self.b.ins().fence();
                return;
            }
            1 => {
                self.b.ins().atomic_store(flags, x, address);
                return;
            }
            2 => self.b.ins().atomic_load(ty, flags, address),
            3 | 4 => {
                let expected = match self.rng.bool() {
                    true => self.b.ins().load(ty, flags, address, 0),
                    false => self.known(ty),
                };
                self.b.ins().atomic_cas(flags, address, expected, x)
            }
            _ => {
                let op = self.pick(AtomicRmwOp::all());
                self.b.ins().atomic_rmw(ty, flags, op, address, x)
            }
        };
        if !self.one_in(4) {
            self.keep(old);
        }
    }

    fn operand_or_constant(&mut self, ty: Type) -> Value {
        if self.one_in(4) { self.edge_constant(ty) } else { self.known(ty) }
    }
}
