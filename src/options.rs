//! What an embedder may choose beyond Cranelift's own flags.

/// The settings of a [`Backend`](crate::Backend).
///
/// The target, its features and the optimization level come from Cranelift's ISA object.
///
/// ```
/// use extfold::{Backend, Options, Pass};
///
/// let options = Options::new().strict(true).disable(Pass::Hoist).print_after("promote".parse()?);
/// let backend = Backend::new(options);
/// # Ok::<(), String>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub(crate) strict: bool,
    pub(crate) explain: bool,
    pub(crate) stress: bool,
    pub(crate) timed: bool,
    pub(crate) verify: bool,
    /// Sets of passes, which `pipeline.rs` fills and reads.
    pub(crate) disabled: u64,
    pub(crate) printed: u64,
}

impl Options {
    /// The defaults: run every pass, fall back where needed, and record nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes it an error for a function to need stock Cranelift.
    #[must_use]
    pub fn strict(mut self, strict: bool) -> Self {
        self.strict = strict;
        self
    }

    /// Records in the [`Report`](crate::Report) what folded, and what became of each extend. The
    /// code is the same either way.
    #[must_use]
    pub fn explain(mut self, explain: bool) -> Self {
        self.explain = explain;
        self
    }

    /// Records in [`Report::times`](crate::Report::times) how long each stage took.
    #[must_use]
    pub fn timed(mut self, timed: bool) -> Self {
        self.timed = timed;
        self
    }

    /// Commits every promotion that is legal, whether or not it pays, gives short functions to the
    /// [`Scan`](crate::Pass::Scan) allocator too, and makes that follow only a few values from block
    /// to block. A batch inlines all that its bounds allow. For testing.
    #[must_use]
    pub fn stress(mut self, stress: bool) -> Self {
        self.stress = stress;
        self
    }

    /// Verifies the IR after each pass, as `regalloc_checker` does, without the cost of that checker.
    /// It is for the tests, and no part of the stable API.
    #[doc(hidden)]
    #[must_use]
    pub fn verify(mut self, verify: bool) -> Self {
        self.verify = verify;
        self
    }
}
