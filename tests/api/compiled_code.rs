//! A `CompiledCode` holds everything that an embedder reads from stock's.

use cranelift_codegen::ir::TrapCode;
use cranelift_codegen::isa::unwind::UnwindInfo;
use cranelift_codegen::{CompiledCode, FinalizedRelocTarget};
use extfold_harness::{Arch, configure};

use crate::{compile, isas};

const FUNCTION: &str = "
function %f(i64, i64, i32) -> i64 system_v {
    gv0 = symbol u1:7
    fn0 = colocated u0:1(i64) -> i64 system_v
    fn1 = u0:2(i64) -> i64 system_v
block0(v0: i64, v1: i64, v2: i32):
@0010 v3 = load.i32 v0+4
@0020 v4 = sextend.i64 v3
@0030 v5 = udiv v4, v1
@0040 trapz v2, user7
@0050 v6 = call fn0(v5)
@0060 v7 = call fn1(v6)
@0070 v8 = symbol_value.i64 gv0
@0080 v9 = load.i64 notrap v8
@0090 v10 = iadd v7, v9
@00a0 v11 = iadd v10, v1
@00b0 return v11
}";

fn location_at(code: &CompiledCode, offset: u32) -> Option<u32> {
    let mut ranges = code.buffer.get_srclocs_sorted().iter();
    ranges.find(|range| (range.start..range.end).contains(&offset)).map(|range| range.loc.bits())
}

#[test]
fn relocations_name_their_symbols() {
    for (arch, isa) in isas() {
        let (ctx, compiled) = compile(FUNCTION, &*isa);
        let relocs = compiled.code.buffer.relocs().iter().map(|reloc| {
            let FinalizedRelocTarget::ExternalName(name) = &reloc.target else {
                panic!("{reloc:?}")
            };
            format!("{} {:?} {}", name.display(Some(&ctx.func.params)), reloc.kind, reloc.addend)
        });
        let mut relocs: Vec<_> = relocs.collect();
        relocs.sort();
        let near = if arch == Arch::X86_64 { "u0:1 X86CallPCRel4 -4" } else { "u0:1 Arm64Call 0" };
        assert_eq!(relocs, [near, "u0:2 Abs8 0", "u1:7 Abs8 0"], "{isa}");
    }
}

#[test]
fn each_trap_has_its_code_and_the_location_of_its_instruction() {
    for (_, isa) in isas() {
        let code = compile(FUNCTION, &*isa).1.code;
        assert!(code.buffer.traps().is_sorted_by_key(|trap| trap.offset), "{isa}");
        let traps = code.buffer.traps().iter();
        let mut traps: Vec<_> =
            traps.map(|trap| (location_at(&code, trap.offset), trap.code)).collect();
        traps.sort_by_key(|(location, _)| *location);
        let expected = [
            (Some(0x10), TrapCode::HEAP_OUT_OF_BOUNDS),
            (Some(0x30), TrapCode::INTEGER_DIVISION_BY_ZERO),
            (Some(0x40), TrapCode::unwrap_user(7)),
        ];
        assert_eq!(traps, expected, "{isa}");
    }
}

#[test]
fn source_locations_are_disjoint_and_within_the_code() {
    for (_, isa) in isas() {
        let code = compile(FUNCTION, &*isa).1.code;
        let ranges = code.buffer.get_srclocs_sorted();
        assert!(ranges.windows(2).all(|pair| pair[0].end <= pair[1].start), "{isa}");
        assert!(ranges.last().unwrap().end <= code.buffer.total_size(), "{isa}");
    }
}

#[test]
fn a_call_site_is_the_end_of_its_call() {
    for (_, isa) in isas() {
        let code = compile(FUNCTION, &*isa).1.code;
        let calls = code.buffer.call_sites().map(|site| location_at(&code, site.ret_addr - 1));
        assert_eq!(Vec::from_iter(calls), [Some(0x50), Some(0x60)], "{isa}");
    }
}

#[test]
fn unwind_info_follows_its_flag() {
    for (_, isa) in isas() {
        let unwind_ops = |flag| {
            let isa = configure(&*isa, &[flag]).unwrap();
            let code = compile(FUNCTION, &*isa).1.code;
            assert!(matches!(code.create_unwind_info(&*isa), Ok(Some(UnwindInfo::SystemV(_)))));
            format!("{:?}", code.buffer.unwind_info)
        };
        // `v1` lives across calls, so there is a frame with a saved register or a spill in it.
        let ops = unwind_ops("unwind_info=true");
        assert!(ops.contains("PushFrameRegs") && ops.contains("DefineNewFrame"), "{isa}: {ops}");
        assert_eq!(unwind_ops("unwind_info=false"), "[]", "{isa}");
    }
}
