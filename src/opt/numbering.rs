//! Finds the instruction that already computes an expression.

use std::hash::BuildHasher;

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

use crate::ir::{Function, Inst, Node, Opcode, Type};

/// The latest instruction seen for each expression. It may since have been removed, and need not
/// dominate the place that asks.
#[derive(Default)]
pub(crate) struct Numbering(HashTable<(Key, Inst)>);

/// The hash of an expression, which is the same for either order of operands that commute.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Key(u32);

impl Key {
    /// `None` unless a second instruction with this node would do nothing new.
    #[inline(always)]
    pub fn of(ty: Type, node: &Node) -> Option<Self> {
        let hash = match *node {
            Node::Binary { op, .. } | Node::Ternary { op, .. } | Node::Unary { op, .. }
                if op.has_two_results() =>
            {
                return None;
            }
            Node::Unary { op, x } => FxBuildHasher.hash_one((ty, op as u8, x)),
            Node::Binary { op, x, y } => FxBuildHasher.hash_one((op as u8, x.min(y), x.max(y))),
            Node::Load { access, .. } if access.flags.is_pure() => {
                FxBuildHasher.hash_one((access.addr, access.offset))
            }
            Node::Icmp { cc, x, y } => FxBuildHasher.hash_one((cc as u8, x, y)),
            Node::Load { .. } | Node::Store { .. } | Node::Call { .. } => return None,
            _ => {
                let op = node.opcode(ty);
                (op.is_pure() || op.can_trap() && op != Opcode::Trap).then_some(())?;
                FxBuildHasher.hash_one((ty, node))
            }
        };
        Some(Self(hash as u32))
    }

    /// The table reads both ends of a hash.
    fn wide(self) -> u64 {
        u64::from(self.0) << 32 | u64::from(self.0)
    }
}

impl Numbering {
    /// Forgets everything, and makes room for this many expressions.
    pub(super) fn reset(&mut self, expected: usize) {
        // Clearing takes as long as the table is, however little it holds.
        if self.0.capacity() > 8 * expected + 256 {
            self.0 = HashTable::new();
        }
        self.0.clear();
        self.0.reserve(expected, |(key, _)| key.wide());
    }

    #[inline]
    pub(super) fn get(&self, func: &Function, key: Key, ty: Type, node: &Node) -> Option<Inst> {
        let found = self.0.find(key.wide(), |&(its, inst)| its == key && is(func, inst, ty, node));
        found.map(|&(_, inst)| func.resolve(inst))
    }

    /// `replaces` says that [`get`](Self::get) found an instruction for the same expression.
    #[inline]
    pub(super) fn insert(&mut self, func: &Function, key: Key, inst: Inst, replaces: bool) {
        let is_same =
            |&(its, other): &_| its == key && is(func, other, func.ty(inst), &func.node(inst));
        match replaces.then(|| self.0.find_mut(key.wide(), is_same)).flatten() {
            Some(entry) => entry.1 = inst,
            None => drop(self.0.insert_unique(key.wide(), (key, inst), |(key, _)| key.wide())),
        }
    }
}

#[inline]
fn is(func: &Function, inst: Inst, ty: Type, node: &Node) -> bool {
    let own = func.node(inst);
    func.ty(inst) == ty && (own == *node || own.swapped() == Some(*node))
}
