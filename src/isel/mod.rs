//! Turns the IR into machine code by running a target's ISLE rules.
//!
//! Blocks and instructions are visited last to first, so every use of a value is lowered before
//! its definition. By then it is known whether anyone wants the value in a register, whether its
//! load was taken over by a user, and how its users want that load extended.

mod arguments;
mod calls;
mod constants;
mod edges;
mod environment;
mod exceptions;
mod labels;
mod loads;
mod modes;
mod terms;
mod values;
mod wide;

use std::collections::BTreeMap;

use regalloc2::RegClass;
use smallvec::SmallVec;

use crate::analysis::{Flow, Order};
use crate::ir::types::{I64X2, I128};
use crate::ir::{self, Entity, Function, Node, Opcode, Prelude, Table, Type, Value};
use crate::mir::{Code, Exit, Inst, Marker, Op, Reg, Size, Target};
use crate::report::{Failure, Log};
use crate::settings::Settings;
use constants::Constants;
use loads::Loads;
pub(crate) use loads::Sinkable;
pub(crate) use terms::{Pair, Test};
pub(crate) use wide::Limb;

/// What selection asks of a target: the roots of its ISLE rules. Each gives `None` if no rule matches.
pub(crate) trait Select: Target {
    fn lower(cx: &mut Lowering<Self>, value: Value) -> Option<Reg>;
    fn lower_pair(cx: &mut Lowering<Self>, inst: ir::Inst) -> Option<Pair>;
    fn lower_i128(cx: &mut Lowering<Self>, value: Value) -> Option<Pair>;
    fn lower_limb(cx: &mut Lowering<Self>, limb: Limb, value: Value) -> Option<Reg>;
    fn lower_effect(cx: &mut Lowering<Self>, inst: ir::Inst) -> Option<()>;
}

/// Implements [`Select`] for the target by these compiled rules.
macro_rules! select_by_rules {
    ($target:ty, $($rules:ident)::+) => {
        const _: () = {
            use $crate::ir::{Inst, Value};
            use $crate::isel::{Limb, Lowering, Pair, Select};
            use $crate::mir::Reg;

            impl Select for $target {
                fn lower(cx: &mut Lowering<Self>, value: Value) -> Option<Reg> {
                    $($rules)::+::constructor_lower(cx, value)
                }

                fn lower_pair(cx: &mut Lowering<Self>, inst: Inst) -> Option<Pair> {
                    $($rules)::+::constructor_lower_pair(cx, inst)
                }

                fn lower_i128(cx: &mut Lowering<Self>, value: Value) -> Option<Pair> {
                    $($rules)::+::constructor_lower_i128(cx, value)
                }

                fn lower_limb(cx: &mut Lowering<Self>, limb: Limb, value: Value) -> Option<Reg> {
                    $($rules)::+::constructor_lower_limb(cx, &limb, value)
                }

                fn lower_effect(cx: &mut Lowering<Self>, inst: Inst) -> Option<()> {
                    $($rules)::+::constructor_lower_effect(cx, inst)
                }
            }
        };
    };
}
pub(crate) use select_by_rules;

/// The context that lowering rules run in.
pub(crate) struct Lowering<'a, T: Select> {
    pub target: &'a T,
    settings: &'a Settings,
    func: &'a Function,
    order: &'a Order,
    log: &'a mut Log,
    loads: Loads,
    constants: Constants,
    code: Code<T>,
    /// The machine block of each block of the IR.
    block_index: Table<ir::Block, u32>,
    values: Vec<values::State>,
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

/// The function must have no aliases among its operands.
pub(crate) fn select<T: Select>(
    target: &T,
    settings: &Settings,
    func: &Function,
    flow: &Flow,
    log: &mut Log,
) -> Result<Code<T>, Failure> {
    log.start_selection();
    let code = Code {
        float_size: match (func.has_doubles, func.has_vectors()) {
            (true, _) => Size::S256,
            (_, true) => Size::S128,
            _ => Size::S64,
        },
        has_labels: func.labels.is_some(),
        ..Code::new(func.signature.call_conv, Vec::new())
    };
    let mut cx = Lowering {
        target,
        settings,
        func,
        order: &flow.order,
        log,
        loads: Loads::default(),
        constants: Constants::default(),
        code,
        block_index: Table::new(func.num_blocks()),
        values: vec![values::State::default(); func.num_values()],
        aliases: Vec::with_capacity(func.num_values()),
        return_area: None,
        aligned_slots: BTreeMap::new(),
        root: func.first_inst(func.entry_block()),
        block: func.entry_block(),
        insts: Vec::with_capacity(64),
    };
    cx.make_blocks();
    cx.note_displaced();
    cx.prepare_return_area();
    for &block in flow.blocks().iter().rev() {
        cx.lower_block(block)?;
    }
    cx.code.rename(&cx.aliases);
    Ok(cx.code)
}

impl<T: Select> Lowering<'_, T> {
    fn lower_block(&mut self, block: ir::Block) -> Result<(), Failure> {
        let func = self.func;
        self.block = block;
        for inst in func.insts_backwards(block) {
            self.assign_labels(func.results(inst));
            if self.is_needed(inst) {
                self.root = inst;
                self.emit_backwards(Self::lower_root).ok_or_else(|| self.no_rule())?;
                self.constants.note_root(inst, self.insts.len());
            }
        }
        self.assign_labels(func.params(block).iter().copied());
        let index = self.block_index[block] as usize;
        if index == 0 {
            self.loads.start_root();
            self.emit_backwards(Self::align_slots);
            self.emit_backwards(Self::receive_arguments);
        } else {
            let mut params = SmallVec::new();
            func.params(block).iter().for_each(|&param| self.push_regs(param, &mut params));
            self.code.blocks[index].params = params;
        }
        self.code.blocks[index].insts = self.with_constants().ok_or_else(|| self.no_rule())?;
        Ok(())
    }

    /// Puts what `emit` emits before the code of the block so far.
    fn emit_backwards<R>(&mut self, emit: impl FnOnce(&mut Self) -> R) -> R {
        let start = self.insts.len();
        let result = emit(self);
        self.insts[start..].reverse();
        result
    }

    #[inline]
    fn is_needed(&self, inst: ir::Inst) -> bool {
        if self.func.results(inst).any(|value| self.is_wanted(value)) {
            // A rule that takes over a load and still asks for its value would read memory twice.
            assert!(!self.is_sunk(inst), "{inst:?} was sunk but is still used");
            return true;
        }
        self.func.has_effect(inst) && !self.is_sunk(inst)
    }

    fn lower_root(&mut self) -> Option<()> {
        let (func, inst) = (self.func, self.root);
        self.loads.start_root();
        match (func.opcode(inst), func.results(inst).len()) {
            (Opcode::Jump, _) => self.lower_jump(),
            (Opcode::Return, _) => self.lower_return(),
            (Opcode::Call | Opcode::CallIndirect, _) => self.lower_call(),
            (Opcode::ReturnCall | Opcode::ReturnCallIndirect, _) => self.lower_tail_call(),
            (Opcode::TryCall | Opcode::TryCallIndirect, _) => self.lower_try_call(),
            // The call defines it.
            (Opcode::Arrival, _) => {}
            (Opcode::InterruptPoll, _) => self.lower_poll(),
            (Opcode::SequencePoint, _) => self.emit_op(Op::Marker(Marker::SequencePoint)),
            (Opcode::SetPinnedReg, _) => self.lower_set_pinned(),
            (op, 1) if let Some(what) = environment::special(func, inst, op) => {
                let reg = self.emit_op_to(RegClass::Int, |dst| Op::Get { dst, what });
                self.define(inst, reg);
            }
            (Opcode::FuncAddr | Opcode::SymbolValue | Opcode::TlsValue, _) => {
                let reg = self.lower_symbol()?;
                self.define(inst, reg);
            }
            (_, 0) => T::lower_effect(self, inst)?,
            (_, 1) if !self.is_wanted(inst) && T::lower_effect(self, inst).is_some() => {}
            _ if func.ty(inst) == I128 => self.lower_i128(inst)?,
            (_, 1) => {
                let reg = T::lower(self, inst)?;
                self.define(inst, reg);
            }
            _ => {
                let Pair(first, second) = T::lower_pair(self, inst)?;
                self.define(inst, first);
                self.define_second(second);
            }
        }
        if func.opcode(inst) == Opcode::SelectSpectreGuard
            && let Some(barrier) = self.target.speculation_barrier()
        {
            self.emit(barrier);
        }
        Some(())
    }

    fn no_rule(&self) -> Failure {
        let reason = format!("this form of `{}`", self.func.opcode(self.root));
        Failure::Unsupported { reason, origin: Some(self.func.origin(self.root).index()) }
    }

    /// Whether the instruction being lowered makes a vector of 256 bits.
    pub fn makes_double(&self) -> bool {
        self.func.ty(self.root).is_double()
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
    #[inline]
    fn is_within_reach(&self, value: Value) -> bool {
        let in_this_loop = || {
            let block = self.func.block_of(value);
            block == self.block || self.order.same_loop(block, self.block)
        };
        match self.func.opcode(value) {
            _ if value == self.root => true,
            Opcode::Iconst | Opcode::F16const | Opcode::F32const | Opcode::F64const => true,
            Opcode::Vconst | Opcode::StackAddr => true,
            Opcode::Nop => false,
            // These are not done again, but may show that an index needs no clamp.
            Opcode::Load | Opcode::Band | Opcode::Uextend
                if self.func.opcode(self.root) == Opcode::BrTable =>
            {
                true
            }
            // x86-64 has these only together with the narrowing that follows them.
            Opcode::FcvtToSintSat | Opcode::FcvtToUintSat | Opcode::X86Cvtt2dq
                if self.func.ty(value) == I64X2 =>
            {
                true
            }
            // That is too long to repeat for each reader.
            Opcode::Icmp if matches!(self.func.node(value), Node::Icmp { x, .. } if self.func.ty(x) == I128) => {
                self.single_use(value).is_some() && in_this_loop()
            }
            Opcode::Icmp | Opcode::Fcmp => in_this_loop(),
            _ => !self.state(value).is_passed && in_this_loop(),
        }
    }
}

impl<T: Select> Prelude for Lowering<'_, T> {
    #[inline]
    fn func(&self) -> &Function {
        self.func
    }

    #[inline]
    fn fired(&mut self, rule: &'static str) {
        if self.log.explains() {
            self.log.fired(rule, self.root.index(), self.func.origin(self.root).index());
        }
    }

    #[inline]
    fn single_use(&self, value: Value) -> Option<Value> {
        (self.func.uses(value) == 1).then_some(value)
    }

    #[inline]
    fn def(&self, value: Value) -> (Type, Node) {
        (self.func.ty(value), *self.func.node_if(value, self.is_within_reach(value)))
    }
}
