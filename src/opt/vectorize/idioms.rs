//! Adds expressions to a graph in the forms that vectors have instructions for.

use super::graph::{Count, Expr, Graph, Id};
use super::lanes::int;
use crate::analysis::facts::Fact;
use crate::ir::Extension::{self, Sign, Zero};
use crate::ir::types::I64;
use crate::ir::{IntCC, Opcode, Type};

impl Graph {
    /// `x` in another integer type.
    pub fn resize(&mut self, ext: Extension, ty: Type, x: Id) -> Id {
        let from = self[x].ty;
        match self[x].expr {
            _ if from == ty => x,
            Expr::Constant(value) => self.constant(ty, ext.apply(from.bits(), value)),
            Expr::Bit(mask) => self.add(ty, Expr::Bit(mask)),
            _ if from.bits() < ty.bits() => {
                assert!(ext != Extension::None, "an idiom that narrows must not widen");
                self.add(ty, Expr::Extend(ext, x))
            }
            _ => self.saturated(ty, x).unwrap_or_else(|| self.add(ty, Expr::Truncate(x))),
        }
    }

    /// The truncation of a value that has been clamped to just the range of the type.
    fn saturated(&mut self, ty: Type, clamped: Id) -> Option<Id> {
        let (mut x, mut low, mut high) = (clamped, i64::MIN, i64::MAX);
        while let Expr::Binary(op, inner, bound) = self[x].expr
            && let Some(bound) = self.as_constant(bound)
        {
            // A bound that lies beyond an outer one of the other kind makes the result a constant.
            match op {
                Opcode::Smin if bound >= low => high = high.min(bound),
                Opcode::Umin if bound >= low.max(0) && self[inner].fact.is_nonnegative() => {
                    high = high.min(bound)
                }
                Opcode::Smax if bound <= high => low = low.max(bound),
                _ => break,
            }
            x = inner;
        }
        let (least, most) = self[x].fact.range(Sign);
        let ext = [Zero, Sign].into_iter().find(|&ext| {
            let (min, max) = Fact::any(ty.bits()).range(ext);
            (least.max(low.into()), most.min(high.into())) == (least.max(min), most.min(max))
        })?;
        if x == clamped || self[x].fit(Sign).max(self[x].floor) > 32 || ty.bits() > 16 {
            return None;
        }
        // The sum has twice the width of its operands at least, and so is exact.
        if let Expr::Binary(op @ (Opcode::Iadd | Opcode::Isub), a, b) = self[x].expr
            && [a, b]
                .into_iter()
                .all(|it| self[it].fit(ext) <= ty.bits() && self[it].floor <= ty.bits())
        {
            let op = match (op, ext) {
                (Opcode::Iadd, Zero) => Opcode::UaddSat,
                (Opcode::Iadd, _) => Opcode::SaddSat,
                (_, Zero) => Opcode::UsubSat,
                _ => Opcode::SsubSat,
            };
            let [a, b] = [a, b].map(|it| self.resize(Extension::None, ty, it));
            return Some(self.add(ty, Expr::Binary(op, a, b)));
        }
        Some(self.add(ty, Expr::Saturate(ext, x)))
    }

    pub fn unary(&mut self, op: Opcode, x: Id) -> Id {
        let (ty, fact) = (self[x].ty, self[x].fact);
        // The difference of two values that have half its width does not wrap.
        if let (Opcode::Iabs, Expr::Binary(Opcode::Isub, a, b)) = (op, self[x].expr)
            && self.exactly(&[a, b], Sign).0 < ty.bits()
        {
            return self.add_known(ty, Expr::Distance(a, b), fact.after(op, ty.bits()));
        }
        self.add(ty, Expr::Unary(op, x))
    }

    pub fn binary(&mut self, op: Opcode, x: Id, y: Id) -> Id {
        use Opcode::{Band, Bor, Bxor};
        let ty = self[x].ty;
        let mask = match (op, self[x].expr, self[y].expr) {
            (Band | Bor | Bxor, Expr::Bit(a), Expr::Bit(b)) => {
                self.add(I64, Expr::Binary(op, a, b))
            }
            (Bxor, Expr::Bit(a), Expr::Constant(1)) => self.not(a),
            _ => return self.add(ty, Expr::Binary(op, x, y)),
        };
        self.add(ty, Expr::Bit(mask))
    }

    /// The upper half of a product of 32 bits or fewer.
    pub fn high_product(&mut self, ext: Extension, factors: [Id; 2]) -> Id {
        let ty = self[factors[0]].ty;
        let [x, y] = factors.map(|it| self.resize(ext, int(2 * ty.bits()), it));
        let product = self.binary(Opcode::Imul, x, y);
        let high = self.shift(Opcode::Ushr, product, Count::Constant(ty.bits()));
        self.resize(Extension::None, ty, high)
    }

    pub fn shift(&mut self, op: Opcode, x: Id, count: Count) -> Id {
        self.average(op, x, count)
            .unwrap_or_else(|| self.add(self[x].ty, Expr::Shift(op, x, count)))
    }

    /// `(a + b + 1) >> 1`, of unsigned values that have a quarter or half of the width.
    fn average(&mut self, op: Opcode, x: Id, count: Count) -> Option<Id> {
        let (Expr::Binary(Opcode::Iadd, sum, one), Count::Constant(1)) = (self[x].expr, count)
        else {
            return None;
        };
        let Expr::Binary(Opcode::Iadd, a, b) = self[sum].expr else { return None };
        let bits = [a, b].map(|it| self[it].fit(Zero).max(self[it].floor)).into_iter().max()?;
        if op == Opcode::Ishl
            || self.as_constant(one) != Some(1)
            || bits > 16
            || bits >= self[x].ty.bits()
        {
            return None;
        }
        let narrow = Type::int(bits as u16)?;
        let [a, b] = [a, b].map(|it| self.resize(Extension::None, narrow, it));
        let average = self.add(narrow, Expr::Binary(Opcode::AvgRound, a, b));
        Some(self.resize(Zero, self[x].ty, average))
    }

    /// The mask of a value that is not zero.
    pub fn mask(&mut self, x: Id) -> Id {
        match self[x].expr {
            Expr::Bit(mask) => mask,
            Expr::Invariant(value) => self.add(I64, Expr::Flag(value)),
            _ => {
                let zero = self.constant(self[x].ty, 0);
                self.add(I64, Expr::Compare(IntCC::NotEqual, x, zero))
            }
        }
    }

    pub fn not(&mut self, mask: Id) -> Id {
        match self[mask].expr {
            Expr::Compare(cc, x, y) => self.add(I64, Expr::Compare(cc.complement(), x, y)),
            Expr::Unary(Opcode::Bnot, inner) => inner,
            _ => self.add(I64, Expr::Unary(Opcode::Bnot, mask)),
        }
    }

    pub fn select(&mut self, mask: Id, yes: Id, no: Id) -> Id {
        let ty = self[yes].ty;
        let as_mask = |id: Id| match self[id].expr {
            Expr::Bit(mask) => Some(mask),
            _ => None,
        };
        match (self[mask].expr, self.as_constant(yes), self.as_constant(no)) {
            _ if yes == no => yes,
            (Expr::Compare(cc, x, y), ..)
                if let Some(op) = cc.extreme().filter(|_| (x, y) == (yes, no)) =>
            {
                self.add(ty, Expr::Binary(op, x, y))
            }
            (Expr::Compare(cc, x, y), ..)
                if let Some(op) = cc.swap_args().extreme().filter(|_| (x, y) == (no, yes)) =>
            {
                self.add(ty, Expr::Binary(op, x, y))
            }
            (Expr::Unary(Opcode::Bnot, inner), ..) => self.select(inner, no, yes),
            (_, Some(1), Some(0)) => self.add(ty, Expr::Bit(mask)),
            (_, _, Some(0)) if let Some(other) = as_mask(yes) => {
                let both = self.binary(Opcode::Band, mask, other);
                self.add(ty, Expr::Bit(both))
            }
            (_, _, Some(0)) => self.masked(mask, yes, no),
            (_, Some(0), _) => {
                let inverse = self.not(mask);
                self.masked(inverse, no, yes)
            }
            _ => self.add(ty, Expr::Select(mask, yes, no)),
        }
    }

    /// Zero times anything is zero, and so is zero extended. So the mask goes to the narrowest factor.
    fn masked(&mut self, mask: Id, x: Id, zero: Id) -> Id {
        let ty = self[x].ty;
        let is_plain = |id: Id| matches!(self[id].expr, Expr::Extend(_, inner) if matches!(self[inner].expr, Expr::Load(_)));
        match self[x].expr {
            _ if ty.bits() <= self[mask].floor || self[x].is_carried => {}
            Expr::Extend(ext, inner) if self[inner].ty.bits() >= self[mask].floor => {
                let zero = self.constant(self[inner].ty, 0);
                let inner = self.masked(mask, inner, zero);
                return self.resize(ext, ty, inner);
            }
            Expr::Binary(Opcode::Imul, a, b) => {
                let rank = |id: Id| (self[id].expr.is_uniform(), self[id].floor, is_plain(id));
                let (a, b) = if rank(a) <= rank(b) { (a, b) } else { (b, a) };
                let a = self.masked(mask, a, zero);
                return self.binary(Opcode::Imul, a, b);
            }
            _ => {}
        }
        self.add(ty, Expr::Select(mask, x, zero))
    }
}
