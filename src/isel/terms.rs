//! The plainer extern terms of `isle/lower/prelude.isle`, where each is described.

use regalloc2::RegClass;

use super::arguments::Start;
use super::{Lowering, Select};
use crate::ir::types::F32;
use crate::ir::{Extension, Marks, StackSlot, TrapCode, Type, Value};
use crate::mir::{Condition, Exit, Memory, Op, Reg, Size, Target, class_of};

/// The registers of two results.
#[derive(Clone, Copy)]
pub(crate) struct Pair(pub Reg, pub Reg);

/// A condition, and the instruction that must directly precede its reader.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Test<I, C> {
    pub setup: Option<I>,
    pub cond: C,
}

impl<I, C> Test<I, C> {
    pub fn after(setup: I, cond: C) -> Self {
        Self { setup: Some(setup), cond }
    }
}

type TestOf<T> = Test<<T as Target>::Inst, <T as Target>::Cond>;

impl<T: Select> Lowering<'_, T> {
    pub fn pair(&self, first: Reg, second: Reg) -> Pair {
        Pair(first, second)
    }

    pub fn halves(&self, Pair(first, second): Pair) -> (Reg, Reg) {
        (first, second)
    }

    pub fn size_of(&self, ty: Type) -> Size {
        Size::of(ty)
    }

    pub fn reg_size(&self, ty: Type) -> Size {
        Size::of(ty).max(Size::S32)
    }

    pub fn outside_loops(&self) -> Option<()> {
        (self.order.depth(self.block) == 0).then_some(())
    }

    pub fn constant(&mut self, value: i64) -> Reg {
        self.emit_op_to(RegClass::Int, |dst| Op::Constant { dst, value })
    }

    pub fn float_of(&self, ty: Type, value: i64) -> i64 {
        if ty == F32 { (value as f32).to_bits().into() } else { (value as f64).to_bits() as i64 }
    }

    pub fn extend_reg(&mut self, &ext: &Extension, &from: &Size, src: Reg) -> Reg {
        if ext == Extension::None || from == Size::S64 {
            return src;
        }
        self.emit_op_to(RegClass::Int, |dst| Op::Extend { dst, src, ext, from })
    }

    pub fn is_unwanted(&self, value: Value) -> Option<()> {
        (!self.is_wanted(value)).then_some(())
    }

    pub fn divides_by_nonzero(&self) -> Option<()> {
        self.func.marks(self.root).has_any(Marks::NONZERO_DIVISOR).then_some(())
    }

    pub fn quotient_fits(&self) -> Option<()> {
        self.func.marks(self.root).has_any(Marks::QUOTIENT_FITS).then_some(())
    }

    pub fn adds_unread_bits(&self, extend: Value) -> Option<()> {
        self.func.marks(extend).has_any(Marks::UNREAD_UPPER_BITS).then_some(())
    }

    pub fn load_reg(&mut self, ty: Type, ext: &Extension, mem: Memory) -> Reg {
        let signed = *ext == Extension::Sign && mem.size < Size::S64;
        self.emit_op_to(class_of(ty), |dst| Op::Load { dst, mem, signed })
    }

    pub fn store_reg(&mut self, src: Reg, mem: Memory) {
        self.emit_op(Op::Store { src, mem });
    }

    pub fn slot_address(&mut self, slot: StackSlot, offset: i64) -> Reg {
        let base = self.slot_base(slot);
        self.address_of(Start(base, offset as i32))
    }

    pub fn invert(&self, test: TestOf<T>) -> TestOf<T> {
        Test { cond: test.cond.invert(), ..test }
    }

    /// Emits the comparison. The caller emits the reader of the condition next.
    pub fn commit(&mut self, test: TestOf<T>) -> T::Cond {
        if let Some(setup) = test.setup {
            self.emit(setup);
        }
        test.cond
    }

    pub fn branch(&mut self, test: TestOf<T>) {
        let cond = self.commit(test);
        self.lower_fork(Exit::Branch(cond));
    }

    pub fn branch_table(&mut self, index: Reg) {
        let temps = [self.temp(RegClass::Int), self.temp(RegClass::Int)];
        self.lower_fork(Exit::Table { index, temps, entries: self.func.table(self.root).into() });
    }

    pub fn trap_if(&mut self, test: TestOf<T>, code: TrapCode) {
        let cond = self.commit(test);
        self.emit_op(Op::TrapIf { cond, code });
    }

    pub fn trap_always(&mut self, code: TrapCode) {
        self.end_block(Exit::Trap(code));
    }
}
