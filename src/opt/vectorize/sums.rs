//! Adds up a narrow value over the trips of a vector loop without widening each lane.
//!
//! Only the total of all lanes matters. So vectors are added while their range leaves room, and then
//! neighbouring lanes, into lanes of twice the width.

use super::graph::{Expr, Id};
use super::lanes::{Lanes, int};
use crate::analysis::facts::Fact;
use crate::ir::Extension::{self, Sign, Zero};
use crate::ir::types::{I8, I16, I32, I64};
use crate::ir::{Node, Opcode, Value};

/// Vectors whose lanes hold numbers of a range, and together have some total.
struct Addends {
    parts: Vec<Value>,
    bits: u32,
    ext: Extension,
    range: (i128, i128),
}

fn holds(ext: Extension, bits: u32, (low, high): (i128, i128)) -> bool {
    let (min, max) = Fact::any(bits).range(ext);
    min <= low && high <= max
}

fn times((low, high): (i128, i128), count: usize) -> (i128, i128) {
    (low.min(0) * count as i128, high.max(0) * count as i128)
}

impl Lanes<'_, '_, '_> {
    /// Vectors of the value's type whose lanes add up to what it does over the trips.
    pub fn addends(&mut self, id: Id) -> Vec<Value> {
        let (lane, unit) = (self.graph[id], self.graph.unit);
        let (total, bits) = (lane.ty.bits(), lane.floor.max(lane.narrowest()));
        if lane.expr.is_uniform() {
            return self.all(id, total);
        } else if let Some(sums) = self.distances(id) {
            return sums;
        }
        let mut addends = match self.products(id) {
            Some(products) => products,
            // A widening load is the cheapest way from 32 bits.
            None if bits >= total || bits == 32 && unit.widens_loads && is_load(self, id) => {
                return self.all(id, total);
            }
            None => {
                let ext = lane.extension(bits);
                Addends { parts: self.all(id, bits), bits, ext, range: lane.fact.range(ext) }
            }
        };
        while addends.bits < total {
            self.gather(&mut addends);
            if unit.has_even_products && (addends.bits, addends.ext) == (8, Zero) {
                let zero = self.constant(I8, 0);
                return addends
                    .parts
                    .iter()
                    .map(|&part| self.sum_distances(part, zero, total))
                    .collect();
            }
            self.pair(&mut addends);
        }
        addends.parts
    }

    pub fn all(&mut self, id: Id, bits: u32) -> Vec<Value> {
        (0..self.parts(bits)).map(|part| self.get(id, bits, part)).collect()
    }

    /// `x + y` or `x - y`. A mask is subtracted in place of adding its negation.
    pub fn accumulate(&mut self, x: Value, y: Value, subtracts: bool) -> Value {
        let (y, subtracts) = match self.ed.node(y) {
            Node::Unary { op: Opcode::Ineg, x } => (x, !subtracts),
            _ => (y, subtracts),
        };
        self.binary(if subtracts { Opcode::Isub } else { Opcode::Iadd }, self.ed.ty(x), x, y)
    }

    /// Adds as many vectors together as the lanes have room for.
    fn gather(&mut self, addends: &mut Addends) {
        let has_room =
            |&count: &usize| holds(addends.ext, addends.bits, times(addends.range, count));
        let count = (1..=addends.parts.len()).take_while(has_room).last().unwrap_or(1);
        let sums = addends.parts.chunks(count).map(|parts| {
            parts[1..].iter().fold(parts[0], |sum, &part| self.accumulate(sum, part, false))
        });
        (addends.parts, addends.range) = (sums.collect(), times(addends.range, count));
    }

    fn pair(&mut self, addends: &mut Addends) {
        let Addends { bits, range, .. } = *addends;
        let has_products = self.graph.unit.has_even_products;
        // A product with ones adds signed pairs, and nothing adds pairs of 32 bits.
        if has_products && bits == 16 && holds(Sign, bits, range) {
            addends.ext = Sign;
        }
        let (ext, parts) = (addends.ext, std::mem::take(&mut addends.parts));
        if has_products && bits == 32 {
            let halves = parts.into_iter().flat_map(|part| [(part, 0), (part, 1)]);
            addends.parts = halves.map(|(part, half)| self.widen(ext, part, half)).collect();
        } else {
            let op = if ext == Sign { Opcode::SaddPairs } else { Opcode::UaddPairs };
            addends.parts =
                parts.into_iter().map(|part| self.unary(op, int(2 * bits), part)).collect();
            addends.range = times(range, 2);
        }
        addends.bits *= 2;
    }

    /// Each sum is less than 2^16, so the lanes add up alike at any width from there on.
    fn sum_distances(&mut self, x: Value, y: Value, bits: u32) -> Value {
        let sums = self.binary(Opcode::SumDistances, I64, x, y);
        self.cast(int(bits), sums)
    }

    fn distances(&mut self, id: Id) -> Option<Vec<Value>> {
        let inner = match self.graph[id].expr {
            // A distance is not negative.
            Expr::Extend(_, x) => self.graph[x],
            _ => self.graph[id],
        };
        let Expr::Distance(x, y) = inner.expr else { return None };
        let is_of_bytes = (inner.floor, inner.reading) == (8, Some(Zero));
        (is_of_bytes && self.graph.unit.has_even_products).then(|| {
            let parts = 0..self.parts(8);
            let sums = |part| {
                let (x, y) = (self.get(x, 8, part), self.get(y, 8, part));
                self.sum_distances(x, y, self.graph[id].ty.bits())
            };
            parts.map(sums).collect()
        })
    }

    /// For a product of narrow values, the sums of neighbouring products in 32 bits.
    fn products(&mut self, id: Id) -> Option<Addends> {
        let (graph, total) = (self.graph, self.graph[id].ty.bits());
        let (product, ext) = match graph[id].expr {
            Expr::Extend(ext, x) => (graph[x], Some(ext)),
            _ => (graph[id], None),
        };
        let Expr::Binary(Opcode::Imul, x, y) = product.expr else { return None };
        let fit =
            |ext, bits| [x, y].iter().all(|&it| graph[it].fit(ext).max(graph[it].floor) <= bits);
        let is_short = product.ty.bits() >= 16 && total >= 32 && fit(Sign, 16);
        let ((a, b), (c, d)) = (graph[x].fact.range(Sign), graph[y].fact.range(Sign));
        let corners = is_short.then(|| [a * c, a * d, b * c, b * d])?;
        let range = (*corners.iter().min()?, *corners.iter().max()?);
        if ext.is_some_and(|ext| !holds(ext, product.ty.bits(), range)) {
            return None;
        }
        let (bits, count, of_bytes) = match [Sign, Zero].into_iter().find(|&ext| fit(ext, 8)) {
            Some(ext) if graph.unit.dots_bytes => (8, 4, Some(ext)),
            _ if graph.unit.has_even_products => (16, 2, None),
            _ => return None,
        };
        // A sum that wraps is still right in its low 32 bits.
        let range = times(range, count);
        (self.parts(bits) > 0 && (total == 32 || holds(Sign, 32, range))).then_some(())?;
        let parts = (0..self.parts(bits)).map(|part| {
            let (x, y) = (self.get(x, bits, part), self.get(y, bits, part));
            match of_bytes {
                Some(ext) => self.dot_bytes(ext, x, y),
                None => self.binary(Opcode::DotPairs, I32, x, y),
            }
        });
        Some(Addends { parts: parts.collect(), bits: 32, ext: Sign, range })
    }

    /// In the form that selection knows from Wasm's relaxed dot products.
    fn dot_bytes(&mut self, ext: Extension, x: Value, y: Value) -> Value {
        let [low, high] = [0, 1].map(|half| {
            let (x, y) = (self.widen(ext, x, half), self.widen(ext, y, half));
            let products = self.binary(Opcode::Imul, I16, x, y);
            self.unary(
                if ext == Sign { Opcode::SaddPairs } else { Opcode::UaddPairs },
                I32,
                products,
            )
        });
        self.binary(Opcode::IaddPairwise, I32, low, high)
    }
}

fn is_load(lanes: &Lanes, id: Id) -> bool {
    matches!(lanes.graph[id].expr, Expr::Extend(_, x) if matches!(lanes.graph[x].expr, Expr::Load(_)))
}
