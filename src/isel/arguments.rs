//! Moves values to and from the places that a convention gives them.
//!
//! A `sext` or `uext` in a signature is a duty when we pass the value, and never a fact when we
//! receive it: C compilers extend to 32 bits only, or not at all.

use regalloc2::RegClass;
use smallvec::{SmallVec, smallvec};

use super::values::ValueRegs;
use super::{Lowering, Select};
use crate::ir::types::I64;
use crate::ir::{AbiParam, ArgumentPurpose, Extension, Prelude, Signature, Type, Value, is_word};
use crate::mir::{
    Area, Base, Convention, Exit, Fixed, Location, Locations, Memory, Op, Passing, Reg, Size,
    class_of, returns_of,
};

/// The registers of a list of values, an i128 having two.
pub(super) type Regs = SmallVec<[Reg; 8]>;

/// Where some stack arguments or results start.
#[derive(Clone, Copy)]
pub(super) struct Start(pub Base, pub i32);

impl Start {
    pub const INCOMING: Self = Self(Base::Frame(Area::Incoming), 0);
    pub const OUTGOING: Self = Self(Base::Frame(Area::Outgoing), 0);

    pub fn plus(self, offset: i32) -> Self {
        Self(self.0, self.1 + offset)
    }

    pub fn memory(self, size: Size) -> Memory {
        Memory::at(self.0, self.1, size)
    }
}

/// What it takes to receive values: the registers that some arrive in, and then the loads of the
/// rest.
pub(super) struct Arrivals<T: Select> {
    start: Start,
    pub fixed: SmallVec<[Fixed; 6]>,
    pub then: Vec<Op<T>>,
}

impl<T: Select> Arrivals<T> {
    pub fn at(start: Start) -> Self {
        Self { start, fixed: SmallVec::new(), then: Vec::new() }
    }

    fn take(&mut self, dst: Reg, ty: Type, location: Location) {
        match location {
            Location::Reg(preg) => self.fixed.push((dst, preg)),
            Location::Stack(offset, slot) => {
                // Four bytes are the cheapest load into a float register.
                let least = if ty.is_int() { Size::S8 } else { Size::S32.min(slot) };
                let mem = self.start.plus(offset).memory(Size::of(ty).max(least));
                self.then.push(Op::Load { dst, mem, signed: false });
            }
        }
    }
}

impl<T: Select> Lowering<'_, T> {
    pub(super) fn convention(&self, signature: &Signature) -> Convention {
        self.target.convention(signature.call_conv).expect("the convention was found supported")
    }

    pub(super) fn prepare_return_area(&mut self) {
        let signature = &self.func.signature;
        if self.convention(signature).returns_on_stack(signature) {
            self.return_area = Some(self.temp(RegClass::Int));
        }
    }

    /// Defines the parameters of the entry block that anyone asked for.
    pub(super) fn receive_arguments(&mut self) {
        let func = self.func;
        let assignment = self.convention(&func.signature).assign(&func.signature);
        let mut arrivals = Arrivals::at(Start::INCOMING);
        if let Some((pointer, location)) = self.return_area.zip(assignment.return_area) {
            arrivals.take(pointer, I64, location);
        }
        for (&param, &passing) in func.params(self.block).iter().zip(&assignment.args.of) {
            if self.is_wanted(param) {
                let regs = self.receive(self.value_type(param), passing, &mut arrivals);
                self.define_regs(param, &regs);
            }
        }
        self.emit_op(Op::Arguments(arrivals.fixed.as_slice().into()));
        arrivals.then.into_iter().for_each(|op| self.emit_op(op));
    }

    pub(super) fn receive(&mut self, ty: Type, how: Passing, to: &mut Arrivals<T>) -> ValueRegs {
        match how {
            Passing::Whole(location) => smallvec![self.take(ty, location, to)],
            Passing::Halves(halves) => halves.map(|half| self.take(I64, half, to)).into(),
            Passing::Reference { pointer, .. } => {
                let mem = Memory::at(Base::Reg(self.take(I64, pointer, to)), 0, Size::S128);
                let dst = self.temp(RegClass::Float);
                to.then.push(Op::Load { dst, mem, signed: false });
                smallvec![dst]
            }
            Passing::Struct { offset, .. } => {
                let dst = self.temp(RegClass::Int);
                to.then.push(Op::Address { dst, mem: to.start.plus(offset).memory(Size::S8) });
                smallvec![dst]
            }
        }
    }

    fn take(&mut self, ty: Type, location: Location, to: &mut Arrivals<T>) -> Reg {
        let dst = self.temp(class_of(ty));
        to.take(dst, ty, location);
        dst
    }

    pub(super) fn lower_return(&mut self) {
        let func = self.func;
        let assignment = self.convention(&func.signature).assign(&func.signature);
        self.keep_vmctx();
        let pointer = func.special_param(ArgumentPurpose::StructReturn);
        let values = pointer.into_iter().chain(func.args(self.root));
        let regs = self.outgoing(returns_of(&func.signature), values);
        let start = Start(self.return_area.map_or(Base::None, Base::Reg), 0);
        let fixed = self.hand_over(&regs, &assignment.results, start);
        self.end_block(Exit::Return(fixed.as_slice().into()));
    }

    /// The registers of values that leave the function, extended as their parameters say.
    pub(super) fn outgoing(
        &mut self,
        params: &[AbiParam],
        values: impl IntoIterator<Item = Value>,
    ) -> Regs {
        let mut regs = Regs::new();
        for (param, value) in params.iter().zip(values) {
            let ty = param.value_type;
            let ext = if is_word(ty) { param.extension } else { Extension::None };
            if ext == Extension::None {
                self.push_regs(value, &mut regs);
            } else if self.can_extend_load(&ext, value).is_some() {
                regs.push(self.extend_load(&ext, value));
            } else {
                let reg = self.reg(value);
                regs.push(self.extend_reg(&ext, &Size::of(ty), reg));
            }
        }
        regs
    }

    /// Stores the values that go on the stack, and pairs the rest with their registers. Structs are
    /// left to the caller.
    pub(super) fn hand_over(
        &mut self,
        regs: &[Reg],
        to: &Locations,
        start: Start,
    ) -> SmallVec<[Fixed; 6]> {
        let mut fixed = SmallVec::new();
        let mut put = |cx: &mut Self, reg, location| fixed.extend(cx.put(reg, location, start));
        for (passing, regs) in with_regs(to, regs) {
            match passing {
                Passing::Whole(location) => put(self, regs[0], location),
                Passing::Halves([low, high]) => {
                    put(self, regs[0], low);
                    put(self, regs[1], high);
                }
                Passing::Reference { pointer, copy } => {
                    self.store_reg(regs[0], start.plus(copy).memory(Size::S128));
                    let address = self.address_of(start.plus(copy));
                    put(self, address, pointer);
                }
                Passing::Struct { .. } => {}
            }
        }
        fixed
    }

    /// Stores the value, or pairs it with its register.
    pub(super) fn put(&mut self, reg: Reg, location: Location, start: Start) -> Option<Fixed> {
        match location {
            Location::Reg(preg) => return Some((reg, preg)),
            Location::Stack(offset, size) => self.store_reg(reg, start.plus(offset).memory(size)),
        }
        None
    }

    pub(super) fn address_of(&mut self, start: Start) -> Reg {
        match start {
            Start(Base::Reg(reg), 0) => reg,
            _ => {
                let mem = start.memory(Size::S8);
                self.emit_op_to(RegClass::Int, |dst| Op::Address { dst, mem })
            }
        }
    }
}

/// How each value travels, with its share of the registers.
pub(super) fn with_regs<'a>(
    locations: &'a Locations,
    mut regs: &'a [Reg],
) -> impl Iterator<Item = (Passing, &'a [Reg])> {
    locations.of.iter().map(move |&passing| {
        let own;
        (own, regs) = regs.split_at(if let Passing::Halves(_) = passing { 2 } else { 1 });
        (passing, own)
    })
}
