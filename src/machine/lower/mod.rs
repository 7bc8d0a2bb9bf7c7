//! Turns CLIF into machine code by running a target's ISLE rules.
//!
//! Blocks and instructions are visited last to first, so every use of a value is lowered before
//! its definition. By then it is known whether anyone wants the value in a register, whether its
//! load was taken over by a user, and how its users want that load extended.

mod arguments;
mod calls;
mod edges;
mod environment;
mod labels;
mod loads;
mod modes;
mod terms;
mod values;
mod wide;

use std::collections::BTreeMap;

use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::types::{I64X2, I128};
use cranelift_codegen::ir::{self, DataFlowGraph, Function, Opcode, Type, Value};
use cranelift_codegen::isa::TargetIsa;
use regalloc2::{PRegSet, RegClass};

use super::code::{Exit, Inst};
use super::{Code, Marker, Op, Reg, Target};
use crate::clif::{Graph, Node, Order, Prelude, Uses, table};
use crate::combine::Divisions;
use crate::passes::Prepared;
use crate::report::Log;
use crate::{Error, Fallback};
use loads::Loads;
pub(crate) use loads::Sinkable;
pub(crate) use terms::{Pair, Test};
pub(crate) use wide::Limb;

/// The context that lowering rules run in.
pub(crate) struct Lowering<'a, T: Target> {
    pub target: &'a T,
    isa: &'a dyn TargetIsa,
    func: &'a Function,
    order: &'a Order,
    graph: &'a Graph,
    unread: &'a EntitySet<Value>,
    divisions: &'a Divisions,
    log: &'a mut Log,
    uses: Uses,
    loads: Loads,
    code: Code<T>,
    /// The machine block of each CLIF block.
    block_index: SecondaryMap<ir::Block, u32>,
    /// The registers of each value that have been asked for.
    regs: SecondaryMap<Value, [Option<Reg>; 2]>,
    /// The register of a value, and the one that its rule left it in.
    aliases: Vec<(Reg, Reg)>,
    /// Points to this function's results on the stack.
    return_area: Option<Reg>,
    /// The address of each stack slot that is more aligned than the stack, once it is asked for.
    aligned_slots: BTreeMap<ir::StackSlot, Reg>,

    /// The instruction being lowered, and its block.
    root: ir::Inst,
    block: ir::Block,
    /// The code of the current block so far, last instruction first, and then that of the root in
    /// its true order.
    insts: Vec<Inst<T>>,
}

/// Implements the methods of [`Target`] that are the roots of these compiled rules.
macro_rules! lower_by_rules {
    ($($rules:ident)::+) => {
        fn lower(
            cx: &mut $crate::machine::Lowering<Self>,
            value: cranelift_codegen::ir::Value,
        ) -> Option<$crate::machine::Reg> {
            $($rules)::+::constructor_lower(cx, value)
        }

        fn lower_pair(
            cx: &mut $crate::machine::Lowering<Self>,
            inst: cranelift_codegen::ir::Inst,
        ) -> Option<$crate::machine::Pair> {
            $($rules)::+::constructor_lower_pair(cx, inst)
        }

        fn lower_i128(
            cx: &mut $crate::machine::Lowering<Self>,
            value: cranelift_codegen::ir::Value,
        ) -> Option<$crate::machine::Pair> {
            $($rules)::+::constructor_lower_i128(cx, value)
        }

        fn lower_limb(
            cx: &mut $crate::machine::Lowering<Self>,
            limb: $crate::machine::Limb,
            value: cranelift_codegen::ir::Value,
        ) -> Option<$crate::machine::Reg> {
            $($rules)::+::constructor_lower_limb(cx, &limb, value)
        }

        fn lower_effect(
            cx: &mut $crate::machine::Lowering<Self>,
            inst: cranelift_codegen::ir::Inst,
        ) -> Option<()> {
            $($rules)::+::constructor_lower_effect(cx, inst)
        }
    };
}
pub(crate) use lower_by_rules;

pub(crate) fn lower<T: Target>(
    target: &T,
    isa: &dyn TargetIsa,
    func: &Function,
    Prepared { order, graph, unread, divisions }: &Prepared,
    log: &mut Log,
) -> Result<Code<T>, Error> {
    log.start_lowering();
    let entry = order.blocks()[0];
    let code = Code {
        blocks: Vec::new(),
        call_conv: func.signature.call_conv,
        num_regs: 0,
        outgoing_bytes: 0,
        spill_bytes: 0,
        has_vectors: graph.has_vectors(),
        has_labels: func.dfg.values_labels.is_some(),
        written: PRegSet::empty(),
        locations: Vec::new(),
    };
    let mut cx = Lowering {
        target,
        isa,
        func,
        order,
        graph,
        unread,
        divisions,
        log,
        uses: Uses::new(&func.dfg, graph),
        loads: Loads::new(func),
        code,
        block_index: table(func.dfg.num_blocks()),
        regs: table(func.dfg.num_values()),
        aliases: Vec::with_capacity(func.dfg.num_values()),
        return_area: None,
        aligned_slots: BTreeMap::new(),
        root: func.layout.first_inst(entry).expect("a block has a terminator"),
        block: entry,
        insts: Vec::with_capacity(64),
    };
    cx.make_blocks();
    cx.prepare_return_area();
    for &block in order.blocks().iter().rev() {
        cx.lower_block(block)?;
    }
    cx.code.rename(&cx.aliases);
    Ok(cx.code)
}

impl<T: Target> Lowering<'_, T> {
    fn lower_block(&mut self, block: ir::Block) -> Result<(), Error> {
        let func = self.func;
        self.block = block;
        self.loads.enter(func, self.graph, block);
        for inst in func.layout.block_insts(block).rev() {
            debug_assert_eq!(self.graph.block_at(inst), block);
            let results = func.dfg.inst_results(inst);
            self.assign_labels(results);
            if self.is_needed(inst, results) {
                self.root = inst;
                self.emit_backwards(Self::lower_root).ok_or_else(|| self.no_rule())?;
            }
        }
        self.assign_labels(func.dfg.block_params(block));
        let index = self.block_index[block] as usize;
        if index == 0 {
            self.loads.start_root();
            self.emit_backwards(Self::align_slots);
            self.emit_backwards(Self::receive_arguments);
        } else {
            let params = func
                .dfg
                .block_params(block)
                .iter()
                .flat_map(|&param| self.regs_of(param))
                .collect();
            self.code.blocks[index].params = params;
        }
        self.code.blocks[index].insts.extend(self.insts.drain(..).rev());
        Ok(())
    }

    /// Puts what `emit` emits before the code of the block so far.
    fn emit_backwards<R>(&mut self, emit: impl FnOnce(&mut Self) -> R) -> R {
        let start = self.insts.len();
        let result = emit(self);
        self.insts[start..].reverse();
        result
    }

    fn is_needed(&self, inst: ir::Inst, results: &[Value]) -> bool {
        if results.iter().any(|&value| self.is_wanted(value)) {
            // A rule that takes over a load and still asks for its value would read memory twice.
            assert!(!self.loads.is_sunk(results[0]), "{inst} was sunk but is still used");
            return true;
        }
        self.graph.has_effect(inst) && !results.first().is_some_and(|&v| self.loads.is_sunk(v))
    }

    fn lower_root(&mut self) -> Option<()> {
        let (dfg, graph, inst) = (&self.func.dfg, self.graph, self.root);
        self.loads.start_root();
        match (graph.opcode(inst), dfg.inst_results(inst)) {
            (Opcode::Nop, _) => {}
            (Opcode::Jump, _) => self.lower_jump(),
            (Opcode::Return, _) => self.lower_return(),
            (Opcode::Call | Opcode::CallIndirect, _) => self.lower_call(),
            (Opcode::ReturnCall | Opcode::ReturnCallIndirect, _) => self.lower_tail_call(),
            (Opcode::SequencePoint, _) => self.emit_op(Op::Marker(Marker::SequencePoint)),
            (Opcode::SetPinnedReg, _) => self.lower_set_pinned(),
            (op, &[result]) if let Some(what) = environment::special(op) => {
                let reg = self.emit_op_to(RegClass::Int, |dst| Op::Get { dst, what });
                self.define(result, reg);
            }
            (Opcode::FuncAddr | Opcode::SymbolValue | Opcode::TlsValue, &[result]) => {
                let reg = self.lower_symbol()?;
                self.define(result, reg);
            }
            (_, []) => T::lower_effect(self, inst)?,
            (_, &[result]) if !self.is_wanted(result) && T::lower_effect(self, inst).is_some() => {}
            (_, &[result, ..]) if graph.ty(result) == I128 => self.lower_i128(result)?,
            (_, &[result]) => {
                let reg = T::lower(self, result)?;
                self.define(result, reg);
            }
            (_, &[first, second]) => {
                let pair = T::lower_pair(self, inst)?;
                self.define(first, pair.0);
                self.define(second, pair.1);
            }
            _ => return None,
        }
        if graph.opcode(inst) == Opcode::SelectSpectreGuard
            && let Some(barrier) = self.target.speculation_barrier()
        {
            self.emit(barrier);
        }
        Some(())
    }

    fn no_rule(&self) -> Error {
        let reason = format!("this form of `{}`", self.func.dfg.insts[self.root].opcode());
        Error::Unsupported(Fallback::at(self.func, self.root, reason))
    }

    pub fn temp(&mut self, class: RegClass) -> Reg {
        self.code.temp(class)
    }

    /// Emits a target instruction.
    pub fn emit(&mut self, inst: T::Inst) {
        self.emit_op(Op::Target(inst));
    }

    /// Emits a target instruction that writes a new register of this class.
    pub fn emit_to(&mut self, class: RegClass, inst: impl FnOnce(Reg) -> T::Inst) -> Reg {
        self.emit_op_to(class, |dst| Op::Target(inst(dst)))
    }

    fn emit_op(&mut self, op: Op<T>) {
        // A fault in a load that was taken over is still the load's fault.
        let load = self.loads.sunk().filter(|_| op.effects().accesses_memory);
        self.insts.push(Inst { op, origin: load.unwrap_or(self.root).into() });
    }

    fn emit_op_to(&mut self, class: RegClass, op: impl FnOnce(Reg) -> Op<T>) -> Reg {
        let dst = self.temp(class);
        self.emit_op(op(dst));
        dst
    }

    fn end_block(&mut self, exit: Exit<T>) {
        let block = &mut self.code.blocks[self.block_index[self.block] as usize];
        (block.exit, block.exit_origin) = (exit, self.root.into());
    }

    /// Whether folding the definition of a value into the root can pay. It cannot if that would
    /// bring work into a loop or keep operands alive out of one, or if an edge needs the value
    /// anyway: a counter and its successor would then both be live.
    fn is_within_reach(&self, value: Value, inst: ir::Inst) -> bool {
        let in_this_loop = || {
            let block = self.graph.block_at(inst);
            block == self.block || self.order.same_loop(block, self.block)
        };
        match self.graph.opcode(inst) {
            _ if inst == self.root => true,
            Opcode::Iconst | Opcode::F32const | Opcode::F64const | Opcode::Vconst => true,
            Opcode::StackAddr => true,
            // x86-64 has these only together with the narrowing that follows them.
            Opcode::FcvtToSintSat | Opcode::FcvtToUintSat | Opcode::X86Cvtt2dq
                if self.graph.ty(value) == I64X2 =>
            {
                true
            }
            // That is too long to repeat for each reader.
            Opcode::Icmp if self.func.dfg.ctrl_typevar(inst) == I128 => {
                self.single_use(value).is_some() && in_this_loop()
            }
            Opcode::Icmp | Opcode::Fcmp => in_this_loop(),
            _ => !self.uses.is_passed(value) && in_this_loop(),
        }
    }
}

impl<T: Target> Prelude for Lowering<'_, T> {
    fn dfg(&self) -> &DataFlowGraph {
        &self.func.dfg
    }

    fn fired(&mut self, rule: &'static str) {
        self.log.fired(rule, self.root);
    }

    fn single_use(&self, value: Value) -> Option<Value> {
        self.uses.sole_user(value).map(|_| value)
    }

    fn def(&self, value: Value) -> (Type, Node) {
        (self.graph.ty(value), *self.graph.node_if(value, |inst| self.is_within_reach(value, inst)))
    }

    fn value_type(&self, value: Value) -> Type {
        self.graph.ty(value)
    }
}
