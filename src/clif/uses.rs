//! Who uses each value.

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Function, Inst, InstructionData, Value};
use cranelift_codegen::packed_option::PackedOption;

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
    pub fn new(func: &Function) -> Self {
        let dfg = &func.dfg;
        let mut uses = SecondaryMap::<Value, Summary>::new();
        uses.resize(dfg.num_values());
        for inst in func.layout.blocks().flat_map(|block| func.layout.block_insts(block)) {
            let operands = dfg.inst_args(inst).len();
            for (position, value) in dfg.inst_values(inst).enumerate() {
                let summary = &mut uses[value];
                summary.several = summary.last.is_some();
                summary.last = inst.into();
                summary.passed |= position >= operands;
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
