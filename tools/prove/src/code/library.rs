//! Rust's operators, and the methods of its integers, options and iterators.

use anyhow::{Result, bail};
use syn::BinOp;

use super::run::{Oracle, Run};
use super::value::{Int, Kind, Value};
use crate::term::{Op, Term, Terms};

impl<'s, O: Oracle<'s>> Run<'s, O> {
    pub(super) fn operator(
        &mut self,
        op: BinOp,
        a: &Value<'s>,
        b: &Value<'s>,
    ) -> Result<Value<'s>> {
        let terms = &mut self.terms;
        let is_denied = matches!(op, BinOp::Ne(_) | BinOp::Le(_) | BinOp::Ge(_));
        let answer =
            |terms: &mut Terms, holds| Value::truth(terms.equals(holds, (!is_denied).into()));
        if let BinOp::Eq(_) | BinOp::Ne(_) = op {
            return a.equals(b, terms).map(|holds| answer(terms, holds));
        }
        let (a, b) = (a.int()?, b.int()?);
        if let BinOp::Shl(_) | BinOp::Shr(_) = op {
            return Ok(Value::Int(shifted(terms, matches!(op, BinOp::Shl(_)), a, b)));
        }
        let [a, b] = a.alike(b, terms)?;
        if let BinOp::Div(_) | BinOp::Rem(_) = op {
            let quotient = self.hard(Op::Sdiv, a, b);
            if let BinOp::Div(_) = op {
                return Ok(Value::Int(quotient));
            }
            let whole = self.hard(Op::Mul, quotient, b);
            return Ok(Value::Int(Int(difference(&mut self.terms, a.0, whole.0), a.1)));
        }
        let result = match op {
            BinOp::Lt(_) | BinOp::Ge(_) => {
                let holds = a.is_less(b, terms);
                return Ok(answer(terms, holds));
            }
            BinOp::Gt(_) | BinOp::Le(_) => {
                let holds = b.is_less(a, terms);
                return Ok(answer(terms, holds));
            }
            BinOp::Add(_) => terms.binary(Op::Add, a.0, b.0),
            BinOp::Sub(_) => difference(terms, a.0, b.0),
            BinOp::BitAnd(_) => terms.binary(Op::And, a.0, b.0),
            BinOp::BitOr(_) | BinOp::BitOrAssign(_) => terms.binary(Op::Or, a.0, b.0),
            BinOp::BitXor(_) => terms.binary(Op::Xor, a.0, b.0),
            _ => bail!("an operator is unknown"),
        };
        Ok(Value::Int(Int(result, a.1)))
    }

    /// In 128 bits, so that it is the same term at every type.
    fn hard(&mut self, op: Op, a: Int, b: Int) -> Int {
        let [x, y] = [a, b].map(|it| it.cast(&mut self.terms, (128, Kind::Signed)).0);
        let (result, width) = (O::hard(self, op, x, y), self.terms.width(a.0));
        Int(self.terms.slice(result, 0, width), a.1)
    }

    pub(super) fn method(&mut self, name: &str, args: Vec<Value<'s>>) -> Result<Value<'s>> {
        let terms = &mut self.terms;
        Ok(match (name, &args[..]) {
            ("then_some", [Value::Int(holds), value]) => value.clone().some_if(holds.0),
            (_, &[Value::Int(a)]) => Value::Int(of_one(terms, name, a)?),
            ("checked_shr", &[Value::Int(a), Value::Int(count)]) => {
                let width = terms.constant(terms.width(count.0), terms.width(a.0).into());
                let is_within = terms.binary(Op::Ult, count.0, width);
                Value::Int(shifted(terms, false, a, count)).some_if(is_within)
            }
            (_, &[Value::Int(a), Value::Int(b)]) => {
                let [a, b] = a.alike(b, terms)?;
                match name {
                    "wrapping_mul" => Value::Int(self.hard(Op::Mul, a, b)),
                    "checked_mul" if a.is_signed() => {
                        let fits = O::hard(self, Op::MulFits, a.0, b.0);
                        Value::Int(self.hard(Op::Mul, a, b)).some_if(fits)
                    }
                    _ => of_two(terms, name, a, b)?,
                }
            }

            ("is_some", [Value::Option(is_some, _)]) => Value::truth(*is_some),
            ("unwrap_or", [Value::Option(is_some, inner), default]) => {
                let inner = inner.clone().map_or(Value::Never, |inner| *inner);
                inner.or_else(default.clone(), *is_some, terms)?
            }
            ("map" | "is_some_and" | "is_none_or", [Value::Option(is_some, inner), f]) => {
                let mapped = inner.clone().map(|it| self.apply(f, vec![*it])).transpose()?;
                if name == "map" {
                    return Ok(Value::Option(*is_some, mapped.map(Box::new)));
                }
                let default = Value::truth(self.terms.truth(name == "is_none_or"));
                mapped.unwrap_or(Value::Never).or_else(default, *is_some, &mut self.terms)?
            }

            ("iter" | "into_iter", [items @ Value::Items(_)]) => items.clone(),
            ("filter_map", [Value::Items(items), f]) => {
                let mut kept = Vec::new();
                for (is_there, item) in items {
                    if let Value::Option(is_some, Some(it)) = self.apply(f, vec![item.clone()])? {
                        kept.push((self.terms.all(&[*is_there, is_some]), *it));
                    }
                }
                Value::Items(kept)
            }
            ("fold", [Value::Items(items), start, f]) => {
                items.iter().try_fold(start.clone(), |all, (is_there, item)| {
                    let next = self.apply(f, vec![all.clone(), item.clone()])?;
                    next.or_else(all, *is_there, &mut self.terms)
                })?
            }
            ("min" | "max", [Value::Items(items)])
                if items.iter().all(|item| terms.value(item.0) == Some(1)) =>
            {
                let (is_there, first) = items[0].clone();
                let best =
                    |best, item: &(_, Value<'s>)| self.method(name, vec![best, item.1.clone()]);
                items[1..].iter().try_fold(first, best)?.some_if(is_there)
            }
            _ => bail!("the method `{name}` is unknown"),
        })
    }
}

fn difference(terms: &mut Terms, a: Term, b: Term) -> Term {
    let negated = terms.scale(u128::MAX, b);
    terms.binary(Op::Add, a, negated)
}

fn shifted(terms: &mut Terms, is_left: bool, a: Int, count: Int) -> Int {
    let width = terms.width(a.0);
    let count = terms.slice(count.0, 0, width.ilog2());
    let count = terms.resize(false, width, count);
    let right = if a.is_signed() { Op::Ashr } else { Op::Lshr };
    Int(terms.binary(if is_left { Op::Shl } else { right }, a.0, count), a.1)
}

fn of_one(terms: &mut Terms, name: &str, a: Int) -> Result<Int> {
    let width = terms.width(a.0);
    Ok(match name {
        "into" => a.cast(terms, (128, Kind::Open)),
        "abs" => {
            let (zero, negated) = (terms.constant(width, 0), terms.scale(u128::MAX, a.0));
            let is_negative = terms.binary(Op::Slt, a.0, zero);
            Int(terms.ite(is_negative, negated, a.0), a.1)
        }
        "leading_zeros" | "trailing_ones" if a.1 != Kind::Open => {
            let is_leading = name == "leading_zeros";
            let mut count = terms.constant(8, width.into());
            for passed in (0..width).rev() {
                let bit = terms.slice(a.0, if is_leading { width - 1 - passed } else { passed }, 1);
                let ends = terms.equals(bit, is_leading.into());
                let passed = terms.constant(8, passed.into());
                count = terms.ite(ends, passed, count);
            }
            Int(terms.resize(false, 32, count), Kind::Unsigned)
        }
        _ => bail!("the method `{name}` is unknown"),
    })
}

fn of_two<'s>(terms: &mut Terms, name: &str, a: Int, b: Int) -> Result<Value<'s>> {
    let typed = |term| Value::Int(Int(term, a.1));
    let (sum, less) = (terms.binary(Op::Add, a.0, b.0), difference(terms, a.0, b.0));
    let zero = Int(terms.constant(terms.width(a.0), 0), a.1);
    let is_negative = b.is_less(zero, terms);
    // A sum has wrapped if it has moved the wrong way.
    let [sum_wraps, difference_wraps] = [(Int(sum, a.1), a), (a, Int(less, a.1))].map(|(x, y)| {
        let has_moved_back = x.is_less(y, terms);
        terms.binary(Op::Xor, has_moved_back, is_negative)
    });
    let least =
        terms.constant(terms.width(a.0), u128::from(a.is_signed()) << (terms.width(a.0) - 1));
    let greatest = terms.not(least);
    Ok(match name {
        "min" | "max" => {
            let (is_less, [x, y]) =
                (a.is_less(b, terms), if name == "min" { [a, b] } else { [b, a] });
            typed(terms.ite(is_less, x.0, y.0))
        }
        "wrapping_add" => typed(sum),
        "checked_sub" => typed(less).some_if(terms.not(difference_wraps)),
        "saturating_add" => {
            let end = terms.ite(is_negative, least, greatest);
            typed(terms.ite(sum_wraps, end, sum))
        }
        "saturating_sub" => {
            let end = terms.ite(is_negative, greatest, least);
            typed(terms.ite(difference_wraps, end, less))
        }
        _ => bail!("the method `{name}` is unknown"),
    })
}
