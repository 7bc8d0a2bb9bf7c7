//! Where labelled values are, for debuggers.
//!
//! A label follows its register from one assignment to the next in allocation order, and regalloc2
//! says where that register is meanwhile. A range is true at the first byte of each instruction in
//! it, so it leaves out the moves that take the value elsewhere.

use cranelift_codegen::ir::ValueLabel;
use cranelift_codegen::{LabelValueLoc, ValueLabelsRanges, ValueLocRange};
use regalloc2::{Allocation, Inst, InstPosition, Output, VReg};
use rustc_hash::FxHashMap;

use super::allocate::SLOT_BYTES;
use super::{Area, Code, Frame, Marker, Op, Target};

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
                    requests.push((vreg, Inst::new(index), Inst::new(until), label.as_u32()));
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

/// A label's place during some instructions of one block.
pub(crate) struct Location {
    label: ValueLabel,
    place: Allocation,
    block: u32,
    insts: (u32, u32),
}

/// Cuts the allocator's ranges at the ends of blocks, which are yet to be put in order.
pub(super) fn locations(output: &Output, sites: &[Site]) -> Vec<Location> {
    let mut locations = Vec::new();
    for &(label, from, to, place) in &output.debug_locations {
        let after = |position| usize::from(position == InstPosition::After);
        let (first, end) =
            (from.inst().index() + after(from.pos()), to.inst().index() + after(to.pos()));
        let mut covered = sites.get(first..end).unwrap_or_default();
        while let Some(&Site { block, start, .. }) = covered.first() {
            let own;
            (own, covered) = covered.split_at(covered.partition_point(|site| site.block == block));
            let (label, insts) = (ValueLabel::from_u32(label), (start, own[own.len() - 1].end));
            if insts.0 < insts.1 {
                locations.push(Location { label, place, block, insts });
            }
        }
    }
    locations
}

/// `offset` tells where an instruction of a block starts, if the block was emitted.
pub(super) fn ranges(
    locations: &[Location],
    frame: &Frame,
    offset: impl Fn(u32, u32) -> Option<u32>,
) -> ValueLabelsRanges {
    let spills = i64::from(frame.offset(Area::Spills)) - i64::from(frame.cfa());
    let mut ranges = ValueLabelsRanges::default();
    for &Location { label, place, block, insts } in locations {
        let loc = match (place.as_reg(), place.as_stack()) {
            (Some(preg), _) => LabelValueLoc::Reg(preg.into()),
            (_, Some(slot)) => {
                LabelValueLoc::CFAOffset(spills + (slot.index() * SLOT_BYTES) as i64)
            }
            _ => continue,
        };
        if let Some((start, end)) = offset(block, insts.0).zip(offset(block, insts.1))
            && start < end
        {
            ranges.entry(label).or_default().push(ValueLocRange { loc, start, end });
        }
    }
    for list in ranges.values_mut() {
        list.sort_by_key(|range| range.start);
        list.dedup_by(|next, last| {
            // A value may be in a register and in a slot at once. One place is enough.
            next.start = next.start.max(last.end);
            if (last.end, last.loc) == (next.start, next.loc) {
                last.end = last.end.max(next.end);
            }
            next.end <= last.end
        });
    }
    ranges
}
