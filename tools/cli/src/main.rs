//! The `extfold` command: compiles, compares, explains and tests Cranelift IR files.

mod compile;
mod exit;
mod explain;
mod filetest;
mod hint;
mod listing;
mod object;
mod source;
mod target;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Parser, Subcommand};

use compile::Compiler;
use source::Source;
use target::Settings;

/// A machine-code backend for Cranelift IR that folds extends into loads and addressing modes.
#[derive(Parser)]
#[command(name = "extfold", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Compile a CLIF file, and print its disassembly or write an object file
    Compile {
        /// The CLIF file
        file: PathBuf,
        #[command(flatten)]
        settings: Settings,
        /// The backend to compile with
        #[arg(long, value_enum, default_value = "extfold")]
        backend: Compiler,
        /// Write an object file, with a global symbol for each function
        #[arg(short, long, value_name = "OUT.o")]
        output: Option<PathBuf>,
    },
    /// Print stock Cranelift's code beside extfold's, with instruction and byte counts
    Compare {
        /// The CLIF file
        file: PathBuf,
        #[command(flatten)]
        settings: Settings,
    },
    /// Say for each extend which rule folded it, or why it stayed
    Explain {
        /// The CLIF file
        file: PathBuf,
        #[command(flatten)]
        settings: Settings,
    },
    /// Run filetests, on every x86-64 and AArch64 target line
    Test(filetest::Arguments),
}

fn main() -> ExitCode {
    let command = Cli::parse().command;
    let only_prints = !matches!(command, Command::Test(_));
    run(command).unwrap_or_else(|error| exit::after(&error, only_prints))
}

fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::Compile { file, settings, backend, output } => {
            let source = Source::read(&file)?;
            let file = source.parse()?;
            if let Some(output) = &output {
                exit::protect_input(&source.path, output)?;
                file.require_unique_names("an object")?;
            }
            let target = settings.choose(&file)?;
            let options = settings.options();
            let functions = compile::all(&file, &target, backend, &options, settings.inline)?;
            match output {
                Some(path) => object::write(&path, &target, &functions)?,
                None => print(&listing::plain(target.arch, &functions)?)?,
            }
        }
        Command::Compare { file, settings } => {
            let source = Source::read(&file)?;
            let file = source.parse()?;
            let target = settings.choose(&file)?;
            let options = settings.options();
            let stock =
                compile::all(&file, &target, Compiler::Cranelift, &options, settings.inline)?;
            let ours = compile::all(&file, &target, Compiler::Extfold, &options, settings.inline)?;
            print(&listing::side_by_side(target.arch, &stock, &ours)?)?;
        }
        Command::Explain { file, settings } => {
            let source = Source::read(&file)?;
            let file = source.parse()?;
            let target = settings.choose(&file)?;
            let options = settings.options().explain(true);
            let functions =
                compile::all(&file, &target, Compiler::Extfold, &options, settings.inline)?;
            print(&explain::text(&file, &functions)?)?;
        }
        Command::Test(arguments) => return filetest::run(&arguments),
    }
    Ok(ExitCode::SUCCESS)
}

/// Writes to standard output. Unlike `print!`, it does not panic if that is closed.
fn print(text: &str) -> Result<()> {
    let mut out = io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(exit::ClosedPipe.into()),
        written => written.context("cannot write to standard output"),
    }
}

/// Writes a line to standard error. If that fails, there is nowhere left to say so.
fn tell(message: std::fmt::Arguments) {
    let _ = writeln!(io::stderr(), "{message}");
}
