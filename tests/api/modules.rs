//! `define_function` with Cranelift's own modules, beside functions that stock defines.

use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{
    DataDescription, FuncId, Linkage, Module, ModuleError, default_libcall_names,
};
use cranelift_object::{ObjectBuilder, ObjectModule};
use extfold_harness::Arch;

use crate::{LINK_STATICALLY, context, run_with_c, strict};

/// Enough of both classes that some go on the stack on both targets.
const TYPES: [&str; 4] = ["i8 sext", "f64", "i32", "f32"];
const PARAMS: usize = 20;

/// What `entry(3)` returns: the sum of `(3 - n) * (n + 1)` for each parameter `n`, plus 3.
const EXPECTED: i64 = -2027;

/// Three functions. The first calls the second with many arguments, and the second calls the
/// third, which has two results.
fn chain(convention: &str) -> [String; 3] {
    let ty = |n: usize| TYPES[n % TYPES.len()].trim_end_matches(" sext");
    let list = |item: &dyn Fn(usize) -> String| Vec::from_iter((0..PARAMS).map(item)).join(", ");
    let many = format!("({}) -> i64 {convention}", list(&|n| TYPES[n % TYPES.len()].into()));
    let pair = format!("(i64, i64, i64) -> i64, i64 {convention}");

    let mut entry =
        format!("function u0:0(i64) -> i64 system_v {{\n fn0 = u0:1{many}\nblock0(v0: i64):\n");
    let params = list(&|n| format!("v1{n:02}: {}", ty(n)));
    let mut weigh =
        format!("function u0:1{many} {{\n fn0 = colocated u0:2{pair}\nblock0({params}):\n");
    weigh += "v400 = iconst.i64 0\n";
    for n in 0..PARAMS {
        let float = ty(n).starts_with('f');
        let (narrow, widen) =
            if float { ("fcvt_from_sint", "fcvt_to_sint") } else { ("ireduce", "sextend") };
        entry += &format!("v1{n:02} = iconst.i64 {n}\nv2{n:02} = isub v0, v1{n:02}\n");
        entry += &format!("v3{n:02} = {narrow}.{} v2{n:02}\n", ty(n));
        weigh += &format!("v2{n:02} = {widen}.i64 v1{n:02}\nv3{n:02} = iconst.i64 {}\n", n + 1);
        weigh += &format!("v5{n:02}, v4{:02} = call fn0(v4{n:02}, v2{n:02}, v3{n:02})\n", n + 1);
    }
    entry += &format!(
        "v1 = call fn0({})\nv2 = iadd v1, v0\nreturn v2\n}}",
        list(&|n| format!("v3{n:02}"))
    );
    weigh += &format!("return v4{PARAMS}\n}}");
    let multiply_add = format!(
        "function u0:2{pair} {{
        block0(v0: i64, v1: i64, v2: i64):
            v3 = imul v1, v2
            v4 = iadd v0, v3
            return v3, v4
        }}"
    );
    [entry, weigh, multiply_add]
}

/// Defines the chain, each function with extfold if its bit is set in `ours`.
fn define_chain(module: &mut dyn Module, convention: &str, ours: u8) -> FuncId {
    let mut contexts = chain(convention).map(|text| context(&text));
    let names = ["entry", "weigh", "multiply_add"].into_iter().zip(&contexts);
    let ids = Vec::from_iter(names.map(|(name, ctx)| {
        module.declare_function(name, Linkage::Export, &ctx.func.signature).unwrap()
    }));
    for (n, ctx) in contexts.iter_mut().enumerate() {
        if ours >> n & 1 == 1 {
            strict().define_function(module, ids[n], ctx).unwrap();
        } else {
            module.define_function(ids[n], ctx).unwrap();
        }
    }
    ids[0]
}

pub fn jit(level: &str) -> JITModule {
    JITModule::new(
        JITBuilder::with_flags(&[("opt_level", level)], default_libcall_names()).unwrap(),
    )
}

#[test]
fn ours_and_stock_call_each_other_in_a_jit() {
    for (convention, level) in [("system_v", "none"), ("system_v", "speed"), ("fast", "speed")] {
        for ours in 0..8 {
            let mut module = jit(level);
            let id = define_chain(&mut module, convention, ours);
            module.finalize_definitions().unwrap();
            let code = module.get_finalized_function(id);
            // SAFETY: that is the entry's signature, and the module outlives the call.
            let entry =
                unsafe { std::mem::transmute::<*const u8, extern "C" fn(i64) -> i64>(code) };
            assert_eq!(entry(3), EXPECTED, "{convention}, {level}, ours = {ours:03b}");
        }
    }
}

/// Reaches data, a function of the host and a libcall, by each kind of relocation that a JIT needs.
const RELOCATED: &str = "
function u0:1(i64) -> i64 system_v {
    gv0 = symbol colocated u1:0+8
    gv1 = symbol u1:0+16
    sig0 = (i64) -> i64 system_v
    fn0 = u0:0 sig0
    fn1 = %FloorF64(f64) -> f64 system_v
block0(v0: i64):
    v1 = symbol_value.i64 gv0
    v2 = sload16.i64 v1
    v3 = iadd v0, v2
    v4 = call fn0(v3)
    v5 = func_addr.i64 fn0
    v6 = call_indirect sig0, v5(v4)
    v7 = symbol_value.i64 gv1
    v8 = load.f64 v7
    v9 = call fn1(v8)
    v10 = fcvt_to_sint.i64 v9
    v11 = iadd v6, v10
    return v11
}";

#[test]
fn a_jit_resolves_data_host_functions_and_libcalls() {
    extern "C" fn triple(x: i64) -> i64 {
        3 * x
    }
    extern "C" fn floor(x: f64) -> f64 {
        x.floor()
    }
    for level in ["none", "speed"] {
        let builder = JITBuilder::with_flags(&[("opt_level", level)], default_libcall_names());
        let mut builder = builder.unwrap();
        builder.symbol("triple", triple as *const u8);
        builder.symbol("floor", floor as *const u8);
        let mut module = JITModule::new(builder);

        let mut data = DataDescription::new();
        data.define([0, -7_i64 as u64, (-2.5_f64).to_bits()].map(u64::to_le_bytes).concat().into());
        let data_id = module.declare_anonymous_data(false, false).unwrap();
        module.define_data(data_id, &data).unwrap();

        let mut ctx = context(RELOCATED);
        module.declare_function("triple", Linkage::Import, &ctx.func.signature).unwrap();
        let id = module.declare_anonymous_function(&ctx.func.signature).unwrap();
        strict().define_function(&mut module, id, &mut ctx).unwrap();
        module.finalize_definitions().unwrap();
        let code = module.get_finalized_function(id);
        // SAFETY: that is the function's signature, and the module outlives the call.
        let entry = unsafe { std::mem::transmute::<*const u8, extern "C" fn(i64) -> i64>(code) };
        assert_eq!(entry(100), (100 - 7) * 9 - 3, "{level}");
    }
}

#[test]
fn an_object_links_with_c_and_runs() {
    let main = format!("long entry(long); int main(void) {{ return entry(3) != {EXPECTED}; }}");
    for arch in Arch::ALL {
        for ours in [0b101, 0b010] {
            let isa = arch.isa(&["opt_level=speed"]).unwrap();
            let mut module = ObjectModule::new(
                ObjectBuilder::new(isa, "chain", default_libcall_names()).unwrap(),
            );
            define_chain(&mut module, "system_v", ours);
            run_with_c(arch, &main, &module.finish().emit().unwrap(), LINK_STATICALLY);
        }
    }
}

#[test]
fn a_second_definition_is_the_modules_own_error() {
    let text = "function u0:0() {\nblock0:\nreturn\n}";
    let mut module = jit("speed");
    let id = module.declare_function("f", Linkage::Local, &context(text).func.signature).unwrap();
    extfold::define_function(&mut module, id, &mut context(text)).unwrap();
    let error = extfold::define_function(&mut module, id, &mut context(text)).unwrap_err();
    assert!(matches!(error.into(), ModuleError::DuplicateDefinition(name) if name == "f"));
}
