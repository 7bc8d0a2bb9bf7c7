//! Runs the rules of `isle/address.isle`, which take one step into an address.

use crate::analysis::facts::{Known, NoWrap, Query};
use crate::ir::{Extension, Function, Prelude, StackSlot, Value, include_rules};

include_rules!("address");
type C<'a, 'q> = Splitter<'a, 'q>;

/// A value restated in terms of its operands.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Step {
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
pub(crate) fn split(
    func: &Function,
    query: Option<&mut Query>,
    ext: Extension,
    value: Value,
) -> Option<(Step, &'static str)> {
    let mut splitter = Splitter { func, query, rule: "" };
    let step = rules::constructor_split(&mut splitter, &ext, value)?;
    Some((step, splitter.rule))
}

struct Splitter<'a, 'q> {
    func: &'a Function,
    query: Option<&'a mut Query<'q>>,
    rule: &'static str,
}

impl Prelude for Splitter<'_, '_> {
    fn func(&self) -> &Function {
        self.func
    }

    fn fired(&mut self, rule: &'static str) {
        self.rule = rule;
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
