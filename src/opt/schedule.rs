//! Orders the pure instructions of each block so that fewer values are alive at once.
//!
//! [`place`](super::place) puts each as late as it can, which keeps all the loads of an expression
//! alive until its end. Here one moves up to its operands if it is the last use of one. And the next
//! value of a counter moves to the end, past the uses of the old one, so that the two can share a
//! register. Instructions with effects, and loads, keep their order.

use smallvec::SmallVec;

use super::Editor;
use crate::ir::{Block, Inst, Node, Opcode, Table, Value};

/// How many counters of a branch are looked at. Each costs a walk over the block.
const MAX_COUNTERS: usize = 16;

/// How many registers are taken to hold values from other blocks.
const HELD_FROM_OUTSIDE: i64 = 12;

/// Where an instruction goes: after the one that stood at the first index, in the order of the
/// second, which is its own. Indices count from 1.
type Key = (u32, u32);

/// What is known of a value in one block.
#[derive(Clone, Copy, Default)]
struct Life {
    block: Option<Block>,
    /// The index of its definition, or 0 if that is in another block or it is a parameter.
    defined: u32,
    /// The slot of its definition or its latest use.
    touched: u32,
    /// The uses that the walk has passed.
    seen: u32,
    /// Whether a comparison or a branch reads it, and so may want its flags.
    is_tested: bool,
}

pub(crate) fn schedule(ed: &mut Editor) {
    let mut scheduler = Scheduler {
        lives: Table::new(ed.num_values()),
        keyed: Vec::with_capacity(64),
        spare: (ed.costs.registers(false, false) - HELD_FROM_OUTSIDE).max(0) as usize,
    };
    for &block in ed.flow.clone().blocks() {
        scheduler.run(ed, block);
    }
}

struct Scheduler {
    lives: Table<Value, Life>,
    keyed: Vec<(Key, Inst)>,
    /// A block of no more results has registers enough in any order.
    spare: usize,
}

impl Scheduler {
    fn life(&mut self, value: Value, block: Block) -> &mut Life {
        let life = &mut self.lives[value];
        if life.block != Some(block) {
            *life = Life { block: Some(block), ..Life::default() };
        }
        life
    }

    fn run(&mut self, ed: &mut Editor, block: Block) {
        // A short block can change only for the sake of a counter.
        let counters = if ed.flow.order.depth(block) > 0 {
            passed_counters(ed, block)
        } else {
            SmallVec::new()
        };
        let mut results = ed.insts(block).filter(|&inst| ed.result(inst).is_some());
        let is_crowded = results.nth(self.spare).is_some();
        drop(results);
        if counters.is_empty() && !is_crowded {
            return;
        }
        self.keyed.clear();
        let insts = ed.insts(block).zip(1..);
        self.keyed.extend(insts.map(|(inst, index)| ((index, index), inst)));
        if self.keyed.len() < 3 {
            return;
        }
        if is_crowded {
            self.shorten_lives(ed, block);
        } else {
            for position in 0..self.keyed.len() {
                if let Some(result) = ed.result(self.keyed[position].1) {
                    self.life(result, block).defined = position as u32 + 1;
                }
            }
        }
        if !counters.is_empty() {
            self.delay_counters(ed, block, counters);
        }
        if !self.keyed.is_sorted() {
            self.keyed.sort_by_key(|&((slot, _), _)| slot);
            ed.reorder(
                block,
                &SmallVec::<[Inst; 64]>::from_iter(self.keyed.iter().map(|&(_, inst)| inst)),
            );
        }
    }

    fn shorten_lives(&mut self, ed: &Editor, block: Block) {
        for position in 0..self.keyed.len() {
            if let Node::Icmp { x, y, .. }
            | Node::Brif { x: x @ y }
            | Node::CondTrap { x: x @ y, .. } = ed.node(self.keyed[position].1)
            {
                self.life(ed.resolve(x), block).is_tested = true;
                self.life(ed.resolve(y), block).is_tested = true;
            }
        }
        for index in 1..=self.keyed.len() as u32 {
            let inst = self.keyed[index as usize - 1].1;
            let slot = self.earliest(ed, inst, block).unwrap_or(index);
            self.keyed[index as usize - 1].0.0 = slot;
            ed.for_operands(inst, |value| {
                let life = self.life(value, block);
                (life.seen, life.touched) = (life.seen + 1, life.touched.max(slot));
            });
            for result in ed.results(inst) {
                let life = self.life(result, block);
                (life.defined, life.touched) = (index, slot);
            }
        }
    }

    /// The slot that the instruction moves up to, if it ends the life of an operand there.
    fn earliest(&mut self, ed: &Editor, inst: Inst, block: Block) -> Option<u32> {
        let (Node::Unary { x: x @ y, .. } | Node::Binary { x, y, .. }) = ed.node(inst) else {
            return None;
        };
        if self.life(ed.result(inst)?, block).is_tested || ed.has_effect(inst) {
            return None;
        }
        let (mut slot, mut ends_life) = (0, false);
        for operand in [x, y].map(|value| ed.resolve(value)) {
            let life = *self.life(operand, block);
            let dies = life.defined > 0 && life.seen + 1 == ed.uses(operand);
            if ed.is_interned(operand) {
                continue;
            } else if dies || ed.inst_of(operand).is_none() {
                // The result may be a parameter's next value, and then wants its register.
                slot = slot.max(life.touched);
            } else if life.defined > 0 {
                slot = slot.max(self.keyed[life.defined as usize - 1].0.0);
            }
            ends_life |= dies;
        }
        ends_life.then_some(slot)
    }

    /// Moves to the end each `parameter + constant` that only the terminator and its test read.
    fn delay_counters(&mut self, ed: &Editor, block: Block, passed: SmallVec<[Value; 8]>) {
        let Some(&((end, _), terminator)) = self.keyed.last() else { return };
        // The index of the terminator, and then of each instruction that only those before it read.
        let mut readers = SmallVec::<[u32; 8]>::from_slice(&[end]);
        let mut delay = |value: Value| {
            let (value, life) = (ed.resolve(value), self.lives[ed.resolve(value)]);
            let mut may_wait = life.block == Some(block) && life.defined > 0;
            for &((_, index), inst) in self.keyed.iter().skip(life.defined as usize) {
                if may_wait && !readers.contains(&index) {
                    ed.for_operands(inst, |operand| may_wait &= operand != value);
                }
            }
            if may_wait && !readers.contains(&life.defined) {
                readers.push(life.defined);
            }
            may_wait
        };
        let mut tested = SmallVec::<[Value; 2]>::new();
        if let Node::Brif { x: condition } = ed.node(terminator) {
            match ed.node(condition) {
                Node::Icmp { x, y, .. } if delay(condition) => tested.extend([x, y]),
                _ => tested.push(condition),
            }
        }
        for value in &mut tested {
            if let Node::Unary { op: Opcode::Ireduce, x } = ed.node(*value)
                && delay(*value)
            {
                *value = x;
            }
        }
        // The tested counter goes last of them, for the sake of its flags.
        let counters = tested.into_iter().filter(|&value| is_counter(ed, value)).chain(passed);
        let mut delays_any = false;
        counters.for_each(|value| delays_any |= delay(value));
        if delays_any {
            for (&index, slot) in readers.iter().rev().zip(end..) {
                self.keyed[index as usize - 1].0.0 = slot;
            }
        }
    }
}

fn is_counter(ed: &Editor, value: Value) -> bool {
    matches!(ed.node(value), Node::Binary { op: Opcode::Iadd | Opcode::Isub, x, y }
        if ed.as_param(x).is_some() && ed.constant(y).is_some())
}

/// Those that the block computes, and its terminator reads or passes on.
fn passed_counters(ed: &Editor, block: Block) -> SmallVec<[Value; 8]> {
    let mut counters = SmallVec::new();
    ed.for_operands(ed.terminator(block), |value| {
        if counters.len() < MAX_COUNTERS && ed.block_of(value) == block && is_counter(ed, value) {
            counters.push(value);
        }
    });
    counters
}
