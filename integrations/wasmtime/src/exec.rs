//! Runs a WASI preview 1 command.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use wasmtime::{Config, Engine, Linker, Module, Store};
use wasmtime_wasi::p1::{self, WasiP1Ctx};
use wasmtime_wasi::{FsPerms, I32Exit, WasiCtxBuilder};

use crate::compile::read;
use crate::usage::cpu_time;

/// Compiles a `.wasm` or `.wat` file, or loads a `.cwasm` file, which is trusted as any program is.
pub fn load(file: &Path, config: &Config) -> Result<Module> {
    let (engine, bytes) = (Engine::new(config)?, read(file)?);
    let module = if file.extension().is_some_and(|extension| extension == "cwasm") {
        // SAFETY: whoever names a `.cwasm` file asks for its machine code to be run.
        unsafe { Module::deserialize(&engine, bytes) }
    } else {
        Module::new(&engine, bytes)
    };
    module.map_err(anyhow::Error::from).with_context(|| format!("cannot load {}", file.display()))
}

/// Runs `_start` with `folder` as its current folder. Returns the exit status and the CPU time.
///
/// An import that WASI does not define does nothing, and returns zeros.
pub fn run(module: &Module, wasi: &mut WasiCtxBuilder, folder: &Path) -> Result<(i32, Duration)> {
    wasi.allow_blocking_current_thread(true).preopened_dir(folder, ".", FsPerms::ReadWrite)?;
    let mut store = Store::new(module.engine(), wasi.build_p1());
    let mut linker = Linker::<WasiP1Ctx>::new(module.engine());
    p1::add_to_linker_sync(&mut linker, |wasi| wasi)?;
    linker.define_unknown_imports_as_default_values(&mut store, module)?;
    let instance = linker.instantiate(&mut store, module)?;
    let entry = instance.get_typed_func::<(), ()>(&mut store, "_start")?;

    let start = cpu_time();
    let status = match entry.call(&mut store, ()) {
        Ok(()) => 0,
        Err(error) => error.downcast::<I32Exit>()?.0,
    };
    Ok((status, cpu_time() - start))
}
