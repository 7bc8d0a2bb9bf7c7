//! Generates a function and the calls to make of it.
//!
//! The function comes first, and promises nothing. Its parameters are made as they are needed, each
//! with the values that would put its user on an edge. Then the interpreter runs the calls, which
//! settles two things:
//!
//! - Each pointer is aimed, so that its first access lands in the data however huge the index is.
//! - The function gets [promises](crate::promise) that held in every call.
//!
//! What it makes:
//!
//! - **Functions** hold the shapes that folds look for, and near misses of them: indices that only
//!   just fit their type or only just wrap, guards, counted and irreducible loops,
//!   interpreters, block parameters, aliasing accesses, calls, returns before them, tail calls and
//!   register pressure.
//!   They use the scalar types, `i128` among them, vectors of 16 to 128 bits, atomics, big-endian
//!   accesses, and the conventions that both targets have.
//! - **Work for an optimizer** is in most: constant and repeated operands, algebraic identities,
//!   division by constants, repeated expressions, guards and accesses, loop invariants, trivial
//!   block parameters, unreachable code, and loops that only a trap leaves.
//! - **Loops over arrays** are in one function of five: maps, stencils and totals, with trip counts
//!   round each multiple of a vector, arrays that overlap or end at an unmapped page, and checks
//!   that fail midway. The summary counts the functions that were vectorized, and the other loops
//!   by their reason.
//! - **Frames** have stack slots aligned to up to 8,192 bytes, whose addresses are checked, and
//!   stack limits. Over its limit, a function that makes a call must trap on entry, and any other
//!   may.
//! - **Exceptions** are thrown by a function or its callee, and caught by tag, by context or by
//!   default. Calls have stack maps, whose objects the harness moves.
//! - **Promises** are true. `notrap`, `aligned`, `readonly` and hints go only on instructions for
//!   which they held in every interpreted call. Accesses that meet at a byte have the same alias
//!   region, or none. `can_move` goes only on a load whose address is valid on every path, taken or
//!   not.
//! - **Settings** vary with the function: optimization level, CPU features down to SSE2, register
//!   allocator and its checker, Cranelift's verifier, Spectre flags, `enable_licm`, stack probes,
//!   frame pointers, padding between blocks, stress mode and disabled passes. One function in eight
//!   has `enable_nan_canonicalization`, and then every bit of every NaN is compared.
//! - **Batches:** half of the functions that have a callee are compiled with it, and so may inline
//!   it.

mod arrays;
mod bounds;
mod calls;
mod control;
mod dispatch;
mod elements;
mod endless;
mod exits;
mod expression;
mod frame;
mod locals;
mod memory;
mod narrow;
mod redundancy;
mod runtime;
mod shapes;
mod tangle;
mod values;
mod vectors;
mod wide;

use std::collections::HashMap;

use anyhow::{Result, anyhow};
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{
    AbiParam, Block, ExtFuncData, ExternalName, FuncRef, Function, Inst, Signature, Type,
    UserFuncName, Value,
};
use cranelift_codegen::isa::{CallConv, TargetFrontendConfig};
use cranelift_codegen::{settings, verify_function};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use extfold_harness::{Arch, DATA_ADDRESS, DATA_UNIT};
use fastrand::Rng;

use crate::case::{Case, Trial};
use crate::interpret::{
    Expected, Nans, Trace, accessed_type, bits, from_bits, infinity, interpret,
};
use crate::{Tally, promise};
use memory::Place;
use redundancy::Cell;
pub use values::constant;

/// The conventions that both targets have.
const CONVENTIONS: &[CallConv] = &[
    CallConv::SystemV,
    CallConv::SystemV,
    CallConv::Fast,
    CallConv::Tail,
    CallConv::WindowsFastcall,
];

const TRIALS: usize = 8;
/// One function in so many has a loop over arrays.
const ARRAY_ODDS: u32 = 5;
const MAX_PARAMS: usize = 18;

/// The first argument of every function. Most accesses land just around it, so that they alias.
const HOME: u64 = DATA_ADDRESS + DATA_UNIT as u64 / 2;

/// The value of a pointer that is not yet aimed. No index brings it back to the data by chance.
const UNAIMED: u64 = 0x5a5a_0000_0000_0000;

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Main,
    /// A main function that has a loop over arrays.
    Arrays,
    Callee,
}

/// How the argument for a parameter is chosen.
enum Input {
    Home,
    Pointer,
    /// Mostly one of these, if there are any.
    Likely(Vec<i128>),
    OneOf(Vec<u64>),
}

/// What dominates the place being generated, and so may be used there.
#[derive(Clone, Default)]
struct Scope {
    values: Vec<Value>,
    vectors: Vec<Value>,
    places: Vec<Place>,
    cells: Vec<Cell>,
    conditions: Vec<Value>,
    /// The values that must yet be made visible.
    pending: Vec<Value>,
}

struct Generator<'a> {
    rng: &'a mut Rng,
    b: FunctionBuilder<'a>,
    scope: Scope,
    home: Value,
    inputs: Vec<Input>,
    /// How many parameters the function may have.
    max_params: usize,
    /// For the accesses through pointers that need aiming, the index of the parameter.
    pointers: HashMap<Inst, usize>,
    constants: Vec<i128>,
    callee: Option<&'a Function>,
    /// The block that several paths return through.
    shared_return: Option<Block>,
    /// Whether some of the accesses are big-endian.
    mixes_byte_orders: bool,
    nans: Nans,
    /// Whether the statement being generated has mostly constants for operands.
    prefers_constants: bool,
    /// Where the next value is shown, from `home`.
    next_output: i32,
    /// How deep in statements and expressions the generator is.
    depth: u32,
}

/// A function, and what it takes to call it.
struct Draft {
    func: Function,
    inputs: Vec<Input>,
    pointers: HashMap<Inst, usize>,
    constants: Vec<i128>,
}

pub fn case(rng: &mut Rng, name: &str, tally: &mut Tally) -> Result<Case> {
    let has_arrays = rng.u32(..ARRAY_ODDS) == 0;
    let nans = if rng.u32(..8) == 0 { Nans::Canonical } else { Nans::Open };
    let callee = (rng.u32(..4) == 0)
        .then(|| draft(rng, &format!("{name}_callee"), None, Role::Callee, nans).func);
    let role = if has_arrays { Role::Arrays } else { Role::Main };
    let mut draft = draft(rng, name, callee.as_ref(), role, nans);
    let main = std::mem::replace(&mut draft.func, Function::new());
    let mut case = Case {
        functions: [main].into_iter().chain(callee).collect(),
        hints: Vec::new(),
        nans,
        has_arrays,
        trials: Vec::new(),
    };
    for func in &case.functions {
        let flags = settings::Flags::new(settings::builder());
        verify_function(func, &flags).map_err(|errors| anyhow!("{errors}\n{func}"))?;
    }

    let mut traces = Vec::new();
    for _ in 0..TRIALS {
        let mut args = arguments(rng, &case, &draft);
        match aim(rng, &case, &draft, &mut args) {
            (Ok(expected), trace) => {
                case.trials.push(Trial { args, expected });
                traces.push(trace);
            }
            (Err(why), _) => tally.note(&format!("call skipped, as {why}")),
        }
    }
    if case.trials.is_empty() {
        tally.note("function only compiled, as all its calls were skipped");
    }
    promise::add(rng, &mut case, &traces);
    Ok(case)
}

fn draft(rng: &mut Rng, name: &str, callee: Option<&Function>, role: Role, nans: Nans) -> Draft {
    let is_main = role != Role::Callee;
    let tail_callee = callee.filter(|callee| callee.signature.call_conv == CallConv::Tail);
    let mut signature = Signature::new(match tail_callee {
        Some(_) => CallConv::Tail,
        None if !is_main && rng.u32(..8) == 0 => CallConv::PreserveAll,
        None => CONVENTIONS[rng.usize(..CONVENTIONS.len())],
    });
    signature.params.push(AbiParam::new(I64));
    let mut func = Function::with_name_signature(UserFuncName::testcase(name), signature);
    let mut context = FunctionBuilderContext::new();
    let mut b = FunctionBuilder::new(&mut func, &mut context);
    let entry = b.create_block();
    let home = b.append_block_param(entry, I64);
    b.switch_to_block(entry);
    let mut g = Generator {
        mixes_byte_orders: rng.u32(..12) == 0,
        rng,
        b,
        scope: Scope::default(),
        home,
        inputs: vec![Input::Home],
        max_params: MAX_PARAMS,
        pointers: HashMap::new(),
        constants: Vec::new(),
        callee,
        shared_return: None,
        nans,
        prefers_constants: false,
        next_output: if is_main { 0x400 } else { 0x3000 },
        depth: 0,
    };
    if let Some(callee) = tail_callee {
        g.b.func.signature.returns.clone_from(&callee.signature.returns);
    } else if g.b.func.signature.call_conv != CallConv::PreserveAll {
        let most_results = if g.one_in(12) { 10 } else { 2 };
        for _ in 0..g.rng.usize(1..=most_results) {
            let ty = g.any_type();
            let result = g.abi_param(ty);
            g.b.func.signature.returns.push(result);
        }
    }
    if !is_main {
        // A caller could not aim a pointer, so all the parameters are made now.
        for _ in 0..g.rng.usize(..14) {
            let ty = g.any_type();
            g.fresh(ty, Vec::new());
        }
        g.max_params = 0;
        g.depth = 2;
    }
    if is_main && g.one_in(if callee.is_some() { 4 } else { 12 }) {
        g.limit_stack();
    }
    if callee.is_some() && g.rng.bool() {
        g.fast_paths();
    }
    if !is_main && g.one_in(3) {
        g.collect();
    }
    if !is_main && g.b.func.signature.call_conv.supports_exceptions() && g.rng.bool() {
        g.maybe_throw();
    }
    if role == Role::Arrays {
        (0..g.pick(&[0, 0, 0, 1])).for_each(|_| g.statement());
        (0..g.pick(&[1, 1, 1, 2])).for_each(|_| g.array_loop());
    }
    let statements = g.pick(match role {
        Role::Main => &[1, 1, 2, 2, 3, 3, 4, 6],
        Role::Arrays => &[0, 0, 1],
        Role::Callee => &[1],
    });
    (0..statements).for_each(|_| g.statement());
    g.leave();
    g.finish_shared_return();

    let Generator { mut b, inputs, pointers, constants, .. } = g;
    b.seal_all_blocks();
    b.finalize(frontend_config());
    Draft { func, inputs, pointers, constants }
}

/// What the front end needs to know of a target, which is alike for both.
fn frontend_config() -> TargetFrontendConfig {
    static CONFIG: std::sync::LazyLock<TargetFrontendConfig> = std::sync::LazyLock::new(|| {
        Arch::X86_64.isa(&[""; 0]).expect("the target is built in").frontend_config()
    });
    *CONFIG
}

/// Lets `func` call `callee`.
pub fn import(func: &mut Function, callee: &Function, colocated: bool) -> FuncRef {
    let name = ExternalName::testcase(&callee.name.to_string()[1..]);
    let signature = func.import_signature(callee.signature.clone());
    func.import_function(ExtFuncData { name, signature, colocated, patchable: false })
}

fn arguments(rng: &mut Rng, case: &Case, draft: &Draft) -> Vec<DataValue> {
    let argument = |(input, param): (&Input, &AbiParam)| {
        let ty: Type = param.value_type;
        let bits = match input {
            Input::Home => HOME.into(),
            Input::Pointer => UNAIMED.into(),
            Input::OneOf(values) => values[rng.usize(..values.len())].into(),
            Input::Likely(_)
                if ty.is_float() && case.nans == Nans::Canonical && rng.u32(..3) == 0 =>
            {
                rng.i128(..) | infinity(ty) as i128
            }
            Input::Likely(values) if !values.is_empty() && rng.u32(..16) != 0 => {
                values[rng.usize(..values.len())]
            }
            Input::Likely(_) => match rng.choice(&draft.constants) {
                Some(constant) if ty.is_int() && rng.u32(..4) == 0 => constant + rng.i128(-1..=1),
                _ => values::edge(rng, ty),
            },
        };
        from_bits(bits as u128, ty)
    };
    draft.inputs.iter().zip(&case.main().signature.params).map(argument).collect()
}

/// Runs the call, and starts again each time that it has learnt where a pointer must point.
fn aim(
    rng: &mut Rng,
    case: &Case,
    draft: &Draft,
    args: &mut [DataValue],
) -> (Result<Expected, String>, Trace) {
    loop {
        let (expected, trace) = interpret(&case.functions, args, case.nans);
        let unaimed = trace
            .stray
            .and_then(|(inst, address)| Some((inst, address, *draft.pointers.get(&inst)?)));
        let Some((inst, address, param)) =
            unaimed.filter(|&(.., param)| bits(&args[param]) == UNAIMED.into())
        else {
            return (expected, trace);
        };
        let size = u64::from(accessed_type(case.main(), inst).bytes());
        let end = DATA_ADDRESS + DATA_UNIT as u64;
        let target = match rng.u32(..64) {
            0..=2 => end - size,
            3 => end - size / 2,
            4 => DATA_ADDRESS,
            5..=24 => HOME + rng.u64(..32),
            _ => HOME + 8 * rng.u64(..6),
        };
        args[param] = DataValue::I64(UNAIMED.wrapping_add(target).wrapping_sub(address) as i64);
    }
}
