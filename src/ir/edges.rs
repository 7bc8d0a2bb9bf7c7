//! Blocks, their parameters, and the edges between them.
//!
//! A `jump` has one edge. A `brif` has two, the taken one first. A `br_table` has one for each
//! distinct destination, and its entries name them by position.

use smallvec::SmallVec;

use super::function::{BlockData, EdgeData};
use super::{Block, Edge, Entity, Function, Inst, Node, Origin, Type, Value};

impl Function {
    /// An empty block, which must be given a terminator. The first is the entry.
    pub fn add_block(&mut self, is_cold: bool) -> Block {
        self.blocks.push(BlockData { is_cold, ..BlockData::default() });
        Block::new(self.blocks.len() - 1)
    }

    /// The edges that leave the block.
    #[inline]
    pub fn edges(&self, block: Block) -> &[Edge] {
        &self.blocks[block.index()].edges
    }

    #[inline]
    pub fn incoming(&self, block: Block) -> &[Edge] {
        &self.blocks[block.index()].incoming
    }

    #[inline]
    pub fn source(&self, edge: Edge) -> Block {
        self.edges[edge.index()].from
    }

    #[inline]
    pub fn target(&self, edge: Edge) -> Block {
        self.edges[edge.index()].to
    }

    /// The terminator that the edge belongs to.
    #[inline]
    pub fn branch(&self, edge: Edge) -> Inst {
        self.terminator(self.source(edge))
    }

    /// What the edge passes to a parameter, resolved.
    #[inline]
    pub fn argument(&self, edge: Edge, position: usize) -> Value {
        self.resolve(self.edges[edge.index()].args[position])
    }

    #[inline]
    pub fn arguments(&self, edge: Edge) -> impl ExactSizeIterator<Item = Value> + Clone + use<'_> {
        self.edges[edge.index()].args.iter().map(|&arg| self.resolve(arg))
    }

    /// For each entry of a `br_table`, and last for its default, the position of its edge.
    pub fn table(&self, inst: Inst) -> &[u32] {
        &self.tables[&inst]
    }

    pub fn set_table(&mut self, inst: Inst, entries: Box<[u32]>) {
        self.tables.insert(inst, entries);
    }

    /// The next edge of the block's terminator. It must be given an argument for each parameter.
    pub fn add_edge(&mut self, from: Block, to: Block) -> Edge {
        let edge = Edge::new(self.edges.len());
        let incoming = &mut self.blocks[to.index()].incoming;
        let arrival = incoming.len() as u32;
        incoming.push(edge);
        self.edges.push(EdgeData { from, to, arrival, args: SmallVec::new() });
        self.blocks[from.index()].edges.push(edge);
        edge
    }

    /// The next edge of `from`, to where `model` leads and with its arguments.
    pub fn copy_edge(&mut self, from: Block, model: Edge) -> Edge {
        let edge = self.add_edge(from, self.target(model));
        for position in 0..self.edges[model.index()].args.len() {
            self.append_argument(edge, self.argument(model, position));
        }
        edge
    }

    /// Takes its edges from the block. Each must then be [dropped](Self::drop_edge).
    pub fn take_edges(&mut self, block: Block) -> SmallVec<[Edge; 4]> {
        std::mem::take(&mut self.blocks[block.index()].edges)
    }

    /// Removes an edge that was taken from its block, and what only its arguments needed.
    pub fn drop_edge(&mut self, edge: Edge) {
        self.detach(edge);
        for arg in std::mem::take(&mut self.edges[edge.index()].args) {
            self.let_go(arg);
        }
    }

    fn detach(&mut self, edge: Edge) {
        let EdgeData { to, arrival, .. } = self.edges[edge.index()];
        let incoming = &mut self.blocks[to.index()].incoming;
        incoming.swap_remove(arrival as usize);
        if let Some(moved) = incoming.get(arrival as usize) {
            self.edges[moved.index()].arrival = arrival;
        }
    }

    /// Leads the edge to another block, whose parameters its arguments fit.
    pub fn redirect(&mut self, edge: Edge, to: Block) {
        self.detach(edge);
        let (incoming, data) =
            (&mut self.blocks[to.index()].incoming, &mut self.edges[edge.index()]);
        (data.to, data.arrival) = (to, incoming.len() as u32);
        incoming.push(edge);
    }

    /// Puts a new block on the edge, which then passes the arguments.
    pub fn split_edge(&mut self, edge: Edge) -> Block {
        let block = self.add_block(self.is_cold(self.target(edge)));
        self.set_terminator(block, Node::Jump, self.origin(self.branch(edge)));
        let onward = self.add_edge(block, self.target(edge));
        self.edges[onward.index()].args = std::mem::take(&mut self.edges[edge.index()].args);
        self.redirect(edge, block);
        block
    }

    /// Makes the block jump along one of its edges, and removes the others.
    pub fn keep_edge(&mut self, kept: Edge) {
        let block = self.source(kept);
        for edge in self.take_edges(block).into_iter().filter(|&edge| edge != kept) {
            self.drop_edge(edge);
        }
        self.blocks[block.index()].edges.push(kept);
        self.set_terminator(block, Node::Jump, self.origin(self.terminator(block)));
    }

    /// Puts last the incoming edges that `is_late` accepts, and returns how many come before them.
    pub fn sort_incoming(&mut self, block: Block, is_late: impl Fn(Block) -> bool) -> usize {
        let (incoming, edges) = (&mut self.blocks[block.index()].incoming, &mut self.edges);
        let mut early = 0;
        for position in 0..incoming.len() {
            if !is_late(edges[incoming[position].index()].from) {
                incoming.swap(early, position);
                edges[incoming[position].index()].arrival = position as u32;
                edges[incoming[early].index()].arrival = early as u32;
                early += 1;
            }
        }
        early
    }

    /// Empties a block that cannot be reached. Only other such blocks may use its values.
    pub fn abandon(&mut self, block: Block) {
        for edge in self.take_edges(block) {
            self.drop_edge(edge);
        }
        while let Some(last) = self.blocks[block.index()].last {
            self.remove(last);
        }
        for param in std::mem::take(&mut self.blocks[block.index()].params) {
            self.retire(param);
        }
    }

    /// Passes `value` to parameter `position` on the edge.
    pub fn set_argument(&mut self, edge: Edge, position: usize, value: Value) {
        self.hold(value);
        let old = std::mem::replace(&mut self.edges[edge.index()].args[position], value);
        self.let_go(old);
    }

    #[inline]
    pub fn append_argument(&mut self, edge: Edge, value: Value) {
        self.hold(value);
        self.edges[edge.index()].args.push(value);
    }

    pub(super) fn resolve_arguments(&mut self, block: Block) {
        for position in 0..self.edges(block).len() {
            let edge = self.edges(block)[position];
            for position in 0..self.edges[edge.index()].args.len() {
                self.edges[edge.index()].args[position] = self.argument(edge, position);
            }
        }
    }

    fn new_param(&mut self, block: Block, position: usize, ty: Type) -> Value {
        let param = self.draft(ty, Node::Param { position: position as u32 }, Origin::new(0));
        self.define_in(param, block);
        param
    }

    /// Each edge into the block must then be given an argument for it.
    pub fn append_param(&mut self, block: Block, ty: Type) -> Value {
        let param = self.new_param(block, self.params(block).len(), ty);
        self.blocks[block.index()].params.push(param);
        param
    }

    /// A parameter of another type in the place of this one, whose uses and arguments must follow.
    pub fn replace_param(&mut self, old: Value, ty: Type) -> Value {
        let (block, position) = self.as_param(old).expect("it is a parameter");
        let param = self.new_param(block, position, ty);
        self.blocks[block.index()].params[position] = param;
        self.retire(old);
        param
    }

    /// Removes the block's retired parameters, and their arguments.
    pub fn compact_params(&mut self, block: Block) {
        let mut params = std::mem::take(&mut self.blocks[block.index()].params);
        let mut dropped = SmallVec::<[Value; 8]>::new();
        for &edge in &self.blocks[block.index()].incoming {
            let mut stays = params.iter().map(|it| self.standings[it.index()].is_live);
            self.edges[edge.index()].args.retain(|&mut arg| {
                let stays = stays.next() == Some(true);
                if !stays {
                    dropped.push(arg);
                }
                stays
            });
        }
        params.retain(|&mut param| self.is_live(param));
        for (&param, position) in params.iter().zip(0..) {
            self.entries[param.index()].node = Node::Param { position };
        }
        self.blocks[block.index()].params = params;
        dropped.into_iter().for_each(|arg| self.let_go(arg));
    }
}
