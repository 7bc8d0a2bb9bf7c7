//! Moves each pure instruction down to where it is first needed, which may be a path that seldom
//! runs, or past the end of a loop. It never moves into a loop.
//!
//! A cheap instruction that serves other blocks in place of their own copies gives those back, so
//! that its result need not be kept.

use smallvec::SmallVec;

use super::Editor;
use crate::ir::{Block, Entity, Inst, Marks, Node, Table, Value};

/// How many loops an instruction may stop short of. With more in the way, it stays where it is.
const MAX_LOOPS: usize = 8;

pub(crate) fn place(ed: &mut Editor) {
    let originals = ed.num_values();
    let mut placer = Placer { spots: Table::new(originals), copies: Table::default(), originals };
    for &block in ed.flow.clone().blocks().iter().rev() {
        let mut next = Some(ed.terminator(block));
        while let Some(inst) = next {
            // Any copies that are put directly before it need no visit.
            next = ed.previous_inst(inst);
            if ed.is_live(inst) {
                placer.visit(ed, inst);
            }
        }
    }
}

/// Instructions that do not move are *anchors*, and each that does joins the run before one.
struct Placer {
    /// For a value whose definition is yet to be visited, the last anchor that comes before all its
    /// uses. For an anchor that has been, the first of its run.
    spots: Table<Value, Option<Inst>>,
    /// The latest copy of each value.
    copies: Table<Value, Option<Inst>>,
    /// How many values there were before any copy.
    originals: usize,
}

impl Placer {
    fn visit(&mut self, ed: &mut Editor, inst: Inst) {
        let wanted = self.spots[inst];
        let anchor = wanted.and_then(|anchor| outside_loops(ed, ed.block_of(inst), anchor));
        let anchor = anchor.unwrap_or(inst);
        if let Some(first) = self.spots[anchor].replace(inst).filter(|_| anchor != inst)
            && ed.next_inst(inst) != Some(first)
        {
            // The copies that the first of the run needs may need this in turn.
            let is_copy = |it: &Inst| it.index() >= self.originals;
            let before =
                std::iter::successors(Some(first), |&it| ed.previous_inst(it).filter(is_copy));
            let start = before.last().unwrap_or(first);
            ed.move_before(inst, start);
        }
        let (block, mut position) = (ed.block_of(anchor), 0);
        let mut distant = SmallVec::<[(usize, Value); 2]>::new();
        ed.for_args(inst, |value| {
            match is_repeated(ed, value, block) {
                true => distant.push((position, value)),
                false => self.need(ed, value, anchor),
            }
            position += 1;
        });
        if anchor == inst && ed.next_inst(inst).is_none() {
            for &edge in ed.edges(block) {
                ed.arguments(edge).for_each(|value| self.need(ed, value, anchor));
            }
        }
        for (position, value) in distant {
            let copy = self.copy(ed, value, inst, anchor);
            ed.set_operand(inst, position, copy);
        }
    }

    #[inline]
    fn need(&mut self, ed: &Editor, value: Value, anchor: Inst) {
        if !ed.is_pure(value) || ed.is_interned(value) {
            return;
        }
        let spot = &mut self.spots[value];
        let Some(other) = *spot else { return *spot = Some(anchor) };
        let (here, there) = (ed.block_of(anchor), ed.block_of(other));
        *spot = Some(match ed.flow.dominators.common(here, there) {
            _ if here == there && ed.precedes(other, anchor) => other,
            common if common == here => anchor,
            common if common == there => other,
            common => ed.terminator(common),
        });
    }

    /// A copy of the instruction before `user`. It joins no run, so that it can move up again.
    fn copy(&mut self, ed: &mut Editor, inst: Inst, user: Inst, anchor: Inst) -> Value {
        let copy = match self.copies[inst].filter(|&it| ed.block_of(it) == ed.block_of(user)) {
            Some(copy) if ed.precedes(copy, user) => return copy,
            Some(copy) => {
                ed.move_before(copy, user);
                copy
            }
            None => ed.func.insert(user, ed.ty(inst), ed.node(inst)),
        };
        self.copies[inst] = Some(copy);
        ed.for_args(copy, |value| self.need(ed, value, anchor));
        copy
    }
}

/// Whether the block is to compute the value itself.
fn is_repeated(ed: &Editor, value: Value, block: Block) -> bool {
    let is_address = || matches!(ed.node(value), Node::StackAddr { .. });
    ed.marks(value).has_any(Marks::SHARED)
        && ed.block_of(value) != block
        && (ed.is_cheap(value) || is_address())
        && ed.labels_of(value).is_empty()
}

/// The anchor, or else the last place before the loops around it that `home` is not in.
fn outside_loops(ed: &Editor, home: Block, mut anchor: Inst) -> Option<Inst> {
    let flow = &*ed.flow;
    for _ in 0..MAX_LOOPS {
        match flow.order.innermost(ed.block_of(anchor)) {
            Some(lp) if !flow.order.contains(lp, home) => {
                anchor = ed.terminator(flow.dominators.parent(lp.header)?);
            }
            _ => return Some(anchor),
        }
    }
    None
}
