//! Changes the parameters of blocks, and the arguments that edges pass to them.

use cranelift_codegen::ir::{Block, BlockArg, BlockCall, Type, Value, ValueListPool};

use super::Editor;
use crate::clif::Edge;

impl Editor<'_> {
    fn edit_arguments(
        &mut self,
        edge: Edge,
        edit: impl FnOnce(&mut BlockCall, &mut ValueListPool),
    ) {
        let dfg = &mut self.func.dfg;
        let calls = dfg.insts[edge.branch]
            .branch_destination_mut(&mut dfg.jump_tables, &mut dfg.exception_tables);
        let call = &mut calls[edge.position as usize];
        // A branch that became a jump still names the same list, and Cranelift reads it again.
        if self.unshared.insert((edge.branch, edge.position)) {
            *call = call.deep_clone(&mut dfg.value_lists);
        }
        edit(call, &mut dfg.value_lists);
    }

    /// Passes `value` to parameter `position` on the edge, or with `None` drops that argument.
    pub fn set_argument(&mut self, edge: Edge, position: usize, value: Option<Value>) {
        let old = edge.argument(&self.func.dfg, position);
        let value = value.map(|value| self.resolve(value));
        value.into_iter().for_each(|value| self.hold(value));
        self.edit_arguments(edge, |call, pool| match value {
            Some(value) => {
                let mut next = 0..;
                call.update_args(pool, |arg| {
                    if next.next() == Some(position) { BlockArg::Value(value) } else { arg }
                });
            }
            None => call.remove(position, pool),
        });
        self.release(old.into_iter().collect());
    }

    pub fn append_argument(&mut self, edge: Edge, value: Value) {
        let value = self.resolve(value);
        self.hold(value);
        self.edit_arguments(edge, |call, pool| call.append_argument(value, pool));
    }

    /// Each edge into the block must then be given an argument for it.
    pub fn append_param(&mut self, block: Block, ty: Type) -> Value {
        let param = self.func.dfg.append_block_param(block, ty);
        self.graph.grow(&self.func.dfg);
        self.graph.define_param(param, block, ty);
        param
    }

    /// A parameter of another type in the place of this one, whose uses and arguments must follow.
    pub fn replace_param(&mut self, old: Value, ty: Type) -> Value {
        let param = self.func.dfg.replace_block_param(old, ty);
        self.graph.grow(&self.func.dfg);
        self.graph.define_param(param, self.graph.block_of(old), ty);
        param
    }

    /// Removes a parameter and its arguments. Any uses must be given to another value.
    pub fn remove_param(&mut self, block: Block, position: usize) {
        for &edge in self.flow.incoming(block) {
            self.set_argument(edge, position, None);
        }
        let param = self.func.dfg.block_params(block)[position];
        self.func.dfg.remove_block_param(param);
    }
}
