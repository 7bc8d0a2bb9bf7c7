//! Calls, thread-local storage, and the registers that are never allocated.

use cranelift_assembler_x64 as asm;

use cranelift_assembler_x64::gpr::enc::{RAX, RBP, RCX, RDI, RSP};
use cranelift_assembler_x64::{Amode, DeferredTarget};

use super::frame::return_address;
use super::{Encoder, at, indexed, offset_from};
use crate::emit::Reloc;
use crate::frame::Frame;
use crate::ir::{LibCall, Name, TrapCode};
use crate::mir::{Call, Callee, Special, TailCall};
use crate::settings::TlsModel;
use crate::target::x64::abi::{PINNED, POLL};

const OPERAND_SIZE: u8 = 0x66;
const NOP: u8 = 0x90;
const REX_W: u8 = 0x48;
/// `mov rcx, gs:[0x58]`: where Windows keeps a thread's table of storage blocks. The assembler has
/// no segments.
const LOAD_TLS_TABLE: [u8; 9] = [0x65, REX_W, 0x8b, 0x0c, 0x25, 0x58, 0, 0, 0];

impl Encoder<'_> {
    pub(super) fn call(&mut self, call: &Call) {
        let start = self.asm.fixed_len();
        match &call.callee {
            Callee::Near(name) => {
                asm::inst::callq_d::new(0).encode(self);
                self.asm.reloc_last(4, Reloc::X86CallPCRel4, name, -4);
            }
            Callee::Reg(reg) => put!(self, callq_m(reg.encoding())),
            Callee::ThreadLocal(model, name) => return self.thread_local(*model, name),
            Callee::Poll(code) => return self.poll(*code, call.site),
        }
        self.asm.call_site(call.site, call.tagged);
        self.note_stack(call.popped as i32);
        self.move_stack(-(call.popped as i32));
        if call.patchable {
            self.asm.patchable_since(start);
        }
    }

    pub fn tail_call(&mut self, frame: &Frame, call: &TailCall) {
        self.leave(frame);
        self.move_return_address((frame.popped - call.stack_bytes) as i32);
        match &call.callee {
            Callee::Near(name) => {
                asm::inst::jmp_d32::new(0).encode(self);
                self.asm.reloc_last(4, Reloc::X86CallPCRel4, name, -4);
            }
            Callee::Reg(reg) => put!(self, jmpq_m(reg.encoding())),
            Callee::ThreadLocal(..) | Callee::Poll(_) => unreachable!("it is never a tail call"),
        }
        self.asm.call_site(None, None);
    }

    fn poll(&mut self, code: TrapCode, site: Option<u32>) {
        self.asm.poll(code, site, &[NOP]);
        let [scratch, pointer] = [POLL.scratch, POLL.pointer].map(|preg| preg.hw_enc() as u8);
        put!(self, movq_rm(scratch, offset_from(pointer, 0)));
    }

    /// Leaves the address in `rax`. Linkers know the sequences for ELF and Mach-O, and rewrite them.
    fn thread_local(&mut self, model: TlsModel, name: &Name) {
        let relocated = Amode::RipRelative { target: DeferredTarget::None };
        match model {
            TlsModel::ElfGd => {
                // The prefixes pad it to the 16 bytes that its replacements take.
                self.asm.put(&[OPERAND_SIZE]);
                put!(self, leaq_rm(RDI, relocated));
                self.asm.reloc_last(4, Reloc::ElfX86_64TlsGd, name, -4);
                self.asm.put(&[OPERAND_SIZE, OPERAND_SIZE, REX_W]);
                asm::inst::callq_d::new(0).encode(self);
                let lookup = Name::LibCall(LibCall::ElfTlsGetAddr);
                self.asm.reloc_last(4, Reloc::X86CallPLTRel4, &lookup, -4);
            }
            TlsModel::Macho => {
                put!(self, movq_rm(RDI, relocated));
                self.asm.reloc_last(4, Reloc::MachOX86_64Tlv, name, -4);
                put!(self, callq_m(offset_from(RDI, 0)));
            }
            TlsModel::Coff => {
                put!(self, movl_rm(RAX, relocated));
                let index = Name::CoffTlsIndex;
                self.asm.reloc_last(4, Reloc::X86PCRel4, &index, -4);
                self.asm.put(&LOAD_TLS_TABLE);
                put!(self, movq_rm(RAX, indexed(RCX, RAX, 3, 0)));
                put!(self, addq_i_sxl(RAX, 0));
                self.asm.reloc_last(4, Reloc::X86SecRel, name, 0);
            }
            TlsModel::None => unreachable!("a lookup has a model"),
        }
    }

    pub(super) fn get(&mut self, dst: u8, what: Special) {
        match what {
            Special::FramePointer => put!(self, movq_mr(dst, RBP)),
            Special::StackPointer => put!(self, movq_mr(dst, RSP)),
            Special::ReturnAddress => put!(self, movq_rm(dst, return_address())),
            Special::Pinned => put!(self, movq_mr(dst, PINNED.hw_enc() as u8)),
            Special::Handler(call, handler) => {
                let label = self.asm.handler(call, handler);
                put!(self, leaq_rm(dst, at(label)));
            }
        }
    }
}
