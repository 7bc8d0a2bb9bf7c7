//! The least that JIT-compiles a function with extfold, and calls it.

use cranelift_codegen::ir::types::{I16, I32, I64};
use cranelift_codegen::ir::{AbiParam, InstBuilder, MemFlagsData};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Module, default_libcall_names};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let flags = [("opt_level", "speed")];
    let mut module = JITModule::new(JITBuilder::with_flags(&flags, default_libcall_names())?);

    // int64_t element(const int16_t *array, int index) { return array[index]; }
    let mut ctx = module.make_context();
    ctx.func.signature.params = vec![AbiParam::new(I64), AbiParam::new(I32)];
    ctx.func.signature.returns = vec![AbiParam::new(I64)];
    let mut builder_ctx = FunctionBuilderContext::new();
    let mut b = FunctionBuilder::new(&mut ctx.func, &mut builder_ctx);
    let entry = b.create_block();
    let [array, index] = [I64, I32].map(|ty| b.append_block_param(entry, ty));
    b.switch_to_block(entry);
    let index = b.ins().sextend(I64, index);
    let offset = b.ins().imul_imm_s(index, 2);
    let address = b.ins().iadd(array, offset);
    let narrow = b.ins().load(I16, MemFlagsData::trusted(), address, 0);
    let wide = b.ins().sextend(I64, narrow);
    b.ins().return_(&[wide]);
    b.seal_all_blocks();
    b.finalize(module.target_config());

    let id = module.declare_anonymous_function(&ctx.func.signature)?;
    extfold::define_function(&mut module, id, &mut ctx)?; // The one changed call.
    module.finalize_definitions()?;

    type Element = unsafe extern "C" fn(*const i16, i32) -> i64;
    let array = [10, -20, 30];
    // SAFETY: the function was built with this signature, and the index is within the array.
    let value = unsafe {
        let element = std::mem::transmute::<*const u8, Element>(module.get_finalized_function(id));
        element(array.as_ptr().add(2), -1)
    };
    assert_eq!(value, -20);
    println!("array[1] = {value}");
    Ok(())
}
