//! Checks that every way out of a function leaves the stack, the return address and the callee-saved
//! registers as it found them.
//!
//! The encoders note each instruction that moves the stack pointer or keeps a register, as they write
//! it. Here those notes are run on symbols. Stack positions count from the incoming arguments.

use regalloc2::PRegSet;
use rustc_hash::FxHashMap;

use crate::frame::Frame;
use crate::mir::{Area, Reg};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Motion {
    Add {
        dst: Reg,
        src: Reg,
        amount: i64,
    },
    Store {
        src: Reg,
        base: Reg,
        offset: i64,
        bytes: u32,
    },
    Load {
        dst: Reg,
        base: Reg,
        offset: i64,
        bytes: u32,
    },
    /// The return instruction itself gives up this much stack.
    ReturnPops(u32),
    /// Other code runs, with the stack pointer so far below the arguments. It may change the
    /// registers, and the stack up to this height above the pointer.
    Body {
        depth: u32,
        height: u32,
        changed: PRegSet,
    },
    /// An epilogue starts. What follows its [`Left`](Self::Left) does not come after it.
    Leaving,
    /// It ends, and must have given up this much of the arguments.
    Left(i64),
}

impl Motion {
    pub(super) fn body(frame: &Frame, changed: PRegSet) -> Self {
        let (depth, height) = (frame.offset(Area::Incoming), frame.size - frame.saved_bytes);
        Self::Body { depth, height, changed }
    }
}

/// The registers that frames are made of.
#[derive(Clone, Copy)]
pub(crate) struct Linkage {
    pub stack_pointer: Reg,
    pub frame_pointer: Reg,
    /// Holds the return address, unless a call pushes it.
    pub link: Option<Reg>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Held {
    Position(i64),
    /// What the register held at the entry.
    Original(Reg),
    ReturnAddress,
}

#[derive(Clone, Default)]
struct State {
    regs: FxHashMap<Reg, Held>,
    /// By position and size.
    stack: FxHashMap<(i64, u32), Held>,
}

pub(super) fn check(motions: &[Motion], linkage: Linkage, kept: PRegSet) -> Result<(), String> {
    let Linkage { stack_pointer: sp, frame_pointer, link } = linkage;
    let pushed = if link.is_some() { 0 } else { 8 };
    let kept = || kept.into_iter().map(Reg::physical).chain([frame_pointer]);
    let mut state = State::default();
    state.regs.extend(kept().map(|reg| (reg, Held::Original(reg))));
    state.regs.insert(sp, Held::Position(-pushed));
    match link {
        Some(link) => _ = state.regs.insert(link, Held::ReturnAddress),
        None => _ = state.stack.insert((-pushed, 8), Held::ReturnAddress),
    }

    let (mut resumed, mut popped) = (State::default(), 0);
    for &motion in motions {
        match motion {
            Motion::Add { dst, src, amount } => {
                state.set(dst, state.position(src).ok().map(|at| Held::Position(at + amount)));
            }
            Motion::Store { src, base, offset, bytes } => {
                let at = state.position(base)? + offset;
                state.forget(at, at + i64::from(bytes));
                state.stack.extend(state.regs.get(&src).map(|&held| ((at, bytes), held)));
            }
            Motion::Load { dst, base, offset, bytes } => {
                let at = state.position(base)? + offset;
                state.set(dst, state.stack.get(&(at, bytes)).copied());
            }
            Motion::ReturnPops(bytes) => popped = bytes.into(),
            Motion::Body { depth, height, changed } => {
                let top = state.position(sp)?;
                if top != -i64::from(depth) {
                    return Err(format!("the stack pointer is at {top}, and not {depth} down"));
                }
                state.forget(i64::MIN, top + i64::from(height));
                changed.into_iter().for_each(|reg| state.set(Reg::physical(reg), None));
            }
            Motion::Leaving => (resumed, popped) = (state.clone(), 0),
            Motion::Left(given_up) => {
                let top = state.position(sp)?;
                let next = link.map_or(state.stack.get(&(top, 8)), |link| state.regs.get(&link));
                if top + pushed + popped != given_up {
                    return Err("an epilogue does not restore the stack pointer".to_owned());
                } else if next != Some(&Held::ReturnAddress) {
                    return Err("an epilogue loses the return address".to_owned());
                } else if let Some(reg) =
                    kept().find(|&reg| state.regs.get(&reg) != Some(&Held::Original(reg)))
                {
                    return Err(format!("an epilogue does not restore {reg:?}"));
                }
                state = std::mem::take(&mut resumed);
            }
        }
    }
    Ok(())
}

impl State {
    fn position(&self, reg: Reg) -> Result<i64, String> {
        match self.regs.get(&reg) {
            Some(&Held::Position(at)) => Ok(at),
            _ => Err(format!("{reg:?} does not point into the stack")),
        }
    }

    fn set(&mut self, reg: Reg, held: Option<Held>) {
        self.regs.remove(&reg);
        self.regs.extend(held.map(|held| (reg, held)));
    }

    fn forget(&mut self, from: i64, to: i64) {
        self.stack.retain(|&(at, bytes), _| at + i64::from(bytes) <= from || to <= at);
    }
}

#[test]
fn unbalanced_frames_are_refused() {
    use regalloc2::{PReg, RegClass};
    let [sp, fp, link, saved] = [0, 1, 2, 3].map(|number| PReg::new(number, RegClass::Int));
    let (kept, changed) = (PRegSet::from_iter([saved]), PRegSet::from_iter([saved, link]));
    let [sp, frame_pointer, link, saved] = [sp, fp, link, saved].map(Reg::physical);
    let grow = |bytes: i64| Motion::Add { dst: sp, src: sp, amount: -bytes };
    let store = |src, offset| Motion::Store { src, base: sp, offset, bytes: 8 };
    let load = |dst, offset| Motion::Load { dst, base: sp, offset, bytes: 8 };
    let body = |depth, height| Motion::Body { depth, height, changed };
    let sound = [
        grow(32),
        store(link, 24),
        store(saved, 16),
        body(32, 16),
        Motion::Leaving,
        load(saved, 16),
        load(link, 24),
        grow(-32),
        Motion::Left(0),
        body(32, 16),
    ];
    let linkage = Linkage { stack_pointer: sp, frame_pointer, link: Some(link) };
    assert_eq!(check(&sound, linkage, kept), Ok(()));
    for (at, damage, expected) in [
        (2, store(saved, 20), "loses the return address"),
        (3, body(32, 24), "does not restore r3"),
        (5, load(saved, 8), "does not restore r3"),
        (7, grow(-16), "does not restore the stack pointer"),
        (8, Motion::Left(16), "does not restore the stack pointer"),
        (9, body(16, 0), "and not 16 down"),
    ] {
        let mut motions = sound;
        motions[at] = damage;
        let fault = check(&motions, linkage, kept).expect_err(expected);
        assert!(fault.ends_with(expected), "{fault}");
    }
}
