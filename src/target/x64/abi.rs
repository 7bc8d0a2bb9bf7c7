//! The registers, and the calling conventions. `rsp` and `rbp` are never allocated.

use regalloc2::{MachineEnv, PReg, PRegSet, RegClass};

use super::X64;
use crate::ir::CallConv;
use crate::mir::{Convention, Pairs, Placement, Poll, Reg, Throws};
use crate::settings::TlsModel;

pub(super) const fn gpr(encoding: usize) -> PReg {
    PReg::new(encoding, RegClass::Int)
}

const fn xmm(encoding: usize) -> PReg {
    PReg::new(encoding, RegClass::Float)
}

pub(super) const RAX: PReg = gpr(0);
pub(super) const RCX: PReg = gpr(1);
pub(super) const RDX: PReg = gpr(2);
pub(super) const RBX: PReg = gpr(3);
pub(super) const XMM0: PReg = xmm(0);
const RSI: PReg = gpr(6);
const RDI: PReg = gpr(7);
pub(super) const SP: Reg = Reg::physical(gpr(4));
pub(super) const FP: Reg = Reg::physical(gpr(5));
pub(super) const PINNED: PReg = gpr(15);
pub(super) const POLL: Poll = Poll { pointer: gpr(11), context: RDI, scratch: gpr(10) };

const fn set_of(regs: &[PReg]) -> PRegSet {
    match regs {
        [] => PRegSet::empty(),
        [first, rest @ ..] => set_of(rest).with(*first),
    }
}

const INT_ARGS: &[PReg] = &[RDI, RSI, RDX, RCX, gpr(8), gpr(9)];
const WINDOWS_INT_ARGS: &[PReg] = &[RCX, RDX, gpr(8), gpr(9)];
const INT_RESULTS: &[PReg] = &[RAX, RDX, RCX];
const TAIL_INT_RESULTS: &[PReg] = &[RAX, RCX, RDX, RSI, RDI, gpr(8), gpr(9), gpr(10)];
const FLOATS: &[PReg] = &[xmm(0), xmm(1), xmm(2), xmm(3), xmm(4), xmm(5), xmm(6), xmm(7)];

/// The integer registers that Windows lets a callee change, and those that System V does.
const WINDOWS_SCRATCH: PRegSet = set_of(WINDOWS_INT_ARGS).with(RAX).with(gpr(10)).with(gpr(11));
const SCRATCH: PRegSet = WINDOWS_SCRATCH.with(RSI).with(RDI);
const GPRS: PRegSet = SCRATCH.with(RBX).with(gpr(12)).with(gpr(13)).with(gpr(14)).with(gpr(15));
pub(super) const XMMS: PRegSet = xmms_below(16);

const fn xmms_below(end: usize) -> PRegSet {
    if end == 0 { PRegSet::empty() } else { xmms_below(end - 1).with(xmm(end - 1)) }
}

pub(super) fn convention(target: &X64, call_conv: CallConv) -> Option<Convention> {
    let split = |ints, floats| Placement::new(ints, floats, Pairs::Split);
    let mut args = split(INT_ARGS, FLOATS);
    // LLVM's extensions return a third integer.
    let int_results = &INT_RESULTS[..if target.llvm_abi_extensions { 3 } else { 2 }];
    let mut results = split(int_results, &FLOATS[..2]);
    let mut clobbers = SCRATCH | XMMS;
    match call_conv {
        CallConv::SystemV => args.pairs = Pairs::Together,
        CallConv::Fast => {}
        CallConv::Tail => results = split(TAIL_INT_RESULTS, FLOATS),
        CallConv::PreserveAll => clobbers = PRegSet::empty(),
        CallConv::WindowsFastcall => {
            args = Placement { positional: true, ..split(WINDOWS_INT_ARGS, &FLOATS[..4]) };
            let floats = if target.dialect.windows_returns_two_floats { 2 } else { 1 };
            results = split(&INT_RESULTS[..2], &FLOATS[..floats]);
            clobbers = WINDOWS_SCRATCH | const { xmms_below(6) };
        }
        CallConv::AppleAarch64 => return None,
    }
    let lost = match call_conv {
        CallConv::SystemV => Some(clobbers),
        CallConv::Tail | CallConv::PreserveAll => Some(allocatable(target)),
        _ => None,
    };
    Some(Convention {
        throws: lost.map(|clobbers| Throws { payloads: [RAX, RDX], clobbers }),
        args,
        results,
        return_area: match call_conv {
            CallConv::Tail if target.dialect.tail_return_area_is_last => None,
            _ => Some(args.ints[0]),
        },
        callee_pops: call_conv == CallConv::Tail,
        clobbers,
        callee_saved: allocatable(target) & clobbers.invert(),
        departs_from_stock: call_conv == CallConv::SystemV,
    })
}

fn allocatable(target: &X64) -> PRegSet {
    let mut all = GPRS | XMMS;
    if target.pins_register {
        all.remove(PINNED);
    }
    all
}

pub(super) fn registers(target: &X64, call_conv: CallConv) -> MachineEnv {
    // Where every register must be saved, none is dearer than usual.
    let like = if call_conv == CallConv::PreserveAll { CallConv::SystemV } else { call_conv };
    let mut usable = allocatable(target);
    // Windows' unwind info reaches 240 bytes of saves: `xmm6` to `xmm15`, and ten integers.
    if call_conv == CallConv::PreserveAll && target.windows_unwind {
        usable = SCRATCH.with(RBX) | XMMS;
    }
    convention(target, like).expect("it is supported").registers(usable)
}

/// Integers are pushed. Below them, and aligned, come whole float registers.
pub(super) fn saved_bytes(saved: PRegSet) -> u32 {
    let pushed = 8 * (saved & GPRS).len();
    match (saved & XMMS).len() {
        0 => pushed,
        floats => pushed.next_multiple_of(16) + 16 * floats,
    }
}

/// ELF and Mach-O call into the runtime. COFF reads the thread's own table.
pub(super) fn thread_local(model: TlsModel) -> Option<(PReg, PRegSet)> {
    match model {
        TlsModel::ElfGd | TlsModel::Macho => Some((RAX, SCRATCH | XMMS)),
        TlsModel::Coff => Some((RAX, PRegSet::empty().with(RCX))),
        TlsModel::None => None,
    }
}
