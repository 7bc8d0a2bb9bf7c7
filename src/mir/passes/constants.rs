//! Makes the constants of a loop once, before it, as far as registers are to spare.
//!
//! A constant reads nothing and, unless it is an integer zero, leaves the flags alone, so it may
//! stand anywhere that dominates its uses.

use regalloc2::RegClass;

use crate::mir::{Block, Code, Exit, Instruction, Loop, Op, Reg, Role, Target};
use crate::opt::Costs;

/// A loop is walked with all those inside it, so the outer ones of a deep nest are left alone.
const MAX_HEIGHT: u32 = 2;
/// Registers left free, since an allocator does not reach the bound that the count gives.
const SLACK: i64 = 1;

#[derive(Clone, Copy, Default)]
struct Mark {
    /// The last loop that read the register, by its header's index and counted from 1.
    read_in: u32,
    /// Whether some use wants it in a particular register, so that it would be copied anyway.
    is_copied: bool,
}

pub(crate) fn hoist_constants<T: Target>(target: &T, code: &mut Code<T>) {
    let mut marks = Vec::new();
    let mut aliases = Vec::new();
    for header in (0..code.blocks.len()).rev() {
        let Some(Loop { before, end, height: ..=MAX_HEIGHT }) = code.blocks[header].heads else {
            continue;
        };
        let (outside, inside) = code.blocks[..end as usize].split_at_mut(header);
        let depth = inside[0].depth;
        let is_hot = |block: &Block<T>| !block.cold && block.depth == depth;
        let insts = || inside.iter().filter(|block| is_hot(block)).flat_map(|block| &block.insts);
        if !insts().any(|inst| constant(&inst.op).is_some()) {
            continue;
        }
        let calls = insts().any(|inst| matches!(inst.op, Op::Call(_)));
        marks.resize(code.num_regs, Mark::default());
        let needed = pressure(inside, header as u32 + 1, &mut marks);
        let mut spare =
            [0, 1].map(|class| Costs::registers(target, class == 1, calls) - needed[class] - SLACK);

        let hoisted = &mut outside[before as usize].insts;
        let first = hoisted.len();
        for block in inside.iter_mut().filter(|block| is_hot(block)) {
            block.insts.retain(|inst| {
                let Some((dst, value)) = constant(&inst.op) else { return true };
                let mut made = hoisted[first..].iter().filter_map(|inst| constant(&inst.op));
                let spare = &mut spare[class(dst)];
                if dst.index().is_none_or(|index| marks[index].is_copied) {
                    return true;
                } else if let Some((twin, _)) =
                    made.find(|&(twin, bits)| (class(twin), bits) == (class(dst), value))
                {
                    aliases.push((dst, twin));
                } else if *spare > 0 {
                    *spare -= 1;
                    hoisted.push(inst.clone());
                } else {
                    return true;
                }
                false
            });
        }
    }
    if !aliases.is_empty() {
        code.rename(&aliases);
    }
}

/// The register that an instruction sets to a constant, and its bits.
fn constant<T: Target>(op: &Op<T>) -> Option<(Reg, u128)> {
    match *op {
        Op::Constant { dst, value } if value != 0 => Some((dst, (value as u64).into())),
        Op::Target(inst) => inst.constant(),
        _ => None,
    }
}

fn class(reg: Reg) -> usize {
    usize::from(reg.class() != RegClass::Int)
}

/// The most registers of each class that the loop keeps in use at once, taking its blocks as one
/// straight line. A value from outside is needed throughout.
fn pressure<T: Target>(blocks: &mut [Block<T>], stamp: u32, marks: &mut [Mark]) -> [i64; 2] {
    // Going backwards, a first read starts a life and a write ends it. Those that no write ends
    // come from outside, so a second walk, which knows them, counts only the others.
    let mut walk = |stamp: u32, outside_stamp: u32| {
        let (mut live, mut most) = ([0; 2], [0; 2]);
        let mut visit = |reg: Reg, role: Role, copies: bool| {
            let Some(mark) = reg.index().map(|index| &mut marks[index]) else { return };
            mark.is_copied |= copies;
            if role.is_read() && mark.read_in != stamp && mark.read_in != outside_stamp {
                mark.read_in = stamp;
                live[class(reg)] += 1;
                most[class(reg)] = most[class(reg)].max(live[class(reg)]);
            } else if !role.is_read() && mark.read_in == stamp {
                mark.read_in = 0;
                live[class(reg)] -= 1;
            }
        };
        let mut operands = Vec::new();
        for block in blocks.iter_mut().rev() {
            if let Exit::Jump(args) = &block.exit {
                args.iter().for_each(|&arg| visit(arg, Role::Read, true));
            }
            block.exit.operands(&mut |&mut reg: &mut Reg, role| visit(reg, role, false));
            for inst in block.insts.iter_mut().rev() {
                inst.op.operands(&mut |&mut reg: &mut Reg, role| operands.push((reg, role)));
                let mut overwritten = false;
                while let Some((reg, role)) = operands.pop() {
                    visit(reg, role, overwritten || matches!(role, Role::ReadFrom(_)));
                    overwritten = role == Role::Overwrite;
                }
            }
            block.params.iter().for_each(|&param| visit(param, Role::Write, false));
        }
        (live, most)
    };
    let (outside, _) = walk(2 * stamp, 2 * stamp);
    let (_, inside) = walk(2 * stamp + 1, 2 * stamp);
    [outside[0] + inside[0], outside[1] + inside[1]]
}
