//! Jumps.

use cranelift_assembler_x64 as asm;

use super::{Encoder, at, indexed};
use crate::emit::{Label, Span, Table};
use crate::mir::{Reg, Size};
use crate::target::x64::Cond;

pub(in crate::target::x64) const UD2: [u8; 2] = [0x0f, 0x0b];

/// `jmp`, or `jcc` on a simple condition.
#[derive(Clone, Copy)]
pub(crate) struct Jump(Option<Cond>);

impl Jump {
    pub(in crate::target::x64) const ALWAYS: Self = Self(None);
}

impl Span for Jump {
    const MAX_CODE_BYTES: u32 = 1 << 30;
    const LOG2_ALIGNMENT: u8 = 0;

    fn len(self, long: bool) -> u32 {
        match (long, self.0) {
            (false, _) => 2,
            (true, None) => 5,
            (true, Some(_)) => 6,
        }
    }

    fn short_reaches(self, distance: i64) -> bool {
        i8::try_from(distance - 2).is_ok()
    }

    fn write(self, long: bool, distance: i64, out: &mut Vec<u8>) {
        match (long, self.0) {
            (false, None) => out.push(0xeb),
            (false, Some(cond)) => out.push(0x70 | cond as u8),
            (true, None) => out.push(0xe9),
            (true, Some(cond)) => out.extend([0x0f, 0x80 | cond as u8]),
        }
        let from_end = (distance - i64::from(self.len(long))) as i32;
        out.extend(&from_end.to_le_bytes()[..if long { 4 } else { 1 }]);
    }

    fn pad(mut len: u32, out: &mut Vec<u8>) {
        use asm::inst::*;
        while len > 0 {
            match len {
                1 => nop_1b::new().encode(out),
                2 => nop_2b::new().encode(out),
                3 => nop_3b::new().encode(out),
                4 => nop_4b::new().encode(out),
                5 => nop_5b::new().encode(out),
                6 => nop_6b::new().encode(out),
                7 => nop_7b::new().encode(out),
                8 => nop_8b::new().encode(out),
                _ => nop_9b::new().encode(out),
            }
            len -= len.min(9);
        }
    }
}

impl Encoder<'_> {
    pub fn branch(&mut self, cond: Cond, to: Label) {
        match cond {
            Cond::UnorderedNe => {
                self.branch(Cond::Ne, to);
                self.branch(Cond::P, to);
            }
            Cond::OrderedE => self.unless(Cond::Ne, |encoder| encoder.branch(Cond::Np, to)),
            simple => self.asm.span(Jump(Some(simple)), to),
        }
    }

    /// Jumps over what `body` encodes if the condition holds.
    pub(super) fn unless(&mut self, cond: Cond, body: impl FnOnce(&mut Self)) {
        let after = self.asm.label();
        self.branch(cond, after);
        body(self);
        self.asm.bind(after);
    }

    pub fn jump_through(&mut self, table: Table, index: Reg, temps: [Reg; 2]) {
        let [start, to] = temps.map(Reg::encoding);
        put!(self, leaq_rm(start, at(table.start)));
        let entry = indexed(start, index.encoding(), table.size.log2_bytes(), 0);
        match table.size {
            Size::S16 => put!(self, movswq_rm(to, entry)),
            _ => put!(self, movslq_rm(to, entry)),
        }
        put!(self, addq_rm(to, start));
        put!(self, jmpq_m(to));
    }
}
