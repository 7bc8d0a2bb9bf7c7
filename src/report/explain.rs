//! Says what became of each extend, in words that the author of a front end can act on.

use cranelift_codegen::Context;
use cranelift_codegen::ir::types::I32;
use cranelift_codegen::ir::{Function, Inst, Opcode, Value, ValueDef};
use cranelift_codegen::settings::{Flags, OptLevel};
use rustc_hash::FxHashMap;

use super::Log;
use super::log::{UNUSED, entry, is_extend};
use crate::clif::{Extension, Flow, Graph, Node, Order, is_word};
use crate::facts::{Facts, Place, Query, Speculation, Trust};

/// How far above an extend the instruction that absorbed it is looked for.
const MAX_DISTANCE: usize = 8;
/// Through how many rewrites an extend is followed.
const MAX_REWRITES: usize = 16;

/// Completes the report's extends. The context holds the function as it was lowered.
pub(crate) fn explain(log: &mut Log, ctx: &Context, order: &Order, flags: &Flags) {
    let func = &ctx.func;
    let flow = Flow::new(func, order, &ctx.domtree);
    let mut extends = std::mem::take(&mut log.report.extends);
    let mut positions: FxHashMap<_, _> = log.inputs.iter().copied().zip(0..).collect();
    for (inst, extend) in log.inputs.iter().zip(&mut extends) {
        extend.folded_by = Some(log.removed.get(inst).map_or(UNUSED, |cause| cause.rule));
        extend.became = heirs(log, func, *inst);
    }

    let mut explainer = Explainer::new(log, func, &flow, flags);
    for inst in flow.insts(func).filter(|&inst| is_extend(func, inst)) {
        let position = positions.remove(&inst).unwrap_or_else(|| {
            extends.push(entry(func, inst, false));
            extends.len() - 1
        });
        let (rule, user) = (explainer.fate(inst), explainer.access(inst));
        extends[position].folded_by = rule;
        extends[position].advice = explainer.advice(inst, user, rule.is_some());
    }
    log.report.extends = extends;
}

/// The extends in the function that go back to the rewrite that removed this one.
fn heirs(log: &Log, func: &Function, extend: Inst) -> Vec<Value> {
    let (mut pending, mut heirs) = (vec![extend], Vec::new());
    for _ in 0..MAX_REWRITES {
        let Some(inst) = pending.pop() else { break };
        let made = log.removed.get(&inst).and_then(|cause| log.made.get(&cause.number));
        for &heir in made.into_iter().flatten().filter(|&&heir| heir > inst) {
            match func.layout.inst_block(heir) {
                Some(_) => heirs.push(func.dfg.first_result(heir)),
                None => pending.push(heir),
            }
        }
    }
    heirs.sort();
    heirs.dedup();
    heirs
}

struct Explainer<'a> {
    log: &'a Log,
    func: &'a Function,
    flow: &'a Flow<'a>,
    flags: &'a Flags,
    facts: Facts,
    graph: Graph,
    speculation: Speculation,
    /// What would be protected even without the heap flag.
    without_flag: Speculation,
    /// Some user of each value.
    users: FxHashMap<Value, Inst>,
    /// The folds that the lowering of each instruction applied.
    folds: FxHashMap<Inst, Vec<&'static str>>,
}

impl<'a> Explainer<'a> {
    fn new(log: &'a Log, func: &'a Function, flow: &'a Flow<'a>, flags: &'a Flags) -> Self {
        let uses =
            flow.insts(func).flat_map(|inst| func.dfg.inst_values(inst).map(move |v| (v, inst)));
        let mut folds = FxHashMap::<_, Vec<_>>::default();
        for fold in &log.report.folds[log.folds_before_lowering.unwrap_or(0)..] {
            folds.entry(fold.inst).or_default().push(fold.rule);
        }
        let graph = Graph::new(func, flow.order);
        let speculation =
            Speculation::new(func, &graph, flow, flags.enable_heap_access_spectre_mitigation());
        Self {
            log,
            func,
            flow,
            flags,
            facts: Facts::new(func),
            speculation,
            without_flag: Speculation::new(func, &graph, flow, false),
            graph,
            users: uses.collect(),
            folds,
        }
    }

    fn query(&mut self, place: Place, trust: Trust) -> Query<'_> {
        self.facts.query(self.func, &self.graph, self.flow, None, place, trust)
    }

    fn user(&self, inst: Inst) -> Option<Inst> {
        self.users.get(self.func.dfg.inst_results(inst).first()?).copied()
    }

    /// The extend, its user, that one's user, and so on.
    fn chain(&self, extend: Inst) -> impl Iterator<Item = Inst> {
        std::iter::successors(Some(extend), |&inst| self.user(inst)).take(MAX_DISTANCE)
    }

    /// The access whose address the extend is a term of.
    fn access(&self, extend: Inst) -> Option<Inst> {
        use Opcode::{Bor, Iadd, Imul, Ishl, Isub};
        let dfg = &self.func.dfg;
        let is_step =
            |inst: Inst| matches!(dfg.insts[inst].opcode(), Iadd | Isub | Imul | Ishl | Bor);
        let address =
            self.chain(extend).take_while(|&inst| inst == extend || is_step(inst)).last()?;
        let user = self.user(address)?;
        let (Node::Load { access, .. } | Node::Store { access, .. }) = Node::of_inst(dfg, user)
        else {
            return None;
        };
        (access.addr == dfg.first_result(address)).then_some(user)
    }

    /// The rule that absorbed an extend that reached lowering.
    fn fate(&self, extend: Inst) -> Option<&'static str> {
        let dfg = &self.func.dfg;
        let Some(root) = self.chain(extend).find(|inst| self.log.lowered.contains_key(inst)) else {
            return Some(UNUSED);
        };
        let (op, x) = (dfg.insts[extend].opcode(), dfg.inst_args(extend)[0]);
        // The code of a user may do the extend as a step of its own. A mask that is lowered as an
        // extend is no such step.
        let extends = self.log.still_extend.contains(&root);
        if extends && (root == extend || dfg.insts[root].opcode() != Opcode::Band) {
            return None;
        }
        // One instruction may take in several extends, and much else. A rule's name tells which.
        let (own, other) =
            if op == Opcode::Sextend { ("sextend", "uextend") } else { ("uextend", "sextend") };
        let of_load = matches!(Node::of_value(dfg, x), Node::Load { .. });
        let fitness = |rule: &str| match rule {
            "fold_extend_into_load" => of_load.then_some(3),
            "fold_widening_multiply" => Some(4),
            _ if rule.contains(own) => Some(2),
            _ if rule.contains(other) => None,
            _ => Some(i32::from(rule.contains("extend"))),
        };
        let rules = self.folds.get(&root).into_iter().flatten().copied();
        let best =
            rules.filter_map(|rule| Some((fitness(rule)?, rule))).max_by_key(|&(fit, _)| fit);
        best.map(|(_, rule)| rule).or((root != extend).then(|| self.log.lowered[&root]))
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
        if self.log.hints.promises(x, ext) {
            return self.speculation.protects(extend).then(|| {
                format!("the hint on {x} = {op} is not used under a Spectre defence; mask it")
            });
        }
        // As an unsigned add this carries, so `nuw` would be a false promise.
        if let (Iadd, Extension::Zero, Node::Int { value: ..0 }) =
            (op, ext, Node::of_value(&self.func.dfg, b))
        {
            let mut query = self.query(place, Trust::Branches);
            let (fact, magnitude) = (query.fact(a), -query.fact(b).range(Extension::Sign).0);
            return (fact.range(ext).0 < magnitude).then(|| {
                format!(
                    "{x} = iadd may go below zero: {a} can be {}; check it, or write an isub and \
                     mark it nuw",
                    fact.describe(ext)
                )
            });
        }
        let trust = self.speculation.trust(extend, ext);
        if self.query(place, trust).no_wrap(ext, x).is_some() {
            return None;
        }
        let mut query = self.query(place, Trust::Branches);
        if query.no_wrap(ext, x).is_some() {
            let remedy = match self.without_flag.protects(extend) {
                true => "it feeds a Spectre guard or a br_table, so mask it",
                false => "mask it, or for trusted code clear enable_heap_access_spectre_mitigation",
            };
            return Some(format!(
                "only a branch keeps {x} = {op} from wrapping, and a branch can be \
                 mispredicted; {remedy}"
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
                "the load of {x} cannot extend it this way too; extend it one way only, and load \
                 it little-endian"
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
