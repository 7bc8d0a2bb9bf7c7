//! Functions of any size, each of which strains one part of a compiler.
//!
//! All take a pointer to the harness's data and an `i64`, and return an `i64`.

use anyhow::{Result, anyhow, ensure};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F64, I32, I64};
use cranelift_codegen::ir::{
    AbiParam, Block, BlockArg, Function, InstBuilder, JumpTableData, MemFlagsData, StackSlotData,
    StackSlotKind, TrapCode, Value,
};
use cranelift_codegen::isa::{CallConv, TargetIsa};
use cranelift_codegen::{CompiledCode, ir::Signature, ir::UserFuncName};
use extfold_harness::{Call, DATA_ADDRESS, Program};

use crate::case::DATA;
use crate::interpret::{Nans, interpret};

/// A family of functions.
#[derive(Clone, Copy)]
pub struct Shape {
    /// What is counted.
    pub name: &'static str,
    build: fn(&mut Builder, i64) -> Value,
}

macro_rules! shapes {
    ($($(#[$doc:meta])* $constant:ident = $build:ident,)*) => {
        impl Shape {
            $($(#[$doc])* pub const $constant: Self = Self { name: stringify!($build), build: $build };)*

            /// Every shape.
            pub const ALL: &[Self] = &[$(Self::$constant),*];
        }
    };
}

shapes! {
    /// One chain of narrow adds, which ends in an address.
    ADDS = adds,
    /// A row of branches that each skip one block.
    BLOCKS = blocks,
    /// Loops, one inside the other.
    NESTED_LOOPS = nested_loops,
    /// The same, each with its test at the top.
    NESTED_WHILES = nested_whiles,
    /// One `br_table`, whose arms return.
    TABLE_ARMS = table_arms,
    /// One `br_table`, whose arms each pass a value to one block.
    JOINED_ARMS = joined_arms,
    /// Stores, which every kind of branch and a trap check must reach across.
    SKIPPED_STORES = skipped_stores,
    /// A stack slot, with spills and a small slot beside it.
    FRAME_BYTES = frame_bytes,
    /// Checks of one index, each followed by a load near it.
    CHECKED_LOADS = checked_loads,
    /// Bounds checks in a row, which all branch to one block that traps.
    TRAP_CHECKS = trap_checks,
    /// Neighbouring byte stores in one block.
    BYTE_STORES = byte_stores,
    /// Counted loops, one after the other.
    LOOPS = loops,
    /// The same, but for vectors.
    ARRAY_LOOPS = array_loops,
    /// Calls in one block, whose results all outlive them. They are made only for the argument 1.
    LIVE_CALLS = live_calls,
    /// The parameters of one loop.
    PARAMETERS = parameters,
    /// The parameters of one loop, each of which is passed on as the next.
    ROTATED = rotated,
    /// Branches in a row, and a tenth as many values that are alive across them all.
    LIVE_ACROSS = live_across,
}

impl Shape {
    /// The function with `size` of what the shape counts.
    pub fn function(self, size: u32) -> Function {
        let mut signature = Signature::new(CallConv::SystemV);
        signature.params = vec![AbiParam::new(I64); 2];
        signature.returns = vec![AbiParam::new(I64)];
        let mut func = Function::with_name_signature(UserFuncName::testcase(self.name), signature);
        let entry = func.dfg.make_block();
        let [data, x] = [(); 2].map(|()| func.dfg.append_block_param(entry, I64));
        let mut b = Builder { at: FuncCursor::new(&mut func), data, x };
        b.at.insert_block(entry);
        let result = (self.build)(&mut b, size.into());
        b.at.ins().return_(&[result]);
        func
    }
}

/// Checks that each compilation of `func` does what the interpreter does, for each argument.
pub fn check(
    func: &Function,
    compiled: Vec<(&dyn TargetIsa, CompiledCode)>,
    inputs: &[i64],
) -> Result<()> {
    let args = |&x| vec![DataValue::I64(DATA_ADDRESS as i64), DataValue::I64(x)];
    let expect = |x| {
        interpret(std::slice::from_ref(func), &args(x), Nans::Open)
            .0
            .map_err(|why| anyhow!("{x} is no test, as {why}"))
    };
    let expected = inputs.iter().map(expect).collect::<Result<Vec<_>>>()?;
    for (isa, code) in compiled {
        let mut program = Program::new(isa)?;
        program.set_data(DATA.clone());
        program.set_timeout(std::time::Duration::from_secs(60));
        let id = program.add(func, code);
        let outcomes =
            program.run(&Vec::from_iter(inputs.iter().map(|x| Call::new(id, args(x)))))?;
        for ((x, expected), outcome) in inputs.iter().zip(&expected).zip(&outcomes) {
            let (name, ours, theirs) = (isa.name(), &outcome.exit, &expected.exit);
            ensure!(
                expected.allows(outcome),
                "for {x} on {name} the code {ours}, and the interpreter {theirs}"
            );
        }
    }
    Ok(())
}

struct Builder<'a> {
    at: FuncCursor<'a>,
    data: Value,
    x: Value,
}

impl Builder<'_> {
    /// A block with `N` parameters of type `i64`.
    fn block<const N: usize>(&mut self) -> (Block, [Value; N]) {
        let block = self.at.func.dfg.make_block();
        (block, [(); N].map(|()| self.at.func.dfg.append_block_param(block, I64)))
    }

    /// Branches to `target` if the condition holds, and goes on in a new block.
    fn branch(&mut self, condition: Value, target: Block, args: &[Value]) {
        let (next, []) = self.block();
        let args = Vec::from_iter(args.iter().map(|&arg| BlockArg::from(arg)));
        self.at.ins().brif(condition, target, &args, next, &[]);
        self.at.insert_block(next);
    }

    /// Jumps to `target`, and goes on there.
    fn enter(&mut self, target: Block, args: &[Value]) {
        self.at.ins().jump(target, &Vec::from_iter(args.iter().map(|&arg| BlockArg::from(arg))));
        self.at.insert_block(target);
    }

    /// `value * 5 + salt`, which forgets nothing of the way taken.
    fn mix(&mut self, value: Value, salt: i64) -> Value {
        let product = self.at.ins().imul_imm_s(value, 5);
        self.at.ins().iadd_imm_s(product, salt)
    }

    /// The byte of the data at a narrow index.
    fn byte(&mut self, index: Value) -> Value {
        let wide = self.at.ins().sextend(I64, index);
        let address = self.at.ins().iadd(self.data, wide);
        self.at.ins().uload8(I64, MemFlagsData::new(), address, 0)
    }
}

fn adds(b: &mut Builder, count: i64) -> Value {
    let (mut previous, mut sum) =
        (b.at.ins().load(I32, MemFlagsData::new(), b.data, 0), b.at.ins().ireduce(I32, b.x));
    for _ in 0..count {
        (previous, sum) = (sum, b.at.ins().iadd(sum, previous));
    }
    let index = b.at.ins().ushr_imm_u(sum, 17);
    let (byte, wide) = (b.byte(index), b.at.ins().sextend(I64, sum));
    b.at.ins().iadd(byte, wide)
}

fn blocks(b: &mut Builder, count: i64) -> Value {
    let mut state = b.x;
    for step in 0..count / 2 {
        let (join, [joined]) = b.block();
        let bit = b.at.ins().band_imm_u(state, 1 << (step % 31));
        b.branch(bit, join, &[state]);
        let mixed = b.mix(state, step);
        b.enter(join, &[mixed]);
        state = joined;
    }
    state
}

fn nested_loops(b: &mut Builder, depth: i64) -> Value {
    let (mut state, mut fuel) = (b.x, b.at.ins().iconst(I64, 100));
    let mut headers = Vec::new();
    for _ in 0..depth {
        let (header, params) = b.block();
        b.enter(header, &[state, fuel]);
        [state, fuel] = params;
        headers.push(header);
    }
    for (header, level) in headers.into_iter().rev().zip(0..) {
        (state, fuel) = (b.mix(state, level), b.at.ins().iadd_imm_s(fuel, -1));
        let (bit, may) = (
            b.at.ins().band_imm_u(state, 8),
            b.at.ins().icmp_imm_s(IntCC::SignedGreaterThan, fuel, 0),
        );
        let zero = b.at.ins().iconst(I64, 0);
        let again = b.at.ins().select(may, bit, zero);
        b.branch(again, header, &[state, fuel]);
    }
    state
}

fn nested_whiles(b: &mut Builder, depth: i64) -> Value {
    let (mut state, mut fuel) = (b.x, b.at.ins().iconst(I64, 2 * depth));
    let mut levels = Vec::new();
    for _ in 0..depth {
        let ((header, params), (exit, [])) = (b.block(), b.block());
        b.enter(header, &[state, fuel]);
        (state, fuel) = (params[0], b.at.ins().iadd_imm_s(params[1], -1));
        let is_spent = b.at.ins().icmp_imm_s(IntCC::SignedLessThan, fuel, 0);
        b.branch(is_spent, exit, &[]);
        levels.push((header, exit, params, fuel));
    }
    for ((header, exit, [before, _], left), level) in levels.into_iter().rev().zip(0..) {
        let mixed = b.mix(state, level);
        b.at.ins().jump(header, &[mixed.into(), fuel.into()]);
        b.at.insert_block(exit);
        (state, fuel) = (b.at.ins().bxor(before, b.x), left);
    }
    state
}

fn table_arms(b: &mut Builder, count: i64) -> Value {
    table(b, count, false)
}

fn joined_arms(b: &mut Builder, count: i64) -> Value {
    table(b, count, true)
}

fn table(b: &mut Builder, count: i64, joins: bool) -> Value {
    let (join, [result]) = b.block();
    let arms = Vec::from_iter((0..count).map(|_| b.block::<0>().0));
    let dfg = &mut b.at.func.dfg;
    let calls = Vec::from_iter(arms.iter().map(|&arm| dfg.block_call(arm, &[])));
    let default = dfg.block_call(join, &[b.x.into()]);
    let table = dfg.jump_tables.push(JumpTableData::new(default, &calls));
    let index = b.at.ins().ireduce(I32, b.x);
    b.at.ins().br_table(index, table);
    for (arm, number) in arms.into_iter().zip(0..) {
        b.at.insert_block(arm);
        let value = b.at.ins().iconst(I64, 7 * number + 1);
        if joins {
            b.at.ins().jump(join, &[value.into()]);
        } else {
            b.at.ins().return_(&[value]);
        }
    }
    b.at.insert_block(join);
    result
}

/// 1, 2 and 4 each skip the stores by another kind of branch, 8 traps, and 16 runs them twice.
fn skipped_stores(b: &mut Builder, count: i64) -> Value {
    let ((top, [x]), (end, [result])) = (b.block(), b.block());
    b.enter(top, &[b.x]);
    let (float, constant) =
        (b.at.ins().fcvt_from_sint(F64, x), b.at.ins().f64const(std::f64::consts::PI));
    let product = b.at.ins().fmul(float, constant);
    b.at.ins().store(MemFlagsData::new(), product, b.data, 4096);
    let is_eight = b.at.ins().icmp_imm_s(IntCC::Equal, x, 8);
    b.at.ins().trapnz(is_eight, TrapCode::unwrap_user(8));
    let bit = b.at.ins().band_imm_u(x, 1);
    b.branch(bit, end, &[x]);
    let is_two = b.at.ins().icmp_imm_s(IntCC::Equal, x, 2);
    b.branch(is_two, end, &[x]);
    let (more, []) = b.block();
    let not_four = b.at.ins().bxor_imm_u(x, 4);
    b.at.ins().brif(not_four, more, &[], end, &[x.into()]);
    b.at.insert_block(more);
    for step in 0..count {
        b.at.ins().store(MemFlagsData::new(), x, b.data, (step % 251 * 16) as i32);
    }
    let (again, next) = (b.at.ins().band_imm_u(x, 16), b.at.ins().iadd_imm_s(x, 16));
    b.branch(again, top, &[next]);
    b.enter(end, &[next]);
    result
}

fn frame_bytes(b: &mut Builder, size: i64) -> Value {
    let flags = MemFlagsData::new();
    let live = Vec::from_iter((0..40).map(|at| b.at.ins().load(I64, flags, b.data, 8 * at)));
    let [large, small] = [size as u32, 8].map(|size| {
        b.at.func.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, size, 3))
    });
    let places = [(large, 0), (large, size as i32 / 2), (large, size as i32 - 8), (small, 0)];
    for (&(slot, offset), &value) in places.iter().zip(&live) {
        let address = b.at.ins().stack_addr(I64, slot, offset);
        b.at.ins().store(flags, value, address, 0);
    }
    // The argument is an offset that the compiler cannot know, so that the loads stay.
    let mut state = b.x;
    for (slot, offset) in places {
        let address = b.at.ins().stack_addr(I64, slot, offset);
        let address = b.at.ins().iadd(address, b.x);
        let value = b.at.ins().load(I64, flags, address, 0);
        let mixed = b.mix(state, 1);
        state = b.at.ins().bxor(mixed, value);
    }
    live.into_iter().fold(state, |state, value| b.at.ins().iadd(state, value))
}

fn checked_loads(b: &mut Builder, count: i64) -> Value {
    let (index, (end, [result])) = (b.at.ins().ireduce(I32, b.x), b.block());
    let mut sum = b.x;
    for step in 0..count {
        let beyond = b.at.ins().icmp_imm_u(IntCC::UnsignedGreaterThan, index, count - step);
        b.branch(beyond, end, &[sum]);
        let near = b.at.ins().iadd_imm_s(index, step);
        let byte = b.byte(near);
        sum = b.at.ins().iadd(sum, byte);
    }
    b.enter(end, &[sum]);
    result
}

fn trap_checks(b: &mut Builder, count: i64) -> Value {
    let ((trap, []), (end, [])) = (b.block(), b.block());
    let (mut sum, length) = (b.x, b.at.ins().bor_imm_u(b.x, 0x100));
    for step in 0..count {
        let index = b.at.ins().iadd_imm_s(sum, step);
        let index = b.at.ins().band_imm_u(index, 0x1ff);
        let beyond = b.at.ins().icmp(IntCC::UnsignedGreaterThan, index, length);
        b.branch(beyond, trap, &[]);
        let address = b.at.ins().iadd(b.data, index);
        let byte = b.at.ins().uload8(I64, MemFlagsData::new(), address, 0);
        sum = b.at.ins().iadd(sum, byte);
    }
    b.at.ins().jump(end, &[]);
    b.at.insert_block(trap);
    b.at.ins().trap(TrapCode::HEAP_OUT_OF_BOUNDS);
    b.at.insert_block(end);
    sum
}

fn byte_stores(b: &mut Builder, count: i64) -> Value {
    for step in 0..count {
        let piece = b.at.ins().ushr_imm_u(b.x, step % 5 * 8);
        b.at.ins().istore8(MemFlagsData::new().with_notrap(), piece, b.data, step as i32);
    }
    b.x
}

fn loops(b: &mut Builder, count: i64) -> Value {
    let mut state = b.x;
    for step in 0..count {
        let (header, [sum]) = b.block();
        let (counter, first) =
            (b.at.func.dfg.append_block_param(header, I32), b.at.ins().iconst(I32, step % 1000));
        b.enter(header, &[state, first]);
        let byte = b.byte(counter);
        state = b.at.ins().iadd(sum, byte);
        let next = b.at.ins().iadd_imm_s(counter, 1);
        let again = b.at.ins().icmp_imm_s(IntCC::SignedLessThan, next, step % 1000 + 2);
        b.branch(again, header, &[state, next]);
    }
    state
}

fn array_loops(b: &mut Builder, count: i64) -> Value {
    let mut state = b.x;
    for _ in 0..count {
        let (header, [sum, counter]) = b.block();
        let (first, end) = (b.at.ins().iconst(I64, 0), b.at.ins().band_imm_u(state, 63));
        b.enter(header, &[state, first]);
        let address = b.at.ins().iadd(b.data, counter);
        let byte = b.at.ins().uload8(I64, MemFlagsData::trusted(), address, 0);
        state = b.at.ins().iadd(sum, byte);
        let next = b.at.ins().iadd_imm_s(counter, 1);
        let again = b.at.ins().icmp(IntCC::SignedLessThan, next, end);
        b.branch(again, header, &[state, next]);
    }
    state
}

fn live_calls(b: &mut Builder, count: i64) -> Value {
    let mut signature = Signature::new(CallConv::SystemV);
    signature.returns.push(AbiParam::new(I64));
    let (signature, (end, [])) = (b.at.func.import_signature(signature), b.block());
    let skips = b.at.ins().icmp_imm_s(IntCC::NotEqual, b.x, 1);
    b.branch(skips, end, &[]);
    let calls =
        Vec::from_iter((0..count).map(|_| b.at.ins().call_indirect(signature, b.data, &[])));
    for (call, at) in calls.into_iter().zip(0..) {
        let result = b.at.func.dfg.first_result(call);
        b.at.ins().store(MemFlagsData::new(), result, b.data, 8 * at);
    }
    b.enter(end, &[]);
    b.x
}

fn parameters(b: &mut Builder, count: i64) -> Value {
    loop_over(b, count, |b, params, at| b.mix(params[at], 1))
}

fn rotated(b: &mut Builder, count: i64) -> Value {
    loop_over(b, count, |_, params, at| params[(at + params.len() - 1) % params.len()])
}

/// A loop with so many parameters. `next` gives the argument of each for the next trip.
fn loop_over(
    b: &mut Builder,
    count: i64,
    next: fn(&mut Builder, &[Value], usize) -> Value,
) -> Value {
    let (header, [trips]) = b.block();
    let params = Vec::from_iter((0..count).map(|_| b.at.func.dfg.append_block_param(header, I64)));
    let mut args = vec![b.at.ins().iconst(I64, 2)];
    args.extend((0..count).map(|salt| b.mix(b.x, salt)));
    b.enter(header, &args);
    let mut args = vec![b.at.ins().iadd_imm_s(trips, -1)];
    args.extend((0..params.len()).map(|at| next(b, &params, at)));
    b.branch(args[0], header, &args);
    params.into_iter().fold(trips, |sum, param| {
        let mixed = b.mix(sum, 1);
        b.at.ins().iadd(mixed, param)
    })
}

fn live_across(b: &mut Builder, count: i64) -> Value {
    let load = |at| b.at.ins().load(I64, MemFlagsData::new(), b.data, 8 * at as i32);
    let live = Vec::from_iter((0..count / 10).map(load));
    let state = blocks(b, count);
    live.into_iter().fold(state, |state, value| {
        let mixed = b.mix(state, 1);
        b.at.ins().bxor(mixed, value)
    })
}
