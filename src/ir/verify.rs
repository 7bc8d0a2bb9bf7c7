//! Checks what every pass may rely on, and must keep.

use super::types::{I8, I32, I64, INVALID};
use super::{Block, Entity, Extension, Function, Inst, Node, Opcode, Site, Table, Type, Value};

type Verdict = Result<(), &'static str>;

fn require(holds: bool, otherwise: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(otherwise) }
}

impl Function {
    /// `blocks` are all that can be reached. The error says what is wrong, and where.
    pub fn verify(
        &self,
        blocks: &[Block],
        dominates: impl Fn(Block, Block) -> bool,
    ) -> Result<(), String> {
        let mut uses = Table::<Value, u32>::new(self.num_values());
        let mut counts = [0; Opcode::ALL.len()];
        for &block in blocks {
            self.verify_block(block).map_err(|fault| format!("{block:?}: {fault}"))?;
            for inst in self.insts(block) {
                counts[self.opcode(inst) as usize] += 1;
                let mut verdict = self.verify_standing(block, inst).and(self.verify_types(inst));
                self.for_operands(inst, |value| {
                    uses[value] += 1;
                    let is_known = self.is_live(value)
                        && match (self.block_of(value), self.inst_of(value)) {
                            (home, Some(def)) if home == block => self.precedes(def, inst),
                            (home, _) => dominates(home, block),
                        };
                    verdict = verdict.and(require(is_known, "an operand is not defined here"));
                });
                verdict.map_err(|fault| format!("`{}`: {fault}", self.display_inst(inst)))?;
            }
        }
        let mut live = (0..self.num_values()).map(Value::new).filter(|&it| self.is_live(it));
        if let Some(value) = live.find(|&value| self.uses(value) != uses[value]) {
            return Err(format!("the uses of {} are miscounted", self.name(value)));
        }
        require(counts == self.counts.0, "the opcodes are miscounted").map_err(String::from)
    }

    fn verify_block(&self, block: Block) -> Verdict {
        let last = self.terminator(block);
        let edges = match self.node(last) {
            Node::Jump => 1,
            Node::Brif { .. } => 2,
            Node::BrTable { len, .. } => {
                require(self.table(last).len() as i64 == len + 1, "its table has another length")?;
                self.table(last).iter().max().map_or(0, |&highest| highest as usize + 1)
            }
            Node::Call { op, callee, .. } if op.is_branch() => {
                1 + self.site_of(callee).map_or(0, Site::num_handlers)
            }
            _ => 0,
        };
        require(self.edges(block).len() == edges, "its edges do not fit its terminator")?;
        for &edge in self.edges(block) {
            let (to, arrival) = (self.target(edge), self.edges[edge.index()].arrival as usize);
            let is_linked = self.source(edge) == block && self.incoming(to)[arrival] == edge;
            require(is_linked && to != self.entry_block(), "an edge is linked wrongly")?;
            let params = self.params(to).iter().map(|&param| self.ty(param));
            let fits = self.arguments(edge).map(|arg| self.ty(arg)).eq(params);
            require(fits, "an edge does not fit the parameters of its target")?;
        }
        let mut params = self.params(block).iter().enumerate();
        let agree = params.all(|(at, &param)| self.as_param(param) == Some((block, at)));
        require(agree, "a parameter does not know its place")
    }

    fn verify_standing(&self, block: Block, inst: Inst) -> Verdict {
        let (op, next) = (self.opcode(inst), self.next_inst(inst));
        require(self.is_live(inst) && self.block_of(inst) == block, "it names another block")?;
        require(op == self.node(inst).opcode(self.ty(inst)), "it names another opcode")?;
        require(op.is_terminator() == next.is_none(), "just the last is to be a terminator")?;
        let lands = op != Opcode::Arrival || self.landing_edge(block).is_some();
        require(lands, "its block is not entered from a `try_call` alone")?;
        let follows = |next| self.previous_inst(next) == Some(inst) && self.precedes(inst, next);
        require(next.is_none_or(follows), "it is linked or ranked wrongly")
    }

    fn verify_types(&self, inst: Inst) -> Verdict {
        use Opcode::*;
        let (ty, of) = (self.ty(inst), |value| self.ty(value));
        let narrower = |a: Type, b: Type| a.is_int() && b.is_int() && a.bits() < b.bits();
        let types = |list| self.list(list).iter().map(|&value| of(value));
        let fits = match self.node(inst) {
            Node::Unary { op: Uextend | Sextend, x } => narrower(of(x), ty),
            Node::Unary { op: Ireduce, x } => narrower(ty, of(x)),
            Node::Unary { op: Bitcast, x } => of(x).bits() == ty.bits(),
            Node::Unary { op: Splat | ScalarToVector, x } => of(x) == ty.lane_type(),
            Node::Unary { op: Ineg | Iabs | Bnot | Bswap | Clz | Ctz | Fneg | Fabs | Sqrt, x } => {
                of(x) == ty
            }
            Node::Binary { op: Ishl | Ushr | Sshr | Rotl | Rotr, x, y } => {
                of(x) == ty && of(y).is_int()
            }
            Node::Binary { op: Iconcat | Snarrow | Unarrow | Uunarrow | X86Pmaddubsw, x, y } => {
                of(x) == of(y)
            }
            Node::Binary { op: DotPairs | SumDistances | Truncate | Demote, x, y } => {
                of(x) == of(y) && of(x).bits() == ty.bits()
            }
            Node::Binary { op: Concat, x, y } => of(x) == of(y) && of(x).filling(32) == ty,
            Node::Unary { op: LowHalf | HighHalf, x } => of(x) == ty.filling(32),
            Node::Binary { x, y, .. } | Node::AddOrTrap { x, y, .. } => of(x) == ty && of(y) == ty,
            Node::Ternary { op: Select | SelectSpectreGuard, x, y, z } => {
                of(x).is_int() && of(y) == ty && of(z) == ty
            }
            Node::Ternary { op: Bitselect | Fma | Blendv, x, y, z } => [x, y, z].map(of) == [ty; 3],
            Node::Icmp { x, y, .. } | Node::Fcmp { x, y, .. } => {
                of(x) == of(y) && ty == if of(x).is_vector() { of(x).as_int() } else { I8 }
            }
            Node::ExtractLane { x, .. } => of(x).lane_type() == ty,
            Node::InsertLane { x, y, .. } => of(x) == ty && of(y) == ty.lane_type(),
            Node::Load { ext: Extension::None, access, .. } => access.ty == ty,
            Node::Load { access, .. } => narrower(access.ty, ty),
            Node::Store { x, access, .. } => access.ty == of(x) || narrower(access.ty, of(x)),
            Node::Brif { x } | Node::CondTrap { x, .. } => of(x).is_int() && ty == INVALID,
            Node::BrTable { x, .. } => of(x) == I32,
            Node::Return { args } => {
                types(args).eq(self.signature.returns.iter().map(|it| it.value_type))
            }
            Node::Call { op, callee, args } => {
                let is_unnamed = self.callees[callee as usize].symbol.is_none();
                let pointers = usize::from(is_unnamed && op != Opcode::InterruptPoll);
                let params = self.signature_of(callee).params.iter().map(|it| it.value_type);
                let contexts = self.site_of(callee).map_or(0, Site::num_contexts);
                types(args).rev().skip(contexts).rev().skip(pointers).eq(params)
            }
            Node::Opaque | Node::Alias { .. } | Node::Param { .. } | Node::Result { .. } => false,
            _ => true,
        };
        let addresses = self.node(inst).access().is_none_or(|access| of(access.addr) == I64);
        require(fits && addresses, "its types do not fit")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::{Edge, Origin};

    /// ```text
    /// block0(x: i32): sum = iadd x, x; square = imul sum, sum; brif x, block1, block2(square)
    /// block1:         negated = ineg x; jump block2(negated)
    /// block2(result: i32): return
    /// ```
    struct Sample {
        func: Function,
        blocks: [Block; 3],
        x: Value,
        sum: Value,
        square: Value,
        negated: Value,
        shortcut: Edge,
    }

    fn sample() -> Sample {
        let (mut func, origin) = (Function::default(), Origin::new(0));
        let blocks @ [entry, side, join] = [(); 3].map(|()| func.add_block(false));
        let x = func.append_param(entry, I32);
        func.append_param(join, I32);
        let branch = func.set_terminator(entry, Node::Brif { x }, origin);
        let jump = func.set_terminator(side, Node::Jump, origin);
        let args = func.make_list([]);
        func.set_terminator(join, Node::Return { args }, origin);
        let sum = func.insert(branch, I32, Node::Binary { op: Opcode::Iadd, x, y: x });
        let square = func.insert(branch, I32, Node::Binary { op: Opcode::Imul, x: sum, y: sum });
        let negated = func.insert(jump, I32, Node::Unary { op: Opcode::Ineg, x });
        func.add_edge(entry, side);
        let (shortcut, detour) = (func.add_edge(entry, join), func.add_edge(side, join));
        func.append_argument(shortcut, square);
        func.append_argument(detour, negated);
        Sample { func, blocks, x, sum, square, negated, shortcut }
    }

    fn verdict(change: impl FnOnce(&mut Sample)) -> Result<(), String> {
        let mut it = sample();
        change(&mut it);
        it.func.verify(&it.blocks, |a, b| a == b || a == it.blocks[0])
    }

    #[track_caller]
    fn refuses(fault: &str, change: impl FnOnce(&mut Sample)) {
        let message = verdict(change).unwrap_err();
        assert!(message.contains(fault), "{message}");
    }

    #[test]
    fn a_sound_function_passes() {
        assert_eq!(verdict(|_| {}), Ok(()));
    }

    #[test]
    fn an_operand_must_be_defined_on_every_path() {
        let fault = "an operand is not defined here";
        refuses(fault, |it| it.func.move_before(it.square, it.sum));
        refuses(fault, |it| it.func.set_argument(it.shortcut, 0, it.negated));
        refuses(fault, |it| {
            let draft = it.func.draft(I32, it.func.node(it.sum), Origin::new(0));
            it.func.set_operand(it.negated, 0, draft);
        });
    }

    #[test]
    fn types_must_fit() {
        refuses("its types do not fit", |it| {
            let wide = it.func.int(I64, 1);
            it.func.set_operand(it.sum, 1, wide);
        });
        refuses("its types do not fit", |it| {
            it.func.insert(it.sum, I32, Node::Unary { op: Opcode::Uextend, x: it.x });
        });
        refuses("its types do not fit", |it| {
            let args = it.func.make_list([it.x]);
            it.func.set_terminator(it.blocks[2], Node::Return { args }, Origin::new(0));
        });
    }

    #[test]
    fn edges_must_fit_both_their_ends() {
        refuses("do not fit its terminator", |it| _ = it.func.add_edge(it.blocks[2], it.blocks[1]));
        refuses("does not fit the parameters", |it| it.func.append_argument(it.shortcut, it.x));
        refuses("does not know its place", |it| it.func.retire(it.x));
        refuses("linked wrongly", |it| it.func.edges[it.shortcut.index()].arrival ^= 1);
    }

    #[test]
    fn the_books_must_be_right() {
        refuses("are miscounted", |it| it.func.hold(it.sum));
        refuses("the opcodes are miscounted", |it| it.func.counts.0[Opcode::Iadd as usize] += 1);
        refuses("names another block", |it| it.func.define_in(it.sum, it.blocks[1]));
        refuses("names another opcode", |it| it.func.standings[it.sum.index()].op = Opcode::Isub);
        refuses("ranked wrongly", |it| it.func.standings[it.sum.index()].rank = u32::MAX);
        refuses("just the last is to be a terminator", |it| {
            _ = it.func.insert(it.sum, INVALID, Node::Jump)
        });
    }
}
