//! Where a value and its extend both leave a block, later blocks read the value from the extend,
//! and one register serves for both.

use rustc_hash::FxHashMap;

use crate::ir::{Block, Extension, Inst, Node, Opcode, Value, is_word};
use crate::opt::Editor;
use crate::opt::address::extends_for_free;

pub(super) fn share_registers(ed: &mut Editor) {
    // Each extend that needs a register of its own, with its operand and its block.
    let mut extends = FxHashMap::<Value, (Value, Block)>::default();
    for wide in ed.find(&[Opcode::Uextend, Opcode::Sextend]) {
        if let Node::Unary { op, x } = ed.node(wide)
            && is_word(ed.ty(wide))
            && ed.uses(x) > 1
            && !extends_for_free(ed, Extension::of(op), x)
        {
            extends.insert(wide, (ed.resolve(x), ed.block_of(wide)));
        }
    }
    if extends.is_empty() {
        return;
    }

    // A user that can extend its operand does not keep the extend alive, unless it is in a loop.
    let flow = ed.flow.clone();
    let mut outliving = FxHashMap::<Value, (Value, Block)>::default();
    for inst in flow.insts(ed) {
        ed.for_args(inst, |wide| {
            if Extension::of(ed.opcode(wide)) != Extension::None
                && let Some(&(x, home)) = extends.get(&wide)
                && let block = ed.block_of(inst)
                && block != home
                && !(ed.can.extends_operands && ed.flow.order.same_loop(block, home))
            {
                outliving.entry(x).or_insert((wide, home));
            }
        });
    }
    if outliving.is_empty() {
        return;
    }

    let reads_any = |&inst: &Inst| {
        let mut reads = false;
        ed.for_args(inst, |x| reads |= ed.uses(x) > 1 && outliving.contains_key(&x));
        reads
    };
    for inst in Vec::from_iter(flow.insts(ed).filter(reads_any)) {
        for (position, x) in ed.args(inst).into_iter().enumerate() {
            if let Some(&(wide, home)) = outliving.get(&x)
                && let block = ed.block_of(inst)
                && block != home
                && ed.is_live(inst)
                && ed.flow.dominates(home, block)
            {
                ed.fired("fold_value_into_its_extend", inst);
                // Folding would undo it.
                let truncation = Node::Unary { op: Opcode::Ireduce, x: wide };
                let narrow = ed.func.insert(inst, ed.ty(x), truncation);
                ed.set_operand(inst, position, narrow);
            }
        }
    }
}
