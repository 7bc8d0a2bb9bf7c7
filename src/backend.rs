//! The entry points, and the way of a function through the backend.

use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::{CodegenError, CompiledCode, Context};
use cranelift_module::{FuncId, Module, ModuleReloc};
use target_lexicon::Architecture;

use crate::aarch64::AArch64;
use crate::machine::{self, Code, Frame, Target};
use crate::passes::Passes;
use crate::report::{Log, explain};
use crate::x64::X64;
use crate::{Error, Fallback, Hints, Options, Pass, Report, support};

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
    allocator: regalloc2::Ctx,
}

impl Backend {
    /// A backend with the given options.
    pub fn new(options: Options) -> Self {
        Self { options, ..Self::default() }
    }

    /// Replaces `ctx.compile(isa, ..)`. Like that, it leaves `ctx.func` optimized; unlike it, it
    /// returns the code and leaves `ctx.compiled_code()` empty.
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
                prepare_for_stock(ctx, isa, &fallback)?;
                ctx.compile(isa, &mut ControlPlane::default()).map_err(|error| error.inner)?;
                compiled_by_stock(ctx, isa, fallback)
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
                refuse(&fallback, support::stock_unwind_fault(module.isa(), &ctx.func))?;
                prepare_for_stock(ctx, module.isa(), &fallback)?;
                module.define_function(id, ctx)?;
                compiled_by_stock(ctx, module.isa(), fallback)
            }
            Err(error) => Err(error),
        }
    }

    /// If it declines, `ctx.func` is as the front end built it.
    fn compile_or_decline(
        &mut self,
        ctx: &mut Context,
        isa: &dyn TargetIsa,
        hints: &Hints,
    ) -> Result<Compiled, Error> {
        ctx.take_compiled_code();
        ctx.verify_if(isa)?;
        let original = ctx.func.clone();
        let mut result = match isa.triple().architecture {
            Architecture::X86_64 | Architecture::X86_64h => {
                self.run(&X64::new(isa), ctx, isa, hints)
            }
            Architecture::Aarch64(_) => self.run(&AArch64::new(isa), ctx, isa, hints),
            other => {
                let reason = format!("the architecture `{other}`");
                Err(Error::Unsupported(Fallback::new(reason)))
            }
        };
        if let Err(Error::Unsupported(fallback)) = &mut result {
            let rewritten = std::mem::replace(&mut ctx.func, original);
            // The instruction may be one that a pass made.
            fallback.inst.take_if(|&mut inst| {
                let opcode = |func: &Function| func.dfg.insts[inst].opcode();
                ctx.func.layout.inst_block(inst).is_none()
                    || opcode(&ctx.func) != opcode(&rewritten)
            });
        }
        result
    }

    /// The way of a function. Data moves one way: no stage calls an earlier one.
    fn run<T: Target>(
        &mut self,
        target: &T,
        ctx: &mut Context,
        isa: &dyn TargetIsa,
        hints: &Hints,
    ) -> Result<Compiled, Error> {
        let options = &self.options;
        let mut log = Log::new(options, &ctx.func, hints);
        support::check(target, isa, &ctx.func).map_err(Error::Unsupported)?;
        log.lap("support");

        let prepared = Passes { isa, costs: target, options }.run(ctx, hints, &mut log)?;

        let mut code = machine::lower(target, isa, &ctx.func, &prepared, &mut log)?;
        log.lap("lowering");
        options.pass(Pass::FreeExtends, &mut code, &mut log, machine::drop_free_extends);
        options.pass(Pass::Refine, &mut code, &mut log, |code, _| target.refine(code));
        options.pass(Pass::Flags, &mut code, &mut log, |code, _| machine::reuse_flags(code));
        options.pass(Pass::Repeats, &mut code, &mut log, |code, _| machine::drop_repeats(code));
        options.pass(Pass::Constants, &mut code, &mut log, |code, _| {
            if isa.flags().enable_licm() {
                machine::hoist_constants(target, code);
            }
        });
        log.extends_remain(code.extending_origins());
        machine::mark_unlikely(&mut code.blocks);
        if Frame::may_be_deferred(isa, &ctx.func) {
            options.pass(Pass::Wrap, &mut code, &mut log, |code, _| machine::plan_wrapping(code));
        }
        machine::allocate(target, isa.flags(), options, &mut code, &mut self.allocator)?;
        options.finish(Pass::Scan, &code, &mut log);
        // Editing allocated code would void what is known of labelled values.
        if code.locations.is_empty() {
            options.pass(Pass::Spills, &mut code, &mut log, |code, _| machine::tidy_spills(code));
            options.pass(Pass::Copies, &mut code, &mut log, |code, _| {
                machine::tidy_copies(code);
                machine::merge_twins(code);
            });
            machine::wrap(target, &mut code);
            log.lap(Pass::Wrap.name());
            options.pass(Pass::Polish, &mut code, &mut log, |code, _| target.polish(code));
        }
        let frame = Frame::new(target, isa.flags(), &ctx.func, &code)?;
        let layout = machine::lay_out(&mut code, &frame);
        log.lap("layout");
        let mut compiled = machine::emit(target, isa, &ctx.func, &code, &frame, &layout)?;
        log.lap("emission");

        if log.explains() {
            explain(&mut log, ctx, &prepared.order, isa.flags());
        }
        compiled.vcode = ctx.want_disasm.then(|| code.to_string());
        Ok(Compiled { code: compiled, report: log.into_report() })
    }
}

impl Options {
    /// Runs a pass on machine code, unless it is turned off.
    fn pass<T: Target>(
        &self,
        pass: Pass,
        code: &mut Code<T>,
        log: &mut Log,
        run: impl FnOnce(&mut Code<T>, &mut Log),
    ) {
        if self.runs(pass) {
            run(code, log);
        }
        self.finish(pass, code, log);
    }

    fn finish<T: Target>(&self, pass: Pass, code: &Code<T>, log: &mut Log) {
        log.lap(pass.name());
        if self.prints(pass) {
            log.listing(pass, code.to_string());
        }
    }
}

/// Every function that falls back comes through here, so none gets code that is known to be wrong.
fn prepare_for_stock(ctx: &mut Context, isa: &dyn TargetIsa, why: &Fallback) -> Result<(), Error> {
    refuse(why, support::stock_fault(isa, &ctx.func))?;
    support::mend_for_stock(isa, &mut ctx.func);
    Ok(())
}

fn refuse(why: &Fallback, stock_fault: Option<String>) -> Result<(), Error> {
    let Some(fault) = stock_fault else { return Ok(()) };
    let message = format!("{why}, and stock Cranelift's code is wrong for {fault}");
    Err(CodegenError::Unsupported(message).into())
}

fn compiled_by_stock(
    ctx: &mut Context,
    isa: &dyn TargetIsa,
    fallback: Fallback,
) -> Result<Compiled, Error> {
    let mut code = ctx.take_compiled_code().expect("stock Cranelift leaves its code in the context");
    machine::correct_unwind_info(isa, &mut code)?;
    Ok(Compiled { code, report: Report::of_fallback(fallback) })
}

/// Replaces `ctx.compile(isa, ..)`. See [`Backend::compile`].
pub fn compile(ctx: &mut Context, isa: &dyn TargetIsa) -> Result<Compiled, Error> {
    Backend::default().compile(ctx, isa)
}

/// Replaces `module.define_function(id, ctx)`. See [`Backend::define_function`].
///
/// For a module behind a `MutexGuard` or another smart pointer, pass `&mut *module`.
pub fn define_function<M: Module + ?Sized>(
    module: &mut M,
    id: FuncId,
    ctx: &mut Context,
) -> Result<Compiled, Error> {
    Backend::default().define_function(module, id, ctx)
}
