//! Replaces a `br_table` that has few cases by comparisons.
//!
//! A jump through a table takes seven or eight instructions, and a comparison with its branch two.
//! No table is read any more, so there is no index to clamp against misprediction.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I32;
use cranelift_codegen::ir::{
    BlockArg, BlockCall, DataFlowGraph, Function, Inst, InstBuilder, JumpTable, Opcode, Value,
};
use smallvec::SmallVec;

use crate::clif::Node;

/// The most comparisons that replace a table.
const MAX_CASES: usize = 4;

/// Neighbouring entries that lead the same way, which is not the default's.
struct Case {
    first: u32,
    last: u32,
    call: BlockCall,
}

/// `None` if the table stays.
pub(crate) fn to_comparisons(
    func: &mut Function,
    branch: Inst,
    index: Value,
    table: JumpTable,
) -> Option<()> {
    let default = func.dfg.jump_tables[table].default_block();
    let cases = cases(&func.dfg, table)?;
    // Front ends subtract the first case from the index, which a comparison does for nothing.
    let (x, bias) = match Node::of_value(&func.dfg, index) {
        Node::Binary { op: op @ (Opcode::Iadd | Opcode::Isub), x, y }
            if let Node::Int { value } = Node::of_value(&func.dfg, y) =>
        {
            (x, if op == Opcode::Isub { value as u32 } else { (value as u32).wrapping_neg() })
        }
        _ => (index, 0),
    };
    let arguments = |func: &Function, call: BlockCall| {
        let pool = &func.dfg.value_lists;
        (call.block(pool), call.args(pool).collect::<SmallVec<[BlockArg; 4]>>())
    };

    let (loc, mut block) = (func.srcloc(branch), func.layout.inst_block(branch)?);
    let is_cold = func.layout.is_cold(block);
    func.layout.remove_inst(branch);
    let mut cursor = FuncCursor::new(func).with_srcloc(loc).at_bottom(block);
    for Case { first, last, call } in cases {
        let start = cursor.ins().iconst(I32, i64::from(first.wrapping_add(bias)));
        let is_hit = if first == last {
            cursor.ins().icmp(IntCC::Equal, x, start)
        } else {
            let offset = if first == 0 { index } else { cursor.ins().isub(x, start) };
            let span = cursor.ins().iconst(I32, i64::from(last - first));
            cursor.ins().icmp(IntCC::UnsignedLessThanOrEqual, offset, span)
        };
        let next = cursor.func.dfg.make_block();
        cursor.func.layout.insert_block_after(next, block);
        if is_cold {
            cursor.func.layout.set_cold(next);
        }
        let (target, args) = arguments(cursor.func, call);
        cursor.ins().brif(is_hit, target, &args, next, &[]);
        block = next;
        cursor.goto_bottom(block);
    }
    let (target, args) = arguments(cursor.func, default);
    cursor.ins().jump(target, &args);
    Some(())
}

/// `None` if they are too many.
fn cases(dfg: &DataFlowGraph, table: JumpTable) -> Option<SmallVec<[Case; MAX_CASES]>> {
    let (table, pool) = (&dfg.jump_tables[table], &dfg.value_lists);
    let same = |a: BlockCall, b: BlockCall| {
        a.block(pool) == b.block(pool) && a.args(pool).eq(b.args(pool))
    };
    let mut cases = SmallVec::<[Case; MAX_CASES]>::new();
    for (&call, at) in table.as_slice().iter().zip(0..) {
        match cases.last_mut() {
            _ if same(call, table.default_block()) => {}
            Some(case) if case.last + 1 == at && same(call, case.call) => case.last = at,
            _ => cases.push(Case { first: at, last: at, call }),
        }
        if cases.len() > MAX_CASES {
            return None;
        }
    }
    Some(cases)
}
