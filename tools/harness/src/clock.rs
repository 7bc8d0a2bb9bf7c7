//! The clock that benchmarks read.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// How long this thread has run. Other load on the machine hardly changes it.
pub fn cpu_time() -> Duration {
    let time = clock_gettime(ClockId::ThreadCPUTime);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
