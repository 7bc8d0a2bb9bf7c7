//! Integer instructions, each in its shortest form.

use cranelift_assembler_x64 as asm;

use cranelift_assembler_x64::gpr::enc::{RAX, RCX, RDX};
use regalloc2::RegClass;

use super::{Encoder, at};
use crate::analysis::address::Index;
use crate::ir::TrapCode;
use crate::mir::{Base, Condition, Memory, Reg, Size};
use crate::target::x64::Cond;
use crate::target::x64::inst::{AluOp, Operand, ScanOp, ShiftOp, UnaryOp};

/// Encodes an operation of two operands, given its forms by size: into a register, into a register
/// or memory, with an immediate, and with a one-byte immediate.
macro_rules! binary {
    ($encoder:ident, $size:ident, $a:ident, $b:ident, $rm:tt $mr:tt
     [$ib:ident $iw:ident $il:ident $iq:ident] [$short_l:ident $short_q:ident]) => {
        match ($a, $b) {
            (Operand::Reg(a), Operand::Mem(mem)) => {
                assert_eq!(mem.size, $size, "an instruction reads just the bytes of its load");
                let b = $encoder.amode(mem);
                sized!($encoder, $size, $rm(a.encoding(), b))
            }
            (a, Operand::Reg(b)) => {
                let a = $encoder.gpr_mem(a);
                sized!($encoder, $size, $mr(a, b.encoding()))
            }
            (a, Operand::Imm(imm)) => {
                let a = $encoder.gpr_mem(a);
                match ($size, i8::try_from(imm)) {
                    (Size::S8, _) => put!($encoder, $ib(a, imm as u8)),
                    (Size::S16, _) => put!($encoder, $iw(a, imm as u16)),
                    (Size::S32, Ok(imm)) => put!($encoder, $short_l(a, imm)),
                    (_, Ok(imm)) => put!($encoder, $short_q(a, imm)),
                    (Size::S32, Err(_)) => put!($encoder, $il(a, imm)),
                    (_, Err(_)) => put!($encoder, $iq(a, imm)),
                }
            }
            operands => unreachable!("no form takes {operands:?}"),
        }
    };
}

/// Encodes a shift, given its forms by size: by one, by an immediate, and by `cl`.
macro_rules! shift {
    ($encoder:ident, $size:ident, $dst:ident, $count:ident, $m1:tt $mi:tt $mc:tt) => {
        match $count {
            Operand::Imm(1) => sized!($encoder, $size, $m1($dst)),
            Operand::Imm(count) => sized!($encoder, $size, $mi($dst, count as u8)),
            _ => sized!($encoder, $size, $mc($dst, RCX)),
        }
    };
}

impl Encoder<'_> {
    #[rustfmt::skip]
    pub(super) fn alu(&mut self, op: AluOp, size: Size, a: Operand, b: Operand) {
        match op {
            AluOp::Add => binary!(self, size, a, b,
                [addb_rm addw_rm addl_rm addq_rm] [addb_mr addw_mr addl_mr addq_mr]
                [addb_mi addw_mi addl_mi addq_mi_sxl] [addl_mi_sxb addq_mi_sxb]),
            AluOp::Adc => binary!(self, size, a, b,
                [adcb_rm adcw_rm adcl_rm adcq_rm] [adcb_mr adcw_mr adcl_mr adcq_mr]
                [adcb_mi adcw_mi adcl_mi adcq_mi_sxl] [adcl_mi_sxb adcq_mi_sxb]),
            AluOp::Sub => binary!(self, size, a, b,
                [subb_rm subw_rm subl_rm subq_rm] [subb_mr subw_mr subl_mr subq_mr]
                [subb_mi subw_mi subl_mi subq_mi_sxl] [subl_mi_sxb subq_mi_sxb]),
            AluOp::Sbb => binary!(self, size, a, b,
                [sbbb_rm sbbw_rm sbbl_rm sbbq_rm] [sbbb_mr sbbw_mr sbbl_mr sbbq_mr]
                [sbbb_mi sbbw_mi sbbl_mi sbbq_mi_sxl] [sbbl_mi_sxb sbbq_mi_sxb]),
            AluOp::And => binary!(self, size, a, b,
                [andb_rm andw_rm andl_rm andq_rm] [andb_mr andw_mr andl_mr andq_mr]
                [andb_mi andw_mi andl_mi andq_mi_sxl] [andl_mi_sxb andq_mi_sxb]),
            AluOp::Or => binary!(self, size, a, b,
                [orb_rm orw_rm orl_rm orq_rm] [orb_mr orw_mr orl_mr orq_mr]
                [orb_mi orw_mi orl_mi orq_mi_sxl] [orl_mi_sxb orq_mi_sxb]),
            AluOp::Xor => binary!(self, size, a, b,
                [xorb_rm xorw_rm xorl_rm xorq_rm] [xorb_mr xorw_mr xorl_mr xorq_mr]
                [xorb_mi xorw_mi xorl_mi xorq_mi_sxl] [xorl_mi_sxb xorq_mi_sxb]),
        }
    }

    #[rustfmt::skip]
    pub(super) fn cmp(&mut self, size: Size, a: Operand, b: Operand) {
        match (a, b) {
            // The same flags in fewer bytes.
            (Operand::Reg(_), Operand::Imm(0)) => self.test(size, a, a),
            // A two-byte immediate stalls the decoder.
            (_, Operand::Imm(imm @ -128..128)) if size == Size::S16 => {
                let a = self.gpr_mem(a);
                put!(self, cmpw_mi_sxb(a, imm as i8));
            }
            _ => binary!(self, size, a, b,
                [cmpb_rm cmpw_rm cmpl_rm cmpq_rm] [cmpb_mr cmpw_mr cmpl_mr cmpq_mr]
                [cmpb_mi cmpw_mi cmpl_mi cmpq_mi] [cmpl_mi_sxb cmpq_mi_sxb]),
        }
    }

    pub(super) fn test(&mut self, size: Size, a: Operand, b: Operand) {
        let a = self.gpr_mem(a);
        match (size, b) {
            (_, Operand::Reg(b)) => {
                sized!(self, size, [testb_mr testw_mr testl_mr testq_mr](a, b.encoding()));
            }
            (Size::S8, Operand::Imm(imm)) => put!(self, testb_mi(a, imm as u8)),
            (Size::S16, Operand::Imm(imm)) => put!(self, testw_mi(a, imm as u16)),
            (_, Operand::Imm(imm)) => sized!(self, size, [testl_mi testq_mi](a, imm)),
            _ => unreachable!("`test` takes memory first"),
        }
    }

    pub(super) fn bit_test(&mut self, size: Size, src: u8, bit: Operand) {
        match bit {
            Operand::Reg(bit) => sized!(self, size, [btl_mr btq_mr](src, bit.encoding())),
            Operand::Imm(bit) => sized!(self, size, [btl_mi btq_mi](src, bit as u8)),
            _ => unreachable!("`bt` takes no {bit:?}"),
        }
    }

    /// `lea`, or the shorter instruction that does the same where the result replaces a part.
    pub(super) fn sum(&mut self, size: Size, dst: Reg, mem: Memory) {
        let add = |encoder: &mut Self, b| encoder.alu(AluOp::Add, size, Operand::Reg(dst), b);
        match (mem.base, mem.index, mem.disp) {
            (Base::Reg(base), None, disp) if base == dst => add(self, Operand::Imm(disp)),
            (Base::Reg(base), Some(Index { source, shift: 0, .. }), 0)
                if base == dst || source == dst =>
            {
                add(self, Operand::Reg(if base == dst { source } else { base }));
            }
            (Base::None, Some(Index { source, shift, .. }), 0) if source == dst => {
                self.shift(ShiftOp::Shl, size, dst.encoding(), Operand::Imm(shift.into()));
            }
            _ => {
                let address = self.amode(mem);
                sized!(self, size, [leal_rm leaq_rm](dst.encoding(), address));
            }
        }
    }

    pub(super) fn unary(&mut self, op: UnaryOp, size: Size, dst: u8) {
        match op {
            UnaryOp::Neg => sized!(self, size, [negb_m negw_m negl_m negq_m](dst)),
            UnaryOp::Not => sized!(self, size, [notl_m notq_m](dst)),
            UnaryOp::Bswap => sized!(self, size, [bswapl_o bswapq_o](dst)),
        }
    }

    pub(super) fn scan(&mut self, op: ScanOp, size: Size, dst: u8, src: Operand) {
        let src = self.gpr_mem(src);
        match op {
            ScanOp::Lzcnt => sized!(self, size, [lzcntl_rm lzcntq_rm](dst, src)),
            ScanOp::Tzcnt => sized!(self, size, [tzcntl_a tzcntq_a](dst, src)),
            ScanOp::Popcnt => sized!(self, size, [popcntl_rm popcntq_rm](dst, src)),
            ScanOp::Bsr => sized!(self, size, [bsrl_rm bsrq_rm](dst, src)),
            ScanOp::Bsf => sized!(self, size, [bsfl_rm bsfq_rm](dst, src)),
            ScanOp::Blsr => sized!(self, size, [blsrl_vm blsrq_vm](dst, src)),
            ScanOp::Blsi => sized!(self, size, [blsil_vm blsiq_vm](dst, src)),
        }
    }

    pub(super) fn and_not(&mut self, size: Size, dst: Reg, inverted: Reg, src: Operand) {
        let src = self.gpr_mem(src);
        sized!(self, size, [andnl_rvm andnq_rvm](dst.encoding(), inverted.encoding(), src));
    }

    #[rustfmt::skip]
    pub(super) fn shift(&mut self, op: ShiftOp, size: Size, dst: u8, count: Operand) {
        match op {
            ShiftOp::Shl => shift!(self, size, dst, count, [shlb_m1 shlw_m1 shll_m1 shlq_m1]
                [shlb_mi shlw_mi shll_mi shlq_mi] [shlb_mc shlw_mc shll_mc shlq_mc]),
            ShiftOp::Shr => shift!(self, size, dst, count, [shrb_m1 shrw_m1 shrl_m1 shrq_m1]
                [shrb_mi shrw_mi shrl_mi shrq_mi] [shrb_mc shrw_mc shrl_mc shrq_mc]),
            ShiftOp::Sar => shift!(self, size, dst, count, [sarb_m1 sarw_m1 sarl_m1 sarq_m1]
                [sarb_mi sarw_mi sarl_mi sarq_mi] [sarb_mc sarw_mc sarl_mc sarq_mc]),
            ShiftOp::Rol => shift!(self, size, dst, count, [rolb_m1 rolw_m1 roll_m1 rolq_m1]
                [rolb_mi rolw_mi roll_mi rolq_mi] [rolb_mc rolw_mc roll_mc rolq_mc]),
            ShiftOp::Ror => shift!(self, size, dst, count, [rorb_m1 rorw_m1 rorl_m1 rorq_m1]
                [rorb_mi rorw_mi rorl_mi rorq_mi] [rorb_mc rorw_mc rorl_mc rorq_mc]),
        }
    }

    pub(super) fn shiftx(&mut self, op: ShiftOp, size: Size, dst: Reg, src: Operand, by: Operand) {
        use Operand::{Imm, Reg};
        let (dst, src) = (dst.encoding(), self.gpr_mem(src));
        match (op, by) {
            (ShiftOp::Shl, Reg(n)) => {
                sized!(self, size, [shlxl_rmv shlxq_rmv](dst, src, n.encoding()))
            }
            (ShiftOp::Shr, Reg(n)) => {
                sized!(self, size, [shrxl_rmv shrxq_rmv](dst, src, n.encoding()))
            }
            (ShiftOp::Sar, Reg(n)) => {
                sized!(self, size, [sarxl_rmv sarxq_rmv](dst, src, n.encoding()))
            }
            (ShiftOp::Ror, Imm(n)) => sized!(self, size, [rorxl_rmi rorxq_rmi](dst, src, n as u8)),
            _ => unreachable!("BMI2 has no {op:?} by {by:?}"),
        }
    }

    pub(super) fn mul(&mut self, size: Size, dst: u8, b: Operand) {
        let b = self.gpr_mem(b);
        sized!(self, size, [imull_rm imulq_rm](dst, b));
    }

    pub(super) fn mul_imm(&mut self, size: Size, dst: u8, src: Operand, imm: i32) {
        let src = self.gpr_mem(src);
        match i8::try_from(imm) {
            Ok(imm) => sized!(self, size, [imull_rmi_sxb imulq_rmi_sxb](dst, src, imm)),
            Err(_) => sized!(self, size, [imull_rmi imulq_rmi_sxl](dst, src, imm)),
        }
    }

    pub(super) fn mul_wide(&mut self, signed: bool, size: Size, b: Operand) {
        let b = self.gpr_mem(b);
        if signed {
            sized!(self, size, [imull_m imulq_m](RAX, RDX, b));
        } else {
            sized!(self, size, [mull_m mulq_m](RAX, RDX, b));
        }
    }

    pub(super) fn div(&mut self, signed: bool, size: Size, divisor: u8, code: TrapCode) {
        let code = asm::TrapCode(code.0);
        if signed {
            sized!(self, size, [cltd_zo cqto_zo](RDX, RAX));
            sized!(self, size, [idivl_m idivq_m](RAX, RDX, divisor, code));
        } else {
            self.constant(RDX, 0);
            sized!(self, size, [divl_m divq_m](RAX, RDX, divisor, code));
        }
    }

    pub(super) fn set(&mut self, cond: Cond, dst: u8) {
        match cond {
            Cond::O => put!(self, seto_m(dst)),
            Cond::No => put!(self, setno_m(dst)),
            Cond::B => put!(self, setb_m(dst)),
            Cond::Ae => put!(self, setae_m(dst)),
            Cond::E => put!(self, sete_m(dst)),
            Cond::Ne => put!(self, setne_m(dst)),
            Cond::Be => put!(self, setbe_m(dst)),
            Cond::A => put!(self, seta_m(dst)),
            Cond::S => put!(self, sets_m(dst)),
            Cond::Ns => put!(self, setns_m(dst)),
            Cond::P => put!(self, setp_m(dst)),
            Cond::Np => put!(self, setnp_m(dst)),
            Cond::L => put!(self, setl_m(dst)),
            Cond::Ge => put!(self, setge_m(dst)),
            Cond::Le => put!(self, setle_m(dst)),
            Cond::G => put!(self, setg_m(dst)),
            Cond::OrderedE | Cond::UnorderedNe => unreachable!("the rules split {cond:?}"),
        }
    }

    pub(super) fn choose(&mut self, cond: Cond, size: Size, dst: Reg, src: Operand) {
        match (dst.class(), src) {
            (RegClass::Float, Operand::Reg(src)) => {
                self.unless(cond.invert(), |encoder| encoder.copy(dst, src));
            }
            _ => self.cmov(cond, size, dst.encoding(), src),
        }
    }

    fn cmov(&mut self, cond: Cond, size: Size, dst: u8, operand: Operand) {
        let src = match operand {
            Operand::Literal(bits) => {
                asm::GprMem::Mem(at(self.asm.constant(bits.into(), size.bytes() as usize)))
            }
            _ => self.gpr_mem(operand),
        };
        match cond {
            Cond::O => sized!(self, size, [cmovol_rm cmovoq_rm](dst, src)),
            Cond::No => sized!(self, size, [cmovnol_rm cmovnoq_rm](dst, src)),
            Cond::B => sized!(self, size, [cmovbl_rm cmovbq_rm](dst, src)),
            Cond::Ae => sized!(self, size, [cmovael_rm cmovaeq_rm](dst, src)),
            Cond::E => sized!(self, size, [cmovel_rm cmoveq_rm](dst, src)),
            Cond::Ne => sized!(self, size, [cmovnel_rm cmovneq_rm](dst, src)),
            Cond::Be => sized!(self, size, [cmovbel_rm cmovbeq_rm](dst, src)),
            Cond::A => sized!(self, size, [cmoval_rm cmovaq_rm](dst, src)),
            Cond::S => sized!(self, size, [cmovsl_rm cmovsq_rm](dst, src)),
            Cond::Ns => sized!(self, size, [cmovnsl_rm cmovnsq_rm](dst, src)),
            Cond::P => sized!(self, size, [cmovpl_rm cmovpq_rm](dst, src)),
            Cond::Np => sized!(self, size, [cmovnpl_rm cmovnpq_rm](dst, src)),
            Cond::L => sized!(self, size, [cmovll_rm cmovlq_rm](dst, src)),
            Cond::Ge => sized!(self, size, [cmovgel_rm cmovgeq_rm](dst, src)),
            Cond::Le => sized!(self, size, [cmovlel_rm cmovleq_rm](dst, src)),
            Cond::G => sized!(self, size, [cmovgl_rm cmovgq_rm](dst, src)),
            Cond::UnorderedNe => {
                self.cmov(Cond::Ne, size, dst, operand);
                self.cmov(Cond::P, size, dst, operand);
            }
            Cond::OrderedE => unreachable!("the rules invert {cond:?}"),
        }
    }
}
