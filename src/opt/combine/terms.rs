//! The extern terms of `isle/combine/prelude.isle`, where each is described.

use smallvec::SmallVec;

use super::{Combiner, is_arithmetic};
use crate::analysis::facts::Known;
use crate::ir::types::{I32, I64};
use crate::ir::{Access, Endianness, Extension, IntCC, Node, Opcode, Prelude, Type, Value};
use crate::opt::address::Scaling;
use crate::opt::loads::is_malleable;

/// How deep a tree an extend is pushed through.
const MAX_TREE_DEPTH: u8 = 4;
/// How many values are searched for a recurrence, on either side of a loop's header.
const MAX_CHAIN: usize = 32;

impl Combiner<'_, '_> {
    pub fn make(&mut self, ty: Type, node: &Node) -> Value {
        self.ed.make(self.at, ty, *node)
    }

    pub fn resize(&mut self, ext: &Extension, ty: Type, x: Value) -> Value {
        self.ed.resize(self.at, *ext, ty, x)
    }

    pub fn demanded(&self, value: Value) -> i64 {
        self.ed.demand.as_ref().map_or(-1, |demand| demand.bits(value) as i64)
    }

    pub fn extends_operands(&self) -> bool {
        self.ed.can.extends_operands
    }

    pub fn same(&self, x: Value, y: Value) -> Option<()> {
        (self.ed.resolve(x) == self.ed.resolve(y)).then_some(())
    }

    pub fn is_quiet(&self, value: Value) -> Option<()> {
        is_arithmetic(self.ed.opcode(value)).then_some(())
    }

    pub fn scalar_type(&self, ty: Type) -> Option<Type> {
        self.int_type(ty).or(self.float_type(ty))
    }

    pub fn unsigned_cc(&self, cc: &IntCC) -> IntCC {
        cc.unsigned()
    }

    pub fn high_product(&mut self, x: Value, y: Value) -> Option<Extension> {
        let halves = [
            (Extension::Sign, Opcode::Smulhi, Opcode::Sshr),
            (Extension::Zero, Opcode::Umulhi, Opcode::Ushr),
        ];
        let half = self.ed.int(I64, 32);
        let find = |ty, op, x, y| self.ed.lookup(ty, Node::Binary { op, x, y });
        // One that came earlier is a shifted product by now.
        let shifted = |ext: Extension, shift| {
            let [x, y] = [x, y].map(|x| self.ed.lookup(I64, Node::Unary { op: ext.opcode(), x }));
            find(I64, shift, find(I64, Opcode::Imul, x?, y?)?, half)
        };
        let is_wanted =
            |&(ext, op, shift): &_| find(I32, op, x, y).or_else(|| shifted(ext, shift)).is_some();
        halves.into_iter().find(is_wanted).map(|(ext, ..)| ext)
    }

    pub fn pays_to_distribute(&mut self, &ext: &Extension, value: Value) -> Option<()> {
        // Where the upper half is clear, as it is after any 32-bit operation, the extend is free.
        let free = self.value_type(value) == I32 && ext == Extension::Zero;
        let inner = matches!(
            self.ed.node(value),
            Node::Unary { op: Opcode::Bnot, .. } | Node::Binary { .. } | Node::Ternary { .. }
        );
        (!free && inner && self.absorbs(ext, value, MAX_TREE_DEPTH)).then_some(())?;
        let free =
            self.value_type(value) == I32 && self.fits(&Extension::Zero, value, 31).is_some();
        (!free).then_some(())
    }

    /// Whether an extend of the value would vanish, once pushed down to its leaves.
    fn absorbs(&mut self, ext: Extension, value: Value, depth: u8) -> bool {
        use Opcode::{Band, Bor, Bxor, Iadd, Imul, Ireduce, Ishl, Isub, Select, Sextend, Uextend};
        let dies = depth > 0 && self.single_use(value).is_some();
        let merges = |inner| inner != Extension::Sign || ext == Extension::Sign;
        match self.ed.node(value) {
            Node::Int { .. } => true,
            Node::Load { order: Endianness::Little, ext: inner, .. } => merges(inner),
            Node::Unary { op: op @ (Uextend | Sextend), x } => {
                merges(Extension::of(op)) && (dies || matches!(self.ed.node(x), Node::Load { .. }))
            }
            Node::Unary { op: Opcode::Bnot, x } => dies && self.absorbs(ext, x, depth - 1),
            Node::Unary { op: Ireduce, x } => {
                self.value_type(x).bits() <= I64.bits()
                    && self.fits(&ext, x, self.value_type(value).bits().into()).is_some()
            }
            Node::Binary { op: op @ (Band | Bor | Bxor | Iadd | Isub | Imul | Ishl), x, y }
                if dies =>
            {
                (op != Ishl || self.ed.constant(y).is_some())
                    && self.absorbs(ext, y, depth - 1)
                    && self.absorbs(ext, x, depth - 1)
                    && (matches!(op, Band | Bor | Bxor) || self.no_wrap(&ext, value).is_some())
            }
            Node::Ternary { op: Select, y, z, .. } if dies => {
                self.absorbs(ext, y, depth - 1) && self.absorbs(ext, z, depth - 1)
            }
            _ => false,
        }
    }

    pub fn splits_product(&self, factor: i64) -> Option<()> {
        (factor != 0).then(|| Scaling::of(factor, self.ed.can)).filter(|it| it.is_split()).map(drop)
    }

    pub fn recurs_through(&self, result: Value, operand: Value) -> Option<()> {
        let ed = &*self.ed;
        let header = ed.flow.order.header(ed.block_of(self.at))?;
        let &latch = ed.flow.entries_and_back_edges(ed, header).1.first()?;
        let mut params = self.chain(operand).into_iter().filter_map(|value| ed.as_param(value));
        let closes = |position| self.chain(ed.argument(latch, position)).contains(&result);
        params.any(|(block, position)| block == header && closes(position)).then_some(())
    }

    /// The value and some of those that it is computed from, by plain arithmetic in this loop.
    fn chain(&self, value: Value) -> SmallVec<[Value; MAX_CHAIN]> {
        let (ed, mut next) = (&*self.ed, 0);
        let mut chain = SmallVec::from_slice(&[ed.resolve(value)]);
        while let Some(&value) = chain.get(next) {
            next += 1;
            if let Node::Unary { x: x @ y, .. } | Node::Binary { x, y, .. } = ed.node(value) {
                for operand in [x, y].map(|operand| ed.resolve(operand)) {
                    let varies = ed.flow.order.same_loop(ed.block_of(operand), ed.block_of(value));
                    if varies && chain.len() < MAX_CHAIN && !chain.contains(&operand) {
                        chain.push(operand);
                    }
                }
            }
        }
        chain
    }

    pub fn is_sextended(&mut self, x: Value) -> Option<()> {
        let node = Node::Unary { op: Opcode::Sextend, x };
        let found = |ty| self.ed.lookup(ty, node).is_some_and(|inst| self.ed.is_live(inst));
        (found(I64) || found(I32)).then_some(())
    }

    pub fn has_free_bits(&self, value: Value) -> Option<()> {
        match self.ed.node(value) {
            Node::Float { .. } => Some(()),
            Node::Unary { op: Opcode::Bitcast, x } => self.int_type(self.value_type(x)).map(drop),
            Node::Load { order: Endianness::Little, .. } => self.used_once(value),
            _ => None,
        }
    }

    pub fn is_load(&self, value: Value) -> bool {
        matches!(self.ed.node(value), Node::Load { .. })
    }

    pub fn field(&mut self, load: Value, shift: i64, ty: Type) -> Option<Access> {
        let Node::Load { order, access, .. } = self.ed.node(load) else { return None };
        let within = shift >= 0 && shift + i64::from(ty.bits()) <= access.ty.bits().into();
        if !is_malleable(order, access) || !within || shift % 8 != 0 || ty == access.ty {
            return None;
        }
        let offset = access.offset.checked_add(shift as i32 / 8)?;
        Some(Access { offset, ty, ..access })
    }

    pub fn load_field(&mut self, load: Value, ty: Type, &ext: &Extension, access: Access) -> Value {
        let at = self.ed.resolve(load);
        self.ed.insert_value(at, ty, Node::Load { order: Endianness::Little, ext, access })
    }

    pub fn reload_as(&mut self, load: Value, ty: Type) -> Value {
        let Node::Load { ext, access, .. } = self.ed.node(load) else {
            unreachable!("the rules have matched a load")
        };
        let new = self.load_field(load, ty, &Extension::None, Access { ty, ..access });
        let op = if ext == Extension::None { Opcode::Bitcast } else { ext.opcode() };
        let at = self.ed.resolve(load);
        let old = self.ed.insert_value(at, self.value_type(load), Node::Unary { op, x: new });
        self.ed.replace(load, old);
        new
    }

    pub fn exact_f32(&self, bits: i64) -> Option<i64> {
        let value = f64::from_bits(bits as u64);
        (f64::from(value as f32) == value).then(|| (value as f32).to_bits().into())
    }
}
