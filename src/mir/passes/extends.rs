//! Drops the extends that would leave all 64 bits of their register as they are.
//!
//! What is known of a block parameter is what holds of all its arguments. Around a loop that is
//! first assumed and then checked, so a value that is clean on entry and stays clean is found so.

use crate::ir::{Entity, Function};
use crate::mir::{Code, Exit, Op, Reg, Target, Upper};
use crate::report::Log;

/// How often the assumptions about loops may be weakened before they are given up.
const MAX_ROUNDS: usize = 4;

pub(crate) fn drop_free_extends<T: Target>(
    code: &mut Code<T>,
    func: &Function,
    verifies: bool,
    log: &mut Log,
) {
    let mut ops = code.blocks.iter().flat_map(|block| &block.insts).map(|inst| &inst.op);
    if !ops.any(|op| matches!(op, Op::Extend { .. })) {
        return;
    }
    let known = Known::of(code);
    let mut aliases = Vec::new();
    for block in &mut code.blocks {
        block.insts.retain(|inst| match inst.op {
            Op::Extend { dst, src, ext, from } if known.get(src).is_extended(ext, from.bits()) => {
                if let Some(origin) = inst.origin.filter(|_| log.explains()) {
                    log.fired("fold_free_extend", origin.index(), func.origin(origin).index());
                }
                aliases.push((dst, src));
                code.relied.extend(verifies.then_some((src, ext, from)));
                false
            }
            _ => true,
        });
    }
    if !aliases.is_empty() {
        code.rename(&aliases);
    }
}

/// The upper bits of each virtual register.
struct Known(Vec<Upper>);

impl Known {
    fn of<T: Target>(code: &Code<T>) -> Self {
        let mut known = Self(vec![Upper::UNKNOWN; code.num_regs]);
        let params = || code.blocks.iter().flat_map(|block| &block.params);
        params().for_each(|&param| known.set(param, Upper::constant(0)));
        if !(0..MAX_ROUNDS).any(|_| known.propagate(code)) {
            params().for_each(|&param| known.set(param, Upper::UNKNOWN));
            known.propagate(code);
        }
        known
    }

    /// One pass over the code. True if every edge back to a block already passed agrees with what
    /// was assumed there.
    fn propagate<T: Target>(&mut self, code: &Code<T>) -> bool {
        let mut stable = true;
        for (index, block) in code.blocks.iter().enumerate() {
            for inst in &block.insts {
                if let Some((dst, upper)) = inst.op.upper(|reg| self.get(reg)) {
                    self.set(dst, upper);
                }
            }
            if let Exit::Jump(args) = &block.exit {
                let succ = block.succs[0] as usize;
                for (&param, &arg) in code.blocks[succ].params.iter().zip(args) {
                    let mut met = self.get(param).either(self.get(arg));
                    if succ <= index && met != self.get(param) {
                        stable = false;
                        met = met.coarsened();
                    }
                    self.set(param, met);
                }
            }
        }
        stable
    }

    fn get(&self, reg: Reg) -> Upper {
        reg.index().map_or(Upper::UNKNOWN, |index| self.0[index])
    }

    fn set(&mut self, reg: Reg, upper: Upper) {
        if let Some(index) = reg.index() {
            self.0[index] = upper;
        }
    }
}
