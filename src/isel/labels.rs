//! Marks where labelled values are assigned. A label never makes a value be computed.

use smallvec::SmallVec;

use super::{Lowering, Select};
use crate::ir::types::I128;
use crate::ir::{ArgumentPurpose, Prelude, Value};
use crate::mir::{Marker, Op};

impl<T: Select> Lowering<'_, T> {
    /// Marks the place after the definition of these values, whose uses have all been lowered.
    #[inline]
    pub(super) fn assign_labels(&mut self, values: impl Iterator<Item = Value>) {
        if self.func.labels.is_some() {
            values.for_each(|value| self.assign_labels_of(value));
        }
    }

    fn assign_labels_of(&mut self, value: Value) {
        let mut labels = SmallVec::<[_; 4]>::from_slice(self.func.labels_of(value));
        labels.sort();
        labels.dedup();
        let is_whole = self.value_type(value) != I128 && self.is_unwidened(value).is_none();
        let reg = self.state(value).regs[0].filter(|_| is_whole);
        for label in labels {
            self.emit_op(Op::Marker(Marker::Assign { label, reg }));
        }
    }

    /// Debuggers reach a program's memory through a labelled `vmctx`, so that lives up to a return.
    pub(super) fn keep_vmctx(&mut self) {
        if self.func.labels.is_some()
            && let Some(vmctx) = self.func.special_param(ArgumentPurpose::VMContext)
            && !self.func.labels_of(vmctx).is_empty()
        {
            let reg = self.reg(vmctx);
            self.emit_op(Op::Marker(Marker::Keep(reg)));
        }
    }
}
