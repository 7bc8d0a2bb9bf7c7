//! `try_call`. It becomes a call that defines its results and its payloads alike, and then a fork.
//!
//! To the passes that follow, the call therefore returns even when it throws. [`Exit::Catch`] says
//! how emission makes that true.

use regalloc2::RegClass;

use super::arguments::Start;
use super::{Lowering, Select};
use crate::ir::Value;
use crate::ir::types::I128;
use crate::mir::{Call, Exit, Reg, Size};

impl<T: Select> Lowering<'_, T> {
    pub(super) fn lower_try_call(&mut self) {
        let func = self.func;
        let (signature, args, mut call) = self.call_operands();
        let convention = self.convention(signature);
        let throws = convention.throws.expect("import found it supported");
        let (returns, handlers) = func.edges(self.block).split_first().expect("it has edges");

        let assignment = convention.assign(signature);
        let operands = func.args(self.root);
        let contexts = func.sites[call.site.expect("it has a table") as usize].num_contexts();
        let above = assignment.args.stack_bytes + assignment.results.stack_bytes;
        self.store_contexts(&mut call, &operands[operands.len() - contexts..], above);

        let mut payloads: [Option<Reg>; 2] = [None; 2];
        let caught = Vec::from_iter(handlers.iter().flat_map(|&it| func.arrivals(func.target(it))));
        let results = self.call(call, signature, &args, |cx, call| {
            for &(_, index) in &caught {
                let preg = throws.payloads[index];
                if call.results.iter().all(|&(_, its)| its != preg) {
                    call.results.push((cx.temp(RegClass::Int), preg));
                }
                payloads[index] = call.results.iter().find(|it| it.1 == preg).map(|it| it.0);
            }
            call.clobbers = throws.clobbers;
        });
        for (arrival, index) in caught {
            self.define(arrival, payloads[index].expect("it was given a register"));
        }
        for (arrival, index) in func.arrivals(func.target(*returns)) {
            let pairs = signature.returns[..index].iter().filter(|it| it.value_type == I128);
            self.define_regs(arrival, &results[index + pairs.count()..]);
        }
        if handlers.is_empty() { self.lower_jump() } else { self.lower_fork(Exit::Catch) }
    }

    /// An unwinder finds the contexts on the stack, above the `bytes` that the callee may change.
    fn store_contexts(&mut self, call: &mut Call, contexts: &[Value], bytes: u32) {
        call.contexts = bytes;
        self.reserve_outgoing(bytes + (8 * contexts.len() as u32).next_multiple_of(16));
        for (&context, offset) in contexts.iter().zip((bytes as i32..).step_by(8)) {
            let reg = self.reg(context);
            self.store_reg(reg, Start::OUTGOING.plus(offset).memory(Size::S64));
        }
    }
}
