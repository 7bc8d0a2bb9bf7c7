//! A front end's promises that arithmetic does not wrap, which CLIF has no way to say.

use cranelift_codegen::ir::Value;
use rustc_hash::FxHashMap;

use super::cranelift_codegen;
use crate::ir::Marks;

/// Promises that some instructions of one function never wrap.
///
/// A promise is about one `iadd`, `isub`, `imul` or `ishl`, named by its result: *whenever that
/// instruction is executed*, its mathematical result fits its type. It says nothing of another
/// instruction, even an identical one, and is ignored on any other opcode.
///
/// If a promise is broken, the instruction's own result still wraps. But an extend of it, and so an
/// address made from that, may see the result as if it had not wrapped, and may differ from one use
/// to the next. Do not promise what only a bounds check makes true in code that must stay confined
/// under branch misprediction.
///
/// ```
/// # let index = extfold::cranelift_codegen::ir::Value::from_u32(0);
/// // let index = builder.ins().iadd(i, one);
/// let mut hints = extfold::Hints::new();
/// hints.no_signed_wrap(index);
/// ```
#[derive(Clone, Debug, Default)]
pub struct Hints(FxHashMap<Value, Marks>);

impl Hints {
    /// No promises.
    pub fn new() -> Self {
        Self::default()
    }

    /// Promises that the operation does not wrap with its operands and result read as signed:
    /// LLVM's `nsw`. For `ishl` the count is taken modulo the width first, as always.
    pub fn no_signed_wrap(&mut self, result: Value) {
        self.promise(result, Marks::NO_SIGNED_WRAP);
    }

    /// Promises the same with them read as unsigned: LLVM's `nuw`.
    pub fn no_unsigned_wrap(&mut self, result: Value) {
        self.promise(result, Marks::NO_UNSIGNED_WRAP);
    }

    /// Forgets all promises, ready for the next function.
    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Takes over the promises about another function, for the copies of its values.
    pub(super) fn adopt(&mut self, other: &Self, copy: impl Fn(Value) -> Option<Value>) {
        self.0.extend(other.0.iter().filter_map(|(&value, &marks)| Some((copy(value)?, marks))));
    }

    fn promise(&mut self, result: Value, promise: Marks) {
        let marks = self.0.entry(result).or_default();
        *marks = marks.with(promise);
    }

    #[inline]
    pub(super) fn of(&self, result: Value) -> Option<Marks> {
        self.0.get(&result).copied()
    }
}
