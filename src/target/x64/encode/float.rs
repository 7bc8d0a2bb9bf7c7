//! Float instructions. With AVX all are encoded with a VEX prefix, since mixing the two is slow.

use cranelift_assembler_x64 as asm;

use regalloc2::RegClass;

use super::{Encoder, Jump, at};
use crate::mir::{Reg, Size};
use crate::target::x64::inst::{FloatOp, Operand};
use crate::target::x64::{Cond, Feature};

/// Keeps a rounding from raising the inexact exception.
const QUIETLY: u8 = 0b1000;

impl Encoder<'_> {
    pub(super) fn vex(&self) -> bool {
        self.target.has(Feature::Avx)
    }

    /// Without AVX, `dst` is `a`.
    pub(super) fn float(&mut self, op: FloatOp, size: Size, dst: Reg, a: Reg, b: Operand) {
        use FloatOp::*;
        let len = if matches!(op, And | AndNot | Or | Xor) { 16 } else { size.bytes() };
        let (dst, a, b) = (dst.encoding(), a.encoding(), self.xmm_mem(b, len));
        macro_rules! forms {
            ($sse:tt $avx:tt $(, $mode:expr)?) => {
                if self.vex() {
                    sized!(self, size, $avx(dst, a, b $(, $mode | QUIETLY)?))
                } else {
                    sized!(self, size, $sse(dst, b $(, $mode | QUIETLY)?))
                }
            };
        }
        match op {
            Add => forms!([addss_a addsd_a] [vaddss_b vaddsd_b]),
            Sub => forms!([subss_a subsd_a] [vsubss_b vsubsd_b]),
            Mul => forms!([mulss_a mulsd_a] [vmulss_b vmulsd_b]),
            Div => forms!([divss_a divsd_a] [vdivss_b vdivsd_b]),
            Min => forms!([minss_a minsd_a] [vminss_b vminsd_b]),
            Max => forms!([maxss_a maxsd_a] [vmaxss_b vmaxsd_b]),
            And => forms!([andps_a andps_a] [vandps_b vandps_b]),
            AndNot => forms!([andnps_a andnps_a] [vandnps_b vandnps_b]),
            Or => forms!([orps_a orps_a] [vorps_b vorps_b]),
            Xor => forms!([xorps_a xorps_a] [vxorps_b vxorps_b]),
            Sqrt => forms!([sqrtss_a sqrtsd_a] [vsqrtss_b vsqrtsd_b]),
            Convert => forms!([cvtss2sd_a cvtsd2ss_a] [vcvtss2sd_b vcvtsd2ss_b]),
            Nearest | Floor | Ceil | Trunc => {
                let mode = op as u8 - Nearest as u8;
                forms!([roundss_rmi roundsd_rmi] [vroundss_rvmi vroundsd_rvmi], mode)
            }
        }
    }

    pub(super) fn fma(&mut self, onto_addend: bool, size: Size, dst: Reg, b: Reg, c: Operand) {
        let (dst, b, c) = (dst.encoding(), b.encoding(), self.xmm_mem(c, size.bytes()));
        if onto_addend {
            sized!(self, size, [vfmadd231ss_a vfmadd231sd_a](dst, b, c));
        } else {
            sized!(self, size, [vfmadd213ss_a vfmadd213sd_a](dst, b, c));
        }
    }

    /// The machine's `min` and `max` are right only for operands that are ordered and differ. Equal
    /// ones may be zeros of either sign, and a NaN must come out quiet.
    pub(super) fn extremum(&mut self, op: FloatOp, size: Size, dst: Reg, b: Reg) {
        let apply = |encoder: &mut Self, op| encoder.float(op, size, dst, dst, Operand::Reg(b));
        let done = self.asm.label();
        let finish_with = |encoder: &mut Self, op| {
            apply(encoder, op);
            encoder.asm.span(Jump::ALWAYS, done);
        };
        let merge_signs = if op == FloatOp::Min { FloatOp::Or } else { FloatOp::And };
        self.float_cmp(size, dst, Operand::Reg(b));
        self.unless(Cond::Ne, |encoder| {
            encoder.unless(Cond::Np, |encoder| finish_with(encoder, FloatOp::Add));
            finish_with(encoder, merge_signs);
        });
        apply(self, op);
        self.asm.bind(done);
    }

    pub(super) fn float_cmp(&mut self, size: Size, a: Reg, b: Operand) {
        let (a, b) = (a.encoding(), self.xmm_mem(b, size.bytes()));
        if self.vex() {
            sized!(self, size, [vucomiss_a vucomisd_a](a, b));
        } else {
            sized!(self, size, [ucomiss_a ucomisd_a](a, b));
        }
    }

    pub(super) fn float_constant(&mut self, size: Size, dst: Reg, bits: u64) {
        if bits == 0 {
            self.float(FloatOp::Xor, size, dst, dst, Operand::Reg(dst));
        } else {
            let literal = self.asm.constant(bits.into(), size.bytes() as usize);
            self.load_float(size, dst.encoding(), at(literal));
        }
    }

    pub(super) fn transfer(&mut self, size: Size, dst: Reg, src: Reg) {
        let (to_int, dst, src) = (dst.class() == RegClass::Int, dst.encoding(), src.encoding());
        match (to_int, self.vex()) {
            (true, true) => sized!(self, size, [vmovd_b vmovq_b](dst, src)),
            (true, false) => sized!(self, size, [movd_b movq_b](dst, src)),
            (false, true) => sized!(self, size, [vmovd_a vmovq_a](dst, src)),
            (false, false) => sized!(self, size, [movd_a movq_a](dst, src)),
        }
    }

    /// The conversion keeps the upper lanes of a register, and so waits for whatever wrote it last.
    pub(super) fn cvtsi(
        &mut self,
        size: Size,
        from: Size,
        dst: Reg,
        src: Operand,
        idle: Option<Reg>,
    ) {
        if idle.is_none() {
            self.float_constant(size, dst, 0);
        }
        let (dst, upper, src) = (dst.encoding(), idle.unwrap_or(dst).encoding(), self.gpr_mem(src));
        match (size, self.vex()) {
            (Size::S32, true) => sized!(self, from, [vcvtsi2ssl_b vcvtsi2ssq_b](dst, upper, src)),
            (Size::S32, false) => sized!(self, from, [cvtsi2ssl_a cvtsi2ssq_a](dst, src)),
            (_, true) => sized!(self, from, [vcvtsi2sdl_b vcvtsi2sdq_b](dst, upper, src)),
            (_, false) => sized!(self, from, [cvtsi2sdl_a cvtsi2sdq_a](dst, src)),
        }
    }

    pub(super) fn cvtt(&mut self, size: Size, from: Size, dst: Reg, src: Reg) {
        let (dst, src) = (dst.encoding(), src.encoding());
        match (from, self.vex()) {
            (Size::S32, true) => sized!(self, size, [vcvttss2si_a vcvttss2si_aq](dst, src)),
            (Size::S32, false) => sized!(self, size, [cvttss2si_a cvttss2si_aq](dst, src)),
            (_, true) => sized!(self, size, [vcvttsd2si_a vcvttsd2si_aq](dst, src)),
            (_, false) => sized!(self, size, [cvttsd2si_a cvttsd2si_aq](dst, src)),
        }
    }
}
