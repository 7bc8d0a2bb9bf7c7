//! Moves each pure instruction down to where it is first needed, which may be a path that seldom
//! runs, or past the end of a loop. It moves into a loop only to reach a case of a large table, so
//! that an interpreter does not prepare for all its handlers on each call.
//!
//! A walk backwards chooses the blocks. A walk forwards then orders each: the other instructions
//! stay as they stand, and the operands of each are computed just before it, left to right.
//!
//! A cheap instruction that serves other blocks in place of their own copies gives those back, so
//! that its result need not be kept.

use super::Editor;
use crate::analysis::seldom_blocks;
use crate::ir::{Block, Inst, Marks, Node, Opcode, Set, Table, Value, is_word};

/// How many loops an instruction may stop short of. With more in the way, it stays in its block.
const MAX_LOOPS: usize = 8;

pub(crate) fn place(ed: &mut Editor) {
    let flow = ed.flow.clone();
    let (plans, arrivals) = (Table::new(ed.num_values()), Table::new(ed.num_blocks()));
    let (order, stack) = (Vec::with_capacity(64), Vec::with_capacity(32));
    let (seldom, repeated) = (seldom_blocks(ed, &flow), Vec::new());
    let mut placer = Placer { seldom, plans, arrivals, repeated, order, stack };
    for call in ed.find(&[Opcode::Call, Opcode::CallIndirect]) {
        // What is made for a call would need a saved register to outlast it.
        for arg in ed.args(call) {
            if ed.is_cheap(arg) && ed.uses(ed.args(arg)[0]) > 1 {
                ed.mark(arg, Marks::SHARED);
            }
        }
    }
    for &block in flow.blocks().iter().rev() {
        let mut next = Some(ed.terminator(block));
        while let Some(inst) = next {
            // Any copies that are put directly before it have their blocks already.
            next = ed.previous_inst(inst);
            if ed.is_live(inst) {
                placer.choose_block(ed, inst);
            }
        }
    }
    for &block in flow.blocks() {
        placer.order_block(ed, block);
    }
}

struct Placer {
    seldom: Set<Block>,
    plans: Table<Value, Plan>,
    /// The first of the pure instructions that go to each block.
    arrivals: Table<Block, Option<Inst>>,
    /// The operands of the current instruction that its block is to compute itself.
    repeated: Vec<(usize, Value)>,
    /// The current block so far.
    order: Vec<Inst>,
    /// The instructions that are yet to join it, and whether their operands have.
    stack: Vec<(Inst, bool)>,
}

/// What is to become of a pure instruction.
#[derive(Clone, Copy, Default)]
struct Plan {
    /// The nearest block that dominates its uses so far, and then the one that it goes to. None
    /// again once it stands there.
    block: Option<Block>,
    /// Whether any use is in another block than that.
    is_needed_later: bool,
    /// The next that goes to the same block.
    next: Option<Inst>,
    /// Its latest copy.
    copy: Option<Inst>,
}

impl Placer {
    fn choose_block(&mut self, ed: &mut Editor, inst: Inst) {
        let mut block = ed.block_of(inst);
        if ed.is_pure(inst) {
            let wanted = self.plans[inst].block;
            block = wanted
                .filter(|&it| it != block)
                .and_then(|it| self.outside_loops(ed, block, it))
                .filter(|&it| !gathers_loads(ed, inst, it))
                .unwrap_or(block);
            self.plans[inst].is_needed_later |= wanted != Some(block);
            self.send(inst, block);
        }
        let mut positions = 0..;
        let tests = matches!(ed.opcode(inst), Opcode::Brif | Opcode::Trapz | Opcode::Trapnz);
        ed.for_args(inst, |value| match positions.next() {
            Some(position)
                if is_repeated(ed, value, block) || tests && is_retested(ed, value, block) =>
            {
                self.repeated.push((position, value))
            }
            _ => self.need(ed, value, block),
        });
        for &edge in if ed.next_inst(inst).is_none() { ed.edges(block) } else { &[] } {
            ed.arguments(edge).for_each(|value| self.need(ed, value, block));
        }
        for index in 0..self.repeated.len() {
            let (position, value) = self.repeated[index];
            let known = self.plans[value].copy.filter(|&it| self.plans[it].block == Some(block));
            let copy = known.unwrap_or_else(|| {
                let copy = ed.func.insert(inst, ed.ty(value), ed.node(value));
                ed.for_args(copy, |operand| self.need(ed, operand, block));
                self.send(copy, block);
                copy
            });
            self.plans[value].copy = Some(copy);
            ed.set_operand(inst, position, copy);
        }
        self.repeated.clear();
    }

    /// The block, or else the last before the loops around it that `home` is not in. A block that
    /// seldom runs may be in one such loop.
    fn outside_loops(&self, ed: &Editor, home: Block, mut block: Block) -> Option<Block> {
        let order = &ed.flow.order;
        let entered = |block| order.innermost(block).filter(|lp| !order.contains(lp, home));
        for _ in 0..MAX_LOOPS {
            match entered(block) {
                Some(lp)
                    if !self.seldom.contains(block) || lp.outer.and_then(entered).is_some() =>
                {
                    block = ed.flow.dominators.parent(lp.header)?;
                }
                _ => return Some(block),
            }
        }
        None
    }

    fn send(&mut self, inst: Inst, block: Block) {
        let plan = &mut self.plans[inst];
        (plan.block, plan.next) = (Some(block), self.arrivals[block].replace(inst));
    }

    #[inline(always)]
    fn need(&mut self, ed: &Editor, value: Value, block: Block) {
        if ed.is_pure(value) && !ed.is_interned(value) {
            let plan = &mut self.plans[value];
            let other = plan.block.unwrap_or(block);
            plan.is_needed_later |= other != block;
            plan.block =
                Some(if other == block { block } else { ed.flow.dominators.common(block, other) });
        }
    }

    fn order_block(&mut self, ed: &mut Editor, block: Block) {
        let end = ed.terminator(block);
        for inst in ed.insts(block).filter(|&inst| inst != end && !ed.is_pure(inst)) {
            self.append(ed, block, inst);
        }
        // What later blocks need goes before what only the terminator does.
        let mut next = self.arrivals[block];
        while let Some(inst) = next {
            next = self.plans[inst].next;
            if self.plans[inst].is_needed_later && self.plans[inst].block.is_some() {
                self.append(ed, block, inst);
            }
        }
        self.append(ed, block, end);
        ed.reorder(block, &self.order);
        self.order.clear();
    }

    /// Appends the instruction, after those of the block that it needs.
    fn append(&mut self, ed: &Editor, block: Block, inst: Inst) {
        self.stack.push((inst, false));
        while let Some((next, is_ready)) = self.stack.pop() {
            if is_ready {
                self.order.push(next);
            } else if self.plans[next].block.take().is_some() || next == inst {
                let start = self.stack.len();
                ed.for_operands(next, |value| {
                    if self.plans[value].block == Some(block) {
                        self.stack.push((value, false));
                    }
                });
                if self.stack.len() == start {
                    self.order.push(next);
                } else {
                    self.stack.push((next, true));
                    self.stack[start..].reverse();
                }
            }
        }
    }
}

/// Whether the instruction takes a load into a total, in straight code. If a chain of those went down
/// to `target`, all the loads would have to be kept until there.
fn gathers_loads(ed: &Editor, inst: Inst, target: Block) -> bool {
    let home = ed.block_of(inst);
    let is_loaded = |x| ed.opcode(x) == Opcode::Load && ed.block_of(x) == home;
    let is_total = |x| ed.opcode(x) == ed.opcode(inst);
    matches!(ed.node(inst), Node::Binary { x, y, .. }
        if is_total(x) && is_loaded(y) || is_total(y) && is_loaded(x))
        && ed.opcode(ed.terminator(home)) == Opcode::Jump
        && ed.flow.order.same_loop(home, target)
        && !ed.is_cold(target)
}

/// Whether the block is to compute the value itself.
#[inline(always)]
fn is_repeated(ed: &Editor, value: Value, block: Block) -> bool {
    let is_address = || matches!(ed.node(value), Node::StackAddr { .. });
    ed.marks(value).has_any(Marks::SHARED)
        && ed.block_of(value) != block
        && (ed.is_cheap(value) || is_address())
        && ed.labels_of(value).is_empty()
}

/// Whether a test in a loop is to make a comparison from before the loop itself. That costs what
/// testing its answer would, and keeps no more values alive.
#[inline(always)]
fn is_retested(ed: &Editor, value: Value, block: Block) -> bool {
    let lives_on = |x| ed.is_constant(x) || ed.uses(x) > 1;
    !ed.flow.order.same_loop(ed.block_of(value), block)
        && matches!(ed.node(value), Node::Icmp { x, y, .. }
            if is_word(ed.ty(x)) && (lives_on(x) || lives_on(y)))
        && ed.labels_of(value).is_empty()
}
