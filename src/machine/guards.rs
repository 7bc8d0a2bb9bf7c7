//! What keeps a frame from overrunning the stack: `stack_limit`, and probes.
//!
//! Both come before the prologue touches anything below the record. A function that takes no stack
//! and makes no call needs neither.

use cranelift_codegen::ir::{Function, GlobalValueData};
use cranelift_codegen::settings::{Flags, ProbestackStrategy};
use regalloc2::PReg;
use smallvec::SmallVec;

use super::Convention;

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
    pub(super) fn new(flags: &Flags, func: &Function, convention: &Convention, bytes: u32) -> Self {
        let limit = StackLimit::of(func, convention).filter(|_| bytes > 0);
        // The stack pointer stays aligned from probe to probe.
        let interval = 1 << flags.probestack_size_log2().clamp(4, 31);
        let probes = (flags.enable_probestack() && bytes >= interval).then(|| Probes {
            count: bytes / interval,
            interval,
            outline: flags.probestack_strategy() == ProbestackStrategy::Outline,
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

impl StackLimit {
    /// `None` if the function has no limit, or one that is not loaded from a `vmctx` in a register.
    pub fn of(func: &Function, convention: &Convention) -> Option<Self> {
        let mut global = func.stack_limit?;
        let mut loads = SmallVec::new();
        // A longer chain would be a cycle.
        for _ in func.global_values.keys() {
            match func.global_values[global] {
                GlobalValueData::VMContext => {
                    loads.reverse();
                    return Some(Self { vmctx: convention.vmctx(&func.signature)?, loads });
                }
                GlobalValueData::Load { base, offset, .. } => {
                    loads.push(offset.into());
                    global = base;
                }
                _ => break,
            }
        }
        None
    }
}
