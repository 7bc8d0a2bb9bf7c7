//! A loop as a language runtime writes it: its variables are in a stack slot or at fixed places in
//! memory, and it makes a tag on two paths, joins them and tests the tag at once.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F32, F64, I8, I32, I64};
use cranelift_codegen::ir::{
    InstBuilder, MemFlagsData, Opcode, StackSlotData, StackSlotKind, Type, Value,
};

use super::Generator;
use super::control::block_args;

/// Variables eight bytes apart.
struct Locals {
    base: Value,
    types: Vec<Type>,
}

impl Generator<'_> {
    pub(super) fn locals(&mut self) {
        let types = Vec::from_iter((0..self.rng.u32(2..=4)).map(|_| self.int_type()));
        let mut locals = Locals { base: self.home, types };
        if self.rng.bool() {
            let data = StackSlotData::new(StackSlotKind::ExplicitSlot, 32, 3);
            let slot = self.b.create_sized_stack_slot(data);
            locals.base = self.b.ins().stack_addr(I64, slot, 0);
        }
        let seed = self.operand(I64);
        for (&ty, offset) in locals.types.iter().zip((0..).step_by(8)) {
            let value = self.resize(seed, ty, true);
            self.b.ins().store(MemFlagsData::trusted(), value, locals.base, offset);
        }
        let mut sum = seed;
        for _ in 0..self.pick(&[1, 1, 2]) {
            sum = self.loop_over(&locals, sum);
        }
        if self.one_in(3) {
            sum = self.idle_loop(sum);
        }
        self.keep(sum);
        for field in 0..locals.types.len() {
            let value = self.read_local(&locals, field);
            self.keep(value);
        }
    }

    fn loop_over(&mut self, locals: &Locals, seed: Value) -> Value {
        let limit = self.with_constant(Opcode::Band, seed, 7);
        let invariant = self.test_bit(seed);
        let [zero, one] = [0, 1].map(|value| self.b.ins().iconst(I64, value));
        let (header, carried) = self.block(&[I64, I64, I64]);
        let (exit, result) = self.block(&[I64]);
        self.b.ins().jump(header, &block_args(&[zero, seed, one]));
        self.b.switch_to_block(header);
        let [counter, mut sum, more] = carried[..] else { unreachable!("it has three") };
        let has_flag = self.rng.bool();
        let cc =
            self.pick(&[IntCC::SignedLessThan, IntCC::NotEqual, IntCC::UnsignedLessThanOrEqual]);
        for condition in [has_flag.then_some(more), Some(self.b.ins().icmp(cc, counter, limit))]
            .into_iter()
            .flatten()
        {
            let body = self.block(&[]).0;
            self.b.ins().brif(condition, body, &[], exit, &block_args(&[sum]));
            self.b.switch_to_block(body);
        }
        sum = self.update_locals(locals, sum);
        for _ in 0..self.pick(&[0, 1, 1, 2]) {
            let (tag, item) =
                if self.one_in(4) { (invariant, sum) } else { self.tagged(locals, sum) };
            let ((then, _), (otherwise, _), (join, merged)) =
                (self.block(&[]), self.block(&[]), self.block(&[I64]));
            self.b.ins().brif(tag, then, &[], otherwise, &[]);
            self.b.switch_to_block(then);
            let value = self.update_locals(locals, item);
            self.b.ins().jump(join, &block_args(&[value]));
            self.b.switch_to_block(otherwise);
            match self.rng.u32(..4) {
                0 if has_flag => self.b.ins().jump(header, &block_args(&[counter, item, zero])),
                1 => self.b.ins().jump(exit, &block_args(&[item])),
                _ => self.b.ins().jump(join, &block_args(&[item])),
            };
            self.b.switch_to_block(join);
            sum = merged[0];
        }
        let next = self.with_constant(Opcode::Iadd, counter, 1);
        self.b.ins().jump(header, &block_args(&[next, sum, more]));
        self.b.switch_to_block(exit);
        result[0]
    }

    /// It only counts, in two types, and may start beyond its limit or wrap on the way there.
    fn idle_loop(&mut self, seed: Value) -> Value {
        let (ty, other, step) = (self.int_type(), self.int_type(), self.pick(&[1, -1]));
        let (start, first) = (self.resize(seed, ty, true), self.resize(seed, other, true));
        let cc = match step {
            1 => self.pick(&[IntCC::SignedLessThan, IntCC::UnsignedLessThan, IntCC::NotEqual]),
            _ => {
                self.pick(&[IntCC::SignedGreaterThan, IntCC::UnsignedGreaterThan, IntCC::NotEqual])
            }
        };
        let distance = self.rng.i32(if cc == IntCC::NotEqual { 1..9 } else { 0..9 });
        let limit = self.with_constant(Opcode::Iadd, start, (step * distance).into());
        let ((header, params), (exit, _)) = (self.block(&[ty, other]), self.block(&[]));
        self.b.ins().jump(header, &block_args(&[start, first]));
        self.b.switch_to_block(header);
        let stride = self.rng.i8(..);
        let next = [
            self.with_constant(Opcode::Iadd, params[0], step.into()),
            self.with_constant(Opcode::Iadd, params[1], stride.into()),
        ];
        let tested = self.pick(&[params[0], next[0]]);
        let stays = self.b.ins().icmp(cc, tested, limit);
        self.b.ins().brif(stays, header, &block_args(&next), exit, &[]);
        self.b.switch_to_block(exit);
        let [a, b] = [tested, params[1]].map(|value| self.resize(value, I64, true));
        self.b.ins().bxor(a, b)
    }

    /// A condition and a value that have just come through a join.
    fn tagged(&mut self, locals: &Locals, sum: Value) -> (Value, Value) {
        let first = self.test_bit(sum);
        let ((arm, _), (join, params)) = (self.block(&[]), self.block(&[I8, I64]));
        let tag = |g: &mut Self, value| match g.rng.u32(..4) {
            0 => first,
            1 => g.test_bit(value),
            _ => {
                let constant = g.pick(&[0, 1, 1, 0x80]);
                g.b.ins().iconst(I8, constant)
            }
        };
        let args = block_args(&[tag(self, sum), sum]);
        if self.rng.bool() {
            self.b.ins().brif(first, arm, &[], join, &args);
        } else {
            self.b.ins().brif(first, join, &args, arm, &[]);
        }
        self.b.switch_to_block(arm);
        let value = self.update_locals(locals, sum);
        let args = block_args(&[tag(self, value), value]);
        self.b.ins().jump(join, &args);
        self.b.switch_to_block(join);
        let item = if self.rng.bool() { params[1] } else { self.b.ins().iadd(params[1], sum) };
        if self.rng.bool() {
            return (params[0], item);
        }
        let (cc, one) = (self.pick(IntCC::all()), self.b.ins().iconst(I8, 1));
        (self.b.ins().icmp(cc, params[0], one), item)
    }

    fn test_bit(&mut self, value: Value) -> Value {
        let mask = 1 << self.rng.u32(..5);
        let (bit, zero) =
            (self.with_constant(Opcode::Band, value, mask), self.b.ins().iconst(I64, 0));
        self.b.ins().icmp(IntCC::Equal, bit, zero)
    }

    fn update_locals(&mut self, locals: &Locals, mut sum: Value) -> Value {
        for _ in 0..self.rng.u32(..3) {
            let field = self.rng.usize(..locals.types.len());
            let value = self.read_local(locals, field);
            sum = self.b.ins().iadd(sum, value);
            let field = if self.rng.bool() { field } else { self.rng.usize(..locals.types.len()) };
            let (flags, offset) = (MemFlagsData::trusted(), 8 * field as i32);
            match self.rng.u32(..24) {
                0 => _ = self.b.ins().istore8(flags, sum, locals.base, offset),
                1 | 2 => {
                    let step = self.with_constant(Opcode::Band, sum, 8);
                    let address = self.b.ins().iadd(locals.base, step);
                    if self.rng.bool() {
                        self.b.ins().istore8(flags, sum, address, 0);
                    } else {
                        let byte = self.b.ins().uload8(I64, flags, address, 0);
                        sum = self.b.ins().bxor(sum, byte);
                    }
                }
                3 => {
                    let (bits, code) =
                        (self.with_constant(Opcode::Band, sum, 15), self.trap_code());
                    self.b.ins().trapz(bits, code);
                }
                4..=9 => {}
                _ => {
                    let value = self.resize(sum, locals.types[field], true);
                    self.b.ins().store(flags, value, locals.base, offset);
                }
            }
        }
        sum
    }

    /// As an `i64`.
    fn read_local(&mut self, locals: &Locals, field: usize) -> Value {
        let (ty, flags, offset) = (locals.types[field], MemFlagsData::trusted(), 8 * field as i32);
        let value = if [I32, I64].contains(&ty) && self.one_in(8) {
            let float =
                self.b.ins().load(if ty == I32 { F32 } else { F64 }, flags, locals.base, offset);
            self.b.ins().bitcast(ty, MemFlagsData::new(), float)
        } else {
            self.b.ins().load(ty, flags, locals.base, offset)
        };
        let signed = self.rng.bool();
        self.resize(value, I64, signed)
    }
}
