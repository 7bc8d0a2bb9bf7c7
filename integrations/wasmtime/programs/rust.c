// Drives a program of the crate in `rust`, which so needs nothing of WASI.

#include "driver.h"

enum { SIZE = 1500000 };

void work(const char *text, size_t size, void (*print)(const char *, size_t));

static void print(const char *bytes, size_t size) { print_digest("result", bytes, size); }

static void run_round(void) { work(read_corpus(SIZE), SIZE, print); }
