//! Exception tables and stack maps, as this version takes them.

use super::carry::{TARGETS, code, isa, ours, parse};

const TEXT: &str = "function %f(i64, i32) -> i64 system_v {
    ss0 = explicit_slot 16
    sig0 = (i64) -> i64 tail
    fn0 = colocated u0:1 sig0
block0(v0: i64, v1: i32):
    v2 = call fn0(v0), stack_map=[i32 @ ss0+4, i32 @ ss0+12]
    v3 = call fn0(v2), stack_map=[i64 @ ss0+8, i32 @ ss0+0]
    try_call fn0(v3), sig0, block1(ret0), [ context v0, tag3: block2(exn0), default: block3(exn1) ]
block1(v4: i64):
    try_call fn0(v4), sig0, block2(ret0), [ tag1: block3(exn0) ]
block2(v5: i64):
    return v5
block3(v6: i64):
    v7 = iadd v6, v0
    return v7
}";

/// The code is the same on 0.135, where the filetests throw and collect by its records.
#[test]
fn the_records_are_those_of_the_oldest_version() {
    for (triple, arch) in TARGETS.into_iter().zip(extfold_harness::Arch::ALL) {
        let new = code(&ours(&parse(TEXT), &isa(triple, &[])));
        let func = cranelift_reader::parse_functions(TEXT).unwrap().remove(0);
        let mut ctx = cranelift_codegen::Context::for_function(func);
        let old =
            extfold::compile(&mut ctx, &*arch.isa(&["opt_level=speed"]).unwrap()).unwrap().code;
        let [new, old] = [new, old].map(|code| {
            let maps = code.buffer.user_stack_maps().iter();
            let maps = maps.map(|(at, span, map)| (*at, *span, Vec::from_iter(map.entries())));
            let calls = code.buffer.call_sites().map(|site| format!("{site:?}"));
            (code.code_buffer().to_vec(), Vec::from_iter(maps), Vec::from_iter(calls))
        });
        assert_eq!((new.1.len(), new.2.len()), (2, 4));
        assert_eq!(new, old);
    }
}
