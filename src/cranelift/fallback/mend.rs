//! Steers stock Cranelift around the faults that lie only in how an operand arrives.
//!
//! Such an operand is stored to a stack slot of its own and read back, which keeps its value.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::types::{I8, I16, I32};
use cranelift_codegen::ir::{
    AtomicRmwOp, Function, InstBuilder, InstructionData, MemFlagsData, Opcode, StackSlotData,
    StackSlotKind, Type, Value,
};
use cranelift_codegen::isa::TargetIsa;
use target_lexicon::Architecture::{Aarch64, X86_64, X86_64h};

use super::cranelift_codegen;

/// Rewrites a function that is about to fall back.
pub(crate) fn mend_for_stock(isa: &dyn TargetIsa, func: &mut Function) {
    let flags = isa.isa_flags();
    let has = |name| flags.iter().any(|flag| flag.name == name && flag.as_bool() == Some(true));
    let exposed: fn(InstructionData, Type) -> &'static [usize] = match isa.triple().architecture {
        Aarch64(_) if !has("has_lse") => compared_too_wide,
        X86_64 | X86_64h if !has("has_avx") => read_as_aligned,
        _ => return,
    };
    let mut cursor = FuncCursor::new(func);
    while cursor.next_block().is_some() {
        while let Some(inst) = cursor.next_inst() {
            let dfg = &cursor.func.dfg;
            let Some(&last) = dfg.inst_args(inst).last() else { continue };
            for &position in exposed(dfg.insts[inst], dfg.value_type(last)) {
                let operand = cursor.func.dfg.inst_args(inst)[position];
                cursor.set_srcloc(cursor.func.srcloc(inst));
                let copy = through_slot(&mut cursor, isa.pointer_type(), operand);
                cursor.func.dfg.inst_args_mut(inst)[position] = copy;
            }
        }
    }
}

/// The operands that stock's AArch64 exclusive loops compare together with the garbage above them.
fn compared_too_wide(inst: InstructionData, ty: Type) -> &'static [usize] {
    use AtomicRmwOp::{Umax, Umin};
    match (inst, ty) {
        (InstructionData::AtomicCas { .. }, I32)
        | (InstructionData::AtomicRmw { op: Umin | Umax, .. }, I8 | I16) => &[1],
        _ => &[],
    }
}

/// The operands whose load stock sinks into `cmpps` or `cmppd`, which fault unless it is aligned.
fn read_as_aligned(inst: InstructionData, ty: Type) -> &'static [usize] {
    if inst.opcode() == Opcode::Fcmp && ty.is_vector() && ty.bits() == 128 { &[0, 1] } else { &[] }
}

/// An integer comes back by an atomic load, which extends by zeros and which no optimizer removes.
/// A vector's load is aligned. If it is removed, the vector has a second use in the store, and a
/// load with two uses is not sunk.
fn through_slot(cursor: &mut FuncCursor, pointer: Type, value: Value) -> Value {
    let ty = cursor.func.dfg.value_type(value);
    let slot =
        StackSlotData::new(StackSlotKind::ExplicitSlot, ty.bytes(), ty.bytes().ilog2() as u8);
    let slot = cursor.func.create_sized_stack_slot(slot);
    let address = cursor.ins().stack_addr(pointer, slot, 0);
    cursor.ins().store(MemFlagsData::trusted(), value, address, 0);
    if ty.is_int() {
        cursor.ins().atomic_load(ty, MemFlagsData::trusted(), address)
    } else {
        cursor.ins().load(ty, MemFlagsData::trusted(), address, 0)
    }
}
