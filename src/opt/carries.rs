//! Finds the sums of limbs that a front end makes in 128 bits to get at their carry, and makes them
//! with the operations that have one. A target can then leave the carry in its flags.
//!
//! A sum of two limbs and a carry is below 2^65, so its upper half is the next carry. A difference of
//! two limbs, less a borrow, is at least -2^64, so its upper half is the next borrow, negated.

use smallvec::SmallVec;

use super::Editor;
use crate::ir::types::{I8, I64, I128};
use crate::ir::{Extension, Inst, Node, Opcode, Value};

/// How many operations may stand between a carry and its use, and between a sum and its terms.
const MAX_DEPTH: u8 = 6;

/// What a sum adds, or else subtracts.
#[derive(Clone, Copy)]
struct Term {
    value: Value,
    is_negated: bool,
}

/// `x + y + carry`, or `x - y - carry`.
struct Step {
    subtracts: bool,
    x: Value,
    y: Value,
    carry: Option<Value>,
}

pub(crate) fn chain_carries(ed: &mut Editor) {
    use Opcode::*;
    let starts = [Isplit, UaddOverflow, UsubOverflow, UaddOverflowCin, UsubOverflowBin];
    if ed.count(&starts) == 0 && !ed.has_i128() {
        return;
    }
    for inst in ed.find(&[Isplit, Ushr, Sshr, Iadd, Isub, Bor]) {
        match ed.node(inst) {
            _ if !ed.is_live(inst) => {}
            Node::Unary { x, .. } => split(ed, inst, x),
            Node::Binary { op: op @ (Ushr | Sshr), x, y } if ed.ty(x) == I128 => {
                if ed.constant(y).is_some_and(|count| count & 127 == 64)
                    && let Some([_, high]) = halves(ed, x)
                {
                    let ext = if op == Ushr { Uextend } else { Sextend };
                    let shifted = ed.unary(inst, ext, I128, high);
                    ed.replace(inst, shifted);
                }
            }
            Node::Binary { op: Iadd | Isub, .. } if ed.ty(inst) == I64 => last_limb(ed, inst),
            Node::Binary { op: Bor, x, y } if ed.ty(inst) == I8 => {
                two_steps(ed, inst, x, y).or_else(|| two_steps(ed, inst, y, x));
            }
            _ => {}
        }
    }
}

fn split(ed: &mut Editor, isplit: Inst, whole: Value) {
    if let Some(halves) = halves(ed, whole) {
        replace_pair(ed, isplit, halves);
    }
}

/// Gives the uses of an instruction's two results to other values.
fn replace_pair(ed: &mut Editor, inst: Inst, new: [Value; 2]) {
    let results = ed.results(inst);
    new.iter().for_each(|&value| ed.hold(value));
    ed.remove(inst);
    results.zip(new).for_each(|(old, value)| ed.alias(old, value));
    new.iter().for_each(|&value| ed.let_go(value));
}

/// The low and the high limb of an i128 that is a step, or has been rewritten as one.
fn halves(ed: &mut Editor, whole: Value) -> Option<[Value; 2]> {
    let whole = ed.resolve(whole);
    if let Node::Binary { op: Opcode::Iconcat, x, y } = ed.node(whole) {
        return Some([x, y].map(|half| ed.resolve(half)));
    }
    let step = step(ed, whole).filter(|_| ed.ty(whole) == I128)?;
    let [low, carry] = make(ed, whole, &step);
    let carry = ed.resize(whole, Extension::Zero, I64, carry);
    let high = if step.subtracts { ed.unary(whole, Opcode::Ineg, I64, carry) } else { carry };
    let joined =
        ed.insert_value(whole, I128, Node::Binary { op: Opcode::Iconcat, x: low, y: high });
    ed.replace(whole, joined);
    Some([low, high])
}

/// The last sum of a chain is made in 64 bits, as nobody wants its carry.
fn last_limb(ed: &mut Editor, sum: Inst) {
    if let Some(step) = step(ed, sum).filter(|step| step.carry.is_some()) {
        let [low, _] = make(ed, sum, &step);
        ed.replace(sum, low);
    }
}

/// A limb whose carry is added by a second checked operation. At most one of the two can overflow.
fn two_steps(ed: &mut Editor, either: Inst, first: Value, second: Value) -> Option<()> {
    let (inner, outer) = (flagged(ed, first)?, flagged(ed, second)?);
    let (Node::Binary { op, x, y }, Node::Binary { op: again, x: partial, y: carry }) =
        (ed.node(inner), ed.node(outer))
    else {
        return None;
    };
    let carry = as_carry(ed, carry, MAX_DEPTH).filter(|carry| !carry.is_negated)?;
    let is_private = [inner, first, second].iter().all(|&value| ed.uses(value) == 1);
    if op != again || ed.resolve(partial) != inner || !is_private {
        return None;
    }
    let step = Step { subtracts: op == Opcode::UsubOverflow, x, y, carry: Some(carry.value) };
    let [low, carry] = make(ed, outer, &step);
    ed.hold(low);
    ed.replace(either, carry);
    if ed.is_live(outer) {
        replace_pair(ed, outer, [low, carry]);
    }
    ed.let_go(low);
    Some(())
}

/// The result of the step and its carry, made before `at`.
fn make(ed: &mut Editor, at: Inst, &Step { subtracts, x, y, carry }: &Step) -> [Value; 2] {
    use Opcode::{UaddOverflow, UaddOverflowCin, UsubOverflow, UsubOverflowBin};
    ed.fired("fold_carry_chain", at);
    ed.subject = Some(at);
    let node = match (subtracts, carry) {
        (false, None) => Node::Binary { op: UaddOverflow, x, y },
        (true, None) => Node::Binary { op: UsubOverflow, x, y },
        (false, Some(z)) => Node::Ternary { op: UaddOverflowCin, x, y, z },
        (true, Some(z)) => Node::Ternary { op: UsubOverflowBin, x, y, z },
    };
    let low = ed.insert_value(at, I64, node);
    [low, ed.add_result(low, I8)]
}

fn step(ed: &Editor, sum: Value) -> Option<Step> {
    let (mut limbs, mut carry) = (SmallVec::<[Term; 3]>::new(), None);
    let mut pending = SmallVec::<[(Term, u8); 4]>::new();
    pending.push((Term { value: sum, is_negated: false }, 0));
    while let Some((Term { value, is_negated }, depth)) = pending.pop() {
        match ed.node(value) {
            Node::Binary { op: op @ (Opcode::Iadd | Opcode::Isub), x, y }
                if depth == 0 || depth == 1 && ed.uses(value) == 1 =>
            {
                let subtracts = op == Opcode::Isub;
                pending.push((Term { value: y, is_negated: is_negated != subtracts }, depth + 1));
                pending.push((Term { value: x, is_negated }, depth + 1));
            }
            _ if carry.is_none()
                && let Some(found) = as_carry(ed, value, MAX_DEPTH) =>
            {
                carry = Some(Term { is_negated: is_negated != found.is_negated, ..found });
            }
            _ => limbs.push(Term { value: as_limb(ed, value)?, is_negated }),
        }
    }
    limbs.sort_by_key(|limb| limb.is_negated);
    let [x @ Term { is_negated: false, .. }, y] = limbs[..] else { return None };
    let carry = match carry {
        Some(carry) if carry.is_negated != y.is_negated => return None,
        carry => carry.map(|carry| carry.value),
    };
    Some(Step { subtracts: y.is_negated, x: x.value, y: y.value, carry })
}

/// The i64 that the value is, zero-extended or not.
fn as_limb(ed: &Editor, value: Value) -> Option<Value> {
    match ed.node(value) {
        _ if ed.ty(value) == I64 => Some(value),
        Node::Unary { op: Opcode::Uextend, x } => (ed.ty(x) == I64).then_some(x),
        _ => None,
    }
}

/// The unsigned sum or difference of limbs whose carry the value is.
fn flagged(ed: &Editor, value: Value) -> Option<Inst> {
    use Opcode::{UaddOverflow, UaddOverflowCin, UsubOverflow, UsubOverflowBin};
    let Node::Result { of } = ed.node(value) else { return None };
    let ops = [UaddOverflow, UaddOverflowCin, UsubOverflow, UsubOverflowBin];
    (ops.contains(&ed.opcode(of)) && ed.ty(of) == I64).then_some(of)
}

/// The carry that the value equals, or is the negation of.
fn as_carry(ed: &Editor, value: Value, depth: u8) -> Option<Term> {
    use Opcode::{Band, Ineg, Ireduce, Sextend, Uextend, Ushr};
    let inner = |x| as_carry(ed, x, depth.checked_sub(1)?);
    let top = i64::from(ed.ty(value).bits()) - 1;
    match ed.node(value) {
        _ if !ed.ty(value).is_int() => None,
        Node::Result { .. } => flagged(ed, value).map(|_| Term { value, is_negated: false }),
        Node::Unary { op: Ireduce, x }
            if let Node::Unary { op: Uextend, x } = ed.node(x)
                && ed.ty(x).bits() >= ed.ty(value).bits() =>
        {
            inner(x)
        }
        Node::Unary { op: Sextend | Ireduce, x } => inner(x),
        Node::Unary { op: Uextend, x } => inner(x).filter(|carry| !carry.is_negated),
        Node::Unary { op: Ineg, x } => inner(x).map(|it| Term { is_negated: !it.is_negated, ..it }),
        Node::Binary { op: Band, x, y } if ed.constant(y) == Some(1) => {
            // No extend changes the lowest bit.
            let x = if let Node::Unary { op: Uextend, x } = ed.node(x) { x } else { x };
            inner(x).map(|carry| Term { is_negated: false, ..carry })
        }
        Node::Binary { op: Ushr, x, y } if ed.constant(y) == Some(top) => {
            inner(x).filter(|it| it.is_negated).map(|it| Term { is_negated: false, ..it })
        }
        _ => None,
    }
}
