//! What comes with the code: relocations, source locations and unwind info.

use super::carry::{TARGETS, isa, ours, parse, stock};
use super::this::cranelift_codegen::ir::{Function, Opcode, SourceLoc};
use super::this::cranelift_codegen::isa::unwind::UnwindInfo;
use super::this::cranelift_codegen::{CompiledCode, Context};
use super::{MINOR, this};

/// Three stores, of which the second has no location, and the third one below the first.
pub fn located() -> Function {
    let mut func = parse(
        "function %f(i64, i64) system_v {
        block0(v0: i64, v1: i64):
            store v1, v0
            store v1, v0+16
            store v1, v0+32
            return
        }",
    );
    let insts = Vec::from_iter(func.layout.block_insts(func.layout.entry_block().unwrap()));
    func.set_srcloc(insts[0], SourceLoc::new(500));
    func.set_srcloc(insts[2], SourceLoc::new(7));
    func
}

/// The bits of each location. From 0.137 on, one that is still relative has its top bit set.
pub fn locations(code: &CompiledCode) -> Vec<u32> {
    let locs = code.buffer.get_srclocs_sorted().iter();
    let bits = locs.map(|it| ciborium::Value::serialized(&it.loc).unwrap().deserialized().unwrap());
    bits.filter(|&bits| bits != SourceLoc::default().bits()).collect()
}

#[test]
fn source_locations_are_absolute() {
    for triple in TARGETS {
        let code = ours(&located(), &isa(triple, &[]));
        assert_eq!(locations(&code), [500, 7]);
        assert_eq!(code.buffer.get_srclocs_sorted().len(), 2);
    }
}

#[test]
fn an_address_has_stocks_relocation() {
    let func = parse(
        "function %f() -> i64 system_v {
            fn0 = colocated u0:1()
        block0:
            v0 = func_addr.i64 fn0
            return v0
        }",
    );
    let kinds =
        [ours, stock].map(|compile| compile(&func, &isa("x86_64", &[])).buffer.relocs()[0].kind);
    assert_eq!(kinds[0], kinds[1]);
    assert_eq!(format!("{:?}", kinds[0]), if MINOR < 136 { "X86CallPCRel4" } else { "X86PCRel4" });
}

/// The encoder was mended in 0.138. What it must give is known from 0.135, where other tests unwind
/// by it. A call of a `winch` function makes the second fall back.
#[test]
fn windows_unwind_info_is_the_same_whatever_the_encoder() {
    for convention in ["system_v", "winch"] {
        let text = format!(
            "function %f(i64, f64) -> i64, f64 windows_fastcall {{
                fn0 = colocated u0:1() {convention}
            block0(v0: i64, v1: f64):
                call fn0()
                return v0, v1
            }}"
        );
        let triple = "x86_64-pc-windows-msvc";
        macro_rules! encoded {
            ($extfold:ident, $context:expr, $isa:expr, $kind:path) => {{
                let (mut ctx, isa) = ($context, $isa);
                let compiled = $extfold::compile(&mut ctx, &*isa).unwrap();
                assert_eq!(compiled.report.fallback().is_some(), convention == "winch");
                let Ok(Some($kind(info))) = compiled.code.create_unwind_info(&*isa) else {
                    panic!()
                };
                let mut bytes = vec![0; info.emit_size()];
                info.emit(&mut bytes);
                bytes
            }};
        }
        let new = encoded!(
            this,
            Context::for_function(parse(&text)),
            isa(triple, &[]),
            UnwindInfo::WindowsX64
        );
        let func = cranelift_reader::parse_functions(&text).unwrap().remove(0);
        let bare = cranelift_codegen::isa::lookup_by_name(triple).unwrap();
        let bare = bare.finish(
            extfold_harness::Arch::X86_64.isa(&["opt_level=speed"]).unwrap().flags().clone(),
        );
        let old = encoded!(
            extfold,
            cranelift_codegen::Context::for_function(func),
            bare.unwrap(),
            cranelift_codegen::isa::unwind::UnwindInfo::WindowsX64
        );
        assert!(new.len() > 40);
        assert_eq!(new, old, "{convention}");
    }
}

/// Import tells most instructions by their format, which a new opcode may share with an old one.
#[test]
fn every_opcode_is_known() {
    let old = Vec::from_iter(cranelift_codegen::ir::Opcode::all().iter().map(ToString::to_string));
    let new = Opcode::all().iter().map(ToString::to_string).filter(|name| !old.contains(name));
    assert_eq!(Vec::from_iter(new), ["interrupt_poll"][..usize::from(MINOR >= 138)]);
}
