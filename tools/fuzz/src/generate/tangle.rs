//! Control flow with no structure: cycles with several ways in, round and out.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I8, I16, I32, I64};
use cranelift_codegen::ir::{Block, InstBuilder, JumpTableData, Opcode, Value};

use super::Generator;
use super::bounds::limits;
use super::control::block_args;

impl Generator<'_> {
    /// A few blocks that branch to one another at random. All take a counter, the fuel that ends
    /// the run, and some carried values.
    pub(super) fn tangle(&mut self) {
        let (ty, signed) = (self.pick(&[I8, I16, I32, I32, I32, I64]), self.rng.bool());
        let carried = self.carried_types();
        let types = Vec::from_iter([ty, I32].into_iter().chain(carried.iter().map(|pair| pair.0)));
        let knots = Vec::from_iter((0..self.rng.u32(2..=4)).map(|_| self.block(&types)));
        let blocks = Vec::from_iter(knots.iter().map(|knot| knot.0));
        let (exit, results) = self.block(&types);

        let end = if self.rng.bool() { limits(ty, signed).1 } else { 4 };
        let [first, limit] = [end - 3, end].map(|usual| match self.rng.bool() {
            true => self.constant(ty, usual),
            false => self.fresh(ty, vec![usual, usual, usual - 1]),
        });
        let mut args = vec![first, self.constant(I32, 7)];
        args.extend(Vec::from_iter(carried.iter().map(|&pair| self.edge_value(pair, signed))));
        self.fork(&blocks, blocks[0], &args, None);

        let below = if signed { IntCC::SignedLessThan } else { IntCC::UnsignedLessThan };
        for (at, (block, params)) in knots.into_iter().enumerate() {
            self.b.switch_to_block(block);
            let mut next = params.clone();
            next[1] = self.burn_fuel(&params, exit);
            self.nested(
                |g| {
                    g.loop_body(&mut next, &carried, signed);
                    let step = g.pick(&[0, 1, 1, 1, 2, -1]);
                    next[0] = g.with_constant(Opcode::Iadd, params[0], step);
                    next
                },
                |g, next| {
                    let tested = g.pick(&[params[0], next[0]]);
                    let condition = g.rng.bool().then(|| g.b.ins().icmp(below, tested, limit));
                    g.fork(&blocks, blocks[(at + 1) % blocks.len()], &next, condition);
                },
            );
        }

        self.b.switch_to_block(exit);
        self.use_param(results[0], I64, signed);
        for (&result, (_, source)) in results[2..].iter().zip(carried) {
            self.use_param(result, source, signed);
        }
    }

    /// Ends the block with an edge to `sure`, which keeps that reachable, and mostly with others.
    fn fork(&mut self, blocks: &[Block], sure: Block, args: &[Value], condition: Option<Value>) {
        let (fuel, args) = (args[1], block_args(args));
        match self.rng.u32(..6) {
            0 => _ = self.b.ins().jump(sure, &args),
            1 => {
                let others = Vec::from_iter((0..self.rng.u32(..7)).map(|_| self.pick(blocks)));
                let dfg = &mut self.b.func.dfg;
                let default = dfg.block_call(sure, &args);
                let calls = Vec::from_iter(others.iter().map(|&to| dfg.block_call(to, &args)));
                let table = self.b.create_jump_table(JumpTableData::new(default, &calls));
                self.b.ins().br_table(fuel, table);
            }
            _ => {
                let condition = condition.unwrap_or_else(|| self.condition());
                let mut targets = [sure, self.pick(blocks)];
                self.rng.shuffle(&mut targets);
                self.b.ins().brif(condition, targets[0], &args, targets[1], &args);
            }
        }
    }
}
