//! Makes a failing case small, one edit at a time.
//!
//! An edit is kept if the function still verifies, the call is still defined and keeps its
//! promises, and the finding is of the same kind.

use anyhow::Result;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::types::{F16, F128, I128};
use cranelift_codegen::ir::{
    Function, Inst, InstBuilder, InstructionData, Opcode, Value, ValueDef,
};
use cranelift_codegen::{Context, verify_function};

use crate::case::{Case, Trial, instructions};
use crate::check::{Finding, Kind, check};
use crate::generate::constant;
use crate::interpret::{bits, interpret};
use crate::settings::Settings;
use crate::{Tally, promise};

#[derive(Clone, Copy)]
enum Edit {
    /// Removes the instruction. Constants stand for its results, with the values that they last had.
    Remove,
    /// Replaces the instruction by this operand.
    Bypass(usize),
    /// Replaces the branch by a jump to this successor.
    Jump(usize),
}

const EDITS: [Edit; 6] =
    [Edit::Remove, Edit::Jump(0), Edit::Jump(1), Edit::Bypass(0), Edit::Bypass(1), Edit::Bypass(2)];

pub fn shrink(case: &Case, settings: &Settings, mut finding: Finding) -> Result<(Case, Finding)> {
    let mut case = case.clone();
    case.trials = Vec::from_iter(case.trials.get(finding.trial).cloned());
    finding.trial = 0;
    let mut adopt = |case: &mut Case, mut candidate: Case| -> Result<bool> {
        if verify_function(candidate.main(), &*settings.isa).is_err()
            || !revise(&mut candidate, finding.kind)
        {
            return Ok(false);
        }
        let found = check(&[(&candidate, settings)], &mut Tally::default())?.remove(0);
        let Some(found) = found.filter(|found| found.kind == finding.kind) else {
            return Ok(false);
        };
        (*case, finding) = (candidate, found);
        Ok(true)
    };

    let mut progress = true;
    while std::mem::take(&mut progress) {
        for inst in Vec::from_iter(instructions(case.main())).into_iter().rev() {
            for edit in EDITS {
                if let Some(candidate) = apply(&case, inst, edit, settings) {
                    progress |= adopt(&mut case, candidate)?;
                }
            }
        }
    }
    for hint in case.hints.clone() {
        let mut candidate = case.clone();
        candidate.hints.retain(|&other| other != hint);
        adopt(&mut case, candidate)?;
    }
    let alone = Case { functions: vec![case.main().clone()], ..case.clone() };
    let dfg = &case.main().dfg;
    let names_function = |inst: Inst| {
        matches!(
            dfg.insts[inst],
            InstructionData::Call { .. }
                | InstructionData::TryCall { .. }
                | InstructionData::FuncAddr { .. }
        )
    };
    if !instructions(case.main()).any(names_function) {
        adopt(&mut case, alone)?;
    }
    Ok((case, finding))
}

/// Works out anew what the call must do, and says whether the case is still a fair test.
fn revise(case: &mut Case, kind: Kind) -> bool {
    if kind == Kind::Compile {
        case.trials.clear();
        return true;
    }
    let args = case.trials[0].args.clone();
    let (Ok(expected), trace) = interpret(&case.functions, &args, case.nans) else { return false };
    case.trials[0] = Trial { args, expected };
    promise::hold(case, &case.trials[0].args, &trace)
}

fn apply(case: &Case, inst: Inst, edit: Edit, settings: &Settings) -> Option<Case> {
    case.main().layout.inst_block(inst)?;
    let mut edited = case.clone();
    let func = &mut edited.functions[0];
    let (op, results) = (func.dfg.insts[inst].opcode(), func.dfg.inst_results(inst).to_vec());
    let is_constant = func.dfg.inst_args(inst).is_empty() && !op.is_call();
    let is_wide = |&value: &Value| matches!(func.dfg.value_type(value), I128 | F16 | F128);
    let replacements = match edit {
        Edit::Remove if op.is_terminator() || is_constant || results.iter().any(is_wide) => {
            return None;
        }
        Edit::Remove => {
            let trace = case
                .trials
                .first()
                .map(|trial| interpret(&case.functions, &trial.args, case.nans).1);
            let mut cursor = FuncCursor::new(func).at_inst(inst);
            Vec::from_iter(results.iter().map(|&result| {
                let last = trace
                    .as_ref()
                    .and_then(|trace| trace.values.get(result.as_u32() as usize)?.as_ref());
                let ty = cursor.func.dfg.value_type(result);
                constant(cursor.ins(), ty, last.map_or(0, bits))
            }))
        }
        Edit::Bypass(index) => {
            let (&[result], &arg) = (&results[..], func.dfg.inst_args(inst).get(index)?) else {
                return None;
            };
            // The interpreter cannot know where the stack is, so its addresses must not become data.
            let leaks = is_stack_address(func, arg) && !is_stack_address(func, result);
            (func.dfg.value_type(result) == func.dfg.value_type(arg) && !leaks)
                .then(|| vec![arg])?
        }
        Edit::Jump(index) => {
            let dfg = &func.dfg;
            let targets =
                dfg.insts[inst].branch_destination(&dfg.jump_tables, &dfg.exception_tables);
            let target = *targets.get(index).filter(|_| targets.len() > 1)?;
            let (block, args) =
                (target.block(&dfg.value_lists), Vec::from_iter(target.args(&dfg.value_lists)));
            // Only a `try_call` can pass what its callee gives.
            args.iter().all(|arg| arg.as_value().is_some()).then_some(())?;
            FuncCursor::new(func).at_inst(inst).ins().jump(block, &args);
            Vec::new()
        }
    };
    func.dfg.clear_results(inst);
    func.layout.remove_inst(inst);
    for (&result, replacement) in results.iter().zip(replacements) {
        func.dfg.change_to_alias(result, replacement);
    }
    *func = swept(func.clone(), settings)?;
    let func = &edited.functions[0];
    edited.hints.retain(|hint| {
        let placed = |def| matches!(def, ValueDef::Result(inst, _) if func.layout.inst_block(inst).is_some());
        !results.contains(&hint.result) && placed(func.dfg.value_def(hint.result))
    });
    Some(edited)
}

fn is_stack_address(func: &Function, value: Value) -> bool {
    func.dfg.value_def(value).inst().is_some_and(|inst| match func.dfg.insts[inst].opcode() {
        Opcode::Iadd => func.dfg.inst_args(inst).iter().any(|&arg| is_stack_address(func, arg)),
        op => op == Opcode::StackAddr,
    })
}

/// Without unreachable blocks, aliases, and the pure instructions whose results are unused.
fn swept(func: Function, settings: &Settings) -> Option<Function> {
    let mut context = Context::for_function(func);
    context.flowgraph();
    context.eliminate_unreachable_code(&*settings.isa).ok()?;
    let mut func = context.func;
    func.dfg.resolve_all_aliases();
    loop {
        let insts = Vec::from_iter(instructions(&func));
        let used = std::collections::HashSet::<_>::from_iter(
            insts.iter().flat_map(|&inst| func.dfg.inst_values(inst)),
        );
        let is_dead = |&inst: &Inst| {
            let (op, results) = (func.dfg.insts[inst].opcode(), func.dfg.inst_results(inst));
            let has_effect = results.is_empty() || op.is_call() || op.can_load() || op.can_trap();
            !has_effect && !results.iter().any(|result| used.contains(result))
        };
        let dead = Vec::from_iter(insts.into_iter().filter(is_dead));
        if dead.is_empty() {
            return Some(func);
        }
        dead.into_iter().for_each(|inst| func.layout.remove_inst(inst));
    }
}
