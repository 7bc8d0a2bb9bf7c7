//! Hands a function to stock Cranelift. Every function that falls back comes through here, so none
//! gets code that is known to be wrong.

mod frames;
mod mend;
mod optimizer;
mod stock;

use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::settings::OptLevel;
use cranelift_codegen::{CodegenError, Context};
use cranelift_module::{FuncId, Module};

use super::unwind::correct_stock_unwind_info;
use super::{
    Compiled, Error, Fallback, MINOR, Report, cranelift_codegen, cranelift_module, differences,
    instructions,
};

/// Compiles a copy of the function with stock's backend, and without its optimizer. The code is yet
/// to be [rebased](differences::rebase).
pub(super) fn compile(
    source: &Function,
    isa: &dyn TargetIsa,
    lists: bool,
    why: Fallback,
) -> Result<Compiled, Error> {
    refuse(&why, stock::stock_fault(isa, source))?;
    let mut ctx = Context::for_function(source.clone());
    ctx.set_disasm(lists);
    mend::mend_for_stock(isa, &mut ctx.func);
    // What `Context::optimize` does at `opt_level=none`.
    if isa.flags().enable_nan_canonicalization() {
        ctx.canonicalize_nans(isa)?;
    }
    ctx.flowgraph();
    ctx.eliminate_unreachable_code(isa)?;
    ctx.remove_constant_phis(isa)?;
    ctx.func.dfg.resolve_all_aliases();
    ctx.compute_loop_analysis();

    let mut code = differences::lower(&ctx, isa)?;
    correct_stock_unwind_info(isa, &mut code)?;
    Ok(Compiled { code, report: Report::of_fallback(why), is_by_module: false })
}

/// Lets the module compile the function. It runs stock's optimizer if its flags say so, and reads the
/// unwind info before that can be corrected.
pub(super) fn define<M: Module + ?Sized>(
    module: &mut M,
    id: FuncId,
    ctx: &mut Context,
    why: Fallback,
) -> Result<Compiled, Error> {
    let (isa, source) = (module.isa(), &ctx.func);
    refuse(&why, frames::stock_unwind_fault(isa, source).or(stock::stock_fault(isa, source)))?;
    let mut copy = Context::for_function(source.clone());
    copy.set_disasm(ctx.want_disasm);
    mend::mend_for_stock(isa, &mut copy.func);
    if isa.flags().opt_level() != OptLevel::None {
        refuse(&why, optimizer::fault(source))?;
        optimizer::mend(&mut copy.func);
    }
    module.define_function(id, &mut copy)?;
    let mut code = copy.take_compiled_code().expect("stock leaves its code in the context");
    correct_stock_unwind_info(module.isa(), &mut code)?;
    Ok(Compiled { code, report: Report::of_fallback(why), is_by_module: true })
}

fn refuse(why: &Fallback, fault: Option<String>) -> Result<(), CodegenError> {
    let Some(fault) = fault else { return Ok(()) };
    Err(CodegenError::Unsupported(format!(
        "{why}, and stock Cranelift's code is wrong for {fault}"
    )))
}
