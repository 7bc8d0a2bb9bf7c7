//! A fixed run of the fuzzer.

use extfold_fuzz::{Campaign, Feature};
use extfold_harness::Arch;

#[test]
fn generated_functions_agree_with_the_oracles() {
    let tally = Campaign {
        seed: 1,
        functions: 0..6000,
        targets: Arch::ALL.to_vec(),
        disabled: Vec::new(),
        jobs: std::thread::available_parallelism().unwrap(),
        save: concat!(env!("CARGO_TARGET_TMPDIR"), "/fuzz").into(),
        save_disputes: false,
        fails_fast: false,
        explain: false,
        compilers: None,
    }
    .run()
    .unwrap();
    println!("{tally}");
    assert_eq!((tally.mismatches, tally.fallbacks), (0, 0));

    // A generator whose calls were mostly skipped, or trapped early, would pass while testing little.
    let runs = tally.functions * Arch::ALL.len();
    assert!(tally.returns > 4 * runs && tally.traps > runs / 2);
    assert!(tally.inlined > runs / 50);
    assert!(Arch::ALL.iter().all(|arch| tally.vectorized[arch.name()] > tally.functions / 14));
    assert!(tally.disputes < tally.returns / 100);
    for &(feature, text) in Feature::ALL {
        assert!(
            tally.share(feature) > 2.0,
            "{:.1}% of the functions hold {text}",
            tally.share(feature)
        );
    }
}
