//! What a function declares: types, signatures, stack slots, symbols and its stack limit.

use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::{ir as clif, isa};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::support::refuse_if;
use super::{Abi, Verdict, cranelift_codegen, differences};
use crate::ir::types::{F32, F64, I8, I16, I32, I64};
use crate::ir::{
    AbiParam, ArgumentPurpose, CallConv, Callee, Entity, Extension, Function, Name, SigRef,
    Signature, Slot, SourceLoc, StackLimit, Symbol, TrapCode, Type,
};
use crate::settings::Settings;

/// One of the types that every opcode for its kind has.
#[inline]
pub(super) fn plain_type(ty: clif::Type) -> Option<Type> {
    Some(match ty {
        clif::types::I8 => I8,
        clif::types::I16 => I16,
        clif::types::I32 => I32,
        clif::types::I64 => I64,
        clif::types::F32 => F32,
        clif::types::F64 => F64,
        _ => return None,
    })
}

pub(super) fn any_type(ty: clif::Type) -> Verdict<Type> {
    let fixed = || {
        let lane = Type::int(ty.lane_bits() as u16).filter(|_| !ty.is_dynamic_vector())?;
        if ty.lane_type().is_float() { lane.as_float() } else { lane }.by(ty.lane_count())
    };
    plain_type(ty).or_else(fixed).ok_or_else(|| format!("the type `{ty}`"))
}

pub(in super::super) fn call_conv(call_conv: isa::CallConv) -> Option<CallConv> {
    Some(match call_conv {
        isa::CallConv::Fast => CallConv::Fast,
        isa::CallConv::Tail => CallConv::Tail,
        isa::CallConv::SystemV => CallConv::SystemV,
        isa::CallConv::WindowsFastcall => CallConv::WindowsFastcall,
        isa::CallConv::AppleAarch64 => CallConv::AppleAarch64,
        isa::CallConv::PreserveAll => CallConv::PreserveAll,
        isa::CallConv::Probestack | isa::CallConv::Winch => return None,
    })
}

pub(in super::super) fn signature(source: &clif::Signature) -> Verdict<Signature> {
    let mut signature = Signature::new(call_conv(source.call_conv).ok_or_else(|| lacks(source))?);
    source.params.iter().try_for_each(|it| param(it).map(|it| signature.params.push(it)))?;
    source.returns.iter().try_for_each(|it| param(it).map(|it| signature.returns.push(it)))?;
    Ok(signature)
}

fn lacks(signature: &clif::Signature) -> String {
    format!("the `{}` calling convention", signature.call_conv)
}

fn param(param: &clif::AbiParam) -> Verdict<AbiParam> {
    Ok(AbiParam {
        value_type: any_type(param.value_type)?,
        purpose: match param.purpose {
            clif::ArgumentPurpose::Normal => ArgumentPurpose::Normal,
            clif::ArgumentPurpose::StructArgument(len) => ArgumentPurpose::StructArgument(len),
            clif::ArgumentPurpose::StructReturn => ArgumentPurpose::StructReturn,
            clif::ArgumentPurpose::VMContext => ArgumentPurpose::VMContext,
        },
        extension: match param.extension {
            clif::ArgumentExtension::None => Extension::None,
            clif::ArgumentExtension::Uext => Extension::Zero,
            clif::ArgumentExtension::Sext => Extension::Sign,
        },
    })
}

/// Brings over what instructions name, when the first does: one that nothing uses needs no support.
pub(super) struct Declarations<'s, 'a> {
    source: &'s clif::Function,
    pub abi: Abi<'a>,
    settings: &'a Settings,
    has_signature: Vec<bool>,
    symbols: FxHashMap<Name, u32>,
}

impl<'s, 'a> Declarations<'s, 'a> {
    /// Brings over what concerns the whole function.
    pub fn new(
        source: &'s clif::Function,
        abi: Abi<'a>,
        settings: &'a Settings,
        func: &mut Function,
    ) -> Verdict<Self> {
        refuse_if(!source.dynamic_stack_slots.is_empty(), "dynamic stack slots")?;
        refuse_if(source.layout.entry_block().is_none(), "a function with no blocks")?;
        let has_signature = vec![false; source.dfg.signatures.len()];
        let this = Self { source, abi, settings, has_signature, symbols: FxHashMap::default() };
        func.signature = this.checked(&source.signature)?;
        func.signatures.resize(source.dfg.signatures.len(), Signature::default());
        let slots = source.sized_stack_slots.values();
        func.slots.extend(slots.map(|it| Slot {
            size: it.size,
            align_shift: it.align_shift,
            is_named: it.key.is_some() || !source.debug_tags.is_empty(),
            is_gone: false,
        }));
        let base = source.params.base_srcloc();
        func.sources.extend(source.srclocs.values().map(|loc| source_loc(loc.expand(base))));
        if let Some((limit, handler)) = differences::stack_limit(source) {
            let convention = (abi.convention)(func.signature.call_conv);
            let vmctx = convention.and_then(|convention| convention.vmctx(&func.signature));
            let what = "a `stack_limit` that is not loaded from a `vmctx` in a register";
            let loads = vmctx.and_then(|_| loads_of(source, limit)).ok_or(what)?;
            let handler = handler.map(|function| Name::Function(function.as_u32()));
            func.stack_limit = Some(StackLimit { loads, handler });
        }
        Ok(this)
    }

    fn checked(&self, source: &clif::Signature) -> Verdict<Signature> {
        let signature = signature(source)?;
        let convention = (self.abi.convention)(signature.call_conv).ok_or_else(|| lacks(source))?;
        self.abi.check_signature(&convention, &signature, self.settings)?;
        Ok(signature)
    }

    /// The index of a new callee: the function, or one that is pointed to.
    pub fn callee(
        &mut self,
        func: &mut Function,
        signature: clif::SigRef,
        function: Option<clif::FuncRef>,
    ) -> Verdict<u32> {
        if !std::mem::replace(&mut self.has_signature[signature.index()], true) {
            let checked = self.checked(&self.source.dfg.signatures[signature])?;
            if checked.params.iter().any(|param| param.is_struct()) {
                self.abi.check_libcalls(self.settings)?;
            }
            func.signatures[signature.index()] = checked;
        }
        func.callees.push(Callee {
            signature: SigRef::new(signature.index()),
            symbol: function.map(|function| self.function(function)),
            patchable: function.is_some_and(|it| self.source.dfg.ext_funcs[it].patchable),
            poll: None,
            site: None,
        });
        Ok(func.callees.len() as u32 - 1)
    }

    /// The index of a new callee for an `interrupt_poll`.
    pub fn poll(&self, func: &mut Function, code: TrapCode) -> u32 {
        let words = |count| std::iter::repeat_n(AbiParam::new(I64), count);
        let (params, returns) = (words(2).collect(), words(1).collect());
        let signature = SigRef::new(func.signatures.len());
        func.signatures.push(Signature { params, returns, call_conv: CallConv::Tail });
        let poll = Some(code);
        func.callees.push(Callee { signature, symbol: None, patchable: false, poll, site: None });
        func.callees.len() as u32 - 1
    }

    pub fn function(&self, function: clif::FuncRef) -> Symbol {
        let near = self.source.dfg.ext_funcs[function].colocated;
        Symbol { name: Name::Function(function.as_u32()), offset: 0, near }
    }

    pub fn global(&self, global: clif::GlobalValue) -> Option<Symbol> {
        match self.source.global_values[global] {
            clif::GlobalValueData::Symbol { offset, colocated: near, .. } => {
                Some(Symbol { name: Name::Global(global.as_u32()), offset: offset.bits(), near })
            }
            _ => None,
        }
    }

    /// Its index among the function's symbols.
    pub fn symbol(&mut self, func: &mut Function, symbol: Symbol) -> u32 {
        *self.symbols.entry(symbol.name).or_insert_with(|| {
            func.symbols.push(symbol);
            func.symbols.len() as u32 - 1
        })
    }
}

/// The bits that stand for none depend on the version.
#[inline]
fn source_loc(loc: clif::SourceLoc) -> SourceLoc {
    if loc.is_default() { SourceLoc::default() } else { SourceLoc(loc.bits()) }
}

/// The offsets of the loads that lead from `vmctx` to the global value.
fn loads_of(source: &clif::Function, mut global: clif::GlobalValue) -> Option<SmallVec<[i32; 2]>> {
    let mut loads = SmallVec::new();
    // A longer chain would be a cycle.
    for _ in source.global_values.keys() {
        match source.global_values[global] {
            clif::GlobalValueData::VMContext => {
                loads.reverse();
                return Some(loads);
            }
            clif::GlobalValueData::Load { base, offset, .. } => {
                loads.push(offset.into());
                global = base;
            }
            _ => break,
        }
    }
    None
}
