//! What the embedder is told about places in the code. The names are Cranelift's.

use regalloc2::PReg;

use crate::ir::{Name, Origin, SourceLoc, TrapCode};

#[derive(Clone, Copy)]
pub(crate) enum Record {
    Trap(TrapCode),
    Reloc {
        kind: Reloc,
        name: Name,
        addend: i64,
    },
    /// A return address, and which of the [sites](super::Emitted::sites) it is, if any.
    CallSite(Option<u32>),
    /// The load of an `interrupt_poll` that has this site is next.
    Poll(u32),
    /// The last so many bytes may be replaced with no-ops.
    Patchable(u32),
    /// Those of an instruction of the input, which lies before this place or after it.
    DebugTags {
        origin: Origin,
        is_after: bool,
    },
    Unwind(UnwindInst),
    /// The source location from here on.
    Source(SourceLoc),
}

/// Hands `$then!` the kinds of relocation that the targets use.
macro_rules! with_relocs {
    ($then:ident) => {
        $then! {
            Abs8 X86PCRel4 X86CallPCRel4 X86CallPLTRel4 X86GOTPCRel4 X86SecRel ElfX86_64TlsGd
            MachOX86_64Tlv Arm64Call Aarch64AdrPrelPgHi21 Aarch64AddAbsLo12Nc Aarch64AdrGotPage21
            Aarch64Ld64GotLo12Nc Aarch64TlsDescAdrPage21 Aarch64TlsDescLd64Lo12
            Aarch64TlsDescAddLo12 Aarch64TlsDescCall MachOAarch64TlsAdrPage21
            MachOAarch64TlsAdrPageOff12
        }
    };
}
pub(crate) use with_relocs;

macro_rules! define {
    ($($name:ident)*) => {
        #[derive(Clone, Copy, Debug)]
        pub(crate) enum Reloc {
            $($name,)*
        }
    };
}
with_relocs!(define);

/// A step of a prologue.
#[derive(Clone, Copy, Debug)]
pub(crate) enum UnwindInst {
    PushFrameRegs { offset_upward_to_caller_sp: u32 },
    DefineNewFrame { offset_upward_to_caller_sp: u32, offset_downward_to_clobbers: u32 },
    StackAlloc { size: u32 },
    SaveReg { clobber_offset: u32, reg: PReg },
    Aarch64SetPointerAuth { return_addresses: bool },
}
