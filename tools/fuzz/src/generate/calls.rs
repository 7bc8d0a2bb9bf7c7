//! Calls of the function's callee, if it has one.

use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{FuncRef, Function, InstBuilder, SigRef, Value};
use cranelift_codegen::isa::CallConv;
use extfold_harness::Routine;

use super::{Generator, import};
use crate::case::calls;

enum Callee {
    Named(FuncRef),
    At(SigRef, Value),
}

impl Generator<'_> {
    pub(super) fn call(&mut self) {
        let Some(callee) = self.callee else { return };
        let args = self.arguments(callee);
        let has_roots = self.one_in(if calls(callee, Routine::Collect) { 2 } else { 16 });
        let roots = if has_roots { self.roots() } else { Vec::new() };
        let target = self.reach(callee);
        if calls(callee, Routine::Throw) && callee.signature.call_conv.supports_exceptions() {
            let signature = match target {
                Callee::Named(target) => self.b.func.dfg.ext_funcs[target].signature,
                Callee::At(signature, _) => signature,
            };
            self.try_call(signature, |g, table| {
                let call = match target {
                    Callee::Named(target) => g.b.ins().try_call(target, &args, table),
                    Callee::At(_, address) => g.b.ins().try_call_indirect(address, &args, table),
                };
                g.map(call, &roots);
            });
        } else {
            let call = match target {
                Callee::Named(target) => self.b.ins().call(target, &args),
                Callee::At(signature, address) => {
                    self.b.ins().call_indirect(signature, address, &args)
                }
            };
            self.map(call, &roots);
            for result in self.b.inst_results(call).to_vec() {
                if !self.one_in(4) {
                    self.keep(result);
                }
            }
        }
        self.reload(&roots);
    }

    /// Ends the block, if the two signatures allow a tail call.
    pub(super) fn tail_call(&mut self) -> Option<()> {
        let own = &self.b.func.signature;
        let callee = self.callee.filter(|callee| !calls(callee, Routine::Throw)).filter(
            |Function { stencil, .. }| {
                [own.call_conv, stencil.signature.call_conv] == [CallConv::Tail; 2]
                    && own.returns == stencil.signature.returns
            },
        )?;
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
