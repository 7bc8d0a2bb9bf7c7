//! Shows how compile time and memory grow with the size of a function.
//!
//! Each figure is per unit of size, so a constant column means linear growth. Words on the command
//! line pick targets and shapes.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use cranelift_codegen::Context;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::TargetIsa;
use extfold::{Backend, Options, Pass};
use extfold_fuzz::large::Shape;
use extfold_harness::Arch;

const GROWTH: [u32; 3] = [1, 10, 100];

/// The fastest of so many compilations counts.
const ROUNDS: usize = 3;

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
    total: Duration,
    /// The part that register allocation took, where that is known.
    allocator: Duration,
    peak_bytes: usize,
}

fn measure(func: &Function, run: impl Fn(&mut Context) -> Duration) -> Cost {
    let once = |_| {
        let mut ctx = Context::for_function(func.clone());
        let before = LIVE.load(Relaxed);
        PEAK.store(before, Relaxed);
        let start = Instant::now();
        let allocator = run(&mut ctx);
        let total = start.elapsed();
        Cost { total, allocator, peak_bytes: PEAK.load(Relaxed) - before }
    };
    (0..ROUNDS).map(once).min_by_key(|cost| cost.total).expect("there are rounds")
}

fn report(shape: Shape, isa: &dyn TargetIsa) {
    let usual = if shape.name == Shape::NESTED_LOOPS.name { 4 } else { 100 };
    for size in GROWTH.map(|factor| factor * usual) {
        let func = shape.function(size);
        let ours = measure(&func, |ctx| {
            let mut backend = Backend::new(Options::new().timed(true));
            let report = backend.compile(ctx, isa).expect("it compiles").report;
            let stages = report.times().iter().filter(|(stage, _)| *stage == Pass::Scan.name());
            stages.map(|&(_, time)| time).sum()
        });
        let stock = measure(&func, |ctx| {
            ctx.compile(isa, &mut ControlPlane::default()).expect("it compiles");
            Duration::ZERO
        });
        let each = |time: Duration| (time / size).as_nanos();
        println!(
            "{:16}{size:7}{:10}{:10}{:8}{:10.2}{:10.2}",
            shape.name,
            each(ours.total.saturating_sub(ours.allocator)),
            each(ours.allocator),
            ours.peak_bytes / size as usize,
            ours.total.div_duration_f64(stock.total),
            ours.peak_bytes as f64 / stock.peak_bytes as f64,
        );
    }
}

fn main() {
    let words = Vec::from_iter(std::env::args().skip(1));
    let named = |name: &str| words.iter().any(|word| word == name);
    let all_targets = !Arch::ALL.iter().any(|arch| named(arch.name()));
    let all_shapes = !Shape::ALL.iter().any(|shape| named(shape.name));
    for arch in Arch::ALL.into_iter().filter(|arch| all_targets || named(arch.name())) {
        let isa = arch.isa(&["opt_level=speed", "enable_verifier=false"]).expect("the flags exist");
        println!("\n{arch:23}{:>20}{:>8}{:>20}", "nanoseconds in", "", "ratio to stock");
        println!(
            "{:>23}{:>10}{:>10}{:>8}{:>10}{:>10}",
            "size", "extfold", "allocator", "bytes", "time", "memory"
        );
        for &shape in Shape::ALL.iter().filter(|shape| all_shapes || named(shape.name)) {
            report(shape, &*isa);
        }
    }
}
