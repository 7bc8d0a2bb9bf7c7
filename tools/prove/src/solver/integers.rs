//! Spells terms as integers, of which Z3 knows that order is transitive, and that sums, products and
//! quotients grow with their operands.
//!
//! A term stands for its signed value, and a bit for a truth value. Among products, what wraps is left
//! open, as is whatever has no spelling here. So the query can show only that claims cannot hold.

use std::fmt::Write;

use rustc_hash::FxHashMap;

use crate::term::{Node, Op, Term, Terms, signed};

pub fn query(terms: &Terms, claims: &[Term], effort: u64) -> String {
    let (mut text, mut names) = ("(push)".to_owned(), FxHashMap::default());
    let parts = terms.parts(claims);
    let is_linear = !parts.iter().any(|&it| matches!(terms.node(it).op, Op::Sdiv | Op::MulFits));
    for term in parts {
        let (node, name) = (terms.node(term), format!("t{}", names.len()));
        let args = Vec::from_iter(node.args().iter().map(|arg| (&names[arg], terms.width(*arg))));
        if node.width == 1 {
            _ = write!(text, "(declare-const {name} Bool)");
            truth(node, &args)
                .into_iter()
                .for_each(|it| _ = write!(text, "(assert (= {name} {it}))"));
        } else {
            let (is_it, fits) =
                (number(terms, node, &name, &args, is_linear), fits(node.width, &name));
            let carries = if is_it.contains('k') {
                format!("(declare-const k{name} Int)")
            } else {
                String::new()
            };
            _ = write!(text, "(declare-const {name} Int){carries}(assert {fits})(assert {is_it})");
        }
        names.insert(term, name);
    }
    claims.iter().for_each(|claim| _ = write!(text, "(assert {})", names[claim]));
    format!("{text}(set-option :rlimit {effort})(check-sat-using (then simplify solve-eqs smt))\n")
}

fn power(bits: u32) -> String {
    format!("(* 2 {})", 1u128 << (bits - 1))
}

fn fits(width: u32, value: &str) -> String {
    let half = 1u128 << (width - 1);
    format!("(<= (- {half}) {value} (- {half} 1))")
}

fn as_signed((name, width): (&String, u32)) -> String {
    if width == 1 { format!("(ite {name} (- 1) 0)") } else { name.clone() }
}

fn as_unsigned((name, width): (&String, u32)) -> String {
    match width {
        1 => format!("(ite {name} 1 0)"),
        _ => format!("(ite (< {name} 0) (+ {name} {}) {name})", power(width)),
    }
}

fn truth(node: Node, args: &[(&String, u32)]) -> Option<String> {
    Some(match (node.op, args) {
        (Op::Const(value), _) => (value == 1).to_string(),
        (Op::Not, [(a, _)]) => format!("(not {a})"),
        (Op::And, [(a, _), (b, _)]) => format!("(and {a} {b})"),
        (Op::Or, [(a, _), (b, _)]) => format!("(or {a} {b})"),
        (Op::Xor, [(a, _), (b, _)]) => format!("(xor {a} {b})"),
        (Op::Eq, [(a, _), (b, _)]) => format!("(= {a} {b})"),
        (Op::Ite, [(a, _), (b, _), (c, _)]) => format!("(ite {a} {b} {c})"),
        (Op::Slt, &[a, b]) => format!("(< {} {})", as_signed(a), as_signed(b)),
        (Op::Ult, &[a, b]) => format!("(< {} {})", as_unsigned(a), as_unsigned(b)),
        (Op::MulFits, &[(a, width @ 2..), (b, _)]) => fits(width, &format!("(* {a} {b})")),
        _ => return None,
    })
}

/// What holds of the number with this name. `k` before the name counts how often it has wrapped.
fn number(
    terms: &Terms,
    node: Node,
    name: &str,
    args: &[(&String, u32)],
    is_linear: bool,
) -> String {
    let is = |value: String| format!("(= {name} {value})");
    let unless_wrapped =
        |value: String| format!("(=> {} (= {name} {value}))", fits(node.width, &value));
    let wrapped = |value: String| match is_linear {
        true => is(format!("(- {value} (* k{name} {}))", power(node.width))),
        false => unless_wrapped(value),
    };
    let literal = |value: u128| match signed(node.width, value) {
        negative @ ..0 => format!("(- {})", negative.unsigned_abs()),
        other => other.to_string(),
    };
    match (node.op, args) {
        (Op::Const(value), _) => is(literal(value)),
        (Op::Ite, [(a, _), (b, _), (c, _)]) => is(format!("(ite {a} {b} {c})")),
        (Op::Not, [(a, _)]) => is(format!("(- (- {a}) 1)")),
        (Op::Sext, &[a]) => is(as_signed(a)),
        (Op::Slice(0), [(a, _)]) => wrapped(a.to_string()),
        (Op::Concat, &[_, low]) if terms.value(node.args()[0]) == Some(0) => is(as_unsigned(low)),
        (Op::Concat, &[high, low]) => {
            is(format!("(+ (* {} {}) {})", as_signed(high), power(low.1), as_unsigned(low)))
        }
        (Op::Add, [(a, _), (b, _)]) => wrapped(format!("(+ {a} {b})")),
        (Op::Mul, [_, (b, _)]) if let Some(factor) = terms.value(node.args()[0]) => {
            wrapped(format!("(* {} {b})", literal(factor)))
        }
        (Op::Mul, [(a, _), (b, _)]) => unless_wrapped(format!("(* {a} {b})")),
        (Op::Sdiv, [(a, _), (b, _)]) => {
            let rest = format!("(- {a} (* {name} {b}))");
            let most = format!("(- (ite (< {b} 0) (- {b}) {b}) 1)");
            let is_small = format!("(<= (- {most}) {rest} {most})");
            let is_alike = format!("(ite (< {a} 0) (<= {a} {rest} 0) (<= 0 {rest} {a}))");
            let can_negate = fits(node.width, &format!("(- {a})"));
            format!("(or (= {b} 0) (not {can_negate}) (and {is_small} {is_alike}))")
        }
        _ => "true".to_owned(),
    }
}
