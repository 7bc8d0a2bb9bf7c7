//! What an embedder may choose beyond Cranelift's own flags.

/// The settings of a [`Backend`](crate::Backend).
///
/// The target, its features and the optimization level come from Cranelift's ISA object.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub(crate) strict: bool,
    pub(crate) explain: bool,
}

impl Options {
    /// The defaults: fall back where needed, and record no folds.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes it an error for a function to need stock Cranelift.
    #[must_use]
    pub fn strict(mut self, strict: bool) -> Self {
        self.strict = strict;
        self
    }

    /// Records what folded in the [`Report`](crate::Report). The code is the same either way.
    #[must_use]
    pub fn explain(mut self, explain: bool) -> Self {
        self.explain = explain;
        self
    }
}
