//! Finds the divisions whose checks cannot fail. CLIF has no opcode that says so.
//!
//! A division reads every bit of its operands and keeps its place among the traps, so what is found
//! stays true through the passes that follow.

use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::{Inst, Opcode};

use crate::clif::{Editor, Extension, Node, is_word};
use crate::facts::Place;

#[derive(Default)]
pub(crate) struct Divisions {
    /// Those whose divisor is never zero.
    pub nonzero: EntitySet<Inst>,
    /// Those that never divide the least signed integer by -1.
    pub in_range: EntitySet<Inst>,
}

impl Divisions {
    pub fn new(ed: &mut Editor) -> Self {
        use Opcode::{Sdiv, Srem, Udiv, Urem};
        let mut divisions = Self::default();
        for inst in ed.find(|op| matches!(op, Udiv | Urem | Sdiv | Srem)) {
            let Node::Binary { x, y, .. } = ed.node_at(inst) else { continue };
            let (value, ty) = (ed.func.dfg.first_result(inst), ed.ty(x));
            if !is_word(ty) {
                continue;
            }
            let trust = ed.trust(value);
            let mut query = ed.query(Place::Before(inst), value, trust);
            let (dividend, divisor) = (query.fact(x), query.fact(y));
            let (lowest, highest) = divisor.range(Extension::Zero);
            if lowest > 0 {
                divisions.nonzero.insert(inst);
            }
            let half = 1 << (ty.bits() - 1);
            if highest < 2 * half - 1 || dividend.range(Extension::Sign).0 > -half {
                divisions.in_range.insert(inst);
            }
        }
        divisions
    }
}
