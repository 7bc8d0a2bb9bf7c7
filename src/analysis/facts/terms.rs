//! The extern terms of `isle/facts.isle`, where each is described.

use super::{NoWrap, Query};
use crate::ir::{Extension, Value};

/// A context whose rules may ask for facts.
pub(crate) trait Known {
    /// Puts a question at the place that is being rewritten. `None` if nothing may be asked there.
    fn ask<R>(&mut self, question: impl FnOnce(&mut Query) -> Option<R>) -> Option<R>;

    fn no_wrap(&mut self, &ext: &Extension, value: Value) -> Option<NoWrap> {
        NoWrap::without_extension(ext).or_else(|| self.ask(|query| query.no_wrap(ext, value)))
    }

    fn fits(&mut self, &ext: &Extension, value: Value, bits: i64) -> Option<()> {
        let bits = u32::try_from(bits).ok().filter(|&bits| bits > 0 && ext != Extension::None)?;
        self.ask(|query| query.fact(value).fits(ext, bits).then_some(()))
    }

    fn is_clear(&mut self, value: Value, mask: i64) -> Option<()> {
        self.ask(|query| (query.fact(value).possible_ones() & mask as u64 == 0).then_some(()))
    }

    fn has_ones(&mut self, value: Value, mask: i64) -> Option<()> {
        self.ask(|query| (!query.fact(value).ones & mask as u64 == 0).then_some(()))
    }

    fn disjoint(&mut self, x: Value, y: Value) -> Option<()> {
        let mask = self.ask(|query| Some(query.fact(y).possible_ones()))?;
        self.is_clear(x, mask as i64)
    }

    fn at_least(&mut self, value: Value, least: i64) -> Option<()> {
        let least = i128::from(least as u64);
        self.ask(|query| (query.fact(value).range(Extension::Zero).0 >= least).then_some(()))
    }
}
