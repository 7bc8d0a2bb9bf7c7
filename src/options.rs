//! What an embedder may choose beyond Cranelift's own flags.

use std::fmt;
use std::str::FromStr;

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
    disabled: u64,
    printed: u64,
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

    /// Commits every promotion that is legal, whether or not it pays, and gives short functions to
    /// the [`Pass::Scan`] allocator too. For testing.
    #[must_use]
    pub fn stress(mut self, stress: bool) -> Self {
        self.stress = stress;
        self
    }

    /// Turns a pass off. The code stays correct whichever passes are off.
    #[must_use]
    pub fn disable(mut self, pass: Pass) -> Self {
        self.disabled |= pass.bit();
        self
    }

    /// Records the function after a pass in [`Report::listings`](crate::Report::listings).
    #[must_use]
    pub fn print_after(mut self, pass: Pass) -> Self {
        self.printed |= pass.bit();
        self
    }

    pub(crate) fn runs(&self, pass: Pass) -> bool {
        self.disabled & pass.bit() == 0
    }

    pub(crate) fn prints(&self, pass: Pass) -> bool {
        self.printed & pass.bit() != 0
    }
}

macro_rules! passes {
    ($($(#[$doc:meta])* $pass:ident = $name:literal,)*) => {
        /// An optional stage of the backend. It parses from, and prints as, its name.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Pass {
            $($(#[$doc])* $pass,)*
        }

        impl Pass {
            /// Every pass, in the order in which they run.
            pub const ALL: &[Self] = &[$(Self::$pass),*];

            /// The name that the `extfold` command takes.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$pass => $name,)*
                }
            }
        }
    };
}

passes! {
    /// Spends the front end's [`Hints`](crate::Hints).
    Hints = "hints",
    /// Cranelift's own optimizer.
    Egraph = "egraph",
    /// Moves bitcasts and repeated expressions across block parameters.
    Params = "params",
    /// The integer, float and load combines.
    Combine = "combine",
    /// Rebuilds addresses, moving extends through arithmetic that cannot wrap.
    Promote = "promote",
    /// Decides the bounds checks and other tests before a trap that the facts prove.
    Checks = "checks",
    /// Computes before a loop what does not change in it.
    Hoist = "hoist",
    /// Steps pointers in place of indexing by a counter, and counts down to zero.
    Reduce = "reduce",
    /// Turns the sign extend of a non-negative value into a zero extend.
    Settle = "settle",
    /// Widens the block parameters that are extended, loop counters among them.
    Widen = "widen",
    /// Merges neighbouring loads, and neighbouring stores.
    Merge = "merge",
    /// Removes dead instructions and block parameters.
    Tidy = "tidy",
    /// Drops the work on bits that nobody reads.
    Trim = "trim",
    /// Orders instructions so that fewer values are alive at once.
    Schedule = "schedule",
    /// Removes decided branches, turns short ones in loops into selects, and small tables into
    /// comparisons.
    Branches = "branches",
    /// Drops the extends of registers that are extended already. This and the later passes work on
    /// machine code.
    FreeExtends = "free-extends",
    /// The target's own improvements before register allocation.
    Refine = "refine",
    /// Drops the comparisons whose answer the flags still hold.
    Flags = "flags",
    /// Drops a cheap instruction that repeats one of shortly before.
    Repeats = "repeats",
    /// Makes the constants of a loop before it.
    Constants = "constants",
    /// Saves registers only on the paths that need them. It plans here, and acts after `Copies`.
    Wrap = "wrap",
    /// Allocates registers in one walk over the code. Without it, regalloc2 takes every function.
    Scan = "scan",
    /// Drops needless spills and reloads.
    Spills = "spills",
    /// Makes values in the registers that they would be copied to, and keeps one of the blocks that
    /// make the same copies.
    Copies = "copies",
    /// The target's own improvements after register allocation.
    Polish = "polish",
}

impl Pass {
    fn bit(self) -> u64 {
        1 << self as u32
    }
}

impl fmt::Display for Pass {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Pass {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Self::ALL.iter().copied().find(|pass| pass.name() == name).ok_or_else(|| {
            let names: Vec<_> = Self::ALL.iter().map(|pass| pass.name()).collect();
            format!("unknown pass `{name}`; the passes are {}", names.join(", "))
        })
    }
}
