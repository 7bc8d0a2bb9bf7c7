//! Blocks, their parameters, and the edges between them.
//!
//! A `jump` has one edge. A `brif` has two, the taken one first. A `br_table` has one for each
//! distinct destination, and its entries name them by position.

use smallvec::SmallVec;

use super::function::{BlockData, EdgeData};
use super::{Block, Edge, Entity, Function, Inst, Node, Origin, Pooled, Type, Value};

impl Function {
    /// An empty block, which must be given a terminator. The first is the entry.
    pub fn add_block(&mut self, is_cold: bool) -> Block {
        self.blocks.push(BlockData { is_cold, ..BlockData::default() });
        Block::new(self.blocks.len() - 1)
    }

    /// The edges that leave the block.
    #[inline]
    pub fn edges(&self, block: Block) -> &[Edge] {
        &self.adjacent[self.blocks[block.index()].edges]
    }

    #[inline]
    pub fn incoming(&self, block: Block) -> &[Edge] {
        &self.adjacent[self.blocks[block.index()].incoming]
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

    /// The arguments, resolved or not.
    #[inline]
    pub(super) fn passed_by(&self, edge: Edge) -> &[Value] {
        &self.passed[self.edges[edge.index()].args]
    }

    /// What the edge passes to a parameter, resolved.
    #[inline]
    pub fn argument(&self, edge: Edge, position: usize) -> Value {
        self.resolve(self.passed_by(edge)[position])
    }

    #[inline]
    pub fn arguments(&self, edge: Edge) -> impl ExactSizeIterator<Item = Value> + Clone + use<'_> {
        self.passed_by(edge).iter().map(|&arg| self.resolve(arg))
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
        self.edges.push(EdgeData { from, to, arrival: 0, args: Pooled::default() });
        self.attach(edge, to);
        self.adjacent.push(&mut self.blocks[from.index()].edges, edge);
        edge
    }

    /// The next edge of `from`, to where `model` leads and with its arguments.
    pub fn copy_edge(&mut self, from: Block, model: Edge) -> Edge {
        let edge = self.add_edge(from, self.target(model));
        for position in 0..self.passed_by(model).len() {
            self.append_argument(edge, self.argument(model, position));
        }
        edge
    }

    /// Takes its edges from the block. Each must then be [dropped](Self::drop_edge).
    pub fn take_edges(&mut self, block: Block) -> SmallVec<[Edge; 4]> {
        let edges = self.edges(block).into();
        self.blocks[block.index()].edges.truncate(0);
        edges
    }

    /// Removes an edge that was taken from its block, and what only its arguments needed.
    pub fn drop_edge(&mut self, edge: Edge) {
        self.detach(edge);
        let args = std::mem::take(&mut self.edges[edge.index()].args);
        for position in 0..self.passed[args].len() {
            self.let_go(self.passed[args][position]);
        }
    }

    fn attach(&mut self, edge: Edge, to: Block) {
        let arrival = self.incoming(to).len() as u32;
        self.edges[edge.index()] = EdgeData { to, arrival, ..self.edges[edge.index()] };
        self.adjacent.push(&mut self.blocks[to.index()].incoming, edge);
    }

    fn detach(&mut self, edge: Edge) {
        let EdgeData { to, arrival, .. } = self.edges[edge.index()];
        let list = &mut self.blocks[to.index()].incoming;
        let incoming = &mut self.adjacent[*list];
        let last = incoming.len() - 1;
        incoming[arrival as usize] = incoming[last];
        self.edges[incoming[last].index()].arrival = arrival;
        list.truncate(last);
    }

    /// Leads the edge to another block, whose parameters its arguments fit.
    pub fn redirect(&mut self, edge: Edge, to: Block) {
        self.detach(edge);
        self.attach(edge, to);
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
        self.adjacent.push(&mut self.blocks[block.index()].edges, kept);
        self.set_terminator(block, Node::Jump, self.origin(self.terminator(block)));
    }

    /// Puts last the incoming edges that `is_late` accepts, and returns how many come before them.
    pub fn sort_incoming(&mut self, block: Block, is_late: impl Fn(Block) -> bool) -> usize {
        let incoming = &mut self.adjacent[self.blocks[block.index()].incoming];
        let (edges, mut early) = (&mut self.edges, 0);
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
        let params = std::mem::take(&mut self.blocks[block.index()].params);
        for position in 0..self.passed[params].len() {
            self.retire(self.passed[params][position]);
        }
    }

    /// Passes `value` to parameter `position` on the edge.
    pub fn set_argument(&mut self, edge: Edge, position: usize, value: Value) {
        self.hold(value);
        let old =
            std::mem::replace(&mut self.passed[self.edges[edge.index()].args][position], value);
        self.let_go(old);
    }

    #[inline]
    pub fn append_argument(&mut self, edge: Edge, value: Value) {
        self.hold(value);
        self.passed.push(&mut self.edges[edge.index()].args, value);
    }

    pub(super) fn resolve_arguments(&mut self, block: Block) {
        for position in 0..self.edges(block).len() {
            let args = self.edges[self.edges(block)[position].index()].args;
            for position in 0..self.passed[args].len() {
                self.passed[args][position] = self.resolve(self.passed[args][position]);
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
        self.passed.push(&mut self.blocks[block.index()].params, param);
        param
    }

    /// A parameter of another type in the place of this one, whose uses and arguments must follow.
    pub fn replace_param(&mut self, old: Value, ty: Type) -> Value {
        let (block, position) = self.as_param(old).expect("it is a parameter");
        let param = self.new_param(block, position, ty);
        self.passed[self.blocks[block.index()].params][position] = param;
        self.retire(old);
        param
    }

    /// Removes the block's retired parameters, and their arguments.
    pub fn compact_params(&mut self, block: Block) {
        let stays = Vec::from_iter(self.params(block).iter().map(|&param| self.is_live(param)));
        let (data, mut dropped) = (&mut self.blocks[block.index()], SmallVec::<[Value; 8]>::new());
        for &edge in &self.adjacent[data.incoming] {
            self.passed.retain(&mut self.edges[edge.index()].args, |position, arg| {
                let stays = stays.get(position) == Some(&true);
                if !stays {
                    dropped.push(arg);
                }
                stays
            });
        }
        self.passed.retain(&mut data.params, |position, _| stays[position]);
        for (&param, position) in self.passed[data.params].iter().zip(0..) {
            self.entries[param.index()].node = Node::Param { position };
        }
        dropped.into_iter().for_each(|arg| self.let_go(arg));
    }
}
