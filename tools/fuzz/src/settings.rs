//! The flags and options that one function is compiled with.

use anyhow::Result;
use cranelift_codegen::isa::OwnedTargetIsa;
use extfold::{Options, Pass};
use extfold_harness::{Arch, Routine};
use fastrand::Rng;

use crate::case::Case;
use crate::interpret::Nans;
use crate::{Campaign, Compilers};

/// Each setting is chosen for one function in so many.
const SHARED: &[(&str, u32)] = &[
    ("enable_multi_ret_implicit_sret=true", 1),
    ("regalloc_algorithm=single_pass", 8),
    ("regalloc_checker=true", 6),
    ("enable_heap_access_spectre_mitigation=false", 2),
    ("enable_table_access_spectre_mitigation=false", 2),
    ("preserve_frame_pointers=true", 3),
    ("unwind_info=false", 4),
    ("enable_licm=false", 4),
    ("enable_probestack=true", 8),
    ("probestack_strategy=inline", 2),
    // With 4 KiB after each block, branches take their long forms and tables their 32-bit entries.
    ("bb_padding_log2_minus_one=13", 12),
];

const LEVELS: &[&str] = &["none", "none", "speed", "speed", "speed", "speed", "speed_and_size"];

/// In an order in which every prefix is a possible processor.
fn features(arch: Arch) -> &'static [&'static str] {
    match arch {
        Arch::X86_64 => &[
            "has_sse3",
            "has_ssse3",
            "has_sse41",
            "has_sse42",
            "has_popcnt",
            "has_cmpxchg16b",
            "has_avx",
            "has_lzcnt",
            "has_bmi1",
            "has_bmi2",
            "has_avx2",
            "has_fma",
            "has_avx512f",
            "has_avx512vl",
            "has_avx512dq",
            "has_avx512vbmi",
            "has_avx512bitalg",
            "has_avx512vnni",
        ],
        Arch::Aarch64 => &["has_lse", "has_fp16", "has_dotprod"],
    }
}

pub struct Settings {
    pub arch: Arch,
    pub isa: OwnedTargetIsa,
    /// The shared flags that were set, as in a filetest's `set` line.
    pub shared: Vec<String>,
    pub features: &'static [&'static str],
    pub stress: bool,
    /// Whether the functions are compiled as one batch.
    pub inlines: bool,
    pub disabled: Vec<Pass>,
    pub compilers: Option<Compilers>,
    explain: bool,
}

impl Settings {
    pub fn choose(rng: &mut Rng, arch: Arch, case: &Case, campaign: &Campaign) -> Result<Self> {
        let mut shared = vec![
            format!("opt_level={}", LEVELS[rng.usize(..LEVELS.len())]),
            format!("enable_verifier={}", rng.u32(..4) == 0),
        ];
        let chosen = SHARED.iter().filter(|(_, one_in)| rng.u32(..one_in) == 0);
        shared.extend(chosen.map(|(setting, _)| setting.to_string()));
        if case.has_arrays && rng.u32(..16) != 0 {
            shared[0] = "opt_level=speed".into();
            shared.retain(|setting| setting != "enable_licm=false");
        }
        if case.calls(Routine::Throw) {
            shared.retain(|setting| setting != "unwind_info=false");
        }
        if case.nans == Nans::Canonical {
            shared.push("enable_nan_canonicalization=true".into());
        }

        // `simplify` removes many shapes before later passes could meet them.
        let one_in = [u32::MAX, u32::MAX, 10, 3][rng.usize(..4)];
        let odds = |pass| if pass == Pass::Simplify { one_in.min(4) } else { one_in };
        let is_off = |pass: &Pass| (rng.u32(..odds(*pass)) == 0) | campaign.disabled.contains(pass);
        let disabled = Pass::ALL.iter().copied().filter(is_off).collect();
        let (stress, explain) = (rng.u32(..3) == 0, (rng.u32(..8) == 0) | campaign.explain);

        let all = features(arch);
        let mut features = &all[..[0, rng.usize(..=all.len()), all.len()][rng.usize(..3)]];
        let inlines = case.functions.len() > 1 && campaign.compilers.is_none() && rng.bool();
        // The report then says what became of each call and of each loop.
        let explain = explain || inlines || case.has_arrays;
        loop {
            let changes = shared.iter().map(String::as_str).chain(features.iter().copied());
            let isa = arch.isa(&Vec::from_iter(changes))?;
            if arch.missing_feature(&*isa).is_none() {
                let compilers = campaign.compilers;
                return Ok(Self {
                    arch,
                    isa,
                    shared,
                    features,
                    stress,
                    inlines,
                    disabled,
                    compilers,
                    explain,
                });
            }
            features = &features[..features.len() - 1];
        }
    }

    pub fn options(&self) -> Options {
        let options = Options::new().verify(true).stress(self.stress).explain(self.explain);
        self.disabled.iter().copied().fold(options, Options::disable)
    }
}
