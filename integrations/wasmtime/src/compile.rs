//! Compiles a module ahead of time, for a fixed CPU, so that figures do not depend on the host.

use std::fmt;
use std::path::Path;

use anyhow::{Context, Result};
use extfold::{Options, Pass};
use wasmtime::{Config, Engine, Inlining, OptLevel};

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Target {
    /// With AVX2 and BMI2, as Haswell has them.
    #[value(name = "x86_64")]
    X86_64,
    Aarch64,
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::X86_64 => "x86_64",
            Self::Aarch64 => "aarch64",
        })
    }
}

#[derive(Clone, Default, clap::Args)]
pub struct Choices {
    /// Turn these passes of extfold's off.
    #[arg(long, value_name = "PASS,..", value_delimiter = ',')]
    pub disable: Vec<Pass>,
    /// Turn Wasmtime's own inlining on.
    #[arg(long)]
    pub inlining: bool,
    /// Compile at `opt_level=none`.
    #[arg(long)]
    pub unoptimized: bool,
}

impl Choices {
    pub fn options(&self) -> Options {
        self.disable.iter().copied().fold(Options::new(), Options::disable)
    }

    /// An image loads only under the configuration that made it.
    pub fn config(&self) -> Config {
        let mut config = Config::new();
        config.compiler_inlining(if self.inlining { Inlining::Yes } else { Inlining::No });
        if self.unoptimized {
            config.cranelift_opt_level(OptLevel::None);
        }
        config
    }

    /// The same, for another process of this program.
    pub fn arguments(&self) -> impl Iterator<Item = String> {
        let disabled = self.disable.iter().map(|pass| format!("--disable={pass}"));
        let flags =
            [self.inlining.then_some("--inlining"), self.unoptimized.then_some("--unoptimized")];
        disabled.chain(flags.into_iter().flatten().map(String::from))
    }

    /// The `.cwasm` image of the module in `file`.
    pub fn precompile(&self, file: &Path, target: Target) -> Result<Vec<u8>> {
        precompile_as(self.config(), file, target)
    }
}

pub fn precompile_as(mut config: Config, file: &Path, target: Target) -> Result<Vec<u8>> {
    config.target(&format!("{target}-unknown-linux-gnu"))?;
    if let Target::X86_64 = target {
        // SAFETY: Wasmtime checks the host's features before it loads the image.
        unsafe { config.cranelift_flag_enable("haswell") };
    }
    let image = Engine::new(&config)?.precompile_module(&read(file)?);
    image.map_err(anyhow::Error::from).with_context(|| format!("cannot compile {}", file.display()))
}

pub fn read(file: &Path) -> Result<Vec<u8>> {
    std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))
}
