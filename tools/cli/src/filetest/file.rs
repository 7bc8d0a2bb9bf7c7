//! Tests one file: for each target line, compiles every function once, checks the code, and makes
//! all calls in one process.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_reader::TestOption;
use extfold::Backend;
use extfold_harness::{Arch, Call, Listing, Program, configure};
use filecheck::{CheckerBuilder, NO_VARIABLES};

use super::Arguments;
use super::directive::{Directive, Expectation, Kind};
use super::precise::{Edits, STOCK_TITLE, Trailer};
use super::tally::Tally;
use crate::compile::{self, Compiled, Compiler};
use crate::source::{Definition, File, Source};
use crate::target::Target;

/// The flags that every test has, unless the command line says otherwise. The second also runs our
/// verifier after each pass.
pub const CHECKS: [&str; 2] = ["enable_verifier=true", "regalloc_checker=true"];

pub fn test(path: &Path, arguments: &Arguments) -> Tally {
    let mut tally = Tally::default();
    if let Err(error) = test_into(path, arguments, &mut tally) {
        tally.fail(1, format!("{error:#}"));
    }
    tally
}

fn test_into(path: &Path, arguments: &Arguments, tally: &mut Tally) -> Result<()> {
    let source = Source::read(path)?;
    let file = source.parse()?;
    ensure!(file.functions().next().is_some(), "{}: the file has no function", path.display());
    ensure!(!file.parsed.commands.is_empty(), "{}: the file has no `test` line", path.display());
    let (mut compiles, mut precise, mut runs) = (false, false, false);
    let mut inlines = arguments.settings.inline;
    for command in &file.parsed.commands {
        match (command.command, &command.options[..]) {
            ("compile", []) => compiles = true,
            ("compile", [TestOption::Flag("precise-output")]) => (compiles, precise) = (true, true),
            ("run", []) => runs = true,
            ("inline", []) if file.parsed.commands.len() > 1 => inlines = true,
            _ => {
                let reason =
                    format!("`test {}` is another kind of test", command.to_string().trim());
                tally.skip(file.functions().count(), reason);
            }
        }
    }
    if !compiles && !runs {
        return Ok(());
    }
    if runs {
        file.require_unique_names("`test run`")?;
    }

    let text: Vec<_> = source.lines().collect();
    let mut functions = Vec::new();
    for definition in file.functions() {
        let mut directives = Directive::all(definition, &file.parsed.preamble_comments)?;
        let checked = compiles || directives.iter().any(Directive::needs_code);
        if !runs {
            let calls = directives.extract_if(.., |each| matches!(each.kind, Kind::Call(_)));
            tally.skip(calls.count(), "run lines in a file without `test run`");
        }
        if !checked && directives.iter().any(|each| matches!(each.kind, Kind::Filecheck)) {
            tally.skip(1, "filecheck lines in a file without `test compile`");
        }
        if checked && arguments.runs_only {
            tally.skip(1, "--runs-only leaves out the checks of a function's code");
        }
        let checked = checked && !arguments.runs_only;
        let trailer = precise.then(|| Trailer::of(definition, &text));
        functions.push(Function { definition, directives, checked, trailer });
    }
    let lines = target_lines(&file, arguments)?;
    if !file.isas().is_empty() {
        for directive in functions.iter().flat_map(|function| &function.directives) {
            let used = lines.iter().any(|line| directive.applies(&line.words()));
            ensure!(used, "{}: this applies to no target line", source.at(directive.line));
        }
    }

    let mut tester =
        Tester { arguments, functions: &functions, inlines, tally, edits: Edits::default() };
    for line in &lines {
        tester.target_line(line)?;
    }
    if let Some(blessed) = tester.edits.apply(&source) {
        fs::write(path, blessed).with_context(|| format!("cannot write {}", path.display()))?;
        tally.blessed = true;
    }
    Ok(())
}

struct TargetLine {
    /// The text after `target`, with a number if an earlier line has the same.
    title: String,
    arch: String,
    isa: OwnedTargetIsa,
}

impl TargetLine {
    fn words(&self) -> Vec<&str> {
        self.title.split(' ').chain([self.arch.as_str()]).collect()
    }
}

fn target_lines(file: &File, arguments: &Arguments) -> Result<Vec<TargetLine>> {
    if file.isas().is_empty() {
        let Target { arch, isa } = arguments.settings.choose(file)?;
        return Ok(vec![TargetLine { title: arch.to_string(), arch: arch.to_string(), isa }]);
    }
    let texts: Vec<_> = file.header("target").collect();
    let lines = file.isas().iter().zip(&texts).enumerate().map(|(index, (isa, text))| {
        let title = match texts[..index].iter().filter(|earlier| *earlier == text).count() {
            0 => text.clone(),
            earlier => format!("{text} #{}", earlier + 1),
        };
        TargetLine { title, arch: isa.triple().architecture.to_string(), isa: isa.clone() }
    });
    Ok(lines.collect())
}

struct Function<'a> {
    definition: Definition<'a>,
    directives: Vec<Directive<'a>>,
    /// Whether its code counts as a test.
    checked: bool,
    trailer: Option<Trailer<'a>>,
}

impl Function<'_> {
    fn directives(&self, line: &TargetLine) -> impl Iterator<Item = &Directive<'_>> {
        let words = line.words();
        self.directives.iter().filter(move |directive| directive.applies(&words))
    }

    fn calls(&self, line: &TargetLine) -> impl Iterator<Item = (&Directive<'_>, &Expectation)> {
        self.directives(line).filter_map(|directive| match &directive.kind {
            Kind::Call(expectation) => Some((directive, expectation)),
            _ => None,
        })
    }

    fn tests(&self, line: &TargetLine) -> usize {
        usize::from(self.checked) + self.calls(line).count()
    }
}

struct Tester<'a> {
    arguments: &'a Arguments,
    functions: &'a [Function<'a>],
    /// Whether they are compiled as one batch.
    inlines: bool,
    tally: &'a mut Tally,
    edits: Edits,
}

impl Tester<'_> {
    fn target_line(&mut self, line: &TargetLine) -> Result<()> {
        let tests = self.functions.iter().map(|function| function.tests(line)).sum();
        match Arch::of(line.isa.triple()) {
            None => self.tally.skip(tests, format!("{} is another target", line.arch)),
            Some(arch) if !self.arguments.selects(arch) => {
                self.tally.skip(tests, format!("--target leaves out {arch}"));
            }
            Some(_) => {
                let target = self.arguments.settings.apply(&*configure(&*line.isa, &CHECKS)?)?;
                self.target(line, &target)?;
            }
        }
        Ok(())
    }

    fn target(&mut self, line: &TargetLine, target: &Target) -> Result<()> {
        let options = self.arguments.settings.options().explain(true);
        let mut backend = Backend::new(options.clone());
        let mut program = Program::new(&*target.isa)?;
        program.set_timeout(self.arguments.timeout);
        let (mut calls, mut expectations) = (Vec::new(), Vec::new());
        let label = &line.title;
        let mut batch = Vec::new().into_iter();
        if self.inlines && matches!(self.arguments.backend, Compiler::Extfold) {
            let definitions = Vec::from_iter(self.functions.iter().map(|it| it.definition));
            let compiled = compile::together(&definitions, &*target.isa, &mut backend);
            batch = compiled.with_context(|| format!("[{label}]"))?.into_iter();
        }
        for function in self.functions {
            let definition = function.definition;
            let ours = matches!(self.arguments.backend, Compiler::Extfold).then_some(&mut backend);
            let by_stock = ours.is_none();
            let alone = || compile::one(definition, &*target.isa, ours);
            let compiled = match batch.next().map_or_else(alone, Ok) {
                Ok(compiled) => compiled,
                Err(error) => {
                    backend = Backend::new(options.clone());
                    self.tally.fail(function.tests(line), format!("[{label}] {error:#}"));
                    continue;
                }
            };
            self.tally.compiled += 1;
            for (stage, rules) in
                ["clif", target.arch.name()].into_iter().zip(compiled.report.rules())
            {
                self.tally.rules.extend(rules.iter().map(|&rule| (stage, rule)));
            }
            if let Some(fallback) = compiled.report.fallback() {
                let at = format!("[{label}] {}", definition.at(fallback.inst.map(Into::into)));
                self.tally.fall_back(at, fallback.reason.clone());
            }
            if function.checked {
                match self.check(function, line, target.arch, &compiled) {
                    Ok(Checked::Passed) => self.tally.passed += 1,
                    Ok(Checked::Skipped(reason)) => self.tally.skip(1, reason),
                    Err(error) => self.tally.fail(1, format!("[{label}] {error:#}")),
                }
            }
            let id = program.add(&compiled.func, compiled.code);
            for (directive, expectation) in function.calls(line) {
                let mut call = Call::new(id, expectation.args().to_vec());
                if by_stock {
                    // Stock's narrow AArch64 atomics compare whole registers.
                    call.upper_bits = 0;
                }
                calls.push(call);
                expectations.push((
                    definition.source.at(directive.line),
                    directive.text,
                    expectation,
                ));
            }
        }

        if let Some(feature) = target.arch.missing_feature(&*target.isa) {
            self.tally.skip(calls.len(), format!("the CPU lacks {feature}"));
        } else if let Some((first, ..)) = expectations.first() {
            let outcomes = program.run(&calls).unwrap_or_else(|error| {
                self.tally.fail(calls.len(), format!("[{label}] {first}: {error:#}"));
                Vec::new()
            });
            for ((at, text, expectation), outcome) in expectations.iter().zip(outcomes) {
                let message = || format!("[{label}] {at}: {text}: {}", outcome.exit);
                if !expectation.is_met(&outcome.exit) {
                    self.tally.fail(1, message());
                    continue;
                }
                self.tally.passed += 1;
                if expectation.is_print() {
                    crate::print(&(message() + "\n"))?;
                }
            }
        }
        Ok(())
    }

    /// Checks a function's folds and disassembly.
    fn check(
        &mut self,
        function: &Function,
        line: &TargetLine,
        arch: Arch,
        compiled: &Compiled,
    ) -> Result<Checked> {
        let definition = function.definition;
        let listing = Listing::new(arch, &compiled.func, &compiled.code)?;
        let mut checker = CheckerBuilder::new();
        for directive in function.directives(line) {
            let at = || definition.source.at(directive.line);
            match directive.kind {
                Kind::Filecheck => drop(checker.directive(directive.text).with_context(at)?),
                Kind::Fold { rule, expected } => {
                    let folds: Vec<_> =
                        compiled.report.folds().iter().map(|fold| fold.rule).collect();
                    let met = folds.contains(&rule) == expected;
                    ensure!(
                        met,
                        "{}: {}: the folds are {folds:?}\n{listing}",
                        at(),
                        directive.text
                    );
                }
                Kind::Remark(text) => {
                    let remarks = compiled.report.remarks().iter().map(|it| it.to_string());
                    let remarks = Vec::from_iter(remarks);
                    let met = remarks.iter().any(|remark| remark.contains(text));
                    ensure!(met, "{}: {}: the remarks are {remarks:#?}", at(), directive.text);
                }
                Kind::Call(_) => {}
            }
        }
        let at = definition.at(None);
        let (matched, explanation) = checker
            .finish()
            .explain(&listing.to_string(), NO_VARIABLES)
            .map_err(|error| anyhow!("{at}: {error}"))?;
        ensure!(matched, "{at}: filecheck failed\n{explanation}");

        let Some(trailer) = &function.trailer else { return Ok(Checked::Passed) };
        let actual: Vec<_> = listing.lines.iter().map(|line| line.trim()).collect();
        match trailer.expected(&line.title) {
            Some(expected) if expected == actual => {}
            _ if self.arguments.bless => trailer.bless(&line.title, &listing, &mut self.edits),
            None if trailer.expected(STOCK_TITLE).is_some() => {
                return Ok(Checked::Skipped(
                    "the precise output is stock Cranelift's; --bless replaces it",
                ));
            }
            expected => {
                let expected = expected.map_or("nothing".into(), |lines| lines.join("\n  "));
                bail!(
                    "{at}: the output differs; --bless accepts it\nexpected:\n  {expected}\nactual:\n{listing}"
                );
            }
        }
        Ok(Checked::Passed)
    }
}

enum Checked {
    Passed,
    Skipped(&'static str),
}
