//! Counts how often each instruction of a module runs, with callgrind.
//!
//! Only the module's own code counts: the runtime's work is the same under either backend.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use wasmtime::Module;

use crate::compile::Choices;
use crate::workers::output_of;

/// Precedes the address of the module's code, on the standard error of `exec --print-text-address`.
pub const TEXT_ADDRESS: &str = "text at 0x";

/// Functions with a smaller share of all executed instructions are left out of a listing.
const MIN_LISTED_SHARE: f64 = 0.001;

pub struct Profile {
    /// Executions, by offset in the text section.
    counts: BTreeMap<usize, u64>,
    /// What the program printed.
    pub output: Vec<u8>,
}

impl Profile {
    /// Runs `module`, which was loaded from the file `image`, in `folder`.
    pub fn record(module: &Module, image: &Path, choices: &Choices, folder: &Path) -> Result<Self> {
        let dump = tempfile::NamedTempFile::new()?;
        let run = output_of(
            Command::new("valgrind")
                .args(["--quiet", "--tool=callgrind", "--dump-instr=yes", "--dump-line=no"])
                .args(["--compress-pos=no", "--compress-strings=no", "--smc-check=none"])
                .arg(format!("--callgrind-out-file={}", dump.path().display()))
                .arg(std::env::current_exe()?)
                .args(["exec", "--print-text-address"])
                .args(choices.arguments())
                .arg(image)
                .current_dir(folder),
        )?;
        let errors = String::from_utf8_lossy(&run.stderr);
        let address = errors.lines().find_map(|line| line.strip_prefix(TEXT_ADDRESS));
        let base = usize::from_str_radix(address.context("the run gave no text address")?, 16)?;

        let mut counts = BTreeMap::new();
        for (address, count) in own_costs(&std::fs::read_to_string(dump.path())?) {
            if (base..base + module.text().len()).contains(&address) {
                *counts.entry(address - base).or_default() += count;
            }
        }
        ensure!(!counts.is_empty(), "callgrind saw none of the module's code");
        Ok(Self { counts, output: run.stdout })
    }

    pub fn total(&self) -> u64 {
        self.counts.values().sum()
    }

    /// Writes the hot functions, hottest first: a table, then the code with its counts.
    pub fn write_listing(&self, module: &Module, image: &Path, out: &mut impl Write) -> Result<()> {
        let total = self.total() as f64;
        let mut hot = Vec::new();
        for function in module.functions() {
            let code = function.offset..function.offset + function.len;
            let count: u64 = self.counts.range(code.clone()).map(|(_, count)| count).sum();
            if count as f64 >= total * MIN_LISTED_SHARE {
                // Defined functions are numbered after the imported ones, but from 0 in CLIF.
                let imported = module.imports().filter(|import| import.ty().func().is_some());
                let number = function.index.as_u32() as usize - imported.count();
                let share = 100.0 * count as f64 / total;
                let name = function.name.unwrap_or_default();
                hot.push((count, format!("{count:>10} {share:5.1}%  {name} (u0:{number})"), code));
            }
        }
        hot.sort_by_key(|&(count, ..)| std::cmp::Reverse(count));

        writeln!(out, "{total:>10} executed")?;
        for (_, title, _) in &hot {
            writeln!(out, "{title}")?;
        }
        for (_, title, code) in &hot {
            writeln!(out, "\n{title}")?;
            let listing = output_of(
                Command::new("llvm-objdump-22")
                    .args(["--disassemble", "--no-show-raw-insn", "--x86-asm-syntax=intel"])
                    .arg(format!("--start-address={}", code.start))
                    .arg(format!("--stop-address={}", code.end))
                    .arg(image),
            )?;
            for line in String::from_utf8_lossy(&listing.stdout).lines() {
                let Some((offset, text)) = line.trim_start().split_once(':') else { continue };
                let Ok(offset) = usize::from_str_radix(offset, 16) else { continue };
                let count = self.counts.get(&offset).map(u64::to_string).unwrap_or_default();
                let text = text.split(" <").next().unwrap_or(text).trim().replace('\t', " ");
                writeln!(out, "{count:>10} {offset:>7x}  {text}")?;
            }
        }
        Ok(())
    }
}

/// The address and count of each instruction in a callgrind dump that belongs to no object file.
fn own_costs(dump: &str) -> impl Iterator<Item = (usize, u64)> {
    let (mut anonymous, mut previous) = (false, "");
    dump.lines().filter_map(move |line| {
        // The line after `calls=` holds the cost of the callee.
        let is_inclusive = std::mem::replace(&mut previous, line).starts_with("calls=");
        if let Some(object) = line.strip_prefix("ob=") {
            anonymous = object == "???";
        }
        if !anonymous || is_inclusive {
            return None;
        }
        let (address, count) = line.strip_prefix("0x")?.split_once(' ')?;
        Some((usize::from_str_radix(address, 16).ok()?, count.trim().parse().ok()?))
    })
}
