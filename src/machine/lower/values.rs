//! The registers of a value. An i128 has two, the low half first; every other type has one.
//!
//! Each half is asked for on its own, so one that nobody reads need not be computed.

use cranelift_codegen::ir::Value;
use cranelift_codegen::ir::types::I128;
use smallvec::{SmallVec, smallvec};

use super::Lowering;
use crate::machine::abi::class_of;
use crate::machine::{Reg, Target};

pub(super) type ValueRegs = SmallVec<[Reg; 2]>;

impl<T: Target> Lowering<'_, T> {
    /// Asks for a value in a register, or for the low half of an i128.
    pub fn reg(&mut self, value: Value) -> Reg {
        self.ask(value, 0)
    }

    /// Asks for the high half of an i128.
    pub fn high_reg(&mut self, value: Value) -> Reg {
        self.ask(value, 1)
    }

    /// Asks for all of a value.
    pub(super) fn regs_of(&mut self, value: Value) -> ValueRegs {
        let mut regs = smallvec![self.reg(value)];
        if self.func.dfg.value_type(value) == I128 {
            regs.push(self.high_reg(value));
        }
        regs
    }

    fn ask(&mut self, value: Value, half: usize) -> Reg {
        let class = class_of(self.func.dfg.value_type(value));
        *self.regs[value][half].get_or_insert_with(|| self.code.temp(class))
    }

    /// Whether any of the value has been asked for.
    pub(super) fn is_wanted(&self, value: Value) -> bool {
        self.regs[value] != [None; 2]
    }

    /// Says where a value of one register ended up.
    pub(super) fn define(&mut self, value: Value, reg: Reg) {
        self.define_regs(value, &[reg]);
    }

    /// Says where all of a value ended up.
    pub(super) fn define_regs(&mut self, value: Value, regs: &[Reg]) {
        for (half, asked) in self.regs[value].into_iter().enumerate() {
            if let Some(asked) = asked {
                debug_assert_eq!(
                    asked.class(),
                    regs[half].class(),
                    "{value} is in the wrong class"
                );
                self.aliases.push((asked, regs[half]));
            }
        }
    }
}
