//! The caller and the callee of a test, in CLIF.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{
    AbiParam, ArgumentExtension, Function, InstBuilder, MemFlagsData, Signature, StackSlotData,
    StackSlotKind, Value,
};
use cranelift_codegen::isa::CallConv;
use extfold_harness::DATA_ADDRESS;

use crate::signature::{Row, Test, is_narrow, is_signed};

/// `void caller(callee)`. `relay` is the address of the test's relay, if it has one.
pub fn caller(test: &Test, reads_whole: bool, relay: Option<u64>) -> Function {
    let mut own = Signature::new(CallConv::SystemV);
    own.params.push(AbiParam::new(I64));
    build(own, test, |at, params| {
        let kept = send(at, Row::CallerKeeps, &test.caller_keeps);
        let (signature, callee, args) = match test.relay.as_ref().zip(relay) {
            Some((unread, address)) => {
                let mut args = send(at, Row::Arguments, unread);
                args.push(params[0]);
                (
                    relay_signature(test, unread, reads_whole),
                    at.ins().iconst(I64, address as i64),
                    args,
                )
            }
            None => {
                let args = send(at, Row::Arguments, &test.signature.params);
                (as_called(test, reads_whole), params[0], args)
            }
        };
        let signature = at.func.import_signature(signature);
        let call = at.ins().call_indirect(signature, callee, &args);
        let results = at.func.dfg.inst_results(call).to_vec();
        receive(at, Row::Results, &test.signature.returns, &results);
        receive(at, Row::CallerKeeps, &test.caller_keeps, &kept);
        at.ins().return_(&[]);
    })
}

fn as_called(test: &Test, reads_whole: bool) -> Signature {
    let mut signature = test.signature.clone();
    widen(&mut signature.returns, reads_whole);
    signature
}

fn relay_signature(test: &Test, unread: &[AbiParam], reads_whole: bool) -> Signature {
    Signature { params: [unread, &[AbiParam::new(I64)]].concat(), ..as_called(test, reads_whole) }
}

/// Makes the test's call as a tail call, to the address in its last parameter.
pub fn relay(test: &Test, reads_whole: bool) -> Option<Function> {
    Some(build(relay_signature(test, test.relay.as_ref()?, reads_whole), test, |at, params| {
        let args = send(at, Row::Arguments, &test.signature.params);
        let signature = at.func.import_signature(as_called(test, reads_whole));
        at.ins().return_call_indirect(signature, params[params.len() - 1], &args);
    }))
}

pub fn callee(test: &Test, reads_whole: bool) -> Function {
    let mut own = test.signature.clone();
    widen(&mut own.params, reads_whole);
    build(own, test, |at, params| {
        let kept = send(at, Row::CalleeKeeps, &test.callee_keeps);
        if test.unwinds {
            let hook = send(at, Row::Hook, &[AbiParam::new(I64)]);
            let signature = at.func.import_signature(Signature::new(CallConv::SystemV));
            at.ins().call_indirect(signature, hook[0], &[]);
        }
        receive(at, Row::Arguments, &test.signature.params, params);
        receive(at, Row::CalleeKeeps, &test.callee_keeps, &kept);
        let results = send(at, Row::Results, &test.signature.returns);
        at.ins().return_(&results);
    })
}

/// The function without its slot's alignment, and with a call under `winch`, which makes it fall
/// back.
pub fn falling_back(mut func: Function) -> Function {
    func.sized_stack_slots.values_mut().for_each(|slot| slot.align_shift = 3);
    let signature = func.import_signature(Signature::new(CallConv::Winch));
    let entry = func.layout.entry_block().unwrap();
    let mut at = FuncCursor::new(&mut func).at_first_insertion_point(entry);
    let callee = at.ins().iconst(I64, 0);
    at.ins().call_indirect(signature, callee, &[]);
    func
}

fn widen(params: &mut [AbiParam], reads_whole: bool) {
    for param in
        params.iter_mut().filter(|param| reads_whole && param.extension != ArgumentExtension::None)
    {
        *param = AbiParam::new(I64);
    }
}

fn build(
    signature: Signature,
    test: &Test,
    body: impl FnOnce(&mut FuncCursor, &[Value]),
) -> Function {
    let mut func = Function::new();
    let entry = func.dfg.make_block();
    let params = Vec::from_iter(
        signature.params.iter().map(|param| func.dfg.append_block_param(entry, param.value_type)),
    );
    func.signature = signature;
    let mut at = FuncCursor::new(&mut func);
    at.insert_block(entry);
    if test.slot_bytes > 0 {
        // Writing both ends of the slot harms whatever wrongly overlaps it.
        let slot = at.func.create_sized_stack_slot(StackSlotData::new(
            StackSlotKind::ExplicitSlot,
            test.slot_bytes,
            test.slot_alignment,
        ));
        for offset in [0, test.slot_bytes as i32 - 8] {
            let address = at.ins().stack_addr(I64, slot, offset);
            at.ins().store(MemFlagsData::new(), address, address, 0);
        }
    }
    body(&mut at, &params);
    func
}

/// Loads values. A narrow one keeps the rest of its slot in its register, unless that is optimized.
fn send(at: &mut FuncCursor, row: Row, params: &[AbiParam]) -> Vec<Value> {
    let data = at.ins().iconst(I64, DATA_ADDRESS as i64);
    let load = |(slot, param): (usize, &AbiParam)| {
        let ty = param.value_type;
        let value = at.ins().load(
            if is_narrow(ty) { I64 } else { ty },
            MemFlagsData::new(),
            data,
            row.source(slot),
        );
        if is_narrow(ty) { at.ins().ireduce(ty, value) } else { value }
    };
    params.iter().enumerate().map(load).collect()
}

/// Stores values. A narrow one is extended first, unless it came as a whole register.
fn receive(at: &mut FuncCursor, row: Row, params: &[AbiParam], values: &[Value]) {
    let data = at.ins().iconst(I64, DATA_ADDRESS as i64);
    for (slot, (param, &value)) in params.iter().zip(values).enumerate() {
        let value = match is_narrow(at.func.dfg.value_type(value)) {
            true if is_signed(param) => at.ins().sextend(I64, value),
            true => at.ins().uextend(I64, value),
            false => value,
        };
        at.ins().store(MemFlagsData::new(), value, data, row.copy(slot));
    }
}
