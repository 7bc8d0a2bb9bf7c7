// Compresses text with zstd at three levels, each with its own match finder, and expands it again.

#include "driver.h"
#include "zstd.h"

enum { SIZE = 500000 };

static void run_round(void) {
    static const int levels[] = {1, 3, 9};
    char *text = read_corpus(SIZE), *packed = allocate(SIZE), *unpacked = allocate(SIZE);
    for (size_t i = 0; i < sizeof levels / sizeof *levels; i++) {
        size_t size = ZSTD_compress(packed, SIZE, text, SIZE, levels[i]);
        require(!ZSTD_isError(size), "compress");
        memset(unpacked, 0, SIZE);
        require(ZSTD_decompress(unpacked, SIZE, packed, size) == SIZE, "expand");
        print_digest("packed", packed, size);
        print_digest("unpacked", unpacked, SIZE);
    }
    free(packed), free(unpacked);
}
