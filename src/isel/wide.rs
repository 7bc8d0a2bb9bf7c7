//! Lowers i128 results, and supplies the extern terms that `isle/lower/wide` describes.

use super::{Lowering, Pair, Select, Test};
use crate::ir::types::{F16, F128};
use crate::ir::{self, Access, Type, Value};
use crate::mir::{Base, Instruction, Memory, Reg, Size};

/// One half of an i128.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Limb {
    Low,
    High,
}

/// How far the high limb lies past the low one in memory.
pub(super) const LIMB_BYTES: i32 = 8;

impl<T: Select> Lowering<'_, T> {
    /// Computes a limb alone if only that is wanted and a rule can, and otherwise both together.
    pub(super) fn lower_i128(&mut self, value: Value) -> Option<()> {
        let alone = match self.state(value).regs {
            [Some(_), None] => T::lower_limb(self, Limb::Low, value),
            [None, Some(_)] => T::lower_limb(self, Limb::High, value),
            _ => None,
        };
        let Pair(low, high) = match alone {
            Some(reg) => Pair(reg, reg),
            None => T::lower_i128(self, value).or_else(|| {
                let low = T::lower_limb(self, Limb::Low, value)?;
                Some(Pair(low, T::lower_limb(self, Limb::High, value)?))
            })?,
        };
        self.define_regs(value, &[low, high]);
        Some(())
    }

    pub fn define_second(&mut self, reg: Reg) {
        let (_, second) = self.two_results(self.root).expect("the root has two results");
        self.define(second, reg);
    }

    pub fn two_results(&self, inst: ir::Inst) -> Option<(Value, Value)> {
        Some((inst, self.func.results(inst).nth(1)?))
    }

    pub fn inert_type(&self, ty: Type) -> Option<Type> {
        matches!(ty, F16 | F128).then_some(ty)
    }

    pub fn limb(&mut self, limb: &Limb, value: Value) -> Reg {
        match limb {
            Limb::Low => self.reg(value),
            Limb::High => self.high_reg(value),
        }
    }

    /// A comparison is repeated, and dropped again once it has been improved like any other.
    pub fn again(&self, test: Test<T::Inst, T::Cond>) -> Test<T::Inst, T::Cond> {
        Test { setup: test.setup.filter(|setup| setup.effects().only_compares), ..test }
    }

    pub fn reaches_limbs(&self, access: Access) -> Option<()> {
        self.limbs_mode(access).map(drop)
    }

    pub fn folded_limbs(&mut self, access: Access) -> Memory {
        let mode = self.limbs_mode(access).expect("the limbs were found within reach");
        self.take_mode(&mode, Size::S64).with(access.flags)
    }

    pub fn access_address(&self, access: Access) -> (Value, i64) {
        (access.addr, access.offset.into())
    }

    pub fn memory_at(&self, address: Reg, access: Access) -> Memory {
        let size = Size::of(access.ty).min(Size::S64);
        Memory::at(Base::Reg(address), 0, size).with(access.flags)
    }

    pub fn limb_memory(&self, &limb: &Limb, low: Memory) -> Memory {
        low.limb(limb)
    }

    pub fn cannot_trap(&self, access: Access) -> Option<()> {
        access.flags.notrap().then_some(())
    }
}

impl Memory {
    /// A limb of the i128 whose low limb this is. Both were found within reach.
    pub fn limb(self, limb: Limb) -> Self {
        Self { disp: self.disp + limb as i32 * LIMB_BYTES, ..self }
    }
}
