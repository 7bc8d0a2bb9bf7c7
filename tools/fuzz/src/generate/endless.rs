//! Loops with no way out but a trap. All that was stored before the trap must be in memory.

use cranelift_codegen::ir::types::{I8, I64};
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Opcode, Value};
use extfold_harness::{DATA_ADDRESS, DATA_UNIT};

use super::Generator;
use super::redundancy::Cell;

/// What ends the loop.
#[derive(Clone, Copy)]
enum End {
    /// A parameter counts down to a `trapz`.
    Counter,
    /// So does the word at this offset from `home`.
    Word(i32),
    /// A load walks off the end of the data.
    Fault,
}

impl Generator<'_> {
    /// A store, and then either an endless loop or a store that replaces the first.
    pub(super) fn endless_loop(&mut self) {
        let ty = self.int_type();
        let cell = Cell { place: self.place(ty), ty };
        self.overwrite(cell);
        let (enters, spin, on) =
            (self.fresh(I8, vec![0, 0, 1]), self.block(&[]).0, self.block(&[]).0);
        self.b.ins().brif(enters, spin, &[], on, &[]);

        self.b.switch_to_block(spin);
        let (header, params) = self.block(&[I64]);
        self.next_output += 8;
        let end = self.pick(&[End::Counter, End::Word(self.next_output - 8), End::Fault]);
        let start = self.countdown(end);
        self.b.ins().jump(header, &[start.into()]);
        self.b.switch_to_block(header);
        self.nested(
            |g| {
                g.scope.cells.push(cell);
                g.touch_any();
                if g.one_in(3) {
                    g.statement();
                }
                let next = g.count_down(end, params[0]);
                g.touch_any();
                next
            },
            |g, next| _ = g.b.ins().jump(header, &[next.into()]),
        );

        self.b.switch_to_block(on);
        self.overwrite(cell);
    }

    /// The first value of the loop's parameter.
    fn countdown(&mut self, end: End) -> Value {
        let rounds = self.rng.i128(1..=4);
        let last = i128::from(DATA_ADDRESS) + DATA_UNIT as i128;
        let start =
            self.constant(I64, if let End::Fault = end { last - 8 * rounds } else { rounds });
        if let End::Word(offset) = end {
            self.b.ins().store(MemFlagsData::new(), start, self.home, offset);
        }
        start
    }

    /// Traps in the last round, and otherwise gives the parameter's next value.
    fn count_down(&mut self, end: End, param: Value) -> Value {
        let (code, plain) = (self.trap_code(), MemFlagsData::new());
        let left = match end {
            End::Fault => {
                self.b.ins().load(I64, plain.with_trap_code(Some(code)), param, 0);
                return self.with_constant(Opcode::Iadd, param, 8);
            }
            End::Counter => param,
            End::Word(offset) => self.b.ins().load(I64, plain, self.home, offset),
        };
        let left = self.with_constant(Opcode::Iadd, left, -1);
        if let End::Word(offset) = end {
            self.b.ins().store(plain, left, self.home, offset);
        }
        self.b.ins().trapz(left, code);
        left
    }
}
