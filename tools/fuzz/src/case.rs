//! One test: a function, what it calls, and the calls to make of it.

use std::sync::LazyLock;

use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::{Function, Value};
use extfold_harness::DATA_UNIT;
use fastrand::Rng;

use crate::interpret::Expected;

/// What the data buffer holds before each call. It has no period that could hide a wrong address,
/// and many of its bytes are the extremes of a type.
pub static DATA: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut rng = Rng::with_seed(0);
    let byte =
        |_| [0, 0x7f, 0x80, 0xff].get(rng.usize(..12)).copied().unwrap_or_else(|| rng.u8(..));
    (0..DATA_UNIT).map(byte).collect()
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
}
