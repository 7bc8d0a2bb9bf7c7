//! Collects what the stages say of a function. When nobody asked, each call is one test of a flag.

use std::time::Instant;

use cranelift_codegen::ir::{Function, Inst};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Extend, Fold, Report};
use crate::clif::Extension;
use crate::{Hints, Options, Pass};

/// Stands for a rule where the e-graph removed an extend.
pub(super) const OPTIMIZER: &str = "Cranelift's optimizer";
/// Stands for a rule where nothing needed an extend.
pub(crate) const UNUSED: &str = "dead code removal";

/// One rewrite: its rule, and how many came before it.
#[derive(Clone, Copy, Default)]
pub(super) struct Cause {
    pub rule: &'static str,
    pub number: u32,
}

#[derive(Default)]
pub(crate) struct Log {
    explains: bool,
    /// When the current stage began, if stages are timed.
    clock: Option<Instant>,
    pub(super) report: Report,
    /// The instruction of each extend of the input, in the order of `report.extends`.
    pub(super) inputs: Vec<Inst>,
    /// What instructions are being removed for.
    cause: Cause,
    pub(super) removed: FxHashMap<Inst, Cause>,
    /// The extends that each rewrite made, by its number.
    pub(super) made: FxHashMap<u32, Vec<Inst>>,
    pub(super) hints: Hints,
    /// How many folds had been recorded when lowering began, once it has.
    pub(super) folds_before_lowering: Option<usize>,
    /// The outermost rule of each instruction that was lowered.
    pub(super) lowered: FxHashMap<Inst, &'static str>,
    /// The instructions whose code has an extend of its own.
    pub(super) still_extend: FxHashSet<Inst>,
}

impl Log {
    pub fn new(options: &Options, func: &Function, hints: &Hints) -> Self {
        let mut log = Self {
            explains: options.explain,
            clock: options.timed.then(Instant::now),
            ..Self::default()
        };
        if log.explains {
            log.hints = hints.clone();
            let insts = func.layout.blocks().flat_map(|block| func.layout.block_insts(block));
            log.inputs = insts.filter(|&inst| is_extend(func, inst)).collect();
            log.report.extends = log.inputs.iter().map(|&inst| entry(func, inst, true)).collect();
        }
        log
    }

    pub fn explains(&self) -> bool {
        self.explains
    }

    /// A rule has applied. Only those named `fold_*` are reported.
    #[inline]
    pub fn fired(&mut self, rule: &'static str, inst: Inst) {
        if self.explains {
            self.record(rule, inst);
        }
    }

    /// A rule has applied that is not to be reported as a fold, whatever its name.
    pub fn applied(&mut self, rule: &'static str) {
        if self.explains {
            self.report.rules[usize::from(self.folds_before_lowering.is_some())].insert(rule);
        }
    }

    #[cold]
    fn record(&mut self, rule: &'static str, inst: Inst) {
        self.lowered.insert(inst, rule);
        self.applied(rule);
        if rule.starts_with("fold_") {
            self.cause.rule = rule;
            self.report.folds.push(Fold { rule, inst });
        }
    }

    /// What is inserted and removed from now on belongs to a new rewrite.
    pub fn begin_rewrite(&mut self) {
        self.cause.number = self.cause.number.wrapping_add(1);
    }

    /// Begins a rewrite, and names it until some fold applies.
    pub fn because(&mut self, rule: &'static str) {
        self.begin_rewrite();
        self.cause.rule = rule;
    }

    pub fn inserted(&mut self, func: &Function, inst: Inst) {
        if self.explains && is_extend(func, inst) {
            self.made.entry(self.cause.number).or_default().push(inst);
        }
    }

    pub fn removed(&mut self, inst: Inst) {
        if self.explains {
            self.removed.insert(inst, self.cause);
        }
    }

    pub fn after_egraph(&mut self, func: &Function) {
        self.because(OPTIMIZER);
        for &inst in self.inputs.iter().filter(|&&inst| func.layout.inst_block(inst).is_none()) {
            self.removed.entry(inst).or_insert(self.cause);
        }
    }

    pub fn start_lowering(&mut self) {
        self.lowered.clear();
        self.folds_before_lowering = Some(self.report.folds.len());
    }

    /// Names the instructions whose machine code extends a register in the end.
    pub fn extends_remain(&mut self, origins: impl Iterator<Item = Inst>) {
        if self.explains {
            self.still_extend.extend(origins);
        }
    }

    /// A stage has ended.
    pub fn lap(&mut self, stage: &'static str) {
        if let Some(start) = &mut self.clock {
            let now = Instant::now();
            self.report.times.push((stage, now - std::mem::replace(start, now)));
        }
    }

    pub fn listing(&mut self, pass: Pass, text: String) {
        self.report.listings.push((pass, text));
    }

    pub fn into_report(self) -> Report {
        self.report
    }
}

pub(super) fn is_extend(func: &Function, inst: Inst) -> bool {
    Extension::of(func.dfg.insts[inst].opcode()) != Extension::None
}

pub(super) fn entry(func: &Function, inst: Inst, in_input: bool) -> Extend {
    let (dfg, value) = (&func.dfg, func.dfg.first_result(inst));
    let (op, operand) = (dfg.insts[inst].opcode(), dfg.inst_args(inst)[0]);
    let text = format!("{value} = {op}.{} {operand}", dfg.value_type(value));
    Extend { value, text, in_input, folded_by: None, became: Vec::new(), advice: None }
}
