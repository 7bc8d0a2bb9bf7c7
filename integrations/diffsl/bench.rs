//! Times diffsl's models under stock Cranelift and under extfold, in turns, and checks that both
//! compute the same bits. `run bench` builds it as an example of the patched crate.

use std::time::Duration;
use std::{env, fs};

use anyhow::{ensure, Context, Result};
use diffsl::discretise::DiscreteModel;
use diffsl::parser::parse_ds_string;
use diffsl::{Compiler, CraneliftJitModule};
use extfold_switch::{Backend, BACKEND};

const ROUNDS: usize = 201;

/// A round repeats the call until it takes this long, so that the clock's own cost does not show.
const ROUND_TIME: Duration = Duration::from_millis(1);

/// Beside the battery model that diffsl ships, one for each kind of loop that it generates.
const SMALL_MODELS: [(&str, &str); 4] = [
    ("elementwise", "u_i { (0:1000): 1 } F_i { u_i * (1 - u_i) }"),
    (
        "banded",
        "a_ij { (0..999, 1..1000): 1, (0..1000, 0..1000): -2, (1..1000, 0..999): 1 }
         u_i { (0:1000): 1 } F_i { a_ij * u_j }",
    ),
    ("dense", "a_ij { (0:60, 0:60): 0.25 } u_i { (0:60): 1 } F_i { a_ij * u_j }"),
    (
        "scalar",
        "u_i { x = 1, y = 2, z = 3 } F_i { 10 * (y - x), x * (28 - z) - y, x * y - 8 * z / 3 }",
    ),
];

#[derive(Clone, Copy)]
enum Function {
    Rhs,
    Gradient,
}

/// A model as one backend compiled it.
type Compiled = Compiler<CraneliftJitModule, f64>;

/// What a call reads and writes. Both backends use the same one, so that they meet the same
/// addresses in the caches.
#[derive(Clone)]
struct Buffers {
    state: Vec<f64>,
    direction: Vec<f64>,
    data: [Vec<f64>; 2],
    results: [Vec<f64>; 2],
}

impl Buffers {
    /// The model's initial state, disturbed so that a wrong index gives a wrong result.
    fn new(model: &Compiled) -> Self {
        let (states, inputs, ..) = model.get_dims();
        let (mut state, mut data) = (vec![0.0; states], model.get_new_data());
        model.set_inputs(&vec![1.0; inputs], &mut data, 0);
        model.set_u0(&mut state, &mut data);
        let direction: Vec<_> = (0..states).map(|n| (n as f64 + 1.0).sin()).collect();
        for (value, change) in state.iter_mut().zip(&direction) {
            *value *= 1.0 + change / 1e4;
        }
        let results = [vec![0.0; states], vec![0.0; states]];
        Self { state, direction, data: [data, model.get_new_data()], results }
    }

    fn time(&mut self, model: &Compiled, function: Function, calls: u32) -> Duration {
        let Self { state, direction, data: [data, data_gradient], results: [rhs, gradient] } = self;
        let start = cpu_time();
        for _ in 0..calls {
            match function {
                Function::Rhs => model.rhs(0.0, state, data, rhs),
                Function::Gradient => {
                    model.rhs_grad(0.0, state, direction, data, data_gradient, rhs, gradient)
                }
            }
        }
        cpu_time() - start
    }
}

/// The CPU time of this thread, which other load disturbs less than it does the wall clock.
fn cpu_time() -> Duration {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `now` is a valid place for the result.
    let status = unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut now) };
    assert_eq!(status, 0, "this system has no clock for a thread's CPU time");
    Duration::new(now.tv_sec as u64, now.tv_nsec as u32)
}

/// The bits of every result and intermediate tensor.
fn outputs(model: &Compiled) -> Result<Vec<u64>> {
    let mut buffers = Buffers::new(model);
    buffers.time(model, Function::Rhs, 1);
    buffers.time(model, Function::Gradient, 1);
    for results in &buffers.results {
        let telling = results.iter().all(|x| x.is_finite()) && results.iter().any(|&x| x != 0.0);
        ensure!(telling, "the results are all zero, or not finite");
    }
    Ok(buffers.results.iter().chain(&buffers.data).flatten().map(|x| x.to_bits()).collect())
}

/// Compiles with stock Cranelift and with extfold.
fn compile(name: &str, text: &str) -> Result<[Compiled; 2]> {
    let parsed = parse_ds_string(text)?;
    let model = DiscreteModel::build(name, &parsed)
        .map_err(|errors| anyhow::Error::msg(errors.as_error_message(text)))?;
    let [stock, ours] = [Backend::Cranelift, Backend::Extfold].map(|backend| {
        BACKEND.set(backend);
        Compiled::from_discrete_model(&model, Default::default(), Some(text))
    });
    let (stock, ours) = (stock?, ours?);
    ensure!(outputs(&stock)? == outputs(&ours)?, "the backends compute different results");
    Ok([stock, ours])
}

/// The quartiles of some figures.
fn quartiles(figures: impl Iterator<Item = f64>) -> [f64; 3] {
    let mut figures: Vec<_> = figures.collect();
    figures.sort_by(f64::total_cmp);
    [1, 2, 3].map(|n| figures[figures.len() * n / 4])
}

/// The nanoseconds of a call under each backend, for each round.
fn race(models: &[Compiled; 2], function: Function) -> Vec<[f64; 2]> {
    let mut buffers = Buffers::new(&models[0]);
    buffers.time(&models[0], Function::Rhs, 1);
    let mut calls = 1;
    while buffers.time(&models[0], function, calls) < ROUND_TIME {
        calls *= 2;
    }
    let round = |n: usize| {
        let mut times = [0.0; 2];
        for side in [n % 2, 1 - n % 2] {
            let time = buffers.time(&models[side], function, calls);
            times[side] = time.as_secs_f64() * 1e9 / f64::from(calls);
        }
        times
    };
    (0..ROUNDS).map(round).collect()
}

fn main() -> Result<()> {
    let path = env::args().nth(1).context("name the file of the battery model")?;
    let battery = fs::read_to_string(&path).with_context(|| format!("cannot read {path}"))?;

    println!("{:<22}{:>12}{:>12}  ratio (quartiles)", "ns a call", "cranelift", "extfold");
    let mut logarithms = Vec::new();
    for (name, text) in [("pybamm_dfn", &*battery)].into_iter().chain(SMALL_MODELS) {
        let models = compile(name, text).with_context(|| format!("in the model {name}"))?;
        for (label, function) in [("rhs", Function::Rhs), ("rhs_grad", Function::Gradient)] {
            let rounds = race(&models, function);
            let [stock, ours] = [0, 1].map(|side| quartiles(rounds.iter().map(|it| it[side]))[1]);
            let [low, ratio, high] = quartiles(rounds.iter().map(|[stock, ours]| ours / stock));
            println!(
                "{name:<13}{label:<9}{stock:>12.1}{ours:>12.1}  {ratio:.2} ({low:.2}-{high:.2})"
            );
            logarithms.push(ratio.ln());
        }
    }
    println!("time={:.2}", (logarithms.iter().sum::<f64>() / logarithms.len() as f64).exp());
    Ok(())
}
