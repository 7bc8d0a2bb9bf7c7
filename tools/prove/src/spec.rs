//! Reads specifications. `docs/specifications.md` describes the language.

use std::fmt;

use anyhow::{Context, Result, bail};
use rustc_hash::FxHashMap;

/// What starts a line of specification in an ISLE file.
const MARK: &str = ";;@";

#[derive(Clone)]
pub enum Expr {
    Number(i128),
    Name(String),
    List(Vec<Expr>),
}

impl Expr {
    /// Whether this names a variant or a type, not a variable or a function.
    pub fn is_capital(name: &str) -> bool {
        name.starts_with(|first: char| first.is_ascii_uppercase())
    }

    /// `(name rest..)`, or a name alone.
    pub fn call(&self) -> Option<(&str, &[Expr])> {
        match self {
            Self::Name(name) => Some((name, &[])),
            Self::List(items) if let [Self::Name(name), rest @ ..] = &items[..] => {
                Some((name, rest))
            }
            _ => None,
        }
    }
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Number(number) => write!(f, "{number}"),
            Self::Name(name) => write!(f, "{name}"),
            Self::List(items) => {
                write!(f, "({})", items.iter().map(Self::to_string).collect::<Vec<_>>().join(" "))
            }
        }
    }
}

/// What a term means, as a constructor or as a pattern.
#[derive(Default)]
pub struct Spec {
    pub place: String,
    pub params: Vec<String>,
    pub requires: Vec<Expr>,
    pub when: Vec<Expr>,
    pub gives: Vec<Expr>,
    pub ensures: Vec<Expr>,
    pub traps: Vec<Expr>,
    pub does: Vec<Expr>,
    pub sets: Vec<Expr>,
}

pub struct Function {
    pub params: Vec<String>,
    pub body: Expr,
}

#[derive(Default)]
pub struct Specs {
    pub constructors: FxHashMap<String, Spec>,
    pub patterns: FxHashMap<String, Spec>,
    pub functions: FxHashMap<String, Function>,
    /// An arbitrary value of each primitive type.
    pub models: FxHashMap<String, Expr>,
    pub enums: FxHashMap<String, Vec<String>>,
    /// Every capital name that was used, and where.
    pub capitals: Vec<(String, String)>,
}

impl Specs {
    /// Reads all of a `.spec` file, or the marked lines of an ISLE file.
    pub fn read(&mut self, file: &str, text: &str) -> Result<()> {
        let mut open: Vec<Vec<Expr>> = Vec::new();
        let mut start = String::new();
        for (index, line) in text.lines().enumerate() {
            let marked = line.trim_start().strip_prefix(MARK);
            let Some(line) = marked.or(file.ends_with(".spec").then_some(line)) else { continue };
            let code = line.split(';').next().unwrap_or_default();
            for token in code.replace('(', " ( ").replace(')', " ) ").split_whitespace() {
                if open.is_empty() {
                    start = format!("{file}:{}", index + 1);
                }
                let item = match token {
                    "(" => {
                        open.push(Vec::new());
                        continue;
                    }
                    ")" if let Some(items) = open.pop() => Expr::List(items),
                    _ => number(token).map_or_else(|| Expr::Name(token.to_owned()), Expr::Number),
                };
                if Expr::is_capital(token) {
                    self.capitals.push((token.to_owned(), start.clone()));
                }
                match open.last_mut() {
                    Some(items) => items.push(item),
                    None => self.define(&start, &item)?,
                }
            }
        }
        if !open.is_empty() {
            bail!("{start}: a parenthesis is not closed");
        }
        Ok(())
    }

    /// Reads one expression.
    pub fn expression(text: &str) -> Result<Expr> {
        let mut specs = Self::default();
        specs.read("expression.spec", &format!("(model it {text})"))?;
        specs.models.remove("it").context("there is no expression")
    }

    fn define(&mut self, place: &str, item: &Expr) -> Result<()> {
        let names = |items: &[Expr]| items.iter().map(Expr::to_string).collect::<Vec<_>>();
        let Some((kind, [head, rest @ ..])) = item.call() else {
            bail!("{place}: `{item}` defines nothing")
        };
        let Some((name, params)) = head.call() else { bail!("{place}: `{head}` is not a name") };
        let (key, params) = (name.to_owned(), names(params));
        let is_repeated = match (kind, rest) {
            ("def", [body]) => {
                self.functions.insert(key, Function { params, body: body.clone() }).is_some()
            }
            ("model", [body]) => self.models.insert(key, body.clone()).is_some(),
            ("enum", _) => self.enums.insert(key, names(rest)).is_some(),
            ("spec", _) => self.constructors.insert(key, spec(place, params, rest)?).is_some(),
            ("pattern", _) => self.patterns.insert(key, spec(place, params, rest)?).is_some(),
            _ => bail!(
                "{place}: expected `spec`, `pattern`, `enum`, or a `def` or `model` with one body"
            ),
        };
        if is_repeated {
            bail!("{place}: `{name}` is defined twice");
        }
        Ok(())
    }
}

fn spec(place: &str, params: Vec<String>, clauses: &[Expr]) -> Result<Spec> {
    let mut spec = Spec { place: place.to_owned(), params, ..Spec::default() };
    for clause in clauses {
        let (list, items) = match clause.call() {
            Some(("requires", items)) => (&mut spec.requires, items),
            Some(("when", items)) => (&mut spec.when, items),
            Some(("gives", items)) => (&mut spec.gives, items),
            Some(("ensures", items)) => (&mut spec.ensures, items),
            Some(("traps", items)) => (&mut spec.traps, items),
            Some(("does", items)) => (&mut spec.does, items),
            Some(("sets", items)) => (&mut spec.sets, items),
            _ => bail!("{place}: `{clause}` is not a clause"),
        };
        list.extend_from_slice(items);
    }
    Ok(spec)
}

fn number(token: &str) -> Option<i128> {
    match token.strip_prefix("0x") {
        Some(digits) => i128::from_str_radix(digits, 16).ok(),
        None => token.parse().ok(),
    }
}
