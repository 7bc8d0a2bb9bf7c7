//! Ways out of the function, and the fast paths that take them before any call.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I32;
use cranelift_codegen::ir::{InstBuilder, JumpTableData, Value};

use super::Generator;
use super::control::block_args;

impl Generator<'_> {
    /// Returns, with pending values as results where their types allow.
    pub(super) fn leave(&mut self) {
        if self.rng.bool() && self.tail_call().is_some() {
            return;
        }
        let mut results = Vec::new();
        for result in self.b.func.signature.returns.clone() {
            let ty = result.value_type;
            let fits = |&value: &Value| {
                self.type_of(value).is_int()
                    && ty.bits() >= self.type_of(value).bits()
                    && ty.is_int()
                    || self.type_of(value) == ty
            };
            results.push(match self.scope.pending.iter().rposition(fits) {
                Some(at) => {
                    let value = self.scope.pending.remove(at);
                    self.convert(value, ty)
                }
                None if self.rng.bool() => self.edge_constant(ty),
                None => self.known(ty),
            });
        }
        self.show_pending();
        if self.rng.bool() {
            self.b.ins().return_(&results);
        } else {
            let types = Vec::from_iter(results.iter().map(|&result| self.type_of(result)));
            let block = self.shared_return.unwrap_or_else(|| self.block(&types).0);
            self.shared_return = Some(block);
            self.b.ins().jump(block, &block_args(&results));
        }
    }

    /// Fills the block that several paths return through, if any does.
    pub(super) fn finish_shared_return(&mut self) {
        let Some(block) = self.shared_return else { return };
        self.b.switch_to_block(block);
        let results = self.b.block_params(block).to_vec();
        if let Some(&first) = results.first().filter(|_| self.rng.bool()) {
            self.show(first);
        }
        self.b.ins().return_(&results);
    }

    /// What shrink-wrapping looks for: a few cheap tests that may leave, and then calls.
    pub(super) fn fast_paths(&mut self) {
        // Many parameters would fill the saved registers at the entry.
        self.max_params = self.pick(&[3, 4, 6, 8, 12]);
        for _ in 0..self.rng.u32(1..=3) {
            let x = self.fresh(I32, (0..8).collect());
            if self.one_in(4) {
                self.leave_by_table(x);
            } else {
                let bound = self.constant(I32, 1);
                let goes_on = self.b.ins().icmp(IntCC::SignedGreaterThan, x, bound);
                self.guard(goes_on, true);
            }
        }
        if self.one_in(4) {
            self.tangle();
        }
        self.call();
        self.call();
    }

    fn leave_by_table(&mut self, index: Value) {
        let [on, first, second] = [(); 3].map(|()| self.block(&[]).0);
        let calls = [on, first, on, second, on, first, second, on, first]
            .map(|block| self.b.func.dfg.block_call(block, &[]));
        let entries = &calls[1..self.rng.usize(4..=calls.len())];
        let table = self.b.create_jump_table(JumpTableData::new(calls[0], entries));
        self.b.ins().br_table(index, table);
        for block in [first, second] {
            self.b.switch_to_block(block);
            self.nested(|_| (), |g, ()| g.leave());
        }
        self.b.switch_to_block(on);
    }
}
