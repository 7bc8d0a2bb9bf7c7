//! Trees of operations on integer vectors of 16, 32 and 64 bits, as far as both targets have them.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{Endianness, InstBuilder, MemFlagsData, Opcode, Value};

use super::Generator;
use Opcode::*;

const TYPES: &[Type] = &[I8X8, I8X8, I16X4, I16X4, I32X2, I32X2, I8X4, I16X2, I8X2];

impl Generator<'_> {
    pub(super) fn narrow_vectors(&mut self) {
        let (ty, height) = (self.pick(TYPES), self.rng.u32(1..=3));
        let vector = self.narrow(ty, height);
        match self.rng.u32(..6) {
            0 => {
                let lane = self.lane(ty);
                let scalar = self.b.ins().extractlane(vector, lane);
                self.keep(scalar);
            }
            1 => {
                let scalar = self.b.ins().bitcast(same_size(ty), little(), vector);
                self.keep(scalar);
            }
            2 => {
                let place = self.place(ty);
                self.store_whole(place, vector);
            }
            _ => self.scope.pending.push(vector),
        }
    }

    fn narrow(&mut self, ty: Type, height: u32) -> Value {
        let Some(below) = height.checked_sub(1) else { return self.narrow_leaf(ty) };
        let (x, lower) = (self.narrow(ty, below), self.rng.u32(..height));
        let other = |g: &mut Self| if g.one_in(4) { x } else { g.narrow(ty, lower) };
        match self.rng.u32(..12) {
            0 => {
                let op = self.pick(&[Ineg, Bnot, Iabs]);
                self.unary(op, ty, x)
            }
            1..=3 => {
                let count = if self.one_in(3) { self.known(I32) } else { self.edge_constant(I32) };
                let shifts: &[_] =
                    self.pick(&[&[Ishl][..], &[Ushr], &[Sshr], &[Ushr, Ishl], &[Ishl, Sshr]]);
                shifts.iter().fold(x, |x, &op| self.binary(op, x, count))
            }
            4 => {
                let (code, y) = (self.pick(IntCC::all()), other(self));
                self.b.ins().icmp(code, x, y)
            }
            5 => {
                let (y, z) = (other(self), other(self));
                self.b.ins().bitselect(x, y, z)
            }
            6 => {
                let (y, condition) = (other(self), self.condition());
                self.b.ins().select(condition, x, y)
            }
            _ => {
                let op =
                    self.pick(&[Iadd, Isub, Isub, Imul, Band, Bor, Bxor, Smin, Smax, Umin, Umax]);
                let y = other(self);
                self.binary(op, x, y)
            }
        }
    }

    fn narrow_leaf(&mut self, ty: Type) -> Value {
        match self.rng.u32(..8) {
            _ if self.wants_constant() => self.edge_constant(ty),
            0 => self.edge_constant(ty),
            1 => {
                let bits = self.pick(&[0, -1]);
                self.constant(ty, bits)
            }
            2 => {
                let lane = self.known(ty.lane_type());
                self.b.ins().splat(ty, lane)
            }
            3 | 4 => {
                let bits = self.known(same_size(ty));
                self.b.ins().bitcast(ty, little(), bits)
            }
            _ => self.load_whole(ty),
        }
    }
}

fn same_size(ty: Type) -> Type {
    Type::int(ty.bits() as u16).expect("a narrow vector is as large as some integer")
}

fn little() -> MemFlagsData {
    MemFlagsData::new().with_endianness(Endianness::Little)
}
