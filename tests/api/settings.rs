//! No flag or attribute of Cranelift's is ignored. Each is classified here, and a new one fails a
//! test until it is.

use cranelift_codegen::Context;
use cranelift_codegen::ir::{Function, MachMemFlags, MemFlagsData, StackSlotData, StackSlotKind};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::settings::{self, Setting};
use cranelift_reader::{IsaSpec, ParseOptions, parse_functions, parse_test};
use extfold_harness::{Arch, configure};

use crate::{filetests, strict};

#[derive(Clone, Copy, PartialEq)]
enum Class {
    /// It changes what some function compiles to.
    Honoured,
    /// It only checks or logs, and changes nothing that a valid function compiles to.
    Diagnostic,
    /// It changes nothing, for the reason beside it.
    Irrelevant,
}
use Class::*;

const FLAGS: &[(&str, Class)] = &[
    ("bb_padding_log2_minus_one", Honoured),
    ("enable_alias_analysis", Honoured),
    ("enable_compact_unwind_abi", Honoured),
    ("enable_heap_access_spectre_mitigation", Honoured),
    // Only `Context::compile_with_cache` reads it.
    ("enable_incremental_compilation_cache_checks", Irrelevant),
    ("enable_licm", Honoured),
    ("enable_llvm_abi_extensions", Honoured),
    ("enable_multi_ret_implicit_sret", Honoured),
    ("enable_nan_canonicalization", Honoured),
    ("enable_pinned_reg", Honoured),
    ("enable_probestack", Honoured),
    ("enable_table_access_spectre_mitigation", Honoured),
    ("enable_verifier", Diagnostic),
    ("is_pic", Honoured),
    ("libcall_call_conv", Honoured),
    ("log2_min_function_alignment", Honoured),
    ("machine_code_cfg_info", Honoured),
    ("opt_level", Honoured),
    ("preserve_frame_pointers", Honoured),
    ("probestack_size_log2", Honoured),
    ("probestack_strategy", Honoured),
    ("regalloc_algorithm", Honoured),
    ("regalloc_checker", Diagnostic),
    ("regalloc_verbose_logs", Diagnostic),
    // Only `stack_switch` reads it, and that falls back.
    ("stack_switch_model", Irrelevant),
    ("tls_model", Honoured),
    ("unwind_info", Honoured),
    ("use_colocated_libcalls", Honoured),
    // x86-64.
    ("has_avx", Honoured),
    ("has_avx2", Honoured),
    ("has_avx512bitalg", Honoured),
    ("has_avx512dq", Honoured),
    ("has_avx512f", Honoured),
    ("has_avx512vbmi", Honoured),
    ("has_avx512vl", Honoured),
    ("has_avx512vnni", Honoured),
    ("has_avx_vnni", Honoured),
    ("has_bmi1", Honoured),
    ("has_bmi2", Honoured),
    ("has_cmpxchg16b", Honoured),
    ("has_fma", Honoured),
    ("has_lzcnt", Honoured),
    ("has_popcnt", Honoured),
    ("has_sse3", Honoured),
    ("has_sse41", Honoured),
    ("has_sse42", Honoured),
    ("has_ssse3", Honoured),
    // AArch64.
    ("has_dotprod", Honoured),
    // It permits instructions that no rule uses.
    ("has_fp16", Irrelevant),
    ("has_i8mm", Honoured),
    ("has_lse", Honoured),
    ("has_pauth", Honoured),
    ("sign_return_address", Honoured),
    ("sign_return_address_all", Honoured),
    ("sign_return_address_with_bkey", Honoured),
    ("use_bti", Honoured),
    ("use_csdb", Honoured),
];

/// Shows the flags that no filetest names.
const SAMPLES: &str = "
set opt_level=speed
set enable_probestack
set enable_multi_ret_implicit_sret
target x86_64
target x86_64 has_sse3
target aarch64 use_csdb sign_return_address

function %leaf(i64, i64, f64, i32) -> i64, i64, i64 system_v {
block0(v0: i64, v1: i64, v2: f64, v3: i32):
    v4 = load.i64 v0
    v5 = load.i64 v0
    v6 = splat.f64x2 v2
    store v6, v1
    br_table v3, block1, [block1, block2, block3, block2, block1, block3, block2, block3, block1]
block1:
    return v4, v5, v1
block2:
    return v5, v0, v4
block3:
    v7 = clz v1
    return v1, v7, v0
}

function %large(f64) -> f64, i64 system_v {
    ss0 = explicit_slot 5000
    gv0 = symbol %data
block0(v0: f64):
    v1 = ceil v0
    v2 = symbol_value.i64 gv0
    return v1, v2
}";

fn settings() -> Vec<Setting> {
    let own = Arch::ALL.map(|arch| cranelift_codegen::isa::lookup_by_name(arch.name()).unwrap());
    let all = settings::builder().iter().chain(own.iter().flat_map(|isa| isa.iter()));
    // A preset only sets other flags.
    all.filter(|setting| setting.kind != settings::SettingKind::Preset).collect()
}

#[test]
fn every_flag_is_classified() {
    let mut known = Vec::from_iter(settings().iter().map(|setting| setting.name));
    let mut classified = Vec::from_iter(FLAGS.iter().map(|(name, _)| *name));
    known.sort();
    classified.sort();
    assert_eq!(known, classified);
}

fn output(func: &Function, isa: &dyn TargetIsa) -> Option<String> {
    let code = strict().compile(&mut Context::for_function(func.clone()), isa).ok()?.code;
    let buffer = &code.buffer;
    let parts = (buffer.data(), buffer.alignment, buffer.relocs(), &buffer.unwind_info);
    Some(format!("{parts:?} {:?}", code.bb_starts))
}

/// Whether some function of the file, on one of its targets, depends on the setting.
fn shows(text: &str, setting: &Setting) -> bool {
    let file = parse_test(text, ParseOptions::default()).unwrap();
    let IsaSpec::Some(isas) = &file.isa_spec else { return false };
    let values = match setting.kind {
        settings::SettingKind::Bool => &["false", "true"],
        _ => setting.values.unwrap_or(&["5", "14"]),
    };
    isas.iter().any(|isa| {
        let change = |value| configure(&**isa, &[format!("{}={value}", setting.name)]).ok();
        let variants = Vec::from_iter(values.iter().filter_map(change));
        file.functions.iter().any(|(func, _)| {
            let outputs = Vec::from_iter(variants.iter().map(|isa| output(func, &**isa)));
            outputs.windows(2).any(|pair| pair[0] != pair[1])
        })
    })
}

#[test]
fn a_flag_changes_some_code_just_if_it_is_honoured() {
    let mut files = Vec::from_iter(filetests());
    files.sort_by_key(String::len);
    let misclassified = settings().into_iter().filter(|setting| {
        let is_honoured = FLAGS.contains(&(setting.name, Honoured));
        let naming = files.iter().filter(|text| is_honoured && text.contains(setting.name));
        let mut texts = [SAMPLES].into_iter().chain(naming.map(String::as_str));
        texts.any(|text| shows(text, setting)) != is_honoured
    });
    assert_eq!(Vec::from_iter(misclassified.map(|setting| setting.name)), [""; 0]);
}

/// Cranelift has no list of memory flags, but it prints all that are set.
#[test]
fn every_memory_flag_is_classified() {
    // SAFETY: the flags are an integer, of which any value is valid.
    let all = unsafe { std::mem::transmute::<u16, MachMemFlags>(u16::MAX) };
    // These say what an access does, and are honoured: its trap code, and its byte order.
    let (trap, byte_orders) = (all.trap_code().unwrap(), "big little");
    // These are promises, which only permit. So is an alias region.
    let promises = "aligned readonly can_move";
    assert_eq!(all.to_string(), format!(" {trap} {promises} {byte_orders}"));
    let fields = format!("MemFlagsData {{ flags: {all:?}, region: None }}");
    assert_eq!(format!("{:?}", MemFlagsData::from(all)), fields);
}

/// The patterns stop compiling when Cranelift adds a field or a kind.
#[test]
fn every_attribute_of_a_stack_slot_is_honoured() {
    let text = "function %f() {
            ss0 = explicit_slot 8
            ss1 = explicit_slot 1000, align = 16, key = 7
        block0:
            return
        }";
    let func = parse_functions(text).unwrap().remove(0);
    for arch in Arch::ALL {
        let code = crate::compile(text, &*arch.isa(&[""; 0]).unwrap()).1.code;
        let layout = code.buffer.frame_layout().unwrap();
        let mut end = 0;
        for (slot, &StackSlotData { kind, size, align_shift, key }) in &func.sized_stack_slots {
            // Only a slot of dynamic size has the second kind, and that falls back.
            let (StackSlotKind::ExplicitSlot | StackSlotKind::ExplicitDynamicSlot) = kind;
            let found = &layout.stackslots[slot];
            assert!(found.offset >= end && found.offset.is_multiple_of(1 << align_shift));
            assert_eq!(found.key, key);
            end = found.offset + size;
        }
        assert!(end <= layout.frame_to_fp_offset);
    }
}
