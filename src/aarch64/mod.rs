//! The AArch64 target.

mod abi;
mod emit;
mod encode;
mod flags;
mod frame;
mod immediate;
mod inst;
mod lower;
mod opcode;
mod pairs;
mod span;
#[cfg(test)]
mod tests;
mod vector;

use cranelift_codegen::ir::{self, Value};
use cranelift_codegen::isa::{CallConv, TargetIsa};
use regalloc2::{MachineEnv, PReg, PRegSet};

use crate::address::Shape;
use crate::machine::{
    Assembly, Code, Convention, Frame, Label, Lowering, Op, Pair, Reg, Size, Target,
};
use emit::Emitter;
use inst::{Cond, Inst};
use span::Span;

/// The settings that ask for instructions which this target does not emit.
const UNSUPPORTED_SETTINGS: [&str; 3] = ["use_bti", "use_csdb", "sign_return_address"];

#[derive(Clone, Debug)]
pub(crate) struct AArch64 {
    is_pic: bool,
    has_dotprod: bool,
    has_i8mm: bool,
    unsupported_setting: Option<&'static str>,
}

impl Target for AArch64 {
    type Inst = Inst;
    type Cond = Cond;
    type Span = Span;

    const RETURN_ADDRESS_BYTES: u32 = 0;
    const CALLS_LIBM: bool = false;
    const VECTORS: bool = true;
    const HALF_SAVED: PRegSet = abi::SAVED_FLOATS;

    fn new(isa: &dyn TargetIsa) -> Self {
        let flags = isa.isa_flags();
        let has = |name| flags.iter().any(|flag| flag.name == name && flag.as_bool() == Some(true));
        Self {
            is_pic: isa.flags().is_pic(),
            has_dotprod: has("has_dotprod"),
            has_i8mm: has("has_i8mm"),
            unsupported_setting: UNSUPPORTED_SETTINGS.into_iter().find(|&name| has(name)),
        }
    }

    fn unsupported_setting(&self) -> Option<&'static str> {
        self.unsupported_setting
    }

    fn convention(&self, call_conv: CallConv) -> Option<Convention> {
        matches!(call_conv, CallConv::SystemV | CallConv::Fast).then_some(abi::AAPCS)
    }

    fn registers(&self) -> MachineEnv {
        abi::allocatable()
    }

    fn encodes(&self, shape: Shape, size: Size) -> bool {
        let Shape { has_base, in_frame, index, disp } = shape;
        let scales = |shift| shift == 0 || shift == size.log2_bytes();
        has_base
            && match index {
                Some(index) => !in_frame && disp == 0 && scales(index.shift),
                None => in_frame || immediate::is_offset(disp.into(), size),
            }
    }

    fn lower(cx: &mut Lowering<Self>, value: Value) -> Option<Reg> {
        lower::value(cx, value)
    }

    fn lower_pair(cx: &mut Lowering<Self>, inst: ir::Inst) -> Option<Pair> {
        lower::pair(cx, inst)
    }

    fn lower_effect(cx: &mut Lowering<Self>, inst: ir::Inst) -> Option<()> {
        lower::effect(cx, inst)
    }

    fn refine(&self, code: &mut Code<Self>) {
        flags::branch_on_flags(code);
        pairs::pair_accesses(code);
    }

    fn polish(&self, code: &mut Code<Self>) {
        pairs::pair_spills(code);
    }

    fn saved_bytes(&self, saved: &[PReg]) -> u32 {
        frame::saved_bytes(saved)
    }

    fn emit_prologue(&self, asm: &mut Assembly<Span>, frame: &Frame) {
        Emitter(asm).prologue(frame);
    }

    fn emit_return(&self, asm: &mut Assembly<Span>, frame: &Frame) {
        Emitter(asm).epilogue(frame);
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

    fn emit_table(&self, asm: &mut Assembly<Span>, table: Label, index: Reg, temps: [Reg; 2]) {
        Emitter(asm).table(table, index, temps);
    }

    fn emit_trap(&self, asm: &mut Assembly<Span>) {
        Emitter(asm).word(encode::TRAP);
    }
}
