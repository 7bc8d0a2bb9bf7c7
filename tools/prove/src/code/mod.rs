//! Proves claims about Rust functions, from their source. The top of `src/analysis/facts/claims.rs`
//! says how they are written.

mod library;
mod run;
mod source;
#[cfg(test)]
mod tests;
mod value;

use std::fs;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, bail};
use rustc_hash::FxHashMap;

use crate::case::Choices;
use crate::decide::{Decision, Problem};
use crate::report::{Finding, Report, Verdict};
use crate::solver::Solver;
use crate::term::{Op, Term};
use crate::unit::Unit;
use run::{Oracle, Run};
use source::{Function, Source, type_name};
use value::{Int, Value, primitive};

/// The claims, and then all that they run.
const FILES: [&str; 6] = [
    "src/analysis/facts/claims.rs",
    "src/analysis/facts/fact.rs",
    "src/analysis/facts/transfer.rs",
    "src/analysis/facts/demand.rs",
    "src/analysis/facts/speculation.rs",
    "src/ir/node.rs",
];
/// What a number called `bits` may be.
const WIDTHS: [u128; 4] = [8, 16, 32, 64];

/// Proves the claims that `wanted` picks by file and name. `edit` is given each file's name and text,
/// and the unit tells what the operations and conditions are.
pub fn prove_claims(
    root: &Path,
    unit: &Unit,
    edit: impl Fn(&str, String) -> String,
    wanted: impl Fn(&str, &str) -> bool,
) -> Result<Report> {
    let (mut source, mut texts) = (Source::default(), Vec::new());
    for file in FILES {
        texts.push(edit(file, fs::read_to_string(root.join(file)).context(file)?));
        let module = file.rsplit(['/', '.']).nth(1).unwrap_or_default();
        source.read(module, &texts[texts.len() - 1])?;
    }
    for name in ["Opcode", "IntCC"] {
        source.enums.insert(name.to_owned(), unit.variants(name).map(str::to_owned).collect());
    }
    let is_claim = |f: &&Function| f.result().is_some_and(|ty| type_name(ty) == "Claim");
    let claims = Vec::from_iter(source.functions.iter().filter(is_claim));
    let mut findings = Vec::new();
    for (at, claim) in claims.iter().enumerate().filter(|it| wanted(FILES[0], &it.1.name())) {
        let (rule, start, mut cases) = (claim.name(), Instant::now(), 0);
        let verdict = prove(&source, claim, &claims[..at], &mut cases)
            .unwrap_or_else(|error| Verdict::Unproved(format!("{error:#}")));
        let line = texts[0].lines().position(|line| line.contains(&format!("fn {rule}(")));
        let place = (FILES[0].to_owned(), line.map_or(0, |line| line + 1));
        findings.push(Finding { rule, place, verdict, cases, time: start.elapsed() });
    }
    Ok(Report(findings))
}

fn prove(
    source: &Source,
    claim: &Function,
    earlier: &[&Function],
    cases: &mut usize,
) -> Result<Verdict> {
    let (mut choices, mut solver) = (Choices::default(), Solver::start()?);
    loop {
        let mut run = Run::new(source, Proof { earlier, ..Proof::default() });
        let mut args = Vec::new();
        for input in &claim.signature.inputs {
            let syn::FnArg::Typed(param) = input else { bail!("a claim is no method") };
            args.push(run.any(Some(&param.pat), "", &param.ty, &mut choices)?);
        }
        if let Value::Option(applies, Some(holds)) = run.call(claim, args)? {
            let Run { mut terms, oracle: Proof { steps, shown, variants, .. }, .. } = run;
            *cases += 1;
            let (names, shown): (Vec<_>, _) = shown.into_iter().unzip();
            let problem = Problem { facts: vec![applies], goal: holds.int()?.0, shown };
            let decision = problem.decide_by_steps(&steps, &mut terms, &mut solver)?;
            match decision {
                Decision::Proved => {}
                Decision::Refuted(values) => {
                    let each =
                        names.iter().zip(values).map(|(name, it)| format!("\n{name} = {it:#x}"));
                    return Ok(Verdict::Refuted(format!(
                        "it fails for{variants}{}",
                        String::from_iter(each)
                    )));
                }
                _ => bail!("the solver cannot decide it for{variants}"),
            }
        }
        if !choices.advance() {
            return if *cases > 0 { Ok(Verdict::Proved) } else { bail!("it never applies") };
        }
    }
}

/// What one case of a claim may use.
#[derive(Default)]
struct Proof<'s> {
    earlier: &'s [&'s Function],
    /// Each is a premise, and what follows from it.
    steps: Vec<[Term; 2]>,
    witnesses: Vec<Value<'s>>,
    /// While an `f_keeps` is being applied: what stands for the result of `f`, once that is known.
    summary: Option<Option<Value<'s>>>,
    /// Whether the last claim that was called is an earlier one.
    may_be_lemma: bool,
    shown: Vec<(String, Term)>,
    variants: String,
    hard: FxHashMap<(Op, Term, Term), Term>,
}

impl<'s> Oracle<'s> for Proof<'s> {
    fn call(
        run: &mut Run<'s, Self>,
        f: &'s Function,
        args: &[Value<'s>],
    ) -> Result<Option<Value<'s>>> {
        let (name, earlier) = (f.name(), run.oracle.earlier);
        let find = |name: &str| earlier.iter().find(|claim| claim.name() == name);
        if f.result().is_some_and(|ty| type_name(ty) == "Claim") {
            run.oracle.may_be_lemma = find(&name).is_some();
        }
        match (&*name, find(&format!("{name}_keeps"))) {
            ("witness", _) => run.oracle.witnesses.push(args[0].clone()),
            ("lemma", _) if std::mem::take(&mut run.oracle.may_be_lemma) => {
                run.assume(&args[0])?;
                return Ok(Some(Value::tuple([])));
            }
            ("lemma", _) => bail!("a lemma is not a claim from further up"),
            (_, Some(_)) if let Some(summary) = &run.oracle.summary => return Ok(summary.clone()),
            (_, Some(keeps)) => {
                run.oracle.summary = Some(None);
                let result = run.call(f, args.to_vec())?;
                run.oracle.summary = Some(Some(run.forget_changes(&args[0], result)));
                for witness in run.oracle.witnesses.clone() {
                    let claim = run.call(keeps, [args, &[witness]].concat())?;
                    run.assume(&claim)?;
                }
                return Ok(run.oracle.summary.take().flatten());
            }
            _ => {}
        }
        Ok(None)
    }

    /// A claim about more than plain numbers knows these by its lemmas alone.
    fn hard(run: &mut Run<'s, Self>, op: Op, a: Term, b: Term) -> Term {
        let Run { terms, oracle, .. } = run;
        if oracle.variants.is_empty() {
            return terms.binary(op, a, b);
        }
        let width = if op == Op::MulFits { 1 } else { terms.width(a) };
        *oracle.hard.entry((op, a, b)).or_insert_with(|| terms.unused_var(width))
    }
}

impl<'s> Run<'s, Proof<'s>> {
    fn assume(&mut self, claim: &Value<'s>) -> Result<()> {
        if let Value::Option(applies, Some(holds)) = claim {
            self.oracle.steps.push([*applies, holds.int()?.0]);
        }
        Ok(())
    }

    /// The struct, with an arbitrary number in each field that differs from the old one.
    fn forget_changes(&mut self, old: &Value<'s>, mut new: Value<'s>) -> Value<'s> {
        if let (Value::Fields(old), Value::Fields(new)) = (old, &mut new) {
            for (old, new) in old.iter().zip(new) {
                if let (Value::Int(old), Value::Int(new)) = (&old.1, &mut new.1)
                    && old != new
                {
                    new.0 = self.terms.unused_var(self.terms.width(new.0));
                }
            }
        }
        new
    }

    /// An arbitrary argument. Variants, widths and truth values are cases of their own.
    fn any(
        &mut self,
        pattern: Option<&syn::Pat>,
        name: &str,
        ty: &syn::Type,
        choices: &mut Choices,
    ) -> Result<Value<'s>> {
        let (source, type_name) = (self.source, type_name(ty));
        let name = if let Some(syn::Pat::Ident(it)) = pattern {
            it.ident.to_string()
        } else {
            name.into()
        };
        let mut choose = |options: usize| choices.choose(options);
        Ok(match (ty, primitive(&type_name)) {
            (syn::Type::Tuple(tuple), _) => {
                let fields = tuple.elems.iter().enumerate().map(|(at, ty)| {
                    let part = if let Some(syn::Pat::Tuple(it)) = pattern {
                        it.elems.get(at)
                    } else {
                        None
                    };
                    self.any(part, &format!("{name}.{at}"), ty, choices)
                });
                Value::tuple(fields.collect::<Result<Vec<_>>>()?)
            }
            (_, Some((1, _))) => Value::truth(self.terms.truth(choose(2) == 1)),
            (_, Some((width, kind))) if name.ends_with("bits") => {
                let bits = WIDTHS[choose(WIDTHS.len())];
                self.oracle.variants += &format!(" {name} = {bits}");
                Value::Int(Int(self.terms.constant(width, bits), kind))
            }
            (_, Some((width, kind))) => {
                // The prover tries each value of a short variable that a product depends on.
                let parts = if width == 32 { vec![7, 25] } else { vec![width] };
                let parts = Vec::from_iter(parts.into_iter().map(|it| self.terms.unused_var(it)));
                let term = self.terms.join(&parts);
                self.oracle.shown.push((name, term));
                Value::Int(Int(term, kind))
            }
            _ if let Some(variants) = source.enums.get(&type_name) => {
                let variant = variants[choose(variants.len())].clone();
                self.oracle.variants += &format!(" {variant}");
                Value::Variant(variant)
            }
            _ if let Some(fields) = source.structs.get(&type_name) => {
                let fields = fields.iter().map(|field| {
                    let field_name =
                        field.ident.as_ref().map(ToString::to_string).unwrap_or_default();
                    let value =
                        self.any(None, &format!("{name}.{field_name}"), &field.ty, choices)?;
                    Ok((field_name, value))
                });
                Value::Fields(fields.collect::<Result<_>>()?)
            }
            _ => bail!("there is no arbitrary `{type_name}`"),
        })
    }
}
