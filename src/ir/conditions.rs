//! The conditions of `icmp` and `fcmp`.

use std::cmp::Ordering;

use super::{Extension, Opcode};

/// The outcomes of comparing two values. A condition is the set of those for which it holds.
const LESS: u8 = 1;
const EQUAL: u8 = 2;
const GREATER: u8 = 4;
/// For floats, the fourth outcome. For integers, that the order is the signed one.
const UNORDERED: u8 = 8;
const SIGNED: u8 = 8;

fn outcome(order: Ordering) -> u8 {
    [LESS, EQUAL, GREATER][(order as i8 + 1) as usize]
}

macro_rules! conditions {
    ($name:ident { $($variant:ident = $text:literal $outcomes:expr,)* }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(u8)]
        pub(crate) enum $name {
            $($variant = $outcomes,)*
        }

        impl $name {
            #[cfg(test)]
            #[allow(dead_code, reason = "not every kind of condition has a test that needs it")]
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            fn of(outcomes: u8) -> Self {
                match outcomes {
                    $(_ if outcomes == Self::$variant as u8 => Self::$variant,)*
                    _ => unreachable!("no condition has these outcomes"),
                }
            }

            /// The condition that gives the same answer when the operands change places.
            pub fn swap_args(self) -> Self {
                let set = self as u8;
                Self::of(set & !(LESS | GREATER) | (set & LESS) << 2 | (set & GREATER) >> 2)
            }

            /// As CLIF spells it.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)*
                }
            }
        }
    };
}

conditions!(IntCC {
    Equal = "eq" EQUAL,
    NotEqual = "ne" LESS | GREATER,
    SignedLessThan = "slt" SIGNED | LESS,
    SignedLessThanOrEqual = "sle" SIGNED | LESS | EQUAL,
    SignedGreaterThan = "sgt" SIGNED | GREATER,
    SignedGreaterThanOrEqual = "sge" SIGNED | GREATER | EQUAL,
    UnsignedLessThan = "ult" LESS,
    UnsignedLessThanOrEqual = "ule" LESS | EQUAL,
    UnsignedGreaterThan = "ugt" GREATER,
    UnsignedGreaterThanOrEqual = "uge" GREATER | EQUAL,
});

conditions!(FloatCC {
    Ordered = "ord" LESS | EQUAL | GREATER,
    Unordered = "uno" UNORDERED,
    Equal = "eq" EQUAL,
    NotEqual = "ne" UNORDERED | LESS | GREATER,
    OrderedNotEqual = "one" LESS | GREATER,
    UnorderedOrEqual = "ueq" UNORDERED | EQUAL,
    LessThan = "lt" LESS,
    LessThanOrEqual = "le" LESS | EQUAL,
    GreaterThan = "gt" GREATER,
    GreaterThanOrEqual = "ge" GREATER | EQUAL,
    UnorderedOrLessThan = "ult" UNORDERED | LESS,
    UnorderedOrLessThanOrEqual = "ule" UNORDERED | LESS | EQUAL,
    UnorderedOrGreaterThan = "ugt" UNORDERED | GREATER,
    UnorderedOrGreaterThanOrEqual = "uge" UNORDERED | GREATER | EQUAL,
});

impl IntCC {
    /// The answer for two constants of one type. Sign-extended as they are, they keep both orders.
    pub fn holds(self, a: i64, b: i64) -> bool {
        let order = if self as u8 & SIGNED != 0 { a.cmp(&b) } else { (a as u64).cmp(&(b as u64)) };
        self as u8 & outcome(order) != 0
    }

    /// The condition that holds exactly when this one does not.
    pub fn complement(self) -> Self {
        Self::of(self as u8 ^ (LESS | EQUAL | GREATER))
    }

    /// How it reads its operands. An equality is taken as unsigned.
    pub fn order(self) -> Extension {
        if self as u8 & SIGNED != 0 { Extension::Sign } else { Extension::Zero }
    }

    /// The operation that gives the first operand if the condition holds, and otherwise the second.
    pub fn extreme(self) -> Option<Opcode> {
        Some(match self {
            Self::Equal | Self::NotEqual => return None,
            Self::SignedLessThan | Self::SignedLessThanOrEqual => Opcode::Smin,
            Self::SignedGreaterThan | Self::SignedGreaterThanOrEqual => Opcode::Smax,
            Self::UnsignedLessThan | Self::UnsignedLessThanOrEqual => Opcode::Umin,
            Self::UnsignedGreaterThan | Self::UnsignedGreaterThanOrEqual => Opcode::Umax,
        })
    }

    /// The same in the unsigned order.
    pub fn unsigned(self) -> Self {
        Self::of(self as u8 & !SIGNED)
    }

    /// The same in the signed order.
    pub fn signed(self) -> Self {
        if self == self.swap_args() { self } else { Self::of(self as u8 | SIGNED) }
    }
}

impl FloatCC {
    pub fn holds(self, a: f64, b: f64) -> bool {
        self as u8 & a.partial_cmp(&b).map_or(UNORDERED, outcome) != 0
    }

    /// The condition that holds exactly when this one does not.
    pub fn complement(self) -> Self {
        Self::of(self as u8 ^ (UNORDERED | LESS | EQUAL | GREATER))
    }
}
