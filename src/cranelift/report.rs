//! What the backend did with a function: what folded, or why stock Cranelift compiled it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{Function, Inst, Value};

use super::cranelift_codegen;
use crate::Pass;
use crate::report::{Fate, Log};

/// What the backend did with one function.
///
/// The folds, extends, calls, remarks and counters are empty unless [`Options::explain`](crate::Options::explain)
/// is set.
#[derive(Clone, Debug, Default)]
pub struct Report {
    fallback: Option<Fallback>,
    folds: Vec<Fold>,
    extends: Vec<Extend>,
    calls: Vec<Call>,
    remarks: Vec<Remark>,
    inlined: Option<Box<Function>>,
    rules: [BTreeSet<&'static str>; 2],
    listings: Vec<(Pass, String)>,
    times: Vec<(&'static str, Duration)>,
}

impl Report {
    pub(super) fn new(log: Log, source: &Function) -> Self {
        let fold = |(rule, _, origin)| Fold { rule, inst: Inst::new(origin) };
        let extend = |Fate { number, text, in_input, folded_by, became, advice }| {
            let (value, became) =
                (Value::from_u32(number), became.into_iter().map(Value::from_u32));
            Extend { value, text, in_input, folded_by, became: became.collect(), advice }
        };
        let listing = |(name, text): (&str, String)| {
            let pass: Pass = name.parse().expect("it is the name of a pass");
            (pass, if pass.leaves_ir() { with_declarations(source, &text) } else { text })
        };
        let remark = |(origin, name, text): (_, &str, _)| {
            let pass = name.parse().expect("it is the name of a pass");
            Remark { inst: Inst::new(origin), pass, text }
        };
        Self {
            fallback: None,
            remarks: log.remarks.into_iter().map(remark).collect(),
            folds: log.folds.into_iter().map(fold).collect(),
            extends: log.fates.into_iter().map(extend).collect(),
            calls: Vec::new(),
            inlined: None,
            rules: log.rules,
            listings: log.listings.into_iter().map(listing).collect(),
            times: log.times,
        }
    }

    pub(super) fn of_fallback(fallback: Fallback) -> Self {
        Self { fallback: Some(fallback), ..Self::default() }
    }

    pub(super) fn set_inlined(&mut self, func: Function) {
        self.inlined = Some(Box::new(func));
    }

    pub(super) fn set_calls(&mut self, calls: Vec<Call>) {
        let inlined = calls.iter().filter(|call| call.stays_because.is_none());
        self.folds.extend(inlined.map(|call| Fold { rule: "fold_inlined_call", inst: call.inst }));
        self.calls = calls;
    }

    /// The copy of the function that was compiled in its place, if calls were inlined into it. The
    /// code's relocations, and this report, then name what is in that copy. Whatever was the
    /// function's own has the same number there.
    pub fn inlined(&self) -> Option<&Function> {
        self.inlined.as_deref()
    }

    /// What became of each call of a function of the same batch, in the order of the input.
    pub fn calls(&self) -> &[Call] {
        &self.calls
    }

    /// What the passes made of loops and stack slots, or why they left them alone.
    pub fn remarks(&self) -> &[Remark] {
        &self.remarks
    }

    /// Why stock Cranelift compiled the function, if it did.
    pub fn fallback(&self) -> Option<&Fallback> {
        self.fallback.as_ref()
    }

    /// The folds that were applied.
    pub fn folds(&self) -> &[Fold] {
        &self.folds
    }

    /// What became of each `uextend` and `sextend`: those of the input in its order, and then those
    /// that optimization made.
    pub fn extends(&self) -> &[Extend] {
        &self.extends
    }

    /// How often each rule of [`folds`](Self::folds) applied.
    pub fn counters(&self) -> BTreeMap<&'static str, usize> {
        let mut counters = BTreeMap::new();
        for fold in &self.folds {
            *counters.entry(fold.rule).or_default() += 1;
        }
        counters
    }

    /// Every rule that applied, fold or not: before lowering, and from then on. It is for the test
    /// of rule coverage, and no part of the stable API.
    #[doc(hidden)]
    pub fn rules(&self) -> &[BTreeSet<&'static str>; 2] {
        &self.rules
    }

    /// The function after each pass named to [`Options::print_after`](crate::Options::print_after):
    /// as CLIF, or for the passes on machine code in a form that is only for reading.
    pub fn listings(&self) -> &[(Pass, String)] {
        &self.listings
    }

    /// How long each stage took, in order, under [`Options::timed`](crate::Options::timed). The
    /// stages are the passes and the steps between them, whose names may change between releases.
    /// One may come more than once.
    pub fn times(&self) -> &[(&'static str, Duration)] {
        &self.times
    }
}

/// A whole function, of the input's declarations and these blocks.
fn with_declarations(source: &Function, blocks: &str) -> String {
    let mut empty = source.clone();
    empty.layout.clear();
    empty.dfg.constants.clear();
    let text = empty.display().to_string();
    let declarations = text.trim_end().trim_end_matches('}');
    format!("{declarations}{}{blocks}}}\n", if declarations.ends_with("{\n") { "" } else { "\n" })
}

/// One application of a fold.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fold {
    /// The name of the rule. Names are for people to read, and may change between releases.
    pub rule: &'static str,
    /// The instruction of the input that was being compiled when the rule applied.
    pub inst: Inst,
}

/// What became of one extend. It prints as a line for the author of a front end.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Extend {
    /// The result of the extend. One that optimization made has the number of the input's value that
    /// it computes, or else one that the input lacks.
    pub value: Value,
    /// The instruction, as CLIF.
    pub text: String,
    /// Whether it stood in the input, as opposed to being made by optimization.
    pub in_input: bool,
    /// The rule that removed or absorbed it, or `None` if it costs an instruction.
    pub folded_by: Option<&'static str>,
    /// The extends that this rule left in its place, if it only moved. Each has its own entry.
    pub became: Vec<Value>,
    /// Why it stayed, or why the arithmetic under it did, and what would change that.
    pub advice: Option<String>,
}

impl fmt::Display for Extend {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}: ", self.text, if self.in_input { "" } else { " (new)" })?;
        match (self.folded_by, &self.advice) {
            (Some(rule), _) if !self.became.is_empty() => {
                let values: Vec<_> = self.became.iter().map(Value::to_string).collect();
                write!(f, "replaced by {}, through {rule}", values.join(" and "))
            }
            (Some(rule), None) => write!(f, "folded by {rule}"),
            (Some(rule), Some(advice)) => write!(f, "folded by {rule}, but {advice}"),
            (None, Some(advice)) => write!(f, "stays: {advice}"),
            (None, None) => write!(f, "stays"),
        }
    }
}

/// What became of one call within a batch. It prints as a line for the author of a front end.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Call {
    /// The call, in the input.
    pub inst: Inst,
    /// The name of the callee, as CLIF.
    pub callee: String,
    /// Why it was not inlined, in words, or `None` if it was.
    pub stays_because: Option<&'static str>,
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.stays_because {
            Some(why) => write!(f, "call of {}: stays: {why}", self.callee),
            None => write!(f, "call of {}: inlined", self.callee),
        }
    }
}

/// What a pass did with a loop or a stack slot, or why it declined and what would change that. It
/// prints as a line for the author of a front end.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Remark {
    /// The instruction of the input that it is about.
    pub inst: Inst,
    /// The pass that speaks.
    pub pass: Pass,
    /// For people to read. The words may change between releases.
    pub text: String,
}

impl fmt::Display for Remark {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.pass, self.text)
    }
}

/// What a function needs that only stock Cranelift provides.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fallback {
    /// The unsupported opcode, type, convention or setting, in words. It is the same for all
    /// functions that need the same thing, so fallbacks can be counted by it.
    pub reason: String,
    /// The instruction that needs it, if there is one.
    pub inst: Option<Inst>,
    /// That instruction as CLIF.
    text: Option<String>,
}

impl Fallback {
    pub(super) fn new(reason: String, source: &Function, origin: Option<usize>) -> Self {
        let inst = origin.map(Inst::new);
        Self { reason, inst, text: inst.map(|inst| source.dfg.display_inst(inst).to_string()) }
    }
}

impl fmt::Display for Fallback {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "extfold does not support {}", self.reason)?;
        self.text.iter().try_for_each(|text| write!(f, ", in `{text}`"))
    }
}
