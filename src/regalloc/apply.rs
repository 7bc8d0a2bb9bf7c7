//! Carries out an allocator's answer.

use regalloc2::{Allocation, Edit, Output, PRegSet, ProgPoint};

use super::labels::{self, Site};
use super::{SLOT_BYTES, spill_size};
use crate::mir::{
    Area, Base, Block, Code, Exit, Inst, Marker, Memory, Op, Reg, Role, Size, Target, Visitor,
};

/// Gives every operand its register, and inserts the moves, spills and reloads.
pub(super) fn apply<T: Target>(code: &mut Code<T>, output: &Output) {
    let mut applier = Applier {
        allocations: &[],
        edits: &output.edits,
        float_size: code.float_size,
        written: PRegSet::empty(),
        sites: (!output.debug_locations.is_empty()).then(Vec::new),
    };
    let allocations = |inst: usize| &output.allocs[output.inst_alloc_offsets[inst] as usize..];
    let mut first = 0;
    for (index, block) in code.blocks.iter_mut().enumerate() {
        let (exit, mut has_idle) = (first + block.insts.len(), false);
        for (inst, at) in block.insts.iter_mut().zip(first..) {
            // An argument is in its register already, which it does not change.
            if !matches!(inst.op, Op::Arguments(_)) {
                applier.allocations = allocations(at);
                inst.op.operands(&mut applier);
            }
            if let Op::Call(call) = &inst.op {
                applier.written.union_from(call.clobbers);
            }
            has_idle |= is_idle(&inst.op);
        }
        applier.allocations = allocations(exit);
        block.exit.operands(&mut applier);
        block.params.clear();
        if let Exit::Jump(args) = &mut block.exit {
            args.clear();
        }

        let edits = applier.edits.iter().take_while(|(point, _)| *point <= before(exit)).count();
        if edits > 0 || applier.sites.is_some() {
            applier.rebuild(block, index as u32, first, edits);
        } else if has_idle {
            block.insts.retain(|inst| !is_idle(&inst.op));
        }
        first = exit + 1;
    }
    code.written = applier.written;
    code.locations = labels::locations(output, &applier.sites.unwrap_or_default());
}

/// Whether allocation has left the operation nothing to do.
fn is_idle<T: Target>(op: &Op<T>) -> bool {
    match op {
        Op::Move { dst, src } => dst == src,
        _ => matches!(op, Op::Arguments(_) | Op::Marker(Marker::Assign { .. })),
    }
}

fn before(inst: usize) -> ProgPoint {
    ProgPoint::before(regalloc2::Inst::new(inst))
}

struct Applier<'a> {
    /// Those of the operands that are visited next.
    allocations: &'a [Allocation],
    /// Those that are yet to be made.
    edits: &'a [(ProgPoint, Edit)],
    float_size: Size,
    written: PRegSet,
    /// Where each instruction ended up, if there are labelled values.
    sites: Option<Vec<Site>>,
}

impl Visitor for Applier<'_> {
    #[inline]
    fn visit(&mut self, reg: &mut Reg, role: Role) {
        if reg.index().is_some() {
            let preg = self.allocations.split_off_first().and_then(|it| it.as_reg());
            let preg = preg.expect("every operand asks for a register");
            *reg = Reg::physical(preg);
            if !role.is_read() {
                self.written.add(preg);
            }
        }
    }
}

impl Applier<'_> {
    /// Puts so many edits among the instructions of a block, whose first has the number `at`.
    fn rebuild<T: Target>(
        &mut self,
        block: &mut Block<T>,
        index: u32,
        mut at: usize,
        edits: usize,
    ) {
        let mut insts = Vec::with_capacity(block.insts.len() + edits);
        for inst in std::mem::take(&mut block.insts) {
            self.edit_up_to(before(at), &mut insts);
            let start = insts.len();
            if !is_idle(&inst.op) {
                insts.push(inst);
            }
            self.note_site(index, start, insts.len());
            self.edit_up_to(before(at).next(), &mut insts);
            at += 1;
        }
        let end = insts.len();
        self.edit_up_to(before(at), &mut insts);
        // The moves of an edge may overwrite what is live up to its jump.
        let overwrites = insts.len() > end && matches!(block.exit, Exit::Jump(_));
        self.note_site(index, insts.len(), if overwrites { end } else { insts.len() + 1 });
        block.insts = insts;
    }

    fn note_site(&mut self, block: u32, start: usize, end: usize) {
        if let Some(sites) = &mut self.sites {
            sites.push(Site { block, start: start as u32, end: end as u32 });
        }
    }

    #[inline]
    fn edit_up_to<T: Target>(&mut self, last: ProgPoint, insts: &mut Vec<Inst<T>>) {
        while let [(point, Edit::Move { from, to }), rest @ ..] = self.edits
            && *point <= last
        {
            self.edits = rest;
            insts.push(Inst { op: self.copy(*from, *to), origin: None });
        }
    }

    /// It copies all that a register can hold in this function.
    fn copy<T: Target>(&mut self, from: Allocation, to: Allocation) -> Op<T> {
        let slot = |allocation: Allocation, reg: Reg| {
            let size = spill_size(reg.class(), self.float_size);
            let slot = allocation.as_stack().expect("an edit has a register at one end at least");
            Memory::at(Base::Frame(Area::Spills), (slot.index() * SLOT_BYTES) as i32, size)
        };
        if let Some(preg) = to.as_reg() {
            self.written.add(preg);
        }
        match (from.as_reg().map(Reg::physical), to.as_reg().map(Reg::physical)) {
            (Some(src), Some(dst)) => Op::Move { dst, src },
            (Some(src), None) => Op::Store { src, mem: slot(to, src) },
            (None, dst) => {
                let dst = dst.expect("an edit has a register at one end at least");
                Op::Load { dst, mem: slot(from, dst), signed: false }
            }
        }
    }
}
