//! The registers, and their roles in the Arm procedure call standard.
//!
//! Never allocated: x16 and x17, which one instruction's expansion may use and a linker's veneer
//! may change; x18, which is the platform's; and x29 and x30, the frame record.

use regalloc2::{MachineEnv, PReg, PRegSet, RegClass};

use super::AArch64;
use crate::ir::CallConv;
use crate::mir::{Convention, Pairs, Placement, Poll, Reg, Slots, Throws};
use crate::settings::TlsModel;

const fn x(number: usize) -> PReg {
    PReg::new(number, RegClass::Int)
}

const fn v(number: usize) -> PReg {
    PReg::new(number, RegClass::Float)
}

pub(super) const X0: PReg = x(0);
pub(super) const X9: PReg = x(9);
pub(super) const POLL: Poll = Poll { pointer: x(10), context: X0, scratch: X9 };
pub(super) const PINNED: PReg = x(21);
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

/// Points to results in memory, whether a signature asks for that or they do not fit.
const INDIRECT_RESULT: PReg = x(8);

pub(super) fn convention(target: &AArch64, call_conv: CallConv) -> Option<Convention> {
    let struct_return = Some(INDIRECT_RESULT);
    let standard = Placement { struct_return, ..Placement::new(INT_ARGS, FLOAT_ARGS, Pairs::Even) };
    let (mut args, mut results) = (standard, standard);
    let mut clobbers = VOLATILE_INTS | VOLATILE_FLOATS;
    match call_conv {
        CallConv::SystemV | CallConv::WindowsFastcall => args.exhausts = true,
        CallConv::Fast => {}
        CallConv::Tail => (args.ints, results.ints) = (&INT_ARGS[2..], &INT_ARGS[2..]),
        CallConv::PreserveAll => clobbers = NONE,
        CallConv::AppleAarch64 => {
            args = Placement { pairs: Pairs::Together, slots: Slots::Packed, ..standard };
            results = Placement { slots: Slots::PackedUnlessExtended, ..args };
            args.exhausts = true;
        }
    }
    let lost = match call_conv {
        CallConv::SystemV | CallConv::AppleAarch64 => Some(clobbers),
        CallConv::Tail | CallConv::PreserveAll => Some(allocatable(target)),
        CallConv::Fast | CallConv::WindowsFastcall => None,
    };
    Some(Convention {
        throws: lost.map(|clobbers| Throws { payloads: [x(0), x(1)], clobbers }),
        args,
        results,
        return_area: Some(INDIRECT_RESULT),
        callee_pops: call_conv == CallConv::Tail,
        clobbers,
        callee_saved: allocatable(target) & clobbers.invert(),
        departs_from_stock: args.exhausts
            && (call_conv == CallConv::WindowsFastcall || !target.dialect.arm_i128_exhausts),
    })
}

fn allocatable(target: &AArch64) -> PRegSet {
    let mut all = VOLATILE_INTS | SAVED_INTS | VOLATILE_FLOATS | SAVED_FLOATS;
    if target.pins_register {
        all.remove(PINNED);
    }
    all
}

/// The conventions agree on which registers are cheap, or else find none so.
pub(super) fn registers(target: &AArch64) -> MachineEnv {
    convention(target, CallConv::SystemV).expect("it is supported").registers(allocatable(target))
}

/// The function in an ELF descriptor keeps every register but its result.
pub(super) fn thread_local(model: TlsModel) -> Option<(PReg, PRegSet)> {
    match model {
        TlsModel::ElfGd => Some((X0, NONE)),
        TlsModel::Macho => Some((X0, VOLATILE_INTS | VOLATILE_FLOATS)),
        TlsModel::Coff | TlsModel::None => None,
    }
}
