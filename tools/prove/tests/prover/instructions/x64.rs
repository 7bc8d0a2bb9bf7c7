use extfold_harness::Arch;
use extfold_prove::Probe;

use super::{Trial, compare, inputs, register};
use crate::samples::ROWS;

fn begins(op: &str, starts: &str) -> bool {
    starts.split(' ').any(|start| op.starts_with(start))
}

/// The flag of the extension that has it, past AVX2 and FMA.
fn extension(op: &str) -> &'static [&'static str] {
    match op {
        "Pabsq" | "Psraq" | "Cvtudq2ps" => &["has_avx512vl"],
        "Pmullq" => &["has_avx512vl", "has_avx512dq"],
        "Popcntb" => &["has_avx512vl", "has_avx512bitalg"],
        "Permi2b" => &["has_avx512vl", "has_avx512vbmi"],
        "DpbusdEvex" => &["has_avx512vl", "has_avx512vnni"],
        "Dpbusd" => &["has_avx_vnni"],
        _ => &["haswell"],
    }
}

fn mnemonic(op: &str) -> String {
    let name = op.to_lowercase();
    match op {
        "Dpbusd" => "{vex} vpdpbusd".to_owned(),
        "DpbusdEvex" => "{evex} vpdpbusd".to_owned(),
        _ if op.starts_with('F') => format!("v{}", name.replace('p', "231p")),
        _ => format!("v{name}"),
    }
}

fn immediate(op: &str, row: usize) -> Option<u128> {
    let any = (row as u128 * 83 + 27) % 256;
    Some(match op {
        "Cmpps" | "Cmppd" => any % 16,
        "Roundps" | "Roundpd" => any & 0b1011,
        "Palignr" => any % 34,
        "Insertps" if row % 2 == 1 => any % 64,
        _ if begins(op, "Shufps Pblendw Insert Pinsr Pshufd Pshufl Pshufh Permq Extract Pextr") => {
            any
        }
        _ => return None,
    })
}

/// In the odd rows the last operand is in memory, if it may be.
fn trial(probe: &mut Probe, op: &str, is_double: bool, row: usize) -> Trial {
    let setting = if is_double { "(is_set Double)" } else { "(not (is_set Double))" };
    let mut holds = |claim: String| probe.allows(&format!("(and {setting} {claim})")).unwrap();
    let terms = [("Vop", "vop_imm"), ("Vmap", "vmap_imm"), ("Vread", "vread"), ("Vop3", "vop3")];
    let term = terms.into_iter().find(|(by, _)| holds(format!("(= (emitter {op}) By{by})")));
    let term = term.map_or("vblend", |(_, term)| term);
    let sizes = [
        (8, "byte"),
        (16, "word"),
        (32, "dword"),
        (64, "qword"),
        (128, "xmmword"),
        (256, "ymmword"),
    ];
    let memory =
        sizes.into_iter().find(|(bits, _)| holds(format!("(= (memory_bits {op}) {bits})")));
    let memory = memory.filter(|_| row % 2 == 1 || op == "Broadcastss");

    let (mut inputs, imm) = (inputs(row), immediate(op, row));
    let is_shift = begins(op, "Psll Psrl Psra");
    if is_shift && row > 0 {
        inputs[2][0] = row as u128 * 7 % 67;
    }
    let [a, b, c] = inputs.map(register);
    let operand = format!("(operand_of {c} {} false)", memory.map_or(0, |it| it.0));
    let number = format!("(low 64 {})", imm.unwrap_or(0));

    let sized = |is_short: bool| if is_double && !is_short { "ymm" } else { "xmm" };
    let reads_half = is_shift || begins(op, "Cvtdq2pd Cvtps2pd Pmovsx Pmovzx Pbroad Inserti");
    let last = match (memory, op) {
        (Some((_, size)), _) => format!("{size} ptr [rdi + 64]"),
        (_, "Pinsrq") => "rax".to_owned(),
        _ if op.starts_with("Pinsr") => "eax".to_owned(),
        _ => format!("{}2", sized(reads_half)),
    };
    let (v, dst) = (sized(false), sized(begins(op, "Cvtpd2ps Cvttpd2dq Extracti")));
    let (places, operands) = match term {
        "vop_imm" => (format!("{v}0, {v}1, {last}"), vec![b, operand, number]),
        "vmap_imm" => (format!("{dst}0, {last}"), vec![operand, number]),
        "vread" => (format!("{}ax, xmm2", if op == "Pextrq" { 'r' } else { 'e' }), vec![c, number]),
        "vop3" => (format!("{v}0, {v}1, {last}"), vec![a, b, operand]),
        _ => (format!("{v}0, {v}2, {v}1, {v}0"), vec![a, b, c]),
    };
    let imm = imm.map_or(String::new(), |imm| format!(", {imm}"));
    let result = if term == "vread" { "mov [rsi], rax" } else { "vmovdqu [rsi], ymm0" };
    let is_arithmetic = begins(op, "Add Sub Mul Div Sqrt Round F Cvtps Cvtpd");
    Trial {
        inputs,
        assembly: format!(
            "vmovdqu ymm0, [rdi]; vmovdqu ymm1, [rdi + 32]; vmovdqu ymm2, [rdi + 64]; \
             mov rax, [rdi + 64]; {} {places}{imm}; {result}",
            mnemonic(op)
        ),
        term,
        operands: [vec![op.to_owned()], operands].concat(),
        setting,
        bits: if term == "vread" {
            64
        } else if is_double && op != "Extracti128" {
            256
        } else {
            128
        },
        floats: is_arithmetic.then_some(if op.ends_with("pd") { 64 } else { 32 }),
    }
}

#[test]
fn x86_64_vector_instructions_do_what_their_specifications_say() {
    let unit = crate::unit("x64");
    let mut probe = Probe::new(&unit).unwrap();
    let is_there = |op: &&str| {
        Arch::X86_64.missing_feature(&*Arch::X86_64.isa(extension(op)).unwrap()).is_none()
    };
    let (ops, skipped): (Vec<_>, Vec<_>) = unit.variants("Simd").partition(is_there);
    println!("skipped {}, which this processor lacks: {skipped:?}", skipped.len());
    assert!(skipped.len() <= 8, "this processor cannot run the test");
    let mut trials = Vec::new();
    for (op, is_double) in ops.iter().flat_map(|op| [(op, false), (op, true)]) {
        let doubles = format!("(and (is_set Double) (has_simd {op}) (has_size_of_root {op}))");
        let is_only_double = begins(op, "Permq Inserti Extracti");
        if if is_double { probe.allows(&doubles).unwrap() } else { !is_only_double } {
            trials.extend((0..ROWS).map(|row| trial(&mut probe, op, is_double, row)));
        }
    }
    compare(Arch::X86_64, ".intel_syntax noprefix", &mut probe, trials, &ops);
}
