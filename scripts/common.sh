# What the scripts share. The caller sets $root, the top of the checkout, and sources this file.
# shellcheck shell=sh disable=SC2154

# Whatever the scripts fetch or build outside Cargo's usual folder.
cache=${EXTFOLD_BUILD:-$root/target/scripts}
mkdir -p "$cache"
cache=$(cd "$cache" && pwd)

have() { command -v "$1" >/dev/null 2>&1; }

have_llvm_mc() {
    for program in /usr/bin/llvm-mc-*; do have "$program" && return; done
    have llvm-mc
}

die() {
    echo "$*" >&2
    exit 1
}

# install_packages DEBIAN-PACKAGE...
install_packages() {
    sudo=$([ "$(id -u)" = 0 ] || echo sudo)
    if ! have apt-get || ! have "${sudo:-env}"; then
        die "Cannot install packages here. As root, run: apt-get install $*"
    fi
    $sudo apt-get update >&2
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends "$@" >&2
}

# need FILE-OR-COMMAND DEBIAN-PACKAGE...: installs the packages unless the first is there.
need() {
    case $1 in
        /*) if [ -e "$1" ]; then return; fi ;;
        *) if have "$1"; then return; fi ;;
    esac
    shift
    install_packages "$@"
}

aarch64='aarch64-unknown-linux-gnu'

# Sets Cargo up to build for `--target $aarch64`, and to run the result under QEMU.
emulate_aarch64() {
    need aarch64-linux-gnu-gcc gcc-aarch64-linux-gnu
    need /usr/aarch64-linux-gnu/lib/libc.a libc6-dev-arm64-cross
    need qemu-aarch64 qemu-user
    export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
    # The architected algorithm for signing pointers is very slow to emulate.
    emulator="qemu-aarch64 -L /usr/aarch64-linux-gnu -cpu max,pauth-impdef=on"
    export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER="$emulator"

    if [ -d "$(rustc --print target-libdir --target $aarch64)" ]; then return; fi
    if have micromamba; then
        build_std
    else
        rustup target add $aarch64 || die "This needs Rust's standard library for $aarch64."
    fi
}

# Builds the standard library for AArch64, for a toolchain that rustup cannot add it to. The source
# comes from conda-forge, whose own builds of it lag behind the compiler.
build_std() {
    version=$(rustc --version | cut -d' ' -f2)
    sysroot=$cache/std-$version
    export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUSTFLAGS="--sysroot=$sysroot"
    export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUSTDOCFLAGS="--sysroot=$sysroot"
    if [ -d "$sysroot" ]; then return; fi

    work=$sysroot.partial
    rm -rf "$work"
    micromamba create --quiet --yes --prefix "$work/source" --no-deps --channel conda-forge \
        "rust-src=$version" >&2
    RUSTC_BOOTSTRAP=1 RUSTFLAGS=-Zforce-unstable-if-unmarked __CARGO_DEFAULT_LIB_METADATA=std \
        CARGO_PROFILE_RELEASE_OPT_LEVEL=1 CARGO_BUILD_BUILD_DIR=$work/cargo \
        cargo build --release --locked --target $aarch64 --target-dir "$work/cargo" \
        --manifest-path "$work/source/lib/rustlib/src/rust/library/sysroot/Cargo.toml"
    libraries=$work/sysroot/lib/rustlib/$aarch64/lib
    mkdir -p "$libraries"
    cp "$work/cargo/$aarch64"/release/deps/*.rlib "$libraries"
    mv "$work/sysroot" "$sysroot"
    rm -rf "$work"
}
