//! Shrink-wrapping: a function saves registers and takes stack only once it is past its fast paths.
//!
//! The stack check stays at the entry, and so does the record where frame pointers are preserved. So
//! a stack overflow and a walk of the stack are as they would be otherwise. The blocks that run
//! without the rest of the frame are *bare*.
//! Unwind info describes a prologue but once, and for all the code after it. So there is one place
//! where the frame is completed, and every bare block is laid out before it.

use std::collections::BTreeSet;

use crate::mir::{Block, Code, Exit, Inst, Marker, Op, Regs, Target, Touched};

/// The most instructions that are copied, since both kinds of path end with them.
const MAX_COPIED: usize = 8;

/// Where the frame is completed, and which paths end without it.
struct Split {
    /// The block that completes it.
    at: usize,
    /// For each block, whether a path reaches it that has not passed there, and whether one has.
    before: Vec<bool>,
    after: Vec<bool>,
}

/// Before allocation, marks the blocks that would be bare if they used no saved register and no
/// spill slot. The allocator then tries to do without those.
pub(crate) fn plan_wrapping<T: Target>(code: &mut Code<T>) {
    if let Some(split) = Split::find(&mut code.blocks, |_| false) {
        code.blocks.iter_mut().zip(split.before).for_each(|(block, bare)| block.is_bare = bare);
    }
}

/// After allocation, finds the blocks that are bare indeed, if there was a plan. That pays if
/// registers are saved, or if the frame `defers_record`.
pub(crate) fn wrap<T: Target>(target: &T, code: &mut Code<T>, defers_record: bool) {
    if !code.blocks[0].is_bare {
        return;
    }
    code.blocks.iter_mut().for_each(|block| block.is_bare = false);
    let saved = code.convention(target).callee_saved;
    let saved = Regs::from(saved & code.written);
    let needs_frame = |block: &mut Block<T>| {
        Touched::by_exit(&mut block.exit).written.meets(saved)
            || block.insts.iter_mut().any(|inst| Touched::by(&mut inst.op).written.meets(saved))
    };
    let Some(Split { at, before, after }) = (defers_record || saved != Regs::default())
        .then(|| Split::find(&mut code.blocks, needs_frame))
        .flatten()
    else {
        return;
    };

    let blocks = &mut code.blocks;
    let mut bare_form: Vec<_> = (0..blocks.len() as u32).collect();
    for index in (0..before.len()).filter(|&index| before[index]) {
        if after[index] {
            bare_form[index] = blocks.len() as u32;
            blocks.push(blocks[index].clone());
        }
        blocks[bare_form[index] as usize].is_bare = true;
    }
    for block in blocks.iter_mut().filter(|block| block.is_bare) {
        block.succs.iter_mut().for_each(|succ| *succ = bare_form[*succ as usize]);
    }
    blocks[at].insts.insert(0, Inst { op: Op::Marker(Marker::CompleteFrame), origin: None });
}

impl Split {
    /// A block needs the frame if it uses it, if `needs_frame` accepts it, or if an edge leads back to
    /// it. Forward edges alone reach every block, so the split comes before all cycles and is
    /// passed at most once.
    fn find<T: Target>(
        blocks: &mut [Block<T>],
        mut needs_frame: impl FnMut(&mut Block<T>) -> bool,
    ) -> Option<Self> {
        let uses_frame = |block: &Block<T>| {
            block.insts.iter().any(|inst| inst.op.uses_frame() || matches!(inst.op, Op::Get { .. }))
        };
        if blocks.len() < 3 || uses_frame(&blocks[0]) || !blocks.iter().any(uses_frame) {
            return None;
        }
        let is_header = crate::mir::frequency::loop_headers(blocks);
        // Whether each block needs the frame, whether it may lead to one that does, and whether it
        // may leave the function in good order.
        let mut needs = is_header.clone();
        let (mut leads, mut leaves) = (needs.clone(), vec![false; blocks.len()]);
        for (index, block) in blocks.iter_mut().enumerate().rev() {
            let any_succ = |flags: &[bool]| block.succs.iter().any(|&succ| flags[succ as usize]);
            leaves[index] = !block.cold
                && (any_succ(&leaves) || matches!(block.exit, Exit::Return(_) | Exit::TailCall(_)));
            leads[index] |= any_succ(&leads);
            needs[index] = needs[index] || uses_frame(block) || needs_frame(block);
            leads[index] |= needs[index];
        }

        // Goes down the paths that may yet need the frame. Where they are one, it could be
        // completed, and that is worth it if another path has left them since the last such place.
        let (mut front, mut at, mut has_left) = (BTreeSet::from([0]), None, false);
        while let Some(index) = front.pop_first() {
            if front.is_empty() && !is_header[index] && std::mem::take(&mut has_left) {
                at = Some(index);
            }
            if needs[index] {
                break;
            }
            for succ in blocks[index].succs.iter().map(|&succ| succ as usize) {
                has_left |= !leads[succ] && leaves[succ];
                front.extend(leads[succ].then_some(succ));
            }
        }

        let at = at?;
        let (mut before, mut after) = (vec![false; blocks.len()], vec![false; blocks.len()]);
        (before[0], after[at]) = (true, true);
        for (index, block) in blocks.iter().enumerate() {
            for succ in block.succs.iter().map(|&succ| succ as usize).filter(|&succ| succ != at) {
                before[succ] |= before[index];
                after[succ] |= after[index] || leads[index] && !before[index];
            }
        }
        let shared = (0..blocks.len()).filter(|&index| before[index] && after[index]);
        let copied: usize = shared.map(|index| blocks[index].insts.len() + 1).sum();
        (copied <= MAX_COPIED).then_some(Self { at, before, after })
    }
}
