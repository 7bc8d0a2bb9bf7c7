//! Copies blocks, and afterwards gives each use of their values the version that has run last.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::analysis::{Flow, Loop};
use crate::ir::{Block, Edge, Function, Inst, Node, Opcode, Set, Value};
use crate::opt::Editor;
use crate::opt::variable::Variable;
use crate::settings::OptLevel;

/// How many loops of a function a pass copies at most. What they compute may have to be carried all
/// through it.
pub(crate) const MAX_LOOPS: usize = 16;

/// Whether the settings let blocks be copied. A labelled value is to have one definition.
pub(super) fn may_copy(ed: &Editor) -> bool {
    ed.settings.opt_level == OptLevel::Speed && ed.labels.is_none()
}

pub(crate) fn may_copy_loops(ed: &Editor) -> bool {
    may_copy(ed) && ed.settings.hoists
}

/// How many instructions the block has, if they can be copied and are `limit` at most.
pub(super) fn size(func: &Function, block: Block, limit: usize) -> Option<usize> {
    let is_plain = |op: Opcode| {
        op.is_pure()
            || op.has_two_results()
            || op.can_trap()
            || matches!(op, Opcode::Load | Opcode::Store | Opcode::Jump | Opcode::Brif)
    };
    func.insts(block).try_fold(0, |count, inst| {
        (count < limit && is_plain(func.opcode(inst))).then_some(count + 1)
    })
}

/// The loops that may be worth a copy.
pub(super) fn loops<'f>(ed: &Editor, flow: &'f Flow) -> impl Iterator<Item = &'f Loop> + use<'f> {
    let loops = if may_copy_loops(ed) { flow.order.loops() } else { &[] };
    let is_hot = |lp: &&Loop| lp.height == 0 && !ed.is_cold(lp.header);
    SmallVec::<[_; 8]>::from_iter(loops.iter().filter(is_hot)).into_iter()
}

/// Whether the loop can be copied, and has `limit` instructions and parameters at most.
pub(super) fn fits(func: &Function, lp: &Loop, limit: usize) -> bool {
    let add = |count, &block| {
        let count = count + func.params(block).len();
        Some(count + size(func, block, limit.checked_sub(count)?)?)
    };
    lp.own_blocks.iter().try_fold(0, add).is_some()
}

/// Between the first copy and the [repair](Self::repair) the function is not in SSA form. Originals
/// and copies stay alive until they are [released](Self::release).
#[derive(Default)]
pub(super) struct Copies {
    /// The copies of each value that may be used in another block.
    versions: BTreeMap<Value, SmallVec<[Value; 2]>>,
    is_copied: Set<Value>,
}

#[derive(Clone, Copy)]
enum Use {
    Operand(Inst, usize),
    Argument(Edge, usize),
}

impl Copies {
    /// Copies the block with its edges, which lead where the original's do. Its operands from other
    /// blocks stay as they are until the repair. Also returns the copy of each instruction.
    pub fn copy(&mut self, func: &mut Function, block: Block) -> (Block, FxHashMap<Value, Value>) {
        let copy = func.add_block(func.is_cold(block));
        let mut map = FxHashMap::default();
        for position in 0..func.params(block).len() {
            let param = func.params(block)[position];
            let twin = func.append_param(copy, func.ty(param));
            self.pair(func, &mut map, param, twin);
        }
        let last = func.terminator(block);
        let end = func.set_terminator(copy, Node::Jump, func.origin(last));
        for inst in SmallVec::<[Inst; 16]>::from_iter(func.insts(block)) {
            let node = func.node(inst).map_operands(|x| mapped(func, &map, x));
            if inst == last {
                func.set_terminator(copy, node, func.origin(last));
                break;
            }
            let twin = func.draft(func.ty(inst), node, func.origin(inst));
            func.adopt(twin, end);
            func.set_marks(twin, func.marks(inst));
            for result in func.results(inst).skip(1) {
                func.add_result(twin, func.ty(result));
            }
            map.insert(inst, twin);
            for (result, twin) in func.results(inst).zip(func.results(twin)) {
                self.pair(func, &mut map, result, twin);
            }
        }
        for position in 0..func.edges(block).len() {
            let model = func.edges(block)[position];
            let edge = func.add_edge(copy, func.target(model));
            let count = func.arguments(model).len();
            for position in 0..count {
                let value = mapped(func, &map, func.argument(model, position));
                func.append_argument(edge, value);
            }
        }
        (copy, map)
    }

    /// Returns the copy of each block, and adds that of each instruction to `twins`. The way round
    /// leads to the original.
    pub fn copy_loop(
        &mut self,
        func: &mut Function,
        lp: &Loop,
        twins: &mut FxHashMap<Value, Value>,
    ) -> FxHashMap<Block, Block> {
        let mut blocks = FxHashMap::default();
        for &block in &lp.own_blocks {
            let (copy, map) = self.copy(func, block);
            blocks.insert(block, copy);
            twins.extend(map);
        }
        for block in &lp.own_blocks {
            for edge in func.edges(blocks[block]).to_vec() {
                let to = func.target(edge);
                if let Some(&copy) = blocks.get(&to).filter(|_| to != lp.header) {
                    func.redirect(edge, copy);
                }
            }
        }
        blocks
    }

    fn pair(
        &mut self,
        func: &mut Function,
        map: &mut FxHashMap<Value, Value>,
        of: Value,
        twin: Value,
    ) {
        if self.is_copied.insert(of) {
            func.hold(of);
        }
        func.hold(twin);
        map.insert(of, twin);
        self.versions.entry(of).or_default().push(twin);
    }

    /// Brings the function back into SSA form, and analyzes its new flow.
    pub fn repair(&self, ed: &mut Editor) {
        ed.reanalyze();
        let mut uses = Vec::new();
        for &block in ed.flow.blocks() {
            let is_far = |value| self.is_copied.contains(value) && ed.block_of(value) != block;
            for inst in ed.insts(block) {
                let mut positions = 0..;
                ed.for_args(inst, |value| {
                    let position = positions.next().filter(|_| is_far(value));
                    uses.extend(position.map(|it| (value, block, Use::Operand(inst, it))));
                });
            }
            for &edge in ed.edges(block) {
                let far = ed.arguments(edge).enumerate().filter(|&(_, value)| is_far(value));
                uses.extend(far.map(|(it, value)| (value, block, Use::Argument(edge, it))));
            }
        }
        uses.sort_by_key(|&(value, ..)| value);
        for uses in uses.chunk_by(|a, b| a.0 == b.0) {
            let (original, func) = (uses[0].0, &mut *ed.func);
            let mut variable = Variable::new(func.ty(original));
            for &version in self.versions[&original].iter().chain([&original]) {
                variable.set(func, func.block_of(version), version);
            }
            for &(_, block, place) in uses {
                let value = variable.at_start(func, block);
                match place {
                    Use::Operand(inst, position) => func.set_operand(inst, position, value),
                    Use::Argument(edge, position) => func.set_argument(edge, position, value),
                }
            }
            variable.finish(func);
        }
    }

    pub fn release(self, func: &mut Function) {
        for (original, copies) in self.versions {
            copies.into_iter().chain([original]).for_each(|value| func.let_go(value));
        }
    }
}

/// The copy of an edge of a loop, given those of its blocks.
pub(super) fn copy_of(func: &Function, edge: Edge, blocks: &FxHashMap<Block, Block>) -> Edge {
    let from = func.source(edge);
    let position = func.edges(from).iter().position(|&it| it == edge);
    func.edges(blocks[&from])[position.expect("it leaves its source")]
}

fn mapped(func: &Function, map: &FxHashMap<Value, Value>, value: Value) -> Value {
    let value = func.resolve(value);
    map.get(&value).copied().unwrap_or(value)
}
