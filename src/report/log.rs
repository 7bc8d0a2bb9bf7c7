//! Collects what the stages say of a function. When nobody asked, each call is one test of a flag.

use std::collections::BTreeSet;
use std::hint::cold_path;
use std::time::{Duration, Instant};

use rustc_hash::{FxHashMap, FxHashSet};

/// Stands for a rule where nothing needed an extend.
pub(crate) const UNUSED: &str = "dead code removal";
/// Stands for a rule where an equal instruction came first.
pub(crate) const NUMBERING: &str = "value numbering";

/// Stands for a rule where one that is not reported applied on the way in.
pub(crate) const FOLDING: &str = "simplification";

/// One rewrite: its rule, and how many came before it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Cause {
    pub rule: &'static str,
    pub number: u32,
}

/// An extend of the input.
pub(crate) struct Input {
    /// The number of its result there.
    pub number: u32,
    pub text: String,
}

/// What became of an extend. The fields are those of [`Extend`](crate::Extend).
pub(crate) struct Fate {
    pub number: u32,
    pub text: String,
    pub in_input: bool,
    pub folded_by: Option<&'static str>,
    pub became: Vec<u32>,
    pub advice: Option<String>,
}

#[derive(Default)]
pub(crate) struct Log {
    explains: bool,
    /// When the current stage began, if stages are timed.
    clock: Option<Instant>,
    /// The stage that is running, which stands for a rule until one applies.
    stage: &'static str,
    /// What instructions are being made and removed for.
    cause: Cause,
    /// The input's number for each value that has one, if anything is to name values.
    numbers: Option<FxHashMap<usize, u32>>,
    /// How many values the input has.
    taken_numbers: u32,

    pub times: Vec<(&'static str, Duration)>,
    /// The function after each pass that was to be printed, by the name of the pass.
    pub listings: Vec<(&'static str, String)>,
    /// Each fold that applied, the instruction that it applied at, and the origin of that.
    pub folds: Vec<(&'static str, usize, usize)>,
    /// Every rule that applied: before selection, and from then on.
    pub rules: [BTreeSet<&'static str>; 2],
    pub fates: Vec<Fate>,
    /// What passes have to say to the front end: at which origin, by which pass, and what.
    pub remarks: BTreeSet<(usize, &'static str, String)>,

    pub inputs: Vec<Input>,
    /// What import made of each of those that it came to, by its number.
    pub imported: FxHashMap<u32, usize>,
    /// The instructions that were promised not to wrap, and whether as signed.
    pub hints: FxHashSet<(usize, bool)>,
    pub removed: FxHashMap<usize, Cause>,
    /// For each extend, the latest fold that may have taken a use from it.
    pub bypassed: FxHashMap<usize, Cause>,
    /// The extends that each rewrite made or passed uses to, by its number.
    pub made: FxHashMap<u32, Vec<usize>>,
    /// How many folds had been recorded when selection began, once it has.
    pub folds_before_selection: Option<usize>,
    /// The outermost rule of each instruction that was lowered.
    pub lowered: FxHashMap<usize, &'static str>,
    /// The instructions whose code has an extend of its own.
    pub still_extend: FxHashSet<usize>,
}

impl Log {
    /// For an input that has this many values.
    pub fn new(explains: bool, prints: bool, is_timed: bool, values: usize) -> Self {
        Self {
            explains,
            clock: is_timed.then(Instant::now),
            numbers: (explains || prints).then(FxHashMap::default),
            taken_numbers: values as u32,
            ..Self::default()
        }
    }

    #[inline]
    pub fn explains(&self) -> bool {
        self.explains
    }

    /// The value stands for the input's of this number. The first number that it is given stays.
    #[inline]
    pub fn name(&mut self, value: usize, number: u32) {
        if let Some(numbers) = &mut self.numbers {
            cold_path();
            numbers.entry(value).or_insert(number);
        }
    }

    pub fn number_of(&self, value: usize) -> u32 {
        let given = self.numbers.as_ref().and_then(|numbers| numbers.get(&value));
        given.copied().unwrap_or(self.taken_numbers + value as u32)
    }

    /// A rule has applied. Only those named `fold_*` are reported.
    #[cold]
    pub fn fired(&mut self, rule: &'static str, inst: usize, origin: usize) {
        self.lowered.insert(inst, rule);
        self.applied(rule);
        if rule.starts_with("fold_") {
            self.cause.rule = rule;
            self.folds.push((rule, inst, origin));
        }
    }

    /// A rule has applied that is not to be reported as a fold, whatever its name.
    pub fn applied(&mut self, rule: &'static str) {
        if self.explains {
            cold_path();
            self.rules[usize::from(self.folds_before_selection.is_some())].insert(rule);
        }
    }

    /// The running pass tells what it did at an instruction of the input, or why it declined.
    #[cold]
    pub fn remark(&mut self, origin: usize, text: String) {
        self.remarks.insert((origin, self.stage, text));
    }

    pub fn begin_stage(&mut self, stage: &'static str) {
        self.stage = stage;
        self.begin_rewrite();
    }

    /// What is made and removed from now on belongs to a new rewrite.
    #[inline]
    pub fn begin_rewrite(&mut self) {
        self.because(self.stage);
    }

    /// Begins a rewrite, and names it until some fold applies.
    #[inline]
    pub fn because(&mut self, rule: &'static str) {
        if self.explains {
            cold_path();
            self.cause = Cause { rule, number: self.cause.number + 1 };
        }
    }

    #[inline]
    pub fn made(&mut self, extend: usize) {
        if self.explains {
            cold_path();
            self.made.entry(self.cause.number).or_default().push(extend);
        }
    }

    #[inline]
    pub fn removed(&mut self, inst: usize) {
        if self.explains {
            cold_path();
            self.removed.insert(inst, self.cause);
        }
    }

    pub fn bypass(&mut self, extend: usize) {
        self.bypassed.insert(extend, self.cause);
    }

    /// The rewrite that an instruction is gone for. Import removes nothing until its end, so there
    /// that is the one which left it unused.
    pub fn cause_of_removal(&self, inst: usize) -> Option<Cause> {
        let removal = self.removed.get(&inst)?;
        Some(*self.bypassed.get(&inst).filter(|_| removal.rule == UNUSED).unwrap_or(removal))
    }

    pub fn start_selection(&mut self) {
        self.lowered.clear();
        self.folds_before_selection = Some(self.folds.len());
    }

    /// A stage has ended.
    #[inline]
    pub fn lap(&mut self, stage: &'static str) {
        if let Some(start) = &mut self.clock {
            cold_path();
            let now = Instant::now();
            self.times.push((stage, now - std::mem::replace(start, now)));
        }
    }
}
