//! The calls at which a runtime looks into the frame: to find a handler, or to move objects.
//!
//! A `try_call` is a terminator. Its first edge is taken on a return, and each of the others by a
//! handler. What the callee gives is defined by the [`Node::Arrival`]s in the blocks that those
//! edges lead to, so the edges are like any others, but that such a block has no other way in.

use super::{Block, Edge, Function, Inst, Node, Opcode, StackSlot, Type};

#[derive(Default)]
pub(crate) struct Site {
    /// Its stack map. These bytes are read and may be written during the call, even if the address
    /// of their slot goes nowhere.
    pub roots: Vec<Root>,
    /// Its exception table, if it is a `try_call`.
    pub clauses: Option<Vec<Clause>>,
}

/// Where a reference lies that a collector is to know of.
#[derive(Clone, Copy)]
pub(crate) struct Root {
    pub ty: Type,
    pub slot: StackSlot,
    pub offset: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Clause {
    /// The next handler takes exceptions with this tag, or with any.
    Catch(Option<u32>),
    /// The next of the operands after the arguments says what the tags from here on mean.
    Context,
}

impl Site {
    pub fn num_contexts(&self) -> usize {
        self.clauses.iter().flatten().filter(|&&clause| clause == Clause::Context).count()
    }

    pub fn num_handlers(&self) -> usize {
        self.clauses.as_ref().map_or(0, Vec::len) - self.num_contexts()
    }
}

impl Function {
    /// That of a call of one of the [`callees`](Self::callees).
    pub fn site_of(&self, callee: u32) -> Option<&Site> {
        self.callees[callee as usize].site.map(|site| &self.sites[site as usize])
    }

    /// The edge of a `try_call` that is the one way into the block.
    pub fn landing_edge(&self, block: Block) -> Option<Edge> {
        let &[edge] = self.incoming(block) else { return None };
        matches!(self.opcode(self.branch(edge)), Opcode::TryCall | Opcode::TryCallIndirect)
            .then_some(edge)
    }

    /// Those of the block, each with the index of its result or payload.
    pub fn arrivals(&self, block: Block) -> impl Iterator<Item = (Inst, usize)> + use<'_> {
        self.insts(block).filter_map(|inst| match self.node(inst) {
            Node::Arrival { index } => Some((inst, index as usize)),
            _ => None,
        })
    }
}
