//! Memory operands: which addressing mode an access gets, and which values it asks for.

use super::wide::LIMB_BYTES;
use super::{Lowering, Select};
use crate::analysis::address::{self, Index, Mode, Reach, Shape, match_mode};
use crate::ir::{self, Access, Extension, Node, Prelude, Value};
use crate::mir::{Base, Memory, Size};

/// A base with so many uses, such as that of a Wasm memory, is taken to be alive throughout.
const LASTING_USES: u32 = 16;

const INDEXED_AND_DISPLACED: Shape = Shape {
    has_base: true,
    in_frame: false,
    index: Some(Index { source: (), ext: Extension::None, shift: 0 }),
    disp: 8,
};

impl<T: Select> Lowering<'_, T> {
    /// Finds the addresses that some access adds an offset to, if the target must choose between
    /// that and an index.
    pub(super) fn note_displaced(&mut self) {
        if self.target.encodes(INDEXED_AND_DISPLACED, Size::S64) {
            return;
        }
        for inst in self.func.find_in(self.order.blocks(), &[ir::Opcode::Load, ir::Opcode::Store]) {
            if let Some(access) = self.func.node(inst).access() {
                self.state_mut(access.addr).is_displaced |= access.offset != 0;
            }
        }
    }

    pub fn memory(&mut self, access: Access) -> Memory {
        let size = Size::of(access.ty);
        let reach = ForAccess { cx: self, size };
        let memory = match match_mode(self.func, &reach, access.addr, access.offset) {
            Some(mode) => self.take_mode(&mode, size),
            // The offset is too large for any mode, but every target adds two registers.
            None => {
                let source = self.constant(access.offset.into());
                let index = Some(Index { source, ext: Extension::None, shift: 0 });
                Memory { index, ..Memory::at(Base::Reg(self.reg(access.addr)), 0, size) }
            }
        };
        memory.with(access.flags)
    }

    /// The best mode for the low limb of an i128 that reaches the high limb too.
    pub(super) fn limbs_mode(&self, access: Access) -> Option<Mode> {
        let reach = ForLimbs(ForAccess { cx: self, size: Size::S64 });
        match_mode(self.func, &reach, access.addr, access.offset)
    }

    /// The mode that computes `value`, modulo its width, from as much arithmetic as has no other
    /// use. For a target that can compute an address without accessing it.
    pub fn match_sum(&self, value: Value) -> Option<Mode> {
        match_mode(self.func, &ForSum { cx: self, root: value }, value, 0)
    }

    /// Commits to a mode, asking for its parts in registers.
    pub fn take_mode(&mut self, mode: &Mode, size: Size) -> Memory {
        for rule in mode.rules() {
            self.fired(rule);
        }
        self.ask_for_mode(mode, size)
    }

    /// The same for a sum that is no address, and so no fold of one.
    pub fn take_sum(&mut self, mode: &Mode) -> Memory {
        for rule in mode.rules() {
            self.log.applied(rule);
        }
        self.ask_for_mode(mode, Size::S8)
    }

    fn ask_for_mode(&mut self, mode: &Mode, size: Size) -> Memory {
        let base = match mode.base {
            address::Base::None => Base::None,
            address::Base::Value(value) => Base::Reg(self.reg(value)),
            address::Base::Slot(slot) => self.slot_base(slot),
        };
        let index = mode.index.map(|Index { source, ext, shift }| Index {
            source: self.reg(source),
            ext,
            shift,
        });
        Memory { index, ..Memory::at(base, mode.disp, size) }
    }
}

struct ForAccess<'a, 'b, T: Select> {
    cx: &'a Lowering<'b, T>,
    size: Size,
}

impl<T: Select> ForAccess<'_, '_, T> {
    /// Whether a sum from another loop adds to a base that is likely to be alive here anyway. Its
    /// other operand can then take the place of its own register.
    fn has_lasting_base(&self, sum: Value) -> bool {
        let Lowering { func, target, .. } = self.cx;
        target.encodes(INDEXED_AND_DISPLACED, self.size)
            && matches!(func.node(sum), Node::Binary { op: ir::Opcode::Iadd, x, y }
                if !func.is_constant(y) && func.uses(x).max(func.uses(y)) >= LASTING_USES)
            && !self.cx.state(sum).is_passed
    }
}

impl<T: Select> Reach for ForAccess<'_, '_, T> {
    /// A sum that another access or instruction needs in a register is best read from there.
    fn opens(&self, value: Value) -> bool {
        let cx = self.cx;
        let pays = match cx.def(value).1 {
            Node::Opaque => self.has_lasting_base(value),
            Node::Binary { op: ir::Opcode::Iadd, y, .. } if !cx.func.is_constant(y) => {
                !cx.state(value).is_displaced
            }
            _ => return true,
        };
        pays && !cx.is_wanted(value)
    }

    fn encodes(&self, shape: Shape) -> bool {
        self.cx.target.encodes(shape, self.size)
    }
}

struct ForLimbs<'a, 'b, T: Select>(ForAccess<'a, 'b, T>);

impl<T: Select> Reach for ForLimbs<'_, '_, T> {
    fn opens(&self, value: Value) -> bool {
        self.0.opens(value)
    }

    fn encodes(&self, low: Shape) -> bool {
        let high = low.disp.checked_add(LIMB_BYTES).map(|disp| Shape { disp, ..low });
        self.0.encodes(low) && high.is_some_and(|high| self.0.encodes(high))
    }
}

struct ForSum<'a, 'b, T: Select> {
    cx: &'a Lowering<'b, T>,
    root: Value,
}

impl<T: Select> Reach for ForSum<'_, '_, T> {
    fn opens(&self, value: Value) -> bool {
        let cx = self.cx;
        let dies = || cx.single_use(value).is_some() && cx.is_within_reach(value);
        value == self.root || cx.func.is_constant(value) || dies()
    }

    fn encodes(&self, shape: Shape) -> bool {
        self.cx.target.encodes(shape, Size::S8)
    }
}
