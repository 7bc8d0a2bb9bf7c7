//! Makes the blocks and the edges of the IR, with nothing in them.

use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir as clif;

use super::cranelift_codegen;
use crate::ir::{Block, Edge, Entity, Function, Node, Origin};

/// With how many of the latest edges of a table an entry is compared, to share one.
const MAX_COMPARED: usize = 8;

/// Where in the input each block and each edge comes from.
pub(super) struct Outline {
    heads: Vec<Head>,
    calls: Vec<clif::BlockCall>,
    of_input: Vec<InputBlock>,
}

/// What a block starts with.
#[derive(Clone, Copy)]
pub(super) enum Head {
    Block(clif::Block),
    /// An edge of this `try_call`. Its target may continue it.
    Landing(clif::Inst, clif::BlockCall),
}

#[derive(Clone, Copy, Default)]
struct InputBlock {
    /// How many edges lead to it from blocks that can be reached.
    arrivals: u32,
    /// Whether one of those is a jump from a block that is as cold as it, or from a landing.
    is_jumped_to: bool,
    block: Option<Block>,
    /// The latest edge that was made to it.
    latest: Option<Edge>,
}

impl InputBlock {
    fn continues_another(self) -> bool {
        self.arrivals == 1 && self.is_jumped_to
    }
}

fn terminator(source: &clif::Function, block: clif::Block) -> clif::Inst {
    source.layout.last_inst(block).expect("a block has a terminator")
}

/// A `brif` with one way to a block that only traps. It is read as a conditional trap and a jump.
pub(super) struct Check<'a> {
    pub condition: clif::Value,
    pub traps_if_true: bool,
    pub trap: clif::Inst,
    pub code: clif::TrapCode,
    onward: &'a clif::BlockCall,
}

impl<'a> Check<'a> {
    #[inline]
    pub fn of(source: &'a clif::Function, inst: clif::Inst) -> Option<Self> {
        let clif::InstructionData::Brif { arg, blocks, .. } = &source.dfg.insts[inst] else {
            return None;
        };
        [0, 1].into_iter().find_map(|way| {
            let trap = source.layout.first_inst(blocks[way].block(&source.dfg.value_lists))?;
            let clif::InstructionData::Trap { code, .. } = source.dfg.insts[trap] else {
                return None;
            };
            let onward = &blocks[1 - way];
            Some(Self { condition: *arg, traps_if_true: way == 0, trap, code, onward })
        })
    }
}

/// Where the terminator leads, and whether it does so as a jump.
fn destinations(source: &clif::Function, inst: clif::Inst) -> (&[clif::BlockCall], bool) {
    let (dfg, data) = (&source.dfg, &source.dfg.insts[inst]);
    match Check::of(source, inst) {
        Some(check) => (std::slice::from_ref(check.onward), true),
        None => (
            data.branch_destination(&dfg.jump_tables, &dfg.exception_tables),
            data.opcode() == clif::Opcode::Jump,
        ),
    }
}

impl Outline {
    /// Each block of `func` ends in a jump that stands for its terminator.
    pub fn new(source: &clif::Function, func: &mut Function) -> Self {
        let (entry, pool) =
            (source.layout.entry_block().expect("it has blocks"), &source.dfg.value_lists);
        let mut of_input = vec![InputBlock::default(); source.dfg.num_blocks()];
        let (mut pending, mut edges) = (vec![entry], 0);
        while let Some(block) = pending.pop() {
            let inst = terminator(source, block);
            let (calls, jumps) = destinations(source, inst);
            let lands = source.dfg.insts[inst].opcode().is_call();
            for target in calls.iter().map(|call| call.block(pool)) {
                let known = &mut of_input[target.index()];
                pending.extend((known.arrivals == 0).then_some(target));
                (known.arrivals, edges) = (known.arrivals + 1, edges + 1);
                known.is_jumped_to =
                    lands || jumps && source.layout.is_cold(block) == source.layout.is_cold(target);
            }
        }

        let heads = Vec::with_capacity(of_input.len());
        let mut this = Self { heads, calls: Vec::with_capacity(edges), of_input };
        this.block(source, func, entry);
        let mut next = 0;
        while let Some(&head) = this.heads.get(next) {
            let from = Block::new(next);
            next += 1;
            let mut inst = match head {
                Head::Block(head) => terminator(source, head),
                Head::Landing(_, call) if this.continues(source, call) => {
                    this.absorb(source, from, call)
                }
                Head::Landing(inst, call) => {
                    func.set_terminator(from, Node::Jump, Origin::new(inst.index()));
                    this.edge(source, func, from, call);
                    continue;
                }
            };
            while let Some(call) = this.continuation(source, inst) {
                inst = this.absorb(source, from, call);
            }
            this.edges(source, func, from, inst);
        }
        this
    }

    fn block(&mut self, source: &clif::Function, func: &mut Function, head: clif::Block) -> Block {
        *self.of_input[head.index()].block.get_or_insert_with(|| {
            self.heads.push(Head::Block(head));
            func.add_block(source.layout.is_cold(head))
        })
    }

    /// Makes the target a part of `block`, and returns its terminator.
    fn absorb(
        &mut self,
        source: &clif::Function,
        block: Block,
        call: clif::BlockCall,
    ) -> clif::Inst {
        let target = call.block(&source.dfg.value_lists);
        self.of_input[target.index()].block = Some(block);
        terminator(source, target)
    }

    fn edge(
        &mut self,
        source: &clif::Function,
        func: &mut Function,
        from: Block,
        call: clif::BlockCall,
    ) -> Edge {
        let to = self.block(source, func, call.block(&source.dfg.value_lists));
        self.calls.push(call);
        func.add_edge(from, to)
    }

    fn edges(
        &mut self,
        source: &clif::Function,
        func: &mut Function,
        from: Block,
        inst: clif::Inst,
    ) {
        let end = func.set_terminator(from, Node::Jump, Origin::new(inst.index()));
        let ((calls, _), pool) = (destinations(source, inst), &source.dfg.value_lists);
        if source.dfg.insts[inst].opcode().is_call()
            && let Some((returns, handlers)) = calls.split_last()
        {
            for (position, &call) in [returns].into_iter().chain(handlers).enumerate() {
                let to = func.add_block(position > 0 || source.layout.is_cold(call.block(pool)));
                func.add_edge(from, to);
                self.heads.push(Head::Landing(inst, call));
                self.calls.push(call);
            }
            return;
        }
        let mut add =
            |this: &mut Self, call: &clif::BlockCall| this.edge(source, func, from, *call);
        if source.dfg.insts[inst].opcode() != clif::Opcode::BrTable {
            for call in calls {
                add(self, call);
            }
            return;
        }
        let (first, (default, table)) = (self.calls.len(), calls.split_at(1));
        let entries = table.iter().chain(default).map(|call| {
            let target = call.block(pool).index();
            let is_same = |edge: &Edge| {
                edge.index() >= first && self.call(*edge).args(pool).eq(call.args(pool))
            };
            let same_target = |edge: &Edge| self.call(*edge).block(pool) == call.block(pool);
            let recent = (first..self.calls.len()).rev().take(MAX_COMPARED).map(Edge::new);
            let latest = self.of_input[target].latest;
            let known = latest
                .and_then(|it| [it].into_iter().chain(recent.filter(same_target)).find(is_same));
            let edge = known.unwrap_or_else(|| add(self, call));
            self.of_input[target].latest = Some(edge);
            (edge.index() - first) as u32
        });
        let entries = entries.collect();
        func.set_table(end, entries);
    }

    pub fn head(&self, block: Block) -> Head {
        self.heads[block.index()]
    }

    /// The block that one of the input starts or continues.
    pub fn home(&self, block: clif::Block) -> Block {
        self.of_input[block.index()].block.expect("it can be reached")
    }

    pub fn call(&self, edge: Edge) -> clif::BlockCall {
        self.calls[edge.index()]
    }

    /// The destination, if the terminator is a jump to a block that continues its own.
    pub fn continuation(
        &self,
        source: &clif::Function,
        inst: clif::Inst,
    ) -> Option<clif::BlockCall> {
        let (&[destination], true) = destinations(source, inst) else { return None };
        self.continues(source, destination).then_some(destination)
    }

    /// Whether the target of a jump or of a landing continues it.
    pub fn continues(&self, source: &clif::Function, call: clif::BlockCall) -> bool {
        self.of_input[call.block(&source.dfg.value_lists).index()].continues_another()
    }
}
