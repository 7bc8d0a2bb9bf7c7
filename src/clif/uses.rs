//! Who uses each value.

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{DataFlowGraph, Inst, InstructionData, Value};
use cranelift_codegen::packed_option::PackedOption;

use super::{Graph, table};

/// The uses of every value of a function, counted once. A use by a dead instruction counts too.
pub(crate) struct Uses(SecondaryMap<Value, Summary>);

#[derive(Clone, Copy, Default)]
struct Summary {
    last: PackedOption<Inst>,
    several: bool,
    passed: bool,
    displaced: bool,
}

impl Uses {
    pub fn new(dfg: &DataFlowGraph, graph: &Graph) -> Self {
        let mut uses: SecondaryMap<Value, Summary> = table(dfg.num_values());
        for inst in graph.insts() {
            let (op, node) = (graph.opcode(inst), graph.node_at(inst));
            node.for_operands(dfg, inst, |value| {
                let summary = &mut uses[value];
                summary.several = summary.last.is_some();
                summary.last = inst.into();
            });
            if op.is_branch() {
                let args = dfg.inst_values(inst).skip(dfg.inst_args(inst).len());
                args.for_each(|value| uses[value].passed = true);
            }
            if let InstructionData::Load { arg: addr, offset, .. }
            | InstructionData::Store { args: [_, addr], offset, .. } = dfg.insts[inst]
            {
                uses[addr].displaced |= i32::from(offset) != 0;
            }
        }
        Self(uses)
    }

    /// The instruction that uses the value, if there is just the one use.
    pub fn sole_user(&self, value: Value) -> Option<Inst> {
        let summary = self.0[value];
        summary.last.expand().filter(|_| !summary.several)
    }

    /// Whether some branch passes the value to a block.
    pub fn is_passed(&self, value: Value) -> bool {
        self.0[value].passed
    }

    /// Whether some load or store adds an offset to the value.
    pub fn is_displaced(&self, value: Value) -> bool {
        self.0[value].displaced
    }
}
