//! Encodes instructions through `cranelift-assembler-x64`. What that lacks is encoded by hand, and so
//! are jumps, since their length is chosen later.

/// Encodes one of the assembler's instruction forms.
macro_rules! put {
    ($encoder:ident, $form:ident($($arg:expr),*)) => {
        asm::inst::$form::<super::Encodings>::new($($arg),*).encode($encoder)
    };
}

/// Encodes the form of the given size: of all four, or of 32 and 64 bits.
macro_rules! sized {
    ($encoder:ident, $size:expr, [$b:ident $w:ident $l:ident $q:ident] $args:tt) => {
        match $size {
            Size::S8 => put!($encoder, $b $args),
            Size::S16 => put!($encoder, $w $args),
            Size::S32 => put!($encoder, $l $args),
            Size::S64 => put!($encoder, $q $args),
            _ => unreachable!("`{}` has no vector form", stringify!($q)),
        }
    };
    ($encoder:ident, $size:expr, [$l:ident $q:ident] $args:tt) => {
        match $size {
            Size::S8 | Size::S16 => unreachable!("`{}` has no narrow form", stringify!($l)),
            Size::S32 => put!($encoder, $l $args),
            Size::S64 => put!($encoder, $q $args),
            _ => unreachable!("`{}` has no vector form", stringify!($q)),
        }
    };
}

mod atomic;
mod calls;
mod control;
mod double;
mod float;
mod frame;
mod int;
mod moves;
#[cfg(test)]
mod tests;
mod vector;
mod wide;

use cranelift_assembler_x64 as asm;

use cranelift_assembler_x64::gpr::enc::{R13, RBP, RSP};
use cranelift_assembler_x64::{Amode, DeferredTarget, GprMem, XmmMem};

use super::X64;
use super::abi::PINNED;
use super::inst::{AluOp, Inst, Operand};
use crate::emit::{Assembly, Label};
use crate::frame::Frame;
use crate::mir::{Base, Memory, Op, Reg};
pub(super) use control::{Jump, UD2};
pub(super) use vector::Simd;

/// Registers as the assembler is given them.
struct Encodings;

impl asm::Registers for Encodings {
    type ReadGpr = u8;
    type ReadWriteGpr = u8;
    type WriteGpr = u8;
    type ReadXmm = u8;
    type ReadWriteXmm = u8;
    type WriteXmm = u8;
}

pub(super) struct Encoder<'a> {
    target: &'a X64,
    asm: &'a mut Assembly<Jump>,
    frame: Option<&'a Frame>,
    /// The displacement of the operand being encoded, if it has an index and no base.
    baseless: Option<i32>,
    /// Whether the vector instruction being encoded has 256 bits.
    is_double: bool,
}

impl<'a> Encoder<'a> {
    pub fn new(target: &'a X64, asm: &'a mut Assembly<Jump>, frame: Option<&'a Frame>) -> Self {
        Self { target, asm, frame, baseless: None, is_double: false }
    }

    pub fn op(&mut self, op: &Op<X64>) {
        match *op {
            Op::Target(inst) => self.inst(inst),
            Op::Constant { dst, value } => self.constant(dst.encoding(), value),
            Op::Move { dst, src } => self.copy(dst, src),
            Op::Extend { dst, src, ext, from } => self.extend(dst, Operand::Reg(src), ext, from),
            Op::Load { dst, mem, signed } => self.load(dst, mem, signed),
            Op::Store { src, mem } => self.store(src, mem),
            Op::Address { dst, mem } => self.frame_address(dst, mem),
            Op::Symbol { dst, ref symbol } => self.symbol(dst.encoding(), symbol),
            Op::Arguments(_) | Op::Marker(_) => {}
            Op::Call(ref call) => {
                self.clear_upper_halves();
                self.call(call);
            }
            Op::Get { dst, what } => self.get(dst.encoding(), what),
            Op::SetPinned { src } => self.copy(Reg::physical(PINNED), src),
            Op::TrapIf { cond, code } => {
                let trap = self.asm.trap_label(code);
                self.branch(cond, trap);
            }
        }
    }

    fn inst(&mut self, inst: Inst) {
        use Operand::{Mem, Reg};
        match inst {
            Inst::Alu { op, size, dst, b, .. } => self.alu(op, size, Reg(dst), b),
            Inst::Update { op, mem, b } => self.alu(op, mem.size, Mem(mem), b),
            Inst::StoreImm { mem, imm } => self.store_imm(mem, imm),
            Inst::Lea { size, dst, mem } => self.sum(size, dst, mem),
            Inst::AddSlot { size, dst, slot, .. } => {
                self.alu(AluOp::Add, size, Reg(dst), Mem(slot))
            }
            Inst::Unary { op, size, dst, .. } => self.unary(op, size, dst.encoding()),
            Inst::Scan { op, size, dst, src } => self.scan(op, size, dst.encoding(), src),
            Inst::AndNot { size, dst, inverted, src } => self.and_not(size, dst, inverted, src),
            Inst::Shift { op, size, dst, count, .. } => self.shift(op, size, dst.encoding(), count),
            Inst::ShiftX { op, size, dst, src, count } => self.shiftx(op, size, dst, src, count),
            Inst::Mul { size, dst, b, .. } => self.mul(size, dst.encoding(), b),
            Inst::MulImm { size, dst, src, imm } => self.mul_imm(size, dst.encoding(), src, imm),
            Inst::MulWide { signed, size, b, .. } => self.mul_wide(signed, size, b),
            Inst::Div { signed, size, b, code, .. } => self.div(signed, size, b.encoding(), code),
            Inst::Cmp { size, a, b } => self.cmp(size, a, b),
            Inst::Test { size, a, b } => self.test(size, a, b),
            Inst::BitTest { size, src, bit } => self.bit_test(size, src.encoding(), bit),
            Inst::Set { cond, dst, .. } => self.set(cond, dst.encoding()),
            Inst::Choose { cond, size, dst, b, .. } => self.choose(cond, size, dst, b),
            Inst::Wide(inst) => self.wide(inst),
            Inst::Atomic(inst) => self.atomic(inst),
            Inst::Vector(inst) => self.vector(inst),
            Inst::Double(inst) => {
                self.is_double = true;
                self.vector(inst);
            }
            Inst::Breakpoint => asm::inst::int3_zo::new().encode(self),
            Inst::Float { op, size, dst, a, b, .. } => self.float(op, size, dst, a, b),
            Inst::Fma { onto_addend, size, dst, b, c, .. } => {
                self.fma(onto_addend, size, dst, b, c)
            }
            Inst::Extremum { op, size, dst, b, .. } => self.extremum(op, size, dst, b),
            Inst::FloatCmp { size, a, b } => self.float_cmp(size, a, b),
            Inst::FloatConstant { size, dst, bits } => self.float_constant(size, dst, bits),
            Inst::Transfer { size, dst, src } => self.transfer(size, dst, src),
            Inst::FromInt { size, from, dst, src, idle } => self.cvtsi(size, from, dst, src, idle),
            Inst::ToInt { size, from, dst, src } => self.cvtt(size, from, dst, src),
        }
    }

    /// The operand of the very next instruction, whose trap it records.
    fn amode(&mut self, mem: Memory) -> Amode<u8> {
        if let Some(code) = mem.trap {
            self.asm.trap(code);
        }
        let (base, disp) = match mem.base {
            Base::Reg(base) => (base.encoding(), mem.disp),
            Base::Frame(area) => {
                let frame = self.frame.expect("only an `Op` refers to the frame");
                (RSP, frame.offset(area) as i32 + mem.disp)
            }
            // The assembler lacks this mode. Its encoding is that of `rbp` with a long
            // displacement but for two bits, which `put4` clears.
            Base::None => {
                self.baseless = Some(mem.disp);
                (RBP, i32::MAX)
            }
        };
        match mem.index {
            None => offset_from(base, disp),
            Some(index) => indexed(base, index.source.encoding(), index.shift, disp),
        }
    }

    fn gpr_mem(&mut self, operand: Operand) -> GprMem<u8, u8> {
        match operand {
            Operand::Reg(reg) => GprMem::Gpr(reg.encoding()),
            Operand::Mem(mem) => GprMem::Mem(self.amode(mem)),
            _ => unreachable!("{operand:?} has no place here"),
        }
    }

    /// The instruction reads `len` bytes, or twice as many in its 256-bit form.
    fn xmm_mem(&mut self, operand: Operand, len: u32) -> XmmMem<u8, u8> {
        let scale = if self.is_double { 2 } else { 1 };
        match operand {
            Operand::Reg(reg) => XmmMem::Xmm(reg.encoding()),
            Operand::Mem(mem) => {
                assert_eq!(
                    mem.size.bytes(),
                    scale * len,
                    "an instruction reads just the bytes of its load"
                );
                XmmMem::Mem(self.amode(mem))
            }
            Operand::Literal(bits) => XmmMem::Mem(at(self.asm.constant(bits.into(), len as usize))),
            Operand::Vector(bytes) => {
                XmmMem::Mem(at(self.asm.constant(u128::from_le_bytes(bytes), 16 * scale as usize)))
            }
            Operand::Imm(_) => unreachable!("no float instruction takes {operand:?}"),
        }
    }
}

fn offset_from(base: u8, disp: i32) -> Amode<u8> {
    let simm32 = asm::AmodeOffsetPlusKnownOffset { simm32: disp.into(), offset: None };
    Amode::ImmReg { base, simm32, trap: None }
}

fn indexed(base: u8, index: u8, shift: u8, disp: i32) -> Amode<u8> {
    // `r13` as a base always has a displacement, which takes a byte, and a cycle on AMD's processors.
    let (base, index) =
        if (base, shift, disp) == (R13, 0, 0) { (index, base) } else { (base, index) };
    let (index, scale) = (asm::NonRspGpr::new(index), asm::Scale::new(shift));
    Amode::ImmRegRegShift { base, index, scale, simm32: disp.into(), trap: None }
}

fn at(label: Label) -> Amode<u8> {
    Amode::RipRelative { target: DeferredTarget::Label(asm::Label(label.0)) }
}

impl asm::CodeSink for Encoder<'_> {
    #[inline]
    fn put1(&mut self, value: u8) {
        self.asm.put(&[value]);
    }

    #[inline]
    fn put2(&mut self, value: u16) {
        self.asm.put(&value.to_le_bytes());
    }

    #[inline]
    fn put4(&mut self, mut value: u32) {
        if let Some(disp) = self.baseless.take() {
            let [modrm, _sib] = self.asm.last_bytes();
            *modrm &= 0b00_111_111;
            value = disp as u32;
        }
        self.asm.put(&value.to_le_bytes());
    }

    fn put8(&mut self, value: u64) {
        self.asm.put(&value.to_le_bytes());
    }

    fn add_trap(&mut self, code: asm::TrapCode) {
        self.asm.trap(crate::ir::TrapCode(code.0));
    }

    fn use_target(&mut self, target: DeferredTarget) {
        if let DeferredTarget::Label(label) = target {
            self.asm.relative(Label(label.0), -4);
        }
    }

    fn known_offset(&self, _: asm::KnownOffset) -> i32 {
        unreachable!("frame offsets are added before encoding")
    }
}
