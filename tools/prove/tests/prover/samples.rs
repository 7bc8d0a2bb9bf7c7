//! Every operation at every type, both as CLIF and as a specification's node.

use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{Function, Opcode, TrapCode, Type};

/// What lies above a narrow operand.
pub const GARBAGE: u64 = 0xdead_beef_a5c3_965a;

const INTS: &[Type] = &[I8, I16, I32, I64];
const FLOATS: &[Type] = &[F32, F64];

#[derive(Clone, Debug)]
pub struct Sample {
    pub op: Opcode,
    /// As CLIF spells it, and as ISLE does.
    condition: Option<(String, String)>,
    pub ty: Type,
    operands: Vec<Type>,
    /// The last operand, if it is an `iconst`.
    pub constant: Option<u64>,
}

/// A sample of each operation, with no condition and no constant.
fn plain(ops: &[Opcode], ty: Type, operands: &[Type]) -> Vec<Sample> {
    let sample =
        |&op| Sample { op, condition: None, ty, operands: operands.to_vec(), constant: None };
    ops.iter().map(sample).collect()
}

pub fn all() -> Vec<Sample> {
    use Opcode::*;
    let mut all = Vec::new();
    let mut add = |ops: &[Opcode], ty, operands: &[Type]| all.extend(plain(ops, ty, operands));
    for &ty in INTS {
        add(&[Ineg, Iabs, Bnot, Bitrev, Clz, Cls, Ctz, Popcnt], ty, &[ty]);
        add(&[Iadd, Isub, Imul, Umulhi, Smulhi, Udiv, Sdiv, Urem, Srem], ty, &[ty, ty]);
        add(&[Smin, Umin, Smax, Umax, Band, Bor, Bxor], ty, &[ty, ty]);
        add(&[Ishl, Ushr, Sshr, Rotl, Rotr], ty, &[ty, I16]);
        add(&[UaddOverflow, SaddOverflow, UsubOverflow, SsubOverflow], ty, &[ty, ty]);
        add(&[UmulOverflow, SmulOverflow], ty, &[ty, ty]);
        add(
            &[UaddOverflowCin, SaddOverflowCin, UsubOverflowBin, SsubOverflowBin],
            ty,
            &[ty, ty, I8],
        );
        add(&[Select, SelectSpectreGuard], ty, &[I8, ty, ty]);
        add(&[Bitselect], ty, &[ty; 3]);
        add(if ty == I8 { &[] } else { &[Bswap] }, ty, &[ty]);
        for &from in INTS {
            add(&[Bmask], ty, &[from]);
            add(if from.bits() < ty.bits() { &[Uextend, Sextend] } else { &[] }, ty, &[from]);
            add(if from.bits() > ty.bits() { &[Ireduce] } else { &[] }, ty, &[from]);
        }
        for &float in FLOATS {
            add(&[FcvtToUint, FcvtToSint, FcvtToUintSat, FcvtToSintSat], ty, &[float]);
            add(&[FcvtFromUint, FcvtFromSint], float, &[ty]);
        }
    }
    for &ty in FLOATS {
        add(&[Sqrt, Fneg, Fabs, Ceil, Floor, Trunc, Nearest], ty, &[ty]);
        add(&[Fadd, Fsub, Fmul, Fdiv, Fmin, Fmax, Fcopysign], ty, &[ty, ty]);
        add(&[Fma], ty, &[ty; 3]);
        add(&[Select], ty, &[I32, ty, ty]);
        add(&[Bitcast], ty, &[ty.as_int()]);
        add(&[Bitcast], ty.as_int(), &[ty]);
    }
    add(&[Fpromote], F64, &[F32]);
    add(&[Fdemote], F32, &[F64]);

    let ints = IntCC::all().iter().map(|cc| (Icmp, INTS, cc.to_string(), format!("{cc:?}")));
    let floats = FloatCC::all().iter().map(|cc| (Fcmp, FLOATS, cc.to_string(), format!("{cc:?}")));
    for (op, types, clif, isle) in ints.chain(floats) {
        for &ty in types {
            let condition = Some((clif.clone(), isle.clone()));
            all.push(Sample { op, condition, ty: I8, operands: vec![ty; 2], constant: None });
        }
    }

    let constants = [3, 0xff, 0x1000, !4, 33, 0x7fff_fff0, 8].into_iter().cycle();
    let binary = all.iter().filter(|it| it.operands.len() == 2 && it.operands[1].is_int());
    let with_constant = |(it, c): (&Sample, u64)| Sample { constant: Some(c), ..it.clone() };
    let with_constants: Vec<_> = binary.zip(constants).map(with_constant).collect();
    [all, with_constants].concat()
}

/// The operations on vectors and on i128 that the interpreter has.
pub fn wide() -> Vec<Sample> {
    use Opcode::*;
    let mut all = Vec::new();
    let mut add = |ops: &[Opcode], ty, operands: &[Type]| all.extend(plain(ops, ty, operands));
    for ty in [I8X16, I16X8, I32X4, I64X2, I128] {
        add(&[Ineg, Iabs, Bnot, Popcnt], ty, &[ty]);
        add(&[Iadd, Isub, Imul, Smin, Umin, Smax, Umax, Band, Bor, Bxor], ty, &[ty, ty]);
        add(&[Ishl, Ushr, Sshr], ty, &[ty, I32]);
        add(&[Bitselect], ty, &[ty; 3]);
    }
    add(&[Clz, Cls, Ctz, Bitrev, Bswap], I128, &[I128]);
    add(&[Rotl, Rotr], I128, &[I128, I8]);
    add(&[UaddOverflow, SaddOverflow, UsubOverflow, SsubOverflow], I128, &[I128; 2]);
    add(&[Iconcat], I128, &[I64; 2]);
    add(&[Uextend, Sextend], I128, &[I32]);
    for (ty, wide) in [(I8X16, I16X8), (I16X8, I32X4), (I32X4, I64X2)] {
        add(&[UaddSat, SaddSat, UsubSat, SsubSat, IaddPairwise], ty, &[ty, ty]);
        add(&[SwidenLow, SwidenHigh, UwidenLow, UwidenHigh], wide, &[ty]);
        add(&[Snarrow, Unarrow, Uunarrow], ty, &[wide, wide]);
        add(&[Splat, ScalarToVector], ty, &[ty.lane_type()]);
        add(&[VanyTrue, VallTrue], I8, &[ty]);
        add(&[VhighBits], I32, &[ty]);
    }
    add(&[SqmulRoundSat], I16X8, &[I16X8; 2]);
    add(&[SqmulRoundSat], I32X4, &[I32X4; 2]);
    add(&[Swizzle], I8X16, &[I8X16; 2]);
    for ty in [F32X4, F64X2] {
        add(&[Sqrt, Fneg, Fabs, Ceil, Floor, Trunc, Nearest], ty, &[ty]);
        add(&[Fadd, Fsub, Fmul, Fdiv, Fmin, Fmax, Fcopysign], ty, &[ty, ty]);
        add(&[Fma], ty, &[ty; 3]);
        add(&[FcvtFromUint, FcvtFromSint], ty, &[ty.as_int()]);
        add(&[FcvtToUintSat, FcvtToSintSat], ty.as_int(), &[ty]);
    }
    add(&[Fvdemote], F32X4, &[F64X2]);
    add(&[FvpromoteLow], F64X2, &[F32X4]);
    all
}

/// How many rows [`vector`] has.
pub const ROWS: usize = 12;

/// Edge values in the lanes of a type that depends on the row.
pub fn vector(row: usize, column: usize) -> u128 {
    let lane = [I8, I16, I32, I64, F32, F64][row / 2 % 6];
    let (edges, mut rng) = (edges(lane), fastrand::Rng::with_seed((row + ROWS * column) as u64));
    let lanes = (0..128 / lane.bits()).map(|_| u128::from(edges[rng.usize(..edges.len())]));
    lanes.fold(0, |all, next| all << lane.bits() | next)
}

fn mask(ty: Type) -> u64 {
    u64::MAX >> (64 - ty.bits().min(64))
}

fn edges(ty: Type) -> Vec<u64> {
    let top = 1 << (ty.bits() - 1);
    let floats = [f64::NAN, -0.0, 0.0, 2.5, -1.0, -0.7, 255.9, -129.0, 3e9, 1e19, -1e30, 1e-40];
    match ty {
        F32 => floats.map(|float| (float as f32).to_bits().into()).to_vec(),
        F64 => floats.map(f64::to_bits).to_vec(),
        _ => [top, !0, 0, 1, top - 1, 37, 0x9e37_79b9_7f4a_7c95].map(|n| n & mask(ty)).to_vec(),
    }
}

pub fn bits_of(value: &DataValue) -> u128 {
    let mut bytes = [0; 16];
    value.write_to_slice_le(&mut bytes);
    u128::from_le_bytes(bytes)
}

/// A trap code as a specification writes it.
pub fn trap(code: TrapCode) -> &'static str {
    match code {
        TrapCode::INTEGER_OVERFLOW => "($INTEGER_OVERFLOW)",
        TrapCode::INTEGER_DIVISION_BY_ZERO => "($INTEGER_DIVISION_BY_ZERO)",
        TrapCode::BAD_CONVERSION_TO_INTEGER => "($BAD_CONVERSION_TO_INTEGER)",
        _ => panic!("no sample traps with {code}"),
    }
}

pub fn name(ty: Type) -> String {
    ty.to_string().to_uppercase()
}

/// A value as a specification models it.
pub fn value(ty: Type, reg: &str, node: &str) -> String {
    let rest = "(has_run (fresh 1)) (has_second (fresh 1)) (demanded (low 64 -1)) (asked None)";
    let bits = "(all all) (reg (low 64 all))";
    format!("(let ((all (zext 256 {reg}))) (record (ty {}) {bits} (node {node}) {rest}))", name(ty))
}

impl Sample {
    pub fn has_flag(&self) -> bool {
        self.op.to_string().contains("overflow")
    }

    fn params(&self) -> &[Type] {
        &self.operands[..self.operands.len() - usize::from(self.constant.is_some())]
    }

    pub fn function(&self) -> Function {
        let Self { op, ty, .. } = self;
        let list = |items: &mut dyn Iterator<Item = String>| items.collect::<Vec<_>>().join(", ");
        let types = list(&mut self.params().iter().map(Type::to_string));
        let params =
            list(&mut self.params().iter().enumerate().map(|(n, ty)| format!("v{n}: {ty}")));
        let args = list(&mut (0..self.operands.len()).map(|n| format!("v{n}")));
        let constant = self.constant.map_or(String::new(), |constant| {
            format!("v1 = iconst.{} {:#x}", self.operands[1], constant & mask(self.operands[1]))
        });
        let how = match (&self.condition, op.constraints()) {
            (Some((cc, _)), _) => format!(" {cc}"),
            (_, types) if types.use_typevar_operand() || !types.is_polymorphic() => String::new(),
            _ => format!(".{ty}"),
        };
        let (results, flag) = if self.has_flag() { ("v8, v9", ", i8") } else { ("v8", "") };
        let text = format!(
            "function %f({types}) -> {ty}{flag} system_v {{
            block0({params}):
                {constant}
                {results} = {op}{how} {args}
                return {results}
            }}"
        );
        cranelift_reader::parse_functions(&text).expect(&text).remove(0)
    }

    /// Edge values for the parameters, in at most `limit` of their combinations.
    pub fn inputs(&self, limit: usize) -> Vec<Vec<DataValue>> {
        if self.params().iter().any(|ty| ty.bits() == 128) {
            let row = |row| {
                let bytes = |column| vector(row, column).to_le_bytes();
                let typed = self.params().iter().enumerate();
                typed.map(|(at, &ty)| DataValue::read_from_slice_le(&bytes(at), ty)).collect()
            };
            return (0..ROWS).map(row).collect();
        }
        let total: usize = self.params().iter().map(|&ty| edges(ty).len()).product();
        let input = |mut index: usize| {
            let pick = |&ty: &Type| {
                let edges = edges(ty);
                let bits = edges[index % edges.len()];
                index /= edges.len();
                match ty {
                    F32 => DataValue::F32(Ieee32::with_bits(bits as u32)),
                    F64 => DataValue::F64(Ieee64::with_bits(bits)),
                    _ => DataValue::from_integer(bits.into(), ty).unwrap(),
                }
            };
            self.params().iter().map(pick).collect()
        };
        // The stride shares no factor with the total, so that no combination comes twice.
        (0..total.min(limit)).map(|step| input(step * 19 % total)).collect()
    }

    pub fn node(&self, input: &[DataValue]) -> String {
        let dirty = |it: &DataValue| {
            format!("(low 128 {})", (bits_of(it) | u128::from(GARBAGE & !mask(it.ty()))) as i128)
        };
        let typed = input.iter().zip(&self.operands);
        let mut operands = Vec::from_iter(typed.map(|(it, &ty)| value(ty, &dirty(it), "Opaque")));
        if let (Some(constant), Some(&ty)) = (self.constant, self.operands.last()) {
            let node = format!("(Int (sext 64 (low {} {constant})))", name(ty));
            operands.push(value(ty, &format!("(low 64 {})", constant & mask(ty)), &node));
        }
        let head = match &self.condition {
            Some((_, cc)) => format!("{:?} {cc}", self.op),
            None => format!("{} {:?}", ["Unary", "Binary", "Ternary"][operands.len() - 1], self.op),
        };
        format!("({head} {})", operands.join(" "))
    }
}
