//! The entry points.

use std::cell::RefCell;

use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::{CompiledCode, Context, ir};
use cranelift_module::{FuncId, Module, ModuleReloc};
use target_lexicon::Architecture;

use super::export::export;
use super::fallback::StockInput;
use super::import::{Abi, import};
use super::{Error, Fallback, Hints, Report, settings};
use crate::emit::Encode;
use crate::ir::Function;
use crate::isel::Select;
use crate::opt::Numbering;
use crate::pipeline::{self, Output};
use crate::report::Log;
use crate::settings::OptLevel;
use crate::target::{AArch64, X64};
use crate::{Options, Pass};

/// The free functions keep their buffers, unless a function had more values than this.
const MAX_KEPT_VALUES: usize = 1 << 14;

/// A compiled function.
#[derive(Debug)]
#[non_exhaustive]
pub struct Compiled {
    /// What `Context::compiled_code` would hold under stock Cranelift.
    pub code: CompiledCode,
    /// What folded, or why the function fell back.
    pub report: Report,
}

/// A compiler that keeps its buffers between functions. Use one for each thread.
///
/// ```
/// # use extfold::cranelift_codegen::{Context, isa, settings};
/// use extfold::{Backend, Options};
///
/// let isa = isa::lookup_by_name("aarch64")?.finish(settings::Flags::new(settings::builder()))?;
/// let mut backend = Backend::new(Options::new().strict(true).explain(true));
/// let text = "
///     function %f(i64) -> i64 {
///     block0(v0: i64):
///         v1 = load.i16 v0
///         v2 = sextend.i64 v1
///         return v2
///     }";
/// for func in cranelift_reader::parse_functions(text)? {
///     let compiled = backend.compile(&mut Context::for_function(func), &*isa)?;
///     assert_eq!(compiled.code.code_buffer().len(), 8); // ldrsh x0, [x0]; ret
///     assert!(compiled.report.extends()[0].folded_by.is_some());
/// }
/// # anyhow::Ok(())
/// ```
#[derive(Default)]
pub struct Backend {
    options: Options,
    func: Function,
    numbering: Numbering,
    allocator: regalloc2::Ctx,
}

impl Backend {
    /// A backend with the given options.
    pub fn new(options: Options) -> Self {
        Self { options, ..Self::default() }
    }

    /// Replaces `ctx.compile(isa, ..)`. Unlike that, it leaves `ctx.func` as it is, returns the
    /// code, and leaves `ctx.compiled_code()` empty.
    pub fn compile(&mut self, ctx: &mut Context, isa: &dyn TargetIsa) -> Result<Compiled, Error> {
        self.compile_with_hints(ctx, isa, &Hints::new())
    }

    /// As [`compile`](Self::compile), with the front end's promises about this function.
    pub fn compile_with_hints(
        &mut self,
        ctx: &mut Context,
        isa: &dyn TargetIsa,
        hints: &Hints,
    ) -> Result<Compiled, Error> {
        match self.compile_or_decline(ctx, isa, hints) {
            Err(Error::Unsupported(fallback)) if !self.options.strict => {
                let input = StockInput::prepare(ctx, isa, fallback, false)?;
                let result = ctx.compile(isa, &mut ControlPlane::default());
                let result = result.map(drop).map_err(|error| error.inner.into());
                input.finish(ctx, isa, result)
            }
            result => result,
        }
    }

    /// Replaces `module.define_function(id, ctx)`, for a `JITModule`, an `ObjectModule` or any
    /// other [`Module`].
    pub fn define_function<M: Module + ?Sized>(
        &mut self,
        module: &mut M,
        id: FuncId,
        ctx: &mut Context,
    ) -> Result<Compiled, Error> {
        self.define_function_with_hints(module, id, ctx, &Hints::new())
    }

    /// As [`define_function`](Self::define_function), with the front end's promises about this
    /// function.
    pub fn define_function_with_hints<M: Module + ?Sized>(
        &mut self,
        module: &mut M,
        id: FuncId,
        ctx: &mut Context,
        hints: &Hints,
    ) -> Result<Compiled, Error> {
        match self.compile_or_decline(ctx, module.isa(), hints) {
            Ok(compiled) => {
                let buffer = &compiled.code.buffer;
                let relocs = buffer.relocs().iter();
                let relocs: Vec<_> = relocs
                    .map(|reloc| ModuleReloc::from_mach_reloc(reloc, &ctx.func, id))
                    .collect();
                module.define_function_bytes(
                    id,
                    buffer.alignment.into(),
                    buffer.data(),
                    &relocs,
                )?;
                Ok(compiled)
            }
            Err(Error::Unsupported(fallback)) if !self.options.strict => {
                let input = StockInput::prepare(ctx, module.isa(), fallback, true)?;
                let result = module.define_function(id, ctx).map_err(Error::from);
                input.finish(ctx, module.isa(), result)
            }
            Err(error) => Err(error),
        }
    }

    fn compile_or_decline(
        &mut self,
        ctx: &mut Context,
        isa: &dyn TargetIsa,
        hints: &Hints,
    ) -> Result<Compiled, Error> {
        ctx.take_compiled_code();
        ctx.verify_if(isa)?;
        let reason = match isa.triple().architecture {
            _ if isa.pointer_type() != ir::types::I64 => "32-bit pointers".to_owned(),
            Architecture::X86_64 | Architecture::X86_64h => {
                return self.run::<X64>(ctx, isa, hints);
            }
            Architecture::Aarch64(_) => return self.run::<AArch64>(ctx, isa, hints),
            other => format!("the architecture `{other}`"),
        };
        Err(Error::Unsupported(Fallback::new(reason, &ctx.func, None)))
    }

    fn run<T: Select + Encode>(
        &mut self,
        ctx: &Context,
        isa: &dyn TargetIsa,
        hints: &Hints,
    ) -> Result<Compiled, Error> {
        let (Self { options, func, numbering, allocator }, source) = (self, &ctx.func);
        func.clear();
        let prints = options.printed != 0;
        func.log = Log::new(options.explain, prints, options.timed, source.dfg.num_values());
        let settings = settings::read(isa, options);
        let (target, no_hints) = (T::new(&settings), Hints::new());
        let convention = |call_conv| target.convention(call_conv);
        let takes_hints = options.runs(Pass::Hints) && settings.opt_level != OptLevel::None;
        let hints = if takes_hints { hints } else { &no_hints };

        let output = import(
            source,
            hints,
            Abi::of(&target, &convention, &settings),
            &settings,
            func,
            numbering,
        )
        .and_then(|ed| pipeline::run(&target, ed, options, ctx.want_disasm, allocator));
        let Output { emitted, frame, mut log, listing } =
            output.map_err(|failure| Error::of(failure, source))?;
        let code = CompiledCode { vcode: listing, ..export(isa, source, &frame, emitted)? };
        log.lap("export");
        Ok(Compiled { code, report: Report::new(log, source) })
    }
}

/// Runs `work` with this thread's backend. A module that compiles from within gets a new one.
fn with_backend<R>(work: impl FnOnce(&mut Backend) -> R) -> R {
    thread_local!(static KEPT: RefCell<Option<Box<Backend>>> = const { RefCell::new(None) });
    let mut backend = KEPT.try_with(RefCell::take).ok().flatten().unwrap_or_default();
    let result = work(&mut backend);
    if backend.func.num_values() <= MAX_KEPT_VALUES {
        // A thread that is ending keeps nothing.
        KEPT.try_with(|kept| kept.replace(Some(backend))).ok();
    }
    result
}

/// Replaces `ctx.compile(isa, ..)`. See [`Backend::compile`].
pub fn compile(ctx: &mut Context, isa: &dyn TargetIsa) -> Result<Compiled, Error> {
    with_backend(|backend| backend.compile(ctx, isa))
}

/// Replaces `module.define_function(id, ctx)`. See [`Backend::define_function`].
///
/// For a module behind a `MutexGuard` or another smart pointer, pass `&mut *module`.
pub fn define_function<M: Module + ?Sized>(
    module: &mut M,
    id: FuncId,
    ctx: &mut Context,
) -> Result<Compiled, Error> {
    with_backend(|backend| backend.define_function(module, id, ctx))
}
