// Maps a linked image and a data buffer, makes a batch of calls, and reports how each ended.
//
// Standard input:  a header, the image, the data, the libcalls' names, the facts, and for each call
//                  an entry followed by its values.
// Standard output: READY, and for each call a reply, its values, and an offset and a word for each
//                  word of the data that it changed.
#define _GNU_SOURCE
#include <math.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <time.h>
#include <ucontext.h>

typedef uint64_t u64;
static const u64 READY = 0x7964616572;
enum { NAME_BYTES = 32, SIGNAL_STACK_BYTES = 1 << 18 };

static struct {
    u64 code, code_bytes, zeroed, zeroed_bytes, data, data_bytes, timeout_us, pins, libcalls, facts, calls;
} header;
static struct { u64 trampoline, callee, value_bytes; } entry;
static struct { u64 signal, pc, address, clobbered, nanoseconds, writes; } reply;

// Calls trampoline(callee, values) with the callee-saved registers loaded from `registers`, and
// stores them back there afterwards. Its own caller's registers are safe whatever the callee does.
void enter(u64 callee, void *values, u64 trampoline, u64 *registers);

// Does nothing and changes no register: Linux grows the main stack without probes.
void probestack(void);

// The routines that `runtime.rs` describes. Each notes its caller's state, and goes on in C.
void throw_routine(void), collect_routine(void);

// That state. Registers are by their encoding, the floats from 32 on.
struct { u64 registers[64], fp, pc; } caller;

// Goes to `caller.pc`, with that frame pointer and those of its registers that a callee saves.
_Noreturn void resume(u64 sp, u64 first_payload, u64 second_payload);

#if defined(__x86_64__)
enum { PINNED = 15 };
enum { SAVED_REGISTERS = 6 };
#define PC(context) ((context)->uc_mcontext.gregs[REG_RIP])
__asm__(".pushsection .text\n"
        "enter:\n"
        ".set at, 0\n"
        ".irp r, rbx, rbp, r12, r13, r14, r15\n"
        "  push %\\r; mov at(%rcx), %\\r; .set at, at + 8\n"
        ".endr\n"
        "  push %rcx; call *%rdx; pop %rcx\n"
        ".irp r, r15, r14, r13, r12, rbp, rbx\n"
        "  .set at, at - 8; mov %\\r, at(%rcx); pop %\\r\n"
        ".endr\n"
        "probestack: ret\n"
        ".macro routine name\n"
        "\\name\\()_routine:\n"
        "  mov %rbx, caller + 8 * 3(%rip)\n"
        ".irp n, 12, 13, 14, 15\n"
        "  mov %r\\n, caller + 8 * \\n(%rip)\n"
        ".endr\n"
        "  mov %rbp, caller + 512(%rip); mov (%rsp), %rax; mov %rax, caller + 520(%rip)\n"
        "  jmp \\name\n"
        ".endm\n"
        "routine throw\n"
        "routine collect\n"
        "resume:\n"
        "  mov %rdi, %rsp; mov %rsi, %rax; mov caller + 8 * 3(%rip), %rbx\n"
        ".irp n, 12, 13, 14, 15\n"
        "  mov caller + 8 * \\n(%rip), %r\\n\n"
        ".endr\n"
        "  mov caller + 512(%rip), %rbp; jmp *caller + 520(%rip)\n"
        ".popsection");
#elif defined(__aarch64__)
enum { PINNED = 21 };
enum { SAVED_REGISTERS = 18 };
#define PC(context) ((context)->uc_mcontext.pc)
__asm__(".pushsection .text\n"
        ".macro exchange to, from\n"
        ".set at, 0\n"
        ".irp r, x19,x20,x21,x22,x23,x24,x25,x26,x27,x28,d8,d9,d10,d11,d12,d13,d14,d15\n"
        "  str \\r, [\\to, at]; ldr \\r, [\\from, at]; .set at, at + 8\n"
        ".endr\n"
        ".endm\n"
        ".balign 4\n"
        "enter:\n"
        "  sub sp, sp, 176; stp x29, x30, [sp, 160]; add x29, sp, 160; str x3, [sp, 144]\n"
        "  exchange sp, x3\n"
        "  blr x2\n"
        "  ldr x3, [sp, 144]\n"
        "  exchange x3, sp\n"
        "  ldp x29, x30, [sp, 160]; add sp, sp, 176\n"
        "probestack: ret\n"
        ".macro transfer op\n"
        "  adrp x16, caller; add x16, x16, :lo12:caller\n"
        ".irp n, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28\n"
        "  \\op x\\n, [x16, 8 * \\n]\n"
        ".endr\n"
        ".irp n, 8, 9, 10, 11, 12, 13, 14, 15\n"
        "  \\op d\\n, [x16, 256 + 8 * \\n]\n"
        ".endr\n"
        "  \\op x29, [x16, 512]; \\op x30, [x16, 520]\n"
        ".endm\n"
        "throw_routine: transfer str; b throw\n"
        "collect_routine: transfer str; b collect\n"
        "resume: mov sp, x0; mov x0, x1; mov x1, x2; transfer ldr; br x30\n"
        ".popsection");
#endif

typedef uint8_t bytes16 __attribute__((vector_size(16)));

static bytes16 pshufb(bytes16 source, bytes16 selectors) {
    bytes16 result = {0};
    for (int i = 0; i < 16; i++)
        if (selectors[i] < 0x80) result[i] = source[selectors[i] % 16];
    return result;
}

static const struct { const char *name; void *address; } LIBCALLS[] = {
    {"CeilF32", ceilf},   {"CeilF64", ceil},    {"FloorF32", floorf},       {"FloorF64", floor},
    {"TruncF32", truncf}, {"TruncF64", trunc},  {"NearestF32", nearbyintf}, {"NearestF64", nearbyint},
    {"FmaF32", fmaf},     {"FmaF64", fma},      {"Memcpy", memcpy},         {"Memset", memset},
    {"Memcmp", memcmp},   {"Memmove", memmove}, {"Probestack", probestack}, {"X86Pshufb", pshufb},
    {"%__cranelift_throw", throw_routine},      {"%__extfold_collect", collect_routine},
};

static void require(int condition, const char *what) {
    if (condition) return;
    perror(what);
    exit(1);
}

static void receive(void *to, u64 bytes) { require(fread(to, 1, bytes, stdin) == bytes, "read"); }
static void send(const void *from, u64 bytes) { fwrite(from, 1, bytes, stdout); }

static void *map(u64 address, u64 bytes) {
    if (!bytes) return (void *)address;
    void *at = mmap((void *)address, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(at != MAP_FAILED && (!address || (u64)at == address), "map memory at a fixed address");
    return at;
}

static sigjmp_buf escape;
static volatile sig_atomic_t calling;

static void on_signal(int number, siginfo_t *info, void *context) {
    if (!calling && number == SIGPROF) return;
    if (!calling) _Exit(128 + number);
    calling = 0;
    reply.signal = number;
    reply.pc = PC((ucontext_t *)context);
    reply.address = (u64)info->si_addr;
    siglongjmp(escape, 1);
}

// What holds in a frame whose return address is from `first` to `last`. A place is so far below the
// frame pointer.
static struct fact { u64 kind, first, last, place, which, handler; } *facts;
enum {
    FUNCTION,      // `which` says whether those who catch from it expect no register to be restored.
    SAVE,          // Of the register `which`.
    CONTEXT,
    SAVED_CONTEXT, // In the register `which`.
    CATCH,         // Of the tag `which`, or of any if that is -1. The stack pointer is at the place.
    ROOT,          // Of `which` bytes.
};

#define FOR_FACTS(fact)                                                  \
    for (struct fact *fact = facts; fact < facts + header.facts; fact++) \
        if (fact->first <= caller.pc && caller.pc <= fact->last)

// A return address may be signed.
static void leave_frame(void) {
    caller.pc = ((u64 *)caller.fp)[1] << 16 >> 16;
    caller.fp = ((u64 *)caller.fp)[0];
}

static const struct fact *current_function(void) {
    FOR_FACTS(fact) if (fact->kind == FUNCTION) return fact;
    return 0;
}

void throw(u64 entry_fp, u64 exit_fp, u64 exit_pc, uint32_t tag, u64 first_payload, u64 second_payload) {
    for (const struct fact *function, *callee = 0; (function = current_function()); callee = function) {
        u64 context = 0;
        FOR_FACTS(fact) {
            if (fact->kind == CONTEXT) context = *(u64 *)(caller.fp - fact->place);
            if (fact->kind == SAVED_CONTEXT) context = caller.registers[fact->which];
            if (fact->kind != CATCH || (fact->which != -1ull && context + fact->which != tag)) continue;
            for (int i = 0; i < 64 && callee && callee->which; i++)
                if (i != PINNED || !header.pins) caller.registers[i] = 0xbad0bad0bad0bad0 + i;
            caller.pc = fact->handler;
            resume(caller.fp - fact->place, first_payload, second_payload);
        }
        FOR_FACTS(fact)
            if (fact->kind == SAVE) caller.registers[fact->which] = *(u64 *)(caller.fp - fact->place);
        leave_frame();
    }
    calling = 0;
    reply.signal = SIGABRT;
    siglongjmp(escape, 1);
}

void collect(u64 distance) {
    for (; current_function(); leave_frame()) FOR_FACTS(fact) {
        if (fact->kind != ROOT) continue;
        unsigned __int128 reference = 0;
        memcpy(&reference, (void *)(caller.fp - fact->place), fact->which);
        reference += distance;
        memcpy((void *)(caller.fp - fact->place), &reference, fact->which);
    }
}

static void catch_signals(void) {
    stack_t stack = {.ss_sp = map(0, SIGNAL_STACK_BYTES), .ss_size = SIGNAL_STACK_BYTES};
    require(!sigaltstack(&stack, 0), "sigaltstack");
    struct sigaction action = {.sa_sigaction = on_signal};
    action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER | SA_RESTART;
    const int signals[] = {SIGILL, SIGTRAP, SIGBUS, SIGFPE, SIGSEGV, SIGPROF};
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++) sigaction(signals[i], &action, 0);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    // Linux leaves at least 128 MiB below the stack unmapped. QEMU is told on its command line.
    setrlimit(RLIMIT_STACK, &(struct rlimit){120 << 20, 120 << 20});
}

static u64 now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

static u64 canary(int index) { return 0x9e3779b97f4a7c15 * (index + 1); }

// The limit is on CPU time, so that a busy machine fails no test.
static void call(void *values) {
    static u64 registers[SAVED_REGISTERS];
    memset(&reply, 0, sizeof reply);
    if (sigsetjmp(escape, 0)) return;
    for (int i = 0; i < SAVED_REGISTERS; i++) registers[i] = canary(i);
    struct itimerval limit = {.it_value = {header.timeout_us / 1000000, header.timeout_us % 1000000}};
    setitimer(ITIMER_PROF, &limit, 0);
    calling = 1;
    u64 start = now();
    enter(entry.callee, values, entry.trampoline, registers);
    reply.nanoseconds = now() - start;
    calling = 0;
    for (int i = 0; i < SAVED_REGISTERS; i++) reply.clobbered |= (u64)(registers[i] != canary(i)) << i;
}

static void link_libcalls(void **pointers) {
    for (u64 i = 0; i < header.libcalls; i++) {
        char name[NAME_BYTES];
        receive(name, sizeof name);
        for (size_t k = 0; k < sizeof LIBCALLS / sizeof *LIBCALLS; k++)
            if (!strcmp(name, LIBCALLS[k].name)) pointers[i] = LIBCALLS[k].address;
    }
}

int main(void) {
    receive(&header, sizeof header);
    char *code = map(header.code, header.code_bytes);
    map(header.zeroed, header.zeroed_bytes);
    u64 *data = map(header.data, header.data_bytes), *initial = map(0, header.data_bytes);
    u64 *writes = map(0, 2 * header.data_bytes);
    receive(code, header.code_bytes);
    receive(initial, header.data_bytes);
    memcpy(data, initial, header.data_bytes);
    link_libcalls((void **)code);
    facts = map(0, header.facts * sizeof *facts);
    receive(facts, header.facts * sizeof *facts);
    require(!mprotect(code, header.code_bytes, PROT_READ | PROT_EXEC), "make the code executable");
    __builtin___clear_cache(code, code + header.code_bytes);
    catch_signals();
    send(&READY, sizeof READY);

    while (!fflush(stdout) && header.calls--) {
        receive(&entry, sizeof entry);
        void *values = aligned_alloc(16, entry.value_bytes + 16);
        receive(values, entry.value_bytes);
        call(values);
        for (u64 i = 0, words = header.data_bytes / 8; i < words; i++) {
            if (data[i] == initial[i]) continue;
            writes[2 * reply.writes] = 8 * i;
            writes[2 * reply.writes++ + 1] = data[i];
            data[i] = initial[i];
        }
        memset((void *)header.zeroed, 0, header.zeroed_bytes);
        send(&reply, sizeof reply);
        send(values, entry.value_bytes);
        send(writes, 16 * reply.writes);
        free(values);
    }
}
