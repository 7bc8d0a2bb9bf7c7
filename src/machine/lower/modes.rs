//! Memory operands: which addressing mode an access gets, and which values it asks for.

use cranelift_codegen::ir::{self, Value};

use super::Lowering;
use super::wide::LIMB_BYTES;
use crate::address::{self, Index, Mode, Reach, Shape, match_mode};
use crate::clif::{Access, Extension, Node, Prelude};
use crate::machine::{Base, Memory, Size, Target};

impl<T: Target> Lowering<'_, T> {
    pub(super) fn trap_of(&self, access: Access) -> Option<ir::TrapCode> {
        self.dfg().mem_flags[access.flags].trap_code()
    }

    pub fn memory(&mut self, access: Access) -> Memory {
        let size = Size::of(access.ty);
        let reach = ForAccess { cx: self, size };
        let mut memory = match match_mode(self.dfg(), &reach, access.addr, access.offset) {
            Some(mode) => self.take_mode(&mode, size),
            // The offset is too large for any mode, but every target adds two registers.
            None => {
                let source = self.constant(access.offset.into());
                let index = Some(Index { source, ext: Extension::None, shift: 0 });
                Memory { index, ..Memory::at(Base::Reg(self.reg(access.addr)), 0, size) }
            }
        };
        memory.trap = self.trap_of(access);
        memory
    }

    /// The best mode for the low limb of an i128 that reaches the high limb too.
    pub(super) fn limbs_mode(&self, access: Access) -> Option<Mode> {
        let reach = ForLimbs(ForAccess { cx: self, size: Size::S64 });
        match_mode(self.dfg(), &reach, access.addr, access.offset)
    }

    /// The mode that computes `value`, modulo its width, from as much arithmetic as has no other
    /// use. For a target that can compute an address without accessing it.
    pub fn match_sum(&self, value: Value) -> Option<Mode> {
        match_mode(self.dfg(), &ForSum { cx: self, root: value }, value, 0)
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

struct ForAccess<'a, 'b, T: Target> {
    cx: &'a Lowering<'b, T>,
    size: Size,
}

impl<T: Target> Reach for ForAccess<'_, '_, T> {
    /// A sum that another access or instruction needs in a register is best read from there.
    fn opens(&self, value: Value) -> bool {
        let cx = self.cx;
        match cx.def(value).1 {
            Node::Opaque => false,
            Node::Binary { op: ir::Opcode::Iadd, y, .. } if !is_constant(cx, y) => {
                let index = Some(Index { source: (), ext: Extension::None, shift: 0 });
                let both = Shape { has_base: true, in_frame: false, index, disp: 8 };
                !cx.is_wanted(value) && (!cx.uses.is_displaced(value) || self.encodes(both))
            }
            _ => true,
        }
    }

    fn encodes(&self, shape: Shape) -> bool {
        self.cx.target.encodes(shape, self.size)
    }
}

struct ForLimbs<'a, 'b, T: Target>(ForAccess<'a, 'b, T>);

impl<T: Target> Reach for ForLimbs<'_, '_, T> {
    fn opens(&self, value: Value) -> bool {
        self.0.opens(value)
    }

    fn encodes(&self, low: Shape) -> bool {
        let high = low.disp.checked_add(LIMB_BYTES).map(|disp| Shape { disp, ..low });
        self.0.encodes(low) && high.is_some_and(|high| self.0.encodes(high))
    }
}

struct ForSum<'a, 'b, T: Target> {
    cx: &'a Lowering<'b, T>,
    root: Value,
}

impl<T: Target> Reach for ForSum<'_, '_, T> {
    fn opens(&self, value: Value) -> bool {
        let cx = self.cx;
        let dies = || {
            cx.single_use(value).is_some()
                && cx.graph.inst_of(value).is_some_and(|inst| cx.is_within_reach(value, inst))
        };
        value == self.root || is_constant(cx, value) || dies()
    }

    fn encodes(&self, shape: Shape) -> bool {
        self.cx.target.encodes(shape, Size::S8)
    }
}

fn is_constant(cx: &impl Prelude, value: Value) -> bool {
    matches!(Node::of_value(cx.dfg(), value), Node::Int { .. })
}
