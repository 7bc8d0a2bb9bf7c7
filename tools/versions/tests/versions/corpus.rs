//! The fuzzer's functions, on both targets, against this version's stock backend and the interpreter.

use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::{CallConv, TargetIsa};
use extfold_fuzz::{Campaign, Compilers};
use extfold_harness::{Arch, configure};

use super::carry::{code, function, same_isa, try_stock};
use super::this::cranelift_codegen::isa::OwnedTargetIsa;
use super::{MINOR, compile_corpus};

/// Stock must compile two thirds of them, so that at least 1,000 are compared on each target.
const FUNCTIONS: u32 = 1500;

/// From 0.138 on the verifier forbids `preserve_all` a stack limit and outline probes, which the
/// fuzzer gives it and extfold compiles.
fn isa_for(func: &Function, isa: &dyn TargetIsa) -> OwnedTargetIsa {
    match func.signature.call_conv {
        CallConv::PreserveAll if MINOR >= 138 => {
            same_isa(&*configure(isa, &["enable_verifier=false"]).unwrap())
        }
        _ => same_isa(isa),
    }
}

#[test]
fn the_fuzzers_functions_agree_with_stock() {
    let compilers = Compilers {
        ours: |func, isa| compile_corpus(&function(func), &isa_for(func, isa)).map(|it| code(&it)),
        stock: |func, isa| try_stock(&function(func), &isa_for(func, isa)).map(|it| code(&it)),
    };
    let campaign = Campaign {
        seed: MINOR.into(),
        // The fuzzer's own tests have the oldest version, which is here to test the carrying.
        functions: 0..if MINOR == 135 { FUNCTIONS / 10 } else { FUNCTIONS },
        targets: Arch::ALL.to_vec(),
        disabled: Vec::new(),
        jobs: std::thread::available_parallelism().unwrap(),
        save: concat!(env!("CARGO_TARGET_TMPDIR"), "/versions").into(),
        save_disputes: false,
        fails_fast: false,
        explain: false,
        compilers: Some(compilers),
    };
    let tally = campaign.run().unwrap();
    println!("0.{MINOR}: {tally}");
    assert_eq!(tally.mismatches, 0);
    assert!(tally.returns > tally.functions && tally.traps > 0);
    for arch in Arch::ALL {
        let prefix = format!("{arch}: only the interpreter");
        let uncompared = tally.notes.iter().filter(|(note, _)| note.starts_with(&prefix));
        let compared = tally.functions - uncompared.map(|(_, count)| count).sum::<usize>();
        println!("{compared} compared with stock on {arch}");
        assert!(3 * compared >= 2 * tally.functions, "stock compiled too few");
    }
}
