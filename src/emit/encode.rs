//! What emission asks of a target.

use super::{Assembly, Label, Linkage, Span, Table};
use crate::frame::Frame;
use crate::mir::{Op, Reg, TailCall, Target};

pub(crate) trait Encode: Target {
    /// The instructions whose length depends on how far away their label is.
    type Span: Span;

    /// Whether short loops are known to gain from being fitted into cache lines.
    const FITS_LOOPS: bool = false;

    const LINKAGE: Linkage;

    /// Makes the record, and guards the stack.
    fn emit_prologue(&self, asm: &mut Assembly<Self::Span>, frame: &Frame);

    /// Saves registers and takes the rest of the frame. Unless it is `at_entry`, the flags and all
    /// allocated registers may be in use.
    fn emit_saves(&self, asm: &mut Assembly<Self::Span>, frame: &Frame, at_entry: bool);

    /// The epilogue, and the return.
    fn emit_return(&self, asm: &mut Assembly<Self::Span>, frame: &Frame);

    /// The epilogue, and the jump.
    fn emit_tail_call(&self, asm: &mut Assembly<Self::Span>, frame: &Frame, call: &TailCall);

    /// Starts a block that a table or an unwinder jumps to.
    fn emit_landing(&self, _asm: &mut Assembly<Self::Span>) {}

    /// Only a target instruction that says so, a call, and a constant zero may change the flags.
    fn emit_op(&self, asm: &mut Assembly<Self::Span>, frame: &Frame, op: &Op<Self>);

    fn emit_jump(&self, asm: &mut Assembly<Self::Span>, to: Label);

    /// Jumps if the condition holds, and otherwise goes on.
    fn emit_branch(&self, asm: &mut Assembly<Self::Span>, cond: Self::Cond, to: Label);

    /// Jumps through entry `index` of an [`Assembly::jump_table`].
    fn emit_table(&self, asm: &mut Assembly<Self::Span>, table: Table, index: Reg, temps: [Reg; 2]);

    /// The instruction that raises a trap. The caller records the code.
    fn emit_trap(&self, asm: &mut Assembly<Self::Span>);
}
