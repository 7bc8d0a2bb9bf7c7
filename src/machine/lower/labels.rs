//! Marks where labelled values are assigned. A label never makes a value be computed.

use cranelift_codegen::ir::types::I128;
use cranelift_codegen::ir::{ArgumentPurpose, Value};
use smallvec::SmallVec;

use super::Lowering;
use crate::clif::{Prelude, labels_of};
use crate::machine::{Marker, Op, Target};

impl<T: Target> Lowering<'_, T> {
    /// Marks the place after the definition of these values, whose uses have all been lowered.
    #[inline]
    pub(super) fn assign_labels(&mut self, values: &[Value]) {
        if self.func.dfg.values_labels.is_some() {
            values.iter().for_each(|&value| self.assign_labels_of(value));
        }
    }

    fn assign_labels_of(&mut self, value: Value) {
        let mut labels = SmallVec::<[_; 4]>::from_iter(labels_of(self.dfg(), value));
        labels.sort_by_key(|label| label.as_u32());
        labels.dedup();
        let is_whole = self.value_type(value) != I128 && self.is_unwidened(value).is_none();
        let reg = self.regs[value][0].filter(|_| is_whole);
        for label in labels {
            self.emit_op(Op::Marker(Marker::Assign { label, reg }));
        }
    }

    /// Debuggers reach a program's memory through a labelled `vmctx`, so that lives up to a return.
    pub(super) fn keep_vmctx(&mut self) {
        if self.func.dfg.values_labels.is_some()
            && let Some(vmctx) = self.func.special_param(ArgumentPurpose::VMContext)
            && labels_of(self.dfg(), vmctx).next().is_some()
        {
            let reg = self.reg(vmctx);
            self.emit_op(Op::Marker(Marker::Keep(reg)));
        }
    }
}
