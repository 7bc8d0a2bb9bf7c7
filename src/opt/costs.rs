//! What the passes know of a target. But for [`VectorUnit`], a wrong answer costs only speed.

use crate::analysis::address::Shape;
use crate::ir::Type;

pub(crate) trait Costs {
    fn abilities(&self) -> Abilities;

    /// Whether a load or store of this type has the addressing mode.
    fn encodes(&self, shape: Shape, ty: Type) -> bool;

    /// Whether an access can add this much to its own base register afterwards.
    fn steps_after_access(&self, stride: i64) -> bool;

    /// How many integer or float registers can hold a value, across a call if `calls`.
    fn registers(&self, float: bool, calls: bool) -> i64;

    fn vector_unit(&self) -> VectorUnit;
}

/// What a target's vectors can do. Unlike the other answers, these must be right: the vectorizer makes
/// only what they promise a rule for.
#[derive(Clone, Copy)]
pub(crate) struct VectorUnit {
    /// The size of the longest vector: 16 or 32.
    pub bytes: u32,
    /// A load can extend its lanes to twice or four times their width.
    pub widens_loads: bool,
    /// It has `DotPairs`, `SumDistances` and `UmulHalves`, but no arithmetic that widens otherwise.
    /// Such a unit narrows best by saturating, and has no minimum of floats that CLIF would accept.
    pub has_even_products: bool,
    /// It has `SmulHalves`.
    pub has_signed_halves: bool,
    /// It can multiply and shift bytes.
    pub computes_on_bytes: bool,
    /// It can add four products of bytes to a lane of 32 bits.
    pub dots_bytes: bool,
    /// `Swizzle` is one instruction. In 256 bits, each half looks up its own bytes.
    pub permutes_bytes: bool,
    pub fuses_products: bool,
}

/// What one instruction can do.
#[derive(Clone, Copy)]
pub(crate) struct Abilities {
    /// An add, a multiply or a shift can extend an operand.
    pub extends_operands: bool,
    /// An add can shift an operand left by this much.
    pub longest_scale: u8,
    /// A product by 3, 5 or 9 is worth keeping apart from a shift, which an address then takes in.
    pub splits_products: bool,
    /// A shift or a subtraction writes over its operand.
    pub overwrites_operands: bool,
    /// It can load or store two neighbours.
    pub pairs_accesses: bool,
    /// It can choose between two floats.
    pub selects_floats: bool,
    /// A branch can test a register against zero.
    pub branches_on_zero: bool,
}
