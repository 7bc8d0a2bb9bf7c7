//! How values travel through a kernel, which LLVM's phis and pointer types must spell out.

use std::collections::HashSet;

use cranelift_codegen::ir::ValueDef::{Param, Result};
use cranelift_codegen::ir::{Block, BlockCall, Function, Inst, Opcode, Value, types};

/// Every branch edge into `block`: the branch, the edge's position in it, and the call.
pub fn edges_into(func: &Function, block: Block) -> Vec<(Inst, usize, BlockCall)> {
    let branches = func.layout.blocks().filter_map(|b| func.layout.last_inst(b));
    let edges = branches.flat_map(|inst| {
        edges_of(func, inst).iter().enumerate().map(move |(k, &call)| (inst, k, call))
    });
    edges.filter(|(_, _, call)| call.block(&func.dfg.value_lists) == block).collect()
}

pub fn edges_of(func: &Function, inst: Inst) -> &[BlockCall] {
    func.dfg.insts[inst].branch_destination(&func.dfg.jump_tables, &func.dfg.exception_tables)
}

pub fn edge_arg(func: &Function, call: BlockCall, index: usize) -> Value {
    call.args(&func.dfg.value_lists)
        .nth(index)
        .and_then(|arg| arg.as_value())
        .expect("verified CLIF")
}

/// The greatest set of values that are the first parameter or a stack slot, plus some offset.
pub fn pointers(func: &Function) -> HashSet<Value> {
    let mut set: HashSet<Value> =
        func.dfg.values().filter(|&v| func.dfg.value_type(v) == types::I64).collect();
    loop {
        let holds = |value: &Value| match func.dfg.value_def(*value) {
            Param(block, index) if Some(block) == func.layout.entry_block() => index == 0,
            Param(block, index) => {
                edges_into(func, block).iter().all(|e| set.contains(&edge_arg(func, e.2, index)))
            }
            Result(inst, _) => match func.dfg.insts[inst].opcode() {
                Opcode::Iadd => func.dfg.inst_args(inst).iter().any(|arg| set.contains(arg)),
                op => op == Opcode::StackAddr,
            },
            _ => false,
        };
        let next: HashSet<Value> = set.iter().copied().filter(holds).collect();
        if next.len() == set.len() {
            return set;
        }
        set = next;
    }
}
