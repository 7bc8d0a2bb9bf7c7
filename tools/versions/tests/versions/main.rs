//! One suite, compiled for each version of Cranelift that a feature turns on, and for the oldest.
//! `scripts/test-version` runs it.

#![allow(clippy::duplicate_mod)]

#[path = "."]
mod v0_135 {
    use cranelift_jit as jit;
    use extfold::v0_135 as this;
    const MINOR: u32 = 135;
    use carry::try_ours as compile_corpus;

    mod abi;
    mod carry;
    mod corpus;
    mod fallback;
    mod modules;
    mod records;
    mod sites;
}

#[cfg(feature = "cranelift-0_136")]
#[path = "."]
mod v0_136 {
    use cranelift_jit_0_136 as jit;
    use extfold::v0_136 as this;
    const MINOR: u32 = 136;
    use carry::try_ours as compile_corpus;

    mod abi;
    mod carry;
    mod corpus;
    mod fallback;
    mod modules;
    mod records;
    mod sites;
}

#[cfg(feature = "cranelift-0_137")]
#[path = "."]
mod v0_137 {
    use cranelift_jit_0_137 as jit;
    use extfold::v0_137 as this;
    const MINOR: u32 = 137;
    use wrapper::try_wrapped as compile_corpus;

    mod abi;
    mod carry;
    mod corpus;
    mod fallback;
    mod modules;
    mod records;
    mod sites;
    mod throws;
    mod wrapper;
}

#[cfg(feature = "cranelift-0_138")]
#[path = "."]
mod v0_138 {
    use cranelift_jit_0_138 as jit;
    use extfold::v0_138 as this;
    const MINOR: u32 = 138;
    use wrapper::try_wrapped as compile_corpus;

    mod abi;
    mod carry;
    mod corpus;
    mod fallback;
    mod modules;
    mod polls;
    mod records;
    mod sites;
    mod throws;
    mod volatile;
    mod wrapper;
}

#[cfg(feature = "cranelift-0_139")]
#[path = "."]
mod v0_139 {
    use cranelift_jit_0_139 as jit;
    use extfold::v0_139 as this;
    const MINOR: u32 = 139;
    use wrapper::try_wrapped as compile_corpus;

    mod abi;
    mod carry;
    mod corpus;
    mod fallback;
    mod modules;
    mod newest;
    mod polls;
    mod records;
    mod sites;
    mod throws;
    mod volatile;
    mod wrapper;
}
