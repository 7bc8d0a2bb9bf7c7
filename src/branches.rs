//! Removes the branches and conditional traps whose condition is a constant, the short branches in
//! loops that a `select` can replace, and small tables. No other pass on CLIF changes the control
//! flow.

use cranelift_codegen::Context;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{
    Block, BlockArg, BlockCall, Function, Inst, InstBuilder, InstructionData, Opcode, Value,
};
use smallvec::SmallVec;

use crate::clif::{Node, Order, is_word};
use crate::report::Log;
use crate::switches;

/// How many instructions the two arms of a branch may have together, and how many selects may
/// replace it.
const MAX_SPECULATED: usize = 2;
const MAX_SELECTS: usize = 2;

/// Whether the function changed. It may then have unreachable blocks.
pub(crate) fn simplify(ctx: &mut Context, order: &Order, log: &mut Log) -> bool {
    let mut changed = false;
    for &block in order.blocks() {
        let mut cursor = FuncCursor::new(&mut ctx.func).at_top(block);
        while let Some(inst) = cursor.next_inst() {
            if let InstructionData::CondTrap { opcode, arg, .. } = cursor.func.dfg.insts[inst]
                && let Node::Int { value } = Node::of_value(&cursor.func.dfg, arg)
                && (value == 0) == (opcode == Opcode::Trapnz)
            {
                cursor.remove_inst_and_step_back();
                changed = true;
            }
        }
        let func = &mut ctx.func;
        let branch = func.layout.last_inst(block).expect("a block has a terminator");
        if let InstructionData::BranchTable { arg, table, .. } = func.dfg.insts[branch]
            && switches::to_comparisons(func, branch, arg, table).is_some()
        {
            log.fired("fold_table_to_comparisons", branch);
            changed = true;
        }
        let InstructionData::Brif { arg, blocks, .. } = func.dfg.insts[branch] else { continue };
        if let Node::Int { value } = Node::of_value(&func.dfg, arg) {
            let destination = blocks[usize::from(value == 0)];
            func.dfg.insts[branch] = InstructionData::Jump { opcode: Opcode::Jump, destination };
            changed = true;
        } else if order.depth(block) > 0 && is_word(func.dfg.value_type(arg)) {
            let is_private =
                |arm| order.same_loop(arm, block) && ctx.cfg.pred_iter(arm).nth(1).is_none();
            if to_selects(func, branch, arg, blocks, is_private).is_some() {
                log.fired("fold_branch_to_select", branch);
                changed = true;
            }
        }
    }
    changed
}

/// One side of a branch, up to the block where the sides meet.
struct Arm {
    insts: SmallVec<[Inst; 4]>,
    join: Block,
    args: SmallVec<[Value; 8]>,
}

/// Runs both arms, which have no effects, and passes on the values of the one that was meant.
fn to_selects(
    func: &mut Function,
    branch: Inst,
    condition: Value,
    calls: [BlockCall; 2],
    is_private: impl Fn(Block) -> bool,
) -> Option<()> {
    let [yes, no] = calls.map(|call| arm(func, call, &is_private));
    let (yes, no) = (yes?, no?);
    let insts = || yes.insts.iter().chain(&no.insts);
    let work = insts().filter(|&&inst| func.dfg.insts[inst].opcode() != Opcode::Iconst).count();
    let differing = || yes.args.iter().zip(&no.args).filter(|(a, b)| a != b);
    if yes.join != no.join
        || calls[0].block(&func.dfg.value_lists) == calls[1].block(&func.dfg.value_lists)
            && insts().count() > 0
        || work > MAX_SPECULATED
        || differing().count() > MAX_SELECTS
        || !differing().all(|(&a, _)| is_word(func.dfg.value_type(a)))
    {
        return None;
    }
    for &inst in insts() {
        func.layout.remove_inst(inst);
        func.layout.insert_inst(inst, branch);
    }
    let loc = func.srcloc(branch);
    let mut cursor = FuncCursor::new(func).with_srcloc(loc).at_inst(branch);
    let pick =
        |(&a, &b)| BlockArg::Value(if a == b { a } else { cursor.ins().select(condition, a, b) });
    let args: Vec<_> = yes.args.iter().zip(&no.args).map(pick).collect();
    let destination = func.dfg.block_call(yes.join, &args);
    func.dfg.insts[branch] = InstructionData::Jump { opcode: Opcode::Jump, destination };
    Some(())
}

fn arm(func: &Function, call: BlockCall, is_private: impl Fn(Block) -> bool) -> Option<Arm> {
    use Opcode::*;
    let dfg = &func.dfg;
    let end = |call: BlockCall, insts| {
        let args = call.args(&dfg.value_lists).map(|arg| arg.as_value()).collect::<Option<_>>()?;
        Some(Arm { insts, join: call.block(&dfg.value_lists), args })
    };
    let block = call.block(&dfg.value_lists);
    if func.layout.is_cold(block) {
        return None;
    }
    if dfg.num_block_params(block) > 0 || !is_private(block) {
        return end(call, SmallVec::new());
    }
    let mut insts = SmallVec::new();
    for inst in func.layout.block_insts(block).take(2 * MAX_SPECULATED + 1) {
        match dfg.insts[inst] {
            InstructionData::Jump { destination, .. } => return end(destination, insts),
            data if matches!(
                data.opcode(),
                Iconst
                    | Iadd
                    | Isub
                    | Band
                    | Bor
                    | Bxor
                    | Ishl
                    | Ushr
                    | Sshr
                    | Uextend
                    | Sextend
                    | Ireduce
            ) && is_word(dfg.value_type(dfg.first_result(inst))) =>
            {
                insts.push(inst);
            }
            _ => return None,
        }
    }
    None
}
