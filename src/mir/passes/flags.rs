//! Drops a comparison whose answer the flags still hold.
//!
//! Registers are in SSA form here, so an equal instruction compares the same values. What the
//! allocator inserts later leaves the flags alone.

use crate::mir::{Code, Exit, Op, Target};

pub(crate) fn reuse_flags<T: Target>(code: &mut Code<T>) {
    // A successor of a conditional branch has no other predecessor, so it inherits the flags.
    let mut on_entry = vec![None; code.blocks.len()];
    for (index, block) in code.blocks.iter_mut().enumerate() {
        let mut current = on_entry[index];
        block.insts.retain(|inst| {
            let effects = inst.op.effects();
            match inst.op {
                Op::Target(compare) if effects.only_compares => {
                    return current.replace(compare) != Some(compare);
                }
                _ if effects.writes_flags => current = None,
                _ => {}
            }
            true
        });
        if let Exit::Branch(_) = block.exit {
            block.succs.iter().for_each(|&succ| on_entry[succ as usize] = current);
        }
    }
}
