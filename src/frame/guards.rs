//! What keeps a frame from overrunning the stack: `stack_limit`, and probes.
//!
//! Both come before the prologue touches anything below the record. A function that takes no stack
//! and makes no call needs neither.

use regalloc2::PReg;
use smallvec::SmallVec;

use super::RECORD_BYTES;
use crate::ir::{self, Function, Name};
use crate::mir::Convention;
use crate::settings::Settings;

/// No stack lies this close to address zero, so taking less from the stack pointer cannot wrap.
const LOWEST_STACK_ADDRESS: u32 = 32 << 10;

#[derive(Clone)]
pub(crate) struct Guards {
    /// The stack that the function needs below its record.
    pub bytes: u32,
    pub limit: Option<StackLimit>,
    pub probes: Option<Probes>,
}

/// The lowest address that the function may use.
#[derive(Clone)]
pub(crate) struct StackLimit {
    pub vmctx: PReg,
    /// The offsets of the loads that lead from `vmctx` to it, in order.
    pub loads: SmallVec<[i32; 2]>,
    /// What to jump to in place of a trap. Then the check comes before the record.
    pub handler: Option<Name>,
    /// The stack that must be free below the stack pointer at the check.
    pub bytes: u32,
}

/// A write to each page that the stack pointer would otherwise skip.
#[derive(Clone, Copy)]
pub(crate) struct Probes {
    pub count: u32,
    pub interval: u32,
    /// Whether the runtime's routine is asked for.
    pub outline: bool,
}

impl Guards {
    pub(super) fn new(
        settings: &Settings,
        func: &Function,
        convention: &Convention,
        bytes: u32,
    ) -> Self {
        let limit = func.stack_limit.clone().filter(|_| bytes > 0).map(|limit| {
            let ir::StackLimit { loads, handler } = limit;
            let vmctx = convention.vmctx(&func.signature).expect("import found it in a register");
            let bytes = bytes + if handler.is_some() { RECORD_BYTES } else { 0 };
            StackLimit { vmctx, loads, handler, bytes }
        });
        // The stack pointer stays aligned from probe to probe.
        let interval = settings.log2_probe_interval.map(|log2| 1 << log2.clamp(4, 31));
        let probes = interval.filter(|&interval| bytes >= interval).map(|interval| Probes {
            count: bytes / interval,
            interval,
            outline: settings.outlines_probes,
        });
        Self { bytes, limit, probes }
    }

    pub fn are_needed(&self) -> bool {
        self.limit.is_some() || self.probes.is_some()
    }

    /// The limit, if it has a handler.
    pub fn before_record(&self) -> Option<&StackLimit> {
        self.limit.as_ref().filter(|limit| limit.handler.is_some())
    }

    /// The limit, if it traps.
    pub fn after_record(&self) -> Option<&StackLimit> {
        self.limit.as_ref().filter(|limit| limit.handler.is_none())
    }
}

impl StackLimit {
    /// Whether the stack pointer could be less than `bytes`.
    pub fn may_wrap(&self) -> bool {
        self.bytes >= LOWEST_STACK_ADDRESS
    }
}
