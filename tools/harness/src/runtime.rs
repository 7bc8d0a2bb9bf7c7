//! The runner's unwinder and collector, and what they are told of the code.
//!
//! Both walk the frame pointers, from their caller up to the trampoline.

use cranelift_codegen::ir::{
    AbiParam, ExtFuncData, ExternalName, FuncRef, Function, Signature,
    types::{I32, I64},
};
use cranelift_codegen::isa::CallConv;
use cranelift_codegen::isa::unwind::UnwindInst;
use cranelift_codegen::{
    CompiledCode, ExceptionContextLoc, FinalizedMachExceptionHandler as Handler, RegClass,
};

/// A function of the runner's that compiled code may call by name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Routine {
    /// `%__cranelift_throw(i64, i64, i64, tag: i32, payload: i64, payload: i64)`, as Cranelift's own
    /// tests call it. It ignores the first three.
    ///
    /// A handler's tag counts from the value of the last context before it, or from 0. The saved
    /// registers are restored, which needs `unwind_info`, unless the callee that is caught from has
    /// a convention that promises none. Then they are filled with garbage.
    Throw,
    /// `%__extfold_collect(distance: i64)`. It moves every object: each integer that a stack map of
    /// any frame names has the distance added to it.
    Collect,
}

impl Routine {
    pub(crate) const ALL: [Self; 2] = [Self::Throw, Self::Collect];

    /// Its name in CLIF.
    pub fn name(self) -> &'static str {
        match self {
            Self::Throw => "%__cranelift_throw",
            Self::Collect => "%__extfold_collect",
        }
    }

    /// The routine that has this name.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|routine| routine.name() == name)
    }

    /// Lets `func` call it.
    pub fn import(self, func: &mut Function) -> FuncRef {
        let mut signature = Signature::new(CallConv::SystemV);
        let types: &[_] =
            if self == Self::Throw { &[I64, I64, I64, I32, I64, I64] } else { &[I64] };
        signature.params.extend(types.iter().map(|&ty| AbiParam::new(ty)));
        let (name, signature) =
            (ExternalName::testcase(&self.name()[1..]), func.import_signature(signature));
        func.import_function(ExtFuncData { name, signature, colocated: false, patchable: false })
    }
}

/// As in `runner.c`, which says what the operands of each are.
#[derive(Clone, Copy)]
enum Kind {
    Function,
    Save,
    Context,
    SavedContext,
    Catch,
    Root,
}

/// A kind, the first and the last return address that it holds at, and three operands.
pub(crate) type Fact = [u64; 6];

/// What holds in a function that starts at `start`. Places count downwards from the frame pointer.
pub(crate) fn facts(code: &CompiledCode, call_conv: CallConv, start: u64) -> Vec<Fact> {
    let (buffer, address) = (&code.buffer, |offset: u32| start + u64::from(offset));
    let throughout = |kind, a, b| [kind as u64, start + 1, address(buffer.total_size()), a, b, 0];
    let at = |offset, kind, [a, b, c]: [u64; 3]| {
        [kind as u64, address(offset), address(offset), a, b, c]
    };

    let loses_all = matches!(call_conv, CallConv::Tail | CallConv::PreserveAll);
    let (mut facts, mut saves) = (vec![throughout(Kind::Function, 0, loses_all.into())], 0);
    for (_, step) in &buffer.unwind_info {
        match *step {
            UnwindInst::DefineNewFrame { offset_downward_to_clobbers, .. } => {
                saves = offset_downward_to_clobbers
            }
            UnwindInst::SaveReg { clobber_offset, reg } => {
                let number =
                    u64::from(reg.hw_enc()) + if reg.class() == RegClass::Int { 0 } else { 32 };
                facts.push(throughout(Kind::Save, (saves - clobber_offset).into(), number));
            }
            _ => {}
        }
    }
    for site in buffer.call_sites() {
        let size = u64::from(site.frame_offset.unwrap_or(0));
        facts.extend(site.exception_handlers.iter().map(|handler| match *handler {
            Handler::Tag(tag, to) => {
                at(site.ret_addr, Kind::Catch, [size, tag.as_u32().into(), address(to)])
            }
            Handler::Default(to) => at(site.ret_addr, Kind::Catch, [size, u64::MAX, address(to)]),
            Handler::Context(ExceptionContextLoc::SPOffset(offset)) => {
                at(site.ret_addr, Kind::Context, [size - u64::from(offset), 0, 0])
            }
            Handler::Context(ExceptionContextLoc::GPR(number)) => {
                at(site.ret_addr, Kind::SavedContext, [0, number.into(), 0])
            }
        }));
    }
    for (offset, size, map) in buffer.user_stack_maps() {
        let roots = map.entries().filter(|(ty, _)| ty.is_int());
        facts.extend(roots.map(|(ty, place)| {
            at(*offset, Kind::Root, [(size - place).into(), ty.bytes().into(), 0])
        }));
    }
    facts
}
