//! Builds the expression of a [shape](super::shapes), now and then with a flaw that a fold must
//! notice: another operation, a number off by one, or another value.

use std::collections::HashMap;

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::instructions::InstructionFormat;
use cranelift_codegen::ir::types::{F32, F64, I8, I16, I32, I64};
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Opcode, Type, Value};

use super::Generator;
use super::shapes::{CONDITIONS, IDENTITIES, SIBLINGS, VALUES};
use super::values::{FLOATS, divisor};

/// Beyond this depth, operands are values that exist already.
const MAX_DEPTH: u32 = 4;

/// The conditions that every target has.
pub const FLOAT_CONDITIONS: &[FloatCC] = {
    use FloatCC::*;
    &[
        Ordered,
        Unordered,
        Equal,
        NotEqual,
        LessThan,
        LessThanOrEqual,
        GreaterThan,
        GreaterThanOrEqual,
    ]
};

/// The rest of a shape, and what its words stand for this time.
struct Instance {
    rest: &'static str,
    types: [(&'static str, Type); 13],
    numbers: [(&'static str, u32); 4],
    signed: bool,
    /// Whether `y` is the same value as `x`.
    twins: bool,
    values: HashMap<(&'static str, Type), Value>,
}

impl Instance {
    fn word(&mut self) -> &'static str {
        let text = self.rest.trim_start_matches([' ', ')']);
        let (word, rest) = text.split_at(text.find([' ', ')']).unwrap_or(text.len()));
        self.rest = rest;
        word
    }

    fn ty(&self, name: &str) -> Type {
        self.types.iter().find(|ty| ty.0 == name).expect("a shape names known types").1
    }

    fn number(&self, text: &str) -> i128 {
        if let Some(at) = text.rfind(['+', '-']) {
            let (left, right) = (self.number(&text[..at]), self.number(&text[at + 1..]));
            return if text[at..].starts_with('+') { left + right } else { left - right };
        }
        match (text.strip_prefix("2^"), self.numbers.iter().find(|number| number.0 == text)) {
            _ if text.is_empty() => 0,
            (Some(exponent), _) => 1 << self.number(exponent),
            (_, Some(&(_, number))) => number.into(),
            _ => text.parse().unwrap_or_else(|_| self.ty(text).bits().into()),
        }
    }
}

impl Generator<'_> {
    /// A value of whatever type its shape has.
    pub(super) fn expression(&mut self) -> Value {
        let shapes = self.pick(&[VALUES, VALUES, IDENTITIES]);
        self.instance(shapes)
    }

    /// A float, or something computed from one.
    pub(super) fn float_expression(&mut self) -> Value {
        let shapes = VALUES.iter().chain(IDENTITIES).filter(|shape| shape.contains("(f"));
        self.instance(&Vec::from_iter(shapes.copied()))
    }

    /// An integer to test for zero.
    pub(super) fn condition(&mut self) -> Value {
        if let Some(&earlier) = self.rng.choice(&self.scope.conditions)
            && self.one_in(4)
        {
            return if self.rng.bool() { earlier } else { self.again(earlier) };
        }
        let condition = self.instance(CONDITIONS);
        self.scope.conditions.push(condition);
        self.leak(condition)
    }

    /// Any value of the type.
    pub(super) fn operand(&mut self, ty: Type) -> Value {
        match self.rng.u32(..24) {
            _ if self.depth >= MAX_DEPTH => self.known(ty),
            0..=1 => self.loaded(ty),
            2 if ty.is_int() => self.bounded(ty),
            3..=4 => {
                let value = self.expression();
                self.convert(value, ty)
            }
            5..=7 => {
                let value = self.known(ty);
                self.again(value)
            }
            _ => self.known(ty),
        }
    }

    pub(super) fn instance(&mut self, shapes: &[&'static str]) -> Value {
        let (narrow, wide) = self.pick(&[
            (I8, I16),
            (I8, I32),
            (I8, I64),
            (I16, I32),
            (I16, I64),
            (I32, I64),
            (I32, I64),
            (I32, I64),
        ]);
        let middle = Type::int(1 << self.rng.u32(narrow.bits().ilog2()..=wide.bits().ilog2()));
        let float = self.pick(FLOATS);
        #[rustfmt::skip]
        let types = [
            ("N", narrow), ("M", middle.unwrap_or(wide)), ("W", wide), ("A", self.int_type()),
            ("R", self.pick(&[I32, I64])), ("F", float), ("I", float.as_int()),
            ("i8", I8), ("i16", I16), ("i32", I32), ("i64", I64), ("f32", F32), ("f64", F64),
        ];
        let numbers = [
            ("j", self.rng.u32(..narrow.bits())),
            ("k", self.rng.u32(..narrow.bits())),
            ("K", self.rng.u32(..wide.bits())),
            ("B", 8 * self.rng.u32(1..wide.bytes())),
        ];
        let (rest, signed) = (self.pick(shapes), self.rng.bool());
        let twins = self.one_in(12);
        let mut instance = Instance { rest, types, numbers, signed, twins, values: HashMap::new() };
        let ty = instance.word();
        self.depth += 1;
        let value = self.term(instance.ty(ty), &mut instance);
        self.depth -= 1;
        value
    }

    fn alternative(&mut self, word: &'static str) -> &'static str {
        self.pick(&Vec::from_iter(word.split('|')))
    }

    fn term(&mut self, ty: Type, instance: &mut Instance) -> Value {
        let word = instance.word();
        let Some(head) = word.strip_prefix('(') else {
            let leaf = self.alternative(word);
            return self.leaf(leaf, ty, instance);
        };
        let (names, from) = head
            .split_once('.')
            .map_or((head, None), |(names, from)| (names, Some(instance.ty(from))));
        let mut name = self.alternative(names);
        if self.one_in(16)
            && let Some(group) = SIBLINGS.iter().find(|group| group.contains(&name))
        {
            name = self.pick(group);
        }
        let value = match (name, from) {
            ("sext" | "zext" | "ext" | "red", Some(from)) => {
                let x = self.term(from, instance);
                self.resize(x, ty, name == "sext" || name == "ext" && instance.signed)
            }
            _ => {
                let value = self.operation(
                    name.parse().expect("a shape names opcodes"),
                    ty,
                    from,
                    instance,
                );
                self.resize(value, ty, instance.signed)
            }
        };
        self.leak(value)
    }

    fn leaf(&mut self, leaf: &'static str, ty: Type, instance: &mut Instance) -> Value {
        let leaf = if instance.twins && leaf == "y" { "x" } else { leaf };
        if let Some(&value) = instance.values.get(&(leaf, ty))
            && !self.one_in(24)
        {
            return value;
        }
        let value = match leaf {
            "c" | "e" => self.edge_constant(ty),
            "d" => {
                let bits = divisor(self.rng, ty);
                self.constant(ty, bits)
            }
            "0.0" | "-0.0" | "0.5" | "1.0" | "-1.0" | "2.0" | "3.0" => {
                let number: f64 = leaf.parse().expect("it is a float");
                let single = (number as f32).to_bits().into();
                self.constant(ty, if ty == F32 { single } else { number.to_bits().into() })
            }
            "l" | "b" | "t" if self.depth > MAX_DEPTH || self.wants_constant() => self.known(ty),
            "x" | "y" | "z" => self.operand(ty),
            "l" => self.loaded(ty),
            "b" => self.bounded(ty),
            "t" => {
                let condition = self.condition();
                self.resize(condition, ty, false)
            }
            _ => {
                let flaw =
                    if self.one_in(12) { self.pick(&[-1, 1, 8, ty.bits().into()]) } else { 0 };
                return self.constant(ty, instance.number(leaf) + flaw);
            }
        };
        instance.values.insert((leaf, ty), value);
        value
    }

    fn operation(
        &mut self,
        op: Opcode,
        ty: Type,
        from: Option<Type>,
        instance: &mut Instance,
    ) -> Value {
        use Opcode::*;
        let operand_type = from.unwrap_or(ty);
        match op.format() {
            InstructionFormat::Unary => {
                let x = self.term(operand_type, instance);
                if op == Bswap && ty == I8 { x } else { self.unary(op, ty, x) }
            }
            InstructionFormat::LoadNoOffset => {
                let x = self.term(operand_type, instance);
                self.b.ins().bitcast(ty, MemFlagsData::new(), x)
            }
            InstructionFormat::IntCompare | InstructionFormat::FloatCompare => {
                let code = self.alternative(instance.word());
                let (x, y) = (self.term(operand_type, instance), self.term(operand_type, instance));
                if op == Icmp {
                    let code = code.parse().unwrap_or_else(|()| self.pick(IntCC::all()));
                    self.b.ins().icmp(code, x, y)
                } else {
                    let code = self.pick(FLOAT_CONDITIONS);
                    self.b.ins().fcmp(code, x, y)
                }
            }
            InstructionFormat::IntAddTrap => {
                let (x, y, code) =
                    (self.term(ty, instance), self.term(ty, instance), self.trap_code());
                self.b.ins().uadd_overflow_trap(x, y, code)
            }
            InstructionFormat::Ternary => {
                let x = match op {
                    Select | SelectSpectreGuard if instance.rest.starts_with(" t ") => {
                        instance.word();
                        if self.depth > MAX_DEPTH { self.known(I8) } else { self.condition() }
                    }
                    Select | SelectSpectreGuard => self.term(I8, instance),
                    _ => self.term(ty, instance),
                };
                let (y, z) = (self.term(ty, instance), self.term(ty, instance));
                let (inst, dfg) = self.b.ins().Ternary(op, ty, x, y, z);
                dfg.first_result(inst)
            }
            _ => {
                let any_amount = matches!(op, Ishl | Ushr | Sshr | Rotl | Rotr) && self.one_in(4);
                let second_type = if any_amount { self.int_type() } else { operand_type };
                let (x, y) = (self.term(operand_type, instance), self.term(second_type, instance));
                let value = self.binary(op, x, y);
                let inst = self.b.func.dfg.value_def(value).unwrap_inst();
                let &[_, flag] = self.b.inst_results(inst) else { return value };
                // Where the shape gives the operands' type, it asks for the overflow flag.
                let (wanted, other) = if from.is_some() { (flag, value) } else { (value, flag) };
                if self.rng.bool() {
                    self.keep(other);
                }
                wanted
            }
        }
    }
}
