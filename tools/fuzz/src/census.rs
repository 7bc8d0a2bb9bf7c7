//! Which of an optimizer's opportunities and pitfalls a generated function holds.
//!
//! This reads the finished function, so it shows what the generator reaches and not what it means to.

use std::collections::{BTreeSet, HashMap, HashSet};

use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::{Block, BlockArg, Function, Inst, InstructionData, Opcode, Value};
use cranelift_codegen::loop_analysis::LoopAnalysis;
use extfold_harness::Routine;

use crate::case::{Case, instructions};
use crate::interpret::{Nans, is_arithmetic};

macro_rules! features {
    ($($name:ident = $text:literal,)*) => {
        /// Something that a function may hold.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Feature {
            $(#[doc = $text] $name,)*
        }

        impl Feature {
            /// Every feature, with its description.
            pub const ALL: &[(Self, &str)] = &[$((Self::$name, $text)),*];
        }
    };
}

features! {
    ConstantOperands = "an operation on scalar constants alone",
    ConstantVectors = "an operation on vector constants alone",
    TwinOperands = "an integer operation with one value as both operands",
    ConstantChain = "an operation with a constant on the result of another",
    ConstantDivisor = "a division or remainder by a constant",
    RotateOrSwap = "a rotate or a byte swap",
    Shuffle = "a shuffle",
    NarrowVector = "a vector of under 128 bits",
    RepeatedOperation = "a repeated pure operation",
    RepeatedTrap = "a repeated trapping operation",
    RepeatedCondition = "a condition that is tested twice",
    Reload = "a load after a load of the same address",
    LoadAfterStore = "a load after a store to the same address",
    StoreAfterStore = "a store after a store to the same address",
    Invariant = "an operation or a load whose operands are from outside its loop",
    TrivialParameter = "a block parameter that has one value on several edges",
    ConstantBranch = "a branch or a guard on a constant",
    Unreachable = "an unreachable block",
    EndlessLoop = "a loop that only a trap leaves",
    Region = "an alias region",
    Movable = "`can_move` without `readonly`",
    MovableReadonly = "`can_move` with `readonly`",
    AlignedSlot = "a stack slot aligned to more than 16",
    StackLimit = "a stack limit",
    CanonicalNan = "float arithmetic with canonical NaNs",
    Catch = "a handler for what it or its callee throws",
    MovedObject = "a stack map, and a collection",
}

pub fn features(case: &Case) -> BTreeSet<Feature> {
    let func = case.main();
    let cfg = ControlFlowGraph::with_function(func);
    let (tree, mut loops) = (DominatorTree::with_function(func, &cfg), LoopAnalysis::new());
    loops.compute(func, &cfg, &tree);
    let mut census = Census { func, cfg, tree, loops, found: BTreeSet::new() };
    census.note(Feature::StackLimit, func.stack_limit.is_some());
    census.note(Feature::AlignedSlot, case.realigns());
    census
        .note(Feature::Catch, case.calls(Routine::Throw) && !func.dfg.exception_tables.is_empty());
    let has_map = instructions(func).any(|inst| func.dfg.user_stack_map_entries(inst).is_some());
    census.note(Feature::MovedObject, has_map && case.calls(Routine::Collect));
    let computes = instructions(func).any(|inst| is_arithmetic(func.dfg.insts[inst].opcode()));
    census.note(Feature::CanonicalNan, computes && case.nans == Nans::Canonical);
    instructions(func).for_each(|inst| census.operation(inst));
    func.layout.blocks().for_each(|block| census.block(block));
    census.repetitions();
    census.endless_loops();
    census.found
}

struct Census<'a> {
    func: &'a Function,
    cfg: ControlFlowGraph,
    tree: DominatorTree,
    loops: LoopAnalysis,
    found: BTreeSet<Feature>,
}

impl Census<'_> {
    fn note(&mut self, feature: Feature, holds: bool) {
        self.found.extend(holds.then_some(feature));
    }

    fn is_constant(&self, value: Value) -> bool {
        use Opcode::*;
        let op =
            self.func.dfg.value_def(value).inst().map(|inst| self.func.dfg.insts[inst].opcode());
        matches!(op, Some(Iconst | F32const | F64const | Vconst))
    }

    fn has_one_constant(&self, inst: Inst) -> bool {
        matches!(*self.func.dfg.inst_args(inst), [x, y] if !self.is_constant(x) && self.is_constant(y))
    }

    fn operation(&mut self, inst: Inst) {
        use {Feature::*, Opcode::*};
        let (dfg, layout) = (&self.func.dfg, &self.func.layout);
        let (op, args) = (dfg.insts[inst].opcode(), dfg.inst_args(inst));
        if let Some(flags) = dfg.insts[inst].memflags_data(dfg) {
            self.note(Region, flags.alias_region().is_some());
            self.note(if flags.readonly() { MovableReadonly } else { Movable }, flags.can_move());
        }
        let Some(&first) = args.first().filter(|_| !op.is_call() && !op.can_store()) else {
            return;
        };
        let (ty, all_constant) = (dfg.value_type(first), args.iter().all(|&x| self.is_constant(x)));
        if dfg.inst_results(inst).is_empty() {
            return self.note(ConstantBranch, all_constant && !op.is_return());
        }
        let folds = all_constant && !op.can_load();
        self.note(if ty.is_vector() { ConstantVectors } else { ConstantOperands }, folds);
        self.note(TwinOperands, ty.is_int() && !all_constant && args == [first; 2]);
        let inner = dfg.value_def(first).inst().filter(|&inner| self.has_one_constant(inner));
        let chains = inner.is_some_and(|inner| dfg.insts[inner].opcode() == op);
        self.note(ConstantChain, chains && self.has_one_constant(inst));
        let divides = matches!(op, Udiv | Sdiv | Urem | Srem);
        self.note(ConstantDivisor, divides && self.has_one_constant(inst));
        self.note(RotateOrSwap, matches!(op, Rotl | Rotr | Bswap));
        self.note(Feature::Shuffle, op == Opcode::Shuffle);
        self.note(NarrowVector, ty.is_vector() && ty.bits() < 128);

        let block = |inst| layout.inst_block(inst).expect("it is placed");
        if let Some(own) = self.loops.innermost_loop(block(inst)) {
            let is_outside = |&value: &Value| {
                let def = dfg.value_def(value);
                let at = def.inst().map_or_else(|| def.unwrap_block(), block);
                self.is_constant(value) || !self.loops.is_in_loop(at, own)
            };
            self.note(Invariant, !folds && args.iter().all(is_outside));
        }
    }

    fn block(&mut self, block: Block) {
        let dfg = &self.func.dfg;
        self.note(Feature::Unreachable, !self.tree.is_reachable(block));
        let edges = self.cfg.pred_iter(block).flat_map(|from| {
            dfg.insts[from.inst].branch_destination(&dfg.jump_tables, &dfg.exception_tables)
        });
        let edges = edges.filter(|edge| edge.block(&dfg.value_lists) == block);
        let edges = Vec::from_iter(edges.map(|edge| Vec::from_iter(edge.args(&dfg.value_lists))));
        for (index, &param) in dfg.block_params(block).iter().enumerate() {
            let others = edges.iter().map(|args| args[index]);
            let others = HashSet::<_>::from_iter(others.filter(|&it| it != BlockArg::Value(param)));
            let is_one = others.len() == 1 && others.iter().all(|it| it.as_value().is_some());
            self.note(Feature::TrivialParameter, edges.len() > 1 && is_one);
        }
    }

    /// Pairs of instructions with the same operands, of which one dominates the other.
    fn repetitions(&mut self) {
        use {Feature::*, Opcode::*};
        #[derive(PartialEq, Eq, Hash)]
        enum Key {
            Address(Value, i32),
            Condition(Value),
            Operation(InstructionData),
        }
        let func = self.func;
        let mut latest = HashMap::new();
        for inst in instructions(func) {
            let (data, args) = (func.dfg.insts[inst], func.dfg.inst_args(inst));
            let op = data.opcode();
            let key = match data {
                InstructionData::Load { arg, offset, .. }
                | InstructionData::Store { args: [_, arg], offset, .. } => {
                    Key::Address(arg, offset.into())
                }
                _ if matches!(op, Brif | Trapz | Trapnz) => Key::Condition(args[0]),
                _ if args.is_empty() || op.other_side_effects() || op.is_terminator() => continue,
                _ => Key::Operation(data),
            };
            let is_condition = matches!(key, Key::Condition(_));
            let Some(earlier) = latest.insert(key, inst) else { continue };
            let feature = match (func.dfg.insts[earlier].opcode().can_store(), op.can_store()) {
                _ if is_condition => RepeatedCondition,
                (true, true) => StoreAfterStore,
                (true, false) => LoadAfterStore,
                (false, true) => continue,
                _ if op.can_load() => Reload,
                _ if op.can_trap() => RepeatedTrap,
                _ => RepeatedOperation,
            };
            self.note(feature, self.tree.dominates(earlier, inst, &func.layout));
        }
    }

    fn endless_loops(&mut self) {
        let blocks = || self.func.layout.blocks();
        let ends = blocks().filter(|&block| self.cfg.succ_iter(block).next().is_none());
        let mut pending = Vec::from_iter(ends);
        let mut ending = HashSet::<Block>::from_iter(pending.iter().copied());
        while let Some(block) = pending.pop() {
            let before = self.cfg.pred_iter(block).map(|from| from.block);
            pending.extend(before.filter(|&from| ending.insert(from)));
        }
        let found = blocks().any(|block| self.tree.is_reachable(block) && !ending.contains(&block));
        self.note(Feature::EndlessLoop, found);
    }
}
