//! What a function takes and gives, and by which convention.

use smallvec::SmallVec;

use super::{Extension, Type};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Signature {
    pub params: SmallVec<[AbiParam; 6]>,
    pub returns: SmallVec<[AbiParam; 2]>,
    pub call_conv: CallConv,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct AbiParam {
    pub value_type: Type,
    pub purpose: ArgumentPurpose,
    /// How whoever passes a narrow integer must extend it.
    pub extension: Extension,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ArgumentPurpose {
    Normal,
    /// The address of this many bytes, which are passed by value.
    StructArgument(u32),
    StructReturn,
    VMContext,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum CallConv {
    #[default]
    Fast,
    Tail,
    SystemV,
    WindowsFastcall,
    AppleAarch64,
    PreserveAll,
}

impl AbiParam {
    pub fn new(value_type: Type) -> Self {
        Self { value_type, purpose: ArgumentPurpose::Normal, extension: Extension::None }
    }

    /// Whether it is the address of a struct that is passed or returned by value.
    pub fn is_struct(self) -> bool {
        matches!(self.purpose, ArgumentPurpose::StructArgument(_) | ArgumentPurpose::StructReturn)
    }
}

impl Signature {
    pub fn new(call_conv: CallConv) -> Self {
        Self { call_conv, ..Self::default() }
    }

    /// The position of the last parameter that has this purpose.
    pub fn special_param_index(&self, purpose: ArgumentPurpose) -> Option<usize> {
        self.params.iter().rposition(|param| param.purpose == purpose)
    }
}
