//! Checks, in the disassembly, that each access which a `select_spectre_guard` guards in the input
//! still takes its address from a conditional move with zero. It must do so on every path, whichever
//! way the branches go.

mod listing;

use anyhow::{Context as _, Result};
use cranelift_codegen::Context;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Function, InstructionData, Opcode, TrapCode, Value, ValueDef};
use cranelift_codegen::isa::TargetIsa;
use extfold::{Backend, Options};
use extfold_harness::{Arch, Listing};

use crate::promise::set_flags;
pub use listing::unguarded;

/// The trap code by which the guarded accesses are known again.
const MARK: TrapCode = TrapCode::unwrap_user(222);

/// What became of a function's guarded accesses.
pub struct Guarded {
    /// How many need no guard, as their index is one of some constants that are all in bounds.
    pub confined: usize,
    /// How many others the input has.
    pub before: usize,
    /// How many the code has. Some are dropped, merged or copied.
    pub after: usize,
    /// The instructions of those that have lost their guard.
    pub lost: Vec<String>,
}

/// Compiles the function with default options, and looks at its code.
pub fn check(mut func: Function, isa: &dyn TargetIsa) -> Result<Guarded> {
    let insts = Vec::from_iter(func.layout.blocks().flat_map(|it| func.layout.block_insts(it)));
    let (mut confined, mut before) = (0, 0);
    for inst in insts {
        let (data, args) = (func.dfg.insts[inst], func.dfg.inst_args(inst));
        let address = if data.opcode().can_load() { args.first() } else { args.last() };
        if let Some(flags) = data.memflags_data(&func.dfg)
            && let Some(condition) = address.and_then(|&address| guard(&func, address))
            && data.opcode() != Opcode::Bitcast
        {
            if is_confined(&func, condition) {
                confined += 1;
            } else {
                set_flags(&mut func, inst, flags.with_trap_code(Some(MARK)));
                before += 1;
            }
        }
    }
    let arch = Arch::of(isa.triple()).context("the target is not one of ours")?;
    let mut ctx = Context::for_function(func);
    let code = Backend::new(Options::new().strict(true)).compile(&mut ctx, isa)?.code;
    let lines = Listing::new(arch, &ctx.func, &code)?.lines;
    let after = lines.iter().filter(|line| is_marked(line)).count();
    Ok(Guarded { confined, before, after, lost: unguarded(arch, &lines) })
}

fn definition(func: &Function, value: Value) -> Option<InstructionData> {
    func.dfg.value_def(func.dfg.resolve_aliases(value)).inst().map(|it| func.dfg.insts[it])
}

fn constant(func: &Function, value: Value) -> Option<u64> {
    let InstructionData::UnaryImm { imm, .. } = definition(func, value)? else { return None };
    Some(imm.bits() as u64)
}

/// The condition of the guard whose result the value is, apart from a constant.
fn guard(func: &Function, value: Value) -> Option<Value> {
    match definition(func, value)? {
        InstructionData::Binary { opcode: Opcode::Iadd, args: [x, y] } => {
            constant(func, y).and(guard(func, x))
        }
        InstructionData::Ternary { opcode: Opcode::SelectSpectreGuard, args } => Some(args[0]),
        _ => None,
    }
}

/// Whether the condition is that an index is past a constant, which it is on no path.
fn is_confined(func: &Function, condition: Value) -> bool {
    let Some(InstructionData::IntCompare { cond, args: [x, y], .. }) = definition(func, condition)
    else {
        return false;
    };
    let is_below = |limit| greatest(func, x, 6).is_some_and(|most| most < limit);
    cond == IntCC::UnsignedGreaterThanOrEqual && constant(func, y).is_some_and(is_below)
}

/// Of a value that is chosen among constants, at most so many steps away.
fn greatest(func: &Function, value: Value, steps: u32) -> Option<u64> {
    let (value, steps) = (func.dfg.resolve_aliases(value), steps.checked_sub(1)?);
    let choices = match (func.dfg.value_def(value), definition(func, value)) {
        (ValueDef::Param(block, position), _) => {
            let ends = func.layout.blocks().filter_map(|it| func.layout.last_inst(it));
            let (dfg, pool) = (&func.dfg, &func.dfg.value_lists);
            let edges = ends.flat_map(|it| {
                dfg.insts[it].branch_destination(&dfg.jump_tables, &dfg.exception_tables)
            });
            let edges = edges.filter(|edge| edge.block(pool) == block);
            edges.map(|edge| edge.args(pool).nth(position)?.as_value()).collect::<Option<_>>()?
        }
        (_, Some(InstructionData::Ternary { opcode: Opcode::Select, args })) => args[1..].to_vec(),
        (_, Some(InstructionData::Unary { opcode: Opcode::Uextend, arg })) => vec![arg],
        _ => return constant(func, value),
    };
    let each: Option<Vec<_>> = choices.into_iter().map(|it| greatest(func, it, steps)).collect();
    each?.into_iter().max()
}

fn is_marked(line: &str) -> bool {
    line.contains(&format!("; trap: {MARK}"))
}
