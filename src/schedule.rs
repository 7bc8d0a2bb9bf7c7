//! Orders the pure instructions of each block so that fewer values are alive at once.
//!
//! Cranelift's optimizer puts each as late as it can, which keeps all the loads of an expression
//! alive until its end. Here one moves up to its operands if it is the last use of one. And the next
//! value of a counter moves to the end, past the uses of the old one, so that the two can share a
//! register. Instructions with effects, and loads, keep their order.

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, Function, Inst, Opcode, Value};
use smallvec::SmallVec;

use crate::clif::{Node, Order, has_effect};

/// How many arguments of a branch are looked at. Each costs a walk over the block.
const MAX_COUNTERS: usize = 16;

/// Where an instruction goes: after the one that stood at the first index, in the order of the
/// second, which is its own.
type Key = (u32, u32);

#[derive(Clone, Copy, Default)]
struct Life {
    /// The uses that the walk has not passed yet, in the whole function.
    remaining: u32,
    /// Whether a comparison or a branch reads it, and so may want its flags.
    is_tested: bool,
    /// The block in which `defined` and `touched` were last set, counted from 1.
    block: u32,
    is_local: bool,
    defined: Key,
    /// Its definition or its latest use.
    touched: Key,
}

pub(crate) fn schedule(func: &mut Function, order: &Order) {
    let mut lives = SecondaryMap::<Value, Life>::new();
    lives.resize(func.dfg.num_values());
    for inst in order.blocks().iter().flat_map(|&block| func.layout.block_insts(block)) {
        let op = func.dfg.insts[inst].opcode();
        let tests = matches!(op, Opcode::Icmp | Opcode::Trapz | Opcode::Trapnz) || op.is_branch();
        for value in func.dfg.inst_values(inst) {
            lives[value].remaining += 1;
            lives[value].is_tested |= tests && op != Opcode::Jump;
        }
    }
    let mut scheduler = Scheduler { lives, keyed: Vec::new(), block: 0 };
    for &block in order.blocks() {
        scheduler.block += 1;
        scheduler.run(func, block, order.depth(block) > 0);
    }
}

struct Scheduler {
    lives: SecondaryMap<Value, Life>,
    keyed: Vec<(Key, Inst)>,
    block: u32,
}

impl Scheduler {
    fn run(&mut self, func: &mut Function, block: Block, in_loop: bool) {
        self.keyed.clear();
        let dfg = &func.dfg;
        for (inst, index) in func.layout.block_insts(block).zip(1..) {
            // A constant is put first. Nothing is lost, as it is placed again at its first use.
            let key = match dfg.insts[inst].opcode() {
                Opcode::Iconst => (0, index),
                _ => (self.earliest(func, inst).unwrap_or(index), index),
            };
            for value in dfg.inst_values(inst) {
                let life = &mut self.lives[value];
                if life.block != self.block {
                    *life = Life {
                        block: self.block,
                        is_local: false,
                        defined: (0, 0),
                        touched: key,
                        ..*life
                    };
                }
                life.remaining -= 1;
                life.touched = life.touched.max(key);
            }
            for &result in dfg.inst_results(inst) {
                let life = &mut self.lives[result];
                *life =
                    Life { block: self.block, is_local: true, defined: key, touched: key, ..*life };
            }
            self.keyed.push((key, inst));
        }
        if in_loop {
            self.delay_counters(func);
        }
        let moved = |&((slot, index), _): &(Key, Inst)| slot != index && slot != 0;
        if self.keyed.iter().any(moved) {
            self.keyed.sort_unstable_by_key(|&(key, _)| key);
            self.rebuild(func, block);
        }
    }

    /// The slot that the instruction moves up to, if it ends the life of an operand there.
    fn earliest(&self, func: &Function, inst: Inst) -> Option<u32> {
        let dfg = &func.dfg;
        let op = dfg.insts[inst].opcode();
        let &[result] = dfg.inst_results(inst) else { return None };
        let is_fused =
            matches!(op, Opcode::Icmp | Opcode::Fcmp | Opcode::Select | Opcode::SelectSpectreGuard);
        if is_fused || self.lives[result].is_tested || op.can_load() || has_effect(dfg, inst) {
            return None;
        }
        let (mut slot, mut ends_life) = (0, false);
        for &operand in dfg.inst_args(inst) {
            let life = self.lives[operand];
            if life.block == self.block && life.is_local && life.defined.0 > 0 {
                let dies = life.remaining == 1;
                slot = slot.max(if dies { life.touched.0 } else { life.defined.0 });
                ends_life |= dies;
            } else if life.block == self.block && dfg.value_def(operand).inst().is_none() {
                // The result may be the parameter's next value, and then wants its register.
                slot = slot.max(life.touched.0);
            }
        }
        ends_life.then_some(slot)
    }

    /// Moves to the end each `parameter + constant` that only the terminator and its test read.
    fn delay_counters(&mut self, func: &Function) {
        let dfg = &func.dfg;
        let Some(&((end, _), terminator)) = self.keyed.last() else { return };
        // The terminator, and then each instruction that only those before it in the list read.
        let mut readers = SmallVec::<[Inst; 8]>::from_slice(&[terminator]);
        let mut delay = |value: Value| {
            let life = self.lives[value];
            let inst = dfg.value_def(value).inst().filter(|inst| !readers.contains(inst));
            let is_local = life.is_local && life.block == self.block;
            let may_wait = is_local && self.is_read_only_by(func, value, &readers);
            readers.extend(inst.filter(|_| may_wait));
            may_wait
        };
        let is_counter = |value| {
            matches!(Node::of_value(dfg, value), Node::Binary { op: Opcode::Iadd | Opcode::Isub, x, y }
                if dfg.value_def(x).inst().is_none() && matches!(Node::of_value(dfg, y), Node::Int { .. }))
        };
        let mut tested = SmallVec::<[Value; 2]>::new();
        if let Node::Brif { x: condition } = Node::of_inst(dfg, terminator) {
            match Node::of_value(dfg, condition) {
                Node::Icmp { x, y, .. } if delay(condition) => tested.extend([x, y]),
                _ => tested.push(condition),
            }
        }
        for value in &mut tested {
            if let Node::Unary { op: Opcode::Ireduce, x } = Node::of_value(dfg, *value)
                && delay(*value)
            {
                *value = x;
            }
        }
        // The tested counter goes last of them, for the sake of its flags.
        let passed = dfg.inst_values(terminator).take(MAX_COUNTERS);
        let counters = tested.into_iter().chain(passed).filter(|&value| is_counter(value));
        if counters.filter(|&value| delay(value)).count() == 0 {
            return;
        }
        for (&inst, slot) in readers.iter().rev().zip(end..) {
            let index =
                dfg.inst_results(inst).first().map_or(end, |&value| self.lives[value].defined.1);
            self.keyed[index as usize - 1].0 = (slot, index);
        }
    }

    fn is_read_only_by(&self, func: &Function, value: Value, readers: &[Inst]) -> bool {
        let from = self.lives[value].defined.1 as usize;
        let mut later = self.keyed[from..].iter().map(|&(_, inst)| inst);
        later.all(|inst| readers.contains(&inst) || !func.dfg.inst_args(inst).contains(&value))
    }

    /// Lays the block out in the order of the keys, with each constant before its first use.
    fn rebuild(&mut self, func: &mut Function, block: Block) {
        for &(_, inst) in &self.keyed {
            func.layout.remove_inst(inst);
        }
        let constants = self.keyed.partition_point(|&((slot, _), _)| slot == 0);
        let (constants, others) = self.keyed.split_at(constants);
        let (dfg, layout) = (&func.stencil.dfg, &mut func.stencil.layout);
        for (position, &(_, inst)) in others.iter().enumerate() {
            let own = dfg.inst_args(inst).iter().filter_map(|&x| dfg.value_def(x).inst());
            let rest = if position + 1 == others.len() { constants } else { &[] };
            for constant in own.chain(rest.iter().map(|&(_, inst)| inst)) {
                if layout.inst_block(constant).is_none() {
                    layout.append_inst(constant, block);
                }
            }
            layout.append_inst(inst, block);
        }
    }
}
