// Compresses text with bzip2, and expands it again.

#include "bzlib.h"
#include "driver.h"

enum { SIZE = 250000 };

void bz_internal_error(int code) {
    fprintf(stderr, "bzip2's internal error %d\n", code);
    exit(1);
}

static void run_round(void) {
    char *text = read_corpus(SIZE), *packed = allocate(SIZE), *unpacked = allocate(SIZE);
    unsigned packed_size = SIZE, size = SIZE;
    require(BZ2_bzBuffToBuffCompress(packed, &packed_size, text, SIZE, 9, 0, 0) == BZ_OK, "compress");
    require(BZ2_bzBuffToBuffDecompress(unpacked, &size, packed, packed_size, 0, 0) == BZ_OK, "expand");
    require(size == SIZE && !memcmp(text, unpacked, SIZE), "round trip");
    print_digest("bzip2", packed, packed_size);
    free(packed), free(unpacked);
}
