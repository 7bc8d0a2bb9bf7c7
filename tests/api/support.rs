//! `docs/support.md` lists exactly what falls back.

use std::collections::BTreeSet;

use cranelift_codegen::Context;
use cranelift_codegen::ir::{Function, Opcode};
use cranelift_reader::{IsaSpec, ParseOptions, parse_test};
use extfold::Error;
use extfold_harness::Arch;

use crate::{context, filetests, strict};

/// Cranelift defines these for x86-64 alone.
const X86_ONLY: [Opcode; 5] = {
    use Opcode::*;
    [Blendv, X86Pshufb, X86Pmulhrsw, X86Pmaddubsw, X86Cvtt2dq]
};

/// For each row of the table, a function, and a word of the reason that it falls back for.
const EXAMPLES: [(&str, &str, &str); 3] = [
    (
        "Dynamic vector types",
        "dynamic",
        "function %f(i32) -> i32x4, i64 system_v {
            gv0 = dyn_scale_target_const.i32x4
            dt0 = i32x4*gv0
            dss0 = explicit_dynamic_slot dt0
        block0(v0: i32):
            v1 = splat.dt0 v0
            v2 = extract_vector v1, 0
            v3 = dynamic_stack_addr.i64 dss0
            return v2, v3
        }",
    ),
    (
        "Stack switching",
        "stack_switch",
        "function %f(i64) -> i64 system_v {
        block0(v0: i64):
            v1 = stack_switch v0, v0, v0
            return v1
        }",
    ),
    ("The `winch` convention", "winch", "function %f() winch {\nblock0:\nreturn\n}"),
];

/// Each row of the table: its feature, and its opcodes.
fn documented() -> Vec<(&'static str, Vec<Opcode>)> {
    let manual = include_str!("../../docs/support.md").lines();
    let table = manual.skip_while(|line| !line.starts_with("| Feature | Opcodes |")).skip(2);
    let rows = table.take_while(|line| line.starts_with('|')).map(|line| {
        let cells = Vec::from_iter(line.split('|').map(str::trim));
        let opcodes = cells[2].split_whitespace().map(|word| word.trim_matches('`').parse());
        (cells[1], opcodes.map(Result::unwrap).collect())
    });
    rows.collect()
}

fn opcodes_of(func: &Function) -> impl Iterator<Item = Opcode> {
    let insts = func.layout.blocks().flat_map(|block| func.layout.block_insts(block));
    insts.map(|inst| func.dfg.insts[inst].opcode())
}

#[test]
fn each_listed_feature_falls_back() {
    let rows = documented();
    assert_eq!(Vec::from_iter(rows.iter().map(|row| row.0)), EXAMPLES.map(|example| example.0));
    for ((feature, opcodes), (_, word, text)) in rows.into_iter().zip(EXAMPLES) {
        let shown = Vec::from_iter(opcodes_of(&context(text).func));
        assert!(opcodes.iter().all(|op| shown.contains(op)), "{feature}");
        for arch in Arch::ALL {
            match strict().compile(&mut context(text), &*arch.isa(&[""; 0]).unwrap()) {
                Err(Error::Unsupported(why)) => assert!(why.to_string().contains(word), "{why}"),
                other => panic!("{feature}, {arch}: {:?}", other.map(|compiled| compiled.report)),
            }
        }
    }
}

/// The evidence is a function of the filetests that has the opcode, and compiles in strict mode.
#[test]
fn every_other_opcode_is_compiled_on_both_targets() {
    let listed = Vec::from_iter(documented().into_iter().flat_map(|row| row.1));
    let name = |arch, op| format!("{arch} {op}");
    let mut unseen = BTreeSet::new();
    for &op in Opcode::all().iter().filter(|op| !listed.contains(op)) {
        let exists = |&arch: &Arch| arch == Arch::X86_64 || !X86_ONLY.contains(&op);
        unseen.extend(Arch::ALL.into_iter().filter(exists).map(|arch| name(arch, op)));
    }

    for text in filetests() {
        let file = parse_test(&text, ParseOptions::default()).unwrap();
        let IsaSpec::Some(isas) = &file.isa_spec else { continue };
        for isa in isas {
            let arch = Arch::of(isa.triple()).unwrap();
            for (func, _) in &file.functions {
                let names = Vec::from_iter(opcodes_of(func).map(|op| name(arch, op)));
                if names.iter().any(|name| unseen.contains(name))
                    && strict().compile(&mut Context::for_function(func.clone()), &**isa).is_ok()
                {
                    unseen.retain(|name| !names.contains(name));
                }
            }
        }
    }
    assert!(unseen.is_empty(), "neither listed nor compiled in a filetest: {unseen:?}");
}
