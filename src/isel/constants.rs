//! Makes the interned constants that rules ask for in registers.
//!
//! Each is made just before the first instruction that wants it, and serves until the next call or
//! the end of the block. Making it again is cheaper than keeping it across either.

use rustc_hash::FxHashMap;

use super::{Lowering, Select};
use crate::ir::{self, Value};
use crate::mir::{Inst, Reg, class_of};

#[derive(Default)]
pub(super) struct Constants {
    /// Those of the current block.
    wanted: Vec<Wanted>,
    /// The index in `wanted` of each that an earlier instruction could share.
    open: FxHashMap<Value, usize>,
    /// The indices of those that the root has asked for.
    asked: Vec<usize>,
}

struct Wanted {
    value: Value,
    reg: Reg,
    /// The first instruction that wants it, and how much code there is from there to the end.
    user: ir::Inst,
    following: usize,
}

impl Constants {
    /// The root has been lowered, and with that the block has so much code.
    #[inline]
    pub fn note_root(&mut self, root: ir::Inst, len: usize) {
        for index in self.asked.drain(..) {
            (self.wanted[index].user, self.wanted[index].following) = (root, len);
        }
    }

    /// Nothing that is asked for from now on is shared with what has been.
    pub fn close(&mut self) {
        // Clearing takes as long as the table is, however little it holds.
        if self.open.capacity() > 64 {
            self.open = FxHashMap::default();
        }
        self.open.clear();
    }
}

impl<T: Select> Lowering<'_, T> {
    pub(super) fn ask_for_constant(&mut self, value: Value) -> Reg {
        let Constants { wanted, open, asked } = &mut self.constants;
        let index = *open.entry(value).or_insert_with(|| {
            let reg = self.code.temp(class_of(self.func.ty(value)));
            wanted.push(Wanted { value, reg, user: self.root, following: 0 });
            wanted.len() - 1
        });
        asked.push(index);
        wanted[index].reg
    }

    /// The code of the current block in its true order, with its constants.
    pub(super) fn with_constants(&mut self) -> Option<Vec<Inst<T>>> {
        self.constants.close();
        self.constants.wanted.reverse();
        self.constants.wanted.sort_by_key(|wanted| wanted.following);
        let mut code = Vec::with_capacity(self.insts.len() + self.constants.wanted.len());
        while let Some(Wanted { value, reg, user, following }) = self.constants.wanted.pop() {
            code.extend(self.insts.drain(following..).rev());
            self.root = user;
            self.loads.start_root();
            let made = T::lower(self, value)?;
            self.aliases.push((reg, made));
            code.extend(self.insts.drain(following..));
        }
        code.extend(self.insts.drain(..).rev());
        Some(code)
    }
}
