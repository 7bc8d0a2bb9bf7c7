//! Removes the block parameters that nothing with an effect depends on, even where they keep each
//! other alive around a loop, and with them what only they needed.

use smallvec::SmallVec;

use super::Editor;
use crate::analysis::facts::Demand;

pub(crate) fn tidy(ed: &mut Editor) {
    let (flow, demand) = (ed.flow.clone(), Demand::new(ed, &ed.flow, true));
    ed.log.because(crate::report::UNUSED);
    for &block in flow.blocks() {
        let mut unused = SmallVec::<[_; 8]>::from_slice(ed.params(block));
        unused.retain(|&mut param| !demand.is_used(param));
        if !unused.is_empty() {
            unused.into_iter().for_each(|param| ed.retire(param));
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
