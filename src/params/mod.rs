//! The passes that change block parameters: what they carry, and in which type.

mod retype;
mod share;
mod twins;

use cranelift_codegen::ir::Opcode;

use crate::clif::Editor;
use crate::passes::Costs;

/// Computes after a join what each edge computed alike, and gives a parameter the type that its
/// users cast it to.
pub(crate) fn simplify(ed: &mut Editor, costs: &dyn Costs, stress: bool) {
    if ed.flow.order.blocks().len() > 1 {
        twins::sink(ed);
        retype::retype(ed, costs, stress, |op| op == Opcode::Bitcast);
    }
}

/// Carries extended values across blocks in place of narrow ones.
pub(crate) fn widen(ed: &mut Editor, costs: &dyn Costs, stress: bool) {
    if ed.flow.order.blocks().len() > 1 {
        retype::retype(ed, costs, stress, |op| matches!(op, Opcode::Uextend | Opcode::Sextend));
        share::share_registers(ed, costs);
    }
}
