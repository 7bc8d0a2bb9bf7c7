//! Finds how far up a `can_move` load may go.
//!
//! The flag lets it go wherever its address is known. A parameter or an impure instruction in that
//! address thus keeps it below the checks that come before them. A fold or a pass may later put an
//! earlier value in their place, for which nothing was promised. So this is read from the input, and
//! only a load whose address is known on entry keeps the flag.

use cranelift_codegen::ir::{self as clif, ValueDef};
use smallvec::{SmallVec, smallvec};

use super::{Importer, cranelift_codegen};
use crate::ir::{Block, Inst, Node, Type, Value};

/// How many values of an address are looked at. If it has more, the load stays where it is.
const MAX_VALUES: usize = 64;

impl Importer<'_, '_> {
    /// Makes `node`, a pure load that stands for `load`.
    pub(super) fn movable_load(
        &mut self,
        load: clif::Inst,
        at: Inst,
        ty: Type,
        mut node: Node,
    ) -> Value {
        let Some(anchor) = self.anchor(load, self.ed.block_of(at)) else {
            return self.ed.make(at, ty, node);
        };
        if let Node::Load { access, .. } | Node::LoadLanes { access, .. } = &mut node {
            access.flags = access.flags.with_can_move(false);
        }
        let value = self.ed.make(at, ty, node);
        self.ed.anchors.insert(value, anchor);
        value
    }

    /// The last block that the address depends on, unless it follows from constants and the
    /// function's parameters.
    fn anchor(&self, load: clif::Inst, here: Block) -> Option<Block> {
        let (dfg, layout) = (&self.source.dfg, &self.source.layout);
        let mut pending: SmallVec<[_; 8]> = smallvec![dfg.inst_args(load)[0]];
        let mut anchor = None;
        for _ in 0..MAX_VALUES {
            let Some(value) = pending.pop() else { return anchor };
            let block = match dfg.value_def(value) {
                ValueDef::Param(block, _) if layout.entry_block() == Some(block) => continue,
                ValueDef::Param(block, _) => block,
                ValueDef::Result(inst, _) if self.follows_from_operands(inst) => {
                    pending.extend_from_slice(dfg.inst_args(inst));
                    continue;
                }
                def => layout.inst_block(def.unwrap_inst()).expect("it comes before its use"),
            };
            let home = self.outline.home(block);
            if anchor.is_none_or(|it| self.ed.flow.dominates(it, home)) {
                anchor = Some(home);
            }
        }
        Some(here)
    }

    fn follows_from_operands(&self, inst: clif::Inst) -> bool {
        let data = &self.source.dfg.insts[inst];
        let op = data.opcode();
        let flags = || data.memflags().map(|flags| self.source.dfg.mem_flags[flags]);
        !(op.is_call() || op.can_trap() || op.can_store() || op.other_side_effects())
            && (!op.can_load()
                || flags().is_some_and(|it| it.notrap() && it.readonly() && it.can_move()))
    }
}
