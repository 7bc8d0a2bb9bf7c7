//! What became of each rule.

use std::fmt;
use std::time::Duration;

/// From best to worst.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// The rule is for atomics, and was not looked at.
    OutOfScope,
    /// It holds for all operands.
    Proved,
    /// It holds for all operands of a reduced width.
    Bounded,
    /// Why there is no proof.
    Unproved(String),
    /// A counterexample.
    Refuted(String),
}

/// The result for one rule, over all units that have it.
#[derive(Debug)]
pub struct Finding {
    /// The rule's name.
    pub rule: String,
    /// Its file and line.
    pub place: (String, usize),
    /// The worst verdict of any of its cases.
    pub verdict: Verdict,
    /// How many cases it has. Those of an unfolded rule are counted with its callers.
    pub cases: usize,
    /// How long they took.
    pub time: Duration,
}

/// The findings, in the order of the files.
#[derive(Debug)]
pub struct Report(pub Vec<Finding>);

impl Report {
    /// Makes each bounded rule unproved unless `list` has the line `FILE: RULE` for it. Returns the
    /// lines that the list could do without, as their rules were proved in full.
    pub fn limit_bounded(&mut self, list: &str) -> Vec<String> {
        let mut needless = Vec::new();
        for Finding { rule, place: (file, _), verdict, .. } in &mut self.0 {
            let entry = format!("{file}: {rule}");
            match (&verdict, list.lines().any(|line| line == entry)) {
                (Verdict::Bounded, false) => {
                    let why = format!("it is only bounded, and bounded.txt lacks `{entry}`");
                    *verdict = Verdict::Unproved(why);
                }
                (Verdict::Proved, true) => needless.push(entry),
                _ => {}
            }
        }
        needless
    }

    /// Whether there were rules, and none is refuted or unproved.
    pub fn passes(&self) -> bool {
        !self.0.is_empty() && self.0.iter().all(|finding| finding.verdict <= Verdict::Bounded)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [mut outside, mut proved, mut bounded, mut unproved, mut refuted] = [0; 5];
        for Finding { rule, place: (file, line), verdict, .. } in &self.0 {
            let (count, word, detail) = match verdict {
                Verdict::OutOfScope => (&mut outside, None, ""),
                Verdict::Proved => (&mut proved, None, ""),
                Verdict::Bounded => (&mut bounded, Some("bounded"), ""),
                Verdict::Unproved(why) => (&mut unproved, Some("unproved"), why.as_str()),
                Verdict::Refuted(how) => (&mut refuted, Some("refuted"), how.as_str()),
            };
            *count += 1;
            if let Some(word) = word {
                writeln!(f, "{file}:{line}: {word}: {rule}")?;
                detail.lines().try_for_each(|line| writeln!(f, "    {line}"))?;
            }
        }
        writeln!(f, "{outside} rules for atomics are out of scope")?;
        writeln!(f, "{proved} proved, {bounded} bounded, {refuted} refuted, {unproved} unproved")
    }
}
