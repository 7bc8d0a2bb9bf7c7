//! The two ways in which a load joins its users.
//!
//! A load may be *extended*: it stays where it is and fills all 64 bits as a user asks. Or it may
//! be *sunk*: its one user makes the access instead, which moves it down the block.

use super::{Lowering, Select};
use crate::ir::{self, Access, Endianness, Extension, Node, Value, is_word};
use crate::mir::{Memory, Reg};

/// How many instructions may stand in the expression between a sunk load and the root.
const MAX_SINK_DEPTH: usize = 3;

/// How many instructions a sunk load may move past.
const MAX_SINK_DISTANCE: usize = 64;

#[derive(Default)]
pub(super) struct Loads {
    /// The load that the root took over. It may take only one.
    sunk: Option<ir::Inst>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Fate {
    #[default]
    Plain,
    Extended(Extension),
    /// A widening vector load whose one user does the widening.
    Unwidened,
    Sunk,
}

/// A load that the root may take over. Only [`Lowering::sinkable`] makes one.
#[derive(Clone, Copy)]
pub(crate) struct Sinkable {
    value: Value,
    access: Access,
}

impl Loads {
    pub fn start_root(&mut self) {
        self.sunk = None;
    }

    pub fn sunk(&self) -> Option<ir::Inst> {
        self.sunk
    }
}

impl<T: Select> Lowering<'_, T> {
    pub(super) fn is_sunk(&self, value: Value) -> bool {
        self.state(value).fate == Fate::Sunk
    }

    /// The access of the load that defines the value, if it is little-endian and does not extend.
    fn plain_load(&self, value: Value) -> Option<Access> {
        match self.func.node(value) {
            Node::Load { order: Endianness::Little, ext: Extension::None, access } => Some(access),
            _ => None,
        }
    }

    pub fn can_extend_load(&self, ext: &Extension, value: Value) -> Option<()> {
        let access = self.plain_load(value)?;
        let fate = self.state(value).fate;
        (is_word(access.ty) && (fate == Fate::Plain || fate == Fate::Extended(*ext))).then_some(())
    }

    pub fn extend_load(&mut self, ext: &Extension, value: Value) -> Reg {
        self.state_mut(value).fate = Fate::Extended(*ext);
        self.reg(value)
    }

    pub fn asked_extension(&self, value: Value) -> Extension {
        match self.state(value).fate {
            Fate::Extended(ext) => ext,
            Fate::Plain | Fate::Unwidened | Fate::Sunk => Extension::None,
        }
    }

    pub fn unwidened(&mut self, value: Value) -> Reg {
        self.state_mut(value).fate = Fate::Unwidened;
        self.reg(value)
    }

    pub fn is_unwidened(&self, value: Value) -> Option<()> {
        (self.state(value).fate == Fate::Unwidened).then_some(())
    }

    pub fn sinkable(&self, value: Value) -> Option<Sinkable> {
        let (func, access) = (self.func, self.plain_load(value)?);
        let is_free = func.uses(value) == 1 && !self.is_wanted(value) && self.loads.sunk.is_none();
        if !is_free || access.flags.volatile() || func.block_of(value) != self.block {
            return None;
        }
        // No load passes a write. One that may trap passes no other trap either, nor a load, whose
        // `notrap` may rest on it.
        let is_obstacle = |inst| match func.opcode(inst) {
            op if access.flags.notrap() => op.writes(),
            op => op.can_load() || func.has_effect(inst),
        };
        let earlier = std::iter::successors(Some(self.root), |&inst| func.previous_inst(inst));
        let stop =
            earlier.skip(1).take(MAX_SINK_DISTANCE).find(|&it| it == value || is_obstacle(it));
        let is_clear = stop == Some(value) && self.only_feeds(self.root, value, MAX_SINK_DEPTH);
        is_clear.then_some(Sinkable { value, access })
    }

    /// Whether the value reaches the user through single uses alone. One use in the IR is not enough:
    /// a comparison with two readers is lowered twice.
    fn only_feeds(&self, user: ir::Inst, value: Value, depth: usize) -> bool {
        let (func, mut feeds) = (self.func, false);
        let is_absorbed = |x| func.uses(x) == 1 && !self.is_wanted(x) && func.opcode(x).is_pure();
        func.for_args(user, |x| {
            feeds = feeds
                || x == value
                || depth > 0 && is_absorbed(x) && self.only_feeds(x, value, depth - 1);
        });
        feeds
    }

    pub fn sink(&mut self, load: Sinkable) -> Memory {
        self.state_mut(load.value).fate = Fate::Sunk;
        self.loads.sunk = Some(load.value);
        self.memory(load.access)
    }

    pub fn writes_back(&self, load: Sinkable, store: Access) -> Option<()> {
        let key = |access: Access| (access.addr, access.offset, access.ty, access.flags.trap);
        (key(load.access) == key(store)).then_some(())
    }
}
