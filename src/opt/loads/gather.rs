//! Loads that are shifted into place and joined become one load.

use smallvec::SmallVec;

use super::{Piece, is_malleable, join};
use crate::ir::{Block, Endianness, Extension, Inst, Node, Opcode, Table, Value, is_word};
use crate::opt::Editor;

/// How many instructions the expression may have: eight loads, each extended, shifted and joined.
const MAX_NODES: u32 = 32;

/// For the loads of these blocks.
pub(super) fn merge_loads(ed: &mut Editor, blocks: &[Block]) {
    // Loads have the same stretch if they share a block and no effect lies between them.
    let (mut stretches, mut stretch) = (Table::default(), 1);
    // The stretch of the last load that could be a piece, and whether any stretch had two.
    let (mut last, mut has_pair) = (0, false);
    for inst in blocks.iter().flat_map(|&block| ed.insts(block)) {
        if ed.has_effect(inst) {
            stretch += 1;
        } else if let Node::Load { access, .. } = ed.node(inst) {
            stretches[inst] = stretch;
            has_pair |= access.ty.bits() < 64 && std::mem::replace(&mut last, stretch) == stretch;
        }
    }
    let joins = ed.find(if has_pair { &JOINS } else { &[] });
    // The outermost join first, which takes in the most.
    for root in joins.into_iter().rev() {
        let is_own = |x| ed.uses(x) == 1 && ed.inst_of(x).is_some();
        if ed.is_live(root)
            && matches!(ed.node(root), Node::Binary { x, y, .. } if is_own(x) && is_own(y))
        {
            merge(ed, &stretches, root);
        }
    }
}

/// On pieces that do not overlap, these all do the same.
const JOINS: [Opcode; 3] = [Opcode::Bor, Opcode::Bxor, Opcode::Iadd];

fn merge(ed: &mut Editor, stretches: &Table<Inst, u32>, root: Inst) -> Option<()> {
    let value = root;
    let ty = Some(ed.ty(value)).filter(|&ty| is_word(ty))?;
    let mut tree = Tree {
        root: value,
        bits: ty.bits(),
        fuel: MAX_NODES,
        pieces: SmallVec::new(),
        loads: SmallVec::new(),
        signed_at: None,
    };
    tree.collect(ed, value, 0, ty.bits())?;
    let Tree { mut pieces, loads, signed_at, .. } = tree;
    if loads.iter().any(|&load| stretches[load] == 0 || stretches[load] != stretches[loads[0]]) {
        return None;
    }
    let whole = join(ed, &mut pieces)?;
    let ext = match signed_at {
        None => Extension::Zero,
        Some(shift) if shift == pieces.last()?.shift => Extension::Sign,
        Some(_) => return None,
    };

    ed.fired("fold_merge_loads", root);
    ed.subject = Some(value);
    let (access, order) = (whole.access, Endianness::Little);
    let mut new =
        ed.insert_value(loads[0], access.ty, Node::Load { order, ext: Extension::None, access });
    if whole.order == Endianness::Big {
        new = ed.unary(root, Opcode::Bswap, access.ty, new);
    }
    new = ed.resize(root, ext, ty, new);
    if whole.shift > 0 {
        new = ed.with_constant(root, Opcode::Ishl, new, whole.shift.into());
    }
    ed.replace(value, new);
    Some(())
}

/// The loads under a join, none of which has another use.
struct Tree {
    root: Value,
    bits: u32,
    fuel: u32,
    pieces: SmallVec<[Piece; 8]>,
    loads: SmallVec<[Inst; 8]>,
    /// Where the piece starts whose sign fills all the bits above it.
    signed_at: Option<u32>,
}

impl Tree {
    /// `value` lands at bit `shift` of the root, and narrower types cut it off at bit `limit`.
    fn collect(&mut self, ed: &Editor, value: Value, shift: u32, limit: u32) -> Option<()> {
        self.fuel = self.fuel.checked_sub(1)?;
        if value != self.root && ed.uses(value) != 1 {
            return None;
        }
        let limit = limit.min(shift + ed.ty(value).bits());
        match ed.node(value) {
            Node::Binary { op, x, y } if JOINS.contains(&op) => {
                self.collect(ed, x, shift, limit)?;
                self.collect(ed, y, shift, limit)
            }
            Node::Binary { op: Opcode::Ishl, x, y } => {
                let count = ed.constant(y)? as u32 % ed.ty(value).bits();
                self.collect(ed, x, shift + count, limit)
            }
            Node::Unary { op: Opcode::Uextend, x } => self.collect(ed, x, shift, limit),
            Node::Unary { op: Opcode::Sextend, x } if ed.uses(x) == 1 => match ed.node(x) {
                Node::Load { ext: Extension::None, .. } => self.leaf(ed, x, true, shift, limit),
                _ => None,
            },
            Node::Load { ext, .. } => self.leaf(ed, value, ext == Extension::Sign, shift, limit),
            _ => None,
        }
    }

    fn leaf(
        &mut self,
        ed: &Editor,
        load: Value,
        signed: bool,
        shift: u32,
        limit: u32,
    ) -> Option<()> {
        let Node::Load { order, access, .. } = ed.node(load) else { return None };
        if !is_malleable(order, access) || shift + access.ty.bits() > limit {
            return None;
        }
        if signed && (limit < self.bits || self.signed_at.replace(shift).is_some()) {
            return None;
        }
        self.pieces.push(Piece { access, shift });
        self.loads.push(ed.inst_of(load)?);
        Some(())
    }
}
