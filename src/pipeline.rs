//! The passes, and the way of a function through them. Data moves one way: no stage calls an
//! earlier one.

use std::fmt;
use std::str::FromStr;

use regalloc2::PRegSet;

use crate::emit::{self, Emitted, Encode};
use crate::frame::Frame;
use crate::ir::{Entity, Function};
use crate::isel::{self, Select};
use crate::mir::{self, Code, Meaning, Target};
use crate::opt::{self, Editor};
use crate::report::{Failure, Log};
use crate::settings::{OptLevel, Settings};
use crate::{Options, regalloc};

/// Defines [`Pass`], and for each stage a function that runs one of its passes.
macro_rules! passes {
    ($(
        $list:ident: fn $run:ident $(<$target:ident>)? ($context:ident: $type:ty) {
            $($(#[doc = $doc:literal])* $pass:ident = $name:literal => $body:expr,)*
        }
    )*) => {
        /// An optional stage of the backend. It parses from, and prints as, its name.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Pass {
            $($($(#[doc = $doc])* $pass,)*)*
        }

        impl Pass {
            /// Every pass, in the order in which they run.
            pub const ALL: &[Self] = &[$($(Self::$pass,)*)*];

            /// The name that the `extfold` command takes.
            pub fn name(self) -> &'static str {
                match self {
                    $($(Self::$pass => $name,)*)*
                }
            }

            #[cfg(test)]
            fn description(self) -> &'static str {
                match self {
                    $($(Self::$pass => concat!($($doc),*),)*)*
                }
            }
        }

        $(
            const $list: &[Pass] = &[$(Pass::$pass),*];

            fn $run $(<$target: Target>)? (pass: Pass, $context: &mut $type) {
                match pass {
                    $(Pass::$pass => $body,)*
                    _ => unreachable!("{pass} belongs to another stage"),
                }
            }
        )*
    };
}

passes! {
    ON_IR: fn optimize(ed: Editor) {
        /// Turns the fields of a stack slot whose address goes nowhere into values.
        Slots = "slots" => opt::dissolve_slots(ed),
        /// Leads an edge past a branch that it decides.
        Thread = "thread" => opt::thread(ed),
        /// Removes constant branches, parameters that have one value, and needless loads and stores,
        /// and moves invariants out of loops.
        Simplify = "simplify" => opt::simplify(ed),
        /// Writes out every trip of a loop that has at most eight.
        Unroll = "unroll" => opt::unroll(ed),
        /// Makes two loops of a small one that branches on an invariant.
        Unswitch = "unswitch" => opt::unswitch(ed),
        /// Runs the first trip of a small loop apart, to keep memory at fixed addresses in registers.
        Peel = "peel" => opt::peel(ed),
        /// Moves bitcasts and repeated expressions across block parameters.
        Params = "params" => opt::move_across_params(ed),
        /// Turns divisions by constants into products, and tests of their remainders into tests of
        /// divisibility.
        Divide = "divide" => opt::expand_divisions(ed),
        /// Turns products of 64 by 64 bits that are made from halves into whole ones.
        Products = "products" => opt::join_products(ed),
        /// Turns sums of limbs that are made in 128 bits into sums with a carry.
        Carries = "carries" => opt::chain_carries(ed),
        /// Runs the integer, float and load combines, which need use counts or facts.
        Combine = "combine" => opt::combine(ed),
        /// Runs most trips of a counted loop several at a time, in vectors.
        Vectorize = "vectorize" => opt::vectorize(ed),
        /// Rebuilds addresses, moving extends through arithmetic that cannot wrap.
        Promote = "promote" => opt::promote(ed),
        /// Decides the tests before a trap, and those inside a division, that the facts prove.
        Checks = "checks" => opt::prove_checks(ed),
        /// Runs only the last trip of a loop that does nothing but count.
        Finish = "finish" => opt::finish(ed),
        /// Computes the cheap invariants of a loop before it too, where a register can be spared.
        Hoist = "hoist" => opt::hoist(ed),
        /// Steps pointers in place of indexing by a counter, and counts down to zero.
        Reduce = "reduce" => opt::reduce(ed),
        /// Turns the sign extend of a non-negative value into a zero extend, and picks forms that
        /// take fewer cycles.
        Settle = "settle" => opt::settle(ed),
        /// Widens the block parameters that are extended, loop counters among them.
        Widen = "widen" => opt::widen(ed),
        /// Lets the passes up to here use the front end's hints, and then folds what those held back.
        Hints = "hints" => opt::expire_hints(ed),
        /// Merges neighbouring loads, and neighbouring stores.
        Merge = "merge" => opt::merge(ed),
        /// Removes dead instructions and block parameters.
        Tidy = "tidy" => opt::tidy(ed),
        /// Drops the work on bits that nobody reads.
        Trim = "trim" => opt::trim(ed),
        /// Moves each pure instruction down to where it is needed.
        Place = "place" => opt::place(ed),
        /// Orders instructions so that fewer values are alive at once.
        Schedule = "schedule" => opt::schedule(ed),
        /// Removes decided branches, turns short ones in loops into selects and small tables into
        /// comparisons, and completes other tables.
        Branches = "branches" => opt::simplify_branches(ed),
    }

    ON_VIRTUAL: fn improve<T>(cx: Machine<T>) {
        /// Drops the extends of registers that are extended already.
        FreeExtends = "free-extends" => {
            mir::drop_free_extends(&mut cx.code, cx.func, cx.settings.verifies, cx.log);
        },
        /// Makes the target's own improvements on virtual registers, such as AArch64's load pairs.
        Refine = "refine" => cx.target.refine(&mut cx.code),
        /// Drops the comparisons whose answer the flags still hold.
        Flags = "flags" => mir::reuse_flags(&mut cx.code),
        /// Drops a sum, an extend or a long constant that repeats one of shortly before.
        Repeats = "repeats" => mir::drop_repeats(&mut cx.code),
        /// Makes the constants of a loop before it.
        Constants = "constants" => if cx.settings.hoists {
            mir::hoist_constants(cx.target, &mut cx.code);
        },
        /// Saves registers only on the paths that need them. It plans here, and acts after `copies`.
        Wrap = "wrap" => if Frame::may_be_deferred(cx.settings, cx.func) {
            mir::plan_wrapping(&mut cx.code);
        },
        /// Allocates registers in one walk over the code. Without it, regalloc2 takes every function.
        Scan = "scan" => cx.scans = true,
    }

    ON_PHYSICAL: fn tidy<T>(cx: Machine<T>) {
        /// Drops needless spills and reloads.
        Spills = "spills" => mir::tidy_spills(&mut cx.code),
        /// Makes values in the registers that they would be copied to, and keeps one of the blocks that
        /// make the same copies.
        Copies = "copies" => {
            mir::tidy_copies(&mut cx.code);
            mir::merge_twins(&mut cx.code);
        },
        /// Makes the target's own improvements on physical registers, such as x86-64's folded reloads.
        Polish = "polish" => cx.target.polish(&mut cx.code),
    }
}

/// What the passes on machine code work on.
struct Machine<'a, T: Target> {
    target: &'a T,
    settings: &'a Settings,
    func: &'a Function,
    log: &'a mut Log,
    code: Code<T>,
    scans: bool,
}

/// A function at the end of its way.
pub(crate) struct Output {
    pub emitted: Emitted,
    pub frame: Frame,
    pub log: Log,
    /// The machine code for reading, if that was asked for.
    pub listing: Option<String>,
}

/// Takes a function that has just been imported to the end.
pub(crate) fn run<T: Select + Encode>(
    target: &T,
    mut ed: Editor,
    options: &Options,
    lists: bool,
    allocator: &mut regalloc2::Ctx,
) -> Result<Output, Failure> {
    let settings = ed.settings;
    let is_quick = settings.opt_level == OptLevel::None;
    if !is_quick {
        opt::hoist_anchored(&mut ed);
    }
    ed.log.lap("import");
    verify(&ed, "import")?;
    for &pass in ON_IR {
        if pass == Pass::Params && !is_quick {
            ed.find_defences();
        }
        if options.runs(pass) && !is_quick {
            ed.log.begin_stage(pass.name());
            optimize(pass, &mut ed);
            ed.log.lap(pass.name());
            verify(&ed, pass.name())?;
        }
        if options.prints(pass) {
            let listing = ed.display(ed.flow.blocks()).to_string();
            ed.log.listings.push((pass.name(), listing));
        }
    }
    let (func, flow) = ed.finish();
    let mut log = std::mem::take(&mut func.log);
    let code = isel::select(target, settings, func, &flow, &mut log)?;
    log.lap("lowering");

    let mut cx = Machine { target, settings, func, log: &mut log, code, scans: false };
    cx.verify("lowering")?;
    let mut meaning = None;
    for &pass in ON_VIRTUAL {
        if pass == Pass::Wrap {
            if cx.log.explains() {
                cx.log.still_extend.extend(cx.code.extending_origins().map(Entity::index));
            }
            mir::mark_unlikely(&mut cx.code.blocks);
        }
        if options.runs(pass) && (!is_quick || pass == Pass::Scan) {
            improve(pass, &mut cx);
            cx.verify(pass.name())?;
        }
        if pass == Pass::Scan {
            meaning = settings.checks_allocation.then(|| Meaning::of(&cx.code));
            regalloc::allocate(target, settings, cx.scans, &mut cx.code, allocator)?;
        }
        cx.finish(pass, options);
    }
    // Editing allocated code would void what is known of labelled values.
    let may_edit = cx.code.locations.is_empty();
    for &pass in ON_PHYSICAL {
        if pass == Pass::Polish && may_edit {
            mir::wrap(target, &mut cx.code, Frame::may_defer_record(target, settings));
            cx.log.lap(Pass::Wrap.name());
        }
        if options.runs(pass) && !is_quick && may_edit {
            tidy(pass, &mut cx);
        }
        cx.finish(pass, options);
    }

    let mut code = cx.code;
    let frame = Frame::new(target, settings, func, &code)?;
    if let Some(meaning) = meaning {
        let convention = code.convention(target);
        let saves = [
            convention.callee_saved,
            frame.saved.iter().copied().fold(PRegSet::empty(), PRegSet::with),
        ];
        mir::check_allocated(&meaning, &code, saves)
            .map_err(|fault| Failure::Internal(format!("in the final code, {fault}")))?;
    }
    let layout = emit::lay_out(&mut code, &frame, settings.opt_level);
    log.lap("layout");
    let emitted = emit::emit(target, settings, func, &code, &frame, &layout)?;
    log.lap("emission");
    if log.explains() {
        func.log = log;
        let fates = opt::explain(func, &flow, settings);
        log = std::mem::take(&mut func.log);
        log.fates = fates;
    }
    Ok(Output { emitted, frame, log, listing: lists.then(|| code.to_string()) })
}

fn verify(ed: &Editor, stage: &str) -> Result<(), Failure> {
    let verdict = if ed.settings.verifies { ed.verify() } else { Ok(()) };
    verdict.map_err(|fault| Failure::Internal(format!("after `{stage}`, {fault}")))
}

impl<T: Target> Machine<'_, T> {
    fn verify(&self, stage: &str) -> Result<(), Failure> {
        let verdict = if self.settings.verifies { mir::check_form(&self.code) } else { Ok(()) };
        verdict.map_err(|fault| Failure::Internal(format!("after `{stage}`, {fault}")))
    }

    fn finish(&mut self, pass: Pass, options: &Options) {
        self.log.lap(pass.name());
        if options.prints(pass) {
            self.log.listings.push((pass.name(), self.code.to_string()));
        }
    }
}

impl Options {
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

    fn prints(&self, pass: Pass) -> bool {
        self.printed & pass.bit() != 0
    }
}

impl Pass {
    fn bit(self) -> u64 {
        1 << self as u32
    }

    /// Whether the function is IR after it, as opposed to machine code.
    pub(crate) fn leaves_ir(self) -> bool {
        ON_IR.contains(&self)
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

#[test]
fn the_manual_lists_the_passes_as_they_are() {
    let rows = Pass::ALL.iter().map(|pass| format!("| `{pass}` |{} |\n", pass.description()));
    let table: String = rows.collect();
    let manual = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/architecture.md");
    let is_listed = std::fs::read_to_string(manual).unwrap().contains(&format!("|\n{table}\n"));
    assert!(is_listed, "docs/architecture.md is to have these rows:\n{table}");
}
