//! Identities that hold for all operands.
//!
//! A solver is quick to see that two products or quotients are the same term, and very slow to see
//! that two different circuits agree. So these bring both sides of a rule to one spelling: slices
//! sink to the leaves, sums are sorted, and products are as narrow as their operands allow.

use std::collections::BTreeMap;

use super::{Float, Node, Op, Term, Terms, ones, signed};

impl Terms {
    /// `None` if the node is in normal form.
    pub(super) fn simplify(&mut self, node: Node) -> Option<Term> {
        let Node { op, width, args: [a, b, c], .. } = node;
        let commutes = matches!(op, Op::And | Op::Or | Op::Xor | Op::Mul | Op::Eq)
            || matches!(op, Op::Float(Float::Add | Float::Mul));
        // A constant comes first.
        if commutes && (self.value(b).is_none(), b) < (self.value(a).is_none(), a) {
            return Some(self.binary(op, b, a));
        }
        match op {
            Op::Not => self.operands(Op::Not, a).map(|[inner, ..]| inner),
            Op::And | Op::Or | Op::Xor => self.bitwise(op, a, b),
            Op::Add => Some(self.sum(&[(1, a), (1, b)])),
            Op::Mul => self.product(a, b),
            Op::Udiv | Op::Sdiv => self.quotient(op, a, b),
            Op::Shl | Op::Lshr | Op::Ashr => self.shift(op, a, b),
            Op::Concat => self.concat(a, b),
            Op::Slice(from) => self.sliced(a, from, width),
            Op::Sext => {
                let (is_signed, source) = self.source(a)?;
                Some(self.resize(is_signed, width, source))
            }
            Op::Eq => self.equation(a, b),
            Op::Ult
                if let (Some(limit), Some([high, low, _])) =
                    (self.value(a), self.operands(Op::Concat, b))
                    && limit >> self.width(low) == 0 =>
            {
                let limit = self.constant(self.width(low), limit);
                let exceeds = self.binary(Op::Ult, limit, low);
                let is_within = [self.equals(high, 0), self.not(exceeds)];
                let is_within = self.all(&is_within);
                Some(self.not(is_within))
            }
            Op::Ult | Op::Slt => (a == b).then(|| self.truth(false)),
            Op::Ite => self.choice(a, b, c),
            Op::Const(_) | Op::Var(_) | Op::MulFits | Op::Float(_) => None,
        }
    }

    pub fn operands(&self, op: Op, term: Term) -> Option<[Term; 3]> {
        let node = self.node(term);
        (node.op == op).then_some(node.args)
    }

    /// What an extension extends, and whether by its sign.
    fn source(&self, term: Term) -> Option<(bool, Term)> {
        let Node { op, args: [a, b, _], .. } = self.node(term);
        match op {
            Op::Sext => Some((true, a)),
            Op::Concat if self.value(a) == Some(0) => Some((false, b)),
            _ => None,
        }
    }

    /// How many low bits give the term back when they are extended.
    fn significant(&self, is_signed: bool, term: Term) -> u32 {
        match self.source(term) {
            Some((false, source)) => self.width(source) + u32::from(is_signed),
            Some((true, source)) if is_signed => self.width(source),
            _ => self.width(term),
        }
    }

    /// A minimum or a maximum compares its operands in one order.
    fn choice(&mut self, condition: Term, yes: Term, no: Term) -> Option<Term> {
        match self.node(condition) {
            Node { op: Op::Const(holds), .. } => Some([no, yes][holds as usize]),
            Node { op: op @ (Op::Ult | Op::Slt), args: [a, b, _], .. }
                if b < a && [yes.min(no), yes.max(no)] == [b, a] =>
            {
                let reversed = self.binary(op, b, a);
                Some(self.ite(reversed, no, yes))
            }
            _ if yes == no => Some(yes),
            _ if self.width(yes) == 1 => match (self.value(yes), self.value(no)) {
                (_, Some(0)) => Some(self.binary(Op::And, condition, yes)),
                (_, Some(_)) => Some(self.implies(condition, yes)),
                (Some(_), _) => {
                    let denial = self.not(condition);
                    Some(self.ite(denial, no, yes))
                }
                _ => None,
            },
            _ => None,
        }
    }

    fn bitwise(&mut self, op: Op, a: Term, b: Term) -> Option<Term> {
        let width = self.width(a);
        if a == b {
            return Some(if op == Op::Xor { self.constant(width, 0) } else { a });
        }
        let mask = self.value(a)?;
        Some(match (op, mask == 0, mask == ones(width)) {
            (Op::And, true, _) | (Op::Or, _, true) => a,
            (Op::Or | Op::Xor, true, _) | (Op::And, _, true) => b,
            (Op::Xor, _, true) => self.not(b),
            (Op::And, ..) if (mask + 1).is_power_of_two() => {
                let low = self.slice(b, 0, mask.count_ones());
                self.resize(false, width, low)
            }
            _ => return None,
        })
    }

    /// The sum of these multiples, with like terms collected.
    fn sum(&mut self, multiples: &[(u128, Term)]) -> Term {
        let width = self.width(multiples[0].1);
        let (mut pending, mut factors, mut offset) = (multiples.to_vec(), BTreeMap::new(), 0u128);
        while let Some((factor, term)) = pending.pop() {
            let Node { op, args: [a, b, _], .. } = self.node(term);
            match op {
                Op::Const(value) => offset = offset.wrapping_add(factor.wrapping_mul(value)),
                Op::Add => pending.extend([(factor, a), (factor, b)]),
                Op::Mul if let Some(by) = self.value(a) => {
                    pending.push((factor.wrapping_mul(by), b));
                }
                _ => {
                    let total: &mut u128 = factors.entry(term).or_default();
                    *total = total.wrapping_add(factor) & ones(width);
                }
            }
        }
        let mut addends = Vec::new();
        for (term, factor) in factors.into_iter().filter(|&(_, factor)| factor != 0) {
            let by = self.constant(width, factor);
            addends.push(if factor == 1 { term } else { self.raw(Op::Mul, width, &[by, term]) });
        }
        if offset & ones(width) != 0 || addends.is_empty() {
            addends.push(self.constant(width, offset));
        }
        addends[1..].iter().fold(addends[0], |sum, &next| self.raw(Op::Add, width, &[next, sum]))
    }

    fn product(&mut self, a: Term, b: Term) -> Option<Term> {
        if let Some(factor) = self.value(a) {
            return Some(self.sum(&[(factor, b)]));
        }
        for (a, b) in [(a, b), (b, a)] {
            if let Some([by, rest, _]) = self.operands(Op::Mul, a)
                && let Some(factor) = self.value(by)
            {
                let rest = self.binary(Op::Mul, rest, b);
                return Some(self.scale(factor, rest));
            }
            if let Some([high, low, _]) = self.operands(Op::Concat, a)
                && self.value(low) == Some(0)
            {
                let high = self.resize(false, self.width(a), high);
                let rest = self.binary(Op::Mul, high, b);
                return Some(self.scale(1 << self.width(low), rest));
            }
            if let Some([one, count, _]) = self.operands(Op::Shl, a)
                && self.value(one) == Some(1)
            {
                return Some(self.binary(Op::Shl, b, count));
            }
        }
        [false, true].into_iter().find_map(|is_signed| {
            let needed = self.significant(is_signed, a) + self.significant(is_signed, b);
            self.narrowed(Op::Mul, is_signed, needed, a, b)
        })
    }

    /// The product, from three of halves.
    pub fn long_product(&mut self, a: Term, b: Term) -> Term {
        let (width, half) = (self.width(a), self.width(a) / 2);
        let [[a_low, a_high], [b_low, b_high]] =
            [a, b].map(|factor| [0, half].map(|from| self.slice(factor, from, half)));
        let [a, b] = [a_low, b_low].map(|low| self.resize(false, width, low));
        let [whole, first, second] =
            [(a, b), (a_low, b_high), (a_high, b_low)].map(|(a, b)| self.binary(Op::Mul, a, b));
        let [low, carried] = [0, half].map(|from| self.slice(whole, from, half));
        let high = self.sum(&[(1, carried), (1, first), (1, second)]);
        self.binary(Op::Concat, high, low)
    }

    /// The operation done in fewer bits, and extended.
    fn narrowed(&mut self, op: Op, is_signed: bool, bits: u32, a: Term, b: Term) -> Option<Term> {
        let width = self.width(a);
        (bits < width).then(|| {
            let [a, b] = [a, b].map(|operand| self.slice(operand, 0, bits));
            let result = self.binary(op, a, b);
            self.resize(is_signed, width, result)
        })
    }

    fn quotient(&mut self, op: Op, a: Term, b: Term) -> Option<Term> {
        let (width, is_signed) = (self.width(a), op == Op::Sdiv);
        match self.value(b) {
            Some(1) if width > 1 => return Some(a),
            Some(divisor) if is_signed && divisor == ones(width) => {
                return Some(self.scale(divisor, a));
            }
            _ => {}
        }
        // The extra bit holds the negation of the least integer.
        let needed = self.significant(is_signed, a).max(self.significant(is_signed, b));
        let narrow = self.narrowed(op, is_signed, needed + u32::from(is_signed), a, b)?;
        if is_signed {
            return Some(narrow);
        }
        let [zero, all] = [0, u128::MAX].map(|value| self.constant(width, value));
        let by_zero = self.binary(Op::Eq, zero, b);
        Some(self.ite(by_zero, all, narrow))
    }

    fn shift(&mut self, op: Op, a: Term, count: Term) -> Option<Term> {
        let (width, count) = (self.width(a), self.value(count)?);
        if count >= width.into() && op != Op::Ashr {
            return Some(self.constant(width, 0));
        }
        let count = count.min((width - 1).into()) as u32;
        if op == Op::Shl {
            return Some(self.scale(1 << count, a));
        }
        let kept = self.slice(a, count, width - count);
        Some(self.resize(op == Op::Ashr, width, kept))
    }

    fn concat(&mut self, high: Term, low: Term) -> Option<Term> {
        if let Some([middle, rest, _]) = self.operands(Op::Concat, low)
            && self.value(high).and(self.value(middle)).is_some()
        {
            let joined = self.binary(Op::Concat, high, middle);
            return Some(self.binary(Op::Concat, joined, rest));
        }
        if let Some([sign, ..]) = self.operands(Op::Sext, high)
            && self.width(sign) == 1
            && sign == self.slice(low, self.width(low) - 1, 1)
        {
            return Some(self.resize(true, self.width(high) + self.width(low), low));
        }
        let Node { op: Op::Slice(above), width, args: [whole, ..], .. } = self.node(high) else {
            return None;
        };
        let from = above.checked_sub(self.width(low))?;
        let is_adjacent = self.slice(whole, from, above - from) == low;
        is_adjacent.then(|| self.slice(whole, from, above - from + width))
    }

    fn sliced(&mut self, term: Term, from: u32, width: u32) -> Option<Term> {
        let Node { op, width: whole, args: [a, b, c], .. } = self.node(term);
        let mut part = |operand| self.slice(operand, from, width);
        Some(match op {
            _ if width == whole => term,
            Op::Not => {
                let a = part(a);
                self.not(a)
            }
            Op::Mul if from > 0 => return self.upper_product(self.value(a)?, b, from, width),
            Op::Add if from > 0 => return None,
            Op::And | Op::Or | Op::Xor | Op::Add | Op::Mul => {
                let (a, b) = (part(a), part(b));
                self.binary(op, a, b)
            }
            Op::Ite => {
                let (b, c) = (part(b), part(c));
                self.ite(a, b, c)
            }
            Op::Slice(start) => self.slice(a, start + from, width),
            Op::Sext => {
                let from = from.min(self.width(a) - 1);
                let kept = self.slice(a, from, self.width(a) - from);
                self.resize(true, width, kept)
            }
            Op::Concat => match self.width(b) {
                seam if from >= seam => self.slice(a, from - seam, width),
                seam if from + width <= seam => self.slice(b, from, width),
                seam => {
                    let high = self.slice(a, 0, from + width - seam);
                    let low = self.slice(b, from, seam - from);
                    self.binary(Op::Concat, high, low)
                }
            },
            _ => return None,
        })
    }

    /// A slice of a multiple, such as of fields with zeros between them, if nothing can carry into it.
    fn upper_product(&mut self, factor: u128, term: Term, from: u32, width: u32) -> Option<Term> {
        if factor.trailing_zeros() >= from {
            let low = self.slice(term, 0, width);
            return Some(self.scale(factor >> from, low));
        }
        self.operands(Op::Concat, term)?;
        let (mut pending, mut below) = (vec![(term, 0)], 0u128);
        let mut multiples = vec![(0, self.constant(width, 0))];
        while let Some((field, at)) = pending.pop() {
            if let Some([high, low, _]) = self.operands(Op::Concat, field) {
                pending.extend([(high, at + self.width(low)), (low, at)]);
                continue;
            }
            let greatest = self.value(field).unwrap_or(ones(self.width(field)));
            for place in (at..from + width).filter(|place| factor >> (place - at) & 1 == 1) {
                match place.checked_sub(from) {
                    Some(shift) => multiples.push((1 << shift, self.resize(false, width, field))),
                    None => below = below.checked_add(greatest.checked_mul(1 << place)?)?,
                }
            }
        }
        (below >> from == 0).then(|| self.sum(&multiples))
    }

    /// An equation with a constant is moved toward the variable. One with two variables side by side
    /// becomes one for each.
    fn equation(&mut self, a: Term, b: Term) -> Option<Term> {
        if a == b {
            return Some(self.truth(true));
        }
        for (a, b) in [(a, b), (b, a)] {
            let is_var = |term| matches!(self.node(term).op, Op::Var(_));
            if let Some([high, low, _]) = self.operands(Op::Concat, a)
                && is_var(high)
                && is_var(low)
            {
                let halves = [(low, 0), (high, self.width(low))].map(|(var, from)| {
                    let half = self.slice(b, from, self.width(var));
                    self.binary(Op::Eq, var, half)
                });
                return Some(self.all(&halves));
            }
        }
        let value = self.value(a)?;
        let Node { op, width, args: [x, y, _], .. } = self.node(b);
        let (value, rest) = match op {
            _ if width == 1 => return Some(if value == 1 { b } else { self.not(b) }),
            Op::Add => (value.wrapping_sub(self.value(x)?), y),
            Op::Mul if self.value(x)? == ones(width) => (value.wrapping_neg(), y),
            Op::Sext if signed(self.width(x), value) == signed(width, value) => (value, x),
            Op::Sext => return Some(self.truth(false)),
            Op::Xor if value == 0 => return Some(self.binary(Op::Eq, x, y)),
            Op::Or if value == 0 => {
                let both = [x, y].map(|operand| self.equals(operand, 0));
                return Some(self.all(&both));
            }
            Op::Xor => (value ^ self.value(x)?, y),
            Op::And => return Some(self.masked_equation(self.value(x)?, y, value)),
            Op::Concat => {
                let halves = [(value >> self.width(y), x), (value, y)];
                let halves = halves.map(|(value, half)| self.equals(half, value));
                return Some(self.all(&halves));
            }
            _ => return None,
        };
        Some(self.equals(rest, value))
    }

    /// `mask & term == value`, as an equation for each run of ones in the mask.
    fn masked_equation(&mut self, mut mask: u128, term: Term, value: u128) -> Term {
        let mut claims = vec![self.truth(value & !mask == 0)];
        while mask != 0 {
            let from = mask.trailing_zeros();
            let width = (mask >> from).trailing_ones();
            let run = self.slice(term, from, width);
            claims.push(self.equals(run, value >> from));
            mask ^= ones(width) << from;
        }
        self.all(&claims)
    }

    pub fn equals(&mut self, term: Term, value: u128) -> Term {
        let value = self.constant(self.width(term), value);
        self.binary(Op::Eq, value, term)
    }
}
