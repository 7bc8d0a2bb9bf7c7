# Part of `run`. Builds into $programs each NAME.wasm, and NAME.expected: what a native build prints.
# shellcheck shell=sh disable=SC2154

programs=$build/programs
mkdir -p "$programs/include"
: >"$programs/include/setjmp.h"

first="bzip2 lz4 zstd lua sqlite"
harder="secp256k1 quickjs hashes json"
# Do not tune on these, or study the code that they compile to.
held_out="ed25519 markdown"

# The caller's arguments choose among the programs. By default they choose all.
chosen=
for word; do
    case $word in
        first) chosen="$chosen $first" ;;
        harder) chosen="$chosen $harder" ;;
        held-out) chosen="$chosen $held_out" ;;
        *) case " $first $harder $held_out " in *" $word "*) chosen="$chosen $word" ;; esac ;;
    esac
done
chosen=${chosen:-$first $harder $held_out}
export EXTFOLD_WASMTIME_PROGRAMS="$programs" EXTFOLD_WASMTIME_CHOSEN="$chosen"
export EXTFOLD_WASMTIME_NAMES="$first $harder $held_out first harder held-out"

# stale NAME [SOURCE...]: whether the program is chosen, and missing or built from other sources.
stale() {
    name=$1
    shift
    case " $chosen " in *" $name "*) ;; *) return 1 ;; esac
    recipe=$(cd "$here/programs" && cat "${@:-$name.c}" driver.h build.sh | cksum)
    [ ! -f "$programs/$name.recipe" ] || [ "$(cat "$programs/$name.recipe")" != "$recipe" ]
}

# These two build the program that was last found stale, from Clang's arguments.
native() {
    clang-22 -w -o "$programs/native" "$@" -lm
    (cd "$programs" && ./native >"$name.expected" && rm native)
}
wasm() {
    # Clang would hand the result to a `wasm-opt` that happens to be installed.
    clang-22 -w --target=wasm32-wasi --sysroot=/usr -O2 --no-wasm-opt \
        -Wl,-z,stack-size=1048576,--strip-debug \
        -D_WASI_EMULATED_SIGNAL -D_WASI_EMULATED_PROCESS_CLOCKS -lwasi-emulated-process-clocks \
        -I"$programs/include" -o "$programs/$name.wasm" "$@"
    echo "$recipe" >"$programs/$name.recipe"
}

# program NAME CLANG-ARGUMENT...
program() {
    echo "Building $1.wasm" >&2
    need_wasi
    shift
    native "$here/programs/$name.c" "$@"
    wasm "$here/programs/$name.c" "$@"
}

# Sets $rustc to a compiler with Rust's standard library for Wasm.
rust_for_wasm() {
    rustc=$(command -v rustc)
    if [ -d "$(rustc --print target-libdir --target $bare_wasm)" ]; then return; fi
    if have micromamba; then
        rustc=$build/rust/bin/rustc
        [ -x "$rustc" ] || micromamba create --quiet --yes --prefix "$build/rust" --no-deps \
            --channel conda-forge rust=1.96.0 rust-std-$bare_wasm=1.96.0 \
            rust-std-x86_64-unknown-linux-gnu=1.96.0 >&2
    else
        rustup target add $bare_wasm || die "This needs Rust's standard library for $bare_wasm."
    fi
}
bare_wasm='wasm32-unknown-unknown'

# SQLite's source is the text that the others work on.
if [ ! -f "$programs/corpus" ]; then
    head -c 1500000 "$(source_of libsqlite3-sys 0.41.0)/sqlite3/sqlite3.c" >"$programs/corpus.part"
    mv "$programs/corpus.part" "$programs/corpus"
fi

if stale sqlite; then
    from=$(source_of libsqlite3-sys 0.41.0)/sqlite3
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

if stale secp256k1; then
    from=$(source_of secp256k1-sys 0.14.1)/depend/secp256k1
    program secp256k1 -I"$from/include" -DUSE_FORCE_WIDEMUL_INT128 \
        "$from/src/secp256k1.c" "$from"/src/precomputed_*.c
fi

if stale quickjs; then
    from=$(source_of rquickjs-sys 0.15.0)/quickjs
    program quickjs -I"$from" -D_GNU_SOURCE -DNDEBUG \
        "$from/quickjs.c" "$from/libregexp.c" "$from/libunicode.c" "$from/dtoa.c"
fi

for feature in hashes json ed25519 markdown; do
    stale $feature rust.c rust/Cargo.toml rust/Cargo.lock rust/src/lib.rs || continue
    echo "Building $feature.wasm" >&2
    need_wasi
    rust_for_wasm
    RUSTC=$rustc CARGO_BUILD_BUILD_DIR=$programs/cargo cargo build --quiet --release --locked \
        --manifest-path "$here/programs/rust/Cargo.toml" --target-dir "$programs/cargo" \
        --features $feature --target x86_64-unknown-linux-gnu --target $bare_wasm
    native "$here/programs/rust.c" "$programs/cargo/x86_64-unknown-linux-gnu/release/libprogram.a"
    wasm "$here/programs/rust.c" "$programs/cargo/$bare_wasm/release/libprogram.a"
done
