//! Hands a function to stock Cranelift. Every function that falls back comes through here, so none
//! gets code that is known to be wrong.

mod frames;
mod mend;
mod stock;

use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::{CodegenError, Context};

use super::unwind::correct_unwind_info;
use super::{Compiled, Error, Fallback, Report};

/// Stands for a context whose function is stock's to change.
pub(super) struct StockInput {
    original: Function,
    why: Fallback,
}

impl StockInput {
    /// `in_module` says that a module will read the unwind info before it can be corrected.
    pub fn prepare(
        ctx: &mut Context,
        isa: &dyn TargetIsa,
        why: Fallback,
        in_module: bool,
    ) -> Result<Self, Error> {
        let in_unwind_info = || frames::stock_unwind_fault(isa, &ctx.func).filter(|_| in_module);
        if let Some(fault) = in_unwind_info().or_else(|| stock::stock_fault(isa, &ctx.func)) {
            let message = format!("{why}, and stock Cranelift's code is wrong for {fault}");
            return Err(CodegenError::Unsupported(message).into());
        }
        let original = ctx.func.clone();
        mend::mend_for_stock(isa, &mut ctx.func);
        Ok(Self { original, why })
    }

    /// Takes stock's code out of the context, and puts the function back as it was given.
    pub fn finish(
        self,
        ctx: &mut Context,
        isa: &dyn TargetIsa,
        result: Result<(), Error>,
    ) -> Result<Compiled, Error> {
        ctx.func = self.original;
        result?;
        let mut code = ctx.take_compiled_code().expect("stock leaves its code in the context");
        correct_unwind_info(isa, &mut code)?;
        Ok(Compiled { code, report: Report::of_fallback(self.why) })
    }
}
