//! What the backend did with a function: what folded, or why stock Cranelift compiled it.

use std::fmt;

use cranelift_codegen::ir::Inst;

/// What the backend did with one function.
#[derive(Clone, Debug, Default)]
pub struct Report {
    pub(crate) fallback: Option<Fallback>,
    pub(crate) folds: Vec<Fold>,
}

impl Report {
    /// Why stock Cranelift compiled the function, if it did.
    pub fn fallback(&self) -> Option<&Fallback> {
        self.fallback.as_ref()
    }

    /// The folds that were applied. Empty unless [`Options::explain`](crate::Options::explain) is
    /// set.
    pub fn folds(&self) -> &[Fold] {
        &self.folds
    }
}

/// One application of a fold.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fold {
    /// The name of the rule. Names are for people to read, and may change between releases.
    pub rule: &'static str,
    /// The instruction being compiled when the rule applied.
    pub inst: Inst,
}

/// What a function needs that only stock Cranelift provides.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fallback {
    /// The unsupported opcode, type, convention or setting, in words.
    pub reason: String,
    /// The instruction that needs it, if there is one.
    pub inst: Option<Inst>,
}

impl fmt::Display for Fallback {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "extfold does not support {}", self.reason)
    }
}

/// Collects the folds of one function, if anybody asked.
pub(crate) struct Log {
    folds: Option<Vec<Fold>>,
}

impl Log {
    pub fn new(explain: bool) -> Self {
        Self { folds: explain.then(Vec::new) }
    }

    #[inline]
    pub fn fired(&mut self, rule: &'static str, inst: Inst) {
        if let Some(folds) = &mut self.folds
            && rule.starts_with("fold_")
        {
            folds.push(Fold { rule, inst });
        }
    }

    pub fn into_report(self) -> Report {
        Report { fallback: None, folds: self.folds.unwrap_or_default() }
    }
}
