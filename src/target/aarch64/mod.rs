//! The AArch64 target.

mod abi;
mod atomic;
mod calls;
mod carries;
mod chains;
mod emit;
mod encode;
mod flags;
mod form;
mod frame;
mod immediate;
mod inst;
mod lower;
mod opcode;
mod pairs;
mod polish;
mod protection;
mod span;
mod steps;
#[cfg(test)]
mod tests;
mod vector;
mod wide;

use regalloc2::{MachineEnv, PReg, PRegSet};

use crate::analysis::address::Shape;
use crate::emit::{Assembly, Encode, Label, Linkage, Table};
use crate::frame::Frame;
use crate::ir::CallConv;
use crate::isel::select_by_rules;
use crate::mir::{Code, Convention, Op, Reg, Size, TailCall, Target};
use crate::opt::{Abilities, VectorUnit};
use crate::settings::{Dialect, Settings, TlsModel};
use emit::Emitter;
use inst::{Cond, Inst, Operand};
use opcode::AluOp;
use protection::{Landing, Protection};
use span::Span;

#[derive(Clone, Debug)]
pub(crate) struct AArch64 {
    dialect: Dialect,
    is_pic: bool,
    has_dotprod: bool,
    has_i8mm: bool,
    has_lse: bool,
    is_windows: bool,
    compact_unwind: bool,
    pins_register: bool,
    protection: Protection,
}

impl Target for AArch64 {
    type Inst = Inst;
    type Cond = Cond;

    const ZERO: Option<Reg> = Some(abi::ZR);
    const RETURN_ADDRESS_BYTES: u32 = 0;
    const TAIL_CALLEE: PReg = abi::X9;
    const POLL: crate::mir::Poll = abi::POLL;
    const STRUCT_ARGUMENTS: bool = false;
    const CALLS_LIBM: bool = false;
    const HALF_SAVED: PRegSet = abi::SAVED_FLOATS;
    const ABILITIES: Abilities = Abilities {
        extends_operands: true,
        longest_scale: 4,
        splits_products: false,
        overwrites_operands: false,
        pairs_accesses: true,
        selects_floats: true,
        branches_on_zero: true,
    };

    fn new(settings: &Settings) -> Self {
        Self {
            dialect: settings.dialect,
            is_pic: settings.is_pic,
            has_dotprod: settings.has("has_dotprod"),
            has_i8mm: settings.has("has_i8mm"),
            has_lse: settings.has("has_lse"),
            is_windows: settings.is_windows,
            compact_unwind: settings.compact_unwind,
            pins_register: settings.pins_register,
            protection: Protection::new(settings),
        }
    }

    fn convention(&self, call_conv: CallConv) -> Option<Convention> {
        abi::convention(self, call_conv)
    }

    fn registers(&self, _: CallConv) -> MachineEnv {
        abi::registers(self)
    }

    fn thread_local(&self, model: TlsModel) -> Option<(PReg, PRegSet)> {
        abi::thread_local(model)
    }

    fn guards_entry(&self) -> bool {
        self.protection.bti || self.protection.signs
    }

    fn round_down(dst: Reg, src: Reg, log2: u8) -> Inst {
        Inst::alu(AluOp::And, Size::S64, dst, src, Operand::Immediate(-1 << log2))
    }

    fn speculation_barrier(&self) -> Option<Inst> {
        self.protection.csdb.then_some(Inst::Csdb)
    }

    #[inline]
    fn encodes(&self, shape: Shape, size: Size) -> bool {
        let Shape { has_base, in_frame, index, disp } = shape;
        let scales = |shift| shift == 0 || shift == size.log2_bytes();
        has_base
            && match index {
                Some(index) => !in_frame && disp == 0 && scales(index.shift),
                None => in_frame || immediate::is_offset(disp.into(), size),
            }
    }

    fn steps_after_access(&self, stride: i64) -> bool {
        immediate::unscaled_offset(stride).is_some()
    }

    fn vector_unit(&self) -> VectorUnit {
        VectorUnit {
            bytes: 16,
            widens_loads: false,
            has_even_products: false,
            has_signed_halves: false,
            computes_on_bytes: true,
            dots_bytes: self.has_dotprod,
            permutes_bytes: true,
            fuses_products: true,
        }
    }

    fn tests_equality(inst: &Inst, cond: Cond) -> bool {
        use opcode::{AluOp, Cc};
        let Inst::Alu { op: AluOp::Add | AluOp::Sub, dst: abi::ZR, b, .. } = *inst else {
            return false;
        };
        cond == Cond::Flags(Cc::Eq) && b != inst::Operand::Immediate(0)
    }

    fn refine(&self, code: &mut Code<Self>) {
        chains::chain_comparisons(code);
        carries::keep_carries(code);
        flags::branch_on_flags(code);
        pairs::pair_accesses(code);
        steps::step_after_accesses(code);
    }

    fn polish(&self, code: &mut Code<Self>) {
        polish::pair_spills(code);
    }

    fn unpolish(op: &Op<Self>) -> Vec<Op<Self>> {
        polish::part_spills(op)
    }

    fn saves(&self, call_conv: CallConv, changed: PRegSet) -> (PRegSet, u32) {
        self.plan_saves(call_conv, changed)
    }
}

select_by_rules!(AArch64, lower::rules);

impl Encode for AArch64 {
    type Span = Span;

    const LINKAGE: Linkage =
        Linkage { stack_pointer: abi::SP, frame_pointer: abi::FP, link: Some(abi::LR) };

    fn emit_prologue(&self, asm: &mut Assembly<Span>, frame: &Frame) {
        Emitter(asm).prologue(self, frame);
    }

    fn emit_saves(&self, asm: &mut Assembly<Span>, frame: &Frame, _: bool) {
        Emitter(asm).saves(self, frame);
    }

    fn emit_return(&self, asm: &mut Assembly<Span>, frame: &Frame) {
        Emitter(asm).epilogue(self, frame);
    }

    fn emit_tail_call(&self, asm: &mut Assembly<Span>, frame: &Frame, call: &TailCall) {
        Emitter(asm).tail_call(self, frame, call);
    }

    fn emit_landing(&self, asm: &mut Assembly<Span>) {
        Emitter(asm).landing(self, Landing::Jump);
    }

    fn emit_op(&self, asm: &mut Assembly<Span>, frame: &Frame, op: &Op<Self>) {
        Emitter(asm).op(self, frame, op);
    }

    fn emit_jump(&self, asm: &mut Assembly<Span>, to: Label) {
        asm.span(Span::Jump, to);
    }

    fn emit_branch(&self, asm: &mut Assembly<Span>, cond: Cond, to: Label) {
        asm.span(Span::Branch(cond), to);
    }

    fn emit_table(&self, asm: &mut Assembly<Span>, table: Table, index: Reg, temps: [Reg; 2]) {
        if self.protection.csdb_in_tables {
            Emitter(asm).word(protection::CSDB);
        }
        Emitter(asm).table(table, index, temps);
    }

    fn emit_trap(&self, asm: &mut Assembly<Span>) {
        Emitter(asm).word(encode::TRAP);
    }
}
