// What the drivers share. `PROGRAM ROUNDS` does the same work ROUNDS times, and each round
// prints the same text.

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void run_round(void);

static inline void require(int holds, const char *what) {
    if (!holds) {
        fprintf(stderr, "failed: %s\n", what);
        exit(1);
    }
}

static inline char *allocate(size_t size) {
    char *bytes = malloc(size);
    require(bytes != NULL, "malloc");
    return bytes;
}

// The start of the file `corpus` in the current folder, read once for all rounds.
static inline char *read_corpus(size_t size) {
    static char *text;
    if (text) return text;
    text = allocate(size);
    FILE *file = fopen("corpus", "rb");
    require(file && fread(text, 1, size, file) == size, "reading the corpus");
    fclose(file);
    return text;
}

// Prints a size and a hash. It goes by words, so that it stays a small part of the work.
static inline void print_digest(const char *label, const char *bytes, size_t size) {
    uint64_t hash = 0;
    size_t at = 0;
    for (uint64_t word; at + sizeof word <= size; at += sizeof word) {
        memcpy(&word, bytes + at, sizeof word);
        hash = (hash << 5 | hash >> 59) * 31 + word;
    }
    for (; at < size; at++) hash = hash * 31 + (unsigned char)bytes[at];
    printf("%s: %zu bytes, hash %016llx\n", label, size, (unsigned long long)hash);
}

int main(int argc, char **argv) {
    for (int rounds = argc > 1 ? atoi(argv[1]) : 1; rounds > 0; rounds--) run_round();
    return 0;
}
