//! The ways in which Wasmtime is set up for the tests.

use std::fmt;
use std::sync::atomic::Ordering;

use anyhow::Result;
use clap::ValueEnum;
use wasmtime::{Collector, Config, OptLevel};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Mode {
    /// Wasmtime's defaults: an access out of bounds faults on a guard page.
    Guards,
    /// No guard pages: every access is checked. The collector is the one that counts references.
    Checks,
    /// No signal handlers either: a trap is a call to the host.
    NoSignals,
    /// Only the instructions that every CPU of the host's architecture has.
    Baseline,
    /// `opt_level=none`.
    Unoptimized,
    /// Every object moves before each allocation.
    Collecting,
}

impl Mode {
    /// Once asked for, `Collecting` holds for the whole process.
    pub fn config(self) -> Result<Config> {
        let mut config = Config::new();
        config.cranelift_debug_verifier(true).shared_memory(true);
        if matches!(self, Self::Checks | Self::NoSignals) {
            config.memory_reservation(0).memory_guard_size(0);
            config.gc_heap_reservation(0).gc_heap_guard_size(0);
        }
        match self {
            Self::Guards => &mut config,
            Self::Checks => config.collector(Collector::DeferredReferenceCounting),
            Self::Collecting => {
                wasmtime_internal_cranelift::ALWAYS_COLLECTS.store(true, Ordering::Relaxed);
                config.collector(Collector::Copying)
            }
            Self::NoSignals => config.signals_based_traps(false),
            // Naming a target turns off the detection of the host's features.
            Self::Baseline => {
                config.target(&format!("{}-unknown-linux-gnu", std::env::consts::ARCH))?
            }
            Self::Unoptimized => config.cranelift_opt_level(OptLevel::None),
        };
        Ok(config)
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.to_possible_value().expect("no mode is hidden").get_name())
    }
}
