//! A JIT program that throws and catches through the wrapper, by what `ctx.compiled_code()` says.

use std::arch::asm;
use std::cell::RefCell;

use super::modules::{call, declare};
use super::this::cranelift_codegen::{CompiledCode, MachExceptionHandler};
use super::this::cranelift_module::Module;
use super::wrapper::wrapped_host;

/// Throws the tag `v0` with the payload 1000, unless that is zero.
const THROWER: &str = "function u0:0(i64) -> i64 tail {
    sig0 = (i64, i64, i64, i64) system_v
block0(v0: i64):
    brif v0, block1, block2
block1:
    v1 = get_frame_pointer.i64
    v2 = load.i64 v1
    v3 = get_return_address.i64
    v4 = iconst.i64 1000
    v5 = iconst.i64 THROW
    call_indirect sig0, v5(v2, v3, v0, v4)
    trap user1
block2:
    return v0
}";

const CATCHER: &str = "function u0:1(i64) -> i64 system_v {
    sig0 = (i64) -> i64 tail
    fn0 = colocated u0:0 sig0
block0(v0: i64):
    v1 = imul v0, v0
    try_call fn0(v0), sig0, block1(ret0), [ tag5: block2(exn0), default: block3(exn0) ]
block1(v2: i64):
    return v2
block2(v3: i64):
    v4 = iadd v3, v1
    return v4
block3(v5: i64):
    v6 = isub v5, v1
    return v6
}";

thread_local!(static CATCHER_CODE: RefCell<Option<(usize, CompiledCode)>> = const { RefCell::new(None) });

/// Resumes in the frame that `frame` points to, at its handler for the call that returns to `pc`.
extern "C" fn throw(frame: usize, pc: usize, tag: u32, payload: usize) -> ! {
    let (stack, handler) = CATCHER_CODE.with_borrow(|catcher| {
        let (start, code) = catcher.as_ref().unwrap();
        let site = code.buffer.call_sites().find(|it| start + it.ret_addr as usize == pc).unwrap();
        let handler = site.exception_handlers.iter().find_map(|handler| match *handler {
            MachExceptionHandler::Tag(its, at) if its.as_u32() == tag => Some(at),
            MachExceptionHandler::Default(at) => Some(at),
            _ => None,
        });
        (frame - site.frame_offset.unwrap() as usize, start + handler.unwrap().as_offset() as usize)
    });
    // SAFETY: the frames that are left own nothing, and a handler expects only these registers.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("mov rsp, rsi", "mov rbp, rdi", "jmp rcx",
            in("rsi") stack, in("rdi") frame, in("rcx") handler, in("rax") payload, options(noreturn));
        #[cfg(target_arch = "aarch64")]
        asm!("mov sp, x2", "mov x29, x3", "br x4",
            in("x2") stack, in("x3") frame, in("x4") handler, in("x0") payload, options(noreturn));
    }
}

#[test]
fn a_jit_program_throws_and_catches() {
    let mut module = wrapped_host();
    let thrower = THROWER.replace("THROW", &(throw as *const () as usize).to_string());
    let [_, (id, code)] = [&thrower, CATCHER].map(|text| {
        let (id, mut ctx) = declare(&mut module, text);
        module.define_function(id, &mut ctx).unwrap();
        (id, ctx.compiled_code().unwrap().clone())
    });
    module.finalize_definitions().unwrap();
    CATCHER_CODE.set(Some((module.get_finalized_function(id) as usize, code)));
    assert_eq!([0, 5, 6].map(|tag| call(&mut module, id, tag)), [0, 1025, 964]);
}
