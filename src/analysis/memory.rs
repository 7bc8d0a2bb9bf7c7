//! Follows the writes to memory along a walk over the blocks in order, to say for each load since
//! when its bytes have been as they are.
//!
//! A *version* names a place after which memory may differ: a write, or a join of paths that wrote.
//! If two loads of the same bytes have one version and the first dominates the second, they agree.

use super::Flow;
use crate::ir::{Access, Block, Function, Inst, Node, Opcode, Table, Value};

/// Alias regions are sorted into this many classes. Two of one class are taken to overlap.
const CLASSES: usize = 15;
/// The class of an access with no region, which every write changes.
const ANY: usize = CLASSES;
/// How many stores to other bytes a load looks past.
const MAX_SKIPPED: usize = 8;

/// The latest version of each class.
type State = [u32; CLASSES + 1];

/// A set of classes.
type Classes = u16;

pub(crate) struct Memory {
    state: State,
    /// For each version that is a store: it, and the versions of its own class and of `ANY` before.
    stores: Vec<Option<(Inst, u32, u32)>>,
    /// For each block that has been left, the index in `states` of how it ended.
    exits: Table<Block, Option<u32>>,
    states: Vec<State>,
    /// For each loop header, what its loop may write.
    written: Table<Block, Classes>,
    /// The versions that are joins outside the head of a loop, in order, with their blocks.
    joins: Vec<(u32, Block)>,
}

/// Where the bytes of an access come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Source {
    /// They are as they were at this version.
    Version(u32),
    /// This store wrote some of them last, or may have.
    Store(u32, Inst),
}

fn class(access: Access) -> usize {
    access.flags.region.map_or(ANY, |region| region.index() % CLASSES)
}

/// The classes that the instruction may change.
fn changed_by(func: &Function, inst: Inst) -> Classes {
    match func.node(inst) {
        Node::Store { access, .. } if class(access) != ANY => 1 << class(access) | 1 << ANY,
        _ => Classes::MAX,
    }
}

/// Where the access starts, with a small constant in its address counted as offset.
pub(crate) fn base_and_offset(func: &Function, access: Access) -> (Value, i64) {
    match func.node(access.addr) {
        Node::Binary { op: Opcode::Iadd, x, y }
            if let Some(Ok(step)) = func.constant(y).map(i32::try_from) =>
        {
            (func.resolve(x), i64::from(step) + i64::from(access.offset))
        }
        _ => (func.resolve(access.addr), access.offset.into()),
    }
}

/// Whether the two accesses may share a byte.
#[inline]
pub(crate) fn may_overlap(func: &Function, a: Access, b: Access) -> bool {
    let start = |access: Access| {
        if a.addr == b.addr {
            return (Ok(a.addr), access.offset.into());
        }
        let (base, from) = base_and_offset(func, access);
        match func.node(base) {
            Node::StackAddr { slot, offset } => (Err(slot), offset + from),
            _ => (Ok(base), from),
        }
    };
    let ((base_a, from_a), (base_b, from_b)) = (start(a), start(b));
    let meet =
        from_a < from_b + i64::from(b.ty.bytes()) && from_b < from_a + i64::from(a.ty.bytes());
    (meet || base_a != base_b) && a.flags.may_share_region(b.flags)
}

impl Memory {
    pub fn new(func: &Function, flow: &Flow) -> Self {
        let mut written = Table::<Block, Classes>::default();
        for lp in flow.order.loops().iter().rev() {
            let mut classes = written[lp.header];
            for &block in &lp.own_blocks {
                if classes != Classes::MAX {
                    let writes = func.insts(block).filter(|&inst| func.opcode(inst).writes());
                    writes.for_each(|inst| classes |= changed_by(func, inst));
                }
            }
            written[lp.header] = classes;
            lp.outer.into_iter().for_each(|outer| written[outer] |= classes);
        }
        let (state, exits) = ([0; _], Table::new(func.num_blocks()));
        let mut stores = Vec::with_capacity(func.count(&[Opcode::Store]) + func.num_blocks());
        let mut states = Vec::with_capacity(func.num_blocks().min(32));
        stores.push(None);
        states.push(state);
        Self { state, stores, exits, states, written, joins: Vec::new() }
    }

    /// The walk comes to a block. Edges that it has left out are taken to have written anything.
    pub fn enter(&mut self, func: &Function, flow: &Flow, block: Block) {
        let (mut changed, mut first) = (self.written[block], None);
        for from in func.incoming(block).iter().map(|&edge| func.source(edge)) {
            match (self.exits[from], first) {
                (None, _) if flow.dominates(block, from) => {}
                (None, _) => changed = Classes::MAX,
                (Some(exit), None) => {
                    (first, self.state) = (Some(exit), self.states[exit as usize])
                }
                (Some(exit), Some(first)) if exit == first => {}
                (Some(exit), _) => {
                    let pairs = self.state.iter().zip(&self.states[exit as usize]).enumerate();
                    pairs.for_each(|(class, (a, b))| changed |= Classes::from(a != b) << class);
                }
            }
        }
        if changed != 0 {
            let is_passed = |&edge| self.exits[func.source(edge)].is_some();
            if func.incoming(block).iter().all(is_passed) {
                self.joins.push((self.stores.len() as u32, block));
            }
            self.advance(changed, None);
        }
    }

    pub fn leave(&mut self, block: Block) {
        if self.states.last() != Some(&self.state) {
            self.states.push(self.state);
        }
        self.exits[block] = Some(self.states.len() as u32 - 1);
    }

    /// The walk passes an instruction that may write.
    pub fn write(&mut self, func: &Function, inst: Inst) {
        let store = match func.node(inst) {
            Node::Store { access, .. } if !access.flags.volatile() => {
                Some((inst, self.state[class(access)], self.state[ANY]))
            }
            _ => None,
        };
        self.advance(changed_by(func, inst), store);
    }

    fn advance(&mut self, classes: Classes, store: Option<(Inst, u32, u32)>) {
        let version = self.stores.len() as u32;
        self.stores.push(store);
        for (class, latest) in self.state.iter_mut().enumerate() {
            *latest = if classes >> class & 1 != 0 { version } else { *latest };
        }
    }

    /// For an access where the walk stands.
    pub fn source(&self, func: &Function, access: Access) -> Source {
        self.source_in(&self.state, func, access)
    }

    /// The block at whose start the version begins, if the walk has passed all that lead there.
    pub fn join(&self, version: u32) -> Option<Block> {
        Some(self.joins[self.joins.binary_search_by_key(&version, |&(its, _)| its).ok()?].1)
    }

    /// For an access at the end of a block that the walk has left.
    pub fn source_after(&self, block: Block, func: &Function, access: Access) -> Option<Source> {
        Some(self.source_in(&self.states[self.exits[block]? as usize], func, access))
    }

    fn source_in(&self, state: &State, func: &Function, access: Access) -> Source {
        let mut version = state[class(access)];
        for _ in 0..MAX_SKIPPED {
            let Some((store, own, any)) = self.stores[version as usize] else { break };
            // A store that was removed as dead lies under the one that made it so.
            let Node::Store { access: other, .. } = func.node(store) else { break };
            if !func.is_live(store) {
                break;
            } else if may_overlap(func, access, other) {
                return Source::Store(version, store);
            }
            version = if class(other) == class(access) { own } else { any };
        }
        Source::Version(version)
    }
}
