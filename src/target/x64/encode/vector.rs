//! Vector instructions. One table names each, with its shape and the assembler's forms for it. Where
//! it lacks the instruction, those are of one that [`double`](super::double) makes into it.

use cranelift_assembler_x64 as asm;

use cranelift_assembler_x64::xmm::enc::XMM0;

use super::{Encoder, at};
use crate::mir::{Memory, Reg, Size};
use crate::target::x64::inst::Operand;
use crate::target::x64::vector::Vector;

/// Encodes the SSE form, or with AVX the VEX form.
macro_rules! either {
    ($e:ident, $sse:ident $sse_args:tt, $vex:ident $vex_args:tt) => {
        if $e.vex() { put!($e, $vex $vex_args) } else { put!($e, $sse $sse_args) }
    };
}

/// Encodes an instruction of the given shape. Without AVX, `dst` is `a`.
macro_rules! shaped {
    (commutative $($rest:tt)*) => { shaped!(binary $($rest)*) };
    (binary [$e:ident $dst:ident $a:ident $b:ident $imm:ident] $sse:ident $vex:ident) => {{
        let b = $e.xmm_mem($b, 16);
        either!($e, $sse($dst, b), $vex($dst, $a, b))
    }};
    (binary_imm [$e:ident $dst:ident $a:ident $b:ident $imm:ident] $sse:ident $vex:ident) => {{
        let b = $e.xmm_mem($b, 16);
        either!($e, $sse($dst, b, $imm), $vex($dst, $a, b, $imm))
    }};
    (ternary $($rest:tt)*) => { shaped!(three_operands $($rest)*) };
    (three_operands [$e:ident $dst:ident $a:ident $b:ident $imm:ident] $form:ident) => {{
        let b = $e.xmm_mem($b, 16);
        put!($e, $form($dst, $a, b))
    }};
    (of_halves [$e:ident $dst:ident $a:ident $b:ident $imm:ident] $form:ident) => {
        put!($e, $form($dst, $a, register($b), $imm))
    };
    (fused [$e:ident $dst:ident $a:ident $b:ident $exchanged:ident] $onto_addend:ident $onto_factor:ident) => {{
        let b = $e.xmm_mem($b, 16);
        match $exchanged {
            0 => put!($e, $onto_addend($dst, $a, b)),
            _ => put!($e, $onto_factor($dst, $a, b)),
        }
    }};
    (of_registers [$e:ident $dst:ident $a:ident $b:ident $imm:ident] $sse:ident $vex:ident) => {
        either!($e, $sse($dst, register($b)), $vex($dst, $a, register($b)))
    };
    (blend [$e:ident $dst:ident $a:ident $b:ident $mask:ident] $sse:ident $vex:ident) => {
        either!($e, $sse($dst, register($b), XMM0), $vex($dst, $a, register($b), $mask))
    };
    (insert_float [$e:ident $dst:ident $a:ident $b:ident $imm:ident] $sse:ident $vex:ident) => {{
        let b = $e.xmm_mem($b, 4);
        either!($e, $sse($dst, b, $imm), $vex($dst, $a, b, $imm))
    }};
    (insert [$e:ident $dst:ident $a:ident $b:ident $imm:ident] $sse:ident $vex:ident) => {{
        let b = $e.gpr_mem($b);
        either!($e, $sse($dst, b, $imm), $vex($dst, $a, b, $imm))
    }};
    (shift [$e:ident $dst:ident $a:ident $b:ident $imm:ident] $by_reg:ident $by_imm:ident) => {
        match $b {
            Operand::Imm(count) => put!($e, $by_imm($dst, $a, count as u8)),
            _ => put!($e, $by_reg($dst, $a, register($b))),
        }
    };
    (shift [$e:ident $dst:ident $a:ident $b:ident $imm:ident] $sse:ident $vex:ident $sse_imm:ident $vex_imm:ident) => {
        match $b {
            Operand::Imm(n) => either!($e, $sse_imm($dst, n as u8), $vex_imm($dst, $a, n as u8)),
            _ => either!($e, $sse($dst, register($b)), $vex($dst, $a, register($b))),
        }
    };
    // The number is how many bytes it reads.
    (unary [$e:ident $dst:ident $a:ident $b:ident $imm:ident] $form:ident $len:literal) => {{
        let b = $e.xmm_mem($b, $len);
        put!($e, $form($dst, b))
    }};
    (unary [$e:ident $dst:ident $a:ident $b:ident $imm:ident] $sse:ident $vex:ident $len:literal) => {{
        let b = $e.xmm_mem($b, $len);
        either!($e, $sse($dst, b), $vex($dst, b))
    }};
    (unary_imm [$e:ident $dst:ident $a:ident $b:ident $imm:ident] $sse:ident $vex:ident) => {{
        let b = $e.xmm_mem($b, 16);
        either!($e, $sse($dst, b, $imm), $vex($dst, b, $imm))
    }};
    (of_memory [$e:ident $dst:ident $a:ident $b:ident $imm:ident] $form:ident) => {
        match $e.xmm_mem($b, 4) {
            asm::XmmMem::Mem(b) => put!($e, $form($dst, b)),
            asm::XmmMem::Xmm(_) => unreachable!("`{}` reads memory", stringify!($form)),
        }
    };
    (top_bits [$e:ident $dst:ident $a:ident $b:ident $imm:ident] $sse:ident $vex:ident) => {
        either!($e, $sse($dst, register($b)), $vex($dst, register($b)))
    };
    (extract [$e:ident $dst:ident $a:ident $b:ident $imm:ident] $sse:ident $vex:ident) => {
        either!($e, $sse($dst, register($b), $imm), $vex($dst, register($b), $imm))
    };
}

macro_rules! table {
    ($($shape:ident { $($op:ident $($form:ident)+ $($len:literal)?,)+ })+) => {
        /// A vector operation, by its name in Intel's manual.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Simd { $($($op,)+)+ }

        #[derive(PartialEq)]
        #[allow(non_camel_case_types, reason = "the names are those of the macro's arms")]
        pub(super) enum Shape { $($shape,)+ }

        impl Simd {
            #[cfg(test)]
            pub(super) const ALL: &[Self] = &[$($(Self::$op,)+)+];

            pub(super) fn shape(self) -> Shape {
                match self { $($(Self::$op)|+ => Shape::$shape,)+ }
            }
        }

        impl Encoder<'_> {
            pub(super) fn listed(&mut self, op: Simd, dst: Reg, a: Reg, b: Operand, imm: u8) {
                let (e, dst, a) = (self, dst.encoding(), a.encoding());
                match op {
                    $($(Simd::$op => shaped!($shape [e dst a b imm] $($form)+ $($len)?),)+)+
                }
            }
        }
    };
}

table! {
    commutative {
        Paddb paddb_a vpaddb_b, Paddw paddw_a vpaddw_b, Paddd paddd_a vpaddd_b,
        Paddq paddq_a vpaddq_b, Paddsb paddsb_a vpaddsb_b, Paddsw paddsw_a vpaddsw_b,
        Paddusb paddusb_a vpaddusb_b, Paddusw paddusw_a vpaddusw_b, Pavgb pavgb_a vpavgb_b,
        Pavgw pavgw_a vpavgw_b, Pmullw pmullw_a vpmullw_b, Pmulld pmulld_a vpmulld_b,
        Pmulhw pmulhw_a vpmulhw_b, Pmulhuw pmulhuw_a vpmulhuw_b, Pmulhrsw pmulhrsw_a vpmulhrsw_b,
        Pmuldq pmuldq_a vpmuldq_b, Pmuludq pmuludq_a vpmuludq_b, Pmaddwd pmaddwd_a vpmaddwd_b,
        Pminsb pminsb_a vpminsb_b, Pminsw pminsw_a vpminsw_b, Pminsd pminsd_a vpminsd_b,
        Pminub pminub_a vpminub_b, Pminuw pminuw_a vpminuw_b, Pminud pminud_a vpminud_b,
        Pmaxsb pmaxsb_a vpmaxsb_b, Pmaxsw pmaxsw_a vpmaxsw_b, Pmaxsd pmaxsd_a vpmaxsd_b,
        Pmaxub pmaxub_a vpmaxub_b, Pmaxuw pmaxuw_a vpmaxuw_b, Pmaxud pmaxud_a vpmaxud_b,
        Pcmpeqb pcmpeqb_a vpcmpeqb_b, Pcmpeqw pcmpeqw_a vpcmpeqw_b, Pcmpeqd pcmpeqd_a vpcmpeqd_b,
        Pcmpeqq pcmpeqq_a vpcmpeqq_b, Pand pand_a vpand_b, Por por_a vpor_b, Pxor pxor_a vpxor_b,
        Andps andps_a vandps_b, Orps orps_a vorps_b, Xorps xorps_a vxorps_b, Addps addps_a vaddps_b,
        Addpd addpd_a vaddpd_b, Mulps mulps_a vmulps_b, Mulpd mulpd_a vmulpd_b,
        Psadbw psubb_a vpsubb_b,
    }
    binary {
        Psubb psubb_a vpsubb_b, Psubw psubw_a vpsubw_b, Psubd psubd_a vpsubd_b,
        Psubq psubq_a vpsubq_b, Psubsb psubsb_a vpsubsb_b, Psubsw psubsw_a vpsubsw_b,
        Psubusb psubusb_a vpsubusb_b, Psubusw psubusw_a vpsubusw_b, Phaddw phaddw_a vphaddw_b,
        Phaddd phaddd_a vphaddd_b, Pmaddubsw pmaddubsw_a vpmaddubsw_b, Pcmpgtb pcmpgtb_a vpcmpgtb_b,
        Pcmpgtw pcmpgtw_a vpcmpgtw_b, Pcmpgtd pcmpgtd_a vpcmpgtd_b, Pcmpgtq pcmpgtq_a vpcmpgtq_b,
        Pandn pandn_a vpandn_b, Andnps andnps_a vandnps_b, Subps subps_a vsubps_b,
        Subpd subpd_a vsubpd_b, Divps divps_a vdivps_b, Divpd divpd_a vdivpd_b,
        Minps minps_a vminps_b, Minpd minpd_a vminpd_b, Maxps maxps_a vmaxps_b,
        Maxpd maxpd_a vmaxpd_b, Packsswb packsswb_a vpacksswb_b, Packssdw packssdw_a vpackssdw_b,
        Packuswb packuswb_a vpackuswb_b, Packusdw packusdw_a vpackusdw_b,
        Punpcklbw punpcklbw_a vpunpcklbw_b, Punpcklwd punpcklwd_a vpunpcklwd_b,
        Punpckldq punpckldq_a vpunpckldq_b, Punpcklqdq punpcklqdq_a vpunpcklqdq_b,
        Punpckhbw punpckhbw_a vpunpckhbw_b, Punpckhwd punpckhwd_a vpunpckhwd_b,
        Punpckhdq punpckhdq_a vpunpckhdq_b, Punpckhqdq punpckhqdq_a vpunpckhqdq_b,
        Pshufb pshufb_a vpshufb_b,
    }
    binary_imm {
        Cmpps cmpps_a vcmpps_b, Cmppd cmppd_a vcmppd_b, Shufps shufps_a vshufps_b,
        Palignr palignr_a vpalignr_b,
        Pblendw pblendw_rmi vpblendw_rvmi,
    }
    of_halves { Inserti128 vpalignr_b, }
    three_operands { Pmullq vpmullq_c, }
    of_registers {
        Movss movss_a_r vmovss_b, Movsd movsd_a_r vmovsd_b, Movlhps movlhps_rm vmovlhps_rvm,
    }
    insert_float { Insertps insertps_a vinsertps_b, }
    insert {
        Pinsrb pinsrb_a vpinsrb_b, Pinsrw pinsrw_a vpinsrw_b, Pinsrd pinsrd_a vpinsrd_b,
        Pinsrq pinsrq_a vpinsrq_b,
    }
    shift {
        Psllw psllw_a vpsllw_c psllw_b vpsllw_d, Pslld pslld_a vpslld_c pslld_b vpslld_d,
        Psllq psllq_a vpsllq_c psllq_b vpsllq_d, Psrlw psrlw_a vpsrlw_c psrlw_b vpsrlw_d,
        Psrld psrld_a vpsrld_c psrld_b vpsrld_d, Psrlq psrlq_a vpsrlq_c psrlq_b vpsrlq_d,
        Psraw psraw_a vpsraw_c psraw_b vpsraw_d, Psrad psrad_a vpsrad_c psrad_b vpsrad_d,
        Psraq vpsraq_g vpsraq_f,
    }
    unary {
        Pabsb pabsb_a vpabsb_a 16, Pabsw pabsw_a vpabsw_a 16, Pabsd pabsd_a vpabsd_a 16,
        Cvtdq2ps cvtdq2ps_a vcvtdq2ps_a 16, Cvttps2dq cvttps2dq_a vcvttps2dq_a 16,
        Cvttpd2dq cvttpd2dq_a vcvttpd2dq_a 16, Cvtpd2ps cvtpd2ps_a vcvtpd2ps_a 16,
        Cvtdq2pd cvtdq2pd_a vcvtdq2pd_a 8, Cvtps2pd cvtps2pd_a vcvtps2pd_a 8,
        Movddup movddup_a vmovddup_a 8, Pmovsxbw pmovsxbw_a vpmovsxbw_a 8,
        Pmovsxwd pmovsxwd_a vpmovsxwd_a 8, Pmovsxdq pmovsxdq_a vpmovsxdq_a 8,
        Pmovzxbw pmovzxbw_a vpmovzxbw_a 8, Pmovzxwd pmovzxwd_a vpmovzxwd_a 8,
        Pmovzxdq pmovzxdq_a vpmovzxdq_a 8, Pmovsxbd pmovsxbd_a vpmovsxbd_a 4,
        Pmovsxwq pmovsxwq_a vpmovsxwq_a 4, Pmovzxbd pmovzxbd_a vpmovzxbd_a 4,
        Pmovzxwq pmovzxwq_a vpmovzxwq_a 4,
        Sqrtps sqrtps_a vsqrtps_b 16, Sqrtpd sqrtpd_a vsqrtpd_b 16,
        Pabsq vpabsq_c 16, Popcntb vpopcntb_a 16, Cvtudq2ps vcvtudq2ps_a 16,
        Pbroadcastb vpbroadcastb_a 1, Pbroadcastw vpbroadcastw_a 2,
        Pbroadcastd vpbroadcastd_a 4, Pbroadcastq vpbroadcastq_a 8,
    }
    unary_imm {
        Pshufd pshufd_a vpshufd_a, Pshuflw pshuflw_a vpshuflw_a, Pshufhw pshufhw_a vpshufhw_a,
        Roundps roundps_rmi vroundps_rmi, Roundpd roundpd_rmi vroundpd_rmi,
        Permq roundps_rmi vroundps_rmi, Extracti128 roundps_rmi vroundps_rmi,
    }
    of_memory { Broadcastss vbroadcastss_a_m, }
    top_bits {
        Pmovmskb pmovmskb_rm vpmovmskb_rm, Movmskps movmskps_rm vmovmskps_rm,
        Movmskpd movmskpd_rm vmovmskpd_rm,
    }
    extract {
        Pextrb pextrb_a vpextrb_a, Pextrw pextrw_a vpextrw_a, Pextrd pextrd_a vpextrd_a,
        Pextrq pextrq_a vpextrq_a,
    }
    fused {
        Fmaddps vfmadd231ps_a vfmadd213ps_a, Fmaddpd vfmadd231pd_a vfmadd213pd_a,
        Fmsubps vfmsub231ps_a vfmsub213ps_a, Fmsubpd vfmsub231pd_a vfmsub213pd_a,
        Fnmaddps vfnmadd231ps_a vfnmadd213ps_a, Fnmaddpd vfnmadd231pd_a vfnmadd213pd_a,
        Fnmsubps vfnmsub231ps_a vfnmsub213ps_a, Fnmsubpd vfnmsub231pd_a vfnmsub213pd_a,
    }
    ternary { Permi2b vpermi2b_a, Dpbusd vpdpbusd_a, DpbusdEvex vpdpbusd_b, }
    blend {
        Pblendvb pblendvb_rm vpblendvb_rvmr, Blendvps blendvps_rm0 vblendvps_rvmr,
        Blendvpd blendvpd_rm0 vblendvpd_rvmr,
    }
}

impl Simd {
    pub fn commutes(self) -> bool {
        self.shape() == Shape::commutative
    }

    pub fn is_fused(self) -> bool {
        self.shape() == Shape::fused
    }

    /// Whether its last operand may be 16 bytes of memory.
    pub fn reads_whole_operand(self) -> bool {
        matches!(
            self.shape(),
            Shape::commutative | Shape::binary | Shape::binary_imm | Shape::fused
        )
    }
}

fn register(operand: Operand) -> u8 {
    match operand {
        Operand::Reg(reg) => reg.encoding(),
        _ => unreachable!("{operand:?} stands where only a register may"),
    }
}

impl Encoder<'_> {
    pub(super) fn vector(&mut self, inst: Vector) {
        match inst {
            Vector::Unary { op, dst, src, imm } => self.simd(op, dst, dst, src, imm),
            Vector::Binary { op, dst, a, b, imm, .. } => self.simd(op, dst, a, b, imm),
            Vector::Ternary { op, exchanged, dst, b, c, .. } => {
                self.simd(op, dst, b, c, exchanged.into())
            }
            Vector::Blend { op, dst, a, b, mask, .. } => {
                self.simd(op, dst, a, Operand::Reg(b), mask.encoding())
            }
            Vector::Constant { dst, bytes } => {
                self.vector_constant(dst, u128::from_le_bytes(bytes))
            }
            Vector::Test { src } => {
                let src = src.encoding();
                either!(self, ptest_rm(src, src), vptest_rm(src, src))
            }
            Vector::StoreLane { mem, src, lane } => self.store_lane(mem, src.encoding(), lane),
        }
    }

    fn vector_constant(&mut self, dst: Reg, bytes: u128) {
        // A load of a scalar clears the rest of the register.
        let size = match bytes.leading_zeros() {
            128 => return self.listed(Simd::Xorps, dst, dst, Operand::Reg(dst), 0),
            _ if bytes == u128::MAX => {
                return self.simd(Simd::Pcmpeqd, dst, dst, Operand::Reg(dst), 0);
            }
            _ if self.is_double => Size::S256,
            96.. => Size::S32,
            64.. => Size::S64,
            _ => Size::S128,
        };
        let literal = self.asm.constant(bytes, size.bytes() as usize);
        self.load_float(size, dst.encoding(), at(literal));
    }

    fn store_lane(&mut self, mem: Memory, src: u8, lane: u8) {
        let to = self.amode(mem);
        if self.vex() {
            sized!(self, mem.size, [vpextrb_a vpextrw_b vpextrd_a vpextrq_a](to, src, lane));
        } else {
            sized!(self, mem.size, [pextrb_a pextrw_b pextrd_a pextrq_a](to, src, lane));
        }
    }
}
