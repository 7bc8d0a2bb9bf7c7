//! A volatile access is made once, with its own bytes, and in its order.

use extfold_harness::{Arch, Listing};

use super::carry::{code, function, isa, ours};

/// The instructions of the code that access memory. The reader has no `volatile`, so `aligned` stands for it.
fn accesses(arch: Arch, body: &str, is_volatile: bool) -> Vec<String> {
    let text =
        format!("function %f(i64, i64) -> i64 system_v {{\n block0(v0: i64, v1: i64):\n {body} }}");
    let source = cranelift_reader::parse_functions(&text.replace("volatile", "notrap aligned"))
        .unwrap()
        .remove(0);
    let mut func = function(&source);
    let dfg = &mut func.stencil.dfg;
    for inst in (0..dfg.num_insts() as u32).map(super::this::cranelift_codegen::ir::Inst::from_u32)
    {
        if let Some(flags) = dfg.insts[inst].memflags_data(dfg).filter(|it| it.aligned()) {
            let flags = dfg.mem_flags.insert_unchecked(flags.with_volatile(is_volatile));
            *dfg.insts[inst].memflags_mut().unwrap() = flags;
        }
    }
    let code = code(&ours(&func, &isa(arch.name(), &[])));
    let listing = Listing::new(arch, &source, &code).unwrap().to_string();
    let lines = listing.lines().filter(|line| line.contains("(%r") || line.contains("[x"));
    lines.map(|line| Vec::from_iter(line.split_whitespace()).join(" ")).collect()
}

/// Each body, and what is to be found in its accesses, in order, on x86-64 and on AArch64.
#[rustfmt::skip]
const CASES: &[(&str, &[&str], &[&str])] = &[
    // Unused.
    ("v2 = load.i64 volatile v0+8 \n return v1", &["movq 8(%rdi)"], &["ldr x"]),
    // Repeated.
    ("v2 = load.i64 volatile v0 \n v3 = load.i64 volatile v0 \n v4 = imul v2, v3 \n return v4",
        &["movq (", "movq ("], &["ldr", "ldr"]),
    // Forwarded, to and from.
    ("store notrap v1, v0 \n v2 = load.i64 volatile v0 \n return v2",
        &["movq %rsi", "movq ("], &["str", "ldr"]),
    ("store volatile v1, v0 \n v2 = load.i64 notrap v0 \n return v2",
        &["movq %rsi", "movq ("], &["str", "ldr"]),
    // Overwritten, and idle.
    ("store volatile v1, v0 \n store notrap v0, v0 \n return v1",
        &["movq %rsi", "movq %rdi"], &["str x1", "str x0"]),
    ("v2 = load.i64 notrap v0 \n store volatile v2, v0 \n return v1",
        &["movq (", ", (%rdi)"], &["ldr", "str"]),
    // Narrowed.
    ("v2 = load.i64 volatile v0 \n v3 = iconst.i64 56 \n v4 = ushr v2, v3 \n return v4",
        &["movq (%rdi)"], &["ldr x"]),
    // Merged.
    ("v2 = iconst.i8 1 \n store volatile v2, v0+1 \n store volatile v2, v0 \n return v1",
        &["movb $1, 1(", "movb $1, ("], &["strb", "strb"]),
    ("v2 = uload8.i64 volatile v0 \n v3 = uload8.i64 volatile v0+1 \n v4 = iconst.i64 8
      v5 = ishl v3, v4 \n v6 = bor v2, v5 \n return v6",
        &["movzbl (", "movzbl 1("], &["ldrb", "ldrb"]),
    // Sunk past another, or paired.
    ("v2 = load.i64 volatile v0 \n v3 = load.i64 volatile v0+8 \n v4 = isub v3, v2 \n return v4",
        &["movq (", "movq 8("], &["[x0]", "[x0, #8]"]),
];

#[test]
fn no_optimization_touches_one() {
    for &(body, x64, aarch64) in CASES {
        let mut is_tempting = false;
        for (arch, expected) in [(Arch::X86_64, x64), (Arch::Aarch64, aarch64)] {
            let found = accesses(arch, body, true);
            let is_as_written = found.len() == expected.len()
                && found.iter().zip(expected).all(|(line, part)| line.contains(part));
            assert!(is_as_written, "{body}\n{found:#?}");
            is_tempting |= accesses(arch, body, false) != found;
        }
        assert!(is_tempting, "it is the same without `volatile`: {body}");
    }
}

#[test]
fn none_is_known_from_an_earlier_block() {
    let body = "jump block1
        block1:
            v2 = load.i64 volatile v0
            brif v2, block2, block1
        block2:
            v3 = load.i64 volatile v0
            return v3";
    for arch in Arch::ALL {
        assert_eq!(accesses(arch, body, true).len(), 2);
        assert_eq!(accesses(arch, body, false).len(), 1);
    }
}
