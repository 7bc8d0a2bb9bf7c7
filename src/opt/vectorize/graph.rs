//! What one trip computes, without branches, and how narrow the lanes of each value can be.
//!
//! Every range here follows from data flow alone, so it holds on a mispredicted path too.

use std::ops::Index;

use rustc_hash::FxHashMap;

use crate::analysis::facts::Fact;
use crate::ir::types::I64;
use crate::ir::{Extension, FloatCC, IntCC, Opcode, Type, Value};
use crate::opt::VectorUnit;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Id(u32);

/// A *mask* is an `i64` that is -1 or 0.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Expr {
    /// The bits of an integer or a float.
    Constant(i64),
    Invariant(Value),
    /// The mask of an invariant that is not zero.
    Flag(Value),
    /// A value that moves by this step.
    Counter(Value, i64),
    /// The bytes of this stream.
    Load(usize),
    /// A parameter of the header that is no counter.
    Carried(Value),

    Extend(Extension, Id),
    Truncate(Id),
    /// The nearest number that the type holds, read as the extension says, to a signed one.
    Saturate(Extension, Id),
    /// A bitcast, or a conversion between two floats or between a float and 32 bits.
    Convert(Opcode, Id),
    Unary(Opcode, Id),
    Binary(Opcode, Id, Id),
    Fma(Id, Id, Id),
    /// By a count that stays the same, and is less than the width if it is a constant.
    Shift(Opcode, Id, Count),
    /// The greater less the lesser.
    Distance(Id, Id),

    Compare(IntCC, Id, Id),
    CompareFloats(FloatCC, Id, Id),
    /// 1 or 0, by a mask.
    Bit(Id),
    Select(Id, Id, Id),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Count {
    Constant(u32),
    Invariant(Value),
}

#[derive(Clone, Copy)]
pub(super) struct Lane {
    pub expr: Expr,
    pub ty: Type,
    pub fact: Fact,
    /// The narrowest lanes that it is computed in, in bits. Less would lose bits that it needs, or
    /// mean narrowing its operands. That of a [`Bit`](Expr::Bit) is its mask's, and may exceed its type.
    pub floor: u32,
    /// If it needs its operands whole: how they are read in lanes of that width.
    pub reading: Option<Extension>,
    /// Whether it follows from what the last trip left.
    pub is_carried: bool,
}

pub(super) struct Graph {
    pub unit: VectorUnit,
    lanes: Vec<Lane>,
    ids: FxHashMap<(Expr, Type), Id>,
}

impl Index<Id> for Graph {
    type Output = Lane;

    fn index(&self, id: Id) -> &Lane {
        &self.lanes[id.0 as usize]
    }
}

impl Expr {
    pub fn operands(self) -> impl Iterator<Item = Id> {
        use Expr::*;
        let operands = match self {
            Constant(_) | Invariant(_) | Flag(_) | Counter(..) | Load(_) | Carried(_) => [None; 3],
            Extend(_, x)
            | Truncate(x)
            | Saturate(_, x)
            | Convert(_, x)
            | Unary(_, x)
            | Bit(x)
            | Shift(_, x, _) => [Some(x), None, None],
            Binary(_, x, y) | Distance(x, y) | Compare(_, x, y) | CompareFloats(_, x, y) => {
                [Some(x), Some(y), None]
            }
            Fma(x, y, z) | Select(x, y, z) => [Some(x), Some(y), Some(z)],
        };
        operands.into_iter().flatten()
    }

    /// Whether it is the same in every lane, and so can be made at any width.
    pub fn is_uniform(self) -> bool {
        matches!(self, Self::Constant(_) | Self::Invariant(_) | Self::Flag(_))
    }
}

impl Lane {
    /// The fewest bits of which the value is the extension.
    pub fn fit(&self, ext: Extension) -> u32 {
        [8, 16, 32].into_iter().find(|&bits| self.fact.fits(ext, bits)).unwrap_or(64)
    }

    pub fn narrowest(&self) -> u32 {
        self.fit(Extension::Zero).min(self.fit(Extension::Sign))
    }

    /// How lanes of this width, which hold it, are extended.
    pub fn extension(&self, bits: u32) -> Extension {
        debug_assert!(self.narrowest() <= bits);
        if self.fact.fits(Extension::Zero, bits) { Extension::Zero } else { Extension::Sign }
    }
}

/// The order in which a minimum, a maximum or a right shift reads its operands.
pub(super) fn order_of(op: Opcode) -> Option<Extension> {
    match op {
        Opcode::Smin | Opcode::Smax | Opcode::Sshr => Some(Extension::Sign),
        Opcode::Umin | Opcode::Umax | Opcode::Ushr => Some(Extension::Zero),
        _ => None,
    }
}

/// The same operation in this order.
pub(super) fn in_order(op: Opcode, ext: Extension) -> Opcode {
    use Opcode::*;
    let pair =
        [[Smin, Umin], [Smax, Umax], [Sshr, Ushr]].into_iter().find(|pair| pair.contains(&op));
    pair.map_or(op, |pair| pair[usize::from(ext == Extension::Zero)])
}

impl Graph {
    pub fn new(unit: VectorUnit) -> Self {
        Self { unit, lanes: Vec::with_capacity(16), ids: FxHashMap::default() }
    }

    pub fn lanes(&self) -> &[Lane] {
        &self.lanes
    }

    pub fn constant(&mut self, ty: Type, bits: i64) -> Id {
        self.add(ty, Expr::Constant(Extension::Sign.apply(ty.bits(), bits)))
    }

    pub fn as_constant(&self, id: Id) -> Option<i64> {
        match self[id].expr {
            Expr::Constant(value) if self[id].ty.is_int() => Some(value),
            _ => None,
        }
    }

    /// The expression as it is. [`idioms`](super::idioms) has the ways that look for a better one.
    pub fn add(&mut self, ty: Type, expr: Expr) -> Id {
        self.add_known(ty, expr, self.fact_of(ty, expr))
    }

    pub fn add_known(&mut self, ty: Type, expr: Expr, fact: Fact) -> Id {
        if let Some(&id) = self.ids.get(&(expr, ty)) {
            return id;
        }
        let (floor, reading) = self.floor_of(ty, expr);
        let is_carried =
            matches!(expr, Expr::Carried(_)) || expr.operands().any(|x| self[x].is_carried);
        self.lanes.push(Lane { expr, ty, fact, floor, reading, is_carried });
        *self.ids.entry((expr, ty)).or_insert(Id(self.lanes.len() as u32 - 1))
    }

    fn fact_of(&self, ty: Type, expr: Expr) -> Fact {
        let (bits, of) = (ty.bits(), |id: Id| self[id].fact);
        let either = |a, b| Fact::constant(bits, a).join(Fact::constant(bits, b));
        match expr {
            _ if !ty.is_int() => Fact::any(bits),
            Expr::Constant(value) => Fact::constant(bits, value),
            Expr::Flag(_) | Expr::Compare(..) | Expr::CompareFloats(..) => either(-1, 0),
            Expr::Bit(_) => either(0, 1),
            Expr::Extend(ext, x) => of(x).after(ext.opcode(), bits),
            Expr::Truncate(x) => of(x).after(Opcode::Ireduce, bits),
            Expr::Unary(op, x) => of(x).after(op, bits),
            Expr::Binary(op, x, y) => of(x).with(op, of(y)),
            Expr::Shift(op, x, Count::Constant(count)) => {
                of(x).with(op, Fact::constant(32, count.into()))
            }
            Expr::Select(_, x, y) => of(x).join(of(y)),
            _ => Fact::any(bits),
        }
    }

    fn floor_of(&self, ty: Type, expr: Expr) -> (u32, Option<Extension>) {
        use Opcode::{Band, Bnot, Bor, Bxor, Iabs, Iadd, Imul, Ineg, Isub};
        let (bits, widest) = (ty.bits(), expr.operands().map(|x| self[x].floor).max().unwrap_or(8));
        let least = if self.unit.computes_on_bytes { 8 } else { 16 };
        let whole = |(width, ext): (u32, Extension)| (width, Some(ext));
        let (floor, reading) =
            match expr {
                Expr::Compare(cc, x, y) => {
                    let is_ordered = !matches!(cc, IntCC::Equal | IntCC::NotEqual);
                    let is_unsigned = is_ordered && cc.unsigned() == cc;
                    whole(self.exactly(
                        &[x, y],
                        if is_unsigned { Extension::Zero } else { Extension::Sign },
                    ))
                }
                Expr::CompareFloats(..) => (widest, None),
                Expr::Bit(_) => return (widest, None),
                _ if !ty.is_int() => (bits, None),
                _ if expr.is_uniform() => (8, None),
                Expr::Extend(..) | Expr::Truncate(_) | Expr::Select(..) => (widest, None),
                Expr::Unary(Ineg | Bnot, _) | Expr::Binary(Iadd | Isub | Band | Bor | Bxor, ..) => {
                    (widest, None)
                }
                Expr::Binary(Imul, ..) => (widest.max(least), None),
                Expr::Shift(op, x, Count::Constant(count)) => {
                    let holds_count = (count + 1).next_power_of_two().max(least);
                    match order_of(op) {
                        // Zeros are the cheaper to shift in.
                        Some(_) if self[x].fact.is_nonnegative() => (
                            self[x].fit(Extension::Zero).max(widest).max(holds_count),
                            Some(Extension::Zero),
                        ),
                        Some(ext) => (self[x].fit(ext).max(widest).max(holds_count), Some(ext)),
                        None => (widest.max(holds_count), None),
                    }
                }
                Expr::Binary(op, x, y) if let Some(ext) = order_of(op) => {
                    whole(self.exactly(&[x, y], ext))
                }
                Expr::Distance(x, y) => whole(self.exactly(&[x, y], Extension::Sign)),
                Expr::Unary(Iabs, x) => {
                    (self[x].fit(Extension::Sign).max(widest), Some(Extension::Sign))
                }
                _ => (bits, Some(Extension::None)),
            };
        (floor.min(bits), reading)
    }

    /// The narrowest lanes in which the values, which have one type, keep this order. Also says how
    /// they are read there: signed where either way would do, as that compares the cheaper.
    pub fn exactly(&self, values: &[Id], order: Extension) -> (u32, Extension) {
        let most =
            |of: &dyn Fn(&Lane) -> u32| values.iter().map(|&x| of(&self[x])).max().unwrap_or(8);
        let (floor, bits) = (most(&|it| it.floor), most(&|it| it.ty.bits()));
        let width = |ext| most(&|it| it.fit(ext)).max(floor).min(bits);
        match values.iter().all(|&x| self[x].fact.is_nonnegative()) {
            true if width(Extension::Zero) < width(Extension::Sign) => {
                (width(Extension::Zero), Extension::Zero)
            }
            true => (width(Extension::Sign), Extension::Sign),
            false => (width(order), order),
        }
    }

    /// The narrowest lanes that any value is held in. A vector loop runs a whole number of such vectors.
    pub fn finest(&self) -> u32 {
        let held = self.lanes.iter().filter(|it| !it.expr.is_uniform());
        let width = |it: &Lane| match it.expr {
            Expr::Bit(_) => it.floor,
            _ => it.floor.min(it.ty.bits()),
        };
        held.map(width).min().unwrap_or(I64.bits())
    }
}
