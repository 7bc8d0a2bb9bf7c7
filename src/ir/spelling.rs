//! What the vectorizer's own instructions compute, spelt in CLIF. The printer writes these steps in
//! their place, so a listing reads back.

use super::types::{I8X16, I128};
use super::{Access, Extension, Opcode, Type};

/// The most steps that any instruction takes.
pub(super) const MAX_STEPS: usize = 32;

/// `$x` and `$y` are the instruction's operands, and `#0#` is the result of the first step. The last
/// step gives the instruction's result.
#[derive(Default)]
pub(super) struct Steps(pub Vec<String>);

impl Steps {
    /// The first operand has the type `from`. `None` if CLIF has the instruction.
    pub fn of_operation(op: Opcode, ty: Type, from: Type) -> Option<Self> {
        use Opcode::*;
        let (mut steps, operands) = (Self::default(), ["$x", "$y"].map(str::to_owned));
        let halves = |steps: &mut Self, x| [LowHalf, HighHalf].map(|op| steps.half(op, from, x));
        // CLIF has these for 128 bits at most.
        let [low, high] = match op {
            SwidenLow | UwidenLow | PromoteLow | SwidenHigh | UwidenHigh | PromoteHigh
                if ty.is_double() =>
            {
                let is_low = matches!(op, SwidenLow | UwidenLow | PromoteLow);
                let half = steps.half(if is_low { LowHalf } else { HighHalf }, from, "$x");
                steps.widen(op, ty, half)
            }
            Snarrow | Unarrow | Truncate if ty.is_double() => ["$x", "$y"]
                .map(|x| halves(&mut steps, x))
                .map(|it| steps.apply(op, short(ty), &it)),
            DotPairs | Swizzle if ty.is_double() => {
                let [[a, b], [c, d]] = ["$x", "$y"].map(|x| halves(&mut steps, x));
                [[a, c], [b, d]].map(|it| steps.apply(op, short(ty), &it))
            }
            _ => {
                steps.add(&template(op, ty)?, &operands);
                return Some(steps);
            }
        };
        steps.apply(Concat, ty, &[low, high]);
        Some(steps)
    }

    /// A constant of 256 bits has these bytes twice.
    pub fn of_constant(ty: Type, bytes: u128) -> Option<Self> {
        let mut steps = ty.is_double().then(Self::default)?;
        let half = steps.add(&format!("vconst.{I8X16} {bytes:#034x}"), &[]);
        steps.apply(Opcode::Concat, ty, &[half.clone(), half]);
        Some(steps)
    }

    /// A load that widens. `operand` is the text of its flags and address.
    pub fn of_load(ty: Type, ext: Extension, access: Access, operand: &str) -> Option<Self> {
        let is_in_clif = !access.ty.is_vector() || (access.ty.bytes(), ty.bytes()) == (8, 16);
        let mut steps = (!is_in_clif && ext != Extension::None).then(Self::default)?;
        let (bits, mut lanes) = (access.ty.bits(), short(access.ty));
        let vector = if bits < 128 {
            format!("scalar_to_vector.i{bits}x{} $a; ", 128 / bits)
        } else {
            String::new()
        };
        let last = if bits < 128 { "$b" } else { "$a" };
        let mut x = steps
            .add(&format!("load.i{bits}{operand}; {vector}bitcast.{lanes} little {last}"), &[]);
        let op = if ext == Extension::Sign { Opcode::SwidenLow } else { Opcode::UwidenLow };
        while lanes.lane_bits() < ty.lane_bits() / if ty.is_double() { 2 } else { 1 } {
            let wider = short(Type::int(2 * lanes.lane_bits() as u16)?);
            (x, lanes) = (steps.apply(op, wider, &[x]), wider);
        }
        if ty.is_double() {
            let halves = steps.widen(op, ty, x);
            steps.apply(Opcode::Concat, ty, &halves);
        }
        Some(steps)
    }

    /// Appends the steps of a [`template`]. This and the following return the names of their results.
    fn add(&mut self, template: &str, operands: &[String]) -> String {
        let mut names = Vec::from_iter(('x'..).zip(operands.iter().cloned()));
        for (step, letter) in template.split("; ").zip('a'..) {
            let named = |text: String, (letter, name): &(char, String)| {
                text.replace(&format!("${letter}"), name)
            };
            self.0.push(names.iter().fold(step.to_owned(), named));
            names.push((letter, format!("#{}#", self.0.len() - 1)));
        }
        format!("#{}#", self.0.len() - 1)
    }

    fn apply(&mut self, op: Opcode, ty: Type, operands: &[String]) -> String {
        let plain = || format!("{op} {}", operands.join(", "));
        self.add(&template(op, ty).unwrap_or_else(plain), operands)
    }

    fn half(&mut self, op: Opcode, from: Type, x: &str) -> String {
        self.apply(op, short(from), &[x.to_owned()])
    }

    /// Both halves of a short vector, each widened as `op` does.
    fn widen(&mut self, op: Opcode, ty: Type, x: String) -> [String; 2] {
        use Opcode::*;
        let kinds = [[SwidenLow, SwidenHigh], [UwidenLow, UwidenHigh], [PromoteLow, PromoteHigh]];
        let ops = kinds.into_iter().find(|kind| kind.contains(&op)).expect("it widens");
        ops.map(|op| self.apply(op, short(ty), std::slice::from_ref(&x)))
    }
}

fn short(ty: Type) -> Type {
    ty.lane_type().filling(16)
}

/// Steps, separated by `;`. `$x` and `$y` are the operands, and `$a` onwards the results in turn.
fn template(op: Opcode, ty: Type) -> Option<String> {
    use Opcode::*;
    let half = ty.lane_bits() / 2;
    let right = if matches!(op, SaddPairs | SmulHalves) { "sshr" } else { "ushr" };
    Some(match op {
        SaddPairs | UaddPairs => format!(
            "bitcast.{ty} little $x; iconst.i32 {half}; ishl $a, $b; {right} $c, $b; \
             {right} $a, $b; iadd $d, $e"
        ),
        SmulHalves | UmulHalves => format!(
            "iconst.i32 32; ishl $x, $a; {right} $b, $a; ishl $y, $a; {right} $d, $a; imul $c, $e"
        ),
        DotPairs => "swiden_low $x; swiden_low $y; imul $a, $b; swiden_high $x; swiden_high $y; \
                     imul $d, $e; iadd_pairwise $c, $f"
            .to_owned(),
        // The product adds the four sums of two in its top 16 bits.
        SumDistances => format!(
            "umax $x, $y; umin $x, $y; isub $a, $b; bitcast.{ty} little $c; \
             iconst.i64 0xff00ff00ff00ff; splat.{ty} $e; iconst.i32 8; ushr $d, $g; band $d, $f; \
             band $h, $f; iadd $i, $j; iconst.i64 0x1000100010001; splat.{ty} $l; imul $k, $m; \
             iconst.i32 48; ushr $n, $o"
        ),
        Truncate => {
            let size = ty.lane_type().bytes() as u8;
            let mask =
                u128::from_le_bytes(std::array::from_fn(|at| at as u8 * 2 - at as u8 % size));
            format!(
                "bitcast.{I8X16} little $x; bitcast.{I8X16} little $y; shuffle $a, $b, {mask:#034x}; \
                 bitcast.{ty} little $c"
            )
        }
        PromoteLow | PromoteHigh => format!(
            "bitcast.i64x2 little $x; extractlane $a, {}; scalar_to_vector.i64x2 $b; \
             bitcast.f32x4 little $c; fvpromote_low $d",
            u8::from(op == PromoteHigh)
        ),
        Demote => "fvdemote $x; fvdemote $y; bitcast.i64x2 little $a; bitcast.i64x2 little $b; \
                   extractlane $d, 0; insertlane $c, $e, 1; bitcast.f32x4 little $f"
            .to_owned(),
        Concat => format!(
            "bitcast.{I128} little $x; bitcast.{I128} little $y; splat.{I128}x2 $a; \
             insertlane $c, $b, 1; bitcast.{ty} little $d"
        ),
        LowHalf | HighHalf => format!(
            "bitcast.{I128}x2 little $x; extractlane $a, {}; bitcast.{ty} little $b",
            u8::from(op == HighHalf)
        ),
        _ => return None,
    })
}
