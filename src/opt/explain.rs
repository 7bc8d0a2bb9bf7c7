//! Says what became of each extend, in words that the author of a front end can act on.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::Flow;
use crate::analysis::facts::{Facts, Place, Query, Speculation, Trust};
use crate::ir::types::I32;
use crate::ir::{Entity, Extension, Function, Inst, Node, Opcode, Value, is_word};
use crate::report::{Fate, UNUSED};
use crate::settings::{OptLevel, Settings};

/// How far above an extend the instruction that absorbed it is looked for.
const MAX_DISTANCE: usize = 8;
/// How far below its root a fold is taken to look.
const MAX_PATTERN_DEPTH: usize = 2;
/// Through how many rewrites an extend is followed.
const MAX_REWRITES: usize = 16;

/// For the function as it was lowered: the extends of the input in its order, and then the new ones.
pub(crate) fn explain(func: &Function, flow: &Flow, settings: &Settings) -> Vec<Fate> {
    let (log, mut explainer) = (&func.log, Explainer::new(func, flow, settings));
    let (mut fates, mut told) = (Vec::new(), FxHashSet::default());
    for input in &log.inputs {
        let extend = log.imported.get(&input.number).copied().map(Inst::new);
        told.extend(extend);
        let mut fate = match extend {
            Some(extend) if func.is_live(extend) => explainer.explain(extend),
            _ => removal(func, extend),
        };
        (fate.number, fate.text, fate.in_input) = (input.number, input.text.clone(), true);
        fates.push(fate);
    }
    let is_new = |inst: &Inst| is_extend(func, *inst) && !told.contains(inst);
    fates.extend(flow.insts(func).filter(is_new).map(|inst| explainer.explain(inst)));
    fates
}

/// A fold has found something else for the value, and so may leave the extends in it unused.
#[cold]
pub(super) fn note_fold(func: &mut Function, value: Value) {
    let mut level = vec![value];
    for _ in 0..=MAX_PATTERN_DEPTH {
        for value in std::mem::take(&mut level) {
            if is_extend(func, value) {
                func.log.bypass(value.index());
            }
            if func.is_pure(value) {
                level.extend(func.args(value));
            }
        }
    }
}

fn is_extend(func: &Function, inst: Inst) -> bool {
    Extension::of(func.opcode(inst)) != Extension::None
}

/// What became of an extend that is gone, or that stood where nothing leads.
fn removal(func: &Function, extend: Option<Inst>) -> Fate {
    let (log, mut pending) = (&func.log, Vec::from_iter(extend));
    let (mut became, mut seen) = (Vec::new(), FxHashSet::default());
    // The extends in the function that go back to the rewrite that removed this one.
    while let Some(inst) = pending.pop().filter(|_| seen.len() < MAX_REWRITES) {
        let made = log.cause_of_removal(inst.index()).and_then(|cause| log.made.get(&cause.number));
        for heir in made.into_iter().flatten().copied().map(Inst::new).filter(|&it| seen.insert(it))
        {
            if func.is_live(heir) { became.push(func.number_of(heir)) } else { pending.push(heir) }
        }
    }
    became.sort();
    let cause = extend.and_then(|extend| log.cause_of_removal(extend.index()));
    let folded_by = Some(cause.map_or(UNUSED, |cause| cause.rule));
    Fate { number: 0, text: String::new(), in_input: false, folded_by, became, advice: None }
}

struct Explainer<'a> {
    func: &'a Function,
    flow: &'a Flow,
    settings: &'a Settings,
    facts: Facts,
    speculation: Speculation,
    /// What would be protected even without the heap flag.
    without_flag: Speculation,
    /// Some user of each value.
    users: FxHashMap<Value, Inst>,
    /// The folds that the lowering of each instruction applied.
    folds: FxHashMap<Inst, Vec<&'static str>>,
}

impl<'a> Explainer<'a> {
    fn new(func: &'a Function, flow: &'a Flow, settings: &'a Settings) -> Self {
        let mut users = FxHashMap::default();
        for inst in flow.insts(func) {
            func.for_operands(inst, |value| users.extend([(value, inst)]));
        }
        let mut folds = FxHashMap::<_, Vec<_>>::default();
        for &(rule, inst, _) in &func.log.folds[func.log.folds_before_selection.unwrap_or(0)..] {
            folds.entry(Inst::new(inst)).or_default().push(rule);
        }
        Self {
            func,
            flow,
            settings,
            facts: Facts::default(),
            speculation: Speculation::new(func, flow, settings.confines_heap),
            without_flag: Speculation::new(func, flow, false),
            users,
            folds,
        }
    }

    /// For an extend that reached lowering.
    fn explain(&mut self, extend: Inst) -> Fate {
        let (folded_by, user) = (self.fate(extend), self.access(extend));
        Fate {
            number: self.func.number_of(extend),
            text: self.func.display_inst(extend).to_string(),
            in_input: false,
            folded_by,
            became: Vec::new(),
            advice: self.advice(extend, user, folded_by.is_some()),
        }
    }

    fn query(&mut self, place: Place, trust: Trust) -> Query<'_> {
        self.facts.query(self.func, self.flow, false, place, trust)
    }

    fn user(&self, inst: Inst) -> Option<Inst> {
        self.users.get(&inst).copied()
    }

    /// The extend, its user, that one's user, and so on.
    fn chain(&self, extend: Inst) -> impl Iterator<Item = Inst> {
        std::iter::successors(Some(extend), |&inst| self.user(inst)).take(MAX_DISTANCE)
    }

    /// The access whose address the extend is a term of.
    fn access(&self, extend: Inst) -> Option<Inst> {
        use Opcode::{Bor, Iadd, Imul, Ishl, Isub};
        let func = self.func;
        let is_step = |inst: Inst| matches!(func.opcode(inst), Iadd | Isub | Imul | Ishl | Bor);
        let address =
            self.chain(extend).take_while(|&inst| inst == extend || is_step(inst)).last()?;
        let user = self.user(address)?;
        let (Node::Load { access, .. } | Node::Store { access, .. }) = func.node(user) else {
            return None;
        };
        (access.addr == address).then_some(user)
    }

    /// The rule that absorbed an extend that reached lowering.
    fn fate(&self, extend: Inst) -> Option<&'static str> {
        let func = self.func;
        let Some(root) =
            self.chain(extend).find(|inst| func.log.lowered.contains_key(&inst.index()))
        else {
            return Some(UNUSED);
        };
        let (op, x) = (func.opcode(extend), func.args(extend)[0]);
        // The code of a user may do the extend as a step of its own. A mask that is lowered as an
        // extend is no such step.
        let extends = func.log.still_extend.contains(&root.index());
        if extends && (root == extend || func.opcode(root) != Opcode::Band) {
            return None;
        }
        // One instruction may take in several extends, and much else. A rule's name tells which.
        let (own, other) =
            if op == Opcode::Sextend { ("sextend", "uextend") } else { ("uextend", "sextend") };
        let of_load = matches!(func.node(x), Node::Load { .. });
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
        best.map(|(_, rule)| rule).or((root != extend).then(|| func.log.lowered[&root.index()]))
    }

    fn advice(&mut self, extend: Inst, access: Option<Inst>, folded: bool) -> Option<String> {
        let func = self.func;
        let (ext, x) = (Extension::of(func.opcode(extend)), func.args(extend)[0]);
        if !is_word(func.ty(extend)) {
            return (!folded).then(|| "it fills a second register".to_owned());
        }
        if !folded || access.is_some() {
            let place = Place::Before(access.unwrap_or(extend));
            if let Some(advice) = self.wrapping(ext, extend, x, place) {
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
        let Node::Binary { op: op @ (Iadd | Isub | Imul | Ishl), x: a, y: b } = self.func.node(x)
        else {
            return None;
        };
        let (func, sum) = (self.func, self.func.name(x));
        if self.settings.opt_level == OptLevel::None {
            return Some(format!(
                "{sum} = {op} is not examined at opt_level=none; set it to speed"
            ));
        }
        if func.log.hints.contains(&(x.index(), ext == Extension::Sign)) {
            return self.speculation.protects(extend).then(|| {
                format!("the hint on {sum} = {op} is not used under a Spectre defence; mask it")
            });
        }
        // As an unsigned add this carries, so `nuw` would be a false promise.
        if let (Iadd, Extension::Zero, Node::Int { value: ..0 }) = (op, ext, self.func.node(b)) {
            let mut query = self.query(place, Trust::Branches);
            let (fact, magnitude) = (query.fact(a), -query.fact(b).range(Extension::Sign).0);
            return (fact.range(ext).0 < magnitude).then(|| {
                format!(
                    "{sum} = iadd may go below zero: {} can be {}; check it, or write an isub and \
                     mark it nuw",
                    func.name(a),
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
                "only a branch keeps {sum} = {op} from wrapping, and a branch can be \
                 mispredicted; {remedy}"
            ));
        }
        let span = |(low, high): (i128, i128)| high - low;
        let (of_a, of_b) = (query.fact(a), query.fact(b));
        let b_is_wider = op != Ishl && span(of_b.range(ext)) > span(of_a.range(ext));
        let (culprit, fact) = if b_is_wider { (func.name(b), of_b) } else { (func.name(a), of_a) };
        let (range, hint) =
            (fact.describe(ext), if ext == Extension::Sign { "nsw" } else { "nuw" });
        Some(format!(
            "{sum} = {op} may wrap: {culprit} can be {range}; mask it, check it or mark it {hint}"
        ))
    }

    /// Why the register of `x` is not extended already.
    fn upper_bits(&self, ext: Extension, x: Value) -> String {
        let func = self.func;
        let (ty, block, inst, x) = (func.ty(x), func.block_of(x), func.inst_of(x), func.name(x));
        let op = match inst {
            None if block == func.entry_block() => {
                return format!(
                    "{x} is an argument, whose upper bits can be anything; pass it wide"
                );
            }
            Some(inst) => func.opcode(inst),
            _ => {
                return format!(
                    "{x} is a block parameter that some edge passes unextended; carry it wide, \
                     or bound it so that it cannot wrap"
                );
            }
        };
        match op {
            _ if op.is_call() || op == Opcode::Arrival => {
                format!("{x} comes from a call, so its upper bits can be anything; return it wide")
            }
            _ if op.can_load() => format!(
                "the load of {x} cannot extend it this way too; extend it one way only, and load \
                 it little-endian"
            ),
            Opcode::Ireduce => format!(
                "{x} = ireduce may drop bits that matter; bound the wide value, or keep it wide"
            ),
            _ if ext == Extension::Sign && ty == I32 => {
                format!("{x} = {op} may be negative; if it cannot be, uextend is free")
            }
            _ => format!(
                "{x} = {op} leaves other bits above its result; compute it in the wider type"
            ),
        }
    }
}
