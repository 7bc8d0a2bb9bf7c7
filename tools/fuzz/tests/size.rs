//! Very large functions compile on a small stack and run right, or are refused.

use cranelift_codegen::{CodegenError, Context};
use extfold::{Backend, Compiled, Error, Options};
use extfold_fuzz::large::{self, Shape};
use extfold_harness::Arch;

/// What Rust gives a thread by default.
const STACK_BYTES: usize = 2 << 20;

fn compile(
    func: &cranelift_codegen::ir::Function,
    isa: &dyn cranelift_codegen::isa::TargetIsa,
) -> Result<Compiled, Error> {
    let work = || {
        Backend::new(Options::new().strict(true).verify(true))
            .compile(&mut Context::for_function(func.clone()), isa)
    };
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
        thread.spawn_scoped(scope, work).unwrap().join().unwrap()
    })
}

/// Returns the size of the smallest code.
fn runs_right(shape: Shape, size: u32, inputs: &[i64]) -> usize {
    let func = shape.function(size);
    let isas =
        Arch::ALL.map(|arch| arch.isa(&["opt_level=speed", "enable_verifier=false"]).unwrap());
    let compiled =
        Vec::from_iter(isas.iter().map(|isa| (&**isa, compile(&func, &**isa).unwrap().code)));
    let smallest = compiled.iter().map(|(_, code)| code.code_buffer().len()).min().unwrap();
    large::check(&func, compiled, inputs).unwrap();
    smallest
}

#[test]
fn a_million_adds() {
    assert!(runs_right(Shape::ADDS, 1_000_000, &[12345]) > 1_000_000);
}

#[test]
fn a_hundred_thousand_blocks() {
    runs_right(Shape::BLOCKS, 100_000, &[0, 0x1234_5678]);
}

#[test]
fn loops_nested_a_thousand_deep() {
    runs_right(Shape::NESTED_LOOPS, 1000, &[0, 1, 99]);
    runs_right(Shape::NESTED_WHILES, 1000, &[0, 99]);
}

#[test]
fn more_loops_over_an_array_than_are_vectorized() {
    runs_right(Shape::ARRAY_LOOPS, 20, &[0, 77, 255]);
}

#[test]
fn a_table_of_a_hundred_thousand_arms() {
    for shape in [Shape::TABLE_ARMS, Shape::JOINED_ARMS] {
        runs_right(shape, 100_000, &[0, 255, 65_536, 99_999, 100_000, -1]);
    }
}

/// AArch64's bit tests reach 32 KiB, and its other conditional branches and literal loads 1 MiB.
#[test]
fn branches_beyond_their_short_ranges() {
    for (stores, reach) in [(9000, 32 << 10), (270_000, 1 << 20)] {
        assert!(runs_right(Shape::SKIPPED_STORES, stores, &[1, 2, 4, 8, 16]) > reach);
    }
}

#[test]
fn a_frame_of_a_hundred_megabytes() {
    runs_right(Shape::FRAME_BYTES, 100_000_000, &[0]);
}

#[test]
fn a_frame_beyond_the_limit_is_refused() {
    let func = Shape::FRAME_BYTES.function(1 << 30);
    for arch in Arch::ALL {
        let result = compile(&func, &*arch.isa(&["opt_level=speed"]).unwrap());
        assert!(matches!(result, Err(Error::Codegen(CodegenError::ImplLimitExceeded))), "{arch}");
    }
}

#[test]
fn long_runs_of_what_the_passes_rewrite() {
    runs_right(Shape::CHECKED_LOADS, 2000, &[0, 1000, -1]);
    runs_right(Shape::BYTE_STORES, 20_000, &[0x0102_0304_0506]);
    runs_right(Shape::LOOPS, 2000, &[7]);
    runs_right(Shape::LIVE_CALLS, 2000, &[0]);
    runs_right(Shape::PARAMETERS, 600, &[7]);
    runs_right(Shape::ROTATED, 600, &[7]);
    runs_right(Shape::TRAP_CHECKS, 2000, &[0, 0x1ff]);
}

/// They are too many for the scan to follow, so it leaves most of them in their slots.
#[test]
fn five_hundred_values_alive_across_five_thousand_blocks() {
    runs_right(Shape::LIVE_ACROSS, 5000, &[0, 0x1234_5678]);
}

/// The loops' first addresses repeat, far apart. To share them would take a spill slot for each.
#[test]
fn distant_loops_keep_nothing_alive() {
    let func = Shape::LOOPS.function(1500);
    for arch in Arch::ALL {
        let code = compile(&func, &*arch.isa(&["opt_level=speed"]).unwrap()).unwrap().code;
        assert_eq!(code.buffer.frame_layout().unwrap().frame_to_fp_offset, 0, "{arch}");
    }
}
