//! Object files: unwinding and thread-local storage on ELF, and the other formats beside stock's.

use cranelift_codegen::isa::unwind::UnwindInst;
use cranelift_codegen::isa::{self, OwnedTargetIsa};
use cranelift_codegen::settings;
use cranelift_module::{FuncId, Linkage, Module, default_libcall_names};
use cranelift_object::object::{self, Object, ObjectSection, ObjectSymbol, RelocationTarget};
use cranelift_object::{ObjectBuilder, ObjectModule, ObjectProduct};
use extfold::{Compiled, add_unwind_info};
use extfold_harness::{Arch, configure};

use crate::{LINK_STATICALLY, context, run_with_c, strict};

pub fn isa_for(triple: &str, changes: &[&str]) -> OwnedTargetIsa {
    let flags = settings::Flags::new(settings::builder());
    configure(&*isa::lookup_by_name(triple).unwrap().finish(flags).unwrap(), changes).unwrap()
}

pub fn module(isa: &OwnedTargetIsa, unwind_info: bool) -> ObjectModule {
    let mut builder = ObjectBuilder::new(isa.clone(), "test", default_libcall_names()).unwrap();
    builder.unwind_info(unwind_info);
    ObjectModule::new(builder)
}

/// `link0` to `link3`, each calling the next, and the last calling `report`. The second is stock's
/// own, and the third falls back.
fn links(isa: &OwnedTargetIsa) -> (ObjectProduct, Vec<(FuncId, Compiled)>) {
    let mut module = module(isa, true);
    let mut compiled = Vec::new();
    for n in 0..4 {
        let cause = if n == 2 { crate::DYNAMIC_SLOT } else { "" };
        let mut ctx = context(&format!(
            "function u0:{n}(i64) -> i64 system_v {{
                ss0 = explicit_slot {}
                {cause}
                fn0 = colocated u0:{}(i64) -> i64 system_v
            block0(v0: i64):
                v1 = call fn0(v0)
                v2 = iadd v0, v1
                return v2
            }}",
            8 + 1000 * n,
            n + 1,
        ));
        let signature = &ctx.func.signature;
        let id = module.declare_function(&format!("link{n}"), Linkage::Export, signature).unwrap();
        match n {
            3 => module.declare_function("report", Linkage::Import, signature),
            _ => module.declare_function(&format!("link{}", n + 1), Linkage::Export, signature),
        }
        .unwrap();
        if n == 1 {
            module.define_function(id, &mut ctx).unwrap();
        } else {
            let ours = extfold::define_function(&mut module, id, &mut ctx).unwrap();
            assert_eq!(ours.report.fallback().is_some(), n == 2);
            compiled.push((id, ours));
        }
    }
    (module.finish(), compiled)
}

const BACKTRACE: &str = r#"
#include <stdio.h>
#include <unwind.h>
long link0(long), link1(long), link2(long), link3(long);
int main(void);

static _Unwind_Reason_Code visit(struct _Unwind_Context *frame, void *unused) {
    void *start = _Unwind_FindEnclosingFunction((void *)_Unwind_GetIP(frame));
    void *known[] = {link0, link1, link2, link3, main};
    for (int i = 0; i < 5; i++)
        if (start == known[i]) putchar("0123m"[i]);
    return _URC_NO_REASON;
}

long report(long x) { return _Unwind_Backtrace(visit, 0), x; }
int main(void) { return link0(1) != 5; }
"#;

#[test]
fn the_unwinder_passes_through_mixed_functions_once_they_are_described() {
    for arch in Arch::ALL {
        let isa = isa_for(&format!("{arch}-unknown-linux-gnu"), &["is_pic"]);
        let (product, _) = links(&isa);
        assert_eq!(run_with_c(arch, BACKTRACE, &product.emit().unwrap(), LINK_STATICALLY), "");

        let (mut product, compiled) = links(&isa);
        add_unwind_info(&mut product, &*isa, compiled.iter().map(|(id, it)| (*id, it))).unwrap();
        let object = product.emit().unwrap();
        for build in [LINK_STATICALLY, "$CC main.c code.o"] {
            assert_eq!(run_with_c(arch, BACKTRACE, &object, build), "3210m", "{arch}: {build}");
        }
    }
}

/// Traps before it saves anything if its second argument is zero. Otherwise it keeps more values
/// across calls than there are registers to check, and traps after those if the two are equal.
const WRAPPED: &str = "
function u0:0(i64, i64) -> i64 system_v {
    fn0 = colocated u0:1(i64) -> i64 system_v
block0(v0: i64, v1: i64):
    trapz v1, user1
    brif v0, block1, block2
block1:
    v2 = isub v0, v1
    v3 = call fn0(v2)
    v4 = call fn0(v3)
    v5 = call fn0(v4)
    v6 = call fn0(v5)
    v7 = call fn0(v6)
    trapz v2, user2
    v8 = iadd v3, v4
    v9 = iadd v5, v6
    v10 = iadd v8, v9
    v11 = iadd v10, v7
    return v11
block2:
    return v1
}";

/// Each backtrace prints what four saved registers hold in the frame of `main`.
const SAVED_REGISTERS: &str = r#"
#ifdef __x86_64__
register long a asm("rbx"), b asm("r12"), c asm("r13"), d asm("r14");
static const int columns[] = {3, 12, 13, 14};
#else
register long a asm("x19"), b asm("x20"), c asm("x21"), d asm("x22");
static const int columns[] = {19, 20, 21, 22};
#endif
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unwind.h>
long wrapped(long, long);
int main(void);
static sigjmp_buf resume;

static _Unwind_Reason_Code visit(struct _Unwind_Context *frame, void *unused) {
    if (_Unwind_FindEnclosingFunction((void *)_Unwind_GetIP(frame)) == main)
        for (int i = 0; i < 4; i++) printf("%ld", (long)_Unwind_GetGR(frame, columns[i]));
    return _URC_NO_REASON;
}

static void trace(const char *why) { printf(" %s", why), _Unwind_Backtrace(visit, 0); }
static void trapped(int number) { trace("trap"), siglongjmp(resume, 1); }
long step(long x) {
    if (x == 40) trace("call");
    return x + 10;
}

int main(void) {
    signal(SIGILL, trapped);
    for (volatile long second = 0; second <= 7; second += 7) {
        a = 1, b = 2, c = 3, d = 4;
        if (!sigsetjmp(resume, 1)) wrapped(7, second);
    }
    exit(0);
}
"#;

#[test]
fn the_unwinder_recovers_registers_before_and_after_they_are_saved() {
    for arch in Arch::ALL {
        let isa = isa_for(&format!("{arch}-unknown-linux-gnu"), &["is_pic", "opt_level=speed"]);
        let (mut module, mut ctx) = (module(&isa, true), context(WRAPPED));
        let step = ctx.func.dfg.signatures.values().next().unwrap();
        let id = module.declare_function("wrapped", Linkage::Export, &ctx.func.signature).unwrap();
        module.declare_function("step", Linkage::Import, step).unwrap();
        let compiled = strict().define_function(&mut module, id, &mut ctx).unwrap();

        let buffer = &compiled.code.buffer;
        let mut steps = buffer.unwind_info.iter();
        let first_save = steps.find(|(_, step)| matches!(step, UnwindInst::SaveReg { .. }));
        assert!(buffer.traps()[0].offset < first_save.unwrap().0, "{arch}: not shrink-wrapped");

        let mut product = module.finish();
        add_unwind_info(&mut product, &*isa, [(id, &compiled)]).unwrap();
        let printed = run_with_c(arch, SAVED_REGISTERS, &product.emit().unwrap(), LINK_STATICALLY);
        assert_eq!(printed, " trap1234 call1234 trap1234", "{arch}");
    }
}

#[test]
fn unwind_info_that_cannot_be_right_is_refused() {
    let elf = isa_for("x86_64-unknown-linux-gnu", &[]);
    let (mut product, compiled) = links(&elf);
    let (id, code) = (compiled[0].0, &compiled[0].1);
    let refusal = |product: &mut _, isa: &OwnedTargetIsa, id| {
        add_unwind_info(product, &**isa, [(id, code)]).unwrap_err().to_string()
    };
    let undefined = FuncId::from_u32(4);
    assert!(refusal(&mut product, &elf, undefined).contains("funcid4"));
    let without = configure(&*elf, &["unwind_info=false"]).unwrap();
    assert!(refusal(&mut product, &without, id).contains("`unwind_info`"));
    let coff = isa_for("x86_64-pc-windows-msvc", &[]);
    assert!(refusal(&mut module(&coff, false).finish(), &coff, id).contains("not ELF"));
}

/// Adds its arguments to `counter`, which is thread-local, and returns the sum.
const BUMP: &str = "
function u0:0(i64, f64) -> i64 {
    gv0 = symbol tls u1:0
block0(v0: i64, v1: f64):
    v2 = tls_value.i64 gv0
    v3 = load.i64 v2
    v4 = fcvt_to_sint_sat.i64 v1
    v5 = iadd v3, v0
    v6 = iadd v5, v4
    store v6, v2
    return v6
}";

/// Takes each kind of address, and makes each kind of call.
const SYMBOLS: &str = "
function u0:0(i64, f64) -> i64, i64 {
    gv0 = symbol u1:1
    gv1 = symbol colocated u1:1+8
    fn0 = u0:1(i64, i64)
    fn1 = colocated u0:1(i64, i64)
block0(v0: i64, v1: f64):
    v2 = symbol_value.i64 gv0
    v3 = symbol_value.i64 gv1
    v4 = func_addr.i64 fn0
    v5 = func_addr.i64 fn1
    call fn0(v2, v3)
    call fn1(v4, v5)
    return v0, v0
}";

fn object_of(text: &str, isa: &OwnedTargetIsa, ours: bool) -> Vec<u8> {
    let (mut module, mut ctx) = (module(isa, false), context(text));
    ctx.func.signature.call_conv = isa.default_call_conv();
    let id = module.declare_function("f", Linkage::Export, &ctx.func.signature).unwrap();
    if text == BUMP {
        module.declare_data("counter", Linkage::Import, true, true).unwrap();
    } else {
        module.declare_function("g", Linkage::Import, &ctx.func.signature).unwrap();
        for name in ["first", "second"] {
            module.declare_data(name, Linkage::Import, true, false).unwrap();
        }
    }
    match ours {
        true => drop(strict().define_function(&mut module, id, &mut ctx).unwrap()),
        false => module.define_function(id, &mut ctx).unwrap(),
    }
    module.finish().emit().unwrap()
}

const THREADS: &str = r#"
#include <pthread.h>
#include <stdio.h>
__thread long counter = 100;
long f(long, double);

static void *other(void *unused) { return printf("%ld ", f(10, 20)), unused; }

int main(void) {
    pthread_t thread;
    printf("%ld ", f(1, 2));
    pthread_create(&thread, 0, other, 0);
    pthread_join(thread, 0);
    printf("%ld", counter);
}
"#;

/// A static link rewrites the sequence, and a shared library runs it as it is.
#[test]
fn each_thread_has_its_own_variable() {
    let shared = "$CC -shared code.o -o libcode.so && $CC main.c ./libcode.so";
    for arch in Arch::ALL {
        let isa = isa_for(&format!("{arch}-unknown-linux-gnu"), &["is_pic", "tls_model=elf_gd"]);
        for build in [LINK_STATICALLY, shared] {
            let printed = run_with_c(arch, THREADS, &object_of(BUMP, &isa, true), build);
            assert_eq!(printed, "103 130 103", "{arch}: {build}");
        }
    }
}

/// The symbol and the type of each relocation.
fn relocations(object: &[u8]) -> Vec<String> {
    let file = object::File::parse(object).unwrap();
    let all = file.sections().flat_map(|section| Vec::from_iter(section.relocations()));
    let mut described = Vec::from_iter(all.map(|(_, relocation)| {
        let RelocationTarget::Symbol(index) = relocation.target() else { panic!("{relocation:?}") };
        let name = file.symbol_by_index(index).unwrap().name().unwrap();
        format!("{name} {:?}", relocation.flags())
    }));
    described.sort();
    described
}

#[test]
fn every_format_has_the_relocations_that_stock_gives_it() {
    let platforms: [(&str, &[&str]); 8] = [
        ("x86_64-unknown-linux-gnu", &["tls_model=elf_gd"]),
        ("x86_64-unknown-linux-gnu", &["tls_model=elf_gd", "is_pic"]),
        ("aarch64-unknown-linux-gnu", &["tls_model=elf_gd"]),
        ("aarch64-unknown-linux-gnu", &["tls_model=elf_gd", "is_pic"]),
        ("x86_64-apple-darwin", &["tls_model=macho", "is_pic"]),
        ("aarch64-apple-darwin", &["tls_model=macho", "is_pic"]),
        ("x86_64-pc-windows-msvc", &["tls_model=coff"]),
        ("x86_64-pc-windows-gnu", &["tls_model=coff"]),
    ];
    for (triple, flags) in platforms {
        let isa = isa_for(triple, flags);
        for text in [BUMP, SYMBOLS] {
            let [ours, stock] = [true, false].map(|ours| relocations(&object_of(text, &isa, ours)));
            assert!(!ours.is_empty());
            assert_eq!(ours, stock, "{triple} {flags:?}");
        }
    }
}
