//! Reads and parses a CLIF file, keeping what is needed to name the line of anything in it.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use cranelift_codegen::ir::entities::AnyEntity;
use cranelift_codegen::ir::{ExternalName, Function, GlobalValueData, Opcode};
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_reader::{Comment, Details, IsaSpec, ParseOptions, TestFile, parse_test};
use extfold::Hints;
use extfold_harness::catch_panic;

const HINTED: [Opcode; 4] = [Opcode::Iadd, Opcode::Isub, Opcode::Imul, Opcode::Ishl];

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
        // An error at the first token comes without a line.
        let mut parsed = parsed
            .map_err(|e| anyhow!("{}: {}", self.at(e.location.line_number.max(1)), e.message))?;
        parsed.functions.iter_mut().for_each(|(func, _)| name_loose_references(func));
        Ok(File { source: self, parsed })
    }

    /// `path:line`, for the start of a message.
    pub fn at(&self, line: usize) -> String {
        format!("{}:{line}", self.path.display())
    }

    pub fn line_of(&self, comment: &Comment) -> usize {
        let offset = comment.text.as_ptr().addr() - self.text.as_ptr().addr();
        self.line_starts.partition_point(|&start| start <= offset)
    }

    pub fn lines(&self) -> impl Iterator<Item = &str> {
        self.text.lines()
    }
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

    pub fn require_unique_names(&self) -> Result<()> {
        let mut lines = HashMap::new();
        for definition in self.functions() {
            if let Some(first) = lines.insert(&definition.func.name, definition.line()) {
                bail!("{}: already defined on line {first}", definition.at(None));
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

    /// The promises of the comments `; nsw`, `; nuw` and `; nsw nuw` after instructions.
    pub fn hints(&self) -> Result<Hints> {
        let mut hints = Hints::new();
        for comment in &self.details.comments {
            // Any further comment on the line is prose.
            let first = comment.text.trim_start_matches(';').split(';').next().unwrap_or_default();
            let words = || first.split([' ', '\t', ',']).filter(|word| !word.is_empty());
            if words().next().is_none() || !words().all(|word| matches!(word, "nsw" | "nuw")) {
                continue;
            }
            let line = self.source.line_of(comment);
            let on_its_line =
                self.details.map.location(comment.entity).is_some_and(|at| at.line_number == line);
            let result = match comment.entity {
                AnyEntity::Inst(inst)
                    if on_its_line && HINTED.contains(&self.func.dfg.insts[inst].opcode()) =>
                {
                    self.func.dfg.first_result(inst)
                }
                _ => bail!(
                    "{}: `{}` must end the line of an iadd, isub, imul or ishl",
                    self.source.at(line),
                    first.trim()
                ),
            };
            for word in words() {
                if word == "nsw" {
                    hints.no_signed_wrap(result);
                } else {
                    hints.no_unsigned_wrap(result);
                }
            }
        }
        Ok(hints)
    }

    /// `path:line: %name`, with the line of `entity` if the file has it.
    pub fn at(&self, entity: Option<AnyEntity>) -> String {
        let location = entity.and_then(|entity| self.details.map.location(entity));
        let line = location.map_or(self.line(), |location| location.line_number);
        format!("{}: {}", self.source.at(line), self.func.name)
    }
}
