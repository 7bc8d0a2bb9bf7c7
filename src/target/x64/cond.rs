//! Conditions on the flags.

use crate::mir::Condition;

/// The sixteen condition codes in the order of their encoding, and then the two conditions on
/// floats that read two flags. Each stands beside its inverse.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cond {
    O,
    No,
    B,
    Ae,
    E,
    Ne,
    Be,
    A,
    S,
    Ns,
    P,
    Np,
    L,
    Ge,
    Le,
    G,
    /// `E` and `Np`.
    OrderedE,
    /// `Ne` or `P`.
    UnorderedNe,
}

impl Cond {
    /// Whether one instruction can read the condition.
    pub(super) fn is_simple(self) -> bool {
        !matches!(self, Self::OrderedE | Self::UnorderedNe)
    }
}

impl Condition for Cond {
    fn invert(self) -> Self {
        use Cond::*;
        [No, O, Ae, B, Ne, E, A, Be, Ns, S, Np, P, Ge, L, G, Le, UnorderedNe, OrderedE]
            [self as usize]
    }
}
