//! Evaluates the forms of a specification that work on lanes.

use crate::case::{Case, Scope, Step, Val, error};
use crate::spec::Expr;
use crate::term::{Op, Term};

impl<'u> Case<'u, '_> {
    /// `(for op (name count) body)`.
    pub fn for_each(
        &mut self,
        op: &str,
        range: &'u Expr,
        body: &'u Expr,
        scope: &mut Scope<'u>,
    ) -> Step<Term> {
        let Some((name, [count])) = range.call() else {
            return error(format!("`{range}` is not a name and a count"));
        };
        let (count, mut parts) = (self.eval(count, scope)?, Vec::new());
        for index in 0..self.count(&count)? {
            parts.push(self.eval_with(&[(name, Val::Number(index.into()))], body, scope)?);
        }
        let op = match op {
            "concat" => return Ok(self.terms.join(&parts)),
            "and" => Op::And,
            "or" => Op::Or,
            "+" => Op::Add,
            _ => return error(format!("`for` cannot join with `{op}`")),
        };
        Ok(parts[1..].iter().fold(parts[0], |all, &part| self.terms.binary(op, all, part)))
    }

    /// `(each width ((name vector)..) body)`.
    pub fn each_lane(
        &mut self,
        width: &'u Expr,
        vectors: &'u [Expr],
        body: &'u Expr,
        scope: &mut Scope<'u>,
    ) -> Step<Term> {
        let width = self.eval(width, scope).and_then(|width| self.count(&width))?;
        let outer = scope.len();
        self.bind(vectors, scope)?;
        let vectors: Vec<_> = scope.drain(outer..).collect();
        let Some(&(_, Val::Bits(first))) = vectors.first() else {
            return error("`each` needs a vector");
        };
        let (whole, mut parts) = (self.terms.width(first), Vec::new());
        if whole % width != 0 {
            return error(format!("{whole} bits are no lanes of {width}"));
        }
        for from in (0..whole).step_by(width as usize) {
            let mut lanes = Vec::new();
            for (name, vector) in &vectors {
                let vector = self.bits(vector, whole)?;
                lanes.push((*name, Val::Bits(self.terms.slice(vector, from, width))));
            }
            parts.push(self.eval_with(&lanes, body, scope)?);
        }
        Ok(self.terms.join(&parts))
    }

    fn eval_with(
        &mut self,
        names: &[(&'u str, Val<'u>)],
        body: &'u Expr,
        scope: &mut Scope<'u>,
    ) -> Step<Term> {
        scope.extend_from_slice(names);
        let val = self.eval(body, scope);
        scope.truncate(scope.len() - names.len());
        match val? {
            Val::Bits(term) => Ok(term),
            _ => error(format!("`{body}` has no width")),
        }
    }

    /// The lane that the index names, modulo their number.
    pub fn lane(&mut self, width: u32, vector: Term, index: Term) -> Term {
        let count = self.terms.width(vector) / width;
        if let Some(index) = self.terms.value(index).or((count == 1).then_some(0)) {
            return self.terms.slice(vector, (index % u128::from(count)) as u32 * width, width);
        }
        let half = count / 2 * width;
        let [low, high] = [0, half].map(|from| {
            let half = self.terms.slice(vector, from, half);
            self.lane(width, half, index)
        });
        let is_high = self.terms.slice(index, count.ilog2() - 1, 1);
        self.terms.ite(is_high, high, low)
    }

    /// The name of a type's lane, and how many it has: `I8` and 16 for `I8X16`.
    pub fn shape(&mut self, ty: &Val<'u>) -> Step<(&'u str, u32)> {
        let Val::Variant(name, _) = self.force(ty)? else { return error("this is no type") };
        let (lane, count) = name.split_once('X').unwrap_or((name, "1"));
        count.parse().map_or_else(|_| error(format!("`{name}` is no type")), |n| Ok((lane, n)))
    }

    /// The type of so many lanes, each an integer or a float of this width, or `Invalid`.
    pub fn type_of(&self, is_float: bool, width: u32, count: u32) -> Val<'u> {
        let kind = if is_float { 'F' } else { 'I' };
        let name =
            if count == 1 { format!("{kind}{width}") } else { format!("{kind}{width}X{count}") };
        let found = self.unit.enums["Type"].iter().find(|variant| variant.name == name);
        Val::Variant(found.map_or("Invalid", |variant| &variant.name), [].into())
    }
}
