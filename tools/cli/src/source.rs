//! Reads and parses a CLIF file, keeping what is needed to name the line of anything in it.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use cranelift_codegen::ir::entities::AnyEntity;
use cranelift_codegen::ir::{ExternalName, Function, GlobalValueData};
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_reader::{Comment, Details, IsaSpec, ParseError, ParseOptions, TestFile, parse_test};
use extfold_harness::catch_panic;

/// What Cranelift's lexer takes outside comments and strings, beside ASCII letters and digits.
const PUNCTUATION: &str = " \t\x0b\x0c()[]{}<>,.:=!+-*%#@_";

/// The lines that Cranelift's parser reads as plain text start with these.
const HEADERS: [&str; 4] = ["test", "set", "target", "feature"];

pub struct Source {
    pub path: PathBuf,
    /// The line ending to write the file back with.
    pub newline: &'static str,
    /// The file with the line endings that Cranelift's parser wants.
    text: String,
    line_starts: Vec<usize>,
}

impl Source {
    pub fn read(path: &Path) -> Result<Self> {
        let raw =
            fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
        let text = raw.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        let newline = if raw.contains("\r\n") { "\r\n" } else { "\n" };
        let line_starts = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1));
        Ok(Self { path: path.into(), newline, line_starts: line_starts.collect(), text })
    }

    pub fn parse(&self) -> Result<File<'_>> {
        // Cranelift's own default, which its parser turns off.
        let options = ParseOptions { unwind_info: true, ..ParseOptions::default() };
        let parsed = catch_panic(|| parse_test(&self.text, options))
            .map_err(|panic| anyhow!("{}: Cranelift's parser {panic}", self.path.display()))?;
        let mut parsed = parsed.map_err(|error| self.syntax_error(&error))?;
        parsed.functions.iter_mut().for_each(|(func, _)| name_loose_references(func));
        Ok(File { source: self, parsed })
    }

    /// The parser may step over an invalid character, and complain only at the end of the file or
    /// of something else. So such a character is the cause of any error on or after its line.
    fn syntax_error(&self, error: &ParseError) -> anyhow::Error {
        // An error at the first token comes without a line.
        let last = error.location.line_number.max(1);
        let mut lines = self.lines().zip(1..=last);
        match lines.find_map(|(text, line)| Some((line, invalid_character(text)?))) {
            Some((line, c)) => {
                anyhow!("{}: invalid character {c:?} (U+{:04X})", self.at(line), u32::from(c))
            }
            None => anyhow!("{}: {}", self.at(last), error.message),
        }
    }

    /// `path:line`, for the start of a message.
    pub fn at(&self, line: usize) -> String {
        format!("{}:{line}", self.path.display())
    }

    pub fn line_of(&self, comment: &Comment) -> usize {
        self.line_starts.partition_point(|&start| start <= self.offset_of(comment))
    }

    /// Whether the comment's line holds more than the comment.
    pub fn follows_code(&self, comment: &Comment) -> bool {
        let start = self.line_starts[self.line_of(comment) - 1];
        !self.text[start..self.offset_of(comment)].trim().is_empty()
    }

    fn offset_of(&self, comment: &Comment) -> usize {
        comment.text.as_ptr().addr() - self.text.as_ptr().addr()
    }

    pub fn lines(&self) -> impl Iterator<Item = &str> {
        self.text.lines()
    }
}

/// The first character of a line that belongs to no token.
fn invalid_character(line: &str) -> Option<char> {
    if line.split_ascii_whitespace().next().is_some_and(|word| HEADERS.contains(&word)) {
        return None;
    }
    let outside_strings = line.split('"').step_by(2).flat_map(str::chars);
    let mut code = outside_strings.take_while(|&c| c != ';');
    code.find(|&c| !c.is_ascii_alphanumeric() && !PUNCTUATION.contains(c))
}

/// Cranelift prints a module's data as `userextname2`, an index into a table that it does not print.
/// Its parser keeps the index, which then leads nowhere. Such a symbol becomes `%userextname2`.
fn name_loose_references(func: &mut Function) {
    let Function { stencil, params, .. } = func;
    let symbols = stencil.global_values.values_mut().filter_map(|global| match global {
        GlobalValueData::Symbol { name, .. } => Some(name),
        _ => None,
    });
    for name in symbols.chain(stencil.dfg.ext_funcs.values_mut().map(|callee| &mut callee.name)) {
        if let ExternalName::User(reference) = *name
            && !params.user_named_funcs().is_valid(reference)
        {
            *name = ExternalName::testcase(reference.to_string());
        }
    }
}

pub struct File<'a> {
    pub source: &'a Source,
    pub parsed: TestFile<'a>,
}

impl File<'_> {
    /// What follows `keyword` on each header line that starts with it.
    pub fn header(&self, keyword: &str) -> impl Iterator<Item = String> {
        let lines = self.source.lines().map(str::split_whitespace);
        let lines = lines.take_while(|words| words.clone().next() != Some("function"));
        lines.filter_map(move |mut words| {
            (words.next() == Some(keyword)).then(|| Vec::from_iter(words).join(" "))
        })
    }

    /// The ISA of each `target` line.
    pub fn isas(&self) -> &[OwnedTargetIsa] {
        match &self.parsed.isa_spec {
            IsaSpec::Some(isas) => isas,
            IsaSpec::None(_) => &[],
        }
    }

    pub fn functions(&self) -> impl Iterator<Item = Definition<'_>> {
        let functions = self.parsed.functions.iter();
        functions.map(|(func, details)| Definition { source: self.source, func, details })
    }

    /// A front end may print every function as `u0:0`, which matters only where names are linked.
    pub fn require_unique_names(&self, user: &str) -> Result<()> {
        let mut lines = HashMap::new();
        for definition in self.functions() {
            if let Some(first) = lines.insert(&definition.func.name, definition.line()) {
                let at = definition.at(None);
                bail!("{at}: already defined on line {first}, and {user} needs distinct names");
            }
        }
        Ok(())
    }
}

/// A function, and where it stands in its file.
#[derive(Clone, Copy)]
pub struct Definition<'a> {
    pub source: &'a Source,
    pub func: &'a Function,
    pub details: &'a Details<'a>,
}

impl Definition<'_> {
    pub fn line(&self) -> usize {
        self.details.location.line_number
    }

    /// `path:line: %name`, with the line of `entity` if the file has it.
    pub fn at(&self, entity: Option<AnyEntity>) -> String {
        let location = entity.and_then(|entity| self.details.map.location(entity));
        let line = location.map_or(self.line(), |location| location.line_number);
        format!("{}: {}", self.source.at(line), self.func.name)
    }
}
