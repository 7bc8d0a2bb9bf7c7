# What the `run` scripts share. The caller sets $here, its own folder, and sources this file.
# shellcheck shell=sh disable=SC2154

root=$(cd "$here/../.." && pwd)
# shellcheck source=scripts/common.sh
. "$root/scripts/common.sh"

# source_of CRATE VERSION: has Cargo fetch a published crate, and prints its folder.
source_of() {
    scratch=$cache/fetch/$1
    mkdir -p "$scratch/src"
    : >"$scratch/src/lib.rs"
    printf '[package]\nname = "fetch"\nedition = "2024"\n[workspace]\n[dependencies]\n%s = "=%s"\n' \
        "$1" "$2" >"$scratch/Cargo.toml"
    manifest=$(cargo metadata --quiet --format-version 1 --manifest-path "$scratch/Cargo.toml" |
        grep -o "[^\"]*/$1-$2[^\"/]*/Cargo.toml") || return
    dirname "$manifest"
}

# patched CRATE VERSION PATCH FOLDER: makes the folder a patched copy of a published crate.
# The patch goes in last, as a mark of success.
patched() {
    mark=$4/$(basename "$3")
    if cmp -s "$3" "$mark"; then return; fi
    need patch patch
    published=$(source_of "$1" "$2")
    rm -rf "$4"
    cp -R "$published" "$4"
    patch --quiet -p1 -d "$4" <"$3"
    cp "$3" "$mark"
}

# embedder CRATE VERSION: prepares $copy, a JIT library with this folder's patch and lock file.
embedder() {
    copy=$cache/$1
    patched "$1" "$2" "$here/extfold.patch" "$copy"
    cp "$here/Cargo.lock" "$copy"
}

# in_copy CARGO-COMMAND ARGUMENT...: runs Cargo on $copy, whose tests need no debug info.
in_copy() {
    subcommand=$1
    shift
    CARGO_BUILD_BUILD_DIR=$cache/embedders CARGO_PROFILE_DEV_DEBUG=false CARGO_INCREMENTAL=0 \
        cargo "$subcommand" --manifest-path "$copy/Cargo.toml" \
        --config "patch.crates-io.extfold-switch.path='$root/integrations/switch'" "$@"
}

# Brings this folder's lock file up to date with the patch and with extfold's dependencies.
lock() {
    in_copy update --workspace
    cp "$copy/Cargo.lock" "$here"
}

# test_both CARGO-TEST-ARGUMENT...: runs the tests of $copy on each backend, and compares them.
test_both() {
    in_copy test --locked --no-run "$@"
    : >"$copy/functions.log"
    for backend in cranelift extfold; do
        echo "Testing with $backend, into $copy/$backend.log" >&2
        (
            export EXTFOLD_BACKEND=$backend EXTFOLD_LOG="$copy/functions.log"
            unset RUST_TEST_NOCAPTURE
            # With one thread, a test's line would be written in two parts, around its own output.
            RUST_TEST_THREADS=2 in_copy test --locked --color never --no-fail-fast "$@" \
                --config "target.'cfg(unix)'.runner='timeout 1200'"
        ) >"$copy/$backend.log" 2>&1 || true # The comparison decides.
    done
    awk -f "$root/integrations/compare.awk" \
        from=cranelift "$copy/cranelift.log" from=extfold "$copy/extfold.log" \
        from=switch "$copy/functions.log"
}
