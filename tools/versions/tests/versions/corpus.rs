//! The fuzzer's functions, on both targets, against this version's stock backend and the interpreter.

use extfold_fuzz::{Campaign, Compilers};
use extfold_harness::Arch;

use super::carry::{code, function, same_isa, try_stock};
use super::{MINOR, compile_corpus};

const FUNCTIONS: u32 = 1200;

#[test]
fn the_fuzzers_functions_agree_with_stock() {
    let compilers = Compilers {
        ours: |func, isa| compile_corpus(&function(func), &same_isa(isa)).map(|it| code(&it)),
        stock: |func, isa| try_stock(&function(func), &same_isa(isa)).map(|it| code(&it)),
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
        explain: false,
        compilers: Some(compilers),
    };
    let tally = campaign.run().unwrap();
    println!("0.{MINOR}: {tally}");
    assert_eq!(tally.mismatches, 0);
    assert!(tally.returns > tally.functions && tally.traps > 0);
    let uncompared = tally.notes.iter().filter(|(note, _)| note.contains("stock fails"));
    assert!(uncompared.map(|(_, count)| count).sum::<usize>() < tally.functions / 2);
}
