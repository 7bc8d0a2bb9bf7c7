//! Atomic updates under contention, on the host. A filetest has one thread, so it would miss a
//! lost `lock` or a loop that does not try again.

use std::sync::Barrier;
use std::sync::atomic::{AtomicU64, Ordering};

use cranelift_module::{Linkage, Module};

use crate::modules::jit;
use crate::{context, strict};

const THREADS: u64 = 4;
const TURNS: u64 = 500_000;

/// Two limbs, aligned for a 16-byte access.
#[derive(Default)]
#[repr(C, align(16))]
struct Cell([AtomicU64; 2]);

/// Runs `turn` in a loop on each thread, with the cell's address in `v0` and 1 in `v1`. It leaves
/// an i64 in `v9`. Gives the low limb of the cell, and the sum of all those.
fn contend(turn: &str) -> (u64, u64) {
    let mut ctx = context(&format!(
        "function u0:0(i64) -> i64 {{
        block0(v0: i64):
            v1 = iconst.i64 1
            v2 = iconst.i64 0
            v3 = iconst.i64 {TURNS}
            jump block1(v3, v2)
        block1(v4: i64, v5: i64):
            {turn}
            v6 = iadd v5, v9
            v7 = isub v4, v1
            brif v7, block1(v7, v6), block2
        block2:
            return v6
        }}"
    ));
    let mut module = jit("speed");
    ctx.func.signature.call_conv = module.isa().default_call_conv();
    let id = module.declare_function("turns", Linkage::Export, &ctx.func.signature).unwrap();
    strict().define_function(&mut module, id, &mut ctx).unwrap();
    module.finalize_definitions().unwrap();
    let code = module.get_finalized_function(id);
    // SAFETY: that is the function's signature, and the module outlives the calls.
    let turns = unsafe { std::mem::transmute::<*const u8, extern "C" fn(&Cell) -> u64>(code) };

    let (cell, start) = (Cell::default(), Barrier::new(THREADS as usize));
    let run = || {
        start.wait();
        turns(&cell)
    };
    let total = std::thread::scope(|scope| {
        let threads = Vec::from_iter((0..THREADS).map(|_| scope.spawn(run)));
        threads.into_iter().map(|thread| thread.join().unwrap()).sum()
    });
    (cell.0[0].load(Ordering::SeqCst), total)
}

/// What a counter ends as, and the sum of the values that it had before each step.
const COUNTED: (u64, u64) = (THREADS * TURNS, THREADS * TURNS * (THREADS * TURNS - 1) / 2);

#[test]
fn each_addition_sees_a_count_of_its_own() {
    assert_eq!(contend("v9 = atomic_rmw.i64 add v0, v1"), COUNTED);
}

#[test]
fn no_addition_in_place_is_lost() {
    assert_eq!(contend("v8 = atomic_rmw.i64 add v0, v1\n v9 = iconst.i64 0").0, COUNTED.0);
}

#[test]
fn half_of_the_toggles_find_the_bit_set() {
    assert_eq!(contend("v9 = atomic_rmw.i64 xor v0, v1"), (0, THREADS * TURNS / 2));
}

#[test]
fn the_count_is_that_of_the_exchanges_that_succeeded() {
    let (count, successes) = contend(
        "v10 = atomic_load.i64 v0
        v11 = iadd v10, v1
        v12 = atomic_cas v0, v10, v11
        v13 = icmp eq v12, v10
        v9 = uextend.i64 v13",
    );
    assert_eq!(count, successes);
    assert!(count >= TURNS, "a failure needs another thread's success");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn additions_of_128_bits_are_not_lost() {
    let turn = "v10 = uextend.i128 v1\n v11 = atomic_rmw.i128 add v0, v10\n v9 = ireduce.i64 v11";
    assert_eq!(contend(turn), COUNTED);
}
