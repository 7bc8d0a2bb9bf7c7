//! The vector opcode tables. An operation's value is its encoding on eight bytes, with every
//! register field zero.
//!
//! The log of the lane's bytes is XORed into bits 22 and 23. A float operation has only bit 22 for
//! its precision, so it is listed with bit 23 inverted. One that knows no lanes takes bytes.

use crate::target::aarch64::opcode::opcodes;

opcodes! {
    /// Those that change the width of lanes take the arrangement of the narrow side. On sixteen
    /// bytes, a narrowing one fills the upper half of its result and keeps the lower.
    VectorUnaryOp {
        Abs = 0x0e20_b800, Neg = 0x2e20_b800, Mvn = 0x2e20_5800, Cnt = 0x0e20_5800,
        Rev16 = 0x0e20_1800, Rev32 = 0x2e20_0800, Rev64 = 0x0e20_0800,
        CmeqZero = 0x0e20_9800, CmgtZero = 0x0e20_8800, CmgeZero = 0x2e20_8800,
        CmltZero = 0x0e20_a800, CmleZero = 0x2e20_9800,
        Saddlp = 0x0e20_2800, Uaddlp = 0x2e20_2800, Sadalp = 0x0e20_6800, Uadalp = 0x2e20_6800,
        Addv = 0x0e31_b800, Uminv = 0x2e31_a800,
        Xtn = 0x0e21_2800, Sqxtn = 0x0e21_4800, Uqxtn = 0x2e21_4800, Sqxtun = 0x2e21_2800,
        Fabs = 0x0e20_f800, Fneg = 0x2e20_f800, Fsqrt = 0x2e21_f800,
        Frintn = 0x0ea1_8800, Frintm = 0x0ea1_9800, Frintp = 0x0e21_8800, Frintz = 0x0e21_9800,
        Fcvtzs = 0x0e21_b800, Fcvtzu = 0x2e21_b800, Scvtf = 0x0ea1_d800, Ucvtf = 0x2ea1_d800,
        FcmeqZero = 0x0e20_d800, FcmgtZero = 0x0e20_c800, FcmgeZero = 0x2e20_c800,
        FcmltZero = 0x0e20_e800, FcmleZero = 0x2e20_d800,
        Fcvtn = 0x0ee1_6800, Fcvtl = 0x0ee1_7800,
    }
    VectorBinaryOp {
        Add = 0x0e20_8400, Sub = 0x2e20_8400, Mul = 0x0e20_9c00,
        Sqadd = 0x0e20_0c00, Uqadd = 0x2e20_0c00, Sqsub = 0x0e20_2c00, Uqsub = 0x2e20_2c00,
        Smax = 0x0e20_6400, Umax = 0x2e20_6400, Smin = 0x0e20_6c00, Umin = 0x2e20_6c00,
        Cmeq = 0x2e20_8c00, Cmtst = 0x0e20_8c00,
        Cmgt = 0x0e20_3400, Cmge = 0x0e20_3c00, Cmhi = 0x2e20_3400, Cmhs = 0x2e20_3c00,
        Sshl = 0x0e20_4400, Ushl = 0x2e20_4400, Urhadd = 0x2e20_1400, Sqrdmulh = 0x2e20_b400,
        Sabd = 0x0e20_7400, Uabd = 0x2e20_7400, Addp = 0x0e20_bc00, Umaxp = 0x2e20_a400,
        And = 0x0e20_1c00, Bic = 0x0e60_1c00, Orr = 0x0ea0_1c00, Orn = 0x0ee0_1c00,
        Eor = 0x2e20_1c00, Tbl = 0x0e00_0000,
        Uzp1 = 0x0e00_1800, Trn1 = 0x0e00_2800, Zip1 = 0x0e00_3800,
        Uzp2 = 0x0e00_5800, Trn2 = 0x0e00_6800, Zip2 = 0x0e00_7800,
        Fadd = 0x0ea0_d400, Fsub = 0x0e20_d400, Fmul = 0x2ea0_dc00, Fdiv = 0x2ea0_fc00,
        Fmax = 0x0ea0_f400, Fmin = 0x0e20_f400,
        Fcmeq = 0x0ea0_e400, Fcmge = 0x2ea0_e400, Fcmgt = 0x2e20_e400,
        // These read their destination too.
        Mla = 0x0e20_9400, Mls = 0x2e20_9400, Fmla = 0x0ea0_cc00, Fmls = 0x0e20_cc00,
        Bsl = 0x2e60_1c00, Bit = 0x2ea0_1c00,
        Sdot = 0x0e80_9400, Udot = 0x2e80_9400, Usdot = 0x0e80_9c00,
    }
    /// In the signed form. Each takes the arrangement of the narrow side, and on sixteen bytes
    /// reads their upper half.
    LongOp {
        Addl = 0x0e20_0000, Addw = 0x0e20_1000, Subl = 0x0e20_2000, Subw = 0x0e20_3000,
        Mull = 0x0e20_c000, Mlal = 0x0e20_8000, Mlsl = 0x0e20_a000,
    }
    /// The second operand is one lane.
    ByLaneOp {
        Fmul = 0x0f00_9000, Fmla = 0x0f00_1000, Fmls = 0x0f00_5000,
    }
    /// By a constant, whose field also says how wide the lanes are.
    VectorShiftOp {
        Shl = 0x0f00_5400, Sli = 0x2f00_5400, Sshll = 0x0f00_a400, Ushll = 0x2f00_a400,
        Sshr = 0x0f00_0400, Ushr = 0x2f00_0400, Ssra = 0x0f00_1400, Usra = 0x2f00_1400,
    }
}
