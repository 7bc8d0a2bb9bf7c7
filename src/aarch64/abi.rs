//! The registers, and their roles in the Arm procedure call standard.
//!
//! Never allocated: x16 and x17, which one instruction's expansion may use and a linker's veneer
//! may change; x18, which is the platform's; and x29 and x30, the frame record.

use regalloc2::{MachineEnv, PReg, PRegSet, RegClass};

use crate::machine::{Convention, Reg};

const fn x(number: usize) -> PReg {
    PReg::new(number, RegClass::Int)
}

const fn v(number: usize) -> PReg {
    PReg::new(number, RegClass::Float)
}

pub(super) const SCRATCH: Reg = Reg::physical(x(16));
pub(super) const SECOND_SCRATCH: Reg = Reg::physical(x(17));
pub(super) const FP: Reg = Reg::physical(x(29));
pub(super) const LR: Reg = Reg::physical(x(30));
pub(super) const ZR: Reg = Reg::physical(x(31));
/// Encoded as 31 too. Which of the two a field means depends on the instruction.
pub(super) const SP: Reg = Reg::physical(x(63));

/// The registers of a class from `first` to `last`, added to a set.
const fn with(mut set: PRegSet, class: RegClass, mut first: usize, last: usize) -> PRegSet {
    while first <= last {
        set = set.with(PReg::new(first, class));
        first += 1;
    }
    set
}

const NONE: PRegSet = PRegSet::empty();
const VOLATILE_INTS: PRegSet = with(NONE, RegClass::Int, 0, 15);
const SAVED_INTS: PRegSet = with(NONE, RegClass::Int, 19, 28);
const VOLATILE_FLOATS: PRegSet = with(with(NONE, RegClass::Float, 0, 7), RegClass::Float, 16, 31);
/// A callee keeps only their low 64 bits, which is all that a scalar has.
pub(super) const SAVED_FLOATS: PRegSet = with(NONE, RegClass::Float, 8, 15);

const INT_ARGS: &[PReg] = &[x(0), x(1), x(2), x(3), x(4), x(5), x(6), x(7)];
const FLOAT_ARGS: &[PReg] = &[v(0), v(1), v(2), v(3), v(4), v(5), v(6), v(7)];

pub(super) const AAPCS: Convention = Convention {
    int_args: INT_ARGS,
    float_args: FLOAT_ARGS,
    int_results: INT_ARGS,
    float_results: FLOAT_ARGS,
    return_area: x(8),
    clobbers: with(VOLATILE_FLOATS, RegClass::Int, 0, 15),
    callee_saved: with(SAVED_FLOATS, RegClass::Int, 19, 28),
};

pub(super) fn allocatable() -> MachineEnv {
    MachineEnv {
        preferred_regs_by_class: [VOLATILE_INTS, VOLATILE_FLOATS, NONE],
        non_preferred_regs_by_class: [SAVED_INTS, SAVED_FLOATS, NONE],
        scratch_by_class: [None; 3],
        fixed_stack_slots: Vec::new(),
    }
}
