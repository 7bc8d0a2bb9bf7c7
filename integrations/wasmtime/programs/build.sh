# Part of `run`. Builds into $programs each NAME.wasm, and NAME.expected: what a native build prints.
# shellcheck shell=sh disable=SC2154

programs=$build/programs
mkdir -p "$programs"

# stale NAME: whether the program is missing, or was built from other drivers or flags.
stale() {
    recipe=$(cat "$here/programs/$1.c" "$here/programs/driver.h" "$here/programs/build.sh" | cksum)
    [ ! -f "$programs/$1.recipe" ] || [ "$(cat "$programs/$1.recipe")" != "$recipe" ]
}

# program NAME CLANG-ARGUMENT...
program() {
    name=$1
    shift
    echo "Building $name.wasm" >&2
    need_wasi
    clang-22 -w -o "$programs/native" "$here/programs/$name.c" "$@" -lm
    (cd "$programs" && ./native >"$name.expected" && rm native)
    # Clang would hand the result to a `wasm-opt` that happens to be installed.
    clang-22 -w --target=wasm32-wasi --sysroot=/usr -O2 --no-wasm-opt \
        -Wl,-z,stack-size=1048576,--strip-debug \
        -D_WASI_EMULATED_SIGNAL -D_WASI_EMULATED_PROCESS_CLOCKS -lwasi-emulated-process-clocks \
        -I"$programs/include" -o "$programs/$name.wasm" "$here/programs/$name.c" "$@"
    echo "$recipe" >"$programs/$name.recipe"
}

# SQLite comes first: its source is also the text that the others work on.
if stale sqlite; then
    from=$(source_of libsqlite3-sys 0.41.0)/sqlite3
    head -c 1500000 "$from/sqlite3.c" >"$programs/corpus"
    program sqlite -I"$from" "$from/sqlite3.c" \
        -DSQLITE_OS_OTHER=1 -DSQLITE_THREADSAFE=0 -DSQLITE_TEMP_STORE=3 -DSQLITE_OMIT_LOAD_EXTENSION
fi

if stale bzip2; then
    from=$(source_of bzip2-sys 0.1.13)/bzip2-1.0.8
    program bzip2 -I"$from" -DBZ_NO_STDIO "$from/blocksort.c" "$from/bzlib.c" "$from/compress.c" \
        "$from/crctable.c" "$from/decompress.c" "$from/huffman.c" "$from/randtable.c"
fi

if stale lz4; then
    from=$(source_of lz4-sys 1.11.1)/liblz4/lib
    program lz4 -I"$from" "$from/lz4.c"
fi

if stale zstd; then
    from=$(source_of zstd-sys 2.2.1)/zstd/lib
    program zstd -I"$from" -DZSTD_DISABLE_ASM -DZSTD_NO_INTRINSICS -DZSTD_TRACE=0 \
        "$from"/common/*.c "$from"/compress/*.c "$from"/decompress/*.c
fi

# WASI has no `setjmp`, so a Lua error aborts. Fixed seeds make every run do the same work.
if stale lua; then
    from=$(source_of lua-src 551.1.1)/lua-5.4.9
    mkdir -p "$programs/include"
    : >"$programs/include/setjmp.h"
    (
        set --
        for file in "$from"/*.c; do
            case ${file##*/} in
                linit.c | liolib.c | loslib.c | loadlib.c) ;;
                *) set -- "$@" "$file" ;;
            esac
        done
        program lua -I"$from" "$@" '-Dluai_makeseed(L)=0' '-Dl_randomizePivot()=0' \
            '-DLUAI_THROW(L,c)=abort()' '-DLUAI_TRY(L,c,a)={a}' -Dluai_jmpbuf=int
    )
fi
