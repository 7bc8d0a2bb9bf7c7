//! Reads the flags of an ISA.

use cranelift_codegen::isa::{CallConv, TargetIsa};
use cranelift_codegen::settings::{self, ProbestackStrategy, RegallocAlgorithm};
use target_lexicon::OperatingSystem;

use super::import::call_conv;
use crate::Options;
use crate::settings::{OptLevel, Settings, TlsModel};

pub(super) fn read(isa: &dyn TargetIsa, options: &Options) -> Settings {
    let flags = isa.flags();
    let features = isa.isa_flags().into_iter().filter(|flag| flag.as_bool() == Some(true));
    Settings {
        features: features.map(|flag| flag.name).collect(),
        is_windows: isa.triple().operating_system == OperatingSystem::Windows,
        opt_level: match flags.opt_level() {
            settings::OptLevel::None => OptLevel::None,
            settings::OptLevel::Speed => OptLevel::Speed,
            settings::OptLevel::SpeedAndSize => OptLevel::SpeedAndSize,
        },
        stress: options.stress,
        verifies: options.verify || flags.regalloc_checker(),

        hoists: flags.enable_licm(),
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
