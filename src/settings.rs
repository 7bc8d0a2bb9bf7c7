//! The embedder's settings that the backend honours. Each field is Cranelift's flag of a like name.

use crate::ir::CallConv;

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    /// The ISA flags that are set, by their names.
    pub features: Vec<&'static str>,
    pub dialect: Dialect,
    pub is_windows: bool,
    pub opt_level: OptLevel,
    /// [`Options::stress`](crate::Options::stress).
    pub stress: bool,
    /// Whether our own verifier runs after each pass.
    pub verifies: bool,

    /// Whether work may move out of a loop: `enable_licm`.
    pub hoists: bool,
    /// Whether loads and stores may be found needless: `enable_alias_analysis`.
    pub follows_memory: bool,
    pub canonical_nans: bool,
    /// The two Spectre mitigations.
    pub confines_heap: bool,
    pub confines_tables: bool,

    pub is_pic: bool,
    pub near_libcalls: bool,
    /// `None` if it is one that we do not have.
    pub libcall_conv: Option<CallConv>,
    pub tls_model: TlsModel,
    pub llvm_abi_extensions: bool,
    pub implicit_sret: bool,
    pub pins_register: bool,

    pub preserves_frame_pointers: bool,
    pub unwind_info: bool,
    pub compact_unwind: bool,
    /// The log2 of the distance between stack probes, if there are to be any.
    pub log2_probe_interval: Option<u8>,
    pub outlines_probes: bool,

    pub single_pass_allocation: bool,
    pub checks_allocation: bool,
    pub logs_allocation: bool,
    pub log2_padding_plus_one: u8,
    pub describes_blocks: bool,
}

/// The rules of linking and calling that changed from one version of Cranelift to the next.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(test, derive(Default))]
pub(crate) struct Dialect {
    /// On x86-64 the relocation of a call may lead to a veneer, so an address has another kind.
    pub addresses_differ_from_calls: bool,
    /// x86-64's `windows_fastcall` returns a second float in `xmm1`.
    pub windows_returns_two_floats: bool,
    /// In AArch64's `system_v` and `apple_aarch64`, stock follows the platform: after an i128 on the
    /// stack, no integer gets a register.
    pub arm_i128_exhausts: bool,
    /// x86-64's `tail` passes the pointer to its results after the arguments.
    pub tail_return_area_is_last: bool,
}

impl Settings {
    pub fn has(&self, feature: &str) -> bool {
        self.features.contains(&feature)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OptLevel {
    None,
    Speed,
    SpeedAndSize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TlsModel {
    None,
    ElfGd,
    Macho,
    Coff,
}
