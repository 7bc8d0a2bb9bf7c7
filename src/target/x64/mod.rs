//! The x86-64 target, from plain SSE2 up.

mod abi;
mod atomic;
mod carries;
mod cond;
mod encode;
mod flags;
mod form;
mod inst;
mod lower;
mod overwrite;
mod polish;
mod upper;
mod vector;
mod wide;

use regalloc2::{MachineEnv, PReg, PRegSet};

use crate::analysis::address::Shape;
use crate::emit::{Assembly, Encode, Label, Linkage, Table};
use crate::frame::Frame;
use crate::ir::{CallConv, Extension};
use crate::isel::select_by_rules;
use crate::mir::{Code, Convention, Op, Reg, Size, TailCall, Target};
use crate::opt::{Abilities, VectorUnit};
use crate::settings::{Dialect, Settings, TlsModel};
use cond::Cond;
use encode::{Encoder, Jump};
use inst::{AluOp, Inst, Operand};

/// The largest displacement from a place in the frame. Adding the offset of that place, which is
/// not known yet, cannot then leave 32 bits.
const MAX_FRAME_DISP: i32 = 1 << 29;

/// The extensions of SSE2 that the target uses.
#[derive(Clone, Copy, Debug)]
enum Feature {
    Sse41,
    Avx,
    Fma,
    Bmi1,
    Bmi2,
    Lzcnt,
    Popcnt,
    Cmpxchg16b,
    Sse3,
    Ssse3,
    Sse42,
    Avx2,
    AvxVnni,
    Avx512f,
    Avx512vl,
    Avx512dq,
    Avx512vbmi,
    Avx512bitalg,
    Avx512vnni,
}

#[derive(Clone, Debug)]
pub(crate) struct X64 {
    /// One bit for each [`Feature`].
    features: u32,
    dialect: Dialect,
    is_pic: bool,
    llvm_abi_extensions: bool,
    pins_register: bool,
    /// Whether frames are described in Windows' format.
    windows_unwind: bool,
}

impl X64 {
    fn has(&self, feature: Feature) -> bool {
        self.features & 1 << feature as u8 != 0
    }
}

impl Target for X64 {
    type Inst = Inst;
    type Cond = Cond;

    const RETURN_ADDRESS_BYTES: u32 = 8;
    const TAIL_CALLEE: PReg = abi::RAX;
    const POLL: crate::mir::Poll = abi::POLL;
    const STRUCT_ARGUMENTS: bool = true;
    const CALLS_LIBM: bool = true;
    const DOUBLE_REGISTERS: PRegSet = abi::XMMS;
    const ABILITIES: Abilities = Abilities {
        extends_operands: false,
        longest_scale: 3,
        splits_products: true,
        overwrites_operands: true,
        pairs_accesses: false,
        selects_floats: false,
        branches_on_zero: false,
    };

    fn new(settings: &Settings) -> Self {
        let mut features = 0;
        for &name in &settings.features {
            features |= 1
                << match name {
                    "has_sse41" => Feature::Sse41,
                    "has_avx" => Feature::Avx,
                    "has_fma" => Feature::Fma,
                    "has_bmi1" => Feature::Bmi1,
                    "has_bmi2" => Feature::Bmi2,
                    "has_lzcnt" => Feature::Lzcnt,
                    "has_popcnt" => Feature::Popcnt,
                    "has_cmpxchg16b" => Feature::Cmpxchg16b,
                    "has_sse3" => Feature::Sse3,
                    "has_ssse3" => Feature::Ssse3,
                    "has_sse42" => Feature::Sse42,
                    "has_avx2" => Feature::Avx2,
                    "has_avx_vnni" => Feature::AvxVnni,
                    "has_avx512f" => Feature::Avx512f,
                    "has_avx512vl" => Feature::Avx512vl,
                    "has_avx512dq" => Feature::Avx512dq,
                    "has_avx512vbmi" => Feature::Avx512vbmi,
                    "has_avx512bitalg" => Feature::Avx512bitalg,
                    "has_avx512vnni" => Feature::Avx512vnni,
                    _ => continue,
                } as u8;
        }
        Self {
            features,
            dialect: settings.dialect,
            is_pic: settings.is_pic,
            llvm_abi_extensions: settings.llvm_abi_extensions,
            pins_register: settings.pins_register,
            windows_unwind: settings.unwind_info && settings.is_windows,
        }
    }

    fn convention(&self, call_conv: CallConv) -> Option<Convention> {
        abi::convention(self, call_conv)
    }

    /// Cranelift's unwind info for Windows names `rbp` as the frame register of every function.
    fn always_has_record(&self) -> bool {
        self.windows_unwind
    }

    fn round_down(dst: Reg, src: Reg, log2: u8) -> Inst {
        Inst::Alu { op: AluOp::And, size: Size::S64, dst, a: src, b: Operand::Imm(-1 << log2) }
    }

    fn has_wide_atomics(&self) -> bool {
        self.has(Feature::Cmpxchg16b)
    }

    fn registers(&self, call_conv: CallConv) -> MachineEnv {
        abi::registers(self, call_conv)
    }

    fn thread_local(&self, model: TlsModel) -> Option<(PReg, PRegSet)> {
        abi::thread_local(model)
    }

    #[inline]
    fn encodes(&self, shape: Shape, _: Size) -> bool {
        let reaches = !shape.in_frame || shape.disp <= MAX_FRAME_DISP;
        match shape.index {
            Some(index) => reaches && index.ext == Extension::None && index.shift <= 3,
            None => reaches && shape.has_base,
        }
    }

    fn vector_unit(&self) -> VectorUnit {
        use Feature::{Avx, Avx2, Fma, Sse41, Sse42, Ssse3};
        let has_all = |features: &[Feature]| features.iter().all(|&it| self.has(it));
        VectorUnit {
            bytes: if has_all(&[Ssse3, Sse41, Sse42, Avx, Avx2]) { 32 } else { 16 },
            widens_loads: self.has(Sse41),
            has_even_products: true,
            has_signed_halves: self.has(Sse41),
            computes_on_bytes: false,
            dots_bytes: false,
            permutes_bytes: self.has(Ssse3),
            fuses_products: has_all(&[Avx, Fma]),
        }
    }

    fn tests_equality(inst: &Inst, cond: Cond) -> bool {
        cond == Cond::E && matches!(*inst, Inst::Cmp { b, .. } if b != inst::Operand::Imm(0))
    }

    fn refine(&self, code: &mut Code<Self>) {
        flags::drop_zero_tests(code);
        carries::keep_carries(code);
        overwrite::choose_operands(code);
    }

    fn polish(&self, code: &mut Code<Self>) {
        if code.spill_bytes > 0 {
            polish::fold_reloads(code);
        }
        polish::clear_before_counts(code);
        if self.has(Feature::Avx) {
            polish::lend_idle_register(code);
        }
    }

    fn unpolish(op: &Op<Self>) -> Vec<Op<Self>> {
        polish::undo(op)
    }

    fn saves(&self, _: CallConv, changed: PRegSet) -> (PRegSet, u32) {
        (changed, abi::saved_bytes(changed))
    }
}

select_by_rules!(X64, lower::rules);

impl Encode for X64 {
    type Span = Jump;

    const FITS_LOOPS: bool = true;

    const LINKAGE: Linkage = Linkage { stack_pointer: abi::SP, frame_pointer: abi::FP, link: None };

    fn emit_prologue(&self, asm: &mut Assembly<Jump>, frame: &Frame) {
        Encoder::new(self, asm, Some(frame)).prologue(frame);
    }

    fn emit_saves(&self, asm: &mut Assembly<Jump>, frame: &Frame, at_entry: bool) {
        Encoder::new(self, asm, Some(frame)).saves(frame, at_entry);
    }

    fn emit_return(&self, asm: &mut Assembly<Jump>, frame: &Frame) {
        Encoder::new(self, asm, Some(frame)).epilogue(frame);
    }

    fn emit_tail_call(&self, asm: &mut Assembly<Jump>, frame: &Frame, call: &TailCall) {
        Encoder::new(self, asm, Some(frame)).tail_call(frame, call);
    }

    fn emit_op(&self, asm: &mut Assembly<Jump>, frame: &Frame, op: &Op<Self>) {
        Encoder::new(self, asm, Some(frame)).op(op);
    }

    fn emit_jump(&self, asm: &mut Assembly<Jump>, to: Label) {
        asm.span(Jump::ALWAYS, to);
    }

    fn emit_branch(&self, asm: &mut Assembly<Jump>, cond: Cond, to: Label) {
        Encoder::new(self, asm, None).branch(cond, to);
    }

    fn emit_table(&self, asm: &mut Assembly<Jump>, table: Table, index: Reg, temps: [Reg; 2]) {
        Encoder::new(self, asm, None).jump_through(table, index, temps);
    }

    fn emit_trap(&self, asm: &mut Assembly<Jump>) {
        asm.put(&encode::UD2);
    }
}
