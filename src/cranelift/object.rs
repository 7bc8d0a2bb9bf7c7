//! Unwind info for ELF objects, which `ObjectModule` writes only for code that it compiles itself.

use cranelift_codegen::CodegenError;
use cranelift_codegen::gimli::write::{
    Address, EhFrame, EndianVec, FrameTable, RelocateWriter, Relocation, RelocationTarget,
};
use cranelift_codegen::gimli::{DW_EH_PE_pcrel, DW_EH_PE_sdata4, LittleEndian};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::isa::unwind::UnwindInfo;
use cranelift_module::{FuncId, ModuleError};
use cranelift_object::ObjectProduct;
use cranelift_object::object::write::{self, StandardSection};
use cranelift_object::object::{BinaryFormat, RelocationEncoding, RelocationFlags, RelocationKind};

use super::{Compiled, Error, cranelift_codegen, cranelift_module, cranelift_object};

/// The entries of `.eh_frame` are multiples of this, so a second table follows the first at once.
const ENTRY_ALIGNMENT: u64 = 8;

/// Adds the unwind info of these functions to the `.eh_frame` section of an ELF object, so that
/// exceptions, panics and debuggers can pass through them. Needs the feature `object`, or its like for a
/// later version, such as `object-0_136`.
///
/// Call it between `ObjectModule::finish` and `ObjectProduct::emit`, with what
/// [`define_function`](super::define_function) returned. Functions that the module compiled itself,
/// as it must those with exception handlers, are left to it: ask it with
/// `ObjectBuilder::unwind_info(true)`.
///
/// ```
/// # use cranelift_codegen::{Context, isa, settings};
/// # use cranelift_module::{Linkage, Module, default_libcall_names};
/// # use cranelift_object::{ObjectBuilder, ObjectModule};
/// # let flags = settings::Flags::new(settings::builder());
/// # let isa = isa::lookup_by_name("x86_64-unknown-linux-gnu")?.finish(flags)?;
/// # let text = "function u0:0() system_v {\n block0:\n return\n }";
/// # let mut ctx = Context::for_function(cranelift_reader::parse_functions(text)?.remove(0));
/// let mut builder = ObjectBuilder::new(isa.clone(), "example", default_libcall_names())?;
/// builder.unwind_info(true);
/// let mut module = ObjectModule::new(builder);
/// let id = module.declare_function("f", Linkage::Export, &ctx.func.signature)?;
/// let compiled = extfold::define_function(&mut module, id, &mut ctx)?;
///
/// let mut product = module.finish();
/// extfold::add_unwind_info(&mut product, &*isa, [(id, &compiled)])?;
/// let bytes = product.emit()?;
/// # assert!(bytes.windows(9).any(|name| name == b".eh_frame"));
/// # anyhow::Ok(())
/// ```
///
/// # Errors
///
/// If the object is not ELF, if the ISA's `unwind_info` flag is off, or if one of the functions is
/// not defined in the object. The object is then left as it was.
pub fn add_unwind_info<'a>(
    product: &mut ObjectProduct,
    isa: &dyn TargetIsa,
    functions: impl IntoIterator<Item = (FuncId, &'a Compiled)>,
) -> Result<(), Error> {
    let unsupported = |what: &str| CodegenError::Unsupported(format!("unwind info {what}"));
    let is_elf = product.object.format() == BinaryFormat::Elf;
    let cie = isa.create_systemv_cie().filter(|_| is_elf);
    let mut cie = cie.ok_or_else(|| unsupported("in an object that is not ELF"))?;
    if !isa.flags().unwind_info() {
        return Err(unsupported("without the setting `unwind_info`").into());
    }
    // A relative address needs no relocation at load time.
    cie.fde_address_encoding = DW_EH_PE_pcrel | DW_EH_PE_sdata4;

    let mut table = FrameTable::default();
    let cie = table.add_cie(cie);
    let mut symbols = Vec::new();
    for (id, compiled) in functions {
        let Some((symbol, true)) = product.functions[id] else {
            return Err(ModuleError::Undeclared(id.to_string()).into());
        };
        if !compiled.is_by_module
            && let Some(UnwindInfo::SystemV(info)) = compiled.code.create_unwind_info(isa)?
        {
            table.add_fde(cie, info.to_fde(Address::Symbol { symbol: symbols.len(), addend: 0 }));
            symbols.push(symbol);
        }
    }
    if symbols.is_empty() {
        return Ok(());
    }

    let mut frames = EhFrame(Section { bytes: EndianVec::new(LittleEndian), starts: Vec::new() });
    table.write_eh_frame(&mut frames).map_err(|error| ModuleError::Backend(error.into()))?;
    let object = &mut product.object;
    let section = object.section_id(StandardSection::EhFrame);
    let base = object.append_section_data(section, frames.0.bytes.slice(), ENTRY_ALIGNMENT);
    for &(offset, function) in &frames.0.starts {
        let (kind, encoding) = (RelocationKind::Relative, RelocationEncoding::Generic);
        // The function's section, unlike its name, cannot be taken over by another library.
        let (symbol, addend) = object
            .symbol_section_and_offset(symbols[function])
            .expect("a defined function lies in a section");
        let flags = RelocationFlags::Generic { kind, encoding, size: 32 };
        let offset = base + offset as u64;
        let relocation = write::Relocation { offset, symbol, addend: addend as i64, flags };
        object.add_relocation(section, relocation).map_err(|e| ModuleError::Backend(e.into()))?;
    }
    Ok(())
}

/// The table as gimli writes it.
struct Section {
    bytes: EndianVec<LittleEndian>,
    /// Where the address of a function belongs, and which function's.
    starts: Vec<(usize, usize)>,
}

impl RelocateWriter for Section {
    type Writer = EndianVec<LittleEndian>;

    fn writer(&self) -> &Self::Writer {
        &self.bytes
    }

    fn writer_mut(&mut self) -> &mut Self::Writer {
        &mut self.bytes
    }

    fn relocate(&mut self, relocation: Relocation) {
        if let RelocationTarget::Symbol(function) = relocation.target {
            self.starts.push((relocation.offset, function));
        }
    }
}
