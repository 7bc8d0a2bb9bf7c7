//! Finds the products of 64 by 64 bits that are made from halves, as Wasm must make them.
//!
//! With halves `x1:x0` and `y1:y0`, the product is `x1*y1 << 64` plus a *middle* of `x1*y0`, `x0*y1` and
//! `x0*y0 >> 32`, shifted by 32. Programs add the middle up in several ways, as it does not fit in 64
//! bits. All of them send the upper half of each partial sum to the high word, and its lower half into
//! the next sum. So if no sum wraps, and each part of the middle goes in once, the upper halves add up to
//! all that it carries.

use smallvec::{SmallVec, smallvec};

use super::Editor;
use crate::ir::types::{I32, I64};
use crate::ir::{Inst, Node, Opcode, Value};

/// The most terms of a sum.
const MAX_TERMS: usize = 8;

type Terms = SmallVec<[Value; MAX_TERMS]>;

/// A factor, and whether this is its upper half.
type Half = (Value, bool);

pub(crate) fn join_products(ed: &mut Editor) {
    if ed.count(&[Opcode::Imul]) < 3 || ed.count(&[Opcode::Ushr]) < 3 {
        return;
    }
    let is_top = |it: Inst| matches!(factors(ed, it), Some([(_, true), (_, true)]));
    if !ed.find(&[Opcode::Imul]).into_iter().any(is_top) {
        return;
    }
    // The outermost sum first, which has all the terms.
    for root in ed.find(&[Opcode::Iadd, Opcode::Bor]).into_iter().rev() {
        if ed.is_live(root) && ed.ty(root) == I64 {
            ed.subject = Some(root);
            if let Some(new) = high_word(ed, root).or_else(|| low_word(ed, root)) {
                ed.fired("fold_product_of_halves", root);
                ed.replace(root, new);
            }
        }
    }
}

fn high_word(ed: &mut Editor, root: Value) -> Option<Value> {
    let mut rest = terms(ed, root)?;
    let (at, pair) = rest.iter().enumerate().find_map(|(at, &term)| match factors(ed, term)? {
        [(x, true), (y, true)] => Some((at, [x, y])),
        _ => None,
    })?;
    rest.remove(at);
    let carried = |term| shifted(ed, Opcode::Ushr, term);
    let sums = rest.iter().filter_map(|&term| middle(ed, carried(term)?, pair)).next()?;
    for sum in sums {
        rest.remove(rest.iter().position(|&term| carried(term) == Some(sum))?);
    }
    let high = ed.binary(root, Opcode::Umulhi, pair[0], pair[1]);
    Some(rest.into_iter().fold(high, |sum, term| ed.binary(root, Opcode::Iadd, sum, term)))
}

/// The lower half of the last sum, beside that of `x0*y0`.
fn low_word(ed: &mut Editor, root: Value) -> Option<Value> {
    let Node::Binary { x, y, .. } = ed.node(root) else { return None };
    let [x, y] = [[x, y], [y, x]].into_iter().find_map(|[upper, lower]| {
        let [(x, false), (y, false)] = factors(ed, lower_half(ed, lower)?)? else { return None };
        middle(ed, shifted(ed, Opcode::Ishl, upper)?, [x, y]).and(Some([x, y]))
    })?;
    Some(ed.binary(root, Opcode::Imul, x, y))
}

/// If the value is the last partial sum of the factors' middle: all of those.
fn middle(ed: &Editor, last: Value, [x, y]: [Value; 2]) -> Option<Terms> {
    let is_product = |term, of_x, of_y| {
        let wanted = [(x, of_x), (y, of_y)];
        factors(ed, term).is_some_and(|[a, b]| [a, b] == wanted || [b, a] == wanted)
    };
    let (mut sums, mut next, mut seen): (Terms, _, _) = (smallvec![last], 0, [false; 3]);
    while let Some(&sum) = sums.get(next).filter(|_| next < MAX_TERMS) {
        let (mut whole, mut halves) = (0, 0);
        for term in terms(ed, sum)? {
            let is_lowest =
                shifted(ed, Opcode::Ushr, term).is_some_and(|it| is_product(it, false, false));
            let parts = [is_product(term, true, false), is_product(term, false, true), is_lowest];
            match (0..3).find(|&part| parts[part] && !seen[part]) {
                Some(part) => seen[part] = true,
                None => sums.push(lower_half(ed, term)?),
            }
            *(if parts[0] || parts[1] { &mut whole } else { &mut halves }) += 1;
        }
        // (2^32 - 1)^2 + 2 (2^32 - 1) is just below 2^64.
        if whole > 1 || whole == 1 && halves > 2 {
            return None;
        }
        next += 1;
    }
    (next == sums.len() && seen == [true; 3]).then_some(sums)
}

/// What the value adds up.
fn terms(ed: &Editor, sum: Value) -> Option<Terms> {
    let (mut pending, mut terms): (Terms, _) = (smallvec![sum], Terms::new());
    while let Some(value) = pending.pop() {
        match ed.node(value) {
            _ if terms.len() + pending.len() >= MAX_TERMS => return None,
            Node::Binary { op: Opcode::Iadd, x, y } => {
                pending.extend([x, y].map(|it| ed.resolve(it)))
            }
            _ => terms.push(value),
        }
    }
    Some(terms)
}

fn factors(ed: &Editor, product: Value) -> Option<[Half; 2]> {
    let Node::Binary { op: Opcode::Imul, x, y } = ed.node(product) else { return None };
    let half = |it| {
        shifted(ed, Opcode::Ushr, it)
            .map(|it| (it, true))
            .or_else(|| Some((lower_half(ed, it)?, false)))
    };
    Some([half(x)?, half(y)?])
}

/// The i64 that the value shifts by 32.
fn shifted(ed: &Editor, shift: Opcode, value: Value) -> Option<Value> {
    match ed.node(value) {
        Node::Binary { op, x, y } if op == shift && ed.ty(x) == I64 => {
            (ed.constant(y)? & 63 == 32).then(|| ed.resolve(x))
        }
        _ => None,
    }
}

/// The i64 whose low 32 bits the value is.
fn lower_half(ed: &Editor, value: Value) -> Option<Value> {
    let whole = match ed.node(value) {
        Node::Binary { op: Opcode::Band, x, y } if ed.constant(y) == Some(0xffff_ffff) => x,
        Node::Unary { op: Opcode::Uextend, x: half }
            if let Node::Unary { op: Opcode::Ireduce, x } = ed.node(half)
                && ed.ty(half) == I32 =>
        {
            x
        }
        _ => return None,
    };
    (ed.ty(whole) == I64 && ed.ty(value) == I64).then(|| ed.resolve(whole))
}
