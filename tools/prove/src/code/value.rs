//! The values of a Rust program whose numbers are unknown.

use std::rc::Rc;

use anyhow::{Result, bail};

use crate::term::{Op, Term, Terms};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Unsigned,
    Signed,
    /// A literal, or the result of `into`. It has 128 bits and a sign until it meets a type.
    Open,
}

/// A `bool` is an unsigned integer of one bit.
#[derive(Clone, Copy, PartialEq)]
pub struct Int(pub Term, pub Kind);

pub type Names<'s> = Vec<(String, Value<'s>)>;

#[derive(Clone)]
pub enum Value<'s> {
    Int(Int),
    Variant(String),
    /// A tuple, whose fields are numbered, or a struct.
    Fields(Names<'s>),
    /// Whether it is `Some`, and of what, unless it never is.
    Option(Term, Option<Box<Value<'s>>>),
    /// An array or an iterator. Each item comes with whether it is there.
    Items(Vec<(Term, Value<'s>)>),
    Closure(&'s syn::ExprClosure, Rc<Names<'s>>),
    Function(String),
    /// What an expression gives that has returned.
    Never,
}

/// The width and the kind of a primitive type.
pub fn primitive(name: &str) -> Option<(u32, Kind)> {
    match name.split_at_checked(1)? {
        ("b", "ool") => Some((1, Kind::Unsigned)),
        ("u", width) => Some((width.parse().ok().filter(|&width| width < 128)?, Kind::Unsigned)),
        ("i", width) => Some((width.parse().ok()?, Kind::Signed)),
        _ => None,
    }
}

impl Int {
    /// As `as` converts it.
    pub fn cast(self, terms: &mut Terms, (width, kind): (u32, Kind)) -> Self {
        Self(terms.resize(self.is_signed(), width, self.0), kind)
    }

    pub fn is_signed(self) -> bool {
        self.1 != Kind::Unsigned
    }

    /// Both in the type that one of them has.
    pub fn alike(self, other: Self, terms: &mut Terms) -> Result<[Self; 2]> {
        let [ours, theirs] = [self, other].map(|int| (terms.width(int.0), int.1));
        let ty = if self.1 == Kind::Open { theirs } else { ours };
        if other.1 != Kind::Open && ty != theirs {
            bail!("the types {ours:?} and {theirs:?} meet");
        }
        Ok([self, other].map(|int| int.cast(terms, ty)))
    }

    pub fn is_less(self, other: Self, terms: &mut Terms) -> Term {
        terms.binary(if self.is_signed() { Op::Slt } else { Op::Ult }, self.0, other.0)
    }
}

impl<'s> Value<'s> {
    pub fn truth(holds: Term) -> Self {
        Self::Int(Int(holds, Kind::Unsigned))
    }

    pub fn tuple(items: impl IntoIterator<Item = Self>) -> Self {
        Self::Fields(items.into_iter().enumerate().map(|(at, it)| (at.to_string(), it)).collect())
    }

    pub fn some_if(self, holds: Term) -> Self {
        Self::Option(holds, Some(Box::new(self)))
    }

    pub fn int(&self) -> Result<Int> {
        if let Self::Int(int) = *self { Ok(int) } else { bail!("a number is wanted") }
    }

    pub fn field(&mut self, name: &str) -> Result<&mut Self> {
        match self {
            Self::Fields(all) if let Some(at) = all.iter().position(|it| it.0 == name) => {
                Ok(&mut all[at].1)
            }
            _ => bail!("there is no field `{name}`"),
        }
    }

    /// `self` if the condition holds, otherwise `other`.
    pub fn or_else(self, other: Self, condition: Term, terms: &mut Terms) -> Result<Self> {
        if let Some(holds) = terms.value(condition) {
            return Ok(if holds == 1 { self } else { other });
        }
        Ok(match (self, other) {
            (Self::Never, only) | (only, Self::Never) => only,
            (Self::Int(a), Self::Int(b)) => {
                let [a, b] = a.alike(b, terms)?;
                Self::Int(Int(terms.ite(condition, a.0, b.0), a.1))
            }
            (Self::Fields(ours), Self::Fields(theirs)) => {
                Self::Fields(merge(ours, theirs, condition, terms)?)
            }
            (Self::Option(is_ours, ours), Self::Option(is_theirs, theirs)) => {
                let inner = match (ours, theirs) {
                    (Some(a), Some(b)) => Some(Box::new(a.or_else(*b, condition, terms)?)),
                    (a, b) => a.or(b),
                };
                Self::Option(terms.ite(condition, is_ours, is_theirs), inner)
            }
            (Self::Items(ours), Self::Items(theirs)) if ours.len() == theirs.len() => {
                let item = |((is_ours, a), (is_theirs, b)): ((_, Self), _)| {
                    Ok((terms.ite(condition, is_ours, is_theirs), a.or_else(b, condition, terms)?))
                };
                Self::Items(ours.into_iter().zip(theirs).map(item).collect::<Result<_>>()?)
            }
            (Self::Variant(a), Self::Variant(b)) if a == b => Self::Variant(a),
            (Self::Function(a), Self::Function(b)) if a == b => Self::Function(a),
            (Self::Closure(a, names), Self::Closure(b, others))
                if Rc::ptr_eq(&names, &others) && std::ptr::eq(a, b) =>
            {
                Self::Closure(a, names)
            }
            _ => bail!("a variant, a function or a length depends on a number"),
        })
    }

    pub fn equals(&self, other: &Self, terms: &mut Terms) -> Result<Term> {
        match (self, other) {
            (Self::Int(a), Self::Int(b)) => {
                a.alike(*b, terms).map(|[a, b]| terms.binary(Op::Eq, a.0, b.0))
            }
            (Self::Variant(a), Self::Variant(b)) => Ok(terms.truth(a == b)),
            (Self::Fields(ours), Self::Fields(theirs)) => {
                let each = ours.iter().zip(theirs).map(|(a, b)| a.1.equals(&b.1, terms));
                each.collect::<Result<Vec<_>>>().map(|each| terms.all(&each))
            }
            _ => bail!("these values cannot be compared"),
        }
    }
}

/// [`Value::or_else`], name by name.
pub fn merge<'s>(
    ours: Names<'s>,
    theirs: Names<'s>,
    condition: Term,
    terms: &mut Terms,
) -> Result<Names<'s>> {
    let pairs = ours.into_iter().zip(theirs);
    pairs.map(|((name, a), (_, b))| Ok((name, a.or_else(b, condition, terms)?))).collect()
}
