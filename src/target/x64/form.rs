//! Which class of register each instruction takes, for the verifier.

use regalloc2::RegClass::{Float, Int};

use super::encode::Simd;
use super::inst::{Inst, Operand};
use super::vector::Vector;
use crate::mir::{Op, has_classes};

pub(super) fn is_well_formed(inst: Inst) -> bool {
    use Simd::{Movmskpd, Movmskps, Pextrb, Pextrd, Pextrq, Pextrw, Pmovmskb};
    use Simd::{Pinsrb, Pinsrd, Pinsrq, Pinsrw};
    let classes = match inst {
        Inst::Choose { dst, .. } => [dst.class(); 2],
        Inst::Transfer { dst, src, .. } => return dst.class() != src.class(),
        Inst::FromInt { .. } => [Int, Float],
        Inst::ToInt { .. } => [Float, Int],
        Inst::Float { .. }
        | Inst::Fma { .. }
        | Inst::Extremum { .. }
        | Inst::FloatCmp { .. }
        | Inst::FloatConstant { .. } => [Float; 2],
        Inst::Vector(inst) | Inst::Double(inst) => match inst {
            Vector::Unary {
                op: Pmovmskb | Movmskps | Movmskpd | Pextrb | Pextrw | Pextrd | Pextrq,
                ..
            } => [Float, Int],
            Vector::Binary {
                op: Pinsrb | Pinsrw | Pinsrd | Pinsrq,
                dst,
                a,
                b: Operand::Reg(b),
                ..
            } => return [dst, a, b].map(|reg| reg.class()) == [Float, Float, Int],
            _ => [Float; 2],
        },
        _ => [Int; 2],
    };
    has_classes(&Op::<super::X64>::Target(inst), classes)
}
