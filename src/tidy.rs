//! Removes the instructions and block parameters that nothing with an effect depends on, even where
//! they keep each other alive around a loop.

use cranelift_codegen::ir::Inst;

use crate::clif::Editor;
use crate::facts::Demand;

pub(crate) fn remove_unused(ed: &mut Editor, demand: &Demand) {
    let flow = ed.flow;
    ed.log.because(crate::report::UNUSED);
    for &block in flow.order.blocks() {
        for position in (0..ed.func.dfg.num_block_params(block)).rev() {
            let param = ed.func.dfg.block_params(block)[position];
            if !demand.is_used(param) && flow.may_change_params(block) {
                ed.remove_param(block, position);
            }
        }
    }
    // Only what has no use left may go: a parameter that had to stay still needs its arguments.
    let dfg = &ed.func.dfg;
    let is_unused = |&inst: &Inst| match ed.result(inst) {
        Some(result) => !demand.is_used(result),
        None => !dfg.inst_results(inst).iter().any(|&value| demand.is_used(value)),
    };
    let unused: Vec<_> =
        ed.insts().filter(|&inst| !ed.has_effect(inst)).filter(is_unused).collect();
    for inst in unused.into_iter().rev() {
        if ed.is_live(inst) && ed.func.dfg.inst_results(inst).iter().all(|&v| ed.uses(v) == 0) {
            ed.log.removed(inst);
            ed.remove(inst);
        }
    }
}
