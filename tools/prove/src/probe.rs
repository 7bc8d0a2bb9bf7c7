//! Puts questions to the specifications, so that tests can compare them with what really happens.

use anyhow::{Context, Result, bail};

use crate::case::{Case, Choices, Scope, Step, Stop, Val};
use crate::solver::Solver;
use crate::spec::{Expr, Specs};
use crate::term::Terms;
use crate::unit::Unit;

/// Answers questions that are written in the language of the specifications.
pub struct Probe<'u> {
    unit: &'u Unit,
    solver: Solver,
}

impl<'u> Probe<'u> {
    /// Starts a solver.
    pub fn new(unit: &'u Unit) -> Result<Self> {
        Ok(Self { unit, solver: Solver::start()? })
    }

    /// Whether the claim can hold.
    pub fn allows(&mut self, claim: &str) -> Result<bool> {
        self.search(None, claim)
    }

    /// Whether the claim can hold of the `result` and the `trap` of a term on these operands. All
    /// rules are unfolded, so only the specifications of extern terms count.
    pub fn allows_after(&mut self, term: &str, operands: &[&str], claim: &str) -> Result<bool> {
        let operands = operands.iter().copied().map(Specs::expression).collect::<Result<_>>()?;
        self.search(Some((term, operands)), claim)
    }

    fn search(&mut self, call: Option<(&str, Vec<Expr>)>, claim: &str) -> Result<bool> {
        let (unit, claim) = (self.unit, Specs::expression(claim)?);
        let find = |name| unit.env.terms.iter().find(|term| unit.symbol(term.name) == name);
        let call = match &call {
            Some((name, args)) => Some((find(*name).context("there is no such term")?, args)),
            None => None,
        };
        let (mut terms, mut choices) = (Terms::default(), Choices::default());
        loop {
            let mut case = Case::new(unit, &mut terms, &mut choices);
            case.unfolds_all = true;
            let mut run = || -> Step<()> {
                let mut scope = Scope::new();
                if let Some((term, args)) = call {
                    let args = args.iter().map(|arg| case.eval(arg, &mut scope));
                    let args = args.collect::<Step<Vec<_>>>()?;
                    scope.push(("result", case.call(term.id, &args, &mut None)?));
                    scope.push(("trap", Val::Bits(case.trap)));
                }
                case.assume_all(std::slice::from_ref(&claim), &mut scope)
            };
            match run() {
                Ok(()) if case.can_happen(&mut self.solver)? => return Ok(true),
                Err(Stop::Error(message)) => bail!(message),
                _ if choices.advance() => {}
                _ => return Ok(false),
            }
        }
    }
}
