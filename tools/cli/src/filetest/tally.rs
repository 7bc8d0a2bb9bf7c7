//! Counts of what passed, failed, was skipped and fell back.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

#[derive(Default)]
pub struct Tally {
    pub passed: usize,
    pub compiled: usize,
    pub blessed: bool,
    /// Each rule that applied, after the architecture that it lowered for, or else `clif`.
    pub rules: BTreeSet<(&'static str, &'static str)>,
    failed: usize,
    failures: Vec<String>,
    /// The number of skipped tests for each reason.
    skipped: BTreeMap<String, usize>,
    /// The functions that fell back for each reason.
    fallbacks: BTreeMap<String, Vec<String>>,
}

impl Tally {
    /// Records `tests` failures with one cause. A cause that belongs to no test counts as one.
    pub fn fail(&mut self, tests: usize, message: String) {
        self.failed += tests.max(1);
        self.failures.push(message);
    }

    pub fn skip(&mut self, tests: usize, reason: impl Into<String>) {
        if tests > 0 {
            *self.skipped.entry(reason.into()).or_default() += tests;
        }
    }

    pub fn fall_back(&mut self, function: String, reason: String) {
        self.fallbacks.entry(reason).or_default().push(function);
    }

    pub fn failed(&self) -> usize {
        self.failed
    }

    fn fell_back(&self) -> usize {
        self.fallbacks.values().map(Vec::len).sum()
    }

    pub fn add(&mut self, other: Self) {
        self.passed += other.passed;
        self.compiled += other.compiled;
        self.failed += other.failed;
        self.rules.extend(other.rules);
        for (reason, tests) in other.skipped {
            self.skip(tests, reason);
        }
        for (reason, functions) in other.fallbacks {
            self.fallbacks.entry(reason).or_default().extend(functions);
        }
    }

    /// The progress line of one file, and its failures.
    pub fn of_file(&self, path: &Path, verbose: bool) -> String {
        let verdict = match self {
            Self { failed: 1.., .. } => "FAILED",
            Self { blessed: true, .. } => "blessed",
            Self { passed: 0, .. } => "skipped",
            _ => "ok",
        };
        let mut text = format!("{verdict} {}", path.display());
        if !self.fallbacks.is_empty() {
            text += &format!(" ({} of {} functions fell back)", self.fell_back(), self.compiled);
        }
        let mut details: Vec<_> =
            self.failures.iter().map(|failure| format!("FAIL {failure}")).collect();
        if verbose {
            details.extend(self.skipped.iter().map(|(reason, n)| format!("skipped {n}: {reason}")));
            for (reason, functions) in &self.fallbacks {
                details.extend(functions.iter().map(|at| format!("fell back: {at}: {reason}")));
            }
        }
        for detail in details {
            text += &format!("\n  {}", detail.trim_end().replace('\n', "\n    "));
        }
        text + "\n"
    }

    pub fn summary(&self) -> String {
        let mut text = String::from("\n");
        for (reason, tests) in &self.skipped {
            text += &format!("{tests:>7} skipped: {reason}\n");
        }
        for (reason, functions) in &self.fallbacks {
            text += &format!("{:>7} fell back: {reason}\n", functions.len());
        }
        let (fell_back, skipped) = (self.fell_back(), self.skipped.values().sum::<usize>());
        text +=
            &format!("{fell_back} of {} functions fell back to stock Cranelift\n", self.compiled);
        text + &format!("{} passed, {} failed, {skipped} skipped\n", self.passed, self.failed)
    }
}
