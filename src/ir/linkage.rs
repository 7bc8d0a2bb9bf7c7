//! What a function names outside itself.

use super::types::{F32, F64, I8X16, I64};
use super::{AbiParam, CallConv, SigRef, Signature, TrapCode};

/// What a relocation refers to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Name {
    /// That of the input's function reference with this number.
    Function(u32),
    /// That of the input's global value with this number.
    Global(u32),
    LibCall(LibCall),
    /// The index of the module's thread-local storage on Windows.
    CoffTlsIndex,
}

/// An address that the linker supplies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Symbol {
    pub name: Name,
    pub offset: i64,
    /// Within reach of a relative address: colocated, in Cranelift's terms.
    pub near: bool,
}

/// What a call goes to.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Callee {
    pub signature: SigRef,
    /// `None` if the call's first operand points to it.
    pub symbol: Option<Symbol>,
    /// Whether the embedder may replace the call with no-ops.
    pub patchable: bool,
    /// For an `interrupt_poll`, which calls whatever handles a fault of its load: the code of that.
    pub poll: Option<TrapCode>,
    /// Which of the function's sites the call is, if it has an exception table or a stack map.
    pub site: Option<u32>,
}

/// A routine of the runtime's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum LibCall {
    Probestack,
    CeilF32,
    CeilF64,
    FloorF32,
    FloorF64,
    TruncF32,
    TruncF64,
    NearestF32,
    NearestF64,
    FmaF32,
    FmaF64,
    Memcpy,
    ElfTlsGetAddr,
    X86Pshufb,
}

impl LibCall {
    pub fn signature(self, call_conv: CallConv) -> Signature {
        use LibCall::*;
        let (ty, count) = match self {
            CeilF32 | FloorF32 | TruncF32 | NearestF32 => (F32, 1),
            CeilF64 | FloorF64 | TruncF64 | NearestF64 => (F64, 1),
            FmaF32 => (F32, 3),
            FmaF64 => (F64, 3),
            Memcpy => (I64, 3),
            X86Pshufb => (I8X16, 2),
            Probestack | ElfTlsGetAddr => unreachable!("{self:?} has a convention of its own"),
        };
        let list = |count| std::iter::repeat_n(AbiParam::new(ty), count);
        Signature { params: list(count).collect(), returns: list(1).collect(), call_conv }
    }
}
