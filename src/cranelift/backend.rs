//! The entry points.

use std::cell::RefCell;

use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::{CodegenError, CompiledCode, Context, ir};
use cranelift_module::{FuncId, Module, ModuleReloc};
use target_lexicon::Architecture;

use super::export::export;
use super::import::{Abi, import};
use super::{
    Error, Fallback, Hints, Report, cranelift_codegen, cranelift_module, differences, fallback,
    settings,
};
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
    /// Whether a module compiled it, and so knows all that there is to know of it.
    #[allow(dead_code, reason = "only `add_unwind_info` reads it")]
    pub(crate) is_by_module: bool,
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
    pub(super) options: Options,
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
        ctx.take_compiled_code();
        ctx.verify_if(isa)?;
        let mut compiled = self.compile_or_fall_back(&ctx.func, isa, hints, ctx.want_disasm)?;
        differences::rebase(&mut compiled.code, &ctx.func);
        Ok(compiled)
    }

    /// Replaces `module.define_function(id, ctx)`, for a `JITModule`, an `ObjectModule` or any
    /// other [`Module`]. A function with a `try_call` falls back, since a module can be given its
    /// exception table in no other way. [`compile`](Self::compile) takes such a function.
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
        if let call @ Some(_) = first_try_call(&ctx.func) {
            ctx.take_compiled_code();
            ctx.verify_if(module.isa())?;
            let reason = "an exception table, which a `Module` takes only from stock Cranelift";
            let why = Fallback::new(reason.into(), &ctx.func, call);
            return match self.options.strict {
                true => Err(Error::Unsupported(why)),
                false => fallback::define(module, id, ctx, why),
            };
        }
        let compiled = self.compile_with_hints(ctx, module.isa(), hints)?;
        let code = &compiled.code;
        if differences::has_separate_constants(code) {
            let what = "constants in a module, with `separate_constant_pool`";
            return Err(CodegenError::Unsupported(what.into()).into());
        }
        let relocs = code.buffer.relocs().iter();
        let relocs = relocs.map(|reloc| ModuleReloc::from_mach_reloc(reloc, &ctx.func, id));
        let (alignment, relocs) = (differences::alignment(code), Vec::from_iter(relocs));
        module.define_function_bytes(id, alignment, code.buffer.data(), &relocs)?;
        Ok(compiled)
    }

    /// The code is yet to be [rebased](differences::rebase).
    fn compile_or_fall_back(
        &mut self,
        source: &ir::Function,
        isa: &dyn TargetIsa,
        hints: &Hints,
        lists: bool,
    ) -> Result<Compiled, Error> {
        match self.compile_or_decline(source, isa, hints, lists) {
            Err(Error::Unsupported(why)) if !self.options.strict => {
                fallback::compile(source, isa, lists, why)
            }
            result => result,
        }
    }

    fn compile_or_decline(
        &mut self,
        source: &ir::Function,
        isa: &dyn TargetIsa,
        hints: &Hints,
        lists: bool,
    ) -> Result<Compiled, Error> {
        let reason = match isa.triple().architecture {
            _ if isa.pointer_type() != ir::types::I64 => "32-bit pointers".to_owned(),
            Architecture::X86_64 | Architecture::X86_64h => {
                return self.run::<X64>(source, isa, hints, lists);
            }
            Architecture::Aarch64(_) => return self.run::<AArch64>(source, isa, hints, lists),
            other => format!("the architecture `{other}`"),
        };
        Err(Error::Unsupported(Fallback::new(reason, source, None)))
    }

    fn run<T: Select + Encode>(
        &mut self,
        source: &ir::Function,
        isa: &dyn TargetIsa,
        hints: &Hints,
        lists: bool,
    ) -> Result<Compiled, Error> {
        let Self { options, func, numbering, allocator } = self;
        func.clear();
        let prints = options.printed != 0;
        func.log = Log::new(options.explain, prints, options.timed, source.dfg.num_values());
        let settings = settings::read(isa, options);
        if let Some(name) = settings::unknown(isa, &settings) {
            let reason = format!("the setting `{name}`");
            return Err(Error::Unsupported(Fallback::new(reason, source, None)));
        }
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
        .and_then(|ed| pipeline::run(&target, ed, options, lists, allocator));
        let Output { emitted, frame, mut log, listing } =
            output.map_err(|failure| Error::of(failure, source))?;
        let code = export(isa, source, &frame, emitted, listing)?;
        log.lap("export");
        Ok(Compiled { code, report: Report::new(log, source), is_by_module: false })
    }
}

/// `Module::define_function_bytes` has no place for the handlers of such an instruction.
fn first_try_call(func: &ir::Function) -> Option<usize> {
    let blocks = func.layout.blocks().take_while(|_| !func.dfg.exception_tables.is_empty());
    let mut ends = blocks.filter_map(|block| func.layout.last_inst(block));
    ends.find(|&end| func.dfg.insts[end].exception_table().is_some())
        .map(|end| end.as_u32() as usize)
}

/// Runs `work` with this thread's backend. A module that compiles from within gets a new one.
pub(super) fn with_backend<R>(work: impl FnOnce(&mut Backend) -> R) -> R {
    thread_local!(static KEPT: RefCell<Option<Box<Backend>>> = const { RefCell::new(None) });
    let mut backend = KEPT.try_with(RefCell::take).ok().flatten().unwrap_or_default();
    let result = work(&mut backend);
    if backend.func.num_values() <= MAX_KEPT_VALUES {
        // A thread that is ending keeps nothing.
        KEPT.try_with(|kept| kept.replace(Some(backend))).ok();
    }
    result
}

since! { 137: {
    /// What the wrapper calls, once Cranelift has verified the function. The code is not rebased.
    pub(super) fn compile_verified(
        source: &ir::Function,
        isa: &dyn TargetIsa,
        options: &Options,
        lists: bool,
    ) -> Result<Compiled, Error> {
        with_backend(|backend| {
            let own = std::mem::replace(&mut backend.options, options.clone());
            let result = backend.compile_or_fall_back(source, isa, &Hints::new(), lists);
            backend.options = own;
            result
        })
    }
}}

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
