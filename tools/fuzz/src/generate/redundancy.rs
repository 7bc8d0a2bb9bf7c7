//! Work that an optimizer may drop, because it was done before or its outcome is known.

use cranelift_codegen::ir::types::{I32X4, I64X2};
use cranelift_codegen::ir::{
    InstBuilder, InstBuilderBase, InstructionData, Opcode, Type, Value, ValueDef,
};

use super::Generator;
use super::bounds::limits;
use super::memory::Place;
use super::shapes::TRAPPING;
use super::values::divisor;
use crate::interpret::extend;

/// Memory that is accessed again and again, mostly as one type.
#[derive(Clone, Copy)]
pub struct Cell {
    pub place: Place,
    pub ty: Type,
}

impl Generator<'_> {
    /// Computes a value anew, with copies of some of the instructions that lead to it.
    pub(super) fn again(&mut self, value: Value) -> Value {
        let height = self.pick(&[1, 1, 2, 3, 6]);
        self.copy_of(value, height, true)
    }

    fn copy_of(&mut self, value: Value, height: u32, reloads: bool) -> Value {
        use Opcode::*;
        let ValueDef::Result(inst, index) = self.b.func.dfg.value_def(value) else { return value };
        let (mut data, ty) = (self.b.func.dfg.insts[inst], self.b.func.dfg.ctrl_typevar(inst));
        // What hides the NaNs of a vector must see the very lanes that it hides.
        let (op, reloads) = (data.opcode(), reloads && !self.type_of(value).is_vector());
        if height == 0 || op.is_call() || op.can_load() && !reloads {
            return value;
        }
        let mut args = self.b.func.dfg.inst_args(inst).to_vec();
        for arg in &mut args {
            *arg = self.copy_of(*arg, height - 1, reloads);
        }
        if matches!(op, Iadd | Imul | Band | Bor | Bxor | Smin | Umax) && self.one_in(3) {
            args.reverse();
        }
        data.arguments_mut(&mut self.b.func.dfg.value_lists).copy_from_slice(&args);
        match &mut data {
            InstructionData::Load { flags, .. } if self.rng.bool() => *flags = self.flags(),
            InstructionData::IntAddTrap { code, .. } if self.rng.bool() => *code = self.trap_code(),
            _ => {}
        }
        let (copy, dfg) = self.b.ins().build(data, ty);
        dfg.inst_results(copy)[index]
    }

    /// A value, something else, and the value again. The first may be unused, or off the path.
    pub(super) fn repeat(&mut self) {
        let first = if self.rng.bool() { self.instance(TRAPPING) } else { self.expression() };
        if !self.one_in(4) {
            self.keep(first);
        }
        self.interlude();
        let second = self.again(first);
        self.keep(second);
    }

    /// Two guards on one condition, which mostly agree.
    pub(super) fn repeat_guard(&mut self) {
        let (first, truth) = (self.condition(), self.rng.bool());
        self.guard(first, truth);
        self.interlude();
        let second = if self.rng.bool() { first } else { self.again(first) };
        let truth = truth != self.one_in(8);
        self.guard(second, truth);
    }

    fn interlude(&mut self) {
        if self.rng.bool() && self.may_nest() {
            self.depth += 1;
            self.statement();
            self.depth -= 1;
        }
    }

    /// Divides by a constant, with dividends on which an inexact reciprocal would show.
    pub(super) fn divide(&mut self) {
        use Opcode::*;
        let (ty, signed) = (self.int_type(), self.rng.bool());
        let by = extend(divisor(self.rng, ty) as u128, ty.bits(), signed);
        let (min, max) = limits(ty, signed);
        let mut likely = vec![min, max];
        for near in [min, max, max, max / 2, by, -by, self.rng.i128(min..=max)] {
            let multiple = near - near.checked_rem(by).unwrap_or(0);
            likely.extend([multiple - 1, multiple, multiple + 1]);
        }
        let x = if self.one_in(6) { self.bounded(ty) } else { self.fresh(ty, likely) };
        let [quotient, remainder] = if signed { [Sdiv, Srem] } else { [Udiv, Urem] };
        for op in self.pick::<&[_]>(&[&[quotient], &[remainder], &[quotient, remainder]]) {
            let result = self.with_constant(*op, x, by);
            self.keep(result);
        }
    }

    /// Accesses one place before, within and after other statements.
    pub(super) fn revisit(&mut self) {
        let ty = if self.one_in(10) { self.pick(&[I32X4, I64X2]) } else { self.any_type() };
        let in_slot = self.one_in(3);
        let place = if in_slot { self.variable(ty) } else { self.place(ty) };
        let cell = Cell { place, ty };
        if in_slot {
            self.overwrite(cell);
        }
        self.scope.cells.push(cell);
        for _ in 0..self.rng.u32(1..=3) {
            self.touch(cell);
            let other = self.nearby(ty.lane_type());
            self.obstacle(other, 3);
        }
        match self.rng.u32(..4) {
            0 if self.may_nest() => self.branch(),
            1 if self.may_nest() => self.counted_loop(),
            _ => {}
        }
        self.touch(cell);
    }

    /// Now and then accesses a cell that the code around has accessed.
    pub(super) fn touch_any(&mut self) {
        if let Some(&cell) = self.rng.choice(&self.scope.cells)
            && self.rng.bool()
        {
            self.touch(cell);
        }
    }

    fn touch(&mut self, Cell { mut place, ty }: Cell) {
        if self.one_in(4) {
            place.address = self.copy_of(place.address, 2, false);
        }
        match self.rng.u32(..12) {
            0..=3 => self.read(Cell { place, ty }),
            4..=7 => self.overwrite(Cell { place, ty }),
            8 | 9 => {
                let mut value = self.load_as(place, ty, ty, false);
                if ty.is_int() && self.rng.bool() {
                    value = self.with_constant(Opcode::Iadd, value, 1);
                }
                let other = self.nearby(ty.lane_type());
                self.obstacle(other, 3);
                self.store_whole(place, value);
            }
            _ => {
                let other = self.any_type();
                let part = if other.bytes() <= ty.bytes() { other } else { ty };
                let offset = self.rng.u32(..=ty.bytes() - part.bytes()) as i32;
                let part = Cell { place: place.plus(self.pick(&[0, offset])), ty: part };
                if self.rng.bool() { self.read(part) } else { self.overwrite(part) }
            }
        }
    }

    pub(super) fn read(&mut self, Cell { place, ty }: Cell) {
        let value = self.load(place, ty);
        if ty.is_vector() { self.keep_vector(value) } else { self.keep(value) }
    }

    pub(super) fn overwrite(&mut self, Cell { place, ty }: Cell) {
        let value = match self.one_in(3) {
            true => self.edge_constant(ty),
            false if ty.is_vector() => self.vector(ty, 0),
            false => self.known(ty),
        };
        self.store_whole(place, value);
    }

    /// Code that no edge leads to, or only one that is never taken. It mostly joins live code.
    pub(super) fn dead_code(&mut self) {
        let ty = self.any_type();
        let (dead, (join, params)) = (self.block(&[]).0, self.block(&[ty]));
        let live = [self.known(ty).into()];
        let tested = self.int_type();
        match self.rng.u32(..3) {
            0 => self.b.ins().jump(join, &live),
            1 => {
                let zero = self.constant(tested, 0);
                self.b.ins().brif(zero, dead, &[], join, &live)
            }
            _ => {
                let bit = 1 << self.rng.u32(..tested.bits());
                let nonzero = self.constant(tested, bit);
                self.b.ins().brif(nonzero, join, &live, dead, &[])
            }
        };
        self.b.switch_to_block(dead);
        self.nested(
            |g| {
                g.statement();
                g.operand(ty)
            },
            |g, value| match g.rng.u32(..6) {
                0 => g.leave(),
                1 => _ = g.b.ins().jump(dead, &[]),
                _ => _ = g.b.ins().jump(join, &[value.into()]),
            },
        );
        self.b.switch_to_block(join);
        self.keep(params[0]);
    }
}
