//! A kernel as LLVM IR with the same meaning, in a syntax that LLVM 15 and later read.
//!
//! LLVM is told no more than the CLIF says: arithmetic wraps, and any two accesses may alias.
//! Values derived from the memory parameter become pointers, so that its address optimizations
//! see them. An opcode that is not listed here is an error.

use std::cmp::Ordering;
use std::collections::{BTreeSet, HashSet};

use anyhow::{Result, bail};
use cranelift_codegen::ir::{
    BlockCall, FuncRef, Function, Inst, InstructionData, Opcode, Type, Value, types,
};

use super::flow::{edge_arg, edges_into, edges_of, pointers};

pub fn translate<'a>(functions: impl Iterator<Item = &'a Function>) -> Result<String> {
    let mut text = String::new();
    let mut declarations = BTreeSet::from(["declare void @llvm.trap()\n".to_owned()]);
    for func in functions {
        let mut func = func.clone();
        func.dfg.resolve_all_aliases();
        let (pointers, declarations) = (pointers(&func), &mut declarations);
        let writer = Writer { func: &func, pointers, declarations, text: String::new(), temps: 0 };
        text += &writer.function()?;
    }
    Ok(text + &String::from_iter(declarations))
}

fn name_of(ty: Type) -> String {
    match ty {
        types::F32 => "float".into(),
        types::F64 => "double".into(),
        _ => ty.to_string(),
    }
}

struct Writer<'a> {
    func: &'a Function,
    pointers: HashSet<Value>,
    declarations: &'a mut BTreeSet<String>,
    text: String,
    temps: usize,
}

impl Writer<'_> {
    fn line(&mut self, line: String) {
        self.text += &line;
        self.text.push('\n');
    }

    fn temp(&mut self, expr: String) -> String {
        self.temps += 1;
        let name = format!("%t{}", self.temps);
        self.line(format!("{name} = {expr}"));
        name
    }

    fn ty(&self, value: Value) -> Type {
        self.func.dfg.value_type(value)
    }

    fn typed(&self, value: Value) -> String {
        format!("{} %{value}", name_of(self.ty(value)))
    }

    /// The type and name under which a block parameter or argument travels.
    fn carried(&self, value: Value, as_pointer: bool) -> (String, String) {
        match as_pointer {
            true => ("ptr".into(), format!("%p{value}")),
            false => (name_of(self.ty(value)), format!("%{value}")),
        }
    }

    fn function(mut self) -> Result<String> {
        let func = self.func;
        let entry = func.layout.entry_block().expect("verified CLIF");
        let params = func
            .dfg
            .block_params(entry)
            .iter()
            .map(|&v| self.carried(v, self.pointers.contains(&v)));
        let params: Vec<_> = params.map(|(ty, name)| format!("{ty} {name}")).collect();
        let result =
            func.signature.returns.first().map_or("void".into(), |r| name_of(r.value_type));
        let params = params.join(", ");
        let name = &func.name.to_string()[1..];
        let scope = if name == "kernel" { "" } else { "internal" };
        self.line(format!("define {scope} {result} @{name}({params}) nounwind \"no-builtins\" {{"));
        for block in func.layout.blocks() {
            self.line(format!("{block}:"));
            for (slot, data) in func.sized_stack_slots.iter().filter(|_| block == entry) {
                self.line(format!("%{slot} = alloca [{} x i8], align 16", data.size));
            }
            let params = func.dfg.block_params(block);
            for (index, &param) in params.iter().enumerate().filter(|_| block != entry) {
                let pointer = self.pointers.contains(&param);
                let arm = |&(inst, k, call): &(Inst, usize, BlockCall)| {
                    format!(
                        "[{}, %{inst}.{k}]",
                        self.carried(edge_arg(func, call, index), pointer).1
                    )
                };
                let arms: Vec<_> = edges_into(func, block).iter().map(arm).collect();
                let (ty, name) = self.carried(param, pointer);
                self.line(format!("{name} = phi {ty} {}", arms.join(", ")));
            }
            for param in params {
                if self.pointers.contains(param) {
                    self.line(format!("%{param} = ptrtoint ptr %p{param} to i64"));
                }
            }
            for inst in func.layout.block_insts(block) {
                if let Some(expr) = self.instruction(inst)? {
                    self.line(format!("%{} = {expr}", func.dfg.first_result(inst)));
                }
                for (k, call) in edges_of(func, inst).iter().enumerate() {
                    self.line(format!(
                        "{inst}.{k}:\nbr label %{}",
                        call.block(&func.dfg.value_lists)
                    ));
                }
            }
        }
        self.line("trap:\ncall void @llvm.trap()\nunreachable\n}".into());
        Ok(self.text)
    }

    /// A function's first parameter is a pointer, if it could be.
    fn call(&mut self, inst: Inst, callee: FuncRef) -> String {
        let dfg = &self.func.dfg;
        let mut args = Vec::from_iter(dfg.inst_args(inst).iter().map(|&arg| self.typed(arg)));
        if let Some(&first) = dfg.inst_args(inst).first().filter(|&&it| self.ty(it) == types::I64) {
            args[0] = format!("ptr {}", self.address(inst, first));
        }
        let result =
            dfg.inst_results(inst).first().map_or("void".into(), |&it| name_of(self.ty(it)));
        let name = dfg.ext_funcs[callee].name.display(None).to_string();
        format!("call {result} @{}({})", &name[1..], args.join(", "))
    }

    fn nonzero(&mut self, value: Value) -> String {
        self.temp(format!("icmp ne {}, 0", self.typed(value)))
    }

    fn trap_if(&mut self, condition: String) {
        let next = format!("next{}", self.temps);
        self.line(format!("br i1 {condition}, label %trap, label %{next}\n{next}:"));
    }

    fn address(&mut self, inst: Inst, base: Value) -> String {
        let offset = self.func.dfg.insts[inst].load_store_offset().unwrap_or(0);
        let base = match self.pointers.contains(&base) {
            true => format!("%p{base}"),
            false => self.temp(format!("inttoptr i64 %{base} to ptr")),
        };
        self.temp(format!("getelementptr i8, ptr {base}, i64 {offset}"))
    }

    /// An access that may trap must stay whole and in order.
    fn volatile(&self, inst: Inst) -> &'static str {
        let dfg = &self.func.dfg;
        let may_trap =
            dfg.insts[inst].memflags().is_some_and(|flags| !dfg.mem_flags[flags].notrap());
        if may_trap { "volatile" } else { "" }
    }

    /// CLIF takes a shift amount of any type, modulo the width.
    fn amount(&mut self, amount: Value, ty: Type) -> String {
        let cast = match self.ty(amount).bits().cmp(&ty.bits()) {
            Ordering::Less => "zext",
            Ordering::Equal => "bitcast",
            Ordering::Greater => "trunc",
        };
        let amount = self.temp(format!("{cast} {} to {ty}", self.typed(amount)));
        self.temp(format!("and {ty} {amount}, {}", ty.bits() - 1))
    }

    /// A call of the intrinsic `name` that returns `ty`. Each argument starts with its type.
    fn intrinsic(&mut self, name: &str, ty: Type, args: &[String]) -> String {
        let callee = format!("{} @llvm.{name}.{ty}", name_of(ty));
        let params: Vec<_> = args.iter().filter_map(|arg| arg.split(' ').next()).collect();
        self.declarations.insert(format!("declare {callee}({})\n", params.join(", ")));
        format!("call {callee}({})", args.join(", "))
    }

    /// Writes what `inst` needs first, and returns the expression for its result if it has one.
    fn instruction(&mut self, inst: Inst) -> Result<Option<String>> {
        use Opcode::*;
        let data = self.func.dfg.insts[inst];
        let (op, a) = (data.opcode(), self.func.dfg.inst_args(inst));
        let Some(&result) = self.func.dfg.inst_results(inst).first() else {
            return self.effect(inst).map(|()| None);
        };
        let ty = self.ty(result);
        let t = name_of(ty);
        let binary = |w: &Self, name: &str| format!("{name} {}, %{}", w.typed(a[0]), a[1]);
        let cast = |w: &Self, name: &str| format!("{name} {} to {t}", w.typed(a[0]));
        let call = |w: &mut Self, name: &str, extra: Option<&str>| {
            let args = a.iter().map(|&v| w.typed(v)).chain(extra.map(String::from));
            w.intrinsic(name, ty, &Vec::from_iter(args))
        };
        Ok(Some(match (op, data) {
            (Iconst, InstructionData::UnaryImm { imm, .. }) => {
                format!("add {t} 0, {}", imm.sign_extend_from_width(ty.bits()).bits())
            }
            (F32const, InstructionData::UnaryIeee32 { imm, .. }) => {
                format!("bitcast i32 {} to float", imm.bits() as i32)
            }
            (F64const, InstructionData::UnaryIeee64 { imm, .. }) => {
                format!("bitcast i64 {} to double", imm.bits() as i64)
            }
            (Call, InstructionData::Call { func_ref, .. }) => self.call(inst, func_ref),
            (StackAddr, InstructionData::StackAddr { stack_slot, offset, .. }) => {
                let offset = i32::from(offset);
                self.line(format!(
                    "%p{result} = getelementptr i8, ptr %{stack_slot}, i64 {offset}"
                ));
                format!("ptrtoint ptr %p{result} to i64")
            }
            (Udiv | Urem, _) => {
                let is_zero = self.temp(format!("icmp eq {}, 0", self.typed(a[1])));
                self.trap_if(is_zero);
                binary(self, &op.to_string())
            }
            (Iadd, _) if self.pointers.contains(&result) => {
                let (base, offset) =
                    if self.pointers.contains(&a[0]) { (a[0], a[1]) } else { (a[1], a[0]) };
                self.line(format!("%p{result} = getelementptr i8, ptr %p{base}, i64 %{offset}"));
                format!("ptrtoint ptr %p{result} to i64")
            }
            (Iadd, _) => binary(self, "add"),
            (Isub, _) => binary(self, "sub"),
            (Imul, _) => binary(self, "mul"),
            (Band, _) => binary(self, "and"),
            (Bor, _) => binary(self, "or"),
            (Bxor, _) => binary(self, "xor"),
            (Fadd | Fsub | Fmul | Fdiv, _) => binary(self, &op.to_string()),
            (Ishl | Ushr | Sshr, _) => {
                let name = if op == Ishl {
                    "shl"
                } else if op == Ushr {
                    "lshr"
                } else {
                    "ashr"
                };
                let amount = self.amount(a[1], ty);
                format!("{name} {}, {amount}", self.typed(a[0]))
            }
            (Rotl | Rotr, _) => {
                let (amount, x) = (self.amount(a[1], ty), self.typed(a[0]));
                let name = if op == Rotl { "fshl" } else { "fshr" };
                self.intrinsic(name, ty, &[x.clone(), x, format!("{t} {amount}")])
            }
            (Ineg, _) => format!("sub {t} 0, %{}", a[0]),
            (Bnot, _) => format!("xor {}, -1", self.typed(a[0])),
            (Fneg, _) => format!("fneg {}", self.typed(a[0])),
            (Smin | Smax | Umin | Umax | Bswap | Sqrt | Fabs, _) => {
                call(self, &op.to_string(), None)
            }
            (Popcnt, _) => call(self, "ctpop", None),
            (Clz, _) => call(self, "ctlz", Some("i1 false")),
            (Ctz, _) => call(self, "cttz", Some("i1 false")),
            (Iabs, _) => call(self, "abs", Some("i1 false")),
            (Uextend, _) => cast(self, "zext"),
            (Sextend, _) => cast(self, "sext"),
            (Ireduce, _) => cast(self, "trunc"),
            (Bitcast, _) => cast(self, "bitcast"),
            (Fpromote, _) => cast(self, "fpext"),
            (Fdemote, _) => cast(self, "fptrunc"),
            (FcvtFromSint, _) => cast(self, "sitofp"),
            (FcvtFromUint, _) => cast(self, "uitofp"),
            (Bmask, _) => format!("sext i1 {} to {t}", self.nonzero(a[0])),
            (Select, _) => format!(
                "select i1 {}, {}, {}",
                self.nonzero(a[0]),
                self.typed(a[1]),
                self.typed(a[2])
            ),
            (Icmp, InstructionData::IntCompare { cond, .. }) => {
                format!("zext i1 {} to i8", self.temp(binary(self, &format!("icmp {cond}"))))
            }
            (Fcmp, InstructionData::FloatCompare { cond, .. }) => {
                let cond = match cond.to_string() {
                    c if c == "ne" => "une".into(),
                    c if c.len() == 2 => format!("o{c}"),
                    c => c,
                };
                format!("zext i1 {} to i8", self.temp(binary(self, &format!("fcmp {cond}"))))
            }
            (Load, _) => format!(
                "load {} {t}, ptr {}, align 1",
                self.volatile(inst),
                self.address(inst, a[0])
            ),
            (Uload8 | Uload16 | Uload32 | Sload8 | Sload16 | Sload32, _) => {
                let (name, address) = (op.to_string(), self.address(inst, a[0]));
                let loaded = self.temp(format!(
                    "load {} i{}, ptr {address}, align 1",
                    self.volatile(inst),
                    &name[5..]
                ));
                format!(
                    "{} i{} {loaded} to {t}",
                    if name.starts_with('u') { "zext" } else { "sext" },
                    &name[5..]
                )
            }
            _ => bail!("no LLVM translation for {op}"),
        }))
    }

    fn effect(&mut self, inst: Inst) -> Result<()> {
        use Opcode::*;
        let (op, a) = (self.func.dfg.insts[inst].opcode(), self.func.dfg.inst_args(inst));
        let line = match op {
            Store => format!(
                "store {} {}, ptr {}, align 1",
                self.volatile(inst),
                self.typed(a[0]),
                self.address(inst, a[1])
            ),
            Istore8 | Istore16 | Istore32 => {
                let bits = &op.to_string()[6..];
                let value = self.temp(format!("trunc {} to i{bits}", self.typed(a[0])));
                format!(
                    "store {} i{bits} {value}, ptr {}, align 1",
                    self.volatile(inst),
                    self.address(inst, a[1])
                )
            }
            Trapz | Trapnz => {
                let taken = self.temp(format!(
                    "icmp {} {}, 0",
                    if op == Trapz { "eq" } else { "ne" },
                    self.typed(a[0])
                ));
                self.trap_if(taken);
                return Ok(());
            }
            Call if let InstructionData::Call { func_ref, .. } = self.func.dfg.insts[inst] => {
                self.call(inst, func_ref)
            }
            Trap => "br label %trap".into(),
            Jump => format!("br label %{inst}.0"),
            Brif => format!("br i1 {}, label %{inst}.0, label %{inst}.1", self.nonzero(a[0])),
            BrTable => {
                let arms: String = (1..edges_of(self.func, inst).len())
                    .map(|k| format!(" i32 {}, label %{inst}.{k}", k - 1))
                    .collect();
                format!("switch {}, label %{inst}.0 [{arms} ]", self.typed(a[0]))
            }
            Return => format!("ret {}", a.first().map_or("void".into(), |&v| self.typed(v))),
            _ => bail!("no LLVM translation for {op}"),
        };
        self.line(line);
        Ok(())
    }
}
