//! Checks the encoder against LLVM's assembler: each test spells instructions as text, and expects
//! `llvm-mc` to make the same words of them.

use std::collections::BTreeSet;
use std::fmt::Debug;

use regalloc2::{PReg, RegClass};

use super::abi::{SP, ZR};
use super::emit::Emitter;
use super::encode::{self, Offset, Transfer};
use super::immediate::{self, Step};
use super::inst::{Cond, Inst, Operand};
use super::opcode::*;
use super::span::Span;
use super::wide::Wide;
use super::{calls, protection};
use crate::analysis::address::Index;
use crate::emit::{Assembly, Span as _};
use crate::ir::Extension;
use crate::mir::Size::{S8, S16, S32, S64, S128};
use crate::mir::{Reg, Size};
use crate::target::llvm_mc;

pub(super) const fn int(number: usize) -> Reg {
    Reg::physical(PReg::new(number, RegClass::Int))
}

pub(super) const fn float(number: usize) -> Reg {
    Reg::physical(PReg::new(number, RegClass::Float))
}

// All different, with the top bit of each field set in one set or the other.
const INTS: [[Reg; 4]; 2] =
    [[int(1), int(30), int(7), int(20)], [int(30), int(2), int(25), int(11)]];
pub(super) const FLOATS: [[Reg; 4]; 2] =
    [[float(1), float(31), float(7), float(20)], [float(30), float(2), float(25), float(11)]];

/// Each size with each set of registers.
fn forms(sets: [[Reg; 4]; 2]) -> impl Iterator<Item = (Size, [Reg; 4])> {
    [S32, S64].into_iter().flat_map(move |size| sets.map(|regs| (size, regs)))
}

pub(super) fn name(size: Size, reg: Reg) -> String {
    let prefix = match (reg.class(), size) {
        (RegClass::Int, S64) => 'x',
        (RegClass::Int, _) => 'w',
        (_, S8) => 'b',
        (_, S16) => 'h',
        (_, S64) => 'd',
        (_, S128) => 'q',
        _ => 's',
    };
    match reg {
        SP => "sp".into(),
        ZR => format!("{prefix}zr"),
        _ => format!("{prefix}{}", reg.encoding()),
    }
}

fn names(size: Size, regs: &[Reg]) -> String {
    Vec::from_iter(regs.iter().map(|&reg| name(size, reg))).join(", ")
}

fn byte_vectors(lanes: u32, regs: &[Reg]) -> String {
    Vec::from_iter(regs.iter().map(|reg| format!("v{}.{lanes}b", reg.encoding()))).join(", ")
}

pub(super) fn mnemonic(op: impl Debug) -> String {
    format!("{op:?}").to_lowercase()
}

pub(super) const EXTENSIONS: [(Extension, char); 2] =
    [(Extension::Zero, 'u'), (Extension::Sign, 's')];

/// Lines of assembly, each with the word that the encoder gave for it.
#[derive(Default)]
pub(super) struct Listing(Vec<(String, u32)>);

impl Listing {
    pub fn word(&mut self, word: u32, text: impl Into<String>) {
        self.0.push((text.into(), word));
    }

    fn inst(&mut self, inst: Inst, text: String) {
        self.word(encode::inst(inst), text);
    }

    /// All that is emitted, with a line for each word.
    pub fn emitted(&mut self, text: &str, emit: impl FnOnce(&mut Emitter)) {
        let mut asm = Assembly::new(0, 0, 0, S32);
        emit(&mut Emitter(&mut asm));
        self.bytes(asm.bytes_since(0), text);
    }

    fn bytes(&mut self, bytes: &[u8], text: &str) {
        assert_eq!(bytes.len(), 4 * text.lines().count(), "{text}");
        for (&word, line) in bytes.as_chunks().0.iter().zip(text.lines()) {
            self.word(u32::from_le_bytes(word), line);
        }
    }

    pub fn check(self) {
        let source: String = self.0.iter().flat_map(|(text, _)| [text, "\n"]).collect();
        let expected = assemble(&source);
        assert_eq!(expected.len(), self.0.len(), "llvm-mc encodes each line once");
        for ((text, word), expected) in self.0.iter().zip(expected) {
            assert_eq!(*word, expected, "`{text}` is {expected:#010x}, not {word:#010x}");
        }
    }
}

pub(super) fn assemble(source: &str) -> Vec<u32> {
    let encodings =
        llvm_mc::assemble(&["-triple=aarch64", "-mattr=+dotprod,+i8mm,+lse,+bti,+pauth"], source);
    encodings.into_iter().map(|bytes| u32::from_le_bytes(bytes.try_into().unwrap())).collect()
}

/// Every logical immediate of a size, by the architecture's definition.
fn logical_immediates(size: Size) -> BTreeSet<u64> {
    let mut all = BTreeSet::new();
    for period in [2, 4, 8, 16, 32, 64].into_iter().filter(|&period| period <= size.bits()) {
        for (ones, start) in (1..period).flat_map(|ones| (0..period).map(move |at| (ones, at))) {
            let set = (0..size.bits()).filter(|bit| (bit + start) % period < ones);
            all.insert(set.map(|bit| 1 << bit).sum());
        }
    }
    all
}

#[test]
fn alu_forms() {
    let mut listing = Listing::default();
    for (size, [dst, a, reg, _]) in forms(INTS) {
        let flagged = [AluOp::Add, AluOp::Sub, AluOp::And, AluOp::Bic].map(|op| (op, true));
        for (op, sets_flags) in AluOp::ALL.iter().map(|&op| (op, false)).chain(flagged) {
            let mut add = |b, text: String| {
                let op_name = mnemonic(op) + if sets_flags { "s" } else { "" };
                let text = format!("{op_name} {}, {text}", names(size, &[dst, a]));
                listing.inst(Inst::Alu { op, size, sets_flags, dst, a, b }, text);
            };
            for &shift in Shift::ALL.iter().filter(|&&s| s != Shift::Ror || !op.is_arithmetic()) {
                for amount in [0, 1, size.bits() as u8 - 1] {
                    let text = format!("{}, {} #{amount}", name(size, reg), mnemonic(shift));
                    add(Operand::Shifted { reg, shift, amount }, text);
                }
            }
            if matches!(op, AluOp::And | AluOp::Orr | AluOp::Eor) {
                add(Operand::Immediate(0xff0), "#0xff0".into());
            }
            if !op.is_arithmetic() {
                continue;
            }
            for value in [0, 1, 0xfff, 0x1000, 0xff_f000] {
                add(Operand::Immediate(value), format!("#{value}"));
            }
            for (from, suffix) in [(S8, 'b'), (S16, 'h'), (S32, 'w'), (S64, 'x')] {
                for (ext, sign) in EXTENSIONS.into_iter().filter(|_| from <= size) {
                    for amount in 0..=4 {
                        let text = format!("{}, {sign}xt{suffix} #{amount}", name(from, reg));
                        add(Operand::Extended { reg, ext, from, amount }, text);
                    }
                }
            }
        }
    }
    let lower_stack = Inst::alu(AluOp::Sub, S64, SP, SP, Operand::Immediate(16));
    listing.inst(lower_stack, "sub sp, sp, #16".into());
    listing.inst(Inst::compare(AluOp::Sub, S32, int(3), Operand::plain(ZR)), "cmp w3, wzr".into());
    listing.check();
}

#[test]
fn other_integer_forms() {
    let mut listing = Listing::default();
    for (size, [dst, a, b, addend]) in forms(INTS) {
        let (two, three) = (names(size, &[dst, a]), names(size, &[dst, a, b]));
        let exists = |op: u32| size == S64 || op >> 31 == 0;
        for &op in UnaryOp::ALL {
            listing.inst(Inst::Unary { op, size, dst, src: a }, format!("{} {two}", mnemonic(op)));
        }
        for &op in BinaryOp::ALL.iter().filter(|&&op| exists(op as u32)) {
            listing.inst(Inst::Binary { op, size, dst, a, b }, format!("{} {three}", mnemonic(op)));
        }
        for &op in MultiplyOp::ALL.iter().filter(|&&op| exists(op as u32)) {
            let is_long = !matches!(op, MultiplyOp::Madd | MultiplyOp::Msub);
            let factors = names(if is_long { S32 } else { size }, &[a, b]);
            let text =
                format!("{} {}, {factors}, {}", mnemonic(op), name(size, dst), name(size, addend));
            listing.inst(Inst::Multiply { op, size, dst, a, b, addend }, text);
        }
        for (&op, &cc) in SelectOp::ALL.iter().flat_map(|op| Cc::ALL.iter().map(move |cc| (op, cc)))
        {
            let text = format!("{} {three}, {}", mnemonic(op), mnemonic(cc));
            listing.inst(Inst::Select { op, size, cc, dst, a, b }, text);
        }
        for (&cc, nzcv) in Cc::ALL.iter().zip(2..) {
            let seconds =
                [(Operand::plain(b), name(size, b)), (Operand::Immediate(31), "#31".into())];
            for (b, second) in seconds {
                let text = format!("ccmp {}, {second}, #{nzcv}, {}", name(size, a), mnemonic(cc));
                listing.inst(Inst::CompareIf { cc, size, a, b, nzcv }, text);
            }
        }
        for lsb in 0..size.bits() as u8 {
            let funnel = Inst::Funnel { size, dst, high: a, low: b, lsb };
            listing.inst(funnel, format!("extr {three}, #{lsb}"));
            for width in 1..=size.bits() as u8 - lsb {
                for (ext, sign) in EXTENSIONS {
                    let (src, operands) = (a, format!("{two}, #{lsb}, #{width}"));
                    let extract = Inst::Extract { ext, size, dst, src, lsb, width };
                    listing.inst(extract, format!("{sign}bfx {operands}"));
                    let deposit = Inst::Deposit { ext, size, dst, src, lsb, width };
                    listing.inst(deposit, format!("{sign}bfiz {operands}"));
                }
            }
        }
        for (&op, chunk) in MoveOp::ALL.iter().zip([0, 1, size.bits() / 16 - 1]) {
            let text =
                format!("{} {}, #0x8001, lsl #{}", mnemonic(op), name(size, dst), 16 * chunk);
            listing.word(encode::step(dst, Step::Move { op, size, bits: 0x8001, chunk }), text);
        }
        listing.word(encode::copy(dst, a), format!("mov {}", names(S64, &[dst, a])));
    }
    listing.check();
}

#[test]
fn float_forms() {
    let mut listing = Listing::default();
    for (size, [dst, a, b, addend]) in forms(FLOATS) {
        let (three, bytes) = (names(size, &[dst, a, b]), byte_vectors(8, &[dst, a, b]));
        let from_half = Inst::FloatUnary { op: FloatUnaryOp::Fcvt, size: Size::S16, dst, src: a };
        listing.inst(from_half, format!("fcvt {}, h{}", name(S32, dst), a.encoding()));
        for &op in FloatUnaryOp::ALL {
            let operands = match op {
                FloatUnaryOp::Fcvt => {
                    format!("{}, {}", name(if size == S32 { S64 } else { S32 }, dst), name(size, a))
                }
                FloatUnaryOp::Mvn | FloatUnaryOp::Cnt => byte_vectors(8, &[dst, a]),
                FloatUnaryOp::Addv => format!("b{}, {}", dst.encoding(), byte_vectors(8, &[a])),
                _ => names(size, &[dst, a]),
            };
            let text = format!("{} {operands}", mnemonic(op));
            listing.inst(Inst::FloatUnary { op, size, dst, src: a }, text);
        }
        for &op in FloatBinaryOp::ALL {
            let operands = if mnemonic(op).starts_with('f') { &three } else { &bytes };
            let text = format!("{} {operands}", mnemonic(op));
            listing.inst(Inst::FloatBinary { op, size, dst, a, b }, text);
        }
        for &op in FusedOp::ALL {
            let text = format!("{} {three}, {}", mnemonic(op), name(size, addend));
            listing.inst(Inst::Fused { op, size, dst, a, b, addend }, text);
        }
        let sources = names(size, &[a, b]);
        for &cc in Cc::ALL {
            let text = format!("fcsel {three}, {}", mnemonic(cc));
            listing.inst(Inst::FloatSelect { size, cc, dst, a, b }, text);
            let text = format!("fccmp {sources}, #4, {}", mnemonic(cc));
            listing.word(encode::float_compare_if(cc, size, a, b, 4), text);
        }
        for (&op, width) in ConvertOp::ALL.iter().flat_map(|op| [(op, S32), (op, S64)]) {
            let moves = matches!(op, ConvertOp::FmovToInt | ConvertOp::FmovToFloat);
            let mut ends = [(width, int(19)), (size, a)];
            if matches!(op, ConvertOp::Scvtf | ConvertOp::Ucvtf | ConvertOp::FmovToFloat) {
                ends.reverse();
            }
            if !moves || width == size {
                let op_name = if moves { "fmov".into() } else { mnemonic(op) };
                let text = format!("{op_name} {}", ends.map(|(s, reg)| name(s, reg)).join(", "));
                let (dst, src) = (ends[0].1, ends[1].1);
                listing.inst(Inst::Convert { op, int: width, float: size, dst, src }, text);
            }
        }
        listing.inst(Inst::Blend { dst, mask: dst, a, b }, format!("bsl {bytes}"));
        listing.inst(Inst::FloatCompare { size, a, b: Some(b) }, format!("fcmp {sources}"));
        let text = format!("fcmp {}, #0.0", name(size, a));
        listing.inst(Inst::FloatCompare { size, a, b: None }, text);
        listing.word(encode::copy(dst, a), format!("mov {}", byte_vectors(16, &[dst, a])));
    }
    listing.check();
}

#[test]
fn memory_forms() {
    use Transfer::{Load, LoadSigned, Store};
    let mut listing = Listing::default();
    let (ints, floats) = ([int(17), int(6)], [float(17), float(6)]);
    let kinds = [
        (S8, ints, vec![(Store, "strb"), (Load, "ldrb"), (LoadSigned, "ldrsb")]),
        (S16, ints, vec![(Store, "strh"), (Load, "ldrh"), (LoadSigned, "ldrsh")]),
        (S32, ints, vec![(Store, "str"), (Load, "ldr"), (LoadSigned, "ldrsw")]),
        (S64, ints, vec![(Store, "str"), (Load, "ldr")]),
        (S8, floats, vec![(Store, "str"), (Load, "ldr")]),
        (S16, floats, vec![(Store, "str"), (Load, "ldr")]),
        (S128, floats, vec![(Store, "str"), (Load, "ldr")]),
        (S32, floats, vec![(Store, "str"), (Load, "ldr")]),
        (S64, floats, vec![(Store, "str"), (Load, "ldr")]),
    ];
    for (size, regs, transfers) in kinds {
        let unit = i64::from(size.bytes());
        for ((how, op), base) in transfers.into_iter().flat_map(|t| [(t, int(9)), (t, SP)]) {
            let (width, from) = (if how == LoadSigned { S64 } else { size }, name(S64, base));
            let modes = |offset| {
                [
                    (Offset::Fixed(offset), format!("[{from}, #{offset}]")),
                    (Offset::Before(offset), format!("[{from}, #{offset}]!")),
                    (Offset::After(offset), format!("[{from}], #{offset}")),
                ]
            };
            let single = |at| encode::access(how, size, regs[0], base, at);
            let mut singles = Vec::from_iter([-256, -1, 0, unit, 255].into_iter().flat_map(modes));
            singles.push(modes(4095 * unit)[0].clone());
            let source = int(22);
            for shift in [0, size.log2_bytes()] {
                let amount = if shift == 0 { String::new() } else { format!(" #{shift}") };
                let plain = if shift == 0 { "x22" } else { "x22, lsl" };
                let extended = EXTENSIONS.map(|(ext, sign)| (ext, format!("w22, {sign}xtw")));
                for (ext, index) in extended.into_iter().chain([(Extension::None, plain.into())]) {
                    let at = Offset::Index(Index { source, ext, shift });
                    singles.push((at, format!("[{from}, {index}{amount}]")));
                }
            }
            for (at, text) in singles {
                listing.word(single(at).unwrap(), format!("{op} {}, {text}", name(width, regs[0])));
            }
            assert_eq!([-257, 4096 * unit].map(|far| single(Offset::Fixed(far))), [None; 2]);

            if size >= S32 {
                let pair = |at| encode::pair(how, size, regs, base, at);
                let op = op.replace('r', "p");
                for (at, text) in [-64 * unit, 0, 63 * unit].into_iter().flat_map(modes) {
                    listing
                        .word(pair(at).unwrap(), format!("{op} {}, {text}", names(width, &regs)));
                }
                assert_eq!(
                    [-65 * unit, 1, 64 * unit].map(|far| pair(Offset::Fixed(far))),
                    [None; 3]
                );
            }
        }
    }
    listing.check();
}

#[test]
fn control_forms() {
    let mut listing = Listing::default();
    let extremes = |bits: u32| [-(1i64 << bits), -4, 8, (1 << bits) - 4];
    for distance in extremes(27) {
        listing.word(encode::jump(distance), format!("b #{distance}"));
    }
    for (size, [reg, ..]) in forms(INTS) {
        let mut branch = |cond, distance, text: String| {
            listing.word(encode::branch(cond, distance), format!("{text} #{distance}"));
        };
        for (far, near) in extremes(20).into_iter().zip(extremes(15)) {
            for &cc in Cc::ALL {
                assert_eq!(cc.invert() as u32, cc as u32 ^ 1);
                branch(Cond::Flags(cc), far, format!("b.{}", mnemonic(cc)));
            }
            for (set, suffix) in [(false, "z"), (true, "nz")] {
                let (text, bit) = (name(size, reg), size.bits() as u8 - 3);
                branch(Cond::Any { size, reg, set }, far, format!("cb{suffix} {text},"));
                branch(Cond::Bit { reg, bit, set }, near, format!("tb{suffix} {text}, #{bit},"));
            }
        }
        let wide = name(S64, reg);
        for distance in extremes(20) {
            listing.word(encode::adr(reg, distance), format!("adr {wide}, #{distance}"));
            for (size, dst) in [(size, reg), (size, float(18)), (S128, float(18))] {
                let text = format!("ldr {}, #{distance}", name(size, dst));
                listing.word(encode::literal(size, dst, distance), text);
            }
        }
        listing.word(encode::adrp(reg), format!("adrp {wide}, #0"));
        listing.word(encode::jump_to(reg), format!("br {wide}"));
        listing.word(encode::call_to(reg), format!("blr {wide}"));
    }
    listing.word(encode::RET, "ret");
    listing.word(encode::NOP, "nop");
    listing.word(encode::BL, "bl #0");
    listing.word(encode::TRAP, "udf #0xc11f");
    listing.word(encode::inst(Inst::Breakpoint), "brk #0xf000");
    listing.check();
}

#[test]
fn every_logical_immediate() {
    let mut listing = Listing::default();
    for (size, count) in [(S32, 1302), (S64, 5334)] {
        let all = logical_immediates(size);
        assert_eq!(all.len(), count);
        for &bits in &all {
            let text = format!("orr {}, #{bits:#x}", names(size, &[int(3), ZR]));
            listing.word(encode::step(int(3), Step::Pattern { size, value: bits as i64 }), text);
            // Among these are zero and all ones.
            for near in (0..size.bits()).map(|bit| bits ^ 1 << bit) {
                let accepted = immediate::logical(size, near as i64).is_some();
                assert_eq!(accepted, all.contains(&near), "{near:#x}");
            }
        }
    }
    listing.check();
}

#[test]
fn every_float_immediate() {
    let mut listing = Listing::default();
    for size in [S32, S64] {
        // The top 16 bits hold the sign, the exponent and at least four bits of the fraction.
        let before = listing.0.len();
        for bits in (1..1 << 16).map(|top: i64| top << (size.bits() - 16)) {
            assert_eq!(immediate::float(size, bits | 1), None);
            if let Some(word) = encode::float_immediate(size, float(5), bits) {
                let value = match size {
                    S32 => f32::from_bits(bits as u32).into(),
                    _ => f64::from_bits(bits as u64),
                };
                listing.word(word, format!("fmov {}, #{value:.8}", name(size, float(5))));
            }
        }
        assert_eq!(listing.0.len() - before, 256);
    }
    listing.word(encode::float_immediate(S32, float(5), 0).unwrap(), "movi d5, #0");
    listing.check();
}

#[test]
fn far_addresses_reach_both_ways() {
    let mut listing = Listing::default();
    for (distance, high) in [((1 << 21) + 8, "0x20"), (8 - (1 << 21), "0xffe0")] {
        let mut bytes = Vec::new();
        Span::Address(int(3)).write(true, distance, &mut bytes);
        listing.bytes(
            &bytes,
            &format!("adr x3, #8\nmovz w16, #{high}, lsl 16\nadd x3, x3, w16, sxtw"),
        );
    }
    listing.check();
}

#[test]
fn limbs_and_system_words() {
    let mut listing = Listing::default();
    for [dst, a, b, c] in INTS {
        for (op, name) in [(AluOp::Add, "adcs"), (AluOp::Sub, "sbcs")] {
            let text = format!("{name} {}", names(S64, &[dst, a, b]));
            listing.emitted(&text, |it| it.wide(Wide::WithCarry { op, dst, a, b }));
        }
        let [low, high] = [[dst, b], [a, c]].map(|regs| names(S64, &regs));
        for (for_equality, second) in
            [(true, format!("ccmp {high}, #0, eq")), (false, format!("sbcs xzr, {high}"))]
        {
            let compare = Wide::Compare { for_equality, a: [dst, a], b: [b, c] };
            listing.emitted(&format!("cmp {low}\n{second}"), |it| it.wide(compare));
        }
    }
    listing.word(calls::READ_THREAD_POINTER, "mrs x16, tpidr_el0");
    listing.word(protection::CSDB, "csdb");
    listing.word(protection::XPACLRI, "xpaclri");
    listing.check();
}

/// What the steps leave in a register that held garbage.
fn run(steps: &[Step]) -> i64 {
    steps.iter().fold(0x5a5a_5a5a_5a5a_5a5a, |held, &step| {
        let (size, value) = match step {
            Step::Pattern { size, value } => (size, value),
            Step::Move { op, size, bits, chunk } => {
                let placed = i64::from(bits) << (16 * chunk);
                match op {
                    MoveOp::Movz => (size, placed),
                    MoveOp::Movn => (size, !placed),
                    MoveOp::Movk => (size, held & !(0xffff << (16 * chunk)) | placed),
                }
            }
        };
        Extension::Zero.apply(size.bits(), value)
    })
}

#[test]
fn constants_are_exact_and_short() {
    let chunks = [0, 1, 0x1234, 0x5555, 0x7fff, 0x8000, 0xff00, 0xffff];
    for choice in 0..1usize << 12 {
        let value = (0..4).fold(0, |value, at| value << 16 | chunks[choice >> (3 * at) & 7]);
        assert_eq!(run(&immediate::steps(value)), value);
    }
    for bits in logical_immediates(S32).into_iter().chain(logical_immediates(S64)) {
        let steps = immediate::steps(bits as i64);
        assert_eq!((run(&steps), steps.len()), (bits as i64, 1));
    }
    let lengths: [(u64, usize); 7] = [
        (0, 1),
        (0xffff_1234, 1),
        (0xffff_ffff_1234_ffff, 1),
        (0x1234_0000_5678, 2),
        (0xaaaa_aaaa_aaaa_aaab, 2),
        (0x1234_5555_5555_5678, 3),
        (0x1234_5678_9abc_def1, 4),
    ];
    for (bits, length) in lengths {
        assert_eq!(immediate::steps(bits as i64).len(), length, "{bits:#x}");
    }
}
