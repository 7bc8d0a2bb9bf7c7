//! Evaluates the expressions of a specification.

use crate::case::{Case, Scope, Step, Val, error};
use crate::spec::Expr;
use crate::term::{Float, MAX_NARROW, Op, Term};

const MAX_BITS: u32 = 2 * MAX_NARROW;

impl<'u> Case<'u, '_> {
    pub fn eval(&mut self, expr: &'u Expr, scope: &mut Scope<'u>) -> Step<Val<'u>> {
        let (name, args) = match expr {
            Expr::Number(number) => return Ok(Val::Number(*number)),
            Expr::Name(name) if !Expr::is_capital(name) => return self.lookup(name, scope),
            _ if let Some(call) = expr.call() => call,
            _ => return error(format!("`{expr}` is not an expression")),
        };
        match (name, args) {
            ("any", [Expr::Name(ty)]) => self.any(ty),
            ("let", [Expr::List(bindings), body]) => {
                let outer = scope.len();
                self.bind(bindings, scope)?;
                let val = self.eval(body, scope);
                scope.truncate(outer);
                val
            }
            ("record", fields) => {
                let outer = scope.len();
                self.bind(fields, scope)?;
                Ok(Val::Record(scope.drain(outer..).collect()))
            }
            ("if", [condition, yes, no]) => {
                let condition = self.claim(condition, scope)?;
                if let Some(holds) = self.terms.value(condition) {
                    return self.eval([no, yes][holds as usize], scope);
                }
                let (yes, no) = (self.eval(yes, scope)?, self.eval(no, scope)?);
                let (yes, no) = self.alike(&yes, &no)?;
                Ok(Val::Bits(self.terms.ite(condition, yes, no)))
            }
            ("and" | "or", claims) => {
                let (op, decisive) = if name == "and" { (Op::And, 0) } else { (Op::Or, 1) };
                let mut all = self.terms.constant(1, 1 - decisive);
                for claim in claims {
                    if self.terms.value(all) != Some(decisive) {
                        let claim = self.claim(claim, scope)?;
                        all = self.terms.binary(op, all, claim);
                    }
                }
                Ok(Val::Bits(all))
            }
            ("for", [Expr::Name(op), range, body]) => {
                self.for_each(op, range, body, scope).map(Val::Bits)
            }
            ("each", [width, Expr::List(vectors), body]) => {
                self.each_lane(width, vectors, body, scope).map(Val::Bits)
            }
            ("match", [subject, arms @ ..]) => {
                let val = self.eval(subject, scope)?;
                self.select(&val, arms, scope)?
                    .map_or_else(|| error(format!("no arm of `(match {subject} ..)` applies")), Ok)
            }
            _ => {
                let args =
                    args.iter().map(|arg| self.eval(arg, scope)).collect::<Step<Vec<_>>>()?;
                self.apply(name, args)
            }
        }
    }

    pub fn claim(&mut self, expr: &'u Expr, scope: &mut Scope<'u>) -> Step<Term> {
        match self.eval(expr, scope)? {
            Val::Bits(term) if self.terms.width(term) == 1 => Ok(term),
            _ => error(format!("`{expr}` is not true or false")),
        }
    }

    pub fn assume_all(&mut self, claims: &'u [Expr], scope: &mut Scope<'u>) -> Step<()> {
        claims.iter().try_for_each(|claim| self.claim(claim, scope).and_then(|it| self.assume(it)))
    }

    fn lookup(&mut self, path: &'u str, scope: &Scope<'u>) -> Step<Val<'u>> {
        let find = |scope: &[(&str, Val<'u>)], name| {
            scope.iter().rfind(|(key, _)| *key == name).map(|(_, val)| val.clone())
        };
        if let "true" | "false" = path {
            return Ok(Val::Bits(self.terms.truth(path == "true")));
        }
        let mut names = path.split('.');
        let first = names.next().and_then(|name| find(scope, name));
        let val = names.fold(first, |val, name| match val? {
            Val::Record(fields) => find(&fields, name),
            _ => None,
        });
        val.map_or_else(|| error(format!("`{path}` is not defined")), Ok)
    }

    pub fn bind(&mut self, bindings: &'u [Expr], scope: &mut Scope<'u>) -> Step<()> {
        for binding in bindings {
            let Some((name, [expr])) = binding.call() else {
                return error(format!("`{binding}` is not a name and a value"));
            };
            let val = self.eval(expr, scope)?;
            scope.push((name, val));
        }
        Ok(())
    }

    /// The first arm that applies. An arm is one or more patterns, and then a body.
    fn select(
        &mut self,
        val: &Val<'u>,
        arms: &'u [Expr],
        scope: &mut Scope<'u>,
    ) -> Step<Option<Val<'u>>> {
        for arm in arms {
            let Expr::List(items) = arm else { return error(format!("`{arm}` is not an arm")) };
            let Some((body, patterns)) = items.split_last() else { continue };
            let is_named = |name: &str| {
                patterns.iter().any(|it| matches!(it, Expr::Name(it) if it == name || it == "_"))
            };
            if is_named("_") || self.is_among(val, is_named)? {
                return self.eval(body, scope).map(Some);
            }
            let with_fields = patterns.iter().filter(|it| matches!(it, Expr::List(_)));
            for (name, binders) in with_fields.filter_map(Expr::call) {
                let Some(fields) = self.fields(val, name, false)? else { continue };
                let outer = scope.len();
                let names = binders.iter().filter_map(Expr::call).map(|(name, _)| name);
                scope.extend(names.zip(fields.iter().cloned()));
                let val = self.eval(body, scope);
                scope.truncate(outer);
                return val.map(Some);
            }
        }
        Ok(None)
    }

    pub fn apply(&mut self, name: &'u str, args: Vec<Val<'u>>) -> Step<Val<'u>> {
        if Expr::is_capital(name) {
            return Ok(Val::Variant(name, args.into()));
        }
        match self.unit.specs.functions.get(name) {
            Some(function) if function.params.len() == args.len() => {
                let mut scope = function.params.iter().map(String::as_str).zip(args).collect();
                self.eval(&function.body, &mut scope)
            }
            _ => self.builtin(name, &args),
        }
    }

    fn builtin(&mut self, name: &str, args: &[Val<'u>]) -> Step<Val<'u>> {
        let term = match (name, args) {
            ("width", [Val::Bits(term)]) => return Ok(Val::Number(self.terms.width(*term).into())),
            ("width", [sized]) => return Ok(Val::Number(self.count(sized)?.into())),
            ("lane_type", [ty]) => return Ok(Val::Variant(self.shape(ty)?.0, [].into())),
            ("lane_count", [ty]) => return Ok(Val::Number(self.shape(ty)?.1.into())),
            ("ints" | "floats", [width, count]) => {
                let (width, count) = (self.count(width)?, self.count(count)?);
                return Ok(self.type_of(name == "floats", width, count));
            }
            ("lane", [width, Val::Bits(vector), index]) => {
                let (width, index) = (self.count(width)?, self.alike(index, index)?.0);
                if self.terms.width(*vector) < width {
                    return error("a lane is wider than its vector");
                }
                self.lane(width, *vector, index)
            }
            ("flags", []) => {
                let flags = self.flags.clone().map_or_else(|| self.any("Flags"), Ok)?;
                return Ok(self.flags.insert(flags).clone());
            }
            ("+", [Val::Number(a), Val::Number(b)]) => return Ok(Val::Number(a + b)),
            ("-", [Val::Number(a), Val::Number(b)]) => return Ok(Val::Number(a - b)),
            ("*", [Val::Number(a), Val::Number(b)]) => return Ok(Val::Number(a * b)),
            ("/", [Val::Number(a), Val::Number(b @ 1..)]) => return Ok(Val::Number(a / b)),
            ("is_known", [Val::Bits(a)]) => self.terms.truth(self.terms.value(*a).is_some()),
            ("is_set", [setting]) if let Val::Variant(name, _) = self.force(setting)? => {
                let unknown = self.fresh(1);
                let is_set = *self.settings.entry(name).or_insert(unknown);
                self.decided(is_set).map_or(is_set, |holds| self.terms.truth(holds))
            }
            ("fresh", [width]) => self.count(width).map(|width| self.fresh(width))?,
            ("split", [Val::Bits(claim)]) => self.split(*claim).map(|it| self.terms.truth(it))?,
            ("not", [Val::Bits(a)]) => self.terms.not(*a),
            ("=", [a, b]) => self.equal(a, b)?,
            ("-", [a, b]) => {
                let (a, b) = self.numbers(a, b)?;
                let negated = self.terms.scale(u128::MAX, b);
                self.terms.binary(Op::Add, a, negated)
            }
            ("zext" | "sext" | "low", [width, a]) => match (self.count(width)?, a) {
                (width @ 1..=MAX_BITS, Val::Number(number)) => self.terms.number(width, *number),
                (width @ 1..=MAX_BITS, Val::Bits(a))
                    if width <= self.terms.width(*a)
                        || name == "zext"
                        || name == "sext" && width <= MAX_NARROW =>
                {
                    self.terms.resize(name == "sext", width, *a)
                }
                (width, _) => return error(format!("`{name}` cannot give {width} bits of this")),
            },
            ("slice", [from, width, Val::Bits(a)]) => match (self.count(from)?, self.count(width)?)
            {
                (from, width) if width > 0 && from + width <= self.terms.width(*a) => {
                    self.terms.slice(*a, from, width)
                }
                _ => return error("a slice lies outside its operand"),
            },
            ("concat", [Val::Bits(high), Val::Bits(low)])
                if self.terms.width(*high) + self.terms.width(*low) <= MAX_BITS =>
            {
                self.terms.binary(Op::Concat, *high, *low)
            }
            (_, [a, b]) if let Some(op) = binary(name) => {
                let is_bitwise = matches!(op, Op::And | Op::Or | Op::Xor);
                let (a, b) = if is_bitwise { self.alike(a, b)? } else { self.numbers(a, b)? };
                self.terms.binary(op, a, b)
            }
            (_, [width, operands @ ..]) if let Some(op) = float(name, operands.len()) => {
                let (width, mut terms) = (self.count(width)?, Vec::new());
                for operand in operands {
                    terms.push(self.alike(operand, &operands[0])?.0);
                }
                self.terms.make(Op::Float(op), width, &terms)
            }
            _ => return error(format!("there is no `{name}` for these {} operands", args.len())),
        };
        Ok(Val::Bits(term))
    }

    /// A number of bits. A type or a size stands for its own.
    pub fn count(&mut self, val: &Val<'u>) -> Step<u32> {
        let count = match self.force(val)? {
            Val::Number(number) => number.try_into().ok(),
            Val::Bits(term) => self.terms.value(term).and_then(|value| value.try_into().ok()),
            ty @ Val::Variant(..) => {
                let (lane, count) = self.shape(&ty)?;
                lane[1..].parse::<u32>().ok().map(|width| width * count)
            }
            _ => None,
        };
        count.map_or_else(|| error("a width must be a number, a type or a size"), Ok)
    }

    /// Two operands of one width. Two literals have 64 bits.
    fn alike(&mut self, a: &Val<'u>, b: &Val<'u>) -> Step<(Term, Term)> {
        let width = match (a, b) {
            (Val::Bits(term), _) | (_, Val::Bits(term)) => self.terms.width(*term),
            _ => 64,
        };
        Ok((self.bits(a, width)?, self.bits(b, width)?))
    }

    /// The same, for arithmetic.
    fn numbers(&mut self, a: &Val<'u>, b: &Val<'u>) -> Step<(Term, Term)> {
        let (a, b) = self.alike(a, b)?;
        if self.terms.width(a) > MAX_NARROW {
            return error(format!("there is no arithmetic on more than {MAX_NARROW} bits"));
        }
        Ok((a, b))
    }

    pub fn bits(&mut self, val: &Val<'u>, width: u32) -> Step<Term> {
        match *val {
            Val::Number(number) => Ok(self.terms.number(width, number)),
            Val::Bits(term) if self.terms.width(term) == width => Ok(term),
            _ => error(format!("an operand does not have {width} bits")),
        }
    }

    pub fn equal(&mut self, a: &Val<'u>, b: &Val<'u>) -> Step<Term> {
        match (self.current(a), self.current(b)) {
            (Val::Cell(a), Val::Cell(b)) if a == b => Ok(self.terms.truth(true)),
            (Val::Variant(name, ours), other) | (other, Val::Variant(name, ours)) => {
                let Some(theirs) = self.fields(&other, name, false)? else {
                    return Ok(self.terms.truth(false));
                };
                let pairs = ours.iter().zip(theirs.iter());
                let equal = pairs.map(|(a, b)| self.equal(a, b)).collect::<Step<Vec<_>>>()?;
                Ok(self.terms.all(&equal))
            }
            (Val::Record(ours), Val::Record(theirs)) if ours.len() == theirs.len() => {
                let pairs = ours.iter().zip(theirs.iter());
                let equal = pairs.map(|(a, b)| self.equal(&a.1, &b.1)).collect::<Step<Vec<_>>>()?;
                Ok(self.terms.all(&equal))
            }
            (a @ Val::Cell(_), b) => self.force(&a).and_then(|a| self.equal(&a, &b)),
            (a, b) => self.alike(&a, &b).map(|(a, b)| self.terms.binary(Op::Eq, a, b)),
        }
    }
}

fn binary(name: &str) -> Option<Op> {
    Some(match name {
        "+" => Op::Add,
        "*" => Op::Mul,
        "&" => Op::And,
        "|" => Op::Or,
        "^" => Op::Xor,
        "udiv" => Op::Udiv,
        "sdiv" => Op::Sdiv,
        "shl" => Op::Shl,
        "lshr" => Op::Lshr,
        "ashr" => Op::Ashr,
        "ult" => Op::Ult,
        "slt" => Op::Slt,
        _ => return None,
    })
}

fn float(name: &str, operands: usize) -> Option<Float> {
    Some(match (name, operands) {
        ("fp_add", 2) => Float::Add,
        ("fp_mul", 2) => Float::Mul,
        ("fp_div", 2) => Float::Div,
        ("fp_fma", 3) => Float::Fma,
        ("fp_sqrt", 1) => Float::Sqrt,
        ("fp_ceil", 1) => Float::Ceil,
        ("fp_floor", 1) => Float::Floor,
        ("fp_trunc", 1) => Float::Trunc,
        ("fp_nearest", 1) => Float::Nearest,
        ("fp_convert", 1) => Float::Convert,
        ("fp_from_signed", 1) => Float::FromSigned,
        ("fp_from_unsigned", 1) => Float::FromUnsigned,
        _ => return None,
    })
}
