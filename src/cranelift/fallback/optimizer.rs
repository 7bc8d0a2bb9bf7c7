//! Steers stock's optimizer around its known faults, where a module is bound to run it.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::types::{F16, I8};
use cranelift_codegen::ir::{Block, Function, Inst, InstBuilder, Opcode, TrapCode};

use super::{cranelift_codegen, instructions};

/// Names an operation whose simplifications make integer constants of a type that has none.
pub(super) fn fault(func: &Function) -> Option<String> {
    let mut insts = instructions(func);
    let inst = insts.find(|&inst| {
        let (op, ty) = (func.dfg.insts[inst].opcode(), func.dfg.ctrl_typevar(inst));
        let is_exposed = ty == F16 || ty.is_vector() && ty.bits() < 128;
        is_exposed && func.dfg.inst_args(inst).len() > 1 && !(op.can_store() || op.is_branch())
    })?;
    let what = "an `f16` or a vector under 128 bits, unless `opt_level` is `none`";
    Some(format!("{what}, in `{}`", func.dfg.display_inst(inst)))
}

pub(super) fn mend(func: &mut Function) {
    let ends = blocks_that_end(func);
    let mut cursor = FuncCursor::new(func);
    while let Some(block) = cursor.next_block() {
        while let Some(inst) = cursor.next_inst() {
            cursor.set_srcloc(cursor.func.srcloc(inst));
            match cursor.func.dfg.insts[inst].opcode() {
                Opcode::Ishl | Opcode::Ushr | Opcode::Sshr => confine_count(&mut cursor, inst),
                op if op.is_terminator() && !ends.contains(block) => show_memory(&mut cursor),
                _ => forget_region(cursor.func, inst),
            }
        }
    }
}

/// The blocks from which the function can be left.
fn blocks_that_end(func: &Function) -> EntitySet<Block> {
    let (cfg, mut ends) = (ControlFlowGraph::with_function(func), EntitySet::new());
    let is_exit = |&block: &Block| cfg.succ_iter(block).next().is_none();
    let mut pending = Vec::from_iter(func.layout.blocks().filter(is_exit));
    while let Some(block) = pending.pop() {
        if ends.insert(block) {
            pending.extend(cfg.pred_iter(block).map(|pred| pred.block));
        }
    }
    ends
}

/// A pair of shifts is folded as if a count could not exceed the width.
fn confine_count(cursor: &mut FuncCursor, shift: Inst) {
    let dfg = &cursor.func.dfg;
    let (count, mask) = (dfg.inst_args(shift)[1], dfg.ctrl_typevar(shift).lane_bits() - 1);
    let count = cursor.ins().band_imm_u(count, i64::from(mask));
    cursor.func.dfg.inst_args_mut(shift)[1] = count;
}

/// A store counts as dead if every path that ends overwrites it. A trap on the other paths, though
/// it never fires, is known to show what was stored.
fn show_memory(cursor: &mut FuncCursor) {
    let one = cursor.ins().iconst(I8, 1);
    cursor.ins().trapz(one, TrapCode::INTEGER_OVERFLOW);
}

/// An access with no region is taken to miss those that have one. So none may have one.
fn forget_region(func: &mut Function, inst: Inst) {
    let dfg = &mut func.dfg;
    if let Some(flags) = dfg.insts[inst].memflags_data(dfg) {
        let plain = dfg.mem_flags.insert_unchecked(flags.with_alias_region(None));
        if let Some(flags) = dfg.insts[inst].memflags_mut() {
            *flags = plain;
        }
    }
}
