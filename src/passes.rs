//! The first half of the backend: CLIF in, CLIF out.
//!
//! These passes know a target only through [`Costs`]. Each leaves valid CLIF, so Cranelift's
//! verifier checks it, and any of them can be left out.

use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::{Function, Type, Value};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::settings::OptLevel;
use cranelift_codegen::{CodegenResult, Context, verify_function};

use crate::address::Shape;
use crate::clif::{Editor, Flow, Graph, Order};
use crate::combine::Divisions;
use crate::facts::Demand;
use crate::report::Log;
use crate::schedule::schedule;
use crate::{Hints, Options, Pass, address, branches, checks, combine, loads, loops, params, tidy};

/// What the passes know of a target.
pub(crate) trait Costs {
    /// Whether a load or store of this type has the addressing mode.
    fn encodes(&self, shape: Shape, ty: Type) -> bool;

    /// Whether adds, multiplies and shifts can extend an operand at no cost.
    fn extends_operands(&self) -> bool;

    /// Whether an access can add this much to its own base register afterwards.
    fn steps_after_access(&self, stride: i64) -> bool;

    /// How many integer or float registers can hold a value, across a call if `calls`.
    fn registers(&self, float: bool, calls: bool) -> i64;
}

/// A function that is ready to be lowered.
pub(crate) struct Prepared {
    pub order: Order,
    pub graph: Graph,
    /// The extends whose added bits nobody reads. CLIF has no opcode that says so.
    pub unread: EntitySet<Value>,
    pub divisions: Divisions,
}

pub(crate) struct Passes<'a> {
    pub isa: &'a dyn TargetIsa,
    pub costs: &'a dyn Costs,
    pub options: &'a Options,
}

impl Passes<'_> {
    pub fn run(&self, ctx: &mut Context, hints: &Hints, log: &mut Log) -> CodegenResult<Prepared> {
        // The passes make bitcasts, which need a handle for their flags.
        let optimizes = self.isa.flags().opt_level() != OptLevel::None
            && Editor::CASTS.iter().all(|&flags| ctx.func.dfg.mem_flags.insert(flags).is_ok());

        // The e-graph merges a hinted add with an identical one that wraps, reassociates it and
        // lifts it above its guard. So hints are spent before it, and never seen again.
        if optimizes && !hints.is_empty() && self.options.runs(Pass::Hints) {
            self.clean_up(ctx)?;
            self.edit(ctx, Some(hints), log, |ed| {
                // The float folds would drop operations whose NaNs are yet to be made canonical.
                if !self.isa.flags().enable_nan_canonicalization() {
                    self.unchecked(Pass::Combine, ed, |ed| combine::simplify(ed, self.costs));
                }
                self.unchecked(Pass::Promote, ed, |ed| self.promote(ed));
                self.unchecked(Pass::Widen, ed, |ed| self.widen(ed));
                self.check(Pass::Hints, ed.func, ed.log)
            })?;
        }

        // It runs once: a second run would narrow and reassociate what we promote. It always drops
        // redundant loads, so it must stay out if that is not wanted.
        if self.options.runs(Pass::Egraph) && self.isa.flags().enable_alias_analysis() {
            ctx.optimize(self.isa, &mut ControlPlane::default())?;
            log.lap(Pass::Egraph.name());
            log.after_egraph(&ctx.func);
            self.print(Pass::Egraph, &ctx.func, log);
        } else {
            if self.isa.flags().enable_nan_canonicalization() {
                ctx.canonicalize_nans(self.isa)?;
            }
            self.clean_up(ctx)?;
        }

        if !optimizes {
            ctx.compute_loop_analysis();
            let (unread, divisions) = Default::default();
            let order = Order::new(ctx);
            let graph = Graph::new(&ctx.func, &order);
            return Ok(Prepared { order, graph, unread, divisions });
        }
        let (mut order, mut graph, (unread, divisions)) =
            self.edit(ctx, None, log, |ed| self.fold(ed))?;
        if self.options.runs(Pass::Branches) && branches::simplify(ctx, &order, log) {
            self.clean_up_flow(ctx)?;
            ctx.compute_loop_analysis();
            order = Order::new(ctx);
            graph = Graph::new(&ctx.func, &order);
        }
        log.lap(Pass::Branches.name());
        self.check(Pass::Branches, &ctx.func, log)?;
        Ok(Prepared { order, graph, unread, divisions })
    }

    fn fold(&self, ed: &mut Editor) -> CodegenResult<(EntitySet<Value>, Divisions)> {
        let (mut unread, mut divisions) = Default::default();
        self.pass(Pass::Params, ed, |ed| params::simplify(ed, self.costs, self.options.stress))?;
        self.pass(Pass::Combine, ed, |ed| combine::simplify(ed, self.costs))?;
        self.pass(Pass::Promote, ed, |ed| self.promote(ed))?;
        self.pass(Pass::Checks, ed, checks::prove)?;
        if ed.may_hoist {
            self.pass(Pass::Hoist, ed, |ed| loops::hoist(ed, self.costs))?;
            self.pass(Pass::Reduce, ed, |ed| loops::reduce(ed, self.costs, self.options.stress))?;
        }
        self.pass(Pass::Settle, ed, |ed| combine::settle(ed, self.costs))?;
        self.pass(Pass::Widen, ed, |ed| self.widen(ed))?;
        self.pass(Pass::Merge, ed, loads::merge)?;
        self.unchecked(Pass::Combine, ed, |ed| divisions = Divisions::new(ed));
        // From here on values change in the bits that nobody reads, so no fact is asked for.
        let mut demand = Demand::new(ed, self.options.runs(Pass::Tidy));
        self.pass(Pass::Tidy, ed, |ed| tidy::remove_unused(ed, &demand))?;
        self.pass(Pass::Trim, ed, |ed| unread = combine::trim(ed, self.costs, &mut demand))?;
        self.pass(Pass::Schedule, ed, |ed| schedule(ed, self.costs))?;
        Ok((unread, divisions))
    }

    fn promote(&self, ed: &mut Editor) {
        address::promote(ed, self.costs, self.options.stress);
    }

    fn widen(&self, ed: &mut Editor) {
        params::widen(ed, self.costs, self.options.stress);
    }

    /// What `Context::optimize` does at every level to make the function fit for analysis.
    fn clean_up(&self, ctx: &mut Context) -> CodegenResult<()> {
        self.clean_up_flow(ctx)?;
        ctx.remove_constant_phis(self.isa)?;
        ctx.func.dfg.resolve_all_aliases();
        Ok(())
    }

    fn clean_up_flow(&self, ctx: &mut Context) -> CodegenResult<()> {
        ctx.flowgraph();
        ctx.eliminate_unreachable_code(self.isa)
    }

    fn edit<R>(
        &self,
        ctx: &mut Context,
        hints: Option<&Hints>,
        log: &mut Log,
        passes: impl FnOnce(&mut Editor) -> CodegenResult<R>,
    ) -> CodegenResult<(Order, Graph, R)> {
        ctx.compute_loop_analysis();
        let order = Order::new(ctx);
        let flow = Flow::new(&ctx.func, &order, &ctx.domtree);
        let confines_heap = self.isa.flags().enable_heap_access_spectre_mitigation();
        let mut editor = Editor::new(&mut ctx.func, &flow, log, hints, confines_heap);
        editor.may_hoist = self.isa.flags().enable_licm();
        editor.log.lap("analysis");
        let result = passes(&mut editor)?;
        let graph = editor.finish();
        assert!(!self.isa.flags().enable_verifier() || graph.describes(&ctx.func.dfg));
        Ok((order, graph, result))
    }

    fn pass(
        &self,
        pass: Pass,
        ed: &mut Editor,
        run: impl FnOnce(&mut Editor),
    ) -> CodegenResult<()> {
        self.unchecked(pass, ed, run);
        self.check(pass, ed.func, ed.log)
    }

    /// Runs a pass unless it is turned off, and neither prints nor verifies what it leaves.
    fn unchecked(&self, pass: Pass, ed: &mut Editor, run: impl FnOnce(&mut Editor)) {
        if self.options.runs(pass) {
            ed.log.because(pass.name());
            run(ed);
            ed.subject = None;
            ed.log.lap(pass.name());
        }
    }

    fn check(&self, pass: Pass, func: &Function, log: &mut Log) -> CodegenResult<()> {
        self.print(pass, func, log);
        if self.isa.flags().enable_verifier() {
            verify_function(func, self.isa)?;
        }
        Ok(())
    }

    fn print(&self, pass: Pass, func: &Function, log: &mut Log) {
        if self.options.prints(pass) {
            let mut func = func.clone();
            func.dfg.resolve_all_aliases();
            log.listing(pass, func.display().to_string());
        }
    }
}
