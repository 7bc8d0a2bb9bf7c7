//! A large generated function, to show how compile time scales.
//!
//! It is a random mix of array accesses, arithmetic, branches and loops over more variables than
//! x86-64 has registers. Every variable reaches the result, so little of it is dead.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I8, I16, I32, I64};
use cranelift_codegen::ir::{AbiParam, Function, InstBuilder, MemFlagsData, Opcode, Type, Value};
use cranelift_codegen::isa::TargetIsa;
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Variable};

use crate::measure::mix;

pub const INSTRUCTIONS: usize = 10_000;
const VARIABLES: i32 = 16;
const MAX_NESTING: u32 = 2;

pub fn function(isa: &dyn TargetIsa) -> Function {
    let mut func = Function::new();
    func.signature.params = vec![AbiParam::new(I64)];
    func.signature.returns = vec![AbiParam::new(I32)];
    let mut builder_ctx = FunctionBuilderContext::new();
    let mut b = FunctionBuilder::new(&mut func, &mut builder_ctx);
    let entry = b.create_block();
    let memory = b.append_block_param(entry, I64);
    b.switch_to_block(entry);
    let variables = Vec::from_iter((0..VARIABLES).map(|n| {
        let variable = b.declare_var(I32);
        let value = b.ins().load(I32, MemFlagsData::trusted(), memory, 4 * n);
        b.def_var(variable, value);
        variable
    }));

    let mut generator = Generator { b, memory, variables, draws: 0 };
    while generator.b.func.dfg.num_insts() < INSTRUCTIONS {
        generator.statement(0);
    }
    let Generator { mut b, variables, .. } = generator;
    let values: Vec<_> = variables.iter().map(|&variable| b.use_var(variable)).collect();
    let result = values[1..].iter().fold(values[0], |all, &value| b.ins().bxor(all, value));
    b.ins().return_(&[result]);
    b.seal_all_blocks();
    b.finalize(isa.frontend_config());
    func
}

struct Generator<'a> {
    b: FunctionBuilder<'a>,
    memory: Value,
    variables: Vec<Variable>,
    draws: u64,
}

impl Generator<'_> {
    fn below(&mut self, bound: usize) -> usize {
        self.draws += 1;
        mix(self.draws) as usize % bound
    }

    fn variable(&mut self) -> Variable {
        let index = self.below(self.variables.len());
        self.variables[index]
    }

    fn operand(&mut self) -> Value {
        let variable = self.variable();
        self.b.use_var(variable)
    }

    /// `variable = variable OP value`
    fn update(&mut self, value: Value) {
        use Opcode::*;
        let opcode = [Iadd, Iadd, Isub, Bxor, Imul, Bor][self.below(6)];
        let variable = self.variable();
        let old = self.b.use_var(variable);
        let (inst, dfg) = self.b.ins().Binary(opcode, I32, old, value);
        let new = dfg.first_result(inst);
        self.b.def_var(variable, new);
    }

    /// The type and address of `array[index + constant]`.
    fn element(&mut self, index: Value) -> (Type, Value) {
        let (ty, constant) = ([I8, I16, I32][self.below(3)], self.below(4) as i64);
        let index = self.b.ins().iadd_imm_s(index, constant);
        let index = self.b.ins().sextend(I64, index);
        let offset = self.b.ins().imul_imm_s(index, i64::from(ty.bytes()));
        (ty, self.b.ins().iadd(self.memory, offset))
    }

    fn load(&mut self, index: Value) {
        let (ty, address) = self.element(index);
        let value = self.b.ins().load(ty, MemFlagsData::trusted(), address, 0);
        let value = match ty {
            I8 => self.b.ins().uextend(I32, value),
            I16 => self.b.ins().sextend(I32, value),
            _ => value,
        };
        self.update(value);
    }

    fn statement(&mut self, depth: u32) {
        let (x, y) = (self.operand(), self.operand());
        match self.below(if depth < MAX_NESTING { 10 } else { 8 }) {
            0 | 1 => self.load(x),
            2 => {
                let index = self.b.ins().band_imm_u(x, 1023);
                self.load(index);
            }
            3 => {
                let (ty, address) = self.element(x);
                let value = if ty == I32 { y } else { self.b.ins().ireduce(ty, y) };
                self.b.ins().store(MemFlagsData::trusted(), value, address, 0);
            }
            4 => {
                let less = self.b.ins().icmp_imm_s(IntCC::SignedLessThan, x, 100);
                let value = self.b.ins().select(less, x, y);
                self.update(value);
            }
            5 => {
                let value = self.b.ins().ushr_imm_u(x, 3);
                self.update(value);
            }
            6 | 7 => self.update(x),
            8 => self.conditional(x, depth),
            _ => self.counted_loop(x, depth),
        }
    }

    fn body(&mut self, depth: u32) {
        for _ in 0..2 + self.below(4) {
            self.statement(depth + 1);
        }
    }

    fn conditional(&mut self, x: Value, depth: u32) {
        let [then, done] = [(); 2].map(|()| self.b.create_block());
        let below = self.b.ins().icmp_imm_u(IntCC::UnsignedLessThan, x, 4096);
        self.b.ins().brif(below, then, &[], done, &[]);
        self.b.switch_to_block(then);
        self.body(depth);
        self.b.ins().jump(done, &[]);
        self.b.switch_to_block(done);
    }

    fn counted_loop(&mut self, limit: Value, depth: u32) {
        let [header, body, done] = [(); 3].map(|()| self.b.create_block());
        let counter = self.b.append_block_param(header, I32);
        let zero = self.b.ins().iconst(I32, 0);
        self.b.ins().jump(header, &[zero.into()]);
        self.b.switch_to_block(header);
        let more = self.b.ins().icmp(IntCC::SignedLessThan, counter, limit);
        self.b.ins().brif(more, body, &[], done, &[]);
        self.b.switch_to_block(body);
        self.load(counter);
        self.body(depth);
        let next = self.b.ins().iadd_imm_s(counter, 1);
        self.b.ins().jump(header, &[next.into()]);
        self.b.switch_to_block(done);
    }
}
