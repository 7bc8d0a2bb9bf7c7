//! One module for each version of Cranelift, all made of the source in `cranelift/`.
//!
//! Each gives that source its crates under their plain names, its `MINOR` number, and `since!`.
//!
//! To add a version:
//!
//! 1. Copy the newest one's features and dependencies, in `Cargo.toml` and `tools/versions/Cargo.toml`,
//!    and its module, here and in `tools/versions/tests/versions/main.rs`.
//! 2. Run `scripts/test-version` on it. That runs the fuzzer's functions, which are made on 0.135 and
//!    carried over in serialized form, and fails on a new opcode. Mend what does not compile with
//!    `since!`, in `cranelift/differences.rs` if it can go there.
//! 3. Read what changed in `cranelift-codegen` and compiles all the same: `ir/memflags.rs`,
//!    `isa/call_conv.rs`, `isa/*/abi.rs`, `isa/unwind/`, the relocations in `isa/*/inst/emit.rs`, and
//!    the methods of `TargetIsa` that have a default. A rule of the ABI becomes a field of `Dialect`.
//! 4. Give each change a test, tell users of it in `docs/versions.md`, and name the version in
//!    `.ci/run`, which tests the oldest and the newest.

#![allow(clippy::duplicate_mod)]

/// Defines `MINOR` and `since!` for a version, from those before it and itself. `$d` is a `$`.
///
/// `since!(137, new, old)` is one of two expressions, and `since! { 137: { .. } else { .. } }` one of
/// two lists of items. The other is not compiled, so it may name what the version lacks.
macro_rules! version {
    ($d:tt $($reached:tt)*) => {
        const MINOR: u32 = *[$($reached),*].last().unwrap();

        macro_rules! since {
            $(
                ($reached, $d new:expr, $d old:expr) => { $d new };
                ($reached: { $d($d new:tt)* } $d(else $d old:tt)?) => { $d($d new)* };
            )*
            ($d later:tt, $d new:expr, $d old:expr) => { $d old };
            ($d later:tt: $d new:tt $d(else { $d($d old:tt)* })?) => { $d($d($d old)*)? };
        }
    };
}

/// extfold for Cranelift 0.135.
#[cfg(feature = "cranelift-0_135")]
#[path = "cranelift"]
pub mod v0_135 {
    pub use cranelift_codegen;
    pub use cranelift_module;
    version!($ 135);

    #[path = "mod.rs"]
    mod source;
    pub use source::*;

    #[cfg(feature = "object")]
    mod object;
    #[cfg(feature = "object")]
    use cranelift_object;
    #[cfg(feature = "object")]
    pub use object::add_unwind_info;
}

/// extfold for Cranelift 0.136.
#[cfg(feature = "cranelift-0_136")]
#[path = "cranelift"]
pub mod v0_136 {
    pub use cranelift_codegen_0_136 as cranelift_codegen;
    pub use cranelift_module_0_136 as cranelift_module;
    version!($ 135 136);

    #[path = "mod.rs"]
    mod source;
    pub use source::*;

    #[cfg(feature = "object-0_136")]
    mod object;
    #[cfg(feature = "object-0_136")]
    use cranelift_object_0_136 as cranelift_object;
    #[cfg(feature = "object-0_136")]
    pub use object::add_unwind_info;
}

/// extfold for Cranelift 0.137.
#[cfg(feature = "cranelift-0_137")]
#[path = "cranelift"]
pub mod v0_137 {
    pub use cranelift_codegen_0_137 as cranelift_codegen;
    pub use cranelift_module_0_137 as cranelift_module;
    version!($ 135 136 137);

    #[path = "mod.rs"]
    mod source;
    pub use source::*;

    #[cfg(feature = "object-0_137")]
    mod object;
    #[cfg(feature = "object-0_137")]
    use cranelift_object_0_137 as cranelift_object;
    #[cfg(feature = "object-0_137")]
    pub use object::add_unwind_info;
}

/// extfold for Cranelift 0.138.
#[cfg(feature = "cranelift-0_138")]
#[path = "cranelift"]
pub mod v0_138 {
    pub use cranelift_codegen_0_138 as cranelift_codegen;
    pub use cranelift_module_0_138 as cranelift_module;
    version!($ 135 136 137 138);

    #[path = "mod.rs"]
    mod source;
    pub use source::*;

    #[cfg(feature = "object-0_138")]
    mod object;
    #[cfg(feature = "object-0_138")]
    use cranelift_object_0_138 as cranelift_object;
    #[cfg(feature = "object-0_138")]
    pub use object::add_unwind_info;
}

/// extfold for Cranelift 0.139.
#[cfg(feature = "cranelift-0_139")]
#[path = "cranelift"]
pub mod v0_139 {
    pub use cranelift_codegen_0_139 as cranelift_codegen;
    pub use cranelift_module_0_139 as cranelift_module;
    version!($ 135 136 137 138 139);

    #[path = "mod.rs"]
    mod source;
    pub use source::*;
}

/// The oldest version in the build.
pub(crate) mod oldest {
    cfg_select! {
        feature = "cranelift-0_135" => { pub use super::v0_135::*; }
        feature = "cranelift-0_136" => { pub use super::v0_136::*; }
        feature = "cranelift-0_137" => { pub use super::v0_137::*; }
        feature = "cranelift-0_138" => { pub use super::v0_138::*; }
        feature = "cranelift-0_139" => { pub use super::v0_139::*; }
        _ => { compile_error!("extfold needs one of its features `cranelift-0_*`"); }
    }
}
