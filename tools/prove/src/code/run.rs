//! Runs Rust on unknown numbers. Both arms of a branch are run, and their results joined.
//!
//! It knows what small functions on integers need: no loops, no traits and no references. Arithmetic
//! wraps, as in a release build. Whatever else it meets is an error.

use std::rc::Rc;

use anyhow::{Context, Result, bail};
use syn::{BinOp, Expr, Member, Pat, Stmt, UnOp};

use super::source::{Function, Source, last_name, type_name};
use super::value::{Int, Kind, Names, Value, merge, primitive};
use crate::term::{Op, Term, Terms};

/// Is asked before each call, and may answer in its place.
pub trait Oracle<'s>: Sized {
    fn call(
        run: &mut Run<'s, Self>,
        f: &'s Function,
        args: &[Value<'s>],
    ) -> Result<Option<Value<'s>>>;

    /// A product, whether that fits, or a quotient.
    fn hard(run: &mut Run<'s, Self>, op: Op, a: Term, b: Term) -> Term {
        run.terms.binary(op, a, b)
    }
}

pub struct Run<'s, O> {
    pub source: &'s Source,
    pub terms: Terms,
    pub oracle: O,
    frame: Frame<'s>,
}

struct Frame<'s> {
    owner: &'s str,
    names: Names<'s>,
    /// Whether control gets here from the start of the function.
    is_reached: Term,
    returned: Vec<(Term, Value<'s>)>,
}

impl<'s, O: Oracle<'s>> Run<'s, O> {
    pub fn new(source: &'s Source, oracle: O) -> Self {
        let mut terms = Terms::default();
        let is_reached = terms.truth(true);
        let frame = Frame { owner: "", names: Vec::new(), is_reached, returned: Vec::new() };
        Self { source, terms, oracle, frame }
    }

    pub fn call(&mut self, f: &'s Function, args: Vec<Value<'s>>) -> Result<Value<'s>> {
        let result = self.framed(&f.owner, Vec::new(), |this| {
            let mut typed = Vec::new();
            for (input, arg) in f.signature.inputs.iter().zip(args) {
                match input {
                    syn::FnArg::Receiver(_) => {
                        this.frame.names.push(("self".to_owned(), arg.clone()));
                        typed.push(arg);
                    }
                    syn::FnArg::Typed(param) => {
                        typed.push(this.typed(arg, &param.ty)?);
                        this.bind(&param.pat, &typed[typed.len() - 1])?;
                    }
                }
            }
            O::call(this, f, &typed)?.map_or_else(|| this.block(&f.body.stmts), Ok)
        });
        let result = result.with_context(|| format!("in `{}`", f.name()))?;
        f.result().map_or(Ok(result.clone()), |ty| self.typed(result, ty))
    }

    pub(super) fn apply(&mut self, callee: &Value<'s>, args: Vec<Value<'s>>) -> Result<Value<'s>> {
        match callee {
            Value::Closure(closure, names) => {
                self.framed(self.frame.owner, names.to_vec(), |this| {
                    for (pattern, arg) in closure.inputs.iter().zip(&args) {
                        this.bind(pattern, arg)?;
                    }
                    this.eval(&closure.body)
                })
            }
            Value::Function(path) => {
                let (owner, name) = path.split_once("::").unwrap_or((self.frame.owner, path));
                match (primitive(owner), self.source.function(owner, name)) {
                    (Some(ty), _) if name == "from" => {
                        Ok(Value::Int(args[0].int()?.cast(&mut self.terms, ty)))
                    }
                    (None, Some(f)) => self.call(f, args),
                    _ if name == "Some" => Ok(args[0].clone().some_if(self.terms.truth(true))),
                    _ => self.method(name, args),
                }
            }
            _ => bail!("this cannot be called"),
        }
    }

    fn framed(
        &mut self,
        owner: &'s str,
        names: Names<'s>,
        body: impl FnOnce(&mut Self) -> Result<Value<'s>>,
    ) -> Result<Value<'s>> {
        let inner =
            Frame { owner, names, is_reached: self.terms.truth(true), returned: Vec::new() };
        let outer = std::mem::replace(&mut self.frame, inner);
        let last = body(self)?;
        let returned = std::mem::replace(&mut self.frame, outer).returned;
        let mut early = returned.into_iter().rev();
        early.try_fold(last, |later, (when, it)| it.or_else(later, when, &mut self.terms))
    }

    /// Gives the open numbers in a value the types that are written for them.
    fn typed(&mut self, value: Value<'s>, ty: &syn::Type) -> Result<Value<'s>> {
        let name = type_name(ty);
        Ok(match (value, ty) {
            (value, _) if let Some(ty) = self.source.aliases.get(&name) => self.typed(value, ty)?,
            (Value::Int(int), _) if let Some(ty) = primitive(&name) => {
                Value::Int(int.cast(&mut self.terms, ty))
            }
            (Value::Fields(fields), syn::Type::Tuple(tuple)) => {
                let typed =
                    fields.into_iter().zip(&tuple.elems).map(|(it, ty)| self.typed(it.1, ty));
                Value::tuple(typed.collect::<Result<Vec<_>>>()?)
            }
            (value, _) => value,
        })
    }

    fn block(&mut self, statements: &'s [Stmt]) -> Result<Value<'s>> {
        let (outer, mut last) = (self.frame.names.len(), Value::tuple([]));
        for statement in statements {
            match statement {
                _ if self.terms.value(self.frame.is_reached) == Some(0) => break,
                Stmt::Local(syn::Local { pat, init: Some(init), .. }) if init.diverge.is_none() => {
                    let value = self.eval(&init.expr)?;
                    self.bind(pat, &value)?;
                }
                Stmt::Expr(expr, None) => last = self.eval(expr)?,
                Stmt::Expr(expr, Some(_)) => _ = self.eval(expr)?,
                Stmt::Item(syn::Item::Use(_)) => {}
                _ => bail!("a statement is of an unknown kind"),
            }
        }
        self.frame.names.truncate(outer);
        Ok(if self.terms.value(self.frame.is_reached) == Some(0) { Value::Never } else { last })
    }

    /// Names the parts of the value, and tells whether it has the pattern.
    fn bind(&mut self, pattern: &Pat, value: &Value<'s>) -> Result<Term> {
        let is_variant = |name: String| matches!(value, Value::Variant(it) if *it == name);
        let holds = match (pattern, value) {
            (Pat::Wild(_), _) => true,
            (Pat::Ident(it), Value::Option(is_some, _)) if it.ident == "None" => {
                return Ok(self.terms.not(*is_some));
            }
            (Pat::Ident(it), _) if is_capital(&it.ident.to_string()) => {
                is_variant(it.ident.to_string())
            }
            (Pat::Path(it), _) => is_variant(last_name(&it.path)),
            (Pat::Ident(it), _) => {
                self.frame.names.push((it.ident.to_string(), value.clone()));
                true
            }
            (Pat::Type(it), _) => {
                let value = self.typed(value.clone(), &it.ty)?;
                return self.bind(&it.pat, &value);
            }
            (Pat::Or(it), Value::Variant(_)) => {
                let each = it.cases.iter().map(|case| self.bind(case, value));
                each.collect::<Result<Vec<_>>>()?.contains(&self.terms.truth(true))
            }
            (Pat::Tuple(it), Value::Fields(fields)) => {
                let each = it.elems.iter().zip(fields).map(|(it, field)| self.bind(it, &field.1));
                return each.collect::<Result<Vec<_>>>().map(|each| self.terms.all(&each));
            }
            (Pat::TupleStruct(_), Value::Option(_, None)) => false,
            (Pat::TupleStruct(it), Value::Option(is_some, Some(inner))) => {
                let inner = self.bind(&it.elems[0], inner)?;
                return Ok(self.terms.all(&[*is_some, inner]));
            }
            _ => bail!("a pattern is of an unknown kind"),
        };
        Ok(self.terms.truth(holds))
    }

    fn branch(
        &mut self,
        condition: Term,
        yes: impl FnOnce(&mut Self) -> Result<Value<'s>>,
        no: impl FnOnce(&mut Self) -> Result<Value<'s>>,
    ) -> Result<Value<'s>> {
        if let Some(holds) = self.terms.value(condition) {
            return if holds == 1 { yes(self) } else { no(self) };
        }
        let (before, names) = (self.frame.is_reached, self.frame.names.clone());
        let (taken, denial) = (self.terms.all(&[before, condition]), self.terms.not(condition));
        self.frame.is_reached = taken;
        let (yes, after_yes) = (yes(self)?, self.frame.is_reached);
        let names_of_yes = std::mem::replace(&mut self.frame.names, names);
        let skipped = self.terms.all(&[before, denial]);
        self.frame.is_reached = skipped;
        let (no, after_no) = (no(self)?, self.frame.is_reached);
        self.frame.is_reached = match (after_yes, after_no) == (taken, skipped) {
            true => before,
            false => self.terms.binary(Op::Or, after_yes, after_no),
        };
        let names_of_no = std::mem::take(&mut self.frame.names);
        self.frame.names = merge(names_of_yes, names_of_no, condition, &mut self.terms)?;
        yes.or_else(no, condition, &mut self.terms)
    }

    fn arms(&mut self, value: &Value<'s>, arms: &'s [syn::Arm]) -> Result<Value<'s>> {
        let Some((arm, rest)) = arms.split_first() else { return Ok(Value::Never) };
        let outer = self.frame.names.len();
        let mut applies = self.bind(&arm.pat, value)?;
        if let Some((_, guard)) =
            arm.guard.as_ref().filter(|_| self.terms.value(applies) != Some(0))
        {
            let guard = self.truth(guard)?;
            applies = self.terms.all(&[applies, guard]);
        }
        let bound = self.frame.names.split_off(outer);
        let body = |this: &mut Self| {
            this.frame.names.extend(bound);
            this.eval(&arm.body).inspect(|_| this.frame.names.truncate(outer))
        };
        self.branch(applies, body, |this| this.arms(value, rest))
    }

    fn leave(&mut self, when: Term, value: Value<'s>) {
        let (before, stays) = (self.frame.is_reached, self.terms.not(when));
        self.frame.returned.push((self.terms.all(&[before, when]), value));
        self.frame.is_reached = self.terms.all(&[before, stays]);
    }

    fn truth(&mut self, expr: &'s Expr) -> Result<Term> {
        Ok(self.eval(expr)?.int()?.0)
    }

    fn all(&mut self, exprs: impl IntoIterator<Item = &'s Expr>) -> Result<Vec<Value<'s>>> {
        exprs.into_iter().map(|expr| self.eval(expr)).collect()
    }

    fn eval(&mut self, expr: &'s Expr) -> Result<Value<'s>> {
        Ok(match expr {
            Expr::Paren(it) => self.eval(&it.expr)?,
            Expr::Block(it) => self.block(&it.block.stmts)?,
            Expr::Lit(syn::ExprLit { lit: syn::Lit::Bool(it), .. }) => {
                Value::truth(self.terms.truth(it.value))
            }
            Expr::Lit(syn::ExprLit { lit: syn::Lit::Int(it), .. }) => {
                let (width, kind) = primitive(it.suffix()).unwrap_or((128, Kind::Open));
                Value::Int(Int(self.terms.constant(width, it.base10_parse()?), kind))
            }
            Expr::Path(it) => self.path(&it.path)?,
            Expr::Field(it) => self.eval(&it.base)?.field(&member(&it.member))?.clone(),
            Expr::Tuple(it) => Value::tuple(self.all(&it.elems)?),
            Expr::Array(it) => {
                let is_there = self.terms.truth(true);
                Value::Items(self.all(&it.elems)?.into_iter().map(|it| (is_there, it)).collect())
            }
            Expr::Struct(it) => self.structure(it)?,
            Expr::Closure(it) => Value::Closure(it, Rc::new(self.frame.names.clone())),
            Expr::Cast(it) => {
                let ty = primitive(&type_name(&it.ty)).context("a cast is not to a number")?;
                Value::Int(self.eval(&it.expr)?.int()?.cast(&mut self.terms, ty))
            }
            Expr::Unary(it) => match (it.op, self.eval(&it.expr)?) {
                (UnOp::Not(_), Value::Int(Int(a, kind))) => {
                    Value::Int(Int(self.terms.not(a), kind))
                }
                (UnOp::Neg(_), Value::Int(Int(a, kind))) => {
                    Value::Int(Int(self.terms.scale(u128::MAX, a), kind))
                }
                (_, dereferenced) => dereferenced,
            },
            Expr::Binary(it) => self.binary(it)?,
            Expr::Assign(it) => {
                let value = self.eval(&it.right)?;
                self.assign(&it.left, value)?
            }
            Expr::Call(it) => {
                let (callee, args) = (self.eval(&it.func)?, self.all(&it.args)?);
                self.apply(&callee, args)?
            }
            Expr::MethodCall(it) => {
                let (name, args) = (it.method.to_string(), [&*it.receiver].into_iter());
                let args = self.all(args.chain(&it.args))?;
                let mut methods = self.source.functions.iter();
                let own = methods.find(|it| it.name() == name && it.signature.receiver().is_some());
                match (&args[0], own) {
                    (Value::Fields(_) | Value::Variant(_), Some(f)) => self.call(f, args)?,
                    _ => self.method(&name, args)?,
                }
            }
            Expr::If(it) => {
                let condition = self.truth(&it.cond)?;
                let otherwise = |this: &mut Self| match &it.else_branch {
                    Some((_, expr)) => this.eval(expr),
                    None => Ok(Value::tuple([])),
                };
                self.branch(condition, |this| this.block(&it.then_branch.stmts), otherwise)?
            }
            Expr::Match(it) => {
                let value = self.eval(&it.expr)?;
                self.arms(&value, &it.arms)?
            }
            Expr::Return(syn::ExprReturn { expr: Some(expr), .. }) => {
                let (value, always) = (self.eval(expr)?, self.terms.truth(true));
                self.leave(always, value);
                Value::Never
            }
            Expr::Try(it) => {
                let Value::Option(is_some, inner) = self.eval(&it.expr)? else {
                    bail!("`?` follows no option")
                };
                let (is_none, never) = (self.terms.not(is_some), self.terms.truth(false));
                self.leave(is_none, Value::Option(never, None));
                inner.map_or(Value::Never, |inner| *inner)
            }
            _ => bail!("an expression is of an unknown kind"),
        })
    }

    fn path(&mut self, path: &syn::Path) -> Result<Value<'s>> {
        let (first, name) = (path.segments[0].ident.to_string(), last_name(path));
        let local = self.frame.names.iter().rfind(|it| path.is_ident(&it.0));
        Ok(match (local, self.source.constants.get(&name), primitive(&first)) {
            (Some((_, value)), ..) => value.clone(),
            (_, _, Some((width, Kind::Unsigned))) if name == "MAX" => {
                Value::Int(Int(self.terms.constant(width, u128::MAX), Kind::Unsigned))
            }
            (_, Some(it), None) => {
                self.eval(&it.expr).and_then(|value| self.typed(value, &it.ty))?
            }
            _ if name == "None" && (first == name) => Value::Option(self.terms.truth(false), None),
            _ if name != "Some" && is_capital(&name) => Value::Variant(name),
            _ if first == name || first == "Self" => Value::Function(name),
            _ => Value::Function(format!("{first}::{name}")),
        })
    }

    fn structure(&mut self, it: &'s syn::ExprStruct) -> Result<Value<'s>> {
        let name =
            if it.path.is_ident("Self") { self.frame.owner.into() } else { last_name(&it.path) };
        let mut rest = it.rest.as_ref().map(|rest| self.eval(rest)).transpose()?;
        let mut fields = Vec::new();
        for field in self.source.structs.get(&name).context("a struct is unknown")? {
            let name = field.ident.as_ref().context("a field has no name")?.to_string();
            let value = match it.fields.iter().find(|it| member(&it.member) == name) {
                Some(given) => self.eval(&given.expr)?,
                None => rest.as_mut().context("a field is missing")?.field(&name)?.clone(),
            };
            fields.push((name, self.typed(value, &field.ty)?));
        }
        Ok(Value::Fields(fields))
    }

    fn binary(&mut self, it: &'s syn::ExprBinary) -> Result<Value<'s>> {
        let left = self.eval(&it.left)?;
        if let BinOp::And(_) | BinOp::Or(_) = it.op {
            let (holds, is_or) = (left.int()?.0, matches!(it.op, BinOp::Or(_)));
            let is_open = self.terms.equals(holds, (!is_or).into());
            let decided = Value::truth(self.terms.truth(is_or));
            return self.branch(is_open, |this| this.eval(&it.right), |_| Ok(decided));
        }
        let right = self.eval(&it.right)?;
        let result = self.operator(it.op, &left, &right)?;
        match it.op {
            BinOp::BitOrAssign(_) => self.assign(&it.left, result),
            _ => Ok(result),
        }
    }

    fn assign(&mut self, place: &'s Expr, mut value: Value<'s>) -> Result<Value<'s>> {
        match place {
            Expr::Tuple(tuple) => {
                for (at, place) in tuple.elems.iter().enumerate() {
                    self.assign(place, value.field(&at.to_string())?.clone())?;
                }
            }
            Expr::Field(it) => {
                let mut whole = self.eval(&it.base)?;
                let field = whole.field(&member(&it.member))?;
                *field = Value::Int(field.int()?.alike(value.int()?, &mut self.terms)?[1]);
                self.assign(&it.base, whole)?;
            }
            Expr::Path(it) => {
                let named = self.frame.names.iter_mut().rfind(|name| it.path.is_ident(&name.0));
                named.context("a variable is unknown")?.1 = value;
            }
            _ => bail!("this cannot be assigned to"),
        }
        Ok(Value::tuple([]))
    }
}

fn is_capital(name: &str) -> bool {
    name.starts_with(char::is_uppercase)
}

fn member(member: &Member) -> String {
    match member {
        Member::Named(name) => name.to_string(),
        Member::Unnamed(index) => index.index.to_string(),
    }
}
