// Maps a linked image and a data buffer, makes a batch of calls, and reports how each ended.
//
// Standard input:  a header, the image, the data, the libcalls' names, and for each call an entry
//                  followed by its values.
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
    u64 code, code_bytes, zeroed, zeroed_bytes, data, data_bytes, timeout_us, libcalls, calls;
} header;
static struct { u64 trampoline, callee, value_bytes; } entry;
static struct { u64 signal, pc, address, clobbered, nanoseconds, writes; } reply;

// Calls trampoline(callee, values) with the callee-saved registers loaded from `registers`, and
// stores them back there afterwards. Its own caller's registers are safe whatever the callee does.
void enter(u64 callee, void *values, u64 trampoline, u64 *registers);

// Does nothing and changes no register: Linux grows the main stack without probes.
void probestack(void);

#if defined(__x86_64__)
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
        ".popsection");
#elif defined(__aarch64__)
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
