//! Which calls are worth inlining, and how far a function may grow by it.

use std::cmp::Reverse;

use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::{Function, Inst, Opcode};
use cranelift_codegen::loop_analysis::LoopAnalysis;

use super::{Body, Goal, Verdict, cranelift_codegen, instructions};

/// What a call costs beside its arguments and results: itself, the return, and a frame or the
/// registers that it clobbers.
const CALL_COST: usize = 4;
/// How much more than the call a body may cost outside a loop, or if it has a loop itself, beside
/// which a call is little.
const ALLOWANCE: usize = 24;
/// The same in a loop, where invariants and loads can then be hoisted too.
const ALLOWANCE_IN_LOOP: usize = 100;
/// What an argument adds to that if it is a constant or a stack slot, either of which may fold away.
const KNOWN_ARGUMENT: usize = 8;

/// How many instructions of any kind a callee may have.
const MAX_CALLEE_LENGTH: usize = 400;
/// A caller may gain as many instructions as it has, and so many more. That keeps the work on a
/// batch linear.
const MAX_EXTRA_LENGTH: usize = 800;
/// How many bytes of stack slots a caller may gain. It holds them through all its other calls.
const MAX_EXTRA_FRAME: u64 = 512;

const TOO_LARGE: &str = "the callee is too large";

/// What a body would bring to a caller.
pub(super) struct Summary {
    /// About how many machine instructions it takes.
    cost: usize,
    length: usize,
    frame: u64,
    loops: bool,
    pub calls: bool,
}

impl Summary {
    pub fn of(func: &Function) -> Verdict<Self> {
        let length = instructions(func).map(|inst| 1 + successors(func, inst)).sum();
        if length > MAX_CALLEE_LENGTH {
            return Err(TOO_LARGE);
        }
        let slots = func.sized_stack_slots.values();
        Ok(Self {
            cost: instructions(func).map(|inst| cost(func, inst)).sum(),
            length,
            frame: slots.map(|slot| u64::from(slot.size.max(1)).next_multiple_of(16)).sum(),
            loops: loops(func).1.loops().next().is_some(),
            calls: instructions(func).any(|inst| func.dfg.insts[inst].opcode().is_call()),
        })
    }
}

fn successors(func: &Function, inst: Inst) -> usize {
    let dfg = &func.dfg;
    dfg.insts[inst].branch_destination(&dfg.jump_tables, &dfg.exception_tables).len()
}

fn is_known(op: Opcode) -> bool {
    use Opcode::{F32const, F64const, Iconst, StackAddr};
    matches!(op, Iconst | F32const | F64const | StackAddr)
}

fn cost(func: &Function, inst: Inst) -> usize {
    use Opcode::{BrTable, Ireduce, Jump, Nop, Return};
    match func.dfg.insts[inst].opcode() {
        Jump | Return | Nop | Ireduce => 0,
        BrTable => CALL_COST + successors(func, inst),
        op if op.is_call() => {
            CALL_COST + func.dfg.inst_args(inst).len() + func.dfg.inst_results(inst).len()
        }
        op => usize::from(!is_known(op)),
    }
}

fn loops(func: &Function) -> (DominatorTree, LoopAnalysis) {
    let graph = ControlFlowGraph::with_function(func);
    let (dominators, mut loops) = (DominatorTree::with_function(func, &graph), LoopAnalysis::new());
    loops.compute(func, &graph, &dominators);
    (dominators, loops)
}

/// Declines those of the legal calls that do not pay. The deepest in loops have the first claim on
/// the room that there is, and of those the shortest.
pub(super) fn choose(caller: &Function, sites: &mut [(Inst, Verdict<(usize, &Body)>)], goal: Goal) {
    if sites.iter().all(|(_, site)| site.is_err()) {
        return;
    }
    let (dominators, loops) = loops(caller);
    let mut wanted = Vec::new();
    for (call, site) in sites {
        let Ok((_, Body { summary, .. })) = *site else { continue };
        let block = caller.layout.inst_block(*call).expect("it was found in the layout");
        let (depth, is_cold) = (loops.loop_level(block).level(), caller.is_effectively_cold(block));
        let allowance = match goal {
            Goal::Stress => usize::MAX,
            _ if goal == Goal::Size || is_cold => 0,
            _ if depth > 0 && !summary.loops => ALLOWANCE_IN_LOOP + bonus(caller, *call),
            _ => ALLOWANCE + bonus(caller, *call),
        };
        if !dominators.is_reachable(block) {
            *site = Err("the call is never reached");
        } else if summary.cost.saturating_sub(cost(caller, *call)) <= allowance {
            wanted.push((site, summary, if is_cold { 0 } else { 1 + depth }));
        } else {
            *site = Err(if is_cold { "the call is cold" } else { TOO_LARGE });
        }
    }

    wanted.sort_by_key(|&(_, summary, heat)| (Reverse(heat), summary.length));
    let (mut length, mut frame) =
        (instructions(caller).count() + MAX_EXTRA_LENGTH, MAX_EXTRA_FRAME);
    for (site, summary, _) in wanted {
        match (length.checked_sub(summary.length), frame.checked_sub(summary.frame)) {
            (Some(instructions), Some(bytes)) => (length, frame) = (instructions, bytes),
            (None, _) => *site = Err("the caller has grown enough"),
            (_, None) => *site = Err("the callee's stack slots would make the frame too large"),
        }
    }
}

fn bonus(caller: &Function, call: Inst) -> usize {
    let dfg = &caller.dfg;
    let args = dfg.inst_variable_args(call).iter();
    let definitions = args.filter_map(|&arg| dfg.value_def(dfg.resolve_aliases(arg)).inst());
    KNOWN_ARGUMENT * definitions.filter(|&inst| is_known(dfg.insts[inst].opcode())).count()
}
