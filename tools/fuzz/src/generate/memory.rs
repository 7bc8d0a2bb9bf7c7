//! Addresses, and the loads and stores that use them.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F32, F64, I8, I16, I32, I64};
use cranelift_codegen::ir::{
    Endianness, Inst, InstBuilder, MemFlags, MemFlagsData, Opcode, Type, Value,
};

use super::bounds::Index;
use super::{Generator, HOME, Input};

#[derive(Clone, Copy)]
pub struct Place {
    pub address: Value,
    pub offset: i32,
    /// The parameter that must be aimed for the place to be in the data.
    pointer: Option<usize>,
}

impl Place {
    pub fn at(address: Value) -> Self {
        Self { address, offset: 0, pointer: None }
    }

    pub fn plus(self, bytes: i32) -> Self {
        Self { offset: self.offset.saturating_add(bytes), ..self }
    }
}

/// An array whose elements are `stride` bytes apart.
#[derive(Clone, Copy)]
pub struct Array {
    start: Place,
    stride: i128,
}

/// At the edges of the targets' displacements.
const OFFSETS: &[i32] = &[
    -257,
    -256,
    -8,
    -1,
    1,
    127,
    128,
    255,
    256,
    504,
    4095,
    4096,
    16380,
    32760,
    32768,
    1 << 24,
    i32::MAX - 4,
    i32::MAX,
    i32::MIN,
];

impl Generator<'_> {
    /// A new array, if the function may have another parameter.
    pub(super) fn array(&mut self, ty: Type) -> Option<Array> {
        let pointer = Some(self.inputs.len());
        let address = self.parameter(I64, Input::Pointer)?;
        let stride = match self.rng.u32(..16) {
            0..=8 => ty.bytes().into(),
            9 => 1 << self.rng.u32(..64),
            _ => self.pick(&[1, 1, 2, 4, 8, 16, 3, 5, 9, 12, 24, -1, -4]),
        };
        let offset = if self.one_in(3) { self.pick(OFFSETS) } else { self.pick(&[0, 0, 0, 4, 16]) };
        Some(Array { start: Place { address, offset, pointer }, stride })
    }

    pub(super) fn element(&mut self, Array { start, stride }: Array, index: Index) -> Place {
        let mut wide = self.extended(index);
        if self.one_in(8) {
            let offset = self.pick(OFFSETS);
            wide = self.displaced(wide, offset.into());
        }
        let scaled = self.scaled(wide, stride);
        let op = if self.one_in(24) { Opcode::Isub } else { Opcode::Iadd };
        let mut address = self.binary(op, start.address, scaled);
        match self.rng.u32(..24) {
            0 => address = self.binary(Opcode::Iadd, address, wide),
            1..=3 => {
                let (op, offset) = (self.pick(&[Opcode::Iadd, Opcode::Isub]), self.pick(OFFSETS));
                address = self.with_constant(op, address, offset.into());
            }
            4 => {
                let twin = self.extended(Index { signed: !index.signed, ..index });
                address = self.binary(Opcode::Iadd, address, twin);
            }
            _ => {}
        }
        Place { address, ..start }
    }

    /// A place close to `home`.
    pub(super) fn nearby(&mut self, ty: Type) -> Place {
        let mut address = if self.one_in(8) { self.constant(I64, HOME.into()) } else { self.home };
        if self.one_in(3) {
            address = self.within(address, 3, ty);
        }
        if self.one_in(24) {
            let (x, bound) = (self.known(I32), self.constant(I32, -9));
            let (outside, null) =
                (self.b.ins().icmp(IntCC::UnsignedGreaterThan, x, bound), self.constant(I64, 0));
            address = self.b.ins().select_spectre_guard(outside, null, address);
        }
        let step = if self.one_in(4) { 1 } else { ty.bytes() as i32 };
        Place { address, offset: step * self.rng.i32(0..6), pointer: None }
    }

    /// The address of one of the elements up to `mask`.
    pub(super) fn within(&mut self, base: Value, mask: i128, ty: Type) -> Value {
        let index_type = self.int_type();
        let index = self.known(index_type);
        let masked = self.with_constant(Opcode::Band, index, mask);
        let wide = self.convert(masked, I64);
        let scaled = self.scaled(wide, ty.bytes().into());
        self.binary(Opcode::Iadd, base, scaled)
    }

    /// A place for a `ty`, which often overlaps an earlier one.
    pub(super) fn place(&mut self, ty: Type) -> Place {
        let earlier = self.rng.choice(&self.scope.places).copied();
        self.depth += 1;
        let place = match (self.rng.u32(..8), earlier) {
            (0 | 1, Some(place)) => {
                place.plus(self.pick(&[0, 0, 1, ty.bytes() as i32, ty.bytes() as i32]))
            }
            (2..=4, _)
                if self.depth < 4
                    && let Some(array) = self.array(ty) =>
            {
                if self.one_in(3) {
                    array.start
                } else {
                    let index = self.index();
                    self.element(array, index)
                }
            }
            _ => self.nearby(ty),
        };
        self.depth -= 1;
        self.scope.places.push(place);
        place
    }

    pub(super) fn flags(&mut self) -> MemFlags {
        let code = (!self.rng.bool()).then(|| self.trap_code());
        let flags =
            code.map_or(MemFlagsData::new(), |code| MemFlagsData::new().with_trap_code(Some(code)));
        self.b.func.dfg.mem_flags.insert_unchecked(flags)
    }

    /// The flags, now and then made big-endian if an access of the type can be.
    fn in_some_order(&mut self, flags: MemFlags, stored: Type) -> MemFlags {
        let is_scalar = matches!(stored, I8 | I16 | I32 | I64 | F32 | F64);
        if !self.mixes_byte_orders || !is_scalar || !self.one_in(3) {
            return flags;
        }
        let table = &mut self.b.func.dfg.mem_flags;
        table.insert_unchecked(table[flags].with_endianness(Endianness::Big))
    }

    pub(super) fn note_access(&mut self, inst: Inst, place: Place) {
        self.pointers.extend(place.pointer.map(|pointer| (inst, pointer)));
    }

    /// Loads an integer or float of type `stored`, as a `ty`.
    pub(super) fn load_as(&mut self, place: Place, stored: Type, ty: Type, signed: bool) -> Value {
        use Opcode::*;
        let op = match (stored, signed) {
            _ if stored == ty || self.rng.bool() => Load,
            (I8, false) => Uload8,
            (I8, true) => Sload8,
            (I16, false) => Uload16,
            (I16, true) => Sload16,
            (_, false) => Uload32,
            (_, true) => Sload32,
        };
        let flags = self.flags();
        let flags = self.in_some_order(flags, stored);
        let (inst, dfg) = self.b.ins().Load(
            op,
            if op == Load { stored } else { ty },
            flags,
            place.offset.into(),
            place.address,
        );
        let value = dfg.first_result(inst);
        self.note_access(inst, place);
        self.resize(value, ty, signed)
    }

    /// Stores the low part of `value` that is a `stored`.
    fn store_as(&mut self, place: Place, stored: Type, mut value: Value, flags: MemFlags) {
        let op = match stored {
            _ if stored == self.type_of(value) || self.rng.bool() => {
                value = self.resize(value, stored, false);
                Opcode::Store
            }
            I8 => Opcode::Istore8,
            I16 => Opcode::Istore16,
            _ => Opcode::Istore32,
        };
        let (ty, flags) = (self.type_of(value), self.in_some_order(flags, stored));
        let (inst, _) =
            self.b.ins().Store(op, ty, flags, place.offset.into(), value, place.address);
        self.note_access(inst, place);
    }

    /// `ty`, or now and then a narrower integer type.
    fn stored_type(&mut self, ty: Type) -> Type {
        let narrow = self.pick(&[I8, I16, I32]);
        if ty.is_int() && narrow.bits() < ty.bits() && self.one_in(3) { narrow } else { ty }
    }

    pub(super) fn load(&mut self, place: Place, ty: Type) -> Value {
        let (stored, signed) = (self.stored_type(ty), self.rng.bool());
        self.load_as(place, stored, ty, signed)
    }

    pub(super) fn store(&mut self, place: Place, value: Value) {
        let (stored, flags) = (self.stored_type(self.type_of(value)), self.flags());
        self.store_as(place, stored, value, flags);
    }

    pub(super) fn load_whole(&mut self, ty: Type) -> Value {
        let place = self.place(ty);
        self.load_as(place, ty, ty, false)
    }

    pub(super) fn store_whole(&mut self, place: Place, value: Value) {
        let flags = self.flags();
        self.store_as(place, self.type_of(value), value, flags);
    }

    /// Now and then, something that no access to `place` may be moved across.
    pub(super) fn obstacle(&mut self, place: Place, one_in: u32) {
        if !self.one_in(one_in) {
            return;
        }
        let ty = self.int_type();
        let other = if self.rng.bool() { place } else { self.nearby(ty) };
        match self.rng.u32(..7) {
            0 => self.call(),
            6 => self.atomic(),
            1 => {
                let (x, code) = (self.fresh(ty, vec![0, 1, 1, 1, 1]), self.trap_code());
                self.b.ins().trapz(x, code);
            }
            2 => {
                let value = self.load(other, ty);
                self.keep(value);
            }
            _ => {
                let value = self.known(ty);
                self.store(other, value);
            }
        }
    }

    pub(super) fn loaded(&mut self, ty: Type) -> Value {
        let place = self.place(ty);
        let value = self.load(place, ty);
        self.obstacle(place, 8);
        self.leak(value)
    }

    pub(super) fn any_store(&mut self) {
        let value = match (self.rng.u32(..4), self.any_type()) {
            (0, ty) => self.edge_constant(ty),
            (1, ty) if self.rng.bool() => self.constant(ty, 0),
            _ => self.expression(),
        };
        let place = self.place(self.type_of(value));
        self.store(place, value);
    }

    /// A load, a store, or both at one address.
    pub(super) fn access(&mut self, place: Place, ty: Type) {
        use Opcode::*;
        match self.rng.u32(..5) {
            0 => {
                let value = self.known(ty);
                self.store(place, value);
            }
            1 if ty.is_int() => {
                let operand = if self.rng.bool() { self.known(ty) } else { self.edge_constant(ty) };
                let (stored, flags) = (self.stored_type(ty), self.flags());
                let (inst, dfg) =
                    self.b.ins().Load(Load, stored, flags, place.offset.into(), place.address);
                let old = dfg.first_result(inst);
                self.note_access(inst, place);
                self.leak(old);
                self.obstacle(place, 8);
                let (op, old) =
                    (self.pick(&[Iadd, Isub, Band, Bor, Bxor, Imul]), self.convert(old, ty));
                let new = if self.one_in(6) {
                    self.binary(op, operand, old)
                } else {
                    self.binary(op, old, operand)
                };
                self.leak(new);
                let flags = if self.one_in(8) { self.flags() } else { flags };
                let place = if self.one_in(12) { place.plus(1) } else { place };
                self.store_as(place, stored, new, flags);
            }
            _ => {
                let value = self.load(place, ty);
                self.keep(value);
            }
        }
    }

    /// Accesses to neighbouring elements of one or two arrays.
    pub(super) fn stencil(&mut self, index: Index) {
        let ty = self.any_type();
        for _ in 0..self.pick(&[1, 1, 1, 2]) {
            let Some(array) = self.array(ty) else { break };
            for &step in self.pick::<&[i128]>(&[
                &[0],
                &[0],
                &[-1, 0],
                &[0, 1],
                &[-1, 0, 1],
                &[-3, -2, -1, 0],
            ]) {
                let place = self.element(array, Index { offset: index.offset + step, ..index });
                self.access(place, ty);
            }
        }
    }

    /// Loads, or stores, of adjacent values.
    pub(super) fn pair(&mut self) {
        let (ty, signed, loads) = (self.any_type(), self.rng.bool(), self.rng.bool());
        let (stored, place) = (self.stored_type(ty), self.place(ty));
        let step = self.pick(&[1, 1, -1]) * stored.bytes() as i32;
        let mut values =
            Vec::from_iter((0..self.rng.u32(2..=4)).map(|_| (!loads).then(|| self.known(ty))));
        for (value, at) in values.iter_mut().zip(0..) {
            let (place, flags, signed) =
                (place.plus(at * step), self.flags(), signed != self.one_in(12));
            match *value {
                Some(value) => self.store_as(place, stored, value, flags),
                None => *value = Some(self.load_as(place, stored, ty, signed)),
            }
            self.obstacle(place, 10);
        }
        values.into_iter().flatten().filter(|_| loads).for_each(|value| self.keep(value));
    }

    /// A type, the type of its pieces, and for each piece its place and its shift. They come in
    /// either byte order, and now and then do not quite fit together.
    fn pieces(&mut self) -> (Type, Type, Vec<(Place, i128)>) {
        let (ty, piece) = self.pick(&[
            (I16, I8),
            (I32, I8),
            (I32, I8),
            (I64, I8),
            (I32, I16),
            (I64, I16),
            (I64, I32),
        ]);
        let most = (ty.bytes() / piece.bytes()) as i32;
        let (count, reversed) =
            (self.pick(&[most, most, 2, most.min(4), most.min(3)]), self.one_in(3));
        let (place, size) = (self.place(ty), piece.bytes() as i32);
        let mut pieces = Vec::from_iter((0..count).map(|at| {
            let shift = 8 * size * if reversed { count - 1 - at } else { at };
            (
                place.plus(at * size + i32::from(self.one_in(40))),
                i128::from(shift + 8 * i32::from(self.one_in(40))),
            )
        }));
        if self.one_in(3) {
            self.rng.shuffle(&mut pieces);
        }
        (ty, piece, pieces)
    }

    pub(super) fn gather(&mut self) {
        let (ty, piece, pieces) = self.pieces();
        let (op, top) = (
            self.pick(&[Opcode::Bor, Opcode::Bor, Opcode::Iadd, Opcode::Bxor]),
            pieces.iter().map(|piece| piece.1).max(),
        );
        let mut whole = None;
        for (place, shift) in pieces {
            let signed = self.one_in(if Some(shift) == top { 3 } else { 30 });
            // A type on the way may cut off the piece, or the copies of its sign.
            let between = Some(self.pick(&[I16, I32]))
                .filter(|between| between.bits() > piece.bits() && between.bits() < ty.bits())
                .filter(|_| self.one_in(3));
            let mut value = self.load_as(place, piece, between.unwrap_or(ty), signed);
            if self.rng.bool() {
                value = self.resize(value, ty, false);
            }
            if shift != 0 {
                value = self.with_constant(Opcode::Ishl, value, shift);
            }
            let value = self.resize(value, ty, false);
            self.obstacle(place, 24);
            whole = Some(whole.map_or(value, |whole| self.binary(op, whole, value)));
        }
        whole.into_iter().for_each(|whole| self.keep(whole));
    }

    pub(super) fn scatter(&mut self) {
        let (ty, piece, pieces) = self.pieces();
        let (whole, constants) = (self.operand(ty), self.one_in(5));
        for (place, shift) in pieces {
            let op = self.pick(&[Opcode::Ushr, Opcode::Ushr, Opcode::Sshr]);
            let value = match shift {
                _ if constants => self.edge_constant(ty),
                0 => whole,
                _ => self.with_constant(op, whole, shift),
            };
            let flags = self.flags();
            self.store_as(place, piece, value, flags);
            self.obstacle(place, 24);
        }
    }

    /// Copies pieces, one by one or with all the loads first. Now and then they overlap their copy.
    pub(super) fn copy(&mut self) {
        let (ty, piece, pieces) = self.pieces();
        let from = pieces[0].0;
        let to = match self.rng.u32(..4) {
            0 => self.place(ty),
            1 => from.plus(self.rng.i32(-8..=8)),
            // Only the running code knows how close the two are.
            _ => Place { address: self.within(from.address, 3, piece), ..from },
        };
        let group = if self.one_in(3) { pieces.len() } else { 1 };
        for pieces in pieces.chunks(group) {
            let loads = pieces.iter().map(|&(place, _)| self.load_as(place, piece, piece, false));
            for (value, &(place, _)) in Vec::from_iter(loads).into_iter().zip(pieces) {
                self.store_whole(to.plus(place.offset - from.offset), value);
                self.obstacle(place, 24);
            }
        }
    }
}
