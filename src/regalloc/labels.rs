//! Where labelled values are, for debuggers.
//!
//! A label follows its register from one assignment to the next in allocation order, and regalloc2
//! says where that register is meanwhile. A range is true at the first byte of each instruction in
//! it, so it leaves out the moves that take the value elsewhere.

use regalloc2::{Inst, InstPosition, Output, VReg};
use rustc_hash::FxHashMap;

use crate::ir::{Entity, ValueLabel};
use crate::mir::{Code, Labelled, Marker, Op, Target};

/// A register, the allocator's instructions from and up to which it has a label, and the label.
pub(super) type Request = (VReg, Inst, Inst, u32);

/// What to ask regalloc2, in the order that it demands.
pub(super) fn requests<T: Target>(code: &Code<T>) -> Vec<Request> {
    let mut requests = Vec::new();
    let mut next_assignment = FxHashMap::default();
    let end: usize = code.blocks.iter().map(|block| block.insts.len() + 1).sum();
    let mut index = end;
    for block in code.blocks.iter().rev() {
        index -= 1;
        for inst in block.insts.iter().rev() {
            index -= 1;
            if let Op::Marker(Marker::Assign { label, reg }) = inst.op {
                let until = next_assignment.insert(label, index).unwrap_or(end);
                if let Some((number, reg)) = reg.and_then(|reg| Some((reg.index()?, reg))) {
                    let vreg = VReg::new(number, reg.class());
                    requests.push((vreg, Inst::new(index), Inst::new(until), label.index() as u32));
                }
            }
        }
    }
    requests.sort_unstable_by_key(|&(vreg, from, _, label)| (vreg.vreg(), from, label));
    requests
}

/// Where one of the allocator's instructions ended up among those of its block. The exit counts as
/// the last of them.
#[derive(Clone, Copy)]
pub(super) struct Site {
    pub block: u32,
    pub start: u32,
    /// Up to here a value that it was given stays where it was.
    pub end: u32,
}

/// Cuts the allocator's ranges at the ends of blocks, which are yet to be put in order.
pub(super) fn locations(output: &Output, sites: &[Site]) -> Vec<Labelled> {
    let mut locations = Vec::new();
    for &(label, from, to, place) in &output.debug_locations {
        let after = |position| usize::from(position == InstPosition::After);
        let (first, end) =
            (from.inst().index() + after(from.pos()), to.inst().index() + after(to.pos()));
        let mut covered = sites.get(first..end).unwrap_or_default();
        while let Some(&Site { block, start, .. }) = covered.first() {
            let own;
            (own, covered) = covered.split_at(covered.partition_point(|site| site.block == block));
            let (label, insts) = (ValueLabel::new(label as usize), (start, own[own.len() - 1].end));
            if insts.0 < insts.1 {
                locations.push(Labelled { label, place, block, insts });
            }
        }
    }
    locations
}
