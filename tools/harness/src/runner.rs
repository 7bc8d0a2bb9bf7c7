//! Builds, starts and talks to `runner.c`, which describes the protocol.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{BufRead, BufReader, Seek, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};
use std::sync::OnceLock;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, anyhow, ensure};

use crate::link::{CODE_ADDRESS, Image, supplied};
use crate::{Arch, DATA_ADDRESS};

const SOURCE: &str = include_str!("runner.c");
const C_FLAGS: [&str; 3] = ["-O2", "-static", "-lm"];
const NAME_BYTES: usize = 32;

/// The runner's first word, which tells a call that killed it from a runner that never started.
const READY: u64 = 0x79_6461_6572;

pub(crate) struct Request<'a> {
    pub image: &'a Image,
    pub data: &'a [u8],
    pub timeout: Duration,
    pub pins_register: bool,
    pub entries: &'a [Entry],
}

pub(crate) struct Entry {
    pub trampoline: u64,
    pub callee: u64,
    pub values: Vec<u8>,
}

pub(crate) struct Reply {
    pub end: End,
    pub time: Duration,
    pub values: Vec<u8>,
    pub writes: Vec<(u64, u64)>,
}

pub(crate) enum End {
    Returned { clobbered: u64 },
    Faulted { signal: &'static str, pc: u64, address: u64 },
    Uncaught,
    TimedOut,
    Died(ExitStatus),
}

/// One reply for each entry. If a call takes the runner down, a new one makes the rest.
pub(crate) fn run(arch: Arch, request: &Request) -> Result<Vec<Reply>> {
    let mut replies = Vec::new();
    while replies.len() < request.entries.len() {
        let runner = executable(arch)?;
        let mut command = if arch.is_host() { Command::new(&runner) } else { emulator(arch) };
        command.args((!arch.is_host()).then_some(&runner));
        let rest = Request { entries: &request.entries[replies.len()..], ..*request };
        replies.extend(exchange(command, &rest)?);
    }
    Ok(replies)
}

/// The reply to the first entry, and how many instructions ran at `addresses`.
pub(crate) fn trace(arch: Arch, request: &Request, addresses: Range<u64>) -> Result<(Reply, u64)> {
    let log = tempfile::NamedTempFile::new()?;
    let mut command = emulator(arch);
    // One instruction a block, under the setting's names before and after QEMU 8.1.
    command.env("QEMU_SINGLESTEP", "1").env("QEMU_ONE_INSN_PER_TB", "1");
    let filter = format!("{:#x}..{:#x}", addresses.start, addresses.end - 1);
    command.args(["-d", "exec,nochain", "-dfilter", &filter, "-D"]).arg(log.path());
    command.arg(executable(arch)?);
    let reply = exchange(command, request)?.swap_remove(0);
    let mut count = 0;
    for line in BufReader::new(log).lines() {
        count += u64::from(line?.starts_with("Trace"));
    }
    Ok((reply, count))
}

fn emulator(arch: Arch) -> Command {
    let mut command = Command::new(format!("qemu-{arch}"));
    command.args(["-s", "120M"]);
    // The architected algorithm for signing pointers is very slow to emulate.
    command.args(["-cpu", if arch == Arch::Aarch64 { "max,pauth-impdef=on" } else { "max" }]);
    command
}

/// Runs one process, which answers at least one entry.
fn exchange(mut command: Command, request: &Request) -> Result<Vec<Reply>> {
    let mut input = tempfile::tempfile().context("cannot create a temporary file")?;
    input.write_all(&encode(request))?;
    input.rewind()?;
    let program = command.get_program().display().to_string();
    let output = command.stdin(input).output().with_context(|| {
        let hint = if program.starts_with("qemu-") { " (Debian package qemu-user)" } else { "" };
        format!("cannot start {program}{hint}")
    })?;

    let mut words = output.stdout.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(words.next() == Some(READY), "{program} failed ({}): {}", output.status, errors.trim());
    let mut replies: Vec<_> = request.entries.iter().map_while(|e| decode(&mut words, e)).collect();
    if replies.len() < request.entries.len() {
        let end = End::Died(output.status);
        replies.push(Reply { end, time: Duration::ZERO, values: Vec::new(), writes: Vec::new() });
    }
    Ok(replies)
}

fn encode(Request { image, data, timeout, pins_register, entries }: &Request) -> Vec<u8> {
    let libcalls = supplied();
    let header = [
        CODE_ADDRESS,
        image.bytes.len() as u64,
        image.zeroed_address(),
        image.zeroed_bytes() as u64,
        DATA_ADDRESS,
        data.len() as u64,
        timeout.as_micros().clamp(1, u32::MAX.into()) as u64,
        (*pins_register).into(),
        libcalls.len() as u64,
        image.facts.len() as u64,
        entries.len() as u64,
    ];
    let mut bytes = header.map(u64::to_le_bytes).concat();
    bytes.extend(&image.bytes);
    bytes.extend(*data);
    for libcall in libcalls {
        bytes.extend(format!("{:\0<NAME_BYTES$}", libcall).bytes());
    }
    bytes.extend(image.facts.as_flattened().iter().flat_map(|word| word.to_le_bytes()));
    for Entry { trampoline, callee, values } in *entries {
        bytes.extend([*trampoline, *callee, values.len() as u64].map(u64::to_le_bytes).concat());
        bytes.extend(values);
    }
    bytes
}

fn decode(words: &mut impl Iterator<Item = u64>, entry: &Entry) -> Option<Reply> {
    let mut word = || words.next();
    let (signal, pc, address, clobbered) = (word()?, word()?, word()?, word()?);
    let (time, writes) = (Duration::from_nanos(word()?), word()?);
    let faulted = |signal| End::Faulted { signal, pc, address };
    // Linux numbers these signals alike on both architectures.
    let end = match signal {
        0 => End::Returned { clobbered },
        4 => faulted("SIGILL"),
        5 => faulted("SIGTRAP"),
        6 => End::Uncaught,
        7 => faulted("SIGBUS"),
        8 => faulted("SIGFPE"),
        11 => faulted("SIGSEGV"),
        27 => End::TimedOut,
        _ => return None,
    };
    let values = (0..entry.values.len() / 8).map(|_| word().map(u64::to_le_bytes));
    let values = values.collect::<Option<Vec<_>>>()?.concat();
    let writes = (0..writes).map(|_| Some((word()?, word()?))).collect::<Option<_>>()?;
    Some(Reply { end, time, values, writes })
}

fn executable(arch: Arch) -> Result<PathBuf> {
    static BUILT: [OnceLock<Result<PathBuf>>; 2] = [const { OnceLock::new() }; 2];
    let built = BUILT[arch as usize].get_or_init(|| build(arch));
    built.as_ref().cloned().map_err(|error| anyhow!("{error:#}"))
}

/// Builds the runner into the user's cache folder, unless this version is already there.
fn build(arch: Arch) -> Result<PathBuf> {
    ensure!(cfg!(target_os = "linux"), "running code needs Linux");
    let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let cache = cache.or_else(|| Some(env::home_dir()?.join(".cache")));
    let folder = cache.context("no cache folder: set XDG_CACHE_HOME or HOME")?.join("extfold");
    let mut hasher = DefaultHasher::new();
    (SOURCE, C_FLAGS).hash(&mut hasher);
    let path = folder.join(format!("runner-{arch}-{:016x}", hasher.finish()));
    if path.exists() {
        return Ok(path);
    }

    // Built aside and renamed, so that another process never sees half a file.
    let scratch = fs::create_dir_all(&folder).and_then(|()| tempfile::tempdir_in(&folder));
    let scratch = scratch.with_context(|| format!("cannot write to {}", folder.display()))?;
    fs::write(scratch.path().join("runner.c"), SOURCE)?;
    let (compiler, package) = match arch {
        _ if arch.is_host() => ("cc", "gcc"),
        Arch::X86_64 => ("x86_64-linux-gnu-gcc", "gcc-x86-64-linux-gnu"),
        Arch::Aarch64 => ("aarch64-linux-gnu-gcc", "gcc-aarch64-linux-gnu"),
    };
    let mut command = Command::new(compiler);
    command.current_dir(&scratch).args(["runner.c", "-o", "runner"]).args(C_FLAGS);
    let output = command.output();
    let output =
        output.with_context(|| format!("cannot start {compiler} (Debian package {package})"))?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{compiler} cannot build the runner: {}", errors.trim());
    fs::rename(scratch.path().join("runner"), &path)?;
    Ok(path)
}
