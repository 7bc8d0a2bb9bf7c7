//! Inlines the functions of a batch into each other, callees before their callers.
//!
//! It works on copies of the CLIF, so the passes see an ordinary function, and the front end's own
//! stays as it was. A callee has had its own calls inlined, and has been compiled, by the time that
//! its callers look at it.

mod choose;
mod limits;
mod splice;

use cranelift_codegen::ir::{ExternalName, Function, Inst, InstructionData};

use super::report::Call;
use super::{Hints, cranelift_codegen, differences, instructions};
use choose::Summary;

/// Which member of the batch a name in a function means, or why its body may not be relied on.
/// `None` is a function outside of the batch.
pub(super) type Resolve<'a> = dyn Fn(&Function, &ExternalName) -> Option<Verdict<usize>> + 'a;

/// Why a call stays, in words for the author of a front end.
type Verdict<T = ()> = Result<T, &'static str>;

pub(super) struct Inliner {
    /// The direct calls of each member that go to a member.
    calls: Vec<Vec<(Inst, Verdict<usize>)>>,
    /// What its callers may do with each member.
    bodies: Vec<Verdict<Body>>,
    goal: Goal,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Goal {
    Size,
    Speed,
    /// Whatever is legal and within the bounds, for testing.
    Stress,
}

/// A function as it was compiled.
struct Body {
    func: Function,
    hints: Hints,
    summary: Summary,
}

impl Inliner {
    pub fn new(members: &[&Function], resolve: &Resolve, goal: Goal) -> Self {
        let calls = |func: &&Function| {
            let member = |inst| Some((inst, resolve(func, target(func, inst)?)?));
            instructions(func).filter_map(member).collect()
        };
        // Only a call that closes a cycle meets a member that has not had its turn.
        let bodies = members.iter().map(|_| Err("the call is recursive")).collect();
        Self { calls: members.iter().map(calls).collect(), bodies, goal }
    }

    /// The members, each after those that it calls, as far as there is no cycle.
    pub fn order(&self) -> Vec<usize> {
        let (mut order, mut is_seen) = (Vec::new(), vec![false; self.calls.len()]);
        let mut is_new = |member: usize| !std::mem::replace(&mut is_seen[member], true);
        for root in 0..self.calls.len() {
            let mut path = Vec::from_iter(is_new(root).then(|| (root, self.calls[root].iter())));
            while let Some((member, calls)) = path.last_mut() {
                match calls.find_map(|(_, callee)| callee.ok().filter(|&it| is_new(it))) {
                    Some(callee) => path.push((callee, self.calls[callee].iter())),
                    None => {
                        order.push(*member);
                        path.pop();
                    }
                }
            }
        }
        order
    }

    /// What becomes of each of a member's calls, and a copy of it with the chosen ones inlined, if
    /// there are any. The function must be valid.
    pub fn expand(
        &self,
        member: usize,
        func: &Function,
        hints: &Hints,
    ) -> (Vec<Call>, Option<(Function, Hints)>) {
        let reads_handlers = limits::reads_handlers(func);
        let legal = |&(inst, callee): &(Inst, Verdict<usize>)| {
            let body = self.bodies[callee?].as_ref().map_err(|why| *why)?;
            limits::check_call(func, inst, body, reads_handlers)?;
            Ok((callee?, body))
        };
        let calls = &self.calls[member];
        let mut sites = Vec::from_iter(calls.iter().map(|call| (call.0, legal(call))));
        choose::choose(func, &mut sites, self.goal);

        let chosen = sites.iter().filter_map(|&(inst, site)| Some((inst, site.ok()?)));
        let chosen = Vec::from_iter(chosen);
        let merged = (!chosen.is_empty()).then(|| splice::splice(func, hints, &chosen)).flatten();
        let failure = merged.is_none().then_some("the caller has too many kinds of access");
        let call = |&(inst, site): &(Inst, Verdict<_>)| {
            let name = target(func, inst).expect("it was found as a call");
            let callee = name.display(Some(&func.params)).to_string();
            Call { inst, callee, stays_because: site.err().or(failure) }
        };
        (sites.iter().map(call).collect(), merged)
    }

    /// Records the form in which a member was compiled, and whether that was by extfold.
    pub fn finish(&mut self, member: usize, func: &Function, hints: &Hints, is_ours: bool) {
        let summary = limits::check_callee(func, is_ours).and_then(|()| Summary::of(func));
        let body = |summary| Body { func: func.clone(), hints: hints.clone(), summary };
        self.bodies[member] = summary.map(body);
    }
}

/// The function that the instruction calls, by name or through a `func_addr`.
fn target(func: &Function, inst: Inst) -> Option<&ExternalName> {
    let dfg = &func.dfg;
    let function = match dfg.insts[inst] {
        InstructionData::Call { func_ref, .. } | InstructionData::TryCall { func_ref, .. } => {
            func_ref
        }
        InstructionData::CallIndirect { .. } | InstructionData::TryCallIndirect { .. } => {
            let address = dfg.resolve_aliases(*dfg.inst_args(inst).first()?);
            match dfg.insts[dfg.value_def(address).inst()?] {
                InstructionData::FuncAddr { func_ref, .. } => func_ref,
                _ => return None,
            }
        }
        _ => return None,
    };
    dfg.ext_funcs.get(function).map(|function| &function.name)
}
