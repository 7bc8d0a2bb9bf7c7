//! Chooses the target and its flags. The command line overrides the file.

use anyhow::{Context, Result, anyhow};
use clap::Args;
use cranelift_codegen::isa::{self, OwnedTargetIsa, TargetIsa};
use cranelift_codegen::settings::Configurable;
use cranelift_reader::IsaSpec;
use extfold::{Options, Pass};
use extfold_harness::{Arch, configure};
use target_lexicon::Triple;

use crate::exit::Usage;
use crate::source::File;

#[derive(Args)]
pub struct Settings {
    /// x86_64, aarch64, or a target triple of either
    #[arg(long, value_parser = parse_target)]
    pub target: Option<Triple>,
    /// Make it an error for a function to fall back to stock Cranelift
    #[arg(long)]
    strict: bool,
    /// Compile the file as one batch, and inline among its functions
    #[arg(long)]
    pub inline: bool,
    /// Override the file's optimization level
    #[arg(long, value_name = "LEVEL", value_parser = ["none", "speed", "speed_and_size"])]
    opt_level: Option<String>,
    /// Override one of Cranelift's shared or ISA flags; may be repeated
    #[arg(long, value_name = "FLAG=VALUE")]
    set: Vec<String>,
    /// Turn one of extfold's passes off; may be repeated
    #[arg(long, value_name = "PASS")]
    disable: Vec<Pass>,
    /// Print each function after this pass, on standard error; may be repeated
    #[arg(long, value_name = "PASS")]
    print_after: Vec<Pass>,
    /// Commit every legal promotion and vector loop, whether or not it pays, and give short functions to `scan` too
    #[arg(long)]
    stress: bool,
}

fn parse_target(text: &str) -> Result<Triple, &'static str> {
    let triple = text.parse().ok().filter(|triple| Arch::of(triple).is_some());
    triple.ok_or("unknown target; expected x86_64, aarch64, or a target triple of either")
}

pub struct Target {
    pub arch: Arch,
    pub isa: OwnedTargetIsa,
}

impl Settings {
    pub fn options(&self) -> Options {
        let options = Options::new().strict(self.strict).stress(self.stress);
        let options = self.disable.iter().copied().fold(options, Options::disable);
        self.print_after.iter().copied().fold(options, Options::print_after)
    }

    /// The one target to compile `file` for.
    pub fn choose(&self, file: &File) -> Result<Target> {
        let lines = || file.isas().iter().filter_map(|isa| Some((Arch::of(isa.triple())?, isa)));
        let line = match &self.target {
            Some(triple) => lines().find(|(arch, _)| Some(*arch) == Arch::of(triple)),
            None => lines().find(|(arch, _)| arch.is_host()).or_else(|| lines().next()),
        };
        match line {
            Some((_, isa)) => self.apply(&**isa),
            None => self.apply(&*self.without_target_line(file)?),
        }
    }

    fn without_target_line(&self, file: &File) -> Result<OwnedTargetIsa> {
        let builder = match &self.target {
            Some(triple) => isa::lookup(triple.clone())?,
            None => {
                cranelift_native::builder().map_err(|cause| anyhow!("{cause}; use --target"))?
            }
        };
        let flags = match &file.parsed.isa_spec {
            IsaSpec::None(flags) => flags,
            IsaSpec::Some(isas) => isas[isas.len() - 1].flags(),
        };
        let bare = file.isas().is_empty() && file.header("set").next().is_none();
        configure(&*builder.finish(flags.clone())?, bare.then_some("opt_level=speed").as_slice())
    }

    /// `isa` as the command line changes it.
    pub fn apply(&self, isa: &dyn TargetIsa) -> Result<Target> {
        // A bare architecture keeps the rest of the file's triple.
        let triple = self.target.as_ref().filter(|triple| {
            triple.architecture.to_string().parse().ok().as_ref() != Some(*triple)
        });
        let triple = triple.unwrap_or(isa.triple());
        let arch =
            Arch::of(triple).with_context(|| format!("{triple} is not supported; use --target"))?;
        let mut builder = isa::lookup(triple.clone())?;
        for flag in isa.isa_flags() {
            builder.set(flag.name, &flag.value_string())?;
        }
        let level = self.opt_level.iter().map(|level| format!("opt_level={level}"));
        let changes: Vec<_> = self.set.iter().cloned().chain(level).collect();
        let isa = configure(&*builder.finish(isa.flags().clone())?, &changes);
        Ok(Target { arch, isa: isa.map_err(|error| Usage(format!("{error:#}")))? })
    }
}
