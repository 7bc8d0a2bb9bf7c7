//! Computes before a loop what does not change in it, where a register can be spared for the result.
//!
//! Only instructions that have no effect and read no memory move, so they may run on a path that
//! did not need them. Constants are left to selection, which knows which of them need a register.

use smallvec::SmallVec;

use crate::analysis::Loop;
use crate::ir::{Block, Inst, Node, Opcode, Set, Table, Value};
use crate::opt::Editor;

/// The registers that a loop is taken to need for its temporaries.
const TEMPORARIES: i64 = 3;
/// How many instructions move together at most.
const MAX_CONE: usize = 8;

pub(crate) fn hoist(ed: &mut Editor) {
    let flow = ed.flow.clone();
    if flow.order.loops().is_empty() || !ed.settings.hoists {
        return;
    }
    let mut hoister = Hoister { ed, invariant: Set::default(), counted_for: Table::default() };
    // Inner loops first, so that what leaves one is looked at again in the next.
    for lp in flow.order.loops().iter().rev() {
        if flow.order.before_loop(lp.header).is_some() && has_invariant(hoister.ed, lp) {
            hoister.run(lp);
        }
    }
}

/// Most loops have none left, and are spared the count of their registers.
fn has_invariant(ed: &Editor, lp: &Loop) -> bool {
    let is_outside = |x| !ed.flow.dominates(lp.header, ed.block_of(x));
    lp.own_blocks.iter().flat_map(|&block| ed.insts(block)).any(|inst| match ed.node(inst) {
        Node::Unary { x, .. } | Node::Ternary { x, .. } => is_outside(x),
        Node::Binary { x, y, .. } => is_outside(x) && is_outside(y),
        _ => false,
    })
}

struct Hoister<'a, 'b> {
    ed: &'a mut Editor<'b>,
    /// The instructions that their innermost loop does not change.
    invariant: Set<Inst>,
    /// The last loop that a value from outside was counted for.
    counted_for: Table<Value, Option<Block>>,
}

impl Hoister<'_, '_> {
    fn run(&mut self, lp: &Loop) {
        let (flow, costs) = (self.ed.flow.clone(), self.ed.costs);
        // The invariants that something else in the loop reads.
        let mut wanted = Vec::new();
        let mut pressure = [TEMPORARIES; 2];
        let mut calls = false;
        for &param in self.ed.params(lp.header) {
            pressure[class(self.ed, param)] += 1;
        }
        for &block in &lp.own_blocks {
            if self.ed.is_cold(block) {
                continue;
            }
            for inst in self.ed.insts(block) {
                let ed = &*self.ed;
                let op = ed.opcode(inst);
                calls |= op.is_call();
                let mut is_invariant = may_move(ed, inst);
                let mut reads = SmallVec::<[Value; 4]>::new();
                ed.for_operands(inst, |value| {
                    let home = ed.block_of(value);
                    if ed.is_interned(value) {
                    } else if ed.inst_of(value).is_some_and(|def| self.invariant.contains(def))
                        && flow.order.header(home) == Some(lp.header)
                    {
                        reads.push(value);
                    } else if home == block || flow.dominates(lp.header, home) {
                        is_invariant = false;
                    } else if self.counted_for[value].replace(lp.header) != Some(lp.header) {
                        pressure[class(ed, value)] += 1;
                    }
                });
                if is_invariant {
                    self.invariant.insert(inst);
                } else {
                    wanted.extend(reads);
                }
            }
        }

        let mut spare = [0, 1].map(|class| costs.registers(class == 1, calls) - pressure[class]);
        let (_, back_edges) = flow.entries_and_back_edges(self.ed, lp.header);
        let latch = back_edges.first().map(|&edge| self.ed.source(edge));
        for value in wanted {
            let Some(root) =
                self.ed.inst_of(value).filter(|&def| self.is_inside_invariant(lp, def))
            else {
                continue;
            };
            let mut cone = SmallVec::new();
            if !self.collect(lp, root, &mut cone, MAX_CONE) {
                continue;
            }
            let ed = &*self.ed;
            let every_trip = latch.is_some_and(|latch| flow.dominates(ed.block_of(root), latch));
            let work = cone.iter().filter(|&&inst| !is_cast(ed.opcode(inst))).count();
            let operands = cone.iter().flat_map(|&inst| ed.args(inst));
            let mut inputs = operands
                .filter(|&x| !ed.is_interned(x) && !flow.dominates(lp.header, ed.block_of(x)));
            let frees_register = inputs.any(|x| ed.uses(x) == 1);

            // Even from a spill slot, the result of two instructions comes cheaper than they do.
            let spare = &mut spare[class(ed, value)];
            if frees_register && every_trip
                || *spare > 0 && lp.height == 0
                || work > 1 && every_trip
            {
                *spare -= i64::from(!frees_register);
                cone.into_iter().for_each(|inst| lift(self.ed, inst));
            }
        }
    }

    fn is_inside_invariant(&self, lp: &Loop, inst: Inst) -> bool {
        self.invariant.contains(inst)
            && self.ed.flow.order.header(self.ed.block_of(inst)) == Some(lp.header)
    }

    /// Appends the instruction, after those in the loop that it needs. False if they are too many.
    fn collect(
        &self,
        lp: &Loop,
        inst: Inst,
        cone: &mut SmallVec<[Inst; MAX_CONE]>,
        depth: usize,
    ) -> bool {
        for operand in self.ed.args(inst) {
            if let Some(def) = self.ed.inst_of(operand)
                && self.is_inside_invariant(lp, def)
                && !cone.contains(&def)
                && (depth == 0 || !self.collect(lp, def, cone, depth - 1))
            {
                return false;
            }
        }
        cone.push(inst);
        cone.len() <= MAX_CONE
    }
}

fn class(ed: &Editor, value: Value) -> usize {
    usize::from(!ed.ty(value).is_int())
}

fn is_cast(op: Opcode) -> bool {
    matches!(op, Opcode::Uextend | Opcode::Ireduce)
}

/// A comparison stays with its readers, which repeat it anyway. So does a Spectre guard.
fn may_move(ed: &Editor, inst: Inst) -> bool {
    let is_operation =
        matches!(ed.node(inst), Node::Unary { .. } | Node::Binary { .. } | Node::Ternary { .. });
    is_operation && ed.opcode(inst) != Opcode::SelectSpectreGuard && ed.is_pure(inst)
}

/// Replaces the instruction by a copy before the loop. The copy starts with no facts, as those of
/// the original may rest on checks inside.
fn lift(ed: &mut Editor, inst: Inst) {
    let before = ed.flow.order.before_loop(ed.block_of(inst)).expect("the loop has a way in");
    ed.fired("fold_hoist", inst);
    let new = ed.func.insert(ed.terminator(before), ed.ty(inst), ed.node(inst));
    ed.replace(inst, new);
}
