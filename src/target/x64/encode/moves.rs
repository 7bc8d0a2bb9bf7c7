//! Constants, copies, extends, loads, stores and addresses. Only a constant zero changes the flags.

use cranelift_assembler_x64 as asm;

use cranelift_assembler_x64::gpr::enc::RAX;
use cranelift_assembler_x64::{Amode, DeferredTarget, GprMem};
use regalloc2::RegClass;

use super::{Encoder, offset_from};
use crate::emit::Reloc;
use crate::ir::{Extension, Symbol};
use crate::mir::{Memory, Reg, Size};
use crate::target::x64::MAX_FRAME_DISP;
use crate::target::x64::inst::Operand;

impl Encoder<'_> {
    pub(super) fn constant(&mut self, dst: u8, value: i64) {
        match (u32::try_from(value), i32::try_from(value)) {
            (Ok(0), _) => put!(self, xorl_rm(dst, dst)),
            (Ok(value), _) => put!(self, movl_oi(dst, value)),
            (_, Ok(value)) => put!(self, movq_mi_sxl(dst, value)),
            _ => put!(self, movabsq_oi(dst, value as u64)),
        }
    }

    pub(super) fn copy(&mut self, dst: Reg, src: Reg) {
        let (class, dst, src) = (dst.class(), dst.encoding(), src.encoding());
        match class {
            RegClass::Int => put!(self, movq_mr(dst, src)),
            _ if self.has_doubles() => self.doubled(|it| put!(it, vmovaps_a(dst, src))),
            _ if self.vex() => put!(self, vmovaps_a(dst, src)),
            _ => put!(self, movaps_a(dst, src)),
        }
    }

    pub(super) fn extend(&mut self, dst: Reg, src: Operand, ext: Extension, from: Size) {
        let (dst, src) = (dst.encoding(), self.gpr_mem(src));
        match ext {
            Extension::Sign if from == Size::S32 && (dst, src) == (RAX, GprMem::Gpr(RAX)) => {
                put!(self, cltq_zo(RAX));
            }
            Extension::Sign => {
                sized!(self, from, [movsbq_rm movswq_rm movslq_rm movq_rm](dst, src))
            }
            _ => sized!(self, from, [movzbl_rm movzwl_rm movl_rm movq_rm](dst, src)),
        }
    }

    pub(super) fn load(&mut self, dst: Reg, mem: Memory, signed: bool) {
        if dst.class() == RegClass::Int {
            let ext = if signed { Extension::Sign } else { Extension::Zero };
            self.extend(dst, Operand::Mem(mem), ext, mem.size);
        } else {
            let from = self.amode(mem);
            self.load_float(mem.size, dst.encoding(), from);
        }
    }

    pub(super) fn load_float(&mut self, size: Size, dst: u8, from: Amode<u8>) {
        match (size, self.vex()) {
            (Size::S16, true) => put!(self, vpinsrw_b(dst, dst, from, 0)),
            (Size::S16, false) => put!(self, pinsrw_a(dst, from, 0)),
            (Size::S256, _) => self.doubled(|it| put!(it, vmovups_a(dst, from))),
            (Size::S128, true) => put!(self, vmovups_a(dst, from)),
            (Size::S128, false) => put!(self, movups_a(dst, from)),
            (_, true) => sized!(self, size, [vmovss_d vmovsd_d](dst, from)),
            (_, false) => sized!(self, size, [movss_a_m movsd_a_m](dst, from)),
        }
    }

    pub(super) fn store(&mut self, src: Reg, mem: Memory) {
        let (class, to, src) = (src.class(), self.amode(mem), src.encoding());
        match class {
            RegClass::Int => sized!(self, mem.size, [movb_mr movw_mr movl_mr movq_mr](to, src)),
            _ if mem.size == Size::S256 => self.doubled(|it| put!(it, vmovups_b(to, src))),
            _ if mem.size == Size::S128 && self.vex() => put!(self, vmovups_b(to, src)),
            _ if mem.size == Size::S128 => put!(self, movups_b(to, src)),
            _ if self.vex() => sized!(self, mem.size, [vmovss_c_m vmovsd_c_m](to, src)),
            _ => sized!(self, mem.size, [movss_c_m movsd_c_m](to, src)),
        }
    }

    pub(super) fn store_imm(&mut self, mem: Memory, imm: i32) {
        let to = self.amode(mem);
        match mem.size {
            Size::S8 => put!(self, movb_mi(to, imm as u8)),
            Size::S16 => put!(self, movw_mi(to, imm as u16)),
            Size::S32 => put!(self, movl_mi(to, imm)),
            _ => put!(self, movq_mi_sxl(to, imm)),
        }
    }

    pub(super) fn frame_address(&mut self, dst: Reg, mem: Memory) {
        let near = mem.disp.min(MAX_FRAME_DISP);
        let address = self.amode(Memory { disp: near, ..mem });
        put!(self, leaq_rm(dst.encoding(), address));
        self.displace(dst.encoding(), mem.disp - near);
    }

    fn displace(&mut self, reg: u8, disp: i32) {
        if disp != 0 {
            put!(self, leaq_rm(reg, offset_from(reg, disp)));
        }
    }

    pub(super) fn symbol(&mut self, dst: u8, &Symbol { ref name, offset, near }: &Symbol) {
        let relocated = Amode::RipRelative { target: DeferredTarget::None };
        match i32::try_from(offset) {
            Ok(offset) if self.target.is_pic => {
                put!(self, movq_rm(dst, relocated));
                self.asm.reloc_last(4, Reloc::X86GOTPCRel4, name, -4);
                self.displace(dst, offset);
            }
            Ok(_) if near => {
                put!(self, leaq_rm(dst, relocated));
                let differs = self.target.dialect.addresses_differ_from_calls;
                let kind = if differs { Reloc::X86PCRel4 } else { Reloc::X86CallPCRel4 };
                self.asm.reloc_last(4, kind, name, offset - 4);
            }
            _ => {
                put!(self, movabsq_oi(dst, 0));
                self.asm.reloc_last(8, Reloc::Abs8, name, offset);
            }
        }
    }
}
