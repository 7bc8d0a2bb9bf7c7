//! The registers of a value. An i128 has two, the low half first; every other type has one.
//!
//! Each half is asked for on its own, so one that nobody reads need not be computed.

use smallvec::{Array, SmallVec};

use super::loads::Fate;
use super::{Lowering, Select};
use crate::ir::types::I128;
use crate::ir::{Entity, Value};
use crate::mir::{Reg, class_of};

pub(super) type ValueRegs = SmallVec<[Reg; 2]>;

/// What selection knows of a value.
#[derive(Clone, Copy, Default)]
pub(super) struct State {
    /// Those that have been asked for.
    pub regs: [Option<Reg>; 2],
    pub fate: Fate,
    /// Whether some edge passes it.
    pub is_passed: bool,
    /// Whether some load or store adds an offset to it. Known only where that matters.
    pub is_displaced: bool,
}

impl<T: Select> Lowering<'_, T> {
    #[inline]
    pub(super) fn state(&self, value: Value) -> &State {
        &self.values[value.index()]
    }

    #[inline]
    pub(super) fn state_mut(&mut self, value: Value) -> &mut State {
        &mut self.values[value.index()]
    }

    /// Asks for a value in a register, or for the low half of an i128.
    #[inline]
    pub fn reg(&mut self, value: Value) -> Reg {
        self.ask(value, 0)
    }

    /// Asks for the high half of an i128.
    pub fn high_reg(&mut self, value: Value) -> Reg {
        self.ask(value, 1)
    }

    /// Asks for all of a value, and appends that to the list.
    #[inline]
    pub(super) fn push_regs(&mut self, value: Value, regs: &mut SmallVec<impl Array<Item = Reg>>) {
        regs.push(self.reg(value));
        if self.func.ty(value) == I128 {
            regs.push(self.high_reg(value));
        }
    }

    #[inline]
    fn ask(&mut self, value: Value, half: usize) -> Reg {
        if let Some(reg) = self.state(value).regs[half] {
            return reg;
        } else if self.func.is_interned(value) {
            return self.ask_for_constant(value);
        }
        let reg = self.code.temp(class_of(self.func.ty(value)));
        *self.state_mut(value).regs[half].insert(reg)
    }

    /// Whether any of the value has been asked for.
    #[inline]
    pub(super) fn is_wanted(&self, value: Value) -> bool {
        self.state(value).regs != [None; 2]
    }

    /// Says where a value of one register ended up.
    #[inline]
    pub(super) fn define(&mut self, value: Value, reg: Reg) {
        self.define_regs(value, &[reg]);
    }

    /// Says where all of a value ended up.
    #[inline]
    pub(super) fn define_regs(&mut self, value: Value, regs: &[Reg]) {
        for (half, asked) in self.state(value).regs.into_iter().enumerate() {
            if let Some(asked) = asked {
                debug_assert_eq!(
                    asked.class(),
                    regs[half].class(),
                    "{value:?} is in the wrong class"
                );
                self.aliases.push((asked, regs[half]));
            }
        }
    }
}
