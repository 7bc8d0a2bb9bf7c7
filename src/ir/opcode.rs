//! The operations, under CLIF's names. The loads and stores of every width are one each.

use std::fmt;

/// Hands `$then!` the opcodes that mean just what CLIF's of the same name do, grouped by what they
/// do besides giving a result.
macro_rules! with_opcodes {
    ($then:ident) => {
        $then! {
            PURE:
                Iconst F16const F32const F64const F128const Vconst StackAddr FuncAddr SymbolValue
                TlsValue Icmp Fcmp Select SelectSpectreGuard Bitselect Bmask Isub Ineg Iabs Bnot
                Ishl Ushr Sshr Rotl Rotr Bitrev Bswap Clz Cls Ctz Popcnt Fadd Fsub Fmul Fdiv Fmin
                Fmax Fcopysign Sqrt Fneg Fabs Ceil Floor Trunc Nearest Fma Uextend Sextend Ireduce
                Bitcast Iconcat Fpromote Fdemote FcvtToUintSat FcvtToSintSat FcvtFromUint
                FcvtFromSint Splat Swizzle Shuffle Insertlane Extractlane ScalarToVector VanyTrue
                VallTrue VhighBits AvgRound UaddSat SaddSat UsubSat SsubSat SqmulRoundSat Snarrow
                Unarrow Uunarrow SwidenLow SwidenHigh UwidenLow UwidenHigh IaddPairwise Fvdemote
                FvpromoteLow X86Pshufb X86Pmulhrsw X86Pmaddubsw X86Cvtt2dq Blendv;
            COMMUTES: Iadd Imul Umulhi Smulhi Band Bor Bxor Smin Umin Smax Umax;
            PAIR: Isplit UsubOverflow SsubOverflow UaddOverflowCin SaddOverflowCin UsubOverflowBin
                SsubOverflowBin;
            PAIR | COMMUTES: UaddOverflow SaddOverflow UmulOverflow SmulOverflow;
            PINNED: GetFramePointer GetStackPointer GetReturnAddress GetExceptionHandlerAddress;
            TRAPS: Udiv Sdiv Urem Srem FcvtToUint FcvtToSint UaddOverflowTrap Trapz Trapnz;
            LOADS: Load;
            STORES: Store;
            ORDERS: Fence GetPinnedReg SetPinnedReg SequencePoint;
            ORDERS | LOADS: AtomicLoad;
            ORDERS | STORES: AtomicStore;
            ORDERS | LOADS | STORES: AtomicRmw AtomicCas Debugtrap;
            CALLS: Call CallIndirect;
            CALLS | ENDS: ReturnCall ReturnCallIndirect;
            CALLS | ENDS | BRANCHES: TryCall TryCallIndirect;
            ENDS: Return;
            ENDS | TRAPS: Trap;
            ENDS | BRANCHES: Jump Brif BrTable;
        }
    };
}
pub(crate) use with_opcodes;

const PURE: u16 = 0;
/// Its two operands may change places.
const COMMUTES: u16 = 1 << 0;
/// It has two results.
const PAIR: u16 = 1 << 1;
/// It has no effect, but what it gives depends on where it stands.
const PINNED: u16 = 1 << 2;
/// Whether it traps follows from its operands. A fault in memory is not counted.
const TRAPS: u16 = 1 << 3;
const LOADS: u16 = 1 << 4;
const STORES: u16 = 1 << 5;
/// No access to memory moves past it.
const ORDERS: u16 = 1 << 6;
const CALLS: u16 = 1 << 7;
const ENDS: u16 = 1 << 8;
const BRANCHES: u16 = 1 << 9;

macro_rules! define {
    ($($($property:ident)|+: $($name:ident)*;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub(crate) enum Opcode {
            /// That of what is no instruction: a parameter, or a further result.
            Nop,
            /// CLIF has the arguments `ret` and `exn` for this.
            Arrival,
            /// Not every version of CLIF has it.
            InterruptPoll,
            // Only the vectorizer makes the rest of these. `spelling` says in CLIF what each computes.
            /// The sums of neighbouring lanes, each extended to twice its width.
            SaddPairs,
            UaddPairs,
            /// The sums of neighbouring products of signed 16-bit lanes, in 32 bits.
            DotPairs,
            /// The sums of eight neighbouring distances of unsigned bytes, in 64 bits.
            SumDistances,
            /// The products of the extended low halves of 64-bit lanes.
            SmulHalves,
            UmulHalves,
            /// The low half of each lane of two vectors.
            Truncate,
            /// Half of the lanes as doubles, and the lanes of two vectors as singles.
            PromoteLow,
            PromoteHigh,
            Demote,
            /// Between vectors of 128 bits and of 256.
            Concat,
            LowHalf,
            HighHalf,
            $($($name,)*)*
        }

        impl Opcode {
            pub const ALL: &[Self] = &[
                Self::Nop, Self::Arrival, Self::InterruptPoll, Self::SaddPairs, Self::UaddPairs,
                Self::DotPairs, Self::SumDistances, Self::SmulHalves, Self::UmulHalves,
                Self::Truncate, Self::PromoteLow, Self::PromoteHigh, Self::Demote, Self::Concat,
                Self::LowHalf, Self::HighHalf, $($(Self::$name,)*)*
            ];

            const fn listed_properties(self) -> u16 {
                match self {
                    Self::Nop | Self::Arrival => PINNED,
                    Self::InterruptPoll => CALLS,
                    $($(Self::$name)|* => $($property)|+,)*
                    _ => PURE,
                }
            }
        }
    };
}
with_opcodes!(define);

const PROPERTIES: [u16; 256] = {
    let (mut table, mut index) = ([0; 256], 0);
    while index < Opcode::ALL.len() {
        table[index] = Opcode::ALL[index].listed_properties();
        index += 1;
    }
    table
};

impl Opcode {
    #[inline]
    fn has(self, properties: u16) -> bool {
        PROPERTIES[self as usize] & properties != 0
    }

    /// Whether its one result follows from its operands, and it does nothing else.
    #[inline]
    pub fn is_pure(self) -> bool {
        !self.has(!COMMUTES)
    }

    #[inline]
    pub fn commutes(self) -> bool {
        self.has(COMMUTES)
    }

    #[inline]
    pub fn has_two_results(self) -> bool {
        self.has(PAIR)
    }

    /// Whether it traps for some operands. A fault in memory is not counted.
    #[inline]
    pub fn can_trap(self) -> bool {
        self.has(TRAPS)
    }

    #[inline]
    pub fn can_load(self) -> bool {
        self.has(LOADS)
    }

    #[inline]
    pub fn can_store(self) -> bool {
        self.has(STORES)
    }

    /// Whether it may change memory, or order accesses to it.
    #[inline]
    pub fn writes(self) -> bool {
        self.has(STORES | ORDERS | CALLS)
    }

    /// Whether it must run even if nobody reads its results. A load that may fault must too.
    #[inline]
    pub fn has_effect(self) -> bool {
        self.has(TRAPS | STORES | ORDERS | CALLS | ENDS)
    }

    #[inline]
    pub fn is_call(self) -> bool {
        self.has(CALLS)
    }

    #[inline]
    pub fn is_terminator(self) -> bool {
        self.has(ENDS)
    }

    #[inline]
    pub fn is_branch(self) -> bool {
        self.has(BRANCHES)
    }
}

/// As CLIF spells it.
impl fmt::Display for Opcode {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (position, letter) in format!("{self:?}").char_indices() {
            let gap = if position > 0 && letter.is_uppercase() { "_" } else { "" };
            write!(f, "{gap}{}", letter.to_ascii_lowercase())?;
        }
        Ok(())
    }
}
