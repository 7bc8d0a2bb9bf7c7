// Runs each caller with each callee that generated.h pairs it with, and prints what goes wrong.
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unwind.h>

enum { ROWS = 4, SLOTS = 64, SLOT_BYTES = 16, MAPPED_BYTES = 1 << 24 };
static const char *const ROW_NAMES[ROWS] = {"argument", "result", "caller's value", "callee's value"};

struct data {
    struct { uint8_t source[SLOTS][SLOT_BYTES], copy[SLOTS][SLOT_BYTES]; } rows[ROWS];
    void (*hook)(void);
};

// A row ends at a slot of no bytes.
struct slot { uint8_t bytes; bool narrow, is_signed; };
struct layout { const char *name; bool unwinds; struct slot rows[ROWS][SLOTS]; };
struct pair { const char *name; const struct layout *layout; void *caller, *callee; };

// Calls caller(callee) with the callee-saved registers loaded from `registers`, and stores them
// back there. The call returns to `entered`.
void enter(void *callee, void *caller, uint64_t *registers);
extern const char entered[];

#if defined(__x86_64__)
static const int DWARF_NUMBERS[] = {3, 6, 12, 13, 14, 15};
__asm__(".pushsection .text\n"
        ".globl entered\n"
        "enter:\n"
        ".set at, 0\n"
        ".irp r, rbx, rbp, r12, r13, r14, r15\n"
        "  push %\\r; mov at(%rdx), %\\r; .set at, at + 8\n"
        ".endr\n"
        "  push %rdx; call *%rsi\n"
        "entered: pop %rdx\n"
        ".irp r, r15, r14, r13, r12, rbp, rbx\n"
        "  .set at, at - 8; mov %\\r, at(%rdx); pop %\\r\n"
        ".endr\n"
        "  ret\n"
        ".popsection");
#elif defined(__aarch64__)
static const int DWARF_NUMBERS[] = {19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 72, 73, 74, 75, 76, 77, 78, 79};
__asm__(".pushsection .text\n"
        ".macro exchange to, from\n"
        ".set at, 0\n"
        ".irp r, x19,x20,x21,x22,x23,x24,x25,x26,x27,x28,x29,d8,d9,d10,d11,d12,d13,d14,d15\n"
        "  str \\r, [\\to, at]; ldr \\r, [\\from, at]; .set at, at + 8\n"
        ".endr\n"
        ".endm\n"
        ".balign 4\n"
        ".globl entered\n"
        "enter:\n"
        "  sub sp, sp, 176; stp x2, x30, [sp, 160]\n"
        "  exchange sp, x2\n"
        "  blr x1\n"
        "entered: ldp x2, x30, [sp, 160]\n"
        "  exchange x2, sp\n"
        "  add sp, sp, 176; ret\n"
        ".popsection");
#endif

enum { SAVED = sizeof DWARF_NUMBERS / sizeof *DWARF_NUMBERS };

static const struct pair *current;
static int failures, frames;
static bool arrived;

static void expect(bool condition, const char *what, int which) {
    if (condition) return;
    printf("%s: wrong %s %d, in %s\n", current->name, what, which, current->layout->name);
    failures++;
}

static uint64_t canary(int index) { return 0x9e3779b97f4a7c15 * (index + 1); }

static _Unwind_Reason_Code visit(struct _Unwind_Context *context, void *unused) {
    frames++;
    if (_Unwind_GetIP(context) != (uintptr_t)entered) return _URC_NO_REASON;
    for (int i = 0; i < SAVED; i++)
        expect(_Unwind_GetGR(context, DWARF_NUMBERS[i]) == canary(i), "unwound register", DWARF_NUMBERS[i]);
    arrived = true;
    return _URC_NORMAL_STOP;
}

__attribute__((noinline)) static void unwind(void) {
    _Unwind_Backtrace(visit, 0);
    // This function, the callee, the caller and `enter`.
    expect(frames == 4, "number of frames", frames);
}

#include "generated.h"

static void *map(uint64_t address, const char *path) {
    void *at = mmap((void *)address, MAPPED_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (at == MAP_FAILED || (address && (uint64_t)at != address)) perror("mmap"), exit(2);
    FILE *file = path ? fopen(path, "rb") : 0;
    if (path && !(file && fread(at, 1, MAPPED_BYTES, file) && feof(file))) perror(path), exit(2);
    return at;
}

static void run(struct data *data) {
    for (size_t i = 0; i < sizeof data->rows; i++) ((uint8_t *)data->rows)[i] = rand() >> 8;
    uint64_t registers[SAVED];
    for (int i = 0; i < SAVED; i++) registers[i] = canary(i);
    frames = arrived = 0;
    enter(current->callee, current->caller, registers);

    for (int i = 0; i < SAVED; i++) expect(registers[i] == canary(i), "saved register", DWARF_NUMBERS[i]);
    expect(arrived == current->layout->unwinds, "end of unwinding at frame", frames);
    for (int row = 0; row < ROWS; row++) {
        const struct slot *slot = current->layout->rows[row];
        for (int i = 0; slot[i].bytes; i++) {
            uint8_t *source = data->rows[row].source[i];
            int bytes = slot[i].bytes, fill = slot[i].is_signed && source[bytes - 1] >= 0x80 ? 0xff : 0;
            while (slot[i].narrow && bytes < 8) source[bytes++] = fill;
            expect(!memcmp(source, data->rows[row].copy[i], bytes), ROW_NAMES[row], i);
        }
    }
}

void __register_frame(void *eh_frame);

int main(void) {
    setvbuf(stdout, 0, _IOLBF, 0);
    char *code = map(CODE, "code");
    if (mprotect(code, MAPPED_BYTES, PROT_READ | PROT_EXEC)) perror("mprotect"), exit(2);
    __builtin___clear_cache(code, code + MAPPED_BYTES);
    __register_frame(map(0, "eh_frame"));
    struct data *data = map(DATA, 0);
    data->hook = unwind;

    size_t pairs = sizeof PAIRS / sizeof *PAIRS;
    for (current = PAIRS; current < PAIRS + pairs; current++) run(data);
    printf("%zu pairs, %d failures\n", pairs, failures);
}
