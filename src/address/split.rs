//! Runs the rules of `isle/address.isle`, which take one step into an address.

use cranelift_codegen::ir::{DataFlowGraph, StackSlot, Type, Value};

use crate::clif::{Extension, Node, Prelude, include_rules};
use crate::facts::{Known, NoWrap, Query};

include_rules!("address");
type C<'a, 'q> = Splitter<'a, 'q>;

/// A value restated in terms of its operands.
#[derive(Clone, Copy, Debug)]
pub(super) enum Step {
    Constant { value: i64 },
    Slot { slot: StackSlot, offset: i64 },
    Offset { x: Value, offset: i64 },
    Sum { x: Value, y: Value },
    Difference { x: Value, y: Value },
    Scale { x: Value, factor: i64 },
    Extend { ext: Extension, x: Value },
}

/// One step into `value` under `ext`, and the rule that took it. Without a query, only the steps
/// that need no facts are taken.
pub(super) fn split(
    dfg: &DataFlowGraph,
    query: Option<&mut Query>,
    ext: Extension,
    value: Value,
) -> Option<(Step, &'static str)> {
    let mut splitter = Splitter { dfg, query, rule: "" };
    let step = rules::constructor_split(&mut splitter, &ext, value)?;
    Some((step, splitter.rule))
}

struct Splitter<'a, 'q> {
    dfg: &'a DataFlowGraph,
    query: Option<&'a mut Query<'q>>,
    rule: &'static str,
}

impl Prelude for Splitter<'_, '_> {
    fn dfg(&self) -> &DataFlowGraph {
        self.dfg
    }

    fn fired(&mut self, rule: &'static str) {
        self.rule = rule;
    }

    fn def(&self, value: Value) -> (Type, Node) {
        match &self.query {
            Some(query) => (query.graph().ty(value), query.graph().node(value)),
            None => (self.dfg.value_type(value), Node::of_value(self.dfg, value)),
        }
    }

    /// Whether a step pays is the driver's question.
    fn single_use(&self, _: Value) -> Option<Value> {
        None
    }
}

impl Known for Splitter<'_, '_> {
    fn ask<R>(&mut self, question: impl FnOnce(&mut Query) -> Option<R>) -> Option<R> {
        question(self.query.as_deref_mut()?)
    }
}
