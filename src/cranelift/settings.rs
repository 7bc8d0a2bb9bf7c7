//! Reads the flags of an ISA.

use std::sync::LazyLock;

use cranelift_codegen::isa::{CallConv, TargetIsa};
use cranelift_codegen::settings::{self, ProbestackStrategy, RegallocAlgorithm};
use target_lexicon::OperatingSystem;

use super::import::call_conv;
use super::{cranelift_codegen, differences};
use crate::Options;
use crate::settings::{OptLevel, Settings, TlsModel};

/// The shared settings that we honour, or that mean nothing to a backend.
const KNOWN: &str = "regalloc_algorithm opt_level tls_model stack_switch_model libcall_call_conv \
    probestack_size_log2 probestack_strategy bb_padding_log2_minus_one log2_min_function_alignment \
    regalloc_checker regalloc_verbose_logs enable_alias_analysis enable_licm enable_verifier is_pic \
    use_colocated_libcalls enable_nan_canonicalization enable_pinned_reg enable_llvm_abi_extensions \
    enable_multi_ret_implicit_sret unwind_info preserve_frame_pointers machine_code_cfg_info \
    enable_probestack enable_heap_access_spectre_mitigation enable_table_access_spectre_mitigation \
    enable_incremental_compilation_cache_checks enable_compact_unwind_abi";

/// The ISA flags that demand something. One that starts with `has_` only permits.
const KNOWN_DEMANDS: [&str; 5] = [
    "use_bti",
    "use_csdb",
    "sign_return_address",
    "sign_return_address_all",
    "sign_return_address_with_bkey",
];

/// The name of a setting that we do not know, and that the embedder has changed.
pub(super) fn unknown(isa: &dyn TargetIsa, settings: &Settings) -> Option<&'static str> {
    static DEFAULTS: LazyLock<Vec<(usize, String)>> = LazyLock::new(|| {
        let flags = settings::Flags::new(settings::builder());
        let is_new = |name| KNOWN.split(' ').all(|known| known != name);
        let new = flags.iter().enumerate().filter(|(_, flag)| is_new(flag.name));
        new.map(|(position, flag)| (position, flag.value_string())).collect()
    });
    let changed = DEFAULTS.iter().find_map(|(position, default)| {
        isa.flags().iter().nth(*position).filter(|flag| flag.value_string() != *default)
    });
    let is_new = |name: &&str| !name.starts_with("has_") && !KNOWN_DEMANDS.contains(name);
    changed.map(|flag| flag.name).or_else(|| settings.features.iter().copied().find(is_new))
}

pub(super) fn read(isa: &dyn TargetIsa, options: &Options) -> Settings {
    let flags = isa.flags();
    let features = isa.isa_flags().into_iter().filter(|flag| flag.as_bool() == Some(true));
    Settings {
        features: features.map(|flag| flag.name).collect(),
        dialect: differences::DIALECT,
        is_windows: isa.triple().operating_system == OperatingSystem::Windows,
        opt_level: match flags.opt_level() {
            settings::OptLevel::None => OptLevel::None,
            settings::OptLevel::Speed => OptLevel::Speed,
            settings::OptLevel::SpeedAndSize => OptLevel::SpeedAndSize,
        },
        stress: options.stress,
        verifies: options.verify || flags.regalloc_checker(),

        hoists: differences::hoists(isa),
        follows_memory: flags.enable_alias_analysis(),
        canonical_nans: flags.enable_nan_canonicalization(),
        confines_heap: flags.enable_heap_access_spectre_mitigation(),
        confines_tables: flags.enable_table_access_spectre_mitigation(),

        is_pic: flags.is_pic(),
        near_libcalls: flags.use_colocated_libcalls(),
        libcall_conv: call_conv(CallConv::for_libcall(flags, isa.default_call_conv())),
        tls_model: match flags.tls_model() {
            settings::TlsModel::None => TlsModel::None,
            settings::TlsModel::ElfGd => TlsModel::ElfGd,
            settings::TlsModel::Macho => TlsModel::Macho,
            settings::TlsModel::Coff => TlsModel::Coff,
        },
        llvm_abi_extensions: flags.enable_llvm_abi_extensions(),
        implicit_sret: flags.enable_multi_ret_implicit_sret(),
        pins_register: flags.enable_pinned_reg(),

        preserves_frame_pointers: flags.preserve_frame_pointers(),
        unwind_info: flags.unwind_info(),
        compact_unwind: flags.enable_compact_unwind_abi(),
        log2_probe_interval: flags.enable_probestack().then(|| flags.probestack_size_log2()),
        outlines_probes: flags.probestack_strategy() == ProbestackStrategy::Outline,

        single_pass_allocation: flags.regalloc_algorithm() == RegallocAlgorithm::SinglePass,
        checks_allocation: flags.regalloc_checker(),
        logs_allocation: flags.regalloc_verbose_logs(),
        log2_padding_plus_one: flags.bb_padding_log2_minus_one(),
        describes_blocks: flags.machine_code_cfg_info(),
    }
}
