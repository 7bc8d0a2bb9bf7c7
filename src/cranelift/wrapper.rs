//! A `TargetIsa` that compiles with extfold, so that the embedder changes no call at all.
//!
//! Before 0.137 the trait cannot be implemented, as it returns a type that is not exported.

use std::fmt;

use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::gimli::write::CommonInformationEntry;
use cranelift_codegen::ir::{ArgumentExtension, Function, Type};
use cranelift_codegen::isa::unwind::systemv::RegisterMappingError;
use cranelift_codegen::isa::unwind::{UnwindInfo, UnwindInfoKind};
use cranelift_codegen::isa::{FunctionAlignment, IsaFlagsHashKey, OwnedTargetIsa, TargetIsa};
use cranelift_codegen::settings::{self, Configurable, Flags};
use cranelift_codegen::{
    CodegenResult, CompiledCode, CompiledCodeStencil, Reg, TextSectionBuilder,
};
use target_lexicon::Triple;

use super::backend::compile_verified;
use super::differences::recast;
use super::{Report, cranelift_codegen};
use crate::Options;

/// Wraps a stock ISA so that whatever compiles with it compiles with extfold: `Context::compile`,
/// a `JITModule` or an `ObjectModule`. `ctx.compiled_code()`, unwind info and exception tables are
/// then as under stock.
///
/// extfold follows the flags of `stock`. The wrapper itself reports `opt_level=none` and no
/// `enable_nan_canonicalization`, which keeps Cranelift from doing that work first. So give `stock`,
/// not the wrapper, to whatever reads those two flags, or calls `to_capstone`.
pub fn wrap_isa(stock: OwnedTargetIsa) -> OwnedTargetIsa {
    wrap_isa_with(stock, Options::new(), |_, _| {})
}

/// As [`wrap_isa`], with options. `on_report` is called for each function that is compiled, and
/// learns what folded or why it fell back.
pub fn wrap_isa_with(
    stock: OwnedTargetIsa,
    options: Options,
    on_report: impl Fn(&Function, Report) + Send + Sync + 'static,
) -> OwnedTargetIsa {
    let mut flags = settings::builder();
    for flag in stock.flags().iter() {
        let value = match flag.name {
            "opt_level" => "none",
            "enable_nan_canonicalization" => "false",
            _ => &flag.value_string(),
        };
        flags.set(flag.name, value).expect("a flag takes the value that it prints");
    }
    Wrapper { stock, flags: Flags::new(flags), options, on_report: Box::new(on_report) }.wrapped()
}

type OnReport = dyn Fn(&Function, Report) + Send + Sync;

struct Wrapper {
    stock: OwnedTargetIsa,
    flags: Flags,
    options: Options,
    on_report: Box<OnReport>,
}

impl Wrapper {
    fn compile(&self, func: &Function, lists: bool) -> CodegenResult<CompiledCodeStencil> {
        let compiled = compile_verified(func, &*self.stock, &self.options, lists)?;
        (self.on_report)(func, compiled.report);
        recast(&compiled.code)
    }
}

macro_rules! as_stock {
    ($(fn $name:ident($($param:ident: $type:ty),*) -> $result:ty;)*) => {
        $(fn $name(&self, $($param: $type),*) -> $result {
            self.stock.$name($($param),*)
        })*
    };
}

macro_rules! compile_function {
    ($($analysis:ty),*) => {
        fn compile_function(
            &self,
            func: &Function,
            $(_: &$analysis,)*
            _: &mut regalloc2::Ctx,
            want_disasm: bool,
            _: &mut ControlPlane,
        ) -> CodegenResult<CompiledCodeStencil> {
            self.compile(func, want_disasm)
        }
    };
}

impl TargetIsa for Wrapper {
    fn flags(&self) -> &Flags {
        &self.flags
    }

    since! { 139:
        { compile_function!(DominatorTree, cranelift_codegen::loop_analysis::LoopAnalysis); }
        else { compile_function!(DominatorTree); }
    }

    as_stock! {
        fn name() -> &'static str;
        fn triple() -> &Triple;
        fn isa_flags() -> Vec<settings::Value>;
        fn isa_flags_hash_key() -> IsaFlagsHashKey<'_>;
        fn is_branch_protection_enabled() -> bool;
        fn dynamic_vector_bytes(ty: Type) -> u32;
        fn map_regalloc_reg_to_dwarf(reg: Reg) -> Result<u16, RegisterMappingError>;
        fn emit_unwind_info(code: &CompiledCode, kind: UnwindInfoKind)
            -> CodegenResult<Option<UnwindInfo>>;
        fn create_systemv_cie() -> Option<CommonInformationEntry>;
        fn text_section_builder(functions: usize) -> Box<dyn TextSectionBuilder>;
        fn function_alignment() -> FunctionAlignment;
        fn page_size_align_log2() -> u8;
        fn pretty_print_reg(reg: Reg, size: u8) -> String;
        fn has_native_fma() -> bool;
        fn supports_vector_load_store(ty: Type) -> bool;
        fn has_round() -> bool;
        fn has_blendv_lowering(ty: Type) -> bool;
        fn has_x86_pshufb_lowering() -> bool;
        fn has_x86_pmulhrsw_lowering() -> bool;
        fn has_x86_pmaddubsw_lowering() -> bool;
        fn default_argument_extension() -> ArgumentExtension;
    }
}

impl fmt::Display for Wrapper {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "extfold for {}", self.stock)
    }
}
