//! Says what became of each extend, in words that the author of a front end can act on.

use cranelift_codegen::Context;
use cranelift_codegen::ir::types::I32;
use cranelift_codegen::ir::{Function, Inst, Opcode, Value, ValueDef};
use cranelift_codegen::settings::{Flags, OptLevel};
use rustc_hash::FxHashMap;

use super::Log;
use super::log::{entry, is_extend};
use crate::clif::{Extension, Flow, Node, Order, is_word};
use crate::facts::{Facts, Place, Speculation, Trust};

/// How far above an extend the instruction that absorbed it is looked for.
const MAX_DISTANCE: usize = 8;

/// Completes the report's extends. The context holds the function as it was lowered.
pub(crate) fn explain(log: &mut Log, ctx: &Context, order: &Order, flags: &Flags) {
    let func = &ctx.func;
    let flow = Flow::new(func, order, &ctx.domtree);
    let mut extends = std::mem::take(&mut log.report.extends);
    let mut positions: FxHashMap<_, _> = log.inputs.iter().copied().zip(0..).collect();
    for (inst, extend) in log.inputs.iter().zip(&mut extends) {
        extend.folded_by = Some(log.removed.get(inst).copied().unwrap_or("unused"));
    }

    let mut explainer = Explainer::new(log, func, &flow, flags);
    for inst in flow.insts(func).filter(|&inst| is_extend(func, inst)) {
        let position = positions.remove(&inst).unwrap_or_else(|| {
            extends.push(entry(func, inst, false));
            extends.len() - 1
        });
        let (rule, user) = explainer.fate(inst);
        extends[position].folded_by = rule;
        extends[position].advice = explainer.advice(inst, user, rule.is_some());
    }
    log.report.extends = extends;
}

struct Explainer<'a> {
    log: &'a Log,
    func: &'a Function,
    flow: &'a Flow<'a>,
    flags: &'a Flags,
    facts: Facts,
    speculation: Speculation,
    /// Some user of each value.
    users: FxHashMap<Value, Inst>,
    /// The fold that best names what the lowering of each instruction did to an extend.
    folds: FxHashMap<Inst, &'static str>,
}

impl<'a> Explainer<'a> {
    fn new(log: &'a Log, func: &'a Function, flow: &'a Flow<'a>, flags: &'a Flags) -> Self {
        let uses =
            flow.insts(func).flat_map(|inst| func.dfg.inst_values(inst).map(move |v| (v, inst)));
        let mut folds = FxHashMap::default();
        for fold in &log.report.folds[log.folds_before_lowering.unwrap_or(0)..] {
            let best = folds.entry(fold.inst).or_insert(fold.rule);
            if !best.contains("extend") {
                *best = fold.rule;
            }
        }
        let speculation =
            Speculation::new(func, flow, flags.enable_heap_access_spectre_mitigation());
        Self {
            log,
            func,
            flow,
            flags,
            facts: Facts::default(),
            speculation,
            users: uses.collect(),
            folds,
        }
    }

    fn user(&self, inst: Inst) -> Option<Inst> {
        self.users.get(self.func.dfg.inst_results(inst).first()?).copied()
    }

    /// The rule that absorbed an extend that reached lowering, and the access that it feeds.
    fn fate(&self, extend: Inst) -> (Option<&'static str>, Option<Inst>) {
        let chain =
            || std::iter::successors(Some(extend), |&inst| self.user(inst)).take(MAX_DISTANCE);
        let access = chain().find(|&inst| {
            let op = self.func.dfg.insts[inst].opcode();
            op.can_load() || op.can_store()
        });
        let rule = match chain().find(|inst| self.log.lowered.contains_key(inst)) {
            Some(root) if root == extend && self.log.still_extend.contains(&root) => None,
            Some(root) if root == extend => self.folds.get(&root).copied(),
            Some(root) => Some(self.folds.get(&root).copied().unwrap_or(self.log.lowered[&root])),
            None => Some("unused"),
        };
        (rule, access)
    }

    fn advice(&mut self, extend: Inst, access: Option<Inst>, folded: bool) -> Option<String> {
        let dfg = &self.func.dfg;
        let (ext, x) = (Extension::of(dfg.insts[extend].opcode()), dfg.inst_args(extend)[0]);
        if !is_word(dfg.value_type(dfg.first_result(extend))) {
            return (!folded).then(|| "it fills a second register".to_owned());
        }
        if !folded || access.is_some() {
            let place = Place::Before(access.unwrap_or(extend));
            if let Some(advice) = self.wrapping(ext, dfg.first_result(extend), x, place) {
                return Some(advice);
            }
        }
        (!folded).then(|| self.upper_bits(ext, x))
    }

    /// Why the extend cannot be moved through the arithmetic that defines `x`, if that is so.
    fn wrapping(
        &mut self,
        ext: Extension,
        extend: Value,
        x: Value,
        place: Place,
    ) -> Option<String> {
        use Opcode::{Iadd, Imul, Ishl, Isub};
        let Node::Binary { op: op @ (Iadd | Isub | Imul | Ishl), x: a, y: b } =
            Node::of_value(&self.func.dfg, x)
        else {
            return None;
        };
        if self.flags.opt_level() == OptLevel::None {
            return Some(format!("{x} = {op} is not examined at opt_level=none; set it to speed"));
        }
        let trust = self.speculation.trust(extend, ext);
        if self.facts.query(self.func, self.flow, None, place, trust).no_wrap(ext, x).is_some() {
            return None;
        }
        let mut query = self.facts.query(self.func, self.flow, None, place, Trust::Branches);
        if query.no_wrap(ext, x).is_some() {
            let remedy = match self.flags.enable_heap_access_spectre_mitigation() {
                true => "mask it, or for trusted code clear enable_heap_access_spectre_mitigation",
                false => "it feeds a Spectre guard or a br_table, so mask it",
            };
            return Some(format!(
                "only a branch keeps {x} = {op} from wrapping, and a branch can be mispredicted; {remedy}"
            ));
        }
        let span = |(low, high): (i128, i128)| high - low;
        let (of_a, of_b) = (query.fact(a), query.fact(b));
        let b_is_wider = op != Ishl && span(of_b.range(ext)) > span(of_a.range(ext));
        let (culprit, fact) = if b_is_wider { (b, of_b) } else { (a, of_a) };
        let (range, hint) =
            (fact.describe(ext), if ext == Extension::Sign { "nsw" } else { "nuw" });
        Some(format!(
            "{x} = {op} may wrap: {culprit} can be {range}; mask it, check it or mark it {hint}"
        ))
    }

    /// Why the register of `x` is not extended already.
    fn upper_bits(&self, ext: Extension, x: Value) -> String {
        let dfg = &self.func.dfg;
        let op = match dfg.value_def(x) {
            ValueDef::Param(block, _) if Some(block) == self.func.layout.entry_block() => {
                return format!(
                    "{x} is an argument, whose upper bits can be anything; pass it wide"
                );
            }
            ValueDef::Result(inst, _) => dfg.insts[inst].opcode(),
            _ => {
                return format!(
                    "{x} is a block parameter that some edge passes unextended; carry it wide, \
                     or bound it so that it cannot wrap"
                );
            }
        };
        match op {
            _ if op.is_call() => {
                format!("{x} comes from a call, so its upper bits can be anything; return it wide")
            }
            _ if op.can_load() => format!(
                "the load of {x} cannot extend it this way too; extend it one way only, and load it little-endian"
            ),
            Opcode::Ireduce => format!(
                "{x} = ireduce may drop bits that matter; bound the wide value, or keep it wide"
            ),
            _ if ext == Extension::Sign && dfg.value_type(x) == I32 => {
                format!("{x} = {op} may be negative; if it cannot be, uextend is free")
            }
            _ => format!(
                "{x} = {op} leaves other bits above its result; compute it in the wider type"
            ),
        }
    }
}
