//! Calls of the function's callee, if it has one.

use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{FuncRef, Function, InstBuilder, SigRef, Value};
use cranelift_codegen::isa::CallConv;

use super::{Generator, import};

enum Callee {
    Named(FuncRef),
    At(SigRef, Value),
}

impl Generator<'_> {
    pub(super) fn call(&mut self) {
        let Some(callee) = self.callee else { return };
        let args = self.arguments(callee);
        let call = match self.reach(callee) {
            Callee::Named(target) => self.b.ins().call(target, &args),
            Callee::At(signature, address) => self.b.ins().call_indirect(signature, address, &args),
        };
        for result in self.b.inst_results(call).to_vec() {
            if !self.one_in(4) {
                self.keep(result);
            }
        }
    }

    /// Ends the block, if the two signatures allow a tail call.
    pub(super) fn tail_call(&mut self) -> Option<()> {
        let own = &self.b.func.signature;
        let callee = self.callee.filter(|Function { stencil, .. }| {
            [own.call_conv, stencil.signature.call_conv] == [CallConv::Tail; 2]
                && own.returns == stencil.signature.returns
        })?;
        let args = self.arguments(callee);
        self.show_pending();
        match self.reach(callee) {
            Callee::Named(target) => self.b.ins().return_call(target, &args),
            Callee::At(signature, address) => {
                self.b.ins().return_call_indirect(signature, address, &args)
            }
        };
        Some(())
    }

    fn arguments(&mut self, callee: &Function) -> Vec<Value> {
        let mut args = vec![self.home];
        for param in &callee.signature.params[1..] {
            let ty = if self.one_in(3) { self.any_type() } else { param.value_type };
            let value = if self.one_in(4) { self.edge_constant(ty) } else { self.known(ty) };
            args.push(self.convert(value, param.value_type));
        }
        args
    }

    fn reach(&mut self, callee: &Function) -> Callee {
        let colocated = self.rng.bool();
        let target = import(self.b.func, callee, colocated);
        if self.one_in(4) {
            let signature = self.b.func.dfg.ext_funcs[target].signature;
            Callee::At(signature, self.b.ins().func_addr(I64, target))
        } else {
            Callee::Named(target)
        }
    }
}
