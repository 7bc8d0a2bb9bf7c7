//! `interrupt_poll`. The reader has none, so `uadd_overflow_trap`, of the same format, stands for it.

use extfold_harness::{Arch, Listing};

use super::MINOR;
use super::carry::{Compile, TARGETS, code, isa, ours, parse, run, stock};
use super::this::cranelift_codegen::CompiledCode;
use super::this::cranelift_codegen::ir::{
    Function, Inst, InstructionData, Opcode, StackSlot, UserStackMapEntry, types,
};

/// Each gets a stack map if the function has a slot.
fn with_polls(func: &Function) -> Function {
    let mut func = func.clone();
    for inst in (0..func.dfg.num_insts() as u32).map(Inst::from_u32) {
        if let InstructionData::IntAddTrap { opcode, .. } = &mut func.dfg.insts[inst] {
            *opcode = Opcode::InterruptPoll;
            if !func.sized_stack_slots.is_empty() {
                let entry =
                    UserStackMapEntry { ty: types::I32, slot: StackSlot::from_u32(0), offset: 4 };
                func.dfg.append_user_stack_map_entry(inst, entry);
            }
        }
    }
    func
}

const POLLS: &str = "function %f(i64, i64) -> i64 tail {
block0(v0: i64, v1: i64):
    v2 = load.i64 notrap v0
    v3 = uadd_overflow_trap v1, v0, user7
    v4 = uadd_overflow_trap v1, v0, user7
    v5 = load.i64 notrap v0
    v6 = isub v2, v5
    v7 = iadd v6, v4
    v8 = isub v7, v0
    return v8
}";

#[test]
fn one_gives_its_pointer_or_traps() {
    let data = extfold_harness::DATA_ADDRESS as i64;
    let both: [Compile; 2] =
        [|func, isa| ours(&with_polls(func), isa), |func, isa| stock(&with_polls(func), isa)];
    for (triple, compile) in TARGETS.into_iter().flat_map(|triple| both.map(|it| (triple, it))) {
        let exit =
            |pointer| run(POLLS, &isa(triple, &[]), &[compile], &[data, pointer]).to_string();
        assert_eq!(exit(data + 24), "returned 24");
        assert_eq!(exit(8), "trapped with user7");
    }
}

/// The first three bytes of each instruction that may trap, which name its registers.
fn loads(code: &CompiledCode) -> Vec<&[u8]> {
    code.buffer.traps().iter().map(|it| &code.code_buffer()[it.offset as usize..][..3]).collect()
}

#[test]
fn each_is_made_with_stocks_registers_and_hides_memory() {
    let func = with_polls(&parse(POLLS));
    for arch in Arch::ALL {
        let isa = isa(arch.name(), &[]);
        let compiled = ours(&func, &isa);
        assert_eq!(loads(&compiled), loads(&stock(&func, &isa)));
        assert_eq!(loads(&compiled).len(), 2);

        let source = &cranelift_reader::parse_functions(POLLS).unwrap()[0];
        let listing = Listing::new(arch, source, &code(&compiled)).unwrap().to_string();
        let words = Vec::from_iter(listing.split_whitespace()).join(" ");
        match arch {
            Arch::X86_64 => assert_eq!(words.matches("(%rdi)").count(), 2, "{listing}"),
            Arch::Aarch64 => assert!(
                words.contains("mov x0, x2") && words.matches("ldr").count() == 4,
                "{listing}"
            ),
        }
    }
}

/// The call keeps the registers as the second poll wants them, so nothing need come between.
#[test]
fn a_stack_map_is_keyed_at_the_load_and_apart_from_a_calls() {
    let func = with_polls(&parse(
        "function %f(i64, i64) -> i64 tail {
            ss0 = explicit_slot 8
            fn0 = colocated u0:1() preserve_all
        block0(v0: i64, v1: i64):
            v2 = uadd_overflow_trap v1, v0, user7
            call fn0(), stack_map=[i32 @ ss0+0]
            v3 = uadd_overflow_trap v2, v0, user7
            return v3
        }",
    ));
    for triple in TARGETS {
        let compilers: &[Compile] = if MINOR < 139 { &[ours] } else { &[ours, stock] };
        for compile in compilers {
            let code = compile(&func, &isa(triple, &[]));
            let (traps, call) = (code.buffer.traps(), code.buffer.call_sites().next().unwrap());
            let keys = Vec::from_iter(code.buffer.user_stack_maps().iter().map(|it| it.0));
            assert_eq!(keys, [traps[0].offset, call.ret_addr, traps[1].offset]);
            assert!(keys[1] < keys[2]);
        }
    }
}
