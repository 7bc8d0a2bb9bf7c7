//! What Wasmtime calls in place of `Context::compile`.
//!
//! The hook is one for the whole process, so [`with`] says which backend it stands for. Wasmtime is
//! built without parallel compilation: it compiles on the thread that asks it to.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::time::Duration;

use extfold::Options;
use extfold::cranelift_codegen::ir::{Function, InstructionData, Opcode};
use extfold::cranelift_codegen::isa::TargetIsa;
use extfold::cranelift_codegen::{CompiledCode, Context};

use crate::usage::cpu_time;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Backend {
    Extfold,
    Cranelift,
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::Extfold => "extfold",
            Self::Cranelift => "cranelift",
        })
    }
}

/// What went through the hook.
#[derive(Default)]
pub struct Tally {
    /// Wasm functions, without trampolines.
    pub functions: usize,
    pub trampolines: usize,
    /// How many functions and trampolines fell back, for each reason.
    pub fallbacks: BTreeMap<String, usize>,
    /// The size of all code, trampolines included, without padding.
    pub bytes: usize,
    /// CPU time in the backend alone, from unoptimized IR to machine code.
    pub time: Duration,
    /// The time of each of extfold's stages, if they were timed.
    pub stages: BTreeMap<&'static str, Duration>,
}

struct State {
    extfold: Option<extfold::Backend>,
    tally: Tally,
    clif: Option<String>,
}

thread_local!(static STATE: RefCell<Option<State>> = const { RefCell::new(None) });
thread_local!(static SABOTAGES: Cell<bool> = const { Cell::new(false) });

/// Whether extfold is given a `bor` for each `bxor` from now on, which a test must notice.
pub fn sabotage(is_on: bool) {
    SABOTAGES.set(is_on);
}

/// Runs `work`, with `backend` compiling whatever it has Wasmtime compile.
pub fn with<R>(backend: Backend, work: impl FnOnce() -> R) -> (R, Tally) {
    with_options(backend, Options::new(), work)
}

/// The options are for extfold.
pub fn with_options<R>(backend: Backend, options: Options, work: impl FnOnce() -> R) -> (R, Tally) {
    let extfold = (backend == Backend::Extfold).then(|| extfold::Backend::new(options));
    let (result, state) = enter(State { extfold, tally: Tally::default(), clif: None }, work);
    (result, state.tally)
}

/// Runs `work`, and returns the Wasm functions that it had compiled, as one CLIF file.
pub fn record_clif<R>(work: impl FnOnce() -> R) -> (R, String) {
    let state = State { extfold: None, tally: Tally::default(), clif: Some(String::new()) };
    let (result, state) = enter(state, work);
    (result, state.clif.unwrap_or_default())
}

fn enter<R>(state: State, work: impl FnOnce() -> R) -> (R, State) {
    wasmtime_internal_cranelift::BACKEND.get_or_init(|| compile);
    STATE.set(Some(state));
    let result = work();
    (result, STATE.take().expect("uses of the hook do not nest"))
}

fn compile(ctx: &mut Context, isa: &dyn TargetIsa) -> Result<CompiledCode, String> {
    STATE.with_borrow_mut(|state| {
        let state = state.as_mut().ok_or("no backend was chosen on this thread")?;
        let is_wasm = is_wasm_function(&ctx.func);
        if let (Some(clif), true) = (&mut state.clif, is_wasm) {
            write_clif(clif, &ctx.func, isa).map_err(|error| error.to_string())?;
        }

        if SABOTAGES.get() && is_wasm && state.extfold.is_some() {
            or_for_xor(&mut ctx.func);
        }

        let start = cpu_time();
        let (code, fallback) = match &mut state.extfold {
            Some(backend) => {
                let compiled = backend.compile(ctx, isa).map_err(|error| error.to_string())?;
                for &(stage, time) in compiled.report.times() {
                    *state.tally.stages.entry(stage).or_default() += time;
                }
                (compiled.code, compiled.report.fallback().map(|why| why.reason.clone()))
            }
            None => {
                ctx.compile(isa, &mut Default::default())
                    .map_err(|error| error.inner.to_string())?;
                (ctx.take_compiled_code().expect("it has just been compiled"), None)
            }
        };
        let tally = &mut state.tally;
        tally.time += cpu_time() - start;
        tally.bytes += code.code_buffer().len();
        tally.functions += usize::from(is_wasm);
        tally.trampolines += usize::from(!is_wasm);
        if let Some(reason) = fallback {
            *tally.fallbacks.entry(reason).or_default() += 1;
        }
        Ok(code)
    })
}

fn or_for_xor(func: &mut Function) {
    let (layout, dfg) = (&func.stencil.layout, &mut func.stencil.dfg);
    for inst in layout.blocks().flat_map(|block| layout.block_insts(block)) {
        if let InstructionData::Binary { opcode: opcode @ Opcode::Bxor, .. } = &mut dfg.insts[inst]
        {
            *opcode = Opcode::Bor;
        }
    }
}

/// Wasmtime names a core module's own functions `u0:N`, and its trampolines otherwise.
fn is_wasm_function(func: &Function) -> bool {
    func.name.get_user().is_some_and(|name| name.namespace == 0)
}

fn write_clif(clif: &mut String, func: &Function, isa: &dyn TargetIsa) -> fmt::Result {
    if clif.is_empty() {
        for flag in isa.flags().iter() {
            writeln!(clif, "set {flag}")?;
        }
        write!(clif, "target {}", isa.triple().architecture)?;
        for flag in isa.isa_flags().iter().filter(|flag| flag.as_bool() == Some(true)) {
            write!(clif, " {}", flag.name)?;
        }
        writeln!(clif)?;
    }
    write!(clif, "\n{func}")
}
