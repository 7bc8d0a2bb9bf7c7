// Compresses text with lz4 at two speeds, and expands it again. Wasm and a 64-bit host hash
// differently and so pack differently: what is printed is the text that came back.

#include "driver.h"
#include "lz4.h"

enum { SIZE = 1500000 };

static void run_round(void) {
    char *text = read_corpus(SIZE), *packed = allocate(SIZE), *unpacked = allocate(SIZE);
    for (int acceleration = 1; acceleration <= 4; acceleration *= 4) {
        int size = LZ4_compress_fast(text, packed, SIZE, SIZE, acceleration);
        require(size > 0 && size < SIZE / 4 * 3, "compress");
        memset(unpacked, 0, SIZE);
        require(LZ4_decompress_safe(packed, unpacked, size, SIZE) == SIZE, "expand");
        print_digest("lz4", unpacked, SIZE);
    }
    free(packed), free(unpacked);
}
