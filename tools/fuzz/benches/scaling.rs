//! Shows how compile time and memory grow with the size of a function.
//!
//! Each shape is compiled at one size and at ten times that. Words on the command line pick
//! targets, levels and shapes.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use cranelift_codegen::Context;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::TargetIsa;
use extfold::{Backend, Options};
use extfold_fuzz::large::Shape;
use extfold_harness::{Arch, cpu_time};

const SIZES: [u32; 2] = [1_000, 10_000];
const LEVELS: [&str; 2] = ["speed", "none"];

/// The most that the larger size should cost, against 1 for the smaller.
const MAX_GROWTH: f64 = 15.0;

/// The fastest of so many compilations counts.
const ROUNDS: usize = 5;

static LIVE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

struct Counting;

// SAFETY: every request goes unchanged to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        PEAK.fetch_max(LIVE.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE.fetch_sub(layout.size(), Relaxed);
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

struct Cost {
    time: Duration,
    peak_bytes: usize,
    /// The stage that took longest, where that is known.
    stage: &'static str,
}

fn measure(func: &Function, rounds: usize, run: impl Fn(&mut Context) -> &'static str) -> Cost {
    let once = |_| {
        let mut ctx = Context::for_function(func.clone());
        let before = LIVE.load(Relaxed);
        PEAK.store(before, Relaxed);
        let start = cpu_time();
        let stage = run(&mut ctx);
        Cost { time: cpu_time() - start, peak_bytes: PEAK.load(Relaxed) - before, stage }
    };
    (0..rounds).map(once).min_by_key(|cost| cost.time).expect("there are rounds")
}

/// Returns whether the time grew no faster than it should.
fn report(shape: Shape, isa: &dyn TargetIsa) -> bool {
    let funcs = SIZES.map(|size| shape.function(size));
    let [small, large] = funcs.each_ref().map(|func| {
        measure(func, ROUNDS, |ctx| {
            let mut backend = Backend::new(Options::new().strict(true).timed(true));
            let report = backend.compile(ctx, isa).expect("it compiles").report;
            report.times().iter().max_by_key(|(_, time)| time).expect("there are stages").0
        })
    });
    // Stock is quadratic in some shapes, and so gets only the smaller size.
    let stock = measure(&funcs[0], 1, |ctx| {
        ctx.compile(isa, &mut ControlPlane::default()).expect("it compiles");
        ""
    });
    let growth = large.time.div_duration_f64(small.time);
    println!(
        "{:16}{:9}{:9}{:9.2}{:9.2}{growth:9.1}{:9.1}  {}{}",
        shape.name,
        small.time.as_micros(),
        small.peak_bytes >> 10,
        small.time.div_duration_f64(stock.time),
        small.peak_bytes as f64 / stock.peak_bytes as f64,
        large.peak_bytes as f64 / small.peak_bytes as f64,
        large.stage,
        if growth > MAX_GROWTH { ", TOO STEEP" } else { "" },
    );
    growth <= MAX_GROWTH
}

/// Those of the choices that the command line names, or all if it names none.
fn chosen<T: Copy>(choices: &[T], name: fn(T) -> &'static str) -> Vec<T> {
    let is_named = |&choice: &T| std::env::args().any(|word| word == name(choice));
    let named = Vec::from_iter(choices.iter().copied().filter(is_named));
    if named.is_empty() { choices.to_vec() } else { named }
}

fn main() {
    let (mut measured, mut steep) = (0, 0);
    for arch in chosen(&Arch::ALL, Arch::name) {
        for level in chosen(&LEVELS, |level| level) {
            let flags = [&format!("opt_level={level}"), "enable_verifier=false"];
            let isa = arch.isa(&flags).expect("the flags exist");
            let [small, large] = SIZES.map(|size| format!("at {size}"));
            let title = format!("{arch}, {level}");
            println!("\n{title:16}{small:>18}{:>18}{:>18}", "ratio to stock", "growth");
            let names = ["µs", "KiB", "time", "memory", "time", "memory"];
            let names = names.map(|name| format!("{name:>9}")).concat();
            println!("{:16}{names}  longest stage {large}", "");
            for shape in chosen(Shape::ALL, |shape| shape.name) {
                measured += 1;
                steep += usize::from(!report(shape, &*isa));
            }
        }
    }
    println!("\n{steep} of {measured} cost over {MAX_GROWTH} times as much at ten times the size");
}
