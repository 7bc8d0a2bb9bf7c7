//! Compiles a file's functions, and words whatever goes wrong with file, line and cause.

use anyhow::{Result, anyhow, bail};
use clap::ValueEnum;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::{CompiledCode, Context, verify_function};
use extfold::{Backend, Error, Options, Report};
use extfold_harness::catch_panic;

use crate::hint;
use crate::source::{Definition, File};
use crate::target::Target;

#[derive(Clone, Copy, ValueEnum)]
pub enum Compiler {
    Extfold,
    Cranelift,
}

pub struct Compiled {
    /// The function after compilation, which names the targets of the code's relocations.
    pub func: Function,
    pub code: CompiledCode,
    pub report: Report,
}

/// Compiles every function, and notes each fallback on standard error.
pub fn all(
    file: &File,
    target: &Target,
    compiler: Compiler,
    options: &Options,
    inlines: bool,
) -> Result<Vec<Compiled>> {
    if file.functions().next().is_none() {
        bail!("{}: the file has no function", file.source.path.display());
    }
    let mut backend = Backend::new(options.clone());
    let is_ours = matches!(compiler, Compiler::Extfold);
    let definitions = Vec::from_iter(file.functions());
    let functions = if is_ours && inlines {
        together(&definitions, &*target.isa, &mut backend)?
    } else {
        let each = |&it: &Definition| one(it, &*target.isa, is_ours.then_some(&mut backend));
        definitions.iter().map(each).collect::<Result<_>>()?
    };
    for (definition, compiled) in definitions.iter().zip(&functions) {
        if let Some(fallback) = compiled.report.fallback() {
            let at = definition.at(fallback.inst.map(Into::into));
            crate::tell(format_args!("note: {at} fell back to stock Cranelift: {fallback}"));
        }
    }
    Ok(functions)
}

/// Compiles with `backend`, or else with stock Cranelift. After an error, use a new backend: a
/// panic may have left this one in any state.
pub fn one(
    definition: Definition,
    isa: &dyn TargetIsa,
    backend: Option<&mut Backend>,
) -> Result<Compiled> {
    verify(definition, isa)?;
    let hints = hint::all(definition)?;
    let mut ctx = Context::for_function(definition.func.clone());
    let result = catch_panic(|| match backend {
        Some(backend) => {
            backend.compile_with_hints(&mut ctx, isa, &hints).map(|ours| (ours.code, ours.report))
        }
        None => match ctx.compile(isa, &mut ControlPlane::default()) {
            Ok(code) => Ok((code.clone(), Report::default())),
            Err(error) => Err(error.inner.into()),
        },
    });
    match result {
        Ok(Ok((code, report))) => Ok(finish(definition, code, report)),
        Ok(Err(error)) => Err(locate(definition, &error)),
        Err(panic) => bail!("{}: the compiler {panic}", definition.at(None)),
    }
}

/// Compiles the functions as one batch.
pub fn together(
    definitions: &[Definition],
    isa: &dyn TargetIsa,
    backend: &mut Backend,
) -> Result<Vec<Compiled>> {
    definitions.iter().try_for_each(|&definition| verify(definition, isa))?;
    let hints = definitions.iter().copied().map(hint::all).collect::<Result<Vec<_>>>()?;
    let batch = Vec::from_iter(definitions.iter().map(|definition| definition.func).zip(&hints));
    match catch_panic(|| backend.compile_functions(&batch, isa)) {
        Ok(Ok(all)) => {
            let pairs = definitions.iter().zip(all);
            Ok(pairs.map(|(&definition, it)| finish(definition, it.code, it.report)).collect())
        }
        Ok(Err((position, error))) => Err(locate(definitions[position], &error)),
        Err(panic) => bail!("{}: the compiler {panic}", definitions[0].source.path.display()),
    }
}

fn finish(definition: Definition, code: CompiledCode, report: Report) -> Compiled {
    for (pass, text) in report.listings() {
        crate::tell(format_args!("; {} after {pass}\n{text}", definition.func.name));
    }
    Compiled { func: report.inlined().unwrap_or(definition.func).clone(), code, report }
}

fn locate(definition: Definition, error: &Error) -> anyhow::Error {
    let inst = if let Error::Unsupported(fallback) = error { fallback.inst } else { None };
    anyhow!("{}: {}", definition.at(inst.map(Into::into)), error.to_string().trim_end())
}

/// A file is never trusted to be valid, whatever its `enable_verifier` says.
fn verify(definition: Definition, isa: &dyn TargetIsa) -> Result<()> {
    if definition.func.layout.entry_block().is_none() {
        bail!("{}: the function has no block", definition.at(None));
    }
    match catch_panic(|| verify_function(definition.func, isa)) {
        Ok(Ok(())) => Ok(()),
        Ok(Err(errors)) => {
            let lines = errors.0.iter().map(|error| {
                let context = error.context.as_ref().map(|text| format!(", in `{}`", text.trim()));
                let at = definition.at(Some(error.location));
                format!("{at}: {}{}", error.message, context.unwrap_or_default())
            });
            bail!("{}", Vec::from_iter(lines).join("\n"))
        }
        Err(panic) => bail!("{}: Cranelift's verifier {panic}", definition.at(None)),
    }
}
