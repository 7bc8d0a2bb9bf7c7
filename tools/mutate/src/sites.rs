//! Finds where a slip can be made, and writes each as a branch on which mutant is running.

use std::ops::Range;

use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{BinOp, Expr, Stmt};

#[derive(Clone)]
pub struct Site {
    pub bytes: Range<usize>,
    pub line: usize,
    /// What stands there in the mutant.
    pub slip: String,
}

struct Finder<'t> {
    text: &'t str,
    sites: Vec<Site>,
}

pub fn find(text: &str) -> syn::Result<Vec<Site>> {
    let mut finder = Finder { text, sites: Vec::new() };
    finder.visit_file(&syn::parse_file(text)?);
    Ok(finder.sites)
}

/// The text with each of these numbered sites as a branch. None may overlap another.
pub fn rewrite(text: &str, mut sites: Vec<(usize, &Site)>) -> String {
    sites.sort_by_key(|(_, site)| std::cmp::Reverse(site.bytes.start));
    let mut text = text.to_owned();
    for (number, Site { bytes, slip, .. }) in sites {
        let right = &text[bytes.clone()];
        let end = if right.ends_with(';') { ";" } else { "" };
        let branch =
            format!("(if crate::mutant() == {number} {{ {slip} }} else {{ {right} }}){end}");
        text.replace_range(bytes.clone(), &branch);
    }
    text
}

/// A condition that binds names cannot stand in a branch of its own.
fn binds(expr: &Expr) -> bool {
    matches!(expr, Expr::Let(_))
        || matches!(expr, Expr::Binary(it) if binds(&it.left) || binds(&it.right))
}

fn is_for_tests(attributes: &[syn::Attribute]) -> bool {
    attributes.iter().any(|it| it.path().is_ident("test") || it.path().is_ident("cfg"))
}

impl Finder<'_> {
    fn add(&mut self, expr: &Expr, slip: &str) {
        if !binds(expr) {
            let (bytes, line) = (expr.span().byte_range(), expr.span().start().line);
            self.sites.push(Site { bytes, line, slip: slip.to_owned() });
        }
    }

    /// The expression with another word in place of one of its own.
    fn swap(&mut self, expr: &Expr, part: Range<usize>, word: &str) {
        let whole = expr.span().byte_range();
        let (before, after) =
            (&self.text[whole.start..part.start], &self.text[part.end..whole.end]);
        self.add(expr, &format!("{before}{word}{after}"));
    }

    fn condition(&mut self, expr: &Expr) {
        self.add(expr, "true");
        self.add(expr, "false");
    }
}

impl Visit<'_> for Finder<'_> {
    fn visit_item(&mut self, item: &syn::Item) {
        match item {
            syn::Item::Fn(it) if it.sig.constness.is_some() || is_for_tests(&it.attrs) => {}
            syn::Item::Fn(_) | syn::Item::Impl(_) => visit::visit_item(self, item),
            _ => {}
        }
    }

    fn visit_impl_item(&mut self, item: &syn::ImplItem) {
        if matches!(item, syn::ImplItem::Fn(it) if it.sig.constness.is_none()) {
            visit::visit_impl_item(self, item);
        }
    }

    fn visit_type(&mut self, _: &syn::Type) {}

    fn visit_arm(&mut self, arm: &syn::Arm) {
        arm.guard.iter().for_each(|(_, guard)| self.condition(guard));
        visit::visit_arm(self, arm);
    }

    fn visit_stmt(&mut self, statement: &Stmt) {
        match statement {
            Stmt::Expr(expr @ Expr::MethodCall(_), Some(_)) => {
                // With the semicolon, both branches give nothing.
                let (bytes, line) = (statement.span().byte_range(), expr.span().start().line);
                self.sites.push(Site { bytes, line, slip: String::new() });
            }
            Stmt::Expr(expr @ (Expr::Assign(_) | Expr::Binary(_)), Some(_)) => self.add(expr, ""),
            _ => {}
        }
        visit::visit_stmt(self, statement);
    }

    fn visit_expr(&mut self, expr: &Expr) {
        match expr {
            Expr::If(it) => self.condition(&it.cond),
            Expr::Binary(it) => {
                let word = match it.op {
                    BinOp::And(_) | BinOp::Or(_) => {
                        let idle = if matches!(it.op, BinOp::And(_)) { "true" } else { "false" };
                        [&it.left, &it.right].into_iter().for_each(|side| self.add(side, idle));
                        None
                    }
                    BinOp::Lt(_) => Some("<="),
                    BinOp::Le(_) => Some("<"),
                    BinOp::Gt(_) => Some(">="),
                    BinOp::Ge(_) => Some(">"),
                    BinOp::Eq(_) => Some("!="),
                    BinOp::Ne(_) => Some("=="),
                    BinOp::Add(_) => Some("-"),
                    BinOp::Sub(_) => Some("+"),
                    _ => None,
                };
                word.into_iter().for_each(|word| self.swap(expr, it.op.span().byte_range(), word));
            }
            Expr::MethodCall(it) if it.args.len() < 2 => {
                let pairs = [("min", "max"), ("max", "min"), ("any", "all"), ("all", "any")];
                if let Some((_, word)) = pairs.into_iter().find(|pair| it.method == pair.0) {
                    self.swap(expr, it.method.span().byte_range(), word);
                }
            }
            _ => {}
        }
        visit::visit_expr(self, expr);
    }
}

#[test]
fn each_slip_is_a_branch() {
    let text = "fn f(a: u8) -> u8 { /* é */ if let 1 = a && a < 2 { a.g(); } a }\n#[test] fn t() { 1 + 1; }";
    let sites = find(text).unwrap();
    let slips = Vec::from_iter(sites.iter().map(|it| (&text[it.bytes.clone()], &*it.slip)));
    assert_eq!(slips, [("a < 2", "true"), ("a < 2", "a <= 2"), ("a.g();", "")]);
    let both = rewrite(text, vec![(1, &sites[1]), (2, &sites[2])]);
    assert!(both.contains("&& (if crate::mutant() == 1 { a <= 2 } else { a < 2 }) {"), "{both}");
    syn::parse_file(&both).unwrap();
}
