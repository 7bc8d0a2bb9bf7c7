//! A counted loop over arrays, as the vectorizer takes it or just fails to.
//!
//! Its trips are about a multiple of some vector's lanes. Its arrays overlap by small distances, or end
//! at an unmapped page. Its checks may fail midway, and a narrow counter may wrap.

use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::types::{F32, F64, I8, I16, I32, I64};
use cranelift_codegen::ir::{Block, InstBuilder, MemFlagsData, Opcode, Type, Value};
use extfold_harness::{DATA_ADDRESS, DATA_UNIT};

use super::control::block_args;
use super::elements::Trip;
use super::{Generator, Input};

/// Where the arrays lie that overlap, from `home`.
const CROWD: i64 = 0x2000;

#[derive(Clone, Copy)]
struct Array {
    ty: Type,
    /// The address of the first trip's element.
    first: Value,
    /// How many trips pass its check, if it has one.
    length: Option<Value>,
    /// Whether it has neighbours on both sides of each element.
    is_roomy: bool,
}

#[derive(Clone, Copy)]
struct Counter {
    start: Value,
    now: Value,
    step: i128,
    is_signed: bool,
}

impl Generator<'_> {
    pub(super) fn array_loop(&mut self) {
        let (ty, step) =
            (self.pick(&[I8, I16, I32, I32, I32, I32, I64, I64]), self.pick(&[1, 1, 1, -1]));
        let Some(count) = self.trip_count() else { return };
        let start = match self.rng.u32(..5) {
            0 => self.edge_constant(ty),
            1 => self.fresh(ty, vec![0, 5, 100, 120, -20, -140, 0x7ff0]),
            _ if step < 0 => self.resize(count, ty, false),
            _ => self.constant(ty, 0),
        };
        let arrays = Vec::from_iter((0..self.rng.u32(1..=3)).map(|_| self.loop_array(count, step)));
        let distance = self.resize(count, ty, false);
        let end = self.binary(if step > 0 { Opcode::Iadd } else { Opcode::Isub }, start, distance);
        let invariants = Vec::from_iter([I32, I64].map(|ty| self.known(ty)));
        let totals = Vec::from_iter((0..self.pick(&[0, 0, 1, 1, 1, 2])).map(|_| {
            let ty = self.pick(&[I8, I16, I32, I32, I32, I64, I64]);
            self.known(ty)
        }));

        let firsts = Vec::from_iter([start, arrays[0].first].into_iter().chain(totals));
        let types = Vec::from_iter(firsts.iter().map(|&value| self.type_of(value)));
        let ((header, params), (exit, results)) = (self.block(&types), self.block(&types));
        self.b.ins().jump(header, &block_args(&firsts));
        self.b.switch_to_block(header);
        let counter = Counter { start, now: params[0], step, is_signed: self.rng.bool() };
        let tests_first = !self.one_in(3);
        if tests_first {
            self.stay(counter, end, exit, &params);
        }

        let mut trip = Trip { counter: counter.now, invariants, elements: Vec::new() };
        let places = Vec::from_iter(arrays.iter().enumerate().map(|(at, &array)| {
            let walked = Some(params[1]).filter(|_| at == 0 && self.one_in(4));
            self.check_length(counter, array);
            let place = walked.unwrap_or_else(|| self.element_address(counter, array, 0));
            trip.elements.push(self.load_element(array.ty, place));
            if array.is_roomy && self.one_in(4) {
                let further = self.pick(&[-1, 1, 2]);
                let neighbour = self.element_address(counter, array, further);
                trip.elements.push(self.load_element(array.ty, neighbour));
            }
            (place, array.ty)
        }));
        let mut next = params.clone();
        for total in &mut next[2..] {
            *total = self.gather_into(&trip, *total);
        }
        for _ in 0..self.pick(if params.len() > 2 { &[0, 0, 0, 1] } else { &[1, 1, 1, 2] }) {
            let (place, ty) = self.pick(&places);
            self.store_element(&trip, place, ty);
            if self.one_in(4) {
                let (place, ty) = self.pick(&places);
                trip.elements.push(self.load_element(ty, place));
            }
        }
        next[0] = self.with_constant(Opcode::Iadd, counter.now, step);
        next[1] =
            self.with_constant(Opcode::Iadd, params[1], step * i128::from(arrays[0].ty.bytes()));
        if !tests_first {
            self.stay(Counter { now: next[0], ..counter }, end, exit, &next);
        }
        self.b.ins().jump(header, &block_args(&next));
        self.b.switch_to_block(exit);
        for (at, result) in results.into_iter().enumerate() {
            if at > 1 || self.one_in(3) {
                self.keep(result);
            }
        }
    }

    fn trip_count(&mut self) -> Option<Value> {
        let mut count = || match self.rng.u32(..16) {
            0 => self.rng.u64(1..8),
            1 => 128 + self.rng.u64(..40),
            _ => (self.rng.u64(1..=3) << self.rng.u32(1..6)).min(80) + self.rng.u64(..3) - 1,
        };
        let counts = Vec::from_iter((0..8).map(|_| count()));
        match self.one_in(8) {
            true => Some(self.constant(I64, counts[0].into())),
            false => self.parameter(I64, Input::OneOf(counts)),
        }
    }

    /// One of these numbers, which the compiler mostly cannot know.
    fn one_of(&mut self, numbers: Vec<i64>) -> Value {
        let input = Input::OneOf(numbers.iter().map(|&number| number as u64).collect());
        let param = if self.one_in(6) { None } else { self.parameter(I64, input) };
        param.unwrap_or_else(|| self.constant(I64, numbers[0].into()))
    }

    fn loop_array(&mut self, count: Value, step: i128) -> Array {
        let ty = self.pick(&[I8, I8, I8, I16, I16, I32, I32, I32, I64, F32, F64]);
        let size = i64::from(ty.bytes());
        let length = self.one_in(5).then(|| {
            let lengths = (0..6).map(|_| if self.rng.bool() { 200 } else { self.rng.i64(0..70) });
            let lengths = lengths.collect();
            self.one_of(lengths)
        });
        if self.one_in(4) {
            let used = length.map_or(count, |length| self.b.ins().umin(count, length));
            let bytes = self.with_constant(Opcode::Imul, used, -step * i128::from(size));
            let edge =
                if step > 0 { DATA_ADDRESS + DATA_UNIT as u64 } else { DATA_ADDRESS - size as u64 };
            let first = self.with_constant(Opcode::Iadd, bytes, edge.into());
            return Array { ty, first, length, is_roomy: false };
        }
        let distances = (0..8).map(|_| match self.rng.u32(..8) {
            0 | 1 => 0,
            2 => self.rng.i64(-9..10),
            3 => size * self.rng.i64(-9..10),
            4 => self.pick(&[-1, 1]) * (16 << self.rng.u32(..5)) + self.rng.i64(-2..3),
            _ => 0x600 * self.rng.i64(-2..3),
        });
        let distances = distances.map(|distance| CROWD + distance).collect();
        let distance = self.one_of(distances);
        Array { ty, first: self.b.ins().iadd(self.home, distance), length, is_roomy: true }
    }

    /// Leaves the loop once the counter has come to `end`.
    fn stay(&mut self, counter: Counter, end: Value, exit: Block, results: &[Value]) {
        let strict =
            if counter.is_signed { IntCC::SignedLessThan } else { IntCC::UnsignedLessThan };
        let (cc, end) = match self.rng.u32(..6) {
            0 | 1 => (IntCC::NotEqual, end),
            2 => (
                strict.complement().swap_args(),
                self.with_constant(Opcode::Isub, end, counter.step),
            ),
            _ => (strict, end),
        };
        let cc = if counter.step > 0 { cc } else { cc.swap_args() };
        let (body, results) = (self.block(&[]).0, block_args(results));
        if self.one_in(4) {
            let leaves = self.b.ins().icmp(cc.complement().swap_args(), end, counter.now);
            self.b.ins().brif(leaves, exit, &results, body, &[]);
        } else {
            let stays = self.b.ins().icmp(cc, counter.now, end);
            self.b.ins().brif(stays, body, &[], exit, &results);
        }
        self.b.switch_to_block(body);
    }

    /// The length may be loaded on every trip, from where a store can change it.
    fn check_length(&mut self, counter: Counter, array: Array) {
        let Some(mut length) = array.length else { return };
        if array.is_roomy && self.one_in(3) {
            let offset = (CROWD + self.pick(&[-0x1000, -8, 16, 70])) as i32;
            let byte =
                self.b.ins().uload8(I64, MemFlagsData::new().with_notrap(), self.home, offset);
            length = self.b.ins().iadd(length, byte);
        }
        let (from, to) = if counter.step > 0 {
            (counter.start, counter.now)
        } else {
            (counter.now, counter.start)
        };
        let done = self.b.ins().isub(to, from);
        let done = self.resize(done, I64, false);
        let mut passes = self.b.ins().icmp(IntCC::UnsignedLessThan, done, length);
        if self.one_in(4) {
            let (cc, bound) =
                (self.pick(IntCC::all()), self.edge_constant(self.type_of(counter.now)));
            let also = self.b.ins().icmp(cc, counter.now, bound);
            passes = self.b.ins().band(passes, also);
        }
        let code = self.trap_code();
        self.b.ins().trapz(passes, code);
    }

    fn element_address(&mut self, counter: Counter, array: Array, further: i128) -> Value {
        let is_signed = counter.is_signed != self.one_in(6);
        let index = if further == 0 {
            counter.now
        } else {
            self.with_constant(Opcode::Iadd, counter.now, further)
        };
        let [start, index] = [counter.start, index].map(|index| {
            let wide = self.resize(index, I64, is_signed);
            self.with_constant(Opcode::Imul, wide, array.ty.bytes().into())
        });
        let base = self.b.ins().isub(array.first, start);
        self.binary(Opcode::Iadd, base, index)
    }

    fn load_element(&mut self, ty: Type, place: Value) -> Value {
        let flags = MemFlagsData::new().with_notrap();
        match (ty, self.rng.u32(..8)) {
            (I8, 0) => self.b.ins().uload8(I32, flags, place, 0),
            (I16, 0) => self.b.ins().sload16(I64, flags, place, 0),
            _ => self.b.ins().load(ty, flags, place, 0),
        }
    }

    /// Now and then on each way of a branch, or on only one.
    fn store_element(&mut self, trip: &Trip, place: Value, ty: Type) {
        let store = |g: &mut Self| {
            let value = g.new_element(trip, ty);
            g.b.ins().store(MemFlagsData::new().with_notrap(), value, place, 0);
        };
        if !self.one_in(8) {
            return store(self);
        }
        let (condition, is_both) = (self.lane_condition(trip, 2), !self.one_in(8));
        let [then, otherwise, join] = [(); 3].map(|()| self.block(&[]).0);
        self.b.ins().brif(condition, then, &[], otherwise, &[]);
        for (block, stores) in [(then, true), (otherwise, is_both)] {
            self.b.switch_to_block(block);
            if stores {
                store(self);
            }
            self.b.ins().jump(join, &[]);
        }
        self.b.switch_to_block(join);
    }
}
