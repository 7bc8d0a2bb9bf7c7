//! Conventions and frames where stock Cranelift's are wrong, and the layout that is reported.

use cranelift_module::{Linkage, Module};
use extfold_harness::Arch;

use crate::objects::{isa_for, module};
use crate::{LINK_STATICALLY, compile, context, run_with_c};

/// Returns the integer after an i128, which comes after so many others.
fn after_i128(before: usize, call_conv: &str, falls_back: bool) -> String {
    let types = [vec!["i64"; before], vec!["i128", "i64"]].concat();
    let params = Vec::from_iter(types.iter().zip(0..).map(|(ty, n)| format!("v{n}: {ty}")));
    let call = if falls_back { "call fn0()" } else { "" };
    format!(
        "function %f({}) -> i64 {call_conv} {{
            fn0 = %g() winch
        block0({}):
            {call}
            return v{}
        }}",
        types.join(", "),
        params.join(", "),
        before + 1,
    )
}

#[test]
fn c_finds_the_integer_after_an_i128_on_the_stack() {
    let main = r#"
        #include <stdio.h>
        long after5(long, long, long, long, long, __int128, long);
        long after7(long, long, long, long, long, long, long, __int128, long);
        int main(void) { printf("%ld %ld", after5(1, 2, 3, 4, 5, 6, 42), after7(1, 2, 3, 4, 5, 6, 7, 8, 43)); }"#;
    for arch in Arch::ALL {
        let isa = isa_for(&format!("{arch}-unknown-linux-gnu"), &["enable_llvm_abi_extensions"]);
        let mut module = module(&isa, false);
        for before in [5, 7] {
            let mut ctx = context(&after_i128(before, "system_v", false));
            let name = format!("after{before}");
            let id = module.declare_function(&name, Linkage::Export, &ctx.func.signature).unwrap();
            extfold::define_function(&mut module, id, &mut ctx).unwrap();
        }
        let object = module.finish().emit().unwrap();
        assert_eq!(run_with_c(arch, main, &object, LINK_STATICALLY), "42 43", "{arch}");
    }
}

#[test]
fn only_a_signature_that_stock_misplaces_cannot_fall_back() {
    let misplaced = [
        (Arch::X86_64, "system_v", Some(5)),
        (Arch::Aarch64, "system_v", Some(7)),
        (Arch::Aarch64, "apple_aarch64", Some(7)),
        (Arch::X86_64, "fast", None),
        (Arch::Aarch64, "fast", None),
        (Arch::Aarch64, "tail", None),
    ];
    for (arch, call_conv, wrong_after) in misplaced {
        let isa = arch.isa(&["enable_llvm_abi_extensions"]).unwrap();
        for before in 0..10 {
            match extfold::compile(&mut context(&after_i128(before, call_conv, true)), &*isa) {
                Ok(_) => assert_ne!(Some(before), wrong_after, "{arch} {call_conv}"),
                Err(error) => {
                    assert_eq!(Some(before), wrong_after, "{arch} {call_conv}: {error}");
                    assert!(error.to_string().contains("after an `i128` on the stack"), "{error}");
                }
            }
        }
    }
}

fn with_slots(slots: &str, call: &str) -> String {
    format!(
        "function %f() -> i64 system_v {{
            {slots}
            fn0 = %g() system_v
        block0:
            {call}
            v0 = stack_addr.i64 ss0
            return v0
        }}"
    )
}

#[test]
fn a_slot_aligned_beyond_the_stack_has_no_layout_and_no_fallback() {
    for arch in Arch::ALL {
        let isa = arch.isa(&[""; 0]).unwrap();
        let layout =
            |slots| compile(&with_slots(slots, ""), &*isa).1.code.buffer.frame_layout().cloned();
        assert!(layout("ss0 = explicit_slot 8, align = 16, key = 1").is_some());
        assert_eq!(layout("ss0 = explicit_slot 8, align = 32"), None);

        let error = |slots, call| {
            extfold::compile(&mut context(&with_slots(slots, call)), &*isa).unwrap_err().to_string()
        };
        let aligned = "ss0 = explicit_slot 8, align = 32";
        for error in [
            error("ss0 = explicit_slot 8, align = 32, key = 1", ""),
            error(aligned, "<ss0> call fn0()"),
            error(aligned, "call fn0(), stack_map=[i64 @ ss0+0]"),
        ] {
            assert!(error.contains("aligned to more than 16") && error.contains("ss0"), "{error}");
        }
        assert!(error("ss0 = explicit_slot 8, align = 0x80000000", "").contains("limit"));
    }
}

#[test]
fn a_module_is_not_given_stocks_unwind_info_for_a_frame_that_grows() {
    let text = "function u0:0(i64) tail {
            sig0 = (i64) tail
            fn0 = u0:0 sig0
            sig1 = (i64, i64, i64, i64, i64, i64, i64) tail
        block0(v0: i64):
            try_call fn0(v0), sig0, block1, []
        block1:
            return_call_indirect sig1, v0(v0, v0, v0, v0, v0, v0, v0)
        }";
    let define = |triple, flag| {
        let mut module = module(&isa_for(triple, &["preserve_frame_pointers", flag]), true);
        let mut ctx = context(text);
        let id = module.declare_function("f", Linkage::Export, &ctx.func.signature).unwrap();
        extfold::define_function(&mut module, id, &mut ctx)
    };
    let error = define("x86_64-unknown-linux-gnu", "unwind_info=true").unwrap_err().to_string();
    assert!(error.contains("a tail call that grows the frame"), "{error}");
    define("x86_64-unknown-linux-gnu", "unwind_info=false").unwrap();
    define("aarch64-unknown-linux-gnu", "unwind_info=true").unwrap();
}
