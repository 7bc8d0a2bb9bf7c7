//! The operations that a solver cannot see through: products, quotients and float arithmetic.

use rustc_hash::FxHashMap;

use crate::term::{Float, Node, Op, Term, Terms};

pub fn hard_parts(terms: &Terms, claims: &[Term]) -> Vec<Term> {
    terms.parts(claims).into_iter().filter(|&part| is_hard(terms, part)).collect()
}

fn is_hard(terms: &Terms, term: Term) -> bool {
    let node = terms.node(term);
    match node.op {
        Op::Mul => terms.value(node.args()[0]).is_none(),
        Op::Udiv | Op::Sdiv | Op::MulFits | Op::Float(_) => true,
        _ => false,
    }
}

/// The claims with each hard operation a variable, equal to another where their operands are. The
/// low bits of a product come from low bits, so products of different widths are related too.
pub fn hide(terms: &mut Terms, claims: &[Term]) -> Vec<Term> {
    let (hard, mut map) = (hard_parts(terms, claims), FxHashMap::default());
    for &term in &hard {
        map.insert(term, terms.unused_var(terms.width(term)));
    }
    let mut hidden: Vec<Term> = claims.iter().map(|&c| terms.substitute(c, &mut map)).collect();
    for (index, &first) in hard.iter().enumerate() {
        for &second in &hard[..index] {
            let (a, b) = (terms.node(first), terms.node(second));
            let shape = |node: Node| (node.width, terms.width(node.args()[0]));
            if a.op != b.op || a.op != Op::Mul && shape(a) != shape(b) {
                continue;
            }
            let mut orders = vec![b.args().to_vec()];
            if matches!(a.op, Op::Mul | Op::Float(Float::Add | Float::Mul)) {
                orders.push(vec![b.args()[1], b.args()[0]]);
            }
            for order in orders {
                let mut alike = Vec::new();
                for (&x, y) in a.args().iter().zip(order) {
                    let [x, y] = [x, y].map(|operand| terms.substitute(operand, &mut map));
                    alike.push(agree(terms, x, y));
                }
                let alike = terms.all(&alike);
                let equal = agree(terms, map[&first], map[&second]);
                hidden.push(terms.implies(alike, equal));
            }
        }
    }
    hidden
}

/// Whether the terms are equal in the bits that both have.
fn agree(terms: &mut Terms, a: Term, b: Term) -> Term {
    let width = terms.width(a).min(terms.width(b));
    let [a, b] = [a, b].map(|term| terms.slice(term, 0, width));
    terms.binary(Op::Eq, a, b)
}

/// The claims with their widest whole product as long multiplication makes it, if they have enough
/// products to be doing that.
pub fn in_halves(terms: &mut Terms, claims: &[Term]) -> Option<Vec<Term>> {
    let mut products = hard_parts(terms, claims);
    products.retain(|&term| terms.node(term).op == Op::Mul);
    let width = products.iter().map(|&term| terms.width(term)).max()?;
    (width >= 64 && products.len() > 2).then_some(())?;
    let mut map = FxHashMap::default();
    for product in products {
        if let (true, Some([a, b, _])) =
            (terms.width(product) == width, terms.operands(Op::Mul, product))
        {
            map.insert(product, terms.long_product(a, b));
        }
    }
    Some(claims.iter().map(|&claim| terms.substitute(claim, &mut map)).collect())
}
