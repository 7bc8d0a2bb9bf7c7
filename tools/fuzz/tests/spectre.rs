//! The check of Spectre guards sees a guard that is missing.

use extfold_fuzz::spectre::{check, unguarded};
use extfold_harness::Arch;

#[test]
fn a_guard_on_one_path_only_is_not_enough() {
    let x64 = "xorl %ecx, %ecx|cmovaq %rcx, %rax|movq %rax, 8(%rsp)|je L0|??|L0:|movq 8(%rsp), %rdx|movl 4(%rdx), %eax";
    let aarch64 =
        "csel x1, xzr, x1, hi|stp x0, x1, [sp]|cbz x0, L0|??|L0:|ldr x2, [sp, #8]|ldr w0, [x2, #4]";
    for (arch, listing, harmless, harmful) in [
        (Arch::X86_64, x64, "movq %rsi, (%rsp)", "movq %rsi, 8(%rsp)"),
        (Arch::X86_64, x64, "callq 0x10", "movups %xmm0, (%rsp)"),
        (Arch::Aarch64, aarch64, "str x3, [sp]", "str q3, [sp]"),
    ] {
        let lost = |inst| {
            let text = format!("{} ; trap: user222", listing.replace("??", inst));
            unguarded(arch, &Vec::from_iter(text.split('|').map(str::to_owned))).len()
        };
        assert_eq!((lost(harmless), lost(harmful)), (0, 1), "{harmful}");
    }
}

#[test]
fn an_access_that_only_a_branch_protects_is_found() {
    let text = "function %f(i64, i64, i64) -> i32 {
        block0(v0: i64, v1: i64, v2: i64):
            v3 = icmp ugt v0, v1
            v4 = iadd v2, v0
            v5 = iconst.i64 0
            v6 = select_spectre_guard v3, v5, v4
            v7 = load.i32 v6
            trapnz v3, heap_oob
            v8 = load.i32 user222 v4+4
            v9 = iadd v7, v8
            return v9
        }";
    let func = cranelift_reader::parse_functions(text).unwrap().remove(0);
    for arch in Arch::ALL {
        let guarded = check(func.clone(), &*arch.isa(&["opt_level=speed"]).unwrap()).unwrap();
        assert_eq!((guarded.before, guarded.after, guarded.lost.len()), (1, 2, 1), "{arch}");
    }
}
