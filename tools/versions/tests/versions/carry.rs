//! Carries functions from 0.135, which has a reader, to this version, and their code back to the
//! harness. Both go in serialized form.

use ciborium::Value;
use cranelift_codegen as old;
use extfold::Options;
use extfold_harness::{Call, Exit, Program};
use old::data_value::DataValue;
use serde::Serialize;

use super::this::cranelift_codegen::ir::Function;
use super::this::cranelift_codegen::isa::{self, OwnedTargetIsa};
use super::this::cranelift_codegen::settings::{self, Configurable};
use super::this::cranelift_codegen::{CompiledCode, Context};
use super::{MINOR, this};

pub const TARGETS: [&str; 2] = ["x86_64", "aarch64"];

pub type Compile = fn(&Function, &OwnedTargetIsa) -> CompiledCode;

fn tree(value: &impl Serialize) -> Value {
    Value::serialized(value).unwrap()
}

fn field<'a>(tree: &'a mut Value, name: &str) -> &'a mut Value {
    let mut fields = tree.as_map_mut().unwrap().iter_mut();
    &mut fields.find(|(key, _)| key.as_text() == Some(name)).expect(name).1
}

/// The same function, but for its source locations.
pub fn function(func: &old::ir::Function) -> Function {
    let (mut carried, mut empty) = (tree(func), tree(&Function::new()));
    let (stencil, empty) = (field(&mut carried, "stencil"), field(&mut empty, "stencil"));
    for name in ["version_marker", "srclocs", "stack_limit"] {
        *field(stencil, name) = field(empty, name).clone();
    }
    if let Some(limit) = func.stack_limit.map(|limit| tree(&limit)) {
        let map = |key: &str, value| Value::Map(vec![(key.into(), value)]);
        *field(stencil, "stack_limit") = match MINOR {
            139.. => map("Trap", map("limit", limit)),
            _ => limit,
        };
    }
    carried.deserialized().unwrap()
}

/// The one function of the text.
pub fn parse(text: &str) -> Function {
    function(&cranelift_reader::parse_functions(text).unwrap()[0])
}

/// All of the code that it takes to run it, and to unwind it after a throw.
pub fn code(code: &CompiledCode) -> old::CompiledCode {
    let mut new = tree(&code.buffer);
    let new = if MINOR >= 137 { field(&mut new, "inner") } else { &mut new };
    let kept = ["data", "relocs", "traps", "call_sites", "exception_handlers", "user_stack_maps"];
    let dropped = "patchable_call_sites srclocs debug_tags debug_tag_pool nop_units".split(' ');
    let mut fields = Vec::from(kept.map(|name| (name.into(), field(new, name).clone())));
    fields.extend(dropped.map(|name| (name.into(), Value::Array(Vec::new()))));
    // Saves are found from the frame pointer, which moves with the record.
    let mut steps = field(new, "unwind_info").clone();
    steps.as_array_mut().unwrap().retain(|step| !format!("{step:?}").contains("FrameRecordMoved"));
    fields.push(("unwind_info".into(), steps));
    let alignment = field(new, if MINOR >= 137 { "min_alignment" } else { "alignment" }).clone();
    fields.extend([("alignment".into(), alignment), ("frame_layout".into(), Value::Null)]);
    let buffer = Value::Map(fields).deserialized().unwrap();
    let (vcode, value_labels_ranges, bb_starts, bb_edges) = Default::default();
    old::CompiledCode { buffer, vcode, value_labels_ranges, bb_starts, bb_edges }
}

/// An ISA that optimizes, with changes of the form `FLAG=VALUE`. One for a flag that this version
/// has dropped is left out.
pub fn isa(triple: &str, changes: &[&str]) -> OwnedTargetIsa {
    let (mut shared, mut own) = (settings::builder(), isa::lookup_by_name(triple).unwrap());
    for change in ["opt_level=speed", "enable_multi_ret_implicit_sret=true"].iter().chain(changes) {
        let (name, value) = change.split_once('=').unwrap();
        if (MINOR, name) != (136, "enable_licm") {
            shared.set(name, value).or_else(|_| own.set(name, value)).expect(change);
        }
    }
    own.finish(settings::Flags::new(shared)).unwrap()
}

pub fn same_isa(other: &dyn old::isa::TargetIsa) -> OwnedTargetIsa {
    let flags = other.flags().iter().chain(other.isa_flags());
    let changes = Vec::from_iter(flags.map(|it| format!("{}={}", it.name, it.value_string())));
    isa(&other.triple().to_string(), &Vec::from_iter(changes.iter().map(String::as_str)))
}

pub fn try_ours(func: &Function, isa: &OwnedTargetIsa) -> Result<CompiledCode, String> {
    let mut backend = this::Backend::new(Options::new().strict(true).verify(true));
    let compiled = backend.compile(&mut Context::for_function(func.clone()), &**isa);
    compiled.map(|compiled| compiled.code).map_err(|error| error.to_string())
}

pub fn try_stock(func: &Function, isa: &OwnedTargetIsa) -> Result<CompiledCode, String> {
    let mut ctx = Context::for_function(func.clone());
    ctx.compile(&**isa, &mut Default::default()).cloned().map_err(|error| error.inner.to_string())
}

pub fn ours(func: &Function, isa: &OwnedTargetIsa) -> CompiledCode {
    try_ours(func, isa).unwrap()
}

pub fn stock(func: &Function, isa: &OwnedTargetIsa) -> CompiledCode {
    try_stock(func, isa).unwrap()
}

/// Compiles each function of the text in its own way, and calls the first.
pub fn run(text: &str, isa: &OwnedTargetIsa, compilers: &[Compile], args: &[i64]) -> Exit {
    let arch = extfold_harness::Arch::of(isa.triple()).unwrap();
    let mut program = Program::new(&*arch.isa(&[""; 0]).unwrap()).unwrap();
    let functions = cranelift_reader::parse_functions(text).unwrap();
    assert_eq!(functions.len(), compilers.len());
    let add =
        |(func, compile): (_, &Compile)| program.add(func, code(&compile(&function(func), isa)));
    let first = Vec::from_iter(functions.iter().zip(compilers).map(add))[0];
    let call = Call::new(first, args.iter().copied().map(DataValue::I64).collect());
    program.run(&[call]).unwrap().remove(0).exit
}

#[test]
fn a_function_arrives_as_it_left() {
    let text = "function %f(i64 vmctx, f32) -> i8x16 tail {
        ss0 = explicit_slot 16, align = 8
        region0 = 0 \"cells\"
        fn0 = colocated u1:2(i32 sext) system_v
    block0(v0: i64, v1: f32):
        v2 = sload16.i32 notrap readonly big region0 v0+6
        call fn0(v2)
        v3 = vconst.i8x16 0x0102
        br_table v2, block1, [block1]
    block1:
        return v3
    }";
    let func = &cranelift_reader::parse_functions(text).unwrap()[0];
    assert_eq!(function(func).to_string(), func.to_string());
}
