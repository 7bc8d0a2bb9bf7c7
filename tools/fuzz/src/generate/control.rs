//! Statements: branches, loops and returns.

use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::types::{I8, I16, I32, I64};
use cranelift_codegen::ir::{
    Block, BlockArg, InstBuilder, JumpTableData, MemFlagsData, Opcode, Type, Value,
};

use super::Generator;
use super::bounds::{Index, limits};
use super::shapes::IDENTITIES;
use crate::interpret::Nans;

/// Statements nest no deeper.
const MAX_NESTING: u32 = 2;

pub(super) fn block_args(values: &[Value]) -> Vec<BlockArg> {
    values.iter().map(|&value| value.into()).collect()
}

impl Generator<'_> {
    pub(super) fn may_nest(&self) -> bool {
        self.depth < MAX_NESTING
    }

    pub(super) fn statement(&mut self) {
        let outer = self.prefers_constants;
        self.prefers_constants |= self.one_in(10);
        self.any_statement();
        self.prefers_constants = outer;
    }

    fn any_statement(&mut self) {
        let may_nest = self.may_nest();
        match self.rng.u32(..93) {
            _ if self.nans == Nans::Canonical && self.one_in(3) => {
                let value = self.float_expression();
                self.keep(value);
            }
            0..=3 if may_nest => self.branch(),
            4..=7 if may_nest => self.counted_loop(),
            8 if may_nest => self.pressure(),
            9 if may_nest => self.address_through_join(),
            10..=16 => {
                let index = self.index();
                self.stencil(index);
            }
            17 | 18 => {
                let index = self.index();
                let wide = self.extended(index);
                self.keep(wide);
            }
            19 | 20 => self.any_store(),
            21 | 22 => {
                let ty = self.any_type();
                let place = self.place(ty);
                self.access(place, ty);
            }
            23 => self.pair(),
            24 => self.gather(),
            25 => self.scatter(),
            26 => self.stack_array(),
            27 => {
                let (condition, truth) = (self.condition(), self.rng.bool());
                self.guard(condition, truth);
            }
            28..=37 if self.callee.is_some() => self.call(),
            38..=40 => self.wide(),
            41 => self.atomic(),
            42..=45 => self.vector_statement(),
            46 => self.copy(),
            47..=49 if may_nest => self.tangle(),
            50..=55 => self.revisit(),
            56..=59 => self.repeat(),
            60 | 61 => self.repeat_guard(),
            62..=64 => self.divide(),
            65..=67 if may_nest => self.dead_code(),
            68 | 69 if may_nest => self.endless_loop(),
            70 | 71 => self.narrow_vectors(),
            72 => self.vector_statement(),
            78 if may_nest => self.throw_and_catch(),
            79 => self.collect(),
            80..=84 if may_nest => self.locals(),
            85 if may_nest => self.dispatch_loop(),
            73..=77 => {
                for _ in 0..self.rng.u32(2..=8) {
                    let value = self.instance(IDENTITIES);
                    self.keep(value);
                }
            }
            _ => {
                for _ in 0..self.rng.u32(1..=3) {
                    let value = self.expression();
                    self.keep(value);
                }
            }
        }
    }

    /// Generates code that does not dominate what follows. `end` closes its last block.
    pub(super) fn nested<T>(
        &mut self,
        body: impl FnOnce(&mut Self) -> T,
        end: impl FnOnce(&mut Self, T),
    ) {
        let outer = self.scope.clone();
        self.scope.pending.clear();
        self.depth += 1;
        let result = body(self);
        self.show_pending();
        end(self, result);
        self.depth -= 1;
        self.scope = outer;
    }

    pub(super) fn show_pending(&mut self) {
        for value in std::mem::take(&mut self.scope.pending) {
            self.show(value);
        }
    }

    pub(super) fn block(&mut self, types: &[Type]) -> (Block, Vec<Value>) {
        let block = self.b.create_block();
        if self.one_in(16) {
            self.b.set_cold_block(block);
        }
        (block, types.iter().map(|&ty| self.b.append_block_param(block, ty)).collect())
    }

    /// Goes on where the condition is `truth`. Now and then the other edge comes there too.
    pub(super) fn guard(&mut self, condition: Value, truth: bool) {
        let code = self.trap_code();
        if self.one_in(3) {
            if truth {
                self.b.ins().trapz(condition, code)
            } else {
                self.b.ins().trapnz(condition, code)
            };
            return;
        }
        let (pass, fail) = (self.block(&[]).0, self.block(&[]).0);
        let (then, otherwise) = if truth { (pass, fail) } else { (fail, pass) };
        self.b.ins().brif(condition, then, &[], otherwise, &[]);
        self.b.switch_to_block(fail);
        let tested =
            self.scope.values.last().copied().filter(|&value| self.type_of(value).is_int());
        self.nested(
            |g| {
                if let Some(value) = tested.filter(|_| g.one_in(3)) {
                    let index = g.near(value);
                    let wide = g.extended(index);
                    g.keep(wide);
                }
            },
            |g, ()| match g.rng.u32(..5) {
                0 => _ = g.b.ins().trap(code),
                1 => _ = g.b.ins().jump(pass, &[]),
                _ => g.leave(),
            },
        );
        self.b.switch_to_block(pass);
    }

    /// An index a few steps from `value`.
    fn near(&mut self, value: Value) -> Index {
        let (factor, offset) =
            (self.pick(&[1, 1, 1, 1, 1, 2, 4]), self.pick(&[0, 0, 0, 1, 1, -1, 2]));
        Index { value, factor, offset, signed: self.rng.bool() }
    }

    /// Types for block parameters, each with the type that its edges mostly cast from.
    pub(super) fn carried_types(&mut self) -> Vec<(Type, Type)> {
        let pair = |g: &mut Self| match g.any_type() {
            ty if ty.is_float() && g.rng.bool() => g.pick(&[(ty, ty.as_int()), (ty.as_int(), ty)]),
            ty if ty.is_float() => (ty, ty),
            ty => (ty, g.int_type()),
        };
        (0..self.pick(&[0, 1, 1, 1, 2, 3])).map(|_| pair(self)).collect()
    }

    fn cast(&mut self, value: Value, ty: Type, signed: bool) -> Value {
        if self.type_of(value).is_float() != ty.is_float() {
            return self.b.ins().bitcast(ty, MemFlagsData::new(), value);
        }
        let signed = signed != self.one_in(8);
        self.resize(value, ty, signed)
    }

    pub(super) fn edge_value(&mut self, (ty, source): (Type, Type), signed: bool) -> Value {
        match self.rng.u32(..8) {
            0 => self.edge_constant(ty),
            1 | 2 => self.loaded(ty),
            3 => self.operand(ty),
            4 if ty.is_int() => self.bounded(ty),
            _ => {
                let value = self.operand(source);
                self.cast(value, ty, signed)
            }
        }
    }

    /// Uses a block parameter, mostly through a cast.
    pub(super) fn use_param(&mut self, param: Value, source: Type, signed: bool) {
        match self.rng.u32(..6) {
            0 => self.keep(param),
            1 if self.type_of(param).is_int() => {
                let index = self.near(param);
                self.stencil(index);
                self.scope.values.push(param);
            }
            _ => {
                let value = self.cast(param, source, signed);
                self.keep(value);
            }
        }
    }

    /// Counts down a loop's second parameter, and leaves with all of them once that reaches zero.
    /// Returns what is left of it.
    pub(super) fn burn_fuel(&mut self, params: &[Value], exit: Block) -> Value {
        let body = self.block(&[]).0;
        let fuel = self.with_constant(Opcode::Iadd, params[1], -1);
        self.b.ins().brif(fuel, body, &[], exit, &block_args(params));
        self.b.switch_to_block(body);
        fuel
    }

    /// A `brif` or a `br_table` whose arms meet again.
    pub(super) fn branch(&mut self) {
        let (carried, signed) = (self.carried_types(), self.rng.bool());
        let types = Vec::from_iter(carried.iter().map(|pair| pair.0));
        let (join, params) = self.block(&types);
        // Some parameters get one value on every edge, or copies of it.
        let common = Vec::from_iter(types.iter().map(|&ty| match self.rng.u32(..8) {
            0 => Some(self.known(ty)),
            1 => Some(self.edge_constant(ty)),
            _ => None,
        }));
        let edge_values = |g: &mut Self| {
            Vec::from_iter(carried.iter().zip(&common).map(|(&pair, &common)| match common {
                Some(value) if g.one_in(3) => g.again(value),
                Some(value) if !g.one_in(12) => value,
                _ => g.edge_value(pair, signed),
            }))
        };
        let is_table = self.one_in(4);
        let mut targets = Vec::new();
        for _ in 0..if is_table { self.rng.usize(1..=4) } else { 2 } {
            targets.push(match self.one_in(4) {
                true => (join, block_args(&edge_values(self))),
                false => (self.block(&[]).0, Vec::new()),
            });
        }
        if is_table {
            let index = match self.rng.u32(..5) {
                0 => self.fresh(I32, vec![0, 1, 2, 3, 4, 5, 8, 11, -1]),
                3 => {
                    let (x, bias) = (self.fresh(I32, (-4..8).collect()), self.rng.i128(-3..=3));
                    self.with_constant(Opcode::Iadd, x, bias)
                }
                1 => self.fresh(I64, vec![0, 1, 2, 1 << 32, (1 << 32) + 1, -1 << 32]),
                2 => self.fresh(I8, vec![0, 1, 2, 3, -1]),
                _ => {
                    let (x, mask) = (self.operand(I32), self.pick(&[1, 3, 7]));
                    self.with_constant(Opcode::Band, x, mask)
                }
            };
            let index = self.convert(index, I32);
            let extra = Vec::from_iter(
                (0..self.rng.usize(..14)).map(|_| &targets[self.rng.usize(..targets.len())]),
            );
            let calls = Vec::from_iter(
                targets
                    .iter()
                    .chain(extra)
                    .map(|(block, args)| self.b.func.dfg.block_call(*block, args)),
            );
            let table = self.b.create_jump_table(JumpTableData::new(calls[0], &calls[1..]));
            self.b.ins().br_table(index, table);
        } else {
            let condition = self.condition();
            self.b.ins().brif(condition, targets[0].0, &targets[0].1, targets[1].0, &targets[1].1);
        }
        for (arm, _) in targets.into_iter().filter(|target| target.0 != join) {
            self.b.switch_to_block(arm);
            self.nested(
                |g| {
                    (0..g.rng.u32(..2)).for_each(|_| g.statement());
                    g.touch_any();
                    edge_values(g)
                },
                |g, args| _ = g.b.ins().jump(join, &block_args(&args)),
            );
        }
        self.b.switch_to_block(join);
        for (param, (_, source)) in params.into_iter().zip(carried) {
            self.use_param(param, source, signed);
        }
    }

    /// Both arms compute an address, mostly alike, and the access follows the join.
    fn address_through_join(&mut self) {
        let (ty, index) = (self.any_type(), self.index());
        let Some(array) = self.array(ty) else { return };
        let (condition, (join, params)) = (self.condition(), self.block(&[I64]));
        let arms = [self.block(&[]).0, self.block(&[]).0];
        self.b.ins().brif(condition, arms[0], &[], arms[1], &[]);
        let (start, mut last) = (self.rng.clone(), None);
        for arm in arms {
            self.b.switch_to_block(arm);
            let index = Index { offset: index.offset + i128::from(self.one_in(8)), ..index };
            let resumed = std::mem::replace(self.rng, start.clone());
            self.nested(
                |g| g.element(array, index),
                |g, place| {
                    g.b.ins().jump(join, &[place.address.into()]);
                    last = Some(place);
                },
            );
            *self.rng = resumed;
        }
        self.b.switch_to_block(join);
        if let Some(mut place) = last {
            place.address = params[0];
            self.access(place, ty);
        }
    }

    /// A loop of a few rounds, whose counter mostly ends at the edge of its type or crosses it.
    pub(super) fn counted_loop(&mut self) {
        use IntCC::*;
        let (ty, signed) = (self.pick(&[I8, I16, I32, I32, I32, I32, I64]), self.rng.bool());
        let step = self.pick(&[1, 1, 1, 1, 2, 3, 4, -1, -1, -2]);
        let (min, max) = limits(ty, signed != self.one_in(6));
        let span = step * self.rng.i128(1..5);
        let end = match self.rng.u32(..5) {
            0 | 1 => span.max(0),
            _ => {
                (if step > 0 { max } else { min })
                    - step.signum() * self.pick(&[0, 0, 1, 2, step.abs()])
            }
        };
        let mut code = self.pick(&[
            SignedLessThan,
            SignedLessThan,
            SignedLessThan,
            SignedLessThanOrEqual,
            NotEqual,
        ]);
        code = if signed { code } else { code.unsigned() };
        code = if step > 0 { code } else { code.swap_args() };
        let [mut first, mut limit] =
            [(end - span, vec![end, end + step]), (end, vec![end - step.signum()])].map(
                |(usual, mut likely)| {
                    likely.extend([usual; 5]);
                    if self.rng.bool() { self.constant(ty, usual) } else { self.fresh(ty, likely) }
                },
            );
        if step == 1 && (min < 0) == signed && self.one_in(4) {
            first = self.confined(ty, (end - span - 3).max(min), end - span, signed);
            let length = self.confined(ty, min.max(-2), span, signed);
            limit = self.binary(Opcode::Iadd, first, length);
        }
        let (top_tested, tests_old) = (self.rng.bool(), self.one_in(4));
        if !top_tested && self.rng.bool() {
            let enters = self.b.ins().icmp(code, first, limit);
            self.guard(enters, true);
        }

        // A second counter ends the loops that the first never would.
        let carried = self.carried_types();
        let types = [ty, I32].into_iter().chain(carried.iter().map(|pair| pair.0));
        let (header, params) = self.block(&Vec::from_iter(types));
        let (exit, results) =
            self.block(&Vec::from_iter(params.iter().map(|&param| self.type_of(param))));
        let mut args = vec![first, self.constant(I32, 7)];
        args.extend(Vec::from_iter(carried.iter().map(|&pair| self.edge_value(pair, signed))));
        self.b.ins().jump(header, &block_args(&args));
        self.b.switch_to_block(header);
        let test = |g: &mut Self, counter, stay: (Block, &[Value]), left: &[Value]| {
            let (stay_args, left) = (block_args(stay.1), block_args(left));
            if code == NotEqual && end == 0 && g.rng.bool() {
                g.b.ins().brif(counter, stay.0, &stay_args, exit, &left);
            } else if g.one_in(3) {
                let done = g.b.ins().icmp(code.complement(), counter, limit);
                g.b.ins().brif(done, exit, &left, stay.0, &stay_args);
            } else {
                let more = g.b.ins().icmp(code, counter, limit);
                g.b.ins().brif(more, stay.0, &stay_args, exit, &left);
            }
        };
        if top_tested {
            let body = self.block(&[]).0;
            test(self, params[0], (body, &[]), &params);
            self.b.switch_to_block(body);
        }
        let surely_ends =
            step.abs() == 1 && code == code.without_equal() && code != NotEqual && !tests_old;
        let mut next = params.clone();
        if !surely_ends || self.one_in(4) {
            next[1] = self.burn_fuel(&params, exit);
        }
        self.nested(
            |g| {
                g.loop_body(&mut next, &carried, signed);
                next[0] = if g.one_in(4) {
                    g.with_constant(Opcode::Isub, params[0], -step)
                } else {
                    g.with_constant(Opcode::Iadd, params[0], step)
                };
                if g.one_in(5) {
                    let wide = g.resize(next[0], I64, signed);
                    g.keep(wide);
                }
                next
            },
            |g, next| match top_tested {
                true => _ = g.b.ins().jump(header, &block_args(&next)),
                false => {
                    test(g, if tests_old { params[0] } else { next[0] }, (header, &next), &next)
                }
            },
        );
        self.b.switch_to_block(exit);
        if self.rng.bool() {
            self.use_param(results[0], I64, signed);
        }
        for (&result, (_, source)) in results[2..].iter().zip(carried) {
            self.use_param(result, source, signed);
        }
    }

    /// Uses the counter, which is first in `params`, and updates the carried values, which are last.
    pub(super) fn loop_body(
        &mut self,
        params: &mut [Value],
        carried: &[(Type, Type)],
        signed: bool,
    ) {
        use Opcode::*;
        let index = Index { signed: signed != self.one_in(5), ..self.near(params[0]) };
        // Before the counter is in scope, an expression is invariant.
        if self.one_in(3) {
            let value = self.expression();
            self.keep(value);
        }
        self.touch_any();
        self.scope.values.push(params[0]);
        if self.one_in(4) {
            let wide = self.extended(index);
            self.keep(wide);
        } else {
            self.stencil(index);
        }
        (0..self.rng.u32(..2)).for_each(|_| self.statement());
        let params = &mut params[2..];
        for (param, &(ty, source)) in params.iter_mut().zip(carried) {
            if self.one_in(6) {
                continue;
            }
            let between = if self.one_in(3) { ty } else { source };
            let mut old = self.cast(*param, between, signed);
            if between.is_int() && self.one_in(4) {
                let factor = self.pick(&[7, 17, 31, 33, 127]);
                old = self.with_constant(Imul, old, factor);
            }
            let op = if between.is_int() {
                self.pick(&[Iadd, Iadd, Isub, Imul, Bxor, Band, Umax])
            } else {
                self.pick(&[Fadd, Fmul])
            };
            let operand =
                if self.one_in(3) { self.edge_constant(between) } else { self.operand(between) };
            let new = self.binary(op, old, operand);
            *param = self.cast(new, ty, signed);
        }
        if let [a, b, ..] = params
            && self.type_of(*a) == self.type_of(*b)
        {
            std::mem::swap(a, b);
        }
    }

    /// Keeps more values alive than there are registers, and only then extends and uses them.
    fn pressure(&mut self) {
        use Opcode::*;
        let floats = self.one_in(4);
        let mut live = Vec::new();
        for at in 0..self.rng.i32(12..36) {
            let ty = if floats {
                self.pick(super::values::FLOATS)
            } else {
                self.pick(&[I8, I16, I32, I32, I32, I64])
            };
            let mut value = self.b.ins().load(ty, MemFlagsData::new(), self.home, -8 * (at + 1));
            if ty.is_int() && self.rng.bool() {
                let (op, other) = (self.pick(&[Iadd, Bxor, Isub, Sshr]), self.known(ty));
                value = self.binary(op, value, other);
                // Pure operations would sink to their users, unless something needs them now.
                self.show(value);
            }
            live.push(value);
        }
        self.depth += 1;
        self.call();
        self.statement();
        self.depth -= 1;
        self.rng.shuffle(&mut live);
        let mut sum = self.known(I64);
        for value in live {
            if floats {
                self.show(value);
                continue;
            }
            let (op, wide) = (self.pick(&[Iadd, Isub, Bxor]), self.convert(value, I64));
            sum = self.binary(op, sum, wide);
        }
        self.keep(sum);
    }
}
