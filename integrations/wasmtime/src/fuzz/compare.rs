//! Runs a module under each backend, and compares all that can be seen of it.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use rand::rngs::SmallRng;
use rand::{Rng, RngExt, SeedableRng};
use wasmtime::{
    Config, Engine, Export, Extern, Instance, Module, Store, StoreLimits, StoreLimitsBuilder,
};
use wasmtime::{Trap, Val, ValType};
use wasmtime_wasi::WasiCtxBuilder;
use wasmtime_wasi::p2::pipe::MemoryOutputPipe;

use crate::compile::read;
use crate::exec;
use crate::hook::{self, Backend};
use crate::mode::Mode;
use crate::workers::give_up_after_working;

/// How often each exported function is called.
const ROUNDS: usize = 4;

/// For each memory, and for the heap of objects.
const MAX_BYTES: usize = 1 << 22;

/// A module that takes more CPU time is taken to hang. This allows for an emulator.
const MAX_SECONDS: u32 = 120;

#[derive(clap::Args)]
pub struct Comparison {
    #[arg(long, default_value = "guards")]
    mode: Mode,
    #[arg(long, hide = true)]
    sabotage: bool,
    /// Runs nothing, but leaves AArch64 images beside the files, and prints each one's number of
    /// functions. That spares an emulated `compare` nearly all of its work.
    #[arg(long, hide = true)]
    prepare: bool,
    /// WASI commands, or modules with no imports.
    #[arg(required = true)]
    files: Vec<PathBuf>,
}

/// A module on which the backends agree. It is written and read as one line.
#[derive(Default)]
pub struct Pass {
    pub functions: u64,
    returned: u64,
    trapped: u64,
    unstarted: u64,
    overflowed: u64,
    pub printed: String,
}

impl Pass {
    pub fn counts(&self) -> [(u64, &'static str); 5] {
        [
            (self.functions, "functions were compiled"),
            (self.returned, "calls returned"),
            (self.trapped, "calls trapped or threw"),
            (self.unstarted, "modules were only compiled, as they fail to instantiate"),
            (self.overflowed, "modules were compared only until the stack overflowed"),
        ]
    }
}

impl FromStr for Pass {
    type Err = anyhow::Error;

    fn from_str(line: &str) -> Result<Self> {
        let mut words = line.splitn(6, ' ');
        let mut next = || anyhow::Ok(words.next().context("the line is short")?.parse()?);
        let (functions, returned, trapped) = (next()?, next()?, next()?);
        let (unstarted, overflowed) = (next()?, next()?);
        Ok(Self { functions, returned, trapped, unstarted, overflowed, printed: words.collect() })
    }
}

/// Prints a line for each file, and stops at the first that fails.
pub fn compare(Comparison { mode, sabotage, prepare, files }: &Comparison) -> Result<()> {
    let (mut stock, mut checked) = (mode.config()?, mode.config()?);
    // Nothing grows far, and address space is dear under an emulator.
    for config in [&mut stock, &mut checked] {
        config.memory_reservation_for_growth(MAX_BYTES as u64);
        config.gc_heap_reservation_for_growth(MAX_BYTES as u64);
    }
    stock.wasm_wide_arithmetic(true).cranelift_debug_verifier(false);
    // SAFETY: the flag only adds checks.
    unsafe { checked.wasm_wide_arithmetic(true).cranelift_flag_enable("regalloc_checker") };
    hook::sabotage(*sabotage);
    if *prepare {
        let configs = [(Backend::Cranelift, stock), (Backend::Extfold, checked)];
        return configs.into_iter().try_for_each(|it| make_images(it, *mode, files));
    }
    for file in files {
        give_up_after_working(MAX_SECONDS);
        let theirs = hook::with(Backend::Cranelift, || observe(file, Backend::Cranelift, &stock)).0;
        let theirs = theirs.context("it fails under stock Cranelift")?;
        let (ours, tally) =
            hook::with(Backend::Extfold, || observe(file, Backend::Extfold, &checked));
        let mut ours = ours.context("it fails under extfold")?;
        ensure!(tally.fallbacks.is_empty(), "it falls back\n{:?}", tally.fallbacks);

        // How deep a recursion goes depends on the size of a frame, so an overflow ends the lists.
        if let Some((ours, theirs)) = ours.seen.iter().zip(&theirs.seen).find(|(a, b)| a != b) {
            bail!("the backends differ\nextfold:   {ours}\ncranelift: {theirs}");
        }
        ensure!(ours.pass.overflowed <= theirs.pass.overflowed, "only extfold's stack overflows");
        ours.pass.functions = tally.functions as u64;
        ours.pass.overflowed |= theirs.pass.overflowed;
        let counts = ours.pass.counts().map(|(count, _)| count.to_string());
        println!("{} {}", counts.join(" "), ours.pass.printed.escape_debug());
    }
    Ok(())
}

fn image_of(file: &Path, backend: Backend) -> PathBuf {
    file.with_extension(if let Backend::Extfold = backend { "ours.cwasm" } else { "stock.cwasm" })
}

/// A file that fails or falls back gets no image, so that the emulated run meets the same fault.
fn make_images(
    (backend, mut config): (Backend, Config),
    mode: Mode,
    files: &[PathBuf],
) -> Result<()> {
    config.target("aarch64-unknown-linux-gnu")?;
    for feature in ["has_lse", "has_dotprod"].into_iter().filter(|_| mode != Mode::Baseline) {
        // SAFETY: Wasmtime checks the host's features before it loads the image.
        unsafe { config.cranelift_flag_enable(feature) };
    }
    let engine = Engine::new(&config)?;
    for file in files {
        let wasm = read(file)?;
        let (image, tally) = hook::with(backend, || engine.precompile_module(&wasm));
        if let Some(image) = image.ok().filter(|_| tally.fallbacks.is_empty()) {
            std::fs::write(image_of(file, backend), image)?;
        }
        if let Backend::Extfold = backend {
            println!("{}", tally.functions);
        }
    }
    Ok(())
}

#[derive(Default)]
struct Observation {
    seen: Vec<String>,
    pass: Pass,
}

fn observe(file: &Path, backend: Backend, config: &Config) -> Result<Observation> {
    let (engine, image) = (Engine::new(config)?, image_of(file, backend));
    let module = if image.exists() {
        let bytes = read(&image)?;
        std::fs::remove_file(image)?;
        // SAFETY: `make_images` has just written it.
        unsafe { Module::deserialize(&engine, bytes)? }
    } else {
        Module::new(&engine, read(file)?)?
    };
    let mut observation = Observation::default();
    if module.imports().len() > 0 {
        observation.run_command(&module)?;
    } else {
        observation.call_exports(&module)?;
    }
    Ok(observation)
}

impl Observation {
    fn run_command(&mut self, module: &Module) -> Result<()> {
        let (output, folder) = (MemoryOutputPipe::new(1 << 16), tempfile::tempdir()?);
        let status = exec::run(module, WasiCtxBuilder::new().stdout(output.clone()), folder.path());
        let status = status.map(|(status, _)| status).map_err(|it| it.root_cause().to_string());
        self.pass.printed = String::from_utf8_lossy(&output.contents()).trim().into();
        *if status.is_ok() { &mut self.pass.returned } else { &mut self.pass.trapped } += 1;
        self.seen.push(format!("{status:?} after {:?}", self.pass.printed));
        Ok(())
    }

    /// A call that traps may have used up the fuel, so the next has a new instance.
    fn call_exports(&mut self, module: &Module) -> Result<()> {
        let mut rng = SmallRng::seed_from_u64(0);
        let functions = module.exports().filter(|export| export.ty().func().is_some());
        let mut calls = functions.map(|export| export.name()).collect::<Vec<_>>().repeat(ROUNDS);
        while !calls.is_empty() && self.pass.unstarted + self.pass.overflowed == 0 {
            let limits = StoreLimitsBuilder::new().memory_size(MAX_BYTES).table_elements(1000);
            let mut store = Store::new(module.engine(), limits.build());
            store.limiter(|limits| limits);
            match Instance::new(&mut store, module, &[]) {
                Ok(instance) => self.call_until_trap(instance, &mut store, &mut calls, &mut rng),
                Err(error) => {
                    self.pass.unstarted = 1;
                    self.seen.push(error.root_cause().to_string());
                }
            }
        }
        Ok(())
    }

    fn call_until_trap(
        &mut self,
        instance: Instance,
        store: &mut Store<StoreLimits>,
        calls: &mut Vec<&str>,
        rng: &mut SmallRng,
    ) {
        let exports: Vec<_> = instance.exports(&mut *store).map(Export::into_extern).collect();
        for memory in exports.iter().cloned().filter_map(Extern::into_memory) {
            memory.data_mut(&mut *store).chunks_mut(256).take(8).for_each(|it| rng.fill_bytes(it));
        }
        while let Some(name) = calls.pop() {
            let func = instance.get_func(&mut *store, name).expect("the module exports it");
            let ty = func.ty(&*store);
            let args: Option<Vec<_>> = ty.params().map(|ty| argument(&ty, rng)).collect();
            let Some(args) = args else { continue };
            let mut results = vec![Val::I32(0); ty.results().len()];
            let error = func.call(&mut *store, &args, &mut results).err();
            let outcome = match &error {
                None => results.iter().map(describe).collect::<Vec<_>>().join(", "),
                Some(error) if error.downcast_ref() == Some(&Trap::StackOverflow) => {
                    self.pass.overflowed = 1;
                    return;
                }
                Some(error) => error.root_cause().to_string(),
            };
            let state: Vec<_> = exports.iter().filter_map(|export| state(export, store)).collect();
            self.seen.push(format!("{name:?} gives {outcome}, and leaves {}", state.join(", ")));
            if error.is_some() {
                self.pass.trapped += 1;
                return;
            }
            self.pass.returned += 1;
        }
    }
}

/// Most integers are small, so that they will do as addresses. `None` for a reference that cannot
/// be null.
fn argument(ty: &ValType, rng: &mut SmallRng) -> Option<Val> {
    let edges = [0, 1, -1, i32::MIN.into(), i32::MAX.into(), i64::MIN, 0xfffc];
    let int = match rng.random_range(0..4) {
        0 => edges[rng.random_range(0..edges.len())],
        1 => rng.random(),
        _ => rng.random_range(0..1024),
    };
    match ty {
        ValType::I32 => Some(Val::I32(int as i32)),
        ValType::I64 => Some(Val::I64(int)),
        ValType::F32 => Some((int as f32 / 4.0).into()),
        ValType::F64 => Some((int as f64 / 4.0).into()),
        ValType::V128 => Some(Val::V128(rng.random::<u128>().into())),
        ValType::Ref(_) => Val::default_for_ty(ty),
    }
}

fn describe(val: &Val) -> String {
    match val.ref_() {
        Some(reference) => if reference.is_null() { "null" } else { "a reference" }.into(),
        None => format!("{val:x?}"),
    }
}

fn state(export: &Extern, store: &mut Store<StoreLimits>) -> Option<String> {
    Some(match export {
        Extern::Global(global) => describe(&global.get(store)),
        Extern::Memory(memory) => blake3::hash(memory.data(store)).to_string(),
        Extern::Table(table) => {
            (0..table.size(&*store))
                .map(|at| {
                    if table.get(&mut *store, at).is_some_and(|it| it.is_null()) {
                        '.'
                    } else {
                        'r'
                    }
                })
                .collect()
        }
        _ => return None,
    })
}
