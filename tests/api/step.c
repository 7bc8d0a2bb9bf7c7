// Runs the raw code in `code.o` from its start to the offset END, one instruction at a time. On
// AArch64 each `cbnz` must be taken, and no other branch. Before each instruction it prints a line:
// the offset, the registers by their DWARF numbers, and the words of the stack.
#define _GNU_SOURCE
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { REGISTERS = 96, WORDS = 256, ENTRY = WORDS - 32, CODE_BYTES = 1 << 16 };
static uint64_t *const stack = (uint64_t *)STACK;
static char *code;

#if defined(__x86_64__)
enum { SP = 7, PUSHED = 1 };
#define PC(context) (context)->gregs[REG_RIP]

static void *place(mcontext_t *context, int number) {
    static const int INTS[] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP,
                               REG_R8, REG_R9, REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
    if (number < 16) return &context->gregs[INTS[number]];
    return number >= 17 && number < 33 ? &context->fpregs->_xmm[number - 17] : 0;
}

static void stop_after_next(mcontext_t *context) { context->gregs[REG_EFL] |= 0x100; }
#else
enum { SP = 31, PUSHED = 0 };
#define PC(context) (context)->pc

static void *place(mcontext_t *context, int number) {
    if (number < 32) return number == SP ? &context->sp : &context->regs[number];
    return number >= 64 ? &((struct fpsimd_context *)context->__reserved)->vregs[number - 64] : 0;
}

static void stop_after_next(mcontext_t *context) {
    static uint32_t displaced;
    uint32_t *next = (uint32_t *)context->pc;
    if (displaced) next[0] = displaced;
    int step = (next[0] >> 24 & 0x7f) == 0x35 ? next[0] >> 5 & 0x7ffff : 1; // cbnz
    displaced = next[step];
    next[step] = 0xd4200000; // brk
    __builtin___clear_cache(next, next + step + 1);
}
#endif

static void stopped(int signal, siginfo_t *info, void *user) {
    static int stops;
    mcontext_t *context = &((ucontext_t *)user)->uc_mcontext;
    if (!stops++) {
        for (int i = 0; i < REGISTERS; i++) {
            uint64_t value = i == SP ? (uint64_t)&stack[ENTRY - PUSHED] : 0x9e3779b97f4a7c15 * (i + 1);
            if (i < 64 && place(context, i)) memcpy(place(context, i), &value, 8);
        }
        PC(context) = (uint64_t)code;
    }
    printf("%lx", (char *)PC(context) - code);
    for (int i = 0; i < REGISTERS; i++) {
        uint64_t value = 0;
        if (place(context, i)) memcpy(&value, place(context, i), 8);
        printf(" %lx", value);
    }
    for (int i = 0; i < WORDS; i++) printf(" %lx", stack[i]);
    puts("");
    if ((char *)PC(context) == code + END) exit(0);
    stop_after_next(context);
}

int main(void) {
    static char own_stack[1 << 17];
    int private = MAP_PRIVATE | MAP_ANONYMOUS;
    code = mmap(0, CODE_BYTES, PROT_READ | PROT_WRITE | PROT_EXEC, private, -1, 0);
    if (mmap(stack, 8 * WORDS, PROT_READ | PROT_WRITE, private, -1, 0) != stack) return 2;
    if (code == MAP_FAILED || !fread(code, 1, CODE_BYTES, fopen("code.o", "rb"))) return 2;
    __builtin___clear_cache(code, code + CODE_BYTES);
    for (int i = 0; i < WORDS; i++) stack[i] = 0x5000 + i;

    sigaltstack(&(stack_t){.ss_sp = own_stack, .ss_size = sizeof own_stack}, 0);
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = stopped, .sa_flags = SA_SIGINFO | SA_ONSTACK}, 0);
#if defined(__aarch64__)
    // With SVE, a handler's changes to these would be lost.
    __asm__ volatile(".irp n, 8, 9, 10, 11, 12, 13, 14, 15\n fmov d\\n, \\n\\().0\n .endr");
#endif
    raise(SIGTRAP);
    return 2;
}
