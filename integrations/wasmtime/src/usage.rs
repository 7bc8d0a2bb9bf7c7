//! What this process has used of the machine.

use std::time::Duration;

use anyhow::{Context, Result};

/// The CPU time of this thread, which other load disturbs less than it does the wall clock.
pub fn cpu_time() -> Duration {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `now` is a valid place for the result.
    let status = unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut now) };
    assert_eq!(status, 0, "this system has no clock for a thread's CPU time");
    Duration::new(now.tv_sec as u64, now.tv_nsec as u32)
}

/// That of the child processes which have ended.
pub fn children_cpu_time() -> Duration {
    let mut usage = std::mem::MaybeUninit::<libc::rusage>::zeroed();
    // SAFETY: `usage` is a valid place for the result, and zeros are a valid `rusage` too.
    let usage = unsafe {
        libc::getrusage(libc::RUSAGE_CHILDREN, usage.as_mut_ptr());
        usage.assume_init()
    };
    let time = |it: libc::timeval| Duration::new(it.tv_sec as u64, it.tv_usec as u32 * 1000);
    time(usage.ru_utime) + time(usage.ru_stime)
}

/// The most memory that was resident at once, in KiB, less the pages of the program's own code.
pub fn peak_memory() -> Result<u64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let field = |name| {
        let line = status.lines().find_map(|line| line.strip_prefix(name))?;
        line.trim().strip_suffix(" kB")?.parse::<u64>().ok()
    };
    let peak = field("VmHWM:").zip(field("RssFile:")).map(|(all, code)| all.saturating_sub(code));
    peak.context("/proc/self/status does not give the peak memory")
}
