//! Gives a value that is set in several blocks the parameters that carry it to its uses.
//!
//! Every join on the way back from a use gets one. [`simplify`](super::simplify) removes those that
//! turn out to have one value.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::ir::{Block, Function, Type, Value};

/// Every block that has an edge must be reachable, and every path to a use must set the variable.
pub(super) struct Variable {
    ty: Type,
    ends: FxHashMap<Block, Value>,
    starts: FxHashMap<Block, Value>,
    /// The joins whose edges are yet to pass it.
    open: Vec<Block>,
}

impl Variable {
    pub fn new(ty: Type) -> Self {
        Self { ty, ends: <_>::default(), starts: <_>::default(), open: Vec::new() }
    }

    /// Says what it is at the end of the block. All blocks are to be told before any is asked.
    pub fn set(&mut self, func: &mut Function, block: Block, value: Value) {
        func.hold(value);
        self.ends.insert(block, value).into_iter().for_each(|old| func.let_go(old));
    }

    pub fn start_as(&mut self, block: Block, value: Value) {
        self.starts.insert(block, value);
    }

    fn at_end(&mut self, func: &mut Function, block: Block) -> Value {
        self.ends.get(&block).copied().unwrap_or_else(|| self.at_start(func, block))
    }

    pub fn at_start(&mut self, func: &mut Function, mut block: Block) -> Value {
        let mut passed = SmallVec::<[Block; 8]>::new();
        let value = loop {
            if let Some(&value) = self.starts.get(&block) {
                break value;
            }
            passed.push(block);
            let &[edge] = func.incoming(block) else {
                assert!(block != func.entry_block(), "a path does not set the variable");
                self.open.push(block);
                break func.append_param(block, self.ty);
            };
            block = func.source(edge);
            if let Some(&value) = self.ends.get(&block) {
                break value;
            }
        };
        self.starts.extend(passed.into_iter().map(|block| (block, value)));
        value
    }

    /// Passes it along the edges, which must be done before another variable is asked for. Returns
    /// how much work that was, in blocks and edges.
    pub fn finish(mut self, func: &mut Function) -> usize {
        let mut edges = 0;
        while let Some(join) = self.open.pop() {
            for position in 0..func.incoming(join).len() {
                let edge = func.incoming(join)[position];
                let value = self.at_end(func, func.source(edge));
                func.append_argument(edge, value);
                edges += 1;
            }
        }
        let mut held = Vec::from_iter(self.ends.into_values());
        held.sort_unstable();
        held.into_iter().for_each(|value| func.let_go(value));
        self.starts.len() + edges
    }
}

/// How many blocks the variables of one pass may cross together, so that its work stays linear.
pub(super) fn budget(func: &Function) -> usize {
    4096 + 32 * func.num_values()
}
