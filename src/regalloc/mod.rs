//! Register allocation, by [`scan`] or by regalloc2. Their edits become ordinary instructions.

mod apply;
mod labels;
mod problem;
mod scan;

use regalloc2::checker::Checker;
use regalloc2::{Algorithm, Block, Function, RegClass, RegallocOptions, SpillSlot, VReg};

use crate::mir::{Code, Exit, Inst, Op, SLOT_BYTES, Size, Target, estimate_frequencies};
use crate::report::Failure;
use crate::settings::{OptLevel, Settings};
use apply::apply;
use problem::{Problem, vreg};

/// In a function of no more instructions and no loop, the copies into and out of the registers of
/// the convention are much of the cost, and regalloc2 saves more of those. But it knows nothing of
/// bare blocks.
const SHORT: usize = 32;

pub(crate) fn allocate<T: Target>(
    target: &T,
    settings: &Settings,
    may_scan: bool,
    code: &mut Code<T>,
    scratch: &mut regalloc2::Ctx,
) -> Result<(), Failure> {
    release_loop_results(code);
    if code.num_regs >= VReg::MAX {
        return Err(Failure::CodeTooLarge);
    }
    let problem = Problem::of(code);
    let registers = target.registers(code.call_conv);
    let options = RegallocOptions {
        verbose_log: settings.logs_allocation,
        validate_ssa: settings.checks_allocation,
        algorithm: if settings.single_pass_allocation {
            Algorithm::Fastalloc
        } else {
            Algorithm::Ion
        },
    };
    // Only regalloc2 says where labelled values are.
    let scans = may_scan
        && !settings.single_pass_allocation
        && problem.debug_value_labels().is_empty()
        && (settings.stress
            || settings.opt_level == OptLevel::None
            || problem.num_insts() > SHORT
            || has_loop(code)
            || code.blocks[0].is_bare);
    let scanned = scans.then(|| {
        let is_bare = |block: Block| code.blocks[block.index()].is_bare;
        let room = if settings.stress { scan::Room::TIGHT } else { scan::Room::AMPLE };
        scan::allocate(&problem, &registers, &estimate_frequencies(&code.blocks), room, is_bare)
    });
    let output = match &scanned {
        Some(Some(output)) => output,
        _ => regalloc2::run_with_ctx(&problem, &registers, &options, scratch)
            .map_err(|error| Failure::Internal(format!("register allocation: {error}")))?,
    };
    let spill_bytes = spill_bytes(output.num_spillslots)?;
    if settings.checks_allocation {
        let mut checker = Checker::new(&problem, &registers);
        checker.prepare(output);
        checker.run().map_err(Failure::Allocation)?;
    }
    code.spill_bytes = spill_bytes;
    apply(code, output);
    Ok(())
}

/// The stack that so many spill slots take. regalloc2 keeps only the low bits of a slot's index, so
/// beyond its maximum two values would share one.
fn spill_bytes(slots: usize) -> Result<u32, Failure> {
    match slots {
        ..=SpillSlot::MAX => Ok((slots * SLOT_BYTES) as u32),
        _ => Err(Failure::FrameTooLarge),
    }
}

fn has_loop<T: Target>(code: &Code<T>) -> bool {
    code.blocks.iter().any(|block| block.depth > 0)
}

/// Copies each value that a loop hands to a return. The allocator joins a value with all that it is
/// passed from, so the return's register would otherwise be forced on the loop, or copied in it.
fn release_loop_results<T: Target>(code: &mut Code<T>) {
    if !has_loop(code) {
        return;
    }
    let mut is_carried = vec![false; code.num_regs];
    for index in 0..code.blocks.len() {
        let block = &code.blocks[index];
        match &block.exit {
            Exit::Jump(args) => {
                let succ = &code.blocks[block.succs[0] as usize];
                for (arg, param) in args.iter().map(vreg).zip(succ.params.iter().map(vreg)) {
                    is_carried[arg.vreg()] |= succ.depth > 0;
                    is_carried[param.vreg()] |= is_carried[arg.vreg()];
                }
            }
            Exit::Return(results) => {
                let mut results = results.clone();
                for (src, _) in results
                    .iter_mut()
                    .filter(|(reg, _)| is_carried.get(vreg(reg).vreg()) == Some(&true))
                {
                    let dst = code.temp(src.class());
                    let op = Op::Move { dst, src: std::mem::replace(src, dst) };
                    code.blocks[index].insts.push(Inst { op, origin: None });
                }
                code.blocks[index].exit = Exit::Return(results);
            }
            _ => {}
        }
    }
}

/// How much of a register a spill keeps. The allocator aligns a slot to its size.
fn spill_size(class: RegClass, float_size: Size) -> Size {
    if class == RegClass::Float { float_size } else { Size::S64 }
}

#[test]
fn more_spill_slots_than_regalloc2_can_name_are_refused() {
    assert_eq!(spill_bytes(SpillSlot::MAX).ok(), Some((128 << 20) - 8));
    assert!(matches!(spill_bytes(SpillSlot::MAX + 1), Err(Failure::FrameTooLarge)));
}
