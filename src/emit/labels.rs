//! Where labelled values are in the finished code, for debuggers.

use std::collections::BTreeMap;

use regalloc2::PReg;

use crate::frame::Frame;
use crate::ir::ValueLabel;
use crate::mir::{Area, Labelled, SLOT_BYTES};

pub(super) type Ranges = BTreeMap<ValueLabel, Vec<Range>>;

/// Where a value is while the code between two offsets runs.
pub(crate) struct Range {
    pub home: Home,
    pub start: u32,
    pub end: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Home {
    Reg(PReg),
    /// This far from the canonical frame address.
    Frame(i64),
}

/// `offset` tells where an instruction of a block starts, if the block was emitted.
pub(super) fn ranges(
    locations: &[Labelled],
    frame: &Frame,
    offset: impl Fn(u32, u32) -> Option<u32>,
) -> Ranges {
    let spills = i64::from(frame.offset(Area::Spills)) - i64::from(frame.cfa());
    let mut ranges = Ranges::default();
    for &Labelled { label, place, block, insts } in locations {
        let home = match (place.as_reg(), place.as_stack()) {
            (Some(preg), _) => Home::Reg(preg),
            (_, Some(slot)) => Home::Frame(spills + (slot.index() * SLOT_BYTES) as i64),
            _ => continue,
        };
        if let Some((start, end)) = offset(block, insts.0).zip(offset(block, insts.1))
            && start < end
        {
            ranges.entry(label).or_default().push(Range { home, start, end });
        }
    }
    for list in ranges.values_mut() {
        list.sort_by_key(|range| range.start);
        list.dedup_by(|next, last| {
            // A value may be in a register and in a slot at once. One place is enough.
            next.start = next.start.max(last.end);
            if (last.end, last.home) == (next.start, next.home) {
                last.end = last.end.max(next.end);
            }
            next.end <= last.end
        });
    }
    ranges
}
