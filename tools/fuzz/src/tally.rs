//! What a campaign did, and all that it could not check.

use std::collections::BTreeMap;
use std::fmt;

use crate::Feature;

/// The counts of a campaign. It prints as a summary.
#[derive(Debug, Default)]
pub struct Tally {
    /// The functions generated.
    pub functions: usize,
    /// The functions that extfold got wrong or failed to compile, counted once for each target.
    pub mismatches: usize,
    /// The functions that extfold left to stock Cranelift, counted once for each target.
    pub fallbacks: usize,
    /// The calls of extfold's code that were compared and should return.
    pub returns: usize,
    /// The calls of extfold's code that were compared and should trap.
    pub traps: usize,
    /// The calls on which only stock Cranelift's code differs from the interpreter.
    pub disputes: usize,
    /// The calls that were inlined, counted once for each target.
    pub inlined: usize,
    /// For each target, the functions that are known to have a vector loop.
    pub vectorized: BTreeMap<&'static str, usize>,
    /// How often something was skipped or had only one oracle, by cause.
    pub notes: BTreeMap<String, usize>,
    /// How many functions hold each feature.
    pub features: BTreeMap<Feature, usize>,
    /// How often each fold applied in the compilations that recorded them.
    pub folds: BTreeMap<&'static str, usize>,
}

impl Tally {
    /// Counts a remark. Those that differ only in the numbers of values count as one.
    pub(crate) fn note(&mut self, remark: &str) {
        let is_value = |word: &&str| {
            let number = word.trim_start_matches('`').strip_prefix('v');
            number.is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
        };
        let words = remark.lines().next().unwrap_or_default().split(' ');
        let words = Vec::from_iter(words.filter(|word| !is_value(word)));
        *self.notes.entry(words.join(" ")).or_default() += 1;
    }

    /// The share of the functions that hold the feature, in percent.
    pub fn share(&self, feature: Feature) -> f64 {
        100.0 * self.features.get(&feature).map_or(0.0, |&count| count as f64)
            / self.functions as f64
    }

    pub(crate) fn count_folds(&mut self, folds: BTreeMap<&'static str, usize>) {
        folds.into_iter().for_each(|(fold, count)| *self.folds.entry(fold).or_default() += count);
    }

    pub(crate) fn add(&mut self, other: Self) {
        self.functions += other.functions;
        self.mismatches += other.mismatches;
        self.fallbacks += other.fallbacks;
        self.returns += other.returns;
        self.traps += other.traps;
        self.disputes += other.disputes;
        self.inlined += other.inlined;
        for (target, count) in other.vectorized {
            *self.vectorized.entry(target).or_default() += count;
        }
        self.count_folds(other.folds);
        for (feature, count) in other.features {
            *self.features.entry(feature).or_default() += count;
        }
        for (remark, count) in other.notes {
            *self.notes.entry(remark).or_default() += count;
        }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { functions, mismatches, fallbacks, returns, traps, disputes, .. } = self;
        for (remark, count) in &self.notes {
            writeln!(f, "{count:8}  {remark}")?;
        }
        for (target, count) in &self.vectorized {
            writeln!(f, "{count} functions vectorized on {target}")?;
        }
        writeln!(f, "{} calls inlined", self.inlined)?;
        write!(f, "{returns} returns and {traps} traps compared, ")?;
        writeln!(f, "{disputes} disputed by stock, {fallbacks} fallbacks")?;
        write!(f, "{functions} functions, {mismatches} mismatches")
    }
}
