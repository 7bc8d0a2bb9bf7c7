//! Finds the parameters of a loop that keep the constant they start with, because the branches that
//! would change them are taken only once they have changed.
//!
//! Each is supposed to have its constant at the start of a trip. If every way round that is then open
//! passes the same constant, it has that on every trip. On a mispredicted path the loop computes with
//! the constant too, as it does on the true one.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::Loop;
use crate::ir::{Block, Edge, Extension, Node, Opcode, Value, is_word};
use crate::opt::Editor;
use crate::opt::loops::SimpleLoop;

/// Loops with more blocks, or blocks with more parameters, are not looked into.
const MAX_BLOCKS: usize = 32;
const MAX_PARAMS: usize = 16;
/// How deep a value is evaluated.
const MAX_DEPTH: u8 = 3;

/// Each with its constant. Those of one loop stand together.
pub(super) fn steady_params(ed: &Editor) -> Vec<(Value, Value)> {
    let loops = ed.flow.order.loops().iter();
    let small =
        loops.filter(|lp| lp.height == 0 && (3..=MAX_BLOCKS).contains(&lp.own_blocks.len()));
    small.filter_map(|lp| of_loop(ed, lp)).flatten().collect()
}

fn of_loop(ed: &Editor, lp: &Loop) -> Option<Vec<(Value, Value)>> {
    let (simple, params) = (SimpleLoop::of(ed, lp)?, ed.params(lp.header));
    let start = |position| ed.argument(simple.entry, position);
    let may_stay = |&at: &usize| {
        ed.constant(start(at)).is_some() && ed.as_param(ed.argument(simple.back, at)).is_some()
    };
    let mut supposed = Vec::from_iter((0..params.len().min(MAX_PARAMS)).filter(may_stay));
    while !supposed.is_empty() && simple.has_one_cycle(ed, lp) {
        let known = supposed.iter().filter_map(|&at| Some((params[at], ed.constant(start(at))?)));
        let mut trip = Trip { ed, known: known.collect(), open: FxHashSet::default() };
        lp.own_blocks.iter().for_each(|&block| trip.pass(block, block == lp.header));
        let count = supposed.len();
        let round = |at| trip.value(ed.argument(simple.back, at), MAX_DEPTH);
        supposed.retain(|&at| round(at) == ed.constant(start(at)));
        if supposed.len() == count {
            return Some(supposed.into_iter().map(|at| (params[at], start(at))).collect());
        }
    }
    None
}

/// One trip, as far as it has been followed.
struct Trip<'a, 'b> {
    ed: &'a Editor<'b>,
    known: FxHashMap<Value, i64>,
    /// The edges that it may take.
    open: FxHashSet<Edge>,
}

impl Trip<'_, '_> {
    fn pass(&mut self, block: Block, is_header: bool) {
        let ed = self.ed;
        if !is_header {
            let ways = ed.incoming(block).iter().filter(|edge| self.open.contains(edge));
            let ways = Vec::from_iter(ways.copied());
            let Some(&first) = ways.first() else { return };
            for (at, &param) in ed.params(block).iter().enumerate().take(MAX_PARAMS) {
                let passed = |edge| self.value(ed.argument(edge, at), MAX_DEPTH);
                let value =
                    passed(first).filter(|&it| ways.iter().all(|&edge| passed(edge) == Some(it)));
                self.known.extend(value.map(|value| (param, value)));
            }
        }
        match ed.node(ed.terminator(block)) {
            Node::Brif { x } if let Some(value) = self.value(x, MAX_DEPTH) => {
                self.open.insert(ed.edges(block)[usize::from(value == 0)]);
            }
            _ => self.open.extend(ed.edges(block)),
        }
    }

    fn value(&self, value: Value, depth: u8) -> Option<i64> {
        let (ed, ty) = (self.ed, self.ed.ty(value));
        let of = |x| self.value(x, depth.checked_sub(1)?);
        let result = match ed.node(value) {
            _ if !is_word(ty) => return None,
            Node::Int { value } => value,
            Node::Param { .. } => *self.known.get(&ed.resolve(value))?,
            Node::Icmp { cc, x, y } => cc.holds(of(x)?, of(y)?).into(),
            Node::Binary { op: Opcode::Iadd, x, y } => of(x)?.wrapping_add(of(y)?),
            Node::Binary { op: Opcode::Isub, x, y } => of(x)?.wrapping_sub(of(y)?),
            Node::Binary { op: Opcode::Band, x, y } => of(x)? & of(y)?,
            Node::Binary { op: Opcode::Bor, x, y } => of(x)? | of(y)?,
            _ => return None,
        };
        Some(Extension::Sign.apply(ty.bits(), result))
    }
}
