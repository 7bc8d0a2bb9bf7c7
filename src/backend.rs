//! The entry points.

use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::{CompiledCode, Context};
use cranelift_module::{FuncId, Module};

use crate::{Error, Fallback, Options, Report};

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
#[derive(Default)]
pub struct Backend {
    options: Options,
}

impl Backend {
    /// A backend with the given options.
    pub fn new(options: Options) -> Self {
        Self { options }
    }

    fn fallback(&self) -> Result<Report, Error> {
        let fallback = Fallback { reason: "any target".into(), inst: None };
        if self.options.strict {
            return Err(Error::Unsupported(fallback));
        }
        Ok(Report { fallback: Some(fallback), folds: Vec::new() })
    }

    /// Replaces `ctx.compile(isa, ..)`.
    pub fn compile(&mut self, ctx: &mut Context, isa: &dyn TargetIsa) -> Result<Compiled, Error> {
        let report = self.fallback()?;
        let code = ctx.compile(isa, &mut ControlPlane::default()).map_err(|e| e.inner)?.clone();
        Ok(Compiled { code, report })
    }

    /// Replaces `module.define_function(id, ctx)`.
    pub fn define_function<M: Module + ?Sized>(
        &mut self,
        module: &mut M,
        id: FuncId,
        ctx: &mut Context,
    ) -> Result<Compiled, Error> {
        let report = self.fallback()?;
        module.define_function(id, ctx)?;
        Ok(Compiled { code: ctx.take_compiled_code().expect("just compiled"), report })
    }
}

/// Replaces `ctx.compile(isa, ..)`, with the default options.
pub fn compile(ctx: &mut Context, isa: &dyn TargetIsa) -> Result<Compiled, Error> {
    Backend::default().compile(ctx, isa)
}

/// Replaces `module.define_function(id, ctx)`, with the default options.
pub fn define_function<M: Module + ?Sized>(
    module: &mut M,
    id: FuncId,
    ctx: &mut Context,
) -> Result<Compiled, Error> {
    Backend::default().define_function(module, id, ctx)
}
