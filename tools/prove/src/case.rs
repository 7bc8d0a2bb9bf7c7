//! One case of a rule: a choice of types, variants and helper rules, with all numbers left unknown.
//!
//! A choice is made only when something depends on it. Running again with the next [`Choices`]
//! gives the next case, and together they cover every input.

use std::rc::Rc;

use cranelift_isle::sema::{RuleId, TermId};
use rustc_hash::FxHashMap;

use crate::spec::Expr;
use crate::term::{Op, Term, Terms};
use crate::unit::{Unit, Variant};

#[derive(Clone)]
pub enum Val<'u> {
    /// A literal, which takes the width of what it meets.
    Number(i128),
    Bits(Term),
    Variant(&'u str, Rc<[Val<'u>]>),
    Record(Record<'u>),
    /// A variant that may not have been chosen yet.
    Cell(usize),
}

pub type Record<'u> = Rc<[(&'u str, Val<'u>)]>;
pub type Scope<'u> = Vec<(&'u str, Val<'u>)>;

enum Cell<'u> {
    /// What it may still be, and what is to be assumed once it is chosen.
    Open(Vec<&'u Variant>, Option<(&'u [Expr], Scope<'u>)>),
    Chosen(Val<'u>),
}

/// Why a case ends early.
pub enum Stop {
    /// It cannot happen.
    Impossible,
    /// A rule that was only asked about may or may not match.
    Unsure,
    /// It does not match, as a helper that it calls fails.
    Unmatched,
    /// It has failed a duty, whatever the numbers are.
    Broken,
    /// A specification is missing or ill-formed.
    Error(String),
}

pub type Step<T> = Result<T, Stop>;

pub fn error<T>(message: impl Into<String>) -> Step<T> {
    Err(Stop::Error(message.into()))
}

#[derive(Default)]
pub struct Choices {
    /// For each choice of a case, the option taken and how many there were.
    taken: Vec<(usize, usize)>,
    made: usize,
}

impl Choices {
    pub fn choose(&mut self, options: usize) -> usize {
        if self.made == self.taken.len() {
            self.taken.push((0, options));
        }
        self.made += 1;
        self.taken[self.made - 1].0
    }

    /// Moves to the next case, if there is one.
    pub fn advance(&mut self) -> bool {
        self.made = 0;
        while let Some((taken, options)) = self.taken.pop() {
            if taken + 1 < options {
                self.taken.push((taken + 1, options));
                return true;
            }
        }
        false
    }
}

/// Something to prove.
pub struct Duty {
    /// How many of the facts may be used: none that came later.
    pub known: usize,
    pub goal: Term,
    pub source: String,
}

pub struct Case<'u, 'c> {
    pub unit: &'u Unit,
    pub terms: &'c mut Terms,
    choices: &'c mut Choices,
    vars: u32,
    cells: Vec<Cell<'u>>,
    pub facts: Vec<Term>,
    pub duties: Vec<Duty>,
    pub fired: Vec<RuleId>,
    /// The patterns that have been matched, and on what.
    pub opened: Vec<(TermId, Record<'u>)>,
    /// Whether each setting is on, once it has been asked about.
    pub settings: FxHashMap<&'u str, Term>,
    /// Whether to unfold a term that has rules even if it has a contract.
    pub unfolds_all: bool,
    /// The code of the first trap so far, or zero.
    pub trap: Term,
    pub effects: Vec<Val<'u>>,
    /// The machine's flags, if the last instruction left them known.
    pub flags: Option<Val<'u>>,
    /// What a counterexample shows.
    pub shown: Scope<'u>,
}

pub const TRAP_BITS: u32 = 8;

impl<'u, 'c> Case<'u, 'c> {
    pub fn new(unit: &'u Unit, terms: &'c mut Terms, choices: &'c mut Choices) -> Self {
        Self {
            unit,
            trap: terms.constant(TRAP_BITS, 0),
            terms,
            choices,
            vars: 0,
            cells: Vec::new(),
            facts: Vec::new(),
            duties: Vec::new(),
            fired: Vec::new(),
            opened: Vec::new(),
            settings: FxHashMap::default(),
            unfolds_all: false,
            effects: Vec::new(),
            flags: None,
            shown: Vec::new(),
        }
    }

    pub fn choose(&mut self, options: usize) -> Step<usize> {
        if options == 0 { Err(Stop::Impossible) } else { Ok(self.choices.choose(options)) }
    }

    pub fn assume(&mut self, fact: Term) -> Step<()> {
        match self.terms.value(fact) {
            Some(0) => return Err(Stop::Impossible),
            Some(_) => {}
            None if let Some([a, b, _]) = self.terms.operands(Op::And, fact) => {
                self.assume(a)?;
                self.assume(b)?;
            }
            None => match self.decided(fact) {
                Some(false) => return Err(Stop::Impossible),
                Some(true) => {}
                None => self.facts.push(fact),
            },
        }
        Ok(())
    }

    /// Whether the claim holds, if it is a constant, or if it or its denial has been assumed.
    pub fn decided(&mut self, claim: Term) -> Option<bool> {
        let denial = self.terms.not(claim);
        let assumed = || self.facts.iter().find(|&&fact| fact == claim || fact == denial);
        self.terms.value(claim).map(|value| value == 1).or_else(|| Some(*assumed()? == claim))
    }

    /// Makes each answer a case of its own.
    pub fn split(&mut self, claim: Term) -> Step<bool> {
        if let Some(holds) = self.decided(claim) {
            return Ok(holds);
        }
        let holds = self.choose(2)? == 0;
        let fact = self.terms.equals(claim, holds.into());
        self.assume(fact)?;
        Ok(holds)
    }

    /// Demands that the claim hold, unless the code has trapped by now.
    pub fn demand(&mut self, claim: Term, source: impl FnOnce() -> String) {
        let running = self.terms.equals(self.trap, 0);
        let goal = self.terms.implies(running, claim);
        self.demand_always(goal, source);
    }

    pub fn demand_always(&mut self, goal: Term, source: impl FnOnce() -> String) {
        if self.terms.value(goal) != Some(1) {
            self.duties.push(Duty { known: self.facts.len(), goal, source: source() });
        }
    }

    /// No variable has more than 64 bits, so an equation for a scalar is one for a whole variable.
    pub fn fresh(&mut self, width: u32) -> Term {
        let var = |from: u32| {
            self.vars += 1;
            self.terms.var(64.min(width - from), self.vars)
        };
        let vars: Vec<_> = (0..width).step_by(64).map(var).collect();
        self.terms.join(&vars)
    }

    /// An arbitrary value of the type.
    pub fn any(&mut self, ty: &str) -> Step<Val<'u>> {
        if let Some(variants) = self.unit.enums.get(ty) {
            self.cells.push(Cell::Open(variants.iter().collect(), None));
            return Ok(Val::Cell(self.cells.len() - 1));
        }
        match self.unit.specs.models.get(ty) {
            Some(model) => self.eval(model, &mut Scope::new()),
            None => error(format!("the type `{ty}` has no model")),
        }
    }

    /// The value, with its variant if that has been chosen.
    pub fn current(&self, val: &Val<'u>) -> Val<'u> {
        match val {
            Val::Cell(index) if let Cell::Chosen(val) = &self.cells[*index] => val.clone(),
            _ => val.clone(),
        }
    }

    /// Assumes the claims once the variant of the cell is chosen, which may be never.
    pub fn defer(&mut self, cell: usize, claims: &'u [Expr], scope: Scope<'u>) {
        if let Cell::Open(_, deferred) = &mut self.cells[cell] {
            *deferred = Some((claims, scope));
        }
    }

    fn settle(&mut self, cell: usize, variant: &'u Variant) -> Step<Val<'u>> {
        let fields = variant.fields.iter().map(|ty| self.any(ty)).collect::<Step<_>>()?;
        let val = Val::Variant(&variant.name, fields);
        let old = std::mem::replace(&mut self.cells[cell], Cell::Chosen(val.clone()));
        if let Cell::Open(_, Some((claims, mut scope))) = old {
            self.assume_all(claims, &mut scope)?;
        }
        Ok(val)
    }

    /// The value, choosing its variant if need be.
    pub fn force(&mut self, val: &Val<'u>) -> Step<Val<'u>> {
        let Val::Cell(cell) = *val else { return Ok(val.clone()) };
        let Cell::Open(options, _) = &self.cells[cell] else { return Ok(self.current(val)) };
        let options = options.clone();
        let taken = self.choose(options.len())?;
        self.settle(cell, options[taken])
    }

    /// Whether the value is one of these variants. Which one is left open.
    pub fn is_among(&mut self, val: &Val<'u>, is_named: impl Fn(&str) -> bool) -> Step<bool> {
        if let Val::Cell(cell) = *val
            && let Cell::Open(options, None) = &self.cells[cell]
        {
            let (among, others): (Vec<_>, _) = options.iter().partition(|it| is_named(&it.name));
            let is_among = others.is_empty() || !among.is_empty() && self.choose(2)? == 0;
            self.cells[cell] = Cell::Open(if is_among { among } else { others }, None);
            return Ok(is_among);
        }
        match self.force(val)? {
            Val::Variant(name, _) => Ok(is_named(name)),
            _ => error("a variant is compared with what is none"),
        }
    }

    /// The fields of the value if it is this variant. With `insist`, the case in which it could be
    /// and is not goes unvisited.
    pub fn fields(
        &mut self,
        val: &Val<'u>,
        name: &str,
        insist: bool,
    ) -> Step<Option<Rc<[Val<'u>]>>> {
        match self.current(val) {
            Val::Variant(found, fields) => Ok((found == name).then_some(fields)),
            // What is deferred may rule out the variants that would be left open.
            Val::Cell(cell) if !insist && matches!(self.cells[cell], Cell::Open(_, Some(_))) => {
                self.force(val).and_then(|val| self.fields(&val, name, insist))
            }
            Val::Cell(cell) if let Cell::Open(options, _) = &self.cells[cell] => {
                let Some(at) = options.iter().position(|option| option.name == name) else {
                    return Ok(None);
                };
                let (variant, is_last) = (options[at], options.len() == 1);
                if insist || is_last || self.choose(2)? == 0 {
                    let val = self.settle(cell, variant)?;
                    return self.fields(&val, name, insist);
                }
                if let Cell::Open(options, _) = &mut self.cells[cell] {
                    options.remove(at);
                }
                Ok(None)
            }
            _ => error(format!("`{name}` is compared with what is not a variant")),
        }
    }
}
