//! Turns one instruction into a [`Node`]. The many loads and stores become three.

use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{self as clif, InstructionData as Data, condcodes};
use smallvec::SmallVec;

use super::{Importer, Verdict, cranelift_codegen, differences};
use crate::ir::types::{I8, I8X8, I16, I16X4, I32, I32X2};
use crate::ir::{
    Access, AtomicRmwOp, Bytes, Constant, Endianness, Entity, Extension, FloatCC, IntCC, MemFlags,
    Node, Opcode, Region, StackSlot, TrapCode, Type, Value, with_opcodes,
};

macro_rules! translate_opcodes {
    ($($($property:ident)|+: $($name:ident)*;)*) => {
        /// `None` for one that has no twin of ours.
        #[inline]
        fn opcode(op: clif::Opcode) -> Option<Opcode> {
            match op {
                $($(clif::Opcode::$name => Some(Opcode::$name),)*)*
                _ => None,
            }
        }
    };
}
with_opcodes!(translate_opcodes);

/// Our variant that has the name of Cranelift's.
macro_rules! same_name {
    ($value:expr, $theirs:ty => $ours:ty: $($name:ident)*) => {
        match $value {
            $(<$theirs>::$name => <$ours>::$name,)*
        }
    };
}

pub(super) fn trap_code(code: clif::TrapCode) -> TrapCode {
    TrapCode(code.as_raw())
}

impl Importer<'_, '_> {
    /// `ty` is the type of its first result. `None` if it does nothing.
    #[inline]
    pub(super) fn decode(&mut self, inst: clif::Inst, ty: Type) -> Verdict<Option<Node>> {
        let dfg = &self.source.dfg;
        let data = &dfg.insts[inst];
        let lacks = || format!("the opcode `{}`", data.opcode());
        let ours = |op| opcode(op).ok_or_else(lacks);
        let node = match *data {
            Data::UnaryImm { imm, .. } => {
                Node::Int { value: Extension::Sign.apply(ty.bits(), imm.bits()) }
            }
            Data::UnaryIeee16 { imm, .. } => Node::Float { bits: imm.bits().into() },
            Data::UnaryIeee32 { imm, .. } => Node::Float { bits: imm.bits().into() },
            Data::UnaryIeee64 { imm, .. } => Node::Float { bits: imm.bits() as i64 },
            Data::UnaryConst { constant_handle, .. } => {
                let constant = self.pool(dfg.constants.get(constant_handle), ty.bytes());
                if ty.is_vector() { Node::Vconst { constant } } else { Node::Quad { constant } }
            }
            Data::StackAddr { stack_slot, offset, .. } => {
                Node::StackAddr { slot: StackSlot::new(stack_slot.index()), offset: offset.into() }
            }
            Data::FuncAddr { func_ref, .. } => {
                let symbol = self.declarations.function(func_ref);
                let symbol = self.declarations.symbol(&mut self.ed, symbol);
                Node::Symbol { op: Opcode::FuncAddr, symbol }
            }
            Data::UnaryGlobalValue { opcode, global_value } => {
                let (op, symbol) = (ours(opcode)?, self.declarations.global(global_value));
                let symbol = symbol.ok_or_else(|| format!("this form of `{op}`"))?;
                Node::Symbol { op, symbol: self.declarations.symbol(&mut self.ed, symbol) }
            }

            Data::NullAry { opcode: clif::Opcode::Nop } => return Ok(None),
            Data::NullAry { opcode } => Node::Nullary { op: ours(opcode)? },
            Data::Unary { opcode, arg } => Node::Unary { op: ours(opcode)?, x: self.value(arg) },
            Data::Binary { opcode, args: [x, y] } => {
                Node::Binary { op: ours(opcode)?, x: self.value(x), y: self.value(y) }
            }
            Data::Ternary { opcode, args } => {
                let [x, y, z] = args.map(|arg| self.value(arg));
                Node::Ternary { op: ours(opcode)?, x, y, z }
            }
            Data::IntCompare { cond, args: [x, y], .. } => {
                let cc = same_name!(cond, condcodes::IntCC => IntCC: Equal NotEqual
                    SignedLessThan SignedLessThanOrEqual SignedGreaterThan SignedGreaterThanOrEqual
                    UnsignedLessThan UnsignedLessThanOrEqual UnsignedGreaterThan
                    UnsignedGreaterThanOrEqual);
                Node::Icmp { cc, x: self.value(x), y: self.value(y) }
            }
            Data::FloatCompare { cond, args: [x, y], .. } => {
                let cc = same_name!(cond, condcodes::FloatCC => FloatCC: Ordered Unordered Equal
                    NotEqual OrderedNotEqual UnorderedOrEqual LessThan LessThanOrEqual GreaterThan
                    GreaterThanOrEqual UnorderedOrLessThan UnorderedOrLessThanOrEqual
                    UnorderedOrGreaterThan UnorderedOrGreaterThanOrEqual);
                Node::Fcmp { cc, x: self.value(x), y: self.value(y) }
            }
            Data::IntAddTrap { opcode: clif::Opcode::UaddOverflowTrap, args: [x, y], code } => {
                Node::AddOrTrap { x: self.value(x), y: self.value(y), code: trap_code(code) }
            }
            Data::IntAddTrap { opcode, code, .. } if differences::is_poll(opcode) => {
                let callee = self.declarations.poll(&mut self.ed, trap_code(code));
                let mut operands = self.operands(inst);
                self.site(inst, callee, &mut operands)?;
                Node::Call { op: Opcode::InterruptPoll, callee, args: self.ed.make_list(operands) }
            }
            Data::CondTrap { opcode, arg, code } => {
                Node::CondTrap { op: ours(opcode)?, x: self.value(arg), code: trap_code(code) }
            }
            Data::Shuffle { args: [x, y], imm, .. } => {
                let mask = self.pool(&dfg.immediates[imm], 16);
                Node::Shuffle { x: self.value(x), y: self.value(y), mask }
            }
            Data::BinaryImm8 { opcode: clif::Opcode::Extractlane, arg, imm } => {
                Node::ExtractLane { x: self.value(arg), lane: imm.into() }
            }
            Data::TernaryImm8 { args: [x, y], imm, .. } => {
                Node::InsertLane { x: self.value(x), y: self.value(y), lane: imm.into() }
            }
            Data::LoadNoOffset { opcode: clif::Opcode::Bitcast, arg, flags } => {
                let x = self.value(arg);
                let regroups = self.ed.ty(x).lane_count() != ty.lane_count();
                match self.order(flags) {
                    Endianness::Big if regroups => Node::BigCast { x },
                    _ => Node::Unary { op: Opcode::Bitcast, x },
                }
            }

            Data::Load { opcode, arg, flags, offset } => {
                let (ext, size) = loaded(opcode, ty).ok_or_else(lacks)?;
                // `uload16.i16` passes the verifier, and is a plain load.
                let ext = if size == ty { Extension::None } else { ext };
                let (order, access) = (self.order(flags), self.access(arg, offset, size, flags));
                if size.is_vector() && ext != Extension::None {
                    Node::LoadLanes { order, ext, access }
                } else {
                    Node::Load { order, ext, access }
                }
            }
            Data::Store { opcode, args: [x, addr], flags, offset } => {
                let x = self.value(x);
                let size = match opcode {
                    clif::Opcode::Store => self.ed.ty(x),
                    clif::Opcode::Istore8 => I8,
                    clif::Opcode::Istore16 => I16,
                    clif::Opcode::Istore32 => I32,
                    _ => return Err(lacks()),
                };
                let access = self.access(addr, offset, size, flags);
                Node::Store { order: self.order(flags), x, access }
            }
            Data::LoadNoOffset { opcode: clif::Opcode::AtomicLoad, arg, flags } => {
                Node::AtomicLoad { access: self.access(arg, 0, ty, flags) }
            }
            Data::StoreNoOffset { opcode: clif::Opcode::AtomicStore, args: [x, addr], flags } => {
                let x = self.value(x);
                Node::AtomicStore { x, access: self.access(addr, 0, self.ed.ty(x), flags) }
            }
            Data::AtomicRmw { op, args: [addr, x], flags, .. } => {
                let op = same_name!(op, clif::AtomicRmwOp => AtomicRmwOp:
                    Add Sub And Nand Or Xor Xchg Umin Umax Smin Smax);
                Node::AtomicRmw { op, x: self.value(x), access: self.access(addr, 0, ty, flags) }
            }
            Data::AtomicCas { args: [addr, expected, x], flags, .. } => {
                let (order, access) = (self.order(flags), self.access(addr, 0, ty, flags));
                Node::AtomicCas { order, expected: self.value(expected), x: self.value(x), access }
            }

            Data::Call { opcode, func_ref, .. } => {
                let signature = dfg.ext_funcs[func_ref].signature;
                self.call(inst, ours(opcode)?, signature, Some(func_ref))?
            }
            Data::CallIndirect { opcode, sig_ref, .. } => {
                self.call(inst, ours(opcode)?, sig_ref, None)?
            }
            Data::TryCall { func_ref, .. } => {
                let signature = dfg.ext_funcs[func_ref].signature;
                self.call(inst, Opcode::TryCall, signature, Some(func_ref))?
            }
            Data::TryCallIndirect { exception, .. } => {
                let signature = dfg.exception_tables[exception].signature();
                self.call(inst, Opcode::TryCallIndirect, signature, None)?
            }
            Data::ExceptionHandlerAddress { block, imm, .. } => {
                self.handler_address(block, imm.bits())?
            }
            Data::MultiAry { opcode: clif::Opcode::Return, .. } => {
                let args = self.operands(inst);
                Node::Return { args: self.ed.make_list(args) }
            }
            Data::Jump { .. } => Node::Jump,
            Data::Brif { arg, .. } => Node::Brif { x: self.value(arg) },
            Data::BranchTable { arg, table, .. } => {
                let len = dfg.jump_tables[table].as_slice().len() as i64;
                Node::BrTable { x: self.value(arg), len }
            }
            Data::Trap { code, .. } => Node::Trap { code: trap_code(code) },
            _ => return Err(lacks()),
        };
        self.declarations.abi.check_opcode(node.opcode(ty), dfg, inst, self.ed.settings)?;
        Ok(Some(node))
    }

    /// The first `len` bytes.
    fn pool(&mut self, data: &clif::ConstantData, len: u32) -> Constant {
        let bytes = data.iter().take(len as usize).rev();
        self.ed.pool(bytes.fold(0, |number, &byte| number << 8 | Bytes::from(byte)))
    }

    #[inline]
    fn order(&self, flags: clif::MemFlags) -> Endianness {
        match self.source.dfg.mem_flags[flags].explicit_endianness() {
            Some(clif::Endianness::Big) => Endianness::Big,
            _ => Endianness::Little,
        }
    }

    /// `aligned` is a promise that nothing relies on.
    #[inline]
    fn access(
        &self,
        addr: clif::Value,
        offset: impl Into<i32>,
        ty: Type,
        flags: clif::MemFlags,
    ) -> Access {
        let data = self.source.dfg.mem_flags[flags];
        let mut flags = MemFlags::default().with_readonly(data.readonly());
        flags.trap = data.trap_code().map(trap_code);
        flags.region = data.alias_region().and_then(|region| Region::new(region.index()));
        let flags =
            flags.with_can_move(data.can_move()).with_volatile(differences::is_volatile(data));
        Access { addr: self.value(addr), offset: offset.into(), ty, flags }
    }

    fn operands(&self, inst: clif::Inst) -> SmallVec<[Value; 8]> {
        self.source.dfg.inst_args(inst).iter().map(|&arg| self.value(arg)).collect()
    }

    fn call(
        &mut self,
        inst: clif::Inst,
        op: Opcode,
        signature: clif::SigRef,
        function: Option<clif::FuncRef>,
    ) -> Verdict<Node> {
        let callee = self.declarations.callee(&mut self.ed, signature, function)?;
        if matches!(op, Opcode::ReturnCall | Opcode::ReturnCallIndirect) {
            self.declarations.abi.check_tail_call(self.ed.signature_of(callee))?;
        }
        let mut operands = self.operands(inst);
        self.site(inst, callee, &mut operands)?;
        self.ed.has_tagged_calls |= self.source.debug_tags.has(inst);
        Ok(Node::Call { op, callee, args: self.ed.make_list(operands) })
    }
}

/// How a load with a result of this type extends, and the type of its bytes.
#[inline]
fn loaded(op: clif::Opcode, ty: Type) -> Option<(Extension, Type)> {
    use Extension::{Sign, Zero};
    use clif::Opcode::*;
    Some(match op {
        Load => (Extension::None, ty),
        Uload8 => (Zero, I8),
        Sload8 => (Sign, I8),
        Uload16 => (Zero, I16),
        Sload16 => (Sign, I16),
        Uload32 => (Zero, I32),
        Sload32 => (Sign, I32),
        Uload8x8 => (Zero, I8X8),
        Sload8x8 => (Sign, I8X8),
        Uload16x4 => (Zero, I16X4),
        Sload16x4 => (Sign, I16X4),
        Uload32x2 => (Zero, I32X2),
        Sload32x2 => (Sign, I32X2),
        _ => return None,
    })
}
