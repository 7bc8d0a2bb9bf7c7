//! The parameters that only gather something from each trip, by an operation on integers whose order
//! does not matter.

use super::graph::{Expr, Graph, Id, in_order, order_of};
use super::read::Reader;
use super::{Decline, Verdict};
use crate::analysis::facts::Fact;
use crate::ir::{Extension, Opcode, Type, Value};

/// How many operations may lie between a parameter and its next value, on all paths together.
const FUEL: u32 = 32;

pub(super) struct Reduction {
    /// That of its parameter.
    pub position: usize,
    pub op: Opcode,
    pub terms: Vec<Term>,
    /// The type of the lanes that gather, and how their total is extended to that of the parameter.
    pub lane: Type,
    pub ext: Extension,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Term {
    pub value: Id,
    pub is_subtracted: bool,
}

/// The number that the operation leaves every other alone with.
pub(super) fn identity(op: Opcode, ty: Type) -> i64 {
    let (min, max) = Fact::any(ty.bits()).range(Extension::Sign);
    match op {
        Opcode::Band | Opcode::Umin => -1,
        Opcode::Smin => max as i64,
        Opcode::Smax => min as i64,
        _ => 0,
    }
}

impl Reduction {
    pub fn of(reader: &mut Reader, position: usize, param: Value) -> Verdict<Self> {
        let (simple, ty) = (reader.body.simple, reader.ed.ty(param));
        let next = reader.ed.argument(simple.back, position);
        let at = reader.ed.inst_of(next).unwrap_or(reader.ed.terminator(simple.header));
        if !ty.is_int() {
            return Err(Decline(at, "floats keep their order, so this stays a chain"));
        }
        let next = reader.value(next)?;
        let graph = &mut reader.graph;
        let why = "this needs what the last trip left, and is no sum, extreme or bitwise total";
        let op = operation(graph, next).ok_or(Decline(at, why))?;
        let terms = Chain { graph, param, op, fuel: FUEL }.terms(next).ok_or(Decline(at, why))?;
        // Each lane sees one term at least, so its total has the range of the terms.
        let values = Vec::from_iter(terms.iter().map(|term| term.value));
        let (bits, ext) = match op {
            Opcode::Iadd => (ty.bits(), Extension::None),
            _ if values.iter().all(|&it| graph[it].expr.is_uniform()) => {
                (ty.bits(), order_of(op).unwrap_or(Extension::None))
            }
            _ => graph.exactly(&values, order_of(op).unwrap_or(Extension::Sign)),
        };
        let lane = Type::int(bits as u16).expect("it is the width of a lane");
        Ok(Self { position, op, terms, lane, ext })
    }

    /// The operation in the lanes that gather.
    pub fn lane_op(&self) -> Opcode {
        in_order(self.op, self.ext)
    }
}

/// The first operation on the way down to what is carried.
fn operation(graph: &Graph, mut value: Id) -> Option<Opcode> {
    use Opcode::{Band, Bor, Bxor, Iadd, Isub, Smax, Smin, Umax, Umin};
    loop {
        match graph[value].expr {
            Expr::Binary(Iadd | Isub, ..) => return Some(Iadd),
            Expr::Binary(op @ (Band | Bor | Bxor | Smin | Smax | Umin | Umax), ..) => {
                return Some(op);
            }
            Expr::Select(_, yes, no) => {
                value = if matches!(graph[yes].expr, Expr::Carried(_)) { no } else { yes };
            }
            _ => return None,
        }
    }
}

struct Chain<'a> {
    graph: &'a mut Graph,
    param: Value,
    op: Opcode,
    fuel: u32,
}

impl Chain<'_> {
    /// What has been gathered into the parameter to give the value, in order.
    fn terms(&mut self, value: Id) -> Option<Vec<Term>> {
        self.fuel = self.fuel.checked_sub(1)?;
        let is_carried = |id: Id| self.graph[id].is_carried;
        let (inner, value, is_subtracted) = match self.graph[value].expr {
            Expr::Carried(param) if param == self.param => return Some(Vec::new()),
            Expr::Binary(op, x, y) if op == self.op && !is_carried(y) => (x, y, false),
            Expr::Binary(op, x, y) if op == self.op && !is_carried(x) => (y, x, false),
            Expr::Binary(Opcode::Isub, x, y) if self.op == Opcode::Iadd && !is_carried(y) => {
                (x, y, true)
            }
            Expr::Select(mask, yes, no) if !is_carried(mask) => return self.either(mask, yes, no),
            _ => return None,
        };
        let mut terms = self.terms(inner)?;
        terms.push(Term { value, is_subtracted });
        Some(terms)
    }

    /// A term that only one side has is the identity on the other.
    fn either(&mut self, mask: Id, yes: Id, no: Id) -> Option<Vec<Term>> {
        let ty = self.graph[yes].ty;
        let (mut terms, others) = (self.terms(yes)?, self.terms(no)?);
        let shared = terms.iter().zip(&others).take_while(|(a, b)| a == b).count();
        let nothing = self.graph.constant(ty, identity(self.op, ty));
        for term in &mut terms[shared..] {
            term.value = self.graph.select(mask, term.value, nothing);
        }
        for &term in &others[shared..] {
            terms.push(Term { value: self.graph.select(mask, nothing, term.value), ..term });
        }
        Some(terms)
    }
}
