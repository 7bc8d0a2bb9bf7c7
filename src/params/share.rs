//! Where a value and its extend both leave a block, later blocks read the value from the extend,
//! and one register serves for both.

use cranelift_codegen::ir::{Block, Opcode, Value};
use rustc_hash::FxHashMap;

use crate::address::extends_for_free;
use crate::clif::{Editor, Extension, Node, is_word};
use crate::passes::Costs;

pub(super) fn share_registers(ed: &mut Editor, costs: &dyn Costs) {
    // Each extend that needs a register of its own, with its operand and its block.
    let mut extends = FxHashMap::<Value, (Value, Block)>::default();
    for inst in ed.find(|op| Extension::of(op) != Extension::None) {
        let wide = ed.func.dfg.first_result(inst);
        if let Node::Unary { op, x } = ed.node(wide)
            && is_word(ed.ty(wide))
            && ed.uses(x) > 1
            && !extends_for_free(ed, Extension::of(op), x)
        {
            extends.insert(wide, (ed.resolve(x), ed.block_at(inst)));
        }
    }
    if extends.is_empty() {
        return;
    }

    // A user that can extend its operand does not keep the extend alive, unless it is in a loop.
    let insts = ed.find(|_| true);
    let mut outliving = FxHashMap::<Value, (Value, Block)>::default();
    for &inst in &insts {
        for wide in ed.func.dfg.inst_args(inst).iter().map(|&arg| ed.resolve(arg)) {
            if let Some(&(x, home)) = extends.get(&wide)
                && let block = ed.block_at(inst)
                && block != home
                && !(costs.extends_operands() && ed.flow.order.same_loop(block, home))
            {
                outliving.entry(x).or_insert((wide, home));
            }
        }
    }
    if outliving.is_empty() {
        return;
    }

    for inst in insts {
        for position in 0..ed.func.dfg.inst_args(inst).len() {
            let x = ed.resolve(ed.func.dfg.inst_args(inst)[position]);
            if let Some(&(wide, home)) = outliving.get(&x)
                && let block = ed.block_at(inst)
                && block != home
                && ed.flow.domtree.block_dominates(home, block)
            {
                ed.fired("fold_value_into_its_extend", inst);
                let narrow = ed.make(inst, ed.ty(x), Node::Unary { op: Opcode::Ireduce, x: wide });
                ed.set_operand(inst, position, narrow);
            }
        }
    }
}
