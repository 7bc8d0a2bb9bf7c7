//! Checks the vector encoder against LLVM's assembler, and the shuffle matcher against a model.

use std::collections::BTreeSet;

use super::encode::word;
use super::opcode::*;
use super::shuffle::motion;
use super::{Arrangement, Lane, Motion, Vector, immediate};
use crate::ir::Extension;
use crate::mir::Size::{self, S8, S16, S32, S64};
use crate::mir::{Base, Memory, Reg};
use crate::target::aarch64::abi::{SP, ZR};
use crate::target::aarch64::tests::{
    EXTENSIONS, FLOATS, Listing, assemble, float, int, mnemonic, name,
};

const LANES: [Size; 4] = [S8, S16, S32, S64];

/// Each arrangement of these lanes, but for one lane of 64 bits, with each set of registers.
fn forms(sizes: &[Size]) -> impl Iterator<Item = (Arrangement, [Reg; 4])> {
    let all = sizes.iter().flat_map(|&lane| [false, true].map(|full| Arrangement { lane, full }));
    all.filter(|lanes| lanes.full || lanes.lane != S64).flat_map(|lanes| FLOATS.map(|r| (lanes, r)))
}

fn letter(size: Size) -> char {
    ['b', 'h', 's', 'd'][usize::from(size.log2_bytes())]
}

impl Arrangement {
    fn count(self) -> u8 {
        (8 << u8::from(self.full)) >> self.lane.log2_bytes()
    }

    fn name(self, regs: &[Reg]) -> String {
        let one = |reg: &Reg| format!("v{}.{}{}", reg.encoding(), self.count(), letter(self.lane));
        Vec::from_iter(regs.iter().map(one)).join(", ")
    }

    fn doubled(self) -> Self {
        Self { lane: LANES[usize::from(self.lane.log2_bytes()) + 1], full: true }
    }

    /// What a mnemonic gains for working on the upper half.
    fn suffix(self) -> &'static str {
        if self.full { "2" } else { "" }
    }
}

fn lane_name(size: Size, reg: Reg, index: u8) -> String {
    format!("v{}.{}[{index}]", reg.encoding(), letter(size))
}

#[test]
fn unary_forms() {
    use VectorUnaryOp::*;
    let mut listing = Listing::default();
    for &op in VectorUnaryOp::ALL {
        let text = mnemonic(op);
        let sizes: &[Size] = match op {
            Mvn | Cnt | Rev16 => &[S8],
            Rev32 => &[S8, S16],
            Fcvtn | Fcvtl => &[S32],
            Abs | Neg | CmeqZero | CmgtZero | CmgeZero | CmltZero | CmleZero => &LANES,
            _ if text.starts_with('f') || text.ends_with("cvtf") => &[S32, S64],
            _ => &[S8, S16, S32],
        };
        for (lanes, [dst, src, ..]) in forms(sizes) {
            let (to, from) = (lanes.name(&[dst]), lanes.name(&[src]));
            let text = match (op, text.strip_suffix("zero")) {
                (Addv | Uminv, _) if lanes.count() == 2 => continue,
                (Addv | Uminv, _) => format!("{text} {}, {from}", name(lanes.lane, dst)),
                (Saddlp | Uaddlp | Sadalp | Uadalp, _) => {
                    let wide = Arrangement { full: lanes.full, ..lanes.doubled() };
                    format!("{text} {}, {from}", wide.name(&[dst]))
                }
                (Xtn | Sqxtn | Uqxtn | Sqxtun | Fcvtn, _) => {
                    format!("{text}{} {to}, {}", lanes.suffix(), lanes.doubled().name(&[src]))
                }
                (Fcvtl, _) => {
                    format!("{text}{} {}, {from}", lanes.suffix(), lanes.doubled().name(&[dst]))
                }
                (_, Some(text)) if text.starts_with('f') => format!("{text} {to}, {from}, #0.0"),
                (_, Some(text)) => format!("{text} {to}, {from}, #0"),
                _ => format!("{text} {to}, {from}"),
            };
            listing.word(word(Vector::Unary { op, lanes, dst, old: None, src }), text);
        }
    }
    listing.check();
}

#[test]
fn binary_forms() {
    use VectorBinaryOp::*;
    let (mut listing, old) = (Listing::default(), None);
    for &op in VectorBinaryOp::ALL {
        let text = mnemonic(op);
        let sizes: &[Size] = match op {
            And | Bic | Orr | Orn | Eor | Bsl | Bit | Tbl | Sdot | Udot | Usdot => &[S8],
            Sqrdmulh => &[S16, S32],
            Mul | Mla | Mls | Smax | Umax | Smin | Umin | Urhadd | Umaxp | Sabd | Uabd => {
                &[S8, S16, S32]
            }
            _ if text.starts_with('f') => &[S32, S64],
            _ => &LANES,
        };
        for (lanes, [dst, a, b, _]) in forms(sizes) {
            let operands = match op {
                Tbl => {
                    let table = Arrangement { full: true, ..lanes }.name(&[a]);
                    format!("{}, {{{table}}}, {}", lanes.name(&[dst]), lanes.name(&[b]))
                }
                Sdot | Udot | Usdot => {
                    let sums = Arrangement { lane: S32, ..lanes };
                    format!("{}, {}", sums.name(&[dst]), lanes.name(&[a, b]))
                }
                _ => lanes.name(&[dst, a, b]),
            };
            let inst = Vector::Binary { op, lanes, dst, old, a, b };
            listing.word(word(inst), format!("{text} {operands}"));
        }
    }
    for (lanes, [dst, a, b, _]) in forms(&[S8, S16, S32]) {
        for (&op, (ext, sign)) in LongOp::ALL.iter().flat_map(|op| EXTENSIONS.map(|e| (op, e))) {
            let wide = lanes.doubled();
            let first = if matches!(op, LongOp::Addw | LongOp::Subw) { wide } else { lanes };
            let operands = [wide.name(&[dst]), first.name(&[a]), lanes.name(&[b])].join(", ");
            let text = format!("{sign}{}{} {operands}", mnemonic(op), lanes.suffix());
            listing.word(word(Vector::Long { op, ext, lanes, dst, old, a, b }), text);
        }
    }
    for (lanes, [dst, a, b, _]) in forms(&[S32, S64]) {
        for &op in ByLaneOp::ALL {
            for index in 0..16 >> lanes.lane.log2_bytes() {
                let lane = lane_name(lanes.lane, b, index);
                let text = format!("{} {}, {lane}", mnemonic(op), lanes.name(&[dst, a]));
                listing.word(word(Vector::ByLane { op, lanes, dst, old, a, b, index }), text);
            }
        }
    }
    for (lanes, [dst, low, high, _]) in forms(&[S8]) {
        for start in 0..lanes.count() {
            let text = format!("ext {}, #{start}", lanes.name(&[dst, low, high]));
            listing.word(word(Vector::Window { full: lanes.full, dst, low, high, start }), text);
        }
    }
    let lookup = Vector::Lookup { dst: float(3), table: [30, 31].map(float), indices: float(17) };
    listing.word(word(lookup), "tbl v3.16b, {v30.16b, v31.16b}, v17.16b");
    listing.check();
}

#[test]
fn shift_forms() {
    use VectorShiftOp::*;
    let mut listing = Listing::default();
    for &op in VectorShiftOp::ALL {
        let widens = matches!(op, Sshll | Ushll);
        for (lanes, [dst, src, ..]) in forms(&LANES[..4 - usize::from(widens)]) {
            let least = u8::from(!widens && op != Shl && op != Sli);
            let (suffix, to) = if widens { (lanes.suffix(), lanes.doubled()) } else { ("", lanes) };
            let operands = format!("{}, {}", to.name(&[dst]), lanes.name(&[src]));
            for amount in least..least + lanes.lane.bits() as u8 {
                let text = format!("{}{suffix} {operands}, #{amount}", mnemonic(op));
                listing.word(word(Vector::Shift { op, lanes, dst, old: None, src, amount }), text);
            }
        }
    }
    listing.check();
}

#[test]
fn lane_forms() {
    let mut listing = Listing::default();
    for (lanes, [dst, src, ..]) in forms(&LANES) {
        let (size, all, reg) = (lanes.lane, lanes.name(&[dst]), int(21));
        let mut add = |inst, text: String| listing.word(word(inst), text);
        let text = format!("dup {all}, {}", name(size, reg));
        add(Vector::Duplicate { lanes, dst, src: reg, index: 0 }, text);

        let count = 16 >> size.log2_bytes();
        for index in 0..count {
            let (from, lane) = (Lane { size, index }, lane_name(size, src, index));
            add(Vector::Duplicate { lanes, dst, src, index }, format!("dup {all}, {lane}"));
            let ext = Extension::Zero;
            add(
                Vector::Extract { from, ext, dst, src },
                format!("dup {}, {lane}", name(size, dst)),
            );
            let text = format!("umov {}, {lane}", name(size, reg));
            add(Vector::Extract { from, ext, dst: reg, src }, text);
            if size != S64 {
                let signed = Vector::Extract { from, ext: Extension::Sign, dst: reg, src };
                add(signed, format!("smov x21, {lane}"));
            }

            let to = Lane { size, index: count - 1 - index };
            let target = lane_name(size, dst, to.index);
            add(Vector::Insert { to, dst, old: dst, src, index }, format!("ins {target}, {lane}"));
            for src in [reg, ZR] {
                let text = format!("ins {target}, {}", name(size, src));
                add(Vector::Insert { to, dst, old: dst, src, index: 0 }, text);
            }

            for base in [reg, SP] {
                let (mem, at) = (Memory::at(Base::Reg(base), 0, size), name(S64, base));
                let text = format!("{{v{}.{}}}[{index}], [{at}]", dst.encoding(), letter(size));
                add(Vector::LoadLane { dst, old: dst, index, mem }, format!("ld1 {text}"));
                add(Vector::StoreLane { src: dst, index, mem }, format!("st1 {text}"));
                add(
                    Vector::LoadAll { full: lanes.full, dst, mem },
                    format!("ld1r {{{all}}}, [{at}]"),
                );
            }
        }
    }
    listing.check();
}

/// Each way to spell an immediate, with the 64 bits that the architecture gives it.
fn immediates(full: bool) -> Vec<(String, u64)> {
    let to = |lane| Arrangement { lane, full }.name(&[float(0)]);
    let repeat = |lane: Size, value: u64| u64::MAX / (u64::MAX >> (64 - lane.bits())) * value;
    let mut all = Vec::new();
    for byte in 0..256u64 {
        let mask = (0..8).map(|bit| ((byte >> bit & 1) * 0xff) << (8 * bit)).sum();
        all.push((format!("movi {}, #{mask:#x}", if full { "v0.2d" } else { "d0" }), mask));
        all.push((format!("movi {}, #{byte}", to(S8)), repeat(S8, byte)));
        let zeros = [(S32, 0), (S32, 8), (S32, 16), (S32, 24), (S16, 0), (S16, 8)];
        let zeros = zeros.map(|(lane, shift)| (lane, "lsl", shift, 0));
        let ones = [(S32, "msl", 8, 0xff), (S32, "msl", 16, 0xffff)];
        for (lane, kind, shift, below) in zeros.into_iter().chain(ones) {
            let (text, bits) = (format!("{}, #{byte}, {kind} #{shift}", to(lane)), byte << shift);
            all.push((format!("movi {text}"), repeat(lane, bits | below)));
            all.push((format!("mvni {text}"), !repeat(lane, bits | below)));
        }
        let sign = if byte < 128 { 1.0 } else { -1.0 };
        let value = sign * (16 + byte % 16) as f64 * 2f64.powi((byte / 16 % 8) as i32 - 7);
        let single = repeat(S32, (value as f32).to_bits().into());
        all.push((format!("fmov {}, #{value:.8}", to(S32)), single));
        if full {
            all.push((format!("fmov v0.2d, #{value:.8}"), value.to_bits()));
        }
    }
    all
}

#[test]
fn every_vector_immediate() {
    for full in [false, true] {
        let all = immediates(full);
        let source: String = all.iter().flat_map(|(text, _)| [text, "\n"]).collect();
        let words = assemble(&source);
        assert_eq!(words.len(), all.len());
        let spellings = BTreeSet::from_iter(all.iter().map(|&(_, bits)| bits).zip(words));
        let values = BTreeSet::from_iter(all.iter().map(|&(_, bits)| bits));
        let encode = |bits| immediate::encode(bits, if full { bits } else { 0 });
        // Zero is the same in both sizes.
        for &bits in values.iter().filter(|&&bits| full || bits != 0) {
            assert!(spellings.contains(&(bits, encode(bits).unwrap())), "{bits:#x}");
            for near in (0..32).map(|bit| bits ^ 0x1_0000_0001 << bit) {
                assert_eq!(encode(near).is_some(), values.contains(&near), "{near:#x}");
            }
        }
    }
    assert_eq!(immediate::encode(0xff, 0xff00), None);
}

/// What the instruction leaves, if byte `k` of its two operands holds `k`.
fn carry_out(how: Motion) -> Vec<u8> {
    let ty = match how {
        Motion::Keep => return (0..16).collect(),
        Motion::Window { start } => return (start as u8..).take(16).collect(),
        Motion::Duplicate { ty, .. } | Motion::Reverse { ty, .. } => ty,
        Motion::Permute { ty, .. } | Motion::Insert { ty, .. } => ty,
    };
    let (count, size) = (ty.lane_count() as usize, ty.lane_type().bytes() as usize);
    let both = Vec::from_iter(0..2 * count);
    let (mut a, b) = (both[..count].to_vec(), &both[count..]);
    let pairs = || (0..count).map(|lane| [both[lane], b[lane]]);
    let lanes: Vec<usize> = match how {
        Motion::Duplicate { index, .. } => vec![a[index as usize]; count],
        Motion::Reverse { op, .. } => {
            let bits: usize = mnemonic(op)[3..].parse().unwrap();
            a.chunks(bits / 8 / size).flat_map(|group| group.iter().rev()).copied().collect()
        }
        Motion::Permute { op, .. } => {
            let text = mnemonic(op);
            let second = usize::from(text.ends_with('2'));
            match &text[..3] {
                "zip" => pairs().skip(second * count / 2).flatten().take(count).collect(),
                "trn" => pairs().skip(second).step_by(2).flatten().collect(),
                _ => both.iter().copied().skip(second).step_by(2).collect(),
            }
        }
        Motion::Insert { to, from, .. } => {
            a[to as usize] = b[from as usize];
            a
        }
        Motion::Keep | Motion::Window { .. } => unreachable!(),
    };
    lanes.into_iter().flat_map(|lane| lane * size..(lane + 1) * size).map(|k| k as u8).collect()
}

#[test]
fn motions_are_found_and_right() {
    use crate::ir::types::{I8X16, I16X8, I32X4, I64X2};
    use VectorBinaryOp::{Trn1, Trn2, Uzp1, Uzp2, Zip1, Zip2};
    use VectorUnaryOp::{Rev16, Rev32, Rev64};
    let mut all = Vec::from_iter((0..16).map(|start| Motion::Window { start }));
    for (wider, ty) in [I8X16, I16X8, I32X4, I64X2].into_iter().enumerate() {
        all.extend([Zip1, Zip2, Uzp1, Uzp2, Trn1, Trn2].map(|op| Motion::Permute { op, ty }));
        all.extend([Rev16, Rev32, Rev64][wider..].iter().map(|&op| Motion::Reverse { op, ty }));
        let count = i64::from(ty.lane_count());
        for from in 0..count {
            all.push(Motion::Duplicate { ty, index: from });
            all.extend((0..count).map(|to| Motion::Insert { ty, to, from }));
        }
    }
    for (how, operands) in all.into_iter().flat_map(|how| [(how, 1), (how, 2)]) {
        let wrap = |bytes: &[u8]| Vec::from_iter(bytes.iter().map(|byte| byte % (16 * operands)));
        let check = |mask: [u8; 16]| {
            let found = motion(mask, operands.into())?;
            assert_eq!(wrap(&carry_out(found)), wrap(&mask), "{found:?}");
            Some(())
        };
        let mask: [u8; 16] = carry_out(how).try_into().unwrap();
        assert!(check(mask).is_some(), "{how:?} of {operands} is not found");
        for at in 0..16 {
            let mut near = mask;
            near[at] = (near[at] + 1 + at as u8) % 32;
            check(near);
        }
    }
}
