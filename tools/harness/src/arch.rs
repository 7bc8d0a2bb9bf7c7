//! The two architectures, and their settings.

use std::fmt;

use anyhow::{Result, anyhow, bail};
use cranelift_codegen::isa::{self, OwnedTargetIsa, TargetIsa};
use cranelift_codegen::settings::{self, Configurable, SetError};
use target_lexicon::{Aarch64Architecture, Architecture, Triple};

/// An architecture that extfold compiles for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arch {
    /// x86-64.
    X86_64,
    /// Little-endian AArch64.
    Aarch64,
}

impl Arch {
    /// Both architectures.
    pub const ALL: [Self; 2] = [Self::X86_64, Self::Aarch64];

    /// The architecture of `triple`, if it is one of ours.
    pub fn of(triple: &Triple) -> Option<Self> {
        match triple.architecture {
            Architecture::X86_64 => Some(Self::X86_64),
            Architecture::Aarch64(Aarch64Architecture::Aarch64) => Some(Self::Aarch64),
            _ => None,
        }
    }

    pub(crate) fn of_isa(isa: &dyn TargetIsa) -> Result<Self> {
        Self::of(isa.triple()).ok_or_else(|| anyhow!("{} is not x86_64 or aarch64", isa.triple()))
    }

    /// The name that a `target` line uses.
    pub fn name(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64",
            Self::Aarch64 => "aarch64",
        }
    }

    /// Whether code runs without an emulator.
    pub fn is_host(self) -> bool {
        Self::of(&Triple::host()) == Some(self)
    }

    /// The baseline ISA with Cranelift's default flags, changed as [`configure`] does.
    pub fn isa(self, changes: &[impl AsRef<str>]) -> Result<OwnedTargetIsa> {
        let flags = settings::Flags::new(settings::builder());
        configure(&*isa::lookup_by_name(self.name())?.finish(flags)?, changes)
    }

    /// A feature that `isa` uses and that the CPU, real or emulated, lacks.
    pub fn missing_feature(self, isa: &dyn TargetIsa) -> Option<&'static str> {
        let mut wanted = features(isa);
        if self.is_host() {
            let host = cranelift_native::builder().ok()?.finish(isa.flags().clone()).ok()?;
            wanted.find(|&feature| features(&*host).all(|present| present != feature))
        } else {
            // QEMU's `max` CPUs have every other feature that Cranelift knows.
            wanted.find(|feature| feature.starts_with("has_avx512") || *feature == "has_avx_vnni")
        }
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}

fn features(isa: &dyn TargetIsa) -> impl Iterator<Item = &'static str> + use<> {
    let enabled = isa.isa_flags().into_iter().filter(|flag| flag.as_bool() == Some(true));
    enabled.map(|flag| flag.name).filter(|name| name.starts_with("has_"))
}

/// A copy of `isa` with `changes`: each is `FLAG=VALUE`, a boolean `FLAG` or a preset, and may
/// name a shared flag or one of the ISA's own.
pub fn configure(isa: &dyn TargetIsa, changes: &[impl AsRef<str>]) -> Result<OwnedTargetIsa> {
    let mut shared = settings::builder();
    for flag in isa.flags().iter() {
        shared.set(flag.name, &flag.value_string())?;
    }
    let mut own = isa::Builder::from_target_isa(isa);
    for change in changes.iter().map(AsRef::as_ref) {
        let apply = |flags: &mut dyn Configurable| match change.split_once('=') {
            Some((name, value)) => flags.set(name, value),
            None => flags.enable(change),
        };
        let applied = match apply(&mut shared) {
            Err(SetError::BadName(_)) => apply(&mut own),
            applied => applied,
        };
        match applied {
            Ok(()) => {}
            Err(SetError::BadName(name)) => {
                bail!("unknown flag `{name}` for {}", isa.triple().architecture)
            }
            Err(SetError::BadType) => bail!("bad setting `{change}`: write FLAG=VALUE, or PRESET"),
            Err(SetError::BadValue(values)) => bail!("bad setting `{change}`: expected {values}"),
        }
    }
    Ok(own.finish(settings::Flags::new(shared))?)
}
