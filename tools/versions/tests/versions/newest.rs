//! What came with 0.139: more tail calls, the stack limit's handler, and a setting.

use super::abi::{check, program};
use super::carry::{Compile, TARGETS, isa, ours, parse, run, stock, try_ours};
use super::records::located;
use super::this;
use super::this::cranelift_codegen::Context;
use super::this::cranelift_codegen::ir::{FuncRef, Function, GlobalValue, StackLimit};

#[test]
fn other_conventions_make_tail_calls() {
    let conventions = [
        ("x86_64", "system_v"),
        ("x86_64", "fast"),
        ("x86_64", "windows_fastcall"),
        ("aarch64", "system_v"),
        ("aarch64", "apple_aarch64"),
    ];
    for (triple, convention) in conventions {
        for middle in ["return_call fn0", "return_call_indirect sig0, v0"] {
            check(triple, program(convention, &["i64"; 2], &["i64"], middle));
            check(triple, program(convention, &["i64"; 10], &["i64"; 9], middle));
        }
    }
}

/// A C caller keeps its copy elsewhere than among the arguments, so there is no room for another.
#[test]
fn a_tail_call_passes_nothing_by_reference() {
    let func = parse(
        "function %f(i8x16) windows_fastcall {
            fn0 = %g(i8x16) windows_fastcall
        block0(v0: i8x16):
            return_call fn0(v0)
        }",
    );
    let result = this::compile(&mut Context::for_function(func), &*isa("x86_64", &[]));
    assert!(result.unwrap_err().to_string().contains("wrong for a tail call"));
}

fn with_handler(func: &Function) -> Function {
    let mut func = func.clone();
    let limit = GlobalValue::from_u32(1);
    func.stack_limit = StackLimit::Call { limit, func: FuncRef::from_u32(0) };
    func
}

/// `%main` puts the limit so far below its own stack pointer. The handler traps with `user1` if the
/// argument has reached it.
#[test]
fn a_stack_limit_jumps_to_its_handler() {
    for (triple, frame) in TARGETS.into_iter().flat_map(|it| [(it, 256), (it, 65536)]) {
        let text = format!(
            "function %main(i64) -> i64 system_v {{
                ss0 = explicit_slot 8
                fn0 = %limited(i64 vmctx, i64) -> i64 tail
            block0(v0: i64):
                v1 = get_stack_pointer.i64
                v2 = isub v1, v0
                v3 = stack_addr.i64 ss0
                store v2, v3
                v4 = iconst.i64 42
                v5 = call fn0(v3, v4)
                return v5
            }}
            function %limited(i64 vmctx, i64) -> i64 tail {{
                ss0 = explicit_slot {frame}
                gv0 = vmctx
                gv1 = load.i64 notrap aligned gv0
                fn0 = colocated %handler(i64 vmctx, i64) tail
            block0(v0: i64, v1: i64):
                v2 = stack_addr.i64 ss0
                store v2, v0
                return v1
            }}
            function %handler(i64 vmctx, i64) tail {{
            block0(v0: i64, v1: i64):
                v2 = iconst.i64 42
                v3 = icmp eq v1, v2
                trapnz v3, user1
                trap user2
            }}"
        );
        let both: [Compile; 2] = [
            |func, isa| ours(&with_handler(func), isa),
            |func, isa| stock(&with_handler(func), isa),
        ];
        let isa = isa(triple, &["preserve_frame_pointers=true"]);
        for limited in both {
            let exit = |room| run(&text, &isa, &[ours, limited, ours], &[room]).to_string();
            assert_eq!(exit(frame + 64), "returned 42");
            assert_eq!(exit(frame + 8), "trapped with user1");
        }
    }
}

#[test]
fn a_setting_that_we_do_not_know_falls_back_by_name() {
    for triple in TARGETS {
        let error = try_ours(&located(), &isa(triple, &["separate_constant_pool=true"]));
        assert!(error.unwrap_err().contains("the setting `separate_constant_pool`"));
    }
    ours(&located(), &isa("x86_64", &["has_apx=true"]));
}
