//! The registers, and the System V convention, which `fast` follows too.

use regalloc2::{MachineEnv, PReg, PRegSet, RegClass};

use crate::machine::Convention;

const fn gpr(encoding: usize) -> PReg {
    PReg::new(encoding, RegClass::Int)
}

const fn xmm(encoding: usize) -> PReg {
    PReg::new(encoding, RegClass::Float)
}

pub(super) const RAX: PReg = gpr(0);
pub(super) const RCX: PReg = gpr(1);
pub(super) const RDX: PReg = gpr(2);
const RBX: PReg = gpr(3);
const RSI: PReg = gpr(6);
const RDI: PReg = gpr(7);

const fn set_of(regs: &[PReg]) -> PRegSet {
    match regs {
        [] => PRegSet::empty(),
        [first, rest @ ..] => set_of(rest).with(*first),
    }
}

const INT_ARGS: [PReg; 6] = [RDI, RSI, RDX, RCX, gpr(8), gpr(9)];
const INT_RESULTS: &[PReg] = &[RAX, RDX, RCX];
const FLOAT_ARGS: &[PReg] = &[xmm(0), xmm(1), xmm(2), xmm(3), xmm(4), xmm(5), xmm(6), xmm(7)];

const SCRATCH: PRegSet = set_of(&INT_ARGS).with(RAX).with(gpr(10)).with(gpr(11));
const CALLEE_SAVED: PRegSet = set_of(&[RBX, gpr(12), gpr(13), gpr(14), gpr(15)]);
pub(super) const XMMS: PRegSet = {
    let (mut set, mut encoding) = (PRegSet::empty(), 0);
    while encoding < 16 {
        set = set.with(xmm(encoding));
        encoding += 1;
    }
    set
};

/// LLVM's extensions return a third integer, in `rcx`.
pub(super) fn system_v(llvm_extensions: bool) -> Convention {
    Convention {
        int_args: &INT_ARGS,
        float_args: FLOAT_ARGS,
        int_results: &INT_RESULTS[..if llvm_extensions { 3 } else { 2 }],
        float_results: &FLOAT_ARGS[..2],
        return_area: RDI,
        clobbers: SCRATCH | XMMS,
        callee_saved: CALLEE_SAVED,
    }
}

/// All but `rsp` and `rbp`. A register that must be saved first is the last resort.
pub(super) fn registers() -> MachineEnv {
    let none = PRegSet::empty();
    MachineEnv {
        preferred_regs_by_class: [SCRATCH, XMMS, none],
        non_preferred_regs_by_class: [CALLEE_SAVED, none, none],
        scratch_by_class: [None; 3],
        fixed_stack_slots: Vec::new(),
    }
}
