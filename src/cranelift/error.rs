//! Why a function was not compiled, and how that reads in Cranelift's own error types.

use std::fmt;

use cranelift_codegen::{CodegenError, ir};
use cranelift_module::{FuncId, ModuleError};

use super::{Fallback, cranelift_codegen, cranelift_module};
use crate::report::Failure;

/// Why a function was not compiled.
///
/// It converts into [`ModuleError`] and [`CodegenError`], so a `?` after the changed call keeps
/// working.
///
/// ```
/// # use extfold::cranelift_codegen::{Context, isa, settings};
/// use extfold::{Backend, Error, Options};
///
/// let isa = isa::lookup_by_name("x86_64")?.finish(settings::Flags::new(settings::builder()))?;
/// let text = "function %f() winch {\n block0:\n return\n }";
/// let mut ctx = Context::for_function(cranelift_reader::parse_functions(text)?.remove(0));
///
/// let mut strict = Backend::new(Options::new().strict(true));
/// assert!(matches!(strict.compile(&mut ctx, &*isa), Err(Error::Unsupported(_))));
///
/// // By default stock Cranelift compiles it, and the report says why.
/// let compiled = extfold::compile(&mut ctx, &*isa)?;
/// assert!(compiled.report.fallback().is_some_and(|why| why.reason.contains("winch")));
/// # anyhow::Ok(())
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// The function needs stock Cranelift, and [`Options::strict`](crate::Options::strict) is set.
    Unsupported(Fallback),
    /// The function is invalid, exceeds a limit, or has right code in neither backend.
    Codegen(CodegenError),
    /// The module refused the definition.
    Module(Box<ModuleError>),
    /// This function of a batch has that error.
    InFunction(FuncId, Box<Error>),
}

impl Error {
    pub(super) fn of(failure: Failure, source: &ir::Function) -> Self {
        Self::Codegen(match failure {
            Failure::Unsupported { reason, origin } => {
                return Self::Unsupported(Fallback::new(reason, source, origin));
            }
            Failure::FrameTooLarge => CodegenError::ImplLimitExceeded,
            Failure::CodeTooLarge => CodegenError::CodeTooLarge,
            Failure::Allocation(errors) => CodegenError::Regalloc(errors),
            Failure::Internal(fault) => {
                CodegenError::Unsupported(format!("internal error: {fault}"))
            }
        })
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unsupported(fallback) => write!(f, "strict mode: {fallback}"),
            Self::Codegen(CodegenError::Verifier(errors)) => write!(f, "invalid IR: {errors}"),
            Self::Codegen(error) => error.fmt(f),
            Self::Module(error) => error.fmt(f),
            Self::InFunction(id, error) => write!(f, "{id}: {error}"),
        }
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self {
            Self::Unsupported(_) => None,
            Self::Codegen(error) => Some(error),
            Self::Module(error) => Some(&**error),
            Self::InFunction(_, error) => error.source(),
        }
    }
}

impl From<CodegenError> for Error {
    fn from(error: CodegenError) -> Self {
        Self::Codegen(error)
    }
}

impl From<ModuleError> for Error {
    fn from(error: ModuleError) -> Self {
        match error {
            ModuleError::Compilation(error) => Self::Codegen(error),
            error => Self::Module(Box::new(error)),
        }
    }
}

impl From<Error> for CodegenError {
    fn from(error: Error) -> Self {
        match error {
            Error::Codegen(error) => error,
            Error::InFunction(_, error) => (*error).into(),
            error => Self::Unsupported(error.to_string()),
        }
    }
}

impl From<Error> for ModuleError {
    fn from(error: Error) -> Self {
        match error {
            Error::Module(error) => *error,
            Error::InFunction(_, error) => (*error).into(),
            error => Self::Compilation(error.into()),
        }
    }
}
