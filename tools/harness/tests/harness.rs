//! The harness sees what it claims to see. The code here is stock Cranelift's.

use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::data_value::DataValue::{self, I32, I64};
use cranelift_codegen::ir::{Function, TrapCode, types};
use cranelift_codegen::{CompiledCode, Context};
use extfold_harness::{Arch, Call, DATA_ADDRESS, DATA_UNIT, Exit, FunctionId, Listing, Program};

fn compile(arch: Arch, flags: &[&str], text: &str) -> (Function, CompiledCode) {
    let mut ctx = Context::for_function(cranelift_reader::parse_functions(text).unwrap().remove(0));
    let code =
        ctx.compile(&*arch.isa(flags).unwrap(), &mut ControlPlane::default()).unwrap().clone();
    (ctx.func, code)
}

fn load(arch: Arch, (func, code): (Function, CompiledCode)) -> (Program, FunctionId) {
    let mut program = Program::new(&*arch.isa(&["opt_level=speed"]).unwrap()).unwrap();
    let id = program.add(&func, code);
    (program, id)
}

fn exit(program: &Program, id: FunctionId, args: &[DataValue]) -> String {
    program.run(&[Call::new(id, args.to_vec())]).unwrap()[0].exit.to_string()
}

#[test]
fn narrow_arguments_have_dirty_upper_bits_unless_extended() {
    for arch in Arch::ALL {
        for (extended, expected) in [(false, 0xdead_beef_0000_0007_u64 as i64), (true, 7)] {
            // On AArch64, only Apple's convention honours `uext` and `sext`.
            let convention = if arch == Arch::Aarch64 { "apple_aarch64" } else { "system_v" };
            let text =
                format!("function %f(i64) -> i64 {convention} {{\nblock0(v0: i64):\nreturn v0\n}}");
            let (mut func, code) = compile(arch, &[], &text);
            // The code returns the whole register, but the caller is told that it takes an i32.
            let param = &mut func.signature.params[0];
            param.value_type = types::I32;
            *param = if extended { param.uext() } else { *param };
            let (program, id) = load(arch, (func, code));
            assert_eq!(exit(&program, id, &[I32(7)]), format!("returned {expected}"), "{arch}");
        }
    }
}

#[test]
fn the_data_buffer_is_fresh_for_each_call_and_lies_between_unmapped_pages() {
    let text = "function %swap(i64, i64) -> i64 {
    block0(v0: i64, v1: i64):
        v2 = load.i64 v0
        store v1, v0
        return v2
    }";
    for arch in Arch::ALL {
        let (program, id) = load(arch, compile(arch, &[], text));
        let calls = [8, 8, -1, DATA_UNIT as i64 - 7];
        let calls =
            calls.map(|offset| Call::new(id, vec![I64(DATA_ADDRESS as i64 + offset), I64(5)]));
        let outcomes = program.run(&calls).unwrap();
        for outcome in &outcomes[..2] {
            assert!(
                matches!(&outcome.exit, Exit::Returned(v) if *v == [I64(0x0f0e_0d0c_0b0a_0908)])
            );
            assert_eq!(outcome.writes, [(8, 5)]);
        }
        for outcome in &outcomes[2..] {
            assert!(matches!(outcome.exit, Exit::Trapped(TrapCode::HEAP_OUT_OF_BOUNDS)));
            assert_eq!(outcome.writes, []);
        }
    }
}

#[test]
fn a_changed_callee_saved_register_is_noticed() {
    let text = "function %f(i64) system_v {\nblock0(v0: i64):\nset_pinned_reg v0\nreturn\n}";
    for (arch, register) in [(Arch::X86_64, "r15"), (Arch::Aarch64, "x21")] {
        let (program, id) = load(arch, compile(arch, &["enable_pinned_reg"], text));
        let expected = format!("crashed: callee-saved register {register} was changed");
        assert_eq!(exit(&program, id, &[I64(1)]), expected);
    }
}

#[test]
fn calls_go_on_after_one_that_kills_the_runner() {
    // Wipes the stack from its own frame up, past the top, with all that the runner keeps there.
    let text = "function %f(i8) -> i8 {
        ss0 = explicit_slot 8
    block0(v0: i8):
        v1 = stack_addr.i64 ss0
        brif v0, block1(v1), block2
    block1(v2: i64):
        v3 = iconst.i64 8
        store notrap v3, v2
        v4 = iadd v2, v3
        jump block1(v4)
    block2:
        return v0
    }";
    for arch in Arch::ALL {
        let (program, id) = load(arch, compile(arch, &[], text));
        let calls = [0, 1, 0].map(|wipe| Call::new(id, vec![DataValue::I8(wipe)]));
        let exits: Vec<_> = program.run(&calls).unwrap().into_iter().map(|o| o.exit).collect();
        let expected =
            matches!(exits[..], [Exit::Returned(_), Exit::Crashed(_), Exit::Returned(_)]);
        assert!(expected, "{arch}: {exits:?}");
    }
}

#[test]
fn straight_code_executes_as_many_instructions_as_it_lists() {
    let text = "function %f(f64) -> f64 {
    block0(v0: f64):
        v1 = vconst.f64x2 [0x1.23456789p3 0x1.fedcbap9]
        v2 = extractlane v1, 1
        v3 = fadd v0, v2
        return v3
    }";
    for arch in Arch::ALL {
        let (func, code) = compile(arch, &[], text);
        let listing = Listing::new(arch, &func, &code).unwrap();
        assert!(listing.to_string().contains("L0:\n  .byte"), "{listing}");
        let (program, id) = load(arch, (func, code));
        let (_, executed) =
            program.count_instructions(&Call::new(id, vec![DataValue::F64(1.0.into())])).unwrap();
        assert_eq!(executed, listing.instructions as u64, "{listing}");
    }
}

#[test]
fn a_listing_follows_jump_tables() {
    let text = "function %f(i32) -> i32 {
    block0(v0: i32):
        br_table v0, block1, [block2, block3]
    block1:
        trap user3
    block2:
        v1 = iconst.i32 0x1234
        return v1
    block3:
        v2 = iconst.i32 0x4321
        return v2
    }";
    for arch in Arch::ALL {
        let (func, code) = compile(arch, &[], text);
        let listing = Listing::new(arch, &func, &code).unwrap().to_string();
        for expected in [".entry L", "0x1234", "0x4321", "; trap: user3"] {
            assert!(listing.contains(expected), "{listing}");
        }
        assert!(!listing.contains(".byte"), "{listing}");
    }
}
