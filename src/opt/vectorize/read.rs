//! Reads the values of a loop into a graph. A branch becomes a mask, and a join a select.

use rustc_hash::FxHashMap;

use super::body::{Body, is_lane};
use super::graph::{Count, Expr, Graph, Id};
use super::{Decline, Verdict};
use crate::analysis::facts::{Fact, Place, Trust};
use crate::ir::types::{F32, I8, I32, I64};
use crate::ir::{Block, Edge, Extension, Inst, Node, Opcode, Value};
use crate::opt::Editor;

const NO_INSTRUCTION: &str = "vectors have no instruction for this";

pub(super) struct Reader<'a, 'b> {
    pub ed: &'a mut Editor<'b>,
    pub body: &'a Body,
    pub graph: Graph,
    known: FxHashMap<Value, Id>,
    /// The mask of the trips that get from the first block to the second, unless all do.
    reached: FxHashMap<(Block, Block), Option<Id>>,
}

impl<'a, 'b> Reader<'a, 'b> {
    pub fn new(ed: &'a mut Editor<'b>, body: &'a Body) -> Self {
        let graph = Graph::new(ed.costs.vector_unit());
        Self { ed, body, graph, known: FxHashMap::default(), reached: FxHashMap::default() }
    }

    /// What the store of this stream writes.
    pub fn stored(&mut self, stream: usize) -> Verdict<Id> {
        let stream = &self.body.streams[stream];
        let narrowed = |this: &mut Self, value| {
            let value = this.value(value)?;
            Ok(this.graph.resize(Extension::None, stream.access.ty, value))
        };
        if stream.ways.is_empty() {
            return narrowed(self, self.ed.args(stream.inst)[0]);
        }
        let ways = stream.ways.iter().map(|&(edge, value)| Ok((edge, narrowed(self, value)?)));
        let ways = ways.collect::<Verdict<Vec<_>>>()?;
        self.join(&ways)
    }

    /// It goes no deeper than the loop has instructions.
    pub fn value(&mut self, value: Value) -> Verdict<Id> {
        let value = self.ed.resolve(value);
        if let Some(&id) = self.known.get(&value) {
            return Ok(id);
        }
        let id = self.read(value)?;
        self.known.insert(value, id);
        Ok(id)
    }

    fn read(&mut self, value: Value) -> Verdict<Id> {
        let (ty, simple) = (self.ed.ty(value), self.body.simple);
        let at = self.ed.inst_of(value).unwrap_or(self.ed.terminator(simple.header));
        if !is_lane(ty) {
            return Err(Decline(at, "no vector has lanes of this type"));
        }
        let affine = self.body.affines.get(self.ed, value).filter(|it| !it.is_extended);
        Ok(match (self.ed.node(value), affine.map(|it| it.step)) {
            (Node::Int { value: bits } | Node::Float { bits }, _) => self.graph.constant(ty, bits),
            (_, Some(0)) if ty.is_int() => {
                let fact = self.ed.query(Place::On(simple.back), value, Trust::Always).fact(value);
                self.graph.add_known(ty, Expr::Invariant(value), fact)
            }
            (_, Some(0)) => self.graph.add(ty, Expr::Invariant(value)),
            (_, Some(step)) => self.graph.add(ty, Expr::Counter(value, step)),
            (Node::Param { .. }, _) if self.ed.block_of(value) == simple.header => {
                self.graph.add(ty, Expr::Carried(value))
            }
            (Node::Param { position }, _) => {
                let edges = self.ed.incoming(self.ed.block_of(value)).to_vec();
                let way = |edge| Ok((edge, self.value(self.ed.argument(edge, position as usize))?));
                let ways = edges.into_iter().map(way).collect::<Verdict<Vec<_>>>()?;
                self.join(&ways)?
            }
            _ => self.operation(value)?.ok_or(Decline(at, NO_INSTRUCTION))?,
        })
    }

    fn operation(&mut self, inst: Inst) -> Verdict<Option<Id>> {
        use Opcode::*;
        let ty = self.ed.ty(inst);
        Ok(Some(match self.ed.node(inst) {
            Node::Load { ext, access, .. } => {
                let stream = self.body.streams.iter().position(|stream| stream.inst == inst);
                let load =
                    self.graph.add(access.ty, Expr::Load(stream.expect("all loads are streams")));
                self.graph.resize(ext, ty, load)
            }
            Node::Unary { op, x } => {
                let x = self.value(x)?;
                return Ok(self.unary(op, inst, x));
            }
            Node::Binary { op: op @ (Ishl | Ushr | Sshr | Rotl | Rotr), x, y } => {
                let x = self.value(x)?;
                return Ok(self.shift(op, x, y));
            }
            Node::Binary { op: op @ (Umulhi | Smulhi), x, y } if ty != I64 => {
                let factors = [self.value(x)?, self.value(y)?];
                let ext = if op == Smulhi { Extension::Sign } else { Extension::Zero };
                self.graph.high_product(ext, factors)
            }
            Node::Binary { op, x, y } => {
                let is_of_ints = matches!(
                    op,
                    Iadd | Isub | Imul | Band | Bor | Bxor | Smin | Smax | Umin | Umax
                );
                let is_of_floats =
                    matches!(op, Fadd | Fsub | Fmul | Fdiv | Fmin | Fmax | Fcopysign);
                if !(is_of_ints && ty.is_int() || is_of_floats) {
                    return Ok(None);
                }
                let (x, y) = (self.value(x)?, self.value(y)?);
                self.graph.binary(op, x, y)
            }
            Node::Ternary { op: Select, x, y, z } => {
                let (mask, y, z) = (self.mask(x)?, self.value(y)?, self.value(z)?);
                self.graph.select(mask, y, z)
            }
            Node::Ternary { op: Fma, x, y, z } if self.graph.unit.fuses_products => {
                let expr = Expr::Fma(self.value(x)?, self.value(y)?, self.value(z)?);
                self.graph.add(ty, expr)
            }
            Node::Icmp { cc, x, y } => {
                let expr = Expr::Compare(cc, self.value(x)?, self.value(y)?);
                self.bit(expr)
            }
            Node::Fcmp { cc, x, y } => {
                let expr = Expr::CompareFloats(cc, self.value(x)?, self.value(y)?);
                self.bit(expr)
            }
            _ => return Ok(None),
        }))
    }

    fn bit(&mut self, comparison: Expr) -> Id {
        let mask = self.graph.add(I64, comparison);
        self.graph.add(I8, Expr::Bit(mask))
    }

    fn unary(&mut self, op: Opcode, inst: Inst, x: Id) -> Option<Id> {
        use Opcode::*;
        let (graph, ty) = (&mut self.graph, self.ed.ty(inst));
        let (from, fact) = (graph[x].ty, graph[x].fact);
        Some(match op {
            Uextend | Sextend | Ireduce => graph.resize(Extension::of(op), ty, x),
            Ineg | Iabs | Bnot if ty.is_int() => graph.unary(op, x),
            Popcnt => graph.unary(op, x),
            Bswap if graph.unit.permutes_bytes => graph.unary(op, x),
            Fneg | Fabs | Sqrt | Ceil | Floor | Trunc | Nearest => graph.unary(op, x),
            Bmask => {
                let mask = graph.mask(x);
                graph.resize(Extension::Sign, ty, mask)
            }
            Bitcast | Fpromote | Fdemote => graph.add(ty, Expr::Convert(op, x)),
            FcvtToSintSat | FcvtToUintSat if (from, ty) == (F32, I32) => {
                graph.add(ty, Expr::Convert(op, x))
            }
            FcvtFromSint | FcvtFromUint => {
                let ext = if op == FcvtFromSint { Extension::Sign } else { Extension::Zero };
                let ((low, high), (min, max)) =
                    (fact.range(ext), Fact::any(32).range(Extension::Sign));
                let op = match min <= low && high <= max {
                    true => FcvtFromSint,
                    false if (from, ty) == (I32, F32) => FcvtFromUint,
                    false => return None,
                };
                let x = graph.resize(ext, I32, x);
                let Expr::Bit(mask) = graph[x].expr else {
                    return Some(graph.add(ty, Expr::Convert(op, x)));
                };
                // An answer may lie in lanes too wide to convert from.
                let one = if ty == F32 { 1f32.to_bits().into() } else { 1f64.to_bits() as i64 };
                let [one, zero] = [one, 0].map(|bits| graph.constant(ty, bits));
                graph.select(mask, one, zero)
            }
            _ => return None,
        })
    }

    fn shift(&mut self, op: Opcode, x: Id, count: Value) -> Option<Id> {
        use Opcode::{Bor, Ishl, Rotl, Rotr, Ushr};
        let (bits, affine) = (self.graph[x].ty.bits(), self.body.affines.get(self.ed, count)?);
        match (op, self.ed.constant(count).map(|count| count as u32 % bits)) {
            (_, Some(0)) => Some(x),
            (Rotl | Rotr, Some(count)) => {
                let left = if op == Rotl { count } else { bits - count };
                let high = self.graph.shift(Ishl, x, Count::Constant(left));
                let low = self.graph.shift(Ushr, x, Count::Constant(bits - left));
                Some(self.graph.binary(Bor, high, low))
            }
            (_, Some(count)) => Some(self.graph.shift(op, x, Count::Constant(count))),
            (Rotl | Rotr, None) => None,
            _ if affine.step != 0 || affine.is_extended || !is_lane(self.ed.ty(count)) => None,
            _ => Some(self.graph.shift(op, x, Count::Invariant(count))),
        }
    }

    fn mask(&mut self, condition: Value) -> Verdict<Id> {
        let condition = self.value(condition)?;
        Ok(self.graph.mask(condition))
    }

    /// Chooses by the way on which a trip comes. These are all the ways into one block.
    fn join(&mut self, ways: &[(Edge, Id)]) -> Verdict<Id> {
        let block = self.ed.target(ways[0].0);
        let top = self.ed.flow.dominators.parent(block).expect("it is not the entry");
        // The value that most ways pass needs no mask.
        let count = |value| ways.iter().filter(|way| way.1 == value).count();
        let mut chosen =
            ways.iter().map(|way| way.1).max_by_key(|&it| count(it)).expect("it has a way");
        let usual = chosen;
        for &(edge, value) in ways.iter().filter(|way| way.1 != usual) {
            chosen = match self.taken(top, edge)? {
                Some(mask) => self.graph.select(mask, value, chosen),
                None => value,
            };
        }
        Ok(chosen)
    }

    /// The mask of the trips that take the edge, among those that get to `top` and stay in the loop.
    fn taken(&mut self, top: Block, edge: Edge) -> Verdict<Option<Id>> {
        let from = self.ed.source(edge);
        let (reached, edges) = (self.reach(top, from)?, self.ed.edges(from));
        let stays = |&it: &Edge| self.ed.flow.order.same_loop(from, self.ed.target(it));
        let (Node::Brif { x }, true) =
            (self.ed.node(self.ed.terminator(from)), edges.iter().all(stays))
        else {
            return Ok(reached);
        };
        let is_first = edges[0] == edge;
        let mask = self.mask(x)?;
        let mask = if is_first { mask } else { self.graph.not(mask) };
        Ok(Some(reached.map_or(mask, |reached| self.graph.binary(Opcode::Band, reached, mask))))
    }

    fn reach(&mut self, top: Block, block: Block) -> Verdict<Option<Id>> {
        if block == top {
            return Ok(None);
        } else if let Some(&mask) = self.reached.get(&(top, block)) {
            return Ok(mask);
        }
        let ways = self.ed.incoming(block).to_vec().into_iter().map(|edge| self.taken(top, edge));
        let ways = ways.collect::<Verdict<Option<Vec<_>>>>()?;
        let either = |a, b| self.graph.binary(Opcode::Bor, a, b);
        let mask = ways.and_then(|ways| ways.into_iter().reduce(either));
        self.reached.insert((top, block), mask);
        Ok(mask)
    }
}
