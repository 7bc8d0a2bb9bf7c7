//! Says what a call must do, or that CLIF leaves it open.
//!
//! Cranelift's interpreter evaluates each operation. Memory and calls are modelled here, because it
//! knows only its own stack.

mod faults;
mod nans;
mod runtime;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::types::{I8, I8X8, I16, I16X4, I32, I32X2};
use cranelift_codegen::ir::{
    ArgumentPurpose, AtomicRmwOp, Endianness, FuncRef, Function, GlobalValue, GlobalValueData,
    Inst, InstructionData, Opcode, StackSlot, StackSlotData, TrapCode, Type, Value,
};
use cranelift_interpreter::instruction::DfgInstructionContext;
use cranelift_interpreter::interpreter::InterpreterState;
use cranelift_interpreter::state::State;
use cranelift_interpreter::step::{ControlFlow, CraneliftTrap, step};
use extfold_harness::{DATA_ADDRESS, Exit, Outcome, Routine, catch_panic};

use crate::case::{DATA, Hint};
use nans::is_nan;
pub use nans::{Nans, infinity, is_arithmetic, is_computed_nan};

/// How many instructions one call may run, beyond running each of the main function's twice.
const FUEL: u32 = 8000;

/// This far from the data buffer, the harness maps nothing else.
const UNMAPPED_REACH: u64 = 48 << 30;

/// Where the model puts stack slots, and how far apart.
const STACK_ADDRESS: u64 = 0x7000_0000_0000;
const SLOT_SPACING: u64 = 1 << 30;

/// What a call must do.
#[derive(Clone)]
pub struct Expected {
    pub exit: Exit,
    /// As in an [`Outcome`].
    pub writes: Vec<(u64, u64)>,
    /// The offsets of the words of the data that it reads or writes.
    pub touched: BTreeSet<u64>,
    /// Whether it may instead trap on entry: a function that makes no call need not check its limit.
    may_overflow: bool,
}

impl From<&Outcome> for Expected {
    fn from(outcome: &Outcome) -> Self {
        Self {
            exit: outcome.exit.clone(),
            writes: outcome.writes.clone(),
            touched: BTreeSet::new(),
            may_overflow: false,
        }
    }
}

impl Expected {
    pub fn allows(&self, outcome: &Outcome) -> bool {
        let same = |(expected, actual): (&DataValue, &DataValue)| {
            if is_computed_nan(expected) { is_nan(actual) } else { expected.bitwise_eq(actual) }
        };
        if self.may_overflow && matches!(outcome.exit, Exit::Trapped(TrapCode::STACK_OVERFLOW)) {
            return outcome.writes.is_empty();
        }
        self.writes == outcome.writes
            && match (&self.exit, &outcome.exit) {
                (Exit::Returned(expected), Exit::Returned(actual)) => {
                    expected.iter().zip(actual).all(same)
                }
                (Exit::Trapped(expected), Exit::Trapped(actual)) => expected == actual,
                _ => false,
            }
    }
}

/// What a call shows about the main function: above all, the promises that it would break.
#[derive(Default)]
pub struct Trace {
    pub wrapped: HashSet<Hint>,
    /// The access that left the mapped memory, and its address.
    pub stray: Option<(Inst, u64)>,
    pub misaligned: HashSet<Inst>,
    /// The loads of words that the call writes at some time.
    pub volatile: HashSet<Inst>,
    /// The address of each byte that an access reaches or tries to.
    pub bytes: BTreeSet<(Inst, u64)>,
    /// The last value of each SSA value that was defined, by its number.
    pub values: Vec<Option<DataValue>>,
}

/// The expected outcome of calling the first function, or why there is none.
pub fn interpret(
    functions: &[Function],
    args: &[DataValue],
    nans: Nans,
) -> (Result<Expected, String>, Trace) {
    let fuel = FUEL + 2 * functions[0].dfg.num_insts() as u32;
    let mut machine = Machine { functions, fuel, nans, ..Machine::default() };
    let limit = functions[0].stack_limit.map(|global| machine.global(global, args));
    let overflows = limit.is_some_and(|limit| limit > u64::MAX >> 8);
    let end = catch_panic(|| machine.call(0, args.to_vec()));
    let Machine { mut trace, written, reads, has_called, .. } = machine;
    let changed = reads.iter().filter(|(_, word)| written.contains_key(word));
    trace.volatile = changed.filter_map(|&(inst, _)| inst).collect();

    let dfg = &functions[0].dfg;
    let readonly = |&inst: &Inst| {
        dfg.insts[inst].memflags().is_some_and(|flags| dfg.mem_flags[flags].readonly())
    };
    let exit = match end {
        _ if trace.volatile.iter().any(readonly) => Err("it changes read-only memory".into()),
        Ok(Ok(results)) => Ok(Exit::Returned(results)),
        Ok(Err(Stop::Trap(code))) => Ok(Exit::Trapped(code)),
        Ok(Err(Stop::Thrown { .. })) => Err("an exception is not caught".into()),
        Ok(Err(Stop::Undefined(why))) => Err(why),
        Err(panic) => Err(format!("the interpreter {panic}")),
    };
    let writes = written.iter().filter_map(|(&word, &value)| Some((data_offset(word)?, value)));
    let writes = writes.filter(|&(offset, value)| value != initial_word(offset)).collect();
    let (exit, writes) = match exit {
        Ok(_) if overflows && has_called => (Ok(Exit::Trapped(TrapCode::STACK_OVERFLOW)), vec![]),
        _ => (exit, writes),
    };
    let touched = reads.iter().map(|(_, word)| word).chain(written.keys());
    let touched = touched.filter_map(|&word| data_offset(word)).collect();
    (exit.map(|exit| Expected { exit, writes, touched, may_overflow: overflows }), trace)
}

pub fn initial_word(offset: u64) -> u64 {
    u64::from_le_bytes(*DATA[offset as usize..].first_chunk().expect("the data is whole words"))
}

/// The type that a load or store has in memory.
pub fn accessed_type(func: &Function, inst: Inst) -> Type {
    match func.dfg.insts[inst].opcode() {
        Opcode::Uload8 | Opcode::Sload8 | Opcode::Istore8 => I8,
        Opcode::Uload16 | Opcode::Sload16 | Opcode::Istore16 => I16,
        Opcode::Uload32 | Opcode::Sload32 | Opcode::Istore32 => I32,
        Opcode::Uload8x8 | Opcode::Sload8x8 => I8X8,
        Opcode::Uload16x4 | Opcode::Sload16x4 => I16X4,
        Opcode::Uload32x2 | Opcode::Sload32x2 => I32X2,
        _ => func.dfg.ctrl_typevar(inst),
    }
}

/// The bits that an access moves, as they are on its other side.
fn reordered(func: &Function, inst: Inst, bits: u128) -> u128 {
    let flags = func.dfg.insts[inst].memflags_data(&func.dfg).expect("it is an access");
    match flags.endianness(Endianness::Little) {
        Endianness::Little => bits,
        Endianness::Big => bits.swap_bytes() >> (128 - accessed_type(func, inst).bits()),
    }
}

/// The bits of a value, zero-extended.
pub fn bits(value: &DataValue) -> u128 {
    let mut bytes = [0; 16];
    value.write_to_slice_le(&mut bytes);
    u128::from_le_bytes(bytes)
}

pub fn from_bits(bits: u128, ty: Type) -> DataValue {
    DataValue::read_from_slice_le(&bits.to_le_bytes(), ty)
}

/// The low `width` bits, extended.
pub fn extend(bits: u128, width: u32, signed: bool) -> i128 {
    let (top, shift) = (bits << (128 - width), 128 - width);
    if signed { top as i128 >> shift } else { (top >> shift) as i128 }
}

/// Each lane of a vector of the type, extended to twice its width.
fn widen(vector: u128, ty: Type, signed: bool) -> u128 {
    let width = ty.lane_bits();
    (0..ty.lane_count()).rev().fold(0, |lanes, lane| {
        let wide = extend(vector >> (lane * width), width, signed) as u128;
        lanes << (2 * width) | extend(wide, 2 * width, false) as u128
    })
}

pub fn data_offset(address: u64) -> Option<u64> {
    address.checked_sub(DATA_ADDRESS).filter(|&offset| offset < DATA.len() as u64)
}

/// What an `atomic_rmw` leaves in memory, with garbage above the type.
fn updated(op: AtomicRmwOp, ty: Type, old: u128, x: u128) -> u128 {
    let signed = |bits: &u128| extend(*bits, ty.bits(), true);
    match op {
        AtomicRmwOp::Add => old.wrapping_add(x),
        AtomicRmwOp::Sub => old.wrapping_sub(x),
        AtomicRmwOp::And => old & x,
        AtomicRmwOp::Nand => !(old & x),
        AtomicRmwOp::Or => old | x,
        AtomicRmwOp::Xor => old ^ x,
        AtomicRmwOp::Xchg => x,
        AtomicRmwOp::Umin => old.min(x),
        AtomicRmwOp::Umax => old.max(x),
        AtomicRmwOp::Smin => std::cmp::min_by_key(old, x, signed),
        AtomicRmwOp::Smax => std::cmp::max_by_key(old, x, signed),
    }
}

fn slot_address(frame: u64, slot: StackSlot) -> u64 {
    STACK_ADDRESS + (frame << 40) + u64::from(slot.as_u32()) * SLOT_SPACING
}

enum Stop {
    Trap(TrapCode),
    Thrown { tag: u64, payloads: Vec<DataValue> },
    Undefined(String),
}

fn undefined<T>(why: &str) -> Result<T, Stop> {
    Err(Stop::Undefined(why.into()))
}

#[derive(Default)]
struct Machine<'a> {
    functions: &'a [Function],
    state: InterpreterState<'a>,
    fuel: u32,
    nans: Nans,
    /// Whether the main function made a call that needs a frame.
    has_called: bool,
    /// The words that were stored to, by address.
    written: BTreeMap<u64, u64>,
    /// The words that were loaded, each with its load if that is in the main function.
    reads: Vec<(Option<Inst>, u64)>,
    /// Each stack slot whose address was taken, by that address.
    slots: HashMap<u64, &'a StackSlotData>,
    /// The bytes of stack slots that have been written.
    initialized: HashSet<u64>,
    frames: u64,
    /// What the stack maps of the calls in progress name: each with its call, address and size.
    roots: Vec<(Inst, u64, u64)>,
    trace: Trace,
}

impl<'a> Machine<'a> {
    fn call(&mut self, index: usize, args: Vec<DataValue>) -> Result<Vec<DataValue>, Stop> {
        let func = &self.functions[index];
        self.state.push_frame(func);
        let results = self.run(func, args);
        if index == 0 {
            self.trace.values = self.state.current_frame_mut().entries_mut().to_vec();
        }
        self.state.pop_frame();
        results
    }

    fn run(
        &mut self,
        func: &'a Function,
        mut args: Vec<DataValue>,
    ) -> Result<Vec<DataValue>, Stop> {
        self.frames += 1;
        let frame = self.frames;
        let mut block = func.layout.entry_block().expect("a function has blocks");
        loop {
            self.state
                .current_frame_mut()
                .set_all(func.dfg.block_params(block), std::mem::take(&mut args));
            for inst in func.layout.block_insts(block) {
                let Some(fuel) = self.fuel.checked_sub(1) else {
                    return undefined("it runs too long");
                };
                self.fuel = fuel;
                match self.step(func, frame, inst)? {
                    ControlFlow::Continue => {}
                    ControlFlow::Assign(values) => {
                        for (&result, value) in func.dfg.inst_results(inst).iter().zip(values) {
                            self.state.current_frame_mut().set(result, value);
                        }
                    }
                    ControlFlow::ContinueAt(next, values) => {
                        (block, args) = (next, values.into_vec())
                    }
                    ControlFlow::Return(values) => return Ok(values.into_vec()),
                    ControlFlow::Trap(CraneliftTrap::User(code)) => return Err(Stop::Trap(code)),
                    other => return undefined(&format!("the interpreter ends in {other:?}")),
                }
            }
        }
    }

    /// A global value of the main function, which is its `vmctx` or is loaded through that.
    fn global(&mut self, global: GlobalValue, args: &[DataValue]) -> u64 {
        let func = &self.functions[0];
        if let GlobalValueData::Load { base, offset, .. } = func.global_values[global] {
            let address = self.global(base, args).wrapping_add_signed(offset.into());
            self.reads.push((None, address));
            return self.word(address);
        }
        let vmctx = func.signature.special_param_index(ArgumentPurpose::VMContext);
        bits(&args[vmctx.expect("the function verifies")]) as u64
    }

    fn get(&self, value: Value) -> &DataValue {
        self.state.current_frame().get(value)
    }

    fn in_main(&self) -> bool {
        self.state.frame_stack.len() == 1
    }

    /// In the model, the address of a function is its index.
    fn function_index(&self, func: &Function, callee: FuncRef) -> usize {
        let name = func.dfg.ext_funcs[callee].name.display(None).to_string();
        self.functions.iter().take_while(|each| each.name.to_string() != name).count()
    }

    fn step(
        &mut self,
        func: &'a Function,
        frame: u64,
        inst: Inst,
    ) -> Result<ControlFlow<'a>, Stop> {
        use Opcode::*;
        let (data, args) = (&func.dfg.insts[inst], func.dfg.inst_args(inst));
        let op = data.opcode();
        let exposed = match op {
            Store | Bitcast => &args[..1],
            Fcopysign => &args[1..],
            Splat | ScalarToVector | Insertlane => args,
            Bitselect | Band | Bor | Bxor | Bnot => args,
            _ => &[],
        };
        if exposed.iter().any(|&arg| is_computed_nan(self.get(arg))) {
            return undefined("it reads the bits of a computed NaN");
        }
        if matches!(op, Iadd | Isub | Imul | Ishl) && self.in_main() {
            self.note_wraps(func, inst);
        }

        let ty = func.dfg.ctrl_typevar(inst);
        let one = |bits| Ok(ControlFlow::Assign([from_bits(bits, ty)].into()));
        match *data {
            InstructionData::Load { arg, offset, .. } => {
                let address = self.address(func, inst, arg, offset.into())?;
                let accessed = accessed_type(func, inst);
                let loaded =
                    reordered(func, inst, self.load(inst, address, accessed.bytes().into())?);
                let wide = func.dfg.value_type(func.dfg.first_result(inst));
                if accessed.is_vector() && accessed != wide {
                    let signed = matches!(op, Sload8x8 | Sload16x4 | Sload32x2);
                    let lanes = from_bits(widen(loaded, accessed, signed), wide);
                    return Ok(ControlFlow::Assign([lanes].into()));
                }
                one(extend(loaded, accessed.bits(), matches!(op, Sload8 | Sload16 | Sload32))
                    as u128)
            }
            InstructionData::Store { args: [value, arg], offset, .. } => {
                let address = self.address(func, inst, arg, offset.into())?;
                self.store(
                    address,
                    accessed_type(func, inst).bytes().into(),
                    reordered(func, inst, bits(self.get(value))),
                );
                Ok(ControlFlow::Continue)
            }
            _ if matches!(op, AtomicLoad | AtomicStore | AtomicRmw | AtomicCas) => {
                let old = self.atomic(func, inst)?;
                if op == AtomicStore { Ok(ControlFlow::Continue) } else { one(old) }
            }
            InstructionData::StackAddr { stack_slot, offset, .. } => {
                let start = slot_address(frame, stack_slot);
                self.slots.insert(start, &func.sized_stack_slots[stack_slot]);
                one(start.wrapping_add_signed(offset.into()).into())
            }
            InstructionData::FuncAddr { func_ref, .. } => {
                one(self.function_index(func, func_ref) as u128)
            }
            _ if op.is_call() => self.invoke(func, frame, inst),
            _ => self.evaluate(func, inst),
        }
    }

    /// Makes an atomic access, and gives what the memory held.
    fn atomic(&mut self, func: &Function, inst: Inst) -> Result<u128, Stop> {
        let (data, args) = (func.dfg.insts[inst], func.dfg.inst_args(inst));
        let (ty, stores) = (func.dfg.ctrl_typevar(inst), data.opcode() == Opcode::AtomicStore);
        let address = self.address(func, inst, args[usize::from(stores)], 0)?;
        let size = u64::from(ty.bytes());
        if !address.is_multiple_of(size) {
            return undefined("an atomic access is not aligned");
        }
        let old = self.load(inst, address, size)?;
        let arg = |index: usize| bits(self.get(args[index]));
        let new = match data {
            InstructionData::AtomicRmw { op, .. } => Some(updated(op, ty, old, arg(1))),
            InstructionData::AtomicCas { .. } => (old == arg(1)).then(|| arg(2)),
            _ => stores.then(|| arg(0)),
        };
        new.into_iter().for_each(|new| self.store(address, size, new));
        Ok(old)
    }

    fn invoke(&mut self, func: &Function, frame: u64, inst: Inst) -> Result<ControlFlow<'a>, Stop> {
        let (data, outer) = (func.dfg.insts[inst], self.roots.len());
        self.has_called |= self.in_main() && !data.opcode().is_return();
        for root in func.dfg.user_stack_map_entries(inst).into_iter().flatten() {
            let address = slot_address(frame, root.slot) + u64::from(root.offset);
            self.roots.push((inst, address, root.ty.bytes().into()));
        }
        let end = self.enter_callee(func, inst);
        self.roots.truncate(outer);
        match data.exception_table() {
            Some(table) => self.land(func, &func.dfg.exception_tables[table], end),
            None if data.opcode().is_return() => Ok(ControlFlow::Return(end?.into())),
            None => Ok(ControlFlow::Assign(end?.into())),
        }
    }

    fn enter_callee(&mut self, func: &Function, call: Inst) -> Result<Vec<DataValue>, Stop> {
        let mut args = self.state.current_frame().get_all(func.dfg.inst_args(call));
        let callee = match func.dfg.insts[call] {
            InstructionData::Call { func_ref, .. } | InstructionData::TryCall { func_ref, .. } => {
                match Routine::named(&func.dfg.ext_funcs[func_ref].name.display(None).to_string()) {
                    Some(routine) => return self.routine(routine, args),
                    None => self.function_index(func, func_ref),
                }
            }
            _ => bits(&args.remove(0)) as usize,
        };
        if callee == 0 || callee >= self.functions.len() {
            return undefined("it calls a wild address");
        }
        self.call(callee, args)
    }

    fn evaluate(&mut self, func: &'a Function, inst: Inst) -> Result<ControlFlow<'a>, Stop> {
        let (op, args) = (func.dfg.insts[inst].opcode(), func.dfg.inst_args(inst));
        let ty = func.dfg.inst_results(inst).first().map(|&result| func.dfg.value_type(result));
        if let (Some(ty), Some(&first)) = (ty, args.first()) {
            let args = Vec::from_iter(args.iter().map(|&arg| bits(self.get(arg))));
            if let Some(result) = faults::corrected(op, ty, func.dfg.value_type(first), &args) {
                return Ok(ControlFlow::Assign([from_bits(result, ty)].into()));
            }
        }
        let mut flow = step(&mut self.state, DfgInstructionContext::new(inst, &func.dfg)).map_err(
            |error| Stop::Undefined(format!("the interpreter fails on `{op}`: {error}")),
        )?;
        if let (ControlFlow::Assign(values), Some(ty)) = (&mut flow, ty)
            && is_arithmetic(op)
        {
            values[0] = self.nans.settle(&values[0], ty);
        }
        Ok(flow)
    }

    fn note_wraps(&mut self, func: &Function, inst: Inst) {
        let (result, args) = (func.dfg.first_result(inst), func.dfg.inst_args(inst));
        let (ty, x, y) =
            (func.dfg.value_type(result), bits(self.get(args[0])), bits(self.get(args[1])));
        for signed in [false, true] {
            let read = |bits| extend(bits, ty.bits(), signed);
            let exact = match func.dfg.insts[inst].opcode() {
                _ if !ty.is_int() || ty.bits() > 64 => None,
                Opcode::Iadd => Some(read(x) + read(y)),
                Opcode::Isub => Some(read(x) - read(y)),
                Opcode::Imul => read(x).checked_mul(read(y)),
                _ => read(x).checked_mul(1 << (y % u128::from(ty.bits()))),
            };
            if exact.is_none_or(|exact| read(exact as u128) != exact) {
                self.trace.wrapped.insert(Hint { result, signed });
            }
        }
    }

    /// The address of an access that neither traps nor breaks the promises of its flags.
    fn address(
        &mut self,
        func: &Function,
        inst: Inst,
        base: Value,
        offset: i64,
    ) -> Result<u64, Stop> {
        let flags = func.dfg.mem_flags[func.dfg.insts[inst].memflags().expect("it is an access")];
        let address = (bits(self.get(base)) as u64).wrapping_add_signed(offset);
        let size = u64::from(accessed_type(func, inst).bytes());
        if self.in_main() {
            self.trace.bytes.extend((0..size).map(|at| (inst, address.wrapping_add(at))));
        }
        // The model's slots are more aligned than they ask to be.
        let is_loose = self.slot_at(address).is_some_and(|slot| 1 << slot.align_shift < size);
        if is_loose || !address.is_multiple_of(size) {
            if flags.aligned() {
                return undefined("an aligned access is not");
            }
            self.trace.misaligned.extend(self.in_main().then_some(inst));
        }
        let mapped = [address, address.wrapping_add(size - 1)]
            .map(|byte| data_offset(byte).is_some() || self.slot_at(byte).is_some());
        if mapped == [true; 2] {
            return Ok(address);
        }
        self.trace.stray = self.in_main().then_some((inst, address));
        if mapped != [false; 2] && func.dfg.insts[inst].opcode().can_store() {
            return undefined("a store faults halfway");
        }
        match flags.trap_code() {
            Some(code) if address.abs_diff(DATA_ADDRESS) < UNMAPPED_REACH || address < 4096 => {
                Err(Stop::Trap(code))
            }
            Some(_) => undefined("it accesses a wild address"),
            None => undefined("a `notrap` access faults"),
        }
    }

    fn slot_at(&self, address: u64) -> Option<&StackSlotData> {
        let offset = address % SLOT_SPACING;
        self.slots.get(&(address - offset)).copied().filter(|slot| offset < slot.size.into())
    }

    fn load(&mut self, inst: Inst, address: u64, size: u64) -> Result<u128, Stop> {
        let mut bits = 0;
        for byte in (address..address + size).rev() {
            if data_offset(byte).is_none() && !self.initialized.contains(&byte) {
                return undefined("it reads a stack slot before writing it");
            }
            let read = (self.in_main().then_some(inst), byte & !7);
            if self.reads.last() != Some(&read) {
                self.reads.push(read);
            }
            bits = bits << 8 | u128::from(self.word(byte & !7).to_le_bytes()[byte as usize % 8]);
        }
        Ok(bits)
    }

    fn store(&mut self, address: u64, size: u64, bits: u128) {
        for (byte, value) in (address..address + size).zip(bits.to_le_bytes()) {
            let mut word = self.word(byte & !7).to_le_bytes();
            word[byte as usize % 8] = value;
            self.written.insert(byte & !7, u64::from_le_bytes(word));
            if data_offset(byte).is_none() {
                self.initialized.insert(byte);
            }
        }
    }

    fn word(&self, address: u64) -> u64 {
        let initial = || data_offset(address).map_or(0, initial_word);
        self.written.get(&address).copied().unwrap_or_else(initial)
    }
}
