//! Runs a rule on unknown operands.
//!
//! A term with a specification is used by that alone. One without is unfolded: any of its rules may
//! be the one that applies, unless a rule of higher priority is certain to match.

use std::rc::Rc;

use cranelift_isle::sema::{self, Expr, ExtractorKind, Pattern, Rule, TermId, TermKind, TypeId};

use crate::case::{Case, Scope, Step, Stop, TRAP_BITS, Val, error};
use crate::spec::Spec;
use crate::term::Term;
use crate::unit::Unit;

/// Only a term that calls itself unfolds this many rules in one case, and it needs a contract.
const MAX_UNFOLDED: usize = 200;

/// One attempt to match a rule.
struct Frame<'u> {
    vars: Vec<Option<Val<'u>>>,
    /// Present if the rule is only asked about: what must hold for it to match.
    conditions: Option<Vec<Term>>,
}

impl<'u> Frame<'u> {
    fn new(rule: &Rule, conditions: Option<Vec<Term>>) -> Self {
        Self { vars: vec![None; rule.vars.len()], conditions }
    }

    fn get(&self, var: sema::VarId) -> Val<'u> {
        self.vars[var.index()].clone().expect("ISLE binds a variable before its use")
    }
}

fn scope<'u>(spec: &'u Spec, args: &[Val<'u>]) -> Scope<'u> {
    spec.params.iter().map(String::as_str).zip(args.iter().cloned()).collect()
}

impl<'u> Case<'u, '_> {
    /// Runs the rule on arbitrary operands, and demands what the contract of its term promises.
    pub fn check(&mut self, rule: &'u Rule, contract: &'u Spec) -> Step<()> {
        let unit = self.unit;
        let types = &unit.env.terms[rule.root_term.index()].arg_tys;
        let args =
            types.iter().map(|&ty| self.any(unit.type_name(ty))).collect::<Step<Vec<_>>>()?;
        let mut scope = scope(contract, &args);
        let mut frame = self.enter(rule, &args)?;
        self.assume_all(&contract.requires, &mut scope)?;
        let result = self.finish(rule, &args, &mut frame)?;

        scope.push(("result", result.clone()));
        let names = rule.vars.iter().map(|var| unit.symbol(var.name));
        self.shown = names.zip(frame.vars).filter_map(|(name, val)| Some((name, val?))).collect();
        for (name, val) in &scope {
            if self.shown.iter().all(|(other, _)| other != name) {
                self.shown.push((name, val.clone()));
            }
        }

        let source = |what: &dyn std::fmt::Display| format!("{what} ({})", contract.place);
        let none = self.terms.constant(TRAP_BITS, 0);
        let trap = self.trap_after(none, contract, &mut scope)?;
        let same_trap = self.equal(&Val::Bits(trap), &Val::Bits(self.trap))?;
        self.demand_always(same_trap, || source(&"the right trap, or none"));

        let (expected, done) = (self.effects_of(contract, &mut scope)?, self.effects.clone());
        let mut alike = vec![self.terms.truth(expected.len() == done.len())];
        for (expected, done) in expected.iter().zip(&done) {
            alike.push(self.equal(expected, done)?);
        }
        let alike = self.terms.all(&alike);
        self.demand(alike, || source(&"the right effect, or none"));

        for expr in &contract.gives {
            let claim = self.eval(expr, &mut scope).and_then(|val| self.equal(&val, &result))?;
            self.demand(claim, || source(&format_args!("the result {expr}")));
        }
        for expr in contract.when.iter().chain(&contract.ensures) {
            let claim = self.claim(expr, &mut scope)?;
            self.demand(claim, || source(expr));
        }
        Ok(())
    }

    /// Assumes that the rule's patterns match.
    fn enter(&mut self, rule: &'u Rule, args: &[Val<'u>]) -> Step<Frame<'u>> {
        self.fired.push(rule.id);
        let mut frame = Frame::new(rule, None);
        if self.matches_all(&rule.args, args, &mut frame)? {
            Ok(frame)
        } else {
            Err(Stop::Impossible)
        }
    }

    /// Assumes that the rule is the one that applies, and gives its result.
    fn finish(&mut self, rule: &'u Rule, args: &[Val<'u>], frame: &mut Frame<'u>) -> Step<Val<'u>> {
        for other in self.unit.rules_of(rule.root_term).filter(|other| other.prio > rule.prio) {
            match self.rule_out(other, args) {
                Ok(()) | Err(Stop::Unsure | Stop::Unmatched) => {}
                Err(stop) => return Err(stop),
            }
        }
        if self.passes(rule, frame)? { self.build(&rule.rhs, frame) } else { Err(Stop::Impossible) }
    }

    fn rule_out(&mut self, rule: &'u Rule, args: &[Val<'u>]) -> Step<()> {
        let mut asked = Frame::new(rule, Some(Vec::new()));
        if self.holds(rule, args, &mut asked)? {
            let matches = self.terms.all(&asked.conditions.unwrap_or_default());
            let fails = self.terms.not(matches);
            self.assume(fails)?;
        }
        Ok(())
    }

    /// Whether the rule matches, given the conditions that this adds to the frame.
    fn holds(&mut self, rule: &'u Rule, args: &[Val<'u>], asked: &mut Frame<'u>) -> Step<bool> {
        Ok(self.matches_all(&rule.args, args, asked)? && self.passes(rule, asked)?)
    }

    fn passes(&mut self, rule: &'u Rule, frame: &mut Frame<'u>) -> Step<bool> {
        for iflet in &rule.iflets {
            let val = self.build(&iflet.rhs, frame)?;
            if !self.matches(&iflet.lhs, &val, frame)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Notes a condition of the match. False if it is known to fail.
    fn condition(&mut self, claim: Term, conditions: &mut Option<Vec<Term>>) -> Step<bool> {
        match conditions {
            Some(conditions) => conditions.push(claim),
            None => self.assume(claim)?,
        }
        Ok(self.terms.value(claim) != Some(0))
    }

    fn matches_all(
        &mut self,
        patterns: &'u [Pattern],
        vals: &[Val<'u>],
        frame: &mut Frame<'u>,
    ) -> Step<bool> {
        for (pattern, val) in patterns.iter().zip(vals) {
            if !self.matches(pattern, val, frame)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn matches(
        &mut self,
        pattern: &'u Pattern,
        val: &Val<'u>,
        frame: &mut Frame<'u>,
    ) -> Step<bool> {
        let other = match *pattern {
            Pattern::Wildcard(_) => return Ok(true),
            Pattern::BindPattern(_, var, ref inner) => {
                frame.vars[var.index()] = Some(val.clone());
                return self.matches(inner, val, frame);
            }
            Pattern::And(_, ref all) => {
                return self.matches_all(all, &vec![val.clone(); all.len()], frame);
            }
            Pattern::Term(_, term, ref inner) => return self.extract(term, inner, val, frame),
            Pattern::Var(_, var) => frame.get(var),
            Pattern::ConstBool(_, holds) => Val::Bits(self.terms.truth(holds)),
            Pattern::ConstInt(_, number) => Val::Number(number),
            Pattern::ConstPrim(ty, name) => self.constant(ty, self.unit.symbol(name))?,
        };
        let same = match other {
            Val::Record(_) if frame.conditions.is_some() => return Err(Stop::Unsure),
            Val::Record(_) => self.apply("same_value", vec![other, val.clone()])?,
            _ => Val::Bits(self.equal(&other, val)?),
        };
        let same = self.bits(&same, 1)?;
        self.condition(same, &mut frame.conditions)
    }

    fn constant(&mut self, ty: TypeId, name: &'u str) -> Step<Val<'u>> {
        let is_variant = self.unit.enums.contains_key(self.unit.type_name(ty));
        self.apply(if is_variant { name } else { self.unit.constant_name(name)? }, Vec::new())
    }

    fn extract(
        &mut self,
        term: TermId,
        patterns: &'u [Pattern],
        val: &Val<'u>,
        frame: &mut Frame<'u>,
    ) -> Step<bool> {
        let (unit, name) = (self.unit, self.unit.term_name(term));
        if let Some(variant) = unit.variant_name(term) {
            let fields = self.fields(val, variant, frame.conditions.is_none())?;
            return fields.map_or(Ok(false), |fields| self.matches_all(patterns, &fields, frame));
        }
        let spec = unit.specs.patterns.get(name);
        let is_total = unit.is_infallible(term);
        if frame.conditions.is_some() {
            // A definition may be hidden from the rules, but not once it has been shown.
            let is_open = matches!(val, Val::Record(record) if is_total
                && self.opened.iter().any(|(by, it)| *by == term && Rc::ptr_eq(it, record)));
            if !spec.is_some_and(|spec| is_open || is_exact(spec, is_total)) {
                return Err(Stop::Unsure);
            }
        } else if let Val::Record(record) = val {
            self.opened.push((term, record.clone()));
        }
        let Some(spec) = spec else {
            return error(format!("the pattern `{name}` has no specification"));
        };
        let mut outer = vec![("subject", val.clone())];
        for expr in &spec.when {
            let claim = self.claim(expr, &mut outer)?;
            if !self.condition(claim, &mut frame.conditions)? {
                return Ok(false);
            }
        }
        let mut parts = Vec::new();
        for (index, &ty) in unit.env.terms[term.index()].arg_tys.iter().enumerate() {
            parts.push(self.given(spec.gives.get(index), ty, &mut outer)?);
        }
        if !self.matches_all(patterns, &parts, frame)? {
            return Ok(false);
        }
        if frame.conditions.is_none() {
            outer.extend(scope(spec, &parts));
            self.assume_all(&spec.ensures, &mut outer)?;
        }
        Ok(true)
    }

    /// The value of a `gives` clause, or any of its type.
    fn given(
        &mut self,
        expr: Option<&'u crate::spec::Expr>,
        ty: TypeId,
        scope: &mut Scope<'u>,
    ) -> Step<Val<'u>> {
        let Some(expr) = expr else { return self.any(self.unit.type_name(ty)) };
        Ok(match self.eval(expr, scope)? {
            number @ Val::Number(_) => Val::Bits(self.bits(&number, 64)?),
            val => val,
        })
    }

    fn build(&mut self, expr: &'u Expr, frame: &mut Frame<'u>) -> Step<Val<'u>> {
        Ok(match *expr {
            Expr::Var(_, var) => frame.get(var),
            Expr::ConstBool(_, holds) => Val::Bits(self.terms.truth(holds)),
            Expr::ConstInt(_, number) => Val::Bits(self.terms.constant(64, number as u128)),
            Expr::ConstPrim(ty, name) => self.constant(ty, self.unit.symbol(name))?,
            Expr::Let { ref bindings, ref body, .. } => {
                for (var, _, expr) in bindings {
                    frame.vars[var.index()] = Some(self.build(expr, frame)?);
                }
                self.build(body, frame)?
            }
            Expr::Term(_, term, ref args) => {
                let args =
                    args.iter().map(|arg| self.build(arg, frame)).collect::<Step<Vec<_>>>()?;
                self.call(term, &args, &mut frame.conditions)?
            }
        })
    }

    pub fn call(
        &mut self,
        id: TermId,
        args: &[Val<'u>],
        conditions: &mut Option<Vec<Term>>,
    ) -> Step<Val<'u>> {
        let (unit, name) = (self.unit, self.unit.term_name(id));
        let term = &unit.env.terms[id.index()];
        if let Some(variant) = unit.variant_name(id) {
            return Ok(Val::Variant(variant, args.into()));
        }
        let is_extern = term.has_external_constructor();
        match unit.contract(id).filter(|_| is_extern || !self.unfolds_all) {
            _ if conditions.is_some()
                && !is_extern
                && !args.iter().any(|arg| matches!(arg, Val::Record(_))) =>
            {
                self.answer(id, args)
            }
            spec if conditions.is_some()
                && !spec.is_some_and(|spec| is_extern && is_exact(spec, !term.is_partial())) =>
            {
                Err(Stop::Unsure)
            }
            Some(spec) => self.use_spec(term, spec, args, conditions),
            None if is_extern => error(format!("the term `{name}` has no specification")),
            None if self.fired.len() > MAX_UNFOLDED => {
                error(format!("the term `{name}` unfolds without end, so it needs a specification"))
            }
            None => {
                let rules: Vec<&Rule> = unit.rules_of(id).collect();
                let rule = rules[self.choose(rules.len())?];
                let mut frame = self.enter(rule, args)?;
                self.finish(rule, args, &mut frame)
            }
        }
    }

    /// What a helper gives for types and numbers, in a rule that is only asked about.
    fn answer(&mut self, term: TermId, args: &[Val<'u>]) -> Step<Val<'u>> {
        let mut rules: Vec<&Rule> = self.unit.rules_of(term).collect();
        rules.sort_by_key(|rule| -rule.prio);
        for rule in rules {
            let mut asked = Frame::new(rule, Some(Vec::new()));
            match self.holds(rule, args, &mut asked) {
                Ok(true) => {}
                Ok(false) | Err(Stop::Unmatched) => continue,
                Err(stop) => return Err(stop),
            }
            if self.meets_conditions(&mut asked)? {
                let result = self.build(&rule.rhs, &mut asked)?;
                return self.meets_conditions(&mut asked)?.then_some(result).ok_or(Stop::Unmatched);
            }
        }
        Err(Stop::Unmatched)
    }

    fn meets_conditions(&mut self, asked: &mut Frame<'u>) -> Step<bool> {
        let conditions = asked.conditions.replace(Vec::new()).unwrap_or_default();
        let all = self.terms.all(&conditions);
        self.split(all)
    }

    fn use_spec(
        &mut self,
        term: &sema::Term,
        spec: &'u Spec,
        args: &[Val<'u>],
        conditions: &mut Option<Vec<Term>>,
    ) -> Step<Val<'u>> {
        let (name, mut scope) = (self.unit.symbol(term.name), scope(spec, args));
        for expr in &spec.requires {
            let claim = self.claim(expr, &mut scope)?;
            self.demand_always(claim, || format!("{expr}, for `{name}` ({})", spec.place));
            if self.terms.value(claim) == Some(0) {
                // The rest of the specification may make no sense of these operands.
                self.shown = scope;
                return Err(Stop::Broken);
            }
        }
        for expr in &spec.when {
            let claim = self.claim(expr, &mut scope)?;
            if !self.condition(claim, conditions)? {
                return Err(Stop::Unmatched);
            }
        }
        let result = self.given(spec.gives.first(), term.ret_ty, &mut scope)?;
        scope.push(("result", result.clone()));
        self.trap = self.trap_after(self.trap, spec, &mut scope)?;
        let effects = self.effects_of(spec, &mut scope)?;
        self.effects.extend(effects);
        match result {
            Val::Cell(cell) if spec.gives.is_empty() => {
                self.defer(cell, &spec.ensures, scope.clone())
            }
            _ => {
                for expr in &spec.ensures {
                    let claim = self.claim(expr, &mut scope)?;
                    let running = self.terms.equals(self.trap, 0);
                    let fact = self.terms.implies(running, claim);
                    self.assume(if spec.traps.is_empty() { claim } else { fact })?;
                }
            }
        }
        if !matches!(term.kind, TermKind::Decl { flags, .. } if flags.pure) {
            self.flags = spec.sets.first().map(|expr| self.eval(expr, &mut scope)).transpose()?;
        }
        Ok(result)
    }

    /// The first of this trap and those of the specification that is not zero.
    fn trap_after(&mut self, mut trap: Term, spec: &'u Spec, scope: &mut Scope<'u>) -> Step<Term> {
        for expr in &spec.traps {
            let next = self.eval(expr, scope).and_then(|code| self.bits(&code, TRAP_BITS))?;
            let running = self.terms.equals(trap, 0);
            trap = self.terms.ite(running, next, trap);
        }
        Ok(trap)
    }

    fn effects_of(&mut self, spec: &'u Spec, scope: &mut Scope<'u>) -> Step<Vec<Val<'u>>> {
        let mut effects: Vec<_> =
            spec.does.iter().map(|expr| self.eval(expr, scope)).collect::<Step<_>>()?;
        effects.retain(|effect| !matches!(effect, Val::Variant("Nothing", _)));
        Ok(effects)
    }
}

impl Unit {
    fn variant_name(&self, term: TermId) -> Option<&str> {
        let is_variant = self.env.terms[term.index()].is_enum_variant();
        self.term_name(term).rsplit('.').next().filter(|_| is_variant)
    }

    fn is_infallible(&self, term: TermId) -> bool {
        let TermKind::Decl { extractor_kind, .. } = &self.env.terms[term.index()].kind else {
            return false;
        };
        matches!(extractor_kind, Some(ExtractorKind::ExternalExtractor { infallible: true, .. }))
    }

    /// The function that gives the constant `$name`.
    fn constant_name(&self, name: &str) -> Step<&str> {
        match self.specs.functions.get_key_value(&format!("${name}")) {
            Some((key, _)) => Ok(key),
            None => error(format!("the constant `${name}` has no specification")),
        }
    }
}

/// Whether the specification says exactly when the term matches. One that asks for a fact or counts
/// uses does not, since it may always be refused.
fn is_exact(spec: &Spec, is_total: bool) -> bool {
    spec.requires.is_empty() && spec.ensures.is_empty() && (is_total || !spec.when.is_empty())
}
