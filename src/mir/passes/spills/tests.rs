//! Runs random allocated code before and after the pass. With few registers and slots, it has the
//! chains of copies and the shapes of loop that an allocator makes only rarely.

use regalloc2::{PReg, PRegSet, RegClass};

use super::tidy_spills;
use crate::ir::CallConv;
use crate::mir::{Area, Base, Block, Call, Callee, Code, Exit, Inst, Memory, Op, Reg, Size};
use crate::target::AArch64;
use fastrand::Rng;

/// Calls clobber the first. Of a float in the others, they keep the low half.
const ENCODINGS: [usize; 3] = [0, 8, 9];
const CLASSES: [RegClass; 2] = [RegClass::Int, RegClass::Float];
const WORDS: usize = 4;

fn reg(rng: &mut Rng, class: RegClass) -> Reg {
    Reg::physical(PReg::new(ENCODINGS[rng.usize(..ENCODINGS.len())], class))
}

fn op(rng: &mut Rng, class: RegClass, floats: Size) -> Op<AArch64> {
    let (dst, src) = (reg(rng, class), reg(rng, class));
    let size = if class == RegClass::Float { floats } else { Size::S64 };
    let disp = rng.u32(..2) * size.bytes();
    let mem = Memory::at(Base::Frame(Area::Spills), disp as i32, size);
    match rng.u32(..12) {
        0..=3 => Op::Load { dst, mem, signed: false },
        4 | 5 => Op::Store { src, mem },
        6..=8 => Op::Move { dst, src },
        9 | 10 => {
            Op::Load { dst, mem: Memory { base: Base::Reg(untouched()), ..mem }, signed: false }
        }
        _ => {
            let clobbers = PRegSet::from_iter(CLASSES.map(|class| PReg::new(ENCODINGS[0], class)));
            Op::Call(Box::new(Call { clobbers, ..Call::new(Callee::Reg(untouched())) }))
        }
    }
}

/// A register that nothing writes.
fn untouched() -> Reg {
    Reg::physical(PReg::new(20, RegClass::Int))
}

fn code(rng: &mut Rng) -> Code<AArch64> {
    let (count, usual) = (rng.u32(1..=4), rng.usize(..2));
    let float_size = [Size::S64, Size::S128][rng.usize(..2)];
    let block = |_| {
        let succs = Vec::from_iter((0..rng.u32(1..=2)).map(|_| rng.u32(..count)));
        let exit = match succs.len() {
            1 => Exit::Jump(Default::default()),
            _ => Exit::Table {
                index: untouched(),
                temps: [reg(rng, RegClass::Int); 2],
                entries: [0, 1].into(),
            },
        };
        let insts = (0..rng.u32(..7)).map(|_| {
            let class = CLASSES[usual ^ usize::from(rng.u32(..8) == 0)];
            Inst { op: op(rng, class, float_size), origin: None }
        });
        Block { insts: insts.collect(), ..Block::new(exit, &succs) }
    };
    let blocks = (0..count).map(block).collect();
    Code { spill_bytes: 8 * WORDS as u32, float_size, ..Code::new(CallConv::SystemV, blocks) }
}

/// Takes a random path, and gives what the registers and slots hold after each block. Every word that
/// is not a copy differs from all others.
fn run(code: &Code<AArch64>, mut path: Rng) -> Vec<Vec<u32>> {
    let mut counter = 0..;
    let mut fresh = || counter.next().unwrap();
    let mut regs = [(); 64].map(|()| [fresh(), fresh()]);
    let mut slots = [(); WORDS].map(|()| fresh());
    let words =
        |mem: Memory| mem.disp as usize / 8..(mem.disp as u32 + mem.size.bytes()) as usize / 8;
    let (mut block, mut states) = (&code.blocks[0], Vec::new());
    for _ in 0..12 {
        for inst in &block.insts {
            match inst.op {
                Op::Move { dst, src } => regs[dst.place()] = regs[src.place()],
                Op::Load { dst, mem, .. } if mem.base == Base::Frame(Area::Spills) => {
                    regs[dst.place()][..words(mem).len()].copy_from_slice(&slots[words(mem)]);
                }
                Op::Load { dst, .. } => regs[dst.place()] = [fresh(), fresh()],
                Op::Store { src, mem } => {
                    slots[words(mem)].copy_from_slice(&regs[src.place()][..words(mem).len()]);
                }
                Op::Call(ref call) => {
                    for preg in call.clobbers {
                        regs[Reg::physical(preg).place()][0] = fresh();
                    }
                    regs.iter_mut().for_each(|reg| reg[1] = fresh());
                }
                ref op => unreachable!("{op:?} is not generated"),
            }
        }
        if let Exit::Table { temps, .. } = block.exit {
            temps.into_iter().for_each(|temp| regs[temp.place()][0] = fresh());
        }
        let mut state = slots.to_vec();
        for class in CLASSES {
            let width =
                if code.float_size == Size::S128 && class == RegClass::Float { 2 } else { 1 };
            for encoding in ENCODINGS {
                state.extend(&regs[Reg::physical(PReg::new(encoding, class)).place()][..width]);
            }
        }
        states.push(state);
        block = &code.blocks[block.succs[path.usize(..block.succs.len())] as usize];
    }
    states
}

#[test]
fn registers_and_slots_hold_what_they_did() {
    let mut changed = 0;
    for seed in 0..20_000 {
        let [before, mut after] = [(); 2].map(|()| code(&mut Rng::with_seed(seed)));
        tidy_spills(&mut after);
        let [expected, found] = [&before, &after].map(|code| run(code, Rng::with_seed(!seed)));
        assert!(expected == found, "seed {seed}:\n{before}\nbecame\n{after}");
        changed += u32::from(before.to_string() != after.to_string());
    }
    assert!(changed > 5_000, "the pass changed only {changed} programs");
}
