//! Modules from wasm-smith.

use std::path::Path;

use anyhow::Result;
use arbitrary::Unstructured;
use rand::rngs::SmallRng;
use rand::{Rng, RngExt, SeedableRng};
use wasm_smith::{Config, InstructionKind, InstructionKinds, Module};

use super::Subject;

/// The bytes that the generator draws its choices from.
const ENTROPY: usize = 1 << 15;

/// The calls and trips of loops before a module traps.
const FUEL: u32 = 300;

pub fn generate(seed: u64, folder: &Path) -> Result<Subject> {
    let mut rng = SmallRng::seed_from_u64(seed);
    let mut bytes = vec![0; ENTROPY];
    rng.fill_bytes(&mut bytes);
    let mut module = Module::new(config(&mut rng), &mut Unstructured::new(&bytes))?;
    module.ensure_termination(FUEL)?;
    let file = folder.join(format!("smith-{seed}.wasm"));
    std::fs::write(&file, module.to_bytes())?;
    Ok(Subject { file, expected: None })
}

/// With everything on at once, most modules would trap before they had computed anything. So each
/// has only some of the features, and many are kept from trapping.
fn config(rng: &mut SmallRng) -> Config {
    use InstructionKind::*;
    let mut kinds = vec![Numeric, Variable, Parametric];
    let optional = [Vector, Reference, Table, Memory, Control, Aggregate];
    kinds.extend(optional.into_iter().filter(|_| rng.random_bool(0.65)));
    Config {
        allowed_instructions: InstructionKinds::new(&kinds),
        disallow_traps: rng.random_bool(0.6),
        simd_enabled: rng.random_bool(0.7),
        exceptions_enabled: rng.random_bool(0.5),
        gc_enabled: rng.random_bool(0.5),
        memory64_enabled: rng.random_bool(0.3),
        tail_call_enabled: rng.random_bool(0.3),
        wide_arithmetic_enabled: true,
        // Wasm leaves these results open, and threads are of no use without a second.
        canonicalize_nans: true,
        relaxed_simd_enabled: false,
        threads_enabled: false,

        export_everything: true,
        allow_start_export: false,
        max_imports: 0,
        min_types: 4,
        max_types: 12,
        min_funcs: 3,
        max_funcs: 6,
        max_instructions: 400,
        min_memories: 1,
        max_memories: 2,
        max_memory32_bytes: 1 << 17,
        max_memory64_bytes: 1 << 17,
        memory_max_size_required: true,
        max_tables: 2,
        max_table_elements: 100,
        table_max_size_required: true,
        min_globals: 4,
        max_globals: 12,
        max_tags: 4,
        // Segments that do not fit would keep the module from being instantiated.
        max_data_segments: 2,
        max_element_segments: 2,
        max_elements: 10,
        const_expr_fuel: 5,
        limit_arrays_in_const_exprs: true,
        ..Config::default()
    }
}
