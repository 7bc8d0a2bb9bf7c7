//! The opcode tables. An operation's value is its encoding with every operand field zero, in its
//! 32-bit form if it has two.

macro_rules! opcodes {
    ($($(#[$doc:meta])* $name:ident { $($op:ident = $bits:literal),* $(,)? })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(u32)]
        pub(crate) enum $name {
            $($op = $bits),*
        }

        #[cfg(test)]
        impl $name {
            pub const ALL: &[Self] = &[$(Self::$op),*];
        }
    )*};
}
pub(super) use opcodes;

opcodes! {
    /// In the form that takes a shifted register.
    AluOp {
        Add = 0x0b00_0000, Sub = 0x4b00_0000,
        And = 0x0a00_0000, Orr = 0x2a00_0000, Eor = 0x4a00_0000,
        Bic = 0x0a20_0000, Orn = 0x2a20_0000, Eon = 0x4a20_0000,
    }
    UnaryOp {
        Rbit = 0x5ac0_0000, Rev16 = 0x5ac0_0400, Rev = 0x5ac0_0800,
        Clz = 0x5ac0_1000, Cls = 0x5ac0_1400,
    }
    BinaryOp {
        Sbc = 0x5a00_0000, Udiv = 0x1ac0_0800, Sdiv = 0x1ac0_0c00,
        Lsl = 0x1ac0_2000, Lsr = 0x1ac0_2400, Asr = 0x1ac0_2800, Ror = 0x1ac0_2c00,
        Smulh = 0x9b40_7c00, Umulh = 0x9bc0_7c00,
    }
    MultiplyOp {
        Madd = 0x1b00_0000, Msub = 0x1b00_8000,
        Smaddl = 0x9b20_0000, Smsubl = 0x9b20_8000, Umaddl = 0x9ba0_0000, Umsubl = 0x9ba0_8000,
    }
    SelectOp {
        Csel = 0x1a80_0000, Csinc = 0x1a80_0400, Csinv = 0x5a80_0000, Csneg = 0x5a80_0400,
    }
    MoveOp {
        Movn = 0x1280_0000, Movz = 0x5280_0000, Movk = 0x7280_0000,
    }
    /// `Fcvt` makes a double of a single, and a single of a half or a double.
    /// The last three work on eight bytes.
    FloatUnaryOp {
        Fabs = 0x1e20_c000, Fneg = 0x1e21_4000, Fsqrt = 0x1e21_c000, Fcvt = 0x1e22_4000,
        Frintn = 0x1e24_4000, Frintp = 0x1e24_c000, Frintm = 0x1e25_4000, Frintz = 0x1e25_c000,
        Mvn = 0x2e20_5800, Cnt = 0x0e20_5800, Addv = 0x0e31_b800,
    }
    /// The last three work on eight bytes.
    FloatBinaryOp {
        Fmul = 0x1e20_0800, Fdiv = 0x1e20_1800, Fadd = 0x1e20_2800, Fsub = 0x1e20_3800,
        Fmax = 0x1e20_4800, Fmin = 0x1e20_5800,
        And = 0x0e20_1c00, Orr = 0x0ea0_1c00, Eor = 0x2e20_1c00,
    }
    FusedOp {
        Fmadd = 0x1f00_0000, Fmsub = 0x1f00_8000, Fnmadd = 0x1f20_0000, Fnmsub = 0x1f20_8000,
    }
    /// Between an integer register and a float register.
    ConvertOp {
        Fcvtzs = 0x1e38_0000, Fcvtzu = 0x1e39_0000, FmovToInt = 0x1e26_0000,
        Scvtf = 0x1e22_0000, Ucvtf = 0x1e23_0000, FmovToFloat = 0x1e27_0000,
    }
    Shift {
        Lsl = 0, Lsr = 1, Asr = 2, Ror = 3,
    }
    /// A condition on the flags. Its lowest bit inverts it.
    Cc {
        Eq = 0, Ne = 1, Hs = 2, Lo = 3, Mi = 4, Pl = 5, Vs = 6, Vc = 7,
        Hi = 8, Ls = 9, Ge = 10, Lt = 11, Gt = 12, Le = 13,
    }
}

impl AluOp {
    pub fn is_arithmetic(self) -> bool {
        matches!(self, Self::Add | Self::Sub)
    }
}

impl Cc {
    /// Flags, as the bits N, Z, C and V, under which the condition holds.
    pub fn flags_that_meet(self) -> u8 {
        use Cc::*;
        match self {
            Ne | Lo | Pl | Vc | Ls | Ge | Gt => 0b0000,
            Eq | Le => 0b0100,
            Hs | Hi => 0b0010,
            Mi | Lt => 0b1000,
            Vs => 0b0001,
        }
    }

    pub fn invert(self) -> Self {
        use Cc::*;
        [Ne, Eq, Lo, Hs, Pl, Mi, Vc, Vs, Ls, Hi, Lt, Ge, Le, Gt][self as usize]
    }
}
