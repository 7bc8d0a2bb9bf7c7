//! Where a fact that rests on a branch may be used.
//!
//! A processor runs on past a mispredicted branch, a conditional trap or a loop exit, so what they
//! tell is false for a while. A rewrite that leans on them must not undo a Spectre defence:
//!
//! - It never changes what feeds a `select_spectre_guard` or the index of a `br_table`.
//! - Under `enable_heap_access_spectre_mitigation`, it never loosens what a `uextend` or a mask
//!   confined. The value may reach its access through memory or a call, so it is not asked whether
//!   it is an address. Only a `sextend`, which confines nothing, may then be rewritten.

use crate::analysis::Flow;
use crate::ir::{Extension, Function, Opcode, Set, Value};

/// What a fact may rest on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Trust {
    /// Data flow alone, so it holds under misprediction too.
    Always,
    /// Also branches, conditional traps and loop exits.
    Branches,
}

#[derive(Default)]
pub(crate) struct Speculation {
    confines_heap: bool,
    /// The values that must be right on a path that the program does not take.
    protected: Set<Value>,
}

impl Speculation {
    /// To be run before any rewrite that rests on facts, which might dissolve a defence into its
    /// operands.
    pub fn new(func: &Function, flow: &Flow, confines_heap: bool) -> Self {
        use Opcode::{Band, BrTable, SelectSpectreGuard, Uextend};
        let defences = [SelectSpectreGuard, BrTable, Uextend, Band];
        let defences = func.find_in(flow.blocks(), &defences[..if confines_heap { 4 } else { 2 }]);
        let mut protected = Set::new(if defences.is_empty() { 0 } else { func.num_values() });
        let mut pending = Vec::new();
        for defence in defences {
            func.for_args(defence, |arg| pending.push(arg));
            while let Some(value) = pending.pop() {
                if func.is_constant(value) || !protected.insert(value) {
                    continue;
                }
                if let Some((block, position)) = func.as_param(value) {
                    let edges = func.incoming(block).iter();
                    pending.extend(edges.map(|&edge| func.argument(edge, position)));
                } else if let Some(inst) = func.inst_of(value)
                    && let op = func.opcode(inst)
                    && !op.can_load()
                    && !op.is_call()
                {
                    func.for_args(inst, |arg| pending.push(arg));
                }
            }
        }
        Self { confines_heap, protected }
    }

    /// What a rewrite of the value may rest on. `ext` is the extend that defines it, if one does.
    pub fn trust(&self, value: Value, ext: Extension) -> Trust {
        let confines = self.confines_heap && ext != Extension::Sign;
        if confines || self.protects(value) { Trust::Always } else { Trust::Branches }
    }

    pub fn protects(&self, value: Value) -> bool {
        self.protected.contains(value)
    }

    /// `new` takes over some of the uses of `old`.
    pub fn inherit(&mut self, old: Value, new: Value) {
        if self.protects(old) {
            self.protected.insert(new);
        }
    }
}
