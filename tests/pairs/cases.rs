//! One small function for each opcode with each choice of types, conditions and byte order.
//!
//! The types come from Cranelift's own table of constraints, and its verifier has the last word.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::instructions::{InstructionFormat as Format, ResolvedConstraint};
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{AtomicRmwOp, Function, Opcode};
use cranelift_codegen::verify_function;
use extfold_harness::Arch;

use crate::values::{self, Operand};

/// The opcodes that may fall back, as `docs/support.md` lists them. They have no cases.
pub const LEFT_TO_STOCK: [Opcode; 6] = [
    Opcode::TryCall,
    Opcode::TryCallIndirect,
    Opcode::GetExceptionHandlerAddress,
    Opcode::StackSwitch,
    Opcode::DynamicStackAddr,
    Opcode::ExtractVector,
];

pub struct Case {
    pub op: Opcode,
    pub form: Form,
    /// The function under test, and then any that it calls.
    pub functions: Vec<Function>,
    pub operands: Vec<Operand>,
}

/// Where the last operand of the instruction comes from.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Register,
    Constant,
    Memory,
}

/// Every type that fits a register or a pair of them. Stock Cranelift compiles no other.
fn types() -> impl Iterator<Item = Type> {
    let lanes = [I8, I16, I32, I64, I128, F16, F32, F64, F128].into_iter();
    let all = lanes.flat_map(|lane| [1, 2, 4, 8, 16].map(|count| lane.by(count)));
    all.flatten().filter(|ty| ty.bits() <= 128)
}

pub fn all() -> Vec<Case> {
    let isa = Arch::X86_64.isa(&["enable_pinned_reg", "preserve_frame_pointers"]).unwrap();
    let mut cases = Vec::new();
    for &op in Opcode::all().iter().filter(|op| !LEFT_TO_STOCK.contains(op)) {
        let before = cases.len();
        for draft in typings(op).flat_map(Typing::drafts) {
            let text = draft.text();
            let functions = cranelift_reader::parse_functions(&text)
                .unwrap_or_else(|error| panic!("{error} in\n{text}"));
            if verify_function(&functions[0], &*isa).is_ok() {
                cases.push(Case { op, form: draft.form, functions, operands: draft.params });
            }
        }
        assert!(cases.len() > before, "the verifier accepts no case of `{op}`");
    }
    cases
}

/// An opcode with a type for each of its fixed operands and results.
#[derive(Clone)]
struct Typing {
    op: Opcode,
    ctrl: Type,
    args: Vec<Type>,
    results: Vec<Type>,
}

fn typings(op: Opcode) -> impl Iterator<Item = Typing> {
    let constraints = op.constraints();
    let ctrls = match constraints.ctrl_typeset() {
        Some(set) => types().filter(|&ty| set.contains(ty)).collect(),
        None => vec![INVALID],
    };
    ctrls.into_iter().flat_map(move |ctrl| {
        let results =
            (0..constraints.num_fixed_results()).map(|n| constraints.result_type(n, ctrl));
        let mut all = vec![Typing { op, ctrl, args: Vec::new(), results: results.collect() }];
        for n in 0..constraints.num_fixed_value_arguments() {
            let choices = match constraints.value_argument_constraint(n, ctrl) {
                ResolvedConstraint::Bound(ty) => vec![ty],
                ResolvedConstraint::Free(set) => types().filter(|&ty| set.contains(ty)).collect(),
            };
            let with = |typing: &Typing, ty| Typing {
                args: [&typing.args[..], &[ty]].concat(),
                ..typing.clone()
            };
            all =
                all.iter().flat_map(|typing| choices.iter().map(|&ty| with(typing, ty))).collect();
        }
        all
    })
}

/// A function whose parameters are `v0`, `v1` and so on.
#[derive(Clone)]
struct Draft {
    form: Form,
    params: Vec<Operand>,
    results: Vec<Type>,
    convention: &'static str,
    preamble: String,
    body: String,
    callee: String,
}

fn list<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(", ")
}

fn names(range: std::ops::Range<usize>) -> String {
    list(range.map(|n| format!("v{n}")))
}

impl Draft {
    fn new(params: &[Type], results: &[Type], body: String) -> Self {
        Self {
            form: Form::Register,
            params: params.iter().copied().map(Operand::Edges).collect(),
            results: results.to_vec(),
            convention: "system_v",
            preamble: String::new(),
            body,
            callee: String::new(),
        }
    }

    fn declaring(self, preamble: &str) -> Self {
        Self { preamble: preamble.into(), ..self }
    }

    fn text(&self) -> String {
        let Self { convention, preamble, body, callee, .. } = self;
        let types = || self.params.iter().map(|param| param.ty());
        let params = list(types().enumerate().map(|(n, ty)| format!("v{n}: {ty}")));
        let arrow = if self.results.is_empty() { "" } else { "->" };
        let signature = format!("({}) {arrow} {} {convention}", list(types()), list(&self.results));
        format!("function %f{signature} {{\n{preamble}\nblock0({params}):\n{body}\n}}\n{callee}")
    }
}

const ORDERS: [&str; 3] = ["", "little", "big"];

impl Typing {
    /// The instruction, as `v20, v21 = op.type operands`.
    fn inst(&self, operands: &str) -> String {
        let suffix = if self.ctrl == INVALID { String::new() } else { format!(".{}", self.ctrl) };
        let equals = if self.results.is_empty() { "" } else { "=" };
        format!("{} {equals} {}{suffix} {operands}", names(20..20 + self.results.len()), self.op)
    }

    /// A function that is the instruction, and returns its results.
    fn alone(&self, operands: &str) -> Draft {
        let body =
            format!("{}\nreturn {}", self.inst(operands), names(20..20 + self.results.len()));
        Draft::new(&self.args, &self.results, body)
    }

    /// As `alone`, and again with the last operand a constant and with it loaded.
    fn in_each_form(&self, before: &str, after: &str) -> Vec<Draft> {
        let last = self.args.len() - 1;
        let (ty, others) = (self.args[last], (0..last).map(|n| format!("v{n}, ")));
        let others = String::from_iter(others);
        let with = |last: &str| self.alone(&format!("{before} {others}{last}{after}"));

        let (mut constant, mut memory) = (with("v10"), with("v10"));
        constant.form = Form::Constant;
        constant.params.pop();
        constant.body.insert_str(0, &values::define("v10", ty, values::typical(ty)));
        memory.form = Form::Memory;
        memory.params.push(Operand::Room(ty));
        let room = last + 1;
        memory.body.insert_str(0, &format!("store v{last}, v{room}\nv10 = load.{ty} v{room}\n"));
        vec![with(&format!("v{last}")), constant, memory]
    }

    /// An access in each byte order, if operand `at` has the type of an address.
    fn accesses(&self, at: usize, address: Operand, operands: &str) -> Vec<Draft> {
        let access = |order| {
            let mut draft = self.alone(&format!("{order} {operands}"));
            draft.params[at] = address;
            draft
        };
        if self.args[at] == I64 { ORDERS.map(access).into() } else { Vec::new() }
    }

    /// An atomic update of memory that holds an edge value.
    fn updates(&self, operands: &str) -> Vec<Draft> {
        let mut drafts = self.accesses(0, Operand::Aligned, operands);
        for draft in &mut drafts {
            draft.body.insert_str(0, &format!("store v{}, v0\n", self.args.len()));
            draft.params.push(Operand::Edges(self.ctrl));
        }
        drafts
    }

    fn drafts(self) -> Vec<Draft> {
        let Self { op, ctrl, .. } = self;
        let lanes = || {
            let count = self.args[0].lane_count();
            (0..count).filter(move |&lane| lane < 2 || lane == count / 2 || lane == count - 1)
        };
        match op.format() {
            Format::Unary | Format::Binary | Format::Ternary if op != Opcode::SetPinnedReg => {
                self.in_each_form("", "")
            }
            Format::IntAddTrap | Format::CondTrap => self.in_each_form("", ", user1"),
            Format::IntCompare => {
                IntCC::all().iter().flat_map(|cc| self.in_each_form(&cc.to_string(), "")).collect()
            }
            Format::FloatCompare => FloatCC::all()
                .iter()
                .flat_map(|cc| self.in_each_form(&cc.to_string(), ""))
                .collect(),
            Format::BinaryImm8 | Format::TernaryImm8 => {
                lanes().flat_map(|lane| self.in_each_form("", &format!(", {lane}"))).collect()
            }
            Format::Shuffle => {
                let shuffle = |mask| self.in_each_form("", &format!(", {mask:#034x}"));
                values::masks().into_iter().flat_map(shuffle).collect()
            }
            Format::LoadNoOffset if op == Opcode::Bitcast => {
                ORDERS.iter().flat_map(|order| self.in_each_form(order, "")).collect()
            }

            Format::Load => self.accesses(0, Operand::Address, "v0+8"),
            Format::Store => self.accesses(1, Operand::Address, "v0, v1+8"),
            Format::LoadNoOffset => self.accesses(0, Operand::Aligned, "v0"),
            Format::StoreNoOffset => self.accesses(1, Operand::Aligned, "v0, v1"),
            Format::AtomicCas => self.updates("v0, v1, v2"),
            Format::AtomicRmw => {
                let update = |op| self.updates(&format!("{op} v0, v1"));
                AtomicRmwOp::all().iter().flat_map(update).collect()
            }

            Format::UnaryImm
            | Format::UnaryIeee16
            | Format::UnaryIeee32
            | Format::UnaryIeee64
            | Format::UnaryConst => {
                let ty = self.results[0];
                let constant = |bits| values::define("v0", ty, bits) + "return v0";
                values::constants(ty).map(|bits| Draft::new(&[], &[ty], constant(bits))).collect()
            }
            // An address has 64 bits on both targets.
            _ if ctrl == I32 && !matches!(op, Opcode::Brif) => Vec::new(),
            _ => self.control(),
        }
    }

    /// The instructions that need more around them. Those that take any values get each type.
    fn control(&self) -> Vec<Draft> {
        use Opcode::*;
        let op = self.op;
        let each_type = |draft: &dyn Fn(Type) -> Draft| types().map(draft).collect();
        let through = |address: &str, preamble| {
            let body =
                format!("{}\nstore v0, v20\nv1 = load.i64 v20\nreturn v1", self.inst(address));
            vec![Draft::new(&[I64], &[I64], body).declaring(preamble)]
        };
        match op {
            Return => each_type(&|ty| Draft::new(&[ty, ty], &[ty, ty], "return v1, v0".into())),
            Jump => each_type(&|ty| {
                let body = format!("jump block1(v1)\nblock1(v2: {ty}):\nreturn v2");
                Draft::new(&[ty, ty], &[ty], body)
            }),
            Brif => each_type(&|ty| {
                let body = format!("brif v0, block1(v1), block1(v2)\nblock1(v3: {ty}):\nreturn v3");
                Draft::new(&[self.ctrl, ty, ty], &[ty], body)
            }),
            BrTable => each_type(&|ty| {
                let table = "br_table v0, block1(v1), [block1(v2), block1(v1), block1(v2)]";
                Draft::new(&[I32, ty, ty], &[ty], format!("{table}\nblock1(v3: {ty}):\nreturn v3"))
            }),
            Call | CallIndirect | ReturnCall | ReturnCallIndirect => each_type(&|ty| call(op, ty)),
            FuncAddr => vec![call(CallIndirect, I64)],
            Trap => vec![Draft::new(&[], &[], "trap user1".into())],
            StackAddr => through("ss0+8", "ss0 = explicit_slot 16"),
            SymbolValue => through("gv0", "gv0 = symbol %data+8"),
            TlsValue => vec![self.alone("gv0").declaring("gv0 = symbol tls %data")],
            GetPinnedReg | SetPinnedReg => {
                let body = "v1 = get_pinned_reg.i64\nset_pinned_reg v0\n\
                    v2 = get_pinned_reg.i64\nset_pinned_reg v1\nreturn v2";
                vec![Draft::new(&[I64], &[I64], body.into())]
            }
            _ if op.format() == Format::NullAry => vec![self.alone("")],
            _ => panic!("`{op}` has no case, and is not left to stock Cranelift"),
        }
    }
}

/// Passes nine values, so that the last, which comes back, is on the stack.
fn call(op: Opcode, ty: Type) -> Draft {
    let convention = if op.is_return() { "tail" } else { "system_v" };
    let signature = format!("({}) -> {ty} {convention}", list([ty; 9]));
    let name = format!("%ninth_{ty}_{convention}");
    let args = list(["v0"; 8]) + ", v1";
    let (address, target) = match op.format() {
        Format::Call => ("", "fn0"),
        _ => ("v2 = func_addr.i64 fn0\n", "sig0, v2"),
    };
    let body = match op.is_return() {
        true => format!("{address}{op} {target}({args})"),
        false => format!("{address}v3 = {op} {target}({args})\nreturn v3"),
    };
    let params = list((0..9).map(|n| format!("v{n}: {ty}")));
    Draft {
        convention,
        preamble: format!("sig0 = {signature}\nfn0 = {name} sig0"),
        callee: format!("function {name}{signature} {{\nblock0({params}):\nreturn v8\n}}"),
        ..Draft::new(&[ty, ty], &[ty], body)
    }
}
