//! Removes the block parameters that nothing with an effect depends on, even where they keep each
//! other alive around a loop, and with them what only they needed.

use super::Editor;
use crate::analysis::facts::Demand;

pub(crate) fn tidy(ed: &mut Editor) {
    let (flow, demand) = (ed.flow.clone(), Demand::new(ed, &ed.flow, true));
    ed.log.because(crate::report::UNUSED);
    for &block in flow.blocks() {
        let unused = |ed: &Editor, position| !demand.is_used(ed.params(block)[position]);
        let positions = 0..ed.params(block).len();
        if positions.clone().any(|position| unused(ed, position)) {
            for position in positions {
                if unused(ed, position) {
                    ed.func.retire(ed.params(block)[position]);
                }
            }
            ed.compact_params(block);
        }
    }
    for &inst in demand.unused() {
        if ed.is_dead(inst) {
            ed.remove(inst);
        }
    }
    ed.demand = Some(demand);
}
