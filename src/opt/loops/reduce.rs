//! Replaces an address that is computed from a counter by a pointer that steps along with it.
//!
//! The pointer equals `invariants + extend(counter) * factor` on entry, and stays so on each trip
//! because the counter is proved not to wrap on the back edge.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::counter::{Counter, ExitTest, SimpleLoop};
use crate::analysis::Loop;
use crate::analysis::facts::{NoWrap, Place};
use crate::ir::types::I64;
use crate::ir::{Extension, Inst, Node, Opcode, Type, Value};
use crate::opt::Editor;
use crate::opt::address::{Form, Term, build, form_within, stride_cost};

/// How many pointers one counter may become. Each takes a register.
const MAX_POINTERS: usize = 4;
/// Loops with more accesses or parameters than this are left as they are.
const MAX_ACCESSES: usize = 32;
const MAX_PARAMS: usize = 16;

/// The accesses whose addresses differ only by a constant.
struct Stream {
    /// In the order of the code.
    accesses: Vec<Member>,
    /// The counter's term.
    term: Term,
    /// What the pointer moves by.
    stride: i64,
}

/// An access of a stream.
struct Member {
    inst: Inst,
    ty: Type,
    form: Form,
}

pub(crate) fn reduce(ed: &mut Editor) {
    // A pointer's start is worked out before the loop.
    if !ed.settings.hoists {
        return;
    }
    let flow = ed.flow.clone();
    for lp in flow.order.loops().iter().filter(|lp| lp.height == 0) {
        let Some(simple) = SimpleLoop::of(ed, lp) else { continue };
        let params = ed.params(lp.header).len().min(MAX_PARAMS);
        let (mut accesses, mut calls) = (SmallVec::<[_; 16]>::new(), false);
        lp.own_blocks.iter().flat_map(|&block| ed.insts(block)).for_each(|inst| {
            let op = ed.opcode(inst);
            calls |= op.is_call();
            if op.can_load() || op.can_store() {
                accesses.push(inst);
            }
        });
        if accesses.len() > MAX_ACCESSES || calls {
            continue;
        }
        for position in 0..params {
            if let Some(counter) = simple.counter(ed, position) {
                let streams = find_streams(ed, simple, counter, &accesses);
                decide(ed, lp, simple, counter, streams);
            }
        }
    }
}

fn find_streams(
    ed: &mut Editor,
    simple: SimpleLoop,
    counter: Counter,
    accesses: &[Inst],
) -> Vec<Stream> {
    let mut streams: Vec<Stream> = Vec::new();
    for &inst in accesses {
        if !ed.is_live(inst) {
            continue;
        }
        let Some((ty, mut form)) = form_within(ed, inst, simple.header) else { continue };
        form.terms.sort_by_key(|term| (term.value == counter.param, term.factor != 1, term.value));
        let Some((&term, invariants)) = form.terms.split_last() else { continue };
        let is_pointer = invariants.is_empty() && term.factor == 1 && term.ext == Extension::None;
        if term.value != counter.param
            || is_pointer
            || !invariants.iter().all(|term| simple.is_invariant(ed, term.value))
        {
            continue;
        }
        let alike = |stream: &&mut Stream| {
            let other = &stream.accesses[0].form;
            (&other.terms, other.far) == (&form.terms, form.far)
        };
        if let Some(stream) = streams.iter_mut().find(alike) {
            // Each access must be one that a branch may vouch for.
            if form.trust >= stream.accesses[0].form.trust {
                stream.accesses.push(Member { inst, ty, form });
            }
        } else if let Some(step) = wide_step(ed, simple, counter, term.ext, &form) {
            let stride = step.wrapping_mul(term.factor);
            streams.push(Stream { accesses: vec![Member { inst, ty, form }], term, stride });
        }
    }
    streams.retain(|stream| i32::try_from(stream.stride).is_ok());
    streams
}

/// What each trip adds to the extended counter, if that is always the same.
fn wide_step(
    ed: &mut Editor,
    simple: SimpleLoop,
    counter: Counter,
    ext: Extension,
    form: &Form,
) -> Option<i64> {
    let is_sum = ed.opcode(counter.next) == Opcode::Iadd;
    let mut query = ed.query(Place::On(simple.back), counter.param, form.trust);
    let proof = query.stays_in_range(ext, counter.param, counter.step).or_else(|| {
        // Read as unsigned, the constant of a step down is large.
        (ext == Extension::Sign || counter.step > 0 && is_sum)
            .then(|| query.no_wrap(ext, counter.next))?
    });
    proof.map(|NoWrap { .. }| counter.step)
}

fn decide(
    ed: &mut Editor,
    lp: &Loop,
    simple: SimpleLoop,
    counter: Counter,
    mut streams: Vec<Stream>,
) {
    let stress = ed.settings.stress;
    let gain = |ed: &Editor, stream: &Stream| stream.gain(ed, simple);
    // Where the flags or a zero test come free with the decrement, counting down saves a compare.
    let exit = ExitTest::find(ed, lp, simple, counter).filter(|exit| !exit.is_against_zero(ed));
    let exit = exit.filter(|exit| {
        let saves_compare = ed.can.branches_on_zero || exit.tested == counter.next;
        let total: i64 = streams.iter().map(|stream| gain(ed, stream)).sum();
        stress
            || saves_compare
                && total >= 0
                && streams.len() <= MAX_POINTERS
                && dies(ed, counter, exit.tested, &streams)
    });
    if exit.is_none() && !stress {
        streams.retain(|stream| gain(ed, stream) > 0);
        streams.truncate(MAX_POINTERS);
    }
    if let Some(exit) = exit {
        exit.count_down(ed, simple, counter);
    }
    for mut stream in streams {
        // A load is gone if its one use was in an address of another stream, and cancelled there.
        stream.accesses.retain(|access| ed.is_live(access.inst));
        if !stream.accesses.is_empty() {
            stream.commit(ed, simple, counter);
        }
    }
}

/// Whether nothing but the exit test and these streams needs the counter.
fn dies(ed: &Editor, counter: Counter, tested: Value, streams: &[Stream]) -> bool {
    let mut accounted = FxHashMap::<Value, u32>::default();
    let mut nodes = vec![counter.next];
    for Member { inst, form, .. } in streams.iter().flat_map(|stream| &stream.accesses) {
        let addr = ed.node(*inst).access().expect("it is a load or a store").addr;
        *accounted.entry(ed.resolve(addr)).or_default() += 1;
        nodes.extend(form.opened.iter().map(|opened| ed.resolve(opened.value)));
    }
    nodes.retain(|&value| ed.constant(value).is_none());
    nodes.sort();
    nodes.dedup();
    let operands =
        nodes.iter().filter_map(|&value| ed.inst_of(value)).flat_map(|inst| ed.args(inst));
    for value in operands.chain([tested, counter.next]) {
        *accounted.entry(ed.resolve(value)).or_default() += 1;
    }
    nodes.iter().chain([&counter.param]).all(|value| accounted.get(value) == Some(&ed.uses(*value)))
}

impl Stream {
    /// The access after which the pointer can step: one that runs on every trip, after the others.
    fn last_access(&self, ed: &Editor, simple: SimpleLoop) -> Option<&Member> {
        self.accesses
            .last()
            .filter(|_| self.accesses.iter().all(|access| simple.runs_every_trip(ed, access.inst)))
    }

    /// The instructions saved on each trip.
    fn gain(&self, ed: &Editor, simple: SimpleLoop) -> i64 {
        let every_trip =
            self.accesses.iter().filter(|access| simple.runs_every_trip(ed, access.inst));
        let saved = every_trip.map(|Member { ty, form, .. }| {
            let narrow = form.opened.iter().filter(|opened| {
                opened.promoted
                    && ed.uses(opened.value) == 1
                    && matches!(ed.node(opened.value), Node::Binary { .. })
            });
            (narrow.count() as i64).max(stride_cost(ed, form, *ty))
        });
        let steps_for_free =
            ed.costs.steps_after_access(self.stride) && self.last_access(ed, simple).is_some();
        saved.max().unwrap_or(0) - i64::from(!steps_for_free)
    }

    fn commit(self, ed: &mut Editor, simple: SimpleLoop, counter: Counter) {
        let last =
            self.last_access(ed, simple).filter(|_| ed.costs.steps_after_access(self.stride));
        let step_at =
            last.and_then(|access| ed.next_inst(access.inst)).unwrap_or(ed.branch(simple.back));
        let form = &last.unwrap_or(&self.accesses[0]).form;
        // The pointer stands at the access that steps it, unless the others cannot reach back.
        let lowest = self.accesses.iter().map(|access| access.form.disp).min().unwrap_or(form.disp);
        let origin = if ed.costs.steps_after_access(i64::from(lowest) - i64::from(form.disp)) {
            form.disp
        } else {
            lowest
        };
        if self.accesses.iter().any(|access| access.form.disp.checked_sub(origin).is_none()) {
            return;
        }

        let mut terms = form.terms.clone();
        let mut constant = form.far.wrapping_add(origin.into());
        terms.pop();
        match ed.constant(counter.start) {
            Some(start) => {
                let start = self.term.ext.apply(ed.ty(counter.start).bits(), start);
                constant = constant.wrapping_add(start.wrapping_mul(self.term.factor));
            }
            None => terms.push(Term { value: ed.resolve(counter.start), ..self.term }),
        }
        ed.fired("fold_stepped_pointer", self.accesses[0].inst);
        ed.subject = None;
        let start = build(ed, ed.branch(simple.entry), &terms, constant);
        debug_assert_eq!(ed.ty(start), I64);
        let (pointer, _) = simple.add_counter(ed, start, self.stride, step_at);
        for Member { inst, form, .. } in &self.accesses {
            ed.set_address(*inst, pointer, form.disp - origin);
        }
    }
}
