//! Where the versions of Cranelift differ in a name, a type or a rule of the ABI.

use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::isa::unwind::UnwindInst;
use cranelift_codegen::{CodegenResult, CompiledCode, Context, MachDebugTagPos, ir};
use smallvec::SmallVec;

use super::{MINOR, cranelift_codegen};
use crate::settings::Dialect;

pub(super) const DIALECT: Dialect = Dialect {
    addresses_differ_from_calls: MINOR >= 136,
    windows_returns_two_floats: MINOR >= 137,
    arm_i128_exhausts: MINOR >= 138,
    tail_return_area_is_last: MINOR >= 139,
};

pub(super) const AFTER_CALL: MachDebugTagPos =
    since!(139, MachDebugTagPos::PostCall, MachDebugTagPos::Post);

/// The steps of a prologue, each after the offset at which its instruction ends.
pub(super) type Steps = SmallVec<[(u32, UnwindInst); 8]>;

#[inline]
pub(super) fn is_volatile(_flags: ir::MemFlagsData) -> bool {
    since!(138, _flags.volatile(), false)
}

pub(super) fn is_poll(_op: ir::Opcode) -> bool {
    since!(138, _op == ir::Opcode::InterruptPoll, false)
}

/// 0.136 alone has no such setting.
pub(super) fn hoists(_isa: &dyn TargetIsa) -> bool {
    since!(137, _isa.flags().enable_licm(), since!(136, true, _isa.flags().enable_licm()))
}

/// The limit, and the function to jump to in place of a trap.
pub(super) fn stack_limit(func: &ir::Function) -> Option<(ir::GlobalValue, Option<ir::FuncRef>)> {
    since!(
        139,
        match func.stack_limit {
            ir::StackLimit::None => None,
            ir::StackLimit::Trap { limit } => Some((limit, None)),
            ir::StackLimit::Call { limit, func } => Some((limit, Some(func))),
        },
        func.stack_limit.map(|limit| (limit, None))
    )
}

pub(super) fn alignment(code: &CompiledCode) -> u64 {
    since!(137, code.buffer.min_alignment, code.buffer.alignment).into()
}

/// Whether there are constants apart from the code, which no module places.
pub(super) fn has_separate_constants(_code: &CompiledCode) -> bool {
    since!(139, _code.constants.as_ref().is_some_and(|it| !it.buffer.data().is_empty()), false)
}

/// Code is made with its source locations as `TargetIsa::compile_function` gives them: relative,
/// where its type can hold such. This makes them absolute, and may be done only once.
pub(super) fn rebase(_code: &mut CompiledCode, _func: &ir::Function) {
    since!(137, _code.buffer.apply_base_srcloc(_func.params.base_srcloc()), {})
}

/// Stock's backend alone, for a function whose dominators and loops are known. The code is yet to
/// be [rebased](rebase).
pub(super) fn lower(ctx: &Context, isa: &dyn TargetIsa) -> CodegenResult<CompiledCode> {
    let (Context { func, domtree, want_disasm, .. }, allocator, control) =
        (ctx, &mut Default::default(), &mut Default::default());
    let stencil = since!(
        139,
        isa.compile_function(func, domtree, &ctx.loop_analysis, allocator, *want_disasm, control),
        isa.compile_function(func, domtree, allocator, *want_disasm, control)
    )?;
    since!(137, recast(&stencil), Ok(stencil.apply_params(&func.params)))
}

pub(super) fn edit_unwind_steps(
    code: &mut CompiledCode,
    edit: impl FnOnce(&mut Steps) -> CodegenResult<()>,
) -> CodegenResult<()> {
    since!(137, edit_serialized_steps(code, edit), edit(&mut code.buffer.unwind_info))
}

since! { 137: {
    use cranelift_codegen::{MachCallSite, MachExceptionHandler, MachReloc, MachTrap};

    /// The private fields of a buffer that come before its unwind steps.
    type BeforeSteps = (
        Vec<u8>,
        Vec<MachTrap>,
        Vec<MachReloc>,
        Vec<MachExceptionHandler>,
        Vec<MachCallSite>,
        Vec<(u32, u32)>,
        Vec<(u32, MachDebugTagPos, std::ops::Range<u32>)>,
        Vec<ir::DebugTag>,
        Vec<(u32, u32, ir::UserStackMap)>,
    );

    fn edit_serialized_steps(
        code: &mut CompiledCode,
        edit: impl FnOnce(&mut Steps) -> CodegenResult<()>,
    ) -> CodegenResult<()> {
        let bytes = postcard::to_allocvec(&code.buffer).map_err(misread)?;
        let ((before, mut steps), after): ((BeforeSteps, Steps), _) =
            postcard::take_from_bytes(&bytes).map_err(misread)?;
        edit(&mut steps)?;
        let start = postcard::to_allocvec(&(before, steps)).map_err(misread)?;
        code.buffer = postcard::from_bytes(&[&start, after].concat()).map_err(misread)?;
        Ok(())
    }
}}

since! { 136: {
    use cranelift_codegen::CodegenError;
    use serde::{Serialize, de::DeserializeOwned};

    /// A value of another type with the same serialized form. A stencil wraps a `CompiledCode`, and
    /// there is no other way in, nor one out that keeps its locations relative.
    pub(super) fn recast<T: DeserializeOwned>(value: &impl Serialize) -> CodegenResult<T> {
        postcard::from_bytes(&postcard::to_allocvec(value).map_err(misread)?).map_err(misread)
    }

    fn misread(error: postcard::Error) -> CodegenError {
        CodegenError::Unsupported(format!("the form of this Cranelift's `CompiledCode`: {error}"))
    }
}}
