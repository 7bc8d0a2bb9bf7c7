//! What keeps a frame from overrunning the stack: `stack_limit`, and probes.
//!
//! Both come before the prologue touches anything below the record. A function that takes no stack
//! and makes no call needs neither.

use regalloc2::PReg;
use smallvec::SmallVec;

use crate::ir::Function;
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
        let limit = func.stack_limit.clone().filter(|_| bytes > 0).map(|loads| {
            let vmctx = convention.vmctx(&func.signature).expect("import found it in a register");
            StackLimit { vmctx, loads }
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

    /// Whether the stack pointer could be less than `bytes`.
    pub fn may_wrap(&self) -> bool {
        self.bytes >= LOWEST_STACK_ADDRESS
    }
}
