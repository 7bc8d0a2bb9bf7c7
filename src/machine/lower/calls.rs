//! Arguments, returns, calls and symbols.
//!
//! A `sext` or `uext` in a signature is a duty when we pass the value, and never a fact when we
//! receive it: C compilers extend to 32 bits only, or not at all.

use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{
    AbiParam, ArgumentExtension, ExternalName, GlobalValueData, InstructionData, LibCall,
    Signature, Value,
};
use cranelift_codegen::isa::CallConv;
use regalloc2::RegClass;
use smallvec::SmallVec;

use super::Lowering;
use crate::clif::{Extension, Prelude};
use crate::machine::abi::{Location, Locations, class_of};
use crate::machine::code::{Exit, Fixed};
use crate::machine::{Area, Base, Call, Callee, Convention, Memory, Op, Reg, Size, Symbol, Target};

type Regs = SmallVec<[Reg; 8]>;

impl<T: Target> Lowering<'_, T> {
    fn convention(&self, signature: &Signature) -> Convention {
        self.target.convention(signature.call_conv).expect("the convention was found supported")
    }

    pub(super) fn prepare_return_area(&mut self) {
        let signature = &self.func.signature;
        if self.convention(signature).returns_on_stack(signature) {
            self.return_area = Some(self.temp(RegClass::Int));
        }
    }

    /// Defines the parameters of the entry block that anyone asked for.
    pub(super) fn receive_arguments(&mut self) {
        let func = self.func;
        let assignment = self.convention(&func.signature).assign(&func.signature);
        let params = || func.dfg.block_params(self.block).iter().zip(&assignment.args.of);
        let mut fixed = Vec::from_iter(self.return_area.zip(assignment.return_area));
        let mut loads = Vec::new();
        for (&param, &location) in params() {
            match location {
                _ if !self.is_wanted(param) => {}
                Location::Reg(preg) => fixed.push((self.reg(param), preg)),
                Location::Stack(offset, _) => loads.push((param, offset)),
            }
        }
        self.emit_op(Op::Arguments(fixed.into()));
        for (param, offset) in loads {
            let ty = self.value_type(param);
            let mem = Memory::at(Base::Frame(Area::Incoming), offset, Size::of(ty));
            let reg = self.load_reg(ty, &Extension::None, mem);
            self.define(param, reg);
        }
    }

    pub(super) fn lower_return(&mut self) {
        let func = self.func;
        let assignment = self.convention(&func.signature).assign(&func.signature);
        let values = self.outgoing(&func.signature.returns, func.dfg.inst_args(self.root));
        let area = self.return_area.map_or(Base::None, Base::Reg);
        let fixed = self.hand_over(&values, &assignment.results, area);
        self.end_block(Exit::Return(fixed.as_slice().into()));
    }

    pub(super) fn lower_call(&mut self) {
        let dfg = &self.func.dfg;
        let signature = &dfg.signatures[dfg.call_signature(self.root).expect("the root is a call")];
        let args = self.outgoing(&signature.params, dfg.inst_variable_args(self.root));
        let callee = match dfg.insts[self.root] {
            InstructionData::Call { func_ref, .. } => {
                self.callee(dfg.ext_funcs[func_ref].name.clone(), dfg.ext_funcs[func_ref].colocated)
            }
            _ => Callee::Reg(self.reg(dfg.inst_args(self.root)[0])),
        };
        let results = self.call(callee, signature, &args);
        for (&value, reg) in dfg.inst_results(self.root).iter().zip(results) {
            self.define(value, reg);
        }
    }

    pub fn libcall_1(&mut self, libcall: &LibCall, x: Reg) -> Reg {
        self.libcall(*libcall, &[x])
    }

    pub fn libcall_3(&mut self, libcall: &LibCall, x: Reg, y: Reg, z: Reg) -> Reg {
        self.libcall(*libcall, &[x, y, z])
    }

    fn libcall(&mut self, libcall: LibCall, args: &[Reg]) -> Reg {
        let flags = self.isa.flags();
        let call_conv = CallConv::for_libcall(flags, self.isa.default_call_conv());
        let callee = self.callee(ExternalName::LibCall(libcall), flags.use_colocated_libcalls());
        self.call(callee, &libcall.signature(call_conv, I64), args)[0]
    }

    fn callee(&mut self, name: ExternalName, near: bool) -> Callee {
        if near {
            Callee::Near(name)
        } else {
            Callee::Reg(self.symbol(Symbol { name, offset: 0, near }))
        }
    }

    fn call(&mut self, callee: Callee, signature: &Signature, args: &[Reg]) -> Regs {
        let convention = self.convention(signature);
        let assignment = convention.assign(signature);
        let results_at = assignment.args.stack_bytes;
        let stack_bytes = results_at + assignment.results.stack_bytes;
        self.code.outgoing_bytes = self.code.outgoing_bytes.max(stack_bytes);

        let mut args = self.hand_over(args, &assignment.args, Base::Frame(Area::Outgoing));
        if let Some(preg) = assignment.return_area {
            args.push((self.frame_address(Area::Outgoing, results_at as i32), preg));
        }
        let mut call =
            Call { callee, args, results: SmallVec::new(), clobbers: convention.clobbers };
        let mut loads = Vec::new();
        let mut results = Regs::new();
        for (param, &location) in signature.returns.iter().zip(&assignment.results.of) {
            let dst = self.temp(class_of(param.value_type));
            results.push(dst);
            match location {
                Location::Reg(preg) => {
                    call.results.push((dst, preg));
                    call.clobbers.remove(preg);
                }
                Location::Stack(offset, _) => {
                    let (base, size) = (Base::Frame(Area::Outgoing), Size::of(param.value_type));
                    let mem = Memory::at(base, results_at as i32 + offset, size);
                    loads.push(Op::Load { dst, mem, signed: false });
                }
            }
        }
        self.emit_op(Op::Call(Box::new(call)));
        for load in loads {
            self.emit_op(load);
        }
        results
    }

    /// The registers of values that leave the function, extended as their parameters say.
    fn outgoing(&mut self, params: &[AbiParam], values: &[Value]) -> Regs {
        let prepare = |(param, &value): (&AbiParam, &Value)| {
            let ext = match param.extension {
                _ if !param.value_type.is_int() => Extension::None,
                ArgumentExtension::None => Extension::None,
                ArgumentExtension::Uext => Extension::Zero,
                ArgumentExtension::Sext => Extension::Sign,
            };
            if ext != Extension::None && self.can_extend_load(&ext, value).is_some() {
                return self.extend_load(&ext, value);
            }
            let reg = self.reg(value);
            self.extend_reg(&ext, &Size::of(param.value_type), reg)
        };
        params.iter().zip(values).map(prepare).collect()
    }

    /// Stores the values that go on the stack, at `area`, and pairs the rest with their registers.
    fn hand_over(&mut self, regs: &[Reg], to: &Locations, area: Base) -> SmallVec<[Fixed; 6]> {
        let mut fixed = SmallVec::new();
        for (&reg, &location) in regs.iter().zip(&to.of) {
            match location {
                Location::Reg(preg) => fixed.push((reg, preg)),
                Location::Stack(offset, size) => {
                    self.store_reg(reg, Memory::at(area, offset, size))
                }
            }
        }
        fixed
    }

    /// `func_addr` and `symbol_value`.
    pub(super) fn lower_symbol(&mut self) -> Option<Reg> {
        let symbol = match self.dfg().insts[self.root] {
            InstructionData::FuncAddr { func_ref, .. } => {
                let callee = &self.dfg().ext_funcs[func_ref];
                Symbol { name: callee.name.clone(), offset: 0, near: callee.colocated }
            }
            InstructionData::UnaryGlobalValue { global_value, .. } => {
                match &self.func.global_values[global_value] {
                    GlobalValueData::Symbol { name, offset, colocated, .. } => {
                        Symbol { name: name.clone(), offset: offset.bits(), near: *colocated }
                    }
                    _ => return None,
                }
            }
            _ => return None,
        };
        Some(self.symbol(symbol))
    }

    fn symbol(&mut self, symbol: Symbol) -> Reg {
        self.emit_op_to(RegClass::Int, |dst| Op::Symbol { dst, symbol: Box::new(symbol) })
    }
}
