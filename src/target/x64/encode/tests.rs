//! Checks the encodings that are made or corrected by hand against LLVM's assembler.

use regalloc2::{PReg, RegClass};

use super::vector::Shape;
use super::{Encoder, Simd};
use crate::analysis::address::Index;
use crate::emit::Assembly;
use crate::ir::Extension;
use crate::mir::{Base, Memory, Op, Reg, Size};
use crate::target::llvm_mc;
use crate::target::x64::inst::Operand;
use crate::target::x64::wide::{Wide, Word};
use crate::target::x64::{Feature, X64};

/// Registers of both banks, which need different prefixes.
const REGISTERS: [[usize; 3]; 4] = [[1, 2, 3], [9, 10, 11], [12, 2, 7], [0, 15, 3]];
const IMM: u8 = 0x21;

/// Lines in Intel's syntax, each with the bytes that the encoder gave for it.
#[derive(Default)]
struct Listing(Vec<(String, Vec<u8>)>);

impl Listing {
    fn add(&mut self, text: String, encode: impl FnOnce(&mut Encoder)) {
        let features = if text.starts_with('v') { 1 << Feature::Avx as u8 } else { 0 };
        let (target, mut asm) = (X64 { features, ..plain() }, Assembly::new(0, 0, 0, Size::S32));
        encode(&mut Encoder::new(&target, &mut asm, None));
        self.0.push((text, asm.bytes_since(0).to_vec()));
    }

    fn double(&mut self, text: String, op: Simd, [dst, a]: [usize; 2], b: Operand, imm: u8) {
        self.add(text, |encoder| {
            encoder.is_double = true;
            encoder.simd(op, xmm(dst), xmm(a), b, imm);
        });
    }

    fn check(self) {
        let source: String = self.0.iter().flat_map(|(text, _)| [text, "\n"]).collect();
        let expected = llvm_mc::assemble(&["-triple=x86_64", "-x86-asm-syntax=intel"], &source);
        assert_eq!(expected.len(), self.0.len(), "llvm-mc encodes each line once");
        for ((text, bytes), expected) in self.0.iter().zip(expected) {
            assert_eq!(*bytes, expected, "`{text}` is {expected:02x?}, not {bytes:02x?}");
        }
    }
}

fn plain() -> X64 {
    X64 {
        features: 0,
        dialect: Default::default(),
        is_pic: false,
        llvm_abi_extensions: false,
        pins_register: false,
        windows_unwind: false,
    }
}

fn xmm(number: usize) -> Reg {
    Reg::physical(PReg::new(number, RegClass::Float))
}

/// Through `rbx`, or `r11` for a register of the upper bank.
fn memory(number: usize, size: Size) -> (Memory, String) {
    let (base, name) = if number < 8 { (3, "rbx") } else { (11, "r11") };
    let base = Base::Reg(Reg::physical(PReg::new(base, RegClass::Int)));
    let width = ["byte", "word", "dword", "qword", "xmmword", "ymmword"];
    let width = width[size.bytes().ilog2() as usize];
    (Memory::at(base, 96, size), format!("{width} ptr [{name} + 96]"))
}

/// How much the 256-bit form reads of its last operand.
fn source_size(op: Simd) -> Size {
    use Simd::*;
    match op {
        Pbroadcastb => Size::S8,
        Pbroadcastw => Size::S16,
        Pbroadcastd => Size::S32,
        Pbroadcastq | Pmovsxbd | Pmovsxwq | Pmovzxbd | Pmovzxwq => Size::S64,
        Cvtdq2pd | Cvtps2pd | Pmovsxbw | Pmovsxwd | Pmovsxdq | Pmovzxbw | Pmovzxwd | Pmovzxdq => {
            Size::S128
        }
        _ => Size::S256,
    }
}

#[test]
fn operations_on_256_bits() {
    use Simd::*;
    let mut listing = Listing::default();
    // These need AVX-512, or read otherwise in 256 bits. No rule doubles them.
    let single = [Psraq, Pabsq, Popcntb, Cvtudq2ps, Movddup];
    for (&op, [dst, a, b]) in Simd::ALL.iter().flat_map(|op| REGISTERS.map(|it| (op, it))) {
        let (name, size) = (format!("v{op:?}").to_lowercase(), source_size(op));
        let (mem, address) = memory(b, size);
        let bank = if size == Size::S256 { 'y' } else { 'x' };
        let (reg, both) = (Operand::Reg(xmm(b)), format!("ymm{dst}, ymm{a}"));
        let mut add = |text, b, imm| listing.double(text, op, [dst, a], b, imm);
        let mut with_sources = |name: &str, first: &str, last: &str, imm| {
            add(format!("{name} {first}, {bank}mm{b}{last}"), reg, imm);
            add(format!("{name} {first}, {address}{last}"), Operand::Mem(mem), imm);
        };
        match (op, op.shape()) {
            _ if single.contains(&op) => {}
            (Extracti128, _) => add(format!("{name} xmm{dst}, ymm{b}, 1"), reg, 1),
            (Inserti128, _) => add(format!("{name} {both}, xmm{b}, 1"), reg, 1),
            (Cvttpd2dq | Cvtpd2ps, _) => with_sources(&name, &format!("xmm{dst}"), "", 0),
            (_, Shape::commutative | Shape::binary) => with_sources(&name, &both, "", 0),
            (_, Shape::binary_imm) => with_sources(&name, &both, &format!(", {IMM}"), IMM),
            (_, Shape::unary) => with_sources(&name, &format!("ymm{dst}"), "", 0),
            (_, Shape::unary_imm) => {
                with_sources(&name, &format!("ymm{dst}"), &format!(", {IMM}"), IMM);
            }
            (_, Shape::fused) => {
                let (stem, lanes) = name.split_at(name.len() - 2);
                with_sources(&format!("{stem}231{lanes}"), &both, "", 0);
                with_sources(&format!("{stem}213{lanes}"), &both, "", 1);
            }
            (_, Shape::shift) => {
                add(format!("{name} {both}, xmm{b}"), reg, 0);
                add(format!("{name} {both}, 5"), Operand::Imm(5), 0);
            }
            (_, Shape::blend) => add(format!("{name} {both}, ymm{b}, ymm13"), reg, 13),
            _ => {}
        }
    }
    assert!(listing.0.len() > 900, "only {} lines were made", listing.0.len());
    listing.check();
}

#[test]
fn moves_of_256_bits_and_sums_of_distances() {
    let mut listing = Listing::default();
    for [dst, a, b] in REGISTERS {
        let (mem, address) = memory(b, Size::S256);
        let load = Op::Load { dst: xmm(dst), mem, signed: false };
        listing.add(format!("vmovups ymm{dst}, {address}"), |it| it.op(&load));
        listing
            .add(format!("vmovups {address}, ymm{a}"), |it| it.op(&Op::Store { src: xmm(a), mem }));
        let sum =
            |it: &mut Encoder| it.simd(Simd::Psadbw, xmm(dst), xmm(a), Operand::Reg(xmm(b)), 0);
        listing.add(format!("vpsadbw xmm{dst}, xmm{a}, xmm{b}"), sum);
        listing.add(format!("psadbw xmm{dst}, xmm{b}"), sum);
    }
    listing.check();
}

#[test]
fn r13_is_the_index_where_that_spares_a_displacement() {
    let mut listing = Listing::default();
    let [dst, source, base] = [0, 6, 13].map(|it| Reg::physical(PReg::new(it, RegClass::Int)));
    for (shift, disp, address) in
        [(0, 0, "rsi + r13"), (0, 8, "r13 + rsi + 8"), (2, 0, "r13 + 4 * rsi")]
    {
        let index = Some(Index { source, ext: Extension::None, shift });
        let mem = Memory { index, ..Memory::at(Base::Reg(base), disp, Size::S64) };
        let load = Op::Load { dst, mem, signed: false };
        listing.add(format!("mov rax, qword ptr [{address}]"), |it| it.op(&load));
    }
    listing.check();
}

#[test]
fn double_shifts() {
    let mut listing = Listing::default();
    let regs = [(3, "rbx"), (6, "rsi"), (9, "r9"), (15, "r15")];
    let regs = regs.map(|(number, name)| (Reg::physical(PReg::new(number, RegClass::Int)), name));
    for ((dst, to), (b, from)) in regs.into_iter().flat_map(|dst| regs.map(|b| (dst, b))) {
        for (left, name) in [(true, "shld"), (false, "shrd")] {
            for (count, by) in [(Word::Imm(37), "37"), (Word::Reg(b), "cl")] {
                let shift = Wide::DoubleShift { left, dst, a: dst, b, count };
                listing.add(format!("{name} {to}, {from}, {by}"), |it| it.wide(shift));
            }
        }
    }
    listing.check();
}
