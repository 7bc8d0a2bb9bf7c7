//! The passes that change block parameters: what they carry, and in which type.

mod retype;
mod share;
mod twins;

use super::Editor;
use crate::ir::Opcode;

/// Computes after a join what each edge computed alike, and gives a parameter the type that its
/// users cast it to.
pub(crate) fn move_across_params(ed: &mut Editor) {
    if ed.flow.order.blocks().len() > 1 {
        twins::sink(ed);
        if ed.count(&[Opcode::Bitcast]) > 0 {
            retype::retype(ed, &[Opcode::Bitcast, Opcode::Store]);
        }
    }
}

/// Carries extended values across blocks in place of narrow ones.
pub(crate) fn widen(ed: &mut Editor) {
    if ed.flow.order.blocks().len() > 1 {
        retype::retype(ed, &[Opcode::Uextend, Opcode::Sextend]);
        share::share_registers(ed);
    }
}
