//! Unwind info says what is true. A function is run an instruction at a time up to its first call,
//! and at each stop its info, decoded as the platform's format says, must lead to the caller's state.

use cranelift_codegen::CompiledCode;
use cranelift_codegen::gimli::write::{self, Address, EndianVec, FrameTable};
use cranelift_codegen::gimli::{self, CfaRule, LittleEndian, RegisterRule, UnwindSection};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::isa::unwind::UnwindInfo;
use extfold_harness::Arch;

use crate::objects::isa_for;
use crate::{compile, context, run_with_c};

/// Where `step.c` puts the stack.
const STACK: u64 = 0x10_0000_0000;
const REGISTERS: usize = 96;

/// DWARF's numbers. That of x86-64's return address names no register.
const RBP: usize = 6;
const RSP: usize = 7;
const RIP: usize = 16;
const XMM0: usize = 17;
const X29: usize = 29;
const X30: usize = 30;
const SP: usize = 31;
const D0: usize = 64;

#[derive(Clone)]
struct State {
    offset: u64,
    /// By DWARF's numbers. Of a float register, the low half.
    regs: Vec<u64>,
    stack: Vec<u64>,
}

impl State {
    fn load(&self, address: u64) -> u64 {
        self.stack[(address - STACK) as usize / 8]
    }

    /// Loads these registers from the stack pointer up, and then frees so many bytes.
    fn pop(&mut self, sp: usize, regs: &[usize], bytes: u64) {
        for (&reg, word) in regs.iter().zip(0..) {
            self.regs[reg] = self.load(self.regs[sp] + 8 * word);
        }
        self.regs[sp] += bytes;
    }
}

/// The state before each instruction, up to the first call.
fn trace(arch: Arch, code: &CompiledCode) -> Vec<State> {
    let call_bytes = if arch == Arch::X86_64 { 5 } else { 4 };
    let end = code.buffer.call_sites().next().unwrap().ret_addr - call_bytes;
    let build = format!("$CC -static -DEND={end} -DSTACK={STACK} main.c");
    let lines = run_with_c(arch, include_str!("step.c"), code.code_buffer(), &build);
    let state = |line: &str| {
        let mut words = line.split(' ').map(|word| u64::from_str_radix(word, 16).unwrap());
        let offset = words.next().unwrap();
        State { offset, regs: words.by_ref().take(REGISTERS).collect(), stack: words.collect() }
    };
    lines.lines().map(state).collect()
}

fn unwind(isa: &dyn TargetIsa, code: &CompiledCode, state: &State) -> State {
    match code.create_unwind_info(isa).unwrap().unwrap() {
        UnwindInfo::SystemV(info) => {
            let mut table = FrameTable::default();
            let cie = table.add_cie(isa.create_systemv_cie().unwrap());
            table.add_fde(cie, info.to_fde(Address::Constant(0)));
            let mut section = write::EhFrame(EndianVec::new(LittleEndian));
            table.write_eh_frame(&mut section).unwrap();
            let sp = if Arch::of(isa.triple()) == Some(Arch::X86_64) { RSP } else { SP };
            by_dwarf(section.0.slice(), sp, state)
        }
        UnwindInfo::WindowsX64(info) => {
            let mut bytes = vec![0; info.emit_size()];
            info.emit(&mut bytes);
            by_windows_x64(&bytes, state.clone())
        }
        UnwindInfo::WindowsArm64(info) => {
            let mut bytes = vec![0; 4 * usize::from(info.code_words())];
            info.emit(&mut bytes);
            by_windows_arm64(&bytes, state.clone())
        }
        other => panic!("{other:?}"),
    }
}

fn by_dwarf(section: &[u8], sp: usize, state: &State) -> State {
    let (section, bases) = (gimli::EhFrame::new(section, LittleEndian), Default::default());
    let mut context = gimli::UnwindContext::new();
    let cie = gimli::EhFrame::cie_from_offset;
    let row = section.unwind_info_for_address(&bases, &mut context, state.offset, cie).unwrap();
    let &CfaRule::RegisterAndOffset { register, offset } = row.cfa() else { panic!("{row:?}") };
    let cfa = state.regs[usize::from(register.0)].wrapping_add_signed(offset);
    let mut caller = state.clone();
    caller.regs[sp] = cfa;
    for (reg, rule) in row.registers() {
        let &RegisterRule::Offset(offset) = rule else { panic!("{rule:?}") };
        caller.regs[usize::from(reg.0)] = state.load(cfa.wrapping_add_signed(offset));
    }
    caller
}

/// Follows an `UNWIND_INFO`.
fn by_windows_x64(info: &[u8], mut state: State) -> State {
    let int = |number: u8| {
        [0, 2, 1, 3, RSP, RBP, 4, 5].get(number as usize).map_or(number as usize, |&n| n)
    };
    let (frame_register, frame_offset) = (info[3] & 15, 16 * u64::from(info[3] >> 4));
    let mut slots = info[4..].chunks(2).take(info[2].into());
    let base = state.regs[int(frame_register)].wrapping_sub(frame_offset);
    let mut sets_frame_register = false;
    while let Some(&[at, operation]) = slots.next() {
        let (operation, argument) = (operation & 15, operation >> 4);
        let operand = match operation {
            1 | 4 | 8 => u16::from_le_bytes(slots.next().unwrap().try_into().unwrap()).into(),
            _ => 0u64,
        };
        sets_frame_register |= operation == 3;
        assert!(at <= info[1], "a code beyond the prologue");
        match operation {
            _ if u64::from(at) > state.offset => {}
            0 => state.pop(RSP, &[int(argument)], 8),
            1 if argument == 0 => state.regs[RSP] += 8 * operand,
            2 => state.regs[RSP] += 8 * u64::from(argument) + 8,
            3 => state.regs[RSP] = base,
            4 => state.regs[int(argument)] = state.load(base + 8 * operand),
            8 => state.regs[XMM0 + usize::from(argument)] = state.load(base + 16 * operand),
            _ => panic!("operation {operation}"),
        }
    }
    assert_eq!(frame_register != 0, sets_frame_register);
    state.pop(RSP, &[RIP], 8);
    state
}

/// Follows all the codes of an `.xdata` record, as for the body of a function.
fn by_windows_arm64(codes: &[u8], mut state: State) -> State {
    let mut bytes = codes.iter().map(|&byte| usize::from(byte));
    while let Some(first) = bytes.next() {
        let code =
            if (0xc0..0xe0).contains(&first) { first << 8 | bytes.next().unwrap() } else { first };
        let (regs, freed) = match first {
            0x00..0x20 => (vec![], 16 * code),
            0x80..0xc0 => (vec![X29, X30], 8 * (code % 64 + 1)),
            0xc0..0xc8 => (vec![], 16 * (code % 2048)),
            0xcc..0xd0 => ([19, 20].map(|reg| reg + (code >> 6) % 16).into(), 8 * (code % 64 + 1)),
            0xd4..0xd6 => (vec![19 + (code >> 5) % 16], 8 * (code % 32 + 1)),
            0xda..0xdc => {
                ([8, 9].map(|reg| D0 + reg + (code >> 6) % 8).into(), 8 * (code % 64 + 1))
            }
            0xde => (vec![D0 + 8 + (code >> 5) % 8], 8 * (code % 32 + 1)),
            0xe1 => {
                state.regs[SP] = state.regs[X29];
                continue;
            }
            _ => panic!("code {code:#x}"),
        };
        state.pop(SP, &regs, freed as u64);
    }
    state
}

#[derive(Clone, Copy, Debug)]
struct Shape {
    call_conv: &'static str,
    /// How many integers and floats outlive the call.
    kept: (usize, usize),
    /// How many integers a final tail call passes on the stack, if there is one. An even number.
    grows: Option<usize>,
    falls_back: bool,
    /// Whether it may return first, and so makes its frame only after that.
    is_wrapped: bool,
}

impl Shape {
    fn text(self) -> String {
        let Self { call_conv, kept: (ints, floats), grows, falls_back, is_wrapped } = self;
        let values =
            |count, each: &dyn Fn(usize) -> String| String::from_iter((0..count).map(each));
        let make = values(ints, &|n| format!("v1{n:02} = load.i64 v1+{}\n", 8 * n))
            + &values(floats, &|n| format!("v2{n:02} = load.f64 v1+{}\n", 8 * n));
        let keep = values(ints, &|n| format!("store v1{n:02}, v1+{}\n", 8 * n))
            + &values(floats, &|n| format!("store v2{n:02}, v1+{}\n", 128 + 8 * n));
        // Both targets pass six integers in registers.
        let list = |item| vec![item; 6 + grows.unwrap_or(0)].join(", ");
        let exit = grows.map_or("return".into(), |_| format!("return_call fn1({})", list("v0")));
        let callee = if call_conv == "preserve_all" { "system_v" } else { call_conv };
        let cause = if falls_back { crate::DYNAMIC_SLOT } else { "" };
        // A function with a slot makes its whole frame at once.
        let (slot, start) = match is_wrapped {
            true => (
                "",
                "brif v0, block2, block1\nblock1:\nreturn\nblock2:\nv1 = get_stack_pointer.i64",
            ),
            false => ("ss0 = explicit_slot 256", "v1 = stack_addr.i64 ss0"),
        };
        format!(
            "function %f(i64) {call_conv} {{
                {slot}
                {cause}
                fn0 = colocated %g() {callee}
                fn1 = colocated %h({}) tail
            block0(v0: i64):
                {start}
                {make}
                call fn0()
                {keep}
                {exit}
            }}",
            list("i64"),
        )
    }
}

/// `kept` are the registers that the caller's state has besides the two pointers.
fn check(triple: &str, shape: Shape, kept: &[usize]) {
    let isa = isa_for(
        triple,
        &[if shape.is_wrapped { "opt_level=speed" } else { "preserve_frame_pointers" }],
    );
    let arch = Arch::of(isa.triple()).unwrap();
    let compiled = extfold::compile(&mut context(&shape.text()), &*isa).unwrap();
    assert_eq!(compiled.report.fallback().is_some(), shape.falls_back);
    let states = trace(arch, &compiled.code);
    let mut caller = states[0].clone();
    let (sp, record) = match arch {
        Arch::X86_64 => (RSP, [RBP, RIP]),
        Arch::Aarch64 => (SP, [X29, X30]),
    };
    assert!(!shape.is_wrapped || states[1].regs[sp] == caller.regs[sp], "the record comes first");
    if arch == Arch::X86_64 {
        caller.pop(RSP, &[RIP], 8);
    }

    // Stock's prologues are its own affair, and Windows on Arm counts their instructions.
    let is_windows_arm = arch == Arch::Aarch64 && triple.contains("windows");
    let first = if shape.falls_back || is_windows_arm { states.len() - 1 } else { 0 };
    for state in &states[first..] {
        let found = unwind(&*isa, &compiled.code, state);
        let at = format!("{triple} {shape:?} at {}", state.offset);
        for &reg in kept.iter().chain(&record) {
            assert_eq!(found.regs[reg], caller.regs[reg], "register {reg}, {at}");
        }
        // The frame ends with its record, wherever that has moved.
        let moved = 8 * shape.grows.unwrap_or(0) as u64;
        let is_moved = !is_windows_arm && state.regs[record[0]] == caller.regs[sp] - moved - 16;
        assert_eq!(found.regs[sp], caller.regs[sp] - if is_moved { moved } else { 0 }, "{at}");
    }
}

fn shapes(call_conv: &'static str, grows: Option<usize>) -> impl Iterator<Item = Shape> {
    let both = move |kept| {
        [false, true].map(|falls_back| Shape {
            call_conv,
            kept,
            grows,
            falls_back,
            is_wrapped: false,
        })
    };
    [(0, 0), (3, 1), (14, 14)].into_iter().flat_map(both)
}

fn system_v_kept() -> Vec<usize> {
    vec![3, 12, 13, 14, 15]
}

fn windows_kept() -> Vec<usize> {
    system_v_kept().into_iter().chain([4, 5]).chain(XMM0 + 6..XMM0 + 16).collect()
}

fn arm_kept() -> Vec<usize> {
    (19..29).chain(D0 + 8..D0 + 16).collect()
}

#[test]
fn system_v_info_finds_the_caller() {
    for shape in shapes("system_v", None) {
        check("x86_64-unknown-linux-gnu", shape, &system_v_kept());
        check("aarch64-unknown-linux-gnu", shape, &arm_kept());
    }
}

#[test]
fn system_v_info_finds_the_caller_before_a_late_frame() {
    for shape in shapes("system_v", None).filter(|shape| !shape.falls_back) {
        let shape = Shape { is_wrapped: true, ..shape };
        check("x86_64-unknown-linux-gnu", shape, &system_v_kept());
        check("aarch64-unknown-linux-gnu", shape, &arm_kept());
    }
}

#[test]
fn windows_info_finds_the_caller() {
    for shape in shapes("windows_fastcall", None) {
        check("x86_64-pc-windows-msvc", shape, &windows_kept());
        check("aarch64-pc-windows-msvc", shape, &arm_kept());
    }
}

#[test]
fn a_frame_that_grows_for_a_tail_call_is_described() {
    for shape in shapes("tail", Some(2)).take(2).chain(shapes("tail", Some(4)).skip(2)) {
        check("x86_64-unknown-linux-gnu", shape, &system_v_kept());
        check("x86_64-pc-windows-msvc", shape, &system_v_kept());
        check("aarch64-unknown-linux-gnu", shape, &arm_kept());
        check("aarch64-pc-windows-msvc", shape, &arm_kept());
    }
}

#[test]
fn windows_info_reaches_the_saves_of_preserve_all_or_is_refused() {
    let triple = "x86_64-pc-windows-msvc";
    for shape in shapes("preserve_all", None) {
        if shape.falls_back {
            let error = extfold::compile(&mut context(&shape.text()), &*isa_for(triple, &[]));
            assert!(error.unwrap_err().to_string().contains("240 bytes"));
        } else {
            check(triple, shape, &windows_kept());
        }
    }
}

#[test]
fn a_windows_leaf_sets_the_frame_register_that_its_info_names() {
    let text = "function %f(i64) -> i32 windows_fastcall {
        block0(v0: i64):
            v1 = load.i32 v0
            return v1
        }";
    let isa = isa_for("x86_64-pc-windows-msvc", &[]);
    let code = compile(text, &*isa).1.code;
    let Ok(Some(UnwindInfo::WindowsX64(info))) = code.create_unwind_info(&*isa) else { panic!() };
    let mut bytes = vec![0; info.emit_size()];
    info.emit(&mut bytes);
    // `push rbp` ends at byte 1, and `mov rbp, rsp` at byte 4.
    assert_eq!(code.code_buffer()[..4], [0x55, 0x48, 0x89, 0xe5]);
    assert_eq!(bytes, [1, 4, 2, 0x05, 4, 0x03, 1, 0x50]);

    // With no info to keep true, it needs no frame.
    let isa = isa_for("x86_64-pc-windows-msvc", &["unwind_info=false"]);
    assert_eq!(compile(text, &*isa).1.code.code_buffer(), [0x8b, 0x01, 0xc3]);
}
