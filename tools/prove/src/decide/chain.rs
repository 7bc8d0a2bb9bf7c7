//! Decides a goal about a few numbers step by step, and never for a part of their values only.
//!
//! Some steps are about order and some about bits. Z3 is quick at each in a theory of its own, and very
//! slow at both together.

use anyhow::Result;

use super::products::hard_parts;
use super::{Decision, EFFORT, FIRST_EFFORT, Problem, conjuncts};
use crate::solver::{Answer, Solver};
use crate::term::{Op, Term, Terms};

impl Problem {
    /// Each step is a premise and what follows from it. The parts of a premise are proved beforehand
    /// where they can be.
    pub fn decide_by_steps(
        mut self,
        steps: &[[Term; 2]],
        terms: &mut Terms,
        solver: &mut Solver,
    ) -> Result<Decision> {
        self.facts = conjuncts(terms, &self.facts);
        for &[premise, conclusion] in steps {
            let mut open = conjuncts(terms, &[premise]);
            while let Some(&goal) = open.first()
                && self.shows(goal, FIRST_EFFORT, terms, solver)?
            {
                self.facts.push(open.remove(0));
            }
            let open = terms.all(&open);
            let follows = conjuncts(terms, &[conclusion]).into_iter();
            self.facts.extend(follows.map(|it| terms.implies(open, it)));
        }
        for goal in conjuncts(terms, &[self.goal]) {
            if !self.shows(goal, EFFORT, terms, solver)? {
                match (Self { goal, ..self.clone() }).decide_at_once(terms, solver)? {
                    Decision::Proved => {}
                    failure => return Ok(failure),
                }
            }
        }
        Ok(Decision::Proved)
    }

    fn shows(
        &self,
        goal: Term,
        effort: u64,
        terms: &mut Terms,
        solver: &mut Solver,
    ) -> Result<bool> {
        if self.facts.contains(&goal) {
            return Ok(true);
        }
        let claims = [&self.facts[..], &[terms.not(goal)]].concat();
        let is_arithmetic = |&part: &Term| {
            let node = terms.node(part);
            node.width == 1 && node.op != Op::Ult
                || node.width == 128 && !matches!(node.op, Op::Concat | Op::Shl | Op::Ashr)
        };
        if terms.parts(&claims).iter().all(is_arithmetic) {
            return solver.refutes_as_integers(terms, &claims, EFFORT);
        }
        let is_order = |terms: &Terms, claim| {
            terms.parts(&[claim]).iter().any(|&it| matches!(terms.node(it).op, Op::Ult | Op::Slt))
        };
        if !hard_parts(terms, &claims).is_empty() {
            return Ok(false);
        }
        if is_order(terms, goal) && solver.refutes_as_integers(terms, &claims, FIRST_EFFORT)? {
            return Ok(true);
        }
        // Facts about other numbers only slow the solver down.
        let ours = terms.parts(&[goal]);
        let is_foreign =
            |part: &Term| matches!(terms.node(*part).op, Op::Var(_)) && !ours.contains(part);
        let mut near = claims.clone();
        near.retain(|&claim| !terms.parts(&[claim]).iter().any(is_foreign));
        Ok(solver.check(terms, &near, &[], effort)? == Answer::Unsat
            || solver.check(terms, &claims, &[], effort)? == Answer::Unsat)
    }
}
