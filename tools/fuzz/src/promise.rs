//! Gives the main function promises that no call breaks: hints, memory flags and alias regions.
//!
//! So they are true, and often only just.

use std::collections::HashMap;

use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::{
    AliasRegion, AliasRegionData, Function, Inst, InstructionData, MemFlagsData, Opcode, Value,
    ValueDef,
};
use fastrand::Rng;

use crate::case::{Case, Hint, instructions};
use crate::interpret::{Trace, accessed_type, bits, data_offset, extend};

/// The widest mask whose results are tried one by one, and the most values that are followed.
const MAX_MASK: u64 = 7;
const MAX_VALUES: usize = 64;

/// `traces` has one entry for each of the case's trials.
pub fn add(rng: &mut Rng, case: &mut Case, traces: &[Trace]) {
    add_hints(rng, case, traces);
    add_flags(rng, case, traces);
    if rng.u32(..3) == 0 {
        add_regions(rng, &mut case.functions[0], traces);
    }
}

/// Whether a call keeps the promises that the interpreter does not check as it goes.
pub fn hold(case: &Case, args: &[DataValue], trace: &Trace) -> bool {
    let (func, mut regions) = (case.main(), HashMap::new());
    let flags = |inst| func.dfg.insts[inst].memflags_data(&func.dfg).unwrap_or(MemFlagsData::new());
    let is_apart = |&(inst, byte): &(Inst, u64)| {
        flags(inst).alias_region().is_none_or(|own| *regions.entry(byte).or_insert(own) == own)
    };
    let stays_safe =
        |inst| !flags(inst).can_move() || is_safe_anywhere(func, inst, flags(inst), args);
    !case.hints.iter().any(|hint| trace.wrapped.contains(hint))
        && trace.bytes.iter().all(is_apart)
        && instructions(func).all(stays_safe)
}

fn add_hints(rng: &mut Rng, case: &mut Case, traces: &[Trace]) {
    use Opcode::*;
    let (func, eighths) = (&case.functions[0], [0, 0, 4, 8][rng.usize(..4)]);
    for inst in instructions(func) {
        if matches!(func.dfg.insts[inst].opcode(), Iadd | Isub | Imul | Ishl) {
            let result = func.dfg.first_result(inst);
            let hints = [false, true].map(|signed| Hint { result, signed });
            let holds = |hint: &Hint| !traces.iter().any(|trace| trace.wrapped.contains(hint));
            case.hints.extend(hints.into_iter().filter(holds).filter(|_| rng.u32(..8) < eighths));
        }
    }
}

fn add_flags(rng: &mut Rng, case: &mut Case, traces: &[Trace]) {
    let func = &mut case.functions[0];
    let [trusted, constant, movable] =
        [[0, 6, 8, 8], [1, 1, 1, 6], [0, 0, 4, 8]].map(|eighths| eighths[rng.usize(..4)]);
    for inst in Vec::from_iter(instructions(func)) {
        let (mut flags, is_load) = match func.dfg.insts[inst] {
            InstructionData::Load { flags, .. } => (func.dfg.mem_flags[flags], true),
            InstructionData::Store { flags, .. } => (func.dfg.mem_flags[flags], false),
            _ => continue,
        };
        let never = |broken: &dyn Fn(&Trace) -> bool| !traces.iter().any(broken);
        if rng.u32(..8) < trusted && never(&|trace| trace.stray.is_some_and(|it| it.0 == inst)) {
            flags.set_notrap();
        }
        if rng.bool() && never(&|trace| trace.misaligned.contains(&inst)) {
            flags.set_aligned();
        }
        if is_load && rng.u32(..8) < constant && never(&|trace| trace.volatile.contains(&inst)) {
            flags.set_readonly();
        }
        if is_load
            && rng.u32(..8) < movable
            && case.trials.iter().all(|trial| is_safe_anywhere(func, inst, flags, &trial.args))
        {
            flags.set_can_move();
        }
        set_flags(func, inst, flags);
    }
}

/// Tags most accesses. Those that meet at a byte, in any call, get the same region.
fn add_regions(rng: &mut Rng, func: &mut Function, traces: &[Trace]) {
    let eighths = [4, 6, 7, 8][rng.usize(..4)];
    let is_access = |&inst: &Inst| {
        let data = func.dfg.insts[inst];
        data.memflags().is_some() && data.opcode() != Opcode::Bitcast
    };
    let tagged = instructions(func).filter(is_access).filter(|_| rng.u32(..8) < eighths);
    let tagged = Vec::from_iter(tagged);

    let mut leaders: HashMap<Inst, Inst> = tagged.iter().map(|&inst| (inst, inst)).collect();
    for trace in traces {
        let mut first_at = HashMap::new();
        for (inst, byte) in &trace.bytes {
            let Some(&own) = leaders.get(inst) else { continue };
            let other = leaders[*first_at.entry(byte).or_insert(inst)];
            if own != other {
                leaders.values_mut().filter(|it| **it == own).for_each(|it| *it = other);
            }
        }
    }

    let regions = Vec::from_iter((0..[2, 2, 3, 8][rng.usize(..4)]).map(|user_id| {
        func.dfg.alias_regions.insert(AliasRegionData { user_id, description: "part".into() })
    }));
    let mut chosen = HashMap::<Inst, AliasRegion>::new();
    for inst in tagged {
        let region = *chosen.entry(leaders[&inst]).or_insert(regions[rng.usize(..regions.len())]);
        let flags = func.dfg.insts[inst].memflags_data(&func.dfg).expect("it is an access");
        set_flags(func, inst, flags.with_alias_region(Some(region)));
    }
}

pub(crate) fn set_flags(func: &mut Function, inst: Inst, flags: MemFlagsData) {
    let flags = func.dfg.mem_flags.insert_unchecked(flags);
    *func.dfg.insts[inst].memflags_mut().expect("it is an access") = flags;
}

/// Whether a load stays in the data, and as aligned as it says, wherever its operands let it go.
/// That no call made it fault is not enough, since a branch may have kept it from running.
fn is_safe_anywhere(func: &Function, inst: Inst, flags: MemFlagsData, args: &[DataValue]) -> bool {
    let InstructionData::Load { arg, offset, .. } = func.dfg.insts[inst] else { return false };
    let size = u64::from(accessed_type(func, inst).bytes());
    let is_safe = |base: u64| {
        let address = base.wrapping_add_signed(offset.into());
        [address, address.wrapping_add(size - 1)].iter().all(|&byte| data_offset(byte).is_some())
            && (!flags.aligned() || address.is_multiple_of(size))
    };
    possible(func, arg, args).is_some_and(|bases| bases.into_iter().all(is_safe))
}

/// All that a value can be in a call with these arguments, on any path, if that is only a few.
fn possible(func: &Function, value: Value, args: &[DataValue]) -> Option<Vec<u64>> {
    let inst = match func.dfg.value_def(value) {
        ValueDef::Result(inst, _) => inst,
        ValueDef::Param(block, index) if Some(block) == func.layout.entry_block() => {
            return Some(vec![bits(&args[index]) as u64]);
        }
        _ => return None,
    };
    let (operands, width) = (func.dfg.inst_args(inst), func.dfg.value_type(value).bits());
    let operand = |index: usize| possible(func, operands[index], args);
    let each_pair = |op: &dyn Fn(u64, u64) -> u64| {
        let (xs, ys) = (operand(0)?, operand(1)?);
        let results = xs.iter().flat_map(|&x| ys.iter().map(move |&y| op(x, y)));
        (xs.len() * ys.len() <= MAX_VALUES).then(|| results.collect())
    };
    let values: Vec<u64> = match func.dfg.insts[inst] {
        _ if width > 64 || !func.dfg.value_type(value).is_int() => return None,
        InstructionData::UnaryImm { imm, .. } => vec![imm.bits() as u64],
        data => match data.opcode() {
            Opcode::Iadd => each_pair(&u64::wrapping_add)?,
            Opcode::Isub => each_pair(&u64::wrapping_sub)?,
            Opcode::Imul => each_pair(&u64::wrapping_mul)?,
            Opcode::Ishl => each_pair(&|x, count| x << (count % u64::from(width)))?,
            Opcode::Uextend | Opcode::Ireduce => operand(0)?,
            Opcode::Sextend => {
                let from = func.dfg.value_type(operands[0]).bits();
                operand(0)?.into_iter().map(|x| extend(x.into(), from, true) as u64).collect()
            }
            Opcode::Band => {
                let mut most = (0..2).filter_map(|index| operand(index)?.into_iter().max());
                (0..=most.find(|&mask| mask <= MAX_MASK)?).collect()
            }
            _ => return None,
        },
    };
    Some(values.into_iter().map(|x| extend(x.into(), width, false) as u64).collect())
}
