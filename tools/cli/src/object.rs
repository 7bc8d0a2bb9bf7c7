//! Writes compiled functions as an object file. Names that the file does not define are imports.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use cranelift_codegen::FinalizedRelocTarget;
use cranelift_codegen::ir::{ExternalName, Function, GlobalValueData};
use cranelift_module::{
    FuncOrDataId, Linkage, Module, ModuleReloc, ModuleRelocTarget, default_libcall_names,
};
use cranelift_object::{ObjectBuilder, ObjectModule};
use extfold_harness::catch_panic;

use crate::compile::Compiled;
use crate::target::Target;

pub fn write(path: &Path, target: &Target, functions: &[Compiled]) -> Result<()> {
    let written = catch_panic(|| build(target, functions))
        .unwrap_or_else(|panic| Err(anyhow!("Cranelift's object writer {panic}")))
        .and_then(|bytes| Ok(write_whole(path, &bytes)?));
    written.with_context(|| format!("cannot write {}", path.display()))
}

/// Leaves no partial file behind.
fn write_whole(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    let written = std::io::Write::write_all(&mut fs::File::create(path)?, bytes);
    if written.is_err() && path.is_file() {
        fs::remove_file(path)?;
    }
    written
}

fn build(target: &Target, functions: &[Compiled]) -> Result<Vec<u8>> {
    let builder = ObjectBuilder::new(target.isa.clone(), "extfold", default_libcall_names())?;
    let mut module = ObjectModule::new(builder);
    let mut ids = Vec::new();
    for Compiled { func, .. } in functions {
        ids.push(module.declare_function(&symbol(&func.name), Linkage::Export, &func.signature)?);
    }
    for (Compiled { func, code, .. }, id) in functions.iter().zip(ids) {
        let mut relocs = Vec::new();
        for reloc in code.buffer.relocs() {
            relocs.push(match &reloc.target {
                FinalizedRelocTarget::ExternalName(
                    name @ (ExternalName::TestCase(_) | ExternalName::User(_)),
                ) => ModuleReloc {
                    offset: reloc.offset,
                    kind: reloc.kind,
                    name: resolve(&mut module, func, name)?,
                    addend: reloc.addend,
                },
                _ => ModuleReloc::from_mach_reloc(reloc, func, id),
            });
        }
        module.define_function_bytes(
            id,
            code.buffer.alignment.into(),
            code.code_buffer(),
            &relocs,
        )?;
    }
    Ok(module.finish().emit()?)
}

fn symbol(name: &impl ToString) -> String {
    name.to_string().trim_start_matches('%').to_owned()
}

fn resolve(
    module: &mut ObjectModule,
    func: &Function,
    name: &ExternalName,
) -> Result<ModuleRelocTarget> {
    let symbol = symbol(&name.display(Some(&func.params)));
    let declared = match module.get_name(&symbol) {
        Some(declared) => declared,
        None => {
            let tls = func.global_values.values().find_map(|global| match global {
                GlobalValueData::Symbol { name: global, tls, .. } if global == name => Some(*tls),
                _ => None,
            });
            // An object file records no signatures, so any will do for an import.
            let any = module.make_signature();
            match tls {
                Some(tls) => {
                    FuncOrDataId::Data(module.declare_data(&symbol, Linkage::Import, true, tls)?)
                }
                None => {
                    FuncOrDataId::Func(module.declare_function(&symbol, Linkage::Import, &any)?)
                }
            }
        }
    };
    Ok(declared.into())
}
