//! The loop of an interpreter: a table on a byte, and many handlers that use what was prepared for them.

use cranelift_codegen::ir::types::{I8, I32, I64};
use cranelift_codegen::ir::{InstBuilder, JumpTableData, MemFlagsData, Opcode, Value};

use super::Generator;
use super::control::block_args;

impl Generator<'_> {
    pub(super) fn dispatch_loop(&mut self) {
        let prepared = Vec::from_iter((0..self.rng.u32(2..8)).map(|_| {
            let value = self.expression();
            self.convert(value, I64)
        }));
        let ((header, params), (exit, results)) = (self.block(&[I64; 2]), self.block(&[I64; 2]));
        let start = [self.fresh(I64, vec![0, 0, 1, -1]), self.constant(I64, 9)];
        self.b.ins().jump(header, &block_args(&start));
        self.b.switch_to_block(header);
        let (state, fuel) = (params[0], self.burn_fuel(&params, exit));

        let handlers = Vec::from_iter((0..self.rng.u32(12..28)).map(|_| self.block(&[]).0));
        let (opcode, len) = (self.opcode(state, fuel), self.pick(&[100, 200, 255, 256, 256]));
        let calls = Vec::from_iter(
            (0..=len).map(|at| self.b.func.dfg.block_call(handlers[at % handlers.len()], &[])),
        );
        let table = self.b.create_jump_table(JumpTableData::new(calls[0], &calls[1..]));
        self.b.ins().br_table(opcode, table);
        for handler in handlers {
            self.b.switch_to_block(handler);
            let operand = self.pick(&prepared);
            self.nested(
                |g| {
                    let op = g.pick(&[Opcode::Iadd, Opcode::Bxor, Opcode::Band]);
                    let operand = if g.one_in(6) { operand } else { g.edge_constant(I64) };
                    g.binary(op, state, operand)
                },
                |g, next| {
                    let (next, zero) = (block_args(&[next, fuel]), g.constant(I64, 0));
                    if g.one_in(6) {
                        g.b.ins().brif(state, header, &next, header, &block_args(&[zero, fuel]));
                    } else {
                        g.b.ins().jump(header, &next);
                    }
                },
            );
        }
        self.b.switch_to_block(exit);
        self.keep(results[0]);
    }

    fn opcode(&mut self, state: Value, step: Value) -> Value {
        if self.rng.bool() {
            let address = self.binary(Opcode::Iadd, self.home, step);
            return self.b.ins().uload8(I32, MemFlagsData::new(), address, self.rng.i32(0..256));
        }
        let (sum, signed) = (self.binary(Opcode::Iadd, state, step), self.one_in(8));
        let byte = self.resize(sum, I8, false);
        self.resize(byte, I32, signed)
    }
}
