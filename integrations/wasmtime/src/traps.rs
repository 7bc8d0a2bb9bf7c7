//! Checks that a trap looks the same under both backends: its code, each frame of its backtrace
//! down to the Wasm offset, and what had been stored by then. The spec tests check only the code.
//!
//! Where stock Cranelift folds a load into its user, it reports the user's offset, and extfold the
//! load's. So the outcome that stock gives without signals, where no trap is folded, is right too.

use anyhow::{Context, Result, ensure};
use wasmtime::{Caller, Config, Engine, Func, Instance, Module, Store, Trap, WasmBacktrace};

use crate::hook::{self, Backend, Tally};

const MODULE: &str = include_str!("traps.wat");

/// The module's cases store only below this address.
const SCRATCH_BYTES: usize = 32;

#[derive(Debug, PartialEq)]
struct Outcome {
    case: String,
    trap: Trap,
    /// The function and the offset in the module of each frame, innermost first.
    frames: Vec<(u32, Option<usize>)>,
    memory: Vec<u8>,
}

pub fn compare(config: &Config, without_signals: &Config) -> Result<Tally> {
    let (ours, tally) = hook::with(Backend::Extfold, || outcomes(config));
    let (stock, _) = hook::with(Backend::Cranelift, || outcomes(config));
    let (exact, _) = hook::with(Backend::Cranelift, || outcomes(without_signals));
    let mut differences = String::new();
    for ((ours, stock), exact) in ours?.iter().zip(&stock?).zip(&exact?) {
        if ours != stock && ours != exact {
            differences += &format!("\nextfold:   {ours:?}\ncranelift: {stock:?}");
        }
    }
    ensure!(differences.is_empty(), "traps differ:{differences}");
    Ok(tally)
}

/// Calls each exported function but `callback` with 0 and -1, which must make it trap.
fn outcomes(config: &Config) -> Result<Vec<Outcome>> {
    let module = Module::new(&Engine::new(config)?, MODULE)?;
    let cases = module.exports().filter(|it| it.ty().func().is_some() && it.name() != "callback");
    cases.map(|case| outcome(&module, case.name()).context(case.name().to_owned())).collect()
}

fn outcome(module: &Module, case: &str) -> Result<Outcome> {
    let mut store = Store::new(module.engine(), ());
    let host = Func::wrap(&mut store, |mut caller: Caller<()>| {
        let callback = caller.get_export("callback").and_then(|export| export.into_func());
        callback.expect("the module exports it").call(&mut caller, &[], &mut [])
    });
    let instance = Instance::new(&mut store, module, &[host.into()])?;
    let entry = instance.get_typed_func::<(i32, i32), i32>(&mut store, case)?;
    let error = entry.call(&mut store, (0, -1)).err().context("it did not trap")?;

    let trap = *error.downcast_ref::<Trap>().with_context(|| format!("not a trap: {error:?}"))?;
    let frames = error.downcast_ref::<WasmBacktrace>().context("no backtrace")?.frames().iter();
    let mut frames: Vec<_> = frames.map(|it| (it.func_index(), it.module_offset())).collect();
    ensure!(!frames.is_empty(), "the backtrace is empty");
    if trap == Trap::StackOverflow {
        // How deep the recursion goes depends on the size of a frame.
        frames.dedup();
    }
    let memory = instance.get_memory(&mut store, "memory").context("no memory")?;
    Ok(Outcome {
        case: case.into(),
        trap,
        frames,
        memory: memory.data(&store)[..SCRATCH_BYTES].into(),
    })
}
