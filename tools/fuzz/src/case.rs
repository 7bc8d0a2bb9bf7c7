//! One test: a function, what it calls, and the calls to make of it.

use std::sync::LazyLock;

use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::{Function, Inst, Value};
use extfold_harness::{DATA_ADDRESS, DATA_UNIT, Routine};
use fastrand::Rng;

use crate::interpret::{Expected, Nans};

/// A limit below any stack, and one above.
pub const STACK_LIMITS: [u64; 2] = [0x1000, 1 << 62];

/// Where the data holds those limits, and where it holds the addresses of these words.
pub const LIMIT_WORDS: [u64; 2] = [DATA_ADDRESS + 0x1000, DATA_ADDRESS + 0x1008];
pub const LIMIT_POINTERS: [u64; 2] = [DATA_ADDRESS + 0x1010, DATA_ADDRESS + 0x1018];

/// What the data buffer holds before each call. It has no period that could hide a wrong address,
/// and many of its bytes are the extremes of a type.
pub static DATA: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut rng = Rng::with_seed(0);
    let byte =
        |_| [0, 0x7f, 0x80, 0xff].get(rng.usize(..12)).copied().unwrap_or_else(|| rng.u8(..));
    let mut data = Vec::from_iter((0..DATA_UNIT).map(byte));
    let words = LIMIT_WORDS.into_iter().zip(STACK_LIMITS);
    for (address, word) in words.chain(LIMIT_POINTERS.into_iter().zip(LIMIT_WORDS)) {
        data[(address - DATA_ADDRESS) as usize..][..8].copy_from_slice(&word.to_le_bytes());
    }
    data
});

/// A promise that the operation of the main function with this result does not wrap.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Hint {
    pub result: Value,
    pub signed: bool,
}

#[derive(Clone)]
pub struct Case {
    /// The main function, and then those that it calls.
    pub functions: Vec<Function>,
    pub hints: Vec<Hint>,
    pub nans: Nans,
    /// Whether it is made for the vectorizer, and so should mostly get settings that let that run.
    pub has_arrays: bool,
    /// Only calls whose behaviour is defined, and that keep every promise.
    pub trials: Vec<Trial>,
}

#[derive(Clone)]
pub struct Trial {
    pub args: Vec<DataValue>,
    pub expected: Expected,
}

impl Case {
    pub fn main(&self) -> &Function {
        &self.functions[0]
    }

    /// Whether some function may call the routine.
    pub fn calls(&self, routine: Routine) -> bool {
        self.functions.iter().any(|func| calls(func, routine))
    }

    /// Whether a stack slot is more aligned than the stack is on entry.
    pub fn realigns(&self) -> bool {
        let mut slots = self.functions.iter().flat_map(|func| func.sized_stack_slots.values());
        slots.any(|slot| slot.align_shift > 4)
    }
}

pub fn calls(func: &Function, routine: Routine) -> bool {
    func.dfg.ext_funcs.values().any(|it| it.name.display(None).to_string() == routine.name())
}

pub fn instructions(func: &Function) -> impl Iterator<Item = Inst> {
    func.layout.blocks().flat_map(|block| func.layout.block_insts(block))
}
