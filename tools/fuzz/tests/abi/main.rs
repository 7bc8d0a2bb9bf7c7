//! extfold, stock Cranelift, GCC and Clang call each other through generated signatures.
//!
//! For each signature, each of them makes a caller and a callee, and `driver.c` runs every pair
//! that extfold is part of. It checks the arguments, the results, the values that both sides keep
//! in registers meanwhile, the callee-saved registers, and what libgcc's unwinder finds.
//!
//! Stock Cranelift takes part unless extfold refuses to fall back on it for the signature, so that
//! refusal is tested too.

mod c;
mod clif;
mod signature;

use std::fs;
use std::process::Command;

use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::gimli::LittleEndian;
use cranelift_codegen::gimli::write::{Address, EhFrame, EndianVec, FrameTable};
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::unwind::UnwindInfo;
use cranelift_codegen::isa::{CallConv, TargetIsa};
use cranelift_codegen::{Context, gimli};
use extfold::{Backend, Options};
use extfold_harness::Arch;
use fastrand::Rng;

use signature::{CCompiler, CONVENTIONS, Convention, Test};

const SIGNATURES: usize = 160;

/// Where the driver maps the code, so that the unwind info needs no relocation.
const CODE_ADDRESS: u64 = 0x10_0000_0000;

#[derive(Clone, Copy, PartialEq)]
enum Compiler {
    Extfold,
    Stock,
}

/// Functions without relocations, and their unwind info.
struct Image {
    code: Vec<u8>,
    frames: FrameTable,
    cie: gimli::write::CieId,
}

impl Image {
    fn new(isa: &dyn TargetIsa) -> Self {
        let mut frames = FrameTable::default();
        let cie = frames.add_cie(isa.create_systemv_cie().unwrap());
        Self { code: Vec::new(), frames, cie }
    }

    /// Compiles a function, and returns its address.
    fn add(&mut self, func: Function, compiler: Compiler, isa: &dyn TargetIsa) -> u64 {
        let mut ctx = Context::for_function(func);
        let code = match compiler {
            Compiler::Extfold => {
                Backend::new(Options::new().strict(true).verify(true))
                    .compile(&mut ctx, isa)
                    .unwrap()
                    .code
            }
            Compiler::Stock => ctx.compile(isa, &mut ControlPlane::default()).unwrap().clone(),
        };
        assert!(code.buffer.relocs().is_empty());
        self.code.resize(self.code.len().next_multiple_of(64), 0);
        let address = CODE_ADDRESS + self.code.len() as u64;
        self.code.extend(code.code_buffer());
        let Ok(Some(UnwindInfo::SystemV(info))) = code.create_unwind_info(isa) else {
            panic!("no unwind info for {}", ctx.func);
        };
        self.frames.add_fde(self.cie, info.to_fde(Address::Constant(address)));
        address
    }

    fn eh_frame(&self) -> Vec<u8> {
        let mut section = EhFrame(EndianVec::new(LittleEndian));
        self.frames.write_eh_frame(&mut section).unwrap();
        [section.0.slice(), &[0; 4]].concat()
    }
}

/// Whether extfold would leave both sides of the call to stock Cranelift.
fn trusts_stock(test: &Test, isa: &dyn TargetIsa) -> bool {
    [clif::caller(test, false, None), clif::callee(test, false)].into_iter().all(|func| {
        let result = extfold::compile(&mut Context::for_function(clif::falling_back(func)), isa);
        match &result {
            Ok(compiled) => assert!(compiled.report.fallback().is_some()),
            Err(error) => assert!(error.to_string().contains("code is wrong for"), "{error}"),
        }
        result.is_ok()
    })
}

/// The command that compiles C to an ELF object in the convention.
fn c_command(compiler: CCompiler, arch: Arch, call_conv: CallConv) -> Command {
    let mut command = Command::new(match compiler {
        CCompiler::Gcc if arch.is_host() => "cc".into(),
        CCompiler::Gcc => format!("{arch}-linux-gnu-gcc"),
        CCompiler::Clang => std::env::var("CLANG").unwrap_or("clang-22".into()),
    });
    if compiler == CCompiler::Clang {
        let target = match call_conv {
            CallConv::AppleAarch64 => "arm64-apple-macos-elf".into(),
            _ => format!("{arch}-linux-gnu"),
        };
        command.args(["-target", &target, "-ffreestanding", "-fasynchronous-unwind-tables"]);
    }
    command.args(["-O1", "-fno-optimize-sibling-calls", "-fno-stack-protector"]);
    command.arg(format!("-DDATA={:#x}", extfold_harness::DATA_ADDRESS));
    command
}

fn run(arch: Arch, convention: &Convention, rng: &mut Rng) {
    let mut image = Image::new(&*arch.isa(&[""; 0]).unwrap());
    let (mut source, mut pairs) = (String::new(), Vec::new());
    let mut c_sources = Vec::from_iter(convention.c_compilers.iter().map(|&it| (it, vec![])));
    // The signatures that stock sits out, and those of them that C takes part in.
    let (mut without_stock, mut only_c) = (0, 0);
    for number in 0..SIGNATURES {
        let test = Test::generate(rng, arch, convention);
        let isa = arch.isa(&test.flags).unwrap();
        let mut sides = Vec::from_iter(
            [("extfold", Compiler::Extfold), ("stock", Compiler::Stock)].map(|(name, compiler)| {
                // Stock's side takes an extended value as a whole register, to see that it was extended.
                let reads_whole =
                    compiler == Compiler::Stock && convention.extends_on.contains(&arch);
                let relay = clif::relay(&test, reads_whole);
                let relay = relay.map(|func| image.add(func, compiler, &*isa));
                let functions =
                    [clif::caller(&test, reads_whole, relay), clif::callee(&test, reads_whole)];
                (name, functions.map(|func| format!("{:#x}", image.add(func, compiler, &*isa))))
            }),
        );
        source += &c::layout(&test, number);
        for (compiler, functions) in &mut c_sources {
            let name = format!("{compiler:?}_{number}");
            if let Some(both) = c::functions(&test, &name, convention, *compiler) {
                functions.push(both);
                source += &format!("extern char caller_{name}[], callee_{name}[];\n");
                let side = if *compiler == CCompiler::Gcc { "GCC" } else { "Clang" };
                sides.push((side, [format!("caller_{name}"), format!("callee_{name}")]));
            }
        }
        if !trusts_stock(&test, &*isa) {
            sides.retain(|(name, _)| *name != "stock");
            without_stock += 1;
            only_c += usize::from(sides.len() > 1);
        }
        for (from, [caller, _]) in &sides {
            for (to, [_, callee]) in
                sides.iter().filter(|(to, _)| [*from, *to].contains(&"extfold"))
            {
                pairs.push(format!("{{\"{from} calls {to}\", &layout_{number}, (void *){caller}, (void *){callee}}},\n"));
            }
        }
    }

    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, bytes: &[u8]| fs::write(folder.path().join(name), bytes).unwrap();
    write(
        "generated.h",
        format!("{source}static const struct pair PAIRS[] = {{\n{}}};\n", pairs.concat())
            .as_bytes(),
    );
    write("driver.c", include_bytes!("driver.c"));
    write("code", &image.code);
    write("eh_frame", &image.eh_frame());
    let output = |command: &mut Command| {
        let output = command
            .current_dir(&folder)
            .output()
            .unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert!(output.status.success(), "{command:?}: {}\n{text}", output.status);
        text
    };
    let mut link = c_command(CCompiler::Gcc, arch, convention.call_conv);
    link.args(["-static", "driver.c", "-o", "driver", &format!("-DCODE={CODE_ADDRESS:#x}")]);
    for (compiler, functions) in &c_sources {
        println!(
            "{arch} {}: {} signatures with {compiler:?}",
            convention.call_conv,
            functions.len()
        );
        assert!(functions.len() >= SIGNATURES / 4);
        let file = format!("{compiler:?}.c");
        write(&file, (c::PRELUDE.to_owned() + &functions.concat()).as_bytes());
        output(c_command(*compiler, arch, convention.call_conv).args(["-c", &file]));
        link.arg(format!("{compiler:?}.o"));
    }
    output(&mut link);
    let driver = folder.path().join("driver");
    let report = match arch.is_host() {
        true => output(&mut Command::new(driver)),
        false => output(Command::new(format!("qemu-{arch}")).arg(driver)),
    };
    print!("{arch} {}: {report}", convention.call_conv);
    assert_eq!(report, format!("{} pairs, 0 failures\n", pairs.len()));
    println!("{arch} {}: {without_stock} signatures without stock", convention.call_conv);
    match convention.call_conv {
        CallConv::SystemV | CallConv::AppleAarch64 => assert!(only_c >= 3, "{only_c}"),
        // A quarter have probes.
        CallConv::PreserveAll if arch == Arch::X86_64 => assert!(without_stock < SIGNATURES / 2),
        _ => assert_eq!(without_stock, 0),
    }
}

fn run_all(arch: Arch) {
    let mut rng = Rng::with_seed(1);
    for convention in CONVENTIONS.iter().filter(|convention| convention.targets.contains(&arch)) {
        run(arch, convention, &mut rng);
    }
}

#[test]
fn x86_64() {
    run_all(Arch::X86_64);
}

#[test]
fn aarch64() {
    run_all(Arch::Aarch64);
}
